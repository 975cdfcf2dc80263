// Memory and streams. Products stand in for steps, since they never fuse or work in place.
#include "gpu/planning/scheduling.h"

#include "support/run.h"

#define TIMES ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"

static const int64_t MATRIX_BYTES = 64LL * 64 * 4;

// Chains of products of the given order, each returning its last. Written level by level, which is
// the worst order for memory.
static const char *towers(int count, int height, int order, int result_columns) {
  xg_text text = {0};
  xg_text_printf(&text, "narrow = f32[%d,%d] parameter(%d)\n", order, result_columns, count);
  for (int i = 0; i < count; i++)
    xg_text_printf(&text, "t%d_0 = f32[%d,%d] parameter(%d)\n", i, order, order, i);
  for (int level = 1; level <= height; level++)
    for (int i = 0; i < count; i++)
      xg_text_printf(&text, "t%d_%d = dot(t%d_%d, %s)" TIMES, i, level, i, level - 1,
                     level < height ? xg_arena_printf(&test_arena, "t%d_0", i) : "narrow");
  xg_text_append(&text, "ROOT r = tuple(");
  for (int i = 0; i < count; i++) xg_text_printf(&text, "%st%d_%d", i ? ", " : "", i, height);
  const char *result = xg_arena_printf(&test_arena, "%s)", text.data);
  xg_text_release(&text);
  return result;
}

static xg_plan *plan_of(const char *text, int stream_limit) {
  test_options options = {
      .stream_limit = stream_limit, .disabled_pass = "thin-products", .keeps_cublas = true};
  return compile_text(text, options, XG_STAGE_PLAN).plan;
}

START_TEST(towers_are_finished_one_at_a_time) {
  ck_assert_int_eq(plan_of(towers(6, 5, 64, 32), 1)->temporary_bytes, 2 * MATRIX_BYTES);
}
END_TEST

START_TEST(results_serve_as_scratch) {
  test_run run = run_text(towers(1, 5, 64, 64), (test_options){.highest_precision = true});
  ck_assert_int_eq(run.plan->temporary_bytes, MATRIX_BYTES);
  ck_assert_int_eq(plan_of(towers(4, 1, 64, 64), 1)->temporary_bytes, 0);
}
END_TEST

START_TEST(equal_constants_are_stored_once) {
  const xg_plan *plan = plan_of(
      "x = f32[2,2] parameter(0)  a = f32[2,2] constant({{1, 2}, {3, 4}})\n"
      "b = f32[4] constant({1, 2, 3, 4})  y = dot(x, a)" TIMES "ROOT r = tuple(y, b)",
      1);
  ck_assert_int_eq(plan->constant_bytes, 16);
}
END_TEST

START_TEST(small_branches_overlap) {
  int limit = 2 << _i;
  test_options options = {.stream_limit = limit, .runs = 2, .highest_precision = true};
  const xg_sequence *main = &run_text(towers(8, 1, 64, 64), options).plan->main;
  ck_assert_int_eq(main->stream_count, limit);
  // One event forks them all, and one for each joins them.
  ck_assert_int_eq(main->event_count, limit);
  ck_assert_int_eq(count_steps(main, XG_STEP_WAIT), 2LL * (limit - 1));
}
END_TEST

START_TEST(overlap_adds_little_memory) {
  const char *text = towers(8, 2 + _i, 384, 384);
  ck_assert_int_le(4 * plan_of(text, 8)->temporary_bytes, 5 * plan_of(text, 1)->temporary_bytes);
}
END_TEST

START_TEST(tiny_towers_overlap_despite_their_memory) {
  test_options options = {.runs = 2, .highest_precision = true};
  const xg_plan *plan = run_text(towers(8, 2 + _i, 64, 64), options).plan;
  ck_assert_int_gt(plan->main.stream_count, 2);
  ck_assert_int_le(plan->temporary_bytes, 8 * MATRIX_BYTES);
}
END_TEST

START_TEST(chains_and_filling_kernels_stay_in_line) {
  ck_assert_int_eq(plan_of(towers(1, 8, 64, 64), 8)->main.stream_count, 1);
  ck_assert_int_eq(plan_of(towers(8, 1, 2048, 2048), 8)->main.stream_count, 1);
}
END_TEST

static xg_scheduled_routine *checked_schedule(const char *text, int stream_limit) {
  xg_target *target = XG_NEW(&test_arena, xg_target);
  XG_ASSERT_OK(xg_target_describe(90, target));
  xg_planner planner = {.arena = &test_arena, .module = parse_text(text), .target = target};
  xg_scheduled_routine *scheduled =
      xg_schedule_routine(&planner, xg_routine_of(&planner, planner.module->entry), stream_limit);
  XG_ASSERT_OK(xg_place_events(&test_arena, scheduled));
  XG_ASSERT_OK(xg_verify_schedule(scheduled));
  return scheduled;
}

