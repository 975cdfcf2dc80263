// Convolutions against the reference, each on the family that its row names. Those that TMA loads
// are in warpgroup_convolution_test.c.
#include "gpu/target/tuning.h"
#include "support/run.h"
#include "support/test.h"

#define TILED "convolution"
#define DIRECT "direct_convolution"

typedef struct {
  const char *family;  // NULL for one that stays elemental.
  const char *output, *input, *kernel, *attributes;
  test_options options;
} convolution_case;

#define SAME_3X3 "window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f"
#define CHANNELS_FIRST "window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01"

static const convolution_case cases[] = {
    // Types and architectures.
    {TILED, "bf16[2,9,7,40]", "bf16[2,9,7,32]", "bf16[3,3,32,40]", .attributes = SAME_3X3},
    {TILED,
     "f32[2,9,7,24]",
     "f16[2,9,7,8]",
     "f16[3,3,8,24]",
     .attributes = SAME_3X3,
     {.architecture = 80}},
    {TILED, "f32[2,9,7,20]", "f32[2,9,7,12]", "f32[3,3,12,20]", .attributes = SAME_3X3},
    {TILED,
     "f16[2,9,7,24]",
     "f16[2,9,7,16]",
     "f16[3,3,16,24]",
     .attributes = SAME_3X3,
     {.architecture = 75}},
    {DIRECT,
     "bf16[2,9,7,8]",
     "bf16[2,9,7,8]",
     "bf16[3,3,8,8]",
     .attributes = SAME_3X3,
     {.architecture = 75}},
    {DIRECT, "f64[2,5,7,10]", "f64[2,5,7,6]", "f64[3,3,6,10]", .attributes = SAME_3X3},
    {DIRECT,
     "f32[2,9,7,12]",
     "f32[2,9,7,8]",
     "f32[3,3,8,12]",
     .attributes = SAME_3X3,
     {.highest_precision = true, .tolerance = 1e-5}},
    {DIRECT,
     "f32[2,9,7,12]",
     "f32[2,9,7,8]",
     "f32[3,3,8,12]",
     .attributes = SAME_3X3 ", operand_precision={highest,highest}",
     {.tolerance = 1e-5}},
    {NULL, "s32[2,9,7,8]", "s32[2,9,7,8]", "s32[3,3,8,8]", .attributes = SAME_3X3},
    {NULL, "f32[1,50,50,1]", "f32[1,50,50,1]", "f32[3,3,1,1]", .attributes = SAME_3X3},
    {NULL,
     "bf16[2,9,7,8]",
     "bf16[2,9,7,8]",
     "bf16[3,3,8,8]",
     .attributes = SAME_3X3,
     {.disabled_pass = "lower-convolutions"}},
    // Channels that are not whole vectors.
    {TILED, "bf16[1,8,7,16]", "bf16[1,15,13,3]", "bf16[7,7,3,16]",
     .attributes = "window={size=7x7 stride=2x2 pad=3_3x3_3}, dim_labels=b01f_01io->b01f"},
    {TILED, "f32[1,16,8,7]", "f32[1,3,15,13]", "f32[16,3,7,7]",
     .attributes = "window={size=7x7 stride=2x2 pad=3_3x3_3}, dim_labels=bf01_oi01->bf01"},
    {TILED, "f16[1,6,5,19]", "f16[1,6,5,13]", "f16[3,3,13,19]", .attributes = SAME_3X3},
    {TILED, "bf16[1,6,5,3]", "bf16[1,6,5,32]", "bf16[3,3,32,3]", .attributes = SAME_3X3},
    {TILED, "bf16[2,16,14,24]", "bf16[2,16,14,13]", "bf16[3,3,13,24]", .attributes = SAME_3X3},
    {TILED, "bf16[3,3,13,19]", "bf16[3,16,14,13]", "bf16[3,16,14,19]",
     .attributes = "window={size=16x14 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf"},
    // Orders, ranks and windows.
    {TILED, "bf16[2,24,6,4]", "bf16[2,16,6,4]", "bf16[24,16,3,3]",
     .attributes = "window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01"},
    {TILED, "f32[5,16,8,4]", "f32[12,6,5,8]", "f32[3,16,12,2]",
     .attributes = "window={size=2x3 pad=0_0x0_1 rhs_reversal=1x0}, dim_labels=f10b_1oi0->1fb0"},
    {TILED, "bf16[3,19,16]", "bf16[3,61,24]", "bf16[5,24,16]",
     .attributes = "window={size=5 stride=3 pad=-1_4 rhs_dilate=2}, dim_labels=b0f_0io->b0f"},
    {TILED, "f16[1,3,4,2,8]", "f16[1,4,4,5,16]", "f16[2,3,2,16,8]",
     .attributes =
         "window={size=2x3x2 stride=1x1x2 pad=0_0x1_1x0_0}, dim_labels=b012f_012io->b012f"},
    {TILED, "bf16[3,7,7,72]", "bf16[3,7,7,48]", "bf16[1,1,48,72]",
     .attributes = "window={size=1x1}, dim_labels=b01f_01io->b01f"},
    // Input gradients, and other dilated inputs.
    {TILED, "bf16[2,9,8,16]", "bf16[2,5,4,32]", "bf16[3,3,16,32]",
     .attributes = "window={size=3x3 pad=1_1x2_1 lhs_dilate=2x2 rhs_reversal=1x1}, "
                   "dim_labels=b01f_01oi->b01f"},
    {TILED, "f32[2,8,8,16]", "f32[2,4,4,32]", "f32[1,1,16,32]",
     .attributes = "window={size=1x1 pad=0_1x0_1 lhs_dilate=2x2}, dim_labels=b01f_01oi->b01f"},
    {TILED, "bf16[1,16,13,8]", "bf16[1,8,5,4]", "bf16[16,8,5,4]",
     .attributes = "window={size=5x4 pad=5_-1x2_2 lhs_dilate=3x2}, dim_labels=bf01_oi01->bf01"},
    {TILED, "f32[1,5,6,5,8]", "f32[1,3,3,3,16]", "f32[3,3,3,16,8]",
     .attributes =
         "window={size=3x3x3 pad=1_1x2_1x1_1 lhs_dilate=2x2x2}, dim_labels=b012f_012io->b012f"},
    {TILED, "f16[2,29,16]", "f16[2,20,16]", "f16[4,16,16]",
     .attributes = "window={size=4 stride=2 pad=1_1 lhs_dilate=3}, dim_labels=b0f_0io->b0f"},
    // Weight gradients, whose depth is split.
    {TILED,
     "bf16[3,3,8,16]",
     "bf16[9,22,21,8]",
     "bf16[9,22,21,16]",
     .attributes = "window={size=22x21 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf",
     {.runs = 2}},
    {TILED, "f32[12,8,3,3]", "f32[4,8,19,19]", "f32[4,12,10,10]",
     .attributes = "window={size=10x10 pad=1_1x1_1 rhs_dilate=2x2}, dim_labels=fb01_io01->fb01"},
    {DIRECT,
     "f32[3,3,1,12]",
     "f32[5,14,15,12]",
     "f32[5,14,15,12]",
     .attributes =
         "window={size=14x15 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf, batch_group_count=12",
     {.runs = 2}},
    // Groups.
    {TILED, "bf16[2,6,5,48]", "bf16[2,6,5,24]", "bf16[3,3,8,48]",
     .attributes = SAME_3X3 ", feature_group_count=3"},
    {TILED, "bf16[3,3,8,32]", "bf16[2,6,5,16]", "bf16[2,6,5,32]",
     .attributes =
         "window={size=6x5 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf, batch_group_count=2"},
    {DIRECT, "bf16[2,9,11,24]", "bf16[2,9,11,24]", "bf16[3,3,1,24]",
     .attributes = SAME_3X3 ", feature_group_count=24"},
    {DIRECT, "f32[2,9,11,18]", "f32[2,9,11,9]", "f32[3,3,1,18]",
     .attributes = SAME_3X3 ", feature_group_count=9"},
    {DIRECT, "f16[2,16,9,9]", "f16[2,16,9,9]", "f16[16,4,3,3]",
     .attributes =
         "window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01, feature_group_count=4"},
    {DIRECT, "f32[2,14,13,16]", "f32[2,7,7,16]", "f32[7,7,1,16]",
     .attributes = "window={size=7x7 pad=4_3x3_3 lhs_dilate=2x2}, dim_labels=b01f_01io->b01f, "
                   "feature_group_count=16"},
};

