// One launch of an executable graph. It moves a node at a time, picked at random among those that
// are ready, so that a loop of any length leaves room for other streams and threads.
#ifndef XG_SIM_DRIVER_GRAPHS_REPLAY_H
#define XG_SIM_DRIVER_GRAPHS_REPLAY_H

#include "sim/driver/graphs/graph.h"

typedef struct xg_sim_replay xg_sim_replay;

typedef enum {
  XG_SIM_UNFINISHED,
  XG_SIM_FINISHED,
  XG_SIM_STALLED,  // All that is left depends on a node that faulted.
} xg_sim_progress;

xg_sim_replay *xg_sim_create_replay(xg_sim_graph *snapshot);  // Retains it.
void xg_sim_destroy_replay(xg_sim_replay *replay);            // Accepts NULL.
bool xg_sim_is_replay_blocked(const xg_sim_replay *replay);   // By other devices. Do not step it.
// The first step starts after the clock, and the last advances it past every node.
xg_sim_progress xg_sim_step_replay(xg_sim_replay *replay, int stream, xg_sim_vector_clock *clock);

// cudaGraphSetConditional. False unless the kernel runs in the graph that the handle belongs to.
bool xg_sim_set_condition(xg_sim_execution *execution, uint64_t handle, uint32_t value);
// Checks for races on the conditions that the kernel set.
bool xg_sim_touch_conditions(xg_sim_execution *execution);

#endif
