// From one sharding of an array to another.
//
// The steps are: slicing by an axis that was unused, which is free; reduce-scatter and all-reduce
// for partial sums; all-to-all to move axes to another dimension; a permute between shardings with
// equal tiles; and all-gather. Shards should stay small for as long as they can, so slices come
// first and gathers last. Two plans are costed, with and without a permute, by the code that also
// builds them.
#include <math.h>

#include "core/sharding/collectives.h"
#include "core/sharding/rewriting/local.h"

typedef struct {
  xg_mesh_builder builder;
  const xg_shape *whole;
  xg_mesh_sharding now, goal;
  xg_instruction *shard;  // NULL while only the cost is wanted.
  double cost;
} resharding;

static double shard_bytes(const resharding *state) {
  return xg_local_bytes(state->builder.mesh, &state->now, state->whole);
}

static int64_t shard_size(const resharding *state, int dimension) {
  return xg_local_size(state->builder.mesh, &state->now, state->whole, dimension);
}

static int64_t count_of(const resharding *state, xg_mesh_axes axes) {
  return xg_axes_size(state->builder.mesh, axes);
}

// Whether each coarse tile is just some fine ones. Padding breaks that, unless there is one tile.
static bool nests(const resharding *state, int dimension, int64_t coarse, int64_t fine) {
  int64_t size = state->whole->dimensions[dimension];
  return coarse == 1 ||
         xg_ceil_divide(size, coarse) == xg_ceil_divide(size, fine) * (fine / coarse);
}

// ---- Steps

static void resize_shard(resharding *state, int dimension, int64_t size) {
  int64_t growth = size - state->shard->shape->dimensions[dimension];
  state->shard =
      xg_build_pad_along(state->builder.computation, state->shard, dimension, 0, growth, NULL);
}

// Records that the axes cut the dimension too, and pads the shard so that they can.
static void add_axes(resharding *state, int dimension, xg_mesh_axes axes) {
  xg_put_axes(&state->now, dimension, xg_axes_joined(xg_get_axes(&state->now, dimension), axes));
  if (state->shard)
    resize_shard(state, dimension, shard_size(state, dimension) * count_of(state, axes));
}

// Records that only the first `kept` axes cut the dimension, and returns the others.
static xg_mesh_axes remove_axes(resharding *state, int dimension, int kept) {
  xg_mesh_axes axes = xg_get_axes(&state->now, dimension);
  xg_put_axes(&state->now, dimension, xg_axes_range(axes, 0, kept));
  return xg_axes_from(axes, kept);
}

static xg_computation *adder(const resharding *state) {
  xg_type type = state->whole->type;
  return xg_build_combiner(state->builder.computation->module,
                           type == XG_PRED ? XG_OPCODE_OR : XG_OPCODE_ADD, type);
}

static void slice(resharding *state, int dimension, xg_mesh_axes axes) {
  add_axes(state, dimension, axes);
  if (!state->shard) return;
  int64_t size = shard_size(state, dimension);
  xg_instruction *start = xg_build_tile_start(state->builder, axes, size,
                                              xg_position_type(size * count_of(state, axes)));
  state->shard =
      xg_build_window_along(state->builder.computation, state->shard, dimension, start, size);
}

static void reduce_scatter(resharding *state, int dimension, xg_mesh_axes axes) {
  state->cost += shard_bytes(state);
  state->now.partial &= ~xg_set_of_axes(axes);
  add_axes(state, dimension, axes);
  if (state->shard)
    state->shard = xg_build_along(state->builder, XG_OPCODE_REDUCE_SCATTER, state->shard, axes,
                                  dimension, adder(state));
}

static void all_reduce(resharding *state, xg_axis_set axes) {
  if (!axes) return;
  state->cost += shard_bytes(state);
  state->now.partial &= ~axes;
  if (state->shard)
    state->shard = xg_build_along(state->builder, XG_OPCODE_ALL_REDUCE, state->shard,
                                  xg_axes_in_set(axes), 0, adder(state));
}

// A shard among zeros is one term of a sum that gives all the shards.
static xg_instruction *place_among_zeros(const resharding *state, int dimension,
                                         xg_mesh_axes axes) {
  xg_computation *computation = state->builder.computation;
  int64_t size = state->shard->shape->dimensions[dimension], total = size * count_of(state, axes);
  xg_instruction *zero = xg_build_neutral(computation, state->whole->type);
  xg_instruction *padded =
      xg_build_pad_along(computation, state->shard, dimension, total - size, total - size, zero);
  xg_instruction *start = xg_build_tile_start(state->builder, axes, size, xg_position_type(total));
  xg_instruction *last = xg_build_integer(computation, xg_type_of(start), total - size);
  start = xg_build_binary(computation, XG_OPCODE_SUBTRACT, last, start);
  return xg_build_window_along(computation, padded, dimension, start, total);
}

