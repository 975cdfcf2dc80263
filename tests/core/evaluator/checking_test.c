#include <math.h>
#include <string.h>

#include "support/reference.h"

// Index vectors of two components reach the scatter through a reshape inside a call.
static const char scatter_format[] =
    "f { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) } "
    "g { i = s64[60] parameter(0) ROOT j = s64[30,2] reshape(i) } "
    "ENTRY main { i = s64[60] parameter(0) j = s64[30,2] call(i), to_apply=g "
    "zero = f32[] constant(0) x = f32[5,14] broadcast(zero), dimensions={} "
    "one = f32[] constant(1) u = f32[30,2] broadcast(one), dimensions={} "
    "y = f32[5,14] scatter(x, j, u), update_window_dims={1}, inserted_window_dims={0}, "
    "scatter_dims_to_operand_dims={0,1}, index_vector_dim=1, to_apply=f, %s }";

START_TEST(indices_keep_their_promises) {
  static const char *const promises[] = {"unique_indices=true", "indices_are_sorted=true",
                                         "unique_indices=true, indices_are_sorted=true"};
  const xg_module *module = parse_text(xg_arena_printf(&test_arena, scatter_format, promises[_i]));
  xg_literal_vector arguments = random_arguments(module, 1);
  const xg_literal *counts = evaluate_module(module, arguments).items;
  double total = 0, most = 0;
  for (int i = 0; i < 5 * 14; i++) {
    total += xg_literal_get_double(counts, i);
    most = fmax(most, xg_literal_get_double(counts, i));
  }
  ck_assert(total == 60);  // None was out of range.
  ck_assert((most == 1) == (strstr(promises[_i], "unique") != NULL));
  const int64_t *vectors = arguments.items[0].data;
  bool is_sorted = true;
  for (int i = 2; i < 60; i += 2)
    is_sorted &= vectors[i - 2] * 14 + vectors[i - 1] <= vectors[i] * 14 + vectors[i + 1];
  ck_assert(is_sorted == (strstr(promises[_i], "sorted") != NULL));
}
END_TEST

static const char *const partial_functions[] = {
    "x = f32[100] parameter(0) y = log(x)",
    "x = bf16[10,10] parameter(0) c = f32[10,10] convert(x) r = f32[100] reshape(c) y = rsqrt(r)",
    "x = f32[3,20,20] parameter(0) y = f32[3,20,20] cholesky(x), lower=false",
};

START_TEST(results_stay_finite) {
  const xg_literal *result = evaluate_text(partial_functions[_i], 2).items;
  bool is_finite = true;
  for (int64_t i = 0; i < xg_element_count(result->shape); i++)
    is_finite &= isfinite(xg_literal_get_double(result, i));
  ck_assert(is_finite);
}
END_TEST

START_TEST(the_seed_decides_the_values) {
  const xg_module *module = parse_text("x = f32[8] parameter(0) y = f32[8] parameter(1)");
  const xg_literal *first = random_arguments(module, 1).items;
  ck_assert_mem_eq(first[1].data, random_arguments(module, 1).items[1].data, 32);
  ck_assert_mem_ne(first[1].data, random_arguments(module, 2).items[1].data, 32);
  ck_assert_mem_ne(first[1].data, first[0].data, 32);
}
END_TEST

#define DOT                                                                 \
  "x = f32[4] parameter(0) y = f32[] dot(x, x), lhs_contracting_dims={0}, " \
  "rhs_contracting_dims={0}"
static const struct {
  const char *text;
  bool allows_tf32;
  xg_type like;
} tolerances[] = {
    {DOT, false, XG_F32},
    {DOT, true, XG_F16},
    {DOT ", operand_precision={highest,highest}", true, XG_F32},
    {"x = bf16[4] parameter(0) y = f32[4] convert(x) z = tanh(y)", false, XG_F32},
    {"x = bf16[4] parameter(0) y = f32[4] convert(tanh(x))", false, XG_BF16},
    {"x = s32[4] parameter(0) y = add(x, x)", true, XG_S32},
    {"x = f32[4] parameter(0) y = bf16[] parameter(1) z = tuple(tanh(x), tanh(y))", true, XG_F32},
    {"f { x = f32[4] parameter(0) y = bf16[] parameter(1) ROOT z = tuple(tanh(y), tanh(x)) } "
     "ENTRY main { x = f32[4] parameter(0) y = bf16[] parameter(1) "
     "c = (bf16[], f32[4]) call(x, y), to_apply=f ROOT z = f32[4] get-tuple-element(c), index=1 }",
     true, XG_F32},
};

START_TEST(tolerance_follows_the_narrowest_arithmetic) {
  const xg_module *module = parse_text(tolerances[_i].text);
  ck_assert(xg_result_tolerances(&test_arena, module, tolerances[_i].allows_tf32)[0] ==
            xg_type_tolerance(tolerances[_i].like));
}
END_TEST

XG_TEST_SUITE(checking, cases) {
  tcase_add_loop_test(cases, indices_keep_their_promises, 0, 3);
  tcase_add_loop_test(cases, results_stay_finite, 0, XG_LENGTH(partial_functions));
  tcase_add_test(cases, the_seed_decides_the_values);
  tcase_add_loop_test(cases, tolerance_follows_the_narrowest_arithmetic, 0, XG_LENGTH(tolerances));
}
