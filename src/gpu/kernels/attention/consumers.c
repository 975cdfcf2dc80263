// The warpgroups that multiply. Each owns 64 rows, and they take *turns* at the tensor cores, so
// that one's exponentials hide behind another's products. In its turn a consumer starts the
// products of the next tile and the dots of the last:
//
//   turn: products(0)
//   weigh(0);  turn: products(1), dots(0)
//   weigh(1);  turn: products(2), dots(1)
//   weigh(2);  dots(2)
//
// Weighing waits only for the products. The loop ends in its middle, so that its code is there
// once.
#include "gpu/kernels/attention/warpgroups.h"

typedef struct {
  xg_warpgroup_block *shared;
  xg_attention_block *block;
  const xg_attention_config *config;
  xg_kernel *kernel;
  xg_value number;                              // Among the consumers.
  xg_swizzled_tile residents[XG_MAX_PRODUCTS];  // Its own rows.
  xg_registers products[XG_MAX_PRODUCTS], weights[XG_MAX_FOLDS], dots[XG_MAX_FOLDS];
  xg_vector_staging staging;
  xg_mask_loader mask_loader;
  xg_tile_range range;
  xg_value use_of_tile_zero;    // What to add to a tile for its use of the rings.
  xg_value has_unsafe_maximum;  // Among those that a gradient is given.
} consumer;

// Turns. A consumer waits at a named barrier of its own, at which the one before it arrives.

enum { TURN_THREADS = 2 * XG_WARPGROUP_SIZE };

static void await_turn(const consumer *self) {
  xg_value barrier = xg_add_integer(self->kernel, self->number, XG_FIRST_FREE_BARRIER);
  xg_sync_named_barrier(self->kernel, barrier, TURN_THREADS);
}

static xg_value is_last_consumer(const consumer *self) {
  return xg_compare_integer(self->kernel, XG_EQ, self->number,
                            self->shared->config->roles.consumers - 1);
}

static void pass_turn(const consumer *self) {
  xg_kernel *kernel = self->kernel;
  xg_value next = xg_add_integer(kernel, self->number, XG_FIRST_FREE_BARRIER + 1);
  next = xg_select(kernel, is_last_consumer(self), xg_s32(kernel, XG_FIRST_FREE_BARRIER), next);
  xg_arrive_at_named_barrier(kernel, next, TURN_THREADS);
}

// Streams. One is awaited before its first use in a tile, and released after its last.

static bool feeds_product(const consumer *self, int streamed) {
  return xg_is_streamed_for(self->config->products, self->config->product_count, streamed);
}

static bool feeds_dot(const consumer *self, int streamed) {
  return xg_is_streamed_for(self->config->folds, self->config->fold_count, streamed);
}

static xg_ring_slot slot_of(const consumer *self, int streamed, xg_value tile) {
  return xg_slot_at(self->kernel, self->shared->rings[streamed],
                    xg_add(self->kernel, tile, self->use_of_tile_zero));
}

static xg_swizzled_tile tile_of(const consumer *self, int streamed, xg_value tile) {
  return xg_swizzled_stage(self->kernel, self->shared->streams[streamed],
                           slot_of(self, streamed, tile));
}

typedef enum { PRODUCTS, DOTS } phase;

static void await_streams(const consumer *self, phase before, xg_value tile) {
  for (int i = 0; i < self->config->streamed_count; i++)
    if (feeds_product(self, i) == (before == PRODUCTS))
      xg_await_full(self->kernel, slot_of(self, i, tile));
}

static void release_streams(const consumer *self, phase after, xg_value tile) {
  for (int i = 0; i < self->config->streamed_count; i++)
    if (feeds_dot(self, i) == (after == DOTS))
      xg_release_slot(self->block->emitter, slot_of(self, i, tile));
}

// The tensor cores.

static void start_products(const consumer *self, xg_value tile) {
  await_streams(self, PRODUCTS, tile);
  xg_wgmma_fence(self->kernel);
  for (int i = 0; i < self->config->product_count; i++) {
    xg_swizzled_tile right = tile_of(self, self->config->products[i].streamed, tile);
    right.columns = self->residents[i].columns;
    xg_start_product(self->kernel, self->products[i], self->residents[i], right,
                     xg_s32(self->kernel, 0));
  }
  xg_wgmma_commit(self->kernel);
}

