#include "core/evaluator/checking/roundings.h"

#include "core/passes/toolkit.h"

static bool is_widening(xg_type from, xg_type to) {
  int from_bits = xg_type_bits(xg_component_type(from)),
      to_bits = xg_type_bits(xg_component_type(to));
  return xg_is_inexact(from) && (from == to || to_bits >= xg_max(from_bits, 32));
}

// An elementwise operation that is not listed rounds, so that a new one raises no false alarm.
static bool elementwise_may_round(const xg_instruction *instruction) {
  xg_type operand = xg_type_of(instruction->operands[0]);
  switch (instruction->opcode) {
    case XG_OPCODE_CEIL:
    case XG_OPCODE_CLAMP:
    case XG_OPCODE_COMPLEX:
    case XG_OPCODE_COPY:
    case XG_OPCODE_FLOOR:
    case XG_OPCODE_IMAG:
    case XG_OPCODE_MAXIMUM:
    case XG_OPCODE_MINIMUM:
    case XG_OPCODE_NEGATE:
    case XG_OPCODE_REAL:
    case XG_OPCODE_REDUCE_PRECISION:
    case XG_OPCODE_REMAINDER:
    case XG_OPCODE_ROUND_NEAREST_AFZ:
    case XG_OPCODE_ROUND_NEAREST_EVEN:
    case XG_OPCODE_SELECT: return false;
    case XG_OPCODE_ABS:
    case XG_OPCODE_SIGN: return xg_is_complex(operand);
    case XG_OPCODE_CONVERT: return !is_widening(operand, xg_type_of(instruction));
    default: return true;
  }
}

bool xg_may_round(const xg_instruction *instruction) {
  for (int i = 0; i < instruction->called_count; i++)
    if (xg_contains(instruction->called[i], xg_may_round)) return true;
  switch (instruction->opcode) {
    case XG_OPCODE_BATCH_NORM_GRAD:
    case XG_OPCODE_BATCH_NORM_INFERENCE:
    case XG_OPCODE_BATCH_NORM_TRAINING:
    case XG_OPCODE_CHOLESKY:
    case XG_OPCODE_CUSTOM_CALL:
    case XG_OPCODE_FFT:
    case XG_OPCODE_TRIANGULAR_SOLVE: return true;
    default: break;
  }
  if (!xg_is_inexact(xg_type_of(instruction))) return false;
  return xg_is_product(instruction) ||
         (xg_has_trait(instruction->opcode, XG_ELEMENTWISE) && elementwise_may_round(instruction));
}

bool xg_may_round_to_tf32(const xg_instruction *instruction, int operand) {
  if (!xg_is_product(instruction)) return false;
  xg_precision precision = instruction->opcode == XG_OPCODE_DOT
                               ? instruction->attributes.dot->precision
                               : instruction->attributes.convolution->precision;
  xg_type type = xg_component_type(xg_type_of(instruction->operands[operand]));
  xg_type result = xg_component_type(xg_type_of(instruction));
  bool is_narrower = xg_is_float(type) && xg_type_bits(type) < 32;
  return precision == XG_PRECISION_DEFAULT && !is_narrower && xg_is_float(result) &&
         result != XG_F64;
}
