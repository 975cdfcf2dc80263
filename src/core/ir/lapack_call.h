// A routine of LAPACK's as an instruction: a custom call such as "__lapack$getrf". It takes the
// arrays that the routine reads and gives a tuple of those that it writes, each behind one batch
// dimension. Since they are row-major, a matrix is the transpose of the one that is factored.
// A kernel that takes a call's place leaves its status zero, and a failure shows in the factors.
#ifndef XG_CORE_IR_LAPACK_CALL_H
#define XG_CORE_IR_LAPACK_CALL_H

#include "core/ir/graph.h"
#include "core/lapack/routines.h"

// By xg_lapack_array. Those of no use are NULL.
typedef struct {
  xg_instruction *at[XG_ARRAY_COUNT];
} xg_lapack_arrays;

// Completes a problem with the type and the sizes of its operands.
xg_factorization xg_sized_factorization(xg_factorization problem, const xg_shape *matrices,
                                        const xg_shape *scales);
const xg_shape *xg_lapack_array_shape(xg_arena *arena, const xg_factorization *problem,
                                      xg_lapack_array array);
xg_instruction *xg_build_lapack_call(xg_computation *computation, const xg_factorization *problem,
                                     xg_lapack_arrays operands);
// Whether it is such a call, and well formed.
bool xg_match_lapack_call(const xg_instruction *instruction, xg_factorization *out_problem);
static inline bool xg_is_lapack_call(const xg_instruction *instruction) {
  return xg_match_lapack_call(instruction, &(xg_factorization){0});
}

// An array's place among a call's operands, or among its results. -1 if it has none.
int xg_lapack_operand(const xg_factorization *problem, xg_lapack_array array);
int xg_lapack_result(const xg_factorization *problem, xg_lapack_array array);
xg_lapack_arrays xg_lapack_operands(const xg_factorization *problem, const xg_instruction *call);
xg_lapack_arrays xg_build_lapack_results(xg_computation *computation,
                                         const xg_factorization *problem, xg_instruction *call);
// The tuple that a call would give.
xg_instruction *xg_build_lapack_tuple(xg_computation *computation, const xg_factorization *problem,
                                      xg_lapack_arrays results);

#endif
