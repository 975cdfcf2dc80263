// Radix sort and selection, on a device so small that short rows count as long.
#include <math.h>
#include <string.h>

#include "core/literal/literal.h"
#include "support/modules.h"
#include "support/run.h"

// Zeros and NaNs of both signs are equal, so only their bits show whether ties kept their order.
static test_run run_with_ties(const char *text) {
  static const double ties[] = {0.0, -0.0, -0.0, NAN, 0.0, -NAN, -INFINITY};
  xg_compiler_options compiler = {0};
  xg_target *target = &compiler.target;
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), target));
  xg_resize_target(&test_arena, target, 1, target->costs->bytes_per_second, target->cache_bytes);
  xg_literal_vector arguments = random_arguments(parse_text(text), 1);
  const xg_literal *keys = arguments.items;
  for (int64_t i = 0; xg_is_float(keys->shape->type) && i < xg_element_count(keys->shape); i += 3)
    xg_literal_set_double(keys, i, ties[i % XG_LENGTH(ties)]);
  test_run run = run_text(text, (test_options){.compiler = &compiler, .arguments = arguments});
  xg_literal_vector expected = evaluate_module(parse_text(text), arguments);
  for (int i = 0; i < expected.count; i++)
    ck_assert_mem_eq(run.results.items[i].data, expected.items[i].data,
                     xg_shape_bytes(expected.items[i].shape));
  return run;
}

#define PAIR(type) "less { a = " type "[] parameter(0) b = " type "[] parameter(1) "
#define POSITIONS "i = s32[] parameter(2) j = s32[] parameter(3) "
#define BY(direction) "ROOT r = compare(a, b), direction=" direction " }\n"
#define NANS_LAST(opposite)                                                \
  "n = compare(a, a), direction=EQ f = compare(a, b), direction=" opposite \
  " ROOT r = and(n, not(f)) }\n"
#define SORT(shape, dimension)                                                            \
  "ENTRY main { x = " shape " parameter(0) s = " shape " sort(x), dimensions={" dimension \
  "}, is_stable=true, to_apply=less "
#define ARGSORT(type, sizes)                                         \
  "ENTRY main { x = " type "[" sizes "] parameter(0) i = s32[" sizes \
  "] iota(), iota_dimension=0"                                       \
  "  s = (" type "[" sizes "], s32[" sizes                           \
  "]) sort(x, i), dimensions={0}, is_stable=true, to_apply=less "

static const struct {
  const char *text;
  int passes;
} sorts[] = {{PAIR("f32") POSITIONS NANS_LAST("GE") ARGSORT("f32", "16385") "}", 4},
             {PAIR("bf16") NANS_LAST("LE") SORT("bf16[2,8192]", "1") "}", 2},
             {PAIR("s8") POSITIONS BY("GT") ARGSORT("s8", "8200,2") "}", 1}};

START_TEST(radix_sorts_are_stable) {
  test_run run = run_with_ties(sorts[_i].text);
  ck_assert_int_eq(count_fusions(run.module, "distribution"), sorts[_i].passes);
}
END_TEST

#define QUANTILES                                                                                 \
  "q = s32[5,1] constant({{-3}, {2000}, {2001}, {4095}, {9999}}) ROOT g = f32[5,2] gather(s, q)," \
  " offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, "         \
  "slice_sizes={1,2} }"

static const struct {
  const char *text;
  int sorts;
} selections[] = {
    {PAIR("f32") NANS_LAST("GE")
         SORT("f32[5001]", "0") "ROOT m = slice(s), slice={[2400:2600:40]} }",
     0},
    {PAIR("f32") NANS_LAST("GE") SORT("f32[4100,2]", "0") QUANTILES, 0},
    {PAIR("f64") BY("GT, type=TOTALORDER")
         SORT("f64[4096]", "0") "k = s32[] parameter(1) ROOT m = f64[2] dynamic-slice(s, k), "
                                "dynamic_slice_sizes={2} }",
     0},
    {PAIR("u8") POSITIONS BY("LT") ARGSORT(
         "u8", "4097") "p = get-tuple-element(s), index=1 ROOT m = slice(p), slice={[2048:2049]} }",
     0},
    // The rank comes from the sorted row.
    {PAIR("s32") BY("LT")
         SORT("s32[4096]", "0") "m = slice(s), slice={[2000:2001]} k = s32[] reshape(m) ROOT r = "
                                "s32[1] dynamic-slice(s, k), dynamic_slice_sizes={1} }",
     1},
    // It sorts only what it keeps.
    {"x = f32[16400] parameter(0) ROOT t = (f32[1500], s32[1500]) topk(x), k=1500, largest=false",
     1}};

START_TEST(ranks_are_selected) {
  test_run run = run_with_ties(selections[_i].text);
  ck_assert_int_eq(count_fusions(run.module, "sort"), selections[_i].sorts);
  ck_assert_int_eq(count_fusions(run.module, "topk"), 0);
}
END_TEST

XG_TEST_SUITE(radix, cases) {
  tcase_add_loop_test(cases, radix_sorts_are_stable, 0, XG_LENGTH(sorts));
  tcase_add_loop_test(cases, ranks_are_selected, 0, XG_LENGTH(selections));
}