START_TEST(every_wait_is_needed) {
  xg_scheduled_routine *scheduled = checked_schedule(towers(6, 4, 64, 64), 4);
  int waits = 0;
  for (int position = 0; position < scheduled->flow->nodes.count; position++) {
    xg_int_vector *awaited = &scheduled->waits[position];
    for (int i = 0; i < awaited->count; i++, waits++) {
      int needed = awaited->items[i];
      awaited->items[i] = position;
      XG_ASSERT_FAILS(xg_verify_schedule(scheduled), "races with");
      awaited->items[i] = needed;
    }
  }
  ck_assert_int_gt(waits, 0);
}
END_TEST

START_TEST(the_check_finds_overlapping_values) {
  xg_scheduled_routine *scheduled = checked_schedule(towers(1, 3, 64, 32), 1);
  int64_t *first =
      &scheduled->assignment.addresses[scheduled->schedule.order[1]->outputs.items[0]->index];
  int64_t *second =
      &scheduled->assignment.addresses[scheduled->schedule.order[2]->outputs.items[0]->index];
  *second = *first + MATRIX_BYTES - 4;
  XG_ASSERT_FAILS(xg_verify_schedule(scheduled), "writes over a live value");
}
END_TEST

START_TEST(large_graphs_are_scheduled) {
  ck_assert_int_eq(checked_schedule(towers(1, 5000, 64, 32), 8)->assignment.temporary_bytes,
                   2 * MATRIX_BYTES);
}
END_TEST

// `wide` is cheap to make, and is needed both before and after a chain of products.
static const char *const kept_across_the_peak =
    "x = f32[64,64] parameter(0)  narrow = f32[64,2] parameter(1)  wide = sine(x)\n"
    "a = dot(wide, x)" TIMES "b = dot(a, x)" TIMES "c = dot(b, x)" TIMES "d = dot(c, narrow)" TIMES
    "ROOT e = dot(wide, d)" TIMES;

static xg_compiler_options limited_to(int64_t temporary_bytes) {
  xg_compiler_options options = {.stage = XG_STAGE_PLAN};
  XG_ASSERT_OK(xg_target_describe(90, &options.target));
  options.target.highest_precision = true;
  static const char *const keeps_products_apart = "thin-products";
  options.passes.disabled = &keeps_products_apart;
  options.passes.disabled_count = 1;
  options.target.memory_limit = MATRIX_BYTES + 2LL * 64 * 2 * 4 + temporary_bytes;
  return options;
}

START_TEST(a_memory_limit_recomputes_values) {
  xg_compiler_options ample = limited_to(3 * MATRIX_BYTES), tight = limited_to(2 * MATRIX_BYTES);
  test_run kept = run_text(kept_across_the_peak, (test_options){.compiler = &ample});
  ck_assert_int_eq(count_fusions(kept.module, NULL), 1);
  test_run recomputed = run_text(kept_across_the_peak, (test_options){.compiler = &tight});
  ck_assert_int_eq(count_fusions(recomputed.module, NULL), 2);
  ck_assert_int_le(recomputed.plan->temporary_bytes, 2 * MATRIX_BYTES);
}
END_TEST

START_TEST(a_memory_limit_counts_the_workspaces_of_overlap) {
  xg_compiler_options options = limited_to((1 << 20) + _i * xg_blas_workspace_bytes(90));
  test_options limited = {.compiler = &options};
  const xg_plan *plan = compile_text(towers(8, 1, 96, 96), limited, XG_STAGE_PLAN).plan;
  ck_assert_int_eq(plan->main.stream_count, 1 + _i);
}
END_TEST

START_TEST(a_limit_too_low_says_what_is_needed) {
  xg_compiler_options options = limited_to(MATRIX_BYTES);
  xg_compilation compilation = {0};
  XG_ASSERT_FAILS(xg_compile_module(parse_text(kept_across_the_peak), &options, &compilation),
                  "needs 50176 bytes");
}
END_TEST

XG_TEST_SUITE(scheduling, cases) {
  tcase_add_test(cases, towers_are_finished_one_at_a_time);
  tcase_add_test(cases, results_serve_as_scratch);
  tcase_add_test(cases, equal_constants_are_stored_once);
  tcase_add_loop_test(cases, small_branches_overlap, 0, 3);
  tcase_add_loop_test(cases, overlap_adds_little_memory, 0, 3);
  tcase_add_loop_test(cases, tiny_towers_overlap_despite_their_memory, 0, 3);
  tcase_add_test(cases, chains_and_filling_kernels_stay_in_line);
  tcase_add_test(cases, every_wait_is_needed);
  tcase_add_test(cases, the_check_finds_overlapping_values);
  tcase_add_test(cases, large_graphs_are_scheduled);
  tcase_add_test(cases, a_memory_limit_recomputes_values);
  tcase_add_loop_test(cases, a_memory_limit_counts_the_workspaces_of_overlap, 0, 2);
  tcase_add_test(cases, a_limit_too_low_says_what_is_needed);
}
