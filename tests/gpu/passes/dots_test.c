// Every case runs against the reference, and says which work it should take.
#include "support/run.h"

#define XY(left, right) "x = " left " parameter(0)  y = " right " parameter(1)\n"
#define OVER(left, right) ", lhs_contracting_dims={" left "}, rhs_contracting_dims={" right "}\n"
#define BATCH(left, right) ", lhs_batch_dims={" left "}, rhs_batch_dims={" right "}"
#define PLAIN OVER("1", "0")

// Passes that prefer kernels for small products would hide what is tested here.
static test_run run_product(const char *text, int architecture) {
  return run_text(text, (test_options){.architecture = architecture, .fusion = "none"});
}

static const xg_plan_gemm *only_gemm(const xg_plan *plan) {
  ck_assert_int_eq(count_steps(&plan->main, XG_STEP_GEMM), 1);
  const xg_step *step = plan->main.steps;
  while (step->kind != XG_STEP_GEMM) step++;
  return &step->gemm;
}

static const struct {
  const char *text;
  int transposes;
} layouts[] = {
    {XY("f32[33,35]", "f32[35,37]") "z = dot(x, y)" OVER("1", "0"), 0},
    {XY("f32[35,33]", "f32[35,37]") "z = dot(x, y)" OVER("0", "0"), 0},
    {XY("f32[33,35]", "f32[37,35]") "z = dot(x, y)" OVER("1", "1"), 0},
    {XY("f32[35,33]", "f32[37,35]") "z = dot(x, y)" OVER("0", "1"), 0},
    {XY("f32[35]", "f32[35,37]") "z = dot(x, y)" OVER("0", "0"), 0},
    {XY("f32[33,35]", "f32[35]") "z = dot(x, y)" OVER("1", "0"), 0},
    {XY("f32[5,7,35]", "f32[35,4,9]") "z = dot(x, y)" OVER("2", "0"), 0},
    {XY("f32[33,5,7]", "f32[5,7,37]") "z = dot(x, y)" OVER("2,1", "1,0"), 0},
    {XY("f32[33,5,7]", "f32[7,5,37]") "z = dot(x, y)" OVER("1,2", "1,0"), 1},
    {XY("f32[5,35,7]", "f32[35,37]") "z = dot(x, y)" OVER("1", "0"), 1},
    {XY("f32[3,33,35]", "f32[3,35,37]") "z = dot(x, y)" BATCH("0", "0") OVER("2", "1"), 0},
    {XY("f32[33,3,35]", "f32[37,3,35]") "z = dot(x, y)" BATCH("1", "1") OVER("2", "2"), 0},
    {XY("f32[33,35,3]", "f32[3,35,37]") "z = dot(x, y)" BATCH("2", "0") OVER("1", "1"), 1},
    {XY("f32[2,33,3,35]", "f32[2,3,35,37]") "z = dot(x, y)" BATCH("0,2", "0,1") OVER("3", "2"), 1},
    {XY("f32[33,35]", "f32[35,37]") "z = dot(x, y)" PLAIN "t = transpose(z), dimensions={1,0}", 0},
    {XY("f32[3,33,35]", "f32[3,35,37]") "z = dot(x, y)" BATCH("0", "0")
         OVER("2", "1") "t = transpose(z), dimensions={1,0,2}",
     0},
    {XY("f32[3,33,35]", "f32[3,35,37]") "z = dot(x, y)" BATCH("0", "0")
         OVER("2", "1") "t = transpose(z), dimensions={2,0,1}",
     0},
    {XY("f32[3,33,35]", "f32[3,35,37]") "z = dot(x, y)" BATCH("0", "0")
         OVER("2", "1") "t = transpose(z), dimensions={1,2,0}",
     1},
    {XY("f32[5,7,35]", "f32[35,37]") "w = transpose(x), dimensions={1,0,2}  z = dot(w, y)" OVER(
         "2", "0") "t = transpose(z), dimensions={1,0,2}",
     0},
    {XY("f32[33,80]", "f32[36,37]") "w = slice(x), slice={[0:33], [40:76]}  z = dot(w, y)" PLAIN,
     0},
    {XY("f32[33,80]", "f32[36,37]") "w = slice(x), slice={[0:33], [41:77]}  z = dot(w, y)" PLAIN,
     1},
    {XY("f32[33,80]", "f32[36,37]") "w = slice(x), slice={[0:33], [0:72:2]}  z = dot(w, y)" PLAIN,
     1},
};

