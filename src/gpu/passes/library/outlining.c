// Makes one library step of a product and its epilogue.
#include "gpu/passes/library/operations.h"

static int64_t bits_of(double number) {
  int64_t bits = 0;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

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
  int64_t tuning[XG_TUNING_COUNT] = {
      [XG_TUNING_ALPHA] = bits_of(epilogue.alpha),
      [XG_TUNING_BETA] = bits_of(epilogue.beta),
      [XG_TUNING_RESIDUAL] = find_operand(fusion, epilogue.residual),
      [XG_TUNING_BIAS] = find_operand(fusion, epilogue.bias),
      [XG_TUNING_ACTIVATION] = epilogue.activation,
  };
  xg_fusion_attributes attributes = {
      .family = XG_GEMM_FAMILY, .tuning = xg_list_copy(arena, (xg_list){XG_TUNING_COUNT, tuning})};
  fusion->attributes.fusion = xg_arena_copy(arena, &attributes, sizeof attributes);
  return fusion;
}
