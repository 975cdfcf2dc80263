// Any scatter, seen as one of whole rows: its operand is cut into rows as wide as every update
// covers whole, and each row of the updates has the number of its target as a *key*.
#ifndef XG_GPU_PASSES_LOWERING_ROWS_H
#define XG_GPU_PASSES_LOWERING_ROWS_H

#include "gpu/kernels/scatter/scatter.h"
#include "gpu/passes/lowering/lowering.h"

typedef struct {
  xg_computation *computation;
  xg_arena *arena;
  const xg_instruction *scatter;
  int outer_rank;         // How many of the operand's dimensions number its rows.
  xg_list outer_sizes;    // Of the updates' dimensions that number theirs.
  int64_t rows, targets;  // Of the updates, and of the operand.
  int64_t width;
  xg_type key_type;
} xg_row_view;

xg_row_view xg_view_as_rows(xg_computation *computation, const xg_instruction *scatter);
// A row that is dropped gets the key past the last.
xg_instruction *xg_build_row_keys(const xg_row_view *view);
// The operand or the updates, as a matrix.
xg_instruction *xg_build_as_rows(const xg_row_view *view, xg_instruction *array);

// A gather and a scatter along the first dimension, by a vector of indices.
xg_indexed_attributes *xg_index_first_dimension(xg_arena *arena, int rank);
xg_instruction *xg_build_take(xg_computation *computation, xg_instruction *array,
                              xg_instruction *rows);
xg_instruction *xg_build_put(xg_computation *computation, xg_instruction *array,
                             xg_instruction *rows, xg_instruction *updates,
                             xg_computation *combiner);

#endif
