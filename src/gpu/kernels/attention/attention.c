// Attention kernels, after Dao et al.: scores are made a tile at a time on the tensor cores, and
// folded at once. The same kernel serves the softmax and, by recomputing scores, each gradient.
#include <math.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/attention/block.h"
#include "gpu/kernels/elemental/elemental.h"

enum {
  // Operations of producers, beyond one load for each operand. A guess that admits a rotary
  // embedding or a dequantization, and leaves the registers to the tiles.
  MAX_FUSED_CODE = 60,
  CACHE_SHARE = 4,      // Batches that run together may fill a quarter of L2. A guess.
  SCORES_PER_LOAD = 4,  // Of a mask or a bias: a thread holds 2 x 2 scores of each fragment.
  SERIAL_STEPS = 2,     // Filling and draining the pipeline overlap with nothing.
};

static bool owns(const xg_instruction *instruction) {
  return xg_has_family(instruction, XG_ATTENTION_HERO_FAMILY);
}

static double score_count(const xg_attention_config *config) {
  return (double)config->batches * (double)config->rows * (double)config->columns;
}

static void set_matrix_reads(const xg_instruction *matrix, double count, double *reads) {
  while (matrix->operand_count > 0) matrix = matrix->operands[0];
  reads[matrix->attributes.number] = count;
}

// What is not a matrix is evaluated among the scores, where a few of them share each element.
static const double *count_reads(xg_arena *arena, const xg_attention_config *config) {
  double *reads = XG_NEW_ARRAY(arena, double, config->hero->operand_count);
  for (int i = 0; i < config->hero->operand_count; i++)
    reads[i] = fmax(1, score_count(config) / SCORES_PER_LOAD /
                           (double)xg_element_count(config->hero->operands[i]->shape));
  for (int i = 0; i < config->product_count; i++)
    set_matrix_reads(config->products[i].instruction->operands[0], (double)config->splits.count,
                     reads);
  for (int i = 0; i < config->streamed_count; i++)
    set_matrix_reads(config->streamed[i], (double)config->row_tiles, reads);
  return reads;
}

