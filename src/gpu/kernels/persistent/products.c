// A persistent loop's products, on mma.sync.
//
// A thread takes 16 bytes of depth at a time from either factor, which serve two mmas: the order of
// a sum is free, as long as both factors keep to it. Vectors come straight from the elemental
// emitter. Invariant weights are read once, and stay as fragments in registers or shared memory.
// Warps that share the depth each store a plane of sums, and whoever reads the product adds those.
#include <math.h>

#include "gpu/kernels/persistent/runner.h"
#include "gpu/kernels/tensor/tensor.h"

enum {
  WORDS = XG_VECTOR_BYTES / 4,  // In a thread's vector, and in its left fragment.
  STEPS = 2,                    // Of mma, in a chunk.
  MOST_SUM_FRAGMENTS = 8,       // 32 registers.
  UNROLLED_CHUNKS = 4,          // Their loads go out together.
};

static int64_t depth_of(const xg_phase *phase) {
  return phase->anchor->operands[0]->shape->dimensions[1];
}

static xg_type factor_type(const xg_phase *phase) {
  return phase->anchor->operands[0]->shape->type;
}

int xg_weight_words(const xg_product_phase *product) {
  return product->each.weights * product->each.depth * STEPS * WORDS;
}

// In accesses of one warp, roughly. Each plane is stored and read, and spare warps do nothing.
static double price(xg_product_axes warps, xg_product_axes each, int all_warps) {
  double busy = warps.weights * warps.vectors * warps.depth;
  double loads =
      each.depth * (2.0 * each.vectors + each.weights + 0.5 * each.weights * each.vectors);
  double sums = 3.0 * each.weights * each.vectors;
  return (loads + sums) * (busy + all_warps) / 2;
}

static void measure_tile(const xg_loop_schedule *schedule, xg_phase *phase) {
  xg_product_phase *product = &phase->product;
  const xg_shape *shape = phase->anchor->shape;
  for (int side = 0; side < 2; side++) product->extents[side] = shape->dimensions[side];
  for (int axis = 0; axis < XG_GRID_AXES; axis++) {
    xg_cut cut = phase->partition.cuts[axis];
    int64_t *extent = &product->extents[cut.stride < shape->dimensions[1]];
    if (cut.size) *extent = *extent / cut.size * xg_tile_length(cut.size, cut.blocks);
  }
  bool left_stays = schedule->body->is_invariant[phase->anchor->operands[0]->id];
  bool right_stays = schedule->body->is_invariant[phase->anchor->operands[1]->id];
  product->side =
      left_stays != right_stays ? right_stays : product->extents[1] >= product->extents[0];
}

bool xg_arrange_product(const xg_loop_schedule *schedule, xg_phase *phase) {
  xg_product_phase *product = &phase->product;
  measure_tile(schedule, phase);
  int64_t weights = xg_ceil_divide(product->extents[product->side], XG_FRAGMENT_ROWS);
  int64_t vectors = xg_ceil_divide(product->extents[!product->side], XG_FRAGMENT_COLUMNS);
  int64_t chunks =
      xg_ceil_divide(depth_of(phase) * xg_type_bytes(factor_type(phase)), XG_CHUNK_BYTES);
  int all = schedule->threads / XG_WARP_SIZE;
  if (weights * vectors > (int64_t)all * MOST_SUM_FRAGMENTS || chunks > INT16_MAX) return false;
  double best = INFINITY;
  xg_product_axes warps;
  for (warps.weights = 1; warps.weights <= xg_min(all, weights); warps.weights++) {
    for (warps.vectors = 1; warps.vectors <= xg_min(all / warps.weights, vectors);
         warps.vectors *= 2) {
      int room = (int)xg_min(all / (warps.weights * warps.vectors), chunks);
      for (warps.depth = 1; warps.depth <= room; warps.depth *= 2) {
        xg_product_axes each = {(int)xg_ceil_divide(weights, warps.weights),
                                (int)xg_ceil_divide(vectors, warps.vectors),
                                (int)xg_ceil_divide(chunks, warps.depth)};
        if (each.weights * each.vectors > MOST_SUM_FRAGMENTS || price(warps, each, all) >= best)
          continue;
        best = price(warps, each, all);
        product->warps = warps;
        product->each = each;
      }
    }
  }
  return best < INFINITY;
}

