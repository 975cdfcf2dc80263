// Keys as unsigned integers, and counts of their digits: what radix sort and radix selection share.
#ifndef XG_GPU_PASSES_LOWERING_DIGITS_H
#define XG_GPU_PASSES_LOWERING_DIGITS_H

#include "gpu/kernels/sort/sort.h"
#include "gpu/passes/lowering/lowering.h"

// Whether a sort or top-k orders by its first operand alone, and that can be cut into digits.
bool xg_has_radix_order(const xg_instruction *hero, xg_key_order *out_order);
// Integers of u32 or u64 that ascend in that order, and have no more bits than the values.
xg_instruction *xg_build_radix_keys(xg_computation *computation, xg_instruction *values,
                                    xg_key_order order);
// The other way, for an order without classes.
xg_instruction *xg_build_values_of_keys(xg_computation *computation, xg_instruction *keys,
                                        xg_key_order order, xg_type type);
// So many bits from `shift` up, as s32.
xg_instruction *xg_build_digits(xg_computation *computation, xg_instruction *keys, int shift,
                                int bits);

// For each row along the last dimension: the sum of the s32 `terms` at each place in [0, size).
xg_instruction *xg_build_sums_by_place(xg_computation *computation, xg_instruction *places,
                                       xg_instruction *terms, int64_t size, bool are_unique);
// Likewise, how often each number in [0, bins) occurs.
xg_instruction *xg_build_histogram(xg_computation *computation, xg_instruction *numbers,
                                   int64_t bins);
xg_instruction *xg_build_running_sum(xg_computation *computation, xg_instruction *counts, int axis);

#endif
