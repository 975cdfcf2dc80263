// Elementwise operations on predicates, integers and real floats, computed in 64 bits.
// A double holds more than twice the digits of any narrower float, so rounding its sum, product,
// quotient or square root gives the correctly rounded result.
#include <math.h>
#include <string.h>

#include "core/evaluator/operations/operations.h"

#define THREE_WAY(left, right) (((left) > (right)) - ((left) < (right)))

static int64_t total_order_key(double value) {
  int64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits < 0 ? bits ^ INT64_MAX : bits;
}

int xg_order_elements(xg_type type, xg_element left, xg_element right) {
  if (xg_is_float(type)) return THREE_WAY(total_order_key(left.real), total_order_key(right.real));
  if (xg_is_signed(type)) return THREE_WAY(left.integer, right.integer);
  return THREE_WAY((uint64_t)left.integer, (uint64_t)right.integer);
}

static bool order_satisfies(xg_direction direction, int order) {
  switch (direction) {
    case XG_EQ: return order == 0;
    case XG_NE: return order != 0;
    case XG_LT: return order < 0;
    case XG_LE: return order <= 0;
    case XG_GT: return order > 0;
    default: return order >= 0;
  }
}

static bool compare(xg_type type, xg_comparison comparison, xg_element left, xg_element right) {
  if (!xg_is_complex(type) && (!xg_is_float(type) || comparison.total_order))
    return order_satisfies(comparison.direction, xg_order_elements(type, left, right));
  bool by_imaginary = xg_is_complex(type) && left.real == right.real;
  double x = by_imaginary ? left.imaginary : left.real;
  double y = by_imaginary ? right.imaginary : right.real;
  if (isunordered(x, y)) return comparison.direction == XG_NE;
  return order_satisfies(comparison.direction, THREE_WAY(x, y));
}

// A NaN wins, and -0 is below +0. Complex numbers are in lexicographic order.
static xg_element extremum(xg_type type, xg_direction direction, xg_element left,
                           xg_element right) {
  if (xg_is_float(type) && isunordered(left.real, right.real))
    return isnan(left.real) ? left : right;
  return compare(type, (xg_comparison){direction, true}, left, right) ? left : right;
}

static uint64_t integer_power(bool is_signed, int64_t base, int64_t exponent) {
  if (is_signed && exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1, square = (uint64_t)base;
  for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square)
    if (rest & 1) power *= square;
  return power;
}

static uint64_t integer_divide(bool is_signed, int64_t x, int64_t y) {
  if (y == 0) return UINT64_MAX;
  if (!is_signed) return (uint64_t)x / (uint64_t)y;
  return y == -1 ? -(uint64_t)x : (uint64_t)(x / y);
}

static uint64_t high_product(xg_type type, int64_t x, int64_t y) {
  unsigned __int128 product = xg_is_signed(type) ? (unsigned __int128)((__int128)x * y)
                                                 : (unsigned __int128)(uint64_t)x * (uint64_t)y;
  return (uint64_t)(product >> xg_type_bits(type));
}

static uint64_t compute_integer(xg_opcode opcode, xg_type type, int64_t x, int64_t y) {
  bool is_signed = xg_is_signed(type);
  uint64_t left = (uint64_t)x, right = (uint64_t)y, width = (uint64_t)xg_type_bits(type);
  uint64_t spare = 64 - width, bits = left << spare >> spare;
  switch (opcode) {
    case XG_OPCODE_ABS: return is_signed && x < 0 ? -left : left;
    case XG_OPCODE_NEGATE: return -left;
    case XG_OPCODE_SIGN: return is_signed && x < 0 ? UINT64_MAX : x != 0;
    case XG_OPCODE_NOT: return type == XG_PRED ? !x : ~left;
    case XG_OPCODE_POPCNT: return (uint64_t)__builtin_popcountll(bits);
    case XG_OPCODE_COUNT_LEADING_ZEROS: return bits ? __builtin_clzll(bits) - spare : width;
    case XG_OPCODE_ADD: return left + right;
    case XG_OPCODE_SUBTRACT: return left - right;
    case XG_OPCODE_MULTIPLY: return left * right;
    case XG_OPCODE_MULHI: return high_product(type, x, y);
    case XG_OPCODE_DIVIDE: return integer_divide(is_signed, x, y);
    case XG_OPCODE_REMAINDER: return left - integer_divide(is_signed, x, y) * right;
    case XG_OPCODE_POWER: return integer_power(is_signed, x, y);
    case XG_OPCODE_AND: return left & right;
    case XG_OPCODE_OR: return left | right;
    case XG_OPCODE_XOR: return left ^ right;
    case XG_OPCODE_SHIFT_LEFT: return right < width ? left << right : 0;
    case XG_OPCODE_SHIFT_RIGHT_LOGICAL: return right < width ? bits >> right : 0;
    case XG_OPCODE_SHIFT_RIGHT_ARITHMETIC:
      return (uint64_t)((int64_t)(left << spare) >> (right < width ? right + spare : 63));
    case XG_OPCODE_IMAG: return 0;
    case XG_OPCODE_IS_FINITE: return 1;
    default: return left;  // real, floor and the like.
  }
}

