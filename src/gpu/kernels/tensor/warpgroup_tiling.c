// Tiles for warpgroups that use wgmma.
//
// A step takes as long as its products or its copies. A block that keeps to one tile then runs the
// epilogue in its consumers, in the ring's memory. A persistent one hides each tile's epilogue
// behind the next one's products, but pays for that with shared memory and registers.
#include <math.h>

#include "gpu/cost/table.h"
#include "gpu/kernels/tensor/internal.h"
#include "gpu/target/techniques.h"
#include "gpu/target/tuning.h"

enum {
  // With two, a copy cannot start until the one before it has ended: 497 TFLOP/s on an H200 where
  // four gave 805. cuBLAS takes three for its largest tiles.
  LEAST_STAGES = 3,
  MOST_STAGES = 8,
  LEAST_SPLIT_STEPS = 4,
  LEAST_PREFETCHED_PASSES = 3,
  MOST_PREFETCHED_PASSES = 16,
  MOST_EPILOGUE_GROUPS = 2,
  MOST_THREADS = 640,                       // More would leave an epilogue too few registers.
  MBARRIER_BYTES = 16 * (MOST_STAGES + 1),  // Of both rings.
  SPARE_SHARED_BYTES = 128,
  // Operations for one result. Longer code, such as a random generator, needs more warps than an
  // epilogue has, and would be compiled once for each lane.
  LONGEST_CONSUMERS = 96,
  PASS_INSTRUCTIONS = 24,  // For a pass's addresses, bounds, loads and stores.
};

// 192 rows divide the weight gradient of a 3 x 3 window. Consumers share out the rows, or the
// columns if the right operand passes through registers. Each form takes the shapes that give a
// consumer 64 or 128 of those.
static const struct {
  int rows, columns, consumers;
} shapes[] = {
    {128, 256, 2}, {256, 128, 2}, {128, 192, 2}, {128, 128, 2}, {256, 64, 2}, {192, 128, 3},
    {192, 64, 3},  {128, 64, 2},  {64, 256, 1},  {64, 128, 1},  {64, 64, 1},  {64, 32, 1},
    {64, 256, 2},  {64, 128, 2},  {32, 128, 2},  {32, 64, 1},
};

typedef struct {
  const xg_target *target;
  const xg_consumers *consumers;
  xg_product_extent extent;
  double operations, bytes;  // Of the consumers, for each result.
} problem;

static int64_t stage_bytes(const xg_tiling *tiling) {
  int left = xg_type_bytes(tiling->extent.type), staged = tiling->extent.staged_right_bytes;
  return (int64_t)(tiling->rows * left + tiling->columns * (staged ? staged : left)) *
         tiling->depth;
}

// The lines of both tiles are whole panels. Fragments of f32 wait for each step's products, so a
// small tile takes two.
static int step_depth(const xg_product_extent *extent, int rows) {
  bool is_set_by_right = extent->staged_right_bytes && extent->is_right_depth_minor;
  int panels =
      extent->staged_right_bytes && extent->type == XG_F32 && rows <= XG_WARPGROUP_ROWS ? 2 : 1;
  return panels * XG_SWIZZLE_BYTES /
         (is_set_by_right ? extent->staged_right_bytes : xg_type_bytes(extent->type));
}

static int finished_rows(const xg_tiling *tiling) {
  return tiling->slice_rows ? tiling->slice_rows : tiling->rows;
}

static int64_t epilogue_passes(const xg_tiling *tiling) {
  return xg_ceil_divide((int64_t)finished_rows(tiling) * xg_columns_per_right(tiling),
                        (int64_t)xg_drained_lanes(&tiling->extent) * tiling->epilogue_threads);
}

// Whether all of a persistent block's tiles have one right operand, which fits its ring.
static bool can_keep_right_tiles(const problem *self, const xg_tiling *tiling) {
  const xg_product_extent *extent = &self->extent;
  return xg_allows(self->target, XG_TECHNIQUE_KEPT_WEIGHTS) && tiling->epilogue_groups > 0 &&
         extent->batch * extent->parts == 1 && !extent->row_groups && !extent->has_ragged_depth &&
         (tiling->column_tiles == 1 || xg_keeps_columns(self->consumers)) &&
         tiling->stages % tiling->steps == 0;
}

