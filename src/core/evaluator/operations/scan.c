// Scans, one position after another. An associative one keeps its sums in double, as a reduction
// does, since it leaves the order open.
#include "core/evaluator/evaluator.h"
#include "core/evaluator/operations/function.h"
#include "core/evaluator/view.h"

typedef struct {
  const xg_literal *inputs, *initial, *outputs, *carries;
  int input_count, output_count, carry_count;
  int dimension;
  int64_t length;
  bool is_reverse;
} scan_walk;

static int64_t position_at(const scan_walk *scan, int64_t step) {
  return scan->is_reverse ? scan->length - 1 - step : step;
}

static xg_view slice_view(xg_arena *arena, const scan_walk *scan, const xg_literal *stack,
                          int64_t position) {
  xg_view whole = xg_view_of(stack);
  whole.offset = position * whole.strides[scan->dimension];
  return xg_view_select(&whole,
                        xg_list_complement(arena, XG_LIST(scan->dimension), stack->shape->rank));
}

static xg_status take_step(xg_arena *arena, const scan_walk *scan, const xg_computation *body,
                           int64_t position) {
  xg_literal *arguments = XG_NEW_ARRAY(arena, xg_literal, body->parameters.count);
  for (int i = 0; i < scan->input_count; i++) {
    XG_TRY(xg_literal_allocate(arena, body->parameters.items[i]->shape, &arguments[i]));
    xg_view to = xg_view_of(&arguments[i]),
            from = slice_view(arena, scan, &scan->inputs[i], position);
    xg_view_copy(&to, &from, xg_dimensions(arguments[i].shape));
  }
  for (int i = 0; i < scan->carry_count; i++) arguments[scan->input_count + i] = scan->carries[i];
  xg_literal_vector results = {0};
  XG_TRY(xg_evaluate(arena, body, arguments, &results));
  for (int i = 0; i < scan->output_count; i++) {
    xg_view to = slice_view(arena, scan, &scan->outputs[i], position),
            from = xg_view_of(&results.items[i]);
    xg_view_copy(&to, &from, xg_dimensions(results.items[i].shape));
  }
  for (int i = 0; i < scan->carry_count; i++)
    xg_copy_converted(&scan->carries[i], &results.items[scan->output_count + i]);
  return XG_OK;
}

static xg_status scan_slices(const scan_walk *scan, const xg_computation *body) {
  for (int i = 0; i < scan->carry_count; i++)
    xg_copy_converted(&scan->carries[i], &scan->initial[i]);
  for (int64_t step = 0; step < scan->length; step++) {
    xg_arena scratch = {0};
    xg_status status = take_step(&scratch, scan, body, position_at(scan, step));
    xg_arena_release(&scratch);
    XG_TRY(status);
  }
  return XG_OK;
}

// The elements at one index of every slice, which lie `stride` apart in inputs and outputs alike.
static void scan_line(const scan_walk *scan, xg_scalar_function *body, int64_t line, int64_t stride,
                      xg_element *results) {
  xg_element *carries = body->arguments + scan->input_count;
  for (int i = 0; i < scan->carry_count; i++) carries[i] = xg_element_load(&scan->initial[i], line);
  for (int64_t step = 0; step < scan->length; step++) {
    int64_t offset =
        (line / stride * scan->length + position_at(scan, step)) * stride + line % stride;
    for (int i = 0; i < scan->input_count; i++)
      body->arguments[i] = xg_element_load(&scan->inputs[i], offset);
    xg_scalar_function_call(body, results);
    for (int i = 0; i < scan->output_count; i++)
      xg_element_store(&scan->outputs[i], offset, results[i]);
    for (int i = 0; i < scan->carry_count; i++) carries[i] = results[scan->output_count + i];
  }
  for (int i = 0; i < scan->carry_count; i++) xg_element_store(&scan->carries[i], line, carries[i]);
}

static bool has_one_size(const xg_computation *body) {
  const xg_shape *model = body->parameters.items[0]->shape;
  for (int i = 0; i < body->parameters.count; i++)
    if (!xg_same_dimensions(model, body->parameters.items[i]->shape)) return false;
  for (int i = 0; i < xg_result_count(body->root->shape); i++)
    if (!xg_same_dimensions(model, xg_result_shape(body->root->shape, i))) return false;
  return true;
}

xg_status xg_evaluate_scan(const xg_evaluation *evaluation) {
  const xg_instruction *instruction = evaluation->instruction;
  const xg_computation *body = instruction->called[0];
  xg_scan_attributes attributes = instruction->attributes.scan;
  scan_walk scan = {.inputs = evaluation->operands,
                    .outputs = evaluation->results,
                    .input_count = instruction->operand_count - attributes.carry_count,
                    .output_count = evaluation->result_count - attributes.carry_count,
                    .carry_count = attributes.carry_count,
                    .dimension = (int)instruction->dimensions.items[0],
                    .is_reverse = attributes.is_reverse};
  scan.initial = scan.inputs + scan.input_count;
  scan.carries = scan.outputs + scan.output_count;
  xg_view stack = xg_view_of(scan.input_count > 0 ? scan.inputs : scan.outputs);
  scan.length = stack.array->shape->dimensions[scan.dimension];
  xg_scalar_function function =
      xg_scalar_function_prepare(evaluation->scratch, body, attributes.is_associative);
  if (!function.is_elementwise || !has_one_size(body)) return scan_slices(&scan, body);
  xg_element *results = XG_NEW_ARRAY(evaluation->scratch, xg_element, evaluation->result_count);
  for (int64_t line = 0; line < xg_element_count(body->parameters.items[0]->shape); line++)
    scan_line(&scan, &function, line, stack.strides[scan.dimension], results);
  return XG_OK;
}
