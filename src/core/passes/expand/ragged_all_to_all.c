// What one device's ragged all-to-all writes into another's output, or on one device into its own.
#include "core/passes/expand/expanders.h"

static xg_instruction *entry_of(xg_computation *computation, xg_instruction *list, int64_t index) {
  xg_instruction *entry = xg_build_slice_along(computation, list, 0, index, index + 1);
  return xg_build_convert(computation, xg_build_reshape(computation, entry, XG_EMPTY_LIST), XG_S64);
}

static xg_instruction *pick_rows(xg_computation *computation, xg_instruction *input,
                                 xg_instruction *rows, const xg_shape *shape) {
  xg_arena *arena = xg_arena_of(computation);
  int64_t *sizes = XG_COPY_ARRAY(arena, shape->dimensions, shape->rank);
  sizes[0] = 1;
  xg_indexed_attributes *numbers = XG_NEW(arena, xg_indexed_attributes);
  numbers->window_dimensions = xg_list_range(arena, 1, shape->rank);
  numbers->collapsed_dimensions = numbers->index_map = xg_list_range(arena, 0, 1);
  numbers->slice_sizes = (xg_list){shape->rank, sizes};
  numbers->index_vector_dimension = 1;
  xg_instruction *gather =
      xg_append(computation, XG_OPCODE_GATHER, shape, XG_OPERANDS(input, rows));
  gather->attributes.indexed = numbers;
  return gather;
}

xg_instruction *xg_build_ragged_delivery(xg_computation *computation, xg_instruction *const *sender,
                                         int receiver, int group_size, xg_instruction *output) {
  if (xg_is_empty_array(sender[0]->shape)) return output;
  int64_t count = sender[2]->shape->dimensions[0] / group_size;
  xg_instruction *rows =
      xg_build_iota(computation, XG_S64, XG_LIST(xg_sizes_of(output).items[0]), 0);
  for (int64_t i = receiver * count; i < (receiver + 1) * count; i++) {
    xg_formula formula = xg_formula_like(computation, rows);
    xg_formula_bind(&formula, "row", rows);
    xg_formula_bind(&formula, "from", entry_of(computation, sender[2], i));
    xg_formula_bind(&formula, "size", entry_of(computation, sender[3], i));
    xg_formula_bind(&formula, "to", entry_of(computation, sender[4], i));
    xg_instruction *sent = pick_rows(computation, sender[0],
                                     xg_formula_build(&formula, "row - to + from"), output->shape);
    xg_instruction *is_written = xg_formula_build(&formula, "row >= to & row < to + size");
    is_written = xg_build_broadcast(computation, is_written, xg_sizes_of(output), XG_LIST(0));
    output = xg_build_select(computation, is_written, sent, output);
  }
  return output;
}
