// One pass of a radix sort: the hero that moves records to where a stable sort by one digit would.
//
// Its operands are the starts, s32[rows, tiles, XG_RADIX], which say where in its row each tile's
// first record with each digit goes; the digits, s32[rows, length]; and the arrays to move, of the
// same sizes. Its results are those arrays.
#ifndef XG_GPU_KERNELS_SORT_DISTRIBUTION_H
#define XG_GPU_KERNELS_SORT_DISTRIBUTION_H

#include "gpu/kernels/scalar/record.h"

#define XG_DISTRIBUTION "distribution"

enum { XG_RADIX_BITS = 8, XG_RADIX = 1 << XG_RADIX_BITS };
enum { XG_DISTRIBUTION_STARTS, XG_DISTRIBUTION_DIGITS, XG_DISTRIBUTION_ARRAYS };

int64_t xg_distribution_tile(xg_record_type type);

#endif
