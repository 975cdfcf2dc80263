// The tiled kernel: the products of problem.h, on the pipeline of tensor/pipeline.h.
#include "gpu/kernels/convolution/convolution.h"
#include "gpu/kernels/convolution/matrices.h"
#include "gpu/kernels/tensor/pipeline.h"

typedef struct {
  xg_backend_config base;
  xg_tiling tiling;
} hero_config;

static void print_hero(xg_text *text, const xg_backend_config *base) {
  xg_print_tiling(text, &((const hero_config *)base)->tiling);
}

const xg_backend_config *xg_choose_tiling(xg_arena *arena, const xg_target *target,
                                          const xg_instruction *convolution) {
  xg_convolution_problem problem = xg_describe_convolution(convolution, true);
  xg_product_extent extent = {.type = problem.input->type,
                              .result_type = problem.output->type,
                              .batch = 1,
                              .parts = problem.groups * problem.phases,
                              .rows = problem.rows.count,
                              .columns = problem.columns,
                              .depth = problem.depth.count,
                              .rights = 1};
  hero_config config = {{print_hero}, xg_choose_warp_tiling(target, extent, convolution)};
  return xg_arena_copy(arena, &config, sizeof config);
}

typedef struct {
  xg_pipeline_config pipeline;
  xg_convolution_problem problem;
  xg_operand_layout layout;
} tiled_config;

static bool configure(xg_section *section, xg_node *hero, int variant) {
  tiled_config *config = section->config = XG_NEW(section->arena, tiled_config);
  xg_pipeline_config *pipeline = &config->pipeline;
  const xg_instruction *fusion = hero->instruction;
  const xg_convolution_problem *problem = &config->problem;
  config->problem = xg_describe_convolution(fusion->called[0]->root, true);
  *pipeline = (xg_pipeline_config){
      .consumers =
          xg_start_consumers(section, hero, (int)problem->numbers->output_feature, variant),
      .tiling = ((const hero_config *)xg_config_of(fusion->attributes.fusion, print_hero))->tiling,
      .types = {problem->input->type, problem->kernel->type},
      .parts_per_group = problem->phases};
  pipeline->drains_columns = !xg_stores_features_last(&pipeline->consumers) && problem->phases == 1;
  xg_consumer_usage usage = {.folds_positions = !pipeline->drains_columns};
  if (pipeline->drains_columns)
    usage.thread_dimensions = xg_row_dimensions(section->arena, problem);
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
  const tiled_config *config = emitter->section->config;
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

static bool owns(const xg_instruction *instruction) {
  return xg_has_family(instruction, xg_tiled_convolution_family.name);
}

const xg_family xg_tiled_convolution_family = {.name = "convolution",
                                               .owns = owns,
                                               .configure = configure,
                                               .count_variants = xg_count_root_orders,
                                               .emit = emit,
                                               .keeps_to_its_kind = true};
