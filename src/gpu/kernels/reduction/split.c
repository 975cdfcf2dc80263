#include "gpu/kernels/reduction/split.h"

// A guess: a thread folds this many slots in about the time that another level's ticket takes.
enum { LONGEST_SERIAL_FOLD = 32 };

// How a block walks the slots that it merges.
typedef struct {
  int lanes;
  int64_t column_threads;  // That share one column, each taking every so many slots.
} merge_walk;

// The rest of the device is idle meanwhile, so a line that would take several sweeps goes in
// vectors.
static merge_walk choose_walk(int64_t width, int64_t splits, int64_t threads) {
  int lanes = width > xg_max(threads, XG_BLOCK_THREADS) && width % 4 == 0 ? 4 : 1;
  int64_t spare_threads = xg_gcd(xg_max(threads / xg_ceil_power_of_two(width), 1), XG_WARP_SIZE);
  return (merge_walk){.lanes = lanes,
                      .column_threads = xg_min(spare_threads, xg_ceil_power_of_two(splits))};
}

// Lines are padded just enough to align the widest access to any of them.
static int64_t line_bytes(xg_node_vector heroes, int64_t width, xg_type type) {
  int64_t widest = 1;
  for (int i = 0; i < heroes.count; i++) {
    const xg_shape *shape = heroes.items[i]->instruction->shape;
    for (int j = 0; j < xg_result_count(shape); j++)
      widest = xg_max(widest, xg_type_bytes(xg_result_shape(shape, j)->type));
  }
  return xg_round_up(width * xg_type_bytes(type), xg_gcd(width * widest, XG_VECTOR_BYTES));
}

xg_split_reduction xg_reserve_split_reduction(xg_section *section, xg_node_vector heroes,
                                              int64_t tiles, int64_t splits, int64_t width) {
  xg_split_reduction reduction = {heroes, width, {.tiles = tiles, .count = splits}};
  for (int i = 0; i < heroes.count; i++) {
    const xg_shape *shape = heroes.items[i]->instruction->shape;
    for (int j = 0; j < xg_result_count(shape); j++)
      reduction.splits.slot_bytes += line_bytes(heroes, width, xg_result_shape(shape, j)->type);
  }
  // Half as much again is still quicker than a second level.
  reduction.splits.max_fan_in =
      LONGEST_SERIAL_FOLD * choose_walk(width, splits, section->threads).column_threads +
      LONGEST_SERIAL_FOLD / 2;
  xg_reserve_splits(section, &reduction.splits);
  return reduction;
}

static xg_partials partials_in(xg_elemental *emitter, const xg_split_reduction *reduction,
                               xg_pointer slot) {
  XG_VECTOR(xg_pointer) arrays = {0};
  for (int i = 0; i < reduction->heroes.count; i++) {
    const xg_shape *shape = reduction->heroes.items[i]->instruction->shape;
    for (int j = 0; j < xg_result_count(shape); j++) {
      xg_type type = xg_result_shape(shape, j)->type;
      XG_PUSH(emitter->algebra->arena, &arrays, xg_retype(slot, type));
      int64_t bytes = line_bytes(reduction->heroes, reduction->width, type);
      slot = xg_advance(emitter->kernel, slot, xg_s32(emitter->kernel, bytes));
    }
  }
  return (xg_partials){arrays.items};
}

static xg_split split_of(const xg_reduction_split *block) {
  return (xg_split){&block->reduction->splits, block->tile, block->number};
}

static void run_epilogue(xg_elemental *emitter, const xg_reduction_split *block,
                         xg_expression column, xg_accumulators folds) {
  xg_provide_folds(emitter, folds);
  block->epilogue(emitter, block->tile, column);
}

void xg_finish_columns(xg_elemental *emitter, const xg_reduction_split *block, xg_expression column,
                       xg_accumulators folds) {
  if (block->reduction->splits.count == 1) {
    run_epilogue(emitter, block, column, folds);
    return;
  }
  xg_pointer slot = xg_slot_of(emitter, split_of(block), block->number, XG_U8);
  xg_store_partials(emitter, partials_in(emitter, block->reduction, slot), column, folds);
}

