// Rules for elementwise operations. All are exact, but for division and powers, which stay within
// the errors of the device's own: 2 and 4 ulp.
#include <math.h>

#include "core/literal/literal.h"
#include "core/passes/simplify/rules.h"

static bool is_integral(xg_type type) { return xg_is_integer(type) || type == XG_PRED; }

// A format with infinities, NaNs, both zeros, and every power of two that narrower ones have.
static bool is_standard_float(xg_type type) {
  return xg_is_float(type) && xg_type_bits(type) >= 16;
}

static bool is_all_ones(const xg_instruction *instruction) {
  xg_type type = xg_type_of(instruction);
  const xg_literal *splat = xg_splat_of(instruction);
  if (!splat || !is_integral(type)) return false;
  bool is_minus_one = xg_is_signed(type) || type == XG_U64;
  return xg_literal_get_integer(splat, 0) == (is_minus_one ? -1 : xg_highest_integer(type));
}

static bool is_integer_zero(const xg_instruction *instruction) {
  return is_integral(xg_type_of(instruction)) && xg_is_splat_of(instruction, 0);
}

// c * x => x * c, so that other rules look on one side only.
static xg_instruction *put_constant_last(xg_computation *computation, xg_instruction *instruction) {
  xg_instruction **operands = instruction->operands;
  if (!xg_has_trait(instruction->opcode, XG_COMMUTATIVE) || !xg_splat_of(operands[0]) ||
      xg_splat_of(operands[1]) || instruction->attributes.contraction != XG_CONTRACT_NEITHER)
    return NULL;
  return xg_build_binary(computation, instruction->opcode, operands[1], operands[0]);
}

// Whether `x op right` is x for every x. Adding +0 is not: it turns -0 into +0.
static bool is_right_identity(xg_opcode opcode, const xg_instruction *right) {
  switch (opcode) {
    case XG_OPCODE_ADD: return xg_is_splat_of(right, -0.0);
    case XG_OPCODE_OR:
    case XG_OPCODE_SHIFT_LEFT:
    case XG_OPCODE_SHIFT_RIGHT_ARITHMETIC:
    case XG_OPCODE_SHIFT_RIGHT_LOGICAL:
    case XG_OPCODE_SUBTRACT:
    case XG_OPCODE_XOR: return xg_is_splat_of(right, 0);
    case XG_OPCODE_DIVIDE:
    case XG_OPCODE_MULTIPLY:
    case XG_OPCODE_POWER: return xg_is_splat_of(right, 1);
    case XG_OPCODE_AND: return is_all_ones(right);
    case XG_OPCODE_MAXIMUM: return xg_is_splat_of(right, -INFINITY);
    case XG_OPCODE_MINIMUM: return xg_is_splat_of(right, INFINITY);
    default: return false;
  }
}

// x * 1 => x, x & 0 => 0, max(x, x) => x, and their kin.
static xg_instruction *pick_operand(xg_computation *computation, xg_instruction *instruction) {
  (void)computation;
  if (instruction->operand_count != 2) return NULL;
  xg_opcode opcode = instruction->opcode;
  xg_instruction *left = instruction->operands[0], *right = instruction->operands[1];
  if (is_right_identity(opcode, right)) return left;
  if ((opcode == XG_OPCODE_AND || opcode == XG_OPCODE_MULTIPLY) && is_integer_zero(right))
    return right;
  if (opcode == XG_OPCODE_OR && is_all_ones(right)) return right;
  bool is_idempotent = opcode == XG_OPCODE_AND || opcode == XG_OPCODE_OR ||
                       opcode == XG_OPCODE_MAXIMUM || opcode == XG_OPCODE_MINIMUM;
  return is_idempotent && left == right ? left : NULL;
}

// -(-x) => x, and !(!x) => x.
static xg_instruction *cancel_involution(xg_computation *computation, xg_instruction *outer) {
  (void)computation;
  const xg_instruction *inner = outer->operands[0];
  bool has_sign = xg_type_of(outer) != XG_F8E8M0FNU;
  return inner->opcode == outer->opcode && has_sign ? inner->operands[0] : NULL;
}

