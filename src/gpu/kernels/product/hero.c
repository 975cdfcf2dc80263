// The hero of a tiled product, and how its dot maps to the pipeline's products.
#include "gpu/kernels/product/internal.h"

static const xg_fusion_attributes hero_attributes = {.family = "tiled_product"};

bool xg_is_tiled_product(const xg_instruction *instruction) {
  return xg_has_family(instruction, hero_attributes.family);
}

xg_instruction *xg_build_tiled_product(xg_computation *computation, const xg_instruction *dot) {
  return xg_build_hero(computation, dot, hero_attributes);
}

static xg_type operand_type(const xg_instruction *dot, int side) {
  return dot->operands[side]->shape->type;
}

static const xg_dot_attributes *numbers_of(const xg_instruction *dot) {
  return xg_is_ragged(dot) ? &dot->attributes.ragged_dot->dot : dot->attributes.dot;
}

// A ragged dot's groups of right operands are their batch.
static xg_matrix_dimensions axes_of(xg_arena *arena, const xg_instruction *dot, int side) {
  if (!xg_is_ragged(dot)) return xg_operand_dimensions(arena, dot, side);
  xg_dot_attributes numbers = *numbers_of(dot);
  numbers.rhs_batch = dot->attributes.ragged_dot->rhs_group;
  xg_instruction plain = *dot;
  plain.attributes.dot = &numbers;
  return xg_operand_dimensions(arena, &plain, side);
}

static xg_product_extent extent_of(xg_arena *arena, const xg_instruction *dot) {
  const xg_shape *left = dot->operands[0]->shape;
  xg_matrix_dimensions axes = axes_of(arena, dot, 0);
  xg_product_extent extent = {
      .type = left->type,
      .result_type = dot->shape->type,
      .batch = xg_axis_size(arena, left, axes.batch),
      .parts = 1,
      .allows_eight_warps = true,
      .rows = xg_axis_size(arena, left, axes.rows),
      .columns = xg_axis_size(arena, dot->operands[1]->shape, axes_of(arena, dot, 1).rows),
      .depth = xg_axis_size(arena, left, axes.columns)};
  if (!xg_is_ragged(dot)) return extent;
  extent.has_ragged_depth = dot->attributes.ragged_dot->rhs_group.count == 0;
  *(extent.has_ragged_depth ? &extent.batch : &extent.row_groups) =
      dot->operands[2]->shape->dimensions[0];
  extent.reserved_bytes = xg_group_table_bytes(&extent);
  return extent;
}

// TF32 drops bits of its factors. fp8 drops bits of its sums, which XLA accepts only by default.
static bool is_precise_enough(const xg_target *target, const xg_instruction *dot) {
  xg_type type = operand_type(dot, 0);
  xg_precision precision = numbers_of(dot)->precision;
  if (xg_is_half(type) || !xg_is_float(type)) return true;
  return xg_allows_reduced_precision(target, precision) &&
         (type == XG_F32 || precision == XG_PRECISION_DEFAULT);
}

static bool holds_sums(const xg_instruction *dot) {
  xg_type type = dot->shape->type;
  return xg_is_float(operand_type(dot, 0)) ? xg_is_half(type) || type == XG_F32 : type == XG_S32;
}

bool xg_suits_warps(const xg_target *target, const xg_instruction *dot) {
  return operand_type(dot, 0) == operand_type(dot, 1) &&
         xg_has_tensor_cores_for(target, operand_type(dot, 0)) && holds_sums(dot) &&
         is_precise_enough(target, dot);
}

bool xg_suits_warpgroups(const xg_target *target, const xg_instruction *dot) {
  return target->has_warpgroups &&
         xg_warpgroups_multiply(operand_type(dot, 0), operand_type(dot, 1)) && holds_sums(dot) &&
         is_precise_enough(target, dot);
}

