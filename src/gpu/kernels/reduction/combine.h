// Combining the partial results of threads. The order is fixed, so a reduction gives the same bits
// on every run. It is not the order of the elements: `order-reductions` has left only commutative
// reducers.
#ifndef XG_GPU_KERNELS_REDUCTION_COMBINE_H
#define XG_GPU_KERNELS_REDUCTION_COMBINE_H

#include "gpu/kernels/elemental/folds.h"

// One accumulator for each of some reduces.
typedef struct {
  int count;
  xg_accumulator *items;
} xg_accumulators;

xg_accumulators xg_start_folds(xg_elemental *emitter, xg_node_vector heroes, int lanes);
// Gives each reduce its final value.
void xg_provide_folds(xg_elemental *emitter, xg_accumulators folds);
// Leaves the total of each run of `width` threads, a power of two, in all of them. The whole block
// must take part.
void xg_combine_threads(xg_elemental *emitter, xg_accumulators folds, int64_t width);

// One array for each result of each reduce, in shared or global memory.
typedef struct {
  xg_pointer *arrays;
} xg_partials;

xg_partials xg_shared_partials(xg_elemental *emitter, xg_node_vector heroes, int64_t count);
void xg_store_partials(xg_elemental *emitter, xg_partials partials, xg_expression offset,
                       xg_accumulators folds);
void xg_fold_partials(xg_elemental *emitter, xg_partials partials, xg_expression offset,
                      xg_accumulators folds);
int64_t xg_partial_bytes(xg_node_vector heroes);  // For one element of each result.

#endif
