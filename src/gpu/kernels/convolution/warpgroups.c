// Tiled convolutions on Hopper. TMA reads both operands where they lie, so nothing may compute
// them.
#include "gpu/kernels/convolution/images.h"
#include "gpu/kernels/convolution/tiled.h"

typedef struct {
  xg_pipeline_config pipeline;
  xg_image_layout layout;
} warpgroup_config;

static xg_product_extent padded_extent(const xg_image_layout *layout) {
  const xg_convolution_problem *problem = &layout->problem;
  xg_product_extent extent = xg_extent_of_convolution(problem);
  extent.rows = xg_padded_rows(layout)->count;
  extent.depth = xg_padded_depth(layout)->count;
  extent.gathers_left = layout->images[XG_LEFT_OPERAND].map.mode == XG_TENSOR_MAP_IM2COL;
  if (layout->sums_pixels) return extent;
  int64_t step = XG_SWIZZLE_BYTES / xg_type_bytes(extent.type);
  extent.zeros_in_step =
      (int)xg_max(0, step - xg_round_up(xg_channel_count(problem), xg_fragment_depth(extent.type)));
  double kept = 1;
  for (int i = 0; i < problem->rank; i++)
    kept *= (double)problem->numbers->window[i].size /
            (double)(problem->depth.sizes[i] * problem->phases_along[i]);
  extent.skipped_share = 1 - kept;
  return extent;
}

static bool configure(xg_section *section, xg_node *hero, int variant) {
  if (xg_runner_of_convolution(section->target, hero->instruction) == XG_CONVOLVE_BY_WARPS)
    return false;
  warpgroup_config *config = section->config = XG_NEW(section->arena, warpgroup_config);
  xg_pipeline_config *pipeline = &config->pipeline;
  xg_image_layout *layout = &config->layout;
  if (!xg_lay_out_images(section, hero->instruction, layout)) return false;
  xg_consumer_usage usage =
      xg_start_convolution(section, hero, variant, &layout->problem, pipeline);
  pipeline->is_column_major[XG_LEFT_OPERAND] = layout->sums_pixels;
  pipeline->is_column_major[XG_RIGHT_OPERAND] =
      layout->sums_pixels || layout->weights.is_column_major;
  xg_product_extent extent = padded_extent(layout);
  if (!xg_analyze_consumers(section, &pipeline->consumers, usage) ||
      !xg_choose_warpgroup_tiling(section, &pipeline->consumers, extent, &pipeline->tiling) ||
      !xg_configure_pipeline(section, pipeline))
    return false;
  xg_map_images(section, layout, &pipeline->tiling);
  section->tensor_operations =
      2 * xg_multiplication_count(&layout->problem) * (1 - extent.skipped_share);
  return true;
}

// Zero if every phase takes all steps.
static int64_t steps_per_tap(const warpgroup_config *config) {
  const xg_image_layout *layout = &config->layout;
  if (layout->sums_pixels || layout->problem.phases == 1) return 0;
  return layout->taps.sizes[layout->problem.rank] / config->pipeline.tiling.depth;
}

// Phases differ in their steps, and a persistent block tends to meet the same part in every row of
// tiles. So each round of the blocks turns the phases by one.
static xg_expression rotated_part(xg_algebra *algebra, const warpgroup_config *config,
                                  const xg_work *work) {
  const xg_tiling *tiling = &config->pipeline.tiling;
  int64_t phases = config->layout.problem.phases;
  int64_t rows = xg_max(1, tiling->blocks / (tiling->extent.parts * tiling->column_tiles));
  xg_expression turned =
      xg_scale_add(algebra, xg_quotient(algebra, work->row_tile, rows), 1, work->part);
  return xg_scale_add(algebra, xg_quotient(algebra, work->part, phases), phases,
                      xg_modulo(algebra, turned, phases));
}

static void locate(xg_elemental *emitter, xg_work *work) {
  xg_algebra *algebra = emitter->algebra;
  const warpgroup_config *config = emitter->section->config;
  xg_image_product product = {&config->layout, xg_part_of(algebra, &config->layout.problem,
                                                          rotated_part(algebra, config, work))};
  work->state = xg_arena_copy(algebra->arena, &product, sizeof product);
  if (steps_per_tap(config))
    work->steps = xg_count_kept_steps(emitter, &product.part, steps_per_tap(config));
}

static void copy(xg_elemental *emitter, const xg_work *work, xg_expression step, int operand,
                 xg_swizzled_tile tile, xg_value mbarrier) {
  const warpgroup_config *config = emitter->section->config;
  const xg_image_product *product = work->state;
  if (steps_per_tap(config))
    step = xg_renumber_kept_step(emitter, &product->part, steps_per_tap(config), step);
  xg_operand_corner corner = {*product, operand,
                              operand == XG_LEFT_OPERAND ? work->first_row : work->first_column,
                              xg_affine(emitter->algebra, step, tile.columns, 0)};
  xg_copy_operand_tile(emitter, corner, tile, mbarrier);
}

static xg_padded_index result_index(xg_algebra *algebra, const xg_work *work, xg_expression row,
                                    xg_expression column) {
  const xg_image_product *product = work->state;
  xg_index digits =
      xg_split_digits(algebra, product->part.problem, xg_padded_rows(product->layout), row);
  return (xg_padded_index){.index = xg_part_output(algebra, &product->part, digits, column)};
}

static void emit(xg_elemental *emitter, const xg_section *section) {
  (void)section;
  xg_run_pipeline(emitter, &(xg_pipeline_code){locate, .copy = copy, .result_index = result_index});
}

const xg_family xg_warpgroup_convolution_family = {.name = "warpgroup_convolution",
                                                   .owns = xg_is_tiled_convolution,
                                                   .configure = configure,
                                                   .count_variants = xg_count_root_orders,
                                                   .emit = emit,
                                                   .print = xg_print_pipeline,
                                                   .stands_alone = true,
                                                   .is_architecture_specific = true};
