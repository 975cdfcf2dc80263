#include "core/passes/expand/factorizations/solver.h"

#include <math.h>

#include "core/lapack/host.h"
#include "core/passes/expand/factorizations/matrices.h"

// With no target, the module is for the evaluator. It takes seconds over the loops for a matrix of
// this order, and hours for one of a thousand.
enum { LARGEST_EVALUATED_LOOP = 64 };

static bool is_wanted(xg_solver solver, const xg_factorization *problem,
                      const xg_instruction *call) {
  if (!xg_lapack_routines[problem->routine].is_on_device) return true;
  if (solver.context) return xg_is_kept(solver.context, call);
  if (xg_min(problem->rows, problem->columns) <= LARGEST_EVALUATED_LOOP) return false;
  xg_status absence = xg_require_lapack();
  xg_status_free(absence);
  return absence == XG_OK;
}

static xg_lapack_arrays transpose_matrices(xg_computation *computation, xg_lapack_arrays arrays) {
  for (int i = 0; i < XG_ARRAY_COUNT; i++)
    if (arrays.at[i] && arrays.at[i]->shape->rank == 3)
      arrays.at[i] = xg_build_transpose(computation, arrays.at[i], XG_LIST(0, XG_COLUMNS, XG_ROWS));
  return arrays;
}

bool xg_try_lapack_call(xg_solver solver, xg_factorization problem, xg_lapack_arrays *arrays) {
  xg_computation *computation = solver.computation;
  xg_lapack_arrays operands = transpose_matrices(computation, *arrays);
  const xg_instruction *scales = operands.at[XG_ARRAY_VALUES];
  problem = xg_sized_factorization(problem, operands.at[XG_ARRAY_MATRIX]->shape,
                                   scales ? scales->shape : NULL);
  if (!xg_is_valid_factorization(&problem)) return false;
  xg_instruction *call = xg_build_lapack_call(computation, &problem, operands);
  if (!is_wanted(solver, &problem, call)) return false;
  *arrays = transpose_matrices(computation, xg_build_lapack_results(computation, &problem, call));
  return true;
}

static xg_instruction *replace_where(xg_computation *computation, xg_instruction *predicate,
                                     double value, xg_instruction *array) {
  xg_type type = xg_type_of(array);
  xg_instruction *scalar = xg_build_scalar(computation, xg_component_type(type), value);
  xg_formula formula = xg_formula_like(computation, array);
  xg_formula_bind(&formula, "array", array);
  xg_formula_bind(&formula, "value", xg_build_convert(computation, scalar, type));
  xg_bind_number(&formula, "holds", predicate);
  return xg_formula_build(&formula, "holds ? value : array");
}

xg_instruction *xg_build_nans_where(xg_computation *computation, xg_instruction *has_failed,
                                    xg_instruction *array) {
  return replace_where(computation, has_failed, NAN, array);
}

xg_instruction *xg_build_has_failed(xg_computation *computation, const xg_lapack_arrays *results) {
  xg_instruction *status = results->at[XG_ARRAY_STATUS];
  return xg_build_compare(computation, XG_NE, status, xg_build_zeros(computation, status->shape));
}

xg_packed_factors xg_solve_lu(xg_solver solver, xg_instruction *matrix) {
  xg_lapack_arrays arrays = {{matrix}};
  if (!xg_try_lapack_call(solver, (xg_factorization){.routine = XG_LAPACK_LU}, &arrays))
    return xg_build_lu(solver.computation, matrix);
  return (xg_packed_factors){arrays.at[XG_ARRAY_MATRIX], arrays.at[XG_ARRAY_PIVOTS]};
}

xg_packed_factors xg_solve_qr(xg_solver solver, xg_instruction *matrix) {
  xg_lapack_arrays arrays = {{matrix}};
  if (!xg_try_lapack_call(solver, (xg_factorization){.routine = XG_LAPACK_QR}, &arrays))
    return xg_build_qr(solver.computation, matrix);
  return (xg_packed_factors){arrays.at[XG_ARRAY_MATRIX], arrays.at[XG_ARRAY_VALUES]};
}

static xg_instruction *pad_last(xg_computation *computation, xg_instruction *array, int64_t size) {
  int last = array->shape->rank - 1;
  xg_padding_dimension padding[3] = {0};
  padding[last].high = size - xg_size_along(array, last);
  return xg_build_pad(computation, array, xg_build_integer(computation, xg_type_of(array), 0),
                      padding);
}

xg_instruction *xg_solve_q(xg_solver solver, xg_packed_factors factors, int64_t columns) {
  xg_lapack_arrays arrays = {
      {pad_last(solver.computation, factors.packed, columns), [XG_ARRAY_VALUES] = factors.steps}};
  if (!xg_try_lapack_call(solver, (xg_factorization){.routine = XG_LAPACK_Q}, &arrays))
    return xg_build_q(solver.computation, factors, columns);
  return arrays.at[XG_ARRAY_MATRIX];
}

