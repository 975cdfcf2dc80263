#include "support/modules.h"
#include "support/run.h"

#define REDUCER(type, operation) \
  "f { a = " type "[] parameter(0) b = " type "[] parameter(1) ROOT c = " operation "(a, b) }\n"
// `l` and `r` are the two arrays, broadcast to the terms' sizes.
#define OPERANDS(type, terms, left, left_dimensions, right, right_dimensions)   \
  "ENTRY main { x = " type "[" left "] parameter(0) y = " type "[" right        \
  "] parameter(1)"                                                              \
  " l = " type "[" terms "] broadcast(negate(x)), dimensions={" left_dimensions \
  "}"                                                                           \
  " r = " type "[" terms "] broadcast(y), dimensions={" right_dimensions "} "

static const struct {
  const char *text;
  int count;
} reductions[] = {
    // Distances, with consumers, over tiles that are not whole and a short last slice.
    {REDUCER("f32", "add") OPERANDS("f32", "70,68,19", "70,19", "0,2", "68,19",
                                    "1,2") "d = subtract(l, r) z = f32[] constant(0)"
                                           " s = f32[70,68] reduce(multiply(d, d), z), "
                                           "dimensions={2}, to_apply=f ROOT t = sqrt(s) }",
     1},
    // A min-plus product for each of a batch, with no whole vectors across.
    {REDUCER("s32", "minimum") OPERANDS("s32", "2,60,9,61", "2,60,9", "0,1,2", "9,61",
                                        "2,3") "z = s32[] constant(1000) ROOT s = s32[2,60,61] "
                                               "reduce(add(l, r), z), dimensions={2}, to_apply=f }",
     1},
    // Two dimensions of depth, and an initial value that must count once.
    {REDUCER("s16", "add") OPERANDS("s16", "3,128,32,4", "3,128,4", "0,1,3", "32,4",
                                    "2,3") "z = s16[] constant(7) ROOT s = s16[128,32] "
                                           "reduce(xor(l, r), z), dimensions={0,3}, to_apply=f }",
     1},
    // The best step and where it lies, as in Viterbi's algorithm.
    {"f { a = s32[] parameter(0) i = s32[] parameter(1) b = s32[] parameter(2) j = s32[] "
     "parameter(3)"
     " g = compare(a, b), direction=GT e = compare(a, b), direction=EQ k = compare(i, j), "
     "direction=LT"
     " p = or(g, and(e, k)) ROOT t = tuple(select(p, a, b), select(p, i, j)) }\n" OPERANDS(
         "s32", "64,20,64", "64,20", "0,1", "20,64",
         "1,2") "n = s32[64,20,64] iota(), iota_dimension=1 z = s32[] constant(-2147483648) o = "
                "s32[] constant(0)"
                " s = (s32[64,64], s32[64,64]) reduce(add(l, r), n, z, o), dimensions={1}, "
                "to_apply=f"
                " ROOT w = get-tuple-element(s), index=1 }",
     1},
    // A near miss: one array varies both ways.
    {REDUCER("f32", "add") OPERANDS("f32", "64,64,8", "64,64", "0,1", "64,8",
                                    "1,2") "z = f32[] constant(0) ROOT s = f32[64,64] "
                                           "reduce(maximum(l, r), z), dimensions={2}, to_apply=f }",
     0},
};

// On a device whose caches are this slow, small arrays are worth what large ones would be.
START_TEST(pairs_are_tiled) {
  xg_compiler_options options = {0};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &options.target));
  xg_resize_target(&test_arena, &options.target, 1, options.target.costs->bytes_per_second, 1024);
  xg_cost_table costs = *options.target.costs;
  costs.l1_bytes_per_second /= 100;
  costs.l2_bytes_per_second /= 100;
  options.target.costs = &costs;
  test_run run = run_text(reductions[_i].text, (test_options){.compiler = &options});
  ck_assert_int_eq(count_fusions(run.module, "pairs"), reductions[_i].count);
  options.passes.disabled = (const char *[]){"register-tiles"};
  options.passes.disabled_count = 1;
  run = compile_text(reductions[_i].text, (test_options){.compiler = &options}, XG_STAGE_PLAN);
  ck_assert_int_eq(count_fusions(run.module, "pairs"), 0);
}
END_TEST

XG_TEST_SUITE(pairs, cases) {
  tcase_add_loop_test(cases, pairs_are_tiled, 0, XG_LENGTH(reductions));
}
