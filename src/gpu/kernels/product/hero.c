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

// TF32 drops bits of its factors, and fp8 of its sums.
static bool is_precise_enough(const xg_target *target, const xg_instruction *dot) {
  xg_type type = operand_type(dot, 0);
  return xg_is_half(type) || !xg_is_float(type) ||
         xg_allows_reduced_precision(target, dot->attributes.dot->precision);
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
  xg_arena scratch = {0};
  xg_product_sizes sizes = xg_sizes_of_product(&scratch, dot);
  xg_arena_release(&scratch);
  bool fills_fragments =
      xg_min(sizes.left, xg_min(sizes.right, sizes.depth)) >= XG_FRAGMENT_COLUMNS;
  bool fits_32_bits = xg_max(sizes.left, xg_max(sizes.right, sizes.depth)) <= INT32_MAX / 2;
  return fills_fragments && fits_32_bits &&
         (xg_suits_warps(target, dot) || xg_suits_warpgroups(target, dot));
}

static bool same_axes(xg_matrix_dimensions one, xg_matrix_dimensions other) {
  return xg_list_equal(one.batch, other.batch) && xg_list_equal(one.rows, other.rows) &&
         xg_list_equal(one.columns, other.columns);
}

// Two products become one with twice the columns, as a gate and its values do.
static bool shares_left_operand(xg_section *section, const xg_product_config *config,
                                const xg_instruction *hero) {
  const xg_instruction *first = config->pipeline.consumers.heroes[0], *dot = hero->called[0]->root;
  return hero->operands[0] == first->operands[0] && xg_shape_equal(hero->shape, first->shape) &&
         operand_type(dot, 1) == operand_type(config->dot, 1) &&
         is_precise_enough(section->target, dot) &&
         same_axes(xg_operand_dimensions(section->arena, dot, 0), config->operands[0].axes);
}

static void describe_first_hero(xg_arena *arena, xg_product_config *config,
                                const xg_instruction *hero) {
  const xg_instruction *dot = config->dot = hero->called[0]->root;
  xg_product_sizes sizes = xg_sizes_of_product(arena, dot);
  config->extent = (xg_product_extent){.type = operand_type(dot, 0),
                                       .result_type = dot->shape->type,
                                       .batch = sizes.batch,
                                       .parts = 1,
                                       .rows = sizes.left,
                                       .columns = sizes.right,
                                       .depth = sizes.depth};
  config->operands[XG_LEFT_OPERAND] =
      (xg_mapped_matrix){.array = hero->operands[0], .axes = xg_operand_dimensions(arena, dot, 0)};
  xg_list dimensions = xg_list_copy(arena, XG_LIST(sizes.batch, sizes.left, sizes.right));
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
    config->operands[XG_RIGHT_OPERAND + consumers->hero_count] =
        (xg_mapped_matrix){.array = hero->operands[1],
                           .axes = xg_operand_dimensions(section->arena, hero->called[0]->root, 1)};
    consumers->heroes[consumers->hero_count++] = hero;
  }
  config->extent.rights = consumers->hero_count;
  return config;
}

xg_padded_index xg_product_result_index(xg_algebra *algebra, const xg_work *work, xg_expression row,
                                        xg_expression column) {
  xg_index index = xg_new_index(algebra, 3);
  index.at[0] = work->batch;
  index.at[1] = row;
  index.at[2] = column;
  return (xg_padded_index){.index = index};
}
