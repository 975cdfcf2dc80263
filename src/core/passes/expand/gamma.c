// The logarithm of the gamma function, and its derivative. An argument below 9.5 is a whole number
// n plus t, with |t| <= 1/2: the Taylor series about 2 takes t, and gamma(x + 1) = x gamma(x) leads
// from 2 to n. That keeps the logarithm's relative accuracy near its zeros, at 1 and 2. A larger
// argument takes Stirling's series, and one below -1/2 is reflected.
#include <math.h>

#include "core/passes/expand/expanders.h"

// From here on, Stirling's series has an error below f64's rounding.
enum { FIRST_LARGE = 10 };

// B(2), B(4) and so on.
static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
static const double euler_gamma = 0.57721566490153286;

// zeta(k) - 1, by the Euler-Maclaurin formula.
static double zeta_minus_one(int k) {
  enum { SUMMED = 20 };
  double sum = pow(SUMMED, 1 - k) / (k - 1) + pow(SUMMED, -k) / 2;
  double factor = k / 2.0 * pow(SUMMED, -k - 1);
  for (int j = 1; j <= XG_LENGTH(bernoulli); j++) {
    sum += bernoulli[j - 1] * factor;
    factor *= (k + 2.0 * j - 1) * (k + 2 * j) / ((2 * j + 1) * (2 * j + 2) * SUMMED * SUMMED);
  }
  for (int n = SUMMED - 1; n > 1; n--) sum += pow(n, -k);
  return sum;
}

// Sets `near` to log(gamma(2 + t)) / t, or to digamma(2 + t). Each term gains two bits.
static void sum_taylor_series(xg_formula *formula, bool is_derivative) {
  xg_formula_build(formula, "near = 0");
  for (int k = xg_types[xg_type_of(formula->model)].mantissa_bits / 2 + 3; k >= 1; k--) {
    double term = k == 1 ? 1 - euler_gamma : zeta_minus_one(k) * (k % 2 ? -1 : 1);
    xg_formula_bind_number(formula, "term", is_derivative ? term : term / k);
    xg_formula_build(formula, "near = near * t + term");
  }
}

// Sets `far` to the sum of B(2k) / (2k (2k - 1) y^(2k - 2)), or to that without the factor 2k - 1.
static void sum_stirling_series(xg_formula *formula, bool is_derivative) {
  xg_formula_build(formula, "far = 0; inverse = 1 / y; square = inverse * inverse");
  for (int k = xg_type_of(formula->model) == XG_F64 ? XG_LENGTH(bernoulli) : 3; k >= 1; k--) {
    xg_formula_bind_number(formula, "term",
                           bernoulli[k - 1] / (2 * k) / (is_derivative ? 1 : 2 * k - 1));
    xg_formula_build(formula, "far = far * square + term");
  }
}

// Knows the operand x, the argument y = n + t after reflection, and both series. `step` runs for
// each whole j that may lie between 2 and n.
static xg_formula start_formula(xg_computation *computation, xg_instruction *operand,
                                bool is_derivative, const char *step) {
  xg_formula formula = xg_formula_like(computation, operand);
  xg_formula_bind(&formula, "x", operand);
  xg_formula_bind_number(&formula, "pi", M_PI);
  xg_formula_bind_number(&formula, "large", FIRST_LARGE);
  xg_formula_build(
      &formula,
      "reflects = 2 * x < -1; y = reflects ? -x : x; n = round_nearest_even(y); t = y - n");
  sum_taylor_series(&formula, is_derivative);
  sum_stirling_series(&formula, is_derivative);
  xg_formula_build(&formula, "product = 1; slope = 0");
  for (int j = 2; j < FIRST_LARGE - 1; j++) {
    xg_formula_bind_number(&formula, "j", j);
    xg_formula_build(&formula, step);
  }
  return formula;
}

