// Rows and columns past the results' ends repeat the last, and are not stored.
#include "gpu/kernels/pairs/pairs.h"

#include "gpu/kernels/elemental/folds.h"
#include "gpu/kernels/elemental/regions.h"

enum { SQUARE = XG_SQUARE_EDGE * XG_SQUARE_EDGE };

typedef struct {
  xg_elemental *emitter;
  const xg_pairs_config *config;
  xg_index corner;        // The tile's first result.
  xg_pointer *slices;     // For each staged broadcast, by position and then along its side.
  xg_accumulator *folds;  // For each square.
} pair_thread;

static xg_index locate_tile(xg_elemental *emitter, const xg_pairs_config *config) {
  xg_algebra *algebra = emitter->algebra;
  xg_list sizes = xg_index_space(config->reduce);
  int64_t *tiles = XG_COPY_ARRAY(algebra->arena, sizes.items, sizes.count);
  for (const xg_pair_axis *axis = config->axes; axis < config->axes + 2; axis++)
    tiles[axis->dimension] = xg_ceil_divide(axis->size, axis->tile);
  xg_index corner =
      xg_delinearize(algebra, xg_bind(emitter, emitter->block, emitter->section->blocks),
                     (xg_list){sizes.count, tiles});
  for (const xg_pair_axis *axis = config->axes; axis < config->axes + 2; axis++)
    corner.at[axis->dimension] = xg_affine(algebra, corner.at[axis->dimension], axis->tile, 0);
  return corner;
}

static xg_index moved(const pair_thread *self, xg_index index, xg_pair_side side,
                      xg_expression distance) {
  xg_algebra *algebra = self->emitter->algebra;
  int dimension = self->config->axes[side].dimension;
  return xg_index_with(algebra, index, dimension,
                       xg_scale_add(algebra, distance, 1, index.at[dimension]));
}

// Where a square begins in the tile.
static xg_expression square_start(const pair_thread *self, xg_pair_side side, int square) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_pair_axis *axes = self->config->axes;
  xg_expression thread = (side == XG_DOWN ? xg_quotient : xg_modulo)(algebra, self->emitter->thread,
                                                                     axes[XG_ACROSS].threads);
  return xg_affine(algebra, thread, XG_SQUARE_EDGE,
                   side == XG_DOWN ? square * axes[XG_DOWN].threads * XG_SQUARE_EDGE : 0);
}

static xg_index result_in_square(const pair_thread *self, int square, xg_expression row,
                                 xg_expression column) {
  xg_algebra *algebra = self->emitter->algebra;
  row = xg_scale_add(algebra, row, 1, square_start(self, XG_DOWN, square));
  column = xg_scale_add(algebra, column, 1, square_start(self, XG_ACROSS, square));
  return moved(self, moved(self, self->corner, XG_DOWN, row), XG_ACROSS, column);
}

// Neighbouring threads lie along whichever is last in the source: the depth, or the side.
static void stage_slice(const pair_thread *self, int number, xg_expression first_position) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_pairs_config *config = self->config;
  xg_staged_broadcast staged = config->staged.items[number];
  const xg_pair_axis *axis = &config->axes[staged.side];
  xg_list kept = staged.broadcast->dimensions;
  bool is_depth_last = xg_list_contains(config->reduce->dimensions, kept.items[kept.count - 1]);
  int64_t count = config->slice * axis->tile;
  XG_FOR(kernel, element, xg_thread_index(kernel), xg_s32(kernel, count), XG_BLOCK_THREADS) {
    xg_index digits = xg_delinearize(
        algebra, xg_bind(emitter, element, count),
        is_depth_last ? XG_LIST(axis->tile, config->slice) : XG_LIST(config->slice, axis->tile));
    xg_expression step = digits.at[is_depth_last], place = digits.at[!is_depth_last];
    xg_index result = moved(self, self->corner, staged.side, place);
    result.at[axis->dimension] = xg_clamp_below(algebra, result.at[axis->dimension], axis->size);
    xg_expression position =
        xg_clamp_below(algebra, xg_scale_add(algebra, step, 1, first_position), config->depth);
    xg_index term = xg_reduce_operand_index(algebra, config->reduce, result, position);
    xg_lanes value = xg_value_at(emitter, staged.broadcast->operands[0],
                                 xg_view_operand_index(algebra, staged.broadcast, term));
    xg_store_lanes(emitter, self->slices[number],
                   xg_scale_add(algebra, step, xg_staged_pitch(config, staged.side), place), value);
  }
}

