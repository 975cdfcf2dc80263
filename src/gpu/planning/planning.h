// From a fused module (see step.h) to a plan: copies, order, streams and buffers.
#ifndef XG_GPU_PLANNING_PLANNING_H
#define XG_GPU_PLANNING_PLANNING_H

#include "gpu/kernels/launch/step.h"

// Leaves the module an honest account of what runs: in schedule order, with every copy in it, and
// each step named. Fills all of the plan but its modules and kernels.
xg_status xg_plan_module_steps(xg_module *module, const xg_target *target, xg_kernel_set *kernels,
                               xg_plan *out_plan);

#endif
