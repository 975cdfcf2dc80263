// The reductions of an epilogue. In draining, a thread keeps to one vector of columns, and the
// threads of a row are neighbours.
//
// So a reduction that keeps the columns, or nothing, stays in each thread's registers until the
// block has drained its last tile. One that keeps the rows is combined by shuffles in every pass.
// Either way the blocks that share a result merge theirs, and the last computes the reduced roots.
#include "gpu/kernels/tensor/internal.h"

enum { STAGED_LANES = 4 };  // Partial sums of f32 in one vector.

bool xg_keeps_columns(const xg_consumers *consumers) {
  return consumers->reductions.count > 0 && consumers->kind == XG_KEEPS_FEATURE;
}

bool xg_keeps_rows(const xg_consumers *consumers) {
  return consumers->reductions.count > 0 && consumers->kind == XG_KEEPS_POSITION;
}

bool xg_folds_fit_tiling(const xg_consumers *consumers, const xg_tiling *tiling) {
  int vectors = xg_columns_per_right(tiling) / xg_drained_lanes(&tiling->extent);
  if (xg_keeps_rows(consumers)) return XG_WARP_SIZE % vectors == 0;
  if (xg_keeps_columns(consumers)) return tiling->epilogue_threads % vectors == 0;
  return consumers->reductions.count == 0 ||
         tiling->epilogue_threads == xg_ceil_power_of_two(tiling->epilogue_threads);
}

int64_t xg_staged_partial_bytes(const xg_consumers *consumers, const xg_tiling *tiling) {
  int64_t count = xg_keeps_columns(consumers)
                      ? (int64_t)xg_drained_lanes(&tiling->extent) * tiling->epilogue_threads
                      : XG_WARP_SIZE;
  return count * xg_partial_bytes(consumers->reductions);
}

void xg_configure_folds(xg_section *section, xg_pipeline_config *config) {
  const xg_tiling *tiling = &config->tiling;
  const xg_consumers *consumers = &config->consumers;
  if (consumers->reductions.count == 0) return;
  int64_t holders = tiling->blocks / tiling->splits, tiles = 1, width = 1;
  if (xg_keeps_rows(consumers)) {
    holders = tiling->tiles;
    tiles = tiling->extent.batch * tiling->row_tiles;
    width = tiling->rows;
  } else if (xg_keeps_columns(consumers)) {
    tiles = tiling->extent.parts / config->parts_per_group * tiling->column_tiles;
    width = xg_columns_per_right(tiling);
  }
  config->reduction =
      xg_reserve_split_reduction(section, consumers->reductions, tiles, holders / tiles, width);
}

// Computes the reduced roots for a place in a tile, where each set of tiles has `size` results.
static void emit_reduced_roots(xg_elemental *emitter, xg_expression group, xg_expression place,
                               int64_t tiles, int64_t size) {
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  xg_expression result =
      xg_scale_add(algebra, xg_modulo(algebra, group, tiles), config->reduction.width, place);
  XG_IF(emitter->kernel, xg_emit_is_within(emitter, result, size).values[0]) {
    xg_emit_roots(emitter, config->consumers.reduced_roots,
                  xg_scale_add(algebra, xg_quotient(algebra, group, tiles), size,
                               xg_define(algebra, result, size, 0)));
  }
}

static void emit_row_roots(xg_elemental *emitter, xg_expression group, xg_expression row) {
  const xg_tiling *tiling = &((const xg_pipeline_config *)emitter->section->config)->tiling;
  emit_reduced_roots(emitter, group, row, tiling->row_tiles, tiling->extent.rows);
}

static xg_expression row_of_tiles(xg_elemental *emitter, const xg_work *work) {
  const xg_pipeline_config *config = emitter->section->config;
  return xg_scale_add(emitter->algebra, work->batch, config->tiling.row_tiles, work->row_tile);
}

static xg_reduction_split split_of_rows(xg_elemental *emitter, const xg_work *work) {
  const xg_pipeline_config *config = emitter->section->config;
  return (xg_reduction_split){&config->reduction, row_of_tiles(emitter, work), work->column_tile,
                              emit_row_roots};
}

void xg_finish_row(xg_elemental *emitter, const xg_work *work, const xg_sweep *walk,
                   xg_expression pass, xg_accumulators folds) {
  xg_kernel *kernel = emitter->kernel;
  xg_reduction_split block = split_of_rows(emitter, work);
  xg_combine_threads(emitter, folds, walk->vectors);
  xg_expression row = xg_line_in_pass(emitter->algebra, walk, pass);
  xg_value is_row = xg_emit_is_within(emitter, row, block.reduction->width).values[0];
  XG_IF(kernel, xg_and(kernel, is_row, xg_emit_is_zero(emitter, walk->vector))) {
    xg_finish_columns(emitter, &block, xg_define(emitter->algebra, row, block.reduction->width, 0),
                      folds);
  }
}

