// Quotients of floats. That of two f32 values is exact whenever the true one is an f32, which
// neither div.full nor a product with a rounded reciprocal gives: (61 n) / 61 would fall short of
// n.
//
// A divisor of an element's own goes to div.rn. One that elements share is inverted once, into two
// floats whose sum has 47 good bits, after Brisebarre, Muller and Raina ("Accelerating correctly
// rounded floating-point division when the divisor is known in advance", 2004). An element then
// takes three instructions, or at most two if the divisor is a constant, where div.rn takes ten.
#include <math.h>

#include "core/literal/literal.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/scalar/operations.h"

// 1 / (divisor * scale) = high + low. The first is rounded towards zero and the second is never
// zero on its own, so both have one sign, and zeros and infinities pass through their sum unharmed.
typedef struct {
  xg_value scale, high, low;
} reciprocal;

// Between 1 / widest and widest, both parts of a reciprocal are precise. A dividend that overflows
// or underflows as it is scaled with a divisor outside that range has a quotient that does too.
static const double widest_divisor = 0x1p96, rescaling = 0x1p64;
// Stands in for a residual of zero. Any other is at least 2^-48.
static const double least_residual = 0x1p-50;

static xg_value f32(xg_kernel *kernel, double value) { return xg_float(kernel, XG_F32, value); }

static xg_value emit_scale(xg_kernel *kernel, xg_value divisor) {
  xg_value magnitude = xg_apply(kernel, XG_PRIMITIVE_ABS, divisor);
  xg_value is_huge = xg_compare(kernel, XG_GT, magnitude, f32(kernel, widest_divisor));
  xg_value is_tiny = xg_compare(kernel, XG_LT, magnitude, f32(kernel, 1 / widest_divisor));
  xg_value scale = xg_select(kernel, is_huge, f32(kernel, 1 / rescaling), f32(kernel, 1));
  return xg_select(kernel, is_tiny, f32(kernel, rescaling), scale);
}

// 1 - divisor * estimate. For a zero or infinite divisor that is NaN, which `bound` replaces:
// PTX's min and max return the operand that is a number.
static xg_value emit_residual(xg_kernel *kernel, xg_value divisor, xg_value estimate,
                              const char *extremum, double bound) {
  xg_value residual = xg_fused_multiply_add(kernel, xg_apply(kernel, XG_PRIMITIVE_NEGATE, divisor),
                                            estimate, f32(kernel, 1));
  return xg_emit_instruction(kernel, extremum, XG_F32, 2,
                             (xg_value[]){residual, f32(kernel, bound)});
}

// A step of Newton's method never overshoots. Subnormal quotients are exact only if `low` is as
// good as rounded, so it has the second term of residual / (1 - residual) too.
static reciprocal emit_split_reciprocal(xg_kernel *kernel, xg_value divisor) {
  xg_value scale = emit_scale(kernel, divisor);
  divisor = xg_multiply(kernel, divisor, scale);
  xg_value estimate = xg_emit_instruction(kernel, "rcp.approx.ftz.f32", XG_F32, 1, &divisor);
  xg_value residual = emit_residual(kernel, divisor, estimate, "min.f32", 1);
  xg_value high = xg_emit_instruction(kernel, "fma.rz.f32", XG_F32, 3,
                                      (xg_value[]){estimate, residual, estimate});
  residual = emit_residual(kernel, divisor, high, "max.f32", least_residual);
  xg_value second_term = xg_multiply(kernel, residual, xg_multiply(kernel, residual, high));
  return (reciprocal){scale, high, xg_fused_multiply_add(kernel, residual, high, second_term)};
}

static xg_value multiply_by_parts(xg_kernel *kernel, xg_value value, xg_value high, xg_value low) {
  return xg_fused_multiply_add(kernel, value, high, xg_multiply(kernel, value, low));
}

// Half an ulp is at least 2^-25 of a quotient, so a reciprocal that good needs no second part.
static xg_value divide_by_constant(xg_kernel *kernel, xg_value dividend, double divisor) {
  float high = (float)(1 / divisor);
  if (fabs(divisor) >= 1 && fabs(1 - high * divisor) <= 0x1p-25)
    return xg_multiply(kernel, dividend, f32(kernel, high));
  if (high * divisor > 1) high = nextafterf(high, 0);
  double low = fmax(1 - high * divisor, least_residual) / divisor;
  return multiply_by_parts(kernel, dividend, f32(kernel, high), f32(kernel, low));
}

// LLVM merges the reciprocals of neighbouring lanes, and hoists them out of loops.
static xg_value divide_by_broadcast(xg_kernel *kernel, const xg_instruction *broadcast,
                                    xg_value dividend, xg_value divisor) {
  const xg_literal *splat = xg_splat_of(broadcast);
  double constant = splat ? xg_literal_get_double(splat, 0) : 0;
  if (fabs(constant) >= 1 / widest_divisor && fabs(constant) <= widest_divisor)
    return divide_by_constant(kernel, dividend, constant);
  reciprocal inverse = emit_split_reciprocal(kernel, divisor);
  dividend = xg_multiply(kernel, dividend, inverse.scale);
  return multiply_by_parts(kernel, dividend, inverse.high, inverse.low);
}

static xg_value divide_within_two_ulp(xg_kernel *kernel, xg_value dividend, xg_value divisor) {
  return xg_emit_instruction(kernel, "div.full.f32", XG_F32, 2, (xg_value[]){dividend, divisor});
}

// Two ulp of an f32 vanish as it is rounded to 16 bits. Quotients of narrower floats are often
// exact ties, which an error in the last place would send either way.
xg_value xg_emit_float_quotient(xg_kernel *kernel, xg_type final_type, xg_value dividend,
                                xg_value divisor) {
  return (xg_is_half(final_type) ? divide_within_two_ulp : xg_divide)(kernel, dividend, divisor);
}

// Only a power of two has an exact reciprocal, and the machine's estimate of that is exact.
xg_value xg_emit_reciprocal(xg_kernel *kernel, xg_value value) {
  if (value.type == XG_F64) return xg_divide(kernel, xg_float(kernel, XG_F64, 1), value);
  assert(value.type == XG_F32);
  return xg_emit_instruction(kernel, "rcp.approx.f32", XG_F32, 1, &value);
}

// rsqrt(x) / x is how x^-1.5 is expanded. Its dividend is an estimate, except where x is a power of
// two, whose reciprocal is exact. Where flushing changes that reciprocal, the quotient has
// overflowed or underflowed anyway.
static bool is_power_of_divisor(const xg_instruction *dividend, const xg_instruction *divisor) {
  return dividend->opcode == XG_OPCODE_RSQRT && dividend->operands[0] == divisor;
}

xg_value xg_emit_divide(xg_kernel *kernel, const xg_instruction *divide, xg_value dividend,
                        xg_value divisor) {
  const xg_instruction *source = divide->operands[1];
  if (dividend.type != XG_F32) return xg_emit_binary(kernel, XG_OPCODE_DIVIDE, dividend, divisor);
  if (xg_is_splat_of(divide->operands[0], 1)) return xg_emit_reciprocal(kernel, divisor);
  if (is_power_of_divisor(divide->operands[0], source))
    return xg_multiply(kernel, dividend,
                       xg_emit_instruction(kernel, "rcp.approx.ftz.f32", XG_F32, 1, &divisor));
  bool is_shared = source->opcode == XG_OPCODE_BROADCAST || source->opcode == XG_OPCODE_CONSTANT;
  return is_shared ? divide_by_broadcast(kernel, source, dividend, divisor)
                   : xg_divide(kernel, dividend, divisor);
}
