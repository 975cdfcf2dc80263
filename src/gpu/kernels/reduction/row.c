#include "gpu/kernels/reduction/row.h"

// One thread's place, and what it carries from pass to pass.
typedef struct {
  xg_elemental *emitter;
  const xg_row_config *config;
  xg_expression member;  // Among the row's threads, over all blocks that share it.
  xg_expression row;
  xg_value has_row;
  xg_accumulators *column_folds;  // For each chunk.
  const xg_lanes *fetched;        // For xg_provide_prefetched.
  xg_expression end;              // The column that it takes of a row with ragged ends,
  xg_value has_end;               // if any,
  xg_lanes *ends;                 // and each cached input there.
  xg_pointer *caches, planes[XG_MOST_ROW_PLANES];
} row_thread;

// Does one pass's work at some columns. `is_valid` is NULL where every thread has some.
static void visit(const row_thread *self, const xg_row_pass *pass, xg_accumulators folds,
                  xg_expression column, int lanes, const xg_value *is_valid) {
  xg_elemental *emitter = self->emitter;
  // A ragged row's first elements come last, one at a time.
  bool is_in_order = lanes == self->config->lanes;
  for (int i = 0; i < folds.count; i++)
    (is_in_order ? xg_fold_later_inputs : xg_fold_inputs)(
        emitter, &folds.items[i],
        xg_folded_index(emitter->algebra, folds.items[i].fold, self->row, column), lanes, is_valid);
  if (pass->roots.count == 0) return;
  XG_IF(emitter->kernel,
        is_valid ? xg_and(emitter->kernel, *is_valid, self->has_row) : self->has_row) {
    xg_emit_roots(
        emitter, pass->roots,
        xg_folded_offset(emitter->algebra, self->config->domain.representative, self->row, column));
  }
}

static xg_expression chunk_vector(const row_thread *self, int chunk) {
  return xg_affine(self->emitter->algebra, self->member, 1, chunk * self->config->row_threads);
}

// A thread past the end repeats the last vector, so that no load needs a branch.
static xg_expression chunk_columns(const row_thread *self, int chunk) {
  int64_t columns = self->config->domain.positions;
  xg_expression vector = xg_clamp_below(self->emitter->algebra, chunk_vector(self, chunk),
                                        columns / self->config->lanes);
  return xg_lanes_of(self->emitter, vector, self->config->lanes, columns);
}

static xg_value has_chunk(const row_thread *self, int chunk) {
  return xg_emit_is_within(self->emitter, chunk_vector(self, chunk),
                           self->config->domain.positions / self->config->lanes)
      .values[0];
}

// Every pass asks for the same indices, so the elemental emitter keeps the row in registers.
static void walk_registers(const row_thread *self, const xg_row_pass *pass, xg_accumulators folds) {
  const xg_row_config *config = self->config;
  for (int chunk = 0; chunk < config->chunks; chunk++) {
    xg_expression column = chunk_columns(self, chunk);
    xg_provide_prefetched(self->emitter, &config->prefetch, self->fetched, chunk);
    if (pass == &config->passes[config->pass_count - 1] && self->column_folds) {
      xg_accumulators down = self->column_folds[chunk];
      for (int i = 0; i < down.count; i++)
        xg_fold_inputs(
            self->emitter, &down.items[i],
            xg_folded_index(self->emitter->algebra, down.items[i].fold, column, self->row),
            config->lanes, &self->has_row);
    }
    xg_value is_valid = has_chunk(self, chunk);
    visit(self, pass, folds, column, config->lanes, &is_valid);
  }
}

static void start_caching(const row_thread *self, xg_expression column, xg_expression slot) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_value into = xg_materialize(emitter, slot, 0, XG_S32);
  for (int i = 0; i < self->config->cached.count; i++) {
    const xg_node *input = self->config->cached.items[i];
    xg_expression offset =
        xg_streamed_offset(emitter->algebra, self->config, input, self->row, column);
    xg_value from = xg_materialize(emitter, offset, 0, xg_index_type(offset->high + 1));
    xg_pointer source = xg_advance(kernel, xg_buffer_of(emitter, input->instruction), from);
    xg_start_copy(kernel, xg_advance(kernel, self->caches[i], into), source, self->config->lanes);
  }
}

