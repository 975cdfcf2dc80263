// The window family (see tiling.h): stage the box, fold the runs, and pass the results through
// shared memory again, so that consumers run in a loop over whole vectors whatever the runs' axis.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/folds.h"
#include "gpu/kernels/elemental/regions.h"
#include "gpu/kernels/window/runs.h"

enum { LOADS_IN_FLIGHT = 4 };  // From one thread: ptxas unrolls a short loop four times.

typedef struct {
  xg_window_tiling tiling;
  xg_expression offset;  // Of a result, in the analysis.
  int input_lanes, result_lanes;
} window_config;

static const xg_instruction *find_fold(const xg_section *section) {
  for (int i = section->node_count - 1; i >= 0; i--) {
    const xg_instruction *fold = section->nodes[i].instruction;
    bool slides = fold->opcode == XG_OPCODE_REDUCE_WINDOW || fold->opcode == XG_OPCODE_CONVOLUTION;
    if (slides && !section->nodes[i].is_input) return fold;
  }
  return NULL;
}

static int count_variants(const xg_section *section) {
  return find_fold(section) ? XG_RUN_LENGTH_COUNT : 0;
}

static void demand_staged(xg_section *section, const xg_instruction *operand, int64_t per_tile) {
  xg_demand_offset(section, operand, xg_fast_variable(section, xg_element_count(operand->shape)),
                   (double)section->blocks * (double)per_tile);
}

static bool claim_fold(xg_section *section, xg_node *node) {
  const window_config *config = section->config;
  const xg_window_tiling *tiling = &config->tiling;
  if (node->instruction != tiling->fold || !xg_is_demanded_only_at(section, node, config->offset))
    return false;
  demand_staged(section, tiling->fold->operands[0], tiling->box_elements);
  demand_staged(section, tiling->fold->operands[1],
                xg_max(1, tiling->steps * tiling->step_weights));
  return true;
}

static void choose_lanes(const xg_section *section, window_config *config) {
  const xg_window_tiling *tiling = &config->tiling;
  const xg_tile_axis *minor = &tiling->axes[tiling->rank - 1];
  int64_t most = xg_min(xg_preferred_lanes(section), tiling->alignment);
  config->input_lanes =
      (int)xg_gcd(most, tiling->fold->operands[0]->shape->dimensions[minor->input_dimension]);
  config->result_lanes = (int)xg_gcd(most, xg_gcd(minor->size, minor->tile));
}

static bool configure_window(xg_section *section, xg_node *hero, int variant) {
  (void)hero;
  window_config *config = section->config = XG_NEW(section->arena, window_config);
  const xg_window_tiling *tiling = &config->tiling;
  if (!xg_tile_window(section->target, find_fold(section), variant, &config->tiling)) return false;
  int64_t count = xg_element_count(tiling->fold->shape);
  config->offset = xg_fast_variable(section, count);
  section->blocks = tiling->tiles;
  for (int i = 0; i < section->roots.count; i++) {
    xg_node *root = section->roots.items[i];
    if (xg_stored_count(root) != count) return false;
    xg_demand_root(section, root, config->offset);
    root->may_overwrite = true;
  }
  if (!xg_spread_demands(section, claim_fold) || section->heroes.count == 0) return false;
  choose_lanes(section, config);
  section->copies = (int)xg_max(config->input_lanes, config->result_lanes);
  section->registers = XG_WINDOW_REGISTERS;
  section->shared_bytes = tiling->shared_bytes;
  section->extra_operations = tiling->operations;
  const xg_tile_axis *along = &tiling->axes[tiling->run_axis];
  section->extra_weight = along->run * xg_min(along->taps, XG_UNROLLED_FOLD);
  // The three barriers are taken for one more trip to memory.
  section->serial_steps +=
      2 + (double)tiling->box_elements / config->input_lanes / XG_BLOCK_THREADS / LOADS_IN_FLIGHT;
  return true;
}

typedef struct {
  xg_elemental *emitter;
  const window_config *config;
  const xg_window_tiling *tiling;
  xg_list tile_sizes, box_sizes;
  xg_index corner;  // The tile's first result.
  xg_pointer box, weights;
  xg_lanes identity;
} block;

