// Recognizes an integer that was cut out of a word by shifts, masks and casts, as packed and
// quantized values are. A conversion can then take its bits straight from the word.
#ifndef XG_GPU_LLVM_FIELDS_H
#define XG_GPU_LLVM_FIELDS_H

#include "gpu/llvm/builder.h"

// The number that `width` bits of a u32 spell from `position` up, plus an offset.
typedef struct {
  xg_value word;
  int position, width;
  bool is_signed;
  int64_t offset;
} xg_bit_field;

enum { XG_WIDEST_FIELD = 16 };  // Offsets have no more bits either.

// Fails for other types than integers of up to 32 bits, for constants, for wider fields, and
// where the technique is disabled.
bool xg_find_bit_field(xg_kernel *kernel, xg_value value, xg_bit_field *out_field);

#endif
