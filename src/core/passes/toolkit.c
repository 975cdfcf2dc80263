#include "core/passes/toolkit.h"

#include <math.h>

#include "core/literal/literal.h"

bool xg_applies_to_scalars(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_ALL_REDUCE:
    case XG_OPCODE_ALL_REDUCE_START:
    case XG_OPCODE_MAP:
    case XG_OPCODE_REDUCE:
    case XG_OPCODE_REDUCE_SCATTER:
    case XG_OPCODE_REDUCE_WINDOW:
    case XG_OPCODE_SCATTER:
    case XG_OPCODE_SELECT_AND_SCATTER:
    case XG_OPCODE_SORT: return true;
    default: return false;
  }
}

xg_instruction *xg_filling_of(xg_instruction *instruction) {
  if (instruction->opcode == XG_OPCODE_BROADCAST) instruction = instruction->operands[0];
  return xg_is_array(instruction->shape) && instruction->shape->rank == 0 ? instruction : NULL;
}

const xg_literal *xg_splat_of(const xg_instruction *instruction) {
  if (instruction->opcode == XG_OPCODE_BROADCAST) instruction = instruction->operands[0];
  bool is_scalar = instruction->opcode == XG_OPCODE_CONSTANT && instruction->shape->rank == 0;
  return is_scalar ? instruction->attributes.literal : NULL;
}

bool xg_is_splat_of(const xg_instruction *instruction, double value) {
  const xg_literal *splat = xg_splat_of(instruction);
  if (!splat || xg_is_complex(splat->shape->type)) return false;
  double actual = xg_literal_get_double(splat, 0);
  if (actual != value) return false;
  return !xg_is_float(splat->shape->type) || !signbit(actual) == !signbit(value);
}

bool xg_match_integer(const xg_instruction *instruction, int64_t *out_value) {
  const xg_literal *splat = xg_splat_of(instruction);
  xg_type type = xg_type_of(instruction);
  if (!splat || !(xg_is_integer(type) || type == XG_PRED)) return false;
  *out_value = xg_literal_get_integer(splat, 0);
  if (type == XG_U64 && *out_value < 0) *out_value = INT64_MAX;
  return true;
}

bool xg_has_idempotent_start(const xg_instruction *reduce) {
  switch (xg_combiner_opcode(reduce->called[0])) {
    case XG_OPCODE_ADD: return xg_is_splat_of(reduce->operands[1], 0);
    case XG_OPCODE_MULTIPLY: return xg_is_splat_of(reduce->operands[1], 1);
    case XG_OPCODE_AND:
    case XG_OPCODE_MAXIMUM:
    case XG_OPCODE_MINIMUM:
    case XG_OPCODE_OR: return true;
    default: return false;
  }
}

int64_t xg_lowest_integer(xg_type type) {
  return xg_is_signed(type) ? -xg_highest_integer(type) - 1 : 0;
}

int64_t xg_highest_integer(xg_type type) {
  if (type == XG_PRED) return 1;
  int bits = xg_type_bits(type) - xg_is_signed(type);
  return bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
}

xg_instruction *xg_build_zeros(xg_computation *computation, const xg_shape *shape) {
  xg_instruction *zero = xg_build_scalar(computation, xg_component_type(shape->type), 0);
  if (xg_is_complex(shape->type))
    zero = xg_build_binary(computation, XG_OPCODE_COMPLEX, zero, zero);
  return xg_build_fill(computation, zero, xg_dimensions(shape));
}

xg_instruction *xg_build_integer_like(xg_computation *computation, const xg_instruction *model,
                                      int64_t value) {
  return xg_build_fill(computation, xg_build_integer(computation, xg_type_of(model), value),
                       xg_sizes_of(model));
}

xg_instruction *xg_build_resized(xg_computation *computation, const xg_instruction *original,
                                 xg_instruction *const *operands, xg_list sizes) {
  xg_instruction *copy = xg_append_clone(computation, original, operands);
  copy->shape = xg_array_shape(xg_arena_of(computation), xg_type_of(original), sizes);
  copy->sharding = NULL;
  return copy;
}

