#include "gpu/passes/lowering/rows.h"

xg_row_view xg_view_as_rows(xg_computation *computation, const xg_instruction *scatter) {
  const xg_shape *operand = scatter->operands[0]->shape;
  xg_row_view view = {computation,
                      xg_arena_of(computation),
                      scatter,
                      operand->rank,
                      xg_sizes_of(xg_scatter_updates(scatter, 0)),
                      .width = 1};
  for (int i = operand->rank - 1; i >= 0 && view.outer_sizes.count > 0; i--) {
    if (xg_scatter_window_dimension(scatter, i) != view.outer_sizes.count - 1 ||
        xg_scatter_window_size(scatter, i) != operand->dimensions[i])
      break;
    view.width *= operand->dimensions[i];
    view.outer_rank--;
    view.outer_sizes.count--;
  }
  view.rows = xg_list_product(view.outer_sizes);
  view.targets = xg_element_count(operand) / view.width;
  view.key_type = xg_element_count(operand) < INT32_MAX ? XG_S32 : XG_S64;
  return view;
}

// One component of the start of each row of the updates, as unsigned, so that negative is too
// large.
static xg_instruction *build_starts(const xg_row_view *view, int component) {
  const xg_indexed_attributes *numbers = view->scatter->attributes.indexed;
  xg_instruction *starts = xg_scatter_indices(view->scatter);
  if (numbers->index_vector_dimension < starts->shape->rank)
    starts = xg_build_slice_along(view->computation, starts, numbers->index_vector_dimension,
                                  component, component + 1);
  bool is_wide = view->key_type == XG_S64 || xg_type_bits(xg_type_of(starts)) == 64;
  starts = xg_build_convert(view->computation, starts, is_wide ? XG_U64 : XG_U32);
  xg_list batch = xg_list_complement(view->arena, numbers->window_dimensions,
                                     xg_scatter_updates(view->scatter, 0)->shape->rank);
  starts = xg_build_reshape(view->computation, starts,
                            xg_list_gather(view->arena, view->outer_sizes.items, batch));
  return xg_build_broadcast(view->computation, starts, view->outer_sizes, batch);
}

// The dimension of the updates that counts along one of the operand's, or -1.
static int64_t counting_dimension(const xg_row_view *view, int dimension) {
  const xg_indexed_attributes *numbers = view->scatter->attributes.indexed;
  int batching = xg_list_find(numbers->operand_batching, dimension);
  if (batching < 0) return xg_scatter_window_dimension(view->scatter, dimension);
  int64_t of_indices = numbers->indices_batching.items[batching];
  xg_list batch = xg_list_complement(view->arena, numbers->window_dimensions,
                                     xg_scatter_updates(view->scatter, 0)->shape->rank);
  return batch.items[of_indices - (of_indices > numbers->index_vector_dimension)];
}

xg_instruction *xg_build_row_keys(const xg_row_view *view) {
  xg_computation *computation = view->computation;
  const xg_shape *operand = view->scatter->operands[0]->shape;
  xg_instruction *keys =
      xg_build_zeros(computation, xg_array_shape(view->arena, view->key_type, view->outer_sizes));
  xg_instruction *is_kept =
      xg_build_fill(computation, xg_build_integer(computation, XG_PRED, 1), view->outer_sizes);
  for (int i = 0; i < operand->rank; i++) {
    int component = xg_list_find(view->scatter->attributes.indexed->index_map, i);
    xg_instruction *starts = component < 0 ? NULL : build_starts(view, component);
    if (starts) {
      int64_t last = operand->dimensions[i] - xg_scatter_window_size(view->scatter, i);
      xg_instruction *fits = xg_build_compare(computation, XG_LE, starts,
                                              xg_build_integer_like(computation, starts, last));
      is_kept = xg_build_binary(computation, XG_OPCODE_AND, is_kept, fits);
    }
    if (i >= view->outer_rank) continue;
    keys = xg_build_with_integer(computation, XG_OPCODE_MULTIPLY, keys, operand->dimensions[i]);
    if (starts)
      keys = xg_build_binary(computation, XG_OPCODE_ADD, keys,
                             xg_build_convert(computation, starts, view->key_type));
    int64_t counted = counting_dimension(view, i);
    if (counted >= 0)
      keys =
          xg_build_binary(computation, XG_OPCODE_ADD, keys,
                          xg_build_iota(computation, view->key_type, view->outer_sizes, counted));
  }
  keys = xg_build_select(computation, is_kept, keys,
                         xg_build_integer_like(computation, keys, view->targets));
  return xg_build_reshape(computation, keys, XG_LIST(view->rows));
}

xg_instruction *xg_build_as_rows(const xg_row_view *view, xg_instruction *array) {
  return xg_build_reshape(view->computation, array,
                          XG_LIST(xg_element_count(array->shape) / view->width, view->width));
}

xg_indexed_attributes *xg_index_first_dimension(xg_arena *arena, int rank) {
  xg_indexed_attributes *numbers = XG_NEW(arena, xg_indexed_attributes);
  numbers->collapsed_dimensions = numbers->index_map = xg_list_range(arena, 0, 1);
  numbers->window_dimensions = xg_list_range(arena, 1, rank);
  numbers->index_vector_dimension = 1;
  return numbers;
}

xg_instruction *xg_build_take(xg_computation *computation, xg_instruction *array,
                              xg_instruction *rows) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list sizes = xg_list_copy(arena, xg_sizes_of(array));
  xg_list inner = {sizes.count - 1, sizes.items + 1};
  const xg_shape *shape = xg_array_shape(arena, xg_type_of(array),
                                         xg_list_concatenate(arena, xg_sizes_of(rows), inner));
  xg_instruction *gather =
      xg_append(computation, XG_OPCODE_GATHER, shape, XG_OPERANDS(array, rows));
  xg_indexed_attributes *numbers = xg_index_first_dimension(arena, sizes.count);
  numbers->slice_sizes = xg_list_concatenate(arena, XG_LIST(1), inner);
  gather->attributes.indexed = numbers;
  return gather;
}

xg_instruction *xg_build_put(xg_computation *computation, xg_instruction *array,
                             xg_instruction *rows, xg_instruction *updates,
                             xg_computation *combiner) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction *scatter =
      xg_append(computation, XG_OPCODE_SCATTER, array->shape, XG_OPERANDS(array, rows, updates));
  scatter->attributes.indexed = xg_index_first_dimension(arena, array->shape->rank);
  xg_set_called(arena, scatter, 1, &combiner);
  return scatter;
}
