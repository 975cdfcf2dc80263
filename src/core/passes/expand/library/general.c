// The calls that only the host's LAPACK serves: general eigenvalues, the Schur and Hessenberg forms
// and pivoted QR. Their status is LAPACK's, from which JAX makes NaNs.
#include "core/passes/expand/factorizations/matrices.h"
#include "core/passes/expand/library/batches.h"

static xg_status call_routine(const xg_batched_call *call, xg_factorization problem,
                              xg_lapack_arrays *arrays) {
  arrays->at[XG_ARRAY_MATRIX] = call->first;
  if (xg_try_lapack_call(xg_solver_of(call->site), problem, arrays)) return XG_OK;
  return xg_unsupported("LAPACK takes matrices of under 2^31 elements");
}

// JAX declares vectors that it does not ask for.
static xg_status add_if_present(const xg_batched_call *call, xg_instruction *array) {
  return array ? xg_add_batched(call, array) : xg_skip_result(call->site);
}

// For a real matrix, LAPACK gives the two parts of the eigenvalues apart.
static xg_status add_eigenvalues(const xg_batched_call *call, xg_instruction *values) {
  if (xg_is_complex(xg_type_of(call->first))) return xg_add_batched(call, values);
  xg_computation *computation = call->site->computation;
  XG_TRY(xg_add_batched(call, xg_build_unary(computation, XG_OPCODE_REAL, values)));
  return xg_add_batched(call, xg_build_unary(computation, XG_OPCODE_IMAG, values));
}

static xg_status find_eigensystem(xg_library_call *site, xg_batched_call *out_call,
                                  xg_lapack_arrays *out_arrays) {
  XG_TRY(xg_open_square_matrices(site, 1, out_call));
  if (xg_is_empty_batch(out_call)) return XG_OK;
  xg_factorization problem = {.routine = XG_LAPACK_EIG,
                              .has_vectors = xg_letter_is(site, "compute_right", 'V') ||
                                             xg_call_setting_is(site, "right", "true"),
                              .has_left_vectors = xg_letter_is(site, "compute_left", 'V') ||
                                                  xg_call_setting_is(site, "left", "true")};
  return call_routine(out_call, problem, out_arrays);
}

xg_status xg_expand_eig_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_lapack_arrays found = {0};
  XG_TRY(find_eigensystem(site, &call, &found));
  if (xg_is_empty_batch(&call)) return XG_OK;
  XG_TRY(add_eigenvalues(&call, found.at[XG_ARRAY_VALUES]));
  XG_TRY(add_if_present(&call, found.at[XG_ARRAY_LEFT]));
  XG_TRY(add_if_present(&call, found.at[XG_ARRAY_RIGHT]));
  return xg_add_batched(&call, found.at[XG_ARRAY_STATUS]);
}

// cuSOLVER packs a real matrix's conjugate vectors: the real part, and then the imaginary one.
static xg_status add_packed_vectors(const xg_batched_call *call, xg_instruction *values,
                                    xg_instruction *vectors) {
  if (!vectors || xg_is_complex(xg_type_of(call->first))) return add_if_present(call, vectors);
  xg_formula formula = xg_matrix_formula(call->site->computation, vectors);
  xg_bind_vector(&formula, "value", values, XG_COLUMNS);
  return xg_add_batched(
      call, xg_formula_build(&formula, "imag(value) < real(0) ? -imag(matrix) : real(matrix)"));
}

xg_status xg_expand_packed_eig_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_lapack_arrays found = {0};
  XG_TRY(find_eigensystem(site, &call, &found));
  if (xg_is_empty_batch(&call)) return XG_OK;
  XG_TRY(xg_skip_result(site));  // The spent operand.
  XG_TRY(xg_add_batched(&call, found.at[XG_ARRAY_VALUES]));
  XG_TRY(add_packed_vectors(&call, found.at[XG_ARRAY_VALUES], found.at[XG_ARRAY_LEFT]));
  XG_TRY(add_packed_vectors(&call, found.at[XG_ARRAY_VALUES], found.at[XG_ARRAY_RIGHT]));
  return xg_add_batched(&call, found.at[XG_ARRAY_STATUS]);
}

xg_status xg_expand_schur_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_lapack_arrays found = {0};
  XG_TRY(xg_open_square_matrices(site, 1, &call));
  if (xg_letter_is(site, "sort", 'S')) return xg_unsupported("it cannot sort its eigenvalues");
  if (xg_is_empty_batch(&call)) return XG_OK;
  xg_factorization problem = {XG_LAPACK_SCHUR, .has_vectors = xg_letter_is(site, "mode", 'V')};
  XG_TRY(call_routine(&call, problem, &found));
  XG_TRY(xg_add_batched(&call, found.at[XG_ARRAY_MATRIX]));
  XG_TRY(add_if_present(&call, found.at[XG_ARRAY_LEFT]));
  XG_TRY(add_eigenvalues(&call, found.at[XG_ARRAY_VALUES]));
  XG_TRY(xg_skip_result(site));  // How many were sorted to the front.
  return xg_add_batched(&call, found.at[XG_ARRAY_STATUS]);
}

xg_status xg_expand_hessenberg_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_lapack_arrays found = {0};
  XG_TRY(xg_open_square_matrices(site, 1, &call));
  if (xg_is_empty_batch(&call)) return XG_OK;
  int64_t order = xg_size_along(call.first, XG_ROWS);
  if (strtoll(xg_call_setting(site, "low"), NULL, 10) != 1 ||
      strtoll(xg_call_setting(site, "high"), NULL, 10) != order)
    return xg_unsupported("it can only reduce the whole matrix");
  if (order == 1) return xg_add_batched(&call, call.first);
  XG_TRY(call_routine(&call, (xg_factorization){.routine = XG_LAPACK_HESSENBERG}, &found));
  XG_TRY(xg_add_batched(&call, found.at[XG_ARRAY_MATRIX]));
  return xg_add_batched(&call, found.at[XG_ARRAY_VALUES]);
}

xg_status xg_expand_pivoted_qr_call(xg_library_call *site) {
  xg_batched_call call = {0};
  XG_TRY(xg_open_matrices(site, 2, &call));
  xg_instruction *pivots = site->call->operands[1];
  xg_list sizes = XG_LIST(xg_size_along(call.first, 0), xg_size_along(call.first, XG_COLUMNS));
  if (!xg_is_integer(xg_type_of(pivots)) ||
      xg_element_count(pivots->shape) != xg_list_product(sizes))
    return xg_invalid("operand 1 must hold an integer for each column");
  if (xg_is_empty_batch(&call)) return XG_OK;
  pivots = xg_build_convert(site->computation, pivots, XG_S32);
  xg_lapack_arrays found = {.at[XG_ARRAY_PIVOTS] =
                                xg_build_reshape(site->computation, pivots, sizes)};
  XG_TRY(call_routine(&call, (xg_factorization){.routine = XG_LAPACK_PIVOTED_QR}, &found));
  XG_TRY(xg_add_batched(&call, found.at[XG_ARRAY_MATRIX]));
  XG_TRY(xg_add_batched(&call, found.at[XG_ARRAY_PIVOTS]));
  return xg_add_batched(&call, found.at[XG_ARRAY_VALUES]);
}
