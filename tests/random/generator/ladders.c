// What JAX's associative_scan unrolls into. Integers wrap, so every grouping gives the same bits.
#include "support/ladders.h"

#include "random/generator/scope.h"

// Composes x -> m * x + c, or else does something that is not associative.
static xg_computation *build_step(scope *self, xg_type type) {
  xg_computation *step = xg_computation_create(self->computation->module, "step");
  for (int i = 0; i < 4; i++) xg_build_parameter(step, xg_scalar_shape(type));
  xg_instruction *const *given = step->parameters.items;
  xg_instruction *factor = xg_build_binary(step, XG_OPCODE_MULTIPLY, given[0], given[2]);
  xg_instruction *term = xg_build_binary(step, XG_OPCODE_MULTIPLY, given[1], given[2]);
  term = xg_build_binary(step, one_in(self, 5) ? XG_OPCODE_XOR : XG_OPCODE_ADD, term, given[3]);
  step->root = xg_build_tuple(step, XG_OPERANDS(factor, term));
  return step;
}

void add_ladder(scope *self) {
  static const xg_type types[] = {XG_S32, XG_U32, XG_S8, XG_U64};
  xg_computation *body = self->computation;
  xg_list sizes = sizes_of(any_array(self));
  if (xg_list_product(sizes) == 0) return;
  int axis = (int)below(self, sizes.count);
  xg_type type = ANY_OF(self, types);
  xg_list mirrored = {one_in(self, 3), xg_list_range(self->arena, axis, axis + 1).items};
  xg_instruction *arrays[2];
  for (int i = 0; i < 2; i++) {
    // An even factor would soon wipe out all that came before.
    xg_instruction *array = exact_operand_of(self, type, sizes).instruction;
    array = xg_build_binary(body, XG_OPCODE_OR, array, xg_build_like(body, array, i == 0));
    arrays[i] = xg_build_reverse(body, array, mirrored);
  }
  build_ladder(body, build_step(self, type), arrays, axis);
  for (int i = (int)below(self, 2); i < 2; i++)
    offer(self, exact(xg_build_reverse(body, arrays[i], mirrored), INFINITY, true));
}
