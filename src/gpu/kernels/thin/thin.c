// A thin kernel around its main loop: the reductions before it, and the totals and roots after it.
#include "gpu/kernels/reduction/combine.h"
#include "gpu/kernels/reduction/domain.h"
#include "gpu/kernels/thin/config.h"

typedef struct {
  xg_elemental *emitter;
  const xg_thin_config *config;
  xg_thin_block block;
  xg_expression group;  // The batch and the tile as one number.
  xg_pointer totals;    // By product, row and column of the tile.
  xg_pointer *folded;   // By node position: the results of a reduction.
} thin_kernel;

static xg_expression offset_of_total(const thin_kernel *self, xg_expression product_row,
                                     xg_expression column) {
  return xg_scale_add(self->emitter->algebra, product_row, xg_pitch_of_totals(self->config),
                      column);
}

static xg_lanes look_up_total(const thin_kernel *self, int product, xg_expression offset) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_thin_config *config = self->config;
  xg_thin_extent extent = config->extent;
  xg_expression row = extent.is_transposed ? offset : xg_quotient(algebra, offset, extent.columns);
  xg_expression column =
      xg_modulo(algebra, xg_quotient(algebra, offset, extent.is_transposed ? extent.rows : 1),
                extent.columns);
  xg_expression within =
      xg_modulo(algebra, xg_modulo(algebra, column, config->gate_columns), config->gate_width);
  xg_expression slot = offset_of_total(
      self, xg_affine(algebra, xg_modulo(algebra, row, extent.rows), 1, product * extent.rows),
      xg_scale_add(algebra, xg_quotient(algebra, column, config->gate_columns), config->gate_width,
                   within));
  xg_lanes totals = xg_load_lanes(self->emitter, self->totals, slot);
  xg_value *values = NULL;
  xg_lanes rounded = xg_new_lanes(self->emitter, totals.count, &values);
  for (int lane = 0; lane < totals.count; lane++)
    values[lane] = xg_emit_convert(self->emitter->kernel, totals.values[lane],
                                   config->products[product].hero->shape->type);
  return rounded;
}

static xg_lanes look_up_hero(void *state, const xg_node *hero, xg_expression offset) {
  const thin_kernel *self = state;
  for (int i = 0; i < self->config->product_count; i++)
    if (self->config->products[i].hero == hero->instruction) return look_up_total(self, i, offset);
  int64_t results = xg_element_count(hero->instruction->shape);
  return xg_load_lanes(self->emitter, self->folded[hero->position],
                       xg_clamp_below(self->emitter->algebra, offset, results));
}

static void fold_in_block(const thin_kernel *self, xg_node *hero) {
  // A vector of 16-bit values, or half one where that keeps more threads busy.
  enum { LANES = 8, SHORT_LOOP = 2 };
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_instruction *reduce = hero->instruction;
  int64_t results = xg_element_count(reduce->shape), length = xg_fold_length(reduce);
  assert(reduce->opcode == XG_OPCODE_REDUCE && results <= XG_THIN_ROWS);
  int64_t threads = XG_BLOCK_THREADS / xg_ceil_power_of_two(results);
  int lanes = (int)xg_gcd(length <= 4 * threads ? LANES / 2 : LANES, xg_minor_run(reduce, true));
  xg_expression member = xg_modulo(algebra, emitter->thread, threads);
  xg_expression line = xg_quotient(algebra, emitter->thread, threads);
  xg_expression result = xg_clamp_below(algebra, line, results);
  xg_accumulators folds = xg_start_folds(emitter, (xg_node_vector){&hero, 1, 1}, 1);
  XG_FOR(kernel, vector, xg_materialize(emitter, member, 0, XG_S32), xg_s32(kernel, length / lanes),
         threads) {
    if (length / lanes <= SHORT_LOOP * threads) xg_keep_rolled(kernel);
    xg_expression position =
        xg_lanes_of(emitter, xg_bind(emitter, vector, length / lanes), lanes, length);
    xg_fold_inputs(emitter, folds.items, xg_folded_index(algebra, reduce, result, position), lanes,
                   NULL);
  }
  xg_combine_threads(emitter, folds, threads);
  self->folded[hero->position] =
      xg_shared_array(kernel, reduce->shape->type, XG_BLOCK_THREADS / threads);
  XG_IF(kernel, xg_emit_is_zero(emitter, member)) {
    xg_store_lanes(emitter, self->folded[hero->position], line,
                   xg_finish_fold(emitter, folds.items)[0]);
  }
  xg_barrier(kernel);
}

