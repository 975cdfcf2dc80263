// Stencil loops that take several steps in each pass, on a device for which launches are dear.
#include "gpu/cost/table.h"
#include "support/run.h"

// The state is a counter i, fields u and v, and an invariant c. A body defines u2 and v2.
static const struct {
  const char *field, *invariant, *body;
  int trips;
  bool is_stencil;
} examples[] = {
    // The interior changes, by a weight that depends on the step. A prime number of trips.
    {"f32[70,200]", "f32[17]",
     "a = slice(u), slice={[2:70], [1:199]} b = slice(u), slice={[1:69], [0:198]}\n"
     "k = f32[] reshape(f32[1] dynamic-slice(c, i), dynamic_slice_sizes={1})\n"
     "n = multiply(add(a, b), f32[68,198] broadcast(tanh(k)), dimensions={})\n"
     "u2 = dynamic-update-slice(u, n, one, one) v2 = copy(u)",
     17, true},
    // Periodic in both directions, with rows that are no whole vectors, and coefficients.
    {"f32[41,135]", "f32[41,135]",
     "a = concatenate(slice(u), slice={[40:41], [0:135]}, slice(u), slice={[0:40], [0:135]}), "
     "dimensions={0}\n"
     "b = concatenate(slice(a), slice={[0:41], [1:135]}, slice(a), slice={[0:41], [0:1]}), "
     "dimensions={1}\n"
     "u2 = subtract(multiply(b, c), v) v2 = copy(u)",
     4, true},
    // One dimension, with a window, and a point that its neighbour feeds.
    {"f32[3000]", "f32[]",
     "w = reduce-window(u, zero), window={size=5 pad=2_2}, to_apply=sum\n"
     "p = slice(w), slice={[1500:1501]} u2 = dynamic-update-slice(v, p, s32[] constant(1501))\n"
     "v2 = multiply(w, f32[3000] broadcast(c), dimensions={})",
     6, true},
    // One row changes, and nothing moves from row to row.
    {"f32[9,100]", "f32[9,100]",
     "p = slice(add(c, pad(u, zero), padding=0_0x2_-2)), slice={[3:4], [1:99]}\n"
     "u2 = dynamic-update-slice(u, p, s32[] constant(3), one) v2 = copy(u)",
     4, true},
    // Three dimensions.
    {"bf16[12,13,36]", "f32[]",
     "z = bf16[] constant(0) a = pad(u, z), padding=1_-1x0_0x-1_1 b = pad(v, z), "
     "padding=0_0x-1_1x0_0\n u2 = maximum(a, b) v2 = minimum(u, b)",
     4, true},
    // Near misses: a far shift, a reversal, and a scalar that depends on a field.
    {"f32[3000]", "f32[]", "u2 = add(v, pad(u, zero), padding=100_-100) v2 = copy(u)", 4, false},
    {"f32[3000]", "f32[]", "u2 = reverse(pad(u, zero), padding=1_-1), dimensions={0} v2 = copy(u)",
     4, false},
    {"f32[3000]", "f32[]",
     "k = f32[] reshape(slice(u), slice={[7:8]}) v2 = f32[3000] broadcast(k), dimensions={}\n"
     "u2 = add(v, pad(u, zero), padding=1_-1)",
     4, false},
};

static test_run run_example(int number, const char *disabled) {
  const char *field = examples[number].field, *invariant = examples[number].invariant;
  const char *state = xg_arena_printf(
      &test_arena, "s = (s32[], %s, %s, %s) parameter(0) i = get-tuple-element(s), index=0\n",
      field, field, invariant);
  const char *text = xg_arena_printf(
      &test_arena,
      "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"
      "more { %s ROOT go = compare(i, s32[] constant(%d)), direction=LT }\n"
      "step { %s u = get-tuple-element(s), index=1 v = get-tuple-element(s), index=2\n"
      "  c = get-tuple-element(s), index=3 zero = f32[] constant(0) one = s32[] constant(1)\n"
      "  %s\n ROOT next = tuple(add(i, one), u2, v2, c) }\n"
      "ENTRY main { start = tuple(s32[] constant(0), %s parameter(0), %s parameter(1),\n"
      "  %s parameter(2)) ROOT end = while(start), condition=more, body=step }",
      state, examples[number].trips, state, examples[number].body, field, field, invariant);
  xg_compiler_options compiler = {
      .passes = {.disabled = &disabled, .disabled_count = disabled != NULL}};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &compiler.target));
  xg_cost_table costs = *compiler.target.costs;
  costs.launch_seconds *= 100;
  compiler.target.costs = &costs;
  return run_text(text, (test_options){.compiler = &compiler});
}

START_TEST(takes_several_steps_in_a_pass) {
  test_run run = run_example(_i, NULL);
  ck_assert_int_eq(count_fusions(run.module, "stencil") > 0, examples[_i].is_stencil);
  if (examples[_i].is_stencil) ck_assert_int_lt(run.work.launches, examples[_i].trips);
}
END_TEST

START_TEST(can_be_switched_off) {
  ck_assert_int_eq(count_fusions(run_example(2, "stencil-loops").module, "stencil"), 0);
}
END_TEST

XG_TEST_SUITE(stencil, cases) {
  tcase_add_loop_test(cases, takes_several_steps_in_a_pass, 0, XG_LENGTH(examples));
  tcase_add_test(cases, can_be_switched_off);
}