static const char *text_of(const convolution_case *row) {
  return xg_arena_printf(&test_arena,
                         "ENTRY main {\n x = %s parameter(0)\n w = %s parameter(1)\n"
                         " ROOT y = %s convolution(x, w), %s\n}",
                         row->input, row->kernel, row->output, row->attributes);
}

static test_run run_on_warps(const char *text, test_options options) {
  if (!options.disabled_pass) options.disabled_pass = "hopper";
  return run_text(text, options);
}

START_TEST(convolutions_match_the_reference) {
  const convolution_case *row = &cases[_i];
  test_run run = run_on_warps(text_of(row), row->options);
  ck_assert_int_eq(count_fusions(run.module, row->family ? row->family : "loop"), 1);
}
END_TEST

#define SUM "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
#define STATISTICS(sizes, features)                            \
  " wide = f32[" sizes "] convert(y)\n square = f32[" sizes    \
  "] multiply(wide, wide)\n"                                   \
  " zero = f32[] constant(0)\n"                                \
  " sums = f32[" features                                      \
  "] reduce(wide, zero), dimensions={0,1,2}, to_apply=sum\n"   \
  " squares = f32[" features                                   \
  "] reduce(square, zero), dimensions={0,1,2}, to_apply=sum\n" \
  " roots = f32[" features "] sqrt(squares)\n ROOT all = tuple(y, sums, roots)\n}"

