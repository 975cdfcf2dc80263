// The .approx instructions. Each computes its function accurately and then adds an error, drawn
// from a hash of its input, of up to what the ISA allows less the final rounding.
//
// Zeros, infinities and NaNs are exact, as the ISA says. So are a division by a power of two, and a
// function's result that is one, since libdevice scales by such values. A quotient that is a power
// of two is not: the machine multiplies by a reciprocal, and an H200's x / x is not always 1.
#ifndef XG_SIM_ENGINE_ARITHMETIC_APPROXIMATIONS_H
#define XG_SIM_ENGINE_ARITHMETIC_APPROXIMATIONS_H

#include "sim/engine/arithmetic/floats.h"

// In (-1, 1), and the same for x and -x so that symmetric functions stay so.
XG_SIM_INLINE double noise(double input) {
  uint32_t hash = (f32_bits((float)input) << 1) * 0x9e3779b1U;
  hash = (hash ^ hash >> 15) * 0x85ebca6bU;
  return (int32_t)((hash ^ hash >> 13) | 1) * 0x1p-31;
}

XG_SIM_INLINE double leading_power(double value) {
  return as_f64(f64_bits(value) & 0x7ff0000000000000);
}

XG_SIM_INLINE double ulp_of(xg_sim_type type, double value) {
  return leading_power(value) / (double)(1 << (fraction_bits(type) & 31));
}

// An encoding of `exact` that is off by at most `bound`, or else the nearest one.
XG_SIM_INLINE uint64_t off_by(xg_sim_form form, double exact, double bound, double input) {
  double room = bound - ulp_of(form.type, exact) / 2;
  double value = exact + copysign(room, exact) * noise(input);
  bool overflows = fabs(value) > 0x1.fffffep127;
  return result_of(form, either((room > 0) & !overflows, value, exact));
}

XG_SIM_INLINE uint64_t perturbed(xg_sim_form form, double exact, double bound, double input) {
  return off_by(form, exact, either(fabs(exact) > leading_power(exact), bound, 0), input);
}

// The f64 forms with .ftz look at the upper 32 bits only, and give as many.
XG_SIM_INLINE double upper_word(double value) {
  uint64_t bits = f64_bits(value);
  if (isnan(value)) return as_f64(0x7fffffff00000000);
  return as_f64(bits & (leading_power(value) > 0 ? 0xffffffff00000000 : 0x8000000000000000));
}

// Accurate to 2^-32 over the range of f32. Unlike a call of exp2, it vectorizes.
XG_SIM_INLINE double power_of_two(double exponent) {
  exponent = either(fabs(exponent) > 200, copysign(200, exponent), exponent);
  double shifted = exponent + 0x1.8p52, x = (exponent - (shifted - 0x1.8p52)) * M_LN2;
  double tail = 1 / 120. + x * (1 / 720. + x * (1 / 5040. + x * (1 / 40320. + x * (1 / 362880.))));
  double series = 1 + x * (1 + x * (1 / 2. + x * (1 / 6. + x * (1 / 24. + x * tail))));
  return series * as_f64((f64_bits(shifted) + 1023) << 52);
}

XG_SIM_DEFINE(approximate_divide) {
  double dividend = value_of(form, in.a), divisor = value_of(form, in.b);
  bool vanishes = !(form.flags & XG_SIM_FULL) && fabs(divisor) > 0x1p126;
  double exact = vanishes ? dividend * copysign(0, divisor) : dividend / divisor;
  // Below a power of two the ulp is half as large.
  double ulps = either(fabs(exact) > leading_power(exact), 2, 1.125);
  double bound = either(fabs(divisor) > leading_power(divisor), ulps * ulp_of(form.type, exact), 0);
  return off_by(form, exact, bound, divisor);
}

XG_SIM_DEFINE(approximate_reciprocal) {
  double x = value_of(form, in.a);
  if (form.type == XG_SIM_F64) return f64_bits(upper_word(1 / upper_word(x)));
  return perturbed(form, 1 / x, ulp_of(form.type, 1 / x), x);
}

XG_SIM_DEFINE(approximate_root) {
  double x = value_of(form, in.a), exact = sqrt(x);
  return perturbed(form, exact, exact * 0x1p-23, x);
}

XG_SIM_DEFINE(approximate_reciprocal_root) {
  double x = value_of(form, in.a), exact = 1 / sqrt(x);
  if (form.type != XG_SIM_F64) return perturbed(form, exact, exact * 0x1.12p-23, x);
  if (form.flags & XG_SIM_FTZ) return f64_bits(upper_word(1 / sqrt(upper_word(x))));
  return f64_bits((double)(1 / sqrtl(x)));
}

XG_SIM_INLINE uint64_t wave(xg_sim_form form, double exact, double x) {
  return perturbed(form, exact, fabs(x) <= 2 * M_PI ? 0x1.6ap-21 : 0x1.3bp-15, x);
}

XG_SIM_DEFINE(approximate_sine) {
  return wave(form, sin(value_of(form, in.a)), value_of(form, in.a));
}

XG_SIM_DEFINE(approximate_cosine) {
  return wave(form, cos(value_of(form, in.a)), value_of(form, in.a));
}

XG_SIM_DEFINE(approximate_log2) {
  double x = value_of(form, in.a), exact = log2(x);
  return perturbed(form, exact, (x > 0.5 && x < 2 ? 1 : fabs(exact)) * 0x1p-22, x);
}

XG_SIM_DEFINE(approximate_exp2) {
  double x = value_of(form, in.a), exact = power_of_two(x);
  double bound = form.type == XG_SIM_F32   ? 2 * ulp_of(form.type, exact)
                 : form.type == XG_SIM_F16 ? exact * 0x1.12p-10
                                           : exact * 0x1p-7;
  return perturbed(form, exact, bound, x);
}

XG_SIM_DEFINE(approximate_tanh) {
  double x = value_of(form, in.a), growth = power_of_two(2 * M_LOG2E * fabs(x));
  double exact = fabs(x) < 0x1p-12 ? x : copysign((growth - 1) / (growth + 1), x);
  double bound = fabs(exact) * (form.type == XG_SIM_BF16 ? 0x1p-8 : 0x1p-11);
  double to_one = 1 - fabs(exact);  // No result passes 1.
  return perturbed(form, exact, bound < to_one ? bound : to_one, x);
}

XG_SIM_DEFINE_PAIR(approximate_exp2)
XG_SIM_DEFINE_PAIR(approximate_tanh)

#endif
