// A stack of small matrices, taken apart into one array over the batch for each element.
#ifndef XG_GPU_PASSES_ALGEBRA_ELEMENTS_H
#define XG_GPU_PASSES_ALGEBRA_ELEMENTS_H

#include "core/ir/lapack_call.h"

// Whether the routine's arithmetic on one matrix is little enough to write out.
bool xg_is_small_factorization(const xg_factorization *problem);
// The results of such a call, from its operands, in elementwise operations alone.
xg_lapack_arrays xg_write_out_factorization(xg_computation *computation,
                                            const xg_factorization *problem,
                                            xg_lapack_arrays operands);

// The part at a position along a dimension, which it loses.
xg_instruction *xg_build_unstacked(xg_computation *computation, xg_instruction *array,
                                   int dimension, int64_t position);
// Parts of one shape, along a new dimension.
xg_instruction *xg_build_stack(xg_computation *computation, int count, xg_instruction *const *parts,
                               int dimension);

#endif