static bool is_convolution(const block *self) { return self->tiling->step_weights > 0; }

static xg_lanes converted(xg_elemental *emitter, xg_lanes lanes, xg_type type) {
  xg_value *values = NULL;
  xg_lanes result = xg_new_lanes(emitter, lanes.count, &values);
  for (int lane = 0; lane < lanes.count; lane++)
    values[lane] = xg_emit_convert(emitter->kernel, lanes.values[lane], type);
  return result;
}

// The digits of a vector's place in a tile or a box. The last has the lanes.
static xg_index vector_digits(const block *self, xg_expression vector, int lanes, xg_list sizes) {
  xg_algebra *algebra = self->emitter->algebra;
  int64_t *vectors = XG_COPY_ARRAY(algebra->arena, sizes.items, sizes.count);
  int last = sizes.count - 1;
  vectors[last] /= lanes;
  xg_index digits = xg_delinearize(algebra, vector, (xg_list){sizes.count, vectors});
  digits.at[last] = xg_scale_add(algebra, digits.at[last], lanes, xg_lane_number(algebra, lanes));
  return digits;
}

static xg_padded_index input_index(const block *self, xg_index digits) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_window_tiling *tiling = self->tiling;
  xg_padded_index input =
      (is_convolution(self) ? xg_convolution_input_index : xg_window_operand_index)(
          algebra, tiling->fold, self->corner, xg_number(algebra, 0));
  digits.at[tiling->rank - 1] = xg_affine(algebra, digits.at[tiling->rank - 1], 1, -tiling->shift);
  for (int i = 0; i < tiling->rank; i++) {
    xg_expression *entry = &input.index.at[tiling->axes[i].input_dimension];
    *entry = xg_scale_add(algebra, digits.at[i], 1, *entry);
  }
  return input;
}

static void stage_box(const block *self) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_instruction *operand = self->tiling->fold->operands[0];
  int lanes = self->config->input_lanes;
  int64_t vectors = self->tiling->box_elements / lanes;
  xg_lanes padding = converted(emitter, self->identity, operand->shape->type);
  XG_FOR(kernel, place, xg_thread_index(kernel), xg_s32(kernel, vectors), XG_BLOCK_THREADS) {
    xg_limit_unrolling(emitter);
    xg_expression vector = xg_bind(emitter, place, vectors);
    xg_padded_index input = input_index(self, vector_digits(self, vector, lanes, self->box_sizes));
    xg_lanes values = xg_value_or(emitter, operand, input, padding);
    xg_store_lanes(emitter, self->box,
                   xg_lanes_of(emitter, vector, lanes, self->tiling->box_elements),
                   converted(emitter, values, self->tiling->type));
  }
}

// For each axis, the tap that a step takes. Along the run's it is zero.
static xg_index taps_of_step(const block *self, xg_expression step) {
  const xg_window_tiling *tiling = self->tiling;
  int64_t taps[XG_MAX_RANK];
  for (int i = 0; i < tiling->rank; i++) taps[i] = i == tiling->run_axis ? 1 : tiling->axes[i].taps;
  return xg_delinearize(self->emitter->algebra, step, (xg_list){tiling->rank, taps});
}

static void stage_weights(const block *self) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_window_tiling *tiling = self->tiling;
  int64_t count = tiling->steps * tiling->step_weights;
  XG_FOR(kernel, place, xg_thread_index(kernel), xg_s32(kernel, count), XG_BLOCK_THREADS) {
    xg_keep_rolled(kernel);
    xg_expression slot = xg_bind(emitter, place, count), position = xg_number(algebra, 0);
    xg_index taps = taps_of_step(self, xg_quotient(algebra, slot, tiling->step_weights));
    taps.at[tiling->run_axis] =
        xg_clamp_below(algebra, xg_modulo(algebra, slot, tiling->step_weights),
                       tiling->axes[tiling->run_axis].taps);
    for (int i = 0; i < tiling->rank; i++)
      position = xg_scale_add(algebra, taps.at[i], tiling->axes[i].tap_step, position);
    xg_lanes weight =
        xg_value_at(emitter, tiling->fold->operands[1],
                    xg_convolution_kernel_index(algebra, tiling->fold, self->corner, position));
    xg_store_lanes(emitter, self->weights, slot, converted(emitter, weight, tiling->type));
  }
}

