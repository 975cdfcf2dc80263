// Attention on mma.sync, after FlashAttention 2. All the warps copy tiles and multiply them.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/attention/block.h"

enum { SERIAL_STEPS = 2 };  // Filling and draining the pipeline overlap with nothing.

static void add_costs(xg_section *section, const xg_attention_config *config) {
  const xg_target *target = section->target;
  section->registers = XG_REGISTERS_PER_MULTIPROCESSOR / (2 * (int)section->threads);
  section->overlapped_seconds =
      section->tensor_operations / 2 * xg_type_bytes(config->type) /
      (target->costs->tensor_operations_per_second * target->costs->mma_share);
  section->serial_steps =
      SERIAL_STEPS + (double)xg_ceil_divide(config->column_tiles, config->splits.count);
  // Nothing hides the wait for a streamed tile that is computed rather than copied.
  for (int i = 0; i < config->streamed_count; i++) {
    xg_matrix matrix = xg_attention_matrix(section->arena, config, config->streamed[i], NULL);
    if (!xg_input_behind_views(section, matrix.array))
      section->extra_seconds += (double)xg_shape_bytes(config->streamed[i]->shape) *
                                (double)config->row_tiles / target->costs->l2_bytes_per_second;
  }
}

static bool configure(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  xg_attention_config *config = section->config = XG_NEW(section->arena, xg_attention_config);
  if (!xg_configure_attention(section->target, hero->instruction, config) ||
      !xg_analyze_attention(section, hero, config))
    return false;
  section->threads = (int64_t)config->row_warps * config->column_warps * XG_WARP_SIZE;
  // Otherwise ptxas may spill a little to make room for a third block.
  if (xg_has_fast_path(config))
    section->resident_blocks = section->threads < XG_BLOCK_THREADS ? 2 : 1;
  section->extra_weight = xg_attention_weight(config);
  if (config->splits.count > 1) {
    config->splits.tiles = config->batches * config->row_tiles;
    config->splits.slot_bytes =
        xg_slot_rows(config) * xg_partial_width(config) * xg_type_bytes(XG_F32);
    config->splits.max_fan_in = config->splits.count;
    xg_reserve_splits(section, &config->splits);
  }
  add_costs(section, config);
  return true;
}

static xg_matrix matrix_of(const xg_attention_block *block, const xg_instruction *matrix) {
  return xg_attention_matrix(block->emitter->algebra->arena, block->config, matrix, block->batch);
}

static xg_tile new_tile_for(const xg_attention_block *block, const xg_instruction *matrix, int rows,
                            int stages) {
  xg_elemental *emitter = block->emitter;
  xg_matrix source = matrix_of(block, matrix);
  return xg_new_tile(emitter->kernel, block->config->type, rows, xg_padded_width_of(matrix),
                     xg_lies_by_columns(emitter->algebra, emitter->section, &source), stages);
}

static void start_tiles(xg_attention_block *block) {
  const xg_attention_config *config = block->config;
  xg_reuse_shared_memory(block->emitter->kernel);
  for (int i = 0; i < config->product_count; i++) {
    const xg_instruction *resident = config->products[i].instruction->operands[0];
    xg_matrix source = matrix_of(block, resident);
    block->residents[i] = new_tile_for(block, resident, xg_tile_rows(config), 1);
    xg_fill_tile(block->emitter, block->residents[i], &source, block->first_row,
                 xg_number(block->emitter->algebra, 0));
  }
  for (int i = 0; i < config->streamed_count; i++)
    block->streams[i] =
        new_tile_for(block, config->streamed[i], xg_tile_columns(config), XG_ATTENTION_STAGES);
}

static void start_dots(xg_attention_block *block) {
  const xg_attention_config *config = block->config;
  for (int i = 0; i < config->fold_count; i++)
    if (config->folds[i].streamed >= 0)
      block->dots[i] = xg_new_sums(block->emitter->kernel, config->warp_rows,
                                   xg_padded_width_of(config->folds[i].instruction));
}

static void fill_streams(xg_elemental *emitter, void *state, xg_expression column_tile,
                         xg_expression stage) {
  const xg_attention_block *block = state;
  xg_expression first = xg_affine(emitter->algebra, column_tile, xg_tile_columns(block->config), 0);
  for (int i = 0; i < block->config->streamed_count; i++) {
    xg_matrix source = matrix_of(block, block->config->streamed[i]);
    source.overlaps_loads = block->config->column_warps > 1;  // Decoding has the registers for it.
    xg_fill_tile(emitter, xg_tile_stage(emitter, block->streams[i], stage), &source, first,
                 xg_number(emitter->algebra, 0));
  }
}

