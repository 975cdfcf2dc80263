// Takes finished folds from registers to memory. Dots pass through shared memory, and so leave in
// whole vectors, in whichever order the hero's result has.
#include "gpu/kernels/attention/block.h"

void xg_store_fold(const xg_attention_block *block, int fold, xg_expression row,
                   xg_expression column, xg_lanes values) {
  xg_elemental *emitter = block->emitter;
  const xg_pointer *buffer = xg_result_buffer(emitter, block->config->hero, fold);
  if (!buffer) return;
  xg_value *converted = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, values.count, &converted);
  for (int i = 0; i < lanes.count; i++)
    converted[i] = xg_emit_convert(emitter->kernel, values.values[i], buffer->type);
  xg_index index = {column ? 3 : 2, (xg_expression[]){block->batch, row, column}};
  xg_store_lanes(emitter, *buffer,
                 xg_attention_result_offset(emitter->algebra, block->config, fold, index), lanes);
}

static void write_lines(const xg_attention_block *block) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  xg_value leads = xg_emit_is_zero(emitter, xg_modulo(algebra, emitter->thread, XG_QUAD));
  xg_expression first = xg_scale_add(algebra, block->first_row, 1, block->warp_row);
  for (int line = 0; line < xg_lines_of(block->config); line++) {
    xg_expression row = xg_scale_add(algebra, first, 1, xg_row_of_line(emitter, line));
    XG_IF(kernel,
          xg_and(kernel, leads, xg_emit_is_within(emitter, row, block->config->rows).values[0])) {
      for (int i = 0; i < block->config->fold_count; i++)
        if (block->by_line[i])
          xg_store_fold(block, i, xg_define(algebra, row, block->config->rows, 0), NULL,
                        xg_uniform(emitter, xg_read(kernel, block->by_line[i][line])));
    }
  }
}

typedef struct {
  const xg_attention_block *block;
  int fold;
} drained_fold;

static void write_vector(xg_elemental *emitter, void *state, xg_expression row,
                         xg_expression column, xg_lanes values) {
  (void)emitter;
  const drained_fold *source = state;
  xg_store_fold(source->block, source->fold, row, column, values);
}

static bool result_lies_by_columns(const xg_attention_block *block, int fold) {
  xg_algebra *algebra = block->emitter->algebra;
  xg_expression zero = xg_number(algebra, 0),
                row = xg_unknown(algebra, xg_min(2, block->config->rows), 1, NULL);
  return xg_has_unit_stride(
      xg_attention_result_offset(algebra, block->config, fold,
                                 (xg_index){3, (xg_expression[]){zero, row, zero}}),
      1);
}

static void write_dots(const xg_attention_block *block) {
  xg_elemental *emitter = block->emitter;
  const xg_attention_config *config = block->config;
  xg_expression zero = xg_number(emitter->algebra, 0);
  xg_tile tiles[XG_MAX_FOLDS] = {0};
  for (int i = 0; i < config->fold_count; i++) {
    if (block->by_line[i]) continue;
    for (int line = 0; line < xg_lines_of(config) && config->folds[i].scale != 1; line++)
      xg_combine_line(emitter->kernel, XG_OPCODE_MULTIPLY, block->dots[i], line,
                      xg_float(emitter->kernel, XG_F32, config->folds[i].scale));
    tiles[i] = xg_new_result_tile(emitter->kernel, config->folds[i].result->shape->type,
                                  xg_tile_rows(config), block->dots[i].columns,
                                  result_lies_by_columns(block, i));
    xg_store_sums(emitter, block->dots[i], tiles[i], block->warp_row, zero);
  }
  xg_barrier(emitter->kernel);
  for (int i = 0; i < config->fold_count; i++)
    if (!block->by_line[i])
      xg_drain_tile(emitter, tiles[i],
                    &(xg_drain){block->first_row, zero, config->rows,
                                xg_width_of(config->folds[i].instruction), write_vector,
                                &(drained_fold){block, i}});
}

void xg_write_folds(const xg_attention_block *block) {
  write_lines(block);
  write_dots(block);
}
