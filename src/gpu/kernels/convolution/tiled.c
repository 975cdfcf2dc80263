// The tiled kernel: a block multiplies one tile of one product (see problem.h) on tensor cores, and
// passes its results through shared memory to their consumers.
#include <math.h>

#include "gpu/kernels/convolution/consumers.h"
#include "gpu/kernels/convolution/convolution.h"
#include "gpu/kernels/convolution/matrices.h"
#include "gpu/kernels/reduction/split.h"

enum { SPARE_SHARED_BYTES = 64 };  // For tickets and alignment.
enum { STAGED_LANES = 4 };         // Partial sums of f32 in one vector.

typedef struct {
  xg_consumers consumers;
  xg_convolution_problem problem;
  xg_tiling tiling;
  xg_split_sums split;
  xg_operand_layout layout;
  bool drains_columns;
  xg_split_reduction reduction;  // If there are any.
} tiled_plan;

static int drained_lanes(const tiled_plan *plan) {
  return (int)xg_gcd(plan->problem.columns,
                     XG_VECTOR_BYTES / xg_type_bytes(plan->problem.output->type));
}

static bool plan_reductions(xg_section *section, tiled_plan *plan) {
  const xg_tiling *tiling = &plan->tiling;
  xg_node_vector reductions = plan->consumers.reductions;
  if (reductions.count == 0) return true;
  plan->reduction =
      xg_reserve_split_reduction(section, reductions, plan->problem.groups * tiling->column_tiles,
                                 plan->problem.phases * tiling->row_tiles, tiling->columns);
  int64_t staged = xg_partial_bytes(reductions) * drained_lanes(plan) * tiling->threads;
  return tiling->result_bytes + staged + SPARE_SHARED_BYTES <=
         section->target->shared_bytes_per_block;
}

// The cost model counts the trips to memory, and the products mostly hide behind those.
static double exposed_seconds(const xg_target *target, const tiled_plan *plan) {
  const xg_convolution_problem *problem = &plan->problem;
  double bytes = (double)xg_shape_bytes(problem->input) + (double)xg_shape_bytes(problem->kernel);
  return plan->tiling.seconds - fmin(plan->tiling.seconds, bytes / target->costs->bytes_per_second);
}

static bool plan_tiled(xg_section *section, xg_node *hero, int variant) {
  tiled_plan *plan = section->config = XG_NEW(section->arena, tiled_plan);
  const xg_instruction *fusion = hero->instruction;
  plan->problem = xg_describe_convolution(fusion->called[0]->root, true);
  plan->tiling = xg_read_tiling(section->target, &plan->problem, fusion);
  plan->consumers = xg_start_consumers(section, hero, &plan->problem, variant);
  plan->drains_columns = !xg_stores_features_last(&plan->consumers) && plan->problem.phases == 1;
  section->threads = plan->tiling.threads;
  section->copies = XG_VECTOR_BYTES / xg_type_bytes(fusion->shape->type);
  section->extra_seconds = exposed_seconds(section->target, plan);
  section->tensor_operations =
      2 * (double)xg_element_count(fusion->shape) * (double)xg_fold_length(fusion->called[0]->root);
  plan->split = xg_splits_of(&plan->problem, &plan->tiling);
  xg_convolution_usage usage = {.has_reductions = !plan->drains_columns};
  if (plan->drains_columns)
    usage.thread_dimensions = xg_row_dimensions(section->arena, &plan->problem);
  plan->layout = (xg_operand_layout){fusion, &plan->problem, &plan->tiling,
                                     .keeps_row_order = plan->drains_columns};
  if (!xg_lay_out_operands(section, &plan->layout, usage.reads) ||
      !xg_analyze_consumers(section, &plan->consumers, usage) || !plan_reductions(section, plan))
    return false;
  xg_reserve_split_sums(section, &plan->split);
  return true;
}

// What one block works on.
typedef struct {
  const tiled_plan *plan;
  xg_implicit_product product;
  xg_expression tile, split, row_tile, column_tile;
  xg_expression corners[XG_MATRIX_COUNT];       // The tile's first row and first column.
  xg_expression warp_corners[XG_MATRIX_COUNT];  // The warp's, within the tile.
  xg_tile tiles[XG_MATRIX_COUNT];
  xg_sums sums;
  xg_accumulators folds;
} block;

