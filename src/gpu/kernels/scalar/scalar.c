// Sends each operation to its type's implementation, and pairs up neighbouring 16-bit lanes.
// Narrow floats are computed in f32 and rounded back, unless the machine has the operation.
#include <math.h>

#include "gpu/kernels/scalar/operations.h"

// Operations that take f16 and bf16 as they are, singly or in pairs.
static bool is_native_at_half_width(xg_opcode opcode) {
  switch (opcode) {
    case XG_OPCODE_ADD:
    case XG_OPCODE_SUBTRACT:
    case XG_OPCODE_MULTIPLY:
    case XG_OPCODE_MAXIMUM:
    case XG_OPCODE_MINIMUM:
    case XG_OPCODE_NEGATE:
    case XG_OPCODE_ABS: return true;
    default: return false;
  }
}

// Products of the least f8e8m0fnu values underflow f32, and a zero would become a NaN.
static xg_value compute_widened(xg_kernel *kernel, xg_opcode opcode, xg_value left,
                                xg_value right) {
  xg_type wide = left.type == XG_F8E8M0FNU ? XG_F64 : XG_F32;
  xg_value first = xg_emit_convert(kernel, left, wide);
  xg_value second = right.handle == left.handle ? first : xg_emit_convert(kernel, right, wide);
  return xg_emit_float_operation(kernel, opcode, left.type, first, second);
}

// Only what products and sums need; core's passes expand the rest.
static xg_value complex_operation(xg_kernel *kernel, xg_opcode opcode, xg_value left,
                                  xg_value right) {
  xg_value first[2], second[2], result[2];
  for (int i = 0; i < 2; i++) {
    first[i] = xg_complex_part(kernel, left, i);
    second[i] = xg_complex_part(kernel, right, i);
  }
  assert(opcode == XG_OPCODE_ADD || opcode == XG_OPCODE_SUBTRACT || opcode == XG_OPCODE_MULTIPLY ||
         opcode == XG_OPCODE_NEGATE);
  for (int i = 0; i < 2; i++) {
    if (opcode != XG_OPCODE_MULTIPLY) {
      result[i] = xg_emit_binary(kernel, opcode, first[i], second[i]);
      continue;
    }
    xg_value by_real = xg_multiply(kernel, first[0], second[i]);
    xg_value by_imaginary = xg_multiply(kernel, first[1], second[1 - i]);
    result[i] = (i == 0 ? xg_subtract : xg_add)(kernel, by_real, by_imaginary);
  }
  return xg_make_complex(kernel, result[0], result[1]);
}

xg_value xg_emit_binary(xg_kernel *kernel, xg_opcode opcode, xg_value left, xg_value right) {
  if (opcode == XG_OPCODE_COMPLEX) return xg_make_complex(kernel, left, right);
  if (xg_is_complex(left.type)) return complex_operation(kernel, opcode, left, right);
  if (!xg_is_float(left.type)) return xg_emit_integer_operation(kernel, opcode, left, right);
  if (xg_type_bits(left.type) >= 32 || (xg_is_half(left.type) && is_native_at_half_width(opcode)))
    return xg_emit_float_operation(kernel, opcode, left.type, left, right);
  return xg_emit_convert(kernel, compute_widened(kernel, opcode, left, right), left.type);
}

static xg_value comparable(xg_kernel *kernel, xg_value value) {
  return xg_is_small_float(value.type) ? xg_widen_small_float(kernel, value) : value;
}

