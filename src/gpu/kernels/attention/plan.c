// Chooses the largest tiles that registers and shared memory hold.
#include "gpu/kernels/attention/plan.h"

#include "gpu/target/tuning.h"

enum {
  WARPS = 4,
  MAX_CANDIDATES = 4,    // For the autotuner.
  DATA_REGISTERS = 184,  // Of a thread's 255; the rest hold fragments, addresses and row values.
  SUM_REGISTERS = 160,   // Of those, for the sums of products and dots.
  EDGE_REGISTERS = 16,   // For bounds checks, where a head is not in whole vectors.
  SCORE_CODE = 1400,     // Instructions for a thread's scores, beyond which compiling is slow.
  MAX_SPLITS = 32,
  LONG_COLUMNS = 512,  // Enough to share out among blocks.
};

static int64_t shared_bytes(const xg_attention_plan *plan) {
  int64_t operands = 0, results = 0;
  for (int i = 0; i < plan->product_count; i++)
    operands += xg_tile_bytes(plan->type, xg_tile_rows(plan),
                              xg_padded_width_of(plan->products[i].instruction->operands[0]));
  for (int i = 0; i < plan->streamed_count; i++)
    operands += XG_ATTENTION_STAGES * xg_tile_bytes(plan->type, xg_tile_columns(plan),
                                                    xg_padded_width_of(plan->streamed[i]));
  for (int i = 0; i < plan->fold_count; i++)
    if (plan->folds[i].streamed >= 0)
      results +=
          xg_tile_bytes(plan->column_warps > 1 ? XG_F32 : xg_output(plan->body, i)->shape->type,
                        xg_tile_rows(plan) * plan->column_warps,
                        xg_padded_width_of(plan->folds[i].instruction) + XG_FRAGMENT_COLUMNS);
  return xg_max(operands, results);
}

static int sum_registers(const xg_attention_plan *plan) {
  int width = plan->product_count * plan->warp_columns;
  for (int i = 0; i < plan->fold_count; i++)
    if (plan->folds[i].streamed >= 0) width += xg_padded_width_of(plan->folds[i].instruction);
  return plan->warp_rows * width / XG_WARP_SIZE;
}

// Besides its sums, a thread holds what it has loaded for a tile, and rounded copies for TF32.
static bool fits_registers(const xg_attention_plan *plan) {
  int scores = plan->warp_rows * plan->warp_columns / XG_WARP_SIZE;
  int count = sum_registers(plan) + plan->along_columns.count * plan->warp_columns / XG_QUAD;
  if (plan->reads_each_score) count += scores / 2;
  if (plan->type == XG_F32) count += scores;
  if (xg_width_of(plan->streamed[0]) % XG_FRAGMENT_COLUMNS != 0) count += EDGE_REGISTERS;
  return sum_registers(plan) <= SUM_REGISTERS && count <= DATA_REGISTERS;
}

typedef struct {
  int row_warps, column_warps, warp_rows, warp_columns;
} tiling;

static void adopt(xg_attention_plan *plan, tiling tiles) {
  plan->row_warps = tiles.row_warps;
  plan->column_warps = tiles.column_warps;
  plan->warp_rows = tiles.warp_rows;
  plan->warp_columns = tiles.warp_columns;
  plan->row_tiles = xg_ceil_divide(plan->rows, xg_tile_rows(plan));
  plan->column_tiles = xg_ceil_divide(plan->columns, xg_tile_columns(plan));
}

static bool has_few_rows(const xg_target *target, const xg_attention_plan *plan) {
  if (plan->kind != XG_SOFTMAX_OVER_KEYS || plan->fold_count <= XG_SOFTMAX_DOT) return false;
  int64_t blocks = plan->batches * xg_ceil_divide(plan->rows, (int64_t)WARPS * XG_FRAGMENT_ROWS);
  if (plan->rows <= XG_FRAGMENT_ROWS) return plan->columns > (int64_t)2 * XG_FRAGMENT_ROWS;
  return plan->columns >= LONG_COLUMNS && 2 * blocks < target->multiprocessors;
}

