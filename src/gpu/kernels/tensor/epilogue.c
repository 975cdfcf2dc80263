// Takes a tile of results from shared memory to their consumers, in passes of one vector for each
// thread.
//
// Beside warpgroups the epilogue has few warps, and no other block hides their waits. So each
// thread asks for its own vectors of the streamed inputs some passes ahead, by cp.async into slots
// that only it uses. In a persistent block, the last passes of a tile ask for the next one's first.
#include "gpu/kernels/elemental/regions.h"
#include "gpu/kernels/tensor/internal.h"

static const xg_pipeline_config *config_of(const xg_elemental *emitter) {
  return emitter->section->config;
}

// What one thread reads of an input in one pass, or zero if it is not prefetched.
static int prefetched_vector_bytes(const xg_consumers *consumers, const xg_tiling *tiling,
                                   const xg_node *input) {
  int bytes = xg_drained_lanes(&tiling->extent) * xg_type_bytes(input->instruction->shape->type);
  return xg_stores_features_last(consumers) && bytes >= XG_LEAST_COPY_BYTES ? bytes : 0;
}

int64_t xg_prefetched_bytes(const xg_consumers *consumers, const xg_tiling *tiling) {
  int64_t bytes = 0;
  for (int i = 0; i < consumers->streamed.count; i++)
    bytes += prefetched_vector_bytes(consumers, tiling, consumers->streamed.items[i]);
  return bytes * tiling->epilogue_threads;
}

xg_tile xg_new_results(xg_elemental *emitter) {
  const xg_pipeline_config *config = config_of(emitter);
  const xg_tiling *tiling = &config->tiling;
  if (tiling->extent.staged_right_bytes)  // Transposed sums collide least with an operand's pitch.
    return xg_new_tile(emitter->kernel, tiling->extent.result_type, tiling->rows, tiling->columns,
                       false, 1);
  return xg_new_result_tile(emitter->kernel, tiling->extent.result_type, tiling->rows,
                            tiling->columns, config->drains_columns);
}

// An input's slots, as [pass][piece][thread], where a piece has up to 16 bytes.
typedef struct {
  const xg_instruction *array;
  xg_pointer slots;
  int piece_lanes;
} stream;

typedef struct {
  const xg_staged_results *staged;
  const xg_pipeline_config *config;
  xg_tile tile;  // The first hero's part.
  xg_sweep walk;
  int lanes;
  XG_VECTOR(stream) streams;
} drain;

static void open_streams(xg_elemental *emitter, drain *self) {
  const xg_consumers *consumers = &self->config->consumers;
  const xg_tiling *tiling = &self->config->tiling;
  for (int i = 0; i < consumers->streamed.count && tiling->prefetched_passes > 0; i++) {
    const xg_node *input = consumers->streamed.items[i];
    if (!prefetched_vector_bytes(consumers, tiling, input)) continue;
    xg_type type = input->instruction->shape->type;
    int64_t count = (int64_t)tiling->prefetched_passes * tiling->epilogue_threads * self->lanes;
    XG_PUSH(emitter->algebra->arena, &self->streams,
            (stream){input->instruction, xg_shared_array(emitter->kernel, type, count),
                     (int)xg_min(self->lanes, xg_chunk_elements(type))});
  }
}

static xg_pointer slot_of(xg_elemental *emitter, const drain *self, const stream *input,
                          xg_expression slot, int first_lane) {
  xg_algebra *algebra = emitter->algebra;
  const xg_tiling *tiling = &self->config->tiling;
  xg_expression lanes = xg_affine(algebra, slot, self->lanes, first_lane);
  xg_expression offset = xg_scale_add(algebra, lanes, tiling->epilogue_threads,
                                      xg_affine(algebra, emitter->thread, input->piece_lanes, 0));
  return xg_advance(emitter->kernel, input->slots, xg_materialize(emitter, offset, 0, XG_S32));
}

static xg_drained_vector vector_of(xg_elemental *emitter, const drain *self, const xg_work *work,
                                   xg_expression pass) {
  const xg_product_extent *extent = &self->config->tiling.extent;
  xg_drain bounds = {work->first_row, work->first_column, .rows = extent->rows,
                     .columns = extent->columns};
  return xg_vector_of_pass(emitter, self->tile, &bounds, &self->walk, pass);
}