static void provide_square(const pair_thread *self, int number, int square, xg_expression step) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  xg_staged_broadcast staged = self->config->staged.items[number];
  if (staged.side == XG_ACROSS && square > 0) return;
  xg_expression place = xg_scale_add(algebra, xg_lane_number(algebra, XG_SQUARE_EDGE), 1,
                                     square_start(self, staged.side, square));
  xg_lanes edge =
      xg_load_lanes(emitter, self->slices[number],
                    xg_scale_add(algebra, step, xg_staged_pitch(self->config, staged.side), place));
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, SQUARE, &values);
  for (int lane = 0; lane < SQUARE; lane++)
    values[lane] =
        edge.values[staged.side == XG_DOWN ? lane / XG_SQUARE_EDGE : lane % XG_SQUARE_EDGE];
  xg_provide(emitter, staged.broadcast, 0, lanes);
}

static void fold_step(const pair_thread *self, xg_expression first_position, xg_expression step) {
  xg_algebra *algebra = self->emitter->algebra;
  const xg_pairs_config *config = self->config;
  xg_expression lane = xg_lane_number(algebra, SQUARE);
  xg_expression position =
      xg_define(algebra, xg_scale_add(algebra, step, 1, first_position), config->depth, 0);
  for (int square = 0; square < config->squares; square++) {
    for (int i = 0; i < config->staged.count; i++) provide_square(self, i, square, step);
    xg_index results = result_in_square(self, square, xg_quotient(algebra, lane, XG_SQUARE_EDGE),
                                        xg_modulo(algebra, lane, XG_SQUARE_EDGE));
    xg_fold_later_inputs(self->emitter, &self->folds[square],
                         xg_reduce_operand_index(algebra, config->reduce, results, position),
                         SQUARE, NULL);
  }
}

static void fold_slice(const pair_thread *self, xg_expression first_position) {
  xg_elemental *emitter = self->emitter;
  xg_kernel *kernel = emitter->kernel;
  const xg_pairs_config *config = self->config;
  for (int i = 0; i < config->staged.count; i++) stage_slice(self, i, first_position);
  xg_barrier(kernel);
  xg_expression left = xg_affine(emitter->algebra, first_position, -1, config->depth);
  xg_value steps =
      xg_materialize(emitter, xg_clamp_below(emitter->algebra, left, config->slice + 1), 0, XG_S32);
  XG_FOR(kernel, step, xg_s32(kernel, 0), steps, 1) {
    xg_keep_rolled(kernel);
    fold_step(self, first_position, xg_bind(emitter, step, config->slice));
  }
  if (config->slice < config->depth) xg_barrier(kernel);
}

static void finish_square(const pair_thread *self, int square) {
  xg_elemental *emitter = self->emitter;
  xg_algebra *algebra = emitter->algebra;
  const xg_instruction *reduce = self->config->reduce;
  const xg_shape *shape = xg_result_shape(reduce->shape, 0);
  const xg_lanes *results = xg_finish_fold(emitter, &self->folds[square]);
  int lanes = (int)xg_gcd(self->config->axes[XG_ACROSS].size, XG_SQUARE_EDGE);
  for (int first = 0; first < SQUARE; first += lanes) {
    xg_index index = result_in_square(
        self, square, xg_number(algebra, first / XG_SQUARE_EDGE),
        xg_affine(algebra, xg_lane_number(algebra, lanes), 1, first % XG_SQUARE_EDGE));
    for (int i = 0; i < xg_result_count(reduce->shape); i++)
      xg_provide(emitter, reduce, i, (xg_lanes){lanes, results[i].values + first});
    XG_IF(emitter->kernel,
          xg_emit_exists(emitter, shape, (xg_padded_index){.index = index}).values[0]) {
      index = xg_checked_index(emitter, index, shape);
      xg_emit_roots(emitter, emitter->section->roots,
                    xg_linearize(algebra, index, xg_dimensions(shape)));
    }
  }
}

void xg_emit_pairs(xg_elemental *emitter, const xg_section *section) {
  xg_kernel *kernel = emitter->kernel;
  xg_arena *arena = emitter->algebra->arena;
  const xg_pairs_config *config = section->config;
  pair_thread self = {emitter, config, locate_tile(emitter, config),
                      XG_NEW_ARRAY(arena, xg_pointer, config->staged.count),
                      XG_NEW_ARRAY(arena, xg_accumulator, config->squares)};
  for (int i = 0; i < config->staged.count; i++) {
    xg_staged_broadcast staged = config->staged.items[i];
    self.slices[i] = xg_shared_array(kernel, staged.broadcast->shape->type,
                                     config->slice * xg_staged_pitch(config, staged.side));
  }
  for (int i = 0; i < config->squares; i++)
    self.folds[i] = xg_start_fold(emitter, config->reduce, SQUARE);
  int64_t slices = xg_ceil_divide(config->depth, config->slice);
  XG_FOR(kernel, slice, xg_s32(kernel, 0), xg_s32(kernel, slices), 1) {
    if (slices > 1) xg_keep_rolled(kernel);
    fold_slice(&self,
               xg_affine(emitter->algebra, xg_bind(emitter, slice, slices), config->slice, 0));
  }
  for (int i = 0; i < config->squares; i++) finish_square(&self, i);
}
