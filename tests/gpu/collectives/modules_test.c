// Compiled collectives against the reference evaluator's lock step, and the plans that they get.
#include <math.h>

#include "core/evaluator/lock_step.h"
#include "support/devices.h"
#include "support/sharded.h"

static const char *module_of(int devices, const char *text) {
  return xg_arena_printf(&test_arena, "HloModule m, replica_count=%d\n%s", devices, text);
}

#define REDUCER(name, type, body) \
  name " { a = " type "[] parameter(0) b = " type "[] parameter(1) ROOT c = " body " }\n"
#define ADD REDUCER("add", "f32", "add(a, b)")
#define HALVES "replica_groups={{3,0},{1,2}}"

static const xg_plan *run_in_lock_step(int devices, const char *body, test_options options) {
  const char *text = module_of(devices, body);
  const xg_module *reference = xg_build_lock_step(&test_arena, partition_text(text));
  xg_literal_vector arguments =
      options.arguments.count ? options.arguments : random_arguments(reference, 1);
  xg_literal_vector expected = evaluate_module(reference, arguments), results = {0};
  const xg_plan *plan = compile_text(text, options, XG_STAGE_PTX).plan;
  test_devices opened = open_devices(devices);
  xg_executable *executable = executable_of(plan);
  xg_run_info info = {.struct_size = sizeof info};
  xg_run_options run = {.struct_size = sizeof run,
                        .flags = options.no_graphs ? XG_RUN_NO_GRAPHS : 0,
                        .out_info = &info};
  for (int i = 0; i < 2; i++) {
    XG_ASSERT_OK(run_on_devices(&opened, executable, arguments, &run, &results));
    assert_results_agree(results, expected, 1e-5, text);
  }
  ck_assert_msg(!info.graph_refusal, "%s", info.graph_refusal);
  xg_executable_destroy(executable);
  close_devices(&opened);
  return plan;
}