// A loop in which the block visits `count` elements. It starts at the thread's own number.
#define FOR_EACH_ELEMENT(emitter, element, count)                        \
  XG_FOR((emitter)->kernel, element, xg_thread_index((emitter)->kernel), \
         xg_s32((emitter)->kernel, count), XG_BLOCK_THREADS)

static xg_expression bind_element(xg_elemental *emitter, xg_value element, int64_t count) {
  xg_keep_rolled(emitter->kernel);
  return xg_bind(emitter, element, count);
}

// Adds `count` sums that lie `stride` apart, in a fixed order.
static xg_lanes add_up(xg_elemental *emitter, xg_pointer array, xg_expression first, int64_t stride,
                       int64_t count) {
  enum { UNROLLED = 8 };  // Loads that overlap. A guess, weighed against compile time.
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  int64_t steps = count <= 2 * UNROLLED ? count : xg_gcd(count, UNROLLED);
  xg_variable sum = xg_declare(kernel, xg_integer(kernel, array.type, 0));
  XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, count / steps), 1) {
    if (steps >= UNROLLED && steps < count) xg_keep_rolled(kernel);
    xg_expression start =
        xg_scale_add(algebra, xg_bind(emitter, trip, count / steps), steps * stride, first);
    for (int64_t step = 0; step < steps; step++) {
      xg_lanes term = xg_load_lanes(emitter, array, xg_affine(algebra, start, 1, step * stride));
      xg_write(kernel, sum, xg_add(kernel, xg_read(kernel, sum), term.values[0]));
    }
  }
  return xg_uniform(emitter, xg_read(kernel, sum));
}

static xg_split split_of(const thin_kernel *self) {
  return (xg_split){&self->config->splits, self->group, self->block.split};
}

static void store_total(const thin_kernel *self, xg_expression element, xg_lanes total) {
  xg_algebra *algebra = self->emitter->algebra;
  xg_expression slot = offset_of_total(self, xg_quotient(algebra, element, self->config->width),
                                       xg_modulo(algebra, element, self->config->width));
  xg_store_lanes(self->emitter, self->totals, slot, total);
}

static void add_lines(const thin_kernel *self, int product, xg_pointer staged) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_thin_config *config = self->config;
  int64_t count = config->extent.rows * config->width;
  FOR_EACH_ELEMENT(emitter, number, count) {
    xg_expression element = bind_element(emitter, number, count);
    xg_expression first = xg_offset_of_sum(algebra, config, xg_number(algebra, 0),
                                           xg_quotient(algebra, element, config->width),
                                           xg_modulo(algebra, element, config->width));
    xg_lanes sum = add_up(emitter, staged, first, config->extent.rows * xg_pitch_of_sums(config),
                          config->lines);
    element = xg_affine(algebra, element, 1, product * count);
    if (config->splits.count == 1) {
      store_total(self, element, sum);
    } else {
      xg_store_lanes(emitter,
                     xg_slot_of(emitter, split_of(self), self->block.split, config->sum_type),
                     element, sum);
    }
  }
}

static void multiply_all(const thin_kernel *self) {
  xg_elemental *emitter = self->emitter;
  const xg_thin_config *config = self->config;
  xg_pointer staged =
      xg_shared_array(emitter->kernel, config->sum_type,
                      config->lines * config->extent.rows * xg_pitch_of_sums(config));
  int at_once = config->shares_loop ? config->product_count : 1;
  const xg_thin_sums *sums = NULL;
  for (int i = 0; i < config->product_count; i++) {
    if (i % at_once == 0)
      sums = xg_multiply_patches(emitter, self->block, &config->products[i], at_once);
    if (i > 0) xg_barrier(emitter->kernel);
    xg_stage_sums(emitter, sums, i % at_once, staged);
    xg_barrier(emitter->kernel);
    add_lines(self, i, staged);
  }
}