// A thread reads back only what it copied itself, so the cache needs no barrier.
static void provide_cached(const row_thread *self, xg_expression slot) {
  for (int i = 0; i < self->config->cached.count; i++)
    xg_provide(self->emitter, self->config->cached.items[i]->instruction, 0,
               xg_load_lanes(self->emitter, self->caches[i], slot));
}

static void exchange_kept_value(const row_thread *self, int pass, xg_expression vector,
                                xg_expression column) {
  xg_elemental *emitter = self->emitter;
  const xg_row_config *config = self->config;
  if (!config->kept.value || pass < config->kept.pass) return;
  const xg_instruction *value = config->kept.value->instruction;
  int width = config->lanes / config->kept.planes;
  xg_expression slot = xg_lanes_of(emitter, vector, width, config->domain.positions);
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, config->lanes, &values), computed = {0};
  if (pass == config->kept.pass)
    computed = xg_value_at_offset(
        emitter, value,
        xg_folded_offset(emitter->algebra, config->domain.representative, self->row, column));
  for (int first = 0; first < config->lanes; first += width) {
    xg_pointer plane = self->planes[first / width];
    xg_lanes loaded = computed.count ? computed : xg_load_lanes(emitter, plane, slot);
    for (int i = 0; i < width; i++)
      values[first + i] = xg_lane(loaded, computed.count ? first + i : i);
    if (computed.count)
      xg_store_lanes(emitter, plane, slot, (xg_lanes){.count = width, .values = values + first});
  }
  xg_provide(emitter, value, 0, lanes);
}

// Columns before the first aligned vector. With ragged ends, vectors are aligned in the array.
static xg_expression head_length(const row_thread *self) {
  xg_algebra *algebra = self->emitter->algebra;
  if (!self->config->has_ragged_ends) return xg_number(algebra, 0);
  xg_expression start = xg_affine(algebra, self->row, self->config->pitch, 0);
  xg_expression first_vector = xg_quotient(
      algebra, xg_affine(algebra, start, 1, self->config->lanes - 1), self->config->lanes);
  return xg_scale_add(algebra, first_vector, self->config->lanes, xg_affine(algebra, start, -1, 0));
}

// The whole vectors of a long row.
typedef struct {
  xg_expression head;
  xg_value count;
} row_vectors;

static row_vectors find_vectors(const row_thread *self) {
  xg_kernel *kernel = self->emitter->kernel;
  int64_t columns = self->config->domain.positions;
  xg_type type = xg_index_type(columns);
  xg_expression head = head_length(self);
  xg_value rest =
      xg_materialize(self->emitter, xg_affine(self->emitter->algebra, head, -1, columns), 0, type);
  return (row_vectors){head,
                       xg_shift_right_integer(kernel, rest, __builtin_ctz(self->config->lanes))};
}

// Without a pass, it starts to copy the vector into the cache.
static void take_vector(const row_thread *self, const xg_row_pass *pass, xg_accumulators folds,
                        row_vectors vectors, xg_value vector) {
  xg_elemental *emitter = self->emitter;
  const xg_row_config *config = self->config;
  int64_t columns = config->domain.positions;
  xg_expression place = xg_bind(emitter, vector, columns / config->lanes);
  xg_expression slot = xg_lanes_of(emitter, place, config->lanes, columns);
  xg_expression column = xg_define(
      emitter->algebra, xg_scale_add(emitter->algebra, vectors.head, 1, slot), columns, 0);
  if (!pass) {
    start_caching(self, column, slot);
    return;
  }
  provide_cached(self, slot);
  exchange_kept_value(self, (int)(pass - config->passes), place, column);
  visit(self, pass, folds, column, config->lanes, NULL);
}

static void walk_vectors(const row_thread *self, const xg_row_pass *pass, xg_accumulators folds) {
  xg_kernel *kernel = self->emitter->kernel;
  const xg_row_config *config = self->config;
  row_vectors vectors = find_vectors(self);
  xg_value member = xg_materialize(self->emitter, self->member, 0, vectors.count.type);
  XG_FOR(kernel, vector, member, vectors.count, config->row_threads * config->split.splits.count) {
    if (config->cached.count > 0) {
      xg_keep_rolled(kernel);
    } else {
      xg_limit_unrolling(self->emitter);
    }
    take_vector(self, pass, folds, vectors, vector);
  }
}

