#include "gpu/indexing/matrices.h"

typedef struct {
  int64_t size, stride;
} axis;

xg_strided_array xg_dense_array(xg_list sizes) {
  xg_strided_array array = {.sizes = sizes};
  xg_shape_strides(&(xg_shape){.rank = sizes.count, .dimensions = sizes.items}, array.strides);
  return array;
}

xg_strided_array xg_array_stored_transposed(xg_arena *arena, xg_list sizes, xg_list permutation) {
  xg_strided_array stored = xg_dense_array(xg_list_gather(arena, sizes.items, permutation));
  xg_strided_array array = {.sizes = sizes};
  for (int i = 0; i < sizes.count; i++) array.strides[permutation.items[i]] = stored.strides[i];
  return array;
}

// Dimensions of size one have no stride that matters, and an axis of size one gets stride one.
static bool merge_dimensions(const xg_strided_array *array, xg_list dimensions, axis *out_axis) {
  *out_axis = (axis){1, 1};
  for (int i = dimensions.count - 1; i >= 0; i--) {
    axis outer = {array->sizes.items[dimensions.items[i]], array->strides[dimensions.items[i]]};
    if (outer.size == 1) continue;
    if (out_axis->size == 1) out_axis->stride = outer.stride;
    if (outer.stride != out_axis->size * out_axis->stride) return false;
    out_axis->size *= outer.size;
  }
  return out_axis->size <= INT32_MAX;
}

bool xg_view_as_matrix(const xg_strided_array *array, xg_matrix_dimensions dimensions,
                       xg_blas_matrix *out_matrix) {
  axis batch, rows, columns;
  if (!merge_dimensions(array, dimensions.batch, &batch) ||
      !merge_dimensions(array, dimensions.rows, &rows) ||
      !merge_dimensions(array, dimensions.columns, &columns))
    return false;
  bool transposed = rows.stride != 1;
  axis inner = transposed ? columns : rows, outer = transposed ? rows : columns;
  int64_t leading_dimension = outer.size == 1 ? inner.size : outer.stride;
  *out_matrix = (xg_blas_matrix){batch.size,
                                 rows.size,
                                 columns.size,
                                 {.transposed = transposed,
                                  .leading_dimension = leading_dimension,
                                  .batch_stride = batch.size == 1 ? 0 : batch.stride}};
  return inner.stride == 1 && leading_dimension <= INT32_MAX;
}

xg_matrix_dimensions xg_operand_dimensions(xg_arena *arena, const xg_instruction *dot, int side) {
  const xg_dot_attributes *numbers = dot->attributes.dot;
  xg_list batch = side == 0 ? numbers->lhs_batch : numbers->rhs_batch;
  xg_list contracting = side == 0 ? numbers->lhs_contracting : numbers->rhs_contracting;
  xg_list free = xg_list_complement(arena, xg_list_concatenate(arena, batch, contracting),
                                    dot->operands[side]->shape->rank);
  return (xg_matrix_dimensions){batch, free, contracting};
}

xg_matrix_dimensions xg_product_dimensions(xg_arena *arena, int batch_rank, int left_rank,
                                           int right_rank) {
  int first_column = batch_rank + left_rank;
  return (xg_matrix_dimensions){xg_list_range(arena, 0, batch_rank),
                                xg_list_range(arena, batch_rank, first_column),
                                xg_list_range(arena, first_column, first_column + right_rank)};
}

int64_t xg_axis_size(xg_arena *arena, const xg_shape *shape, xg_list dimensions) {
  return xg_list_product(xg_list_gather(arena, shape->dimensions, dimensions));
}

xg_product_sizes xg_sizes_of_product(xg_arena *arena, const xg_instruction *dot) {
  const xg_shape *left = dot->operands[0]->shape, *right = dot->operands[1]->shape;
  xg_matrix_dimensions axes = xg_operand_dimensions(arena, dot, 0);
  return (xg_product_sizes){
      .batch = xg_axis_size(arena, left, axes.batch),
      .left = xg_axis_size(arena, left, axes.rows),
      .right = xg_axis_size(arena, right, xg_operand_dimensions(arena, dot, 1).rows),
      .depth = xg_axis_size(arena, left, axes.columns),
  };
}

static void place_axis(xg_algebra *algebra, xg_index index, const xg_shape *shape, xg_list axis,
                       xg_expression position) {
  xg_index parts =
      xg_delinearize(algebra, position, xg_list_gather(algebra->arena, shape->dimensions, axis));
  for (int i = 0; i < axis.count; i++) index.at[axis.items[i]] = parts.at[i];
}

xg_index xg_matrix_index(xg_algebra *algebra, const xg_shape *shape, xg_matrix_dimensions axes,
                         xg_expression batch, xg_expression row, xg_expression column) {
  xg_index index = xg_new_index(algebra, shape->rank);
  place_axis(algebra, index, shape, axes.batch, batch);
  place_axis(algebra, index, shape, axes.rows, row);
  place_axis(algebra, index, shape, axes.columns, column);
  return index;
}