static const struct {
  int devices;
  const char *text;
} modules[] = {
    // Groups out of order, and dimensions other than the first.
    {4, ADD "ENTRY e { x = f32[2,4,3] parameter(0)\n"
            "r = f32[2,4,3] all-reduce(x), " HALVES ", to_apply=add\n"
            "s = f32[2,2,3] reduce-scatter(x), dimensions={1}, " HALVES ", to_apply=add\n"
            "g = f32[2,4,6] all-gather(x), dimensions={2}, " HALVES "\n"
            "t = f32[2,4,3] all-to-all(x), dimensions={1}, replica_groups={{2,0,3,1}}\n"
            "ROOT all = tuple(r, s, g, t) }"},
    // Devices that get nothing, or keep their own.
    {4,
     "ENTRY e { x = c64[3] parameter(0) y = s4[5] parameter(1)\n"
     "p = c64[3] collective-permute(x), source_target_pairs={{0,1},{1,0},{2,2}}\n"
     "b = s4[5] collective-broadcast(y), replica_groups={{2,1}}\n"
     "id = u32[] replica-id() ROOT all = tuple(p, b, id, add(id, id)) }"},
    // Types that NCCL cannot reduce.
    {2, REDUCER("any", "pred", "or(a, b)") REDUCER("all", "pred", "and(a, b)")
            REDUCER("s16", "s16", "multiply(a, b)") REDUCER("s4", "s4", "add(a, b)") REDUCER(
                "u16", "u16", "maximum(a, b)") REDUCER("f8", "f8e4m3fn", "add(a, b)")
                REDUCER("c64", "c64",
                        "add(a, b)") "ENTRY e { p = pred[9] parameter(0) h = s16[9] parameter(1) n "
                                     "= s4[9] parameter(2)\n"
                                     "u = u16[8] parameter(3) f = f8e4m3fn[9] parameter(4) z = "
                                     "c64[9] parameter(5)\n"
                                     "r0 = pred[9] all-reduce(p), to_apply=any r1 = pred[9] "
                                     "all-reduce(p), to_apply=all\n"
                                     "r2 = s16[9] all-reduce(h), to_apply=s16 r3 = s4[9] "
                                     "all-reduce(n), to_apply=s4\n"
                                     "r4 = u16[4] reduce-scatter(u), dimensions={0}, to_apply=u16\n"
                                     "r5 = f8e4m3fn[9] all-reduce(f), to_apply=f8 r6 = c64[9] "
                                     "all-reduce(z), to_apply=c64\n"
                                     "ROOT t = tuple(r0, r1, r2, r3, r4, r5, r6) }"},
    // Reducers that it lacks, over an odd number of devices.
    {3, REDUCER("xor", "u32", "xor(a, b)") REDUCER(
            "norm", "f32",
            "sqrt(add(multiply(a, a), multiply(b, b)))") "ENTRY e { u = u32[2,6] parameter(0) x = "
                                                         "f32[] parameter(1)\n"
                                                         "r = u32[2,2] reduce-scatter(u), "
                                                         "dimensions={1}, to_apply=xor\n"
                                                         "n = f32[] all-reduce(x), to_apply=norm "
                                                         "ROOT t = tuple(r, n) }"},
    // A loop whose condition communicates too, and a branch that only one group takes.
    {4, ADD REDUCER(
            "max", "s32",
            "maximum(a, b)") "cond { s = (s32[], f32[3]) parameter(0) i = get-tuple-element(s), "
                             "index=0\n"
                             "  m = s32[] all-reduce(i), to_apply=max ROOT c = pred[] compare(m, "
                             "s32[] constant(6)), direction=LT }\n"
                             "body { s = (s32[], f32[3]) parameter(0) i = get-tuple-element(s), "
                             "index=0 x = get-tuple-element(s), index=1\n"
                             "  y = f32[3] collective-permute(x), "
                             "source_target_pairs={{0,1},{1,2},{2,3},{3,0}}\n"
                             "  ROOT t = tuple(add(i, s32[] constant(1)), add(x, y)) }\n"
                             "sum { x = f32[3] parameter(0) ROOT r = f32[3] all-reduce(x), "
                             "replica_groups={{0,1},{2,3}}, to_apply=add }\n"
                             "flip { x = f32[3] parameter(0) ROOT r = negate(x) }\n"
                             "ENTRY e { x = f32[3] parameter(0) id = s32[] convert(u32[] "
                             "replica-id())\n"
                             "  w = (s32[], f32[3]) while(tuple(id, x)), condition=cond, body=body "
                             "y = get-tuple-element(w), index=1\n"
                             "  low = pred[] compare(id, s32[] constant(2)), direction=LT\n"
                             "  ROOT r = f32[3] conditional(low, y, y), true_computation=sum, "
                             "false_computation=flip }"},
    // Two runs of rows for each peer, whose sizes and places depend on the sender.
    {2,
     "ENTRY e { x = f32[6,2] parameter(0) old = f32[9,2] parameter(1)\n"
     "id = s32[4] broadcast(s32[] convert(u32[] replica-id())), dimensions={}\n"
     "starts = s32[4] constant({0, 1, 3, 5}) sizes = add(s32[4] constant({1, 1, 1, 0}), id)\n"
     "places = add(s32[4] constant({0, 2, 1, 3}), multiply(id, s32[4] constant({4, 4, 4, 4})))\n"
     "received = s32[4] all-to-all(sizes), dimensions={0}\n"
     "ROOT r = f32[9,2] ragged-all-to-all(x, old, starts, sizes, places, received) }"},
};

START_TEST(collectives_match_the_reference) {
  run_in_lock_step(modules[_i / 2].devices, modules[_i / 2].text,
                   (test_options){.no_graphs = _i % 2});
}
END_TEST

START_TEST(extremes_keep_nans_and_signed_zeros) {
  static float values[2][6] = {{NAN, 1, -0.0F, -3, INFINITY, -NAN}, {2, NAN, 0, -2, -INFINITY, 5}};
  xg_literal arguments[2];
  for (int i = 0; i < 2; i++)
    arguments[i] = (xg_literal){xg_array_shape(&test_arena, XG_F32, XG_LIST(6)), values[i]};
  run_in_lock_step(2, REDUCER("max", "f32", "maximum(a, b)") REDUCER("min", "bf16", "minimum(a, b)")
                   "ENTRY e { x = f32[6] parameter(0) h = bf16[6] convert(x)\n"
                   "high = f32[6] all-reduce(x), to_apply=max low = bf16[6] all-reduce(h), to_apply=min\n"
                   "ROOT t = tuple(high, low, divide(sign(high), high), divide(exponential(low), low)) }",
                   (test_options){.arguments = {arguments, 2, 2}});
}
END_TEST