static void start_dots(const consumer *self, xg_value tile) {
  if (!xg_has_dot(self->config)) return;
  await_streams(self, DOTS, tile);
  xg_wgmma_fence(self->kernel);
  for (int i = 0; i < self->config->fold_count; i++) {
    int streamed = self->config->folds[i].streamed;
    if (streamed >= 0)
      xg_start_chained_product(self->kernel, self->dots[i], self->weights[i],
                               xg_swizzled_transpose(tile_of(self, streamed, tile)),
                               xg_s32(self->kernel, 1));
  }
  xg_wgmma_commit(self->kernel);
}

static void take_turn(const consumer *self, xg_value last, xg_value next) {
  await_turn(self);
  if (self->shared->config->overlaps) {
    start_products(self, next);
    start_dots(self, last);
  } else {
    start_dots(self, last);
    xg_wgmma_wait(self->kernel, 0);
    release_streams(self, DOTS, last);
    start_products(self, next);
  }
  pass_turn(self);
}

// Weighing.

static xg_value holds_in_warp(xg_kernel *kernel, xg_value condition) {
  return xg_compare_integer(kernel, XG_NE, xg_ballot(kernel, condition), 0);
}

// ptxas would put the exponentials after the wait for the dot, where they overlap nothing. So the
// branch before that wait also asks whether their sum is negative, which it never is.
static void rescale_dot(const consumer *self, const xg_deferred_rescale *rescale) {
  xg_kernel *kernel = self->kernel;
  xg_value is_due = xg_read(kernel, rescale->is_due), zero = xg_float(kernel, XG_F32, 0);
  for (int line = 0; line < xg_lines_of(self->config); line++) {
    xg_value sum = xg_read(kernel, self->block->by_line[XG_SOFTMAX_SUM][line]);
    is_due = xg_or(kernel, is_due, xg_compare(kernel, XG_LT, sum, zero));
  }
  XG_IF(kernel, holds_in_warp(kernel, is_due)) {
    xg_wgmma_wait(kernel, 0);
    xg_sums dot = xg_read_sums(kernel, self->dots[XG_SOFTMAX_DOT]);
    for (int line = 0; line < xg_line_count(dot); line++)
      xg_combine_line(kernel, XG_OPCODE_MULTIPLY, dot, line,
                      xg_read(kernel, rescale->factors[line]));
    xg_write_sums(kernel, self->dots[XG_SOFTMAX_DOT], dot);
  }
}

static xg_deferred_rescale no_rescale(const consumer *self) {
  xg_kernel *kernel = self->kernel;
  xg_deferred_rescale rescale = {.is_due = xg_declare(kernel, xg_integer(kernel, XG_PRED, false))};
  for (int line = 0; line < xg_lines_of(self->config); line++)
    rescale.factors[line] = xg_declare(kernel, xg_float(kernel, XG_F32, 1));
  return rescale;
}

// Leaves the tile's weights ready for its dots. Returns whether another tile follows.
static xg_value weigh(const consumer *self, xg_value tile) {
  xg_kernel *kernel = self->kernel;
  const xg_attention_config *config = self->config;
  bool overlaps = self->shared->config->overlaps;
  xg_stage_vectors(self->block, &self->staging, tile);
  xg_mask_words mask = xg_take_mask_words(self->block, &self->mask_loader, tile);
  xg_wgmma_wait(kernel, overlaps ? 1 : 0);
  release_streams(self, PRODUCTS, tile);
  xg_sums products[XG_MAX_PRODUCTS], weights[XG_MAX_FOLDS];
  for (int i = 0; i < config->product_count; i++)
    products[i] = xg_read_sums(kernel, self->products[i]);
  xg_deferred_rescale rescale = no_rescale(self);
  xg_attention_block block = *self->block;
  block.mask = mask;
  block.deferred = &rescale;
  block.staged_vectors = self->staging.staged;
  xg_weigh_tile(&block, xg_bind(block.emitter, tile, config->column_tiles), products, weights);
  if (config->kind == XG_SOFTMAX_OVER_KEYS && xg_has_dot(config)) rescale_dot(self, &rescale);
  if (overlaps) xg_wgmma_wait(kernel, 0);
  for (int i = 0; i < config->fold_count; i++)
    if (config->folds[i].streamed >= 0)
      xg_round_into_registers(kernel, self->weights[i], weights[i], config->type);
  if (overlaps) {
    XG_IF(kernel, xg_compare(kernel, XG_GT, tile, self->range.begin)) {
      release_streams(self, DOTS, xg_add_integer(kernel, tile, -1));
    }
  }
  return xg_compare(kernel, XG_LT, xg_add_integer(kernel, tile, 1), self->range.end);
}

