// The pipeline's configuration, its walk over tiles, and the form in which warps multiply.
#include "gpu/kernels/tensor/pipeline.h"

#include <math.h>

#include "gpu/cost/table.h"
#include "gpu/kernels/tensor/internal.h"

enum {
  SPARE_SHARED_BYTES = 64,  // For tickets and alignment.
  // Rows of tiles that run together. 132 tiles of 128 x 256 then cover a square.
  BAND_ROWS = 16,
  OTHER_REGISTERS = 40,  // That ptxas gives a warp beside its sums.
  ROLE_WEIGHT = 400,     // The code of the producer and of the rings, and ptxas's work on wgmma.
};

// The cost model counts the trips to memory, and the products mostly hide behind those.
static double exposed_seconds(const xg_target *target, const xg_pipeline_config *config) {
  double bytes = xg_operand_bytes(&config->consumers);
  return fmax(0, config->tiling.seconds - bytes / target->costs->bytes_per_second);
}

static void add_costs(xg_section *section, const xg_pipeline_config *config) {
  const xg_product_extent *extent = &config->tiling.extent;
  section->copies = XG_VECTOR_BYTES / xg_type_bytes(extent->result_type);
  section->tensor_operations = 2 * (double)xg_element_count(&config->consumers.shape) *
                               (double)extent->depth * extent->rights;
  if (extent->has_ragged_depth) section->tensor_operations /= (double)extent->batch;
  if (config->tiling.uses_warpgroups) {
    section->overlapped_seconds = config->tiling.seconds;
    section->extra_weight += ROLE_WEIGHT;
  } else {
    section->registers = config->split.sums * config->tiling.depth_warps + OTHER_REGISTERS;
    section->extra_seconds += exposed_seconds(section->target, config);
  }
}

bool xg_configure_pipeline(xg_section *section, xg_pipeline_config *config) {
  const xg_tiling *tiling = &config->tiling;
  int64_t epilogue_bytes = xg_exchanged_bytes(tiling) + tiling->result_bytes +
                           xg_staged_partial_bytes(&config->consumers, tiling);
  if (!xg_folds_fit_tiling(&config->consumers, tiling) || tiling->tiles > INT32_MAX / 2 ||
      epilogue_bytes + SPARE_SHARED_BYTES > section->target->shared_bytes_per_block)
    return false;
  // Only the epilogue's threads merge splits.
  section->threads = tiling->epilogue_threads;
  xg_configure_folds(section, config);
  config->split = xg_splits_of(tiling);
  section->is_cooperative = tiling->slice_rows > 0;
  if (section->is_cooperative)
    xg_reserve_splits(section, &config->split.splits);
  else
    xg_reserve_split_sums(section, &config->split);
  section->blocks = tiling->blocks;
  if (tiling->uses_warpgroups) xg_use_roles(section, xg_roles_of(tiling));
  add_costs(section, config);
  return true;
}

void xg_print_pipeline(xg_text *text, const xg_section *section) {
  xg_print_tiling(text, &((const xg_pipeline_config *)section->config)->tiling);
}

// Tiles go along the rows of the results if the right operands stay in the cache anyway. Otherwise
// they go down the columns of a band, so that those that run together share both operands.
static int64_t band_rows(const xg_target *target, const xg_pipeline_config *config) {
  const xg_product_extent *extent = &config->tiling.extent;
  double right_bytes = (double)extent->parts * (double)extent->columns * (double)extent->depth *
                       extent->rights * xg_type_bytes(extent->type);
  bool keeps_columns = config->tiling.epilogue_groups && xg_keeps_columns(&config->consumers);
  if (keeps_columns || extent->row_groups || right_bytes <= (double)target->cache_bytes / 4)
    return 1;
  return xg_min(BAND_ROWS, config->tiling.row_tiles);
}

