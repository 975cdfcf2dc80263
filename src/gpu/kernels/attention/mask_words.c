// A packed mask (see passes/attention/packing.c) gives a thread one word for each of its lines in
// each chunk. A warpgroup has no other to hide those loads, so they go out a tile ahead.
#include "gpu/kernels/attention/warpgroups.h"

enum { TAG_ACROSS_WORDS = 1, TAG_WITHIN_WORD = 2 };

static int chunks_in_tile(const xg_attention_config *config) {
  return config->warp_columns / XG_MASK_CHUNK;
}

// An operand that varies from chunk to chunk, but not among a thread's scores in one.
static const xg_instruction *find_words(xg_algebra *algebra, const xg_attention_config *config) {
  if (config->columns % XG_MASK_CHUNK != 0 || chunks_in_tile(config) == 0) return NULL;
  xg_expression column =
      xg_unknown(algebra, config->columns / XG_MASK_CHUNK, TAG_ACROSS_WORDS, NULL);
  const int64_t sizes[] = {XG_MASK_CHUNK / XG_FRAGMENT_COLUMNS, XG_QUAD, 2};
  for (int i = 0; i < XG_LENGTH(sizes); i++)
    column = xg_scale_add(algebra, column, sizes[i],
                          xg_unknown(algebra, sizes[i], i == 1 ? 0 : TAG_WITHIN_WORD, NULL));
  xg_index score =
      xg_index_of_score(algebra, xg_unknown(algebra, config->batches, 0, NULL), NULL, column);
  score.at[1] = xg_unknown(algebra, config->rows, 0, NULL);
  const xg_index *indices = xg_trace_scores(algebra, config, score);
  for (int i = 0; i < config->body->parameters.count; i++) {
    const xg_instruction *parameter = config->body->parameters.items[i];
    xg_index index = indices[parameter->id];
    if (parameter->shape->type == XG_U16 && index.rank > 0 &&
        xg_index_tags(index) == TAG_ACROSS_WORDS)
      return parameter;
  }
  return NULL;
}

static const xg_instruction *operand_of(const xg_attention_block *block,
                                        const xg_mask_loader *loader) {
  return xg_operand_behind(block->config, loader->parameter);
}

// Past the last chunk it repeats that one.
static xg_value load_word(const xg_attention_block *block, const xg_mask_loader *loader,
                          xg_expression column_tile, int line, int chunk) {
  xg_algebra *algebra = block->emitter->algebra;
  const xg_attention_config *config = block->config;
  xg_expression number =
      xg_clamp_below(algebra, xg_affine(algebra, column_tile, chunks_in_tile(config), chunk),
                     config->columns / XG_MASK_CHUNK);
  xg_expression column =
      xg_scale_add(algebra, number, XG_MASK_CHUNK,
                   xg_at_lane(algebra, xg_columns_of_entries(block->emitter, 0), 0));
  xg_index score = xg_index_of_score(algebra, block->batch, xg_row_of_thread(block, line), column);
  xg_index index = xg_trace_scores(algebra, config, score)[loader->parameter->id];
  return xg_value_at(block->emitter, operand_of(block, loader), index).values[0];
}

xg_mask_loader xg_start_mask_loads(const xg_attention_block *block, xg_value column_tile) {
  const xg_attention_config *config = block->config;
  xg_mask_loader loader = {.parameter = find_words(block->emitter->algebra, config)};
  if (!loader.parameter) return loader;
  assert(xg_lines_of(config) == XG_LENGTH(loader.next) &&
         chunks_in_tile(config) <= XG_LENGTH(loader.next[0]));
  xg_expression tile = xg_bind(block->emitter, column_tile, config->column_tiles);
  for (int line = 0; line < xg_lines_of(config); line++)
    for (int chunk = 0; chunk < chunks_in_tile(config); chunk++)
      loader.next[line][chunk] =
          xg_declare(block->emitter->kernel, load_word(block, &loader, tile, line, chunk));
  return loader;
}

xg_mask_words xg_take_mask_words(const xg_attention_block *block, const xg_mask_loader *loader,
                                 xg_value column_tile) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  if (!loader->parameter) return (xg_mask_words){0};
  xg_mask_words mask = {.operand = operand_of(block, loader)};
  xg_value next =
      xg_minimum_integer(kernel, xg_add_integer(kernel, column_tile, 1), config->column_tiles - 1);
  xg_expression tile = xg_bind(block->emitter, next, config->column_tiles);
  for (int line = 0; line < xg_lines_of(config); line++) {
    for (int chunk = 0; chunk < chunks_in_tile(config); chunk++) {
      mask.words[line][chunk] = xg_read(kernel, loader->next[line][chunk]);
      xg_write(kernel, loader->next[line][chunk], load_word(block, loader, tile, line, chunk));
    }
  }
  return mask;
}
