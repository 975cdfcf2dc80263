// Chains in which every link reads the last at several places compile to code of linear size.
#include <string.h>

#include "support/run.h"

// In a link, X is the last array and Y the next, @ is the link's number, and S the arrays' shape.
static const struct {
  const char *shape, *link;
  int kernels;  // The most that sixteen links take under the default strategy.
} chains[] = {
    // Stages of a Runge-Kutta step.
    {"s32[3]",
     "a@ = s32[1] slice(X), slice={[0:1]} b@ = s32[1] slice(X), slice={[1:2]}"
     " c@ = s32[1] slice(X), slice={[2:3]}"
     " d@ = S concatenate(subtract(a@, b@), multiply(b@, c@), add(c@, a@)), dimensions={0}"
     " Y = add(X, d@)",
     1},
    // A recurrence, one element at a time.
    {"s32[40]",
     "a@ = s32[2] dynamic-slice(X, s32[] constant(@)), dynamic_slice_sizes={2}"
     " b@ = s32[1] slice(a@), slice={[0:1]} c@ = s32[1] slice(a@), slice={[1:2]}"
     " Y = S dynamic-update-slice(X, add(b@, c@), add(s32[] constant(@), s32[] constant(2)))",
     1},
    // A stencil with its edges repeated.
    {"s32[50]",
     "l@ = s32[1] slice(X), slice={[0:1]} h@ = s32[1] slice(X), slice={[49:50]}"
     " p@ = s32[52] concatenate(l@, X, h@), dimensions={0} a@ = S slice(p@), slice={[0:50]}"
     " b@ = S slice(p@), slice={[2:52]} Y = subtract(add(a@, b@), X)",
     4},
    // A shift by much of the array.
    {"s32[65]",
     "r@ = S reverse(X), dimensions={0} a@ = s32[20] slice(r@), slice={[3:23]}"
     " p@ = S pad(a@, zero), padding=40_5 Y = subtract(p@, r@)",
     4},
    {"s32[24]", "Y = S reduce-window(X, zero), window={size=3 pad=1_1}, to_apply=add", 4},
    // Each index holds the last one twice.
    {"s32[6,35]", "t@ = s32[35,6] transpose(X), dimensions={1,0} r@ = S reshape(t@) Y = not(r@)",
     1},
    {"s32[64]",
     "i@ = s32[64,1] reshape(and(X, S broadcast(s32[] constant(63)), dimensions={}))"
     " g@ = S gather(X, i@), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0},"
     " index_vector_dim=1, slice_sizes={1} Y = subtract(g@, X)",
     8},
};

static void append_spelled(xg_text *text, const char *pattern, const char *shape, int number) {
  for (; *pattern; pattern++) {
    switch (*pattern) {
      case '@': xg_text_printf(text, "%d", number); break;
      case 'X': xg_text_printf(text, "x%d", number); break;
      case 'Y': xg_text_printf(text, "x%d", number + 1); break;
      case 'S': xg_text_append(text, shape); break;
      default: xg_text_append_bytes(text, pattern, 1);
    }
  }
  xg_text_append(text, "\n");
}

static const char *chain_of(const char *shape, const char *link, int length) {
  xg_text text = {0};
  xg_text_printf(&text,
                 "add { a = s32[] parameter(0) b = s32[] parameter(1) c = add(a, b) }\n"
                 "ENTRY main { zero = s32[] constant(0) x0 = %s parameter(0)\n",
                 shape);
  for (int i = 0; i < length; i++) append_spelled(&text, link, shape, i);
  const char *module = xg_arena_printf(&test_arena, "%s}", xg_text_string(&text));
  xg_text_release(&text);
  return module;
}

static int64_t count_statements(const xg_plan *plan) {
  int64_t count = 0;
  for (int i = 0; i < plan->module_count; i++)
    for (const char *next = plan->modules[i].ptx; (next = strchr(next, ';')); next++) count++;
  return count;
}

// A stencil's links need up to 64 elements each, before the fusion is cut.
START_TEST(stays_small_under_every_strategy) {
  enum { LINKS = 16, STATEMENTS_PER_LINK = 500 };
  const char *text = chain_of(chains[_i].shape, chains[_i].link, LINKS);
  test_options options = {0};
  test_run run = {0};
  for (int i = 0; (options.fusion = xg_fusion_strategy_name(i)); i++) {
    run = run_text(text, options);
    ck_assert_int_le(count_statements(run.plan), (int64_t)LINKS * STATEMENTS_PER_LINK);
  }
  ck_assert_int_le(count_fusions(run.module, NULL), chains[_i].kernels);
}
END_TEST

// Each sum needs the last one on every trip. Nested, the loops would make 33^3 trips.
START_TEST(an_invariant_sum_is_computed_once) {
  const char *text = chain_of("s32[1000000]",
                              "b@ = s32[33,1000000] broadcast(X), dimensions={1}"
                              " i@ = s32[33,1000000] iota(), iota_dimension=0"
                              " Y = S reduce(xor(b@, i@), zero), dimensions={0}, to_apply=add",
                              3);
  test_options options = {.sampled_blocks = 1};
  test_run run = compile_text(text, options, XG_STAGE_PTX);
  ck_assert_int_eq(count_fusions(run.module, "loop"), 1);
  XG_ASSERT_OK(run_plan(&run, options));
  ck_assert_int_le(run.work.warp_instructions, 1000000 / 32 * 3 * 33 * 10);
}
END_TEST

XG_TEST_SUITE(chains, cases) {
  tcase_add_loop_test(cases, stays_small_under_every_strategy, 0, XG_LENGTH(chains));
  tcase_add_test(cases, an_invariant_sum_is_computed_once);
}