// Gives the ring what the epilogue cannot do without, and then the epilogue what is left.
static bool share_memory(const problem *self, xg_tiling *tiling) {
  bool is_persistent = tiling->epilogue_groups > 0;
  int64_t pass = xg_prefetched_bytes(self->consumers, tiling);
  int64_t before_tiles =
      xg_round_up(self->extent.reserved_bytes + MBARRIER_BYTES, XG_SWIZZLE_PERIOD);
  int64_t room = self->target->shared_bytes_per_block - before_tiles - SPARE_SHARED_BYTES;
  // A persistent block stages its columns' partial sums only at its end, in the ring's memory.
  int64_t partials = xg_staged_partial_bytes(self->consumers, tiling);
  int64_t epilogue =
      tiling->result_bytes + (is_persistent && xg_keeps_columns(self->consumers) ? 0 : partials);
  int64_t ring = is_persistent ? room - epilogue - LEAST_PREFETCHED_PASSES * pass : room;
  // A persistent block may copy for the next tile too.
  int64_t useful = (1 + is_persistent) * tiling->steps_per_split;
  tiling->stages = (int)xg_min(ring / stage_bytes(tiling),
                               xg_clamp(useful, LEAST_STAGES + (useful > 2), MOST_STAGES));
  tiling->keeps_right_tiles = can_keep_right_tiles(self, tiling);
  tiling->pipeline_bytes = tiling->stages * stage_bytes(tiling);
  int64_t left = room - epilogue - (is_persistent ? tiling->pipeline_bytes : 0);
  if (pass > 0)
    tiling->prefetched_passes =
        (int)xg_min(left / pass, xg_min(epilogue_passes(tiling), MOST_PREFETCHED_PASSES));
  return tiling->stages >= LEAST_STAGES && left >= pass;
}

static double transfer_seconds(const xg_target *target, const xg_tiling *tiling) {
  const xg_cost_table *costs = target->costs;
  double seconds = (double)stage_bytes(tiling) / costs->tile_copy_bytes_per_second;
  if (tiling->extent.gathers_left) {
    double right = (double)tiling->columns * XG_SWIZZLE_BYTES / costs->l1_bytes_per_second;
    seconds = fmax(seconds, tiling->rows / costs->im2col_pixels_per_second + right);
  }
  return seconds * target->multiprocessors;
}

// From the release of a stage until it is full again.
static double refill_seconds(const xg_target *target, const xg_tiling *tiling) {
  return target->costs->tile_copy_seconds + transfer_seconds(target, tiling);
}

// Of two times that overlap, but delay each other where they come close.
static double smooth_maximum(double one, double other) {
  return sqrt(hypot(one * one, other * other));
}

// This fits an H200's long products:
// 805 TFLOP/s with tiles of 128 x 256, 726 with 128 x 128, and 693 with 64 x 256.
static double contended_seconds(double tensor, double transfer) {
  const double uncontended_share = 0.95;  // Of the time that the first of those takes.
  return smooth_maximum(tensor * uncontended_share, transfer);
}

// A consumer makes its fragments and has them multiplied in turn. By the clock its waits take about
// half of a resident loop's phase, and its lone warps issue in every other cycle.
static double staging_seconds(const xg_target *target, const xg_tiling *tiling, double tensor) {
  enum { EXPANSION = 6 };  // Instructions for a word: two conversions, a scale and packing.
  const xg_cost_table *costs = target->costs;
  double words = xg_count_register_words(tiling) * (double)tiling->warp_columns / XG_WARPGROUP_ROWS;
  double instructions = words * (tiling->extent.type == XG_F32 ? 1 : EXPANSION);
  double issue =
      instructions * XG_WARPGROUP_SIZE * target->multiprocessors / costs->operations_per_second;
  return costs->block_phase_seconds / 2 + 2 * issue + tensor / xg_roles_of(tiling).consumers;
}

// One stage is being multiplied, and copies vary enough that half of another must be to spare.
static double step_seconds(const xg_target *target, const xg_tiling *tiling) {
  const double unfilled_stages = 1.5;
  const xg_cost_table *costs = target->costs;
  // The rate counts two operations for a product of 16-bit values, and scales with the width.
  int depth_bytes =
      (tiling->depth - tiling->extent.zeros_in_step) * xg_type_bytes(tiling->extent.type);
  double tensor = (double)tiling->rows * tiling->columns * depth_bytes /
                  (costs->tensor_operations_per_second * costs->wgmma_share);
  tensor *= target->multiprocessors;
  if (tiling->extent.staged_right_bytes)
    tensor = fmax(tensor, staging_seconds(target, tiling, tensor));
  return fmax(contended_seconds(tensor, transfer_seconds(target, tiling)),
              refill_seconds(target, tiling) / (tiling->stages - unfilled_stages));
}

