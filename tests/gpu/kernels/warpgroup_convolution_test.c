// Convolutions that TMA loads, in each direction and each form of the pipeline.
#include <string.h>

#include "gpu/kernels/convolution/convolution.h"
#include "support/modules.h"
#include "support/small_device.h"
#include "support/test.h"

#define FORWARD "dim_labels=b01f_01io->b01f"
#define INPUT_GRADIENT "dim_labels=b01f_01oi->b01f"
#define WEIGHT_GRADIENT "dim_labels=f01b_i01o->01bf"
#define SAME_3X3 "window={size=3x3 pad=1_1x1_1}, "
#define STATISTICS(sizes, features)                  \
  "wide = f32[" sizes                                \
  "] convert(y)\n square = multiply(wide, wide)\n"   \
  " zero = f32[] constant(0)\n sums = f32[" features \
  "] reduce(square, zero), dimensions={0,1,2}, to_apply=sum\n ROOT all = tuple(y, sums)"
#define BIAS_AND_RESIDUAL(sizes, features)                                                   \
  "v = bf16[" features "] parameter(2)\n r = bf16[" sizes "] parameter(3)\n b = bf16[" sizes \
  "] broadcast(negate(v)), dimensions={3}\n ROOT z = maximum(add(y, b), r)"
#define ON_WARPS "\"warp_tile\""

typedef struct {
  const char *output, *input, *kernel, *attributes;
  int multiprocessors;
  const char *form, *consumers;
} convolution_case;

