// Operations that take positions from data, in a dimension that is cut. Each device subtracts the
// start of its tile. Reads that miss the tile give zeros, so that the result is a partial sum, and
// writes that miss it are dropped.
#include "core/passes/expand/formula.h"
#include "core/sharding/rewriting/rewriter.h"

static xg_type position_type(const xg_local_operation *operation) {
  const xg_shape *whole = operation->rule->shapes[0];
  int64_t extent = 0;
  for (int i = 0; i < whole->rank; i++) extent = xg_max(extent, whole->dimensions[i]);
  return xg_position_type(extent);
}

// The axes that cut a dimension of the first operand that the operation takes only part of.
static xg_mesh_axes searched_axes(const xg_local_operation *operation, int64_t dimension) {
  xg_factor_use_vector uses = operation->rule->uses[0];
  for (int i = 0; i < uses.count; i++)
    if (uses.items[i].dimension == dimension &&
        operation->rule->factors.items[uses.items[i].factor].kind == XG_FACTOR_PARALLEL)
      return (xg_mesh_axes){0};
  return xg_get_axes(&operation->shardings[0], (int)dimension);
}

static bool searches(const xg_local_operation *operation) {
  for (int i = 0; i < operation->rule->shapes[0]->rank; i++)
    if (searched_axes(operation, i).count) return true;
  return false;
}

// Positions in the whole, clamped to [low, high] while they have their own type, as positions in
// this device's tile.
static xg_instruction *localize(const xg_local_operation *operation, xg_instruction *positions,
                                int64_t dimension, int64_t low, int64_t high) {
  xg_computation *computation = operation->builder.computation;
  xg_type type = xg_type_of(positions);
  xg_instruction *least =
      xg_build_integer_like(computation, positions, xg_max(low, xg_lowest_integer(type)));
  xg_instruction *most =
      xg_build_integer_like(computation, positions, xg_min(high, xg_highest_integer(type)));
  positions = xg_build_convert(computation, xg_build_clamp(computation, least, positions, most),
                               position_type(operation));
  xg_mesh_axes axes = searched_axes(operation, dimension);
  if (!axes.count) return positions;
  int64_t tile = xg_local_size(operation->builder.mesh, &operation->shardings[0],
                               operation->rule->shapes[0], (int)dimension);
  xg_instruction *start =
      xg_build_tile_start(operation->builder, axes, tile, xg_type_of(positions));
  return xg_build_binary(computation, XG_OPCODE_SUBTRACT, positions,
                         xg_build_fill(computation, start, xg_sizes_of(positions)));
}

static xg_instruction *build_both(xg_computation *computation, xg_instruction *left,
                                  xg_instruction *right) {
  return left ? xg_build_binary(computation, XG_OPCODE_AND, left, right) : right;
}

// A formula of a position `at`, and of the sizes `tile` and `size`.
static xg_instruction *compute(xg_computation *computation, const char *text, xg_instruction *at,
                               int64_t tile, int64_t size) {
  xg_formula formula = xg_formula_like(computation, at);
  xg_formula_bind(&formula, "at", at);
  xg_formula_bind(&formula, "tile", xg_build_integer(computation, xg_type_of(at), tile));
  xg_formula_bind(&formula, "size", xg_build_integer(computation, xg_type_of(at), size));
  return xg_formula_build(&formula, text);
}

// ---- Dynamic slices and updates

xg_instruction *xg_partition_dynamic_slice(xg_local_operation *operation) {
  xg_computation *computation = operation->builder.computation;
  xg_instruction **operands = xg_fetch_operands(operation), **starts = operands + 1;
  if (!searches(operation)) return xg_build_on_shards(operation, operands);
  const xg_shape *whole = operation->rule->shapes[0];
  xg_instruction *zero = xg_build_neutral(computation, whole->type);
  for (int i = 0; i < whole->rank; i++) {
    int64_t size = operation->original->shape->dimensions[i];
    starts[i] = localize(operation, starts[i], i, 0, whole->dimensions[i] - size);
    if (!searched_axes(operation, i).count) continue;
    operands[0] = xg_build_pad_along(computation, operands[0], i, size, size, zero);
    starts[i] = compute(computation, "at + size", starts[i], 0, size);
  }
  return xg_build_on_shards(operation, operands);
}

// Rewrites the part of the tile that lies nearest to the update, and keeps what that does not
// cover.
xg_instruction *xg_partition_dynamic_update_slice(xg_local_operation *operation) {
  xg_computation *computation = operation->builder.computation;
  xg_instruction *placed = xg_fetch_placed_update(operation);
  xg_instruction **operands = xg_fetch_operands(operation), **starts = operands + 2;
  if (!searches(operation)) return xg_build_on_shards(operation, operands);
  operands[1] = placed;
  const xg_shape *whole = operation->rule->shapes[0], *update = operation->rule->shapes[1];
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < whole->rank; i++)
    sizes[i] = xg_min(operands[0]->shape->dimensions[i], operands[1]->shape->dimensions[i]);
  xg_list part = {whole->rank, sizes};
  xg_instruction *is_covered = NULL;
  for (int i = 0; i < whole->rank; i++) {
    int64_t tile = operands[0]->shape->dimensions[i], size = update->dimensions[i];
    xg_instruction *at = starts[i] =
        localize(operation, starts[i], i, 0, whole->dimensions[i] - size);
    if (!searched_axes(operation, i).count) continue;
    starts[i] = compute(computation, "maximum(0, minimum(at, tile - size))", at, tile, sizes[i]);
    xg_instruction *begin = xg_build_binary(computation, XG_OPCODE_SUBTRACT, at, starts[i]);
    xg_instruction *end = compute(computation, "at + size", begin, 0, size);
    is_covered =
        build_both(computation, is_covered, xg_build_is_within(computation, part, i, begin, end));
    if (size == 1 || xg_places_update(operation->original, i)) continue;
    operands[1] = xg_build_pad_along(computation, operands[1], i, sizes[i], sizes[i], NULL);
    operands[1] =
        xg_build_window_along(computation, operands[1], i,
                              compute(computation, "size - at", begin, 0, sizes[i]), sizes[i]);
  }
  operands[1] = xg_build_select(computation, is_covered, operands[1],
                                xg_build_dynamic_slice(computation, operands[0], starts, part));
  return xg_build_on_shards(operation, operands);
}

