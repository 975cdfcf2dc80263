// What can be proved about a reducer, the computation that a reduce applies. XLA's users promise
// that it is associative, but not that it is commutative: JAX's argmax keeps the first of two NaNs.
#ifndef XG_GPU_PASSES_REDUCTIONS_REDUCERS_H
#define XG_GPU_PASSES_REDUCTIONS_REDUCERS_H

#include "core/ir/graph.h"

// Whether exchanging the two sets of parameters changes no result, NaNs and the signs of zeros
// included. False also where no proof is found.
bool xg_is_commutative_reducer(const xg_computation *reducer);

// Which operands of a reducer are a value, and that value's position in the reduced array.
typedef struct {
  int value, position;  // A reducer of one operand has no position; then `position` is 1.
  xg_type position_type;
  bool is_value_used;  // If not, it does not matter which of +0 and -0 the value ends as.
} xg_selection;

// For a reducer that keeps the larger or the smaller value, as argmax does: a commutative one of
// (value, position) pairs, which finds out from the positions which pair came first. Otherwise
// NULL.
xg_computation *xg_build_commutative_selection(const xg_computation *reducer,
                                               xg_selection selection);

#endif
