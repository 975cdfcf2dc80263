// How many kernels each strategy makes, and that all of them are right.
#include <string.h>

#include "core/text/printer.h"
#include "support/modules.h"
#include "support/run.h"

#define SUM                                                                          \
  "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n" \
  "ENTRY main { zero = f32[] constant(0) x = f32[64,256] parameter(0)\n"

enum { STRATEGIES = 4 };

static const struct {
  const char *text;
  int kernels[STRATEGIES];  // none, greedy, priority, stitch
} modules[] = {
    // A chain.
    {SUM "ROOT y = negate(exponential(abs(x))) }", {3, 1, 1, 1}},
    // A reduction and its consumer over the same row.
    {SUM "s = f32[64] reduce(abs(x), zero), dimensions={1}, to_apply=sum\n"
         "b = f32[64,256] broadcast(s), dimensions={0} ROOT y = divide(x, b) }",
     {4, 2, 2, 1}},
    // The same consumer across the rows needs all of them first.
    {SUM "s = f32[64] reduce(x, zero), dimensions={1}, to_apply=sum w = f32[4096,64] parameter(1)\n"
         "b = f32[4096,64] broadcast(s), dimensions={1} ROOT y = multiply(w, b) }",
     {3, 2, 2, 2}},
    // Siblings.
    {SUM "ROOT y = tuple(tanh(x), exponential(x)) }", {2, 2, 2, 1}},
    // A result that is also used.
    {SUM "e = tanh(x) ROOT y = tuple(e, negate(e)) }", {2, 2, 2, 1}},
    // Strangers of different sizes and families.
    {SUM "v = f32[77] parameter(1) s = f32[256] reduce(x, zero), dimensions={0}, to_apply=sum\n"
         "ROOT y = tuple(s, negate(v)) }",
     {2, 2, 2, 1}},
    // Merging around a library call would make a cycle.
    {SUM "w = f32[256,256] parameter(1) e = tanh(x)\n"
         "d = f32[64,256] dot(e, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
         "ROOT y = multiply(d, e) }",
     {2, 2, 2, 2}},
    // A value that is returned twice.
    {SUM "e = tanh(x) ROOT y = tuple(e, e) }", {2, 2, 2, 1}},
};

START_TEST(makes_this_many_kernels) {
  int strategy = _i % STRATEGIES;
  test_run run = run_text(modules[_i / STRATEGIES].text,
                          (test_options){.fusion = xg_fusion_strategy_name(strategy)});
  ck_assert_int_eq(count_fusions(run.module, NULL), modules[_i / STRATEGIES].kernels[strategy]);
}
END_TEST

START_TEST(expensive_work_is_not_repeated_across_a_broadcast) {
  test_run run = compile_text(
      "v = f32[4096] parameter(0) x = f32[65536,4096] parameter(1)\n"
      "b = f32[65536,4096] broadcast(power(sine(v), v)), dimensions={1} y = add(x, b)",
      (test_options){.fusion = xg_fusion_strategy_name(_i)}, XG_STAGE_PLAN);
  ck_assert_int_eq(count_fusions(run.module, NULL), 2);
}
END_TEST

START_TEST(pairwise_sums_keep_no_quadratic_temporary) {
  static const char text[] =
      "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
      "ENTRY main { zero = f32[] constant(0) x = f32[%1$d,2] parameter(0)\n"
      "p = f32[%1$d,%1$d,2] broadcast(x), dimensions={0,2} q = f32[%1$d,%1$d,2] broadcast(x), "
      "dimensions={1,2}\n"
      "d = subtract(p, q) r = f32[%1$d,%1$d] reduce(multiply(d, d), zero), dimensions={2}, "
      "to_apply=sum\n"
      "w = f32[%1$d,%1$d,2] broadcast(exponential(negate(r))), dimensions={0,1}\n"
      "ROOT f = f32[%1$d,2] reduce(multiply(d, w), zero), dimensions={1}, to_apply=sum }";
  run_text(xg_arena_printf(&test_arena, text, 203), (test_options){0});
  test_run run =
      compile_text(xg_arena_printf(&test_arena, text, 20000), (test_options){0}, XG_STAGE_PLAN);
  ck_assert_int_lt(run.plan->temporary_bytes, 1 << 20);
}
END_TEST

