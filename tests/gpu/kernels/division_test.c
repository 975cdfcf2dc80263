// Quotients: of f32 values, which are exact where they can be, and of integers by constants.
#include <float.h>
#include <math.h>
#include <string.h>

#include "core/base/random.h"
#include "core/literal/literal.h"
#include "support/run.h"

enum { ROWS = 400, COLUMNS = 64 };

static const float specials[] = {
    0, INFINITY, NAN,     FLT_MAX,   FLT_MIN,  FLT_TRUE_MIN, 0x3p-149F,  1,
    3, 61,       0x1p96F, 0x1.8p96F, 0x1p-96F, 0x1.8p-97F,   0x1.8p126F, 0x1.fffffep0F};

static float with_any_sign(xg_random *random, float value) {
  return xg_random_below(random, 2) ? value : -value;
}

// Of any magnitude, with so many significant bits.
static float any_float(xg_random *random, int bits) {
  int64_t significand = xg_random_below(random, (int64_t)1 << bits) | 1;
  int exponent = (int)xg_random_below(random, 149 + 128 - bits) - 149;
  return with_any_sign(random, ldexpf((float)significand, exponent));
}

// Half are exact multiples of the divisor, and half of those have a quotient near the subnormals.
static float any_dividend(xg_random *random, float divisor, int column) {
  if (column < XG_LENGTH(specials)) return with_any_sign(random, specials[column]);
  if (column % 2) return any_float(random, 24);
  for (int bits = 24; bits > 0; bits--) {
    float quotient = any_float(random, bits);
    if (column % 4 == 0) quotient = ldexpf(frexpf(quotient, &(int){0}), -124 - column / 4 % 4);
    if ((double)quotient * divisor == quotient * divisor) return quotient * divisor;
  }
  return divisor;
}

static void check_quotient(float dividend, float divisor, float actual) {
  float nearest = dividend / divisor;
  bool is_same =
      isnan(nearest) ? isnan(actual) : actual == nearest && signbit(actual) == signbit(nearest);
  bool is_inexact = isfinite(divisor) && divisor != 0 && (double)nearest * divisor != dividend;
  if (is_same || (is_inexact && nextafterf(nearest, actual) == actual)) return;
  ck_abort_msg("%a / %a gives %a, not %a", dividend, divisor, actual, nearest);
}

static xg_literal new_f32_array(xg_list sizes) {
  xg_literal array;
  XG_ASSERT_OK(
      xg_literal_allocate(&test_arena, xg_array_shape(&test_arena, XG_F32, sizes), &array));
  return array;
}

// `text` divides each row of its first parameter by an element of the second, or a constant.
static void check_rows(const char *text, xg_literal divisors) {
  xg_random random = {1};
  xg_literal dividends = new_f32_array(XG_LIST(ROWS, COLUMNS));
  float *above = dividends.data, *below = divisors.data;
  for (int i = 0; i < ROWS * COLUMNS; i++)
    above[i] = any_dividend(&random, below[i / COLUMNS], i % COLUMNS);
  test_run run = compile_text(text, (test_options){0}, XG_STAGE_PTX);
  run.arguments = (xg_literal_vector){(xg_literal[]){dividends, divisors}, 2, 2};
  XG_ASSERT_OK(run_plan(&run, (test_options){0}));
  const float *quotients = run.results.items[0].data;
  for (int i = 0; i < ROWS * COLUMNS; i++)
    check_quotient(above[i], below[i / COLUMNS], quotients[i]);
}

#define OPERANDS "x = f32[400,64] parameter(0) d = f32[400] parameter(1) "

static const char *const by_variables[] = {
    OPERANDS "b = f32[400,64] broadcast(d), dimensions={0} q = divide(x, b)",
    OPERANDS "b = f32[400,64] broadcast(d), dimensions={0} q = divide(x, opt-barrier(b))",
};

START_TEST(by_a_variable_is_exact_where_it_can_be) {
  xg_random random = {2};
  xg_literal divisors = new_f32_array(XG_LIST(ROWS));
  float *values = divisors.data;
  for (int i = 0; i < ROWS; i++)
    values[i] = i < 2 * XG_LENGTH(specials) ? copysignf(specials[i / 2], i % 2 ? -1 : 1)
                                            : any_float(&random, 1 + i % 24);
  check_rows(by_variables[_i], divisors);
}
END_TEST

static const float constants[] = {3,    -7,         41,      61,      255,       768,
                                  0.3F, 11.313708F, -0.375F, 1.5e38F, 0x3p-140F, 0};