START_TEST(strides_spare_transposes) {
  test_run run = run_product(layouts[_i].text, 90);
  only_gemm(run.plan);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_KERNEL), layouts[_i].transposes);
}
END_TEST

#define TYPED(left, right, result) \
  XY(left "[32,48]", right "[48,64]") "z = " result "[32,64] dot(x, y)" PLAIN
#define WIDENED(narrow, wide)            \
  XY(narrow "[32,48]", narrow "[48,64]") \
  "a = " wide "[32,48] convert(x)  b = " wide "[48,64] convert(y)  z = dot(a, b)" PLAIN

static const struct {
  const char *text;
  int architecture;
  xg_type operands, result;
} types[] = {
    {TYPED("f16", "f16", "f16"), 90, XG_F16, XG_F16},
    {TYPED("bf16", "bf16", "f32"), 90, XG_BF16, XG_F32},
    {TYPED("bf16", "bf16", "bf16"), 75, XG_F32, XG_F32},
    {TYPED("bf16", "f16", "f32"), 90, XG_F32, XG_F32},
    {TYPED("bf16", "s8", "bf16"), 90, XG_BF16, XG_BF16},
    {TYPED("f32", "f32", "bf16"), 90, XG_F32, XG_F32},
    {TYPED("f32", "f32", "f64"), 90, XG_F64, XG_F64},
    {TYPED("c64", "c64", "c64"), 90, XG_C64, XG_C64},
    {TYPED("c128", "c128", "c128"), 90, XG_C128, XG_C128},
    {TYPED("s8", "s8", "s32"), 90, XG_S8, XG_S32},
    {TYPED("s8", "s4", "s8"), 90, XG_S8, XG_S32},
    {XY("s8[33,35]", "s8[35,37]") "z = s32[33,37] dot(x, y)" PLAIN, 90, XG_S8, XG_S32},
    {TYPED("f8e4m3fn", "f8e4m3fn", "bf16"), 90, XG_F8E4M3FN, XG_BF16},
    {TYPED("f8e4m3fn", "f8e4m3fn", "bf16"), 80, XG_BF16, XG_BF16},
    {TYPED("f8e5m2", "f8e5m2", "f32"), 90, XG_BF16, XG_F32},
    {WIDENED("f16", "f32"), 90, XG_F16, XG_F32},
    {WIDENED("s8", "s32"), 90, XG_S8, XG_S32},
    {WIDENED("s16", "f32"), 90, XG_F32, XG_F32},
    {WIDENED("f32", "bf16"), 90, XG_BF16, XG_BF16},
    {WIDENED("bf16", "f32") "n = bf16[32,64] convert(z)", 90, XG_BF16, XG_BF16},
    {WIDENED("bf16", "f32") "n = f16[32,64] convert(z)", 90, XG_BF16, XG_F32},
};

START_TEST(types_are_the_narrowest_exact_ones) {
  const xg_plan_gemm *gemm = only_gemm(run_product(types[_i].text, types[_i].architecture).plan);
  ck_assert_str_eq(xg_type_name(gemm->b.type), xg_type_name(types[_i].operands));
  ck_assert_str_eq(xg_type_name(gemm->d.type), xg_type_name(types[_i].result));
}
END_TEST

static const char *const reductions[] = {
    TYPED("s32", "s32", "s32"),
    TYPED("u8", "u8", "s32"),
    TYPED("s8", "s8", "s64"),
    TYPED("pred", "pred", "pred"),
    XY("s32[2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,3,4]",
       "s32[4,2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,5]") "z = dot(x, y)" OVER("16", "0"),
    XY("s32[5,3,4,2]", "s32[2,7,4,3,6]") "z = dot(x, y)" BATCH("1", "3") OVER("3,2", "0,2"),
    XY("bf16[300]", "bf16[300]") "z = dot(x, y)" OVER("0", "0"),
    XY("c64[4,9]", "c64[4,9]") "z = dot(x, y)" BATCH("0", "0") OVER("1", "1"),
    XY("f32[33]", "f32[37]") "z = dot(x, y)" OVER("", ""),
    XY("f32[33,1]", "f32[1,37]") "z = dot(x, y)" PLAIN,
};

START_TEST(other_dots_are_kernels) {
  ck_assert_int_eq(
      count_steps(&run_text(reductions[_i], (test_options){0}).plan->main, XG_STEP_GEMM), 0);
}
END_TEST