static void take_row(row_thread *self, xg_expression row) {
  xg_algebra *algebra = self->emitter->algebra;
  int64_t rows = self->config->domain.results;
  self->has_row = xg_emit_is_within(self->emitter, row, rows).values[0];
  self->row = xg_define(algebra, xg_clamp_below(algebra, row, rows), rows, 0);
}

// NULL takes back whatever was provided.
static void provide_ends(const row_thread *self, const xg_lanes *ends) {
  for (int i = 0; i < self->config->cached.count; i++)
    xg_provide(self->emitter, self->config->cached.items[i]->instruction, 0,
               ends ? ends[i] : (xg_lanes){0});
}

// Without a pass, it asks for all of the row that is cached at once, to keep memory busy.
static void walk_loop(const row_thread *self, const xg_row_pass *pass, xg_accumulators folds) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_row_config *config = self->config;
  walk_vectors(self, pass, folds);
  if (!pass) return;
  if (config->kept.value) xg_provide(emitter, config->kept.value->instruction, 0, (xg_lanes){0});
  provide_ends(self, self->ends);
  if (!config->has_ragged_ends) return;
  XG_IF(kernel, self->has_end) {
    visit(self, pass, folds, self->end, 1, NULL);
  }
  provide_ends(self, NULL);
}

// Ragged ends give a few threads one more element. Those of cached inputs are loaded once.
static void load_ends(row_thread *self) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_row_config *config = self->config;
  int64_t columns = config->domain.positions;
  row_vectors vectors = find_vectors(self);
  xg_value member = xg_materialize(emitter, self->member, 0, vectors.count.type);
  xg_value head = xg_materialize(emitter, vectors.head, 0, member.type);
  xg_value after_vectors =
      xg_add(kernel, member, xg_multiply_integer(kernel, vectors.count, config->lanes));
  xg_value end = xg_select(kernel, xg_compare(kernel, XG_LT, member, head), member, after_vectors);
  self->has_end = xg_compare_integer(kernel, XG_LT, end, columns);
  self->end = xg_bind(emitter, xg_minimum_integer(kernel, end, columns - 1), columns);
  self->ends = XG_NEW_ARRAY(emitter->algebra->arena, xg_lanes, config->cached.count);
  for (int i = 0; i < config->cached.count; i++) {
    const xg_node *input = config->cached.items[i];
    xg_variable value = xg_declare(kernel, xg_integer(kernel, input->instruction->shape->type, 0));
    XG_IF(kernel, self->has_end) {
      xg_expression offset =
          xg_streamed_offset(emitter->algebra, config, input, self->row, self->end);
      xg_write(kernel, value, xg_value_at_offset(emitter, input->instruction, offset).values[0]);
    }
    self->ends[i] = xg_uniform(emitter, xg_read(kernel, value));
  }
}

// A load that the first pass waits for anyway would later stall the whole block by itself.
static void load_row_inputs(const row_thread *self) {
  for (int i = 0; i < self->config->row_inputs.count; i++)
    xg_value_at_offset(self->emitter, self->config->row_inputs.items[i]->instruction, self->row);
}

static void emit_row_roots(xg_elemental *emitter, xg_expression row, xg_expression column) {
  (void)column;
  xg_emit_roots(emitter, ((const xg_row_config *)emitter->section->config)->row_roots, row);
}

static void emit_column_roots(xg_elemental *emitter, xg_expression group, xg_expression column) {
  (void)group;
  xg_emit_roots(emitter, ((const xg_row_config *)emitter->section->config)->column_roots, column);
}

static void store_padding(const row_thread *self, const xg_node *root) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_instruction *pad = root->instruction;
  int64_t columns = self->config->domain.positions,
          pitch = pad->shape->dimensions[pad->shape->rank - 1];
  xg_value is_needed = xg_emit_is_within(emitter, self->member, pitch - columns).values[0];
  XG_IF(emitter->kernel, xg_and(emitter->kernel, is_needed, self->has_row)) {
    xg_expression column =
        xg_affine(algebra, xg_define(algebra, self->member, pitch - columns, 0), 1, columns);
    xg_store_lanes(emitter, xg_buffer_of(emitter, pad),
                   xg_scale_add(algebra, self->row, pitch, column),
                   xg_value_at(emitter, pad->operands[1], XG_SCALAR_INDEX));
  }
}

