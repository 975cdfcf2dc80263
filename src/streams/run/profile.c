// Times steps with a pair of events each. Nothing is read back until the whole run has finished.
#include "streams/run/run.h"

// Enough to average out a cold first trip. A loop may have millions, and each takes two events.
enum { TIMED_RUNS_PER_STEP = 16 };

typedef struct {
  const xg_placed_step *placed;  // NULL for the whole run.
  CUevent start, end;
} interval;

typedef struct xg_profiler {
  xg_arena arena;
  XG_VECTOR(interval) intervals;  // The first is the whole run.
  int64_t *runs;                  // By step.
} profiler;

static xg_status open_interval(xg_run *run, const xg_placed_step *placed, CUstream stream) {
  profiler *timer = run->profiler;
  XG_PUSH(&timer->arena, &timer->intervals, (interval){.placed = placed});
  interval *opened = &timer->intervals.items[timer->intervals.count - 1];
  XG_TRY(XG_CUDA(&run->scope, cuEventCreate, &opened->start, CU_EVENT_DEFAULT));
  XG_TRY(XG_CUDA(&run->scope, cuEventCreate, &opened->end, CU_EVENT_DEFAULT));
  return XG_CUDA(&run->scope, cuEventRecord, opened->start, stream);
}

xg_status xg_profile_begin_step(xg_run *run, const xg_placed_step *placed) {
  if (++run->profiler->runs[placed->index] > TIMED_RUNS_PER_STEP) return XG_OK;
  return open_interval(run, placed, xg_run_stream(run, placed->stream));
}

xg_status xg_profile_end_step(xg_run *run, const xg_placed_step *placed) {
  const profiler *timer = run->profiler;
  if (timer->runs[placed->index] > TIMED_RUNS_PER_STEP) return XG_OK;
  return XG_CUDA(&run->scope, cuEventRecord, timer->intervals.items[timer->intervals.count - 1].end,
                 xg_run_stream(run, placed->stream));
}

static xg_status measure(xg_run *run, CUevent start, CUevent end, double *out_seconds) {
  float milliseconds = 0;
  XG_TRY(XG_CUDA(&run->scope, cuEventElapsedTime, &milliseconds, start, end));
  *out_seconds = milliseconds * 1e-3;
  return XG_OK;
}

static xg_status collect(xg_run *run, xg_arena *arena, xg_timeline *timeline) {
  profiler *timer = run->profiler;
  const xg_placement *placement = &run->program->placement;
  const interval *whole = &timer->intervals.items[0];
  xg_sim_prediction *predictions =
      XG_NEW_ARRAY(&timer->arena, xg_sim_prediction, placement->steps.count);
  double *totals = XG_NEW_ARRAY(&timer->arena, double, placement->steps.count);
  XG_TRY(measure(run, whole->start, whole->end, &timeline->seconds));
  for (int i = 1; i < timer->intervals.count; i++) {
    const interval *timed = &timer->intervals.items[i];
    xg_span span = {.step = timed->placed->step, .stream = run->serial ? 0 : timed->placed->stream};
    XG_TRY(measure(run, whole->start, timed->start, &span.start));
    XG_TRY(measure(run, timed->start, timed->end, &span.seconds));
    XG_PUSH(arena, &timeline->spans, span);
    totals[timed->placed->index] += span.seconds;
    if (timeline->predicted && span.seconds > 0)
      run->scope.driver->simulator->get_prediction(timed->end, &predictions[timed->placed->index]);
  }
  for (int i = 0; i < placement->steps.count; i++) {
    const xg_step *step = placement->steps.items[i]->step;
    double timed_runs = (double)xg_clamp(timer->runs[i], 1, TIMED_RUNS_PER_STEP);
    xg_step_time time = {step, timer->runs[i], totals[i] / timed_runs, predictions[i]};
    if (xg_step_launches(step)) XG_PUSH(arena, &timeline->steps, time);
  }
  return XG_OK;
}

static xg_status time_run(xg_run *run, xg_arena *arena, xg_timeline *timeline) {
  XG_TRY(open_interval(run, NULL, run->stream));
  XG_TRY(xg_issue_steps(run, &run->program->placement.main));
  XG_TRY(XG_CUDA(&run->scope, cuEventRecord, run->profiler->intervals.items[0].end, run->stream));
  XG_TRY(xg_scope_synchronize(&run->scope, run->stream));
  XG_TRY(xg_scope_check_cancelled(&run->scope));
  return collect(run, arena, timeline);
}

xg_status xg_time_steps(xg_run *run, xg_arena *arena, xg_timeline *out_timeline) {
  profiler timer = {0};
  timer.runs = XG_NEW_ARRAY(&timer.arena, int64_t, run->program->placement.steps.count);
  run->profiler = &timer;
  run->graph_level = XG_GRAPHS_OFF;
  *out_timeline = (xg_timeline){.measured = !run->scope.driver->simulator,
                                .predicted = *run->scope.executor->hardware.modelled_name};
  xg_status status = time_run(run, arena, out_timeline);
  for (int i = 0; i < timer.intervals.count; i++) {
    XG_RELEASE(&run->scope, cuEventDestroy, timer.intervals.items[i].start);
    XG_RELEASE(&run->scope, cuEventDestroy, timer.intervals.items[i].end);
  }
  run->profiler = NULL;
  xg_arena_release(&timer.arena);
  return status;
}
