// One block's view of L1: which sectors of its requests go on to L2, and which are new to it.
#ifndef XG_SIM_CLOCK_L1_H
#define XG_SIM_CLOCK_L1_H

#include "sim/clock/trace.h"
#include "sim/engine/execution/requests.h"

typedef struct {
  struct xg_sim_line *lines;  // A hash table.
  size_t count, capacity;
  uint32_t fetched_sectors[XG_SIM_LANES];  // By warp.
  // A line is gone from each cache once its warp has fetched so many more sectors.
  double l1_reach, l2_reach;
} xg_sim_l1;

xg_sim_l1 xg_sim_create_l1(const xg_device_parameters *device, xg_sim_occupancy occupancy);

// Completes an event that has its kind and ordinal. Returns how many bytes were new to the block.
uint32_t xg_sim_pass_through_l1(xg_arena *arena, xg_sim_l1 *l1, const xg_sim_warp *warp,
                                const xg_sim_request *request, bool may_hit, xg_sim_event *event);

#endif
