// How the clock watches a launch. An observer sees what every warp issues, in that warp's order.
#ifndef XG_SIM_ENGINE_EXECUTION_OBSERVER_H
#define XG_SIM_ENGINE_EXECUTION_OBSERVER_H

#include "sim/engine/asynchronous/boxes.h"
#include "sim/engine/execution/requests.h"

struct xg_sim_observer {
  // Before an instruction runs. `mask` has the lanes whose guard holds, and may be empty.
  void (*issue)(xg_sim_observer *self, const xg_sim_warp *warp,
                const xg_sim_instruction *instruction, uint32_t mask);
  // After that instruction has made a request of memory, and the request has been counted.
  void (*request)(xg_sim_observer *self, const xg_sim_warp *warp, const xg_sim_request *request,
                  bool stores);
  // Or has started a bulk copy to or from global memory.
  void (*copy)(xg_sim_observer *self, const xg_sim_warp *warp, const xg_sim_box *box);
  // Or counts towards a phase of an mbarrier of its own block, or has found that phase complete.
  void (*phase)(xg_sim_observer *self, const xg_sim_warp *warp, uint32_t mbarrier, uint32_t phase);
};

#endif
