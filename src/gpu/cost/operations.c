#include "gpu/cost/operations.h"

#include "core/passes/toolkit.h"
#include "gpu/indexing/index.h"

// Counted in the machine code for f32, and rounded.
enum {
  MULTIPLY_ADD_WITH_LOADS = 4,  // Two loads, an index and the multiply-add.
  BOUNDS_CHECK = 3,             // An index, a comparison and a select.
  WINDOW_POSITION = 12,         // An index, bounds and a scalar load, which takes four issue slots.
  UNROLLED_POSITION = 3,        // Without a loop, lanes and taps share loads and bounds.
  DIVISION_BY_CONSTANT = 1,     // One product for most constants, and one more for the rest.
  SHORT_FUNCTION = 12,          // Division, roots, exponentials and logarithms.
  LONG_FUNCTION = 48,           // Those of libdevice that reduce their argument's range.
};

static double computation_weight(const xg_computation *computation) {
  double weight = 0;
  XG_EACH(instruction, computation) {
    weight += xg_operation_weight(instruction);
  }
  return weight;
}

// 64-bit operations issue at half the rate, and some 16-bit ones take two lanes at once.
static double plain_weight(int bits) { return bits > 32 ? 2 : bits == 16 ? 0.75 : 1; }

// For f64 libdevice has polynomials where f32 has one instruction of the special-function unit.
// A result of 16 bits takes that instruction with no correction.
static double function_weight(xg_opcode opcode, int bits) {
  bool is_long = opcode == XG_OPCODE_POWER || opcode == XG_OPCODE_SINE ||
                 opcode == XG_OPCODE_COSINE || opcode == XG_OPCODE_TAN || opcode == XG_OPCODE_ATAN2;
  double precision_factor = bits > 32 ? 5 : bits <= 16 ? 0.5 : 1;
  return precision_factor * (is_long ? LONG_FUNCTION : SHORT_FUNCTION);
}

static bool divides_by_constant(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DIVIDE && xg_type_of(instruction) == XG_F32 &&
         xg_splat_of(instruction->operands[1]);
}

bool xg_is_expensive(const xg_instruction *instruction) {
  return xg_has_trait(instruction->opcode, XG_EXPENSIVE) && !divides_by_constant(instruction);
}

double xg_operation_weight(const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  switch (opcode) {
    case XG_OPCODE_CONVOLUTION:
      return MULTIPLY_ADD_WITH_LOADS * (double)xg_fold_length(instruction);
    case XG_OPCODE_REDUCE_WINDOW:
      return ((xg_fold_length(instruction) <= XG_UNROLLED_FOLD ? UNROLLED_POSITION
                                                               : WINDOW_POSITION) +
              computation_weight(instruction->called[0])) *
             (double)xg_fold_length(instruction);
    case XG_OPCODE_REDUCE:
      return computation_weight(instruction->called[0]) * (double)xg_fold_length(instruction);
    case XG_OPCODE_PAD:
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE:
    case XG_OPCODE_GATHER: return BOUNDS_CHECK;
    case XG_OPCODE_CONCATENATE:
    case XG_OPCODE_IOTA: return 1;
    default: break;
  }
  if (!xg_has_trait(opcode, XG_ELEMENTWISE)) return 0;
  if (divides_by_constant(instruction)) return DIVISION_BY_CONSTANT;
  int bits = xg_type_bits(instruction->operands[instruction->operand_count - 1]->shape->type);
  return xg_has_trait(opcode, XG_EXPENSIVE) ? function_weight(opcode, bits) : plain_weight(bits);
}
