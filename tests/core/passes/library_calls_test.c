// Each of XLA:GPU's custom calls, against the plain HLO that it stands for.
#include "core/passes/outline.h"
#include "core/passes/pass.h"

#define MATRICES                                                                              \
  "a = f32[3,4] parameter(0) b = f32[4,5] parameter(1) c = f32[3,5] parameter(2) v = f32[5] " \
  "parameter(3) "                                                                             \
  "product = f32[3,5] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0} "
#define GEMM(target, settings)                                                            \
  ", custom_call_target=\"__cublas$" target                                               \
  "\", backend_config={\"gemm_backend_config\":{" settings                                \
  ",\"dot_dimension_numbers\":{\"lhs_contracting_dimensions\":[\"1\"],\"rhs_contracting_" \
  "dimensions\":[\"0\"]}}} "
#define FIRST " r = get-tuple-element(call), index=0"
#define SECOND " r = get-tuple-element(call), index=1"
#define FILL(name, shape, value) \
#name " = f32[" shape "] broadcast(f32[] constant(" #value ")), dimensions={} "
#define ORDER(direction)                                                                    \
  "order { a = f32[] parameter(0) b = f32[] parameter(1) i = s32[] parameter(2) j = s32[] " \
  "parameter(3) "                                                                           \
  "ROOT r = compare(a, b), direction=" #direction                                           \
  " } ENTRY e { x = f32[2,9] parameter(0) n = s32[2,9] parameter(1) "

static const struct {
  const char *start, *call, *plain;
} calls[] = {
    {MATRICES, "r = f32[3,5] custom-call(a, b, c)" GEMM("gemm", "\"alpha_real\":2,\"beta\":-1"),
     "r = subtract(add(product, product), c)"},
    {MATRICES,
     "call = (f32[3,5], s8[64]) custom-call(a, b, c, v)" GEMM(
         "lt$matmul", "\"beta\":1,\"epilogue\":\"BIAS_RELU\"") FIRST,
     FILL(z, "3,5",
          0) "w = f32[3,5] broadcast(v), dimensions={1} r = maximum(add(add(product, c), w), z)"},
    {MATRICES,
     "call = (f32[3,5], f32[3,5]) custom-call(a, b)" GEMM("lt$matmul", "\"epilogue\":\"GELU_AUX\""),
     FILL(h, "3,5", 0.5) FILL(p, "3,5", 0.7978845608)
         FILL(q, "3,5", 0.0356774081) "t = tanh(multiply(product, add(p, multiply(q, "
                                      "multiply(product, product))))) r = tuple(multiply(product, "
                                      "add(h, multiply(h, t))), product)"},
    {MATRICES,
     "call = f32[3,5]{0,1} custom-call(a, b)" GEMM("gemm",
                                                   "\"beta\":0") "r = f32[5,3] bitcast(call)",
     "r = transpose(product), dimensions={1,0}"},
    {"a = f8e4m3fn[1,2] constant({{2, 3}}) b = f8e4m3fn[2,2] constant({{4, 1}, {8, -1}}) s = f32[] "
     "constant(4) ",
     "r = (f8e4m3fn[1,2], f32[]) custom-call(a, b, s, s, s)" GEMM("lt$matmul$f8",
                                                                  "\"damax_output\":true"),
     "r = tuple(f8e4m3fn[1,2] constant({{448, -64}}), f32[] constant(512))"},
    {"a = f32[2,2] constant({{2, 9}, {1, 4}}) b = f32[2,3] parameter(0) ",
     "call = (f32[2,3], s8[0]) custom-call(a, b), custom_call_target=\"__cublas$triangularSolve\", "
     "backend_config={\"left_side\":true,\"lower\":true,\"unit_diagonal\":false,\"transpose_a\":"
     "\"TRANSPOSE\"}" FIRST,
     "r = f32[2,3] triangular-solve(a, b), left_side=true, lower=true, transpose_a=TRANSPOSE"},
    {"a = f32[2,2] constant({{4, 2}, {2, 9}}) ",
     "call = (f32[2,2], f32[8], s32[]) custom-call(a), custom_call_target=\"__cusolver$cholesky\", "
     "backend_config={\"lower\":true}" FIRST,
     "r = f32[2,2] cholesky(a), lower=true"},
    {"a = f32[2,2] constant({{4, 2}, {2, 9}}) b = f32[3,2] parameter(0) ",
     "call = (f32[2,2], s32[]) custom-call(a), custom_call_target=\"lapack_spotrf_ffi\", "
     "backend_config={uplo = 85 : ui8} u = get-tuple-element(call), index=0 "
     "r = f32[3,2] custom-call(u, b), custom_call_target=\"lapack_strsm_ffi\", "
     "backend_config={diag = 78 : ui8, side = 82 : ui8, trans_x = 84 : ui8, uplo = 85 : ui8}",
     "u = f32[2,2] cholesky(a) r = f32[3,2] triangular-solve(u, b), transpose_a=TRANSPOSE"},
    {"a = f8e4m3fn[1,1,4] constant({{{1, 2, 3, 4}}}) s = f8e8m0fnu[1,1,2] constant({{{0.5, 4}}}) ",
     "r = f32[1,1,1] custom-call(a, a, s, s), custom_call_target=\"__op$block_scaled_dot\"",
     "r = f32[1,1,1] constant({{{401.25}}})"},
    {"x = f32[1,5,2] parameter(0) w = f32[3,2,2] parameter(1) b = f32[3] parameter(2) s = "
     "f32[1,4,3] parameter(3) ",
     "call = (f32[1,4,3], u8[0]) custom-call(x, w, b, s), window={size=2}, "
     "dim_labels=b0f_o0i->b0f, "
     "custom_call_target=\"__cudnn$convBiasActivationForward\", "
     "backend_config={\"cudnn_conv_backend_config\":"
     "{\"activation_mode\":\"kTanh\",\"conv_result_scale\":1,\"side_input_scale\":-1}}" FIRST,
     "y = f32[1,4,3] convolution(x, w), window={size=2}, dim_labels=b0f_o0i->b0f "
     "c = f32[1,4,3] broadcast(b), dimensions={2} r = tanh(subtract(add(y, c), s))"},
    {ORDER(GT),
     "call = (f32[2,9], s32[2,9], u8[4]) custom-call(x, n), "
     "custom_call_target=\"__cub$DeviceRadixSort\", backend_config={\"descending\":true}" SECOND
     "}",
     "call = sort(x, n), dimensions={1}, is_stable=true, to_apply=order" SECOND "}"},
    {ORDER(LT),
     "call = (f32[2,2], s32[2,2]) custom-call(x, n, f32[] constant(inf), s32[] constant(-1)), "
     "custom_call_target=\"ApproxTopK\", "
     "called_computations={order}, backend_config=\"{reduction_dim = 1 : i64, top_k = 2 : "
     "i64}\"" SECOND "}",
     "call = sort(x, n), dimensions={1}, is_stable=true, to_apply=order" SECOND
     " s = slice(r), slice={[0:2], [0:2]} }"},
    {"x = f32[2,9] parameter(0) ",
     "r = (f32[2,3], s32[2,3]) custom-call(x), custom_call_target=\"__gpu$TopK\"",
     "r = (f32[2,3], s32[2,3]) topk(x), k=3, largest=true"},
    {"x = f32[2] parameter(0) ", "r = f32[2] custom-call(x), custom_call_target=\"Sharding\"",
     "r = copy(x)"},
};

