#include "core/evaluator/operations/function.h"

#include "core/evaluator/evaluator.h"

typedef struct xg_function_step {
  const xg_instruction *instruction;
  const xg_element *operands[3];
  xg_element *result;
  bool stays_wide;
} step;

static xg_element *value_of(const xg_scalar_function *function, const xg_instruction *instruction) {
  if (instruction->opcode == XG_OPCODE_PARAMETER)
    return &function->values[instruction->attributes.number];
  return &function->values[function->computation->parameters.count + instruction->id];
}

// Arrays count, for the body of a scan, which can then be called for each of their elements.
static bool is_elementwise(const xg_computation *computation, const xg_instruction *instruction) {
  const xg_shape *shape = instruction->shape;
  if (instruction->opcode == XG_OPCODE_TUPLE) return instruction == computation->root;
  if (!xg_is_array(shape)) return false;
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER: return true;
    case XG_OPCODE_CONSTANT: return shape->rank == 0;
    case XG_OPCODE_BROADCAST: return instruction->operands[0]->shape->rank == 0;
    case XG_OPCODE_BITCAST_CONVERT:
      return xg_same_dimensions(shape, instruction->operands[0]->shape) &&
             !xg_is_complex(shape->type) && !xg_is_complex(instruction->operands[0]->shape->type);
    default: return xg_has_trait(instruction->opcode, XG_ELEMENTWISE);
  }
}

// Marks results that are sums or products, seen through a last change of precision.
static bool *find_accumulators(xg_arena *arena, const xg_computation *computation) {
  bool *marks = XG_NEW_ARRAY(arena, bool, computation->instructions.count);
  for (int i = 0; i < xg_output_count(computation); i++) {
    const xg_instruction *output = xg_output(computation, i);
    const xg_instruction *sum = output->opcode == XG_OPCODE_CONVERT ? output->operands[0] : output;
    if ((sum->opcode == XG_OPCODE_ADD || sum->opcode == XG_OPCODE_MULTIPLY) &&
        xg_is_inexact(sum->shape->type) &&
        xg_types[sum->shape->type].type_class == xg_types[output->shape->type].type_class)
      marks[sum->id] = marks[output->id] = true;
  }
  return marks;
}

// The result is an operand, and stays as wide as that is held: the second reference must find an
// array's maximum among its elements.
static bool picks(const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  if (opcode != XG_OPCODE_MAXIMUM && opcode != XG_OPCODE_MINIMUM && opcode != XG_OPCODE_SELECT)
    return false;
  for (int i = opcode == XG_OPCODE_SELECT; i < instruction->operand_count; i++)
    if (instruction->operands[i]->shape->type != instruction->shape->type) return false;
  return true;
}

xg_scalar_function xg_scalar_function_prepare(xg_arena *arena, const xg_computation *computation,
                                              bool accumulates) {
  xg_scalar_function function = {.computation = computation,
                                 .is_elementwise = true,
                                 .output_count = xg_result_count(computation->root->shape)};
  function.values = function.arguments = XG_NEW_ARRAY(
      arena, xg_element, computation->parameters.count + computation->instructions.count);
  XG_EACH(instruction, computation) {
    function.is_elementwise &= is_elementwise(computation, instruction);
  }
  if (!function.is_elementwise) return function;
  const bool *accumulators = find_accumulators(arena, computation);
  XG_EACH(instruction, computation) {
    step next = {.instruction = instruction, .result = value_of(&function, instruction)};
    if (instruction->opcode == XG_OPCODE_CONSTANT)
      *next.result = xg_element_load(instruction->attributes.literal, 0);
    if (instruction->operand_count == 0 || instruction->opcode == XG_OPCODE_TUPLE) continue;
    for (int i = 0; i < XG_LENGTH(next.operands); i++)
      next.operands[i] = value_of(&function, instruction->operands[i % instruction->operand_count]);
    next.stays_wide = (accumulates && accumulators[instruction->id]) || picks(instruction);
    XG_PUSH(arena, &function.steps, next);
  }
  return function;
}

static xg_element compute_step(const step *next) {
  const xg_instruction *instruction = next->instruction;
  xg_element operands[3] = {*next->operands[0], *next->operands[1], *next->operands[2]};
  xg_type type = instruction->shape->type;
  if (instruction->opcode == XG_OPCODE_BITCAST_CONVERT)
    return xg_element_from_bits(
        type, xg_element_to_bits(instruction->operands[0]->shape->type, operands[0]));
  if (next->stays_wide && instruction->opcode == XG_OPCODE_CONVERT) return operands[0];
  xg_element result = xg_compute_element(instruction, operands);
  return next->stays_wide ? result : xg_element_narrow(type, result);
}

static xg_status call_evaluator(xg_arena *arena, const xg_scalar_function *function,
                                xg_element *out_results) {
  xg_instruction_vector parameters = function->computation->parameters;
  xg_literal *arguments = XG_NEW_ARRAY(arena, xg_literal, parameters.count);
  for (int i = 0; i < parameters.count; i++) {
    XG_TRY(xg_literal_allocate(arena, parameters.items[i]->shape, &arguments[i]));
    xg_element_store(&arguments[i], 0, function->arguments[i]);
  }
  xg_literal_vector results = {0};
  XG_TRY(xg_evaluate(arena, function->computation, arguments, &results));
  for (int i = 0; i < results.count; i++) out_results[i] = xg_element_load(&results.items[i], 0);
  return XG_OK;
}

void xg_scalar_function_call(xg_scalar_function *function, xg_element *out_results) {
  const xg_computation *computation = function->computation;
  if (!function->is_elementwise) {
    xg_arena scratch = {0};
    if (!function->failure) function->failure = call_evaluator(&scratch, function, out_results);
    xg_arena_release(&scratch);
    return;
  }
  for (int i = 0; i < function->steps.count; i++)
    *function->steps.items[i].result = compute_step(&function->steps.items[i]);
  // A result may be an argument that an earlier result overwrites, so all are read first.
  xg_element results[function->output_count];
  for (int i = 0; i < function->output_count; i++)
    results[i] = *value_of(function, xg_output(computation, i));
  for (int i = 0; i < function->output_count; i++) out_results[i] = results[i];
}

xg_element xg_scalar_function_apply(xg_scalar_function *function, xg_element left,
                                    xg_element right) {
  function->arguments[0] = left;
  function->arguments[1] = right;
  xg_scalar_function_call(function, function->arguments);
  return function->arguments[0];
}

xg_status xg_evaluate_map(const xg_evaluation *evaluation) {
  const xg_instruction *map = evaluation->instruction;
  xg_scalar_function function =
      xg_scalar_function_prepare(evaluation->scratch, map->called[0], false);
  for (int64_t i = 0, count = xg_element_count(map->shape); i < count; i++) {
    for (int k = 0; k < map->operand_count; k++)
      function.arguments[k] = xg_element_load(&evaluation->operands[k], i);
    xg_element result = {0};
    xg_scalar_function_call(&function, &result);
    xg_element_store(evaluation->results, i, result);
  }
  return function.failure;
}
