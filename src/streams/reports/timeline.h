// When each step of a run started and ended, measured, predicted by the simulator's clock, or
// estimated from the steps' costs.
#ifndef XG_STREAMS_REPORTS_TIMELINE_H
#define XG_STREAMS_REPORTS_TIMELINE_H

#include "core/base/simulator_control.h"
#include "streams/plan.h"

typedef struct {
  const xg_step *step;
  int stream;  // Numbered over the whole plan, nested sequences included.
  double start, seconds;
} xg_span;

typedef struct {
  const xg_step *step;
  int64_t runs;                  // How often it ran, or would.
  double seconds;                // The mean of those that were timed.
  xg_sim_prediction prediction;  // Of the last of those, if the clock is on.
} xg_step_time;

typedef struct {
  bool measured;                  // On a GPU.
  bool predicted;                 // By the clock. What is neither must be shown as an estimate.
  double seconds;                 // Of the whole run.
  XG_VECTOR(xg_span) spans;       // Of a loop's first trips only.
  XG_VECTOR(xg_step_time) steps;  // One for each launching step, in the order of first issue.
} xg_timeline;

// Steps on different streams overlap for as long as their utilizations add up to at most one, and
// slow each other down beyond that. Loops and conditionals count as in xg_plan_measure.
xg_timeline xg_plan_estimate(xg_arena *arena, const xg_plan *plan);
double xg_plan_estimate_seconds(const xg_plan *plan);

// Appends the Trace Event JSON that Perfetto opens, with one track for each stream.
void xg_timeline_print_trace(xg_text *text, const xg_plan *plan, const xg_timeline *timeline);

#endif
