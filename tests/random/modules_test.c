// Runs random modules under every fusion strategy, and compares with the reference evaluator.
// The test's number is the seed. XLA_GPU_TEST_SEEDS=FIRST-LAST chooses other seeds than the usual.
// A module that fails, or crashes, is left in XLA_GPU_TEST_FAILURES with its arguments.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/random.h"
#include "core/files/arrays.h"
#include "core/files/file.h"
#include "random/checking.h"
#include "support/modules.h"
#include "support/run.h"

enum { USUAL_SEED_COUNT = 200 };

// How one module is compiled and run, whatever the strategy.
typedef struct {
  xg_compiler_options compiler;
  test_options run;
  const char *disabled_pass;
  bool is_miniature, favours_tiles, favours_loops, has_slow_arithmetic;
} setting;

static bool one_in(xg_random *random, int64_t odds) { return xg_random_below(random, odds) == 0; }

static const char *any_optional_pass(xg_random *random) {
  int count = 0;
  while (xg_compiler_pass_name(count, NULL)) count++;
  bool is_required;
  const char *name = xg_compiler_pass_name((int)xg_random_below(random, count), &is_required);
  return is_required ? NULL : name;
}

// On a device this feeble, the cost model treats thousands of elements as it would millions.
static void make_miniature(xg_target *target) {
  const double shrinkage = 2048;
  xg_resize_target(&test_arena, target, 2, target->costs->bytes_per_second / shrinkage,
                   target->cache_bytes / (int64_t)shrinkage);
  xg_cost_table *costs = XG_COPY_ARRAY(&test_arena, target->costs, 1);
  const double rest = shrinkage / 64;  // Beyond what having so few multiprocessors explains.
  costs->operations_per_second /= rest;
  costs->tensor_operations_per_second /= rest;
  costs->l1_bytes_per_second /= rest;
  costs->l2_bytes_per_second /= rest;
  costs->tile_copy_bytes_per_second /= rest;
  costs->im2col_pixels_per_second /= rest;
  costs->tile_copy_seconds /= rest;
  target->costs = costs;
}

// With a hopeless cuBLAS, and on Hopper a slow mma.sync, small products get what large ones would.
static void favour_tiles(xg_target *target) {
  xg_cost_table *costs = XG_COPY_ARRAY(&test_arena, target->costs, 1);
  costs->library_start_seconds = 1;
  costs->tile_copy_seconds *= 100;  // Which persistent blocks pay only once.
  if (target->architecture == 90) costs->pipeline_seconds = costs->library_start_seconds / 10;
  target->costs = costs;
}

// With dear launches and free barriers, small loops are spread over blocks as large ones would be.
static void favour_loops(xg_target *target) {
  xg_cost_table *costs = XG_COPY_ARRAY(&test_arena, target->costs, 1);
  costs->launch_seconds *= 100;
  costs->grid_barrier_seconds = costs->cluster_barrier_seconds = 0;
  target->costs = costs;
}

// Small integer products then go by digits, and windows by whichever form folds least.
static void slow_arithmetic(xg_target *target) {
  xg_cost_table *costs = XG_COPY_ARRAY(&test_arena, target->costs, 1);
  costs->operations_per_second /= 2048;
  target->costs = costs;
}

static void draw_setting(uint64_t seed, setting *drawn) {
  static const int architectures[] = {90, 90, 90, 80, 75, 120};
  xg_random random = {~seed};
  *drawn = (setting){.run = {.compiler = &drawn->compiler}};
  xg_target *target = &drawn->compiler.target;
  int architecture = architectures[xg_random_below(&random, XG_LENGTH(architectures))];
  XG_ASSERT_OK(xg_target_describe(runnable_architecture(architecture), target));
  target->deterministic = one_in(&random, 5);
  target->highest_precision = one_in(&random, 5);
  if (one_in(&random, 4)) target->stream_limit = 1;
  drawn->is_miniature = one_in(&random, 2);
  if (drawn->is_miniature) make_miniature(target);
  drawn->favours_tiles = one_in(&random, 2);
  if (drawn->favours_tiles) favour_tiles(target);
  if (one_in(&random, 3)) drawn->disabled_pass = any_optional_pass(&random);
  drawn->compiler.passes = (xg_pass_options){.disabled = &drawn->disabled_pass,
                                             .disabled_count = !!drawn->disabled_pass};
  drawn->run.no_graphs = one_in(&random, 4);
  drawn->compiler.runs_all_passes = one_in(&random, 3);
  drawn->run.runs = 1 + one_in(&random, 6);
  drawn->favours_loops = one_in(&random, 3);
  if (drawn->favours_loops) favour_loops(target);
  drawn->has_slow_arithmetic = !drawn->favours_tiles && one_in(&random, 3);
  if (drawn->has_slow_arithmetic) slow_arithmetic(target);
}