// Blocks keep in step, so all move their results at once. One wave's may stay in the cache.
static double traffic_seconds(const problem *self, const xg_tiling *tiling) {
  const xg_target *target = self->target;
  double tile = self->bytes * finished_rows(tiling) * xg_columns_per_right(tiling);
  double rate = tiling->tiles <= target->multiprocessors ? target->costs->l2_bytes_per_second
                                                         : target->costs->bytes_per_second;
  return tile * target->multiprocessors / rate;
}

// Each scheduler has one or two of the epilogue's warps, which mostly wait for their own results.
static double epilogue_seconds(const problem *self, const xg_tiling *tiling) {
  const xg_cost_table *costs = self->target->costs;
  double instructions = PASS_INSTRUCTIONS + xg_drained_lanes(&tiling->extent) * self->operations;
  double issue = instructions * XG_WARPGROUP_SIZE * self->target->multiprocessors /
                 costs->operations_per_second;
  double groups = (double)tiling->epilogue_threads / XG_WARPGROUP_SIZE;
  double pass = fmax(issue * groups, issue / costs->lone_warp_share);
  if (tiling->prefetched_passes)
    pass = fmax(pass, 2 * costs->memory_latency_seconds / tiling->prefetched_passes);
  bool merges = xg_keeps_rows(self->consumers) && tiling->column_tiles > 1;
  return fmax((double)epilogue_passes(tiling) * pass, traffic_seconds(self, tiling)) +
         (merges ? costs->block_wait_seconds : 0);
}

// More splits do not bring operands from memory any sooner, and their merging only starts then.
static double streaming_seconds(const problem *self, const xg_tiling *tiling) {
  double bytes = xg_operand_bytes(self->consumers);
  bool streams = tiling->splits > 1 && bytes > (double)self->target->cache_bytes;
  return streams ? bytes / self->target->costs->bytes_per_second : 0;
}

static double total_seconds(const problem *self, const xg_tiling *tiling) {
  const xg_target *target = self->target;
  double staging = target->costs->block_phase_seconds + (double)tiling->result_bytes *
                                                            target->multiprocessors /
                                                            target->costs->l1_bytes_per_second;
  double steps = (double)xg_typical_steps(tiling) * (1 - tiling->extent.skipped_share);
  double products =
      fmax(steps * step_seconds(target, tiling), streaming_seconds(self, tiling)) + staging;
  double epilogue = epilogue_seconds(self, tiling);
  if (tiling->slice_rows) epilogue += xg_slice_seconds(target, tiling);
  double first = refill_seconds(target, tiling) + products + epilogue;
  if (tiling->epilogue_groups == 0)
    return first * (double)xg_ceil_divide(tiling->blocks, target->multiprocessors);
  double later = (double)(xg_ceil_divide(tiling->tiles, tiling->blocks) - 1);
  return first + later * smooth_maximum(products, epilogue + staging);
}

// A block that folds along the rows keeps to one column of tiles, so that it merges only once.
// Its neighbours must still share their right operands with enough others.
static bool make_persistent(const problem *self, xg_tiling *tiling) {
  enum { LEAST_SHARERS = 4 };
  int64_t multiprocessors = self->target->multiprocessors;
  int64_t period =
      xg_keeps_columns(self->consumers) ? tiling->extent.parts * tiling->column_tiles : 1;
  tiling->blocks = multiprocessors / period * period;
  return tiling->tiles > tiling->blocks &&
         (period == 1 || tiling->blocks >= LEAST_SHARERS * period);
}

// The largest block is only for an epilogue that can hold all its values. ptxas would spill.
static bool leaves_registers(const problem *self, xg_roles roles) {
  int threads = xg_role_threads(roles);
  if (threads != MOST_THREADS) return threads < MOST_THREADS;
  return self->consumers->feature_values.count <=
         xg_room_for_feature_values(self->consumers, &self->extent, xg_launch_registers(roles));
}

static bool suits_consumers(const xg_tiling *tiling, xg_roles roles) {
  const xg_product_extent *extent = &tiling->extent;
  int staged = extent->staged_right_bytes;
  int shared = staged ? tiling->warp_columns : tiling->warp_rows,
      blocks = shared / XG_WARPGROUP_ROWS;
  int unit = extent->is_right_depth_minor ? XG_WARPGROUP_ROWS / 2
             : staged == 1                ? XG_SWIZZLE_BYTES
                                          : XG_WARPGROUP_ROWS;
  if (shared % XG_WARPGROUP_ROWS != 0 || blocks > 2 || xg_columns_per_right(tiling) % unit != 0 ||
      (staged && blocks % extent->rights != 0))
    return false;
  int sums = tiling->warp_rows * tiling->warp_columns / XG_WARPGROUP_SIZE;
  int fragments = staged ? (blocks + 1) * xg_count_register_words(tiling) : 0;
  return xg_consumers_can_hold(roles, sums + fragments, sums / blocks);
}