// Blocks that run together share their rows of the input, and then their depths.
static block locate_block(xg_elemental *emitter, const tiled_plan *plan) {
  xg_algebra *algebra = emitter->algebra;
  const xg_tiling *tiling = &plan->tiling;
  int64_t parts = plan->problem.groups * plan->problem.phases;
  int64_t tiles = plan->split.splits.tiles;
  xg_expression number = xg_bind(emitter, emitter->block, emitter->section->blocks);
  block self = {.plan = plan, .tile = xg_modulo(algebra, number, tiles)};
  self.split = xg_quotient(algebra, number, tiles);
  xg_index digits =
      xg_delinearize(algebra, self.tile, XG_LIST(tiling->row_tiles, parts, tiling->column_tiles));
  self.row_tile = digits.at[0];
  self.product =
      (xg_implicit_product){&plan->layout, xg_part_of(algebra, &plan->problem, digits.at[1])};
  self.column_tile = digits.at[2];
  self.corners[XG_INPUT_MATRIX] = xg_affine(algebra, self.row_tile, tiling->rows, 0);
  self.corners[XG_KERNEL_MATRIX] = xg_affine(algebra, self.column_tile, tiling->columns, 0);
  xg_index warp = xg_delinearize(
      algebra, xg_quotient(algebra, emitter->thread, XG_WARP_SIZE),
      XG_LIST(tiling->rows / tiling->warp_rows, tiling->columns / tiling->warp_columns));
  self.warp_corners[XG_INPUT_MATRIX] = xg_affine(algebra, warp.at[0], tiling->warp_rows, 0);
  self.warp_corners[XG_KERNEL_MATRIX] = xg_affine(algebra, warp.at[1], tiling->warp_columns, 0);
  return self;
}

static void fill_step(xg_elemental *emitter, void *state, xg_expression step, xg_expression stage) {
  const block *self = state;
  step = xg_renumber_step(emitter, &self->product, step);
  for (int operand = 0; operand < XG_MATRIX_COUNT; operand++) {
    xg_matrix matrix = xg_matrix_of(&self->product, operand);
    xg_tile tile = xg_tile_stage(emitter, self->tiles[operand], stage);
    xg_fill_tile(emitter, tile, &matrix, self->corners[operand],
                 xg_affine(emitter->algebra, step, tile.columns, 0));
  }
}

static void multiply_step(xg_elemental *emitter, void *state, xg_expression step,
                          xg_expression stage) {
  (void)step;
  const block *self = state;
  xg_tile left = xg_tile_stage(emitter, self->tiles[XG_INPUT_MATRIX], stage);
  xg_tile right = xg_tile_stage(emitter, self->tiles[XG_KERNEL_MATRIX], stage);
  xg_multiply_tiles(emitter, self->sums, left, self->warp_corners[XG_INPUT_MATRIX], right,
                    self->warp_corners[XG_KERNEL_MATRIX]);
}

static void multiply(xg_elemental *emitter, block *self) {
  xg_kernel *kernel = emitter->kernel;
  const xg_tiling *tiling = &self->plan->tiling;
  for (int operand = 0; operand < XG_MATRIX_COUNT; operand++)
    self->tiles[operand] =
        xg_new_tile(kernel, self->plan->problem.input->type,
                    operand == XG_INPUT_MATRIX ? tiling->rows : tiling->columns, tiling->depth,
                    self->plan->layout.is_column_major[operand], tiling->stages);
  self->sums = xg_new_sums(kernel, tiling->warp_rows, tiling->warp_columns);
  xg_tile_loop loop = {.limit = tiling->steps,
                       .stages = tiling->stages,
                       .fill = fill_step,
                       .consume = multiply_step,
                       .state = self};
  loop.begin = xg_materialize(
      emitter, xg_affine(emitter->algebra, self->split, tiling->steps_per_split, 0), 0, XG_S32);
  xg_value steps = xg_count_steps(emitter, &self->product);
  loop.end = xg_minimum(kernel, xg_add_integer(kernel, loop.begin, tiling->steps_per_split), steps);
  xg_run_tile_loop(emitter, &loop);
  xg_barrier(kernel);
}

static void finish_results(xg_elemental *emitter, void *state, xg_expression row,
                           xg_expression column, xg_lanes values) {
  const block *self = state;
  xg_index digits = xg_row_digits(emitter->algebra, &self->product, row);
  xg_consume_results(emitter, &self->plan->consumers,
                     xg_part_output(emitter->algebra, &self->product.part, digits, column), values,
                     self->folds);
}

// Partial reductions are staged as [line][run][thread of the line][lane of the run], with runs of
// one vector, so that neighbouring threads write neighbouring banks.
static xg_list staged_line(xg_arena *arena, const tiled_plan *plan) {
  int64_t lanes = drained_lanes(plan), run = xg_min(lanes, STAGED_LANES);
  return xg_list_copy(arena, XG_LIST(lanes / run, plan->tiling.columns / lanes, run));
}

