// Chooses the tiles of attention on warpgroups. What TMA cannot stream, and what is too short to
// fill the rings, is left to mma.sync.
#include "gpu/cost/table.h"
#include "gpu/kernels/attention/warpgroups.h"
#include "gpu/target/techniques.h"
#include "gpu/target/tuning.h"

enum {
  // A block has its multiprocessor to itself, so nothing hides its start and its end. By the clock,
  // so few columns are then faster than on mma.sync only for a gradient, with its two products.
  SHORT_COLUMNS = 128,
  MOST_STAGES = 4,
  MAX_CANDIDATES = 3,  // For the autotuner, which also tries mma.sync.
  // Rough counts, under which ptxas 13.0 spills nothing for the workloads and networks.
  GRADIENT_REGISTERS = 12,  // For row values and the weights that are being made.
  LEAN_WEIGHT = 10,         // That of a softmax with a mask or two.
  SCORE_CODE = 1400,        // Instructions for a thread's scores, beyond which compiling is slow.
};

typedef struct {
  int consumers, columns;
  bool overlaps;
} tiling;

static void adopt(xg_warpgroup_attention_config *config, tiling tiles) {
  xg_attention_config *base = &config->base;
  config->roles = (xg_roles){.consumers = tiles.consumers, .has_lean_producer = !tiles.overlaps};
  config->overlaps = tiles.overlaps && xg_has_dot(base);
  base->row_warps = tiles.consumers * XG_WARPGROUP_WARPS;
  base->column_warps = 1;
  base->warp_rows = XG_FRAGMENT_ROWS;
  base->warp_columns = tiles.columns;
  base->row_tiles = xg_ceil_divide(base->rows, xg_tile_rows(base));
  base->column_tiles = xg_ceil_divide(base->columns, tiles.columns);
  base->splits.count = 1;
}

// A thread has half a register for each column of 64 rows of sums, and a quarter for weights.
static bool fits_registers(const xg_warpgroup_attention_config *config) {
  const xg_attention_config *base = &config->base;
  int scores = base->warp_columns / 2, widest = scores;
  int count = base->product_count * scores + base->along_columns.count * scores / XG_FRAGMENT_ROWS;
  for (int i = 0; i < base->fold_count; i++) {
    if (base->folds[i].streamed < 0) continue;
    int sums = xg_swizzled_width_of(base->folds[i].instruction) / 2;
    count += sums + (config->overlaps ? scores / 2 : 0);
    widest = (int)xg_max(widest, sums);
  }
  if (base->kind != XG_SOFTMAX_OVER_KEYS) count += GRADIENT_REGISTERS;
  if (base->reads_each_score) count += scores / 2;
  return xg_consumers_can_hold(config->roles, count, widest);
}

static int64_t tile_bytes(const xg_instruction *matrix, int rows) {
  return (int64_t)rows * xg_swizzled_width_of(matrix) * xg_type_bytes(matrix->shape->type);
}

// A matrix that feeds both a product and a dot stays for two turns, and so takes a stage more.
static int least_stages(const xg_warpgroup_attention_config *config) {
  const xg_attention_config *base = &config->base;
  for (int i = 0; i < base->product_count && config->overlaps; i++)
    if (xg_is_streamed_for(base->folds, base->fold_count, base->products[i].streamed)) return 3;
  return 2;
}

static bool share_memory(const xg_target *target, xg_warpgroup_attention_config *config) {
  const xg_attention_config *base = &config->base;
  int64_t room = target->shared_bytes_per_block - XG_SWIZZLE_PERIOD, stage = 0, results = 0;
  for (int i = 0; i < base->fold_count; i++)
    if (base->folds[i].streamed >= 0)
      results += xg_tile_bytes(base->folds[i].result->shape->type, xg_tile_rows(base),
                               xg_swizzled_width_of(base->folds[i].instruction));
  if (results > room) return false;
  room -= xg_staged_vector_bytes(base);
  for (int i = 0; i < base->product_count; i++)
    room -= tile_bytes(base->products[i].instruction->operands[0], xg_tile_rows(base));
  for (int i = 0; i < base->streamed_count; i++)
    stage += tile_bytes(base->streamed[i], xg_tile_columns(base));
  config->stages = (int)xg_min(room / xg_max(stage, 1), MOST_STAGES);
  return config->stages >= least_stages(config);
}

static bool lay_out(xg_section *section, const xg_attention_config *config,
                    const xg_instruction *matrix, xg_mapped_matrix *out_matrix) {
  const xg_instruction *operand = xg_operand_behind(config, matrix);
  return operand->shape->type == config->type &&
         xg_lay_out_view(section, operand, matrix, out_matrix);
}

static bool fits_maps(const xg_warpgroup_attention_config *config) {
  for (int i = 0; i < config->base.streamed_count; i++)
    if (!xg_can_map_rows(&config->streams[i], xg_tile_columns(&config->base))) return false;
  return true;
}