// |-x| => |x|, and ||x|| => |x|.
static xg_instruction *absorb_sign(xg_computation *computation, xg_instruction *outer) {
  xg_instruction *inner = outer->operands[0];
  if (inner->opcode == XG_OPCODE_ABS) return inner;
  if (inner->opcode != XG_OPCODE_NEGATE || xg_type_of(outer) == XG_F8E8M0FNU) return NULL;
  return xg_build_unary(computation, XG_OPCODE_ABS, inner->operands[0]);
}

// x - (-y) => x + y, and x + (-y) => x - y.
static xg_instruction *absorb_negation(xg_computation *computation, xg_instruction *instruction) {
  xg_instruction *left = instruction->operands[0], *right = instruction->operands[1];
  xg_type type = xg_type_of(instruction);
  if (right->opcode != XG_OPCODE_NEGATE || !(xg_is_integer(type) || is_standard_float(type)) ||
      instruction->attributes.contraction != XG_CONTRACT_NEITHER)
    return NULL;
  xg_opcode opposite = instruction->opcode == XG_OPCODE_ADD ? XG_OPCODE_SUBTRACT : XG_OPCODE_ADD;
  return xg_build_binary(computation, opposite, left, right->operands[0]);
}

// x - c => x + (-c), for integers.
static xg_instruction *subtract_by_adding(xg_computation *computation, xg_instruction *subtract) {
  const xg_literal *constant = xg_splat_of(subtract->operands[1]);
  if (!constant || !xg_is_integer(xg_type_of(subtract))) return NULL;
  int64_t negated = (int64_t)(0 - (uint64_t)xg_literal_get_integer(constant, 0));
  xg_instruction *addend = xg_build_integer_like(computation, subtract, negated);
  return xg_build_binary(computation, XG_OPCODE_ADD, subtract->operands[0], addend);
}

// (x + c) + d => x + (c + d), and likewise for products, for integers.
static xg_instruction *gather_constants(xg_computation *computation, xg_instruction *outer) {
  xg_instruction *inner = outer->operands[0];
  if (!xg_is_integer(xg_type_of(outer)) || inner->opcode != outer->opcode ||
      !xg_splat_of(outer->operands[1]) || !xg_splat_of(inner->operands[1]))
    return NULL;
  xg_instruction *constant =
      xg_build_binary(computation, outer->opcode, inner->operands[1], outer->operands[1]);
  return xg_build_binary(computation, outer->opcode, inner->operands[0], constant);
}

// A sum is -0 only if all of its terms are.
static bool is_never_negative_zero(const xg_instruction *value) {
  if (value->opcode == XG_OPCODE_RESHAPE) value = value->operands[0];
  bool is_sum =
      value->opcode == XG_OPCODE_ADD ||
      (value->opcode == XG_OPCODE_REDUCE && xg_combiner_opcode(value->called[0]) == XG_OPCODE_ADD);
  return is_sum && xg_is_splat_of(value->operands[1], 0);
}

// x + 0 => x, where x cannot be -0. Sums over one element leave these.
static xg_instruction *drop_added_zero(xg_computation *computation, xg_instruction *add) {
  (void)computation;
  bool is_idle = xg_is_splat_of(add->operands[1], 0) && is_never_negative_zero(add->operands[0]);
  return is_idle ? add->operands[0] : NULL;
}

static bool is_normal_in(xg_type type, double value) {
  int bias = xg_types[type].exponent_bias;
  return fabs(value) >= ldexp(1, 1 - bias) && fabs(value) <= ldexp(1, bias);
}