static const convolution_case cases[] = {
    // Forward: runs of pixels that cross lines and images, and channels that end within a step.
    {"bf16[3,9,7,40]", "bf16[3,9,7,72]", "bf16[3,3,72,40]", SAME_3X3 FORWARD, 3, .form = ONE_TILE},
    {"f16[5,13,11,72]", "f16[5,13,11,8]", "f16[3,3,8,72]", SAME_3X3 FORWARD, 2, PERSISTENT,
     STATISTICS("5,13,11,72", "72")},
    {"bf16[1,5,4,16]", "bf16[1,5,4,256]", "bf16[3,3,256,16]", SAME_3X3 FORWARD, 16, SPLIT,
     "ROOT z = tanh(y)"},
    {"f32[2,4,3,20]", "f32[2,11,9,36]", "f32[3,2,20,36]",
     "window={size=3x2 stride=3x2 pad=2_0x-1_1 rhs_dilate=1x3 rhs_reversal=1x0}, " INPUT_GRADIENT,
     1, .form = ONE_TILE},
    {"bf16[3,19,16]", "bf16[3,61,24]", "bf16[5,24,16]",
     "window={size=5 stride=3 pad=-1_4 rhs_dilate=2}, dim_labels=b0f_0io->b0f", 1,
     .form = ONE_TILE},
    {"f16[2,3,4,2,8]", "f16[2,4,4,5,16]", "f16[2,3,2,16,8]",
     "window={size=2x3x2 stride=1x1x2 pad=0_0x1_1x0_0}, dim_labels=b012f_012io->b012f", 1,
     .form = ONE_TILE},
    {"bf16[3,6,4,24]", "bf16[3,6,4,16]", "bf16[3,3,16,24]", SAME_3X3 FORWARD, 2, ONE_TILE,
     "ROOT t = bf16[3,24,6,4] transpose(y), dimensions={0,3,1,2}"},
    // Input gradients. With a stride of two, a 1 x 1 window leaves three phases without a step.
    {"bf16[4,17,16,16]", "bf16[4,9,8,72]", "bf16[3,3,16,72]",
     "window={size=3x3 pad=1_1x2_1 lhs_dilate=2x2 rhs_reversal=1x1}, " INPUT_GRADIENT, 4,
     .form = PERSISTENT},
    {"bf16[9,22,22,8]", "bf16[9,11,11,16]", "bf16[1,1,8,16]",
     "window={size=1x1 pad=0_1x0_1 lhs_dilate=2x2}, " INPUT_GRADIENT, 16, PERSISTENT,
     STATISTICS("9,22,22,8", "8")},
    // Weight gradients: plain, of a stride, and of a transposed convolution.
    {"bf16[3,3,8,16]", "bf16[9,22,21,8]", "bf16[9,22,21,16]",
     "window={size=22x21 pad=1_1x1_1}, " WEIGHT_GRADIENT, 64, .form = SPLIT},
    {"f32[3,3,72,72]", "f16[2,9,9,72]", "f16[2,5,5,72]",
     "window={size=5x5 pad=1_1x1_1 rhs_dilate=2x2}, " WEIGHT_GRADIENT, 2, .form = PERSISTENT},
    {"bf16[4,4,16,8]", "bf16[2,4,4,16]", "bf16[2,8,8,8]",
     "window={size=8x8 pad=2_2x2_2 lhs_dilate=2x2}, " WEIGHT_GRADIENT, 16, .form = ONE_TILE},
    // Groups, and their weight gradients.
    {"bf16[2,6,5,48]", "bf16[2,6,5,24]", "bf16[3,3,8,48]",
     SAME_3X3 FORWARD ", feature_group_count=3", 3, .form = ONE_TILE},
    {"bf16[3,3,8,32]", "bf16[2,6,5,16]", "bf16[2,6,5,32]",
     "window={size=6x5 pad=1_1x1_1}, " WEIGHT_GRADIENT ", batch_group_count=2", 32,
     .form = ONE_TILE},
    {"bf16[3,3,8,32]", "bf16[2,8,8,8]", "bf16[1,8,8,32]",
     "window={size=8x8 pad=1_1x1_1}, " WEIGHT_GRADIENT ", feature_group_count=2", 32,
     .form = ONE_TILE},
    // An epilogue holds a bias in registers, and reads a residual ahead into the next tile.
    {"bf16[9,15,14,144]", "bf16[9,15,14,16]", "bf16[1,2,8,144]",
     "window={size=1x2 pad=0_0x0_1}, " FORWARD ", feature_group_count=2", 3, PERSISTENT,
     BIAS_AND_RESIDUAL("9,15,14,144", "144")},
    // Beyond TMA: a long stride, a far corner, a far tap, holes, and a transposed f32.
    {"bf16[8,8,16]", "bf16[8,70,16]", "bf16[3,16,16]",
     "window={size=3 stride=9}, dim_labels=b0f_0io->b0f", 1, .form = ON_WARPS},
    {"bf16[1,131,1,8]", "bf16[1,4,3,8]", "bf16[3,3,8,8]",
     "window={size=3x3 pad=129_0x0_0}, " FORWARD, 1, .form = ON_WARPS},
    {"bf16[1,40,4,8]", "bf16[1,40,4,8]", "bf16[3,3,8,8]",
     "window={size=3x3 pad=128_128x1_1 rhs_dilate=128x1}, " FORWARD, 1, .form = ON_WARPS},
    {"f16[2,29,16]", "f16[2,20,16]", "f16[4,16,16]",
     "window={size=4 stride=2 pad=1_1 lhs_dilate=3}, dim_labels=b0f_0io->b0f", 1, .form = ON_WARPS},
    {"f32[3,3,8,16]", "f32[2,6,5,8]", "f32[2,6,5,16]",
     "window={size=6x5 pad=1_1x1_1}, " WEIGHT_GRADIENT, 1, .form = ON_WARPS},
};

static test_run run_on_warpgroups(const char *text, int multiprocessors) {
  small_device device = {90, multiprocessors, XG_CONVOLVE_BY_WARPGROUPS, NULL};
  return run_on_small_device(text, device, XG_CONVOLUTION_RUNNER_CHOICE, (xg_pass_options){0});
}

START_TEST(convolutions_take_each_form) {
  const convolution_case *row = &cases[_i];
  const char *text = xg_arena_printf(
      &test_arena,
      "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"
      "ENTRY main { x = %s parameter(0)\n w = %s parameter(1)\n y = %s convolution(x, w), %s\n %s "
      "}",
      row->input, row->kernel, row->output, row->attributes, row->consumers ? row->consumers : "");
  test_run run = run_on_warpgroups(text, row->multiprocessors);
  if (run.plan->architecture != 90) return;  // An older GPU ran it.
  assert_prints(&run, row->form);
  ck_assert_int_eq(run.plan->main.step_count, 1);
  ck_assert(run.plan->architecture_specific == (strcmp(row->form, ON_WARPS) != 0));
}
END_TEST

