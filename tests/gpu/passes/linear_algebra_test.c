// Who computes a factorization: a thread, a block, cuSOLVER, the host or a loop. Results are
// compared with the reference, and factorizations_test.c multiplies them back.
#include <math.h>

#include "core/literal/element.h"
#include "support/run.h"

#define SOLVE                                                                                   \
  "a = f32[300,3,3] parameter(0) b = f32[300,3,3] parameter(1) "                                \
  "lu = (f32[300,3,3], s32[300,3], s32[300]) custom-call(negate(a)), "                          \
  "custom_call_target=\"cusolver_getrf_ffi\" "                                                  \
  "packed = get-tuple-element(lu), index=0 pivots = get-tuple-element(lu), index=1 "            \
  "order = s32[300,3] custom-call(subtract(pivots, s32[300,3] broadcast(s32[] constant(1)))), " \
  "custom_call_target=\"cu_lu_pivots_to_permutation\" "                                         \
  "c = f32[300,3,3] gather(b, order), offset_dims={2}, collapsed_slice_dims={1}, "              \
  "start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, "           \
  "index_vector_dim=2, slice_sizes={1,1,3} "                                                    \
  "y = triangular-solve(packed, c), left_side=true, lower=true, unit_diagonal=true "            \
  "x = triangular-solve(packed, y), left_side=true r = abs(x)"

START_TEST(small_systems_are_solved_in_one_kernel) {
  test_run run = run_text(SOLVE, (test_options){0});
  ck_assert_int_eq(run.plan->main.step_count, 1);
  ck_assert_int_eq(count_fusions(run.module, "stack"), 1);
  run = run_text(SOLVE, (test_options){.disabled_pass = "small-matrices"});
  ck_assert_int_eq(count_fusions(run.module, "block_matrix"), 3);
}
END_TEST

static const struct {
  const char *shape, *attributes, *disabled_pass;
  int heroes, calls;
} choleskys[] = {
    {"f32[2,5,8,8]", "lower=true", NULL, 0, 0},
    {"c64[3,3]", "lower=false", NULL, 0, 0},
    {"bf16[7,2,2]", "lower=true", NULL, 0, 0},
    {"f32[267,9,9]", "lower=true", NULL, 1, 0},  // The last block is not full.
    {"f64[36,36]", "lower=false", NULL, 1, 0},
    {"bf16[12,12]", "lower=true", NULL, 1, 0},
    {"f64[33,33]", "lower=false", "block-matrices", 0, 1},
    {"c64[3,33,33]", "lower=true", NULL, 0, 3},
    {"c64[33,33]", "lower=true", "cusolver", 0, 0},
};

START_TEST(cholesky_matches_the_reference) {
  const char *text = xg_arena_printf(&test_arena, "a = %s parameter(0) r = cholesky(a), %s",
                                     choleskys[_i].shape, choleskys[_i].attributes);
  test_run run =
      run_text(text, (test_options){.disabled_pass = choleskys[_i].disabled_pass, .runs = 2});
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_CUSOLVER), choleskys[_i].calls);
  ck_assert_int_eq(count_fusions(run.module, "block_matrix"), choleskys[_i].heroes);
}
END_TEST

START_TEST(stacks_of_several_shapes_share_a_kernel) {
  test_run run = run_text(
      "a = f32[10,6,5] parameter(0) lu = (f32[10,6,5], s32[10,5], s32[10]) custom-call(a), "
      "custom_call_target=\"cusolver_getrf_ffi\" packed = get-tuple-element(lu), index=0 "
      "pivots = get-tuple-element(lu), index=1 r = tuple(pivots, packed)",
      (test_options){0});
  ck_assert_int_eq(count_fusions(run.module, "stack"), 1);
}
END_TEST

START_TEST(a_batch_takes_several_streams) {
  test_run run = compile_text("a = f32[3,2048,2048] parameter(0) r = cholesky(a), lower=true",
                              (test_options){0}, XG_STAGE_PTX);
  unsigned streams = 0;
  for (int i = 0; i < run.plan->main.step_count; i++)
    if (run.plan->main.steps[i].kind == XG_STEP_CUSOLVER)
      streams |= 1U << run.plan->main.steps[i].stream;
  ck_assert_int_eq(__builtin_popcount(streams), 3);
}
END_TEST

// Each takes two matrices of order N, and gives an array for each.
static const struct {
  int order;
  double poison;
  const char *call;
} failures[] = {
    {3, -1, "r = cholesky(a), lower=true"},
    {9, -1, "r = cholesky(a), lower=false"},
    {33, -1, "r = cholesky(a), lower=true"},
    {33, NAN, "r = cholesky(a), lower=true"},
    {3, NAN, "r = (f32[2,3,3], f32[2,3]) custom-call(a), custom_call_target=\"Eigh\""},
    {65, INFINITY, "r = (f32[2,65,65], f32[2,65]) custom-call(a), custom_call_target=\"Eigh\""},
    {3, INFINITY,
     "s = (f32[2,3,3], f32[2,3], f32[2,3,3], f32[2,3,3], s32[2]) custom-call(a), "
     "custom_call_target=\"cusolver_gesvd_ffi\" r = get-tuple-element(s), index=3"},
};