// On an H200 a row takes 0.9 times as long among three consumers as among two, unless the last wave
// is emptier. With 160 registers each, they have few to spare for elementwise code.
static bool repays_third_consumer(const xg_target *target, const xg_attention_config *config) {
  if (config->weight > LEAN_WEIGHT) return false;
  double rows[2];
  for (int i = 0; i < 2; i++) {
    int64_t tile = (int64_t)(2 + i) * XG_WARPGROUP_ROWS;
    int64_t blocks = config->batches * xg_ceil_divide(config->rows, tile);
    rows[i] = (double)(xg_ceil_divide(blocks, target->multiprocessors) * tile);
  }
  return 0.9 * rows[1] < rows[0];
}

static bool choose_tiling(const xg_target *target, xg_warpgroup_attention_config *config) {
  // In order of preference. A product of 64 columns or fewer waits for shared memory.
  static const tiling tilings[] = {{3, 128, true}, {2, 128, true}, {2, 128, false}, {2, 64, true},
                                   {2, 64, false}, {2, 32, true},  {2, 32, false}};
  const xg_attention_config *base = &config->base;
  tiling candidates[MAX_CANDIDATES];
  int count = 0;
  for (int i = 0; i < XG_LENGTH(tilings) && count < MAX_CANDIDATES; i++) {
    adopt(config, tilings[i]);
    if (config->overlaps != tilings[i].overlaps && config->roles.consumers == 2) continue;
    if (config->roles.consumers == 3 && !repays_third_consumer(target, base)) continue;
    if (base->weight * base->warp_columns / 2 <= SCORE_CODE && fits_registers(config) &&
        fits_maps(config) && share_memory(target, config))
      candidates[count++] = tilings[i];
  }
  if (count == 0) return false;
  int chosen = xg_choose(target, "warpgroup attention tiles", base->hero, count + 1, 0);
  if (chosen == count) return false;
  adopt(config, candidates[chosen]);
  return share_memory(target, config);
}

static void map_matrices(xg_section *section, xg_warpgroup_attention_config *config) {
  const xg_attention_config *base = &config->base;
  for (int i = 0; i < base->product_count; i++) {
    const xg_instruction *resident = base->products[i].instruction->operands[0];
    xg_mapped_matrix *matrix = &config->residents[i];
    config->is_computed[i] =
        !lay_out(section, base, resident, matrix) || !xg_can_map_rows(matrix, xg_tile_rows(base));
    if (config->is_computed[i])
      matrix->is_column_major = false;
    else
      xg_map_matrix(section, matrix, xg_tile_rows(base), xg_swizzled_width_of(resident));
  }
  for (int i = 0; i < base->streamed_count; i++)
    xg_map_matrix(section, &config->streams[i], xg_tile_columns(base),
                  xg_swizzled_width_of(base->streamed[i]));
}

// Masks and lengths that are data often stand for padding, whose fully masked rows would make
// blocks start over.
static bool streams_early(const xg_target *target, const xg_attention_config *config) {
  for (int i = 0; i < config->hero->operand_count; i++)
    if (!xg_is_float(config->hero->operands[i]->shape->type)) return false;
  return config->maximum && !config->reads_each_score &&
         xg_allows(target, XG_TECHNIQUE_EARLY_STREAMS);
}

static void add_costs(xg_section *section, const xg_warpgroup_attention_config *config) {
  const xg_cost_table *costs = section->target->costs;
  const xg_attention_config *base = &config->base;
  section->overlapped_seconds =
      section->tensor_operations / (costs->tensor_operations_per_second * costs->wgmma_share);
  section->serial_steps = 1 + (double)base->column_tiles / config->stages;
  // A wgmma is one instruction, so the elementwise code is nearly all that there is to compile.
  section->extra_weight = (int64_t)(section->copies * base->weight);
}

bool xg_configure_warpgroup_attention(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  const xg_target *target = section->target;
  if (!target->has_warpgroups) return false;
  xg_warpgroup_attention_config *config = section->config =
      XG_NEW(section->arena, xg_warpgroup_attention_config);
  xg_attention_config *base = &config->base;
  xg_read_attention_body(hero->instruction, base);
  if (!xg_is_half(base->type) || base->rows <= XG_WARPGROUP_ROWS ||
      base->columns < SHORT_COLUMNS + (base->product_count == 1) || xg_has_few_rows(target, base))
    return false;
  for (int i = 0; i < base->streamed_count; i++)
    if (!lay_out(section, base, base->streamed[i], &config->streams[i])) return false;
  if (!choose_tiling(target, config) || !xg_analyze_attention(section, hero, base)) return false;
  config->consumers_judge_maxima =
      base->kind == XG_SOFTMAX_OVER_KEYS || streams_early(target, base);
  map_matrices(section, config);
  xg_use_roles(section, config->roles);
  add_costs(section, config);
  return true;
}
