// The panel beside the graph: all that is known of one node.

const nodeLink = (node, select) => html('button.link', {click: () => select(node)}, node.name);

function costFacts(model, {step, time, total}) {
  const share = formatShare(total / model.total || 0);
  if (!step)
    return [
      ['Time in all', formatTime(total)],
      ['Share of the run', share],
    ];
  const bandwidth = step.estimated_bytes / (time / 1000);
  const counted = step.simulator;
  return [
    [`Time, ${timingOf(step)}`, formatTime(time)],
    step.clock && ['Bound by', step.clock.bound],
    step.clock && ['Floor', formatTime(step.clock.floor_ms)],
    ['Share of the run', share + (step.runs === 1 ? '' : `, ${plural(step.runs, 'run')}`)],
    ['Bytes moved', formatBytes(step.estimated_bytes)],
    time > 0 && ['Bandwidth', `${formatBytes(bandwidth)}/s`],
    ['Operations', formatCount(step.operations)],
    ['Recomputed', formatShare(step.recomputed_operations / step.operations || 0)],
    step.kernel && ['Blocks × threads', `${formatWhole(step.blocks)} × ${step.threads}`],
    ['Stream', `${step.stream}`],
    counted && ['Simulated sectors', formatBytes(counted.sector_bytes)],
    counted && ['Warp instructions', formatCount(counted.warp_instructions)],
  ].filter(Boolean);
}

function arrayItem(array, ...rest) {
  return html(
    'li',
    {},
    html(
      'span.line',
      {},
      html('code.clip', {}, array.shape),
      html('span', {}, formatBytes(array.bytes)),
    ),
    rest,
  );
}

function inputItem(array, select) {
  const {writer} = array;
  const origin = writer?.computation
    ? ['from ', nodeLink(writer, select)]
    : writer
      ? writer.name
      : 'a constant';
  return arrayItem(array, html('.muted', {}, origin));
}

function readerLinks({readers, destination}, select) {
  const shown = readers.slice(0, 3).map((reader) => nodeLink(reader, select));
  if (readers.length > shown.length) shown.push(`${readers.length - shown.length} more`);
  if (destination) shown.push(destination);
  return shown.flatMap((item, index) => [index ? ', ' : 'to ', item]);
}

const outputItem = (array, select) =>
  arrayItem(
    array,
    html('.muted', {}, readerLinks(array, select)),
    array.remark && html('.remark', {}, `In memory because ${array.remark}.`),
  );

function listingLine({opcode, shape, operands, value, number, position, depth}) {
  const inside =
    value ?? (opcode === 'parameter' ? number : operands.map((id) => `%${id}`).join(', '));
  return html(
    'li',
    {style: `margin-left: ${2 * depth}ch`},
    html('span.muted', {}, `%${position} `),
    html('b', {}, opcode),
    `(${inside}) `,
    html('span.muted', {}, shape),
  );
}

function listSection(title, selector, items, batch, render) {
  if (items.length === 0) return null;
  const list = html(selector);
  return [html('h4', {}, title), list, paginate(list, items, batch, render)];
}

function drawDetails(model, node, select, open) {
  if (!node) return show('details', html('p.muted', {}, 'Nothing is launched here.'));
  const bySize = (arrays) => descending(arrays, (array) => array.bytes);
  show(
    'details',
    html('h3', {}, node.name, kindLabel(node.kind)),
    html('p', {}, node.operations),
    node.step?.kernel && html('p.muted', {}, 'Kernel ', html('code', {}, node.step.kernel)),
    node.source && html('p.muted', {}, 'From ', html('code', {}, node.source)),
    html(
      'dl',
      {},
      costFacts(model, node).map(([name, value]) =>
        html('', {}, html('dt', {}, name), html('dd', {}, value)),
      ),
    ),
    listSection('Runs', 'ul.arrays', node.parts ?? [], 6, (part) =>
      html('li', {}, html('button.link', {click: () => open(part)}, part.label)),
    ),
    listSection('Writes', 'ul.arrays', bySize(node.outputs), 4, (array) =>
      outputItem(array, select),
    ),
    listSection('Reads', 'ul.arrays', bySize(node.inputs), 4, (array) => inputItem(array, select)),
    listSection('Computes', 'ul.listing', node.listing ?? [], 40, listingLine),
  );
  byId('details').scrollTop = 0;
}
