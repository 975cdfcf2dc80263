// Chooses the blocks that stand for a launch, and traces them.
#ifndef XG_SIM_CLOCK_SAMPLING_H
#define XG_SIM_CLOCK_SAMPLING_H

#include "sim/clock/trace.h"

static inline bool xg_sim_runs_whole(const xg_sim_launch *launch, xg_sim_occupancy occupancy) {
  return !launch->sampled_blocks || launch->sampled_blocks >= occupancy.blocks;
}

// Runs a launch as xg_sim_run does, and fills in the trace, of which the occupancy is given.
bool xg_sim_run_traced(xg_arena *arena, const xg_device_parameters *device, xg_sim_memory *memory,
                       const xg_sim_launch *launch, xg_sim_trace *trace,
                       xg_sim_counters *out_counters, xg_sim_footprint *out_footprint,
                       xg_sim_fault *out_fault);

#endif
