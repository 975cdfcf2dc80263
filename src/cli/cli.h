// xla-gpu-run, a client of the public library like any other. An invocation holds everything
// that the command makes, so that each stage may return at any line.
#ifndef XG_CLI_CLI_H
#define XG_CLI_CLI_H

#include <stdio.h>

#include "cli/json.h"
#include "cli/options.h"

#define TRY(expression)               \
  do {                                \
    xg_status failure = (expression); \
    if (failure) return failure;      \
  } while (0)
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct {
  xg_device **items;  // The first is borrowed.
  int count;
  xg_communicator *communicator;  // NULL for one device.
} device_set;

// An executable's buffers, on one device after another. A donated argument's buffer is also its
// result's.
typedef struct {
  xg_executable *executable;
  const device_set *devices;
  const xg_arrays *values;  // Of the whole arguments.
  xg_arrays **shards;       // Of those, for each device if there are several.
  xg_buffer **arguments, **results;
  int argument_count, result_count;  // On each device.
  uint64_t flags;
} binding;

typedef struct comparison comparison;

typedef struct {
  settings given;
  xg_source *source;
  xg_executable *executable;
  xg_device_info hardware;   // Its struct_size is zero unless a device runs the module.
  xg_device *opened_device;  // What the module is compiled for, or NULL.
  xg_device *device;         // The same, once it runs the module.
  xg_device *tuning_device;  // The GPU that --autotune times on, if there is one.
  device_set devices;        // All that run the module, from `device` on.
  binding bound;
  xg_arrays *arguments, *results, *expected;
  xg_run_info last_run;
  xg_profile *profile;  // Of each step alone, for --bench.
  char *trace;          // The text of --trace.
  bool tunes_by_prediction;
  double median_seconds;     // Of the whole run, if a GPU timed it.
  double predicted_seconds;  // The same, if the simulator's clock did.
  comparison *comparison;    // Only with --compare-fusion.
  bool has_run, results_differ;
} invocation;

// ---- messages.c

xg_status fail(xg_code code, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Makes a lack of memory the device's failure. A module that is too large is refused before that.
xg_status blame_device(xg_status status);
void notify(const char *format, ...) __attribute__((format(printf, 1, 2)));  // A line on stderr.
void notify_lines(const char *lines);               // Likewise for each. Accepts NULL.
void *allocate_array(int count, size_t item_size);  // Zeroed.

typedef struct {
  char text[32];
} quantity;
quantity format_bytes(double bytes);
quantity format_seconds(double seconds);
quantity format_count(double count);

// ---- interrupt.c

// Ctrl-C ends the process at once, but first cancels the loops on `device`, which may be NULL.
void handle_interrupts(xg_device *device);
// While files are being replaced, it waits, so that it leaves no temporary file behind.
void defer_interrupts(bool defers);

// ---- compile.c

xg_compile_options compile_options(const invocation *state);
xg_status check_compile_options(const invocation *state);  // Touches no device.
bool needs_device(const settings *given);
xg_status choose_device(invocation *state);
xg_status open_tuning_device(invocation *state);
xg_status compile_or_load(invocation *state);
xg_status emit_stage(invocation *state);
xg_executable_info describe_executable(const xg_executable *executable);

// ---- calibrate.c

xg_status calibrate_device(invocation *state);

// ---- devices.c

int count_ranks(const xg_executable *executable);
xg_status open_devices(invocation *state);  // Checks that they are enough, and large enough.
void close_devices(device_set *set);

// ---- binding.c

xg_status check_device_memory(const xg_executable *executable, xg_device *device);
// Fill in the executable, the devices, the values and the flags first.
xg_status bind_buffers(binding *bound);
xg_status restore_donated_arguments(const binding *bound);
xg_status queue_run(const binding *bound, xg_run_info *out_info);  // The info may be NULL.
xg_status await_run(const binding *bound);
xg_status download_results(const binding *bound, xg_arrays **out_results);  // As whole arrays.
void release_binding(binding *bound);

// ---- run.c

xg_status run_module(invocation *state);
// Within the user's tolerances. Both texts are NULL, or to be freed with xg_free. `out_remarks` may
// be NULL.
xg_status find_difference(const invocation *state, const xg_arrays *actual,
                          const xg_arrays *expected, char **out_difference, char **out_remarks);

// ---- bench.c

static inline bool is_predicting(const invocation *state) {
  return state->device && *state->hardware.modelled_name;
}
// The clock's time for a run that follows another, so that L2 is as warm as on a busy GPU.
xg_status predict_run(const binding *bound, bool has_run, double *out_seconds);
// Warms up, and times at least `runs` runs on a GPU.
xg_status time_runs(const binding *bound, int64_t runs, double *out_median_seconds);
xg_status profile_run(const binding *bound, bool serial, xg_profile **out_profile);
// --bench and --trace, from runs if buffers are bound and otherwise from the cost model.
xg_status report_profiles(invocation *state);

xg_step_info step_of(const xg_profile *profile, int index);

// ---- statistics.c

void print_steps(json_writer *json, const xg_profile *profile);
xg_status print_statistics(FILE *file, const invocation *state);

// ---- destinations.c

xg_status check_destinations(const invocation *state);
xg_status check_output_format(const invocation *state);  // Once there is an executable.
// If a file is bound for standard output, what `work` prints goes to standard error instead.
xg_status keeping_standard_output_clear(xg_status (*work)(invocation *state), invocation *state);
xg_status flush_standard_output(void);
xg_status write_destinations(const invocation *state);

#endif