// An f32 near 1 / c for which (n * c) * it rounds to n whenever n * c is exact, or else zero. Half
// an ulp is at least 2^-25 of n. If c has all 24 bits, n is a power of two, with twice that above.
static double exact_reciprocal(double divisor) {
  bool has_all_bits = (int64_t)ldexp(frexp(divisor, &(int){0}), 24) % 2 != 0;
  float reciprocal = (float)(1 / divisor);
  if (reciprocal * divisor < 1 - 0x1p-25) reciprocal = nextafterf(reciprocal, 2 * reciprocal);
  return reciprocal * divisor <= 1 + (has_all_bits ? 0x1p-24 : 0x1p-25) ? reciprocal : 0;
}

static bool is_result_of_dot(const xg_instruction *value) {
  enum { MAX_DEPTH = 3 };  // A transpose, a reshape and a conversion.
  for (int depth = 0; depth < MAX_DEPTH && value->operand_count == 1; depth++) {
    if (value->opcode != XG_OPCODE_TRANSPOSE && value->opcode != XG_OPCODE_RESHAPE &&
        value->opcode != XG_OPCODE_CONVERT)
      break;
    value = value->operands[0];
  }
  return value->opcode == XG_OPCODE_DOT;
}

// x / c => x * (1 / c). Exact for a power of two. Otherwise no product overflows where |c| > 1;
// 16-bit types multiply in f32, since their own 1 / c would be too coarse. An f32 product could be
// contracted into a sum, and 3n / 3 - n would not be zero. So only a dot's result is scaled this
// way, which libraries and attention then do for nothing.
static xg_instruction *multiply_by_reciprocal(xg_computation *computation, xg_instruction *divide) {
  const xg_literal *constant = xg_splat_of(divide->operands[1]);
  xg_type type = xg_type_of(divide);
  if (!constant || !is_standard_float(type)) return NULL;
  double divisor = xg_literal_get_double(constant, 0);
  if (!isnormal(divisor)) return NULL;
  bool is_exact = fabs(frexp(divisor, &(int){0})) == 0.5 && is_normal_in(type, 1 / divisor);
  if (!is_exact && (type == XG_F64 || fabs(divisor) < 1 || !is_normal_in(XG_F32, 1 / divisor)))
    return NULL;
  if (!is_exact && type == XG_F32 && !is_result_of_dot(divide->operands[0])) return NULL;
  double reciprocal = type == XG_F32 ? exact_reciprocal(divisor) : 1 / divisor;
  if (reciprocal == 0) return NULL;
  xg_instruction *value =
      xg_build_convert(computation, divide->operands[0], is_exact ? type : XG_F32);
  value = xg_build_binary(computation, XG_OPCODE_MULTIPLY, value,
                          xg_build_like(computation, value, reciprocal));
  return xg_build_convert(computation, value, type);
}

// x^e for e of -1.5, -0.5, 0.5 and 1.5, through a root. That alone would be wrong at -0 and -inf.
static xg_instruction *expand_half_power(xg_computation *computation, xg_instruction *power) {
  const xg_literal *splat = xg_splat_of(power->operands[1]);
  xg_type type = xg_type_of(power);
  if (!splat || !is_standard_float(type)) return NULL;
  double exponent = xg_literal_get_double(splat, 0);
  if (fabs(exponent) != 0.5 && fabs(exponent) != 1.5) return NULL;
  xg_instruction *base =
      xg_build_convert(computation, power->operands[0], type == XG_F64 ? XG_F64 : XG_F32);
  xg_instruction *value =
      xg_build_unary(computation, exponent > 0 ? XG_OPCODE_SQRT : XG_OPCODE_RSQRT, base);
  value = fabs(exponent) == 0.5
              ? xg_build_unary(computation, XG_OPCODE_ABS, value)
              : xg_build_binary(computation, exponent > 0 ? XG_OPCODE_MULTIPLY : XG_OPCODE_DIVIDE,
                                value, base);
  xg_instruction *is_lowest =
      xg_build_compare(computation, XG_EQ, base, xg_build_like(computation, base, -INFINITY));
  value = xg_build_select(computation, is_lowest,
                          xg_build_like(computation, base, exponent > 0 ? INFINITY : 0), value);
  return xg_build_convert(computation, value, type);
}

