// Expands what has no meaning of its own to an evaluator. Layouts are still in force here, so each
// replacement keeps that of the instruction it replaces.
#include "core/ir/devices.h"
#include "core/passes/expand/library/library.h"
#include "core/passes/pass.h"
#include "core/verifier/verifier.h"

typedef struct {
  const xg_core_context *context;
  xg_status status;
  bool trusts_a_call;  // Something was built from what the verifier had not checked.
} expansion;

static xg_instruction *build_placeholder(xg_computation *computation, const xg_shape *shape) {
  if (xg_is_array(shape)) return xg_build_zeros(computation, shape);
  if (!xg_is_tuple(shape)) return xg_append(computation, XG_OPCODE_AFTER_ALL, shape, 0, NULL);
  xg_instruction **elements =
      XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, shape->tuple_count);
  for (int i = 0; i < shape->tuple_count; i++)
    elements[i] = build_placeholder(computation, shape->tuple[i]);
  return xg_build_tuple(computation, shape->tuple_count, elements);
}

static xg_status expand_library_call(const xg_core_context *context, xg_computation *computation,
                                     const xg_instruction *call, xg_instruction **out_result) {
  xg_library_call site = {.computation = computation, .call = call, .context = context};
  XG_TRY(xg_status_annotate(xg_find_library_expander(call)(&site), "%.80s",
                            call->attributes.custom_call->target));
  while (site.results.count < xg_result_count(call->shape))
    XG_PUSH(xg_arena_of(computation), &site.results,
            build_placeholder(computation, xg_result_shape(call->shape, site.results.count)));
  *out_result = xg_build_results(computation, call->shape, site.results.items);
  return XG_OK;
}

static bool states_accuracy(const xg_instruction *instruction) {
  return xg_takes_accuracy(instruction->opcode) && instruction->attributes.accuracy;
}

static bool is_opaque(const xg_instruction *instruction) {
  return states_accuracy(instruction) || instruction->opcode == XG_OPCODE_RNG_BIT_GENERATOR ||
         instruction->opcode == XG_OPCODE_RAGGED_DOT ||
         instruction->opcode == XG_OPCODE_RAGGED_ALL_TO_ALL ||
         instruction->opcode == XG_OPCODE_STOCHASTIC_CONVERT ||
         xg_find_library_expander(instruction);
}

static xg_status expand_opaque(const xg_core_context *context, xg_computation *computation,
                               const xg_instruction *instruction, xg_instruction **out_result) {
  if (instruction->opcode == XG_OPCODE_CUSTOM_CALL)
    return expand_library_call(context, computation, instruction, out_result);
  if (states_accuracy(instruction)) return xg_expand_accuracy(computation, instruction, out_result);
  if (instruction->opcode == XG_OPCODE_RNG_BIT_GENERATOR)
    return xg_expand_bit_generator(computation, instruction, out_result);
  if (instruction->opcode == XG_OPCODE_RAGGED_DOT)
    return xg_expand_ragged_dot(computation, instruction, out_result);
  if (instruction->opcode == XG_OPCODE_RAGGED_ALL_TO_ALL) {
    if (!xg_needs_devices(computation->module, instruction))
      *out_result = xg_build_ragged_delivery(computation, instruction->operands, 0, 1,
                                             instruction->operands[1]);
    return XG_OK;
  }
  if (!xg_is_integer(xg_type_of(instruction)))
    return xg_unsupported("only conversion to integers is supported");
  *out_result = xg_expand_stochastic_convert(computation, instruction);
  return XG_OK;
}

// Elements are taken out of the new tuples at once, so that nothing computes a workspace.
static xg_instruction *visit(xg_computation *computation, xg_instruction *instruction,
                             void *argument) {
  expansion *state = argument;
  xg_instruction *result = NULL;
  if (instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT &&
      instruction->operands[0]->opcode == XG_OPCODE_TUPLE) {
    result = instruction->operands[0]->operands[instruction->attributes.number];
  } else if (!state->status && is_opaque(instruction) && !xg_is_kept(state->context, instruction)) {
    state->trusts_a_call |= instruction->opcode == XG_OPCODE_CUSTOM_CALL;
    state->status =
        xg_blame(instruction, expand_opaque(state->context, computation, instruction, &result));
  }
  return result ? xg_build_with_layout(computation, result, instruction->shape) : NULL;
}

xg_status xg_expand_opaque_operations(xg_module *module, void *context) {
  expansion state = {.context = context};
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++)
    if (xg_contains(computations.items[i], is_opaque))
      xg_rewrite(computations.items[i], visit, &state);
  XG_TRY(state.status);
  if (state.trusts_a_call)
    XG_TRY(xg_status_annotate(xg_module_verify(module), "in a library call"));
  xg_restore_complex_sines(module);
  return xg_expand_stateful_random(module);
}
