// Variances and sums of exponentials, taken in the same pass as their means and maxima.
#include <math.h>
#include <string.h>

#include "core/literal/literal.h"
#include "core/text/printer.h"
#include "support/run.h"

enum { ROWS = 1100, COLUMNS = 64 };

#define START                                                                            \
  "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"     \
  "max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }\n" \
  "ENTRY main { zero = f32[] constant(0) input = f32[1100,64] parameter(0)\n"            \
  "stored = %s[1100,64] convert(input) x = f32[1100,64] convert(stored)\n"
#define TOP "top = f32[64] reduce(x, f32[] constant(-inf)), dimensions={0}, to_apply=max\n"
#define CENTRED(centre) \
  "b = f32[1100,64] broadcast(" centre "), dimensions={1} d = subtract(x, b)\n"
#define TOTAL(term) "ROOT s = f32[64] reduce(" term ", zero), dimensions={0}, to_apply=sum }"
#define MEAN                                                    \
  "t = f32[64] reduce(x, zero), dimensions={0}, to_apply=sum\n" \
  "n = f32[64] broadcast(f32[] constant(1100)), dimensions={} mean = divide(t, n)\n"

static const struct {
  const char *text, *type;
  bool is_rewritten;
} sums[] = {
    {START MEAN CENTRED("mean") TOTAL("multiply(d, d)"), "f32", true},
    {START MEAN CENTRED("mean") TOTAL("multiply(d, d)"), "bf16", true},
    {START MEAN CENTRED("mean") TOTAL("multiply(d, d)"), "f16", true},
    {START TOP CENTRED("top") TOTAL("exponential(d)"), "f32", true},
    // As logsumexp centres them.
    {START TOP
     "z = f32[64] broadcast(zero), dimensions={} c = select(is-finite(top), top, z)\n" CENTRED("c")
         TOTAL("exponential(d)"),
     "f32", true},
    // Near misses: squares about the maximum or a mean that hides its NaNs, and another term.
    {START TOP CENTRED("top") TOTAL("multiply(d, d)"), "f32", false},
    {START MEAN "c = select(is-finite(mean), mean, n)\n" CENTRED("c") TOTAL("multiply(d, d)"),
     "f32", false},
    {START TOP CENTRED("top") TOTAL("tanh(d)"), "f32", false},
};

// Each of the first columns is a hard case. Where the noise is a few units in the last place, its
// mean is zero, so that the mean's rounding does not decide the variance.
static float element(int row, int column) {
  float noise = sinf((float)(row * 37 + column));
  float balanced = sinf((float)(row - row % 2) * 37) * (row % 2 ? 1.0F : -1.0F);
  switch (column) {
    case 0: return 3000 + noise;
    case 1: return row == 0 ? 1e6F : noise;
    case 2: return row == 700 ? INFINITY : noise;
    case 3: return row % 3 ? -INFINITY : noise;
    case 4: return -INFINITY;
    case 5: return row == 1099 ? NAN : noise;
    case 6: return row < 2 ? (row ? -3e38F : 3e38F) : noise;
    case 7: return 0;
    case 8: return 3e38F;
    case 9: return row == 0 ? -INFINITY : 3e38F;
    case 10: return 0x1p110F;
    case 11: return 1e4F + 0.01F * balanced;
    case 12: return -8192 + 0.01F * balanced;
    case 13: return row == 0 ? 0 : 1e4F + 0.01F * noise;
    case 14: return 1000 + (row == 500 ? 4.0F : 0);
    case 15: return 1e-6F * (float)row;  // Every value is a new maximum.
    case 16: return 1e17F * noise;
    case 17: return 1e-17F * noise;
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

// The reference evaluator runs the program as written.
START_TEST(takes_one_pass_as_accurately_as_two) {
  float *values = XG_NEW_ARRAY(&test_arena, float, ROWS *COLUMNS);
  for (int i = 0; i < ROWS * COLUMNS; i++) values[i] = element(i / COLUMNS, i % COLUMNS);
  xg_literal argument = {xg_array_shape(&test_arena, XG_F32, XG_LIST(ROWS, COLUMNS)), values};
  const char *text = xg_arena_printf(&test_arena, sums[_i].text, sums[_i].type);
  test_options options = {.arguments = {&argument, 1, 1}};
  test_run run = compile_text(text, options, XG_STAGE_PLAN);
  ck_assert_int_eq(has_variadic_reduction(run.module), sums[_i].is_rewritten);
  if (!sums[_i].is_rewritten) return;
  xg_text printed = {0};
  xg_module_print(&printed, run.module);
  ck_assert_msg(!strstr(xg_text_string(&printed), " fma("), "older releases of XLA cannot read it");
  xg_text_release(&printed);
  run = run_text(text, options);
  ck_assert_int_eq(run.work.launches, 1);
  xg_literal reference = evaluate_module(parse_text(text), options.arguments).items[0];
  double tolerance = strcmp(sums[_i].type, "f32") == 0 ? 1e-5 : 1e-4;
  for (int i = 0; i < COLUMNS; i++) {
    double expected = xg_literal_get_double(&reference, i);
    double found = xg_literal_get_double(&run.results.items[0], i);
    bool is_right = isnan(expected)   ? isnan(found)
                    : isinf(expected) ? found == expected
                                      : fabs(found - expected) <= tolerance * fabs(expected);
    ck_assert_msg(is_right, "column %d is %.9g, not %.9g", i, found, expected);
  }
}
END_TEST

XG_TEST_SUITE(statistics, cases) {
  tcase_add_loop_test(cases, takes_one_pass_as_accurately_as_two, 0, XG_LENGTH(sums));
}