xg_value xg_emit_unary(xg_kernel *kernel, xg_opcode opcode, xg_value operand) {
  bool is_complex = xg_is_complex(operand.type);
  switch (opcode) {
    case XG_OPCODE_COPY: return operand;
    case XG_OPCODE_REAL: return is_complex ? xg_complex_part(kernel, operand, 0) : operand;
    case XG_OPCODE_IMAG:
      return is_complex ? xg_complex_part(kernel, operand, 1) : xg_float(kernel, operand.type, 0);
    case XG_OPCODE_IS_FINITE: {
      xg_value magnitude = xg_apply(kernel, XG_PRIMITIVE_ABS, comparable(kernel, operand));
      return xg_compare(kernel, XG_LT, magnitude, xg_float(kernel, magnitude.type, INFINITY));
    }
    default: return xg_emit_binary(kernel, opcode, operand, operand);
  }
}

// Negative numbers count down from -1 as their magnitude grows.
xg_value xg_total_order_key(xg_kernel *kernel, xg_value value) {
  int width = xg_type_bits(value.type);
  xg_value bits = xg_reinterpret(kernel, value, xg_total_order_key_type(value.type));
  if (value.type == XG_F8E8M0FNU) return bits;
  if (xg_types[value.type].specials == XG_SPECIALS_NAN_ZERO) {  // Its NaN stays the least of all.
    xg_value mirrored =
        xg_or_integer(kernel, xg_apply(kernel, XG_PRIMITIVE_NEGATE, bits), INT8_MIN);
    return xg_select(kernel, xg_compare_integer(kernel, XG_LT, bits, 0), mirrored, bits);
  }
  xg_value all_if_negative = xg_shift_right_integer(kernel, bits, width - 1);
  return xg_xor(kernel, bits, xg_and_integer(kernel, all_if_negative, INT64_MAX >> (64 - width)));
}

xg_value xg_emit_compare(xg_kernel *kernel, xg_comparison comparison, xg_value left,
                         xg_value right) {
  bool is_total = comparison.total_order && xg_is_float(left.type);
  xg_value first = (is_total ? xg_total_order_key : comparable)(kernel, left);
  xg_value second = (is_total ? xg_total_order_key : comparable)(kernel, right);
  return xg_compare(kernel, comparison.direction, first, second);
}

static bool has_packed_form(const xg_kernel *kernel, xg_type type) {
  return type == XG_F16 || (type == XG_BF16 && xg_kernel_target(kernel)->architecture >= 80);
}

// Rounds once. Where the type has no such instruction, the f32 result is rounded to odd, as the odd
// one of its two neighbours, so that narrowing it is the only rounding that shows.
static xg_value multiply_add(xg_kernel *kernel, const xg_value *terms) {
  xg_type type = terms[0].type;
  if (xg_type_bits(type) >= 32 || has_packed_form(kernel, type))
    return xg_fused_multiply_add(kernel, terms[0], terms[1], terms[2]);
  xg_value wide[3];
  for (int i = 0; i < 3; i++) wide[i] = xg_emit_convert(kernel, terms[i], XG_F32);
  xg_value below = xg_emit_instruction(kernel, "fma.rm.f32", XG_F32, 3, wide);
  xg_value above = xg_emit_instruction(kernel, "fma.rp.f32", XG_F32, 3, wide);
  xg_value last_bit = xg_and_integer(kernel, xg_reinterpret(kernel, below, XG_U32), 1);
  xg_value is_odd = xg_compare_integer(kernel, XG_NE, last_bit, 0);
  return xg_emit_convert(kernel, xg_select(kernel, is_odd, below, above), type);
}