// Powers of 0, 2, -1 and, in f32 or f64, 3.
static xg_instruction *expand_small_power(xg_computation *computation, xg_instruction *power) {
  xg_instruction *base = power->operands[0], *exponent = power->operands[1];
  xg_type type = xg_type_of(power);
  if (xg_is_splat_of(exponent, 0)) return xg_build_like(computation, power, 1);
  if (xg_is_splat_of(exponent, 2))
    return xg_build_binary(computation, XG_OPCODE_MULTIPLY, base, base);
  if (xg_is_splat_of(exponent, -1) && is_standard_float(type))
    return xg_build_binary(computation, XG_OPCODE_DIVIDE, xg_build_like(computation, power, 1),
                           base);
  if (!xg_is_splat_of(exponent, 3) || (type != XG_F32 && type != XG_F64)) return NULL;
  return xg_build_binary(computation, XG_OPCODE_MULTIPLY,
                         xg_build_binary(computation, XG_OPCODE_MULTIPLY, base, base), base);
}

// Whether `wide` holds every value of `narrow`, and converts onward as `narrow` would.
static bool holds_every_value(xg_type wide, xg_type narrow) {
  if (narrow == XG_PRED) return xg_is_integer(wide) || is_standard_float(wide);
  if (xg_is_integer(narrow) && xg_is_integer(wide))
    return xg_type_bits(wide) > xg_type_bits(narrow) &&
           (xg_is_signed(wide) || !xg_is_signed(narrow));
  return xg_is_float(narrow) && is_standard_float(wide) &&
         xg_types[wide].exponent_bits >= xg_types[narrow].exponent_bits &&
         xg_types[wide].mantissa_bits >= xg_types[narrow].mantissa_bits;
}

// convert(convert(x)) => convert(x), where the first loses nothing.
static xg_instruction *merge_converts(xg_computation *computation, xg_instruction *outer) {
  xg_instruction *inner = outer->operands[0];
  if (xg_type_of(inner) == xg_type_of(outer)) return inner;
  if (inner->opcode != XG_OPCODE_CONVERT ||
      !holds_every_value(xg_type_of(inner), xg_type_of(inner->operands[0])))
    return NULL;
  return xg_build_convert(computation, inner->operands[0], xg_type_of(outer));
}

// convert(iota) => iota, between integer types that hold the count.
static xg_instruction *convert_iota(xg_computation *computation, xg_instruction *convert) {
  const xg_instruction *iota = convert->operands[0];
  xg_type from = xg_type_of(iota), to = xg_type_of(convert);
  if (iota->opcode != XG_OPCODE_IOTA || !xg_is_integer(from) || !xg_is_integer(to)) return NULL;
  int64_t dimension = iota->dimensions.items[0], last = iota->shape->dimensions[dimension] - 1;
  if (last > xg_highest_integer(from) || last > xg_highest_integer(to)) return NULL;
  return xg_build_iota(computation, to, xg_sizes_of(iota), dimension);
}

// Whether sums and products make it from nothing but iotas and constants.
static bool is_index_arithmetic(const xg_instruction *value, int depth_left) {
  if (value->opcode == XG_OPCODE_IOTA || xg_splat_of(value)) return true;
  return (value->opcode == XG_OPCODE_ADD || value->opcode == XG_OPCODE_MULTIPLY) &&
         depth_left > 0 && is_index_arithmetic(value->operands[0], depth_left - 1) &&
         is_index_arithmetic(value->operands[1], depth_left - 1);
}

// convert(x + y) => convert(x) + convert(y) from 64 to 32 bits, since both wrap. Counter-based
// random numbers count their elements this way.
static xg_instruction *narrow_index_arithmetic(xg_computation *computation,
                                               xg_instruction *convert) {
  enum { MAX_DEPTH = 6 };
  const xg_instruction *wide = convert->operands[0];
  xg_type from = xg_type_of(wide), to = xg_type_of(convert);
  if (!xg_is_integer(from) || !xg_is_integer(to) || xg_type_bits(from) != 64 ||
      xg_type_bits(to) != 32 || wide->operand_count != 2 || !is_index_arithmetic(wide, MAX_DEPTH))
    return NULL;
  xg_instruction *left = xg_build_convert(computation, wide->operands[0], to);
  return xg_build_binary(computation, wide->opcode, left,
                         xg_build_convert(computation, wide->operands[1], to));
}

