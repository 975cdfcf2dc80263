// Where a correct device may round otherwise than the reference does.
#ifndef XG_CORE_EVALUATOR_CHECKING_ROUNDINGS_H
#define XG_CORE_EVALUATOR_CHECKING_ROUNDINGS_H

#include "core/ir/graph.h"

static inline bool xg_is_product(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DOT || instruction->opcode == XG_OPCODE_CONVOLUTION;
}

// Whether it does floating-point arithmetic that can be inexact, itself or in what it calls.
bool xg_may_round(const xg_instruction *instruction);
// Whether it is a product that does not forbid rounding that operand to TF32.
bool xg_may_round_to_tf32(const xg_instruction *instruction, int operand);

#endif