static void emit_feature_roots(xg_elemental *emitter, xg_expression group, xg_expression place) {
  xg_algebra *algebra = emitter->algebra;
  const tiled_plan *plan = emitter->section->config;
  int64_t columns = plan->problem.columns, tiles = plan->tiling.column_tiles;
  xg_list line = staged_line(algebra->arena, plan);
  xg_index at = xg_delinearize(algebra, place, line);
  xg_index digits = {
      4, (xg_expression[]){xg_modulo(algebra, group, tiles), at.at[1], at.at[0], at.at[2]}};
  xg_expression column =
      xg_linearize(algebra, digits, XG_LIST(tiles, line.items[1], line.items[0], line.items[2]));
  XG_IF(emitter->kernel, xg_emit_is_within(emitter, column, columns).values[0]) {
    xg_emit_roots(emitter, plan->consumers.feature_roots,
                  xg_scale_add(algebra, xg_quotient(algebra, group, tiles), columns,
                               xg_define(algebra, column, columns, 0)));
  }
}

// In draining, each thread has kept to one vector of columns.
static void finish_reductions(xg_elemental *emitter, const block *self) {
  xg_algebra *algebra = emitter->algebra;
  const tiled_plan *plan = self->plan;
  xg_list line = staged_line(algebra->arena, plan);
  int64_t lines = plan->tiling.threads / line.items[1];
  xg_index thread = xg_delinearize(algebra, emitter->thread, XG_LIST(lines, line.items[1]));
  xg_index lane = xg_delinearize(algebra, xg_lane_number(algebra, drained_lanes(plan)),
                                 XG_LIST(line.items[0], line.items[2]));
  xg_index digits = {4, (xg_expression[]){thread.at[0], lane.at[0], thread.at[1], lane.at[1]}};
  xg_partials staged =
      xg_shared_partials(emitter, plan->consumers.reductions, lines * plan->tiling.columns);
  xg_store_partials(
      emitter, staged,
      xg_linearize(algebra, digits, xg_list_concatenate(algebra->arena, XG_LIST(lines), line)),
      self->folds);
  xg_reduction_split share = {&plan->reduction, .epilogue = emit_feature_roots};
  share.tile =
      xg_scale_add(algebra, self->product.part.group, plan->tiling.column_tiles, self->column_tile);
  share.number =
      xg_scale_add(algebra, self->row_tile, plan->problem.phases,
                   xg_linearize(algebra, self->product.part.phase,
                                (xg_list){plan->problem.rank, plan->problem.phases_along}));
  xg_finish_staged_columns(emitter, &share, staged, lines);
  xg_merge_reduction(emitter, &share);
}

static void drain(xg_elemental *emitter, block *self) {
  xg_kernel *kernel = emitter->kernel;
  const tiled_plan *plan = self->plan;
  xg_tile results = xg_new_result_tile(kernel, plan->problem.output->type, plan->tiling.rows,
                                       plan->tiling.columns, plan->drains_columns);
  xg_store_sums(emitter, self->sums, results, self->warp_corners[XG_INPUT_MATRIX],
                self->warp_corners[XG_KERNEL_MATRIX]);
  xg_barrier(kernel);
  self->folds = xg_start_folds(emitter, plan->consumers.reductions, drained_lanes(plan));
  xg_drain_tile(emitter, results,
                &(xg_drain){self->corners[XG_INPUT_MATRIX], self->corners[XG_KERNEL_MATRIX],
                            xg_matrix_of(&self->product, XG_INPUT_MATRIX).rows,
                            plan->problem.columns, finish_results, self});
  if (self->folds.count > 0) finish_reductions(emitter, self);
}

static void emit_tiled(xg_elemental *emitter, const xg_section *section) {
  const tiled_plan *plan = section->config;
  block self = locate_block(emitter, plan);
  multiply(emitter, &self);
  xg_reuse_shared_memory(emitter->kernel);
  xg_add_split_sums(emitter, &plan->split, self.tile, self.split, self.sums.slots);
  drain(emitter, &self);
}

static bool owns(const xg_instruction *instruction) {
  return xg_has_family(instruction, xg_tiled_convolution_family.name);
}

const xg_family xg_tiled_convolution_family = {.name = "convolution",
                                               .owns = owns,
                                               .configure = plan_tiled,
                                               .count_variants = xg_count_root_orders,
                                               .emit = emit_tiled,
                                               .keeps_to_its_kind = true};
