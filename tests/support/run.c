#include "support/run.h"

#include <string.h>

#include "streams/transfer.h"

bool tests_run_on_gpu(void) {
  const char *device = getenv("XLA_GPU_TEST_DEVICE");
  return device && strcmp(device, "cuda") == 0;
}

// It stays open, or every run would pay for a new context.
static xg_status open_gpu(xg_executor **out_executor) {
  static xg_executor *gpu;
  if (!gpu) XG_TRY(xg_executor_open(XG_PLATFORM_CUDA, 0, &gpu));
  *out_executor = gpu;
  return XG_OK;
}

int runnable_architecture(int wanted) {
  if (!tests_run_on_gpu()) return wanted;
  xg_hardware hardware;
  XG_ASSERT_OK(xg_platform_describe(XG_PLATFORM_CUDA, 0, &hardware));
  return (int)xg_min(wanted, hardware.architecture);
}

static xg_compiler_options compiler_options(const test_options *options, xg_stage stage) {
  xg_compiler_options compiler = {.fusion = options->fusion};
  int architecture = options->architecture ? options->architecture : 90;
  if (stage == XG_STAGE_PTX) architecture = runnable_architecture(architecture);
  XG_ASSERT_OK(xg_target_describe(architecture, &compiler.target));
  compiler.target.deterministic = options->deterministic;
  compiler.target.highest_precision = options->highest_precision;
  if (options->stream_limit) compiler.target.stream_limit = options->stream_limit;
  XG_VECTOR(const char *) disabled = {0};
  if (options->disabled_pass) XG_PUSH(&test_arena, &disabled, options->disabled_pass);
  if (options->keeps_cublas) XG_PUSH(&test_arena, &disabled, "tiled-products");
  compiler.passes = (xg_pass_options){.disabled = disabled.items, .disabled_count = disabled.count};
  if (options->compiler) compiler = *options->compiler;
  compiler.stage = stage;
  return compiler;
}

test_run compile_text(const char *text, test_options options, xg_stage stage) {
  test_run run = {.module = parse_text(text)};
  xg_compiler_options compiler = compiler_options(&options, stage);
  xg_compilation compilation = {0};
  xg_status status = xg_compile_module(run.module, &compiler, &compilation);
  ck_assert_msg(!status, "%.1500s\n%.2000s", xg_status_message(status), text);
  run.plan = compilation.plan;
  return run;
}

static xg_status set_up_simulator(int architecture, int64_t sampled_blocks) {
  const xg_sim_control_table *simulator;
  XG_TRY(xg_platform_simulator(&simulator));
  xg_sim_settings settings;
  simulator->get_settings(&settings);
  settings.compute_capability = architecture;
  settings.sampled_blocks = sampled_blocks;
  return simulator->set_settings(&settings) ? XG_OK : xg_invalid("no sm_%d", architecture);
}

typedef struct {
  xg_executor *executor;
  xg_program *program;
  xg_device_address *arguments, *results;
} device_state;

static xg_status allocate_arrays(xg_executor *executor, const xg_plan_array *arrays, int count,
                                 xg_device_address *addresses) {
  for (int i = 0; i < count; i++)
    XG_TRY(xg_executor_allocate(executor, xg_shape_bytes(arrays[i].shape), NULL, &addresses[i]));
  return XG_OK;
}

static xg_status run_once(const device_state *device, test_run *run) {
  const xg_sim_control_table *simulator = xg_executor_simulator(device->executor);
  for (int i = 0; i < run->arguments.count; i++) {
    const xg_plan_array *array = &run->plan->arguments[i];
    XG_TRY(xg_transfer_to_device(
        device->executor,
        array->donation < 0 ? device->arguments[i] : device->results[array->donation],
        run->arguments.items[i].data, xg_shape_bytes(array->shape), NULL));
  }
  if (simulator) simulator->clear_counters();
  xg_run_request request = {.arguments = device->arguments, .results = device->results};
  XG_TRY(xg_program_run(device->program, &request, &run->counts));
  XG_TRY(xg_executor_synchronize(device->executor, NULL));
  if (!simulator) return XG_OK;
  xg_sim_totals totals = {0};
  simulator->get_counters(&totals);
  run->work = totals.kernels;
  return XG_OK;
}

