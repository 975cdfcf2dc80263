// The time of a batch of factorizations, in a library and as the loops that core would build.
#ifndef XG_GPU_COST_FACTORIZATION_H
#define XG_GPU_COST_FACTORIZATION_H

#include "gpu/cost/kernel.h"

// Of one step, which takes its matrices in turn.
xg_step_cost xg_factorization_cost(const xg_target *target, const xg_factorization *problem);
// Into how many steps a batch is best cut, to run side by side.
int xg_factorization_parts(const xg_target *target, const xg_factorization *problem);
bool xg_prefers_cusolver(const xg_target *target, const xg_factorization *problem);

#endif
