// A reduction with a few results side by side, such as the three components of a force, becomes one
// reduction for each. They then share, in one thread, the work that is broadcast to all of them.
#include "core/ir/builder.h"
#include "core/ir/rewrite.h"
#include "gpu/passes/passes.h"

enum {
  NARROW_RESULTS = 4,  // Coordinates in space, or colours.
  LONG_FOLD = 64,  // A guess: a shorter one saves too little to repay a copy of the code for each.
  SEARCH_DEPTH = 4,  // Bounds the search, which walks the graph as a tree.
};

// Whether a computed value, with as many elements as the fold has, is broadcast along the last
// dimension.
static bool broadcasts_work_along_last(const xg_instruction *value, int depth) {
  int last = value->shape->rank - 1;
  if (value->opcode == XG_OPCODE_BROADCAST) {
    const xg_instruction *source = value->operands[0];
    return !xg_list_contains(value->dimensions, last) && source->operand_count > 0 &&
           source->opcode != XG_OPCODE_GET_TUPLE_ELEMENT &&
           xg_element_count(source->shape) * value->shape->dimensions[last] ==
               xg_element_count(value->shape);
  }
  for (int i = 0;
       i < value->operand_count && depth > 0 && xg_has_trait(value->opcode, XG_ELEMENTWISE); i++)
    if (broadcasts_work_along_last(value->operands[i], depth - 1)) return true;
  return false;
}

// A product is sliced before it is made, so that it can contract into its sum.
static xg_instruction *build_part(xg_computation *computation, xg_instruction *input, int place) {
  int last = input->shape->rank - 1;
  if (input->opcode != XG_OPCODE_MULTIPLY || input->use_count > 1)
    return xg_build_slice_along(computation, input, last, place, place + 1);
  xg_instruction *factors[2];
  for (int i = 0; i < 2; i++)
    factors[i] = xg_build_slice_along(computation, input->operands[i], last, place, place + 1);
  return xg_build_binary(computation, XG_OPCODE_MULTIPLY, factors[0], factors[1]);
}

static xg_instruction *split_reduction(xg_computation *computation, xg_instruction *reduce,
                                       void *state) {
  (void)state;
  if (reduce->opcode != XG_OPCODE_REDUCE || reduce->operand_count != 2 || reduce->shape->rank == 0)
    return NULL;
  xg_instruction *input = reduce->operands[0], *parts[NARROW_RESULTS];
  int last = input->shape->rank - 1;
  int64_t count = input->shape->dimensions[last];
  if (xg_list_contains(reduce->dimensions, last) || count < 2 || count > NARROW_RESULTS)
    return NULL;
  if (xg_element_count(input->shape) / xg_element_count(reduce->shape) < LONG_FOLD ||
      !broadcasts_work_along_last(input, SEARCH_DEPTH))
    return NULL;
  for (int i = 0; i < count; i++) {
    xg_instruction *part = build_part(computation, input, i);
    parts[i] = xg_build_reduce(computation, XG_OPERANDS(part, reduce->operands[1]),
                               reduce->dimensions, reduce->called[0]);
  }
  return xg_build_concatenate(computation, (int)count, parts, reduce->shape->rank - 1);
}

xg_status xg_split_narrow_reductions(xg_module *module, void *target) {
  (void)target;
  xg_rewrite_control_computations(module, split_reduction, NULL);
  return XG_OK;
}