START_TEST(tf32_needs_permission) {
  const char *plain = TYPED("f32", "f32", "f32");
  const char *highest = TYPED("f32", "f32", "f32") ", operand_precision={highest,highest}";
  ck_assert(only_gemm(run_product(plain, 90).plan)->allow_tf32);
  ck_assert(!only_gemm(run_product(highest, 90).plan)->allow_tf32);
  test_options options = {.fusion = "none", .highest_precision = true};
  ck_assert(!only_gemm(run_text(plain, options).plan)->allow_tf32);
}
END_TEST

#define LAYER(type)                                                                      \
  XY(type "[32,48]", type "[48,64]")                                                     \
  "b = " type "[64] parameter(2)  c = " type "[32,64] parameter(3)  z = dot(x, y)" PLAIN \
  "bias = " type "[32,64] broadcast(b), dimensions={1}\n"
#define SPLAT(name, type, value)                                                        \
  name "_ = " type "[] constant(" value ")  " name " = " type "[32,64] broadcast(" name \
       "_), dimensions={}\n"
#define GELU(type, cubic) \
  LAYER(type) SPLAT("k", type, cubic) SPLAT("root", type, "0.797884583") SPLAT("one", type, "1") \
  SPLAT("half", type, "0.5") "h = add(z, bias)\n"                                            \
  "t = tanh(multiply(root, add(h, multiply(k, multiply(multiply(h, h), h)))))\n"              \
  "g = multiply(h, multiply(half, add(one, t)))\n"

static const struct {
  const char *text;
  double alpha, beta;
  xg_activation activation;
  bool is_whole;  // No kernel is left.
} epilogues[] = {
    {LAYER("f32") "r = add(z, bias)", 1, 0, XG_ACTIVATION_NONE, true},
    {LAYER("f16") "r = add(c, add(bias, z))", 1, 1, XG_ACTIVATION_NONE, true},
    {LAYER("f32") "r = subtract(z, c)", 1, -1, XG_ACTIVATION_NONE, true},
    {LAYER("f32") SPLAT("k", "f32", "0.25") "r = subtract(c, multiply(z, k))", -0.25, 1,
     XG_ACTIVATION_NONE, true},
    {LAYER("f32") SPLAT("k", "f32", "3") "r = add(z, multiply(c, k))", 1, 3, XG_ACTIVATION_NONE,
     true},
    {GELU("bf16", "0.044715"), 1, 0, XG_ACTIVATION_GELU, true},
    {GELU("bf16", "0.05"), 1, 0, XG_ACTIVATION_NONE, false},
    {GELU("f32", "0.044715"), 1, 0, XG_ACTIVATION_NONE, false},
    {GELU("bf16", "0.044715") "ROOT r = tuple(g, t)", 1, 0, XG_ACTIVATION_NONE, false},
    {LAYER("f32") SPLAT("k", "f32", "0") "r = multiply(z, k)", 1, 0, XG_ACTIVATION_NONE, false},
    {LAYER("f32") SPLAT("k", "f32", "0") "r = maximum(z, k)", 1, 0, XG_ACTIVATION_NONE, false},
    {LAYER("f32") "r = subtract(c, add(z, bias))", 1, 0, XG_ACTIVATION_NONE, false},
    {LAYER("f32") "r = add(z, sine(c))", 1, 0, XG_ACTIVATION_NONE, false},
    {LAYER("f32") "ROOT r = tuple(z, add(z, c))", 1, 0, XG_ACTIVATION_NONE, false},
    {XY("f32[32,48]",
        "f32[48,32]") "b = f32[32] parameter(2)  z = dot(x, y)" PLAIN
                      "rows = f32[32,32] broadcast(b), dimensions={0}  r = add(z, rows)",
     1, 0, XG_ACTIVATION_NONE, false},
};

START_TEST(epilogues_fold_where_they_are_exact_and_pay) {
  const xg_plan *plan = run_product(epilogues[_i].text, 90).plan;
  const xg_plan_gemm *gemm = only_gemm(plan);
  ck_assert_int_eq(count_steps(&plan->main, XG_STEP_KERNEL) == 0, epilogues[_i].is_whole);
  ck_assert_double_eq(gemm->alpha, epilogues[_i].alpha);
  ck_assert_double_eq(gemm->beta, epilogues[_i].beta);
  ck_assert_int_eq(gemm->activation, epilogues[_i].activation);
}
END_TEST

