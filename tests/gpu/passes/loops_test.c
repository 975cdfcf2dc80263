// Loops that run as one kernel, and near misses that must not.
#include "support/run.h"

#define COUNT_TO(state, limit)                              \
  "more { s = " state                                       \
  " parameter(0) i = s32[] get-tuple-element(s), index=0\n" \
  "ROOT go = compare(i, s32[] constant(" #limit ")), direction=LT }\n"
#define STEP(state)   \
  "step { s = " state \
  " parameter(0) i = s32[] get-tuple-element(s), index=0 next = add(i, s32[] constant(1))\n"
#define SUM "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
#define SWAPPED "(s32[], f32[300], f32[300])"
#define SCANNED "(s32[], f32[64], f32[50,64], f32[50,64])"
#define LARGE "(s32[], f32[100000])"

static const struct {
  const char *text;
  int resident;
} loops[] = {
    // A recurrence that ends when its data says so.
    {"more { s = (u32[], u32[]) parameter(0) n = u32[] get-tuple-element(s), index=0 ROOT go = "
     "compare(n, u32[] constant(1)), direction=GT }\n"
     "step { s = (u32[], u32[]) parameter(0) n = u32[] get-tuple-element(s), index=0 k = u32[] "
     "get-tuple-element(s), index=1\n"
     "ROOT t = tuple(divide(n, u32[] constant(3)), add(k, n)) }\n"
     "ENTRY main { n = or(u32[] parameter(0), u32[] constant(99999)) ROOT w = while(tuple(n, n)), "
     "condition=more, body=step }",
     1},
    // State that trades places, and a reduction.
    {SUM COUNT_TO(SWAPPED, 7)
         STEP(SWAPPED) "a = f32[300] get-tuple-element(s), index=1 b = f32[300] "
                       "get-tuple-element(s), index=2\n"
                       "n = f32[] reduce(abs(a), f32[] constant(0)), dimensions={0}, to_apply=sum "
                       "m = f32[300] broadcast(n), dimensions={}\n"
                       "r = f32[300] reverse(a), dimensions={0} ROOT t = tuple(next, b, divide(r, "
                       "m)) }\n"
                       "ENTRY main { ROOT w = while(tuple(s32[] constant(0), f32[300] "
                       "parameter(0), f32[300] parameter(1))), condition=more, body=step }",
     1},
    // A scan, whose inputs and outputs are too large for shared memory.
    {COUNT_TO(SCANNED, 50) STEP(
         SCANNED) "h = f32[64] get-tuple-element(s), index=1 xs = f32[50,64] get-tuple-element(s), "
                  "index=2 ys = f32[50,64] get-tuple-element(s), index=3\n"
                  "z = s32[] constant(0) x = f32[1,64] dynamic-slice(xs, i, z), "
                  "dynamic_slice_sizes={1,64} g = tanh(add(h, f32[64] reshape(x)))\n"
                  "u = f32[50,64] dynamic-update-slice(ys, f32[1,64] reshape(g), i, z) ROOT t = "
                  "tuple(next, g, xs, u) }\n"
                  "ENTRY main { ys = f32[50,64] broadcast(f32[] constant(0)), dimensions={}\n"
                  "w = while(tuple(s32[] constant(0), f32[64] parameter(0), f32[50,64] "
                  "parameter(1), ys)), condition=more, body=step\n"
                  "ROOT y = f32[50,64] get-tuple-element(w), index=3 }",
     1},
    // Work for the whole device, in which every element needs another.
    {COUNT_TO(LARGE, 3) STEP(
         LARGE) "x = f32[100000] get-tuple-element(s), index=1 r = f32[100000] reverse(x), "
                "dimensions={0} ROOT t = tuple(next, add(x, sine(r))) }\n"
                "ENTRY main { ROOT w = while(tuple(s32[] constant(0), f32[100000] parameter(0))), "
                "condition=more, body=step }",
     0},
};

static const test_options resident_only = {.runs = 2, .disabled_pass = "persistent-loops"};

START_TEST(runs_in_one_block_if_it_fits) {
  test_run run = run_text(loops[_i].text, resident_only);
  ck_assert_int_eq(count_fusions(run.module, "resident"), loops[_i].resident);
  if (loops[_i].resident) ck_assert_int_le(run.work.launches, 2);
  run = run_text(loops[_i].text, (test_options){.disabled_pass = "resident-loops"});
  ck_assert_int_eq(count_fusions(run.module, "resident"), 0);
}
END_TEST

