// A step of a block takes as long as the slowest of three things: its tensor-core products, its
// traffic in shared memory, and its fills from the cache. Larger tiles ease the last two, but waste
// more at the edges and leave more multiprocessors idle; splitting the depth fills those again.
#include "gpu/kernels/convolution/tiling.h"

#include <inttypes.h>
#include <math.h>

#include "gpu/kernels/tensor/tensor.h"
#include "gpu/target/tuning.h"

enum {
  STEP_BYTES = 64,  // Of depth.
  MOST_STAGES = 4,
  LEAST_SPLIT_STEPS = 4,
  OFFERED = 5,  // To the autotuner. So many shapes fit any target.
};

// What a hero records of its tiling.
typedef struct {
  xg_backend_config base;
  int rows, columns, warp_rows, warp_columns;
  int64_t splits;
} tile_config;

static const struct {
  int rows, columns, warp_rows, warp_columns;
} shapes[] = {
    {128, 128, 64, 64}, {128, 64, 64, 32}, {64, 128, 32, 64}, {192, 64, 96, 32}, {256, 64, 64, 64},
    {64, 64, 32, 32},   {128, 32, 32, 32}, {32, 128, 32, 32}, {128, 16, 32, 16}, {32, 32, 16, 16},
};

xg_split_sums xg_splits_of(const xg_convolution_problem *problem, const xg_tiling *tiling) {
  return xg_describe_split_sums(
      problem->groups * problem->phases * tiling->row_tiles * tiling->column_tiles, tiling->splits,
      tiling->threads, tiling->warp_rows * tiling->warp_columns / XG_WARP_SIZE, XG_F32);
}

static double step_seconds(const xg_target *target, xg_type type, const xg_tiling *tiling) {
  // The rate counts two operations for a product of 16-bit values, and TF32 takes twice as long.
  double products = (double)tiling->rows * tiling->columns * tiling->depth * xg_type_bytes(type);
  double filled = (double)(tiling->rows + tiling->columns) * STEP_BYTES;
  double loaded = (double)(tiling->warp_rows + tiling->warp_columns) * STEP_BYTES *
                  tiling->threads / XG_WARP_SIZE;
  double tensor =
      products / (target->costs->tensor_operations_per_second * target->costs->mma_share);
  double shared = (filled + loaded) / target->costs->l1_bytes_per_second;
  double cache = filled / target->costs->l2_bytes_per_second;
  return fmax(tensor, fmax(shared, cache)) * target->multiprocessors;
}

static double product_seconds(const xg_target *target, const xg_convolution_problem *problem,
                              const xg_tiling *tiling) {
  int64_t turns = xg_ceil_divide(xg_splits_of(problem, tiling).splits.tiles * tiling->splits,
                                 target->multiprocessors);
  double block =
      target->costs->pipeline_seconds +
      (double)tiling->steps_per_split * step_seconds(target, problem->input->type, tiling);
  return block * (turns == 1 ? target->costs->lone_block_factor : (double)turns);
}

static void print_tiles(xg_text *text, const xg_backend_config *base) {
  const tile_config *config = (const tile_config *)base;
  xg_text_printf(text, ",\"tile\":[%d,%d],\"warp_tile\":[%d,%d],\"splits\":%" PRId64, config->rows,
                 config->columns, config->warp_rows, config->warp_columns, config->splits);
}

static xg_tiling derive_tiling(const xg_target *target, const xg_convolution_problem *problem,
                               const tile_config *config) {
  xg_type type = problem->input->type;
  xg_tiling tiling = {.rows = config->rows,
                      .columns = config->columns,
                      .warp_rows = config->warp_rows,
                      .warp_columns = config->warp_columns,
                      .depth = STEP_BYTES / xg_type_bytes(type)};
  tiling.threads =
      tiling.rows / tiling.warp_rows * (tiling.columns / tiling.warp_columns) * XG_WARP_SIZE;
  tiling.row_tiles = xg_ceil_divide(problem->rows.count, tiling.rows);
  tiling.column_tiles = xg_ceil_divide(problem->columns, tiling.columns);
  tiling.steps = xg_ceil_divide(problem->depth.count, tiling.depth);
  tiling.steps_per_split = xg_ceil_divide(tiling.steps, config->splits);
  tiling.splits = xg_ceil_divide(tiling.steps, tiling.steps_per_split);
  int64_t stage_bytes = xg_tile_bytes(type, tiling.rows, tiling.depth) +
                        xg_tile_bytes(type, tiling.columns, tiling.depth);
  // Without asynchronous copies more stages hide nothing. Two blocks should fit a multiprocessor.
  int64_t useful =
      xg_has_asynchronous_copies(target) ? xg_min(MOST_STAGES, tiling.steps_per_split) : 2;
  tiling.stages = (int)xg_max(2, xg_min(useful, target->shared_bytes_per_block / 2 / stage_bytes));
  tiling.pipeline_bytes = tiling.stages * stage_bytes;
  tiling.result_bytes = xg_tile_bytes(problem->output->type, tiling.rows, tiling.columns);
  tiling.seconds = product_seconds(target, problem, &tiling);
  return tiling;
}

xg_tiling xg_read_tiling(const xg_target *target, const xg_convolution_problem *problem,
                         const xg_instruction *hero) {
  return derive_tiling(target, problem, xg_config_of(hero->attributes.fusion, print_tiles));
}

typedef struct {
  tile_config config;
  double seconds;
} candidate;

static candidate price(const xg_target *target, const xg_convolution_problem *problem, int shape,
                       int64_t splits, xg_tiling *out_tiling) {
  candidate option = {.config = {{print_tiles},
                                 shapes[shape].rows,
                                 shapes[shape].columns,
                                 shapes[shape].warp_rows,
                                 shapes[shape].warp_columns,
                                 splits}};
  *out_tiling = derive_tiling(target, problem, &option.config);
  option.config.splits = out_tiling->splits;
  xg_split_sums split = xg_splits_of(problem, out_tiling);
  option.seconds = out_tiling->seconds + xg_split_sums_seconds(target, &split);
  return option;
}

// The shape with its best split. Its time is infinite if it does not fit.
static candidate best_with_shape(const xg_target *target, const xg_convolution_problem *problem,
                                 int shape) {
  xg_tiling whole, split;
  candidate best = price(target, problem, shape, 1, &whole);
  if (xg_max(whole.pipeline_bytes, whole.result_bytes) >= target->shared_bytes_per_block)
    return (candidate){.seconds = INFINITY};
  int64_t tiles = xg_splits_of(problem, &whole).splits.tiles;
  int64_t most = xg_min(2 * target->multiprocessors / tiles, whole.steps / LEAST_SPLIT_STEPS);
  for (int64_t splits = most; splits > 1; splits /= 2) {
    candidate option = price(target, problem, shape, splits, &split);
    if (option.seconds < best.seconds) best = option;
  }
  return best;
}

const xg_backend_config *xg_choose_tiling(xg_arena *arena, const xg_target *target,
                                          const xg_instruction *convolution) {
  xg_convolution_problem problem = xg_describe_convolution(convolution, true);
  candidate ranked[XG_LENGTH(shapes)];
  for (int shape = 0; shape < XG_LENGTH(shapes); shape++) {
    candidate option = best_with_shape(target, &problem, shape);
    int place = shape;
    for (; place > 0 && option.seconds < ranked[place - 1].seconds; place--)
      ranked[place] = ranked[place - 1];
    ranked[place] = option;
  }
  const candidate *chosen = &ranked[xg_choose(target, "convolution", convolution, OFFERED, 0)];
  return xg_arena_copy(arena, &chosen->config, sizeof chosen->config);
}
