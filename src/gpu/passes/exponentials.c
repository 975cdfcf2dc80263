// Finds the exponentials of a softmax that starts and ends in 16 bits, and states that an estimate
// will do for them. That takes three instructions, where libdevice's function takes eight.
//
// Its error grows with the distance from the maximum, while the term's share of the sum shrinks
// much faster, so the sum stays within a few ulp. The statement is part of the instruction, so
// every kernel that computes it gets the same value.
#include "core/passes/toolkit.h"
#include "gpu/indexing/index.h"
#include "gpu/kernels/scalar/accuracy.h"
#include "gpu/passes/passes.h"

static const xg_instruction *behind_views(const xg_instruction *value) {
  while (xg_is_view(value)) value = value->operands[0];
  return value;
}

static bool is_reduction_by(const xg_instruction *instruction, xg_opcode opcode) {
  return instruction->opcode == XG_OPCODE_REDUCE &&
         xg_combiner_opcode(instruction->called[0]) == opcode;
}

static bool is_softmax_of_halves(const xg_instruction *exponential) {
  if (exponential->opcode != XG_OPCODE_EXPONENTIAL || xg_type_of(exponential) != XG_F32 ||
      exponential->operands[0]->opcode != XG_OPCODE_SUBTRACT)
    return false;
  const xg_instruction *logits = exponential->operands[0]->operands[0];
  const xg_instruction *maximum = behind_views(exponential->operands[0]->operands[1]);
  return logits->opcode == XG_OPCODE_CONVERT && xg_is_half(xg_type_of(logits->operands[0])) &&
         is_reduction_by(maximum, XG_OPCODE_MAXIMUM) && maximum->operands[0] == logits;
}

// Whether an error in the operand makes one of the same size, or none, in the result.
static bool is_linear_in(const xg_instruction *user, int operand) {
  switch (user->opcode) {
    case XG_OPCODE_ADD:
    case XG_OPCODE_SUBTRACT:
    case XG_OPCODE_MULTIPLY:
    case XG_OPCODE_NEGATE:
    case XG_OPCODE_SELECT: return true;
    case XG_OPCODE_DIVIDE: return operand == 0;
    default: return xg_is_view(user);
  }
}

static bool hides_error_of(const xg_instruction *user, const xg_instruction *operand) {
  return user->opcode == XG_OPCODE_CONVERT
             ? xg_is_half(xg_type_of(user))
             : operand->opcode == XG_OPCODE_EXPONENTIAL && is_reduction_by(user, XG_OPCODE_ADD);
}

static void relax_exponentials(xg_arena *scratch, xg_computation *computation) {
  static const xg_accuracy estimate = {.ulps = XG_ESTIMATED_EXPONENTIAL_ULPS};
  bool *shows_error = XG_NEW_ARRAY(scratch, bool, computation->instructions.count);
  shows_error[computation->root->id] = true;
  for (int id = computation->instructions.count - 1; id >= 0; id--) {
    xg_instruction *user = computation->instructions.items[id];
    if (!shows_error[id] && is_softmax_of_halves(user)) user->attributes.accuracy = &estimate;
    for (int i = 0; i < user->operand_count; i++)
      if (!hides_error_of(user, user->operands[i]) && (shows_error[id] || !is_linear_in(user, i)))
        shows_error[user->operands[i]->id] = true;
  }
}

xg_status xg_estimate_exponentials(xg_module *module, void *target) {
  if (((const xg_target *)target)->highest_precision) return XG_OK;
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) relax_exponentials(&scratch, computations.items[i]);
  xg_arena_release(&scratch);
  return XG_OK;
}