START_TEST(only_the_matrix_that_fails_gives_nans) {
  int order = failures[_i].order;
  const char *text = xg_arena_printf(&test_arena, "a = f32[2,%d,%d] parameter(0) %s", order, order,
                                     failures[_i].call);
  xg_literal_vector arguments = random_arguments(parse_text(text), 0);
  xg_literal_set_double(arguments.items, order + 1, failures[_i].poison);
  test_options options = {.arguments = arguments,
                          .disabled_pass = order > 32 ? "block-matrices" : NULL};
  xg_literal result = run_text(text, options).results.items[0];
  for (int64_t i = 0, count = xg_element_count(result.shape); i < count; i++)
    ck_assert((isnan(xg_literal_get_double(&result, i)) != 0) == (i < count / 2));
}
END_TEST

START_TEST(vectors_that_nothing_reads_are_not_found) {
  test_run run = run_text(
      "a = f64[66,66] parameter(0) e = (f64[66,66], f64[66]) custom-call(a), "
      "custom_call_target=\"Eigh\" r = get-tuple-element(e), index=1",
      (test_options){0});
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_CUSOLVER), 1);
  for (int i = 0; i < run.plan->main.step_count; i++)
    if (run.plan->main.steps[i].kind == XG_STEP_CUSOLVER)
      ck_assert(!run.plan->main.steps[i].cusolver.has_vectors);
}
END_TEST

#define EIG(operand)                                                       \
  "e = (f32[4,4], c64[4], f32[4,4], f32[4,4], s32[]) custom-call(" operand \
  "), "                                                                    \
  "custom_call_target=\"cusolver_geev_ffi\", backend_config={left = false, right = true} "

START_TEST(the_host_factors_within_a_loop) {
  test_run run = run_text(
      "body { s = (s32[], f32[4,4]) parameter(0) i = get-tuple-element(s), index=0 "
      "a = get-tuple-element(s), index=1 " EIG("a") "v = get-tuple-element(e), index=3 "
      "r = tuple(add(i, s32[] constant(1)), add(a, abs(v))) }\n"
      "test { s = (s32[], f32[4,4]) parameter(0) i = get-tuple-element(s), index=0 "
      "r = compare(i, s32[] constant(2)), direction=LT }\n"
      "ENTRY e { a = f32[4,4] parameter(0) r = while(tuple(s32[] constant(0), a)), "
      "condition=test, body=body }",
      (test_options){.runs = 2});
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_LAPACK), 1);
}
END_TEST

// The diagonal rises from 1e-12 to 1, and the rest is too small to move any eigenvalue.
START_TEST(small_eigenvalues_survive_beside_large_ones) {
  test_run run = run_text(
      "i = f32[41,41] iota(), iota_dimension=0 j = f32[41,41] iota(), iota_dimension=1 "
      "powers = multiply(subtract(i, f32[41,41] broadcast(f32[] constant(40))), "
      "f32[41,41] broadcast(f32[] constant(0.3))) "
      "diagonal = power(f32[41,41] broadcast(f32[] constant(10)), powers) "
      "rest = multiply(sine(multiply(add(i, j), add(i, j))), "
      "f32[41,41] broadcast(f32[] constant(1e-17))) "
      "on = compare(i, j), direction=EQ a = select(on, diagonal, rest) "
      "e = (f32[41,41], f32[41]) custom-call(a), custom_call_target=\"Eigh\" "
      "r = get-tuple-element(e), index=1",
      (test_options){0});
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_CUSOLVER), 1);
  const float *values = run.results.items[0].data;
  for (int i = 0; i < 41; i++)
    ck_assert_double_eq_tol(values[i] / pow(10, 0.3 * (i - 40)), 1, 0.01);
}
END_TEST

START_TEST(the_host_gives_a_status_for_a_nan) {
  test_run run = run_text(EIG("f32[4,4] broadcast(f32[] constant(nan))"), (test_options){0});
  ck_assert_int_eq(xg_literal_get_integer(&run.results.items[4], 0), 1);
}
END_TEST

XG_TEST_SUITE(linear_algebra, cases) {
  tcase_add_test(cases, small_systems_are_solved_in_one_kernel);
  tcase_add_loop_test(cases, cholesky_matches_the_reference, 0, XG_LENGTH(choleskys));
  tcase_add_test(cases, stacks_of_several_shapes_share_a_kernel);
  tcase_add_test(cases, a_batch_takes_several_streams);
  tcase_add_loop_test(cases, only_the_matrix_that_fails_gives_nans, 0, XG_LENGTH(failures));
  tcase_add_test(cases, vectors_that_nothing_reads_are_not_found);
  tcase_add_test(cases, small_eigenvalues_survive_beside_large_ones);
  tcase_add_test(cases, the_host_factors_within_a_loop);
  tcase_add_test(cases, the_host_gives_a_status_for_a_nan);
}
