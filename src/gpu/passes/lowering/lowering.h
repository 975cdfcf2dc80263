// What the lowerings of scans, sorts and scatters build for one another.
#ifndef XG_GPU_PASSES_LOWERING_LOWERING_H
#define XG_GPU_PASSES_LOWERING_LOWERING_H

#include "core/passes/toolkit.h"
#include "gpu/passes/passes.h"

static inline xg_instruction *xg_build_with_integer(xg_computation *computation, xg_opcode opcode,
                                                    xg_instruction *left, int64_t right) {
  return xg_build_binary(computation, opcode, left,
                         xg_build_integer_like(computation, left, right));
}

// The scan of `count` arrays, whose initial values follow them, along their first dimension.
xg_instruction *xg_build_scan(xg_computation *computation, int count,
                              xg_instruction *const *operands, xg_computation *combiner);

// A stable sort along the last dimension.
xg_instruction *xg_build_sort(xg_computation *computation, int count,
                              xg_instruction *const *operands, xg_computation *comparator);
// The same, by ascending values of the first operand.
xg_instruction *xg_build_sort_by_first(xg_computation *computation, int count,
                                       xg_instruction *const *operands);

#endif
