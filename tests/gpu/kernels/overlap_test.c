// Dependent launch. The simulator reports a kernel that touches memory before its wait.
#include <string.h>

#include "support/run.h"

static const char layers[] =
    "x = bf16[1,128] parameter(0)  w = bf16[128,128] parameter(1)\n"
    "a = dot(abs(x), w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "b = dot(tanh(a), w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "c = dot(sine(b), w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n";

static int count_dependent(const xg_plan *plan) {
  int count = 0;
  for (int i = 0; i < plan->kernel_count; i++) count += plan->kernels[i].attributes.dependent;
  return count;
}

static bool has_instruction(const xg_plan *plan, const char *name) {
  for (int i = 0; i < plan->module_count; i++)
    if (strstr(plan->modules[i].ptx, name)) return true;
  return false;
}

static const struct {
  test_options options;
  int dependent;
} settings[] = {{{.runs = 2}, 2},
                {{.no_graphs = true}, 2},
                {{.architecture = 80}, 0},
                {{.disabled_pass = "dependent-launch"}, 0},
                {{.disabled_pass = "hopper"}, 0}};

START_TEST(kernels_behind_another_start_early_and_fetch_their_weights) {
  const xg_plan *plan = run_text(layers, settings[_i].options).plan;
  int expected = plan->architecture >= 90 ? settings[_i].dependent : 0;
  ck_assert_int_eq(plan->kernel_count, 3);
  ck_assert_int_eq(count_dependent(plan), expected);
  ck_assert(has_instruction(plan, "prefetch.L2") == (expected > 0));
  ck_assert(has_instruction(plan, "launch_dependents") == (expected > 0));
}
END_TEST

START_TEST(a_large_grid_launches_as_usual) {
  const char *text =
      "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }\n"
      "ENTRY e { x = f32[4096,4096] parameter(0)\n"
      "s = f32[] reduce(x, f32[] constant(0)), dimensions={0,1}, to_apply=sum\n"
      "t = f32[4096,4096] broadcast(s), dimensions={}  r = subtract(x, t) }";
  const xg_plan *plan = compile_text(text, (test_options){0}, XG_STAGE_PLAN).plan;
  ck_assert_int_eq(plan->kernel_count, 2);
  ck_assert_int_eq(count_dependent(plan), 0);
}
END_TEST

XG_TEST_SUITE(overlap, cases) {
  tcase_add_loop_test(cases, kernels_behind_another_start_early_and_fetch_their_weights, 0,
                      XG_LENGTH(settings));
  tcase_add_test(cases, a_large_grid_launches_as_usual);
}
