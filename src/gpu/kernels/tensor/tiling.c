// Tiles for warps that use mma.sync, and what all tilings share.
//
// A step of a block takes as long as the slowest of three things: its tensor-core products, its
// traffic in shared memory, and its fills from the cache. Larger tiles ease the last two, but waste
// more at the edges and leave more multiprocessors idle; splitting the depth fills those again.
#include "gpu/kernels/tensor/tiling.h"

#include <inttypes.h>
#include <math.h>

#include "gpu/cost/table.h"
#include "gpu/kernels/tensor/internal.h"
#include "gpu/target/tuning.h"

enum {
  MOST_STAGES = 4,
  LEAST_SPLIT_STEPS = 4,
  SHORT_STEP_BYTES = 64,
  OFFERED = 5,  // To the autotuner.
};

// A step has so many bytes of depth. Longer ones give small tiles enough bytes in flight.
static const struct {
  int rows, columns, warp_rows, warp_columns, step_bytes;
} shapes[] = {
    {128, 128, 64, 64, 64}, {128, 64, 64, 32, 64}, {64, 128, 32, 64, 64}, {192, 64, 96, 32, 64},
    {256, 64, 64, 64, 64},  {64, 64, 32, 32, 64},  {128, 32, 32, 32, 64}, {32, 128, 32, 32, 64},
    {128, 16, 32, 16, 64},  {32, 32, 16, 16, 64},  {64, 64, 32, 32, 128}, {32, 64, 16, 32, 128},
    {32, 32, 16, 16, 256},
};

void xg_count_tiles(xg_tiling *tiling) {
  const xg_product_extent *extent = &tiling->extent;
  tiling->row_tiles = xg_ceil_divide(extent->rows, tiling->rows) + extent->row_groups;
  tiling->column_tiles = xg_ceil_divide(extent->columns, xg_columns_per_right(tiling));
  tiling->tiles = extent->batch * extent->parts * tiling->row_tiles * tiling->column_tiles;
  tiling->steps = xg_ceil_divide(extent->depth, tiling->depth);
  tiling->steps_per_split = xg_ceil_divide(tiling->steps, tiling->splits);
  tiling->splits = xg_ceil_divide(tiling->steps, tiling->steps_per_split);
  tiling->blocks = tiling->tiles * tiling->splits;
  tiling->result_bytes = xg_tile_bytes(extent->result_type, tiling->rows, tiling->columns);
}

xg_split_sums xg_splits_of(const xg_tiling *tiling) {
  xg_split_sums split =
      xg_describe_split_sums(tiling->tiles, tiling->splits, tiling->epilogue_threads,
                             tiling->rows * tiling->columns / tiling->epilogue_threads,
                             xg_is_float(tiling->extent.type) ? XG_F32 : XG_S32);
  if (tiling->slice_rows) split.splits.max_fan_in = tiling->splits;
  return split;
}

static double seconds_with_merging(const xg_target *target, const xg_tiling *tiling) {
  xg_split_sums split = xg_splits_of(tiling);
  return tiling->seconds + (tiling->slice_rows ? xg_split_seconds(target, &split.splits)
                                               : xg_split_sums_seconds(target, &split));
}

void xg_keep_faster_tiling(const xg_target *target, xg_tiling *best, const xg_tiling *other) {
  if (best->rows == 0 || seconds_with_merging(target, other) < seconds_with_merging(target, best))
    *best = *other;
}

xg_tiling xg_pick_tiling(const xg_target *target, const xg_instruction *subject,
                         xg_tiling *candidates, int count) {
  assert(count > 0);
  for (int i = 1; i < count; i++) {
    xg_tiling next = candidates[i];
    double seconds = seconds_with_merging(target, &next);
    int place = i;
    for (; place > 0 && seconds < seconds_with_merging(target, &candidates[place - 1]); place--)
      candidates[place] = candidates[place - 1];
    candidates[place] = next;
  }
  const char *kind = candidates->uses_warpgroups ? "warpgroup tiles" : "warp tiles";
  return candidates[xg_choose(target, kind, subject, OFFERED, 0) % count];
}

