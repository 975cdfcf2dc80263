#include "gpu/kernels/launch/step.h"

#include "gpu/kernels/launch/kernel.h"
#include "gpu/kernels/library/library.h"

bool xg_is_step(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_FUSION || xg_is_library_step(instruction);
}

xg_step_facts xg_describe_step(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step) {
  return xg_is_library_step(step) ? xg_describe_library_step(arena, target, step)
                                  : xg_describe_fusion(arena, target, step);
}

void xg_lower_step(xg_arena *arena, xg_kernel_set *kernels, const xg_instruction *step,
                   const xg_step_buffers *buffers, xg_step *out_step) {
  if (xg_is_library_step(step)) {
    xg_lower_library_step(arena, kernels->target, step, buffers, out_step);
  } else {
    xg_lower_fusion(arena, kernels, step, buffers, out_step);
  }
}