// The row and the column of a tile, among so many.
static xg_index place_tile(xg_elemental *emitter, xg_expression tile, int64_t rows, int64_t columns,
                           int64_t band) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  xg_expression first = xg_affine(algebra, xg_quotient(algebra, tile, band * columns), band, 0);
  xg_expression within = xg_modulo(algebra, tile, band * columns);
  xg_index place = xg_new_index(algebra, 2);
  if (rows % band == 0) {
    place.at[0] = xg_scale_add(algebra, xg_modulo(algebra, within, band), 1, first);
    place.at[1] = xg_quotient(algebra, within, band);
    return place;
  }
  xg_value top = xg_materialize(emitter, first, 0, XG_S32);
  xg_value number = xg_materialize(emitter, within, 0, XG_S32);
  xg_value is_last = xg_compare_integer(kernel, XG_GE, top, rows - rows % band);
  xg_value in_last = xg_divide_integer(kernel, number, rows % band);
  xg_value column = xg_select(kernel, is_last, in_last, xg_divide_integer(kernel, number, band));
  xg_value height = xg_select(kernel, is_last, xg_s32(kernel, rows % band), xg_s32(kernel, band));
  xg_value down = xg_subtract(kernel, number, xg_multiply(kernel, column, height));
  place.at[0] = xg_bind(emitter, xg_add(kernel, top, down), rows);
  place.at[1] = xg_bind(emitter, column, columns);
  return place;
}

xg_work xg_locate_work(xg_elemental *emitter, const xg_pipeline_code *code, xg_value number) {
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  const xg_tiling *tiling = &config->tiling;
  int64_t across = tiling->extent.parts * tiling->column_tiles;
  xg_expression whole = xg_bind(emitter, number, tiling->tiles * tiling->splits);
  xg_work work = {.tile = xg_modulo(algebra, whole, tiling->tiles), .state = code->state};
  work.split = xg_quotient(algebra, whole, tiling->tiles);
  work.batch = xg_quotient(algebra, work.tile, tiling->row_tiles * across);
  xg_index place =
      place_tile(emitter, xg_modulo(algebra, work.tile, tiling->row_tiles * across),
                 tiling->row_tiles, across, band_rows(emitter->section->target, config));
  work.row_tile = place.at[0];
  work.part = xg_quotient(algebra, place.at[1], tiling->column_tiles);
  work.column_tile = xg_modulo(algebra, place.at[1], tiling->column_tiles);
  work.first_row = xg_affine(algebra, work.row_tile, tiling->rows, 0);
  work.first_column = xg_affine(algebra, work.column_tile, xg_columns_per_right(tiling), 0);
  work.steps = xg_s32(emitter->kernel, tiling->steps);
  work.is_needed = xg_integer(emitter->kernel, XG_PRED, true);
  if (code->locate) code->locate(emitter, &work);
  return work;
}

xg_step_range xg_steps_of(xg_elemental *emitter, const xg_work *work) {
  xg_kernel *kernel = emitter->kernel;
  const xg_tiling *tiling = &((const xg_pipeline_config *)emitter->section->config)->tiling;
  xg_value begin = xg_materialize(
      emitter, xg_affine(emitter->algebra, work->split, tiling->steps_per_split, 0), 0, XG_S32);
  if (tiling->splits == 1) return (xg_step_range){begin, work->steps};
  xg_value end = xg_add_integer(kernel, begin, tiling->steps_per_split);
  return (xg_step_range){begin, xg_minimum(kernel, end, work->steps)};
}

typedef struct {
  const xg_pipeline_code *code;
  const xg_tiling *tiling;
  xg_work work;
  xg_expression warp_corners[2];  // Within the tile.
  xg_tile tiles[2];
  xg_sums sums;
} warp_block;

static void fill_step(xg_elemental *emitter, void *state, xg_expression step, xg_expression stage) {
  const warp_block *block = state;
  xg_tile left = xg_tile_stage(emitter, block->tiles[XG_LEFT_OPERAND], stage);
  block->code->fill(emitter, &block->work, step, XG_LEFT_OPERAND, left);
  xg_tile right = xg_tile_stage(emitter, block->tiles[XG_RIGHT_OPERAND], stage);
  right.rows = xg_columns_per_right(block->tiling);
  for (int i = 0; i < block->tiling->extent.rights; i++) {
    block->code->fill(emitter, &block->work, step, XG_RIGHT_OPERAND + i, right);
    int64_t elements = (int64_t)right.rows * (right.is_column_major ? 1 : right.pitch);
    right.pointer = xg_advance(emitter->kernel, right.pointer, xg_s32(emitter->kernel, elements));
  }
}