void xg_merge_rows(xg_elemental *emitter, const xg_work *work) {
  xg_reduction_split block = split_of_rows(emitter, work);
  xg_merge_reduction(emitter, &block);
}

xg_accumulators xg_start_block_folds(xg_elemental *emitter) {
  const xg_pipeline_config *config = emitter->section->config;
  if (xg_keeps_rows(&config->consumers)) return (xg_accumulators){0};
  int lanes = xg_keeps_columns(&config->consumers) ? xg_drained_lanes(&config->tiling.extent) : 1;
  return xg_start_folds(emitter, config->consumers.reductions, lanes);
}

// Partial reductions are staged as [line][run][thread of the line][lane of the run], with runs of
// one vector, so that neighbouring threads write neighbouring banks.
static xg_list staged_line(xg_arena *arena, const xg_tiling *tiling) {
  int64_t lanes = xg_drained_lanes(&tiling->extent), run = xg_min(lanes, STAGED_LANES);
  return xg_list_copy(arena, XG_LIST(lanes / run, xg_columns_per_right(tiling) / lanes, run));
}

static void emit_column_roots(xg_elemental *emitter, xg_expression group, xg_expression place) {
  xg_algebra *algebra = emitter->algebra;
  const xg_tiling *tiling = &((const xg_pipeline_config *)emitter->section->config)->tiling;
  xg_list line = staged_line(algebra->arena, tiling);
  xg_index at = xg_delinearize(algebra, place, line);
  xg_index digits = {3, (xg_expression[]){at.at[1], at.at[0], at.at[2]}};
  xg_expression column =
      xg_linearize(algebra, digits, XG_LIST(line.items[1], line.items[0], line.items[2]));
  emit_reduced_roots(emitter, group, column, tiling->column_tiles, tiling->extent.columns);
}

static void finish_columns(xg_elemental *emitter, const xg_work *work, xg_accumulators folds) {
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  const xg_tiling *tiling = &config->tiling;
  xg_list line = staged_line(algebra->arena, tiling);
  int64_t lines = tiling->epilogue_threads / line.items[1], sharers = config->parts_per_group;
  xg_index thread = xg_delinearize(algebra, emitter->thread, XG_LIST(lines, line.items[1]));
  xg_index lane =
      xg_delinearize(algebra, xg_lane_number(algebra, xg_drained_lanes(&tiling->extent)),
                     XG_LIST(line.items[0], line.items[2]));
  xg_index digits = {4, (xg_expression[]){thread.at[0], lane.at[0], thread.at[1], lane.at[1]}};
  xg_partials staged =
      xg_shared_partials(emitter, config->consumers.reductions, lines * config->reduction.width);
  xg_store_partials(
      emitter, staged,
      xg_linearize(algebra, digits, xg_list_concatenate(algebra->arena, XG_LIST(lines), line)),
      folds);
  xg_reduction_split block = {&config->reduction, .epilogue = emit_column_roots};
  block.tile = xg_scale_add(algebra, xg_quotient(algebra, work->part, sharers),
                            tiling->column_tiles, work->column_tile);
  xg_expression row = row_of_tiles(emitter, work);
  block.number = xg_define(
      algebra, xg_scale_add(algebra, row, sharers, xg_modulo(algebra, work->part, sharers)),
      config->reduction.splits.count, 0);
  xg_finish_staged_columns(emitter, &block, staged, lines);
  xg_merge_reduction(emitter, &block);
}

static void emit_scalar_roots(xg_elemental *emitter, xg_expression group, xg_expression place) {
  emit_reduced_roots(emitter, group, place, 1, 1);
}

static void finish_scalars(xg_elemental *emitter, const xg_work *work, xg_accumulators folds) {
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  xg_expression zero = xg_number(algebra, 0);
  xg_reduction_split block = {&config->reduction, zero,
                              xg_define(algebra, work->tile, config->reduction.splits.count, 0),
                              emit_scalar_roots};
  xg_combine_threads(emitter, folds, emitter->section->threads);
  XG_IF(emitter->kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    xg_finish_columns(emitter, &block, zero, folds);
  }
  xg_merge_reduction(emitter, &block);
}

void xg_finish_block_folds(xg_elemental *emitter, const xg_work *first, xg_accumulators folds) {
  const xg_pipeline_config *config = emitter->section->config;
  (xg_keeps_columns(&config->consumers) ? finish_columns : finish_scalars)(emitter, first, folds);
}
