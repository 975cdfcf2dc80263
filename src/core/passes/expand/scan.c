// Expands `scan`. One whose body is associative and elementwise becomes a cumulative reduce-window,
// which targets run in parallel. Any other becomes a loop.
#include "core/passes/expand/ladders.h"
#include "core/passes/expand/loop.h"
#include "core/passes/pipeline.h"

typedef struct {
  xg_computation *computation;
  const xg_computation *body;
  xg_instruction *const *inputs, *const *initial;
  int input_count, output_count, carry_count;
  int dimension;
  int64_t length;
  bool is_reverse;
  xg_instruction **outputs, **carries;  // The results, in one array.
} scan_site;

static xg_instruction **new_values(const scan_site *scan, int count) {
  return XG_NEW_ARRAY(xg_arena_of(scan->computation), xg_instruction *, count);
}

// ---- In sequence

// The loop's values are the scan's results, and then its inputs.
static void build_loop(const scan_site *scan) {
  int result_count = scan->output_count + scan->carry_count;
  xg_instruction **values = new_values(scan, result_count + scan->input_count);
  for (int i = 0; i < result_count; i++) values[i] = scan->outputs[i];
  for (int i = 0; i < scan->input_count; i++) values[result_count + i] = scan->inputs[i];
  xg_loop loop =
      xg_begin_loop(scan->computation, "scan_step", result_count + scan->input_count, values);
  xg_instruction *position =
      scan->is_reverse ? xg_build_reversed_step(&loop, scan->length) : loop.step;
  xg_instruction **arguments = new_values(scan, scan->input_count + scan->carry_count);
  for (int i = 0; i < scan->input_count; i++)
    arguments[i] =
        xg_build_part(loop.body, loop.values[result_count + i], scan->dimension, position);
  for (int i = 0; i < scan->carry_count; i++)
    arguments[scan->input_count + i] = loop.values[scan->output_count + i];
  xg_instruction *step = xg_append_body(loop.body, scan->body, arguments);
  for (int i = 0; i < result_count; i++) {
    xg_instruction *result = xg_build_result(loop.body, step, i);
    loop.values[i] = i < scan->output_count ? xg_build_with_part(loop.body, loop.values[i],
                                                                 scan->dimension, position, result)
                                            : result;
  }
  xg_end_loop(&loop, scan->length);
  for (int i = 0; i < result_count; i++) scan->outputs[i] = loop.values[i];
}

// ---- In parallel

static bool mixes_elements(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_GET_TUPLE_ELEMENT:
    case XG_OPCODE_PARAMETER:
    case XG_OPCODE_TUPLE: return false;
    case XG_OPCODE_CONSTANT: return instruction->shape->rank > 0;
    case XG_OPCODE_BROADCAST: return instruction->operands[0]->shape->rank > 0;
    default: return !xg_has_trait(instruction->opcode, XG_ELEMENTWISE);
  }
}

// Whether each carry combines with an input of its own shape, element by element.
static bool is_elementwise(const scan_site *scan) {
  if (scan->input_count != scan->carry_count || xg_contains(scan->body, mixes_elements))
    return false;
  const xg_shape *step = scan->body->root->shape, *model = scan->initial[0]->shape;
  for (int i = 0; i < scan->input_count; i++)
    if (!xg_shape_equal(scan->body->parameters.items[i]->shape, scan->initial[i]->shape))
      return false;
  for (int i = 0; i < xg_result_count(step); i++)
    if (!xg_same_dimensions(xg_result_shape(step, i), model)) return false;
  return true;
}

// The body's results for whole arrays, or scalars, of inputs and carries.
static xg_instruction **apply_body(const scan_site *scan, xg_computation *computation,
                                   xg_instruction *const *inputs, xg_instruction *const *carries) {
  int count = scan->carry_count;
  xg_instruction **arguments = new_values(scan, 2 * count);
  for (int i = 0; i < 2 * count; i++) arguments[i] = i < count ? inputs[i] : carries[i - count];
  xg_instruction *step =
      xg_build_applied(computation, scan->body, arguments, xg_sizes_of(inputs[0]));
  return xg_is_tuple(step->shape) ? step->operands
                                  : XG_COPY_ARRAY(xg_arena_of(computation), &step, 1);
}