// The two at one depth from the start, and then the two at one depth from the end.
START_TEST(small_independent_collectives_are_combined) {
  const char *text = ADD
      "ENTRY e { x = f32[8] parameter(0) y = f32[3] parameter(1)\n"
      "a = f32[16] all-gather(x), dimensions={0} b = f32[6] all-gather(y), dimensions={0}\n"
      "early = f32[3] all-reduce(sine(y)), to_apply=add\n"
      "late = f32[16] all-reduce(cosine(a)), to_apply=add ROOT t = tuple(b, early, late) }";
  const xg_plan *plan =
      run_in_lock_step(2, text, (test_options){.disabled_pass = _i ? "combine-collectives" : NULL});
  ck_assert_int_eq(count_steps(&plan->main, XG_STEP_COLLECTIVE), _i ? 4 : 2);
}
END_TEST

START_TEST(a_loop_with_a_collective_is_never_one_kernel) {
  const xg_plan *plan =
      run_in_lock_step(2,
                       ADD
                       "cond { s = (s32[], f32[4]) parameter(0) i = get-tuple-element(s), index=0\n"
                       "  ROOT c = pred[] compare(i, s32[] constant(40)), direction=LT }\n"
                       "body { s = (s32[], f32[4]) parameter(0) i = get-tuple-element(s), index=0 "
                       "x = get-tuple-element(s), index=1\n"
                       "  y = f32[4] all-reduce(x), to_apply=add ROOT t = tuple(add(i, s32[] "
                       "constant(1)), tanh(y)) }\n"
                       "ENTRY e { w = (s32[], f32[4]) while(tuple(s32[] constant(0), f32[4] "
                       "parameter(0))), condition=cond, body=body\n"
                       "  ROOT y = get-tuple-element(w), index=1 }",
                       (test_options){0});
  ck_assert_int_eq(count_steps(&plan->main, XG_STEP_REPEAT), 1);
  ck_assert_int_gt(count_steps(&plan->main, XG_STEP_COLLECTIVE), 0);
}
END_TEST

// Each layer gathers its weights, and multiplies by them.
static const char *layers_of(int count, int width, int rows) {
  const char *text =
      xg_arena_printf(&test_arena, "ENTRY e { x0 = f32[%d,%d] parameter(0)\n", rows, width);
  for (int i = 0; i < count; i++)
    text = xg_arena_printf(
        &test_arena,
        "%s s%d = f32[%d,%d] parameter(%d) w%d = f32[%d,%d] all-gather(s%d), dimensions={0}\n"
        "x%d = f32[%d,%d] dot(x%d, w%d), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n",
        text, i, width / 2, width, i + 1, i, width, width, i, i + 1, rows, width, i, i);
  return xg_arena_printf(&test_arena, "%s}", text);
}

// The gathers that are issued before the product of the layer ahead of their own has had to end.
static int count_prefetches(const xg_plan *plan) {
  int gathers = 0, products = 0, prefetches = 0;
  for (const xg_step *step = plan->main.steps; step < plan->main.steps + plan->main.step_count;
       step++) {
    products += step->kind == XG_STEP_GEMM;
    if (step->kind == XG_STEP_COLLECTIVE)
      prefetches += step->stream == 1 && gathers++ >= xg_max(products, 1);
  }
  return prefetches;
}

