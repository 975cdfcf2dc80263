#include "core/sharding/rewriting/local.h"

#include "core/literal/literal.h"
#include "core/sharding/collectives.h"

static xg_instruction *with_integer(xg_computation *computation, xg_opcode opcode,
                                    xg_instruction *value, int64_t number) {
  return xg_build_binary(computation, opcode, value,
                         xg_build_integer(computation, xg_type_of(value), number));
}

// Axes that are neighbours in the mesh too make one digit of the id.
xg_instruction *xg_build_tile_start(xg_mesh_builder builder, xg_mesh_axes axes, int64_t step,
                                    xg_type type) {
  xg_computation *computation = builder.computation;
  xg_instruction *id = xg_build_device_id(computation), *start = NULL;
  for (int end = axes.count; end > 0;) {
    int begin = end - 1;
    while (begin > 0 && axes.items[begin - 1] + 1 == axes.items[begin]) begin--;
    int64_t size = xg_axes_size(builder.mesh, xg_axes_range(axes, begin, end));
    int64_t stride = builder.mesh->strides[axes.items[end - 1]];
    xg_instruction *digit = id;
    if (stride > 1) digit = with_integer(computation, XG_OPCODE_DIVIDE, digit, stride);
    if (axes.items[begin] > 0) digit = with_integer(computation, XG_OPCODE_REMAINDER, digit, size);
    digit = xg_build_convert(computation, digit, type);
    if (step != 1) digit = with_integer(computation, XG_OPCODE_MULTIPLY, digit, step);
    start = start ? xg_build_binary(computation, XG_OPCODE_ADD, digit, start) : digit;
    step *= size;
    end = begin;
  }
  return start ? start : xg_build_integer(computation, type, 0);
}

xg_instruction *xg_build_lookup(xg_mesh_builder builder, xg_mesh_axes axes, const int64_t *table,
                                xg_type type) {
  xg_computation *computation = builder.computation;
  xg_arena *arena = xg_arena_of(computation);
  int64_t count = xg_axes_size(builder.mesh, axes), step = table[1] - table[0];
  bool is_linear = true;
  for (int64_t i = 2; i < count; i++) is_linear &= table[i] - table[i - 1] == step;
  if (is_linear && step == 0) return xg_build_integer(computation, type, table[0]);
  if (is_linear)
    return with_integer(computation, XG_OPCODE_ADD, xg_build_tile_start(builder, axes, step, type),
                        table[0]);
  xg_literal literal = {xg_array_shape(arena, type, XG_LIST(count)),
                        xg_arena_allocate(arena, (size_t)(count * xg_type_bytes(type)))};
  for (int64_t i = 0; i < count; i++) xg_literal_set_integer(&literal, i, table[i]);
  xg_instruction *entry = xg_build_constant(computation, literal);
  entry = xg_build_window_along(computation, entry, 0,
                                xg_build_tile_start(builder, axes, 1, XG_S32), 1);
  return xg_build_reshape(computation, entry, XG_EMPTY_LIST);
}

xg_instruction *xg_build_only_at(xg_mesh_builder builder, xg_mesh_axes axes, int64_t index,
                                 xg_instruction *value, xg_instruction *fill) {
  xg_computation *computation = builder.computation;
  xg_instruction *own = xg_build_tile_start(builder, axes, 1, XG_S32);
  xg_instruction *is_there =
      xg_build_compare(computation, XG_EQ, own, xg_build_integer(computation, XG_S32, index));
  is_there = xg_build_fill(computation, is_there, xg_sizes_of(value));
  return xg_build_select(computation, is_there, value,
                         xg_build_fill(computation, fill, xg_sizes_of(value)));
}

xg_instruction *xg_build_pad_along(xg_computation *computation, xg_instruction *value,
                                   int dimension, int64_t low, int64_t high, xg_instruction *fill) {
  int64_t size = value->shape->dimensions[dimension];
  value =
      xg_build_slice_along(computation, value, dimension, xg_max(0, -low), size + xg_min(0, high));
  if (low <= 0 && high <= 0) return value;
  xg_padding_dimension padding[XG_MAX_RANK] = {0};
  padding[dimension] = (xg_padding_dimension){xg_max(0, low), xg_max(0, high), 0};
  if (!fill) fill = xg_build_scalar(computation, xg_type_of(value), 0);
  return xg_build_pad(computation, value, fill, padding);
}