static bool derive_tiling(const problem *self, int shape, int epilogue_groups, int64_t splits,
                          xg_tiling *out_tiling) {
  xg_roles roles = {shapes[shape].consumers, .epilogue_groups = epilogue_groups};
  if (!leaves_registers(self, roles)) return false;
  bool is_transposed = self->extent.staged_right_bytes;
  *out_tiling =
      (xg_tiling){.extent = self->extent,
                  .uses_warpgroups = true,
                  .rows = shapes[shape].rows,
                  .columns = shapes[shape].columns,
                  .warp_rows = shapes[shape].rows / (is_transposed ? 1 : roles.consumers),
                  .warp_columns = shapes[shape].columns / (is_transposed ? roles.consumers : 1),
                  .splits = splits,
                  .epilogue_groups = epilogue_groups,
                  .depth = step_depth(&self->extent, shapes[shape].rows),
                  .epilogue_threads =
                      XG_WARPGROUP_SIZE * (epilogue_groups ? epilogue_groups : roles.consumers)};
  xg_count_tiles(out_tiling);
  out_tiling->slice_rows = xg_choose_slice_rows(self->consumers, out_tiling);
  if (!suits_consumers(out_tiling, roles) || !xg_folds_fit_tiling(self->consumers, out_tiling) ||
      (epilogue_groups && !make_persistent(self, out_tiling)) || !share_memory(self, out_tiling))
    return false;
  out_tiling->seconds = total_seconds(self, out_tiling);
  out_tiling->merging_seconds = xg_merging_seconds(self->target, out_tiling);
  return true;
}

// It has no rows if the shape does not fit.
static xg_tiling best_with_shape(const problem *self, int shape, bool is_persistent) {
  xg_tiling best = {0}, other;
  if (is_persistent) {
    for (int groups = 1; groups <= MOST_EPILOGUE_GROUPS; groups++)
      if (derive_tiling(self, shape, groups, 1, &other)) xg_keep_faster_tiling(&best, &other);
    return best;
  }
  if (!derive_tiling(self, shape, 0, 1, &other)) return best;
  best = other;
  int64_t most = xg_min(self->target->multiprocessors / best.tiles, best.steps / LEAST_SPLIT_STEPS);
  for (int64_t splits = most; splits > 1 && !self->extent.has_ragged_depth; splits /= 2)
    if (derive_tiling(self, shape, 0, splits, &other)) xg_keep_faster_tiling(&best, &other);
  return best;
}

typedef struct {
  xg_tiling items[XG_LENGTH(shapes)], best;
  int count;
} candidates;

static void find_candidates(const problem *self, bool is_persistent, candidates *out_found) {
  out_found->count = out_found->best.rows = 0;
  for (int shape = 0; shape < XG_LENGTH(shapes); shape++) {
    xg_tiling tiling = best_with_shape(self, shape, is_persistent);
    if (tiling.rows == 0) continue;
    out_found->items[out_found->count++] = tiling;
    xg_keep_faster_tiling(&out_found->best, &tiling);
  }
}

static double element_bytes(xg_node_vector arrays) {
  double bytes = 0;
  for (int i = 0; i < arrays.count; i++)
    bytes += xg_type_bytes(arrays.items[i]->instruction->shape->type);
  return bytes;
}

bool xg_choose_warpgroup_tiling(const xg_section *section, const xg_consumers *consumers,
                                xg_product_extent extent, xg_tiling *out_tiling) {
  if (section->code_size > LONGEST_CONSUMERS) return false;
  problem self = {section->target, consumers, extent, xg_consumer_operations(section, consumers),
                  element_bytes(consumers->element_roots) + element_bytes(consumers->streamed)};
  const xg_instruction *hero = consumers->heroes[0];
  candidates found[2];
  for (int i = 0; i < 2; i++) find_candidates(&self, i, &found[i]);
  if (found[0].count == 0) return false;
  int is_persistent = 0;
  if (found[1].count > 0) {
    xg_keep_faster_tiling(&found[0].best, &found[1].best);
    is_persistent =
        xg_choose(self.target, XG_PERSISTENCE_CHOICE, hero, 2, found[0].best.epilogue_groups > 0);
  }
  *out_tiling =
      xg_pick_tiling(self.target, hero, found[is_persistent].items, found[is_persistent].count);
  return true;
}
