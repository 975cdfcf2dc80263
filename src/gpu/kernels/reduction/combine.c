#include "gpu/kernels/reduction/combine.h"

xg_accumulators xg_start_folds(xg_elemental *emitter, xg_node_vector heroes, int lanes) {
  xg_accumulators folds = {heroes.count,
                           XG_NEW_ARRAY(emitter->algebra->arena, xg_accumulator, heroes.count)};
  for (int i = 0; i < heroes.count; i++)
    folds.items[i] = xg_start_fold(emitter, heroes.items[i]->instruction, lanes);
  return folds;
}

void xg_provide_folds(xg_elemental *emitter, xg_accumulators folds) {
  for (int i = 0; i < folds.count; i++) {
    const xg_lanes *results = xg_finish_fold(emitter, &folds.items[i]);
    for (int j = 0; j < folds.items[i].arity; j++)
      xg_provide(emitter, folds.items[i].fold, j, results[j]);
  }
}

int64_t xg_partial_bytes(xg_node_vector heroes) {
  int64_t bytes = 0;
  for (int i = 0; i < heroes.count; i++) {
    const xg_shape *shape = heroes.items[i]->instruction->shape;
    for (int j = 0; j < xg_result_count(shape); j++)
      bytes += xg_type_bytes(xg_result_shape(shape, j)->type);
  }
  return bytes;
}

xg_partials xg_shared_partials(xg_elemental *emitter, xg_node_vector heroes, int64_t count) {
  XG_VECTOR(xg_pointer) arrays = {0};
  for (int i = 0; i < heroes.count; i++) {
    const xg_shape *shape = heroes.items[i]->instruction->shape;
    for (int j = 0; j < xg_result_count(shape); j++)
      XG_PUSH(emitter->algebra->arena, &arrays,
              xg_shared_array(emitter->kernel, xg_result_shape(shape, j)->type, count));
  }
  return (xg_partials){arrays.items};
}

void xg_store_partials(xg_elemental *emitter, xg_partials partials, xg_expression offset,
                       xg_accumulators folds) {
  for (int i = 0; i < folds.count; i++)
    for (int j = 0; j < folds.items[i].arity; j++)
      xg_store_lanes(emitter, *partials.arrays++, offset, xg_folded(emitter, &folds.items[i], j));
}

void xg_fold_partials(xg_elemental *emitter, xg_partials partials, xg_expression offset,
                      xg_accumulators folds) {
  xg_arena *arena = emitter->algebra->arena;
  for (int i = 0; i < folds.count; i++) {
    const xg_accumulator *fold = &folds.items[i];
    xg_lanes *loaded = XG_NEW_ARRAY(arena, xg_lanes, fold->arity);
    xg_value *values = XG_NEW_ARRAY(arena, xg_value, fold->arity);
    for (int j = 0; j < fold->arity; j++)
      loaded[j] = xg_load_lanes(emitter, *partials.arrays++, offset);
    for (int lane = 0; lane < fold->lanes; lane++) {
      for (int j = 0; j < fold->arity; j++) values[j] = xg_lane(loaded[j], lane);
      xg_fold_values(emitter, fold, lane, values);
    }
  }
}

static void combine_in_warp(xg_elemental *emitter, xg_accumulators folds, int64_t width) {
  xg_kernel *kernel = emitter->kernel;
  for (int64_t distance = width / 2; distance > 0; distance /= 2) {
    for (int i = 0; i < folds.count; i++) {
      const xg_accumulator *fold = &folds.items[i];
      xg_value *values = XG_NEW_ARRAY(emitter->algebra->arena, xg_value, fold->arity);
      for (int j = 0; j < fold->arity; j++)
        values[j] = xg_shuffle(kernel, XG_SHUFFLE_XOR, xg_read(kernel, fold->variables[j]),
                               xg_s32(kernel, distance));
      xg_fold_values(emitter, fold, 0, values);
    }
  }
}

// Each thread reads the results of four warps, which is one vector of f32, and shuffles the rest.
static void combine_warps(xg_elemental *emitter, const xg_accumulator *fold,
                          const xg_pointer *arrays, xg_expression thread, int64_t width) {
  enum { SERIAL_WARPS = 4 };
  xg_algebra *algebra = emitter->algebra;
  int warps = (int)(width / XG_WARP_SIZE), lanes = (int)xg_min(warps, SERIAL_WARPS);
  xg_expression within = xg_scale_add(algebra, xg_modulo(algebra, thread, warps / lanes), lanes,
                                      xg_lane_number(algebra, lanes));
  xg_expression offset = xg_scale_add(algebra, xg_quotient(algebra, thread, width), warps, within);
  xg_lanes *loaded = XG_NEW_ARRAY(algebra->arena, xg_lanes, fold->arity);
  xg_value *values = XG_NEW_ARRAY(algebra->arena, xg_value, fold->arity);
  for (int j = 0; j < fold->arity; j++) {
    loaded[j] = xg_load_lanes(emitter, arrays[j], offset);
    xg_write(emitter->kernel, fold->variables[j], loaded[j].values[0]);
  }
  for (int lane = 1; lane < lanes; lane++) {
    for (int j = 0; j < fold->arity; j++) values[j] = loaded[j].values[lane];
    xg_fold_values(emitter, fold, 0, values);
  }
  xg_accumulator alone = *fold;
  combine_in_warp(emitter, (xg_accumulators){1, &alone}, warps / lanes);
}

void xg_combine_threads(xg_elemental *emitter, xg_accumulators folds, int64_t width) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  assert(width == xg_ceil_power_of_two(width) && emitter->section->threads % width == 0);
  combine_in_warp(emitter, folds, xg_min(width, XG_WARP_SIZE));
  if (width <= XG_WARP_SIZE || folds.count == 0) return;
  xg_node_vector heroes = {0};
  for (int i = 0; i < folds.count; i++)
    XG_PUSH(algebra->arena, &heroes, xg_node_of(emitter->section, folds.items[i].fold));
  xg_partials partials =
      xg_shared_partials(emitter, heroes, emitter->section->threads / XG_WARP_SIZE);
  xg_expression thread = emitter->thread;
  XG_IF(kernel, xg_emit_is_zero(emitter, xg_modulo(algebra, thread, XG_WARP_SIZE))) {
    xg_store_partials(emitter, partials, xg_quotient(algebra, thread, XG_WARP_SIZE), folds);
  }
  xg_barrier(kernel);
  for (int i = 0; i < folds.count; i++) {
    combine_warps(emitter, &folds.items[i], partials.arrays, thread, width);
    partials.arrays += folds.items[i].arity;
  }
}