static void gather(resharding *state, int dimension, int kept) {
  xg_mesh_axes axes = remove_axes(state, dimension, kept);
  bool becomes_partial = !(xg_set_of_axes(axes) & ~state->goal.partial);
  if (becomes_partial) state->now.partial |= xg_set_of_axes(axes);
  if (!becomes_partial) state->cost += shard_bytes(state);
  if (!state->shard) return;
  state->shard = becomes_partial ? place_among_zeros(state, dimension, axes)
                                 : xg_build_along(state->builder, XG_OPCODE_ALL_GATHER,
                                                  state->shard, axes, dimension, NULL);
  resize_shard(state, dimension, shard_size(state, dimension));
}

// Splits off the pieces for each device as a dimension of their own, which comes back as the
// major part of the dimension that is no longer cut.
static xg_instruction *exchange(const resharding *state, int from, int to, xg_mesh_axes axes) {
  xg_computation *computation = state->builder.computation;
  int rank = state->whole->rank;
  int64_t count = count_of(state, axes), split[XG_MAX_RANK], joined[XG_MAX_RANK] = {0};
  int64_t order[XG_MAX_RANK];
  for (int i = 0; i < rank; i++) {
    joined[i] = state->shard->shape->dimensions[i] / (i == to ? count : 1);
    split[i + (i >= to)] = joined[i];
    order[i + (i >= from)] = i + (i >= to);
  }
  split[to] = count;
  order[from] = to;
  joined[from] *= count;
  xg_instruction *pieces = xg_build_reshape(computation, state->shard, (xg_list){rank + 1, split});
  pieces = xg_build_along(state->builder, XG_OPCODE_ALL_TO_ALL, pieces, axes, to, NULL);
  pieces = xg_build_transpose(computation, pieces, (xg_list){rank + 1, order});
  return xg_build_reshape(computation, pieces, (xg_list){rank, joined});
}

static void move(resharding *state, int from, int kept, int to) {
  xg_mesh_axes axes = remove_axes(state, from, kept);
  add_axes(state, to, axes);
  state->cost += shard_bytes(state);
  if (!state->shard) return;
  state->shard = exchange(state, from, to, axes);
  resize_shard(state, from, shard_size(state, from));
}

// Axes that neither sharding uses stay as they are, so manual ones do.
static void permute(resharding *state, xg_mesh_sharding target) {
  const xg_mesh *mesh = state->builder.mesh;
  xg_mesh_sharding source = state->now;
  target.partial = source.partial;
  if (xg_same_sharding(&source, &target)) return;
  state->now = target;
  state->cost += shard_bytes(state);
  if (!state->shard) return;
  xg_mesh_axes from = xg_axes_in_set(xg_cutting_axes(&target) & ~xg_cutting_axes(&source));
  xg_mesh_axes to = xg_axes_in_set(xg_cutting_axes(&source) & ~xg_cutting_axes(&target));
  for (int i = 0; i < state->whole->rank; i++) {
    from = xg_axes_joined(from, xg_get_axes(&source, i));
    to = xg_axes_joined(to, xg_get_axes(&target, i));
  }
  xg_computation *computation = state->builder.computation;
  int64_t *pairs = XG_NEW_ARRAY(xg_arena_of(computation), int64_t, 2 * mesh->device_count);
  for (int64_t device = 0; device < mesh->device_count; device++) {
    pairs[2 * device] = device;
    pairs[2 * device + 1] = xg_device_along(mesh, to, device, xg_index_along(mesh, from, device));
  }
  state->shard =
      xg_build_permute(computation, state->shard, (xg_list){2 * mesh->device_count, pairs});
}

// ---- Steps that lead straight to the goal

// The goal's axes that a dimension could take next, if it has none that it must lose first.
static xg_mesh_axes wanted_next(const resharding *state, int dimension) {
  xg_mesh_axes now = xg_get_axes(&state->now, dimension);
  xg_mesh_axes goal = xg_get_axes(&state->goal, dimension);
  bool is_on_the_way = xg_common_prefix(now, goal) == now.count &&
                       nests(state, dimension, count_of(state, now), count_of(state, goal));
  return xg_axes_from(goal, is_on_the_way ? now.count : goal.count);
}

