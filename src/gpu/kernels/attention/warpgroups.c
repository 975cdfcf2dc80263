// Attention on wgmma and TMA, after FlashAttention 3. One thread copies the residents, and then
// feeds the streamed matrices through their rings; consumers.c has the warpgroups that use them.
#include "gpu/kernels/attention/warpgroups.h"

#include "gpu/kernels/analysis/family.h"

static void make_rings(xg_warpgroup_block *self) {
  xg_kernel *kernel = self->block.emitter->kernel;
  const xg_attention_config *config = &self->config->base;
  self->resident_ring = xg_new_ring(kernel, 1, 1, config->row_warps);
  for (int i = 0; i < config->streamed_count; i++)
    self->rings[i] = xg_new_ring(kernel, self->config->stages, 1, config->row_warps);
  if (self->config->consumers_judge_maxima) {
    self->verdict_ring = xg_new_ring(kernel, 1, config->row_warps, 1);
    self->verdict = xg_shared_array(kernel, XG_PRED, (int64_t)config->row_warps * XG_WARP_SIZE);
  }
  xg_publish_rings(kernel);
}

static void make_tiles(xg_warpgroup_block *self) {
  xg_kernel *kernel = self->block.emitter->kernel;
  const xg_attention_config *config = &self->config->base;
  for (int i = 0; i < config->product_count; i++)
    self->residents[i] =
        xg_new_swizzled_tile(kernel, config->type, xg_tile_rows(config),
                             xg_swizzled_width_of(config->products[i].instruction->operands[0]),
                             self->config->residents[i].is_column_major, 1);
  for (int i = 0; i < config->streamed_count; i++)
    self->streams[i] = xg_new_swizzled_tile(
        kernel, config->type, xg_tile_columns(config), xg_swizzled_width_of(config->streamed[i]),
        self->config->streams[i].is_column_major, self->config->stages);
}

static xg_corner corner_at(const xg_attention_block *block, xg_expression row) {
  return (xg_corner){block->batch, row, xg_number(block->emitter->algebra, 0)};
}

static void copy_residents(const xg_warpgroup_block *self) {
  xg_elemental *emitter = self->block.emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_warpgroup_attention_config *config = self->config;
  int64_t bytes = 0;
  for (int i = 0; i < config->base.product_count; i++)
    if (!config->is_computed[i]) bytes += self->residents[i].stage_bytes;
  xg_value full =
      xg_begin_copies(kernel, xg_slot_at(kernel, self->resident_ring, xg_s32(kernel, 0)), bytes);
  for (int i = 0; i < config->base.product_count; i++)
    if (!config->is_computed[i])
      xg_copy_tile(emitter, self->residents[i], &config->residents[i],
                   corner_at(&self->block, self->block.first_row), full);
}

static void copy_streams(const xg_warpgroup_block *self, xg_tile_range range,
                         const xg_cursor *cursors) {
  xg_elemental *emitter = self->block.emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_attention_config *config = &self->config->base;
  XG_FOR(kernel, tile, range.begin, range.end, 1) {
    xg_keep_rolled(kernel);
    xg_expression first = xg_affine(emitter->algebra, xg_bind(emitter, tile, config->column_tiles),
                                    xg_tile_columns(config), 0);
    for (int i = 0; i < config->streamed_count; i++) {
      xg_ring_slot slot = xg_take_slot(kernel, cursors[i]);
      xg_value full = xg_begin_copies(kernel, slot, self->streams[i].stage_bytes);
      xg_copy_tile(emitter, xg_swizzled_stage(kernel, self->streams[i], slot),
                   &self->config->streams[i], corner_at(&self->block, first), full);
    }
  }
}

static void produce(xg_elemental *emitter, void *state) {
  xg_kernel *kernel = emitter->kernel;
  const xg_warpgroup_block *self = state;
  xg_cursor cursors[XG_MAX_STREAMED];
  for (int i = 0; i < self->config->base.streamed_count; i++)
    cursors[i] = xg_new_cursor(kernel, self->rings[i]);
  copy_streams(self, self->range, cursors);
  if (!xg_may_start_over(self)) return;
  XG_IF(kernel, xg_emit_skips_tiles(&self->block, self->range)) {
    xg_value zero = xg_s32(kernel, 0);
    xg_await_full(kernel, xg_slot_at(kernel, self->verdict_ring, zero));
    XG_IF(kernel, xg_load(kernel, self->verdict, zero)) {
      copy_streams(self, (xg_tile_range){zero, xg_s32(kernel, self->config->base.column_tiles)},
                   cursors);
    }
  }
}

// A block whose tiles are all masked takes one nevertheless, which adds nothing.
static xg_tile_range find_range(xg_warpgroup_block *self) {
  xg_attention_block *block = &self->block;
  xg_kernel *kernel = block->emitter->kernel;
  xg_tile_range range = xg_find_live_tiles(block, &self->masking);
  range.end = xg_maximum_integer(kernel, range.end, 1);
  if (!block->config->maximum || self->config->consumers_judge_maxima) return range;
  return xg_all_tiles_if(block, xg_inspect_maxima(block, self->masking.floor), range);
}

static void emit(xg_elemental *emitter, const xg_section *section) {
  const xg_warpgroup_attention_config *config = section->config;
  xg_warpgroup_block self = {{.emitter = emitter, .config = &config->base}, .config = config};
  xg_locate_block(&self.block);
  make_rings(&self);
  make_tiles(&self);
  XG_IF(emitter->kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    copy_residents(&self);
  }
  self.range = find_range(&self);
  xg_run_roles(emitter, config->roles,
               &(xg_role_code){produce, xg_consume_attention, .state = &self});
}

static void print(xg_text *text, const xg_section *section) {
  const xg_warpgroup_attention_config *config = section->config;
  xg_print_attention(text, section);
  xg_text_printf(text, ",\"stages\":%d,\"overlaps\":%s", config->stages,
                 config->overlaps ? "true" : "false");
}

const xg_family xg_warpgroup_attention_family = {.name = "warpgroup_attention",
                                                 .owns = xg_is_attention_hero,
                                                 .configure = xg_configure_warpgroup_attention,
                                                 .emit = emit,
                                                 .print = print,
                                                 .stands_alone = true,
                                                 .is_architecture_specific = true};
