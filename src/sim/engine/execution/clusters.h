// What the blocks of a cluster share: their shared memory, and a barrier.
//
// A block's shared memory is gone once all its threads have exited. So each access from another
// block must be ordered before one of those exits, whichever happened to come first in this run.
#ifndef XG_SIM_ENGINE_EXECUTION_CLUSTERS_H
#define XG_SIM_ENGINE_EXECUTION_CLUSTERS_H

#include "sim/engine/execution/requests.h"

// The address, for the whole cluster, of a shared address in one of its blocks.
static inline uint32_t xg_sim_address_in(uint32_t rank, uint32_t address) {
  return address % (1U << XG_SIM_RANK_SHIFT) | (rank + 1) << XG_SIM_RANK_SHIFT;
}

// Finds the owner of such an address. The access is a visit, of which that block must know when it
// exits, unless it `is_untimed`.
void xg_sim_locate_remote(const xg_sim_warp *warp, xg_sim_access *access);
void xg_sim_forget_visits(xg_sim_machine *machine, xg_sim_block *block);
// For a warp that has exited. It counts as having arrived at the barrier.
void xg_sim_retire_from_cluster(xg_sim_warp *warp);

xg_sim_handler xg_sim_map_shared, xg_sim_rank_of_shared, xg_sim_cluster_arrive, xg_sim_cluster_wait;

#endif