#define SCALED(name, source, shape, number)                                                  \
  name "_ = bf16[] parameter(" number ")  " name " = multiply(bf16" shape " convert(" source \
       "), bf16" shape " broadcast(" name "_), dimensions={})\n"

START_TEST(scales_of_fp8_operands_move_to_the_result) {
  const char *text = XY("f8e4m3fn[32,48]", "f8e5m2[48,64]") SCALED("a", "x", "[32,48]", "2")
      SCALED("b", "y", "[48,64]", "3") "z = dot(a, b)" PLAIN;
  ck_assert_int_eq(only_gemm(run_product(text, 90).plan)->b.type, XG_F8E4M3FN);
  ck_assert_int_eq(only_gemm(run_product(text, 80).plan)->b.type, XG_BF16);
}
END_TEST

static const struct {
  const char *text;
  int64_t m, n, k;
} alignments[] = {
    {XY("bf16[4096,768]", "bf16[5001,768]") "z = dot(x, y)" OVER("1", "1"), 5008, 4096, 768},
    {XY("f32[4096,5001]", "f32[5001,2048]") "z = dot(x, y)" PLAIN, 2048, 4096, 5004},
    {XY("bf16[4097,768]", "bf16[768,4096]") "z = dot(x, y)" PLAIN, 4096, 4097, 768},
    {XY("bf16[100,75]", "bf16[75,101]") "z = dot(x, y)" PLAIN, 101, 100, 75},
    {XY("f64[4096,5001]", "f64[5001,2048]") "z = dot(x, y)" PLAIN, 2048, 4096, 5001},
};

START_TEST(large_products_are_padded_for_tensor_cores) {
  const xg_plan_gemm *gemm = only_gemm(
      compile_text(alignments[_i].text, (test_options){.keeps_cublas = true}, XG_STAGE_PLAN).plan);
  ck_assert_int_eq(gemm->m, alignments[_i].m);
  ck_assert_int_eq(gemm->n, alignments[_i].n);
  ck_assert_int_eq(gemm->k, alignments[_i].k);
}
END_TEST

// Slow tensor cores make padding pay at a size that the reference can check. The rows of the result
// are reduced and gathered from, as a loss does with its logits.
START_TEST(padding_changes_no_result) {
  const char *text =
      "add { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }\nENTRY e {\n" XY(
          "f32[36,19]",
          "f32[19,2051]") "i = s32[5,1] parameter(2)  z = dot(x, y)" PLAIN
                          "s = reduce(z, f32[] constant(0)), dimensions={1}, to_apply=add\n"
                          "d = subtract(z, f32[36,2051] broadcast(s), dimensions={0})\n"
                          "v = reduce(abs(d), f32[] constant(0)), dimensions={1}, to_apply=add\n"
                          "far = multiply(i, s32[5,1] broadcast(s32[] constant(1000)), "
                          "dimensions={})\n"
                          "g = f32[36,5] gather(negate(z), far), offset_dims={0}, "
                          "collapsed_slice_dims={1}, "
                          "start_index_map={1}, index_vector_dim=1, slice_sizes={36,1}\nr = "
                          "tuple(v, g) }";
  xg_compiler_options options = {
      .passes = {.disabled = (const char *[]){"tiled-products"}, .disabled_count = 1}};
  XG_ASSERT_OK(xg_target_describe(90, &options.target));
  xg_cost_table costs = *options.target.costs;
  costs.tensor_operations_per_second = 1e9;
  options.target.costs = &costs;
  const xg_plan_gemm *gemm = only_gemm(run_text(text, (test_options){.compiler = &options}).plan);
  ck_assert_int_eq(gemm->m, 2052);
  ck_assert_int_eq(gemm->k, 20);
}
END_TEST

XG_TEST_SUITE(dots, cases) {
  tcase_add_loop_test(cases, strides_spare_transposes, 0, XG_LENGTH(layouts));
  tcase_add_loop_test(cases, types_are_the_narrowest_exact_ones, 0, XG_LENGTH(types));
  tcase_add_loop_test(cases, other_dots_are_kernels, 0, XG_LENGTH(reductions));
  tcase_add_test(cases, scales_of_fp8_operands_move_to_the_result);
  tcase_add_loop_test(cases, large_products_are_padded_for_tensor_cores, 0, XG_LENGTH(alignments));
  tcase_add_test(cases, padding_changes_no_result);
  tcase_add_test(cases, tf32_needs_permission);
  tcase_add_loop_test(cases, epilogues_fold_where_they_are_exact_and_pay, 0, XG_LENGTH(epilogues));
}
