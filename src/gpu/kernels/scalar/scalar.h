// HLO's arithmetic on values in registers, for every element type.
// Each operation rounds to its own type, so a value is the same in every kernel that computes it.
#ifndef XG_GPU_KERNELS_SCALAR_SCALAR_H
#define XG_GPU_KERNELS_SCALAR_SCALAR_H

#include "core/ir/graph.h"
#include "gpu/llvm/builder.h"

// The elements that one thread handles side by side. A count of one stands for every lane.
typedef struct {
  int count;
  const xg_value *values;
} xg_lanes;

static inline xg_value xg_lane(xg_lanes lanes, int lane) {
  return lanes.values[lanes.count == 1 ? 0 : lane];
}

// An elementwise instruction, or a bitcast-convert between types of one width. Neighbouring lanes
// use packed instructions where those give the same bits. The result lives in the kernel's arena.
xg_lanes xg_emit_elementwise(xg_kernel *kernel, const xg_instruction *instruction,
                             const xg_lanes *operands);
// left * right + addend, rounded once, for f16, bf16, f32 and f64. The flags negate either term.
xg_lanes xg_emit_multiply_add(xg_kernel *kernel, xg_lanes left, xg_lanes right, xg_lanes addend,
                              bool negate_product, bool negate_addend);
// A computation over scalars, such as a reducer or a comparator.
void xg_emit_scalar_call(xg_kernel *kernel, const xg_computation *computation,
                         const xg_value *arguments, xg_value *out_results);

// Single operations, with the same meaning as the instructions.
xg_value xg_emit_unary(xg_kernel *kernel, xg_opcode opcode, xg_value operand);
xg_value xg_emit_binary(xg_kernel *kernel, xg_opcode opcode, xg_value left, xg_value right);
xg_value xg_emit_reciprocal(xg_kernel *kernel, xg_value value);  // 1 / value, in f32 or f64.
xg_value xg_emit_compare(xg_kernel *kernel, xg_comparison comparison, xg_value left,
                         xg_value right);
// An integer of the same width that compares as the float does in the total order.
xg_value xg_total_order_key(xg_kernel *kernel, xg_value value);
static inline xg_type xg_total_order_key_type(xg_type type) {
  return xg_integer_type(xg_type_bits(type), type != XG_F8E8M0FNU);
}
xg_value xg_emit_convert(xg_kernel *kernel, xg_value operand, xg_type type);

#endif