static void add_costs(xg_section *section, const xg_attention_config *config) {
  const xg_target *target = section->target;
  int depth = xg_multiplications_per_score(config);
  section->registers = XG_REGISTERS_PER_MULTIPROCESSOR / (2 * (int)section->threads);
  section->overlapped_seconds =
      score_count(config) * depth * xg_type_bytes(config->type) /
      (target->costs->tensor_operations_per_second * target->costs->mma_share);
  section->tensor_operations = 2 * score_count(config) * depth;
  section->extra_operations = score_count(config) * config->weight / 2;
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

static bool configure_attention(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  xg_attention_config *config = section->config = XG_NEW(section->arena, xg_attention_config);
  if (!xg_configure_attention(section->target, hero->instruction, config) ||
      !xg_analyze_around_hero(section, hero,
                              (xg_hero_usage){.reads = count_reads(section->arena, config)}))
    return false;
  int64_t groups = config->batches * config->row_tiles;
  section->blocks = groups * config->splits.count;
  section->threads = (int64_t)config->row_warps * config->column_warps * XG_WARP_SIZE;
  // Otherwise ptxas may spill a little to make room for a third block.
  if (xg_has_fast_path(config))
    section->resident_blocks = section->threads < XG_BLOCK_THREADS ? 2 : 1;
  section->copies = config->warp_rows * config->warp_columns / XG_WARP_SIZE;
  section->extra_weight = xg_attention_weight(config);
  if (config->splits.count > 1) {
    config->splits.tiles = groups;
    config->splits.slot_bytes =
        xg_slot_rows(config) * xg_partial_width(config) * xg_type_bytes(XG_F32);
    config->splits.max_fan_in = config->splits.count;
    xg_reserve_splits(section, &config->splits);
  }
  add_costs(section, config);
  return section->code_size <= hero->instruction->operand_count + MAX_FUSED_CODE;
}

// Under a causal mask the last queries and the first keys have the most work, and start first.
// Batches run in groups whose streamed matrices stay in the cache meanwhile.
static void locate_block(xg_attention_block *block) {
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
  xg_expression warp = xg_quotient(algebra, emitter->thread, XG_WARP_SIZE);
  block->warp_row = xg_affine(algebra, warp, config->row_warps > 1 ? config->warp_rows : 0, 0);
  block->warp_column =
      xg_affine(algebra, warp, config->column_warps > 1 ? config->warp_columns : 0, 0);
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

static xg_opcode opcode_of_fold(const xg_attention_config *config, int fold) {
  return xg_is_maximum_fold(config, fold) ? XG_OPCODE_MAXIMUM : XG_OPCODE_ADD;
}

static double identity_of_fold(const xg_attention_config *config, int fold) {
  return xg_is_maximum_fold(config, fold) ? -INFINITY : 0;
}

static void start_folds(xg_attention_block *block) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  for (int line = 0; line < xg_lines_of(config); line++)
    block->pivots[line] = xg_declare(kernel, xg_float(kernel, XG_F32, -INFINITY));
  for (int i = 0; i < config->fold_count; i++) {
    if (config->folds[i].streamed >= 0) {
      block->dots[i] =
          xg_new_sums(kernel, config->warp_rows, xg_padded_width_of(config->folds[i].instruction));
      continue;
    }
    block->by_line[i] = XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_variable, xg_lines_of(config));
    for (int line = 0; line < xg_lines_of(config); line++)
      block->by_line[i][line] =
          xg_declare(kernel, xg_float(kernel, XG_F32, identity_of_fold(config, i)));
  }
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

static void advance_fold(const xg_attention_block *block, int fold, xg_sums weights,
                         xg_expression stage) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  int streamed = block->config->folds[fold].streamed;
  if (streamed >= 0) {
    xg_multiply_sums(emitter, block->dots[fold], weights,
                     xg_tile_stage(emitter, block->streams[streamed], stage), block->warp_column);
    return;
  }
  xg_opcode opcode = opcode_of_fold(block->config, fold);
  for (int line = 0; line < xg_line_count(weights); line++) {
    xg_variable total = block->by_line[fold][line];
    xg_value part = xg_fold_entries(kernel, opcode, weights, line);
    xg_write(kernel, total, xg_emit_binary(kernel, opcode, xg_read(kernel, total), part));
  }
}

// Most tiles are unmasked, and get a shorter copy of the elementwise code.
static void advance_folds(const xg_attention_block *block, xg_expression column_tile,
                          xg_expression stage, const xg_sums *products) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  xg_sums weights[XG_MAX_FOLDS];
  for (int i = 0; i < config->fold_count; i++)
    weights[i] = xg_new_sums(kernel, config->warp_rows, config->warp_columns);
  xg_unmasked_tile unmasked = xg_emit_unmasked_tile(block, column_tile);
  xg_value is_fast = xg_integer(kernel, XG_PRED, xg_has_fast_path(config));
  is_fast = xg_and(kernel, is_fast, unmasked.holds);
  if (config->maximum) is_fast = xg_and(kernel, is_fast, block->has_moderate_maxima);
  XG_IF(kernel, is_fast) {
    xg_emit_weights(block, column_tile, products, &unmasked, config->fold_count, weights);
    xg_else(kernel);
    xg_emit_weights(block, column_tile, products, NULL, config->fold_count, weights);
  }
  for (int i = 0; i < config->fold_count; i++)
    xg_fill_overhang(block, column_tile, weights[i], identity_of_fold(config, i));
  for (int i = 0; i < config->fold_count; i++) advance_fold(block, i, weights[i], stage);
}

