// Builds what JAX's associative_scan unrolls into.
#ifndef XG_TESTS_SUPPORT_LADDERS_H
#define XG_TESTS_SUPPORT_LADDERS_H

#include "core/ir/graph.h"

// Replaces at most two arrays with their scans. `step` takes a scalar of each for the earlier
// element, then of each for the later one, and gives a tuple.
void build_ladder(xg_computation *computation, const xg_computation *step, xg_instruction **arrays,
                  int axis);

#endif