// x >> c => 0, where x has no bits that high.
static xg_instruction *shift_everything_out(xg_computation *computation, xg_instruction *shift) {
  int64_t distance = 0;
  if (!xg_match_integer(shift->operands[1], &distance) || distance < 0 || distance >= 63)
    return NULL;
  xg_bounds bounds = xg_integer_bounds(shift->operands[0]);
  return bounds.low >= 0 && bounds.high >> distance == 0 ? xg_build_zeros(computation, shift->shape)
                                                         : NULL;
}

// Reinterpreting twice at one width is reinterpreting once.
static xg_instruction *merge_bitcast_converts(xg_computation *computation, xg_instruction *outer) {
  xg_instruction *inner = outer->operands[0];
  if (xg_type_of(inner) == xg_type_of(outer)) return inner;
  if (inner->opcode != XG_OPCODE_BITCAST_CONVERT ||
      xg_type_bits(xg_type_of(inner->operands[0])) != xg_type_bits(xg_type_of(outer)))
    return NULL;
  return xg_build_bitcast_convert(computation, inner->operands[0], xg_type_of(outer));
}

// A select on a constant, or between equals, has made its choice. One on !p swaps its sides.
static xg_instruction *simplify_select(xg_computation *computation, xg_instruction *select) {
  xg_instruction *predicate = select->operands[0];
  xg_instruction *on_true = select->operands[1], *on_false = select->operands[2];
  if (on_true == on_false || xg_is_splat_of(predicate, 1)) return on_true;
  if (xg_is_splat_of(predicate, 0)) return on_false;
  if (predicate->opcode == XG_OPCODE_NOT)
    return xg_build_select(computation, predicate->operands[0], on_false, on_true);
  if (on_true->opcode == XG_OPCODE_SELECT && on_true->operands[0] == predicate)
    return xg_build_select(computation, predicate, on_true->operands[1], on_false);
  if (on_false->opcode == XG_OPCODE_SELECT && on_false->operands[0] == predicate)
    return xg_build_select(computation, predicate, on_true, on_false->operands[2]);
  bool is_itself =
      xg_type_of(select) == XG_PRED && xg_is_splat_of(on_true, 1) && xg_is_splat_of(on_false, 0);
  return is_itself ? predicate : NULL;
}

static bool is_always_at_most(xg_bounds left, xg_bounds right) {
  return left.high <= right.low && left.high < INT64_MAX;
}

// A comparison of integers that their bounds decide.
static xg_instruction *decide_comparison(xg_computation *computation, xg_instruction *compare) {
  enum { LESS = 1, EQUAL = 2, GREATER = 4 };
  static const int accepted[] = {
      [XG_EQ] = EQUAL,        [XG_NE] = LESS | GREATER, [XG_LT] = LESS,
      [XG_LE] = LESS | EQUAL, [XG_GT] = GREATER,        [XG_GE] = GREATER | EQUAL};
  xg_instruction **operands = compare->operands;
  if (!xg_is_integer(xg_type_of(operands[0]))) return NULL;
  xg_bounds left = xg_integer_bounds(operands[0]), right = xg_integer_bounds(operands[1]);
  int possible = operands[0] == operands[1] ? EQUAL : LESS | EQUAL | GREATER;
  if (is_always_at_most(left, right)) possible &= ~GREATER;
  if (is_always_at_most(right, left)) possible &= ~LESS;
  if (left.high < right.low || right.high < left.low) possible &= ~EQUAL;
  int passing = possible & accepted[compare->attributes.comparison.direction];
  if (passing != 0 && passing != possible) return NULL;
  return xg_build_like(computation, compare, passing != 0);
}

