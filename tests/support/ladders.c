#include "support/ladders.h"

#include "core/passes/toolkit.h"

enum { MOST_ARRAYS = 2 };

static xg_instruction *every_second(xg_computation *computation, xg_instruction *array, int axis,
                                    int64_t start, int64_t limit) {
  xg_slice_dimension slice[XG_MAX_RANK] = {0};
  for (int i = 0; i < array->shape->rank; i++)
    slice[i] = i == axis ? (xg_slice_dimension){start, limit, 2}
                         : (xg_slice_dimension){0, array->shape->dimensions[i], 1};
  return xg_build_slice(computation, array, slice);
}

static xg_instruction *spread(xg_computation *computation, xg_instruction *array, int axis,
                              int parity, int64_t length) {
  xg_padding_dimension padding[XG_MAX_RANK] = {0};
  padding[axis] = (xg_padding_dimension){parity, (length + 1 + parity) % 2, 1};
  return xg_build_pad(computation, array, xg_build_scalar(computation, xg_type_of(array), 0),
                      padding);
}

void build_ladder(xg_computation *computation, const xg_computation *step, xg_instruction **arrays,
                  int axis) {
  int count = step->parameters.count / 2;
  int64_t length = arrays[0]->shape->dimensions[axis];
  assert(count >= 1 && count <= MOST_ARRAYS);
  if (length < 2) return;
  xg_instruction *arguments[2 * MOST_ARRAYS] = {0}, *odds[MOST_ARRAYS] = {0};
  for (int i = 0; i < 2 * count; i++)
    arguments[i] =
        every_second(computation, arrays[i % count], axis, i / count, length - 1 + i / count);
  xg_instruction *pairs = xg_build_applied(computation, step, arguments, xg_sizes_of(arguments[0]));
  for (int i = 0; i < count; i++) odds[i] = pairs->operands[i];
  build_ladder(computation, step, odds, axis);
  for (int i = 0; i < count; i++) {
    arguments[i] = xg_build_slice_along(computation, odds[i], axis, 0, (length - 1) / 2);
    arguments[count + i] = every_second(computation, arrays[i], axis, 2, length);
  }
  xg_instruction *rest = xg_build_applied(computation, step, arguments, xg_sizes_of(arguments[0]));
  for (int i = 0; i < count; i++) {
    xg_instruction *first = xg_build_slice_along(computation, arrays[i], axis, 0, 1);
    xg_instruction *evens =
        xg_build_concatenate(computation, XG_OPERANDS(first, rest->operands[i]), axis);
    evens = spread(computation, evens, axis, 0, length);
    arrays[i] = xg_build_binary(computation, XG_OPCODE_ADD, evens,
                                spread(computation, odds[i], axis, 1, length));
  }
}
