// Special functions that HLO lacks. Each is a smooth function, once its growth or decay is divided
// out, and that is interpolated at Chebyshev's nodes from the host's long double arithmetic. The
// numbers of terms are enough to come within 8 epsilons of glibc's or SciPy's value at 3,000
// points.
#include <math.h>

#include "core/passes/expand/expanders.h"

enum { MOST_TERMS = 32 };

typedef struct {
  long double (*function)(long double argument);
  double low, high;
  int f32_terms, f64_terms;
} interpolation;

static void find_coefficients(const interpolation *fit, int count, long double *out_coefficients) {
  for (int k = 0; k < count; k++) out_coefficients[k] = 0;
  for (int node = 0; node < count; node++) {
    long double angle = acosl(-1) * (node + 0.5L) / count;
    long double value = fit->function(fit->low + (fit->high - fit->low) * (1 + cosl(angle)) / 2);
    for (int k = 0; k < count; k++)
      out_coefficients[k] += value * cosl(k * angle) * (k ? 2 : 1) / count;
  }
}

// Sets `series` to the interpolation's value at `u`, by Clenshaw's recurrence.
static void sum_series(xg_formula *formula, const interpolation *fit) {
  int count = xg_type_of(formula->model) == XG_F64 ? fit->f64_terms : fit->f32_terms;
  long double coefficients[MOST_TERMS];
  assert(count <= MOST_TERMS);
  find_coefficients(fit, count, coefficients);
  xg_formula_bind_number(formula, "scale", 4 / (fit->high - fit->low));
  xg_formula_bind_number(formula, "shift", 2 * (fit->high + fit->low) / (fit->high - fit->low));
  xg_formula_bind_number(formula, "series", (double)coefficients[count - 1]);
  xg_formula_build(formula, "twice = u * scale - shift; later = 0");
  for (int k = count - 2; k >= 0; k--) {
    xg_formula_bind_number(formula, "term", (double)coefficients[k]);
    xg_formula_build(formula,
                     k ? "next = twice * series + (term - later); later = series; series = next"
                       : "series = twice / 2 * series + (term - later)");
  }
}

static xg_formula formula_of(xg_computation *computation, xg_instruction *operand) {
  xg_formula formula = xg_formula_like(computation, operand);
  xg_formula_bind(&formula, "x", operand);
  return formula;
}

// (1 + 2y) exp(y^2) erfc(y), where u = (y - 4) / (y + 4).
static long double scaled_erfc(long double u) {
  long double y = 4 * (1 + u) / (1 - u);
  return (1 + 2 * y) * expl(y * y) * erfcl(y);
}

// From 28 on, it is below the least f64. The fma gives what rounding took from the square.
xg_instruction *xg_build_erfc(xg_computation *computation, xg_instruction *operand) {
  xg_formula formula = formula_of(computation, operand);
  xg_formula_build(&formula, "y = minimum(abs(x), 28); u = (y - 4) / (y + 4)");
  sum_series(&formula, &(interpolation){scaled_erfc, -1, 0.75, 11, 24});
  return xg_formula_build(&formula,
                          "square = y * y;"
                          "tail = series / (1 + 2 * y) * (1 - fma(y, y, -square));"
                          "tail = tail * exponential(-square);"
                          "2 * y < 1 ? 1 - erf(x) : x < 0 ? 2 - tail : tail");
}

// erfinv(x) / x, where w = -log(1 - x^2). Newton's steps from zero cannot overshoot.
static long double scaled_inverse_erf(long double w) {
  long double x = sqrtl(-expm1l(-w)), complement = expl(-w) / (1 + x), y = 0;
  long double step = 1;
  while (fabsl(step) > 1e-17L * y) {
    step = (x < 0.5L ? x - erfl(y) : erfcl(y) - complement) * expl(y * y) * sqrtl(acosl(-1)) / 2;
    y += step;
  }
  return y / x;
}

static long double scaled_inverse_erf_of_root(long double root) {
  return scaled_inverse_erf(root * root);
}

// The variables are those of Giles, "Approximating the erfinv function". The last number below one
// has a root of 3.99 in f32, and of 6.004 in f64.
xg_instruction *xg_build_inverse_erf(xg_computation *computation, xg_instruction *operand) {
  xg_formula formula = formula_of(computation, operand);
  double largest_root = xg_type_of(operand) == XG_F64 ? 6.01 : 4;
  xg_formula_build(&formula, "w = -log((1 - x) * (1 + x)); u = w");
  sum_series(&formula, &(interpolation){scaled_inverse_erf, 0, 4, 9, 20});
  xg_formula_build(&formula, "central = series; u = sqrt(w)");
  sum_series(&formula, &(interpolation){scaled_inverse_erf_of_root, 2, largest_root, 11, 32});
  return xg_formula_build(&formula, "x * (abs(x) == 1 ? inf : w < 4 ? central : series)");
}

// exp(-x) I1(x) / x, by its power series, whose terms are all positive.
static long double bessel_over_x(long double x) {
  long double sum = 0, term = expl(-x) / 2;
  for (int k = 1; sum + term != sum; k++) {
    sum += term;
    term *= x * x / 4 / k / (k + 1);
  }
  return sum;
}

static long double near_bessel(long double x) { return bessel_over_x(x) * (1 + x); }

// sqrt(x) exp(-x) I1(x), where u = 8 / x. Far out, the asymptotic series is exact.
static long double far_bessel(long double u) {
  long double x = 8 / u, sum = 0, term = 1;
  if (x < 40) return bessel_over_x(x) * x * sqrtl(x);
  for (int k = 1; sum + term != sum; k++) {
    sum += term;
    term *= ((2 * k - 1) * (2 * k - 1) - 4) / (8 * x * k);
  }
  return sum / sqrtl(2 * acosl(-1));
}

xg_instruction *xg_build_scaled_bessel_i1(xg_computation *computation, xg_instruction *operand) {
  xg_formula formula = formula_of(computation, operand);
  xg_formula_build(&formula, "y = abs(x); u = y");
  sum_series(&formula, &(interpolation){near_bessel, 0, 8, 19, 31});
  xg_formula_build(&formula, "near = series * x / (1 + y); u = 8 / y");
  sum_series(&formula, &(interpolation){far_bessel, 0, 1, 7, 25});
  return xg_formula_build(&formula, "y <= 8 ? near : sign(x) * series / sqrt(y)");
}

// The neighbour of a float is the next integer of its bits, away from zero or towards it.
xg_instruction *xg_build_next_after(xg_computation *computation, xg_instruction *from,
                                    xg_instruction *towards) {
  xg_type type = xg_type_of(from);
  int bits = xg_type_bits(type);
  xg_instruction *word = xg_build_bitcast_convert(computation, from, xg_integer_type(bits, false));
  xg_formula formula = xg_formula_like(computation, word);
  xg_formula_bind(&formula, "word", word);
  xg_formula_bind(&formula, "x", from);
  xg_formula_bind(&formula, "y", towards);
  xg_formula_bind(&formula, "zero", xg_build_like(computation, from, 0));
  xg_formula_bind(&formula, "minus",
                  xg_build_integer_like(computation, word, (int64_t)((uint64_t)1 << (bits - 1))));
  xg_instruction *neighbour = xg_formula_build(
      &formula,
      "x == zero ? (y < zero ? minus + 1 : 1) : (x < y) ^ (x < zero) ? word + 1 : word - 1");
  xg_formula_bind(&formula, "next", xg_build_bitcast_convert(computation, neighbour, type));
  return xg_formula_build(&formula, "x != x ? x : x == y | y != y ? y : next");
}