// The thread's first result, within the tile.
static xg_index locate_run(const block *self) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_window_tiling *tiling = self->tiling;
  int64_t threads[XG_MAX_RANK];
  for (int i = 0; i < tiling->rank; i++) threads[i] = tiling->axes[i].threads;
  xg_index first =
      xg_delinearize(algebra, xg_define(algebra, self->emitter->thread, tiling->threads, 0),
                     (xg_list){tiling->rank, threads});
  for (int i = 0; i < tiling->rank; i++)
    first.at[i] = xg_affine(algebra, first.at[i], tiling->axes[i].run, 0);
  return first;
}

static xg_pointer pointer_at(const block *self, xg_pointer pointer, xg_expression offset) {
  return xg_advance(self->emitter->kernel, pointer,
                    xg_materialize(self->emitter, offset, 0, XG_S32));
}

static void fold_steps(const block *self, const xg_window_run *run, xg_index first) {
  xg_kernel *kernel = self->emitter->kernel;
  xg_algebra *algebra = self->emitter->algebra;
  const xg_window_tiling *tiling = self->tiling;
  XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, tiling->steps), 1) {
    if (tiling->steps > 1) xg_keep_rolled(kernel);
    xg_expression step = xg_bind(self->emitter, trip, tiling->steps);
    xg_index start = taps_of_step(self, step);
    for (int i = 0; i < tiling->rank; i++)
      start.at[i] = xg_scale_add(algebra, first.at[i], tiling->axes[i].stride,
                                 xg_affine(algebra, start.at[i], tiling->axes[i].dilation, 0));
    xg_pointer line = pointer_at(self, self->box, xg_linearize(algebra, start, self->box_sizes));
    xg_fold_line(
        run, line,
        pointer_at(self, self->weights, xg_affine(algebra, step, tiling->step_weights, 0)));
  }
}

static void store_run(const block *self, const xg_window_run *run, xg_index first) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  int axis = self->tiling->run_axis, count = (int)self->tiling->axes[axis].run;
  xg_value *values = NULL;
  xg_lanes results = xg_new_lanes(emitter, count, &values);
  for (int i = 0; i < count; i++) values[i] = xg_read(emitter->kernel, run->results[i]);
  xg_expression places = xg_scale_add(algebra, first.at[axis], 1, xg_lane_number(algebra, count));
  xg_store_lanes(
      emitter, self->box,
      xg_linearize(algebra, xg_index_with(algebra, first, axis, places), self->tile_sizes),
      results);
}

// Leaves the tile's results in the box's place.
static void fold_runs(const block *self) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_window_tiling *tiling = self->tiling;
  int64_t count = tiling->axes[tiling->run_axis].run;
  xg_window_run run = {kernel, tiling, XG_NEW_ARRAY(emitter->algebra->arena, xg_variable, count)};
  for (int i = 0; i < count; i++) run.results[i] = xg_declare(kernel, self->identity.values[0]);
  xg_value has_run = xg_emit_is_within(emitter, emitter->thread, tiling->threads).values[0];
  xg_index first = locate_run(self);
  XG_IF(kernel, has_run) {
    fold_steps(self, &run, first);
  }
  xg_barrier(kernel);
  XG_IF(kernel, has_run) {
    store_run(self, &run, first);
  }
}

static xg_lanes finish_fold(const block *self, xg_lanes folded) {
  xg_elemental *emitter = self->emitter;
  const xg_instruction *fold = self->tiling->fold;
  if (is_convolution(self)) return converted(emitter, folded, fold->shape->type);
  xg_accumulator accumulator = xg_start_fold(emitter, fold, folded.count);
  for (int lane = 0; lane < folded.count; lane++)
    xg_write(emitter->kernel, accumulator.variables[lane], folded.values[lane]);
  return *xg_finish_fold(emitter, &accumulator);
}

