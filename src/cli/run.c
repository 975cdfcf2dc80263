// Running the module on a device or on the reference evaluator, and judging its results.
#include <inttypes.h>
#include <string.h>

#include "cli/comparison/comparison.h"

static xg_status read_arguments(invocation *state) {
  const settings *given = &state->given;
  TRY(xg_arrays_read_arguments(state->source, given->inputs.items, given->inputs.count,
                               &state->arguments));
  bool is_ambiguous = false;
  notify_lines(xg_arrays_notes(state->arguments, &is_ambiguous));
  if (!is_ambiguous || !given->strict_inputs) return XG_OK;
  return fail(XG_CODE_INVALID,
              "--strict-inputs refuses to guess: give each parameter one array, "
              "with its whole name or numbered as arr_0, arr_1, ...");
}

static xg_status get_arrays(invocation *state) {
  const settings *given = &state->given;
  if (given->expect) TRY(xg_arrays_read_results(state->source, given->expect, &state->expected));
  notify_lines(xg_arrays_notes(state->expected, NULL));
  if (given->inputs.count) return read_arguments(state);
  if (given->sampled_blocks)
    return xg_arrays_random_for_sampling(state->source, given->seed, &state->arguments);
  return xg_arrays_random(state->source, given->seed, &state->arguments);
}

static xg_status take_device(invocation *state) {
  state->device = state->opened_device;
  handle_interrupts(state->device);
  return open_devices(state);
}

static xg_status run_repeatedly(invocation *state) {
  const binding *bound = &state->bound;
  state->last_run.struct_size = sizeof state->last_run;
  TRY(queue_run(bound, &state->last_run));
  for (int64_t i = 1; i < state->given.repeat; i++) {
    TRY(restore_donated_arguments(bound));
    TRY(queue_run(bound, &state->last_run));
  }
  TRY(await_run(bound));
  if (state->last_run.graph_refusal)
    notify("ran without a CUDA graph: %s", state->last_run.graph_refusal);
  state->has_run = true;
  return download_results(bound, &state->results);
}

static xg_status run_on_device(invocation *state) {
  const settings *given = &state->given;
  if (state->hardware.backend == XG_BACKEND_SIMULATOR && given->device.backend == XG_BACKEND_AUTO &&
      !given->sampled_blocks)
    notify("no GPU found (--list-devices says why), so this runs on the simulator (sm_%" PRId64 ")",
           state->hardware.compute_capability);
  bool no_graphs = given->graphs && strcmp(given->graphs, "off") == 0;
  state->bound = (binding){.executable = state->executable,
                           .devices = &state->devices,
                           .values = state->arguments,
                           .flags = no_graphs ? XG_RUN_NO_GRAPHS : 0};
  TRY(bind_buffers(&state->bound));
  if (!given->sampled_blocks) TRY(run_repeatedly(state));
  TRY(report_profiles(state));
  return state->comparison ? run_contenders(state) : XG_OK;
}

// The reference does some billions of operations a second, and judging runs it several times. What
// was simulated or evaluated once is affordable, but a GPU's work may take the host hours.
static bool can_afford_reference(const invocation *state) {
  const double most_operations = 1e10;
  return state->given.check || state->hardware.backend != XG_BACKEND_CUDA ||
         describe_executable(state->executable).operations <= most_operations;
}

xg_status find_difference(const invocation *state, const xg_arrays *actual,
                          const xg_arrays *expected, char **out_difference, char **out_remarks) {
  const optional_real *relative = &state->given.relative_tolerance;
  const optional_real *absolute = &state->given.absolute_tolerance;
  xg_compare_options options = {.struct_size = sizeof options,
                                .relative = relative->is_set ? &relative->value : NULL,
                                .absolute = absolute->is_set ? &absolute->value : NULL,
                                .executable = state->device ? state->executable : NULL,
                                .arguments = can_afford_reference(state) ? state->arguments : NULL,
                                .out_remarks = out_remarks};
  return xg_arrays_compare(state->source, actual, expected, &options, out_difference);
}

static xg_status compare_with(invocation *state, const xg_arrays *expected, const char *subject) {
  char *difference, *remarks;
  TRY(find_difference(state, state->results, expected, &difference, &remarks));
  notify("results %s %s", difference ? "differ from" : "match", subject);
  if (difference) fputs(difference, stderr);
  notify_lines(remarks);
  state->results_differ |= difference != NULL;
  xg_free(difference);
  xg_free(remarks);
  return XG_OK;
}

static xg_status judge_results(invocation *state) {
  if (state->expected) TRY(compare_with(state, state->expected, state->given.expect));
  if (!state->given.check) return XG_OK;
  xg_arrays *reference = NULL;
  TRY(xg_arrays_evaluate(state->source, state->arguments, &reference));
  xg_status status = compare_with(state, reference, "the reference");
  xg_arrays_destroy(reference);
  return status;
}

xg_status run_module(invocation *state) {
  if (state->given.device.is_reference) {
    TRY(get_arrays(state));
    TRY(xg_arrays_evaluate(state->source, state->arguments, &state->results));
    state->has_run = true;
    TRY(report_profiles(state));
  } else {
    TRY(blame_device(take_device(state)));
    TRY(get_arrays(state));
    TRY(blame_device(run_on_device(state)));
    release_binding(&state->bound);
  }
  if (state->results && !state->given.output && !state->given.bench && !state->comparison) {
    char *summary = xg_arrays_summarize(state->results);
    fputs(summary, stdout);
    fflush(stdout);
    xg_free(summary);
  }
  return judge_results(state);
}
