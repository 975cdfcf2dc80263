// Fourier transforms over several dimensions, of which some are cut.
#ifndef XG_CORE_SHARDING_TRANSFORMS_H
#define XG_CORE_SHARDING_TRANSFORMS_H

#include "core/sharding/propagation/graph.h"

// Makes each into one transform for each dimension. Returns whether there was any, in which case
// the graph is out of date.
bool xg_split_cut_transforms(xg_module *module, const xg_sharding_graph *graph);

#endif