static void start_copies(xg_elemental *emitter, const drain *self, xg_expression slot,
                         xg_expression offset) {
  xg_kernel *kernel = emitter->kernel;
  xg_value first = xg_materialize(emitter, offset, 0, xg_index_type(offset->high));
  for (int i = 0; i < self->streams.count; i++) {
    const stream *input = &self->streams.items[i];
    xg_pointer from = xg_advance(kernel, xg_buffer_of(emitter, input->array), first);
    for (int lane = 0; lane < self->lanes; lane += input->piece_lanes) {
      xg_pointer into = slot_of(emitter, self, input, slot, lane);
      xg_start_copy(kernel, into, xg_advance(kernel, from, xg_s32(kernel, lane)),
                    input->piece_lanes);
    }
  }
}

// Does nothing for a pass that the tile lacks.
static void prefetch(xg_elemental *emitter, const drain *self, const xg_work *work,
                     xg_expression pass, xg_expression slot) {
  xg_algebra *algebra = emitter->algebra;
  const xg_consumers *consumers = &self->config->consumers;
  if (pass->low >= self->walk.passes) return;
  xg_drained_vector at = vector_of(emitter, self, work, pass);
  XG_IF(emitter->kernel, xg_and(emitter->kernel, at.is_inside, work->is_needed)) {
    xg_padded_index index = self->staged->code->result_index(algebra, work, at.row, at.column);
    XG_IF(emitter->kernel, xg_emit_exists(emitter, &consumers->shape, index).values[0]) {
      xg_index inside = xg_checked_result(algebra, consumers, index.index);
      start_copies(emitter, self, slot, xg_result_offset(algebra, consumers, inside));
    }
  }
}

xg_prefetch_state xg_new_prefetch_state(xg_kernel *kernel) {
  xg_prefetch_state state = {.slot = xg_declare(kernel, xg_s32(kernel, 0))};
  state.has_prefetched = xg_declare(kernel, xg_integer(kernel, XG_PRED, false));
  return state;
}

// Every pass has a group of copies, if only an empty one, so that a fixed number are pending.
static void prefetch_first_passes(xg_elemental *emitter, const drain *self) {
  xg_kernel *kernel = emitter->kernel;
  const xg_staged_results *staged = self->staged;
  int lead = self->config->tiling.prefetched_passes;
  XG_IF(kernel, xg_not(kernel, xg_read(kernel, staged->prefetches.has_prefetched))) {
    xg_write(kernel, staged->prefetches.slot, xg_s32(kernel, 0));
    XG_FOR(kernel, number, xg_s32(kernel, 0), xg_s32(kernel, lead), 1) {
      xg_keep_rolled(kernel);
      xg_expression pass = xg_bind(emitter, number, lead);
      prefetch(emitter, self, staged->work, pass, pass);
      xg_commit_fills(kernel);
    }
  }
  if (staged->next) xg_write(kernel, staged->prefetches.has_prefetched, staged->next->is_needed);
}

// Waits for the copies of the pass, and returns where they are.
static xg_expression await_slot(xg_elemental *emitter, const drain *self, xg_expression pass) {
  xg_kernel *kernel = emitter->kernel;
  int lead = self->config->tiling.prefetched_passes;
  xg_await_fills(kernel, lead - 1);
  if (self->walk.passes % lead == 0) return xg_modulo(emitter->algebra, pass, lead);
  xg_value slot = xg_read(kernel, self->staged->prefetches.slot);
  xg_value next = xg_add_integer(kernel, slot, 1);
  xg_value wraps = xg_compare_integer(kernel, XG_EQ, next, lead);
  xg_write(kernel, self->staged->prefetches.slot,
           xg_select(kernel, wraps, xg_s32(kernel, 0), next));
  return xg_bind(emitter, slot, lead);
}

static void refill_slot(xg_elemental *emitter, const drain *self, xg_expression pass,
                        xg_expression slot) {
  xg_algebra *algebra = emitter->algebra;
  xg_expression ahead = xg_affine(algebra, pass, 1, self->config->tiling.prefetched_passes);
  prefetch(emitter, self, self->staged->work, ahead, slot);
  if (self->staged->next)
    prefetch(emitter, self, self->staged->next, xg_affine(algebra, ahead, 1, -self->walk.passes),
             slot);
  xg_commit_fills(emitter->kernel);
}

