// Decoding has few queries, so its warps and blocks share out the keys. Each ends with a partial
// softmax, and those merge as tiles do: first within the block, then across blocks.
#include <math.h>

#include "gpu/kernels/attention/block.h"
#include "gpu/kernels/splits/splits.h"

enum { MERGED_LANES = 4 };  // One vector of f32.

// Partial results in memory, as [part][row][xg_partial_width], and what some of them merge into.
typedef struct {
  xg_pointer pointer;
  int64_t rows, parts;
} partials;

typedef struct {
  xg_value maximum, sum;
  xg_lanes dot;
} merged;

static xg_expression statistics_columns(xg_algebra *algebra, const xg_attention_config *config) {
  return xg_affine(algebra, xg_lane_number(algebra, 2), 1,
                   xg_partial_width(config) - XG_FRAGMENT_COLUMNS);
}

static xg_expression partial_offset(const xg_attention_block *block, const partials *store,
                                    xg_expression part, xg_expression row, xg_expression columns) {
  xg_algebra *algebra = block->emitter->algebra;
  return xg_scale_add(algebra, xg_scale_add(algebra, part, store->rows, row),
                      xg_partial_width(block->config), columns);
}

static merged merge_parts(const xg_attention_block *block, const partials *store, xg_expression row,
                          xg_expression columns) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  int lanes = xg_resolve(emitter->algebra, columns)->lanes;
  xg_variable maximum = xg_declare(kernel, xg_float(kernel, XG_F32, -INFINITY)),
              totals[MERGED_LANES + 1];
  for (int i = 0; i <= lanes; i++) totals[i] = xg_declare(kernel, xg_float(kernel, XG_F32, 0));
  XG_FOR(kernel, position, xg_s32(kernel, 0), xg_s32(kernel, store->parts), 1) {
    xg_expression part = xg_bind(emitter, position, store->parts);
    xg_lanes statistics =
        xg_load_lanes(emitter, store->pointer,
                      partial_offset(block, store, part, row,
                                     statistics_columns(emitter->algebra, block->config)));
    xg_lanes dot =
        xg_load_lanes(emitter, store->pointer, partial_offset(block, store, part, row, columns));
    xg_value old = xg_read(kernel, maximum), risen = xg_maximum(kernel, old, statistics.values[0]);
    xg_value rescale_factor = xg_emit_rescale_factor(kernel, old, risen),
             share = xg_emit_rescale_factor(kernel, statistics.values[0], risen);
    xg_write(kernel, maximum, risen);
    for (int i = 0; i <= lanes; i++) {
      xg_value added = xg_multiply(kernel, i < lanes ? dot.values[i] : statistics.values[1], share);
      xg_write(kernel, totals[i],
               xg_fused_multiply_add(kernel, xg_read(kernel, totals[i]), rescale_factor, added));
    }
  }
  xg_value *values = NULL;
  merged result = {.maximum = xg_read(kernel, maximum),
                   .dot = xg_new_lanes(emitter, lanes, &values)};
  for (int i = 0; i < lanes; i++) values[i] = xg_read(kernel, totals[i]);
  result.sum = xg_read(kernel, totals[lanes]);
  return result;
}

static void write_results(const xg_attention_block *block, xg_expression row, xg_expression columns,
                          xg_value is_first_in_row, merged result) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_row_ending ending = xg_end_row(block, row, result.maximum, result.sum);
  xg_value values[MERGED_LANES];
  for (int i = 0; i < result.dot.count; i++)
    values[i] = xg_end_dot(kernel, ending, result.dot.values[i]);
  xg_store_fold(block, XG_SOFTMAX_DOT, row, columns, (xg_lanes){result.dot.count, values});
  XG_IF(kernel, is_first_in_row) {
    xg_store_fold(block, XG_SOFTMAX_MAXIMUM, row, NULL, xg_uniform(emitter, result.maximum));
    xg_store_fold(block, XG_SOFTMAX_SUM, row, NULL, xg_uniform(emitter, ending.sum));
  }
}

// One round of merging, into the results if it is final, or else into the block's own part of
// `into`.
typedef struct {
  const xg_attention_block *block;
  const partials *from, *into;
  xg_value is_final;
  double floor;
  xg_variable is_unsafe;
} round_of_merging;

static void store_part(const xg_attention_block *block, const partials *into, xg_expression row,
                       xg_expression columns, xg_value is_first_in_row, merged result) {
  xg_elemental *emitter = block->emitter;
  xg_store_lanes(emitter, into->pointer, partial_offset(block, into, block->split, row, columns),
                 result.dot);
  XG_IF(emitter->kernel, is_first_in_row) {
    xg_store_lanes(emitter, into->pointer,
                   partial_offset(block, into, block->split, row,
                                  statistics_columns(emitter->algebra, block->config)),
                   (xg_lanes){2, (xg_value[]){result.maximum, result.sum}});
  }
}

