// When work runs, given that other streams' work may be using the device.
#ifndef XG_SIM_CLOCK_TIMELINE_H
#define XG_SIM_CLOCK_TIMELINE_H

#include "core/base/simulator_control.h"

enum { XG_SIM_REMEMBERED_SPANS = 64 };

typedef struct {
  double start, dispatched, end, share;
} xg_sim_span;

// Zeroed, it is empty.
typedef struct {
  xg_sim_span spans[XG_SIM_REMEMBERED_SPANS];
  unsigned count;
} xg_sim_timeline;

// Returns when work ends that is ready at the given time. Launches are dispatched one at a time.
double xg_sim_place_on_timeline(xg_sim_timeline *timeline, double dispatch_seconds, double ready,
                                const xg_sim_prediction *work);
// The same for work of high priority, which takes its share whatever else is running.
double xg_sim_place_at_once(xg_sim_timeline *timeline, double ready, const xg_sim_prediction *work);

#endif
