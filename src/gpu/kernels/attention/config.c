// Chooses the largest tiles for mma.sync that registers and shared memory hold.
#include "gpu/kernels/attention/config.h"

#include "gpu/target/tuning.h"

enum {
  WARPS =
      4,  // In most blocks, as in FlashAttention 2: one for each of a multiprocessor's schedulers.
  MAX_CANDIDATES = 4,  // For the autotuner, which compiles and times each.
  // Of a thread's 255 registers. These are rough counts, under which ptxas 13.0 spills nothing
  // for the workloads of `make bench-counters`.
  DATA_REGISTERS = 184,  // The rest hold fragments, addresses and row values.
  SUM_REGISTERS = 160,   // Of those, for the sums of products and dots.
  EDGE_REGISTERS = 16,   // For bounds checks, where a head is not in whole vectors.
  // The rest are guesses.
  SCORE_CODE = 1400,   // Instructions for a thread's scores, beyond which compiling is slow.
  MAX_SPLITS = 32,     // One block merges them, one after another.
  LONG_COLUMNS = 512,  // Enough to share out among blocks.
};

static int64_t shared_bytes(const xg_attention_config *config) {
  int64_t operands = 0, results = 0;
  for (int i = 0; i < config->product_count; i++)
    operands += xg_tile_bytes(config->type, xg_tile_rows(config),
                              xg_padded_width_of(config->products[i].instruction->operands[0]));
  for (int i = 0; i < config->streamed_count; i++)
    operands += XG_ATTENTION_STAGES * xg_tile_bytes(config->type, xg_tile_columns(config),
                                                    xg_padded_width_of(config->streamed[i]));
  for (int i = 0; i < config->fold_count; i++)
    if (config->folds[i].streamed >= 0)
      results +=
          xg_tile_bytes(config->column_warps > 1 ? XG_F32 : config->folds[i].result->shape->type,
                        xg_tile_rows(config) * config->column_warps,
                        xg_padded_width_of(config->folds[i].instruction) + XG_FRAGMENT_COLUMNS);
  return xg_max(operands, results);
}

static int sum_registers(const xg_attention_config *config) {
  int width = config->product_count * config->warp_columns;
  for (int i = 0; i < config->fold_count; i++)
    if (config->folds[i].streamed >= 0) width += xg_padded_width_of(config->folds[i].instruction);
  return config->warp_rows * width / XG_WARP_SIZE;
}

// Besides its sums, a thread holds what it has loaded for a tile, and rounded copies for TF32.
static bool fits_registers(const xg_attention_config *config) {
  int scores = config->warp_rows * config->warp_columns / XG_WARP_SIZE;
  int count = sum_registers(config) + config->along_columns.count * config->warp_columns / XG_QUAD;
  if (config->reads_each_score) count += scores / 2;
  if (config->type == XG_F32) count += scores;
  if (xg_width_of(config->streamed[0]) % XG_FRAGMENT_COLUMNS != 0) count += EDGE_REGISTERS;
  return sum_registers(config) <= SUM_REGISTERS && count <= DATA_REGISTERS;
}

typedef struct {
  int row_warps, column_warps, warp_rows, warp_columns;
} tiling;

static void adopt(xg_attention_config *config, tiling tiles) {
  assert(tiles.row_warps == 1 || tiles.column_warps == 1);
  assert(tiles.warp_rows <= XG_MAX_LINES * XG_SQUARE_ROWS);
  config->row_warps = tiles.row_warps;
  config->column_warps = tiles.column_warps;
  config->warp_rows = tiles.warp_rows;
  config->warp_columns = tiles.warp_columns;
  config->row_tiles = xg_ceil_divide(config->rows, xg_tile_rows(config));
  config->column_tiles = xg_ceil_divide(config->columns, xg_tile_columns(config));
}

// The queries fit one warp's fragment, or their blocks would leave over half the device idle.
bool xg_has_few_rows(const xg_target *target, const xg_attention_config *config) {
  if (config->kind != XG_SOFTMAX_OVER_KEYS || config->fold_count <= XG_SOFTMAX_DOT) return false;
  int64_t blocks =
      config->batches * xg_ceil_divide(config->rows, (int64_t)WARPS * XG_FRAGMENT_ROWS);
  if (config->rows <= XG_FRAGMENT_ROWS) return config->columns > (int64_t)2 * XG_FRAGMENT_ROWS;
  return config->columns >= LONG_COLUMNS && 2 * blocks < target->multiprocessors;
}