// Rounds to nearest even at the shorter mantissa; what the shorter exponent cannot hold as a
// normal number becomes a zero or an infinity.
static double reduce_precision(xg_type type, double value, int exponent_bits, int mantissa_bits) {
  if (isnan(value)) return value;
  const xg_type_description *format = &xg_types[type];
  if (mantissa_bits < format->mantissa_bits) {
    uint64_t bits = xg_float_encode(type, value);
    uint64_t last = (uint64_t)1 << (format->mantissa_bits - mantissa_bits);
    value = xg_float_decode(type, (bits + last / 2 - 1 + ((bits & last) != 0)) & ~(last - 1));
  }
  if (exponent_bits >= format->exponent_bits) return value;
  int bias = (1 << (exponent_bits - 1)) - 1;
  if (fabs(value) >= ldexp(1, bias + 1)) return copysign(INFINITY, value);
  return fabs(value) < ldexp(1, 1 - bias) ? copysign(0, value) : value;
}

__attribute__((always_inline)) static inline double compute_real(const xg_instruction *instruction,
                                                                 double x, double y) {
  switch (instruction->opcode) {
    case XG_OPCODE_ADD: return x + y;
    case XG_OPCODE_SUBTRACT: return x - y;
    case XG_OPCODE_MULTIPLY: return x * y;
    case XG_OPCODE_DIVIDE: return x / y;
    case XG_OPCODE_REMAINDER: return fmod(x, y);
    case XG_OPCODE_POWER: return pow(x, y);
    case XG_OPCODE_ATAN2: return atan2(x, y);
    case XG_OPCODE_ABS: return fabs(x);
    case XG_OPCODE_NEGATE: return -x;
    case XG_OPCODE_SIGN: return x == 0 || isnan(x) ? x : copysign(1, x);
    case XG_OPCODE_CEIL: return ceil(x);
    case XG_OPCODE_FLOOR: return floor(x);
    case XG_OPCODE_ROUND_NEAREST_AFZ: return round(x);
    case XG_OPCODE_ROUND_NEAREST_EVEN: return nearbyint(x);
    case XG_OPCODE_SQRT: return sqrt(x);
    case XG_OPCODE_RSQRT: return 1 / sqrt(x);
    case XG_OPCODE_CBRT: return cbrt(x);
    case XG_OPCODE_EXP2: return exp2(x);
    case XG_OPCODE_EXPONENTIAL: return exp(x);
    case XG_OPCODE_EXPONENTIAL_MINUS_ONE: return expm1(x);
    case XG_OPCODE_LOG: return log(x);
    case XG_OPCODE_LOG2: return log2(x);
    case XG_OPCODE_LOG_PLUS_ONE: return log1p(x);
    case XG_OPCODE_LOGISTIC: return 1 / (1 + exp(-x));
    case XG_OPCODE_ERF: return erf(x);
    case XG_OPCODE_SINE: return sin(x);
    case XG_OPCODE_COSINE: return cos(x);
    case XG_OPCODE_TAN: return tan(x);
    case XG_OPCODE_ASIN: return asin(x);
    case XG_OPCODE_ACOS: return acos(x);
    case XG_OPCODE_SINH: return sinh(x);
    case XG_OPCODE_COSH: return cosh(x);
    case XG_OPCODE_TANH: return tanh(x);
    case XG_OPCODE_ASINH: return asinh(x);
    case XG_OPCODE_ACOSH: return acosh(x);
    case XG_OPCODE_ATANH: return atanh(x);
    case XG_OPCODE_REDUCE_PRECISION:
      return reduce_precision(instruction->shape->type, x,
                              instruction->attributes.precision.exponent_bits,
                              instruction->attributes.precision.mantissa_bits);
    case XG_OPCODE_IMAG: return 0;
    default: return x;  // real
  }
}

// Below f64 the product is exact, and the sum is rounded to odd, so that narrowing it later is the
// only rounding that shows.
static double multiply_add(xg_type type, double x, double y, double z) {
  double sum = fma(x, y, z), product = x * y;
  if (type == XG_F64 || !isfinite(sum)) return sum;
  double error = fabs(product) > fabs(z) ? product - sum + z : z - sum + product;
  bool is_odd = xg_float_encode(XG_F64, sum) & 1;
  return error == 0 || is_odd ? sum : nextafter(sum, copysign(INFINITY, error));
}