xg_instruction *xg_build_ordered_broadcast(xg_computation *computation, xg_instruction *operand,
                                           xg_list sizes, xg_list dimensions) {
  int64_t permutation[XG_MAX_RANK], ordered[XG_MAX_RANK];
  int count = 0;
  for (int i = 0; i < sizes.count; i++) {
    int position = xg_list_find(dimensions, i);
    if (position < 0) continue;
    permutation[count] = position;
    ordered[count++] = i;
  }
  operand = xg_build_transpose(computation, operand, (xg_list){count, permutation});
  return xg_build_broadcast(computation, operand, sizes, (xg_list){count, ordered});
}

xg_list xg_physical_order(xg_arena *arena, const xg_shape *shape) {
  int64_t *order = XG_NEW_ARRAY(arena, int64_t, shape->rank);
  for (int i = 0; i < shape->rank; i++)
    order[i] = shape->minor_to_major ? shape->minor_to_major[shape->rank - 1 - i] : i;
  return (xg_list){shape->rank, order};
}

xg_instruction *xg_build_with_layout(xg_computation *computation, xg_instruction *value,
                                     const xg_shape *shape) {
  if (!value->shape->minor_to_major && !shape->minor_to_major) return value;
  return xg_append(computation, XG_OPCODE_COPY, shape, 1, &value);
}

static xg_instruction *interleave_parts(xg_computation *computation, xg_instruction *value) {
  value = xg_build_reshape(computation, value, XG_LIST(xg_element_count(value->shape), 1));
  xg_instruction *real = xg_build_unary(computation, XG_OPCODE_REAL, value);
  return xg_build_concatenate(
      computation, XG_OPERANDS(real, xg_build_unary(computation, XG_OPCODE_IMAG, value)), 1);
}

static xg_instruction *pair_up_parts(xg_computation *computation, xg_instruction *parts) {
  parts = xg_build_reshape(computation, parts, XG_LIST(xg_element_count(parts->shape) / 2, 2));
  xg_instruction *real = xg_build_slice_along(computation, parts, 1, 0, 1);
  return xg_build_binary(computation, XG_OPCODE_COMPLEX, real,
                         xg_build_slice_along(computation, parts, 1, 1, 2));
}

xg_instruction *xg_build_reinterpret(xg_computation *computation, xg_instruction *value,
                                     xg_type type) {
  if (xg_type_of(value) == type) return value;
  if (xg_is_complex(type))
    return pair_up_parts(computation,
                         xg_build_reinterpret(computation, value, xg_component_type(type)));
  if (xg_is_complex(xg_type_of(value))) value = interleave_parts(computation, value);
  if (xg_type_of(value) == XG_PRED) value = xg_build_convert(computation, value, XG_U8);
  xg_type stored = type == XG_PRED ? XG_U8 : type;
  int from = xg_type_bits(xg_type_of(value)), to = xg_type_bits(stored);
  int64_t count = xg_element_count(value->shape), ratio = to / from;
  if (to > from) value = xg_build_reshape(computation, value, XG_LIST(count / ratio, ratio));
  if (to < from) value = xg_build_reshape(computation, value, XG_LIST(count));
  return xg_build_convert(computation, xg_build_bitcast_convert(computation, value, stored), type);
}

xg_instruction *xg_build_top_k(xg_computation *computation, xg_instruction *rows, int64_t count,
                               bool largest) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list leading = {rows->shape->rank - 1, rows->shape->dimensions};
  xg_list sizes = xg_list_concatenate(arena, leading, XG_LIST(count));
  const xg_shape *results[] = {xg_array_shape(arena, xg_type_of(rows), sizes),
                               xg_array_shape(arena, XG_S32, sizes)};
  xg_instruction *top =
      xg_append(computation, XG_OPCODE_TOPK, xg_tuple_shape(arena, 2, results), 1, &rows);
  top->attributes.largest = largest;
  return top;
}

