// Expands the operations that an evaluator understands but a target need not run. On one
// device, collectives pass their operands through; ordering hints mean nothing to a pure dataflow
// graph.
#include <inttypes.h>

#include "core/ir/sharding.h"
#include "core/passes/expand/expanders.h"
#include "core/passes/pipeline.h"

typedef struct {
  const xg_core_context *context;
  xg_status status;
} expansion;

static xg_opcode synchronous_form(xg_opcode collective) {
  switch (collective) {
    case XG_OPCODE_ALL_GATHER_START: return XG_OPCODE_ALL_GATHER;
    case XG_OPCODE_ALL_REDUCE_START: return XG_OPCODE_ALL_REDUCE;
    case XG_OPCODE_COLLECTIVE_PERMUTE_START: return XG_OPCODE_COLLECTIVE_PERMUTE;
    default: return collective;
  }
}

// What the one device receives, in the given shape, or the collective if the target keeps it.
static xg_instruction *receive(const expansion *state, xg_computation *computation,
                               const xg_instruction *original, const xg_shape *shape) {
  xg_instruction *collective = xg_append_clone(computation, original, original->operands);
  collective->opcode = synchronous_form(original->opcode);
  collective->shape = shape;
  if (shape != original->shape) collective->sharding = NULL;
  if (xg_needs_devices(computation->module, collective) || xg_is_kept(state->context, collective))
    return collective;
  bool has_no_sender =
      collective->opcode == XG_OPCODE_COLLECTIVE_PERMUTE && collective->dimensions.count == 0;
  int count = xg_result_count(shape);
  xg_instruction **results = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count);
  for (int i = 0; i < count; i++) {
    const xg_shape *result = xg_result_shape(shape, i);
    results[i] = has_no_sender
                     ? xg_build_zeros(computation, result)
                     : xg_build_convert(computation, collective->operands[i], result->type);
  }
  return xg_build_results(computation, shape, results);
}

// An asynchronous start gives its operands and its results, and then perhaps some context.
static xg_instruction *expand_start(const expansion *state, xg_computation *computation,
                                    const xg_instruction *start) {
  const xg_shape *shape = start->shape;
  xg_instruction **elements =
      XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, shape->tuple_count);
  elements[0] = start->opcode == XG_OPCODE_COPY_START
                    ? start->operands[0]
                    : xg_build_results(computation, shape->tuple[0], start->operands);
  elements[1] = start->opcode == XG_OPCODE_COPY_START
                    ? elements[0]
                    : receive(state, computation, start, shape->tuple[1]);
  for (int i = 2; i < shape->tuple_count; i++)
    elements[i] = xg_build_zeros(computation, shape->tuple[i]);
  return xg_build_tuple(computation, shape->tuple_count, elements);
}

// TensorFlow and PyTorch/XLA set a size to its bound in order to make it static.
static xg_status check_static_size(const xg_instruction *instruction) {
  const xg_instruction *size = instruction->operands[1];
  while (size->opcode == XG_OPCODE_RESHAPE ||
         (size->opcode == XG_OPCODE_CONVERT && xg_type_of(size) == XG_S32))
    size = size->operands[0];
  int64_t value = 0, bound = instruction->shape->dimensions[instruction->dimensions.items[0]];
  if (xg_match_integer(size, &value) && value == bound) return XG_OK;
  return xg_blame(
      instruction,
      xg_unsupported("dynamic shapes are not supported, so the size must be the constant %" PRId64
                     ". Export the program with fixed sizes, padding its inputs to their bounds",
                     bound));
}

static xg_instruction *expand_computing(const expansion *state, xg_computation *computation,
                                        const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_BATCH_NORM_GRAD:
    case XG_OPCODE_BATCH_NORM_INFERENCE:
    case XG_OPCODE_BATCH_NORM_TRAINING: return xg_expand_batch_norm(computation, instruction);
    case XG_OPCODE_CHOLESKY: return xg_expand_cholesky(state->context, computation, instruction);
    case XG_OPCODE_SELECT_AND_SCATTER:
      return xg_expand_select_and_scatter(state->context, computation, instruction);
    case XG_OPCODE_PARTITION_ID:
    case XG_OPCODE_REPLICA_ID: return xg_build_zeros(computation, instruction->shape);
    default: return NULL;
  }
}

static xg_instruction *expand(xg_computation *computation, xg_instruction *instruction,
                              void *argument) {
  expansion *state = argument;
  xg_instruction **operands = instruction->operands;
  switch (instruction->opcode) {
    case XG_OPCODE_GET_DIMENSION_SIZE:
      return xg_build_integer(computation, xg_type_of(instruction),
                              operands[0]->shape->dimensions[instruction->dimensions.items[0]]);
    case XG_OPCODE_SET_DIMENSION_SIZE:
      if (!state->status) state->status = check_static_size(instruction);
      return operands[0];
    case XG_OPCODE_ADD_DEPENDENCY:
    case XG_OPCODE_ALL_REDUCE_DONE:
    case XG_OPCODE_COPY:
    case XG_OPCODE_DOMAIN:
    case XG_OPCODE_OPT_BARRIER:
      return xg_build_convert(computation, operands[0], xg_type_of(instruction));
    case XG_OPCODE_ALL_GATHER_START:
    case XG_OPCODE_COLLECTIVE_PERMUTE_START:
    case XG_OPCODE_COPY_START: return expand_start(state, computation, instruction);
    case XG_OPCODE_ALL_GATHER_DONE:
    case XG_OPCODE_COLLECTIVE_PERMUTE_DONE:
    case XG_OPCODE_COPY_DONE: return xg_build_get_tuple_element(computation, operands[0], 1);
    case XG_OPCODE_RAGGED_ALL_TO_ALL: return NULL;
    default:
      if (xg_has_trait(instruction->opcode, XG_COLLECTIVE))
        return receive(state, computation, instruction, instruction->shape);
      if (xg_needs_devices(computation->module, instruction)) return NULL;
      return xg_is_kept(state->context, instruction)
                 ? NULL
                 : expand_computing(state, computation, instruction);
  }
}

xg_status xg_expand_operations(xg_module *module, void *context) {
  expansion state = {.context = context};
  xg_rewrite_control_computations(module, expand, &state);
  return state.status;
}