// Rounds away from zero with the probability of the fraction, which the random bits decide.
static xg_element convert_stochastically(const xg_instruction *instruction,
                                         const xg_element *operands) {
  double whole, fraction = modf(operands[0].real, &whole);
  double threshold = ldexp(fabs(fraction), xg_type_bits(instruction->operands[1]->shape->type));
  if (!isnan(fraction) && (uint64_t)operands[1].integer < (uint64_t)threshold)
    whole += copysign(1, fraction);
  return xg_element_convert(XG_F64, instruction->shape->type, xg_real_element(whole));
}

xg_element xg_compute_element(const xg_instruction *instruction, const xg_element *operands) {
  xg_type type = instruction->operands[0]->shape->type, result = instruction->shape->type;
  xg_element x = operands[0], y = operands[1];
  switch (instruction->opcode) {
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_COPY: return x;
    case XG_OPCODE_CONVERT: return xg_element_convert(type, result, x);
    case XG_OPCODE_STOCHASTIC_CONVERT: return convert_stochastically(instruction, operands);
    case XG_OPCODE_COMPLEX: return (xg_element){.real = x.real, .imaginary = y.real};
    case XG_OPCODE_FMA:
      return xg_real_element(multiply_add(type, x.real, y.real, operands[2].real));
    case XG_OPCODE_SELECT: return x.integer ? y : operands[2];
    case XG_OPCODE_COMPARE:
      return xg_integer_element(compare(type, instruction->attributes.comparison, x, y));
    case XG_OPCODE_MAXIMUM: return extremum(type, XG_GE, x, y);
    case XG_OPCODE_MINIMUM: return extremum(type, XG_LE, x, y);
    case XG_OPCODE_CLAMP: return extremum(type, XG_LE, extremum(type, XG_GE, x, y), operands[2]);
    default: break;
  }
  if (xg_is_complex(type)) return xg_compute_complex(instruction, operands);
  if (!xg_is_float(type))
    return xg_integer_element(
        (int64_t)compute_integer(instruction->opcode, type, x.integer, y.integer));
  if (instruction->opcode == XG_OPCODE_IS_FINITE) return xg_integer_element(isfinite(x.real));
  return xg_real_element(compute_real(instruction, x.real, y.real));
}

enum { BATCH = 256 };

// The results replace the first operand's elements. Most of a model's work is in the first cases.
static void compute_batch(const xg_instruction *instruction, xg_element (*operands)[BATCH],
                          int count) {
  xg_element *x = operands[0], *y = operands[1];
  xg_opcode opcode = instruction->opcode;
  bool is_real =
      xg_is_float(instruction->shape->type) && xg_is_float(instruction->operands[0]->shape->type);
  if (is_real && opcode == XG_OPCODE_CONVERT) return;  // Storing rounds.
  if (is_real && (opcode == XG_OPCODE_ADD || opcode == XG_OPCODE_SUBTRACT ||
                  opcode == XG_OPCODE_MULTIPLY || xg_has_trait(opcode, XG_EXPENSIVE))) {
    for (int i = 0; i < count; i++) x[i].real = compute_real(instruction, x[i].real, y[i].real);
    return;
  }
  for (int i = 0; i < count; i++)
    x[i] = xg_compute_element(instruction, (xg_element[]){x[i], y[i], operands[2][i]});
}

xg_status xg_evaluate_elementwise(const xg_evaluation *evaluation) {
  const xg_instruction *instruction = evaluation->instruction;
  int64_t total = xg_element_count(evaluation->results->shape);
  xg_element elements[3][BATCH];
  for (int k = instruction->operand_count; k < XG_LENGTH(elements); k++)
    memset(elements[k], 0, sizeof(xg_element) * (size_t)xg_min(total, BATCH));
  for (int64_t first = 0; first < total; first += BATCH) {
    int count = (int)xg_min(BATCH, total - first);
    for (int k = 0; k < instruction->operand_count; k++) {
      const xg_literal *operand = &evaluation->operands[k];
      if (operand->shape->rank)
        xg_elements_load(operand, first, count, elements[k]);
      else  // Clamp and select may take scalars.
        for (int i = 0; i < count; i++) elements[k][i] = xg_element_load(operand, 0);
    }
    compute_batch(instruction, elements, count);
    xg_elements_store(evaluation->results, first, count, elements[0]);
  }
  return XG_OK;
}
