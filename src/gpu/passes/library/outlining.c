// Makes one library step of a product and its epilogue.
#include "gpu/passes/library/operations.h"

static int find_operand(const xg_instruction *user, const xg_instruction *operand) {
  for (int i = 0; i < user->operand_count; i++)
    if (user->operands[i] == operand) return i;
  return -1;
}

xg_instruction *xg_outline_gemm(xg_computation *computation, xg_instruction_vector members,
                                xg_epilogue epilogue) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction_vector outputs = {&members.items[members.count - 1], 1, 1};
  xg_instruction *fusion = xg_outline_fusion(computation, XG_GEMM_FAMILY, members, outputs);
  xg_remove_dead_instructions(fusion->called[0]);
  xg_gemm_config config = {.base = {xg_print_gemm_config},
                           .alpha = epilogue.alpha,
                           .beta = epilogue.beta,
                           .residual = find_operand(fusion, epilogue.residual),
                           .bias = find_operand(fusion, epilogue.bias),
                           .activation = epilogue.activation};
  xg_fusion_attributes attributes = {.family = XG_GEMM_FAMILY,
                                     .config = xg_arena_copy(arena, &config, sizeof config)};
  fusion->attributes.fusion = xg_arena_copy(arena, &attributes, sizeof attributes);
  return fusion;
}
