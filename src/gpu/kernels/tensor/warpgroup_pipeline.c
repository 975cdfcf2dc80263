// The pipeline's form for Hopper. The producer runs ahead by a ring of stages, into the next tile
// too. A consumer releases a stage when it has issued the next one's products and its own are done.
//
// In a persistent block the results go through a second ring, of one stage, to the warpgroups of
// the epilogue, while the consumers start on the next tile.
#include "gpu/kernels/tensor/internal.h"

// Of XG_WARPGROUP_ROWS each, in one consumer. If the right operand passes through registers, the
// product is transposed, and these are the tile's columns.
enum { MOST_ROW_BLOCKS = 2 };

typedef struct {
  const xg_pipeline_code *code;
  const xg_tiling *tiling;
  xg_ring operand_ring, result_ring;
  xg_swizzled_tile tiles[2];
  xg_tile results;

  // Of the role that is being emitted.
  xg_cursor operand_cursor, result_cursor;
  xg_expression consumer;
  xg_registers sums[MOST_ROW_BLOCKS], fragments[MOST_ROW_BLOCKS];
  xg_accumulators folds;
  xg_prefetch_state prefetches;
} block;

xg_roles xg_roles_of(const xg_tiling *tiling) {
  return (xg_roles){tiling->rows / tiling->warp_rows * (tiling->columns / tiling->warp_columns),
                    .epilogue_groups = tiling->epilogue_groups};
}

static bool is_transposed(const block *self) { return self->tiling->extent.staged_right_bytes; }

static int row_blocks(const block *self) {
  return (is_transposed(self) ? self->tiling->warp_columns : self->tiling->warp_rows) /
         XG_WARPGROUP_ROWS;
}

typedef void tile_task(xg_elemental *emitter, block *self, const xg_work *work);

static void run_task(xg_elemental *emitter, block *self, tile_task *task, xg_value number) {
  xg_work work = xg_locate_work(emitter, self->code, number);
  XG_IF(emitter->kernel, work.is_needed) {
    task(emitter, self, &work);
  }
}

static void for_each_tile(xg_elemental *emitter, block *self, tile_task *task) {
  xg_kernel *kernel = emitter->kernel;
  if (self->tiling->epilogue_groups == 0) {
    run_task(emitter, self, task, emitter->block);
    return;
  }
  XG_FOR(kernel, tile, emitter->block, xg_s32(kernel, self->tiling->tiles), self->tiling->blocks) {
    xg_keep_rolled(kernel);
    run_task(emitter, self, task, tile);
  }
}

static void copy_steps(xg_elemental *emitter, const block *self, const xg_work *work, int rights) {
  xg_kernel *kernel = emitter->kernel;
  const xg_swizzled_tile *tiles = self->tiles;
  xg_step_range steps = xg_steps_of(emitter, work);
  XG_FOR(kernel, number, steps.begin, steps.end, 1) {
    xg_keep_rolled(kernel);
    xg_expression step = xg_bind(emitter, number, self->tiling->steps);
    xg_ring_slot slot = xg_take_slot(kernel, self->operand_cursor);
    xg_value full =
        xg_begin_copies(kernel, slot, tiles[0].stage_bytes + (rights ? tiles[1].stage_bytes : 0));
    self->code->copy(emitter, work, step, XG_LEFT_OPERAND,
                     xg_swizzled_stage(kernel, tiles[XG_LEFT_OPERAND], slot), full);
    xg_swizzled_tile all = xg_swizzled_stage(kernel, tiles[XG_RIGHT_OPERAND], slot);
    for (int i = 0; i < rights; i++) {
      xg_swizzled_tile right = xg_swizzled_rows(emitter, all, xg_columns_per_right(self->tiling),
                                                xg_number(emitter->algebra, i));
      self->code->copy(emitter, work, step, XG_RIGHT_OPERAND + i, right, full);
    }
  }
}

static void copy_operands(xg_elemental *emitter, block *self, const xg_work *work) {
  const xg_tiling *tiling = self->tiling;
  if (!tiling->keeps_right_tiles) {
    copy_steps(emitter, self, work, tiling->extent.rights);
    return;
  }
  int64_t first_round = tiling->blocks * (tiling->stages / tiling->steps);
  XG_IF(emitter->kernel, xg_emit_is_within(emitter, work->tile, first_round).values[0]) {
    copy_steps(emitter, self, work, tiling->extent.rights);
    xg_else(emitter->kernel);
    copy_steps(emitter, self, work, 0);
  }
}