// The operation, if the only carry is just combined with the input by a commutative one.
static xg_opcode plain_opcode(const scan_site *scan) {
  if (scan->carry_count != 1) return XG_OPCODE_COUNT;
  xg_computation *combiner = xg_computation_create(scan->computation->module, "combine");
  for (int i = 0; i < 2; i++)
    xg_build_parameter(combiner, xg_scalar_shape(xg_type_of(scan->inputs[0])));
  xg_instruction **parameters = combiner->parameters.items;
  combiner->root = apply_body(scan, combiner, parameters, parameters + 1)[scan->output_count];
  xg_remove_dead_instructions(combiner);
  xg_opcode opcode = xg_combiner_opcode(combiner);
  bool is_plain = opcode != XG_OPCODE_COUNT && opcode != XG_OPCODE_MULHI &&
                  xg_has_trait(opcode, XG_COMMUTATIVE);
  return is_plain ? opcode : XG_OPCODE_COUNT;
}

// A window needs a start that changes nothing, and the body may have no such value. So each side
// of this combiner ends in a flag, which is false if the side is to be ignored.
static xg_computation *build_flagged_combiner(const scan_site *scan) {
  int count = scan->carry_count;
  xg_computation *combiner = xg_computation_create(scan->computation->module, "combine");
  for (int side = 0; side < 2; side++)
    for (int i = 0; i <= count; i++)
      xg_build_parameter(combiner,
                         xg_scalar_shape(i < count ? xg_type_of(scan->inputs[i]) : XG_PRED));
  xg_instruction **left = combiner->parameters.items, **right = left + count + 1;
  xg_instruction **both = scan->is_reverse ? apply_body(scan, combiner, left, right)
                                           : apply_body(scan, combiner, right, left);
  xg_instruction **results = new_values(scan, count + 1);
  for (int i = 0; i < count; i++) {
    xg_instruction *with_left =
        xg_build_select(combiner, right[count], both[scan->output_count + i], left[i]);
    results[i] = xg_build_select(combiner, left[count], with_left, right[i]);
  }
  results[count] = xg_build_binary(combiner, XG_OPCODE_OR, left[count], right[count]);
  combiner->root = xg_build_tuple(combiner, count + 1, results);
  xg_remove_dead_instructions(combiner);
  return combiner;
}

static xg_instruction *build_flagged_window(const scan_site *scan) {
  xg_computation *computation = scan->computation;
  int count = scan->carry_count + 1;
  xg_instruction **operands = new_values(scan, 2 * count);
  for (int i = 0; i < count; i++) {
    operands[i] = i < scan->carry_count
                      ? scan->inputs[i]
                      : xg_build_fill(computation, xg_build_integer(computation, XG_PRED, 1),
                                      xg_sizes_of(scan->inputs[0]));
    operands[count + i] = xg_build_zeros(computation, xg_scalar_shape(xg_type_of(operands[i])));
  }
  return xg_build_cumulative(computation, count, operands, build_flagged_combiner(scan),
                             scan->dimension, scan->is_reverse);
}

xg_instruction *xg_build_window_of_body(xg_computation *computation, const xg_computation *body,
                                        int count, xg_instruction *const *inputs, int dimension,
                                        bool is_reverse) {
  return build_flagged_window(&(scan_site){computation, body, inputs, .carry_count = count,
                                           .dimension = dimension, .is_reverse = is_reverse});
}

static xg_instruction *build_plain_window(const scan_site *scan, xg_opcode opcode,
                                          xg_instruction *start) {
  xg_computation *combiner =
      xg_build_combiner(scan->computation->module, opcode, xg_type_of(start));
  return xg_build_cumulative(scan->computation, 1, (xg_instruction *[]){scan->inputs[0], start},
                             combiner, scan->dimension, scan->is_reverse);
}

// The initial carry, repeated along the scan's dimension.
static xg_instruction *spread_initial(const scan_site *scan, int carry, int64_t length) {
  xg_arena *arena = xg_arena_of(scan->computation);
  xg_list stack = xg_sizes_of(scan->inputs[0]);
  int64_t *sizes = XG_COPY_ARRAY(arena, stack.items, stack.count);
  sizes[scan->dimension] = length;
  return xg_build_broadcast(scan->computation, scan->initial[carry], (xg_list){stack.count, sizes},
                            xg_list_complement(arena, XG_LIST(scan->dimension), stack.count));
}

// The carries after every position. Unless the window can start from the initial ones, it combines
// the inputs alone, and they join afterwards.
static xg_instruction **build_running_carries(const scan_site *scan, xg_opcode opcode) {
  xg_computation *computation = scan->computation;
  xg_instruction **running = new_values(scan, scan->carry_count),
                 **initial = new_values(scan, scan->carry_count);
  xg_instruction *filling = xg_filling_of(scan->initial[0]);
  if (opcode != XG_OPCODE_COUNT && filling) {
    running[0] = build_plain_window(scan, opcode, filling);
    if (xg_has_idempotent_start(running[0])) return running;
  }
  xg_type type = xg_type_of(scan->inputs[0]);
  xg_instruction *window =
      opcode == XG_OPCODE_ADD
          ? build_plain_window(scan, opcode, xg_build_scalar(computation, type, -0.0))
          : build_flagged_window(scan);
  for (int i = 0; i < scan->carry_count; i++) {
    running[i] = xg_build_result(computation, window, i);
    initial[i] = spread_initial(scan, i, scan->length);
  }
  return apply_body(scan, computation, running, initial) + scan->output_count;
}