static void start_folds(consumer *self) {
  const xg_attention_config *config = self->config;
  xg_start_reductions(self->block);
  for (int i = 0; i < config->fold_count; i++) {
    if (config->folds[i].streamed < 0) continue;
    self->weights[i] = xg_new_left_registers(self->kernel, config->warp_columns);
    self->dots[i] = xg_new_warpgroup_sums(self->kernel, config->type,
                                          xg_swizzled_width_of(config->folds[i].instruction));
  }
}

static void finish_folds(const consumer *self) {
  for (int i = 0; i < self->config->fold_count; i++)
    if (self->config->folds[i].streamed >= 0)
      self->block->dots[i] = xg_read_sums(self->kernel, self->dots[i]);
  xg_gather_reductions(self->block);
  if (self->config->kind == XG_SOFTMAX_OVER_KEYS) xg_finish_softmax(self->block);
}

// Tells ptxas that a warp agrees on it, so that descriptors are worked out in uniform registers.
static xg_value as_uniform(xg_kernel *kernel, xg_value value) {
  return xg_shuffle(kernel, XG_SHUFFLE_FROM, value, xg_s32(kernel, 0));
}

static void fold_tiles(consumer *self, xg_tile_range range, xg_value earlier_uses) {
  xg_kernel *kernel = self->kernel;
  range.begin = as_uniform(kernel, range.begin);
  range.end = as_uniform(kernel, range.end);
  self->range = range;
  self->use_of_tile_zero = xg_subtract(kernel, as_uniform(kernel, earlier_uses), range.begin);
  self->staging = xg_start_staging(self->block, range.begin);
  self->mask_loader = xg_start_mask_loads(self->block, range.begin);
  start_folds(self);
  XG_IF(kernel, is_last_consumer(self)) {
    pass_turn(self);
  }
  xg_await_full(kernel, xg_slot_at(kernel, self->shared->resident_ring, xg_s32(kernel, 0)));
  await_turn(self);
  start_products(self, range.begin);
  pass_turn(self);
  xg_wgmma_wait(kernel, 0);
  xg_variable tile = xg_declare(kernel, range.begin);
  XG_WHILE(kernel, weigh(self, xg_read(kernel, tile))) {
    xg_keep_rolled(kernel);
    xg_value last = xg_read(kernel, tile), next = xg_add_integer(kernel, last, 1);
    take_turn(self, last, next);
    xg_write(kernel, tile, next);
  }
  start_dots(self, xg_read(kernel, tile));
  // The first takes the turn that the last has passed, so that no barrier is left half full.
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, self->number, 0)) {
    await_turn(self);
  }
  xg_wgmma_wait(kernel, 0);
  release_streams(self, DOTS, xg_read(kernel, tile));
  finish_folds(self);
}

// Starting over.

// Every thread stores a copy. After a store by only one, ptxas keeps the address of shared memory,
// and so all descriptors, out of its uniform registers.
static void tell_producer(const consumer *self, bool starts_over) {
  xg_kernel *kernel = self->kernel;
  xg_store(kernel, self->shared->verdict, xg_thread_index(kernel),
           xg_integer(kernel, XG_PRED, starts_over));
  xg_mark_full(self->block->emitter,
               xg_slot_at(kernel, self->shared->verdict_ring, xg_s32(kernel, 0)));
}

