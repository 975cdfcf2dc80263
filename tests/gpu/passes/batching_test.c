// Products that leave a loop, and near misses that must stay.
#include "core/passes/toolkit.h"
#include "gpu/cost/table.h"
#include "support/run.h"

// The state is a counter i, h of [4,8], g of [8,8], b of [8], and invariant xs of [6,4,8] and w of
// [8,8]. A body defines h2, g2 and b2 from those and x, the slice of xs at `t`.
#define DOT(left, right, axis) \
  "dot(" #left ", " #right "), lhs_contracting_dims={" #axis "}, rhs_contracting_dims={0}\n"
#define UNCHANGED " g2 = negate(g) b2 = negate(b)"
static const struct {
  const char *position, *body;
  int products_left;
} examples[] = {
    {"i", "p = f32[4,8] " DOT(x, w, 1) "h2 = tanh(add(p, h))" UNCHANGED, 0},
    // On the right, behind other work, and at any position.
    {"multiply(i, i)",
     "y = transpose(sine(x)), dimensions={1,0} p = f32[8,4] " DOT(
         w, y, 1) "h2 = add(h, transpose(p), dimensions={1,0})" UNCHANGED,
     0},
    // A gradient, backwards, with that of a bias.
    {"subtract(s32[] constant(5), i)",
     "h2 = tanh(add(h, x)) p = f32[8,8] " DOT(
         h2, x, 0) "g2 = add(g, transpose(p), dimensions={1,0})\n"
                   "b2 = add(b, reduce(h2, f32[] constant(0)), dimensions={0}, to_apply=sum)",
     0},
    // One whose input is not taken in order, and so is stacked again.
    {"multiply(i, i)", "h2 = cosine(h) p = f32[8,8] " DOT(x, h, 0) "g2 = add(p, g) b2 = negate(b)",
     0},
    // Near misses: a product of the state, and a sum that the loop reads.
    {"i", "p = f32[4,8] " DOT(h, w, 1) "h2 = tanh(add(p, x))" UNCHANGED, 1},
    {"i",
     "p = f32[8,8] " DOT(h, x, 0) "g2 = add(g, p) h2 = tanh(slice(g), slice={[0:4], [0:8]}) "
                                  "b2 = negate(b)",
     1},
};

static bool holds_product(const xg_instruction *instruction) {
  for (int i = 0; i < instruction->called_count; i++)
    if (xg_contains(instruction->called[i], holds_product)) return true;
  return instruction->opcode == XG_OPCODE_DOT;
}

// Each loop becomes one kernel, whose hero holds it as it was when that was decided.
static bool holds_loop_with_product(const xg_instruction *instruction) {
  if (instruction->opcode == XG_OPCODE_WHILE) return holds_product(instruction);
  return instruction->called_count > 0 &&
         xg_contains(instruction->called[0], holds_loop_with_product);
}

static bool keeps_product(int number, const char *disabled, int64_t memory_limit) {
  static const char state[] =
      "s = (s32[], f32[4,8], f32[8,8], f32[8], f32[6,4,8], f32[8,8]) parameter(0)\n"
      "i = get-tuple-element(s), index=0\n";
  const char *text = xg_arena_printf(
      &test_arena,
      "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"
      "more { %s ROOT go = compare(i, s32[] constant(6)), direction=LT }\n"
      "step { %s h = get-tuple-element(s), index=1 g = get-tuple-element(s), index=2\n"
      "  b = get-tuple-element(s), index=3 xs = get-tuple-element(s), index=4\n"
      "  w = get-tuple-element(s), index=5 z = s32[] constant(0)\n"
      "  x = f32[4,8] reshape(f32[1,4,8] dynamic-slice(xs, %s, z, z), "
      "dynamic_slice_sizes={1,4,8})\n"
      "  %s\n ROOT next = tuple(add(i, s32[] constant(1)), h2, g2, b2, xs, w) }\n"
      "ENTRY main { start = tuple(s32[] constant(0), f32[4,8] parameter(0), f32[8,8] "
      "parameter(1),\n"
      "  f32[8] parameter(2), f32[6,4,8] parameter(3), f32[8,8] parameter(4))\n"
      "  ROOT end = while(start), condition=more, body=step }",
      state, state, examples[number].position, examples[number].body);
  xg_compiler_options compiler = {
      .passes = {.disabled = &disabled, .disabled_count = disabled != NULL}};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &compiler.target));
  compiler.target.memory_limit = memory_limit;
  test_run run = run_text(text, (test_options){.compiler = &compiler});
  return xg_contains(run.module->entry, holds_loop_with_product);
}

START_TEST(products_leave_the_loop) {
  ck_assert_int_eq(keeps_product(_i, NULL, 0), examples[_i].products_left);
}
END_TEST

START_TEST(not_if_disabled_or_short_of_memory) {
  ck_assert(keeps_product(0, "batch-loop-products", 0));
  ck_assert(keeps_product(0, NULL, 5000));
}
END_TEST

XG_TEST_SUITE(batching, cases) {
  tcase_add_loop_test(cases, products_leave_the_loop, 0, XG_LENGTH(examples));
  tcase_add_test(cases, not_if_disabled_or_short_of_memory);
}
