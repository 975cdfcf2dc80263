// Conversions between any two types. Each rounds once: where it passes through f32, the first step
// rounds to odd, which leaves the second with all that it needs to know.
#include <math.h>

#include "gpu/kernels/scalar/operations.h"
#include "gpu/llvm/fields.h"

static xg_value widen(xg_kernel *kernel, xg_value value) {
  if (xg_is_small_float(value.type)) return xg_widen_small_float(kernel, value);
  return value.type == XG_F64 ? value : xg_round_to(kernel, value, XG_F32);
}

static xg_value convert_toward_zero(xg_kernel *kernel, xg_value value, xg_type type) {
  const char *name =
      xg_arena_printf(xg_kernel_arena(kernel), "cvt.rz%s.%s.%s", xg_is_integer(type) ? "i" : "",
                      xg_type_name(type), xg_type_name(value.type));
  return xg_emit_instruction(kernel, name, type, 1, &value);
}

// From f64, or from an integer of 32 or 64 bits.
static xg_value round_to_odd_f32(xg_kernel *kernel, xg_value value) {
  xg_value truncated = convert_toward_zero(kernel, value, XG_F32);
  xg_value back = xg_is_float(value.type) ? xg_round_to(kernel, truncated, value.type)
                                          : convert_toward_zero(kernel, truncated, value.type);
  xg_value is_inexact = xg_cast(kernel, xg_compare(kernel, XG_NE, back, value), XG_U32);
  xg_value bits = xg_or(kernel, xg_reinterpret(kernel, truncated, XG_U32), is_inexact);
  return xg_reinterpret(kernel, bits, XG_F32);
}

// A small integer becomes a float by taking the place of a power of two's mantissa, after which
// that power is subtracted. The instructions that extract and convert it are too slow to keep up
// with quantized weights. A sign bit is flipped, which adds half the field's range.

static double excess_of(xg_bit_field field) {
  return (double)(((int64_t)field.is_signed << (field.width - 1)) - field.offset);
}

// Keeps the fields that start at each bit of `starts`, under the bits of those powers.
static xg_value splice(xg_kernel *kernel, xg_bit_field field, int64_t starts, int64_t powers) {
  int64_t signs = field.is_signed ? starts << (field.width - 1) : 0;
  xg_value operands[] = {field.word, xg_integer(kernel, XG_U32, (starts << field.width) - starts),
                         xg_integer(kernel, XG_U32, powers | signs)};
  xg_value spliced;
  const char *and_then_xor = "lop3.b32 $0, $1, $2, $3, 0x6a;";
  xg_emit_assembly(kernel, (xg_assembly){and_then_xor, 1, (xg_type[]){XG_U32}, 3, operands, false},
                   &spliced);
  return spliced;
}

static int64_t bits_of_power(xg_type type, int exponent) {
  return (int64_t)(xg_types[type].exponent_bias + exponent) << xg_types[type].mantissa_bits;
}

// The power suits the field where it lies, so a word's upper half needs only one shift for all.
static xg_value field_to_f32(xg_kernel *kernel, xg_bit_field field) {
  enum { HALF_WORD = 16 };
  int mantissa_bits = xg_types[XG_F32].mantissa_bits;
  int shift = field.position / HALF_WORD * HALF_WORD;
  if (field.position - shift + field.width > mantissa_bits) shift = field.position;
  if (shift) field.word = xg_shift_right_integer(kernel, field.word, shift);
  int start = field.position - shift, exponent = mantissa_bits - start;
  xg_value bits = splice(kernel, field, (int64_t)1 << start, bits_of_power(XG_F32, exponent));
  return xg_subtract(kernel, xg_reinterpret(kernel, bits, XG_F32),
                     xg_float(kernel, XG_F32, ldexp(1, exponent) + excess_of(field)));
}

bool xg_convert_field_pair(xg_kernel *kernel, const xg_value *integers, xg_type type,
                           xg_value *out_pair) {
  enum { BYTE = 8, BOTH_HALVES = 0x10001 };
  int mantissa_bits = xg_types[type].mantissa_bits;
  xg_bit_field fields[2];
  for (int i = 0; i < 2; i++)
    if (!xg_find_bit_field(kernel, integers[i], &fields[i])) return false;
  xg_bit_field both = fields[0];
  if (both.width != fields[1].width || both.is_signed != fields[1].is_signed ||
      both.offset != fields[1].offset || both.width > xg_min(mantissa_bits, BYTE) ||
      fabs(excess_of(both)) > ldexp(1, mantissa_bits))
    return false;
  xg_value operands[3];
  for (int i = 0; i < 2; i++)
    operands[i] = xg_shift_right_integer(kernel, fields[i].word, fields[i].position % BYTE);
  // Its digits number the bytes of both words, and these pick the result's first and third.
  operands[2] = xg_integer(kernel, XG_U32,
                           fields[0].position / BYTE | (4 + fields[1].position / BYTE) << BYTE);
  both.word = xg_emit_instruction(kernel, "prmt.b32", XG_U32, 3, operands);
  xg_value halves[2], excess = xg_float(kernel, type, ldexp(1, mantissa_bits) + excess_of(both));
  xg_unpack_word(
      kernel, splice(kernel, both, BOTH_HALVES, BOTH_HALVES * bits_of_power(type, mantissa_bits)),
      type, halves);
  xg_value pair = xg_pack_pair(kernel, halves[0], halves[1]);
  *out_pair = xg_subtract(kernel, pair, xg_pack_pair(kernel, excess, excess));
  return true;
}

bool xg_is_short_integer(xg_kernel *kernel, xg_value value) {
  return xg_find_bit_field(kernel, value, &(xg_bit_field){0});
}

