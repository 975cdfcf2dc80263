// The main loop of a thin kernel: each thread multiplies patches of weights in its registers.
//
// Tensor cores take patches as they are. An mma wants each thread to hold a few depths of two
// columns, and the same depths of one row, but *which* depths and columns is free. So weights need
// no trip through shared memory, however they lie and whatever computes them.
//
// Threads past the last column or row repeat it, so that no load needs a branch.
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/kernels/thin/config.h"

enum { MAX_PATCH = 8 * XG_MAX_LANES };

// Weights by column and then by depth; or the depths of one row.
typedef struct {
  xg_value at[MAX_PATCH];
} patch;

struct xg_thin_sums {
  xg_elemental *emitter;
  const xg_thin_config *config;
  xg_thin_block block;
  xg_expression column_thread, depth_thread;
  // A line for each column of the patch. Without tensor cores, an entry for each row.
  xg_sums sums[XG_THIN_PRODUCTS];
};

static void place_thread(xg_thin_sums *self) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_thin_config *config = self->config;
  // Neighbouring threads differ in depth, then in column, and then in depth again.
  int64_t inner = config->uses_tensor_cores ? XG_MMA_SHARERS
                  : config->is_depth_minor  ? config->depth_threads
                                            : 1;
  xg_expression thread = self->emitter->thread, outer = xg_quotient(algebra, thread, inner);
  self->column_thread = xg_modulo(algebra, outer, config->column_threads);
  self->depth_thread = xg_scale_add(algebra, xg_quotient(algebra, outer, config->column_threads),
                                    inner, xg_modulo(algebra, thread, inner));
}

// One column of the thread's patch, or where they are neighbours in memory, all of them as lanes.
static xg_expression patch_column(const xg_thin_sums *self, int number) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_thin_config *config = self->config;
  int64_t gate_threads = config->gate_width / config->patch_columns, columns = config->gate_columns;
  xg_expression gate = xg_quotient(algebra, self->column_thread, gate_threads);
  xg_expression vector = xg_scale_add(algebra, self->block.tile, gate_threads,
                                      xg_modulo(algebra, self->column_thread, gate_threads));
  xg_expression column =
      config->is_depth_minor
          ? xg_clamp_below(algebra, xg_affine(algebra, vector, config->patch_columns, number),
                           columns)
          : xg_scale_add(algebra, xg_clamp_below(algebra, vector, columns / config->patch_columns),
                         config->patch_columns, xg_lane_number(algebra, config->patch_columns));
  return xg_scale_add(algebra, xg_clamp_below(algebra, gate, config->gates), columns, column);
}

static xg_lanes operand_at(const xg_thin_sums *self, const xg_thin_operand *operand,
                           xg_expression place, xg_expression depth) {
  xg_elemental *emitter = self->emitter;
  return xg_value_at(emitter, operand->array,
                     xg_thin_index(emitter->algebra, operand, self->block.batch, place, depth));
}

static void load_depths(const xg_thin_sums *self, const xg_thin_operand *operand,
                        xg_expression place, xg_expression position, xg_value *out_values) {
  xg_algebra *algebra = self->emitter->algebra;
  int depths = self->config->patch_depths;
  xg_lanes values =
      operand_at(self, operand, place,
                 xg_scale_add(algebra, position, depths, xg_lane_number(algebra, depths)));
  for (int i = 0; i < depths; i++) out_values[i] = xg_lane(values, i);
}

static patch load_weights(const xg_thin_sums *self, const xg_thin_operand *weights,
                          xg_expression position) {
  int columns = self->config->patch_columns, depths = self->config->patch_depths;
  patch result = {0};
  if (self->config->is_depth_minor) {
    for (int column = 0; column < columns; column++)
      load_depths(self, weights, patch_column(self, column), position,
                  &result.at[(ptrdiff_t)column * depths]);
    return result;
  }
  for (int depth = 0; depth < depths; depth++) {
    xg_lanes values = operand_at(self, weights, patch_column(self, 0),
                                 xg_affine(self->emitter->algebra, position, depths, depth));
    for (int column = 0; column < columns; column++)
      result.at[column * depths + depth] = xg_lane(values, column);
  }
  return result;
}

