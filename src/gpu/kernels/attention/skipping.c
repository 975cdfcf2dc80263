// A block visits only the tiles from the first to the last that its masks do not rule out. That is
// sound while every query has a real score somewhere, which shows in its maximum: one that is not
// far above the masked scores is *unsafe*, and so is a huge one. A gradient can read the maxima
// beforehand. A softmax finds out afterwards, and then starts over with all the tiles. So may a
// gradient on warpgroups, whose first copies would otherwise wait for that read.
#include <math.h>

#include "gpu/kernels/attention/block.h"

// Among scores that are any larger, some may outweigh a mask that is added to them.
static const double largest_safe_maximum = 1e6;

// The lanes of a warp each try one tile. Every warp comes to the same result.
xg_tile_range xg_find_live_tiles(const xg_attention_block *block, xg_masking *out_masking) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  int64_t tiles = block->config->column_tiles;
  xg_value count = xg_s32(kernel, tiles), zero = xg_s32(kernel, 0);
  xg_variable begin = xg_declare(kernel, count), end = xg_declare(kernel, zero);
  xg_value lane = xg_and_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE - 1);
  XG_FOR(kernel, first, zero, count, XG_WARP_SIZE) {
    xg_keep_rolled(kernel);
    xg_value tile = xg_minimum_integer(kernel, xg_add(kernel, first, lane), tiles - 1);
    *out_masking = tiles > 1 ? xg_emit_masking(block, xg_bind(emitter, tile, tiles))
                             : (xg_masking){.floor = -INFINITY};
    if (!out_masking->is_masked.handle) continue;
    xg_value live = xg_ballot(kernel, xg_not(kernel, out_masking->is_masked));
    XG_IF(kernel, xg_compare_integer(kernel, XG_NE, live, 0)) {
      // ~live & (live - 1) has the bits below the lowest that is set.
      xg_value below = xg_and(kernel, xg_not(kernel, live), xg_add_integer(kernel, live, -1));
      xg_value lowest = xg_cast(kernel, xg_apply(kernel, XG_PRIMITIVE_POPULATION, below), XG_S32);
      xg_value above = xg_cast(kernel, xg_apply(kernel, XG_PRIMITIVE_LEADING_ZEROS, live), XG_S32);
      lowest = xg_add(kernel, first, lowest);
      xg_write(kernel, begin, xg_minimum(kernel, xg_read(kernel, begin), lowest));
      xg_write(kernel, end,
               xg_subtract(kernel, xg_add_integer(kernel, first, XG_WARP_SIZE), above));
    }
  }
  if (!out_masking->is_masked.handle) return (xg_tile_range){zero, count};
  xg_value last = xg_minimum(kernel, xg_read(kernel, end), count);
  return (xg_tile_range){xg_minimum(kernel, xg_read(kernel, begin), last), last};
}

xg_value xg_emit_skips_tiles(const xg_attention_block *block, xg_tile_range range) {
  xg_kernel *kernel = block->emitter->kernel;
  return xg_compare_integer(kernel, XG_LT, xg_subtract(kernel, range.end, range.begin),
                            block->config->column_tiles);
}

xg_tile_range xg_all_tiles_if(const xg_attention_block *block, xg_value condition,
                              xg_tile_range otherwise) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_value begin = xg_select(kernel, condition, xg_s32(kernel, 0), otherwise.begin);
  return (xg_tile_range){
      begin,
      xg_select(kernel, condition, xg_s32(kernel, block->config->column_tiles), otherwise.end)};
}

xg_tile_range xg_share_of_split(const xg_attention_block *block, xg_tile_range whole) {
  xg_kernel *kernel = block->emitter->kernel;
  if (block->config->splits.count == 1) return whole;
  xg_value length = xg_subtract(kernel, whole.end, whole.begin), edges[2];
  xg_value split = xg_materialize(block->emitter, block->split, 0, XG_S32);
  for (int i = 0; i < 2; i++) {
    xg_value scaled = xg_multiply(kernel, length, xg_add_integer(kernel, split, i));
    edges[i] = xg_add(kernel, whole.begin,
                      xg_divide(kernel, scaled, xg_s32(kernel, block->config->splits.count)));
  }
  return (xg_tile_range){edges[0], edges[1]};
}

xg_value xg_emit_is_unsafe_maximum(xg_kernel *kernel, xg_value maximum, double floor) {
  xg_value is_above = xg_compare(kernel, XG_GT, maximum, xg_float(kernel, XG_F32, floor));
  xg_value is_below =
      xg_compare(kernel, XG_LT, maximum, xg_float(kernel, XG_F32, largest_safe_maximum));
  return xg_not(kernel, xg_and(kernel, is_above, is_below));
}

xg_value xg_emit_has_unsafe_maximum(const xg_attention_block *block, double floor) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_value is_unsafe = xg_integer(kernel, XG_PRED, false);
  for (int line = 0; line < xg_lines_of(block->config); line++) {
    xg_value maximum = xg_read(kernel, block->by_line[XG_SOFTMAX_MAXIMUM][line]);
    is_unsafe = xg_or(kernel, xg_emit_is_unsafe_maximum(kernel, maximum, floor), is_unsafe);
  }
  return is_unsafe;
}

// The queries are either the block's own rows, or all the columns.
static xg_value load_maximum(const xg_attention_block *block, xg_expression query) {
  xg_algebra *algebra = block->emitter->algebra;
  xg_expression row = xg_number(algebra, 0), column = query;
  if (block->config->kind == XG_FOLDS_OVER_KEYS) {
    row = xg_clamp_below(algebra, xg_scale_add(algebra, block->first_row, 1, query),
                         block->config->rows);
    column = xg_number(algebra, 0);
  }
  xg_index index = xg_index_of_score(algebra, block->batch, row, column);
  return xg_side_value_at(block, block->config->maximum, index).values[0];
}

xg_value xg_inspect_maxima(xg_attention_block *block, double floor) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  int64_t count = config->kind == XG_FOLDS_OVER_QUERIES ? config->columns : xg_tile_rows(config);
  xg_value no = xg_integer(kernel, XG_PRED, false);
  xg_variable any_unsafe = xg_declare(kernel, no), any_large = xg_declare(kernel, no);
  XG_FOR(kernel, query, xg_thread_index(kernel), xg_s32(kernel, count), xg_kernel_threads(kernel)) {
    xg_value maximum = load_maximum(block, xg_bind(block->emitter, query, count));
    xg_value is_unsafe = xg_emit_is_unsafe_maximum(kernel, maximum, floor);
    xg_value is_large = xg_not(kernel, xg_emit_is_moderate(kernel, maximum));
    xg_write(kernel, any_unsafe, xg_or(kernel, xg_read(kernel, any_unsafe), is_unsafe));
    xg_write(kernel, any_large, xg_or(kernel, xg_read(kernel, any_large), is_large));
  }
  block->has_moderate_maxima = xg_not(kernel, xg_any_thread(kernel, xg_read(kernel, any_large)));
  return xg_any_thread(kernel, xg_read(kernel, any_unsafe));
}