// cuSOLVER says nothing of what its iterations do with a NaN, so it gets zeros instead.
static bool try_iteration(xg_solver solver, xg_lapack_routine routine, xg_lapack_arrays *arrays) {
  xg_computation *computation = solver.computation;
  xg_instruction *matrix = arrays->at[XG_ARRAY_MATRIX];
  xg_instruction *is_bad = xg_build_unary(
      computation, XG_OPCODE_NOT,
      xg_build_unary(computation, XG_OPCODE_IS_FINITE, xg_build_scale(computation, matrix)));
  arrays->at[XG_ARRAY_MATRIX] = replace_where(computation, is_bad, 0, matrix);
  if (!xg_try_lapack_call(solver, (xg_factorization){routine, .has_vectors = true}, arrays))
    return false;
  is_bad =
      xg_build_binary(computation, XG_OPCODE_OR, is_bad, xg_build_has_failed(computation, arrays));
  arrays->at[XG_ARRAY_VALUES] =
      xg_build_nans_where(computation, is_bad, arrays->at[XG_ARRAY_VALUES]);
  return true;
}

// For each column, the factor that makes a weighted sum of its elements positive. Unlike a single
// element, that sum is not zero for a vector that is sparse, or symmetric or odd about its middle.
// The factor is a NaN where the vector's value is.
static xg_instruction *find_phases(xg_computation *computation, xg_instruction *vectors,
                                   xg_instruction *values) {
  xg_type type = xg_type_of(vectors);
  xg_instruction *rows =
      xg_build_iota(computation, xg_component_type(type), xg_sizes_of(vectors), XG_ROWS);
  xg_formula formula = xg_formula_like(computation, rows);
  xg_formula_bind(&formula, "row", rows);
  xg_instruction *terms = xg_build_scaled(computation, XG_OPCODE_MULTIPLY, vectors,
                                          xg_formula_build(&formula, "rsqrt(row + 1)"));
  xg_instruction *sums = xg_build_sum(computation, terms, XG_LIST(XG_ROWS));
  formula = xg_formula_like(computation, sums);
  xg_formula_bind(&formula, "sum", xg_build_conjugate(computation, sums));
  xg_formula_bind(&formula, "value", xg_build_convert(computation, values, type));
  return xg_formula_build(&formula, "value != value ? value : sum == 0 ? 1 : sign(sum)");
}

static xg_instruction *turn(xg_computation *computation, xg_instruction *vectors,
                            xg_instruction *phases) {
  xg_formula formula = xg_matrix_formula(computation, vectors);
  xg_bind_vector(&formula, "phase", phases, XG_COLUMNS);
  return xg_formula_build(&formula, "matrix * phase");
}

xg_spectrum xg_solve_eigensystem(xg_solver solver, xg_instruction *matrix, bool lower) {
  xg_computation *computation = solver.computation;
  matrix = xg_build_hermitian(computation, matrix, lower);
  xg_lapack_arrays arrays = {{matrix}};
  xg_spectrum found =
      try_iteration(solver, XG_LAPACK_EIGH, &arrays)
          ? (xg_spectrum){arrays.at[XG_ARRAY_MATRIX], arrays.at[XG_ARRAY_VALUES], NULL}
          : xg_build_eigensystem(computation, matrix);
  found.left = found.right =
      turn(computation, found.left, find_phases(computation, found.left, found.values));
  return found;
}

// Unit vectors along orthogonal columns. QR also makes up those that are zero or absent.
static xg_instruction *complete_basis(xg_solver solver, xg_instruction *columns, int64_t count) {
  xg_computation *computation = solver.computation;
  xg_packed_factors factors = xg_solve_qr(solver, columns);
  xg_formula formula = xg_matrix_formula(computation, factors.packed);
  xg_instruction *is_reversed =
      xg_formula_build(&formula, "row == column & real(matrix) < real(0)");
  is_reversed = xg_build_sum(computation, is_reversed, XG_LIST(XG_ROWS));
  is_reversed = pad_last(computation, is_reversed, count);
  formula = xg_matrix_formula(computation, xg_solve_q(solver, factors, count));
  xg_bind_vector(&formula, "is_reversed", is_reversed, XG_COLUMNS);
  return xg_formula_build(&formula, "is_reversed ? -matrix : matrix");
}

xg_spectrum xg_solve_svd(xg_solver solver, xg_instruction *matrix, bool is_full) {
  xg_computation *computation = solver.computation;
  int64_t rows = xg_size_along(matrix, XG_ROWS), columns = xg_size_along(matrix, XG_COLUMNS);
  if (rows < columns) {
    xg_spectrum mirrored = xg_solve_svd(solver, xg_build_adjoint(computation, matrix), is_full);
    return (xg_spectrum){mirrored.right, mirrored.values, mirrored.left};
  }
  xg_lapack_arrays arrays = {{matrix}};
  bool is_called = try_iteration(solver, XG_LAPACK_SVD, &arrays);
  xg_spectrum found = is_called
                          ? (xg_spectrum){arrays.at[XG_ARRAY_LEFT], arrays.at[XG_ARRAY_VALUES],
                                          xg_build_adjoint(computation, arrays.at[XG_ARRAY_RIGHT])}
                          : xg_build_scaled_svd(computation, matrix);
  xg_instruction *phases = find_phases(computation, found.right, found.values);
  found.right = turn(computation, found.right, phases);
  found.left = turn(computation, found.left, phases);
  if (!is_called || (is_full && rows > columns))
    found.left = complete_basis(solver, found.left, is_full ? rows : columns);
  return found;
}
