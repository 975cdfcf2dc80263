// Which branches an emitter would compute a value in. Private to this folder.
//
// A value from one branch cannot be used in another, so it is emitted once in each that needs it.
// In a chain of concatenations that doubles the code at every link.
#ifndef XG_GPU_KERNELS_ANALYSIS_SCOPES_H
#define XG_GPU_KERNELS_ANALYSIS_SCOPES_H

#include "gpu/kernels/analysis/section.h"

// A set of scopes is a sorted list of their numbers. The kernel's body is zero.
static inline xg_list xg_outermost_scope(void) {
  static const int64_t body = 0;
  return (xg_list){1, &body};
}

xg_list xg_join_scopes(xg_arena *arena, xg_list left, xg_list right);
// One new branch within each of `outer`. `last_number` is that of the newest scope so far.
xg_list xg_nest_scopes(xg_arena *arena, xg_list outer, int64_t *last_number);

#endif