static void produce(xg_elemental *emitter, void *state) {
  block *self = state;
  self->operand_cursor = xg_new_cursor(emitter->kernel, self->operand_ring);
  for_each_tile(emitter, self, copy_operands);
}

// Transposed, each of a consumer's blocks belongs to one right operand, whichever the consumer is.
static xg_expression row_block_of(xg_elemental *emitter, const block *self, int number) {
  if (is_transposed(self))
    return xg_affine(emitter->algebra, self->consumer, 1,
                     (int64_t)number * xg_roles_of(self->tiling).consumers);
  return xg_affine(emitter->algebra, self->consumer, row_blocks(self), number);
}

// TMA stops only at the end of a matrix, so a ragged depth's last step brings the next group's too.
static void clear_past_depth(xg_kernel *kernel, const block *self, const xg_work *work,
                             xg_value step, xg_ring_slot slot) {
  xg_value own =
      xg_subtract(kernel, work->depth, xg_multiply_integer(kernel, step, self->tiling->depth));
  XG_IF(kernel, xg_compare_integer(kernel, XG_LT, own, self->tiling->depth)) {
    for (int i = 0; i < XG_LENGTH(self->tiles); i++) {
      assert(self->tiles[i].is_column_major);
      xg_clear_swizzled_lines(kernel, xg_swizzled_stage(kernel, self->tiles[i], slot), own);
    }
    xg_fence_async_proxy(kernel);
    xg_barrier(kernel);
  }
}

static void issue_step(xg_elemental *emitter, const block *self, xg_ring_slot slot,
                       xg_value accumulates) {
  xg_kernel *kernel = emitter->kernel;
  xg_swizzled_tile left = xg_swizzled_stage(kernel, self->tiles[XG_LEFT_OPERAND], slot);
  xg_swizzled_tile right = xg_swizzled_stage(kernel, self->tiles[XG_RIGHT_OPERAND], slot);
  left.columns = right.columns = self->tiling->depth - self->tiling->extent.zeros_in_step;
  xg_wgmma_fence(kernel);
  for (int i = 0; i < row_blocks(self); i++)
    xg_start_product(
        kernel, self->sums[i],
        xg_swizzled_rows(emitter, left, XG_WARPGROUP_ROWS, row_block_of(emitter, self, i)), right,
        accumulates);
  xg_wgmma_commit(kernel);
}

static void load_fragments(xg_elemental *emitter, const block *self, const xg_work *work,
                           xg_value step, xg_ring_slot slot) {
  xg_kernel *kernel = emitter->kernel;
  xg_register_block source = {self->code, work,
                              xg_swizzled_stage(kernel, self->tiles[XG_RIGHT_OPERAND], slot),
                              .step = xg_bind(emitter, step, self->tiling->steps)};
  for (int i = 0; i < row_blocks(self); i++) {
    source.number = row_block_of(emitter, self, i);
    source.operand = XG_RIGHT_OPERAND + i * self->tiling->extent.rights / row_blocks(self);
    xg_load_register_block(emitter, &source, self->fragments[i]);
  }
}

// No product is in flight while fragments are made: ptxas 13.0 would make them in the registers
// that it still reads, even if the PTX copies them there only after the wait. One consumer's
// products hide behind the other's fragments instead.
static void run_transposed_steps(xg_elemental *emitter, const block *self, const xg_work *work,
                                 xg_step_range steps) {
  xg_kernel *kernel = emitter->kernel;
  XG_FOR(kernel, step, steps.begin, steps.end, 1) {
    xg_keep_rolled(kernel);
    xg_ring_slot slot = xg_take_slot(kernel, self->operand_cursor);
    xg_await_full(kernel, slot);
    load_fragments(emitter, self, work, step, slot);
    xg_swizzled_tile left = xg_swizzled_stage(kernel, self->tiles[XG_LEFT_OPERAND], slot);
    xg_value done = xg_subtract(kernel, step, steps.begin);
    xg_wgmma_fence(kernel);
    for (int i = 0; i < row_blocks(self); i++)
      xg_start_chained_product(kernel, self->sums[i], self->fragments[i], left, done);
    xg_wgmma_commit(kernel);
    xg_wgmma_wait(kernel, 0);
    xg_release_slot(emitter, slot);
  }
}