static void finish_vector(const block *self, xg_expression vector) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_window_tiling *tiling = self->tiling;
  const xg_shape *shape = tiling->fold->shape;
  int lanes = self->config->result_lanes;
  xg_index digits = vector_digits(self, vector, lanes, self->tile_sizes), index = self->corner;
  for (int i = 0; i < tiling->rank; i++) {
    int dimension = tiling->axes[i].result_dimension;
    index = xg_index_with(algebra, index, dimension,
                          xg_scale_add(algebra, digits.at[i], 1, index.at[dimension]));
  }
  XG_IF(emitter->kernel,
        xg_emit_exists(emitter, shape, (xg_padded_index){.index = index}).values[0]) {
    index = xg_checked_index(emitter, index, shape);
    xg_expression slot = xg_lanes_of(emitter, vector, lanes, tiling->tile_elements);
    xg_lanes results = finish_fold(self, xg_load_lanes(emitter, self->box, slot));
    xg_emit_epilogue(emitter, xg_linearize(algebra, index, xg_dimensions(shape)), &results);
  }
}

static void locate_tile(block *self) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_window_tiling *tiling = self->tiling;
  int64_t tiles[XG_MAX_RANK], *tile = XG_NEW_ARRAY(algebra->arena, int64_t, tiling->rank),
                              *box = XG_NEW_ARRAY(algebra->arena, int64_t, tiling->rank);
  for (int i = 0; i < tiling->rank; i++) {
    tile[i] = tiling->axes[i].tile;
    box[i] = tiling->axes[i].box;
    tiles[i] = xg_ceil_divide(tiling->axes[i].size, tile[i]);
  }
  self->tile_sizes = (xg_list){tiling->rank, tile};
  self->box_sizes = (xg_list){tiling->rank, box};
  xg_index which = xg_delinearize(algebra, xg_bind(emitter, emitter->block, tiling->tiles),
                                  (xg_list){tiling->rank, tiles});
  self->corner = xg_new_index(algebra, tiling->fold->shape->rank);
  for (int i = 0; i < self->corner.rank; i++) self->corner.at[i] = xg_number(algebra, 0);
  for (int i = 0; i < tiling->rank; i++)
    self->corner.at[tiling->axes[i].result_dimension] = xg_affine(algebra, which.at[i], tile[i], 0);
}

static void emit_window(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  const window_config *config = section->config;
  const xg_window_tiling *tiling = &config->tiling;
  block self = {.emitter = emitter, .config = config, .tiling = tiling};
  locate_tile(&self);
  assert(tiling->tile_elements <= tiling->box_elements && "the results take the box's place");
  self.box = self.weights = xg_shared_array(kernel, tiling->type, tiling->box_elements);
  if (is_convolution(&self)) {
    self.identity = xg_uniform(emitter, xg_integer(kernel, tiling->type, 0));
    self.weights = xg_shared_array(kernel, tiling->type, tiling->steps * tiling->step_weights);
    stage_weights(&self);
  } else {
    xg_accumulator start = xg_start_fold(emitter, tiling->fold, 1);
    self.identity = xg_folded(emitter, &start, 0);
  }
  stage_box(&self);
  xg_barrier(kernel);
  fold_runs(&self);
  xg_barrier(kernel);
  int64_t vectors = tiling->tile_elements / config->result_lanes;
  XG_FOR(kernel, place, xg_thread_index(kernel), xg_s32(kernel, vectors), XG_BLOCK_THREADS) {
    xg_keep_rolled(kernel);
    finish_vector(&self, xg_bind(emitter, place, vectors));
  }
}

static void print_window(xg_text *text, const xg_section *section) {
  const xg_window_tiling *tiling = &((const window_config *)section->config)->tiling;
  for (int i = 0; i < tiling->rank; i++)
    xg_text_printf(text, "%s%d", i ? "," : ",\"tile\":[", (int)tiling->axes[i].tile);
  const xg_tile_axis *along = &tiling->axes[tiling->run_axis];
  xg_text_printf(text, "],\"run\":%d,\"run_dimension\":%d", (int)along->run,
                 along->result_dimension);
}

const xg_family xg_window_family = {.name = "window",
                                    .configure = configure_window,
                                    .count_variants = count_variants,
                                    .emit = emit_window,
                                    .print = print_window,
                                    .prices_heroes = true};
