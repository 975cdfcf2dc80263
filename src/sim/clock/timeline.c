// A GPU hands out the blocks of earlier kernels first. So work that has been placed keeps its pace,
// and new work gets the share of the device that is left.
#include "sim/clock/timeline.h"

#include <math.h>

static double find_start(const xg_sim_timeline *timeline, double start) {
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    for (int i = 0; i < XG_SIM_REMEMBERED_SPANS; i++) {
      double other = timeline->spans[i].start, after = timeline->spans[i].dispatched;
      if (timeline->spans[i].end == 0 || start < other || start >= after) continue;
      start = after;
      has_moved = true;
    }
  }
  return start;
}

// The share that is free at a time, and until when.
static double free_share(const xg_sim_timeline *timeline, double time, double *out_until) {
  double share = 1;
  *out_until = INFINITY;
  for (int i = 0; i < XG_SIM_REMEMBERED_SPANS; i++) {
    double start = timeline->spans[i].start, end = timeline->spans[i].end;
    if (end <= time) continue;
    if (start <= time) share -= timeline->spans[i].share;
    *out_until = fmin(*out_until, start > time ? start : end);
  }
  return fmax(share, 0);
}

double xg_sim_place_on_timeline(xg_sim_timeline *timeline, double dispatch_seconds, double ready,
                                const xg_sim_prediction *work) {
  double start = find_start(timeline, ready), time = start, left = work->seconds;
  while (left > 0) {
    double until, share = free_share(timeline, time, &until);
    double pace = share >= work->device_share ? 1 : share / work->device_share;
    if (pace * (until - time) >= left) {
      time += left / pace;
      break;
    }
    left -= pace * (until - time);
    time = until;
  }
  xg_sim_span *span = &timeline->spans[timeline->count++ % XG_SIM_REMEMBERED_SPANS];
  span->start = start;
  span->dispatched = fmin(start + (1 + work->extra_launches) * dispatch_seconds, time);
  span->end = time;
  span->share = time > start ? work->device_share * work->seconds / (time - start) : 0;
  return time;
}

double xg_sim_place_at_once(xg_sim_timeline *timeline, double ready,
                            const xg_sim_prediction *work) {
  xg_sim_span span = {ready, ready, ready + work->seconds, work->device_share};
  timeline->spans[timeline->count++ % XG_SIM_REMEMBERED_SPANS] = span;
  return span.end;
}