START_TEST(by_a_constant_is_exact_where_it_can_be) {
  xg_literal divisors = new_f32_array(XG_LIST(ROWS));
  for (int i = 0; i < ROWS; i++) xg_literal_set_double(&divisors, i, constants[_i]);
  check_rows(
      xg_arena_printf(&test_arena,
                      OPERANDS "c = f32[] constant(%.9g)"
                               " b = f32[400,64] broadcast(c), dimensions={} q = divide(x, b)",
                      constants[_i]),
      divisors);
}
END_TEST

// As a product with 1 / 3, the quotient would be contracted into the difference.
START_TEST(is_rounded_before_it_is_used) {
  test_run run = run_text(
      "i = s32[999] iota(), iota_dimension=0 n = f32[999] convert(i)"
      " c = f32[999] broadcast(f32[] constant(3)), dimensions={}"
      " r = subtract(divide(multiply(n, c), c), n)",
      (test_options){0});
  for (int i = 0; i < 999; i++) ck_assert(xg_literal_get_double(&run.results.items[0], i) == 0);
}
END_TEST

static const xg_type integer_types[] = {XG_S8,  XG_U8,  XG_S16, XG_U16,
                                        XG_S32, XG_U32, XG_S64, XG_U64};

// Dividends have all their bits, and each quotient feeds two sums, as ptxas must not see of mul.hi.
START_TEST(integers_divide_by_constants_without_high_products) {
  xg_type type = integer_types[_i];
  const char *name = xg_type_name(type);
  const char *text =
      xg_arena_printf(&test_arena,
                      "bits = u8[512,8] parameter(0)"
                      " wide = u64[512] bitcast-convert(bits) x = %s[512] convert(wide)\n",
                      name);
  const int divisors[] = {3, 7, 10, 127, xg_is_signed(type) ? -9 : 9};
  const char *results = "mulhi(x, not(x))";
  for (int i = 0; i < XG_LENGTH(divisors); i++) {
    text = xg_arena_printf(&test_arena,
                           "%sc%d = %s[512] broadcast(%s[] constant(%d)), dimensions={}\n", text, i,
                           name, name, divisors[i]);
    results = xg_arena_printf(
        &test_arena, "%s, add(divide(x, c%d), c0), add(divide(x, c%d), c1), remainder(x, c%d)",
        results, i, i, i);
  }
  text = xg_arena_printf(&test_arena, "%sROOT all = tuple(%s)", text, results);
  xg_random random = {3};
  uint8_t bits[512 * 8];
  for (int i = 0; i < XG_LENGTH(bits); i++) bits[i] = (uint8_t)xg_random_below(&random, 256);
  xg_literal argument = {xg_array_shape(&test_arena, XG_U8, XG_LIST(512, 8)), bits};
  test_run run = run_text(text, (test_options){.arguments = {&argument, 1, 1}});
  for (int i = 0; i < run.plan->module_count; i++)
    ck_assert_ptr_null(strstr(run.plan->modules[i].ptx, "mul.hi"));
}
END_TEST

// Estimates that flush subnormal values may serve only where that changes nothing.
START_TEST(inverse_powers_keep_their_extremes) {
  float values[] = {0,     -0.0F, 1e-40F,   -1e-40F,   1e-20F, 4,
                    3e38F, -1,    INFINITY, -INFINITY, NAN,    1e25F};
  xg_literal argument = {xg_array_shape(&test_arena, XG_F32, XG_LIST(XG_LENGTH(values))), values};
  test_run run = run_text(
      "x = f32[12] parameter(0) e = f32[12] broadcast(f32[] constant(-1.5)), dimensions={}"
      " soft = f32[12] broadcast(f32[] constant(0.01)), dimensions={}"
      " tiny = f32[12] broadcast(f32[] constant(1e-42)), dimensions={} s = multiply(x, x)"
      " ROOT all = tuple(power(x, e), rsqrt(add(s, soft)), rsqrt(add(s, tiny)))",
      (test_options){.arguments = {&argument, 1, 1}});
  ck_assert_ptr_nonnull(strstr(run.plan->modules[0].ptx, "rsqrt.approx.ftz"));
}
END_TEST

XG_TEST_SUITE(division, cases) {
  tcase_add_test(cases, inverse_powers_keep_their_extremes);
  tcase_add_test(cases, is_rounded_before_it_is_used);
  tcase_add_loop_test(cases, by_a_variable_is_exact_where_it_can_be, 0, XG_LENGTH(by_variables));
  tcase_add_loop_test(cases, by_a_constant_is_exact_where_it_can_be, 0, XG_LENGTH(constants));
  tcase_add_loop_test(cases, integers_divide_by_constants_without_high_products, 0,
                      XG_LENGTH(integer_types));
}
