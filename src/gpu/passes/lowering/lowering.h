// Scans and sorts, which the lowering of scatters builds too.
#ifndef XG_GPU_PASSES_LOWERING_LOWERING_H
#define XG_GPU_PASSES_LOWERING_LOWERING_H

#include "gpu/passes/passes.h"

// The scan of `count` arrays, whose initial values follow them, along their first dimension.
xg_instruction *xg_build_scan(xg_computation *computation, int count,
                              xg_instruction *const *operands, xg_computation *combiner);

// A stable sort along the last dimension.
xg_instruction *xg_build_sort(xg_computation *computation, int count,
                              xg_instruction *const *operands, xg_computation *comparator);

#endif
