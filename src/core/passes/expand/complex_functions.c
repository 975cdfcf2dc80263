// Functions of a + bi, and of c + di, in real arithmetic. They avoid overflow and cancellation on
// the way, and put the branch cuts where C does. The inverse functions and tanh follow Kahan's
// "Branch Cuts for Complex Elementary Functions"; division is Smith's.
#include <math.h>

#include "core/passes/expand/expanders.h"

#define EXTREMES                                                    \
  "big = maximum(abs(a), abs(b)); small = minimum(abs(a), abs(b));" \
  "ratio = big == small ? 1 : small / big;"
#define MODULUS \
  EXTREMES "modulus = abs(a) == inf | abs(b) == inf ? inf : big * sqrt(1 + ratio * ratio);"
// size * (cos(b) + i sin(b)). Where the size alone overflows, it is applied in two halves.
#define EXPONENTIAL(function)                                     \
  "whole = " function "(a); half = " function                     \
  "(a / 2); overflows = whole == inf;"                            \
  "re = overflows ? half * cosine(b) * half : whole * cosine(b);" \
  "im = b == 0 ? b : overflows ? half * sine(b) * half : whole * sine(b);"
// cosh(a) and sinh(a), each times the `factor` that is left over where they alone would overflow.
#define HYPERBOLIC                                                           \
  "even = cosh(a); overflows = even == inf; half = exponential(abs(a) / 2);" \
  "factor = overflows ? half : 1; even = overflows ? half / 2 : even;"       \
  "odd = overflows ? sign(a) * even : sinh(a);"
// Scales a + bi by the square of `shrink`, so that its modulus is a normal number.
#define RESCALED                                                          \
  "most = maximum(abs(a), abs(b));"                                       \
  "shrink = most * 2 == inf ? 1 / 2 : most * most == 0 ? 0x10000000 : 1;" \
  "a = a * shrink * shrink; b = b * shrink * shrink;"
#define LOGARITHM                                                                       \
  EXTREMES                                                                              \
  "re = abs(big - 1) * 4 < 1 ? log_plus_one((big - 1) * (big + 1) + small * small) / 2" \
  "                          : log(big) + log_plus_one(ratio * ratio) / 2;"             \
  "im = atan2(b, a);"

