// From a strategy's final module and profile to what the page draws. A node is a launch, a loop, a
// conditional or an argument. An array joins the node that writes it to those that read it, through
// any tuples and bitcasts between them.

const LIBRARIES = {gemm: 'cuBLAS', solve: 'cuBLAS', fft: 'cuFFT'};
// These say little about what a kernel computes.
const PLUMBING = new Set([
  'parameter',
  'constant',
  'tuple',
  'get-tuple-element',
  'bitcast',
  'reshape',
  'broadcast',
  'fusion',
]);
const NESTING = new Set(['fusion', 'while', 'conditional']);

function readComputation(graph, id) {
  const {name, root, instructions} = graph.computations[id];
  const read = ([opcode, name, shape, bytes, operands, facts]) => ({
    opcode,
    name,
    shape,
    bytes,
    operands,
    ...facts,
  });
  return {name, root, instructions: instructions.map(read)};
}

function outputsOf({root, instructions}) {
  const isTuple = instructions[root].opcode === 'tuple';
  return (isTuple ? instructions[root].operands : [root]).map((id) => instructions[id]);
}

// A kernel's instructions, each followed by those of any fusion or loop that it is.
function listInstructions(graph, id, depth = 0) {
  return readComputation(graph, id).instructions.flatMap((instruction, position) => {
    const nested = NESTING.has(instruction.opcode) ? instruction.called : [];
    const inner = nested.flatMap((callee) => listInstructions(graph, callee, depth + 1));
    return [{...instruction, position, depth}, ...inner];
  });
}

function summarizeOperations(instructions) {
  const working = instructions.filter(({opcode}) => !PLUMBING.has(opcode));
  const shown = working.length
    ? working
    : instructions.filter(({opcode}) => opcode !== 'parameter');
  return [...groupBy(shown, ({opcode}) => opcode)]
    .map(([opcode, uses]) => (uses.length > 1 ? `${opcode} ×${uses.length}` : opcode))
    .join(', ');
}

const makeArray = (writer, {name, shape, bytes, remark}) => ({
  writer,
  name,
  shape,
  bytes,
  remark,
  readers: [],
});

function makeArgument(instruction) {
  const node = {name: instruction.name, kind: 'argument', inputs: [], total: 0};
  node.outputs = [makeArray(node, instruction)];
  return node.outputs[0];
}

function describeControl(model, node, {opcode, called, number}) {
  const isLoop = opcode === 'while';
  const isCounted = isLoop && number >= 0;
  const roleOf = (index) => (isLoop ? ['condition', 'body'][index] : `branch ${index}`);
  const parts = called.map((id, index) => [id, `${node.name} ${roleOf(index)}`]);
  node.parts = parts
    .slice(isCounted ? 1 : 0)
    .map(([id, label]) => addComputation(model, id, label));
  node.total = totalTime(node.parts);
  node.operations = !isLoop
    ? `one of ${called.length} branches`
    : isCounted
      ? plural(number, 'trip')
      : 'trips that depend on the data';
}

// How a step or a strategy was timed: the best of the three ways that it has.
const timingOf = (timed) =>
  ['measured', 'predicted'].find((way) => `${way}_ms` in timed) ?? 'estimated';

function makeNode(model, computation, instruction, inputs) {
  const {name, opcode, family, source = '', called} = instruction;
  const step = model.stepsByName.get(name);
  const kind = LIBRARIES[step?.kind] ?? family ?? opcode;
  const node = {name, kind, source, computation, step, inputs: [...new Set(inputs)]};
  node.operations = `${opcode} of ${inputs.map((array) => array.shape).join(', ') || 'nothing'}`;
  node.time = step ? step[`${timingOf(step)}_ms`] : 0;
  node.total = node.time * (step?.runs ?? 0);
  node.outputs = instruction.shape ? [makeArray(node, instruction)] : [];
  if (opcode === 'while' || opcode === 'conditional') describeControl(model, node, instruction);
  if (opcode === 'fusion') {
    node.listing = listInstructions(model.graph, called[0]);
    node.operations = summarizeOperations(node.listing);
    node.outputs = outputsOf(readComputation(model.graph, called[0])).map((output) =>
      makeArray(node, output),
    );
  }
  for (const array of node.inputs) array.readers.push(node);
  computation.nodes.push(node);
  if (step) model.steps.push(node);
  return node;
}

// The arrays that an instruction stands for, and the node that writes them, if it is one. Some
// elements of a tuple are known only once they are taken out of it.
function interpret(model, computation, instruction, operands) {
  const arrays = () => operands.flatMap((operand) => operand.arrays);
  switch (instruction.opcode) {
    case 'constant':
      return {arrays: [makeArray(null, instruction)]};
    case 'parameter':
      return {arrays: instruction.shape ? [makeArgument(instruction)] : []};
    case 'bitcast':
    case 'tuple':
      return {arrays: arrays()};
    case 'get-tuple-element': {
      const [{arrays: elements, node}] = operands;
      elements[instruction.number] ??= node
        ? makeArray(node, instruction)
        : makeArgument({...instruction, name: `state ${instruction.number}`});
      return {arrays: [elements[instruction.number]]};
    }
    default: {
      const node = makeNode(model, computation, instruction, arrays());
      return {arrays: node.outputs, node};
    }
  }
}

function addComputation(model, id, label) {
  const {root, instructions} = readComputation(model.graph, id);
  const computation = {label, nodes: []};
  const meanings = [];
  model.computations.push(computation);
  for (const instruction of instructions) {
    const operands = instruction.operands.map((operand) => meanings[operand]);
    meanings.push(interpret(model, computation, instruction, operands));
  }
  const destination = id === model.graph.entry ? 'the results' : `the results of ${label}`;
  for (const array of meanings[root].arrays) if (array) array.destination = destination;
  for (const node of computation.nodes) node.outputs = node.outputs.filter(Boolean);
  computation.total = totalTime(computation.nodes);
  return computation;
}

// Steps that do the same work, as a model's layers do.
const groupAlike = (nodes) => [
  ...groupBy(nodes, ({kind, step, time}) =>
    [step.kernel ?? kind, step.estimated_bytes, step.operations, time.toPrecision(2)].join(),
  ).values(),
];
const totalTime = (nodes) => sum(nodes, (node) => node.total);

function buildModel({graph, steps}) {
  const stepsByName = new Map(steps.map((step) => [step.name, step]));
  const model = {graph, stepsByName, steps: [], computations: []};
  model.total = addComputation(model, graph.entry, 'entry').total;
  model.slowest = most(model.steps, (node) => node.total);
  return model;
}
