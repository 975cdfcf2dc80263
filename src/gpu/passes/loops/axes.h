// An *axis* of a loop is a set of array dimensions along which nothing in the loop mixes elements,
// as with the batch of a recurrence. Parts of the state that differ along one can run apart.
#ifndef XG_GPU_PASSES_LOOPS_AXES_H
#define XG_GPU_PASSES_LOOPS_AXES_H

#include "core/ir/graph.h"

enum { XG_NO_AXIS = -1 };

// The axis of each dimension, or XG_NO_AXIS. Axes are numbers below `limit`.
typedef struct {
  int limit;
  int **state;              // By element.
  int **condition, **body;  // By id. A counted loop has no need of its condition, and gets NULL.
} xg_loop_axes;

xg_loop_axes xg_find_loop_axes(xg_arena *arena, const xg_instruction *loop);

// Whether the loop runs until a predicate is false everywhere, and changes its state only where
// that is true. This is how `vmap` writes a `while`; each part may then stop as soon as it is done.
bool xg_freezes_finished_elements(xg_arena *arena, const xg_instruction *loop);

#endif