static void run_steps(xg_elemental *emitter, const block *self, const xg_work *work,
                      xg_step_range steps) {
  xg_kernel *kernel = emitter->kernel;
  xg_variable previous = xg_declare(kernel, xg_s32(kernel, 0));
  XG_FOR(kernel, step, steps.begin, steps.end, 1) {
    xg_keep_rolled(kernel);
    xg_ring_slot slot = xg_take_slot(kernel, self->operand_cursor);
    xg_value done = xg_subtract(kernel, step, steps.begin);
    xg_await_full(kernel, slot);
    if (self->tiling->extent.has_ragged_depth) clear_past_depth(kernel, self, work, step, slot);
    issue_step(emitter, self, slot, done);
    xg_wgmma_wait(kernel, 1);
    XG_IF(kernel, xg_compare_integer(kernel, XG_NE, done, 0)) {
      xg_release_slot(emitter, (xg_ring_slot){slot.ring, .stage = xg_read(kernel, previous)});
    }
    xg_write(kernel, previous, slot.stage);
  }
  xg_wgmma_wait(kernel, 0);
  xg_release_slot(emitter, (xg_ring_slot){self->operand_ring, .stage = xg_read(kernel, previous)});
}

// ptxas serializes the products if the sums may be cleared on the way to them.
static void multiply(xg_elemental *emitter, const block *self, const xg_work *work) {
  xg_kernel *kernel = emitter->kernel;
  xg_step_range steps = xg_steps_of(emitter, work);
  int64_t constant = 0;
  XG_IF(kernel, xg_is_constant_integer(work->steps, &constant)
                    ? xg_integer(kernel, XG_PRED, constant > 0)
                    : xg_compare(kernel, XG_LT, steps.begin, steps.end)) {
    (is_transposed(self) ? run_transposed_steps : run_steps)(emitter, self, work, steps);
    xg_else(kernel);
    for (int i = 0; i < row_blocks(self); i++) xg_clear_warpgroup_sums(kernel, self->sums[i]);
  }
}

static void store_row_block(xg_elemental *emitter, const block *self, int number, xg_sums sums) {
  xg_algebra *algebra = emitter->algebra;
  if (is_transposed(self)) {
    xg_store_transposed_sums(emitter, sums, self->results, row_block_of(emitter, self, number));
    return;
  }
  xg_expression warp =
      xg_scale_add(algebra, row_block_of(emitter, self, number), XG_WARPGROUP_WARPS,
                   xg_thread_digit(emitter, XG_WARP_SIZE, XG_WARPGROUP_WARPS));
  xg_store_sums(emitter, sums, self->results, xg_affine(algebra, warp, XG_FRAGMENT_ROWS, 0),
                xg_number(algebra, 0));
}

static void store_sums(xg_elemental *emitter, const block *self) {
  for (int i = 0; i < row_blocks(self); i++)
    store_row_block(emitter, self, i, xg_read_sums(emitter->kernel, self->sums[i]));
}

static void multiply_and_hand_on(xg_elemental *emitter, block *self, const xg_work *work) {
  xg_kernel *kernel = emitter->kernel;
  multiply(emitter, self, work);
  xg_ring_slot slot = xg_take_slot(kernel, self->result_cursor);
  xg_await_empty(kernel, slot);
  store_sums(emitter, self);
  xg_mark_full(emitter, slot);
}

// For a team that has seen the block's last products end. Every copy has then landed and been read.
static void reuse_tiles(xg_kernel *kernel, const block *self) {
  xg_barrier(kernel);
  xg_reuse_shared_memory(kernel);
  xg_shared_array(kernel, XG_U8, self->tiles[0].pointer.displacement);
}

static void multiply_and_finish(xg_elemental *emitter, block *self, const xg_work *work) {
  xg_kernel *kernel = emitter->kernel;
  const xg_pipeline_config *config = emitter->section->config;
  multiply(emitter, self, work);
  reuse_tiles(kernel, self);
  if (self->tiling->slice_rows) {
    self->results = xg_slot_as_tile(emitter, work);
    store_sums(emitter, self);
    xg_finish_slice(emitter, self->code, work);
    return;
  }
  xg_sums sums[MOST_ROW_BLOCKS];
  XG_VECTOR(xg_variable) all = {0};
  for (int i = 0; i < row_blocks(self); i++) {
    sums[i] = xg_read_sums(kernel, self->sums[i]);
    for (int j = 0; j < self->sums[i].count; j++)
      XG_PUSH(xg_kernel_arena(kernel), &all, sums[i].slots[j]);
  }
  xg_add_split_sums(emitter, &config->split, work->tile, work->split, all.items);
  self->results = xg_new_results(emitter);
  for (int i = 0; i < row_blocks(self); i++) store_row_block(emitter, self, i, sums[i]);
  xg_finish_only_tile(emitter, self->code, work, self->results);
}