static void widen(xg_kernel *kernel, patch *values, int count, xg_type type) {
  for (int i = 0; i < count; i++) values->at[i] = xg_emit_convert(kernel, values->at[i], type);
}

static xg_value multiply_add(xg_kernel *kernel, xg_value left, xg_value right, xg_value sum) {
  return sum.type == XG_F32 ? xg_fused_multiply_add(kernel, left, right, sum)
                            : xg_add(kernel, xg_multiply(kernel, left, right), sum);
}

static void multiply_plainly(const xg_thin_sums *self, const xg_thin_product *product, xg_sums sums,
                             patch weights, xg_expression position) {
  xg_kernel *kernel = self->emitter->kernel;
  int columns = self->config->patch_columns, depths = self->config->patch_depths;
  widen(kernel, &weights, columns * depths, self->config->sum_type);
  for (int row = 0; row < self->config->extent.rows; row++) {
    patch vector = {0};
    load_depths(self, &product->vectors, xg_number(self->emitter->algebra, row), position,
                vector.at);
    widen(kernel, &vector, depths, self->config->sum_type);
    for (int i = 0; i < columns * depths; i++) {
      xg_variable sum = xg_sum_at(sums, i / depths, row);
      xg_write(kernel, sum,
               multiply_add(kernel, weights.at[i], vector.at[i % depths], xg_read(kernel, sum)));
    }
  }
}

// Packs the values into the registers that an mma takes. Both operands must be zero past the last
// depth, since either could hold an infinity.
static patch as_words(xg_kernel *kernel, const patch *values, int count, xg_value exists) {
  int per_word = 4 / xg_type_bytes(values->at[0].type);
  patch words = {0};
  for (int i = 0; i < count; i += per_word) {
    xg_value word = xg_fragment_word(kernel, &values->at[i]);
    words.at[i / per_word] = xg_select(kernel, exists, word, xg_integer(kernel, XG_U32, 0));
  }
  return words;
}

static void multiply_on_tensor_cores(const xg_thin_sums *self, const xg_thin_product *product,
                                     xg_sums sums, patch weights, xg_expression position,
                                     xg_value exists) {
  xg_elemental *emitter = self->emitter;
  xg_type type = product->weights.array->shape->type;
  int columns = self->config->patch_columns, depths = self->config->patch_depths;
  int words = depths * xg_type_bytes(type) / 4;  // In each column and row.
  patch left = as_words(emitter->kernel, &weights, columns * depths, exists);
  for (int entry = 0; entry < xg_entry_count(sums); entry += 2) {
    xg_expression row = xg_clamp_below(emitter->algebra, xg_row_of_line(emitter, entry / 2),
                                       self->config->extent.rows);
    patch vector = {0};
    load_depths(self, &product->vectors, row, position, vector.at);
    patch right = as_words(emitter->kernel, &vector, depths, exists);
    for (int word = 0; word < words; word += 2) {
      for (int column = 0; column < columns; column += 2) {
        const xg_value *even = &left.at[column * words + word], *odd = even + words;
        xg_emit_mma(emitter->kernel, type, sums, column, entry,
                    (xg_value[]){even[0], odd[0], even[1], odd[1]}, &right.at[word]);
      }
    }
  }
}

// The threads that share an mma make the same trips, though some may then be past the end.
static void walk_depth(const xg_thin_sums *self, const xg_thin_product *products, int count) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_thin_config *config = self->config;
  int64_t sharers = config->uses_tensor_cores ? XG_MMA_SHARERS : 1;
  int64_t positions = products->depth / config->patch_depths,
          steps = xg_ceil_divide(positions, sharers);
  xg_expression first = xg_quotient(
      algebra, xg_scale_add(algebra, self->block.split, config->depth_threads, self->depth_thread),
      sharers);
  XG_FOR(kernel, step, xg_materialize(emitter, first, 0, XG_S32), xg_s32(kernel, steps),
         config->splits.count * config->depth_threads / sharers) {
    if (config->is_depth_minor || config->patch_depths > 1) xg_keep_rolled(kernel);
    xg_expression position = xg_scale_add(algebra, xg_bind(emitter, step, steps), sharers,
                                          xg_modulo(algebra, emitter->thread, sharers));
    xg_value exists = xg_emit_is_within(emitter, position, positions).values[0];
    position = xg_clamp_below(algebra, position, positions);
    patch weights[XG_THIN_PRODUCTS];
    for (int i = 0; i < count; i++) weights[i] = load_weights(self, &products[i].weights, position);
    for (int i = 0; i < count; i++) {
      if (config->uses_tensor_cores) {
        multiply_on_tensor_cores(self, &products[i], self->sums[i], weights[i], position, exists);
      } else {
        multiply_plainly(self, &products[i], self->sums[i], weights[i], position);
      }
    }
  }
}

