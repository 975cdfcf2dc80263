// What the files of this folder share.
#ifndef XG_GPU_KERNELS_SCALAR_OPERATIONS_H
#define XG_GPU_KERNELS_SCALAR_OPERATIONS_H

#include "gpu/kernels/scalar/scalar.h"

// The f8 family and f4, which live in registers as their bits.
static inline bool xg_is_small_float(xg_type type) {
  return xg_is_float(type) && xg_type_bits(type) < 16;
}

// Unary operations ignore `right`.
xg_value xg_emit_integer_operation(xg_kernel *kernel, xg_opcode opcode, xg_value left,
                                   xg_value right);
// On f32 or f64. The result will be rounded to `final_type`, which may allow a coarser method.
xg_value xg_emit_float_operation(xg_kernel *kernel, xg_opcode opcode, xg_type final_type,
                                 xg_value left, xg_value right);
xg_value xg_emit_float_quotient(xg_kernel *kernel, xg_type final_type, xg_value dividend,
                                xg_value divisor);
// Of any type. Where its operands come from may allow a cheaper method.
xg_value xg_emit_divide(xg_kernel *kernel, const xg_instruction *divide, xg_value dividend,
                        xg_value divisor);
xg_value xg_emit_exponential(xg_kernel *kernel, const xg_instruction *exponential, xg_value value);
xg_value xg_emit_rsqrt(xg_kernel *kernel, const xg_instruction *rsqrt,
                       xg_value value);  // Likewise.
xg_value xg_emit_reduce_precision(xg_kernel *kernel, xg_value value, int exponent_bits,
                                  int mantissa_bits);

// Converts two integers to a pair of 16-bit floats, if they are alike and narrow enough.
bool xg_convert_field_pair(xg_kernel *kernel, const xg_value *integers, xg_type type,
                           xg_value *out_pair);
// Whether the value is an integer that an f32 holds exactly.
bool xg_is_short_integer(xg_kernel *kernel, xg_value value);

// To and from f32.
xg_value xg_widen_small_float(xg_kernel *kernel, xg_value value);
xg_value xg_narrow_to_small_float(xg_kernel *kernel, xg_value value, xg_type type);

#endif
