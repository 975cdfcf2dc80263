// Variances and sums of exponentials, taken in the same pass as their means and maxima.
#include <math.h>

#include "core/literal/literal.h"
#include "support/run.h"

enum { ROWS = 1100, COLUMNS = 64 };

#define START                                                                            \
  "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"     \
  "max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }\n" \
  "ENTRY main { zero = f32[] constant(0) x = f32[1100,64] parameter(0)\n"
#define TOP "top = f32[64] reduce(x, f32[] constant(-inf)), dimensions={0}, to_apply=max\n"
#define CENTRED(centre) \
  "b = f32[1100,64] broadcast(" centre "), dimensions={1} d = subtract(x, b)\n"
#define TOTAL(term) "ROOT s = f32[64] reduce(" term ", zero), dimensions={0}, to_apply=sum }"

static const struct {
  const char *text;
  bool is_rewritten;
} sums[] = {
    {START
     "t = f32[64] reduce(x, zero), dimensions={0}, to_apply=sum\n"
     "n = f32[64] broadcast(f32[] constant(1100)), dimensions={} mean = divide(t, n)\n" CENTRED(
         "mean") TOTAL("multiply(d, d)"),
     true},
    {START TOP CENTRED("top") TOTAL("exponential(d)"), true},
    // As logsumexp centres them.
    {START TOP
     "z = f32[64] broadcast(zero), dimensions={} c = select(is-finite(top), top, z)\n" CENTRED("c")
         TOTAL("exponential(d)"),
     true},
    // Near misses: squares about the maximum, and a term that is neither.
    {START TOP CENTRED("top") TOTAL("multiply(d, d)"), false},
    {START TOP CENTRED("top") TOTAL("tanh(d)"), false},
};

// Each of the first columns is a hard case.
static float element(int row, int column) {
  float noise = sinf((float)(row * 37 + column));
  switch (column) {
    case 0: return 3000 + noise;
    case 1: return row == 0 ? 1e6F : noise;
    case 2: return row == 700 ? INFINITY : noise;
    case 3: return row % 3 ? -INFINITY : noise;
    case 4: return -INFINITY;
    case 5: return row == 1099 ? NAN : noise;
    case 6: return row < 2 ? (row ? -3e38F : 3e38F) : noise;
    case 7: return 0;
    default: return noise * (float)column;
  }
}

static bool has_variadic_reduction(const xg_module *module) {
  xg_computation_vector computations = xg_module_computations(&test_arena, module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (instruction->opcode == XG_OPCODE_REDUCE && instruction->operand_count > 2) return true;
    }
  }
  return false;
}

START_TEST(takes_one_pass_and_keeps_special_values) {
  float *values = XG_NEW_ARRAY(&test_arena, float, ROWS *COLUMNS);
  for (int i = 0; i < ROWS * COLUMNS; i++) values[i] = element(i / COLUMNS, i % COLUMNS);
  xg_literal argument = {xg_array_shape(&test_arena, XG_F32, XG_LIST(ROWS, COLUMNS)), values};
  test_options options = {.arguments = {&argument, 1, 1}};
  test_run fast = run_text(sums[_i].text, options);
  ck_assert_int_eq(has_variadic_reduction(fast.module), sums[_i].is_rewritten);
  if (sums[_i].is_rewritten) ck_assert_int_eq(fast.work.launches, 1);
  options.disabled_pass = "one-pass-statistics";
  test_run plain = run_text(sums[_i].text, options);

  for (int i = 0; i < COLUMNS; i++) {
    double expected = xg_literal_get_double(&plain.results.items[0], i);
    if (isfinite(expected))
      ck_assert_double_le(fabs(xg_literal_get_double(&fast.results.items[0], i) - expected),
                          1e-4 * fabs(expected));
  }
}
END_TEST

XG_TEST_SUITE(statistics, cases) {
  tcase_add_loop_test(cases, takes_one_pass_and_keeps_special_values, 0, XG_LENGTH(sums));
}
