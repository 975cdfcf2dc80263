// Which work is ordered before which, and the races where none is.
//
// Every task that runs joins a lane: a chain of tasks, each ordered after the one before. A vector
// clock says how far along each lane its holder is ordered after, so streams, events, graph edges
// and the host's waits all come down to joining clocks. For each lane a history says when it last
// read, wrote or atomically updated each byte. An access races with a conflicting one that is later
// in its lane than the accessor's clock. No report is false, and the verdict does not depend on the
// order in which the tasks happened to run. Only beyond 32 concurrent lanes can a race be missed.
#ifndef XG_SIM_DRIVER_QUEUES_ORDERING_H
#define XG_SIM_DRIVER_QUEUES_ORDERING_H

#include "core/base/simulator_control.h"
#include "sim/engine/engine.h"

enum { XG_SIM_ORDER_LANES = 32 };

typedef struct {
  int64_t times[XG_SIM_ORDER_LANES];
  int lane;        // Where the holder's last task went, and so where its next one prefers to go.
  double seconds;  // When the holder's work ends, as predicted. Zero while the clock is off.
  xg_sim_prediction last_work;
} xg_sim_vector_clock;

void xg_sim_join_clocks(xg_sim_vector_clock *clock, const xg_sim_vector_clock *other);
// Gives a task that is about to run the next time of a lane.
void xg_sim_tick(xg_sim_vector_clock *clock);

typedef enum { XG_SIM_READS, XG_SIM_WRITES, XG_SIM_UPDATES, XG_SIM_USE_COUNT } xg_sim_use;

// The values of conditional handles have made-up addresses from here, between the host's and the
// device's, so that setting and testing them is checked like any other access.
#define XG_SIM_FIRST_CONDITION ((uint64_t)1 << 47)

// One task while it runs.
typedef struct {
  const char *label;  // Lives as long as the process.
  int stream;
  struct xg_sim_replay *replay;  // The graph launch that it is part of, or NULL.
  const xg_sim_vector_clock *clock;
  xg_sim_fault *fault;
  xg_sim_prediction cost;  // Left by the task, if the clock is on.
  bool is_kernel;          // Set by a kernel when it runs.
  bool has_priority;       // Left with the cost, if other streams' work does not hold it up.
  bool is_signal;  // It only tells the host of the work before it, which a profile should show.
  int device;
  bool reaches_peers;  // Set by a task that may use another device's memory.
} xg_sim_execution;

// Both check accesses against all earlier ones, and remember them. They fail on a race, and
// on another device's memory.
bool xg_sim_touch(xg_sim_execution *execution, xg_sim_use use, xg_sim_range range);
bool xg_sim_touch_all(xg_sim_execution *execution, xg_sim_use use, xg_sim_ranges ranges);

// The label of the task just before this one, if it is a kernel that conflicts with an access.
const char *xg_sim_find_conflicting_predecessor(const xg_sim_execution *execution,
                                                xg_sim_range range, bool writes);

void xg_sim_forget_accesses(xg_sim_range range);
// Drops the lanes that are wholly before the clock, which all future work must be after.
void xg_sim_forget_accesses_before(const xg_sim_vector_clock *clock);
void xg_sim_forget_all_accesses(void);

#endif