// Each is one kernel.
static const struct {
  const char *family, *text;
} consumers[] = {
    {TILED,
     "ENTRY main { x = bf16[2,9,7,16] parameter(0) w = bf16[3,3,16,16] parameter(1)\n"
     " b = bf16[16] parameter(2) r = bf16[3,3,16,16] reverse(w), dimensions={0,1}\n"
     " y = bf16[2,9,7,16] convolution(x, r), " SAME_3X3 "\n"
     " bias = bf16[2,9,7,16] broadcast(b), dimensions={3} z = add(y, bias) t = tanh(z)\n"
     " residual = add(t, x) ROOT both = tuple(z, residual) }"},
    {TILED,
     "ENTRY main { x = f32[3,6,6,8] parameter(0) w = f32[3,3,8,24] parameter(1)\n"
     " y = f32[3,6,6,24] convolution(x, w), " SAME_3X3 "\n"
     " a = abs(y) ROOT t = f32[3,24,6,6] transpose(a), dimensions={0,3,1,2} }"},
    {TILED,
     SUM "ENTRY main { x = bf16[5,21,23,8] parameter(0) w = bf16[3,3,8,72] parameter(1)\n"
         " y = bf16[5,21,23,72] convolution(x, w), " SAME_3X3 "\n" STATISTICS("5,21,23,72", "72")},
    {TILED, SUM "ENTRY main { x = f16[2,5,6,16] parameter(0) w = f16[3,3,8,20] parameter(1)\n"
                " y = f16[2,9,11,20] convolution(x, w), window={size=3x3 pad=1_1x1_1 "
                "lhs_dilate=2x2}, dim_labels=b01f_01io->b01f, feature_group_count=2"
                "\n" STATISTICS("2,9,11,20", "20")},
    {TILED,
     SUM "ENTRY main { x = bf16[2,5,7,256] parameter(0) w = bf16[3,3,256,16] parameter(1)\n"
         " y = bf16[2,5,7,16] convolution(x, w), " SAME_3X3 "\n" STATISTICS("2,5,7,16", "16")},
    {DIRECT,
     "ENTRY main { x = f32[2,9,11,24] parameter(0) w = f32[3,3,1,24] parameter(1)\n"
     " y = f32[2,9,11,24] convolution(x, w), " SAME_3X3 ", feature_group_count=24\n"
     " t = tanh(y) ROOT residual = add(t, x) }"},
};

START_TEST(consumers_are_fused) {
  test_run run = run_on_warps(consumers[_i].text, (test_options){.runs = 2});
  ck_assert_int_eq(count_fusions(run.module, consumers[_i].family), 1);
  ck_assert_int_eq(count_fusions(run.module, NULL), 1);
}
END_TEST

// The first has channels first, and so do its bias and the second.
START_TEST(transposes_cancel_between_convolutions) {
  test_run run = run_on_warps(
      "ENTRY main { x = bf16[2,16,6,8] parameter(0) w = bf16[16,16,3,3] parameter(1)\n"
      " b = bf16[16] parameter(2) bias = bf16[2,16,6,8] broadcast(b), dimensions={1}\n"
      " y = bf16[2,16,6,8] convolution(x, w), window={size=3x3 pad=1_1x1_1}, "
      "dim_labels=bf01_oi01->bf01\n z = add(y, bias)\n"
      " ROOT v = bf16[2,16,6,8] convolution(z, w), window={size=3x3 pad=1_1x1_1}, "
      "dim_labels=bf01_oi01->bf01 }",
      (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, TILED), 2);
  ck_assert_int_le(count_fusions(run.module, NULL), 4);  // Only the arguments are transposed.
}
END_TEST