// A warp's place. Spare warps repeat another's.
typedef struct {
  xg_runner *runner;
  const xg_product_phase *product;
  xg_expression weights, vectors, depth;
  xg_value is_busy;
} product_warp;

static product_warp place_warp(xg_runner *runner) {
  xg_elemental *emitter = &runner->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_product_phase *product = &runner->phase->product;
  xg_product_axes warps = product->warps;
  int64_t busy = (int64_t)warps.weights * warps.vectors * warps.depth;
  xg_expression warp = xg_quotient(algebra, emitter->thread, XG_WARP_SIZE);
  xg_index at = xg_delinearize(algebra, xg_modulo(algebra, warp, busy),
                               XG_LIST(warps.vectors, warps.weights, warps.depth));
  return (product_warp){runner,   product,  at.at[1],
                        at.at[0], at.at[2], xg_emit_is_within(emitter, warp, busy).values[0]};
}

// The thread's row in one of its warp's squares of a factor, counted within the tile.
static xg_expression tile_row(const product_warp *self, int side, int square) {
  const xg_product_phase *product = self->product;
  bool is_weights = side == product->side;
  int rows = is_weights ? XG_FRAGMENT_ROWS * product->each.weights
                        : XG_FRAGMENT_COLUMNS * product->each.vectors;
  return xg_scale_add(self->runner->emitter.algebra, is_weights ? self->weights : self->vectors,
                      rows, xg_row_of_line(&self->runner->emitter, square));
}

// Rows past the tile repeat its last, and their sums are dropped. Depths past the end are zero.
static void load_square(const product_warp *self, int side, int square, xg_expression chunk,
                        xg_value *out_words) {
  xg_runner *runner = self->runner;
  xg_elemental *emitter = &runner->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_phase *phase = runner->phase;
  const int64_t *extents = self->product->extents;
  int lanes = XG_VECTOR_BYTES / xg_type_bytes(factor_type(phase));
  xg_expression row = xg_clamp_below(algebra, tile_row(self, side, square), extents[side]);
  xg_expression whole = xg_whole_offset(&runner->place, &phase->partition,
                                        xg_affine(algebra, row, side ? 1 : extents[1], 0));
  xg_expression vector =
      xg_scale_add(algebra, xg_scale_add(algebra, self->depth, self->product->each.depth, chunk),
                   XG_QUAD, xg_modulo(algebra, emitter->thread, XG_QUAD));
  xg_expression depths = xg_scale_add(algebra, vector, lanes, xg_lane_number(algebra, lanes));
  xg_index index = xg_delinearize(algebra, whole, xg_dimensions(phase->anchor->shape));
  index.at[0] = index.at[side];
  index.at[1] = xg_clamp_lanes(algebra, depths, depth_of(phase));
  xg_lanes loaded = xg_value_at(emitter, phase->anchor->operands[side], index);
  xg_lanes exists = xg_emit_is_within(emitter, depths, depth_of(phase));
  xg_value values[XG_MAX_LANES], zero = xg_float(runner->kernel, factor_type(phase), 0);
  for (int lane = 0; lane < lanes; lane++)
    values[lane] = xg_select(runner->kernel, xg_lane(exists, lane), xg_lane(loaded, lane), zero);
  for (int word = 0; word < WORDS; word++)
    out_words[word] = xg_fragment_word(runner->kernel, &values[word * lanes / WORDS]);
}

// The left fragments of both steps, one after the other.
static void load_fragments(const product_warp *self, int fragment, xg_expression chunk,
                           xg_value *out_words) {
  for (int half = 0; half < 2; half++) {
    xg_value words[WORDS];
    load_square(self, self->product->side, 2 * fragment + half, chunk, words);
    for (int word = 0; word < WORDS; word++) out_words[2 * word + half] = words[word];
  }
}

