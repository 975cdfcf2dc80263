// The functions that JAX spells as custom calls or as formulas, against values from elsewhere.
#include <math.h>

#include "core/passes/outline.h"
#include "support/modules.h"

static double apply_call(const char *target, xg_type type, double operand) {
  static const char format[] =
      "x = %s[] parameter(0) y = %s[] custom-call(x), custom_call_target=\"%s\"";
  const xg_module *module = parse_text(
      xg_arena_printf(&test_arena, format, xg_type_name(type), xg_type_name(type), target));
  xg_literal_vector arguments = random_arguments(module, 1);
  xg_literal_set_double(arguments.items, 0, operand);
  return xg_literal_get_double(evaluate_module(module, arguments).items, 0);
}

// Within 8 units in the last place of the expected value, or of `least` if that is greater.
static void assert_near(xg_type type, double operand, double actual, double expected,
                        double least) {
  double allowed = ldexp(8 * fmax(fabs(expected), least), -xg_types[type].mantissa_bits);
  ck_assert_msg(isfinite(expected) ? fabs(actual - expected) <= allowed
                                   : actual == expected || (isnan(actual) && isnan(expected)),
                "%s %a gives %a, not %a", xg_type_name(type), operand, actual, expected);
}

static const double gamma_operands[] = {
    0,         0x1p-100, -0x1p-100, 0.25,  0.5,    0x1.fffp-1, 1,        0x1.001p0, 1.5,
    0x1.fffp0, 2,        2.5,       3.25,  9.4375, 9.5,        9.625,    300.5,     0x1p100,
    -0.5,      -0.625,   -1,        -2.25, -20.75, -0x1p60,    INFINITY, -INFINITY, NAN};

// Only among negative numbers are there zeros that cancellation makes inexact.
START_TEST(log_gamma_agrees_with_the_c_library) {
  double x = gamma_operands[_i];
  int sign = 0;
  assert_near(XG_F32, x, apply_call("cu_lgamma_ffi", XG_F32, x), lgamma_r(x, &sign), x < 0);
  assert_near(XG_F64, x, apply_call("cpu_lgamma_ffi", XG_F64, x), lgamma_r(x, &sign), x < 0);
}
END_TEST

// From SciPy 1.18.
static const struct {
  double operand, value;
} digammas[] = {{0.0009765625, -1024.5756104293407},
                {0.5, -1.9635100260214235},
                {1, -0.5772156649015329},
                {1.5, 0.03648997397857652},
                {2.25, 0.5725464666237347},
                {5.75, 1.6597303710679365},
                {9.4375, 2.190776395582681},
                {9.625, 2.21151726091547},
                {1000000.0, 13.81551005796419},
                {-0.25, 2.9141391202135245},
                {-0.75, -2.894120200042932},
                {-20.125, 10.611077432912593},
                {-3, NAN},
                {0, -INFINITY},
                {INFINITY, INFINITY}};

START_TEST(digamma_has_its_values) {
  double x = digammas[_i].operand;
  assert_near(XG_F32, x, apply_call("cu_digamma_ffi", XG_F32, x), digammas[_i].value, 1);
  assert_near(XG_F64, x, apply_call("cpu_digamma_ffi", XG_F64, x), digammas[_i].value, 1);
}
END_TEST

// The third of Random123's known answers.
START_TEST(the_threefry_call_encrypts_its_counter) {
  const char *text =
      "r = (u32[], u32[]) custom-call(u32[] constant(320440878), u32[] constant(57701188), "
      "u32[] constant(608135816), u32[] constant(2242054355)), "
      "custom_call_target=\"cu_threefry2x32_ffi\"";
  assert_results_agree(
      evaluate_text(text, 0),
      evaluate_text("r = tuple(u32[] constant(3297917596), u32[] constant(1212020640))", 0), 0,
      text);
}
END_TEST

#define PARTS(two)                                                                     \
  "z = c64[] constant((0.5, 89.2)) a = real(z) b = imag(z) zero = f32[] constant(0) "  \
  "two = f32[] constant(" two                                                          \
  ") up = exponential-minus-one(b) down = exponential-minus-one(negate(b)) "           \
  "odd = divide(subtract(up, down), two) even = divide(add(add(up, down), two), two) " \
  "p = compare(a, zero), direction=EQ "
#define SINE                                                                                  \
  "im = multiply(cosine(a), odd) r = select(p, complex(zero, im), complex(multiply(sine(a), " \
  "even), im))"
#define COSINE                                                                   \
  "re = multiply(cosine(a), even) r = select(p, complex(re, zero), complex(re, " \
  "multiply(negate(sine(a)), odd)))"

static const struct {
  const char *formula, *meaning;
} formulas[] = {
    {PARTS("2") SINE, "r = c64[] constant((1.3144896e38, 2.4061596e38))"},
    {PARTS("2") COSINE, "r = c64[] constant((2.4061596e38, -1.3144896e38))"},
    {PARTS("3") SINE, "r = c64[] constant((inf, inf))"},
};

START_TEST(jaxs_complex_sines_do_not_overflow_early) {
  const xg_module *module = optimize_and_check(formulas[_i].formula, false);
  assert_results_agree(evaluate_module(module, (xg_literal_vector){0}),
                       evaluate_text(formulas[_i].meaning, 0), 0, formulas[_i].formula);
}
END_TEST

XG_TEST_SUITE(functions, cases) {
  tcase_add_loop_test(cases, log_gamma_agrees_with_the_c_library, 0, XG_LENGTH(gamma_operands));
  tcase_add_loop_test(cases, digamma_has_its_values, 0, XG_LENGTH(digammas));
  tcase_add_test(cases, the_threefry_call_encrypts_its_counter);
  tcase_add_loop_test(cases, jaxs_complex_sines_do_not_overflow_early, 0, XG_LENGTH(formulas));
}
