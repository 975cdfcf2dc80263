// Each factorization as a call of LAPACK's routine where the target keeps that, and otherwise as a
// loop of plain HLO. Arrays are as in factorizations.h.
#ifndef XG_CORE_PASSES_EXPAND_FACTORIZATIONS_SOLVER_H
#define XG_CORE_PASSES_EXPAND_FACTORIZATIONS_SOLVER_H

#include "core/ir/lapack_call.h"
#include "core/passes/expand/factorizations/factorizations.h"
#include "core/passes/pass.h"

typedef struct {
  xg_computation *computation;
  const xg_core_context *context;
} xg_solver;

// Replaces the operands among `arrays` by the results, and takes and gives matrices untransposed.
// False if the routine cannot take them, or the target would rather have a loop. The routines that
// only the host has are not offered to it, since they have no other form.
bool xg_try_lapack_call(xg_solver solver, xg_factorization problem, xg_lapack_arrays *arrays);
// The array, with NaNs for each matrix whose predicate holds.
xg_instruction *xg_build_nans_where(xg_computation *computation, xg_instruction *has_failed,
                                    xg_instruction *array);
xg_instruction *xg_build_has_failed(xg_computation *computation, const xg_lapack_arrays *results);

xg_packed_factors xg_solve_lu(xg_solver solver, xg_instruction *matrix);
xg_packed_factors xg_solve_qr(xg_solver solver, xg_instruction *matrix);
xg_instruction *xg_solve_q(xg_solver solver, xg_packed_factors factors, int64_t columns);
// These two give each vector the same phase whatever computes it, so that results can be compared.
// `is_full` makes both sets of vectors square.
xg_spectrum xg_solve_svd(xg_solver solver, xg_instruction *matrix, bool is_full);
xg_spectrum xg_solve_eigensystem(xg_solver solver, xg_instruction *matrix, bool lower);

#endif
