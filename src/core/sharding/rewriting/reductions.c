// Operations that combine elements of a dimension that is cut. Sums are left partial. The others
// combine the devices' results at once.
#include "core/sharding/rewriting/rewriter.h"

xg_instruction *xg_partition_dot(xg_local_operation *operation) {
  xg_instruction **operands = xg_fetch_operands(operation);
  for (int i = 0; i < 2; i++)
    operands[i] = xg_mask_reduced(
        operation, i, operands[i],
        xg_build_scalar(operation->builder.computation, xg_type_of(operands[i]), 0));
  return xg_build_on_shards(operation, operands);
}

// Clears what is partial in the results, and returns those axes.
static xg_mesh_axes take_reduced_axes(const xg_local_operation *operation) {
  xg_axis_set axes = xg_result_sharding(operation)->partial;
  for (int i = 0; i < xg_result_count(operation->original->shape); i++)
    xg_result_sharding(operation)[i].partial = 0;
  return xg_axes_in_set(axes);
}

// What leaves the reduction unchanged, however often it is combined in.
static xg_instruction *identity_of(const xg_local_operation *operation, xg_instruction *initial) {
  xg_computation *computation = operation->builder.computation;
  if (xg_has_idempotent_start(operation->original)) return initial;
  switch (xg_combiner_opcode(operation->original->called[0])) {
    case XG_OPCODE_ADD:
    case XG_OPCODE_XOR: return xg_build_neutral(computation, xg_type_of(initial));
    case XG_OPCODE_MULTIPLY: return xg_build_scalar(computation, xg_type_of(initial), 1);
    default: return initial;
  }
}

// For a reducer that no collective applies: gathers each device's results, and reduces those.
static xg_instruction *reduce_again(const xg_local_operation *operation, xg_instruction *local,
                                    xg_instruction **operands, xg_mesh_axes axes) {
  xg_computation *computation = operation->builder.computation;
  int count = operation->original->operand_count / 2;
  for (int i = 0; i < count; i++) {
    xg_instruction *result = xg_build_result(computation, local, i);
    xg_list sizes =
        xg_list_concatenate(operation->rewriter->scratch, XG_LIST(1), xg_sizes_of(result));
    operands[i] = xg_build_along(operation->builder, XG_OPCODE_ALL_GATHER,
                                 xg_build_reshape(computation, result, sizes), axes, 0, NULL);
  }
  return xg_build_reduce(computation, 2 * count, operands, XG_LIST(0), local->called[0]);
}

xg_instruction *xg_partition_reduce(xg_local_operation *operation) {
  xg_instruction **operands = xg_fetch_operands(operation);
  xg_axis_set partial = xg_result_sharding(operation)->partial;
  int count = operation->original->operand_count / 2;
  for (int i = 0; partial && i < count; i++) {
    xg_instruction **initial = &operands[count + i], *identity = identity_of(operation, *initial);
    operands[i] = xg_mask_reduced(operation, i, operands[i], identity);
    if (identity != *initial)
      *initial =
          xg_build_only_at(operation->builder, xg_axes_in_set(partial), 0, *initial, identity);
  }
  xg_instruction *local = xg_build_on_shards(operation, operands);
  xg_opcode combiner = xg_combiner_opcode(local->called[0]);
  if (!partial || (combiner == XG_OPCODE_ADD && xg_type_of(local) != XG_PRED)) return local;
  xg_mesh_axes axes = take_reduced_axes(operation);
  if (combiner == XG_OPCODE_COUNT) return reduce_again(operation, local, operands, axes);
  return xg_build_along(operation->builder, XG_OPCODE_ALL_REDUCE, local, axes, 0, local->called[0]);
}

