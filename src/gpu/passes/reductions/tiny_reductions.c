// As a rule a reduction is not computed twice, since its copies might round differently. One over a
// few elements, such as the coordinates of a distance, is written out as plain arithmetic, which
// may be.
#include "core/passes/toolkit.h"
#include "gpu/passes/passes.h"

enum {
  LONGEST_FOLD = 4
};  // Coordinates in space. Each term is a copy of the code that computes it.

static xg_instruction *slice_at(xg_computation *computation, const xg_instruction *reduce,
                                xg_instruction *array, int64_t position) {
  xg_instruction *slice =
      xg_build_slice_along(computation, array, reduce->dimensions.items[0], position, position + 1);
  return xg_build_reshape(computation, slice, xg_sizes_of(reduce));
}

// A product is sliced before it is made, so that it can contract into the sum.
static xg_instruction *term_at(xg_computation *computation, const xg_instruction *reduce,
                               int64_t position) {
  xg_instruction *input = reduce->operands[0];
  if (input->opcode != XG_OPCODE_MULTIPLY || input->use_count > 1)
    return slice_at(computation, reduce, input, position);
  xg_instruction *left = slice_at(computation, reduce, input->operands[0], position);
  xg_instruction *right = input->operands[1] == input->operands[0]
                              ? left
                              : slice_at(computation, reduce, input->operands[1], position);
  return xg_build_binary(computation, XG_OPCODE_MULTIPLY, left, right);
}

static xg_instruction *write_out(xg_computation *computation, xg_instruction *reduce,
                                 void *unused) {
  (void)unused;
  if (reduce->opcode != XG_OPCODE_REDUCE || reduce->dimensions.count != 1) return NULL;
  xg_opcode opcode = xg_combiner_opcode(reduce->called[0]);
  int64_t length = reduce->operands[0]->shape->dimensions[reduce->dimensions.items[0]];
  if (opcode == XG_OPCODE_COUNT || length > LONGEST_FOLD) return NULL;
  xg_instruction *result = xg_build_fill(computation, reduce->operands[1], xg_sizes_of(reduce));
  for (int64_t i = 0; i < length; i++)
    result = xg_build_binary(computation, opcode, result, term_at(computation, reduce, i));
  return result;
}

xg_status xg_write_out_tiny_reductions(xg_module *module, void *target) {
  (void)target;
  xg_rewrite_control_computations(module, write_out, NULL);
  return XG_OK;
}