START_TEST(many_small_updates_share_a_few_launches_and_their_code) {
  enum { TENSORS = 40 };
  xg_text text = {0}, results = {0};
  xg_text_append(&text, SUM "t0 = f32[] constant(1)\n");
  for (int i = 1; i <= TENSORS; i++)
    xg_text_printf(&text,
                   "g%1$d = f32[%2$d] parameter(%1$d) s%1$d = f32[] reduce(multiply(g%1$d, g%1$d), "
                   "zero), dimensions={0}, to_apply=sum t%1$d = add(t%3$d, s%1$d)\n",
                   i, i % 2 ? 300 : 9000, i - 1);
  for (int i = 1; i <= TENSORS; i++) {
    xg_text_printf(
        &text, "b%1$d = f32[%2$d] broadcast(t%3$d), dimensions={} u%1$d = divide(g%1$d, b%1$d)\n",
        i, i % 2 ? 300 : 9000, TENSORS);
    xg_text_printf(&results, "%su%d", i > 1 ? ", " : "", i);
  }
  xg_text_printf(&text, "ROOT all = tuple(%s) }", results.data);
  test_run run = run_text(text.data, (test_options){.runs = 2});
  ck_assert_int_le(count_fusions(run.module, NULL), 4);
  xg_text_release(&text);
  xg_text_release(&results);
}
END_TEST

// Were one copy of the product contracted and the other not, the difference would be far from zero.
START_TEST(copies_of_a_value_round_alike) {
  test_run run = run_text(
      "max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }\n"
      "ENTRY main { x = f32[16,64] parameter(0) big = f32[16,64] broadcast(f32[] "
      "constant(1.2345e20)), dimensions={}\n"
      "s = add(multiply(x, big), x) top = f32[64] reduce(s, f32[] constant(-inf)), dimensions={0}, "
      "to_apply=max\n"
      "tops = f32[16,64] broadcast(top), dimensions={1} ROOT y = exponential(subtract(s, tops)) }",
      (test_options){.fusion = xg_fusion_strategy_name(_i)});
  double total = 0;
  for (int i = 0; i < 16 * 64; i++) total += xg_literal_get_double(&run.results.items[0], i);
  ck_assert_double_eq_tol(total, 64, 1e-3);
}
END_TEST

START_TEST(a_donated_array_is_updated_in_place_unless_the_update_reads_elsewhere) {
  static const char text[] =
      "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
      "ENTRY main { x = f32[64,512] parameter(0) i = s32[] parameter(1) j = s32[] parameter(2) z = "
      "s32[] constant(0)\n"
      "old = f32[2,512] dynamic-slice(x, %s, z), dynamic_slice_sizes={2,512}\n"
      "ROOT y = f32[64,512] dynamic-update-slice(x, negate(old), i, z) }";
  test_run run = run_text(xg_arena_printf(&test_arena, text, _i ? "j" : "i"), (test_options){0});
  ck_assert_int_le(run.work.bytes_written, (_i + 1) * 2 * 512 * 4);
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_COPY), 0);
}
END_TEST

#define PRODUCT(operand) \
  "d = f32[512,512] dot(" operand ", x), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"

static const struct {
  const char *text, *remark;
} remarks[] = {
    {"e = tanh(x)\n" PRODUCT("e"), "a library call reads it"},
    {"e = tanh(y) flat = f32[512,512] reshape(e)\n" PRODUCT("flat"), "a library call reads it"},
    // The kernel's other output is the result.
    {"e = tanh(x) other = add(e, x)\n" PRODUCT("e") "r = tuple(d, other)",
     "a library call reads it"},
};