// In shared memory, fragments lie in the order in which they are used.
static xg_expression held_offset(const product_warp *self, int fragment, xg_expression chunk) {
  xg_algebra *algebra = self->runner->emitter.algebra;
  xg_product_axes each = self->product->each;
  xg_expression warp =
      xg_scale_add(algebra, self->weights, self->product->warps.depth, self->depth);
  xg_expression number =
      xg_affine(algebra, xg_scale_add(algebra, warp, each.depth, chunk), each.weights, fragment);
  xg_expression vector =
      xg_scale_add(algebra, number, (int64_t)STEPS * XG_WARP_SIZE,
                   xg_modulo(algebra, self->runner->emitter.thread, XG_WARP_SIZE));
  return xg_affine(algebra, vector, WORDS, 0);
}

static void move_held(const product_warp *self, int fragment, xg_expression chunk, bool stores,
                      xg_value *words) {
  xg_runner *runner = self->runner;
  xg_value first = xg_materialize(&runner->emitter, held_offset(self, fragment, chunk), 0, XG_S32);
  xg_pointer held = xg_advance(runner->kernel, *runner->held[runner->phase->number].arrays, first);
  for (int step = 0; step < STEPS; step++) {
    xg_value offset = xg_s32(runner->kernel, (int64_t)step * XG_WARP_SIZE * WORDS);
    if (stores)
      xg_store_vector(runner->kernel, held, offset, WORDS, &words[(ptrdiff_t)step * WORDS]);
    else
      xg_load_vector(runner->kernel, held, offset, WORDS, &words[(ptrdiff_t)step * WORDS]);
  }
}

static xg_value *words_in_registers(const product_warp *self, int fragment, int64_t chunk) {
  xg_value *words = self->runner->held[self->runner->phase->number].words;
  return &words[(chunk * self->product->each.weights + fragment) * STEPS * WORDS];
}

static void fill_shared_weights(const product_warp *self) {
  xg_runner *runner = self->runner;
  xg_kernel *kernel = runner->kernel;
  const xg_product_phase *product = self->product;
  xg_pointer held = xg_shared_array(kernel, XG_U32,
                                    (int64_t)xg_weight_words(product) * XG_WARP_SIZE *
                                        product->warps.weights * product->warps.depth);
  runner->held[runner->phase->number].arrays =
      xg_arena_copy(xg_kernel_arena(kernel), &held, sizeof held);
  XG_FOR(kernel, number, xg_s32(kernel, 0), xg_s32(kernel, product->each.depth), 1) {
    xg_keep_rolled(kernel);
    xg_expression chunk = xg_bind(&runner->emitter, number, product->each.depth);
    for (int fragment = 0; fragment < product->each.weights; fragment++) {
      xg_value words[STEPS * WORDS];
      load_fragments(self, fragment, chunk, words);
      move_held(self, fragment, chunk, true, words);
    }
  }
}

void xg_hold_weights(xg_runner *runner) {
  product_warp self = place_warp(runner);
  const xg_product_phase *product = self.product;
  if (product->weights_path == XG_PATH_SHARED) fill_shared_weights(&self);
  if (product->weights_path != XG_PATH_REGISTERS) return;
  runner->held[runner->phase->number].words =
      XG_NEW_ARRAY(xg_kernel_arena(runner->kernel), xg_value, xg_weight_words(product));
  for (int chunk = 0; chunk < product->each.depth; chunk++)
    for (int fragment = 0; fragment < product->each.weights; fragment++)
      load_fragments(&self, fragment, xg_number(runner->emitter.algebra, chunk),
                     words_in_registers(&self, fragment, chunk));
}

static void multiply_chunk(const product_warp *self, xg_sums sums, xg_expression chunk,
                           const xg_value *vectors) {
  const xg_product_phase *product = self->product;
  for (int fragment = 0; fragment < product->each.weights; fragment++) {
    xg_value loaded[STEPS * WORDS], *weights = loaded;
    if (product->weights_path == XG_PATH_REGISTERS)
      weights = words_in_registers(self, fragment, chunk->constant);
    else if (product->weights_path == XG_PATH_SHARED)
      move_held(self, fragment, chunk, false, loaded);
    else
      load_fragments(self, fragment, chunk, loaded);
    for (ptrdiff_t step = 0; step < STEPS; step++)
      for (ptrdiff_t square = 0; square < product->each.vectors; square++)
        xg_emit_mma(self->runner->kernel, factor_type(self->runner->phase), sums, 2 * fragment,
                    2 * (int)square, &weights[step * WORDS], &vectors[square * WORDS + 2 * step]);
  }
}