static bool can_take(const resharding *state, int dimension, xg_mesh_axes axes) {
  const xg_mesh *mesh = state->builder.mesh;
  int64_t now = xg_tiles_along(mesh, &state->now, dimension), next = now * count_of(state, axes);
  return axes.count > 0 && nests(state, dimension, now, next) &&
         nests(state, dimension, next, xg_tiles_along(mesh, &state->goal, dimension));
}

static bool can_keep(const resharding *state, int dimension, int kept) {
  xg_mesh_axes axes = xg_get_axes(&state->now, dimension);
  return nests(state, dimension, count_of(state, xg_axes_range(axes, 0, kept)),
               count_of(state, axes));
}

static bool take_next_axes(resharding *state, bool are_partial) {
  xg_axis_set others =
      are_partial ? ~state->now.partial : xg_cutting_axes(&state->now) | state->now.partial;
  for (int i = 0; i < state->whole->rank; i++) {
    xg_mesh_axes axes = xg_axes_before(wanted_next(state, i), others);
    if (!can_take(state, i, axes)) continue;
    (are_partial ? reduce_scatter : slice)(state, i, axes);
    return true;
  }
  return false;
}

static bool move_next_axes(resharding *state) {
  for (int to = 0; to < state->whole->rank && state->whole->rank < XG_MAX_RANK; to++) {
    xg_mesh_axes wanted = wanted_next(state, to);
    int from = wanted.count ? state->now.dimensions[wanted.items[0]] - 1 : -1;
    if (from < 0) continue;
    int kept = state->now.places[wanted.items[0]];
    xg_mesh_axes moved = xg_axes_from(xg_get_axes(&state->now, from), kept);
    if (xg_common_prefix(moved, wanted) < moved.count || !can_keep(state, from, kept) ||
        !can_take(state, to, moved))
      continue;
    move(state, from, kept, to);
    return true;
  }
  return false;
}

// Gathers the minor axes that the goal has no use for, or else all that are out of place.
static bool gather_some_axes(resharding *state, bool only_unwanted) {
  xg_axis_set wanted = xg_cutting_axes(&state->goal);
  for (int i = 0; i < state->whole->rank; i++) {
    xg_mesh_axes now = xg_get_axes(&state->now, i), goal = xg_get_axes(&state->goal, i);
    int kept = only_unwanted ? now.count : xg_common_prefix(now, goal);
    while (only_unwanted && kept > 0 && !(wanted >> now.items[kept - 1] & 1)) kept--;
    bool suits = can_keep(state, i, kept) &&
                 (only_unwanted || nests(state, i, count_of(state, xg_axes_range(now, 0, kept)),
                                         count_of(state, goal)));
    if (!suits) kept = only_unwanted ? now.count : 0;
    if (kept == now.count) continue;
    gather(state, i, kept);
    return true;
  }
  return false;
}

// ---- By way of a permute

// How many times more tiles `left` has than a sharding could have that divides both.
static int64_t surplus(const resharding *state, const xg_mesh_sharding *left,
                       const xg_mesh_sharding *right, int dimension) {
  int64_t tiles = xg_tiles_along(state->builder.mesh, left, dimension);
  return tiles / xg_gcd(tiles, xg_tiles_along(state->builder.mesh, right, dimension));
}

static xg_mesh_axes pick_axes(const xg_mesh *mesh, xg_axis_set pool, int64_t size) {
  xg_mesh_axes picked = {0};
  for (int axis = 0; axis < mesh->count; axis++) {
    if (!(pool >> axis & 1) || size % mesh->sizes[axis] != 0) continue;
    size /= mesh->sizes[axis];
    picked.items[picked.count++] = (uint8_t)axis;
  }
  return picked;
}

// Cuts a dimension into a multiple of the goal's tiles, by whichever axes can be had.
static bool cut_finely(resharding *state, int to) {
  const xg_mesh *mesh = state->builder.mesh;
  for (int from = 0; from < state->whole->rank && state->whole->rank < XG_MAX_RANK; from++) {
    int64_t movable = xg_gcd(surplus(state, &state->now, &state->goal, from),
                             surplus(state, &state->goal, &state->now, to));
    xg_mesh_axes axes = xg_get_axes(&state->now, from);
    int kept = axes.count;
    while (kept > 0 && movable % count_of(state, xg_axes_from(axes, kept - 1)) == 0) kept--;
    if (kept < axes.count) move(state, from, kept, to);
  }
  xg_axis_set unused = xg_cutting_axes(&state->goal) & ~xg_cutting_axes(&state->now);
  xg_mesh_axes axes = pick_axes(mesh, unused, surplus(state, &state->goal, &state->now, to));
  if (axes.count) slice(state, to, axes);
  return surplus(state, &state->goal, &state->now, to) == 1;
}

