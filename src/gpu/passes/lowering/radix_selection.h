// Selection in place of sorting, for orders that xg_has_radix_order accepts.
#ifndef XG_GPU_PASSES_LOWERING_RADIX_SELECTION_H
#define XG_GPU_PASSES_LOWERING_RADIX_SELECTION_H

#include "gpu/passes/lowering/digits.h"

bool xg_selection_pays(const xg_target *target, const xg_instruction *sort, int64_t ranks);
// For each array, what a stable sort along the last dimension would leave at `ranks`, a vector of
// s32 that are in range.
xg_instruction **xg_build_selection(xg_computation *computation, int count,
                                    xg_instruction *const *arrays, xg_key_order order,
                                    xg_instruction *ranks);
// Selects what a top-k keeps, and sorts only that. NULL if it does not pay.
xg_instruction *xg_select_top_k(xg_computation *computation, const xg_instruction *top,
                                const xg_target *target);

#endif
