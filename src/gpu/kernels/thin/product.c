// The hero of a thin kernel, and how a dot's dimensions map to its axes.
#include <math.h>

#include "core/ir/builder.h"
#include "gpu/kernels/thin/config.h"
#include "gpu/kernels/thin/thin.h"

static const xg_fusion_attributes hero_attributes = {.family = "thin_product"};

bool xg_is_thin_product(const xg_instruction *instruction) {
  return xg_has_family(instruction, hero_attributes.family);
}

xg_thin_product xg_describe_thin_product(xg_arena *arena, const xg_instruction *hero) {
  const xg_instruction *dot = hero->called[0]->root;
  xg_product_sizes sizes = xg_sizes_of_product(arena, dot);
  int side = sizes.right >= sizes.left;  // Of the weights.
  return (xg_thin_product){
      .hero = hero,
      .vectors = {hero->operands[!side], xg_operand_dimensions(arena, dot, !side)},
      .weights = {hero->operands[side], xg_operand_dimensions(arena, dot, side)},
      .extent = {.batch = sizes.batch,
                 .rows = xg_min(sizes.left, sizes.right),
                 .columns = xg_max(sizes.left, sizes.right),
                 .is_transposed = side == 0 && sizes.right > 1},
      .depth = sizes.depth,
      .precision = dot->attributes.dot->precision,
  };
}

xg_index xg_thin_index(xg_algebra *algebra, const xg_thin_operand *operand, xg_expression batch,
                       xg_expression place, xg_expression depth) {
  return xg_matrix_index(algebra, operand->array->shape, operand->axes, batch, place, depth);
}

static xg_instruction *clone_on_parameters(xg_computation *computation, const xg_instruction *dot) {
  for (int side = 0; side < 2; side++) xg_build_parameter(computation, dot->operands[side]->shape);
  return xg_append_clone(computation, dot, computation->parameters.items);
}

xg_instruction *xg_build_thin_product(xg_computation *computation, const xg_instruction *dot) {
  return xg_build_hero(computation, dot, hero_attributes);
}

double xg_thin_product_seconds(const xg_target *target, const xg_instruction *dot) {
  xg_arena scratch = {0};
  xg_computation *trial = xg_computation_create(xg_module_create(&scratch, "trial"), "trial");
  xg_instruction *hero = xg_build_thin_product(trial, clone_on_parameters(trial, dot));
  xg_instruction_vector alone = {&hero, 1, 1};
  const bool *writable = XG_NEW_ARRAY(&scratch, bool, trial->instructions.count);
  const xg_section *section =
      xg_choose_section(&scratch, target, (xg_section_outline){alone, alone, writable});
  double seconds = section ? section->cost.seconds : INFINITY;
  xg_arena_release(&scratch);
  return seconds;
}