static void consume_streams(xg_elemental *emitter, void *state, xg_expression column_tile,
                            xg_expression stage) {
  const xg_attention_block *block = state;
  const xg_attention_config *config = block->config;
  xg_sums products[XG_MAX_PRODUCTS];
  xg_preload_vectors(block, column_tile);
  for (int i = 0; i < config->product_count; i++) {
    products[i] = xg_new_sums(emitter->kernel, config->warp_rows, config->warp_columns);
    xg_multiply_tiles(emitter, products[i], block->residents[i], block->warp_row,
                      xg_tile_stage(emitter, block->streams[config->products[i].streamed], stage),
                      block->warp_column);
  }
  if (config->kind == XG_SOFTMAX_OVER_KEYS)
    xg_advance_softmax(block, column_tile, stage, products);
  else
    advance_folds(block, column_tile, stage, products);
}

// Afterwards shared memory is free, and each thread holds the whole warp's value of its lines.
static void fold_tiles(xg_attention_block *block, xg_tile_range range) {
  xg_kernel *kernel = block->emitter->kernel;
  const xg_attention_config *config = block->config;
  start_tiles(block);
  start_folds(block);
  xg_run_tile_loop(block->emitter, &(xg_tile_loop){.begin = range.begin,
                                                   .end = range.end,
                                                   .limit = config->column_tiles,
                                                   .stages = XG_ATTENTION_STAGES,
                                                   .fill = fill_streams,
                                                   .consume = consume_streams,
                                                   .state = block});
  xg_barrier(kernel);
  xg_reuse_shared_memory(kernel);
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

// Returns whether this thread saw a maximum that makes skipping unsound.
static xg_value attempt_softmax(xg_attention_block *block, xg_tile_range range, xg_value is_alone,
                                double floor) {
  xg_kernel *kernel = block->emitter->kernel;
  fold_tiles(block, range);
  if (block->config->column_warps > 1) return xg_merge_softmax(block, is_alone, floor);
  xg_finish_softmax(block);
  xg_write_folds(block);
  xg_value is_unsafe = xg_integer(kernel, XG_PRED, false);
  for (int line = 0; line < xg_lines_of(block->config); line++) {
    xg_value maximum = xg_read(kernel, block->by_line[XG_SOFTMAX_MAXIMUM][line]);
    is_unsafe = xg_or(kernel, xg_emit_is_unsafe_maximum(kernel, maximum, floor), is_unsafe);
  }
  return is_unsafe;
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
  xg_value has_skipped = xg_compare_integer(
      kernel, XG_LT, xg_subtract(kernel, live.end, live.begin), block->config->column_tiles);
  xg_variable is_due = xg_declare(kernel, yes), is_second = xg_declare(kernel, no);
  XG_WHILE(kernel, xg_read(kernel, is_due)) {
    xg_keep_rolled(kernel);
    xg_value starts_over = xg_read(kernel, is_second);
    xg_value is_unsafe = attempt_softmax(block, xg_all_tiles_if(block, starts_over, share),
                                         starts_over, masking.floor);
    xg_value may_repeat = xg_and(kernel, has_skipped, xg_not(kernel, starts_over));
    xg_write(kernel, is_due, xg_emit_any_thread(kernel, xg_and(kernel, is_unsafe, may_repeat)));
    xg_write(kernel, is_second, yes);
  }
}

static void emit_attention(xg_elemental *emitter, const xg_section *section) {
  xg_attention_block block = {.emitter = emitter, .config = section->config};
  locate_block(&block);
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

static void print_attention(xg_text *text, const xg_section *section) {
  const xg_attention_config *config = section->config;
  xg_text_printf(text, ",\"tile\":[%d,%d],\"warp_tile\":[%d,%d]", xg_tile_rows(config),
                 xg_tile_columns(config), config->warp_rows, config->warp_columns);
  xg_print_splits(text, &config->splits);
}

const xg_family xg_attention_family = {.name = "attention",
                                       .owns = owns,
                                       .configure = configure_attention,
                                       .emit = emit_attention,
                                       .print = print_attention,
                                       .stands_alone = true};