static const char *describe(const setting *drawn) {
  const xg_target *target = &drawn->compiler.target;
  return xg_arena_printf(
      &test_arena, "--arch=sm_%d --fusion=%s --streams=%d --graphs=%s --repeat=%d%s%s%s%s%s%s%s%s",
      target->architecture, drawn->compiler.fusion, target->stream_limit,
      drawn->run.no_graphs ? "off" : "on", drawn->run.runs,
      target->deterministic ? " --deterministic" : "",
      target->highest_precision ? " --matmul-precision=highest" : "",
      drawn->disabled_pass ? " --disable-pass=" : "",
      drawn->disabled_pass ? drawn->disabled_pass : "",
      drawn->is_miniature ? ", for a miniature device" : "",
      drawn->favours_tiles ? ", favouring tiled products" : "",
      drawn->favours_loops ? ", favouring loops in one kernel" : "",
      drawn->has_slow_arithmetic ? ", with slow arithmetic" : "");
}

static void check_run(const random_program *program, const char *text, const setting *drawn,
                      xg_literal_vector expected) {
  test_run run = compile_text(text, drawn->run, XG_STAGE_PTX);
  // ptxas miscompiles sums of its result (gpu/llvm/errata.c), which no simulator would show.
  for (int i = 0; i < run.plan->module_count; i++)
    ck_assert_msg(!strstr(run.plan->modules[i].ptx, "mul.hi"), "%s: a mul.hi", describe(drawn));
  run.arguments = program->arguments;
  xg_status status = run_plan(&run, drawn->run);
  ck_assert_msg(!status, "%s: %.2000s", describe(drawn), xg_status_message(status));
  check_results(program, run.results, expected, may_use_tf32(&drawn->compiler.target),
                describe(drawn));
}

// Strategies often agree on a small module, and the same final module need not run twice.
static void check_strategies(const random_program *program, const char *text, setting *drawn) {
  xg_literal_vector expected = evaluate_module(parse_module(text), program->arguments);
  XG_VECTOR(const char *) finals = {0};
  for (int i = 0; (drawn->compiler.fusion = xg_fusion_strategy_name(i)); i++) {
    const char *final = print_module(compile_text(text, drawn->run, XG_STAGE_PLAN).module);
    bool is_new = true;
    for (int k = 0; k < finals.count; k++) is_new &= strcmp(final, finals.items[k]) != 0;
    if (is_new) check_run(program, text, drawn, expected);
    XG_PUSH(&test_arena, &finals, final);
  }
}

START_TEST(agrees_with_the_reference) {
  random_program program = generate_program(&test_arena, (uint64_t)_i);
  const char *text = print_module(program.module), *folder = getenv("XLA_GPU_TEST_FAILURES");
  const char *module_path = xg_arena_printf(&test_arena, "%s/%d.hlo", folder ? folder : "", _i);
  const char *arguments_path = xg_arena_printf(&test_arena, "%s/%d.npz", folder ? folder : "", _i);
  if (folder) {
    XG_ASSERT_OK(xg_file_replace(module_path, text, strlen(text)));
    XG_ASSERT_OK(xg_write_npz(arguments_path, program.arguments.count, program.arguments.items));
  }
  setting drawn;
  draw_setting((uint64_t)_i, &drawn);
  check_strategies(&program, text, &drawn);
  if (folder) ck_assert(unlink(module_path) == 0 && unlink(arguments_path) == 0);
}
END_TEST

XG_TEST_SUITE(random_modules, cases) {
  add_seeded_test(cases, agrees_with_the_reference, USUAL_SEED_COUNT);
}
