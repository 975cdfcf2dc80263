// Takes vectors along the columns through shared memory. Each warp has a copy of its own, so that
// no warp waits for another, and the elemental emitter loads them, so they may lie in any order.
#include "gpu/kernels/attention/warpgroups.h"

static int lanes_of(const xg_attention_config *config) {
  return config->warp_columns / XG_WARP_SIZE;
}

int64_t xg_staged_vector_bytes(const xg_attention_config *config) {
  int64_t bytes = 0;
  for (int i = 0; i < config->along_columns.count; i++)
    bytes += xg_type_bytes(config->along_columns.items[i]->shape->type);
  return bytes * config->row_warps * config->warp_columns;
}

static xg_expression columns_of_thread(const xg_attention_block *block) {
  xg_elemental *emitter = block->emitter;
  return xg_lanes_of(emitter, xg_modulo(emitter->algebra, emitter->thread, XG_WARP_SIZE),
                     lanes_of(block->config), block->config->warp_columns);
}

// Past the last column it repeats that one.
static xg_lanes load_vector(const xg_attention_block *block, int vector, xg_value column_tile) {
  xg_algebra *algebra = block->emitter->algebra;
  const xg_attention_config *config = block->config;
  xg_expression columns =
      xg_scale_add(algebra, xg_bind(block->emitter, column_tile, config->column_tiles),
                   config->warp_columns, xg_resolve(algebra, columns_of_thread(block)));
  xg_index index = xg_index_of_score(algebra, block->batch, xg_number(algebra, 0),
                                     xg_clamp_lanes(algebra, columns, config->columns));
  return xg_side_value_at(block, config->along_columns.items[vector], index);
}

xg_vector_staging xg_start_staging(const xg_attention_block *block, xg_value column_tile) {
  xg_kernel *kernel = block->emitter->kernel;
  xg_algebra *algebra = block->emitter->algebra;
  const xg_attention_config *config = block->config;
  xg_expression warp = xg_quotient(algebra, block->emitter->thread, XG_WARP_SIZE);
  xg_expression first = xg_affine(algebra, warp, config->warp_columns, 0);
  xg_vector_staging staging = {0};
  for (int i = 0; i < config->along_columns.count; i++) {
    xg_pointer all = xg_shared_array(kernel, config->along_columns.items[i]->shape->type,
                                     (int64_t)config->row_warps * config->warp_columns);
    staging.staged[i] = xg_advance(kernel, all, xg_materialize(block->emitter, first, 0, XG_S32));
    staging.loaded[i] = XG_NEW_ARRAY(algebra->arena, xg_variable, lanes_of(config));
    xg_lanes values = load_vector(block, i, column_tile);
    for (int lane = 0; lane < lanes_of(config); lane++)
      staging.loaded[i][lane] = xg_declare(kernel, xg_lane(values, lane));
  }
  return staging;
}

void xg_stage_vectors(const xg_attention_block *block, const xg_vector_staging *staging,
                      xg_value column_tile) {
  xg_elemental *emitter = block->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_attention_config *config = block->config;
  if (config->along_columns.count == 0) return;
  xg_value next =
      xg_minimum_integer(kernel, xg_add_integer(kernel, column_tile, 1), config->column_tiles - 1);
  xg_warp_barrier(kernel);
  for (int i = 0; i < config->along_columns.count; i++) {
    xg_value *values = NULL;
    xg_lanes loaded = xg_new_lanes(emitter, lanes_of(config), &values);
    for (int lane = 0; lane < loaded.count; lane++)
      values[lane] = xg_read(kernel, staging->loaded[i][lane]);
    xg_store_lanes(emitter, staging->staged[i], columns_of_thread(block), loaded);
    loaded = load_vector(block, i, next);
    for (int lane = 0; lane < lanes_of(config); lane++)
      xg_write(kernel, staging->loaded[i][lane], xg_lane(loaded, lane));
  }
  xg_warp_barrier(kernel);
}
