// A *sampler* is a group that gathers a few elements from a very large temporary, as a loss does
// from its logits. It must be able to run before the array's other readers, so that one of them can
// overwrite it. That is worth a launch.
#ifndef XG_GPU_FUSION_SAMPLERS_H
#define XG_GPU_FUSION_SAMPLERS_H

#include "gpu/fusion/graph.h"

bool xg_is_sampler(const xg_fusion_graph *graph, const xg_group *group);
// Whether `reader`, joined with the other group, would hold up a sampler of one of its inputs.
bool xg_holds_up_sampler(const xg_fusion_graph *graph, const xg_group *partner,
                         const xg_group *reader);

#endif