static bool has_idle_warps(const xg_attention_config *config) {
  return config->row_warps > 1 && xg_tile_rows(config) / 2 >= config->rows;
}

// Whether larger tiles than the least pay. Two resident blocks hide each other's barriers.
static bool is_worthwhile(const xg_target *target, const xg_attention_config *config) {
  int scores = config->warp_rows * config->warp_columns / XG_WARP_SIZE;
  bool fills_device = config->batches * config->row_tiles >= (int64_t)2 * target->multiprocessors;
  if (has_idle_warps(config) || (xg_tile_rows(config) > WARPS * XG_FRAGMENT_ROWS && !fills_device))
    return false;
  return config->warp_columns == XG_FRAGMENT_ROWS ||
         (xg_tile_columns(config) / 2 < config->columns && scores * config->weight <= SCORE_CODE &&
          fits_registers(config) && 2 * shared_bytes(config) <= target->shared_bytes_per_block);
}

// Two blocks for each multiprocessor, as long as each has enough tiles to fill its pipeline.
static int64_t count_splits(const xg_target *target, const xg_attention_config *config) {
  if (config->column_warps == 1) return 1;
  int64_t wanted = (int64_t)2 * target->multiprocessors / (config->batches * config->row_tiles);
  return xg_clamp(wanted, 1, xg_min(MAX_SPLITS, config->column_tiles / XG_ATTENTION_STAGES));
}

bool xg_configure_attention(const xg_target *target, const xg_instruction *hero,
                            xg_attention_config *out_config) {
  // In order of preference.
  static const tiling tilings[] = {{1, WARPS, 16, 16}, {1, 2, 16, 16},     {WARPS, 1, 32, 64},
                                   {WARPS, 1, 32, 32}, {WARPS, 1, 16, 64}, {2 * WARPS, 1, 16, 64},
                                   {WARPS, 1, 16, 32}, {WARPS, 1, 16, 16}, {2, 1, 16, 32},
                                   {2, 1, 16, 16},     {1, 1, 16, 32},     {1, 1, 16, 16}};
  tiling candidates[MAX_CANDIDATES];
  int count = 0;
  xg_read_attention_body(hero, out_config);
  // A softmax has no registers to spare for vectors along the columns.
  if (out_config->kind == XG_SOFTMAX_OVER_KEYS) out_config->along_columns.count = 0;
  for (int i = 0; i < XG_LENGTH(tilings) && count < MAX_CANDIDATES; i++) {
    adopt(out_config, tilings[i]);
    if (out_config->column_warps > 1 && !xg_has_few_rows(target, out_config)) continue;
    if (is_worthwhile(target, out_config) &&
        shared_bytes(out_config) <= target->shared_bytes_per_block)
      candidates[count++] = tilings[i];
  }
  if (count == 0) return false;
  adopt(out_config, candidates[xg_choose(target, "attention tiles", hero, count, 0)]);
  out_config->splits.count = count_splits(target, out_config);
  return true;
}

int xg_multiplications_per_score(const xg_attention_config *config) {
  int count = 0;
  for (int i = 0; i < config->product_count; i++)
    count += xg_padded_width_of(config->products[i].instruction->operands[0]);
  for (int i = 0; i < config->fold_count; i++)
    if (config->folds[i].streamed >= 0) count += xg_padded_width_of(config->folds[i].instruction);
  return count;
}

// ptxas takes long over these kernels, since they use every register. Its time follows the
// multiply-adds and the elementwise code in one trip of a thread.
int64_t xg_attention_weight(const xg_attention_config *config) {
  enum { PRODUCTS_PER_WEIGHT = 4 };  // A guess at their relative cost.
  int64_t scores = config->warp_rows * config->warp_columns / XG_WARP_SIZE;
  return scores *
         (xg_multiplications_per_score(config) / PRODUCTS_PER_WEIGHT + (int64_t)config->weight);
}

bool xg_estimate_attention(const xg_target *target, const xg_instruction *hero,
                           double *out_seconds) {
  xg_attention_config config;
  xg_target untuned = *target;
  untuned.tuning = NULL;
  if (!xg_configure_attention(&untuned, hero, &config)) return false;
  *out_seconds = target->costs->launch_seconds +
                 (double)xg_ceil_divide(config.column_tiles, config.splits.count) *
                     target->costs->pipeline_seconds;
  return true;
}