static xg_value emit_one(xg_kernel *kernel, const xg_instruction *instruction,
                         const xg_value *operands) {
  xg_opcode opcode = instruction->opcode;
  const xg_attributes *attributes = &instruction->attributes;
  switch (opcode) {
    case XG_OPCODE_CONVERT: return xg_emit_convert(kernel, operands[0], instruction->shape->type);
    case XG_OPCODE_BITCAST_CONVERT:
      return xg_reinterpret(kernel, operands[0], instruction->shape->type);
    case XG_OPCODE_COMPARE:
      return xg_emit_compare(kernel, attributes->comparison, operands[0], operands[1]);
    case XG_OPCODE_DIVIDE: return xg_emit_divide(kernel, instruction, operands[0], operands[1]);
    case XG_OPCODE_EXPONENTIAL: return xg_emit_exponential(kernel, instruction, operands[0]);
    case XG_OPCODE_RSQRT: return xg_emit_rsqrt(kernel, instruction, operands[0]);
    case XG_OPCODE_SELECT: return xg_select(kernel, operands[0], operands[1], operands[2]);
    case XG_OPCODE_FMA: return multiply_add(kernel, operands);
    case XG_OPCODE_CLAMP:
      return xg_emit_binary(kernel, XG_OPCODE_MINIMUM,
                            xg_emit_binary(kernel, XG_OPCODE_MAXIMUM, operands[0], operands[1]),
                            operands[2]);
    case XG_OPCODE_REDUCE_PRECISION:
      return xg_emit_reduce_precision(kernel, operands[0], attributes->precision.exponent_bits,
                                      attributes->precision.mantissa_bits);
    default:
      return instruction->operand_count == 1
                 ? xg_emit_unary(kernel, opcode, operands[0])
                 : xg_emit_binary(kernel, opcode, operands[0], operands[1]);
  }
}

static xg_value emit_lane(xg_kernel *kernel, const xg_instruction *instruction,
                          const xg_lanes *operands, int lane) {
  xg_value values[3] = {0};
  for (int i = 0; i < instruction->operand_count; i++) values[i] = xg_lane(operands[i], lane);
  return emit_one(kernel, instruction, values);
}

static xg_value pair_at(xg_kernel *kernel, xg_lanes lanes, int lane) {
  return xg_pack_pair(kernel, xg_lane(lanes, lane), xg_lane(lanes, lane + 1));
}

typedef enum { UNPAIRED, PAIRED_THROUGHOUT, PAIRED_WHEN_ROUNDED } pairing;

static bool are_short_integers(xg_kernel *kernel, xg_lanes lanes) {
  for (int i = 0; i < lanes.count; i++)
    if (!xg_is_short_integer(kernel, lanes.values[i])) return false;
  return true;
}

static pairing pairing_of(xg_kernel *kernel, const xg_instruction *instruction,
                          const xg_lanes *operands) {
  xg_opcode opcode = instruction->opcode;
  if (!has_packed_form(kernel, instruction->shape->type)) return UNPAIRED;
  if (is_native_at_half_width(opcode) || opcode == XG_OPCODE_CLAMP || opcode == XG_OPCODE_FMA)
    return PAIRED_THROUGHOUT;
  if (opcode != XG_OPCODE_CONVERT)
    return xg_has_trait(opcode, XG_EXPENSIVE) ? PAIRED_WHEN_ROUNDED : UNPAIRED;
  xg_type source = instruction->operands[0]->shape->type;
  bool is_exact_in_f32 = source == XG_F32 || (source != XG_PRED && xg_type_bits(source) <= 16) ||
                         are_short_integers(kernel, operands[0]);
  return is_exact_in_f32 && source != instruction->shape->type ? PAIRED_WHEN_ROUNDED : UNPAIRED;
}

static xg_value emit_pair(xg_kernel *kernel, const xg_instruction *instruction, pairing kind,
                          const xg_lanes *operands, int lane) {
  xg_value values[3] = {0};
  if (kind == PAIRED_THROUGHOUT) {
    for (int i = 0; i < instruction->operand_count; i++)
      values[i] = pair_at(kernel, operands[i], lane);
    return emit_one(kernel, instruction, values);
  }
  if (instruction->opcode == XG_OPCODE_CONVERT &&
      xg_convert_field_pair(kernel, &operands->values[lane], instruction->shape->type, values))
    return values[0];
  for (int i = 0; i < 2; i++) {
    xg_value first = xg_lane(operands[0], lane + i);
    xg_value last = xg_lane(operands[instruction->operand_count - 1], lane + i);
    values[i] = instruction->opcode == XG_OPCODE_CONVERT
                    ? xg_emit_convert(kernel, first, XG_F32)
                    : compute_widened(kernel, instruction->opcode, first, last);
  }
  return xg_round_to(kernel, xg_pack_pair(kernel, values[0], values[1]), instruction->shape->type);
}

