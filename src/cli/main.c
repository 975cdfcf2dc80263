// The order of the stages, and the exit status.
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/comparison/comparison.h"

enum { EXIT_DIFFERENT = 1, EXIT_BAD_INPUT = 2, EXIT_FAULT = 3 };

static void list_passes(void) {
  bool required;
  for (int i = 0; xg_pass_name(i, &required); i++)
    printf("%s%s\n", xg_pass_name(i, NULL), required ? " (required)" : "");
}

static xg_status list_backend(xg_backend backend) {
  int count;
  TRY(xg_device_count(backend, &count));
  for (int i = 0; i < count; i++) {
    xg_device_info info = {.struct_size = sizeof info};
    TRY(xg_device_describe(backend, i, &info));
    if (backend == XG_BACKEND_CUDA)
      printf("cuda:%-3d", i);
    else
      printf("%-8s", "sim");
    printf("%s, sm_%" PRId64 ", %" PRId64 " multiprocessors, %s\n", info.name,
           info.compute_capability, info.multiprocessors,
           format_bytes((double)info.memory_bytes).text);
  }
  return XG_OK;
}

static xg_status list_devices(void) {
  xg_status no_gpu = list_backend(XG_BACKEND_CUDA);
  if (no_gpu) notify("no GPU: %s", xg_status_message(no_gpu));
  xg_status_free(no_gpu);
  return list_backend(XG_BACKEND_SIMULATOR);
}

static xg_status print_information(const settings *given) {
  if (given->help) print_help();
  if (given->version) printf("xla-gpu-run %s\n", xg_version());
  if (given->list_passes) list_passes();
  if (given->list_devices) TRY(list_devices());
  return flush_standard_output();
}

// The reference evaluator runs the module as it is written.
static bool needs_executable(const settings *given) {
  return !given->device.is_reference || given->compile_only || given->save || given->statistics ||
         given->bench || given->trace || given->dump || given->compare_fusion;
}

static xg_status process_module(invocation *state) {
  const settings *given = &state->given;
  if (needs_device(given)) TRY(choose_device(state));
  if (given->autotune) TRY(open_tuning_device(state));
  if (given->compare_fusion) TRY(warm_up_compiler(state));
  if (given->emit) {
    TRY(emit_stage(state));
  } else if (needs_executable(given)) {
    TRY(compile_or_load(state));
    TRY(check_output_format(state));
  }
  bool runs = asks_for_run(given);
  if (given->compare_fusion) TRY(compile_contenders(state, &runs));
  TRY(runs ? run_module(state) : report_profiles(state));
  if (given->compare_fusion) print_comparison(state);
  return XG_OK;
}

static xg_status process(invocation *state) {
  const settings *given = &state->given;
  if (asks_for_information(given)) return print_information(given);
  if (given->calibrate) return calibrate_device(state);
  TRY(check_compile_options(state));
  uint64_t flags = (given->fill_elided ? XG_COMPILE_FILL_ELIDED : 0) |
                   (given->drop_callbacks ? XG_COMPILE_DROP_CALLBACKS : 0);
  TRY(xg_source_open(given->file, flags, &state->source));
  TRY(check_destinations(state));
  TRY(keeping_standard_output_clear(process_module, state));
  defer_interrupts(true);
  xg_status status = write_destinations(state);
  defer_interrupts(false);
  return status;
}

static void release_invocation(invocation *state) {
  handle_interrupts(NULL);
  release_binding(&state->bound);
  release_comparison(state);
  xg_profile_destroy(state->profile);
  xg_free(state->trace);
  xg_executable_destroy(state->executable);
  close_devices(&state->devices);
  xg_device_close(state->opened_device);
  xg_device_close(state->tuning_device);
  xg_arrays *lists[] = {state->arguments, state->results, state->expected};
  for (int i = 0; i < LENGTH(lists); i++) xg_arrays_destroy(lists[i]);
  xg_source_close(state->source);
  release_settings(&state->given);
}

static int exit_status(xg_code code, bool results_differ) {
  switch (code) {
    case XG_CODE_OK: return results_differ ? EXIT_DIFFERENT : EXIT_SUCCESS;
    case XG_CODE_INVALID:
    case XG_CODE_UNSUPPORTED:
    case XG_CODE_MEMORY: return EXIT_BAD_INPUT;
    default: return EXIT_FAULT;
  }
}

int main(int count, char **words) {
  invocation state = {0};
  handle_interrupts(NULL);
  signal(SIGXFSZ, SIG_IGN);  // A file past `ulimit -f` is then an error, like one on a full disk.
  xg_status status = parse_settings(count, words, &state.given);
  if (!status) status = process(&state);
  xg_code code = xg_status_code(status);
  if (status)
    notify("%s%s", code == XG_CODE_INTERNAL ? "internal error: " : "", xg_status_message(status));
  xg_status_free(status);
  release_invocation(&state);
  return exit_status(code, state.results_differ);
}
