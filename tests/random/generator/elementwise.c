// Elementwise operations and conversions.
#include "random/generator/scope.h"

// A device may compute a chain of narrow floats in f32, so their results must not round; and those
// of a byte or less have no room for any arithmetic.
static value arithmetic_operand(scope *self, value operand, double bound) {
  if (xg_is_float(type_of(operand)) && xg_type_bits(type_of(operand)) < 16)
    operand = converted(self, operand, XG_BF16);
  return limited(self, operand, bound);
}

static void add_integer_arithmetic(scope *self, value left) {
  static const xg_opcode logical[] = {XG_OPCODE_AND, XG_OPCODE_OR, XG_OPCODE_XOR};
  static const xg_opcode common[] = {XG_OPCODE_ADD, XG_OPCODE_SUBTRACT, XG_OPCODE_MULTIPLY};
  static const xg_opcode rare[] = {
      XG_OPCODE_DIVIDE,     XG_OPCODE_REMAINDER,           XG_OPCODE_POWER,
      XG_OPCODE_SHIFT_LEFT, XG_OPCODE_SHIFT_RIGHT_LOGICAL, XG_OPCODE_SHIFT_RIGHT_ARITHMETIC};
  xg_type type = type_of(left);
  xg_opcode opcode = type == XG_PRED || one_in(self, 5) ? ANY_OF(self, logical)
                     : one_in(self, 3)                  ? ANY_OF(self, rare)
                                                        : ANY_OF(self, common);
  value right = one_in(self, 4) ? filled(self, type, sizes_of(left), (double)between(self, -2, 9))
                                : operand_of(self, type, sizes_of(left));
  offer(self, moved(xg_build_binary(self->computation, opcode, left.instruction, right.instruction),
                    left));
}

static value float_arithmetic(scope *self, xg_opcode opcode, value first) {
  bool is_product = opcode == XG_OPCODE_MULTIPLY;
  double room = xg_type_bits(type_of(first)) > 16 ? 1 << 22 : 1 << 8;
  room = is_product ? sqrt(room) : room / 2;
  first = arithmetic_operand(self, first, room);
  value second = limited(self, operand_of(self, type_of(first), sizes_of(first)), room);
  bool is_swapped = one_in(self, 2);
  value left = is_swapped ? second : first, right = is_swapped ? first : second;
  xg_instruction *instruction =
      xg_build_binary(self->computation, opcode, left.instruction, right.instruction);
  double left_error = left.accuracy.error, right_error = right.accuracy.error;
  value result = is_product
                     ? computed(instruction, left.bound * right.bound,
                                2 * (left_error * right.bound + right_error * left.bound))
                     : computed(instruction, left.bound + right.bound, left_error + right_error);
  result.accuracy.is_bitwise =
      left.accuracy.is_bitwise && right.accuracy.is_bitwise && xg_is_float(type_of(left));
  return result;
}

// A product, a sum, or a sum of a product that nothing else uses, which may be contracted.
void add_arithmetic(scope *self) {
  value result = any_value(self);
  if (!is_inexact(type_of(result))) {
    add_integer_arithmetic(self, result);
    return;
  }
  int64_t form = below(self, 3);
  if (form != 0) result = float_arithmetic(self, XG_OPCODE_MULTIPLY, result);
  if (form != 1)
    result = float_arithmetic(self, one_in(self, 2) ? XG_OPCODE_ADD : XG_OPCODE_SUBTRACT, result);
  offer(self, result);
}

void add_fma(scope *self) {
  value terms[3] = {as_float(self, any_value(self))};
  xg_type type = type_of(terms[0]);
  double room = xg_type_bits(type) > 16 ? 1 << 22 : 1 << 7;
  xg_instruction *operands[3];
  for (int i = 0; i < 3; i++) {
    if (i > 0) terms[i] = operand_of(self, type, sizes_of(terms[0]));
    terms[i] = limited(self, terms[i], i < 2 ? sqrt(room) : room);
    operands[i] = terms[i].instruction;
  }
  double error =
      2 * (terms[0].accuracy.error * terms[1].bound + terms[1].accuracy.error * terms[0].bound);
  offer(self, computed(xg_append(self->computation, XG_OPCODE_FMA, operands[0]->shape, 3, operands),
                       terms[0].bound * terms[1].bound + terms[2].bound,
                       error + terms[2].accuracy.error));
}

