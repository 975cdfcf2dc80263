#include <string.h>

#include "support/modules.h"
#include "support/run.h"

// On a device this slow to compute, small windows are worth what large ones would be.
static test_run run_on_slow_device(const char *text, const char *disabled_pass) {
  xg_compiler_options *options = XG_NEW(&test_arena, xg_compiler_options);
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &options->target));
  xg_resize_target(&test_arena, &options->target, 1, options->target.costs->bytes_per_second, 1024);
  xg_cost_table *costs = XG_COPY_ARRAY(&test_arena, options->target.costs, 1);
  costs->operations_per_second /= 1000;
  costs->saturating_threads = 1;
  options->target.costs = costs;
  options->passes = (xg_pass_options){.disabled = XG_COPY_ARRAY(&test_arena, &disabled_pass, 1),
                                      .disabled_count = !!disabled_pass};
  return run_text(text, (test_options){.compiler = options});
}

static int count_windows(const test_run *run) {
  int count = 0;
  for (const char *at = print_module(run->module); (at = strstr(at, " reduce-window(")); at++)
    count++;
  return count;
}

#define POOL(type, operation, initial, sizes, results, window)                         \
  "f { a = " type "[] parameter(0) b = " type "[] parameter(1) ROOT c = " operation    \
  "(a, b) }\n"                                                                         \
  "ENTRY main { x = " type "[" sizes "] parameter(0) i = " type "[] constant(" initial \
  ") y = " type "[" results "] reduce-window(x, i), window={" window                   \
  "}, to_apply=f ROOT z = negate(y) }"

static const struct {
  const char *text;
  int windows, tiled;
} pools[] = {
    // Runs along the minor dimension: within one tile, over several, and with a loop over the taps.
    {POOL("f32", "maximum", "-inf", "9,100", "9,100", "size=1x9 pad=0_0x4_4"), 1, 1},
    {POOL("s32", "add", "0", "3301", "3287", "size=14 pad=-1_0"), 1, 1},
    {POOL("s16", "minimum", "99", "5,200", "5,200", "size=1x70 pad=0_0x35_34"), 1, 1},
    {POOL("s32", "xor", "0", "6,400", "6,161", "size=1x40 stride=1x2 rhs_dilate=1x2"), 1, 1},
    // Down the columns.
    {POOL("s32", "add", "0", "60,40", "60,40", "size=50x1 pad=20_29x0_0"), 1, 1},
    {POOL("bf16", "maximum", "-inf", "2,37,24", "2,19,24",
          "size=1x13x1 stride=1x2x1 pad=0_0x6_6x0_0"),
     1, 1},
    // One dimension at a time, also where colours are last.
    {POOL("f32", "maximum", "-inf", "30,48", "30,48", "size=21x21 pad=10_10x10_10"), 2, 2},
    {POOL("s8", "or", "0", "20,30,3", "20,30,3", "size=15x15x1 pad=7_7x7_7x0_0"), 2, 2},
    // Near misses: an order that matters, holes, and windows that do not overlap.
    {POOL("s32", "subtract", "0", "12,12", "4,4", "size=9x9"), 1, 0},
    {POOL("s32", "add", "0", "4,50", "4,91", "size=1x9 lhs_dilate=1x2"), 1, 0},
    {POOL("s32", "add", "0", "4,90", "4,10", "size=1x9 stride=1x9"), 1, 0},
};

START_TEST(pools_are_tiled) {
  test_run run = run_on_slow_device(pools[_i].text, NULL);
  ck_assert_int_eq(count_windows(&run), pools[_i].windows);
  ck_assert_int_eq(count_fusions(run.module, "window"), pools[_i].tiled);
}
END_TEST

static const char *const long_pools[] = {
    POOL("s32", "add", "0", "1000", "601", "size=400"),
    POOL("f32", "maximum", "-inf", "700,3", "700,3", "size=350x1 pad=100_249x0_0"),
    POOL("u8", "minimum", "200", "2,300", "2,300", "size=1x599 pad=0_0x299_299"),
};

// The last has windows that all reach both ends, which no piece would shorten.
START_TEST(long_windows_are_two_scans) {
  test_run run = run_on_slow_device(long_pools[_i], "window-tiles");
  ck_assert_int_eq(count_windows(&run), _i < 2 ? 2 : 1);
}
END_TEST

START_TEST(colours_become_planes) {
  test_run run = run_on_slow_device(
      "ENTRY main { x = f32[1,16,32,3] parameter(0) k = f32[7,7,1,3] parameter(1)"
      " ROOT y = f32[1,16,32,3] convolution(x, k), window={size=7x7 pad=3_3x3_3},"
      " dim_labels=b01f_01io->b01f, feature_group_count=3 }",
      NULL);
  ck_assert_int_eq(count_fusions(run.module, "window"), 1);
}
END_TEST