// Returns whether the block has to start over.
static xg_value attempt_folds(consumer *self, xg_value is_second) {
  xg_kernel *kernel = self->kernel;
  xg_tile_range live = self->shared->range;
  xg_value uses = xg_subtract(kernel, live.end, live.begin);
  uses = xg_select(kernel, is_second, uses, xg_s32(kernel, 0));
  fold_tiles(self, xg_all_tiles_if(self->block, is_second, live), uses);
  xg_value is_unsafe = self->config->maximum
                           ? self->has_unsafe_maximum
                           : xg_emit_has_unsafe_maximum(self->block, self->shared->masking.floor);
  is_unsafe = xg_and(kernel, is_unsafe, xg_emit_skips_tiles(self->block, self->range));
  return holds_in_warp(kernel, xg_any_thread(kernel, is_unsafe));
}

// As for mma.sync, a second attempt is a second trip of a loop. The rings go on where they were.
static void fold_tiles_safely(consumer *self) {
  xg_kernel *kernel = self->kernel;
  xg_variable is_second = xg_declare(kernel, xg_integer(kernel, XG_PRED, false));
  XG_WHILE(kernel, attempt_folds(self, xg_read(kernel, is_second))) {
    xg_keep_rolled(kernel);
    tell_producer(self, true);
    xg_warp_barrier(kernel);  // Or ptxas takes the whole loop for divergent.
    xg_write(kernel, is_second, xg_integer(kernel, XG_PRED, true));
  }
  XG_IF(kernel, xg_not(kernel, xg_read(kernel, is_second))) {
    tell_producer(self, false);
  }
}

static void prepare_residents(consumer *self, xg_expression number) {
  xg_elemental *emitter = self->block->emitter;
  bool computes_any = false;
  for (int i = 0; i < self->config->product_count; i++) {
    const xg_instruction *resident = self->config->products[i].instruction->operands[0];
    xg_swizzled_tile tile = self->shared->residents[i];
    tile.columns = xg_padded_width_of(resident);
    self->residents[i] = xg_swizzled_rows(emitter, tile, XG_WARPGROUP_ROWS, number);
    self->products[i] =
        xg_new_warpgroup_sums(self->kernel, self->config->type, self->config->warp_columns);
    if (!self->shared->config->is_computed[i]) continue;
    xg_matrix source =
        xg_attention_matrix(emitter->algebra->arena, self->config, resident, self->block->batch);
    xg_fill_swizzled_tile(emitter, tile, &source, self->block->first_row);
    computes_any = true;
  }
  if (!computes_any) return;
  xg_fence_async_proxy(self->kernel);
  xg_barrier(self->kernel);
}

void xg_consume_attention(xg_elemental *emitter, void *state, xg_expression number) {
  xg_kernel *kernel = emitter->kernel;
  xg_warpgroup_block *shared = state;
  xg_attention_block *block = &shared->block;
  consumer self = {shared, block, block->config, kernel,
                   .number = xg_materialize(emitter, number, 0, XG_S32)};
  xg_locate_warp(block);
  block->proved_row = xg_scale_add(emitter->algebra, number, XG_WARPGROUP_ROWS, block->first_row);
  block->proved_rows = XG_WARPGROUP_ROWS;
  xg_preload_vectors(block, NULL);
  if (self.config->maximum && shared->config->consumers_judge_maxima)
    self.has_unsafe_maximum = xg_inspect_maxima(block, shared->masking.floor);
  prepare_residents(&self, number);
  if (xg_may_start_over(shared)) {
    fold_tiles_safely(&self);
  } else {
    fold_tiles(&self, shared->range, xg_s32(kernel, 0));
    xg_barrier(kernel);
  }
  // Past a barrier every copy has landed and been read, so only the mbarriers need their memory.
  xg_reuse_shared_memory(kernel);
  xg_shared_array(kernel, XG_U8, XG_SWIZZLE_PERIOD);
  xg_write_folds(block);
}