static xg_status run_on(device_state *device, test_run *run, const test_options *options) {
  const xg_plan *plan = run->plan;
  XG_TRY(xg_program_load(device->executor, plan,
                         &(xg_program_options){.no_graphs = options->no_graphs}, &device->program));
  XG_TRY(
      allocate_arrays(device->executor, plan->arguments, plan->argument_count, device->arguments));
  XG_TRY(allocate_arrays(device->executor, plan->results, plan->result_count, device->results));
  for (int i = 0; i < xg_max(options->runs, 1); i++) XG_TRY(run_once(device, run));
  run->results = (xg_literal_vector){0};
  for (int i = 0; i < plan->result_count && !options->sampled_blocks; i++) {
    xg_literal result;
    XG_TRY(xg_literal_allocate(&test_arena, plan->results[i].shape, &result));
    XG_TRY(xg_transfer_to_host(device->executor, result.data, device->results[i],
                               xg_shape_bytes(result.shape), NULL));
    XG_PUSH(&test_arena, &run->results, result);
  }
  return XG_OK;
}

static xg_status run_with(xg_executor *executor, test_run *run, const test_options *options) {
  int array_count = run->plan->argument_count + run->plan->result_count;
  device_state device = {executor,
                         .arguments = XG_NEW_ARRAY(&test_arena, xg_device_address, array_count)};
  device.results = device.arguments + run->plan->argument_count;
  xg_status status = run_on(&device, run, options);
  xg_program_unload(device.program);
  for (int i = 0; i < array_count; i++)
    status = xg_status_first(status, xg_executor_free(executor, device.arguments[i], NULL));
  return status;
}

static xg_status run_on_simulator(test_run *run, const test_options *options) {
  xg_executor *executor = NULL;
  XG_TRY(set_up_simulator(run->plan->architecture, options->sampled_blocks));
  XG_TRY(xg_executor_open(XG_PLATFORM_SIMULATOR, 0, &executor));
  xg_status status = run_with(executor, run, options);
  xg_executor_close(executor);
  return status;
}

// The simulator computes these with OpenBLAS, which a GPU's host may lack.
static bool calls_blas(const xg_plan *plan) {
  return count_steps(&plan->main, XG_STEP_GEMM) + count_steps(&plan->main, XG_STEP_SOLVE) +
             count_steps(&plan->main, XG_STEP_CUSOLVER) >
         0;
}

xg_status run_plan(test_run *run, test_options options) {
  int architecture = run->plan->architecture;
  if (!tests_run_on_gpu() || options.sampled_blocks ||
      runnable_architecture(architecture) < architecture)
    return run_on_simulator(run, &options);
  if (!calls_blas(run->plan)) XG_TRY(run_on_simulator(run, &options));
  xg_executor *gpu = NULL;
  XG_TRY(open_gpu(&gpu));
  return run_with(gpu, run, &options);
}

bool may_use_tf32(const xg_target *target) {
  return !target->highest_precision && target->architecture >= 80;
}

test_run run_text(const char *text, test_options options) {
  const xg_module *original = parse_text(text);
  test_run run = compile_text(text, options, XG_STAGE_PTX);
  run.arguments =
      options.arguments.count ? options.arguments : random_arguments(original, options.seed);
  xg_status status = run_plan(&run, options);
  ck_assert_msg(!status, "%.1500s\n%.2000s", xg_status_message(status), text);
  xg_target target = compiler_options(&options, XG_STAGE_PTX).target;
  xg_literal_vector expected = evaluate_module(original, run.arguments);
  if (options.tolerance > 0) assert_results_agree(run.results, expected, options.tolerance, text);
  assert_only_rounding_differs(
      run.results, expected,
      (xg_checked_run){original, &run.arguments, .allows_tf32 = may_use_tf32(&target)}, text);
  return run;
}

int count_fusions(const xg_module *module, const char *family) {
  xg_computation_vector computations = xg_module_control_computations(&test_arena, module);
  int count = 0;
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (instruction->opcode != XG_OPCODE_FUSION) continue;
      const char *own = instruction->attributes.fusion->family;
      count += !family || (own && strcmp(own, family) == 0);
    }
  }
  return count;
}

int count_steps(const xg_sequence *sequence, xg_step_kind kind) {
  int count = 0;
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_step *step = &sequence->steps[i];
    count += step->kind == kind;
    for (int k = 0; k < step->sequence_count; k++) count += count_steps(&step->sequences[k], kind);
  }
  return count;
}