// With a constant that tempts a simplifier, and never rounds. NaNs are then replaced, since their
// bits are open, so that the signs of zeros can be compared.
void add_special_arithmetic(scope *self) {
  static const xg_opcode opcodes[] = {XG_OPCODE_ADD, XG_OPCODE_SUBTRACT, XG_OPCODE_MULTIPLY,
                                      XG_OPCODE_MAXIMUM, XG_OPCODE_MINIMUM};
  static const double constants[] = {0, -0.0, INFINITY, -INFINITY, NAN, 1, -1};
  xg_computation *body = self->computation;
  value operand = as_float(self, any_exact_value(self));
  xg_instruction *result = operand.instruction;
  for (int64_t steps = between(self, 1, 2); steps > 0; steps--) {
    int64_t choice = below(self, XG_LENGTH(opcodes));
    bool is_sum = choice < 2;
    xg_instruction *other =
        choice == 1 && one_in(self, 4)
            ? result
            : xg_build_like(body, result,
                            constants[below(self, XG_LENGTH(constants) - 2 * is_sum)]);
    result = one_in(self, 2) ? xg_build_binary(body, opcodes[choice], result, other)
                             : xg_build_binary(body, opcodes[choice], other, result);
    if (one_in(self, 4)) result = xg_build_unary(body, XG_OPCODE_NEGATE, result);
  }
  xg_instruction *is_number = xg_build_compare(body, XG_EQ, result, result);
  result = xg_build_select(body, is_number, result, xg_build_like(body, result, 7));
  offer(self, exact(result, INFINITY, operand.accuracy.is_bitwise));
}

// Those whose result is fixed by their operand's value, be it a fraction or a NaN.
void add_exact_function(scope *self) {
  static const xg_opcode of_integers[] = {XG_OPCODE_NOT, XG_OPCODE_NEGATE, XG_OPCODE_POPCNT,
                                          XG_OPCODE_COUNT_LEADING_ZEROS};
  static const xg_opcode of_floats[] = {
      XG_OPCODE_NEGATE, XG_OPCODE_ABS,       XG_OPCODE_SIGN,
      XG_OPCODE_FLOOR,  XG_OPCODE_CEIL,      XG_OPCODE_ROUND_NEAREST_AFZ,
      XG_OPCODE_COPY,   XG_OPCODE_IS_FINITE, XG_OPCODE_ROUND_NEAREST_EVEN};
  value operand = any_value(self);
  xg_type type = type_of(operand);
  xg_opcode opcode = type == XG_PRED                          ? XG_OPCODE_NOT
                     : xg_is_integer(type)                    ? ANY_OF(self, of_integers)
                     : xg_is_float(type) && is_exact(operand) ? ANY_OF(self, of_floats)
                                                              : XG_OPCODE_NEGATE;
  xg_instruction *result = xg_build_unary(self->computation, opcode, operand.instruction);
  bool keeps_signs = operand.accuracy.is_bitwise && isfinite(operand.bound);
  offer(self,
        is_exact(operand) ? exact(result, operand.bound, keeps_signs) : moved(result, operand));
}

// For an operand in [-4, 4], or, if it must be positive, in [1, 5].
static const struct {
  xg_opcode opcode;
  bool needs_positive;
  double bound, slope;
} functions[] = {
    {XG_OPCODE_EXPONENTIAL, false, 55, 55}, {XG_OPCODE_EXPONENTIAL_MINUS_ONE, false, 55, 55},
    {XG_OPCODE_TANH, false, 1, 1},          {XG_OPCODE_LOGISTIC, false, 1, 0.25},
    {XG_OPCODE_ERF, false, 1, 1.2},         {XG_OPCODE_SINE, false, 1, 1},
    {XG_OPCODE_COSINE, false, 1, 1},        {XG_OPCODE_ASINH, false, 2.1, 1},
    {XG_OPCODE_LOG, true, 1.7, 1},          {XG_OPCODE_LOG_PLUS_ONE, true, 1.8, 0.5},
    {XG_OPCODE_SQRT, true, 2.3, 0.5},       {XG_OPCODE_RSQRT, true, 1, 0.5},
    {XG_OPCODE_CBRT, true, 1.8, 0.4},       {XG_OPCODE_DIVIDE, true, SMALL_BOUND, SMALL_BOUND},
    {XG_OPCODE_ATAN2, true, 1.6, 1},        {XG_OPCODE_EXP2, false, 16, 12},
    {XG_OPCODE_LOG2, true, 2.4, 1.5},
};

