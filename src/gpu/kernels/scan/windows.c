// Recognizes the reduce-windows that are scans.
#include "core/passes/toolkit.h"
#include "gpu/kernels/scan/scan.h"

int xg_window_axis(const xg_instruction *instruction) {
  if (instruction->opcode != XG_OPCODE_REDUCE_WINDOW) return -1;
  xg_opcode opcode = xg_combiner_opcode(instruction->called[0]);
  if (opcode != XG_OPCODE_COUNT && !xg_has_trait(opcode, XG_COMMUTATIVE)) return -1;
  int axis = -1;
  for (int i = 0; i < instruction->operands[0]->shape->rank; i++) {
    const xg_window_dimension *window = &instruction->attributes.window[i];
    if (window->stride != 1 || window->base_dilation != 1 || window->window_dilation != 1)
      return -1;
    if (window->size == 1 && window->padding_low == 0 && window->padding_high == 0) continue;
    if (axis >= 0 || window->reversed) return -1;
    axis = i;
  }
  return axis;
}

bool xg_is_scan(const xg_instruction *instruction) {
  int axis = xg_window_axis(instruction);
  if (axis < 0) return false;
  const xg_window_dimension *window = &instruction->attributes.window[axis];
  int64_t length = instruction->operands[0]->shape->dimensions[axis];
  return length > XG_LONGEST_PLAIN_WINDOW && window->size >= length &&
         window->padding_low + window->padding_high == window->size - 1 &&
         (window->padding_low == 0 || window->padding_high == 0);
}

bool xg_is_flagged_scan(const xg_instruction *scan) {
  int count = scan->operand_count / 2;
  if (count < 2 || xg_type_of(scan->operands[count - 1]) != XG_PRED) return false;
  xg_instruction *const *parameters = scan->called[0]->parameters.items;
  const xg_instruction *flag = xg_output(scan->called[0], count - 1);
  return flag->opcode == XG_OPCODE_OR && flag->operands[0] == parameters[count - 1] &&
         flag->operands[1] == parameters[2 * count - 1] &&
         xg_is_splat_of(scan->operands[count - 1], 1) &&
         xg_is_splat_of(scan->operands[2 * count - 1], 0);
}
