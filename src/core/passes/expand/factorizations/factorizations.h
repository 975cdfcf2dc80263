// Matrix factorizations as loops of plain HLO, with LAPACK's conventions. Each takes a nonempty
// stack of f32, f64, c64 or c128 matrices, of sizes [batch, rows, columns].
#ifndef XG_CORE_PASSES_EXPAND_FACTORIZATIONS_FACTORIZATIONS_H
#define XG_CORE_PASSES_EXPAND_FACTORIZATIONS_FACTORIZATIONS_H

#include "core/passes/toolkit.h"

// Both triangles in one matrix, and a vector with an entry for each step.
typedef struct {
  xg_instruction *packed, *steps;
} xg_packed_factors;

// With partial pivoting. A step is the row, counted from one, that was exchanged with its own.
xg_packed_factors xg_build_lu(xg_computation *computation, xg_instruction *matrix);
// The order of `size` rows after such exchanges, counted from zero.
xg_instruction *xg_build_permutation(xg_computation *computation, xg_instruction *exchanges,
                                     int64_t size);

// R, with the Householder vectors below it. A step is its reflection's scale.
xg_packed_factors xg_build_qr(xg_computation *computation, xg_instruction *matrix);
// The first columns of Q.
xg_instruction *xg_build_q(xg_computation *computation, xg_packed_factors factors, int64_t columns);

// Q, or its adjoint, times the matrix.
xg_instruction *xg_build_q_product(xg_computation *computation, xg_packed_factors factors,
                                   xg_instruction *matrix, bool is_adjoint);
// Of a Hermitian matrix, whose lower triangle is read and replaced: by the diagonal and the real
// subdiagonal of Q* A Q, with the Householder vectors below them.
xg_packed_factors xg_build_tridiagonal_form(xg_computation *computation, xg_instruction *matrix);

// The solutions for a matrix of right-hand sides. `diagonals` are the lower, the main and the upper
// one, each with an element for every row. `perturbs` moves tiny pivots away from zero.
xg_instruction *xg_build_tridiagonal_solve(xg_computation *computation,
                                           xg_instruction *const *diagonals, xg_instruction *sides,
                                           bool perturbs);
// The same for at least three equations, whose diagonals are zero outside the matrix.
xg_instruction *xg_build_cyclic_reduction(xg_computation *computation,
                                          xg_instruction *const *diagonals, xg_instruction *sides);
// From the real upper factor R of a matrix, that of the matrix plus the vector's outer product.
xg_instruction *xg_build_cholesky_update(xg_computation *computation, xg_instruction *factor,
                                         xg_instruction *vector);

// The matrix is left * diag(values) * adjoint(right), whose columns are orthonormal.
typedef struct {
  xg_instruction *left, *values, *right;
} xg_spectrum;

// Of a matrix that is not wide. Values descend. The left vectors are orthogonal, but have lengths
// in proportion to the values.
xg_spectrum xg_build_scaled_svd(xg_computation *computation, xg_instruction *matrix);
// Of a Hermitian matrix. Values ascend.
xg_spectrum xg_build_eigensystem(xg_computation *computation, xg_instruction *matrix);

xg_instruction *xg_build_adjoint(xg_computation *computation, xg_instruction *matrix);
xg_instruction *xg_build_diagonal(xg_computation *computation, xg_instruction *matrix);

#endif
