// Tiled convolutions on mma.sync, for any layout and window.
#include "gpu/kernels/convolution/images.h"
#include "gpu/kernels/convolution/matrices.h"
#include "gpu/kernels/convolution/tiled.h"

typedef struct {
  xg_pipeline_config pipeline;
  xg_convolution_problem problem;
  xg_operand_layout layout;
} warp_config;

// A producer would be enough to keep the hero from them.
static bool must_leave_to_warpgroups(xg_section *section, const xg_instruction *hero) {
  if (xg_runner_of_convolution(section->target, hero) != XG_CONVOLVE_BY_WARPGROUPS) return false;
  for (int i = 0; i < XG_MATRIX_COUNT; i++)
    if (!xg_node_of(section, hero->operands[i])->is_input) return true;
  xg_image_layout unused;
  return xg_lay_out_images(section, hero, &unused);
}

static bool configure(xg_section *section, xg_node *hero, int variant) {
  const xg_instruction *fusion = hero->instruction, *convolution = fusion->called[0]->root;
  if (must_leave_to_warpgroups(section, fusion)) return false;
  warp_config *config = section->config = XG_NEW(section->arena, warp_config);
  xg_pipeline_config *pipeline = &config->pipeline;
  const xg_convolution_problem *problem = &config->problem;
  config->problem = xg_describe_convolution(convolution, true);
  xg_consumer_usage usage = xg_start_convolution(section, hero, variant, problem, pipeline);
  pipeline->tiling =
      xg_choose_warp_tiling(section->target, xg_extent_of_convolution(problem), convolution);
  config->layout = (xg_operand_layout){fusion, problem, &pipeline->tiling,
                                       .keeps_row_order = pipeline->drains_columns};
  if (!xg_lay_out_operands(section, &config->layout, usage.reads)) return false;
  for (int i = 0; i < XG_MATRIX_COUNT; i++)
    pipeline->is_column_major[i] = config->layout.is_column_major[i];
  pipeline->tiling.extent.rows =
      xg_matrix_of(&(xg_implicit_product){.layout = &config->layout}, XG_INPUT_MATRIX).rows;
  return xg_analyze_consumers(section, &pipeline->consumers, usage) &&
         xg_configure_pipeline(section, pipeline);
}

static void locate(xg_elemental *emitter, xg_work *work) {
  const warp_config *config = emitter->section->config;
  xg_implicit_product product = {&config->layout,
                                 xg_part_of(emitter->algebra, &config->problem, work->part)};
  work->state = xg_arena_copy(emitter->algebra->arena, &product, sizeof product);
  work->steps = xg_count_steps(emitter, &product);
}

static void fill(xg_elemental *emitter, const xg_work *work, xg_expression step, int operand,
                 xg_tile tile) {
  xg_matrix matrix = xg_matrix_of(work->state, operand);
  step = xg_renumber_step(emitter, work->state, step);
  xg_fill_tile(emitter, tile, &matrix,
               operand == XG_INPUT_MATRIX ? work->first_row : work->first_column,
               xg_affine(emitter->algebra, step, tile.columns, 0));
}

static xg_padded_index result_index(xg_algebra *algebra, const xg_work *work, xg_expression row,
                                    xg_expression column) {
  const xg_implicit_product *product = work->state;
  xg_index digits = xg_row_digits(algebra, product, row);
  return (xg_padded_index){.index = xg_part_output(algebra, &product->part, digits, column)};
}

static void emit(xg_elemental *emitter, const xg_section *section) {
  (void)section;
  xg_run_pipeline(emitter, &(xg_pipeline_code){locate, fill, .result_index = result_index});
}

const xg_family xg_tiled_convolution_family = {.name = "convolution",
                                               .owns = xg_is_tiled_convolution,
                                               .configure = configure,
                                               .count_variants = xg_count_root_orders,
                                               .emit = emit,
                                               .print = xg_print_pipeline,
                                               .keeps_to_its_kind = true};