#define FILTER(type, input, kernel, results, attributes)                   \
  "ENTRY main { x = " type "[" input "] parameter(0) k = " type "[" kernel \
  "] parameter(1) "                                                        \
  "ROOT y = " type "[" results "] convolution(x, k), " attributes " }"

static const char *const filters[] = {
    FILTER("f32", "2,1,20,36", "1,1,7,5", "2,1,20,36",
           "window={size=7x5 pad=3_3x2_2 rhs_reversal=1x0}, dim_labels=bf01_oi01->bf01"),
    FILTER("f32", "1,18,30,1", "6,6,1,1", "1,13,25,1",
           "window={size=6x6}, dim_labels=b01f_01io->b01f"),
    FILTER("bf16", "2,9,200", "9,1,37", "2,9,200",
           "window={size=37 pad=36_0}, dim_labels=bf0_oi0->bf0, feature_group_count=9"),
    FILTER("f64", "2,4,30,32", "4,2,5,3", "2,4,13,28",
           "window={size=5x3 stride=2x1 rhs_dilate=1x2}, dim_labels=bf01_oi01->bf01, "
           "feature_group_count=2"),
    FILTER("s32", "3,1,500", "2,1,20", "3,2,481", "window={size=20}, dim_labels=bf0_oi0->bf0"),
};

START_TEST(filters_are_tiled) {
  test_run run = run_on_slow_device(filters[_i], NULL);
  ck_assert_int_eq(count_fusions(run.module, "window"), 1);
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
}
END_TEST

static const char *const gradients[] = {
    FILTER("f32", "4,8,128", "4,8,128", "8,1,5",
           "window={size=128 pad=2_2}, dim_labels=fb0_io0->fb0, batch_group_count=8"),
    FILTER("bf16", "8,9,12,12", "8,9,6,6", "3,3,1,9",
           "window={size=6x6 pad=0_1x1_0 rhs_dilate=2x2}, dim_labels=fb01_io01->01bf, "
           "batch_group_count=9"),
};

START_TEST(depthwise_gradients_read_their_arrays_as_they_lie) {
  test_run run = run_text(gradients[_i], (test_options){0});
  ck_assert_ptr_null(strstr(print_module(run.module), " convolution("));
}
END_TEST

// Along one dimension the window has one element, and its stride skips others.
START_TEST(a_pool_gradient_reaches_only_what_was_selected) {
  run_text(
      "ge { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = compare(a, b), direction=GE }"
      " add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }"
      " ENTRY main { x = f32[7,9,4] parameter(0) g = f32[3,3,4] parameter(1)"
      " z = f32[] constant(0) ROOT y = f32[7,9,4] select-and-scatter(x, g, z),"
      " window={size=3x1x1 stride=2x3x1}, select=ge, scatter=add }",
      (test_options){0});
}
END_TEST

START_TEST(tiles_and_separation_can_be_disabled) {
  const char *text = POOL("f32", "maximum", "-inf", "16,32", "16,32", "size=11x11 pad=5_5x5_5");
  test_run run = run_on_slow_device(text, "window-tiles");
  ck_assert_int_eq(count_fusions(run.module, "window"), 0);
  run = run_on_slow_device(text, "separate-windows");
  ck_assert_int_eq(count_windows(&run), 1);
  ck_assert_int_eq(count_fusions(run.module, "window"), 1);
}
END_TEST

// The reducer gives NaN for two infinities, as JAX's of complex logarithms does.
START_TEST(a_reducer_of_the_programs_own_never_sees_padding) {
  run_text(
      "f { a = f32[] parameter(0) b = f32[] parameter(1) m = maximum(a, b)"
      "  ROOT c = add(m, log-plus-one(exponential(subtract(minimum(a, b), m)))) }"
      "ENTRY main { x = f32[3,8] parameter(0) i = f32[] constant(-inf)"
      "  ROOT y = reduce-window(x, i), window={size=1x4 pad=0_0x3_0}, to_apply=f }",
      (test_options){.tolerance = 1e-5});
}
END_TEST

XG_TEST_SUITE(window, cases) {
  tcase_add_loop_test(cases, pools_are_tiled, 0, XG_LENGTH(pools));
  tcase_add_loop_test(cases, filters_are_tiled, 0, XG_LENGTH(filters));
  tcase_add_loop_test(cases, depthwise_gradients_read_their_arrays_as_they_lie, 0,
                      XG_LENGTH(gradients));
  tcase_add_test(cases, a_reducer_of_the_programs_own_never_sees_padding);
  tcase_add_test(cases, a_pool_gradient_reaches_only_what_was_selected);
  tcase_add_loop_test(cases, long_windows_are_two_scans, 0, XG_LENGTH(long_pools));
  tcase_add_test(cases, colours_become_planes);
  tcase_add_test(cases, tiles_and_separation_can_be_disabled);
}