static xg_tile share_of_warp(xg_elemental *emitter, const warp_block *block, int operand,
                             xg_expression stage) {
  xg_algebra *algebra = emitter->algebra;
  xg_tile tile = xg_tile_stage(emitter, block->tiles[operand], stage);
  tile.columns /= block->tiling->depth_warps;
  xg_expression depth = xg_affine(algebra, xg_depth_warp(emitter, block->tiling), tile.columns, 0);
  xg_expression offset = xg_tile_offset(algebra, tile, xg_number(algebra, 0), depth);
  tile.pointer =
      xg_advance(emitter->kernel, tile.pointer, xg_materialize(emitter, offset, 0, XG_S32));
  return tile;
}

static void multiply_step(xg_elemental *emitter, void *state, xg_expression step,
                          xg_expression stage) {
  (void)step;
  const warp_block *block = state;
  xg_tile left = share_of_warp(emitter, block, XG_LEFT_OPERAND, stage);
  xg_tile right = share_of_warp(emitter, block, XG_RIGHT_OPERAND, stage);
  xg_multiply_tiles(emitter, block->sums, left, block->warp_corners[XG_LEFT_OPERAND], right,
                    block->warp_corners[XG_RIGHT_OPERAND]);
}

static void multiply_in_warps(xg_elemental *emitter, warp_block *block) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  const xg_tiling *tiling = block->tiling;
  int sizes[] = {tiling->rows, tiling->columns},
      warp_sizes[] = {tiling->warp_rows, tiling->warp_columns};
  xg_index warp = xg_delinearize(
      algebra, xg_quotient(algebra, emitter->thread, (int64_t)XG_WARP_SIZE * tiling->depth_warps),
      XG_LIST(sizes[0] / warp_sizes[0], sizes[1] / warp_sizes[1]));
  for (int i = 0; i < 2; i++) {
    block->warp_corners[i] = xg_affine(algebra, warp.at[i], warp_sizes[i], 0);
    block->tiles[i] = xg_new_tile(kernel, config->types[i], sizes[i], tiling->depth,
                                  config->is_column_major[i], tiling->stages);
  }
  block->sums = xg_new_sums(kernel, tiling->warp_rows, tiling->warp_columns);
  xg_step_range steps = xg_steps_of(emitter, &block->work);
  xg_run_tile_loop(emitter, &(xg_tile_loop){steps.begin, steps.end, tiling->steps, tiling->stages,
                                            fill_step, multiply_step, block});
}

static void run_warps(xg_elemental *emitter, const xg_pipeline_code *code) {
  const xg_pipeline_config *config = emitter->section->config;
  warp_block block = {code, &config->tiling, .work = xg_locate_work(emitter, code, emitter->block)};
  XG_IF(emitter->kernel, block.work.is_needed) {
    multiply_in_warps(emitter, &block);
    xg_barrier(emitter->kernel);
    xg_reuse_shared_memory(emitter->kernel);
    block.sums = xg_add_depth_warps(emitter, block.tiling, block.sums, block.warp_corners);
    xg_add_split_sums(emitter, &config->split, block.work.tile, block.work.split, block.sums.slots);
    xg_tile results = xg_new_results(emitter);
    xg_store_sums(emitter, block.sums, results, block.warp_corners[XG_LEFT_OPERAND],
                  block.warp_corners[XG_RIGHT_OPERAND]);
    xg_finish_only_tile(emitter, code, &block.work, results);
  }
}

void xg_run_pipeline(xg_elemental *emitter, const xg_pipeline_code *code) {
  const xg_pipeline_config *config = emitter->section->config;
  (config->tiling.uses_warpgroups ? xg_run_warpgroups : run_warps)(emitter, code);
}