static xg_value to_float(xg_kernel *kernel, xg_value value, xg_type type) {
  if (value.type == XG_PRED)
    return xg_select(kernel, value, xg_float(kernel, type, 1), xg_float(kernel, type, 0));
  xg_bit_field field;
  if (xg_find_bit_field(kernel, value, &field)) value = field_to_f32(kernel, field);
  if (xg_is_float(value.type)) value = widen(kernel, value);
  if (type != XG_BF16 && !xg_is_small_float(type)) return xg_round_to(kernel, value, type);
  bool fits_f32 = value.type == XG_F32 || xg_type_bits(value.type) <= 16;
  value = fits_f32 ? xg_round_to(kernel, value, XG_F32) : round_to_odd_f32(kernel, value);
  return type == XG_BF16 ? xg_round_to(kernel, value, type)
                         : xg_narrow_to_small_float(kernel, value, type);
}

// The instruction saturates to its own width, and gives zero for a NaN only between 32-bit types.
static xg_value float_to_integer(xg_kernel *kernel, xg_value value, xg_type type) {
  int bits = xg_type_bits(type);
  bool is_signed = xg_is_signed(type);
  xg_type machine_type = xg_integer_type(bits == 64 ? 64 : 32, is_signed);
  xg_value integer = convert_toward_zero(kernel, value, machine_type);
  if (bits == 64 || value.type == XG_F64)
    integer = xg_select(kernel, xg_compare(kernel, XG_EQ, value, value), integer,
                        xg_integer(kernel, machine_type, 0));
  if (bits >= 32) return integer;
  int64_t largest = ((int64_t)1 << (bits - is_signed)) - 1;
  if (is_signed) integer = xg_maximum_integer(kernel, integer, -largest - 1);
  return xg_cast(kernel, xg_minimum_integer(kernel, integer, largest), type);
}

static xg_value to_complex(xg_kernel *kernel, xg_value value, xg_type type) {
  xg_value parts[2];
  for (int i = 0; i < 2; i++) {
    xg_value part = xg_emit_unary(kernel, i == 0 ? XG_OPCODE_REAL : XG_OPCODE_IMAG, value);
    parts[i] = xg_emit_convert(kernel, part, xg_component_type(type));
  }
  if (!xg_is_complex(value.type)) parts[1] = xg_float(kernel, xg_component_type(type), 0);
  return xg_make_complex(kernel, parts[0], parts[1]);
}

xg_value xg_emit_convert(xg_kernel *kernel, xg_value operand, xg_type type) {
  if (operand.type == type) return operand;
  if (xg_is_complex(type)) return to_complex(kernel, operand, type);
  if (xg_is_complex(operand.type))
    return xg_emit_convert(kernel, xg_complex_part(kernel, operand, 0), type);
  if (xg_is_float(type)) return to_float(kernel, operand, type);
  if (!xg_is_float(operand.type)) return xg_cast(kernel, operand, type);
  xg_value wide = widen(kernel, operand);
  return type == XG_PRED ? xg_compare_integer(kernel, XG_NE, wide, 0)
                         : float_to_integer(kernel, wide, type);
}

static xg_value round_mantissa(xg_kernel *kernel, xg_value bits, int dropped) {
  xg_value is_odd = xg_and_integer(kernel, xg_shift_right_integer(kernel, bits, dropped), 1);
  xg_value biased = xg_add_integer(kernel, bits, ((int64_t)1 << (dropped - 1)) - 1);
  return xg_and_integer(kernel, xg_add(kernel, biased, is_odd), -((int64_t)1 << dropped));
}

// Past the narrower exponent's range lie infinity and zero; it has no subnormal numbers.
static xg_value limit_exponent(xg_kernel *kernel, xg_value bits, xg_type type, int exponent_bits) {
  const xg_type_description *format = &xg_types[type];
  int64_t reach = ((int64_t)1 << (exponent_bits - 1)) - 1;
  int64_t infinity = (((int64_t)1 << format->exponent_bits) - 1) << format->mantissa_bits;
  xg_value sign = xg_and_integer(kernel, bits, (int64_t)((uint64_t)1 << (format->bits - 1)));
  xg_value exponent = xg_and_integer(kernel, bits, infinity);
  xg_value overflows = xg_compare_integer(kernel, XG_GT, exponent,
                                          (format->exponent_bias + reach) << format->mantissa_bits);
  xg_value underflows = xg_compare_integer(
      kernel, XG_LE, exponent, (format->exponent_bias - reach) << format->mantissa_bits);
  bits = xg_select(kernel, overflows, xg_or_integer(kernel, sign, infinity), bits);
  return xg_select(kernel, underflows, sign, bits);
}

xg_value xg_emit_reduce_precision(xg_kernel *kernel, xg_value value, int exponent_bits,
                                  int mantissa_bits) {
  const xg_type_description *format = &xg_types[value.type];
  xg_value bits = xg_to_stored_bits(kernel, value);
  if (mantissa_bits < format->mantissa_bits)
    bits = round_mantissa(kernel, bits, format->mantissa_bits - mantissa_bits);
  xg_value reduced = xg_from_stored_bits(kernel, bits, value.type);
  if (exponent_bits < format->exponent_bits) {
    xg_value wide = xg_is_small_float(value.type) ? widen(kernel, reduced) : reduced;
    bits = limit_exponent(kernel, xg_to_stored_bits(kernel, wide), wide.type, exponent_bits);
    reduced = xg_emit_convert(kernel, xg_reinterpret(kernel, bits, wide.type), value.type);
  }
  xg_value is_nan = xg_emit_compare(kernel, (xg_comparison){.direction = XG_NE}, value, value);
  return xg_select(kernel, is_nan, value, reduced);
}
