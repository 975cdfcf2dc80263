// The gradient of a ReLU asks where its input was positive. Its output, which is kept anyway for
// the next layer's gradient, tells the same, NaNs included. The input then need not be kept at all.
#include "core/passes/toolkit.h"
#include "gpu/passes/passes.h"

// Whether the value is a product, perhaps with a bias, that nothing else keeps alive.
static bool is_layer(const xg_instruction *value) {
  if (value->opcode == XG_OPCODE_ADD) {
    value = value->operands[value->operands[0]->opcode == XG_OPCODE_BROADCAST];
    if (value->use_count > 1) return false;
  }
  return value->opcode == XG_OPCODE_DOT || value->opcode == XG_OPCODE_CONVOLUTION;
}

static bool is_rectifier(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_MAXIMUM && xg_is_splat_of(instruction->operands[1], 0) &&
         is_layer(instruction->operands[0]);
}

static bool asks_if_positive(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_COMPARE &&
         instruction->attributes.comparison.direction == XG_GT &&
         !instruction->attributes.comparison.total_order &&
         xg_is_splat_of(instruction->operands[1], 0);
}

static void redirect_questions(xg_arena *scratch, xg_computation *computation) {
  xg_count_uses(computation);
  xg_instruction **rectified =
      XG_NEW_ARRAY(scratch, xg_instruction *, computation->instructions.count);
  XG_EACH(instruction, computation) {
    if (is_rectifier(instruction)) rectified[instruction->operands[0]->id] = instruction;
  }
  bool changed = false;
  XG_EACH(instruction, computation) {
    if (!asks_if_positive(instruction) || !rectified[instruction->operands[0]->id]) continue;
    instruction->operands[0] = rectified[instruction->operands[0]->id];
    changed = true;
  }
  if (changed) xg_sort_instructions(computation);
}

xg_status xg_reuse_activations(xg_module *module, void *target) {
  (void)target;
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) redirect_questions(&scratch, computations.items[i]);
  xg_arena_release(&scratch);
  return XG_OK;
}