static void multiply_chunks(const product_warp *self, xg_sums sums, xg_expression first,
                            int count) {
  xg_algebra *algebra = self->runner->emitter.algebra;
  ptrdiff_t squares = self->product->each.vectors;
  xg_value *vectors = XG_NEW_ARRAY(algebra->arena, xg_value, count * squares * WORDS);
  for (int i = 0; i < count; i++)
    for (int square = 0; square < squares; square++)
      load_square(self, !self->product->side, square, xg_affine(algebra, first, 1, i),
                  &vectors[(i * squares + square) * WORDS]);
  for (int i = 0; i < count; i++)
    multiply_chunk(self, sums, xg_affine(algebra, first, 1, i), &vectors[i * squares * WORDS]);
}

static void multiply(const product_warp *self, xg_sums sums) {
  xg_elemental *emitter = &self->runner->emitter;
  xg_kernel *kernel = emitter->kernel;
  int chunks = self->product->each.depth;
  int at_once =
      (int)xg_clamp(2 * UNROLLED_CHUNKS / self->product->each.vectors, 1, UNROLLED_CHUNKS);
  int rolled = self->product->weights_path == XG_PATH_REGISTERS ? 0 : chunks / at_once;
  if (rolled > 0) {
    XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, rolled), 1) {
      xg_keep_rolled(kernel);
      multiply_chunks(self, sums,
                      xg_affine(emitter->algebra, xg_bind(emitter, trip, rolled), at_once, 0),
                      at_once);
    }
  }
  for (int first = rolled * at_once; first < chunks; first += at_once)
    multiply_chunks(self, sums, xg_number(emitter->algebra, first),
                    (int)xg_min(at_once, chunks - first));
}

static void store_sums(const product_warp *self, xg_sums sums, xg_pointer tile) {
  xg_elemental *emitter = &self->runner->emitter;
  xg_algebra *algebra = emitter->algebra;
  const int64_t *extents = self->product->extents;
  int side = self->product->side;
  int64_t pitch = xg_round_up(extents[0] * extents[1], WORDS);
  for (int line = 0; line < xg_line_count(sums); line++) {
    for (int entry = 0; entry < xg_entry_count(sums); entry++) {
      xg_expression at[2], pair = xg_columns_of_entries(emitter, entry - entry % 2);
      at[side] = tile_row(self, side, line);
      at[!side] =
          xg_scale_add(algebra, self->vectors, sums.columns, xg_at_lane(algebra, pair, entry % 2));
      xg_value exists = xg_emit_is_within(emitter, at[0], extents[0]).values[0];
      exists =
          xg_and(emitter->kernel, exists, xg_emit_is_within(emitter, at[1], extents[1]).values[0]);
      XG_IF(emitter->kernel, exists) {
        xg_expression offset = xg_scale_add(algebra, at[0], extents[1], at[1]);
        xg_store_lanes(emitter, tile, xg_scale_add(algebra, self->depth, pitch, offset),
                       xg_uniform(emitter, xg_read(emitter->kernel, xg_sum_at(sums, line, entry))));
      }
    }
  }
}

void xg_emit_product(xg_runner *runner) {
  product_warp self = place_warp(runner);
  const xg_stored_array *array = runner->schedule->array_of[runner->phase->anchor->id];
  XG_IF(runner->kernel, self.is_busy) {
    xg_sums sums = xg_new_sums(runner->kernel, XG_FRAGMENT_ROWS * self.product->each.weights,
                               XG_FRAGMENT_COLUMNS * self.product->each.vectors);
    multiply(&self, sums);
    store_sums(&self, sums, runner->arrays[array->number].written.shared);
  }
  if (array->in_global) xg_publish_tile(runner, array);
}
