// What the passes over loops share.
#ifndef XG_GPU_PASSES_LOOPS_LOOPS_H
#define XG_GPU_PASSES_LOOPS_LOOPS_H

#include "core/passes/control/control.h"
#include "gpu/target/target.h"

enum { XG_MAX_RESIDENT_INSTRUCTIONS = 2000 };  // More would pass the limit on such a loop's code.

static inline bool xg_is_dot(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DOT;
}

// A rewriter, for after a loop has been replaced by a tuple.
xg_instruction *xg_look_through_tuple(xg_computation *computation, xg_instruction *element,
                                      void *unused);
// Whether a value of the body takes each number below `trips` once.
bool xg_numbers_the_trips(const xg_loop *loop, int64_t trips, const xg_instruction *position);
// Appends a fusion that holds only the loop. The first operands are the initial state, and any
// others are for the family.
xg_instruction *xg_build_loop_hero(xg_computation *computation, const xg_instruction *loop,
                                   xg_instruction_vector operands, xg_fusion_attributes attributes);
// The body in the form that kernels/persistent/persistent.h describes, or NULL if no kernel could
// run it. Its state starts as `out_operands`: the loop's own, its verdict unless it is counted, and
// then its arrays of constants.
xg_computation *xg_prepare_loop(const xg_target *target, xg_computation *outer,
                                const xg_instruction *loop, xg_instruction_vector *out_operands);

#endif
