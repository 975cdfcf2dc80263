// Tiled products on Hopper. TMA reads both operands where they lie, so nothing may compute them.
#include "gpu/kernels/product/internal.h"

static bool lay_out_operands(xg_section *section, xg_product_config *config) {
  for (int i = 0; i <= config->extent.rights; i++) {
    xg_mapped_matrix *matrix = &config->operands[i];
    if (!xg_lay_out_matrix(section, matrix->array, matrix->axes, matrix)) return false;
    bool *is_column_major = &config->pipeline.is_column_major[i > XG_LEFT_OPERAND];
    if (i <= XG_RIGHT_OPERAND) *is_column_major = matrix->is_column_major;
    if (matrix->is_column_major != *is_column_major ||
        (matrix->is_column_major && !xg_is_half(config->extent.type)))
      return false;
  }
  // A copy cannot start within a vector, so a ragged dimension must run across the lines.
  const bool *orders = config->pipeline.is_column_major;
  if (config->extent.has_ragged_depth) return orders[XG_LEFT_OPERAND] && orders[XG_RIGHT_OPERAND];
  return !(config->extent.row_groups && orders[XG_LEFT_OPERAND]);
}

static bool configure(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  if (!xg_suits_warpgroups(section->target, hero->instruction->called[0]->root) ||
      !xg_may_run_by(section->target, hero->instruction, XG_RUN_BY_WARPGROUPS))
    return false;
  xg_product_config *config = xg_start_product_config(section);
  if (!config || !lay_out_operands(section, config)) return false;
  xg_pipeline_config *pipeline = &config->pipeline;
  const xg_tiling *tiling = &pipeline->tiling;
  xg_consumer_usage usage = xg_product_usage(config);
  if (!xg_analyze_consumers(section, &pipeline->consumers, usage) ||
      !xg_choose_warpgroup_tiling(section, &pipeline->consumers, config->extent, &pipeline->tiling))
    return false;
  for (int i = 0; i <= config->extent.rights; i++)
    xg_map_matrix(section, &config->operands[i],
                  i == XG_LEFT_OPERAND ? tiling->rows : xg_columns_per_right(tiling),
                  tiling->depth);
  return xg_configure_pipeline(section, pipeline) && xg_may_leave_library(section);
}

static void copy(xg_elemental *emitter, const xg_work *work, xg_expression step, int operand,
                 xg_swizzled_tile tile, xg_value mbarrier) {
  const xg_product_config *config = emitter->section->config;
  const xg_product_place *place = work->state;
  xg_corner corner = {place->batch,
                      operand == XG_LEFT_OPERAND ? work->first_row : work->first_column,
                      xg_affine(emitter->algebra, step, tile.columns, 0)};
  if (place->first_depth)
    corner.column = xg_scale_add(emitter->algebra, corner.column, 1, place->first_depth);
  xg_copy_tile(emitter, tile, &config->operands[operand], corner, mbarrier);
}

static void emit(xg_elemental *emitter, const xg_section *section) {
  (void)section;
  xg_run_pipeline(emitter, &(xg_pipeline_code){.locate = xg_locate_product,
                                               .copy = copy,
                                               .result_index = xg_product_result_index,
                                               .state = xg_tabulate_groups(emitter)});
}

const xg_family xg_warpgroup_product_family = {.name = "warpgroup_product",
                                               .owns = xg_is_tiled_product,
                                               .configure = configure,
                                               .emit = emit,
                                               .print = xg_print_pipeline,
                                               .joins_heroes = true,
                                               .stands_alone = true,
                                               .is_architecture_specific = true};