xg_instruction *xg_build_log_gamma(xg_computation *computation, xg_instruction *operand) {
  xg_formula formula =
      start_formula(computation, operand, false, "product = j < n ? product * (t + j) : product");
  xg_formula_bind_number(&formula, "offset", log(2 * M_PI) / 2);
  return xg_formula_build(
      &formula,
      "logarithm = log(n == 0 | n >= large ? abs(y) : product);"
      "near = near * t - (n < 2 ? log_plus_one(t) : 0) + (n == 0 ? -logarithm : logarithm);"
      "far = y * (logarithm - 1) + (far * inverse + offset - logarithm / 2);"
      "value = n < large ? near : far;"
      "mirror = -log(y * abs(sine(pi * t)) / pi) - value;"
      "y == inf | reflects & t == 0 ? inf : reflects ? mirror : value");
}

// The sum of the reciprocals is the product's slope over the product.
xg_instruction *xg_build_digamma(xg_computation *computation, xg_instruction *operand) {
  xg_formula formula = start_formula(computation, operand, true,
                                     "slope = j < n ? slope * (t + j) + product : slope;"
                                     "product = j < n ? product * (t + j) : product");
  xg_formula_bind_number(&formula, "nan", NAN);
  return xg_formula_build(
      &formula,
      "near = near + (n < 2 ? -1 / (t + 1) : slope / product) - (n == 0 ? inverse : 0);"
      "value = n < large ? near : log(y) - inverse / 2 - far * square;"
      "reflects ? (t == 0 ? nan : value + inverse + pi / tan(pi * t)) : value");
}

// The first terms are summed, and the Euler-Maclaurin formula gives the rest.
xg_instruction *xg_build_zeta(xg_computation *computation, xg_instruction *exponent,
                              xg_instruction *offset) {
  xg_formula formula = xg_formula_like(computation, exponent);
  xg_formula_bind(&formula, "s", exponent);
  xg_formula_bind(&formula, "q", offset);
  xg_formula_bind_number(&formula, "nan", NAN);
  xg_formula_build(&formula, "sum = 0; a = q");
  for (int j = 0; j < FIRST_LARGE; j++)
    xg_formula_build(&formula, "sum = sum + power(a, -s); a = a + 1");
  xg_formula_build(&formula, "last = power(a, -s); square = 1 / (a * a); tail = 0");
  for (int j = XG_LENGTH(bernoulli); j >= 1; j--) {
    xg_formula_bind_number(&formula, "term", bernoulli[j - 1] / tgamma(2 * j + 1));
    xg_formula_bind_number(&formula, "k", 2 * j);
    xg_formula_build(&formula, "tail = tail * (s + k - 1) * (s + k) * square + term");
  }
  return xg_formula_build(
      &formula,
      "half = 1 / 2; sum = last == 0 ? sum : sum + last * (a / (s - 1) + half + tail * s / a);"
      "is_whole = s == floor(s); pole = is_whole & remainder(s, 2) == 0 ? inf : nan;"
      "s == 1 ? inf : s < 1 | q <= 0 & !is_whole ? nan : q <= 0 & q == floor(q) ? pole : sum");
}

// (-1)^(n + 1) n! zeta(n + 1, x)
xg_instruction *xg_build_polygamma(xg_computation *computation, xg_instruction *order,
                                   xg_instruction *operand) {
  xg_formula formula = xg_formula_like(computation, order);
  xg_formula_bind(&formula, "n", order);
  xg_formula_bind_number(&formula, "nan", NAN);
  xg_instruction *next = xg_formula_build(&formula, "n + 1");
  xg_formula_bind(&formula, "zeta", xg_build_zeta(computation, next, operand));
  xg_formula_bind(&formula, "logarithm", xg_build_log_gamma(computation, next));
  xg_formula_bind(&formula, "digamma", xg_build_digamma(computation, operand));
  return xg_formula_build(&formula,
                          "value = (2 * remainder(n, 2) - 1) * exponential(logarithm) * zeta;"
                          "n < 0 | n != floor(n) ? nan : n == 0 ? digamma : value");
}
