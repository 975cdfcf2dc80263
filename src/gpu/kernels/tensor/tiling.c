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
#include "gpu/target/techniques.h"
#include "gpu/target/tuning.h"

enum {
  MOST_STAGES = 4,
  LEAST_SPLIT_STEPS = 4,
  OFFERED = 5,  // To the autotuner.
};

typedef struct {
  int rows, columns, warp_rows, warp_columns, step_bytes, depth_warps;
} tile_shape;

// The first have four warps. The rest are for products that leave each multiprocessor a block or
// two: eight warps hide more of their waits, and longer steps keep enough bytes in flight.
enum { SHAPES_OF_FOUR_WARPS = 10 };
static const tile_shape shapes[] = {
    {128, 128, 64, 64, 64, 1}, {128, 64, 64, 32, 64, 1},  {64, 128, 32, 64, 64, 1},
    {192, 64, 96, 32, 64, 1},  {256, 64, 64, 64, 64, 1},  {64, 64, 32, 32, 64, 1},
    {128, 32, 32, 32, 64, 1},  {32, 128, 32, 32, 64, 1},  {128, 16, 32, 16, 64, 1},
    {32, 32, 16, 16, 64, 1},   {128, 64, 32, 32, 128, 1}, {64, 128, 32, 32, 128, 1},
    {32, 64, 16, 16, 64, 1},   {64, 64, 32, 32, 256, 2},  {32, 64, 32, 32, 256, 4},
    {64, 32, 32, 32, 256, 4},  {32, 32, 32, 32, 256, 8},  {64, 16, 32, 16, 256, 4},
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

double xg_merging_seconds(const xg_target *target, const xg_tiling *tiling) {
  xg_split_sums split = xg_splits_of(tiling);
  return tiling->slice_rows ? xg_split_seconds(target, &split.splits)
                            : xg_split_sums_seconds(target, &split);
}

static bool is_faster(const xg_tiling *one, const xg_tiling *other) {
  return one->seconds + one->merging_seconds < other->seconds + other->merging_seconds;
}

void xg_keep_faster_tiling(xg_tiling *best, const xg_tiling *other) {
  if (best->rows == 0 || is_faster(other, best)) *best = *other;
}

xg_tiling xg_pick_tiling(const xg_target *target, const xg_instruction *subject,
                         xg_tiling *candidates, int count) {
  assert(count > 0);
  for (int i = 1; i < count; i++) {
    xg_tiling next = candidates[i];
    int place = i;
    for (; place > 0 && is_faster(&next, &candidates[place - 1]); place--)
      candidates[place] = candidates[place - 1];
    candidates[place] = next;
  }
  const char *kind = candidates->uses_warpgroups ? "warpgroup tiles" : "warp tiles";
  return candidates[xg_choose(target, kind, subject, OFFERED, 0) % count];
}

static bool has_eight_warps(const xg_tiling *tiling) {
  return tiling->epilogue_threads == 8 * XG_WARP_SIZE;
}

static double step_seconds(const xg_target *target, const xg_tiling *tiling) {
  const xg_cost_table *costs = target->costs;
  int step_bytes = tiling->depth * xg_type_bytes(tiling->extent.type);
  double filled = (double)(tiling->rows + tiling->columns) * step_bytes;
  double loaded = (double)(tiling->warp_rows + tiling->warp_columns) * step_bytes *
                  tiling->epilogue_threads / XG_WARP_SIZE / tiling->depth_warps;
  // The rate counts two operations for a product of 16-bit values, and TF32 takes twice as long.
  double tensor = (double)tiling->rows * tiling->columns * step_bytes /
                  (costs->tensor_operations_per_second * costs->mma_share);
  double shared = (filled + loaded) / costs->l1_bytes_per_second;
  double cache = filled / costs->l2_bytes_per_second;
  double own = fmax(tensor, shared) * costs->warp_step_factor;
  return fmax(own, has_eight_warps(tiling) ? cache : cache * costs->warp_step_factor) *
         target->multiprocessors;
}

// Blocks that share a multiprocessor hide each other's barriers. One alone waits at every step,
// which by the clock eight warps mostly hide, and for the cache in every pass of its epilogue.
static double product_seconds(const xg_target *target, const xg_tiling *tiling) {
  const xg_cost_table *costs = target->costs;
  double turns = (double)xg_ceil_divide(tiling->blocks, target->multiprocessors);
  double steps = (double)xg_typical_steps(tiling), step = step_seconds(target, tiling);
  double wait = costs->block_phase_seconds;
  double lone_step = has_eight_warps(tiling) ? hypot(step, wait) : step + wait;
  double passes = (double)tiling->rows * xg_columns_per_right(tiling) /
                  xg_drained_lanes(&tiling->extent) / tiling->epilogue_threads;
  return fmax(turns * (costs->pipeline_seconds + steps * step),
              costs->pipeline_seconds + steps * lone_step + passes * wait);
}

static xg_tiling derive_tiling(const xg_target *target, xg_product_extent extent, int shape,
                               int64_t splits) {
  xg_tiling tiling = {.extent = extent,
                      .rows = shapes[shape].rows,
                      .columns = shapes[shape].columns,
                      .warp_rows = shapes[shape].warp_rows,
                      .warp_columns = shapes[shape].warp_columns,
                      .depth_warps = shapes[shape].depth_warps,
                      .splits = splits,
                      .depth = shapes[shape].step_bytes / xg_type_bytes(extent.type)};
  tiling.epilogue_threads = tiling.rows / tiling.warp_rows *
                            (tiling.columns / tiling.warp_columns) * tiling.depth_warps *
                            XG_WARP_SIZE;
  xg_count_tiles(&tiling);
  int64_t stage_bytes = xg_tile_bytes(extent.type, tiling.rows, tiling.depth) +
                        xg_tile_bytes(extent.type, tiling.columns, tiling.depth);
  // Without asynchronous copies more stages hide nothing. Two blocks should fit a multiprocessor.
  int64_t useful =
      xg_has_asynchronous_copies(target) ? xg_min(MOST_STAGES, tiling.steps_per_split) : 2;
  tiling.stages = (int)xg_max(2, xg_min(useful, target->shared_bytes_per_block / 2 / stage_bytes));
  tiling.pipeline_bytes = tiling.stages * stage_bytes;
  tiling.seconds = product_seconds(target, &tiling);
  tiling.merging_seconds = xg_merging_seconds(target, &tiling);
  return tiling;
}

xg_tiling xg_choose_warp_tiling(const xg_target *target, xg_product_extent extent,
                                const xg_instruction *subject) {
  xg_tiling candidates[XG_LENGTH(shapes)];
  int count = 0;
  bool takes_all = extent.allows_eight_warps && xg_allows(target, XG_TECHNIQUE_EIGHT_WARPS);
  int shape_count = takes_all ? XG_LENGTH(shapes) : SHAPES_OF_FOUR_WARPS;
  for (int shape = 0; shape < shape_count; shape++) {
    xg_tiling best = derive_tiling(target, extent, shape, 1);
    if (xg_max(best.pipeline_bytes + extent.reserved_bytes,
               xg_exchanged_bytes(&best) + best.result_bytes) >= target->shared_bytes_per_block ||
        xg_columns_per_right(&best) < XG_FRAGMENT_ROWS)
      continue;
    int64_t most = xg_min(2 * target->multiprocessors / best.tiles, best.steps / LEAST_SPLIT_STEPS);
    for (int64_t splits = most; splits > 1 && !extent.has_ragged_depth; splits /= 2) {
      xg_tiling split = derive_tiling(target, extent, shape, splits);
      xg_keep_faster_tiling(&best, &split);
    }
    candidates[count++] = best;
  }
  return xg_pick_tiling(target, subject, candidates, count);
}

void xg_print_tiling(xg_text *text, const xg_tiling *tiling) {
  xg_text_printf(text, ",\"tile\":[%d,%d],\"%s_tile\":[%d,%d],\"stages\":%d,\"splits\":%" PRId64,
                 tiling->rows, tiling->columns, tiling->uses_warpgroups ? "warpgroup" : "warp",
                 tiling->warp_rows, tiling->warp_columns, tiling->stages, tiling->splits);
  if (tiling->depth_warps > 1) xg_text_printf(text, ",\"depth_warps\":%d", tiling->depth_warps);
  if (tiling->extent.staged_right_bytes) xg_text_append(text, ",\"right_in\":\"registers\"");
  if (tiling->keeps_right_tiles) xg_text_append(text, ",\"keeps_right_tiles\":true");
  if (tiling->slice_rows) xg_text_printf(text, ",\"slice_rows\":%d", tiling->slice_rows);
  if (tiling->epilogue_groups)
    xg_text_printf(text, ",\"epilogue_warpgroups\":%d", tiling->epilogue_groups);
}