START_TEST(a_remark_says_why_an_array_stays_in_memory) {
  const char *text = xg_arena_printf(
      &test_arena, "x = f32[512,512] parameter(0) y = f32[8,64,512] parameter(1)\n%s",
      remarks[_i].text);
  test_run run = compile_text(text, (test_options){.keeps_cublas = true}, XG_STAGE_PLAN);
  int found = 0;
  XG_EACH(step, run.module->entry) {
    for (int i = 0; step->opcode == XG_OPCODE_FUSION && i < xg_output_count(step->called[0]); i++) {
      const xg_instruction *output = xg_output(step->called[0], i);
      if (!output->remark) continue;
      ck_assert_str_eq(output->remark, remarks[_i].remark);
      found++;
    }
  }
  ck_assert_int_eq(found, 1);
}
END_TEST

START_TEST(a_fusion_prints_its_kernel_configuration) {
  test_run run = compile_text(
      "x = f32[65536] parameter(0) y = f32[65536] parameter(1) r = tuple(tanh(x), tanh(y))",
      (test_options){0}, XG_STAGE_PLAN);
  xg_text text = {0};
  xg_module_print(&text, run.module);
  ck_assert_ptr_nonnull(strstr(xg_text_string(&text),
                               "\"sections\":[{\"family\":\"loop\",\"outputs\":1,\"blocks\":64,"
                               "\"threads\":256,\"lanes\":4,\"trips\":1,\"count\":2}]"));
  xg_text_release(&text);
}
END_TEST

START_TEST(any_strategy_can_have_all_passes) {
  static const char text[] =
      "x = f32[2,256] parameter(0) w = f32[256,256] parameter(1)\n"
      "d = f32[2,256] dot(tanh(x), w), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
  xg_compiler_options options = {
      .fusion = "priority", .runs_all_passes = _i, .stage = XG_STAGE_PTX};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &options.target));
  ck_assert_int_eq(
      count_fusions(run_text(text, (test_options){.compiler = &options}).module, "thin"), _i);
}
END_TEST

static double bytes_of_all_steps(const xg_plan *plan) {
  double bytes = 0;
  for (int i = 0; i < plan->main.step_count; i++) bytes += plan->main.steps[i].cost.bytes;
  return bytes;
}

START_TEST(a_total_shares_the_pass_over_the_rows) {
  static const char text[] =
      "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
      "ENTRY main { zero = f32[] constant(0) x = f32[1024,2048] parameter(0)\n"
      "s = f32[1024] reduce(abs(x), zero), dimensions={1}, to_apply=sum\n"
      "b = f32[1024,2048] broadcast(s), dimensions={0} y = divide(x, b)\n"
      "ROOT t = f32[] reduce(multiply(y, y), zero), dimensions={0,1}, to_apply=sum }";
  const double array = 1024 * 2048 * 4;
  ck_assert_double_lt(bytes_of_all_steps(run_text(text, (test_options){0}).plan), 1.1 * array);
  test_options without = {.disabled_pass = "align-reductions"};
  ck_assert_double_gt(bytes_of_all_steps(compile_text(text, without, XG_STAGE_PLAN).plan),
                      2 * array);
}
END_TEST

START_TEST(a_running_sum_is_not_recomputed_from_its_start) {
  xg_text text = {0};
  xg_text_append(&text, "ENTRY main { w = f32[64,64] parameter(0) s0 = f32[64,64] parameter(1)\n");
  for (int i = 0; i < 24; i++)
    xg_text_printf(
        &text,
        "d%d = f32[64,64] dot(sine(s%d), w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
        "s%d = add(s%d, tanh(d%d))\n",
        i, i, i + 1, i, i);
  xg_text_append(&text, "}");
  test_run run = compile_text(xg_text_string(&text), (test_options){0}, XG_STAGE_PLAN);
  xg_text_release(&text);
  XG_EACH(step, run.module->entry) {
    ck_assert_int_le(step->operand_count, 6);
  }
}
END_TEST

START_TEST(a_scatter_into_zeros_still_reads_its_updates_through_views) {
  test_run run = run_text(
      SUM
      "z = f32[100,256] broadcast(zero), dimensions={} i = s32[512,1] parameter(1)\n"
      "r = f32[64,8,256] broadcast(x), dimensions={0,2}\n"
      "ROOT y = f32[100,256] scatter(z, i, f32[512,256] reshape(r)), update_window_dims={1}, "
      "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, "
      "to_apply=sum }",
      (test_options){0});
  ck_assert_int_eq(run.plan->temporary_bytes, 0);
}
END_TEST

