// Tiled products on Hopper. TMA reads both operands where they lie, so nothing may compute the left
// one. The right one may be expanded from bytes, on its way through registers.
#include "gpu/kernels/product/internal.h"
#include "gpu/target/techniques.h"

// The array of bytes that the operand takes element for element, or NULL.
static const xg_instruction *find_stored_bytes(const xg_section *section,
                                               const xg_instruction *operand) {
  int last = xg_node_of(section, operand)->position;
  bool *is_in_step = XG_NEW_ARRAY(section->arena, bool, last + 1);
  is_in_step[last] = true;
  for (int i = last; i >= 0; i--) {
    const xg_node *node = &section->nodes[i];
    const xg_instruction *array = node->instruction;
    if (!is_in_step[i]) continue;
    bool passes = !node->is_input && (array->opcode == XG_OPCODE_RESHAPE ||
                                      xg_has_trait(array->opcode, XG_ELEMENTWISE));
    if (!passes && array->opcode != XG_OPCODE_BROADCAST && xg_is_array(array->shape) &&
        xg_type_bytes(array->shape->type) == 1 && array->shape->type != XG_PRED)
      return array;
    for (int j = 0; passes && j < array->operand_count; j++)
      is_in_step[xg_operand_node(section, node, j)->position] = true;
  }
  return NULL;
}

static bool lay_out_operand(xg_section *section, xg_product_config *config, int operand) {
  xg_mapped_matrix *matrix = &config->operands[operand];
  const xg_instruction *array = matrix->array;
  if (xg_lay_out_matrix(section, array, matrix->axes, matrix)) return true;
  if (operand == XG_LEFT_OPERAND || !xg_is_half(config->extent.type)) return false;
  const xg_instruction *stored = find_stored_bytes(section, array);
  return stored && xg_lay_out_reshaped(section, stored, array->shape, matrix->axes, matrix);
}

static bool lay_out_operands(xg_section *section, xg_product_config *config) {
  xg_product_extent *extent = &config->extent;
  xg_type *types = config->pipeline.types;
  bool *orders = config->pipeline.is_column_major;
  for (int i = 0; i <= extent->rights; i++) {
    const xg_mapped_matrix *matrix = &config->operands[i];
    int side = i > XG_LEFT_OPERAND;
    if (!lay_out_operand(section, config, i)) return false;
    if (i == side) {
      orders[side] = matrix->is_column_major;
      types[side] = matrix->array->shape->type;
    }
    if (matrix->is_column_major != orders[side] || matrix->array->shape->type != types[side])
      return false;
  }
  extent->is_right_depth_minor = !orders[XG_RIGHT_OPERAND];
  if (config->operands[XG_RIGHT_OPERAND].reshaped ||
      (extent->type == XG_F32 && orders[XG_RIGHT_OPERAND])) {
    extent->staged_right_bytes = xg_type_bytes(types[XG_RIGHT_OPERAND]);
    return xg_allows(section->target, XG_TECHNIQUE_REGISTER_OPERANDS) && !orders[XG_LEFT_OPERAND] &&
           !extent->has_ragged_depth;
  }
  if (!xg_is_half(extent->type) && (orders[XG_LEFT_OPERAND] || orders[XG_RIGHT_OPERAND]))
    return false;
  // A copy cannot start within a vector, so a ragged dimension must run across the lines.
  if (extent->has_ragged_depth) return orders[XG_LEFT_OPERAND] && orders[XG_RIGHT_OPERAND];
  return !(extent->row_groups && orders[XG_LEFT_OPERAND]);
}

// Then the stored bytes stand for that array wherever the kernel asks for it.
static bool are_expanded_in_step(const xg_section *section, const xg_product_config *config) {
  for (int i = XG_RIGHT_OPERAND; i <= config->extent.rights; i++)
    if (config->operands[i].reshaped &&
        xg_node_of(section, config->operands[i].array)->demands.count != 1)
      return false;
  return true;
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
      !are_expanded_in_step(section, config) ||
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

static xg_lanes expand(xg_elemental *emitter, const xg_work *work, int operand,
                       xg_expression column, xg_expression depths, xg_lanes stored) {
  const xg_product_config *config = emitter->section->config;
  const xg_product_place *place = work->state;
  const xg_mapped_matrix *matrix = &config->operands[operand];
  const xg_instruction *hero = config->pipeline.consumers.heroes[operand - XG_RIGHT_OPERAND];
  stored.values = XG_COPY_ARRAY(emitter->algebra->arena, stored.values, stored.count);
  xg_provide(emitter, matrix->array, 0, stored);
  xg_lanes values = xg_value_at(emitter, hero->operands[1],
                                xg_matrix_index(emitter->algebra, matrix->reshaped, matrix->axes,
                                                place->batch, column, depths));
  xg_provide(emitter, matrix->array, 0, (xg_lanes){0});
  return values;
}

static void emit(xg_elemental *emitter, const xg_section *section) {
  (void)section;
  xg_run_pipeline(emitter, &(xg_pipeline_code){.locate = xg_locate_product,
                                               .copy = copy,
                                               .expand = expand,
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