static double step_seconds(const xg_target *target, const xg_tiling *tiling) {
  const xg_cost_table *costs = target->costs;
  int step_bytes = tiling->depth * xg_type_bytes(tiling->extent.type);
  double filled = (double)(tiling->rows + tiling->columns) * step_bytes;
  double loaded = (double)(tiling->warp_rows + tiling->warp_columns) * step_bytes *
                  tiling->epilogue_threads / XG_WARP_SIZE;
  // The rate counts two operations for a product of 16-bit values, and TF32 takes twice as long.
  double tensor = (double)tiling->rows * tiling->columns * step_bytes /
                  (costs->tensor_operations_per_second * costs->mma_share);
  double shared = (filled + loaded) / costs->l1_bytes_per_second;
  double cache = filled / costs->l2_bytes_per_second;
  return fmax(tensor, fmax(shared, cache)) * target->multiprocessors;
}

// Blocks that share a multiprocessor hide each other's barriers. One alone waits at every step, and
// for the cache in every pass of its epilogue.
static double product_seconds(const xg_target *target, const xg_tiling *tiling) {
  const xg_cost_table *costs = target->costs;
  double turns = (double)xg_ceil_divide(tiling->blocks, target->multiprocessors);
  double steps = (double)xg_typical_steps(tiling);
  double block =
      costs->pipeline_seconds + steps * step_seconds(target, tiling) * costs->warp_step_factor;
  double passes = (double)tiling->rows * xg_columns_per_right(tiling) /
                  xg_drained_lanes(&tiling->extent) / tiling->epilogue_threads;
  return fmax(turns * block, block + (steps + passes) * costs->block_phase_seconds);
}

static xg_tiling derive_tiling(const xg_target *target, xg_product_extent extent, int shape,
                               int64_t splits) {
  xg_tiling tiling = {.extent = extent,
                      .rows = shapes[shape].rows,
                      .columns = shapes[shape].columns,
                      .warp_rows = shapes[shape].warp_rows,
                      .warp_columns = shapes[shape].warp_columns,
                      .splits = splits,
                      .depth = shapes[shape].step_bytes / xg_type_bytes(extent.type)};
  tiling.epilogue_threads =
      tiling.rows / tiling.warp_rows * (tiling.columns / tiling.warp_columns) * XG_WARP_SIZE;
  xg_count_tiles(&tiling);
  int64_t stage_bytes = xg_tile_bytes(extent.type, tiling.rows, tiling.depth) +
                        xg_tile_bytes(extent.type, tiling.columns, tiling.depth);
  // Without asynchronous copies more stages hide nothing. Two blocks should fit a multiprocessor.
  int64_t useful =
      xg_has_asynchronous_copies(target) ? xg_min(MOST_STAGES, tiling.steps_per_split) : 2;
  tiling.stages = (int)xg_max(2, xg_min(useful, target->shared_bytes_per_block / 2 / stage_bytes));
  tiling.pipeline_bytes = tiling.stages * stage_bytes;
  tiling.seconds = product_seconds(target, &tiling);
  return tiling;
}

xg_tiling xg_choose_warp_tiling(const xg_target *target, xg_product_extent extent,
                                const xg_instruction *subject) {
  xg_tiling candidates[XG_LENGTH(shapes)];
  int count = 0;
  for (int shape = 0; shape < XG_LENGTH(shapes); shape++) {
    if (shapes[shape].step_bytes > SHORT_STEP_BYTES && !extent.allows_long_steps) continue;
    xg_tiling best = derive_tiling(target, extent, shape, 1);
    if (xg_max(best.pipeline_bytes + extent.reserved_bytes, best.result_bytes) >=
            target->shared_bytes_per_block ||
        xg_columns_per_right(&best) < XG_FRAGMENT_ROWS)
      continue;
    int64_t most = xg_min(2 * target->multiprocessors / best.tiles, best.steps / LEAST_SPLIT_STEPS);
    for (int64_t splits = most; splits > 1 && !extent.has_ragged_depth; splits /= 2) {
      xg_tiling split = derive_tiling(target, extent, shape, splits);
      xg_keep_faster_tiling(target, &best, &split);
    }
    candidates[count++] = best;
  }
  return xg_pick_tiling(target, subject, candidates, count);
}

void xg_print_tiling(xg_text *text, const xg_tiling *tiling) {
  xg_text_printf(text, ",\"tile\":[%d,%d],\"%s_tile\":[%d,%d],\"stages\":%d,\"splits\":%" PRId64,
                 tiling->rows, tiling->columns, tiling->uses_warpgroups ? "warpgroup" : "warp",
                 tiling->warp_rows, tiling->warp_columns, tiling->stages, tiling->splits);
  if (tiling->slice_rows) xg_text_printf(text, ",\"slice_rows\":%d", tiling->slice_rows);
  if (tiling->epilogue_groups)
    xg_text_printf(text, ",\"epilogue_warpgroups\":%d", tiling->epilogue_groups);
}