static void provide_streams(xg_elemental *emitter, const drain *self, xg_expression slot) {
  xg_kernel *kernel = emitter->kernel;
  for (int i = 0; i < self->streams.count; i++) {
    const stream *input = &self->streams.items[i];
    xg_value *values = NULL;
    xg_lanes lanes = xg_new_lanes(emitter, self->lanes, &values);
    for (int lane = 0; lane < self->lanes; lane += input->piece_lanes)
      xg_load_vector(kernel, slot_of(emitter, self, input, slot, lane), xg_s32(kernel, 0),
                     input->piece_lanes, &values[lane]);
    xg_provide(emitter, input->array, 0, lanes);
  }
}

static void consume_pass(xg_elemental *emitter, const drain *self, xg_expression pass,
                         xg_expression slot, xg_accumulators folds) {
  xg_algebra *algebra = emitter->algebra;
  const xg_consumers *consumers = &self->config->consumers;
  const xg_work *work = self->staged->work;
  xg_drained_vector at = vector_of(emitter, self, work, pass);
  XG_IF(emitter->kernel, at.is_inside) {
    xg_lanes results[XG_MOST_HEROES];
    for (int i = 0; i < consumers->hero_count; i++) {
      xg_expression start = xg_tile_offset(algebra, self->tile, xg_number(algebra, 0),
                                           xg_number(algebra, (int64_t)i * self->tile.columns));
      results[i] =
          xg_load_lanes(emitter, self->tile.pointer, xg_scale_add(algebra, at.slots, 1, start));
    }
    provide_streams(emitter, self, slot);
    xg_padded_index index = self->staged->code->result_index(algebra, work, at.row, at.column);
    xg_consume_results(emitter, consumers, index, results, folds);
  }
}

static void run_passes(xg_elemental *emitter, const drain *self, xg_accumulators block_folds) {
  xg_kernel *kernel = emitter->kernel;
  bool folds_rows = xg_keeps_rows(&self->config->consumers);
  XG_FOR(kernel, number, xg_s32(kernel, 0), xg_s32(kernel, self->walk.passes), 1) {
    xg_keep_rolled(kernel);
    xg_expression pass = xg_bind(emitter, number, self->walk.passes);
    xg_expression slot = self->streams.count > 0 ? await_slot(emitter, self, pass) : NULL;
    xg_accumulators folds =
        folds_rows ? xg_start_folds(emitter, self->config->consumers.reductions, 1) : block_folds;
    consume_pass(emitter, self, pass, slot, folds);
    if (slot) refill_slot(emitter, self, pass, slot);
    if (folds_rows) xg_finish_row(emitter, self->staged->work, &self->walk, pass, folds);
  }
}

void xg_drain_results(xg_elemental *emitter, const xg_staged_results *staged,
                      xg_accumulators block_folds) {
  xg_kernel *kernel = emitter->kernel;
  const xg_pipeline_config *config = config_of(emitter);
  const xg_tiling *tiling = &config->tiling;
  drain self = {staged, config, .tile = staged->tile};
  self.tile.columns = xg_columns_per_right(tiling);
  self.lanes = xg_lanes_of_drain(
      self.tile, &(xg_drain){.rows = tiling->extent.rows, .columns = tiling->extent.columns});
  self.walk = xg_plan_sweep(emitter, self.tile, self.lanes);
  open_streams(emitter, &self);
  if (self.streams.count > 0) prefetch_first_passes(emitter, &self);
  if (staged->slot)
    xg_await_full(kernel, *staged->slot);
  else
    xg_barrier(kernel);
  run_passes(emitter, &self, block_folds);
  if (staged->slot) {
    xg_warp_barrier(kernel);
    xg_release_slot(emitter, *staged->slot);
  }
  if (xg_keeps_rows(&config->consumers)) xg_merge_rows(emitter, staged->work);
}

void xg_finish_only_tile(xg_elemental *emitter, const xg_pipeline_code *code, const xg_work *work,
                         xg_tile results) {
  xg_accumulators folds = xg_start_block_folds(emitter);
  xg_staged_results staged = {code, work, results,
                              .prefetches = xg_new_prefetch_state(emitter->kernel)};
  xg_hold_feature_values(emitter, code, work, results);
  xg_drain_results(emitter, &staged, folds);
  xg_release_feature_values(emitter);
  if (folds.count > 0) xg_finish_block_folds(emitter, work, folds);
}