// The carry that each position receives.
static xg_instruction *shift_carry(const scan_site *scan, int carry, xg_instruction *running) {
  xg_instruction *parts[2];
  parts[scan->is_reverse] = spread_initial(scan, carry, 1);
  parts[!scan->is_reverse] =
      xg_build_slice_along(scan->computation, running, scan->dimension, scan->is_reverse,
                           scan->length - !scan->is_reverse);
  return xg_build_concatenate(scan->computation, 2, parts, scan->dimension);
}

static void build_window(const scan_site *scan, xg_opcode opcode) {
  xg_computation *computation = scan->computation;
  xg_instruction **running = build_running_carries(scan, opcode),
                 **received = new_values(scan, scan->carry_count);
  int64_t last = scan->is_reverse ? 0 : scan->length - 1;
  for (int i = 0; i < scan->carry_count; i++) {
    received[i] = shift_carry(scan, i, running[i]);
    xg_instruction *end =
        xg_build_slice_along(computation, running[i], scan->dimension, last, last + 1);
    scan->carries[i] = xg_build_reshape(computation, end, xg_sizes_of(scan->initial[i]));
  }
  // An output is most often a new carry, and then needs no second pass through the body.
  xg_instruction **results = apply_body(scan, computation, scan->inputs, received);
  for (int i = 0; i < scan->output_count; i++) {
    scan->outputs[i] = results[i];
    for (int j = 0; j < scan->carry_count; j++)
      if (results[i] == results[scan->output_count + j]) scan->outputs[i] = running[j];
  }
}

// ---- The pass

// With the results of a scan of no positions.
static scan_site open_scan(xg_computation *computation, const xg_instruction *instruction) {
  int carry_count = instruction->attributes.scan.carry_count,
      result_count = xg_result_count(instruction->shape);
  scan_site scan = {.computation = computation,
                    .body = instruction->called[0],
                    .inputs = instruction->operands,
                    .input_count = instruction->operand_count - carry_count,
                    .output_count = result_count - carry_count,
                    .carry_count = carry_count,
                    .dimension = (int)instruction->dimensions.items[0],
                    .is_reverse = instruction->attributes.scan.is_reverse};
  scan.initial = scan.inputs + scan.input_count;
  scan.outputs = new_values(&scan, result_count);
  scan.carries = scan.outputs + scan.output_count;
  for (int i = 0; i < scan.output_count; i++)
    scan.outputs[i] = xg_build_zeros(computation, xg_result_shape(instruction->shape, i));
  for (int i = 0; i < carry_count; i++) scan.carries[i] = scan.initial[i];
  scan.length =
      (scan.input_count > 0 ? scan.inputs : scan.outputs)[0]->shape->dimensions[scan.dimension];
  return scan;
}

static xg_status build_scan(const scan_site *scan, bool is_associative) {
  if (scan->length == 0) return XG_OK;
  if (is_elementwise(scan)) {
    xg_opcode opcode = plain_opcode(scan);
    // Integers do not round, so their order is open whatever the scan says.
    if (is_associative ||
        (opcode != XG_OPCODE_COUNT && xg_is_integer(xg_type_of(scan->inputs[0])))) {
      build_window(scan, opcode);
      return XG_OK;
    }
  }
  if (scan->length > INT32_MAX)
    return xg_unsupported(
        "unless it is associative and elementwise, it is limited to 2^31 - 1 steps");
  build_loop(scan);
  return XG_OK;
}

static bool is_scan(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_SCAN;
}

static xg_instruction *expand(xg_computation *computation, xg_instruction *instruction,
                              void *state) {
  xg_status *status = state;
  if (*status || !is_scan(instruction)) return NULL;
  scan_site scan = open_scan(computation, instruction);
  *status = xg_blame(instruction, build_scan(&scan, instruction->attributes.scan.is_associative));
  return xg_build_results(computation, instruction->shape, scan.outputs);
}

xg_status xg_expand_scans(xg_module *module, void *context) {
  (void)context;
  xg_status status = XG_OK;
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++)
    if (xg_contains(computations.items[i], is_scan))
      xg_rewrite(computations.items[i], expand, &status);
  return status;
}