START_TEST(calls_mean_their_plain_form) {
  const char *text = xg_arena_printf(&test_arena, "%s%s", calls[_i].start, calls[_i].call);
  const xg_module *plain =
      parse_text(xg_arena_printf(&test_arena, "%s%s", calls[_i].start, calls[_i].plain));
  xg_literal_vector arguments = random_arguments(plain, 1);
  assert_results_agree(evaluate_module(optimize_and_check(text, false), arguments),
                       evaluate_module(plain, arguments), 0, text);
}
END_TEST

static const struct {
  const char *input, *kernel, *output, *attributes;
} convolutions[] = {
    {"2,9,4", "6,3,4", "2,9,6", "window={size=3 pad=1_1}"},
    {"2,10,4", "6,3,4", "2,4,6", "window={size=3 stride=2}"},
    {"2,10,4", "6,3,4", "2,4,6", "window={size=3 stride=3 pad=2_2 rhs_dilate=2}"},
    {"2,9,4", "6,2,2", "2,4,6", "window={size=2 stride=2}, feature_group_count=2"},
    {"2,9,4", "6,3,4", "2,7,6", "window={size=3 rhs_reversal=1}"},
};

static double inner_product(xg_literal left, xg_literal right) {
  double sum = 0;
  for (int64_t i = 0; i < xg_element_count(left.shape); i++)
    sum += xg_literal_get_double(&left, i) * xg_literal_get_double(&right, i);
  return sum;
}