#define COUNTED(array, trips, body)                                                               \
  SUM COUNT_TO("(s32[], " array ")", trips)                                                       \
      STEP("(s32[], " array ")") "x = " array                                                     \
                                 " get-tuple-element(s), index=1 zero = f32[] constant(0)\n" body \
                                 " ROOT t = tuple(next, y) }\n"                                   \
                                 "ENTRY main { ROOT w = while(tuple(s32[] constant(0), " array    \
                                 " parameter(0))), condition=more, body=step }"
#define HISTORY "(s32[], f32[900], f32[40,900], f32[900,40])"
#define HALVING "(f32[3001], s32[3001])"
#define HALVE_WHILE(steps)                                                                     \
  "any { a = pred[] parameter(0) b = pred[] parameter(1) ROOT c = or(a, b) }\n"                \
  "more { s = " HALVING                                                                        \
  " parameter(0) x = f32[3001] get-tuple-element(s), index=0\n"                                \
  "c = f32[3001] broadcast(f32[] constant(0.01)), dimensions={} p = compare(abs(x), c), "      \
  "direction=GT\n"                                                                             \
  "ROOT go = pred[] reduce(p, pred[] constant(false)), dimensions={0}, to_apply=any }\n"       \
  "step { s = " HALVING                                                                        \
  " parameter(0) x = f32[3001] get-tuple-element(s), index=0\n"                                \
  "n = s32[3001] get-tuple-element(s), index=1 one = s32[3001] broadcast(s32[] constant(1)), " \
  "dimensions={}\n"                                                                            \
  "c = f32[3001] broadcast(f32[] constant(0.01)), dimensions={} p = compare(abs(x), c), "      \
  "direction=GT\n"                                                                             \
  "h = f32[3001] broadcast(f32[] constant(0.5)), dimensions={}\n"                              \
  "ROOT t = tuple(select(p, multiply(x, h), x), " steps                                        \
  ") }\n"                                                                                      \
  "ENTRY main { ROOT w = while(tuple(f32[3001] parameter(0), s32[3001] parameter(1))), "       \
  "condition=more, body=step }"

static const struct {
  const char *text;
  bool is_tiled;
} batches[] = {
    // A prime size, whose last tile overlaps, and the position as an operand.
    {COUNTED("f32[20011]", 40, "p = f32[20011] iota(), iota_dimension=0 y = tanh(add(x, sine(p)))"),
     true},
    // Two axes.
    {COUNTED("f32[70,300]", 40, "y = sine(x)"), true},
    // Rows that mix only within themselves.
    {COUNTED("f32[2000,3]", 9,
             "a = f32[2000,1] slice(x), slice={[0:2000], [0:1]} b = f32[2000,2] slice(x), "
             "slice={[0:2000], [1:3]}\n"
             "n = f32[2000] reduce(x, zero), dimensions={1}, to_apply=sum m = f32[2000,3] "
             "broadcast(n), dimensions={0}\n"
             "c = f32[2000,3] concatenate(b, a), dimensions={1} y = tanh(add(c, m))"),
     true},
    // A choice within each row.
    {COUNTED("f32[1500,4]", 5,
             "k = s32[1500,4,1] iota(), iota_dimension=0 f = s32[1500,4,1] broadcast(s32[] "
             "constant(3)), dimensions={}\n"
             "g = f32[1500,4] gather(x, and(k, f)), offset_dims={}, collapsed_slice_dims={1}, "
             "start_index_map={1}, "
             "operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=2, "
             "slice_sizes={1,1}\n"
             "p = f32[1500,4] pad(g, zero), padding=0_0x1_-1 y = subtract(x, p)"),
     true},
    // A scan whose batch is the last dimension of its inputs and the first of its outputs.
    {COUNT_TO(HISTORY, 40)
         STEP(HISTORY) "h = f32[900] get-tuple-element(s), index=1 xs = f32[40,900] "
                       "get-tuple-element(s), index=2\n"
                       "ys = f32[900,40] get-tuple-element(s), index=3 z = s32[] constant(0)\n"
                       "x = f32[1,900] dynamic-slice(xs, i, z), dynamic_slice_sizes={1,900} g = "
                       "tanh(add(h, f32[900] reshape(x)))\n"
                       "u = f32[900,40] dynamic-update-slice(ys, f32[900,1] reshape(g), z, i) ROOT "
                       "t = tuple(next, g, xs, u) }\n"
                       "ENTRY main { ROOT w = while(tuple(s32[] constant(0), f32[900] "
                       "parameter(0), f32[40,900] parameter(1), "
                       "f32[900,40] parameter(2))), condition=more, body=step }",
     true},
    // Elements that stop one by one, and then a count that goes on until the last has.
    {HALVE_WHILE("select(p, add(n, one), n)"), true},
    {HALVE_WHILE("add(n, one)"), false},
    // Near misses: a sum over everything, a shift, and a transpose.
    {COUNTED("f32[9000]", 5,
             "n = f32[] reduce(abs(x), zero), dimensions={0}, to_apply=sum m = f32[9000] "
             "broadcast(n), dimensions={} y = divide(x, m)"),
     false},
    {COUNTED("f32[9000]", 5, "p = f32[9000] pad(x, zero), padding=1_-1 y = add(x, p)"), false},
    {COUNTED("f32[90,90]", 5, "p = f32[90,90] transpose(x), dimensions={1,0} y = add(sine(x), p)"),
     false},
};

