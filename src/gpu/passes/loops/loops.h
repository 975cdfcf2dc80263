// What the passes over loops share.
#ifndef XG_GPU_PASSES_LOOPS_LOOPS_H
#define XG_GPU_PASSES_LOOPS_LOOPS_H

#include "core/passes/control/control.h"

// A rewriter, for after a loop has been replaced by a tuple.
xg_instruction *xg_look_through_tuple(xg_computation *computation, xg_instruction *element,
                                      void *unused);
// Appends a fusion that holds only the loop. The first operands are the initial state, and any
// others are for the family.
xg_instruction *xg_build_loop_hero(xg_computation *computation, const xg_instruction *loop,
                                   xg_instruction_vector operands, xg_fusion_attributes attributes);

#endif