START_TEST(a_network_is_transposed_only_at_its_ends) {
  static const char text[] = SUM
      "max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }\n"
      "ENTRY main { x = f32[2,8,9,6] parameter(0) w = f32[8,8,3,3] parameter(1)\n"
      " v = f32[8,16,3,3] parameter(2) zero = f32[] constant(0) low = f32[] constant(-inf)\n"
      " y = f32[2,8,9,6] convolution(x, w), " CHANNELS_FIRST
      "\n"
      " s = f32[8] reduce(y, zero), dimensions={0,2,3}, to_apply=sum\n"
      " m = f32[2,8,9,6] broadcast(s), dimensions={1} z = subtract(y, m)\n"
      " c = f32[2,16,9,6] concatenate(z, x), dimensions={1}\n"
      " p = f32[2,16,4,6] reduce-window(c, low), window={size=1x1x3x1 stride=1x1x2x1}, "
      "to_apply=max\n"
      " r = f32[2,16,4,6] reverse(p), dimensions={2}\n"
      " g = f32[2,16,7,6] pad(r, zero), padding=0_0x0_0x1_2x0_0\n"
      " h = f32[2,16,7,5] slice(g), slice={[0:2], [0:16], [0:7], [1:6]}\n"
      " ROOT o = f32[2,8,7,5] convolution(h, v), " CHANNELS_FIRST " }";
  test_run run = run_text(text, (test_options){.fusion = "none"});
  int transposes = 0;
  XG_EACH(step, run.module->entry) {
    transposes += step->called_count && step->called[0]->root->opcode == XG_OPCODE_TRANSPOSE;
  }
  ck_assert_int_eq(transposes, 4);  // Three arguments and the result.
}
END_TEST

static const convolution_case plain_products[] = {
    {NULL, "bf16[8,3,2,24]", "bf16[8,12,8,3]", "bf16[4,4,3,24]",
     .attributes = "window={size=4x4 stride=4x4}, dim_labels=b01f_01io->b01f"},
    {NULL,
     "f32[2,24,5,6]",
     "f32[2,16,5,6]",
     "f32[24,16,1,1]",
     .attributes = "window={size=1x1}, dim_labels=bf01_oi01->bf01",
     {.highest_precision = true}},
    {NULL, "f64[24,16,1,1]", "f64[2,16,5,6]", "f64[2,24,5,6]",
     .attributes = "window={size=5x6}, dim_labels=fb01_io01->fb01"},
};

START_TEST(plain_products_may_go_to_the_library) {
  test_options options = plain_products[_i].options;
  options.keeps_cublas = true;
  options.disabled_pass = "thin-products";
  test_run run = run_text(text_of(&plain_products[_i]), options);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_GEMM), 1);
}
END_TEST

// Of the 3 x 3 taps, the four phases meet 4, 2, 2 and 1.
START_TEST(a_strided_gradient_multiplies_no_zeros) {
  static const convolution_case row = {
      TILED, "bf16[2,16,16,128]", "bf16[2,8,8,32]", "bf16[3,3,128,32]",
      .attributes = "window={size=3x3 pad=2_1x2_1 lhs_dilate=2x2}, dim_labels=b01f_01oi->b01f"};
  test_run run = run_on_warps(text_of(&row), row.options);
  if (run.work.launches) ck_assert_int_eq(run.work.tensor_operations, 2L * 128 * 128 * 32 * 9);
}
END_TEST

static const convolution_case tuned_cases[] = {
    {TILED, "bf16[2,12,11,72]", "bf16[2,12,11,16]", "bf16[3,3,16,72]", .attributes = SAME_3X3},
    {TILED, "f32[3,3,24,40]", "f32[2,12,11,24]", "f32[2,12,11,40]",
     .attributes = "window={size=12x11 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf"},
};

// On a device of two multiprocessors, large tiles are worth offering for a small problem.
START_TEST(every_offered_tiling_is_right_and_free_of_conflicts) {
  for (int multiprocessors = 2; multiprocessors <= 128; multiprocessors *= 64) {
    xg_tuning tuning = {.arena = &test_arena};
    xg_compiler_options compiler = {0};
    XG_ASSERT_OK(xg_target_describe(80, &compiler.target));
    compiler.target.multiprocessors = multiprocessors;
    compiler.target.tuning = &tuning;
    test_options options = {.architecture = 80, .compiler = &compiler};
    compile_text(text_of(&tuned_cases[_i]), options, XG_STAGE_PLAN);
    ck_assert_int_eq(tuning.choices.count, 1);
    xg_choice *choice = tuning.choices.items[0];
    for (choice->chosen = 0; choice->chosen < choice->count; choice->chosen++)
      ck_assert_int_eq(run_text(text_of(&tuned_cases[_i]), options).work.bank_conflicts, 0);
  }
}
END_TEST

XG_TEST_SUITE(convolution, tests) {
  tcase_add_loop_test(tests, convolutions_match_the_reference, 0, XG_LENGTH(cases));
  tcase_add_loop_test(tests, consumers_are_fused, 0, XG_LENGTH(consumers));
  tcase_add_test(tests, transposes_cancel_between_convolutions);
  tcase_add_test(tests, a_network_is_transposed_only_at_its_ends);
  tcase_add_loop_test(tests, plain_products_may_go_to_the_library, 0, XG_LENGTH(plain_products));
  tcase_add_test(tests, a_strided_gradient_multiplies_no_zeros);
  tcase_add_loop_test(tests, every_offered_tiling_is_right_and_free_of_conflicts, 0,
                      XG_LENGTH(tuned_cases));
}
