#include "core/passes/callbacks.h"

#include <fnmatch.h>

#include "core/passes/toolkit.h"

bool xg_is_callback_target(const char *target) {
  static const char *const patterns[] = {"xla_*python_?pu_callback", "__xla_gpu_assert",
                                         "__xla_gpu_debug_print"};
  for (int i = 0; i < XG_LENGTH(patterns); i++)
    if (fnmatch(patterns[i], target, 0) == 0) return true;
  return false;
}

static bool is_callback(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CUSTOM_CALL &&
         xg_is_callback_target(instruction->attributes.custom_call->target);
}

static bool gives_only_tokens(const xg_shape *shape) {
  for (int i = 0; i < xg_result_count(shape); i++)
    if (xg_result_shape(shape, i)->type != XG_TOKEN) return false;
  return true;
}

// Its tokens still come after those that it took, for the sake of the effects that remain.
static xg_instruction *pass_tokens_on(xg_computation *computation, const xg_instruction *call) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction_vector taken = {0}, given = {0};
  for (int i = 0; i < call->operand_count; i++)
    if (call->operands[i]->shape->type == XG_TOKEN) XG_PUSH(arena, &taken, call->operands[i]);
  xg_instruction *token = xg_append(computation, XG_OPCODE_AFTER_ALL, xg_scalar_shape(XG_TOKEN),
                                    taken.count, taken.items);
  for (int i = 0; i < xg_result_count(call->shape); i++) XG_PUSH(arena, &given, token);
  return xg_build_results(computation, call->shape, given.items);
}

static bool computes_nothing(const xg_computation *branch) {
  XG_EACH(instruction, branch) {
    xg_opcode opcode = instruction->opcode;
    if (opcode != XG_OPCODE_PARAMETER && opcode != XG_OPCODE_CONSTANT &&
        opcode != XG_OPCODE_TUPLE && opcode != XG_OPCODE_GET_TUPLE_ELEMENT)
      return false;
  }
  return true;
}

static bool has_one_integer(const xg_instruction *call) {
  const xg_shape *shape = call->operand_count == 1 ? call->operands[0]->shape : NULL;
  return shape && xg_is_array(shape) && shape->rank == 0 && xg_is_integer(shape->type);
}

// Equinox's error_if is cond(failed, fail, lambda: x). `fail` gives a callback the number of a
// message, at which it raises; and hands its pretended results to a second, for devices that go on.
static bool raises_error(const xg_computation *branch) {
  XG_EACH(second, branch) {
    if (!is_callback(second) || second->operand_count < 2) continue;
    const xg_instruction *first = second->operands[0];
    if (first->opcode == XG_OPCODE_GET_TUPLE_ELEMENT) first = first->operands[0];
    if (is_callback(first) && has_one_integer(first) && xg_shape_equal(first->shape, second->shape))
      return true;
  }
  return false;
}

static xg_instruction *drop_callback(xg_computation *computation, xg_instruction *instruction,
                                     void *state) {
  (void)state;
  if (is_callback(instruction) && gives_only_tokens(instruction->shape))
    return pass_tokens_on(computation, instruction);
  if (instruction->opcode != XG_OPCODE_CONDITIONAL || instruction->called_count != 2) return NULL;
  for (int kept = 0; kept < 2; kept++)
    if (computes_nothing(instruction->called[kept]) && raises_error(instruction->called[1 - kept]))
      return xg_append_body(computation, instruction->called[kept],
                            &instruction->operands[1 + kept]);
  return NULL;
}

void xg_drop_callbacks(xg_module *module) { xg_rewrite_module(module, drop_callback, NULL); }
