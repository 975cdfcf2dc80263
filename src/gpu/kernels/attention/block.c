// What a block does around its products, whichever instructions compute those: it finds its rows,
// turns each tile of products into weights, and keeps the folds that are not dots.
#include "gpu/kernels/attention/block.h"

#include <math.h>

enum {
  CACHE_SHARE = 4,    // Batches that run together may fill a quarter of L2. A guess.
  LIGHT_WEIGHT = 14,  // That of a gradient with one mask or bias, at most.
};

// Under a causal mask the last queries and the first keys have the most work, and start first.
// Batches run in groups whose streamed matrices stay in the cache meanwhile.
void xg_locate_block(xg_attention_block *block) {
  xg_elemental *emitter = block->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_attention_config *config = block->config;
  int64_t streamed_bytes = 1, together = 1;
  for (int i = 0; i < config->streamed_count; i++)
    streamed_bytes += xg_shape_bytes(config->streamed[i]->shape) / config->batches;
  while (config->batches % (2 * together) == 0 &&
         2 * together * streamed_bytes <= emitter->section->target->cache_bytes / CACHE_SHARE)
    together *= 2;
  xg_index place = xg_delinearize(
      algebra, xg_bind(emitter, emitter->block, emitter->section->blocks),
      XG_LIST(config->batches / together, config->row_tiles, together, config->splits.count));
  xg_expression tile = config->kind == XG_FOLDS_OVER_QUERIES
                           ? place.at[1]
                           : xg_affine(algebra, place.at[1], -1, config->row_tiles - 1);
  xg_expression batch = xg_scale_add(algebra, place.at[0], together, place.at[2]);
  block->batch = xg_bind(emitter, xg_materialize(emitter, batch, 0, XG_S32), config->batches);
  block->row_tile = xg_bind(emitter, xg_materialize(emitter, tile, 0, XG_S32), config->row_tiles);
  block->first_row = xg_affine(algebra, block->row_tile, xg_tile_rows(config), 0);
  block->split = place.at[3];
  block->proved_row = block->first_row;
  block->proved_rows = xg_tile_rows(config);
}

void xg_locate_warp(xg_attention_block *block) {
  xg_algebra *algebra = block->emitter->algebra;
  const xg_attention_config *config = block->config;
  xg_expression warp = xg_quotient(algebra, block->emitter->thread, XG_WARP_SIZE);
  block->warp_row = xg_affine(algebra, warp, config->row_warps > 1 ? config->warp_rows : 0, 0);
  block->warp_column =
      xg_affine(algebra, warp, config->column_warps > 1 ? config->warp_columns : 0, 0);
}

static xg_opcode opcode_of_fold(const xg_attention_config *config, int fold) {
  return xg_is_maximum_fold(config, fold) ? XG_OPCODE_MAXIMUM : XG_OPCODE_ADD;
}

static double identity_of_fold(const xg_attention_config *config, int fold) {
  return xg_is_maximum_fold(config, fold) ? -INFINITY : 0;
}

void xg_start_reductions(xg_attention_block *block) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  for (int line = 0; line < xg_lines_of(config); line++)
    block->pivots[line] = xg_declare(kernel, xg_float(kernel, XG_F32, -INFINITY));
  for (int i = 0; i < config->fold_count; i++) {
    if (config->folds[i].streamed >= 0) continue;
    block->by_line[i] = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_variable, xg_lines_of(config));
    for (int line = 0; line < xg_lines_of(config); line++)
      block->by_line[i][line] =
          xg_declare(kernel, xg_float(kernel, XG_F32, identity_of_fold(config, i)));
  }
}

static void advance_reduction(const xg_attention_block *block, int fold, xg_sums weights) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_opcode opcode = opcode_of_fold(block->config, fold);
  for (int line = 0; line < xg_line_count(weights); line++) {
    xg_variable total = block->by_line[fold][line];
    xg_value part = xg_fold_entries(kernel, opcode, weights, line);
    xg_write(kernel, total, xg_emit_binary(kernel, opcode, xg_read(kernel, total), part));
  }
}

// Without a select to leave out, the shorter copy saves one operation for each score. That is too
// little where there are many, and doubles the time that ptxas takes.
static bool repays_second_copy(const xg_attention_block *block, const xg_unmasked_tile *unmasked) {
  const xg_attention_config *config = block->config;
  if (!xg_has_fast_path(config)) return false;
  for (int id = 0; id < config->body->instructions.count; id++)
    if (unmasked->kept_operands[id] > 0) return true;
  return config->maximum && config->weight <= LIGHT_WEIGHT &&
         !xg_keeps_softmax_exact(xg_kernel_target(block->emitter->kernel), config->type);
}

// Most tiles are unmasked, and get a shorter copy of the elementwise code.
static void advance_folds(const xg_attention_block *block, xg_expression column_tile,
                          const xg_sums *products, xg_sums *weights) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  for (int i = 0; i < config->fold_count; i++)
    weights[i] = xg_new_sums(kernel, config->warp_rows, config->warp_columns);
  xg_unmasked_tile unmasked = xg_emit_unmasked_tile(block, column_tile);
  xg_value is_fast = xg_integer(kernel, XG_PRED, repays_second_copy(block, &unmasked));
  is_fast = xg_and(kernel, is_fast, unmasked.holds);
  if (config->maximum) is_fast = xg_and(kernel, is_fast, block->has_moderate_maxima);
  XG_IF(kernel, is_fast) {
    xg_emit_weights(block, column_tile, products, &unmasked, config->fold_count, weights);
    xg_else(kernel);
    xg_emit_weights(block, column_tile, products, NULL, config->fold_count, weights);
  }
  for (int i = 0; i < config->fold_count; i++)
    xg_fill_overhang(block, column_tile, weights[i], identity_of_fold(config, i));
  for (int i = 0; i < config->fold_count; i++)
    if (block->by_line[i]) advance_reduction(block, i, weights[i]);
}

void xg_weigh_tile(const xg_attention_block *block, xg_expression column_tile,
                   const xg_sums *products, xg_sums *out_weights) {
  if (block->config->kind != XG_SOFTMAX_OVER_KEYS) {
    advance_folds(block, column_tile, products, out_weights);
    return;
  }
  xg_advance_softmax(block, column_tile, products);
  if (xg_has_dot(block->config)) xg_weigh_exponentials(block, column_tile, products[0]);
  out_weights[XG_SOFTMAX_DOT] = products[0];
}

void xg_gather_reductions(const xg_attention_block *block) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  int first =
      config->kind == XG_SOFTMAX_OVER_KEYS ? XG_SOFTMAX_SUM : 0;  // It folds its own maximum.
  for (int i = first; i < config->fold_count; i++) {
    for (int line = 0; block->by_line[i] && line < xg_lines_of(config); line++) {
      xg_variable total = block->by_line[i][line];
      xg_write(kernel, total,
               xg_fold_quad(kernel, opcode_of_fold(config, i), xg_read(kernel, total)));
    }
  }
}
