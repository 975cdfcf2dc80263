// Counted loops, for expansions that walk along an array.
#ifndef XG_CORE_PASSES_EXPAND_LOOP_H
#define XG_CORE_PASSES_EXPAND_LOOP_H

#include "core/passes/toolkit.h"

// Between xg_begin_loop and xg_end_loop, `values` belong to `body`, where each may be replaced by
// its next value. Afterwards they are the loop's results. `step` is an s32 that counts from zero.
typedef struct {
  xg_computation *outer, *body;
  xg_instruction *initial, *step, **values;
  int count;
} xg_loop;

xg_loop xg_begin_loop(xg_computation *computation, const char *name, int count,
                      xg_instruction *const *initial);
void xg_end_loop(xg_loop *loop, int64_t trips);
// Also stops once the last value, a scalar predicate, is false.
void xg_end_loop_early(xg_loop *loop, int64_t most_trips);
// The step, counted down to zero instead.
xg_instruction *xg_build_reversed_step(const xg_loop *loop, int64_t trips);

// The part at a scalar position along a dimension, which it loses.
xg_instruction *xg_build_part(xg_computation *computation, xg_instruction *array, int dimension,
                              xg_instruction *position);
// The array with that part replaced.
xg_instruction *xg_build_with_part(xg_computation *computation, xg_instruction *array,
                                   int dimension, xg_instruction *position, xg_instruction *part);

#endif