xg_instruction *xg_build_cumulative(xg_computation *computation, int count,
                                    xg_instruction *const *operands, xg_computation *combiner,
                                    int axis, bool is_reversed) {
  xg_arena *arena = xg_arena_of(computation);
  const xg_shape *shape = operands[0]->shape;
  xg_window_dimension *window = XG_NEW_ARRAY(arena, xg_window_dimension, shape->rank);
  for (int i = 0; i < shape->rank; i++)
    window[i] =
        (xg_window_dimension){.size = 1, .stride = 1, .base_dilation = 1, .window_dilation = 1};
  window[axis].size = shape->dimensions[axis];
  *(is_reversed ? &window[axis].padding_high : &window[axis].padding_low) = window[axis].size - 1;
  const xg_shape **results = XG_NEW_ARRAY(arena, const xg_shape *, count);
  for (int i = 0; i < count; i++) results[i] = operands[i]->shape;
  xg_instruction *scan =
      xg_append(computation, XG_OPCODE_REDUCE_WINDOW,
                count == 1 ? shape : xg_tuple_shape(arena, count, results), 2 * count, operands);
  scan->attributes.window = window;
  xg_set_called(arena, scan, 1, &combiner);
  return scan;
}

xg_instruction *xg_build_pick_from_rows(xg_computation *computation, xg_instruction *rows,
                                        xg_instruction *positions) {
  xg_arena *arena = xg_arena_of(computation);
  int last = rows->shape->rank - 1;
  if (rows->opcode == XG_OPCODE_IOTA && rows->dimensions.items[0] == last)
    return xg_build_convert(computation, positions, xg_type_of(rows));
  int64_t *ones = XG_NEW_ARRAY(arena, int64_t, last + 1);
  for (int i = 0; i <= last; i++) ones[i] = 1;
  xg_indexed_attributes *numbers = XG_NEW(arena, xg_indexed_attributes);
  numbers->collapsed_dimensions = numbers->index_map = xg_list_range(arena, last, last + 1);
  numbers->operand_batching = numbers->indices_batching = xg_list_range(arena, 0, last);
  numbers->slice_sizes = (xg_list){last + 1, ones};
  numbers->index_vector_dimension = last + 1;
  xg_instruction *gather = xg_append(computation, XG_OPCODE_GATHER,
                                     xg_shape_with_type(arena, positions->shape, xg_type_of(rows)),
                                     XG_OPERANDS(rows, positions));
  gather->attributes.indexed = numbers;
  return gather;
}

xg_instruction *xg_build_results(xg_computation *computation, const xg_shape *shape,
                                 xg_instruction *const *results) {
  return xg_is_tuple(shape) ? xg_build_tuple(computation, shape->tuple_count, results) : results[0];
}

bool xg_contains(const xg_computation *computation, bool (*matches)(const xg_instruction *)) {
  XG_EACH(instruction, computation) {
    if (matches(instruction)) return true;
  }
  return false;
}

xg_computation_vector xg_unfused_computations(xg_arena *arena, const xg_module *module) {
  xg_computation_vector control = xg_module_control_computations(arena, module), found = {0};
  bool *seen = XG_NEW_ARRAY(arena, bool, module->computation_count);
  for (int i = 0; i < control.count; i++) {
    XG_EACH(instruction, control.items[i]) {
      if (!xg_applies_to_scalars(instruction)) continue;
      for (int j = 0; j < instruction->called_count; j++) {
        xg_computation *applied = instruction->called[j];
        if (!seen[applied->id]) XG_PUSH(arena, &found, applied);
        seen[applied->id] = true;
      }
    }
    XG_PUSH(arena, &found, control.items[i]);
  }
  return found;
}

bool xg_rewrite_unfused(xg_module *module, xg_rewriter *rewriter, void *state) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_unfused_computations(&scratch, module);
  bool changed = false;
  for (int i = 0; i < computations.count; i++)
    changed |= xg_rewrite(computations.items[i], rewriter, state);
  xg_arena_release(&scratch);
  return changed;
}

xg_status xg_blame(const xg_instruction *instruction, xg_status status) {
  xg_location written = instruction->location;
  const char *opcode = written.opcode ? written.opcode : xg_opcode_name(instruction->opcode);
  status = written.name ? xg_status_annotate(status, "%s '%.100s'", opcode, written.name)
                        : xg_status_annotate(status, "%s", opcode);
  if (written.file)
    return xg_status_annotate(status, "%.200s:%d:%d", written.file, written.line, written.column);
  return written.line ? xg_status_annotate(status, "line %d", written.line) : status;
}

bool xg_compare_numbers(xg_direction direction, double left, double right) {
  switch (direction) {
    case XG_EQ: return left == right;
    case XG_NE: return left != right;
    case XG_LT: return left < right;
    case XG_LE: return left <= right;
    case XG_GT: return left > right;
    default: return left >= right;
  }
}