static void consume_streams(xg_elemental *emitter, void *state, xg_expression column_tile,
                            xg_expression stage) {
  const xg_attention_block *block = state;
  const xg_attention_config *config = block->config;
  xg_sums products[XG_MAX_PRODUCTS], weights[XG_MAX_FOLDS];
  xg_preload_vectors(block, column_tile);
  for (int i = 0; i < config->product_count; i++) {
    products[i] = xg_new_sums(emitter->kernel, config->warp_rows, config->warp_columns);
    xg_multiply_tiles(emitter, products[i], block->residents[i], block->warp_row,
                      xg_tile_stage(emitter, block->streams[config->products[i].streamed], stage),
                      block->warp_column);
  }
  xg_weigh_tile(block, column_tile, products, weights);
  for (int i = 0; i < config->fold_count; i++)
    if (config->folds[i].streamed >= 0)
      xg_multiply_sums(emitter, block->dots[i], weights[i],
                       xg_tile_stage(emitter, block->streams[config->folds[i].streamed], stage),
                       block->warp_column);
}

// Afterwards shared memory is free, and each thread holds the whole warp's value of its lines.
static void fold_tiles(xg_attention_block *block, xg_tile_range range) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  start_tiles(block);
  xg_start_reductions(block);
  start_dots(block);
  xg_run_tile_loop(block->emitter, &(xg_tile_loop){.begin = range.begin,
                                                   .end = range.end,
                                                   .limit = config->column_tiles,
                                                   .stages = XG_ATTENTION_STAGES,
                                                   .fill = fill_streams,
                                                   .consume = consume_streams,
                                                   .state = block});
  xg_barrier(kernel);
  xg_reuse_shared_memory(kernel);
  xg_gather_reductions(block);
}

// Returns whether this thread saw a maximum that makes skipping unsound.
static xg_value attempt_softmax(xg_attention_block *block, xg_tile_range range, xg_value is_alone,
                                double floor) {
  fold_tiles(block, range);
  if (block->config->column_warps > 1) return xg_merge_softmax(block, is_alone, floor);
  xg_finish_softmax(block);
  xg_write_folds(block);
  return xg_emit_has_unsafe_maximum(block, floor);
}

// If a maximum turns out unsafe, the block starts over with all the tiles. That second attempt is a
// second trip of a loop, so that its code is there only once.
static void emit_softmax(xg_attention_block *block, xg_tile_range live, xg_masking masking) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_value yes = xg_integer(kernel, XG_PRED, true), no = xg_integer(kernel, XG_PRED, false);
  xg_tile_range share = xg_share_of_split(block, live);
  if (!masking.is_masked.handle) {
    attempt_softmax(block, share, no, masking.floor);
    return;
  }
  xg_value has_skipped = xg_emit_skips_tiles(block, live);
  xg_variable is_due = xg_declare(kernel, yes), is_second = xg_declare(kernel, no);
  XG_WHILE(kernel, xg_read(kernel, is_due)) {
    xg_keep_rolled(kernel);
    xg_value starts_over = xg_read(kernel, is_second);
    xg_value is_unsafe = attempt_softmax(block, xg_all_tiles_if(block, starts_over, share),
                                         starts_over, masking.floor);
    xg_value may_repeat = xg_and(kernel, has_skipped, xg_not(kernel, starts_over));
    xg_write(kernel, is_due, xg_any_thread(kernel, xg_and(kernel, is_unsafe, may_repeat)));
    xg_write(kernel, is_second, yes);
  }
}

static void emit(xg_elemental *emitter, const xg_section *section) {
  xg_attention_block block = {.emitter = emitter, .config = section->config};
  xg_locate_block(&block);
  xg_locate_warp(&block);
  xg_masking masking = {0};
  xg_tile_range range = xg_find_live_tiles(&block, &masking);
  xg_preload_vectors(&block, NULL);
  if (block.config->kind == XG_SOFTMAX_OVER_KEYS) {
    emit_softmax(&block, range, masking);
    return;
  }
  if (block.config->maximum)
    range = xg_all_tiles_if(&block, xg_inspect_maxima(&block, masking.floor), range);
  fold_tiles(&block, range);
  xg_write_folds(&block);
}

const xg_family xg_attention_family = {.name = "attention",
                                       .owns = xg_is_attention_hero,
                                       .configure = configure,
                                       .emit = emit,
                                       .print = xg_print_attention,
                                       .stands_alone = true};