START_TEST(independent_parts_run_in_blocks_of_their_own) {
  test_run run = run_text(batches[_i].text, resident_only);
  if (batches[_i].is_tiled) ck_assert_int_eq(run.work.launches, 1);
  ck_assert_int_eq(count_fusions(run.module, "resident"), batches[_i].is_tiled);
}
END_TEST

START_TEST(a_counter_takes_no_launch_of_its_own) {
  test_run run = run_text(batches[XG_LENGTH(batches) - 3].text, resident_only);
  ck_assert_int_le(run.work.launches, 5 * 2 + 1);
}
END_TEST

START_TEST(a_short_pointwise_loop_is_unrolled) {
  test_run run = run_text(COUNTED("f32[9000]", 5, "y = add(sine(x), x)"), (test_options){0});
  ck_assert_int_eq(run.work.launches, 1);
  ck_assert_int_eq(count_fusions(run.module, "resident"), 0);
}
END_TEST

START_TEST(a_condition_takes_no_launch_of_its_own) {
  test_run run = run_text(loops[0].text, (test_options){.disabled_pass = "resident-loops"});
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_WHILE), 1);
  for (int i = 0; i < run.plan->main.step_count; i++) {
    const xg_step *step = &run.plan->main.steps[i];
    if (step->kind == XG_STEP_WHILE) ck_assert_int_eq(step->sequences[0].step_count, 0);
  }
}
END_TEST

// Its data ends it after so many iterations, and a sort keeps it from being one kernel.
START_TEST(iterations_past_the_end_change_nothing) {
  const char *text = xg_arena_printf(
      &test_arena,
      "less { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = compare(a, b), direction=LT "
      "}\n"
      "more { s = (s32[], f32[40]) parameter(0) i = get-tuple-element(s), index=0\n"
      "  ROOT go = compare(multiply(i, i), s32[] constant(%d)), direction=LT }\n"
      "step { s = (s32[], f32[40]) parameter(0) i = get-tuple-element(s), index=0\n"
      "  x = get-tuple-element(s), index=1 y = sort(x), dimensions={0}, to_apply=less\n"
      "  ROOT t = tuple(add(i, s32[] constant(1)), subtract(x, y)) }\n"
      "ENTRY main { ROOT w = while(tuple(s32[] constant(0), f32[40] parameter(0))), "
      "condition=more, body=step }",
      _i * _i);
  test_run run = run_text(text, (test_options){0});
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_REPEAT), 1);
  run = compile_text(text, (test_options){.disabled_pass = "speculate-iterations"}, XG_STAGE_PLAN);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_REPEAT), 0);
}
END_TEST

XG_TEST_SUITE(loops, cases) {
  tcase_add_loop_test(cases, runs_in_one_block_if_it_fits, 0, XG_LENGTH(loops));
  tcase_add_loop_test(cases, independent_parts_run_in_blocks_of_their_own, 0, XG_LENGTH(batches));
  tcase_add_test(cases, a_counter_takes_no_launch_of_its_own);
  tcase_add_test(cases, a_short_pointwise_loop_is_unrolled);
  tcase_add_test(cases, a_condition_takes_no_launch_of_its_own);
  tcase_add_loop_test(cases, iterations_past_the_end_change_nothing, 3, 6);
}