static bool has_idle_warps(const xg_attention_plan *plan) {
  return plan->row_warps > 1 && xg_tile_rows(plan) / 2 >= plan->rows;
}

// Whether larger tiles than the least pay. Two resident blocks hide each other's barriers.
static bool is_worthwhile(const xg_target *target, const xg_attention_plan *plan) {
  int scores = plan->warp_rows * plan->warp_columns / XG_WARP_SIZE;
  bool fills_device = plan->batches * plan->row_tiles >= (int64_t)2 * target->multiprocessors;
  if (has_idle_warps(plan) || (xg_tile_rows(plan) > WARPS * XG_FRAGMENT_ROWS && !fills_device))
    return false;
  return plan->warp_columns == XG_FRAGMENT_ROWS ||
         (xg_tile_columns(plan) / 2 < plan->columns && scores * plan->weight <= SCORE_CODE &&
          fits_registers(plan) && 2 * shared_bytes(plan) <= target->shared_bytes_per_block);
}

static int64_t count_splits(const xg_target *target, const xg_attention_plan *plan) {
  if (plan->column_warps == 1) return 1;
  int64_t wanted = (int64_t)2 * target->multiprocessors / (plan->batches * plan->row_tiles);
  return xg_clamp(wanted, 1, xg_min(MAX_SPLITS, plan->column_tiles / XG_ATTENTION_STAGES));
}

bool xg_plan_attention(const xg_target *target, const xg_instruction *hero,
                       xg_attention_plan *out_plan) {
  // In order of preference.
  static const tiling tilings[] = {{1, WARPS, 16, 16}, {1, 2, 16, 16},     {WARPS, 1, 32, 64},
                                   {WARPS, 1, 32, 32}, {WARPS, 1, 16, 64}, {2 * WARPS, 1, 16, 64},
                                   {WARPS, 1, 16, 32}, {WARPS, 1, 16, 16}, {2, 1, 16, 32},
                                   {2, 1, 16, 16},     {1, 1, 16, 32},     {1, 1, 16, 16}};
  tiling candidates[MAX_CANDIDATES];
  int count = 0;
  xg_read_attention_body(hero, out_plan);
  for (int i = 0; i < XG_LENGTH(tilings) && count < MAX_CANDIDATES; i++) {
    adopt(out_plan, tilings[i]);
    if (out_plan->column_warps > 1 && !has_few_rows(target, out_plan)) continue;
    if (is_worthwhile(target, out_plan) && shared_bytes(out_plan) <= target->shared_bytes_per_block)
      candidates[count++] = tilings[i];
  }
  if (count == 0) return false;
  adopt(out_plan, candidates[xg_choose(target, "attention tiles", hero, count, 0)]);
  out_plan->splits.count = count_splits(target, out_plan);
  return true;
}

int xg_multiplications_per_score(const xg_attention_plan *plan) {
  int count = 0;
  for (int i = 0; i < plan->product_count; i++)
    count += xg_padded_width_of(plan->products[i].instruction->operands[0]);
  for (int i = 0; i < plan->fold_count; i++)
    if (plan->folds[i].streamed >= 0) count += xg_padded_width_of(plan->folds[i].instruction);
  return count;
}

// ptxas takes long over these kernels, since they use every register. Its time follows the
// multiply-adds and the elementwise code in one trip of a thread.
int64_t xg_attention_weight(const xg_attention_plan *plan) {
  enum { PRODUCTS_PER_WEIGHT = 4 };
  int64_t scores = plan->warp_rows * plan->warp_columns / XG_WARP_SIZE;
  return scores *
         (xg_multiplications_per_score(plan) / PRODUCTS_PER_WEIGHT + (int64_t)plan->weight);
}

bool xg_estimate_attention(const xg_target *target, const xg_instruction *hero,
                           double *out_seconds) {
  xg_attention_plan plan;
  xg_target untuned = *target;
  untuned.tuning = NULL;
  if (!xg_plan_attention(&untuned, hero, &plan)) return false;
  *out_seconds =
      target->costs->launch_seconds + (double)xg_ceil_divide(plan.column_tiles, plan.splits.count) *
                                          target->costs->pipeline_seconds;
  return true;
}