// Every channel of the second group is a NaN, and a step is longer than a group.
START_TEST(a_group_never_meets_another_groups_channels) {
  test_run run = run_on_warpgroups(
      "ENTRY main { p = bf16[2,6,5,8] parameter(0)\n w = bf16[3,3,8,32] parameter(1)\n"
      " n = bf16[] constant(nan)\n x = bf16[2,6,5,16] pad(p, n), padding=0_0x0_0x0_0x0_8\n"
      " y = bf16[2,6,5,32] convolution(x, w), " SAME_3X3 FORWARD ", feature_group_count=2 }",
      2);
  if (run.plan->architecture == 90) ck_assert(run.plan->architecture_specific);
}
END_TEST

START_TEST(views_are_read_in_place) {
  test_run run = run_on_warpgroups(
      "ENTRY main { p = bf16[2,7,12,40] parameter(0)\n v = bf16[3,3,16,24] parameter(1)\n"
      " x = bf16[2,6,5,24] slice(p), slice={[0:2],[1:7],[2:12:2],[8:32]}\n"
      " w = bf16[3,3,16,24] reverse(v), dimensions={0,1}\n"
      " y = bf16[2,6,5,16] convolution(x, w), " SAME_3X3 INPUT_GRADIENT " }",
      1);
  if (run.plan->architecture != 90) return;
  ck_assert(run.plan->architecture_specific);
  ck_assert_int_eq(run.plan->main.step_count, 1);
}
END_TEST

// Small, but the tuner may ask for what a network's first layer gets.
START_TEST(a_long_window_over_few_channels_is_folded) {
  test_run run = run_on_warpgroups(
      "ENTRY main { x = bf16[4,3,25,27] parameter(0)\n w = bf16[32,3,7,7] parameter(1)\n"
      " y = bf16[4,32,13,13] convolution(x, w), window={size=7x7 stride=2x2 pad=3_3x3_2}, "
      "dim_labels=bf01_oi01->bf01\n"
      " g = bf16[32,3,7,7] convolution(x, y), window={size=13x13 pad=3_3x3_1 rhs_dilate=2x2}, "
      "dim_labels=fb01_io01->fb01\n ROOT both = tuple(y, g) }",
      2);
  if (run.plan->architecture != 90) return;
  ck_assert_int_eq(count_fusions(run.module, "warpgroup_convolution"), 2);
  const char *gather = strstr(print_module(run.module), " gather(");
  ck_assert(gather && !strstr(gather + 1, " gather("));
}
END_TEST

static int count_family(const char *text, test_options options, const char *family) {
  return count_fusions(compile_text(text, options, XG_STAGE_PLAN).module, family);
}

START_TEST(the_cost_model_takes_warpgroups_only_where_they_gain) {
  static const char wide[] =
      "x = bf16[32,28,28,128] parameter(0) w = bf16[3,3,128,128] parameter(1)\n"
      "y = bf16[32,28,28,128] convolution(x, w), " SAME_3X3 FORWARD "\n";
  static const char tf32[] =
      "x = f32[32,28,28,128] parameter(0) w = f32[3,3,128,128] parameter(1)\n"
      "y = f32[32,28,28,128] convolution(x, w), " SAME_3X3 FORWARD "\n";
  static const char narrow[] =
      "x = bf16[32,28,28,128] parameter(0) w = bf16[3,3,8,128] parameter(1)\n"
      "y = bf16[32,28,28,128] convolution(x, w), " SAME_3X3 FORWARD ", feature_group_count=16";
  test_options without = {.disabled_pass = "hopper"};
  if (runnable_architecture(90) != 90) return;
  ck_assert_int_eq(count_family(wide, (test_options){0}, "warpgroup_convolution"), 1);
  ck_assert_int_eq(count_family(tf32, (test_options){0}, "warpgroup_convolution"), 1);
  ck_assert_int_eq(count_family(wide, without, "convolution"), 1);
  ck_assert_int_eq(count_family(narrow, (test_options){0}, "convolution"), 1);
}
END_TEST

XG_TEST_SUITE(warpgroup_convolution, tests) {
  tcase_add_loop_test(tests, convolutions_take_each_form, 0, XG_LENGTH(cases));
  tcase_add_test(tests, a_group_never_meets_another_groups_channels);
  tcase_add_test(tests, a_long_window_over_few_channels_is_folded);
  tcase_add_test(tests, views_are_read_in_place);
  tcase_add_test(tests, the_cost_model_takes_warpgroups_only_where_they_gain);
}
