// Choosing the device, and getting an executable for it.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

xg_executable_info describe_executable(const xg_executable *executable) {
  xg_executable_info info = {.struct_size = sizeof info};
  xg_status_free(xg_executable_describe(executable, &info));
  return info;
}

static bool simulator_has_architecture(void) {
  const char *architecture = getenv("XLA_GPU_SIM_ARCH");
  return architecture && *architecture;
}

// Compiling alone asks a device for its architecture only if the user has named one.
bool needs_device(const settings *given) {
  if (given->device.is_reference) return false;
  if (asks_for_run(given)) return true;
  return !given->architecture &&
         (given->device.backend == XG_BACKEND_CUDA || simulator_has_architecture());
}

// The simulator reads its settings from the environment when it is loaded.
static void configure_simulator(const settings *given) {
  char value[32];
  snprintf(value, sizeof value, "sm_%" PRId64, given->architecture);
  if (given->architecture && !simulator_has_architecture()) setenv("XLA_GPU_SIM_ARCH", value, true);
  snprintf(value, sizeof value, "%" PRId64, given->sampled_blocks);
  if (given->sampled_blocks) setenv("XLA_GPU_SIM_SAMPLE", value, true);
}

xg_status choose_device(invocation *state) {
  device_choice choice = state->given.device;
  if (state->given.sampled_blocks) choice.backend = XG_BACKEND_SIMULATOR;
  configure_simulator(&state->given);
  state->hardware.struct_size = sizeof state->hardware;
  TRY(blame_device(xg_device_describe(choice.backend, choice.ordinal, &state->hardware)));
  return blame_device(xg_device_open((xg_backend)state->hardware.backend,
                                     (int)state->hardware.ordinal, &state->opened_device));
}

static xg_status open_clock_for_tuning(invocation *state) {
  const char *model = getenv("XLA_GPU_SIM_MODEL");
  if (!model || !*model || state->given.device.is_reference) {
    notify(
        "--autotune: without a GPU or XLA_GPU_SIM_MODEL nothing can be timed, so the cost model's "
        "choices stand");
    return XG_OK;
  }
  configure_simulator(&state->given);
  TRY(blame_device(xg_device_open(XG_BACKEND_SIMULATOR, 0, &state->tuning_device)));
  state->tunes_by_prediction = true;
  notify("--autotune: the times are predicted by the simulator's clock, not measured");
  return XG_OK;
}

xg_status open_tuning_device(invocation *state) {
  const settings *given = &state->given;
  bool may_use_gpu = !given->device.is_reference && !given->sampled_blocks &&
                     given->device.backend != XG_BACKEND_SIMULATOR;
  if (may_use_gpu) {
    xg_status no_gpu =
        xg_device_open(XG_BACKEND_CUDA, given->device.ordinal, &state->tuning_device);
    if (given->device.backend == XG_BACKEND_CUDA) return no_gpu;
    xg_status_free(no_gpu);
  }
  return state->tuning_device ? XG_OK : open_clock_for_tuning(state);
}

// Machine code is worth its time only where a GPU may run it.
static uint64_t code_flag(const invocation *state) {
  if (state->given.assemble) return XG_COMPILE_MACHINE_CODE;
  bool is_run_by_gpu = !state->given.compile_only && state->hardware.backend == XG_BACKEND_CUDA;
  return state->given.save || is_run_by_gpu || (state->tuning_device && !state->tunes_by_prediction)
             ? 0
             : XG_COMPILE_PTX_ONLY;
}

// A GPU that is newer than the compiler runs the PTX of the newest target before it.
static int64_t target_of_device(const xg_device_info *hardware) {
  xg_compile_options trial = {.struct_size = sizeof trial, .flags = XG_COMPILE_PTX_ONLY};
  for (int64_t target = hardware->compute_capability; target > 0; target--) {
    trial.compute_capability = target;
    xg_status unknown = xg_check_compile_options(&trial);
    if (!unknown) return target;
    xg_status_free(unknown);
  }
  return hardware->compute_capability;
}

xg_compile_options compile_options(const invocation *state) {
  const settings *given = &state->given;
  bool is_highest = given->precision && strcmp(given->precision, "highest") == 0;
  return (xg_compile_options){
      .struct_size = sizeof(xg_compile_options),
      .flags = code_flag(state) | (is_highest ? XG_COMPILE_HIGHEST_PRECISION : 0) |
               (given->deterministic ? XG_COMPILE_DETERMINISTIC : 0) |
               (state->tuning_device ? XG_COMPILE_AUTOTUNE : 0) |
               (given->all_passes ? XG_COMPILE_ALL_PASSES : 0) |
               (given->report ? XG_COMPILE_KEEP_GRAPH : 0) |
               (given->architecture_specific ? XG_COMPILE_ARCHITECTURE_SPECIFIC : 0) |
               (given->no_cache ? 0 : XG_COMPILE_CACHE),
      .compute_capability =
          given->architecture ? given->architecture : target_of_device(&state->hardware),
      .fusion = given->fusion,
      .stream_limit = given->streams,
      .memory_limit = given->memory_limit,
      .disabled_passes = given->disabled_passes.items,
      .dump_directory = given->dump,
      .device = state->tuning_device ? state->tuning_device : state->opened_device};
}

xg_status check_compile_options(const invocation *state) {
  enum { ANY_ARCHITECTURE = 90 };  // With none, the library would ask the driver.
  xg_compile_options options = compile_options(state);
  if (!options.compute_capability) options.compute_capability = ANY_ARCHITECTURE;
  return xg_check_compile_options(&options);
}

static bool asks_for_other_code(const settings *given) {
  return given->architecture || given->fusion || given->streams || given->memory_limit ||
         given->precision || given->deterministic || given->disabled_passes.count || given->dump ||
         given->assemble || given->autotune || given->all_passes || given->report;
}

// Leaves no executable if the saved one has to be compiled again.
static xg_status load_saved(invocation *state) {
  if (asks_for_other_code(&state->given)) return XG_OK;
  TRY(xg_source_compile(state->source, NULL, &state->executable));
  int64_t saved = describe_executable(state->executable).compute_capability;
  bool is_too_new = state->hardware.struct_size && saved > state->hardware.compute_capability;
  if (!is_too_new) return XG_OK;
  notify("%s is for sm_%" PRId64 ", so its module is compiled again for sm_%" PRId64,
         state->given.file, saved, state->hardware.compute_capability);
  xg_executable_destroy(state->executable);
  state->executable = NULL;
  return XG_OK;
}

xg_status compile_or_load(invocation *state) {
  if (xg_source_is_saved(state->source)) TRY(load_saved(state));
  xg_compile_options options = compile_options(state);
  return state->executable ? XG_OK : xg_source_compile(state->source, &options, &state->executable);
}

xg_status emit_stage(invocation *state) {
  xg_compile_options options = compile_options(state);
  char *text;
  TRY(xg_source_emit(state->source, &options, state->given.emit, &text, &state->executable));
  fputs(text, stdout);
  xg_free(text);
  return XG_OK;
}