START_TEST(weights_are_fetched_ahead_within_the_memory_limit) {
  enum { LAYERS = 6, WIDTH = 4096, ROWS = 4096, MATRIX_BYTES = 4 * WIDTH * WIDTH };
  const char *text = module_of(2, layers_of(LAYERS, WIDTH, ROWS));
  xg_compiler_options options = {
      .passes = {.disabled = (const char *[]){"tiled-products"}, .disabled_count = 1}};
  XG_ASSERT_OK(xg_target_describe(90, &options.target));
  const xg_plan *unlimited =
      compile_text(text, (test_options){.compiler = &options}, XG_STAGE_PLAN).plan;
  ck_assert_int_eq(count_prefetches(unlimited), LAYERS - 1);
  ck_assert_int_lt(unlimited->temporary_bytes, 5L * MATRIX_BYTES);

  int64_t fixed_bytes = 2L * MATRIX_BYTES + LAYERS * MATRIX_BYTES / 2;
  options.target.memory_limit = fixed_bytes + unlimited->temporary_bytes + 4096;
  const xg_plan *exact =
      compile_text(text, (test_options){.compiler = &options}, XG_STAGE_PLAN).plan;
  ck_assert_int_eq(count_prefetches(exact), LAYERS - 1);
  options.target.memory_limit -= MATRIX_BYTES / 2;
  const xg_plan *tight =
      compile_text(text, (test_options){.compiler = &options}, XG_STAGE_PLAN).plan;
  ck_assert_int_le(fixed_bytes + tight->temporary_bytes, options.target.memory_limit);
}
END_TEST

// With latencies this large beside the work, the small layers overlap too, and can be run.
START_TEST(overlapped_collectives_do_not_race) {
  const xg_plan *plan = run_in_lock_step(
      2, layers_of(4, 64, 64),
      (test_options){
          .disabled_pass = "combine-collectives", .keeps_cublas = true, .highest_precision = true});
  ck_assert_int_eq(plan->main.stream_count, 2);
}
END_TEST

// A link this slow makes even these weights worth fetching a trip early.
START_TEST(a_loop_gathers_the_next_trips_weights) {
  xg_compiler_options options = {0};
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(90), &options.target));
  xg_cost_table costs = *options.target.costs;
  if (_i) costs.link_bytes_per_second = 1e6;
  options.target.costs = &costs;
  const xg_plan *plan = run_in_lock_step(
      2,
      "cond { s = (s32[], f32[40,4], f32[8]) parameter(0) i = get-tuple-element(s), index=0\n"
      "  ROOT c = pred[] compare(i, s32[] constant(40)), direction=LT }\n"
      "body { s = (s32[], f32[40,4], f32[8]) parameter(0) i = get-tuple-element(s), index=0\n"
      "  all = get-tuple-element(s), index=1 x = get-tuple-element(s), index=2\n"
      "  row = f32[1,4] dynamic-slice(all, i, s32[] constant(0)), dynamic_slice_sizes={1,4}\n"
      "  w = f32[8] all-gather(f32[4] reshape(row)), dimensions={0}\n"
      "  ROOT t = tuple(add(i, s32[] constant(1)), all, add(x, w)) }\n"
      "ENTRY e { first = tuple(s32[] constant(0), f32[40,4] parameter(0), f32[8] parameter(1))\n"
      "  w = (s32[], f32[40,4], f32[8]) while(first), condition=cond, body=body\n"
      "  ROOT y = get-tuple-element(w), index=2 }",
      (test_options){.compiler = &options});
  int before_the_loop = 0;
  for (int i = 0; i < plan->main.step_count; i++)
    before_the_loop += plan->main.steps[i].kind == XG_STEP_COLLECTIVE;
  ck_assert_int_eq(before_the_loop, _i);
}
END_TEST

XG_TEST_SUITE(collectives, cases) {
  tcase_add_loop_test(cases, collectives_match_the_reference, 0, 2 * XG_LENGTH(modules));
  tcase_add_test(cases, extremes_keep_nans_and_signed_zeros);
  tcase_add_loop_test(cases, small_independent_collectives_are_combined, 0, 2);
  tcase_add_test(cases, a_loop_with_a_collective_is_never_one_kernel);
  tcase_add_test(cases, weights_are_fetched_ahead_within_the_memory_limit);
  tcase_add_loop_test(cases, a_loop_gathers_the_next_trips_weights, 0, 2);
  tcase_add_test(cases, overlapped_collectives_do_not_race);
}
