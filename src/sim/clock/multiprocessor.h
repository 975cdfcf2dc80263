// Times some blocks on one multiprocessor, which gets its share of what all have in common.
#ifndef XG_SIM_CLOCK_MULTIPROCESSOR_H
#define XG_SIM_CLOCK_MULTIPROCESSOR_H

#include "sim/clock/profile.h"

// What a transfer queues for. Only the first two belong to one multiprocessor.
typedef enum {
  XG_SIM_LINK_QUEUE,
  XG_SIM_MISS_QUEUE,  // For one of the places in which L1 waits for a line.
  XG_SIM_L2_QUEUE,
  XG_SIM_MEMORY_QUEUE,
  XG_SIM_ATOMICS_QUEUE,
  XG_SIM_QUEUE_COUNT,
} xg_sim_queue;

// What one way of using one buffer costs, in nanoseconds.
typedef struct {
  double per_sector[XG_SIM_QUEUE_COUNT], per_line[XG_SIM_QUEUE_COUNT];  // With a queue to itself.
  double latency;
} xg_sim_route;

typedef struct {
  const xg_device_parameters *device;
  const xg_sim_profile *profile;
  const xg_sim_route (*routes)[XG_SIM_GLOBAL_KINDS];  // By buffer.
  double slowdowns[XG_SIM_QUEUE_COUNT];               // One over this multiprocessor's share.
  double block_interval;                              // The least between two blocks' starts.
  double straggling_share;                            // Zero if all blocks start together.
} xg_sim_surroundings;

static inline double xg_sim_queue_time(const xg_sim_route *route, const xg_sim_transfer *transfer,
                                       int queue) {
  return transfer->sectors * route->per_sector[queue] + transfer->lines * route->per_line[queue];
}

// Nanoseconds from the first block's start until all have ended and their stores have drained.
double xg_sim_run_multiprocessor(const xg_sim_surroundings *surroundings,
                                 const xg_sim_block_profile *const *blocks, int count);

#endif
