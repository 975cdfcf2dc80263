// Decides which instructions run together, and leaves the module as step.h describes it.
#ifndef XG_GPU_FUSION_FUSION_H
#define XG_GPU_FUSION_FUSION_H

#include "core/ir/graph.h"
#include "gpu/target/target.h"

// Gives each intermediate its remark. A NULL strategy means the default.
xg_status xg_fuse(xg_module *module, const xg_target *target, const char *strategy);

const char *xg_fusion_strategy_name(int index);  // NULL past the end.
bool xg_is_default_strategy(const char *name);
// One computation, with the default strategy.
xg_status xg_fuse_computation(xg_computation *computation, const xg_target *target);

#endif
