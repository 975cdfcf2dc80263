// --bench and --trace. A time is measured on a GPU, predicted by the simulator's clock, or
// estimated by the cost model, and is never called anything else.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"

enum { WARM_UP_RUNS = 3, FEWEST_TIMED_RUNS = 15, NAME_WIDTH = 32 };

static int compare_times(const void *left, const void *right) {
  double x = *(const double *)left, y = *(const double *)right;
  return (x > y) - (x < y);
}

static xg_status time_each(const binding *bound, xg_event *events, int warm_up_runs,
                           double *seconds, int count) {
  xg_device *device = bound->devices->items[0];
  TRY(xg_event_create(device, &events[0]));
  TRY(xg_event_create(device, &events[1]));
  for (int i = 0; i < warm_up_runs; i++) TRY(queue_run(bound, NULL));
  for (int i = 0; i < count; i++) {
    TRY(restore_donated_arguments(bound));
    if (bound->devices->count > 1) TRY(await_run(bound));  // So that all start together.
    TRY(xg_event_record(device, events[0], NULL));
    TRY(queue_run(bound, NULL));
    TRY(xg_event_record(device, events[1], NULL));
    TRY(xg_event_synchronize(device, events[1]));
    TRY(xg_event_elapsed(device, events[0], events[1], &seconds[i]));
  }
  return XG_OK;
}

static xg_status find_median(const binding *bound, int warm_up_runs, int count,
                             double *out_median_seconds) {
  double *seconds = allocate_array(count, sizeof *seconds);
  xg_event events[2] = {0};
  xg_status status = time_each(bound, events, warm_up_runs, seconds, count);
  qsort(seconds, (size_t)count, sizeof *seconds, compare_times);
  *out_median_seconds = seconds[count / 2];
  for (int i = 0; i < LENGTH(events); i++) xg_event_destroy(bound->devices->items[0], events[i]);
  free(seconds);
  return status;
}

xg_status time_runs(const binding *bound, int64_t runs, double *out_median_seconds) {
  int count = runs > FEWEST_TIMED_RUNS ? (int)runs : FEWEST_TIMED_RUNS;
  return find_median(bound, WARM_UP_RUNS, count, out_median_seconds);
}

xg_status predict_run(const binding *bound, bool has_run, double *out_seconds) {
  return find_median(bound, !has_run, 1, out_seconds);
}

xg_step_info step_of(const xg_profile *profile, int index) {
  xg_step_info step = {.struct_size = sizeof step};
  xg_status_free(xg_profile_step(profile, index, &step));
  return step;
}

// Names come from the module, and must not be able to drive a terminal.
static void print_name(const char *name, int width) {
  for (; *name; name++, width--) putchar((unsigned char)*name < ' ' || *name == 127 ? '?' : *name);
  if (width > 0) printf("%*s", width, "");
}

static void print_counters(const xg_step_info *step) {
  if (step->warp_instructions == 0) {
    printf(" %9s %9s %5s %5s", "-", "-", "-", "-");
    return;
  }
  printf(" %9s %9s %4.0f%% %5" PRId64, format_count(step->warp_instructions).text,
         format_bytes(step->sector_bytes).text,
         step->sector_bytes > 0 ? 100 * step->requested_bytes / step->sector_bytes : 100,
         step->worst_bank_conflict > 1 ? step->worst_bank_conflict : 1);
}

static void print_prediction(const xg_step_info *step) {
  printf(" %-7s %9s %9s %9s", step->bound, format_seconds(step->floor_seconds).text,
         format_bytes(step->memory_bytes).text, format_bytes(step->l2_bytes).text);
  if (step->registers)
    printf(" %4" PRId64 " %6" PRId64, step->registers, step->resident_blocks);
  else
    printf(" %4s %6s", "-", "-");
}

typedef struct {
  bool is_predicted, has_counters;
  double total_seconds;
} table;

static double seconds_of(const table *shown, const xg_step_info *step) {
  return shown->is_predicted ? step->predicted_seconds : step->seconds;
}

static void print_step(const table *shown, const xg_step_info *step) {
  char grid[48] = "-";
  if (step->blocks)
    snprintf(grid, sizeof grid, "%" PRId64 "x%" PRId64, step->blocks, step->threads);
  double seconds = seconds_of(shown, step), total = shown->total_seconds;
  print_name(step->name, NAME_WIDTH);
  printf(" %-6s %12s %6" PRId64 " %9s %4.0f%% %9s %6.0f", step->kind, grid, step->runs,
         format_seconds(seconds).text, total > 0 ? 100 * seconds * (double)step->runs / total : 0,
         format_bytes(step->bytes).text, seconds > 0 ? step->bytes / seconds / 1e9 : 0);
  if (shown->is_predicted) print_prediction(step);
  if (shown->has_counters) print_counters(step);
  if (*step->source) fputs("  ", stdout);
  print_name(step->source, 0);
  putchar('\n');
}