static void consume(xg_elemental *emitter, void *state, xg_expression consumer) {
  xg_kernel *kernel = emitter->kernel;
  block *self = state;
  self->consumer = consumer;
  self->operand_cursor = xg_new_cursor(kernel, self->operand_ring);
  self->result_cursor = xg_new_cursor(kernel, self->result_ring);
  const xg_tiling *tiling = self->tiling;
  for (int i = 0; i < row_blocks(self); i++) {
    self->sums[i] = xg_new_warpgroup_sums(kernel, tiling->extent.type,
                                          is_transposed(self) ? tiling->rows : tiling->columns);
    if (is_transposed(self))
      self->fragments[i] = xg_declare_registers(kernel, XG_U32, xg_count_register_words(tiling));
  }
  for_each_tile(emitter, self,
                self->tiling->epilogue_groups ? multiply_and_hand_on : multiply_and_finish);
}

// After the block's last tile, it is not needed.
static xg_work locate_next(xg_elemental *emitter, const block *self, const xg_work *work) {
  xg_kernel *kernel = emitter->kernel;
  int64_t tiles = self->tiling->tiles;
  xg_value number = xg_materialize(
      emitter, xg_affine(emitter->algebra, work->tile, 1, self->tiling->blocks), 0, XG_S32);
  xg_work next = xg_locate_work(emitter, self->code, xg_minimum_integer(kernel, number, tiles - 1));
  next.is_needed = xg_and(kernel, next.is_needed, xg_compare_integer(kernel, XG_LT, number, tiles));
  return next;
}

static bool keeps_to_one_column(const xg_section *section) {
  const xg_pipeline_config *config = section->config;
  return xg_keeps_columns(&config->consumers) ||
         config->tiling.extent.parts / config->parts_per_group * config->tiling.column_tiles == 1;
}

static void finish_tile(xg_elemental *emitter, block *self, const xg_work *work) {
  xg_ring_slot slot = xg_take_slot(emitter->kernel, self->result_cursor);
  xg_work next = self->tiling->prefetched_passes ? locate_next(emitter, self, work) : *work;
  xg_staged_results staged = {self->code, work, self->results, self->prefetches, &slot, &next};
  if (!keeps_to_one_column(emitter->section))
    xg_hold_feature_values(emitter, self->code, work, self->results);
  xg_drain_results(emitter, &staged, self->folds);
}

static void finish(xg_elemental *emitter, void *state) {
  block *self = state;
  self->result_cursor = xg_new_cursor(emitter->kernel, self->result_ring);
  self->folds = xg_start_block_folds(emitter);
  self->prefetches = xg_new_prefetch_state(emitter->kernel);
  xg_work first = xg_locate_work(emitter, self->code, emitter->block);
  if (keeps_to_one_column(emitter->section))
    xg_hold_feature_values(emitter, self->code, &first, self->results);
  for_each_tile(emitter, self, finish_tile);
  xg_release_feature_values(emitter);
  if (self->folds.count == 0) return;
  reuse_tiles(emitter->kernel, self);
  xg_finish_block_folds(emitter, &first, self->folds);
}

void xg_run_warpgroups(xg_elemental *emitter, const xg_pipeline_code *code) {
  xg_kernel *kernel = emitter->kernel;
  const xg_pipeline_config *config = emitter->section->config;
  const xg_tiling *tiling = &config->tiling;
  xg_roles roles = xg_roles_of(tiling);
  int consumer_warps = roles.consumers * XG_WARPGROUP_WARPS;
  block self = {code, tiling,
                .operand_ring = xg_new_ring(kernel, tiling->stages, 1, consumer_warps)};
  if (roles.epilogue_groups)
    self.result_ring =
        xg_new_ring(kernel, 1, consumer_warps, roles.epilogue_groups * XG_WARPGROUP_WARPS);
  xg_publish_rings(kernel);
  for (int i = 0; i < 2; i++)
    self.tiles[i] =
        xg_new_swizzled_tile(kernel, config->types[i], i ? tiling->columns : tiling->rows,
                             tiling->depth, config->is_column_major[i], tiling->stages);
  if (roles.epilogue_groups) self.results = xg_new_results(emitter);
  xg_run_roles(emitter, roles, &(xg_role_code){produce, consume, finish, &self});
}