void xg_finish_staged_columns(xg_elemental *emitter, const xg_reduction_split *block,
                              xg_partials staged, int64_t lines) {
  xg_kernel *kernel = emitter->kernel;
  xg_node_vector heroes = block->reduction->heroes;
  int64_t width = block->reduction->width;
  // A few loads at a time hide the latency. Left to itself, ptxas would unroll all.
  int64_t steps =
      xg_gcd(lines, xg_ceil_power_of_two(xg_max(1, XG_VECTOR_BYTES / xg_partial_bytes(heroes))));
  xg_barrier(kernel);
  XG_FOR(kernel, place, xg_thread_index(kernel), xg_s32(kernel, width), emitter->section->threads) {
    xg_keep_rolled(kernel);
    xg_expression column = xg_bind(emitter, place, width);
    xg_accumulators folds = xg_start_folds(emitter, heroes, 1);
    XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, lines / steps), 1) {
      xg_keep_rolled(kernel);
      xg_expression first = xg_bind(emitter, trip, lines / steps);
      for (int step = 0; step < steps; step++)
        xg_fold_partials(
            emitter, staged,
            xg_scale_add(emitter->algebra, xg_affine(emitter->algebra, first, steps, step), width,
                         column),
            folds);
    }
    xg_finish_columns(emitter, block, column, folds);
  }
}

static xg_partials merged_partials(xg_elemental *emitter, const xg_reduction_split *block,
                                   const xg_merge *merge, xg_value position) {
  return partials_in(emitter, block->reduction, xg_merged_slot(emitter, merge, position, XG_U8));
}

// The thread that overwrites a column of the first slot is the one that has read it.
static void fold_slots(xg_elemental *emitter, const xg_merge *merge, void *state) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_reduction_split *block = state;
  const xg_split_reduction *reduction = block->reduction;
  int64_t threads = emitter->section->threads;
  merge_walk walk = choose_walk(reduction->width, reduction->splits.count, threads);
  int64_t vectors = reduction->width / walk.lanes, at_once = threads / walk.column_threads;
  xg_expression thread = emitter->thread, member = xg_modulo(algebra, thread, walk.column_threads);
  int64_t sweeps = xg_ceil_divide(vectors, at_once);
  XG_FOR(kernel, sweep, xg_s32(kernel, 0), xg_s32(kernel, sweeps), 1) {
    if (sweeps > 1) xg_keep_rolled(kernel);
    xg_expression vector = xg_scale_add(algebra, xg_bind(emitter, sweep, sweeps), at_once,
                                        xg_quotient(algebra, thread, walk.column_threads));
    xg_expression column = xg_lanes_of(emitter, vector, walk.lanes, reduction->width);
    xg_value is_column = xg_emit_is_within(emitter, vector, vectors).values[0];
    xg_accumulators folds = xg_start_folds(emitter, reduction->heroes, walk.lanes);
    xg_value begin = xg_materialize(emitter, member, 0, XG_S32);
    XG_FOR(kernel, position, begin, xg_select(kernel, is_column, merge->count, xg_s32(kernel, 0)),
           walk.column_threads) {
      xg_fold_partials(emitter, merged_partials(emitter, block, merge, position), column, folds);
    }
    xg_combine_threads(emitter, folds, walk.column_threads);
    XG_IF(kernel, xg_and(kernel, is_column, xg_emit_is_zero(emitter, member))) {
      XG_IF(kernel, merge->is_final) {
        run_epilogue(emitter, block, column, folds);
        xg_else(kernel);
        xg_store_partials(emitter, merged_partials(emitter, block, merge, xg_s32(kernel, 0)),
                          column, folds);
      }
    }
  }
}

void xg_merge_reduction(xg_elemental *emitter, xg_reduction_split *block) {
  if (block->reduction->splits.count > 1)
    xg_merge_splits(emitter, split_of(block), fold_slots, block);
}