START_TEST(scatters_into_the_same_zeros_copy_nothing) {
#define SCATTER_INTO_ZEROS(updates)                       \
  "f32[4000,256] scatter(z, i, " updates                  \
  "), update_window_dims={1}, inserted_window_dims={0}, " \
  "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum\n"
  test_run run = run_text(
      SUM
      "z = f32[4000,256] broadcast(zero), dimensions={} i = s32[64,1] parameter(1)\n"
      "a = " SCATTER_INTO_ZEROS("x") "b = " SCATTER_INTO_ZEROS("abs(x)") "ROOT y = tuple(a, b) }",
      (test_options){0});
  ck_assert_int_eq(count_steps(&run.plan->main, XG_STEP_COPY), 0);
  ck_assert_int_eq(run.work.launches, 2);
}
END_TEST

START_TEST(readers_of_state_that_never_changes_share_a_launch) {
#define STATE "(s32[], f32[9000], f32[5000], f32[9000], f32[5000])"
  test_run run = run_text(
      "more { s = " STATE
      " parameter(0) i = s32[] get-tuple-element(s), index=0\n"
      "ROOT go = compare(i, s32[] constant(40)), direction=LT }\n"
      "step { s = " STATE
      " parameter(0) i = s32[] get-tuple-element(s), index=0\n"
      "a = f32[9000] get-tuple-element(s), index=1 b = f32[5000] get-tuple-element(s), index=2\n"
      "c = f32[9000] get-tuple-element(s), index=3 d = f32[5000] get-tuple-element(s), index=4\n"
      "ROOT t = tuple(add(i, s32[] constant(1)), add(a, c), add(b, d), c, d) }\n"
      "ENTRY main { ROOT w = while(tuple(s32[] constant(0), f32[9000] parameter(0), f32[5000] "
      "parameter(1), f32[9000] parameter(2), f32[5000] parameter(3))), condition=more, body=step }",
      (test_options){.disabled_pass = "persistent-loops"});
  int kernels = 0;
  XG_EACH(loop, run.module->entry) {
    if (loop->opcode != XG_OPCODE_WHILE) continue;
    XG_EACH(step, loop->called[1]) {
      kernels += step->opcode == XG_OPCODE_FUSION;
    }
  }
  ck_assert_int_eq(kernels, 1);
}
END_TEST

XG_TEST_SUITE(strategies, cases) {
  tcase_add_loop_test(cases, makes_this_many_kernels, 0, XG_LENGTH(modules) * STRATEGIES);
  tcase_add_loop_test(cases, expensive_work_is_not_repeated_across_a_broadcast, 1, STRATEGIES);
  tcase_add_test(cases, pairwise_sums_keep_no_quadratic_temporary);
  tcase_add_test(cases, many_small_updates_share_a_few_launches_and_their_code);
  tcase_add_loop_test(cases, copies_of_a_value_round_alike, 0, STRATEGIES);
  tcase_add_loop_test(cases, a_donated_array_is_updated_in_place_unless_the_update_reads_elsewhere,
                      0, 2);
  tcase_add_test(cases, a_total_shares_the_pass_over_the_rows);
  tcase_add_test(cases, a_running_sum_is_not_recomputed_from_its_start);
  tcase_add_test(cases, a_scatter_into_zeros_still_reads_its_updates_through_views);
  tcase_add_test(cases, scatters_into_the_same_zeros_copy_nothing);
  tcase_add_test(cases, readers_of_state_that_never_changes_share_a_launch);
  tcase_add_loop_test(cases, a_remark_says_why_an_array_stays_in_memory, 0, XG_LENGTH(remarks));
  tcase_add_test(cases, a_fusion_prints_its_kernel_configuration);
  tcase_add_loop_test(cases, any_strategy_can_have_all_passes, 0, 2);
}
