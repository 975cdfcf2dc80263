// A dependent launch may overlap the kernel ahead of it. Here that kernel has always ended, so the
// overlap shows only as a check: until a thread knows of a griddepcontrol.wait, it may not conflict
// with that kernel in global memory.
#ifndef XG_SIM_ENGINE_CHECKS_DEPENDENT_LAUNCH_H
#define XG_SIM_ENGINE_CHECKS_DEPENDENT_LAUNCH_H

#include "sim/engine/execution/machine.h"

xg_sim_handler xg_sim_await_grid;
// Only for a launch that has `find_conflict`.
void xg_sim_check_overlap(const xg_sim_warp *warp, uint32_t lane, uint64_t address, uint32_t length,
                          bool writes);

#endif
