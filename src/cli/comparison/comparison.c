// Compiling and running the contenders. One that is past a limit drops out, and the rest go on.
#include "cli/comparison/comparison.h"

#include <stdlib.h>
#include <string.h>

// The simulator's pace, roughly. It only decides whether a run is worth waiting for.
static const double simulated_operations_per_second = 3e8, library_operations_per_second = 2e10;
static const double patience_seconds = 20;

static int count_strategies(void) {
  int count = 0;
  while (xg_fusion_name(count)) count++;
  return count;
}

// The library lists its default last.
const char *default_strategy(void) { return xg_fusion_name(count_strategies() - 1); }

const char *verdict_name(verdict results) {
  static const char *const names[] = {
      [NOT_RUN] = "not run", [BASELINE] = "baseline", [AGREES] = "agree", [DIFFERS] = "differ"};
  return names[results];
}

static xg_status drop_out_if_past_limit(contender *entry, xg_status status) {
  if (xg_status_code(status) != XG_CODE_UNSUPPORTED) return status;
  entry->obstacle = status;
  return XG_OK;
}

xg_status warm_up_compiler(const invocation *state) {
  static const char module[] = "x = f32[4] parameter(0) y = f32[4] tanh(x)";
  xg_compile_options options = compile_options(state);
  options.dump_directory = NULL;
  options.memory_limit = 0;
  xg_executable *executable = NULL;
  TRY(xg_compile(module, strlen(module), &options, &executable));
  xg_executable_destroy(executable);
  return XG_OK;
}

static xg_status compile_contender(const invocation *state, contender *entry) {
  xg_compile_options options = compile_options(state);
  options.fusion = entry->name;
  options.dump_directory = NULL;
  return drop_out_if_past_limit(entry,
                                xg_source_compile(state->source, &options, &entry->executable));
}

static xg_status add_simulation_time(const xg_executable *executable, double *seconds) {
  xg_profile *profile = NULL;
  TRY(xg_profile_estimate(executable, &profile));
  for (int i = 0; i < xg_profile_step_count(profile); i++) {
    xg_step_info step = step_of(profile, i);
    double pace = *step.kernel ? simulated_operations_per_second : library_operations_per_second;
    *seconds += (double)step.runs * (step.operations + step.bytes) / pace;
  }
  xg_profile_destroy(profile);
  return XG_OK;
}

static bool insists_on_running(const settings *given) {
  return given->device.backend == XG_BACKEND_SIMULATOR || given->check || given->expect ||
         given->output || given->sampled_blocks;
}

static xg_status decide_whether_to_simulate(invocation *state, bool *runs) {
  comparison *field = state->comparison;
  double seconds = 0;
  for (int i = 0; i < field->count; i++)
    if (field->contenders[i].executable)
      TRY(add_simulation_time(field->contenders[i].executable, &seconds));
  if (seconds <= patience_seconds || state->given.sampled_blocks) return XG_OK;
  *runs = insists_on_running(&state->given);
  if (*runs)
    notify("simulating every strategy may take %s", format_seconds(seconds).text);
  else
    field->why_not_run =
        "there is no GPU, and the module is too large to simulate quickly (--device=sim does so "
        "anyway)";
  return XG_OK;
}

xg_status compile_contenders(invocation *state, bool *runs) {
  const settings *given = &state->given;
  comparison *field = state->comparison = allocate_array(1, sizeof *field);
  field->count = count_strategies();
  field->contenders = allocate_array(field->count, sizeof *field->contenders);
  for (int i = 0; i < field->count; i++) {
    contender *entry = &field->contenders[i];
    entry->name = xg_fusion_name(i);
    if (strcmp(entry->name, given->fusion) == 0) {
      field->chosen = entry;
      entry->executable = state->executable;
    } else {
      TRY(compile_contender(state, entry));
    }
  }
  field->why_not_run = given->compile_only          ? "--compile-only runs nothing"
                       : given->device.is_reference ? "the reference evaluator fuses nothing"
                       : given->sampled_blocks      ? "--sample computes no results"
                                                    : NULL;
  bool simulates = *runs && state->hardware.backend == XG_BACKEND_SIMULATOR;
  return simulates ? decide_whether_to_simulate(state, runs) : XG_OK;
}

static xg_status measure(const invocation *state, const binding *bound, contender *entry) {
  if (state->hardware.backend == XG_BACKEND_CUDA)
    TRY(time_runs(bound, state->given.repeat, &entry->measured_seconds));
  if (is_predicting(state))
    TRY(predict_run(bound, state->results != NULL, &entry->predicted_seconds));
  return state->given.report ? profile_run(bound, true, &entry->profile) : XG_OK;
}

static xg_status judge(invocation *state, const binding *bound, contender *entry) {
  xg_arrays *results = NULL;
  char *difference = NULL;
  TRY(queue_run(bound, NULL));
  TRY(download_results(bound, &results));
  xg_status status = find_difference(state, results, state->results, &difference, NULL);
  xg_arrays_destroy(results);
  TRY(status);
  entry->results = difference ? DIFFERS : AGREES;
  if (!difference) return XG_OK;
  notify("the results of %s differ from those of %s", entry->name, state->given.fusion);
  fputs(difference, stderr);
  xg_free(difference);
  state->results_differ = true;
  return XG_OK;
}

static xg_status run_bound(invocation *state, binding *bound, contender *entry) {
  TRY(check_device_memory(entry->executable, state->device));
  TRY(bind_buffers(bound));
  if (state->results) TRY(judge(state, bound, entry));
  return measure(state, bound, entry);
}

// A loaded executable keeps its temporaries, so those that fuse least, and need most, go last.
xg_status run_contenders(invocation *state) {
  comparison *field = state->comparison;
  if (state->results) field->chosen->results = BASELINE;
  TRY(measure(state, &state->bound, field->chosen));
  uint64_t flags = state->bound.flags;
  release_binding(&state->bound);
  for (int i = field->count - 1; i >= 0; i--) {
    contender *entry = &field->contenders[i];
    if (entry == field->chosen || !entry->executable) continue;
    binding bound = {.executable = entry->executable,
                     .devices = &state->devices,
                     .values = state->arguments,
                     .flags = flags};
    xg_status status = run_bound(state, &bound, entry);
    release_binding(&bound);
    TRY(drop_out_if_past_limit(entry, status));
  }
  return XG_OK;
}

void release_comparison(invocation *state) {
  comparison *field = state->comparison;
  if (!field) return;
  for (contender *entry = field->contenders; entry < field->contenders + field->count; entry++) {
    xg_profile_destroy(entry->profile);
    xg_status_free(entry->obstacle);
    if (entry != field->chosen) xg_executable_destroy(entry->executable);
  }
  free(field->contenders);
  free(field);
}
