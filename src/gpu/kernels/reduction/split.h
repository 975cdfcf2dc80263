// A reduction that is split over blocks (see splits/splits.h). A slot holds a line of partial
// results for each result of each reduce.
#ifndef XG_GPU_KERNELS_REDUCTION_SPLIT_H
#define XG_GPU_KERNELS_REDUCTION_SPLIT_H

#include "gpu/kernels/reduction/combine.h"
#include "gpu/kernels/splits/splits.h"

typedef struct {
  xg_node_vector heroes;
  int64_t width;  // A tile has this many results of each hero, its columns.
  xg_splits splits;
} xg_split_reduction;

// Adds what it needs and costs to the section, whose threads must be set.
xg_split_reduction xg_reserve_split_reduction(xg_section *section, xg_node_vector heroes,
                                              int64_t tiles, int64_t splits, int64_t width);

// Runs where a column's heroes have been provided.
typedef void xg_column_epilogue(xg_elemental *emitter, xg_expression tile, xg_expression column);

// One block's share.
typedef struct {
  const xg_split_reduction *reduction;
  xg_expression tile, number;
  xg_column_epilogue *epilogue;
} xg_reduction_split;

// For the one thread that holds the block's result for some columns: stores it in the block's slot
// or, if nothing is split, runs the epilogue.
void xg_finish_columns(xg_elemental *emitter, const xg_reduction_split *block, xg_expression column,
                       xg_accumulators folds);
// For the whole block: folds `lines` lines of partial results in shared memory, and finishes every
// column.
void xg_finish_staged_columns(xg_elemental *emitter, const xg_reduction_split *block,
                              xg_partials staged, int64_t lines);
// For the whole block, once it has finished all its columns. One block of each tile runs the
// epilogue on every column.
void xg_merge_reduction(xg_elemental *emitter, xg_reduction_split *block);

#endif