// xg_sums counts what a warp holds: eight times a thread's lines, by four times its entries.
static xg_sums start_sums(xg_kernel *kernel, const xg_thin_config *config) {
  int entries = xg_rows_per_thread(config), count = config->patch_columns * entries;
  xg_sums sums = {8 * config->patch_columns, XG_MMA_SHARERS * entries,
                  XG_NEW_ARRAY(xg_kernel_arena(kernel), xg_variable, count)};
  for (int i = 0; i < count; i++)
    sums.slots[i] = xg_declare(kernel, xg_integer(kernel, config->sum_type, 0));
  return sums;
}

xg_thin_sums *xg_multiply_patches(xg_elemental *emitter, xg_thin_block block,
                                  const xg_thin_product *products, int count) {
  const xg_thin_config *config = emitter->section->config;
  xg_thin_sums *self = XG_NEW(emitter->algebra->arena, xg_thin_sums);
  *self = (xg_thin_sums){.emitter = emitter, .config = config, .block = block};
  place_thread(self);
  for (int i = 0; i < count; i++) self->sums[i] = start_sums(emitter->kernel, config);
  walk_depth(self, products, count);
  return self;
}

// A gap after every 32 columns keeps threads that store long vectors out of each other's banks.
xg_expression xg_offset_of_sum(xg_algebra *algebra, const xg_thin_config *config,
                               xg_expression line, xg_expression row, xg_expression column) {
  xg_expression spread = xg_scale_add(algebra, xg_quotient(algebra, column, 32), 4, column);
  return xg_scale_add(algebra, xg_scale_add(algebra, line, config->extent.rows, row),
                      xg_pitch_of_sums(config), spread);
}

static xg_value add_across(xg_kernel *kernel, xg_value sum, int64_t threads) {
  for (int64_t distance = threads / 2; distance > 0; distance /= 2)
    sum = xg_add(kernel, sum, xg_shuffle(kernel, XG_SHUFFLE_XOR, sum, xg_s32(kernel, distance)));
  return sum;
}

static xg_expression row_of_entry(const xg_thin_sums *self, int entry) {
  xg_elemental *emitter = self->emitter;
  if (!self->config->uses_tensor_cores) return xg_number(emitter->algebra, entry);
  return xg_at_lane(emitter->algebra, xg_columns_of_entries(emitter, entry - entry % 2), entry % 2);
}

void xg_stage_sums(xg_elemental *emitter, const xg_thin_sums *sums, int product,
                   xg_pointer staged) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_thin_config *config = sums->config;
  int64_t sharers = config->depth_threads / config->lines;
  int64_t unsummed = config->uses_tensor_cores ? 1 : sharers;
  xg_expression line = xg_quotient(algebra, sums->depth_thread, sharers);
  xg_expression columns = xg_scale_add(algebra, sums->column_thread, config->patch_columns,
                                       xg_lane_number(algebra, config->patch_columns));
  xg_value leads = xg_emit_is_zero(emitter, xg_modulo(algebra, sums->depth_thread, unsummed));
  for (int entry = 0; entry < xg_entry_count(sums->sums[product]); entry++) {
    xg_value values[XG_MAX_LANES];
    for (int i = 0; i < config->patch_columns; i++)
      values[i] =
          add_across(kernel, xg_read(kernel, xg_sum_at(sums->sums[product], i, entry)), unsummed);
    xg_expression row = row_of_entry(sums, entry);
    XG_IF(kernel,
          xg_and(kernel, leads, xg_emit_is_within(emitter, row, config->extent.rows).values[0])) {
      xg_store_lanes(emitter, staged, xg_offset_of_sum(algebra, config, line, row, columns),
                     (xg_lanes){config->patch_columns, values});
    }
  }
}