static void merge_vector(const round_of_merging *round, xg_expression row, xg_expression vector,
                         int lanes) {
  const xg_attention_block *block = round->block;
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  xg_expression columns = xg_scale_add(algebra, vector, lanes, xg_lane_number(algebra, lanes));
  xg_value is_first_in_row = xg_emit_is_zero(emitter, vector);
  merged result = merge_parts(block, round->from, row, columns);
  XG_IF(kernel, round->is_final) {
    xg_expression in_hero =
        xg_define(algebra, xg_scale_add(algebra, block->first_row, 1, row), block->config->rows, 0);
    write_results(block, in_hero, columns, is_first_in_row, result);
    xg_value is_unsafe = xg_emit_is_unsafe_maximum(kernel, result.maximum, round->floor);
    xg_write(kernel, round->is_unsafe, xg_or(kernel, xg_read(kernel, round->is_unsafe), is_unsafe));
    xg_else(kernel);
    if (round->into) store_part(block, round->into, row, columns, is_first_in_row, result);
  }
}

static void merge_rows(const round_of_merging *round) {
  const xg_attention_block *block = round->block;
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_attention_config *config = block->config;
  int width = xg_width_of(config->folds[XG_SOFTMAX_DOT].instruction),
      lanes = (int)xg_gcd(width, MERGED_LANES);
  int64_t per_row = width / lanes, count = xg_slot_rows(config) * per_row;
  XG_FOR(kernel, position, xg_thread_index(kernel), xg_s32(kernel, count),
         xg_kernel_threads(kernel)) {
    xg_keep_rolled(kernel);
    xg_expression item = xg_bind(emitter, position, count),
                  row = xg_quotient(algebra, item, per_row);
    XG_IF(kernel,
          xg_emit_is_within(emitter, xg_scale_add(algebra, block->first_row, 1, row), config->rows)
              .values[0]) {
      merge_vector(round, row, xg_modulo(algebra, item, per_row), lanes);
    }
  }
}

static partials share_between_warps(const xg_attention_block *block) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_attention_config *config = block->config;
  xg_tile tile = xg_new_result_tile(kernel, XG_F32, config->column_warps * config->warp_rows,
                                    xg_partial_width(config), false);
  assert(tile.pitch == tile.columns);
  partials shared = {tile.pointer, config->warp_rows, config->column_warps};
  xg_expression warp = xg_quotient(algebra, emitter->thread, XG_WARP_SIZE);
  xg_store_sums(emitter, block->dots[XG_SOFTMAX_DOT], tile,
                xg_affine(algebra, warp, config->warp_rows, 0), xg_number(algebra, 0));
  XG_IF(kernel, xg_emit_is_zero(emitter, xg_modulo(algebra, emitter->thread, XG_QUAD))) {
    for (int line = 0; line < xg_lines_of(config); line++) {
      xg_value statistics[2];
      for (int i = 0; i < 2; i++) statistics[i] = xg_read(kernel, block->by_line[i][line]);
      xg_store_lanes(emitter, tile.pointer,
                     partial_offset(block, &shared, warp, xg_row_of_line(emitter, line),
                                    statistics_columns(algebra, config)),
                     (xg_lanes){2, statistics});
    }
  }
  xg_barrier(kernel);
  return shared;
}

static void merge_slots(xg_elemental *emitter, const xg_merge *merge, void *state) {
  (void)emitter;
  assert(xg_merge_tree_of(merge->split.splits).levels == 1);
  round_of_merging round = *(const round_of_merging *)state;
  round.from = round.into;
  round.into = NULL;
  round.is_final = merge->is_final;
  merge_rows(&round);
}

xg_value xg_merge_softmax(const xg_attention_block *block, xg_value is_alone, double floor) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_attention_config *config = block->config;
  assert(config->kind == XG_SOFTMAX_OVER_KEYS && config->fold_count > XG_SOFTMAX_DOT);
  partials shared = share_between_warps(block);
  round_of_merging round = {block, &shared,
                            NULL,  xg_integer(kernel, XG_PRED, true),
                            floor, xg_declare(kernel, xg_integer(kernel, XG_PRED, false))};
  if (config->splits.count == 1) {
    merge_rows(&round);
    return xg_read(kernel, round.is_unsafe);
  }
  xg_split split = {
      &config->splits,
      xg_scale_add(emitter->algebra, block->batch, config->row_tiles, block->row_tile),
      block->split};
  partials slots = {xg_slot_of(emitter, split, xg_number(emitter->algebra, 0), XG_F32),
                    xg_slot_rows(config), config->splits.count};
  round.into = &slots;
  round.is_final = is_alone;
  merge_rows(&round);
  XG_IF(kernel, xg_not(kernel, is_alone)) {
    xg_merge_splits(emitter, split, merge_slots, &round);
  }
  return xg_read(kernel, round.is_unsafe);
}