// A clamp of integers that are already within its limits.
static xg_instruction *drop_idle_clamp(xg_computation *computation, xg_instruction *clamp) {
  (void)computation;
  if (!xg_is_integer(xg_type_of(clamp))) return NULL;
  xg_bounds bounds = xg_integer_bounds(clamp->operands[1]);
  bool is_idle = is_always_at_most(xg_integer_bounds(clamp->operands[0]), bounds) &&
                 is_always_at_most(bounds, xg_integer_bounds(clamp->operands[2]));
  return is_idle ? clamp->operands[1] : NULL;
}

// real(complex(x, y)) => x, and likewise imag. A real number is its own real part.
static xg_instruction *take_part(xg_computation *computation, xg_instruction *part) {
  xg_instruction *operand = part->operands[0];
  bool is_imaginary = part->opcode == XG_OPCODE_IMAG;
  if (operand->opcode == XG_OPCODE_COMPLEX) return operand->operands[is_imaginary];
  if (xg_is_complex(xg_type_of(operand))) return NULL;
  return is_imaginary ? xg_build_zeros(computation, part->shape) : operand;
}

// complex(real(z), imag(z)) => z
static xg_instruction *rejoin_parts(xg_computation *computation, xg_instruction *joined) {
  (void)computation;
  const xg_instruction *real = joined->operands[0], *imaginary = joined->operands[1];
  if (real->opcode != XG_OPCODE_REAL || imaginary->opcode != XG_OPCODE_IMAG) return NULL;
  xg_instruction *whole = real->operands[0];
  return whole == imaginary->operands[0] && xg_type_of(whole) == xg_type_of(joined) ? whole : NULL;
}

const xg_rule xg_arithmetic_rules[] = {
    {XG_ANY_ELEMENTWISE, put_constant_last, XG_TIDIES},
    {XG_ANY_ELEMENTWISE, pick_operand, XG_TIDIES},
    {XG_OPCODE_NEGATE, cancel_involution, XG_TIDIES},
    {XG_OPCODE_NOT, cancel_involution, XG_TIDIES},
    {XG_OPCODE_ABS, absorb_sign, XG_TIDIES},
    {XG_OPCODE_ADD, absorb_negation, XG_TIDIES},
    {XG_OPCODE_SUBTRACT, absorb_negation, XG_TIDIES},
    {XG_OPCODE_SUBTRACT, subtract_by_adding, XG_TIDIES},
    {XG_OPCODE_ADD, gather_constants, XG_TIDIES},
    {XG_OPCODE_MULTIPLY, gather_constants, XG_TIDIES},
    {XG_OPCODE_ADD, drop_added_zero, XG_TIDIES},
    {XG_OPCODE_DIVIDE, multiply_by_reciprocal, XG_TIDIES},
    {XG_OPCODE_POWER, expand_small_power, XG_TIDIES},
    {XG_OPCODE_POWER, expand_half_power, XG_TIDIES},
    {XG_OPCODE_CONVERT, merge_converts, XG_TIDIES},
    {XG_OPCODE_CONVERT, convert_iota, XG_TIDIES},
    {XG_OPCODE_CONVERT, narrow_index_arithmetic, XG_TIDIES},
    {XG_OPCODE_SHIFT_RIGHT_LOGICAL, shift_everything_out, XG_TIDIES},
    {XG_OPCODE_BITCAST_CONVERT, merge_bitcast_converts, XG_TIDIES},
    {XG_OPCODE_SELECT, simplify_select, XG_TIDIES},
    {XG_OPCODE_COMPARE, decide_comparison, XG_TIDIES},
    {XG_OPCODE_CLAMP, drop_idle_clamp, XG_TIDIES},
    {XG_OPCODE_REAL, take_part, XG_TIDIES},
    {XG_OPCODE_IMAG, take_part, XG_TIDIES},
    {XG_OPCODE_COMPLEX, rejoin_parts, XG_TIDIES},
    {0},
};