static void print_heading(const invocation *state, const table *shown, bool is_measured) {
  if (is_measured) {
    printf("Measured on %s, each step alone.\n", state->hardware.name);
  } else if (shown->is_predicted) {
    fputs("Times are predicted by the simulator's clock for the ", stdout);
    print_name(state->hardware.modelled_name, 0);
    puts(", not measured. Steps run one at a time.");
  } else {
    printf("Times are the cost model's estimates for sm_%" PRId64 ", not measurements.%s\n",
           describe_executable(state->executable).compute_capability,
           shown->has_counters ? " The simulator counted the last four columns." : "");
  }
  printf("%-*s %-6s %12s %6s %9s %5s %9s %6s", NAME_WIDTH, "step", "kind", "grid", "runs",
         is_measured           ? "time"
         : shown->is_predicted ? "predicted"
                               : "estimate",
         "share", "bytes", "GB/s");
  if (shown->is_predicted)
    printf(" %-7s %9s %9s %9s %4s %6s", "bound", "floor", "memory", "L2", "regs", "blocks");
  if (shown->has_counters) printf(" %9s %9s %5s %5s", "warp-ops", "sectors", "used", "banks");
  putchar('\n');
}

static void print_table(const invocation *state, const xg_profile *profile) {
  bool is_measured = xg_profile_is_measured(profile);
  table shown = {is_predicting(state), state->device && !is_measured, 0};
  print_heading(state, &shown, is_measured);
  for (int i = 0; i < xg_profile_step_count(profile); i++) {
    xg_step_info step = step_of(profile, i);
    shown.total_seconds += seconds_of(&shown, &step) * (double)step.runs;
  }
  for (int i = 0; i < xg_profile_step_count(profile); i++) {
    xg_step_info step = step_of(profile, i);
    print_step(&shown, &step);
  }
  xg_executable_info info = describe_executable(state->executable);
  double seconds = is_measured          ? state->median_seconds
                   : shown.is_predicted ? state->predicted_seconds
                                        : info.estimated_seconds;
  printf("Whole run: %s (%s), %" PRId64 " launches, %s moved.\n", format_seconds(seconds).text,
         is_measured          ? "median"
         : shown.is_predicted ? "predicted"
                              : "estimate",
         info.launches, format_bytes(info.bytes_moved).text);
}

xg_status profile_run(const binding *bound, bool serial, xg_profile **out_profile) {
  TRY(restore_donated_arguments(bound));
  if (bound->devices->communicator)
    return xg_profile_run_on_all(bound->executable, bound->devices->communicator, bound->arguments,
                                 bound->argument_count, bound->results, bound->result_count, serial,
                                 out_profile);
  return xg_profile_run(bound->executable, bound->devices->items[0], bound->arguments,
                        bound->argument_count, bound->results, bound->result_count, serial,
                        out_profile);
}

static xg_status take_profile(const invocation *state, bool runs, bool serial,
                              xg_profile **out_profile) {
  return runs ? profile_run(&state->bound, serial, out_profile)
              : xg_profile_estimate(state->executable, out_profile);
}

static xg_status take_trace(invocation *state, bool is_timed) {
  xg_profile *profile = NULL;
  TRY(take_profile(state, is_timed, false, &profile));
  state->trace = xg_profile_trace(profile);
  xg_profile_destroy(profile);
  return XG_OK;
}

xg_status report_profiles(invocation *state) {
  bool is_on_gpu = state->device && state->hardware.backend == XG_BACKEND_CUDA;
  if (state->given.bench && is_predicting(state))
    TRY(predict_run(&state->bound, state->has_run, &state->predicted_seconds));
  if (state->given.trace) TRY(take_trace(state, is_on_gpu || is_predicting(state)));
  if (!state->given.bench) return XG_OK;
  if (is_on_gpu) TRY(time_runs(&state->bound, state->given.repeat, &state->median_seconds));
  TRY(take_profile(state, state->device != NULL, true, &state->profile));
  print_table(state, state->profile);
  return XG_OK;
}