bool xg_suits_tiles(const xg_target *target, const xg_instruction *dot) {
  if (xg_is_ragged(dot) && !xg_is_simple_ragged_dot(dot)) return false;
  xg_arena scratch = {0};
  xg_product_extent extent = extent_of(&scratch, dot);
  xg_arena_release(&scratch);
  bool fills_fragments =
      xg_min(extent.rows, xg_min(extent.columns, extent.depth)) >= XG_FRAGMENT_COLUMNS;
  bool fits_32_bits = xg_max(extent.rows, xg_max(extent.columns, extent.depth)) <= INT32_MAX / 4;
  if (!fills_fragments || !fits_32_bits) return false;
  // cuBLAS cannot take a ragged dot back, so it must suit the family that takes any layout.
  if (xg_is_ragged(dot))
    return xg_suits_warps(target, dot) &&
           xg_element_count(dot->shape) <= INT32_MAX * (int64_t)XG_WARP_SIZE;
  return xg_suits_warps(target, dot) || xg_suits_warpgroups(target, dot);
}

static bool same_axes(xg_matrix_dimensions one, xg_matrix_dimensions other) {
  return xg_list_equal(one.batch, other.batch) && xg_list_equal(one.rows, other.rows) &&
         xg_list_equal(one.columns, other.columns);
}

// Two products become one with twice the columns, as a gate and its values do.
static bool shares_left_operand(xg_section *section, const xg_product_config *config,
                                const xg_instruction *hero) {
  const xg_instruction *first = config->pipeline.consumers.heroes[0], *dot = hero->called[0]->root;
  bool has_same_groups = dot->opcode == config->dot->opcode &&
                         (!xg_is_ragged(dot) || hero->operands[2] == first->operands[2]);
  return has_same_groups && hero->operands[0] == first->operands[0] &&
         xg_shape_equal(hero->shape, first->shape) &&
         operand_type(dot, 1) == operand_type(config->dot, 1) &&
         is_precise_enough(section->target, dot) &&
         same_axes(axes_of(section->arena, dot, 0), config->operands[0].axes);
}

static void describe_first_hero(xg_arena *arena, xg_product_config *config,
                                const xg_instruction *hero) {
  const xg_instruction *dot = config->dot = hero->called[0]->root;
  xg_product_extent extent = config->extent = extent_of(arena, dot);
  config->operands[XG_LEFT_OPERAND] =
      (xg_mapped_matrix){.array = hero->operands[0], .axes = axes_of(arena, dot, 0)};
  xg_list dimensions = xg_list_copy(arena, XG_LIST(extent.batch, extent.rows, extent.columns));
  config->pipeline = (xg_pipeline_config){
      .consumers = {.shape = *xg_array_shape(arena, dot->shape->type, dimensions),
                    .feature_dimension = dimensions.count - 1,
                    .order = xg_list_range(arena, 0, dimensions.count)},
      .types = {operand_type(dot, 0), operand_type(dot, 1)},
      .parts_per_group = 1};
}

xg_product_config *xg_start_product_config(xg_section *section) {
  xg_product_config *config = section->config = XG_NEW(section->arena, xg_product_config);
  xg_consumers *consumers = &config->pipeline.consumers;
  for (int i = 0; i < section->node_count; i++) {
    const xg_instruction *hero = section->nodes[i].instruction;
    if (section->nodes[i].is_input || !xg_is_tiled_product(hero)) continue;
    if (consumers->hero_count == 0)
      describe_first_hero(section->arena, config, hero);
    else if (consumers->hero_count == XG_MOST_HEROES || !shares_left_operand(section, config, hero))
      return NULL;
    config->operands[XG_RIGHT_OPERAND + consumers->hero_count] = (xg_mapped_matrix){
        .array = hero->operands[1], .axes = axes_of(section->arena, hero->called[0]->root, 1)};
    consumers->heroes[consumers->hero_count++] = hero;
  }
  config->extent.rights = consumers->hero_count;
  return config;
}

xg_consumer_usage xg_product_usage(const xg_product_config *config) {
  bool may_fold = config->extent.row_groups == 0;  // Every block must then have a part in it.
  return (xg_consumer_usage){
      .reads = {1, 1}, .folds_positions = may_fold, .folds_features = may_fold};
}

xg_padded_index xg_product_result_index(xg_algebra *algebra, const xg_work *work, xg_expression row,
                                        xg_expression column) {
  xg_index index = xg_new_index(algebra, 3);
  index.at[0] = work->batch;
  index.at[1] = row;
  index.at[2] = column;
  const xg_product_place *place = work->state;
  return xg_limited_index(algebra, index, row, place->row_slack, place->extent->rows);
}