xg_instruction *xg_build_window_along(xg_computation *computation, xg_instruction *value,
                                      int dimension, xg_instruction *start, int64_t size) {
  xg_instruction *starts[XG_MAX_RANK], *zero = xg_build_integer(computation, xg_type_of(start), 0);
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < value->shape->rank; i++) {
    starts[i] = i == dimension ? start : zero;
    sizes[i] = i == dimension ? size : value->shape->dimensions[i];
  }
  return xg_build_dynamic_slice(computation, value, starts, (xg_list){value->shape->rank, sizes});
}

xg_instruction *xg_build_is_within(xg_computation *computation, xg_list sizes, int dimension,
                                   xg_instruction *begin, xg_instruction *end) {
  xg_list line = XG_LIST(sizes.items[dimension]);
  xg_instruction *positions = xg_build_iota(computation, xg_type_of(end), line, 0);
  xg_instruction *is_within =
      xg_build_compare(computation, XG_LT, positions, xg_build_fill(computation, end, line));
  if (begin) {
    xg_instruction *has_begun =
        xg_build_compare(computation, XG_GE, positions, xg_build_fill(computation, begin, line));
    is_within = xg_build_binary(computation, XG_OPCODE_AND, has_begun, is_within);
  }
  return xg_build_broadcast(computation, is_within, sizes, XG_LIST(dimension));
}

xg_instruction *xg_build_masked(xg_mesh_builder builder, xg_instruction *shard, int dimension,
                                xg_mesh_axes axes, int64_t whole_size, xg_instruction *fill) {
  xg_computation *computation = builder.computation;
  int64_t size = shard->shape->dimensions[dimension];
  if (size * xg_axes_size(builder.mesh, axes) == whole_size) return shard;
  xg_instruction *end = xg_build_tile_start(builder, axes, -size, xg_position_type(whole_size));
  end = with_integer(computation, XG_OPCODE_ADD, end, whole_size);
  xg_instruction *is_real =
      xg_build_is_within(computation, xg_sizes_of(shard), dimension, NULL, end);
  return xg_build_select(computation, is_real, shard,
                         xg_build_fill(computation, fill, xg_sizes_of(shard)));
}

xg_instruction *xg_build_neutral(xg_computation *computation, xg_type type) {
  xg_instruction *zero = xg_build_scalar(computation, xg_component_type(type), -0.0);
  return xg_is_complex(type) ? xg_build_binary(computation, XG_OPCODE_COMPLEX, zero, zero) : zero;
}

xg_instruction *xg_build_along(xg_mesh_builder builder, xg_opcode opcode, xg_instruction *operand,
                               xg_mesh_axes axes, int dimension, xg_computation *reducer) {
  const xg_device_array *groups =
      xg_groups_along(xg_arena_of(builder.computation), builder.mesh, axes);
  return xg_build_collective(builder.computation,
                             (xg_collective){opcode, groups, dimension, reducer}, operand);
}

xg_instruction *xg_build_broadcast_from(xg_mesh_builder builder, xg_instruction *value,
                                        int64_t device) {
  if (xg_is_empty_array(value->shape)) return value;
  xg_arena *arena = xg_arena_of(builder.computation);
  int count = builder.mesh->device_count;
  int64_t *devices = XG_NEW_ARRAY(arena, int64_t, count);
  for (int i = 0; i < count; i++) devices[i] = (device + i) % count;
  xg_device_array group = xg_listed_devices(arena, XG_LIST(1, count), (xg_list){count, devices});
  xg_collective broadcast = {.opcode = XG_OPCODE_COLLECTIVE_BROADCAST,
                             .groups = xg_arena_copy(arena, &group, sizeof group)};
  return xg_build_collective(builder.computation, broadcast, value);
}