static int lane_count(int count, const xg_lanes *operands) {
  int lanes = 1;
  for (int i = 0; i < count; i++) lanes = (int)xg_max(lanes, operands[i].count);
  return lanes;
}

static void unpack_pair(xg_kernel *kernel, xg_value pair, xg_value *out_values) {
  for (int i = 0; i < 2; i++) out_values[i] = xg_pair_element(kernel, pair, i);
}

xg_lanes xg_emit_elementwise(xg_kernel *kernel, const xg_instruction *instruction,
                             const xg_lanes *operands) {
  int count = lane_count(instruction->operand_count, operands), lane = 0;
  xg_value *results = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_value, count);
  pairing kind = pairing_of(kernel, instruction, operands);
  for (; kind != UNPAIRED && lane + 1 < count; lane += 2)
    unpack_pair(kernel, emit_pair(kernel, instruction, kind, operands, lane), &results[lane]);
  for (; lane < count; lane++) results[lane] = emit_lane(kernel, instruction, operands, lane);
  return (xg_lanes){count, results};
}

xg_lanes xg_emit_multiply_add(xg_kernel *kernel, xg_lanes left, xg_lanes right, xg_lanes addend,
                              bool negate_product, bool negate_addend) {
  const xg_lanes operands[] = {left, right, addend};
  const bool is_negated[] = {false, negate_product, negate_addend};
  int count = lane_count(3, operands);
  xg_value *results = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_value, count);
  for (int lane = 0; lane < count; lane++) {
    bool is_paired = lane + 1 < count && has_packed_form(kernel, left.values[0].type);
    xg_value terms[3];
    for (int i = 0; i < 3; i++) {
      terms[i] = is_paired ? pair_at(kernel, operands[i], lane) : xg_lane(operands[i], lane);
      if (is_negated[i]) terms[i] = xg_apply(kernel, XG_PRIMITIVE_NEGATE, terms[i]);
    }
    results[lane] = xg_fused_multiply_add(kernel, terms[0], terms[1], terms[2]);
    if (!is_paired) continue;
    unpack_pair(kernel, results[lane], &results[lane]);
    lane++;
  }
  return (xg_lanes){count, results};
}

void xg_emit_scalar_call(xg_kernel *kernel, const xg_computation *computation,
                         const xg_value *arguments, xg_value *out_results) {
  xg_value *values =
      XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_value, computation->instructions.count);
  XG_EACH(instruction, computation) {
    if (instruction->opcode == XG_OPCODE_PARAMETER) {
      values[instruction->id] = arguments[instruction->attributes.number];
    } else if (instruction->opcode == XG_OPCODE_CONSTANT) {
      values[instruction->id] = xg_constant(kernel, instruction->attributes.literal, 0);
    } else if (instruction->opcode == XG_OPCODE_ADD &&
               instruction->attributes.contraction == XG_CONTRACT_LEFT) {
      xg_instruction *const *factors = instruction->operands[0]->operands;
      xg_value operands[] = {values[factors[0]->id], values[factors[1]->id],
                             values[instruction->operands[1]->id]};
      values[instruction->id] = multiply_add(kernel, operands);
    } else if (instruction->opcode != XG_OPCODE_TUPLE) {
      xg_value operands[3] = {0};
      for (int i = 0; i < instruction->operand_count; i++)
        operands[i] = values[instruction->operands[i]->id];
      values[instruction->id] = emit_one(kernel, instruction, operands);
    }
  }
  for (int i = 0; i < xg_output_count(computation); i++)
    out_results[i] = values[xg_output(computation, i)->id];
}