// Each sets `re` and `im`.
// NOLINTBEGIN(bugprone-suspicious-missing-comma): the long ones span several literals.
static const char *const formulas[XG_OPCODE_COUNT] = {
    [XG_OPCODE_ADD] = "re = a + c; im = b + d",
    [XG_OPCODE_SUBTRACT] = "re = a - c; im = b - d",
    [XG_OPCODE_NEGATE] = "re = -a; im = -b",
    [XG_OPCODE_MULTIPLY] = "re = a * c - b * d; im = a * d + b * c",
    [XG_OPCODE_DIVIDE] =
        // Halving both numbers keeps the sums below from overflowing.
    "most = maximum(maximum(abs(a), abs(b)), maximum(abs(c), abs(d)));"
    "shrink = most * 2 == inf & is_finite(most) ? 1 / 2 : 1;"
    "a = a * shrink; b = b * shrink; c = c * shrink; d = d * shrink;"
    "wide = abs(c) >= abs(d); ratio = (wide ? d : c) / (wide ? c : d);"
    "scale = wide ? c + d * ratio : d + c * ratio;"
    "re = (wide ? a + b * ratio : a * ratio + b) / scale;"
    "im = (wide ? b - a * ratio : b * ratio - a) / scale;"
    // Where that gives only NaNs, recover the infinity or the zero.
    "lost = re != re & im != im; by_zero = c == 0 & d == 0;"
    "huge = (abs(a) == inf | abs(b) == inf) & is_finite(c) & is_finite(d);"
    "tiny = (abs(c) == inf | abs(d) == inf) & is_finite(a) & is_finite(b);"
    "p = huge ? (abs(a) == inf ? sign(a) : 0) : a;"
    "q = huge ? (abs(b) == inf ? sign(b) : 0) : b;"
    "r = tiny ? (abs(c) == inf ? sign(c) : 0) : c;"
    "s = tiny ? (abs(d) == inf ? sign(d) : 0) : d;"
    "limit = huge ? inf : 0; lost = lost & (huge | tiny); zero = by_zero ? c : 1;"
    "re = by_zero ? a / zero : lost ? limit * (p * r + q * s) : re;"
    "im = by_zero ? b / zero : lost ? limit * (q * r - p * s) : im",
    [XG_OPCODE_MAXIMUM] = "first = a > c | a == c & b >= d; re = first ? a : c; im = first ? b : d",
    [XG_OPCODE_MINIMUM] = "first = a < c | a == c & b <= d; re = first ? a : c; im = first ? b : d",
    [XG_OPCODE_SIGN] =
        (RESCALED MODULUS "scale = modulus == 0 ? 1 : modulus; re = a / scale; im = b / scale"),
    [XG_OPCODE_SQRT] =
        (RESCALED MODULUS "major = sqrt(abs(a) / 2 + modulus / 2);"
                          "minor = major == 0 ? 0 : abs(b) / (2 * major);"
                          "size = abs(b) == inf ? inf : (a >= 0 ? minor : major) / shrink;"
                          "re = abs(b) == inf ? inf : (a >= 0 ? major : minor) / shrink;"
                          "im = b < 0 | 1 / b < 0 ? -size : size"),
    [XG_OPCODE_EXPONENTIAL] = EXPONENTIAL("exponential"),
    [XG_OPCODE_EXP2] = "b = b * log(2);" EXPONENTIAL("exp2"),
    [XG_OPCODE_EXPONENTIAL_MINUS_ONE] =
        (EXPONENTIAL("exponential") "s = sine(b / 2);"
                                    "near = exponential_minus_one(a) * cosine(b) - 2 * s * s;"
                                    "re = overflows ? re : near"),
    [XG_OPCODE_LOG] = LOGARITHM,
    [XG_OPCODE_LOG_PLUS_ONE] =
        "x = a; a = a + 1;" LOGARITHM
        "re = maximum(abs(x), abs(b)) * 2 < 1 ? log_plus_one(x * (x + 2) + b * b) / 2 : re",
    [XG_OPCODE_SINH] = (HYPERBOLIC "re = a == 0 ? a : odd * cosine(b) * factor;"
                                   "im = b == 0 ? b : even * sine(b) * factor"),
    [XG_OPCODE_COSH] = (HYPERBOLIC "re = even * cosine(b) * factor;"
                                   "im = b == 0 ? b * sign(a) : odd * sine(b) * factor"),
    [XG_OPCODE_TANH] =
        "t = tan(b); secant = 1 + t * t; s = sinh(a);"
        "scale = 1 + secant * s * s; far = abs(a) > 20;"
        "re = far ? sign(a) : secant * sqrt(1 + s * s) * s / scale;"
        "im = b == 0 ? b : abs(a) == inf ? 0"
        "   : far ? 4 * sine(b) * cosine(b) * exponential(-2 * abs(a)) : t / scale",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static xg_formula formula_of(xg_computation *computation, xg_parts left, xg_parts right) {
  xg_formula formula = xg_formula_like(computation, left.real);
  xg_formula_bind(&formula, "a", left.real);
  xg_formula_bind(&formula, "b", left.imaginary);
  xg_formula_bind(&formula, "c", right.real);
  xg_formula_bind(&formula, "d", right.imaginary);
  return formula;
}

static xg_parts build_parts(xg_formula *formula, const char *text) {
  xg_formula_build(formula, text);
  xg_instruction *real = xg_formula_build(formula, "re");
  return (xg_parts){real, xg_formula_build(formula, "im")};
}

static xg_parts combine(xg_computation *computation, const char *text, xg_parts left,
                        xg_parts right) {
  xg_formula formula = formula_of(computation, left, right);
  return build_parts(&formula, text);
}

static xg_parts change(xg_computation *computation, const char *text, xg_parts z) {
  return combine(computation, text, z, z);
}

static xg_parts call(xg_computation *computation, xg_opcode opcode, xg_parts z) {
  return xg_build_complex_function(computation, opcode, z, z);
}

static xg_parts times_i(xg_computation *computation, xg_parts z) {
  return change(computation, "re = -b; im = a", z);
}

static xg_parts over_i(xg_computation *computation, xg_parts z) {
  return change(computation, "re = b; im = -a", z);
}

static xg_parts plus_one(xg_computation *computation, xg_parts z) {
  return change(computation, "re = a + 1; im = b", z);
}

static xg_parts scaled(xg_computation *computation, xg_parts z, double factor) {
  xg_formula formula = formula_of(computation, z, z);
  xg_formula_bind_number(&formula, "factor", factor);
  return build_parts(&formula, "re = a * factor; im = b * factor");
}

static xg_parts reciprocal(xg_computation *computation, xg_parts z) {
  return combine(computation, formulas[XG_OPCODE_DIVIDE], change(computation, "re = 1; im = 0", z),
                 z);
}

// -i f(iz), which turns a hyperbolic function into its circular twin, and back.
static xg_parts twin(xg_computation *computation, xg_opcode opcode, xg_parts z) {
  return over_i(computation, call(computation, opcode, times_i(computation, z)));
}

static xg_parts power(xg_computation *computation, xg_parts base, xg_parts exponent) {
  xg_parts product = combine(computation, formulas[XG_OPCODE_MULTIPLY], exponent,
                             call(computation, XG_OPCODE_LOG, base));
  xg_parts general = call(computation, XG_OPCODE_EXPONENTIAL, product);
  xg_formula formula = formula_of(computation, base, exponent);
  xg_formula_bind(&formula, "re", general.real);
  xg_formula_bind(&formula, "im", general.imaginary);
  return build_parts(
      &formula,
      "one = c == 0 & d == 0 | a == 1 & b == 0; zero = a == 0 & b == 0 & c > 0 & d == 0;"
      "re = one ? 1 : zero ? 0 : re; im = one | zero ? 0 : im");
}

// Sets `area` to the asinh of p * q + r * s. That sum may overflow by a little, where asinh(x) is
// log(2 x).
#define AREA(p, q, r, s)                                                           \
  "sum = " p " * " q " + " r " * " s "; half = " p " / 2 * " q " + " r " / 2 * " s \
  ";"                                                                              \
  "area = abs(sum) == inf ? sign(half) * (log(abs(half)) + log(4)) : asinh(sum);"

// A formula of a + bi = sqrt(first), c + di = sqrt(1 + z), and x, the real part of z.
static xg_parts from_roots(xg_computation *computation, xg_parts z, const char *first,
                           const char *text) {
  xg_parts left = call(computation, XG_OPCODE_SQRT, change(computation, first, z));
  xg_formula formula =
      formula_of(computation, left, call(computation, XG_OPCODE_SQRT, plus_one(computation, z)));
  xg_formula_bind(&formula, "x", z.real);
  return build_parts(&formula, text);
}

// -i log((x + iy) / sqrt(x^2 + y^2))
static xg_parts arc_tangent(xg_computation *computation, xg_parts y, xg_parts x) {
  xg_parts squares =
      combine(computation, "re = a * a - b * b + (c * c - d * d); im = 2 * (a * b + c * d)", x, y);
  xg_parts radius = call(computation, XG_OPCODE_SQRT, squares);
  xg_parts direction = combine(computation, formulas[XG_OPCODE_DIVIDE],
                               combine(computation, "re = a - d; im = b + c", x, y), radius);
  return over_i(computation, call(computation, XG_OPCODE_LOG, direction));
}

static xg_parts area_tangent(xg_computation *computation, xg_parts z) {
  xg_parts below =
      call(computation, XG_OPCODE_LOG_PLUS_ONE, call(computation, XG_OPCODE_NEGATE, z));
  return combine(computation, "re = (a - c) / 2; im = (b - d) / 2",
                 call(computation, XG_OPCODE_LOG_PLUS_ONE, z), below);
}

xg_parts xg_build_complex_function(xg_computation *computation, xg_opcode opcode, xg_parts left,
                                   xg_parts right) {
  switch (opcode) {
    case XG_OPCODE_SINE: return twin(computation, XG_OPCODE_SINH, left);
    case XG_OPCODE_TAN: return twin(computation, XG_OPCODE_TANH, left);
    case XG_OPCODE_ASINH: return twin(computation, XG_OPCODE_ASIN, left);
    case XG_OPCODE_COSINE: return call(computation, XG_OPCODE_COSH, times_i(computation, left));
    case XG_OPCODE_RSQRT: return reciprocal(computation, call(computation, XG_OPCODE_SQRT, left));
    case XG_OPCODE_LOG2:
      return scaled(computation, call(computation, XG_OPCODE_LOG, left), M_LOG2E);
    case XG_OPCODE_POWER: return power(computation, left, right);
    case XG_OPCODE_ATAN2: return arc_tangent(computation, left, right);
    case XG_OPCODE_ATANH: return area_tangent(computation, left);
    case XG_OPCODE_LOGISTIC:
      left = call(computation, XG_OPCODE_EXPONENTIAL, call(computation, XG_OPCODE_NEGATE, left));
      return reciprocal(computation, plus_one(computation, left));
    case XG_OPCODE_ASIN:
      return from_roots(computation, left, "re = 1 - a; im = -b",
                        AREA("a", "d", "-b", "c") "re = atan2(x, a * c - b * d); im = area");
    case XG_OPCODE_ACOS:
      return from_roots(computation, left, "re = 1 - a; im = -b",
                        AREA("c", "b", "-d", "a") "re = 2 * atan2(a, c); im = area");
    case XG_OPCODE_ACOSH:
      return from_roots(computation, left, "re = a - 1; im = b",
                        AREA("a", "c", "b", "d") "re = area; im = 2 * atan2(b, c)");
    default:
      assert(formulas[opcode]);  // The verifier admits no other operation on complex numbers.
      return combine(computation, formulas[opcode], left, right);
  }
}

xg_instruction *xg_build_modulus(xg_computation *computation, xg_parts value) {
  xg_formula formula = formula_of(computation, value, value);
  return xg_formula_build(&formula, MODULUS "modulus");
}