// A convolution is linear in each operand, so <conv(x, w), g> = <x, dx> = <w, dw>.
START_TEST(convolution_gradients_are_adjoints) {
  const char *input = convolutions[_i].input, *kernel = convolutions[_i].kernel,
             *output = convolutions[_i].output;
  const char *attributes =
      xg_arena_printf(&test_arena, "%s, dim_labels=b0f_o0i->b0f", convolutions[_i].attributes);
  const xg_module *module = parse_text(xg_arena_printf(
      &test_arena,
      "x = f64[%s] parameter(0) w = f64[%s] parameter(1) g = f64[%s] parameter(2) y = f64[%s] "
      "convolution(x, w), %s "
      "dx = f64[%s] custom-call(g, w), %s, custom_call_target=\"__cudnn$convBackwardInput\" "
      "dw = f64[%s] custom-call(x, g), %s, custom_call_target=\"__cudnn$convBackwardFilter\" r = "
      "tuple(dx, dw, y)",
      input, kernel, output, output, attributes, input, attributes, kernel, attributes));
  xg_literal_vector arguments = random_arguments(module, 1),
                    results = evaluate_module(module, arguments);
  for (int i = 0; i < 2; i++)
    ck_assert_double_eq_tol(inner_product(arguments.items[i], results.items[i]),
                            inner_product(arguments.items[2], results.items[2]), 1e-9);
}
END_TEST

#define SQUARE "s = slice(a), slice={[0:3], [0:3]} "

static const struct {
  const char *call, *message;
} refusals[] = {
    {"r = f32[3,5] custom-call(a)" GEMM("gemm", "\"beta\":0"), "it has 1 operands"},
    {"r = f32[3,5] custom-call(a, b)" GEMM("gemm", "\"beta\":1"), "is missing"},
    {"r = f32[3,5] custom-call(v, b)" GEMM("gemm", "\"beta\":0"),
     "lhs_contracting_dimensions is out of range"},
    {"r = f32[3,5] custom-call(c, b)" GEMM("gemm", "\"beta\":0"), "in a library call"},
    {"r = f32[3,4] custom-call(a, b)" GEMM("gemm", "\"beta\":0"),
     "does not have the result's shape"},
    {"r = f32[3,5] custom-call(a, b)" GEMM("lt$matmul", "\"epilogue\":\"DRELU\""),
     "the epilogue 'DRELU'"},
    {"r = f32[3,5] custom-call(a, b), custom_call_target=\"__cudnn$convForward\"", "no dim_labels"},
    {"r = f32[3,5] custom-call(a), custom_call_target=\"__cudnn$norm\"",
     "from before XLA optimized it"},
    {"r = f32[5] custom-call(v), custom_call_target=\"lapack_sgetrf_ffi\"", "too few dimensions"},
    {"r = f32[3,4] custom-call(a), custom_call_target=\"lapack_ssyevd_ffi\"", "not square"},
    {"r = f32[3,4] custom-call(a, b), custom_call_target=\"lapack_sorgqr_ffi\"",
     "must hold a vector"},
    {"r = f32[3] custom-call(a), custom_call_target=\"lapack_sgeev_ffi\"", "not square"},
    {SQUARE "r = (f32[3], f32[3]) custom-call(s), custom_call_target=\"lapack_sgeev_ffi\"",
     "result 2 should be an array"},
    {SQUARE "r = f32[3,3] custom-call(s), custom_call_target=\"lapack_sgees_ffi\", "
            "backend_config={sort = 83 : ui8}",
     "cannot sort"},
    {SQUARE "r = f32[3,3] custom-call(s), custom_call_target=\"lapack_sgehrd_ffi\", "
            "backend_config={high = 3 : i32, low = 2 : i32}",
     "the whole matrix"},
    {"r = f32[3,4] custom-call(a, v), custom_call_target=\"lapack_sgeqp3_ffi\"",
     "an integer for each column"},
    {"r = f32[3,2] custom-call(a), custom_call_target=\"SPMDFullToShardShape\"", "several devices"},
    {"r = (f32[3,9], s32[3,9]) custom-call(a), custom_call_target=\"TopK\"", "in a library call"},
};

START_TEST(refuses_malformed_calls) {
  xg_module *module = parse_text(xg_arena_printf(&test_arena, MATRICES "%s", refusals[_i].call));
  XG_ASSERT_FAILS(xg_expand_opaque_operations(module, NULL), refusals[_i].message);
}
END_TEST

START_TEST(leaves_the_hosts_own_calls) {
  xg_module *module = parse_text(
      "x = f32[2] parameter(0) y = f32[2] parameter(1) "
      "r = f32[2] custom-call((f32[2], (f32[2])) tuple(x, tuple(y))), "
      "custom_call_target=\"TopKind\"");
  XG_ASSERT_OK(xg_run_passes(module, xg_core_pipeline, NULL, NULL));
  ck_assert_str_eq(outline(module->entry), "custom-call(x, y)");
}
END_TEST

XG_TEST_SUITE(library_calls, cases) {
  tcase_add_loop_test(cases, calls_mean_their_plain_form, 0, XG_LENGTH(calls));
  tcase_add_loop_test(cases, convolution_gradients_are_adjoints, 0, XG_LENGTH(convolutions));
  tcase_add_loop_test(cases, refuses_malformed_calls, 0, XG_LENGTH(refusals));
  tcase_add_test(cases, leaves_the_hosts_own_calls);
}