// The best of all are among each device's best. Those are gathered in order, so ties still go to
// the lower position.
xg_instruction *xg_partition_top_k(xg_local_operation *operation) {
  xg_computation *computation = operation->builder.computation;
  xg_instruction *rows = xg_fetch_operands(operation)[0];
  xg_instruction *local = xg_build_on_shards(operation, &rows);
  if (!take_reduced_axes(operation).count) return local;
  int last = rows->shape->rank - 1;
  xg_mesh_axes axes = xg_get_axes(&operation->shardings[0], last);
  xg_instruction *values = xg_build_get_tuple_element(computation, local, 0);
  xg_instruction *positions = xg_build_get_tuple_element(computation, local, 1);
  xg_instruction *start = xg_build_tile_start(operation->builder, axes,
                                              rows->shape->dimensions[last], xg_type_of(positions));
  positions = xg_build_binary(computation, XG_OPCODE_ADD, positions,
                              xg_build_fill(computation, start, xg_sizes_of(positions)));
  values = xg_build_along(operation->builder, XG_OPCODE_ALL_GATHER, values, axes, last, NULL);
  positions = xg_build_along(operation->builder, XG_OPCODE_ALL_GATHER, positions, axes, last, NULL);
  xg_instruction *best = xg_build_on_shards(operation, &values);
  values = xg_build_get_tuple_element(computation, best, 0);
  positions = xg_build_pick_from_rows(computation, positions,
                                      xg_build_get_tuple_element(computation, best, 1));
  return xg_build_tuple(computation, XG_OPERANDS(values, positions));
}

// ---- Scans

typedef struct {
  xg_mesh_builder builder;
  xg_computation *combiner;
  int count, dimension;
  xg_mesh_axes axes;
  bool is_reversed;
} scan;

// Replaces each of the inputs, which the initial values follow, by its scan.
static void scan_in_place(const scan *along, xg_instruction **operands) {
  xg_computation *computation = along->builder.computation;
  xg_instruction *results = xg_build_cumulative(
      computation, along->count, operands, along->combiner, along->dimension, along->is_reversed);
  for (int i = 0; i < along->count; i++) operands[i] = xg_build_result(computation, results, i);
}

// Replaces each shard's scan by what the tiles before it combine to, at every position.
static void find_prefixes(const scan *along, xg_instruction **operands) {
  xg_computation *computation = along->builder.computation;
  int dimension = along->dimension;
  xg_list sizes = xg_sizes_of(operands[0]);
  int64_t last = along->is_reversed ? 0 : sizes.items[dimension] - 1;
  for (int i = 0; i < along->count; i++)
    operands[i] =
        xg_build_along(along->builder, XG_OPCODE_ALL_GATHER,
                       xg_build_slice_along(computation, operands[i], dimension, last, last + 1),
                       along->axes, dimension, NULL);
  scan_in_place(along, operands);
  xg_instruction *index = xg_build_tile_start(along->builder, along->axes, 1, XG_S32);
  xg_list others = xg_list_complement(xg_arena_of(computation), XG_LIST(dimension), sizes.count);
  xg_list other_sizes = xg_list_gather(xg_arena_of(computation), sizes.items, others);
  int64_t shift = along->is_reversed ? -1 : 1;
  for (int i = 0; i < along->count; i++) {
    xg_instruction *prefix = xg_build_pad_along(computation, operands[i], dimension, shift, -shift,
                                                operands[along->count + i]);
    prefix = xg_build_window_along(computation, prefix, dimension, index, 1);
    operands[i] = xg_build_broadcast(
        computation, xg_build_reshape(computation, prefix, other_sizes), sizes, others);
  }
}

xg_instruction *xg_partition_cumulative(xg_local_operation *operation, int dimension) {
  const xg_instruction *original = operation->original;
  scan along = {operation->builder,
                original->called[0],
                original->operand_count / 2,
                dimension,
                xg_get_axes(xg_result_sharding(operation), dimension),
                original->attributes.window[dimension].padding_high > 0};
  int count = along.count;
  xg_instruction **scans = xg_fetch_operands(operation);
  for (int i = 0; i < count; i++)
    scans[i] =
        xg_build_masked(along.builder, scans[i], dimension, along.axes,
                        original->operands[i]->shape->dimensions[dimension], scans[count + i]);
  scan_in_place(&along, scans);
  xg_instruction **prefixes = XG_COPY_ARRAY(operation->rewriter->scratch, scans, 2 * count);
  find_prefixes(&along, prefixes);
  xg_instruction **arguments = along.is_reversed ? scans : prefixes;
  for (int i = 0; i < count; i++) arguments[count + i] = (along.is_reversed ? prefixes : scans)[i];
  return xg_build_applied(along.builder.computation, along.combiner, arguments,
                          xg_sizes_of(scans[0]));
}
