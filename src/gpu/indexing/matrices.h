// Arrays seen as the batches of strided matrices that cuBLAS takes.
#ifndef XG_GPU_INDEXING_MATRICES_H
#define XG_GPU_INDEXING_MATRICES_H

#include "gpu/indexing/index.h"
#include "streams/plan.h"

// Which of an array's dimensions make up each of the three axes, most significant first.
typedef struct {
  xg_list batch, rows, columns;
} xg_matrix_dimensions;

// An array in memory, with strides in elements.
typedef struct {
  xg_list sizes;
  int64_t strides[XG_MAX_RANK];
} xg_strided_array;

typedef struct {
  int64_t batch, rows, columns;
  xg_plan_matrix layout;  // Without its type. It is `transposed` if rows are contiguous.
} xg_blas_matrix;

xg_strided_array xg_dense_array(xg_list sizes);
// An array that lies in memory as `transpose(array, permutation)` would.
xg_strided_array xg_array_stored_transposed(xg_arena *arena, xg_list sizes, xg_list permutation);

// Fails unless each axis has a single stride, rows or columns are contiguous, and all fits 32 bits.
bool xg_view_as_matrix(const xg_strided_array *array, xg_matrix_dimensions dimensions,
                       xg_blas_matrix *out_matrix);

static inline xg_matrix_dimensions xg_swap_axes(xg_matrix_dimensions dimensions) {
  return (xg_matrix_dimensions){dimensions.batch, dimensions.columns, dimensions.rows};
}

// Of a dot's operand: its free dimensions as rows, and its contracting ones as columns.
xg_matrix_dimensions xg_operand_dimensions(xg_arena *arena, const xg_instruction *dot, int side);
// Of a dot's result: the left operand's free dimensions as rows.
xg_matrix_dimensions xg_product_dimensions(xg_arena *arena, int batch_rank, int left_rank,
                                           int right_rank);

int64_t xg_axis_size(xg_arena *arena, const xg_shape *shape, xg_list dimensions);
xg_index xg_matrix_index(xg_algebra *algebra, const xg_shape *shape, xg_matrix_dimensions axes,
                         xg_expression batch, xg_expression row, xg_expression column);

typedef struct {
  int64_t batch, left, right, depth;  // The two in the middle are the operands' free axes.
} xg_product_sizes;
xg_product_sizes xg_sizes_of_product(xg_arena *arena, const xg_instruction *dot);

#endif
