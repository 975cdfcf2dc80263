// Proves that a function of scalars is associative, up to rounding.
#ifndef XG_CORE_PASSES_EXPAND_ASSOCIATIVITY_H
#define XG_CORE_PASSES_EXPAND_ASSOCIATIVITY_H

#include "core/ir/graph.h"

// `step` takes two sets of values, and gives a tuple of one. False also where no proof is found.
bool xg_is_associative(const xg_computation *step);

#endif
