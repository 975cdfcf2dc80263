// Makes scans out of windows that are nearly so.
#include "core/passes/toolkit.h"
#include "gpu/kernels/scan/scan.h"
#include "gpu/passes/lowering/lowering.h"

xg_instruction *xg_build_scan(xg_computation *computation, int count,
                              xg_instruction *const *operands, xg_computation *combiner) {
  return xg_build_cumulative(computation, count, operands, combiner, 0, false);
}

// Where every window reaches one end of the line, and the first holds at most one element, each
// holds one more than the last. Exclusive scans are written so.
static xg_instruction *shift_into_scan(xg_computation *computation, xg_instruction *instruction,
                                       void *state) {
  (void)state;
  int axis = xg_window_axis(instruction), count = instruction->operand_count / 2;
  if (axis < 0 || xg_is_scan(instruction)) return NULL;
  const xg_window_dimension *window = &instruction->attributes.window[axis];
  int64_t results = xg_result_shape(instruction->shape, 0)->dimensions[axis];
  bool is_reversed = window->padding_high > window->padding_low;
  int64_t near = is_reversed ? window->padding_high : window->padding_low;
  int64_t shift = near - (window->size - 1);
  if (results <= XG_LONGEST_PLAIN_WINDOW || near < results - 1 || shift < 0 || shift >= results)
    return NULL;
  xg_padding_dimension padding[XG_MAX_RANK] = {0};
  padding[axis].low = is_reversed ? window->padding_low : shift;
  padding[axis].high = is_reversed ? shift : window->padding_high;
  xg_instruction **operands =
      XG_COPY_ARRAY(xg_arena_of(computation), instruction->operands, 2 * count);
  for (int i = 0; i < count; i++)
    operands[i] = xg_build_pad(computation, operands[i], operands[count + i], padding);
  return xg_build_cumulative(computation, count, operands, instruction->called[0], axis,
                             is_reversed);
}

xg_status xg_lower_scans(xg_module *module, void *context) {
  xg_rewrite_unfused(module, shift_into_scan, context);
  return XG_OK;
}