// Returns the folds of the last pass, which are not provided yet.
static xg_accumulators walk_passes(row_thread *self, xg_expression row) {
  xg_elemental *emitter = self->emitter;
  const xg_row_config *config = self->config;
  take_row(self, row);
  xg_accumulators folds = {0};
  if (config->cached.count > 0) walk_loop(self, NULL, folds);
  if (config->has_ragged_ends) load_ends(self);
  load_row_inputs(self);
  if (config->cached.count > 0) xg_await_copies(emitter->kernel);
  for (int i = 0; i < config->pass_count; i++) {
    xg_provide_folds(emitter, folds);
    folds = xg_start_folds(emitter, config->passes[i].heroes, 1);
    (config->chunks ? walk_registers : walk_loop)(self, &config->passes[i], folds);
    xg_combine_threads(emitter, folds, config->row_threads);
  }
  for (int i = 0; i < config->element_roots.count; i++)
    if (config->element_roots.items[i]->leaves_padding)
      store_padding(self, config->element_roots.items[i]);
  return folds;
}

static xg_expression row_in_group(const row_thread *self, xg_expression group) {
  xg_elemental *emitter = self->emitter;
  int64_t row_threads = self->config->row_threads;
  return xg_scale_add(emitter->algebra, group, emitter->section->threads / row_threads,
                      xg_quotient(emitter->algebra, emitter->thread, row_threads));
}

static void walk_row_group(row_thread *self, xg_expression group) {
  xg_elemental *emitter = self->emitter;
  const xg_row_config *config = self->config;
  xg_provide_folds(emitter, walk_passes(self, row_in_group(self, group)));
  if (config->row_roots.count == 0) return;
  XG_IF(emitter->kernel,
        xg_and(emitter->kernel, self->has_row, xg_emit_is_zero(emitter, self->member))) {
    xg_emit_roots(emitter, config->row_roots, self->row);
  }
}

static xg_expression locate_chunk(void *state, xg_expression group, int chunk) {
  row_thread ahead = *(const row_thread *)state;
  take_row(&ahead, row_in_group(&ahead, group));
  return xg_folded_offset(ahead.emitter->algebra, ahead.config->domain.representative, ahead.row,
                          chunk_columns(&ahead, chunk));
}

static void walk_one_of_many_groups(void *state, xg_expression group, const xg_lanes *fetched) {
  row_thread *self = state;
  const xg_row_config *config = self->config;
  self->fetched = fetched;
  walk_row_group(self, group);
  // With a second barrier in the loop, no warp can lap another and overwrite what it reads.
  bool has_two_barriers = config->pass_count > 1 && config->passes[1].heroes.count > 0;
  if (config->row_threads > XG_WARP_SIZE && !has_two_barriers) xg_barrier(self->emitter->kernel);
}

static void walk_many_groups(row_thread *self) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_row_config *config = self->config;
  if (config->prefetch.stages) {
    xg_emit_prefetched_loop(
        emitter, (xg_prefetched_loop){&config->prefetch, emitter->block, config->row_groups,
                                      emitter->section->blocks, locate_chunk,
                                      walk_one_of_many_groups, self});
    return;
  }
  xg_type type = xg_index_type(config->row_groups);
  XG_FOR(kernel, group, xg_cast(kernel, emitter->block, type),
         xg_integer(kernel, type, config->row_groups), emitter->section->blocks) {
    xg_keep_rolled(kernel);
    walk_one_of_many_groups(self, xg_bind(emitter, group, config->row_groups), NULL);
  }
}

