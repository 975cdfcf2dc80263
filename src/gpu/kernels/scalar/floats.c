// HLO's operations on f32 and f64, in which every narrower float is computed too.
#include <float.h>
#include <math.h>

#include "core/literal/literal.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/scalar/accuracy.h"
#include "gpu/kernels/scalar/operations.h"

static const char *const library_names[XG_OPCODE_COUNT] = {
    [XG_OPCODE_ACOS] = "acos",       [XG_OPCODE_ACOSH] = "acosh",
    [XG_OPCODE_ASIN] = "asin",       [XG_OPCODE_ASINH] = "asinh",
    [XG_OPCODE_ATAN2] = "atan2",     [XG_OPCODE_ATANH] = "atanh",
    [XG_OPCODE_CBRT] = "cbrt",       [XG_OPCODE_COSH] = "cosh",
    [XG_OPCODE_COSINE] = "cos",      [XG_OPCODE_ERF] = "erf",
    [XG_OPCODE_EXPONENTIAL] = "exp", [XG_OPCODE_EXPONENTIAL_MINUS_ONE] = "expm1",
    [XG_OPCODE_LOG] = "log",         [XG_OPCODE_LOG_PLUS_ONE] = "log1p",
    [XG_OPCODE_POWER] = "pow",       [XG_OPCODE_ROUND_NEAREST_AFZ] = "round",
    [XG_OPCODE_RSQRT] = "rsqrt",     [XG_OPCODE_SINE] = "sin",
    [XG_OPCODE_SINH] = "sinh",       [XG_OPCODE_TAN] = "tan",
    [XG_OPCODE_TANH] = "tanh",       [XG_OPCODE_EXP2] = "exp2",
    [XG_OPCODE_LOG2] = "log2",
};

static xg_value estimate(xg_kernel *kernel, const char *instruction, xg_value value) {
  return xg_emit_instruction(kernel, instruction, XG_F32, 1, &value);
}

static xg_value scale(xg_kernel *kernel, xg_value value, double factor) {
  return xg_multiply(kernel, value, xg_float(kernel, value.type, factor));
}

// The special-function unit's estimates, where their error is below the final rounding. Those of
// tanh and of a logarithm near 1 are good for 11 bits, which is too few for f16. Flushing subnormal
// values is cheaper, and serves formats that cannot tell.
static xg_value approximate(xg_kernel *kernel, xg_opcode opcode, xg_type final_type,
                            xg_value value) {
  bool may_flush = xg_types[final_type].exponent_bits < xg_types[XG_F32].exponent_bits;
  switch (opcode) {
    case XG_OPCODE_EXPONENTIAL:
      return estimate(kernel, may_flush ? "ex2.approx.ftz.f32" : "ex2.approx.f32",
                      scale(kernel, value, M_LOG2E));
    case XG_OPCODE_LOGISTIC: {
      xg_value decay = estimate(kernel, "ex2.approx.ftz.f32", scale(kernel, value, -M_LOG2E));
      return estimate(kernel, "rcp.approx.ftz.f32", xg_add_integer(kernel, decay, 1));
    }
    case XG_OPCODE_SQRT: return estimate(kernel, "sqrt.approx.f32", value);
    case XG_OPCODE_RSQRT: return estimate(kernel, "rsqrt.approx.f32", value);
    case XG_OPCODE_LOG:
      if (final_type == XG_F16) break;
      return scale(kernel, estimate(kernel, "lg2.approx.f32", value), M_LN2);
    case XG_OPCODE_TANH:
      if (final_type == XG_F16) break;
      return estimate(kernel, "tanh.approx.f32", value);
    default: break;
  }
  return (xg_value){0};
}

static xg_value logistic(xg_kernel *kernel, xg_value value) {
  xg_value negated = xg_apply(kernel, XG_PRIMITIVE_NEGATE, value);
  xg_value denominator = xg_add_integer(kernel, xg_call_math(kernel, "exp", 1, &negated), 1);
  return xg_emit_reciprocal(kernel, denominator);
}

// Zeros and NaNs are their own signs.
static xg_value sign(xg_kernel *kernel, xg_value value) {
  xg_value unit = xg_copy_sign(kernel, xg_float(kernel, value.type, 1), value);
  xg_value magnitude = xg_apply(kernel, XG_PRIMITIVE_ABS, value);
  return xg_select(kernel, xg_compare_integer(kernel, XG_GT, magnitude, 0), unit, value);
}