// Roots that are as large as `gates` gates, with neighbouring threads at neighbouring elements.
static void emit_roots(const thin_kernel *self, xg_node_vector roots, int64_t gates) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_thin_config *config = self->config;
  int64_t lines = config->extent.rows * gates, width = config->gate_width,
          columns = config->gate_columns;
  bool flips = config->extent.is_transposed;
  if (roots.count == 0) return;
  FOR_EACH_ELEMENT(emitter, number, lines * width) {
    xg_expression element = bind_element(emitter, number, lines * width);
    xg_expression major = xg_quotient(algebra, element, flips ? lines : width);
    xg_expression minor = xg_modulo(algebra, element, flips ? lines : width);
    xg_expression column = xg_scale_add(algebra, self->block.tile, width, flips ? major : minor);
    XG_IF(emitter->kernel, xg_emit_is_within(emitter, column, columns).values[0]) {
      if (!xg_is_within(column, columns)) column = xg_define(algebra, column, columns, 0);
      xg_expression offset = flips ? xg_scale_add(algebra, column, lines, minor)
                                   : xg_scale_add(algebra, major, columns, column);
      xg_emit_roots(emitter, roots,
                    xg_scale_add(algebra, self->block.batch, lines * columns, offset));
    }
  }
}

static void emit_all_roots(const thin_kernel *self) {
  xg_barrier(self->emitter->kernel);
  emit_roots(self, self->config->narrow_roots, 1);
  emit_roots(self, self->config->wide_roots, self->config->gates);
}

static void add_splits(xg_elemental *emitter, const xg_merge *merge, void *state) {
  const thin_kernel *self = state;
  const xg_thin_config *config = self->config;
  assert(xg_merge_tree_of(&config->splits).levels == 1);
  xg_pointer slots = xg_merged_slot(emitter, merge, xg_s32(emitter->kernel, 0), config->sum_type);
  int64_t count = xg_sums_per_block(config);
  FOR_EACH_ELEMENT(emitter, number, count) {
    xg_expression element = bind_element(emitter, number, count);
    store_total(self, element, add_up(emitter, slots, element, count, config->splits.count));
  }
  emit_all_roots(self);
}

static void emit_thin(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_thin_config *config = section->config;
  // Tiles vary fastest, so that blocks which run together read neighbouring memory.
  xg_expression block = xg_bind(emitter, emitter->block, section->blocks);
  int64_t groups = section->blocks / config->splits.count;
  thin_kernel self = {
      .emitter = emitter, .config = config, .group = xg_modulo(algebra, block, groups)};
  self.block = (xg_thin_block){xg_quotient(algebra, self.group, config->tiles),
                               xg_modulo(algebra, self.group, config->tiles),
                               xg_quotient(algebra, block, groups)};
  self.totals =
      xg_shared_array(kernel, config->sum_type,
                      config->product_count * config->extent.rows * xg_pitch_of_totals(config));
  self.folded = XG_NEW_ARRAY(algebra->arena, xg_pointer, section->node_count);
  emitter->look_up_hero = look_up_hero;
  emitter->look_up_state = &self;

  for (int i = 0; i < section->heroes.count; i++)
    if (!xg_is_thin_product(section->heroes.items[i]->instruction))
      fold_in_block(&self, section->heroes.items[i]);
  multiply_all(&self);
  if (config->splits.count == 1) {
    emit_all_roots(&self);
  } else {
    xg_merge_splits(emitter, split_of(&self), add_splits, &self);
  }
  emitter->look_up_hero = NULL;
  emitter->look_up_state = NULL;
}

static int count_layouts(const xg_section *section) {
  (void)section;
  return 2;
}

static void print_thin(xg_text *text, const xg_section *section) {
  const xg_thin_config *config = section->config;
  xg_text_printf(text, ",\"tile\":[%d,%d],\"patch\":[%d,%d],\"tensor_cores\":%s",
                 (int)config->extent.rows, (int)config->width, config->patch_depths,
                 config->patch_columns, config->uses_tensor_cores ? "true" : "false");
  xg_print_splits(text, &config->splits);
}

const xg_family xg_thin_family = {.name = "thin",
                                  .owns = xg_is_thin_product,
                                  .configure = xg_configure_thin,
                                  .count_variants = count_layouts,
                                  .emit = emit_thin,
                                  .print = print_thin,
                                  .joins_heroes = true,
                                  .folds_alike = true};
