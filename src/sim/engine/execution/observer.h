// How the clock watches a launch. An observer sees what every warp issues, in that warp's order.
#ifndef XG_SIM_ENGINE_EXECUTION_OBSERVER_H
#define XG_SIM_ENGINE_EXECUTION_OBSERVER_H

#include "sim/engine/execution/requests.h"

struct xg_sim_observer {
  // Before an instruction runs. `mask` has the lanes whose guard holds, and may be empty.
  void (*issue)(xg_sim_observer *self, const xg_sim_warp *warp,
                const xg_sim_instruction *instruction, uint32_t mask);
  // After that instruction has made a request of memory, and the request has been counted.
  void (*request)(xg_sim_observer *self, const xg_sim_warp *warp, const xg_sim_request *request,
                  bool stores);
};

#endif