static void emit_shared_row(row_thread *self, xg_expression block) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  // A second pass would have to wait for the other blocks.
  assert(self->config->pass_count == 1 && self->config->row_threads == emitter->section->threads);
  int64_t splits = self->config->split.splits.count;
  xg_reduction_split part = {&self->config->split, NULL, xg_modulo(algebra, block, splits),
                             emit_row_roots};
  self->member = xg_scale_add(algebra, part.number, self->config->row_threads, self->member);
  xg_accumulators folds = walk_passes(self, xg_quotient(algebra, block, splits));
  part.tile = self->row;
  XG_IF(emitter->kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    xg_finish_columns(emitter, &part, xg_number(algebra, 0), folds);
  }
  xg_merge_reduction(emitter, &part);
}

static void finish_column_folds(const row_thread *self, const xg_reduction_split *part) {
  xg_elemental *emitter = self->emitter;
  const xg_row_config *config = self->config;
  int64_t lines = emitter->section->threads / config->row_threads,
          columns = config->domain.positions;
  xg_partials staged =
      xg_shared_partials(emitter, config->column_heroes, lines > 1 ? lines * columns : 0);
  xg_expression line = xg_quotient(emitter->algebra, emitter->thread, config->row_threads);
  for (int chunk = 0; chunk < config->chunks; chunk++) {
    XG_IF(emitter->kernel, has_chunk(self, chunk)) {
      if (lines > 1) {
        xg_store_partials(emitter, staged,
                          xg_scale_add(emitter->algebra, line, columns, chunk_columns(self, chunk)),
                          self->column_folds[chunk]);
      } else {
        xg_finish_columns(emitter, part, chunk_columns(self, chunk), self->column_folds[chunk]);
      }
    }
  }
  if (lines > 1) xg_finish_staged_columns(emitter, part, staged, lines);
}

static void emit_rows_and_columns(row_thread *self, xg_expression block) {
  xg_elemental *emitter = self->emitter;
  const xg_row_config *config = self->config;
  assert(config->chunks > 0);  // A thread keeps to the same columns in every row.
  self->column_folds = XG_NEW_ARRAY(emitter->algebra->arena, xg_accumulators, config->chunks);
  for (int chunk = 0; chunk < config->chunks; chunk++)
    self->column_folds[chunk] = xg_start_folds(emitter, config->column_heroes, config->lanes);
  walk_many_groups(self);
  xg_reduction_split part = {&config->split, xg_number(emitter->algebra, 0), block,
                             emit_column_roots};
  finish_column_folds(self, &part);
  xg_merge_reduction(emitter, &part);
}

static void emit_row(xg_elemental *emitter, const xg_section *section) {
  const xg_row_config *config = section->config;
  xg_expression block = xg_bind(emitter, emitter->block, section->blocks);
  row_thread self = {.emitter = emitter,
                     .config = config,
                     .member = xg_modulo(emitter->algebra, emitter->thread, config->row_threads)};
  self.caches = XG_NEW_ARRAY(emitter->algebra->arena, xg_pointer, config->cached.count);
  for (int i = 0; i < config->cached.count; i++)
    self.caches[i] =
        xg_shared_array(emitter->kernel, config->cached.items[i]->instruction->shape->type,
                        config->domain.positions);
  for (int i = 0; i < config->kept.planes; i++) {
    xg_type type = config->kept.value->instruction->shape->type;
    self.planes[i] = i == 0 ? xg_retype(self.caches[config->kept.cache], type)
                            : xg_shared_array(emitter->kernel, type,
                                              config->domain.positions / config->kept.planes);
  }
  if (config->column_heroes.count > 0) {
    emit_rows_and_columns(&self, block);
  } else if (config->split.splits.count > 1) {
    emit_shared_row(&self, block);
  } else {
    walk_row_group(&self, block);
  }
}

static void print_row(xg_text *text, const xg_section *section) {
  const xg_row_config *config = section->config;
  const char *home = config->chunks > 0         ? "registers"
                     : config->cached.count > 0 ? "shared memory"
                                                : "memory";
  xg_text_printf(text, ",\"lanes\":%d,\"row_threads\":%d,\"passes\":%d,\"row_in\":\"%s\"",
                 config->lanes, (int)config->row_threads, config->pass_count, home);
  xg_print_prefetch(text, &config->prefetch);
  xg_print_splits(text, &config->split.splits);
}

const xg_family xg_row_family = {.name = "row",
                                 .configure = xg_configure_row,
                                 .count_variants = xg_count_reduction_domains,
                                 .emit = emit_row,
                                 .print = print_row};