void add_transcendental(scope *self) {
  xg_computation *body = self->computation;
  int choice = (int)below(self, XG_LENGTH(functions));
  xg_opcode opcode = functions[choice].opcode;
  value operand = limited(self, as_float(self, any_value(self)), SMALL_BOUND);
  xg_instruction *result = operand.instruction;
  double error = operand.accuracy.error;
  if (functions[choice].needs_positive) {
    result = xg_build_unary(body, XG_OPCODE_ABS, result);
    result = xg_build_binary(body, XG_OPCODE_ADD, result, xg_build_like(body, result, 1));
    error = computed(result, SMALL_BOUND + 1, error).accuracy.error;
  }
  error *= functions[choice].slope;
  if (xg_opcodes[opcode].operand_count == 2) {
    value left = limited(self, operand_of(self, type_of(operand), sizes_of(operand)), SMALL_BOUND);
    result = xg_build_binary(body, opcode, left.instruction, result);
    error += left.accuracy.error;
  } else {
    result = xg_build_unary(body, opcode, result);
  }
  offer(self, approximated(result, functions[choice].bound, error, 8));
}

static value any_comparison(scope *self, value left) {
  value right = exact_operand_of(self, type_of(left), sizes_of(left));
  xg_direction direction = (xg_direction)below(self, xg_is_complex(type_of(left)) ? 2 : 6);
  xg_instruction *compare =
      xg_build_compare(self->computation, direction, left.instruction, right.instruction);
  compare->attributes.comparison.total_order = xg_is_float(type_of(left)) && one_in(self, 3) &&
                                               left.accuracy.is_bitwise &&
                                               right.accuracy.is_bitwise;
  return exact(compare, INFINITY, true);
}

void add_selection(scope *self) {
  value left = any_value(self);
  value right = operand_of(self, type_of(left), sizes_of(left));
  if (!xg_is_complex(type_of(left)) && one_in(self, 2)) {
    xg_opcode opcode = one_in(self, 2) ? XG_OPCODE_MAXIMUM : XG_OPCODE_MINIMUM;
    value result =
        merged(xg_build_binary(self->computation, opcode, left.instruction, right.instruction),
               left, right);
    result.accuracy.is_bitwise &= isfinite(result.bound) || !xg_is_float(type_of(left));
    offer(self, result);
    return;
  }
  value predicate = is_exact(left) && !one_in(self, 3) ? any_comparison(self, left)
                                                       : operand_of(self, XG_PRED, sizes_of(left));
  if (one_in(self, 4)) offer(self, predicate);
  offer(self, merged(xg_build_select(self->computation, predicate.instruction, left.instruction,
                                     right.instruction),
                     left, right));
}

void add_conversion(scope *self) {
  static const xg_type wide_types[] = {XG_F32, XG_F32, XG_BF16, XG_F16, XG_F64, XG_C64};
  value operand = any_value(self);
  offer(self,
        converted(self, operand, is_exact(operand) ? any_type(self) : ANY_OF(self, wide_types)));
}

void add_bitcast_convert(scope *self) {
  static const int widths[] = {4, 8, 16, 32, 64};
  value operand = as_real(self, any_exact_value(self));
  if (type_of(operand) == XG_PRED || rank_of(operand) == MOST_RANK) return;
  if (!operand.accuracy.is_bitwise) operand = tamed(self, operand);
  int from = xg_type_bits(type_of(operand)), to = ANY_OF(self, widths);
  xg_list sizes = sizes_of(operand);
  bool can_widen = sizes.count > 0 && sizes.items[sizes.count - 1] == to / from;
  if ((to > from && !can_widen) || to * 4 < from) to = from;
  xg_type type = xg_integer_type(to, one_in(self, 2));
  offer(self,
        exact(xg_build_bitcast_convert(self->computation, operand.instruction, type), 0, true));
}