// Leaves each dimension with the goal's axes, and perhaps minor ones that are to be gathered.
static bool put_axes_in_place(resharding *state) {
  const xg_mesh *mesh = state->builder.mesh;
  for (int i = 0; i < state->whole->rank; i++) {
    int64_t now = xg_tiles_along(mesh, &state->now, i), size = state->whole->dimensions[i];
    int64_t goal = xg_tiles_along(mesh, &state->goal, i);
    if (now != goal && (size % now != 0 || size % goal != 0)) return false;
  }
  for (int i = 0; i < state->whole->rank; i++)
    if (!cut_finely(state, i)) return false;
  xg_mesh_sharding target = state->goal;
  for (int i = 0; i < state->whole->rank; i++) {
    xg_axis_set pool = xg_cutting_axes(&state->now) & ~xg_cutting_axes(&target);
    xg_mesh_axes minor = pick_axes(mesh, pool, surplus(state, &state->now, &state->goal, i));
    xg_put_axes(&target, i, xg_axes_joined(xg_get_axes(&target, i), minor));
  }
  permute(state, target);
  return true;
}

// ---- Plans

static void make_partial(resharding *state, xg_axis_set axes) {
  state->now.partial |= axes;
  if (!axes || !state->shard || xg_is_splat_of(state->shard, 0)) return;
  xg_instruction *zero = xg_build_neutral(state->builder.computation, state->whole->type);
  state->shard = xg_build_only_at(state->builder, xg_axes_in_set(axes), 0, state->shard, zero);
}

static resharding follow_plan(resharding state, bool permutes) {
  while (take_next_axes(&state, false) || take_next_axes(&state, true)) continue;
  all_reduce(&state, state.now.partial & ~state.goal.partial);
  while (take_next_axes(&state, false) || move_next_axes(&state)) continue;
  if (permutes && !put_axes_in_place(&state)) state.cost = INFINITY;
  while (take_next_axes(&state, false) || move_next_axes(&state) ||
         gather_some_axes(&state, true) || gather_some_axes(&state, false))
    continue;
  make_partial(&state, state.goal.partial & ~state.now.partial);
  assert(xg_same_sharding(&state.now, &state.goal));
  return state;
}

double xg_resharding_cost(const xg_mesh *mesh, const xg_shape *whole, const xg_mesh_sharding *from,
                          const xg_mesh_sharding *to) {
  if (xg_same_sharding(from, to) || xg_is_empty_array(whole)) return 0;
  resharding start = {{mesh, NULL}, whole, *from, *to, NULL, 0};
  double cost = follow_plan(start, false).cost;
  return cost > 0 ? fmin(cost, follow_plan(start, true).cost) : 0;
}

xg_instruction *xg_build_resharding(xg_mesh_builder builder, const xg_shape *whole,
                                    xg_instruction *shard, const xg_mesh_sharding *from,
                                    const xg_mesh_sharding *to) {
  if (xg_same_sharding(from, to)) return shard;
  if (xg_is_empty_array(whole))
    return xg_build_zeros(builder.computation, xg_local_shape(xg_arena_of(builder.computation),
                                                              builder.mesh, to, whole));
  resharding start = {builder, whole, *from, *to, NULL, 0};
  bool permutes = follow_plan(start, true).cost < follow_plan(start, false).cost;
  start.shard = shard;
  return follow_plan(start, permutes).shard;
}

xg_instruction *xg_build_reordering(xg_mesh_builder builder, xg_instruction *shard,
                                    const xg_sharding *sharding, bool is_to_mesh) {
  xg_converted_sharding stated = xg_sharding_to_mesh(builder.mesh, sharding);
  if (!stated.is_permuted) return shard;
  int count = builder.mesh->device_count;
  int64_t *pairs = XG_NEW_ARRAY(xg_arena_of(builder.computation), int64_t, 2 * count);
  for (int64_t i = 0; i < count; i++) {
    pairs[2 * i + !is_to_mesh] = xg_device_at(&sharding->tiles, i);
    pairs[2 * i + is_to_mesh] = xg_device_along(builder.mesh, stated.order, 0, i);
  }
  return xg_build_permute(builder.computation, shard, (xg_list){2 * count, pairs});
}
