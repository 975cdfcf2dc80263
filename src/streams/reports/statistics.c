#include "streams/reports/statistics.h"

#include "streams/libraries/library.h"

// In doubles, since nested trip counts can pass any integer.
typedef struct {
  double launches, library_calls, seconds, bytes, operations, recomputed_operations;
} totals;

static void accumulate(totals *sum, totals part, double times) {
  sum->launches += times * part.launches;
  sum->library_calls += times * part.library_calls;
  sum->seconds += times * part.seconds;
  sum->bytes += times * part.bytes;
  sum->operations += times * part.operations;
  sum->recomputed_operations += times * part.recomputed_operations;
}

static totals total_sequence(const xg_sequence *sequence);

static totals total_step(const xg_step *step) {
  const xg_step_cost *cost = &step->cost;
  if (xg_step_launches(step))
    return (totals){1,
                    xg_find_library_call(step->kind) != NULL,
                    cost->seconds,
                    cost->bytes,
                    cost->operations,
                    cost->recomputed_operations};
  totals sum = {0};
  for (int i = 0; i < step->sequence_count; i++) {
    totals part = total_sequence(&step->sequences[i]);
    if (step->kind != XG_STEP_CONDITIONAL)
      accumulate(&sum, part, step->kind == XG_STEP_REPEAT ? (double)step->trip_count : 1);
    else if (i == 0 || part.seconds > sum.seconds)
      sum = part;
  }
  return sum;
}

static totals total_sequence(const xg_sequence *sequence) {
  totals sum = {0};
  for (int i = 0; i < sequence->step_count; i++)
    accumulate(&sum, total_step(&sequence->steps[i]), 1);
  return sum;
}

// Low enough that the sum of a plan's five kinds of memory cannot overflow.
static const int64_t most_bytes = INT64_MAX / 8;

static int64_t saturate(double count) { return count < 0x1p63 ? (int64_t)count : INT64_MAX; }

static int64_t total_bytes(const xg_plan_array *arrays, int count, bool skip_donated) {
  int64_t bytes = 0;
  for (int i = 0; i < count; i++)
    if (!skip_donated || arrays[i].donation < 0)
      bytes = xg_min(bytes + xg_min(xg_shape_bytes(arrays[i].shape), most_bytes), most_bytes);
  return bytes;
}

static int64_t total_workspace_bytes(xg_arena *arena, const xg_placement *placement,
                                     int architecture) {
  const int64_t *bytes = xg_size_workspaces(arena, placement, architecture);
  int64_t total = 0;
  for (int i = 0; i < placement->stream_count; i++) total += bytes[i];
  return total;
}

xg_plan_statistics xg_plan_measure(const xg_plan *plan) {
  xg_arena arena = {0};
  xg_placement placement = xg_place_plan(&arena, plan);
  totals sum = total_sequence(&plan->main);
  xg_plan_statistics statistics = {
      .kernels = plan->kernel_count,
      .launches = saturate(sum.launches),
      .library_calls = saturate(sum.library_calls),
      .streams = placement.stream_count,
      .bytes = sum.bytes,
      .operations = sum.operations,
      .recomputed_operations = sum.recomputed_operations,
      .argument_bytes = total_bytes(plan->arguments, plan->argument_count, true),
      .result_bytes = total_bytes(plan->results, plan->result_count, false),
      .temporary_bytes =
          xg_min(plan->temporary_bytes, most_bytes) + xg_min(plan->counter_bytes, most_bytes),
      .constant_bytes = plan->constant_bytes,
      .workspace_bytes = total_workspace_bytes(&arena, &placement, plan->architecture),
  };
  xg_arena_release(&arena);
  return statistics;
}