// ---- Gathers and scatters

// Makes each component of the index vectors count from the tile's start. A gather clamps them, and
// learns whether they all hit the tile. A scatter's stay out of range if they were.
static xg_instruction *localize_indices(const xg_local_operation *operation,
                                        xg_instruction *indices, xg_instruction **out_hits) {
  xg_computation *computation = operation->builder.computation;
  const xg_indexed_attributes *numbers = operation->original->attributes.indexed;
  int64_t vector = numbers->index_vector_dimension;
  xg_instruction *components[XG_MAX_RANK];
  for (int i = 0; i < numbers->index_map.count; i++) {
    int64_t dimension = numbers->index_map.items[i];
    int64_t size = operation->rule->shapes[0]->dimensions[dimension];
    components[i] = vector < indices->shape->rank
                        ? xg_build_slice_along(computation, indices, vector, i, i + 1)
                        : indices;
    components[i] = out_hits ? localize(operation, components[i], dimension, 0, size - 1)
                             : localize(operation, components[i], dimension, -size, size);
    if (!out_hits || !searched_axes(operation, dimension).count) continue;
    int64_t tile = xg_local_size(operation->builder.mesh, &operation->shardings[0],
                                 operation->rule->shapes[0], (int)dimension);
    *out_hits = build_both(computation, *out_hits,
                           compute(computation, "at >= 0 & at < tile", components[i], tile, 0));
  }
  return xg_build_concatenate(computation, numbers->index_map.count, components, vector);
}

// Padding holds any indices, which would break what the original promises of them.
static xg_indexed_attributes *local_attributes(const xg_local_operation *operation, int indices,
                                               const xg_instruction *shard) {
  xg_indexed_attributes *numbers = XG_COPY_ARRAY(xg_arena_of(operation->builder.computation),
                                                 operation->original->attributes.indexed, 1);
  xg_mesh_axes axes = xg_axes_in_set(xg_cutting_axes(&operation->shardings[indices]));
  if (xg_element_count(shard->shape) * xg_axes_size(operation->builder.mesh, axes) !=
      xg_element_count(operation->rule->shapes[indices]))
    numbers->indices_are_sorted = numbers->unique_indices = false;
  return numbers;
}

xg_instruction *xg_partition_gather(xg_local_operation *operation) {
  xg_computation *computation = operation->builder.computation;
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction **operands = xg_fetch_operands(operation), *hits = NULL;
  xg_indexed_attributes *numbers = local_attributes(operation, 1, operands[1]);
  int64_t *sizes = XG_COPY_ARRAY(arena, numbers->slice_sizes.items, numbers->slice_sizes.count);
  for (int i = 0; i < numbers->slice_sizes.count; i++)
    sizes[i] = xg_min(sizes[i], operands[0]->shape->dimensions[i]);
  numbers->slice_sizes.items = sizes;
  if (searches(operation)) operands[1] = localize_indices(operation, operands[1], &hits);
  xg_instruction *slices = xg_build_on_shards(operation, operands);
  slices->attributes.indexed = numbers;
  if (!hits) return slices;
  xg_list batches = xg_list_complement(arena, numbers->window_dimensions, slices->shape->rank);
  hits = xg_build_reshape(computation, hits,
                          xg_list_gather(arena, slices->shape->dimensions, batches));
  hits = xg_build_broadcast(computation, hits, xg_sizes_of(slices), batches);
  xg_instruction *zero = xg_build_neutral(computation, xg_type_of(slices));
  return xg_build_select(computation, hits, slices,
                         xg_build_fill(computation, zero, xg_sizes_of(slices)));
}

xg_instruction *xg_partition_scatter(xg_local_operation *operation) {
  int count = operation->original->operand_count / 2;
  xg_instruction **operands = xg_fetch_operands(operation), **updates = operands + count + 1;
  xg_indexed_attributes *numbers = local_attributes(operation, count, operands[count]);
  if (searches(operation)) operands[count] = localize_indices(operation, operands[count], NULL);
  xg_computation *combiner = operation->original->called[0];
  xg_mesh_axes reduced = xg_axes_in_set(xg_result_sharding(operation)->partial);
  bool adds = xg_combiner_opcode(combiner) == XG_OPCODE_ADD;
  if (reduced.count && adds)
    *updates =
        xg_mask_reduced(operation, count + 1, *updates,
                        xg_build_neutral(operation->builder.computation, xg_type_of(*updates)));
  xg_instruction *local = xg_build_on_shards(operation, operands);
  local->attributes.indexed = numbers;
  if (!reduced.count || adds) return local;
  xg_result_sharding(operation)->partial = 0;
  return xg_build_along(operation->builder, XG_OPCODE_ALL_REDUCE, local, reduced, 0, combiner);
}
