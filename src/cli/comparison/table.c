// The comparison for a terminal. A column never mixes measurements, predictions and estimates.
#include <inttypes.h>

#include "cli/comparison/comparison.h"

static bool is_measured(const comparison *field) { return field->chosen->measured_seconds > 0; }

static bool is_predicted(const comparison *field) { return field->chosen->predicted_seconds > 0; }

// Zero if it has none.
static double run_seconds(const comparison *field, const contender *entry) {
  if (is_predicted(field)) return entry->predicted_seconds;
  if (is_measured(field) || !entry->executable) return entry->measured_seconds;
  return describe_executable(entry->executable).estimated_seconds;
}

static void print_row(const comparison *field, const contender *entry) {
  printf("%-9s", entry->name);
  if (!entry->executable) {
    puts(" not compiled: see below");
    return;
  }
  xg_executable_info info = describe_executable(entry->executable);
  printf(" %7" PRId64 " %8" PRId64 " %8s %10s %11s %8s %8s", info.kernels, info.launches,
         format_bytes(info.bytes_moved).text, format_count(info.recomputed_operations).text,
         format_bytes((double)info.temporary_bytes).text,
         format_bytes((double)info.peak_bytes).text, format_seconds(info.compile_seconds).text);
  double seconds = run_seconds(field, entry), first = run_seconds(field, field->contenders);
  printf(" %8s", seconds > 0 ? format_seconds(seconds).text : "-");
  if (seconds > 0 && first > 0)
    printf(" %7.2fx", first / seconds);
  else
    printf(" %8s", "-");
  printf("  %s\n", verdict_name(entry->results));
}

void print_comparison(const invocation *state) {
  const comparison *field = state->comparison;
  const contender *end = field->contenders + field->count;
  xg_executable_info info = describe_executable(state->executable);
  printf("%-9s %7s %8s %8s %10s %11s %8s %8s %8s %8s  %s\n", "strategy", "kernels", "launches",
         "moved", "recomputed", "temporaries", "peak", "compile",
         is_measured(field) || is_predicted(field) ? "run" : "estimate", "speed-up", "results");
  for (const contender *entry = field->contenders; entry < end; entry++) print_row(field, entry);
  printf("\nBytes moved and recomputed operations are the cost model's. Compile times are to %s.\n",
         info.has_machine_code ? "machine code" : "PTX");
  if (is_measured(field))
    printf("Run times are medians, measured on %s.\n", state->hardware.name);
  else if (is_predicted(field))
    puts("Run times are predicted by the simulator's clock, not measured.");
  else
    printf("Run times are estimates for sm_%" PRId64 ", not measurements.\n",
           info.compute_capability);
  if (!state->given.all_passes)
    puts("Only stitch has passes such as attention; --all-passes shows the strategies alone.");
  if (field->why_not_run) printf("Results were not compared: %s.\n", field->why_not_run);
  for (const contender *entry = field->contenders; entry < end; entry++)
    if (entry->obstacle) printf("%s: %s\n", entry->name, xg_status_message(entry->obstacle));
}