// What no element is below, NaNs apart, as far as constants, squares and sums of those show.
static double lower_bound(const xg_instruction *value, int depth) {
  const xg_literal *splat = xg_splat_of(value);
  if (splat) return xg_literal_get_double(splat, 0);
  if (value->opcode == XG_OPCODE_MULTIPLY && value->operands[0] == value->operands[1]) return 0;
  if (value->opcode != XG_OPCODE_ADD || depth == 0) return -INFINITY;
  double left = lower_bound(value->operands[0], depth - 1);
  double right = lower_bound(value->operands[1], depth - 1);
  return left >= 0 && right >= 0 ? fmax(left, right) : -INFINITY;
}

// Three of its four instructions are for subnormal values, and a softened distance is never one.
xg_value xg_emit_rsqrt(xg_kernel *kernel, const xg_instruction *rsqrt, xg_value value) {
  enum { SEARCH_DEPTH = 5 };  // Four coordinates and a constant.
  return value.type == XG_F32 && lower_bound(rsqrt->operands[0], SEARCH_DEPTH) >= FLT_MIN
             ? estimate(kernel, "rsqrt.approx.ftz.f32", value)
             : xg_emit_unary(kernel, XG_OPCODE_RSQRT, value);
}

// Squaring its root reaches subnormal results in fewer instructions than ex2 takes for them.
xg_value xg_emit_exponential(xg_kernel *kernel, const xg_instruction *exponential, xg_value value) {
  const xg_accuracy *accuracy = exponential->attributes.accuracy;
  if (value.type != XG_F32 || !accuracy || accuracy->ulps < XG_ESTIMATED_EXPONENTIAL_ULPS)
    return xg_emit_unary(kernel, XG_OPCODE_EXPONENTIAL, value);
  xg_value root = estimate(kernel, "ex2.approx.ftz.f32", scale(kernel, value, M_LOG2E / 2));
  return xg_multiply(kernel, root, root);
}

xg_value xg_emit_float_operation(xg_kernel *kernel, xg_opcode opcode, xg_type final_type,
                                 xg_value left, xg_value right) {
  if (xg_is_half(final_type) && left.type == XG_F32) {
    xg_value result = approximate(kernel, opcode, final_type, left);
    if (result.handle) return result;
  }
  switch (opcode) {
    case XG_OPCODE_ADD: return xg_add(kernel, left, right);
    case XG_OPCODE_SUBTRACT: return xg_subtract(kernel, left, right);
    case XG_OPCODE_MULTIPLY: return xg_multiply(kernel, left, right);
    case XG_OPCODE_DIVIDE: return xg_emit_float_quotient(kernel, final_type, left, right);
    case XG_OPCODE_REMAINDER: return xg_remainder(kernel, left, right);
    case XG_OPCODE_MAXIMUM: return xg_maximum(kernel, left, right);
    case XG_OPCODE_MINIMUM: return xg_minimum(kernel, left, right);
    case XG_OPCODE_NEGATE: return xg_apply(kernel, XG_PRIMITIVE_NEGATE, left);
    case XG_OPCODE_ABS: return xg_apply(kernel, XG_PRIMITIVE_ABS, left);
    case XG_OPCODE_FLOOR: return xg_apply(kernel, XG_PRIMITIVE_FLOOR, left);
    case XG_OPCODE_CEIL: return xg_apply(kernel, XG_PRIMITIVE_CEIL, left);
    case XG_OPCODE_ROUND_NEAREST_EVEN: return xg_apply(kernel, XG_PRIMITIVE_NEAREST_EVEN, left);
    case XG_OPCODE_SQRT: return xg_apply(kernel, XG_PRIMITIVE_SQRT, left);
    case XG_OPCODE_LOGISTIC: return logistic(kernel, left);
    case XG_OPCODE_SIGN: return sign(kernel, left);
    default:
      assert(library_names[opcode]);
      return xg_call_math(kernel, library_names[opcode], xg_opcodes[opcode].operand_count,
                          (xg_value[]){left, right});
  }
}
