// The calls into LAPACK, cuSOLVER and XLA's own expanders that linear algebra becomes. Every status
// that they return is success: where a factorization fails, its result holds NaNs or infinities.
#include <string.h>

#include "core/passes/expand/library/batches.h"

// XLA's `Eigh` has no keys, and starts with that flag.
static bool is_lower(const xg_library_call *site) {
  return site->call->attributes.custom_call->backend_config[0] == '1' ||
         xg_call_setting_is(site, "lower", "true") || xg_letter_is(site, "uplo", 'L');
}

xg_status xg_expand_triangular_call(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 2, 2));
  bool is_adjoint =
      xg_call_setting_is(site, "transpose_a", "ADJOINT") || xg_letter_is(site, "trans_x", 'C');
  bool is_transposed =
      xg_call_setting_is(site, "transpose_a", "TRANSPOSE") || xg_letter_is(site, "trans_x", 'T');
  xg_instruction *solve = xg_append(site->computation, XG_OPCODE_TRIANGULAR_SOLVE,
                                    site->call->operands[1]->shape, 2, site->call->operands);
  solve->attributes.triangular = (xg_triangular_attributes){
      .left_side = xg_call_setting_is(site, "left_side", "true") || xg_letter_is(site, "side", 'L'),
      .lower = is_lower(site),
      .unit_diagonal =
          xg_call_setting_is(site, "unit_diagonal", "true") || xg_letter_is(site, "diag", 'U'),
      .transpose_a = is_adjoint      ? XG_ADJOINT
                     : is_transposed ? XG_TRANSPOSE
                                     : XG_NO_TRANSPOSE};
  return xg_add_result(site, solve);
}

xg_status xg_expand_cholesky_call(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 1, 1));
  xg_instruction *factor = xg_append(site->computation, XG_OPCODE_CHOLESKY,
                                     site->call->operands[0]->shape, 1, site->call->operands);
  factor->attributes.triangular.lower = is_lower(site);
  return xg_add_result(site, factor);
}

static xg_status expand_packed(xg_library_call *site,
                               xg_packed_factors (*factor)(xg_solver, xg_instruction *)) {
  xg_batched_call call = {0};
  XG_TRY(xg_open_matrices(site, 1, &call));
  if (xg_is_empty_batch(&call)) return XG_OK;
  xg_packed_factors factors = factor(xg_solver_of(site), call.first);
  XG_TRY(xg_add_batched(&call, factors.packed));
  return xg_add_batched(&call, factors.steps);
}

xg_status xg_expand_lu_call(xg_library_call *site) { return expand_packed(site, xg_solve_lu); }
xg_status xg_expand_qr_call(xg_library_call *site) { return expand_packed(site, xg_solve_qr); }

xg_status xg_expand_permutation_call(xg_library_call *site) {
  xg_batched_call call = {0};
  XG_TRY(xg_open_batch(site, 1, 1, &call));
  const xg_shape *result = xg_result_shape(site->call->shape, 0);
  if (xg_type_of(call.first) != XG_S32 || result->rank == 0)
    return xg_invalid("it takes and gives vectors of s32");
  int64_t size = result->dimensions[result->rank - 1];
  xg_list sizes = XG_LIST(xg_list_product(call.batch), size);
  return xg_add_batched(&call, xg_is_empty_batch(&call)
                                   ? xg_build_iota(site->computation, XG_S32, sizes, 1)
                                   : xg_build_permutation(site->computation, call.first, size));
}

static xg_status open_reflections(xg_library_call *site, int operand_count,
                                  xg_batched_call *out_call, xg_packed_factors *out_factors) {
  XG_TRY(xg_open_matrices(site, operand_count, out_call));
  out_factors->packed = out_call->first;
  XG_TRY(xg_join_operand(out_call, 1, 1, &out_factors->steps));
  const int64_t *sizes = out_call->first->shape->dimensions;
  bool fits = out_factors->steps->shape->dimensions[1] <= xg_min(sizes[1], sizes[2]);
  return fits ? XG_OK : xg_invalid("it has more scales than reflections");
}

xg_status xg_expand_q_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_packed_factors factors = {0};
  XG_TRY(open_reflections(site, 2, &call, &factors));
  if (xg_is_empty_batch(&call)) return XG_OK;
  return xg_add_batched(&call,
                        xg_solve_q(xg_solver_of(site), factors, call.first->shape->dimensions[2]));
}

// From the right, C Q is the adjoint of Q* C*.
xg_status xg_expand_q_product_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_packed_factors factors = {0};
  xg_instruction *matrix = NULL;
  XG_TRY(open_reflections(site, 3, &call, &factors));
  XG_TRY(xg_join_operand(&call, 2, 2, &matrix));
  bool is_left = xg_call_setting_is(site, "left", "true");
  if (!is_left) matrix = xg_build_adjoint(site->computation, matrix);
  if (matrix->shape->dimensions[1] != call.first->shape->dimensions[1])
    return xg_invalid("its last operand does not have the length of the reflections");
  matrix = xg_build_q_product(site->computation, factors, matrix,
                              xg_call_setting_is(site, "transpose", "true") == is_left);
  return xg_add_batched(&call, is_left ? matrix : xg_build_adjoint(site->computation, matrix));
}

// Reverses all but the batch dimension.
static xg_instruction *flip(xg_computation *computation, xg_instruction *array) {
  return xg_build_reverse(computation, array,
                          xg_list_range(xg_arena_of(computation), 1, array->shape->rank));
}

// The upper triangle is reduced from its last column, as the lower one of the flipped matrix is.
xg_status xg_expand_tridiagonal_form_call(xg_library_call *site) {
  xg_computation *computation = site->computation;
  xg_batched_call call = {0};
  XG_TRY(xg_open_square_matrices(site, 1, &call));
  if (xg_is_empty_batch(&call)) return XG_OK;
  bool lower = is_lower(site);
  xg_packed_factors factors =
      xg_build_tridiagonal_form(computation, lower ? call.first : flip(computation, call.first));
  const int64_t *sizes = call.first->shape->dimensions;
  xg_instruction *real = xg_build_unary(computation, XG_OPCODE_REAL, factors.packed);
  xg_instruction *below = xg_build_slice(
      computation, real,
      (xg_slice_dimension[]){{0, sizes[0], 1}, {1, sizes[1], 1}, {0, sizes[1] - 1, 1}});
  xg_instruction *results[] = {factors.packed, xg_build_diagonal(computation, real), NULL,
                               factors.steps};
  results[2] = xg_build_diagonal(computation, below);
  for (int i = 0; i < XG_LENGTH(results); i++)
    XG_TRY(xg_add_batched(&call, lower ? results[i] : flip(computation, results[i])));
  return XG_OK;
}

// Operands: three diagonals and the right-hand sides. LAPACK gives the spent diagonals back first.
xg_status xg_expand_tridiagonal_solve_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_instruction *operands[4] = {0};
  XG_TRY(xg_open_batch(site, XG_LENGTH(operands), 1, &call));
  if (!xg_is_inexact(xg_type_of(call.first)))
    return xg_invalid("it takes floats or complex numbers");
  for (int i = 0; i < XG_LENGTH(operands); i++) {
    XG_TRY(xg_join_operand(&call, i, i < 3 ? 1 : 2, &operands[i]));
    if (operands[i]->shape->dimensions[1] != call.first->shape->dimensions[1])
      return xg_invalid("its operands differ in their number of rows");
  }
  if (xg_is_empty_array(operands[3]->shape)) return XG_OK;
  for (int i = 0; i < 3 && xg_result_count(site->call->shape) > 3; i++)
    XG_TRY(xg_add_batched(&call, operands[i]));
  bool perturbs = strstr(site->call->attributes.custom_call->target, "perturbed");
  return xg_add_batched(
      &call, xg_build_tridiagonal_solve(site->computation, operands, operands[3], perturbs));
}

xg_status xg_expand_cholesky_update_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_instruction *vector = NULL;
  XG_TRY(xg_open_square_matrices(site, 2, &call));
  XG_TRY(xg_join_operand(&call, 1, 1, &vector));
  if (xg_is_complex(xg_type_of(vector)) ||
      vector->shape->dimensions[1] != call.first->shape->dimensions[1])
    return xg_invalid("it takes a real matrix, and a vector of as many rows");
  if (xg_is_empty_batch(&call)) return XG_OK;
  return xg_add_batched(&call, xg_build_cholesky_update(site->computation, call.first, vector));
}

// alpha A A^T + beta C, from the operands A, C, alpha and beta. As in BLAS, a beta of zero hides C.
xg_status xg_expand_symmetric_product_call(xg_library_call *site) {
  xg_batched_call call = {0};
  xg_instruction *addend = NULL, *const *operands = site->call->operands;
  XG_TRY(xg_open_matrices(site, 4, &call));
  XG_TRY(xg_join_operand(&call, 1, 2, &addend));
  xg_list batch = XG_LIST(0),
          depth = XG_LIST(xg_call_setting_is(site, "transpose", "true") ? 1 : 2);
  xg_instruction *product =
      xg_build_dot(site->computation, xg_type_of(addend), call.first, call.first,
                   (xg_dot_attributes){batch, depth, batch, depth, XG_PRECISION_HIGHEST});
  const xg_shape *scalar = xg_scalar_shape(xg_type_of(addend));
  if (!xg_shape_equal(product->shape, addend->shape) ||
      !xg_shape_equal(operands[2]->shape, scalar) || !xg_shape_equal(operands[3]->shape, scalar))
    return xg_invalid("it takes a matrix, one of the product's shape, and two scalars");
  xg_formula formula = xg_formula_like(site->computation, product);
  xg_formula_bind(&formula, "product", product);
  xg_formula_bind(&formula, "addend", addend);
  xg_formula_bind(&formula, "alpha", operands[2]);
  xg_formula_bind(&formula, "beta", operands[3]);
  return xg_add_batched(
      &call, xg_formula_build(&formula, "alpha * product + (beta == 0 ? 0 : beta * addend)"));
}

xg_status xg_expand_eigensystem_call(xg_library_call *site) {
  xg_batched_call call = {0};
  XG_TRY(xg_open_square_matrices(site, 1, &call));
  if (xg_is_empty_batch(&call)) return XG_OK;
  xg_spectrum found = xg_solve_eigensystem(xg_solver_of(site), call.first, is_lower(site));
  XG_TRY(xg_add_batched(&call, found.left));
  return xg_add_batched(&call, found.values);
}

// The results are the spent operand, the values, and the two sets of vectors if they are wanted.
static xg_status expand_svd(xg_library_call *site, bool gives_adjoint) {
  xg_batched_call call = {0};
  XG_TRY(xg_open_matrices(site, 1, &call));
  if (xg_is_empty_batch(&call)) return XG_OK;
  bool is_full =
      xg_call_setting_is(site, "full_matrices", "true") || xg_letter_is(site, "mode", 'A');
  xg_spectrum found = xg_solve_svd(xg_solver_of(site), call.first, is_full);
  XG_TRY(xg_add_batched(&call, call.first));
  XG_TRY(xg_add_batched(&call, found.values));
  if (xg_call_setting_is(site, "compute_uv", "false") || xg_letter_is(site, "mode", 'N'))
    return XG_OK;
  if (gives_adjoint) found.right = xg_build_adjoint(site->computation, found.right);
  bool is_swapped = xg_call_setting_is(site, "transposed", "true");
  XG_TRY(xg_add_batched(&call, is_swapped ? found.right : found.left));
  return xg_add_batched(&call, is_swapped ? found.left : found.right);
}

xg_status xg_expand_svd_call(xg_library_call *site) { return expand_svd(site, true); }
xg_status xg_expand_jacobi_svd_call(xg_library_call *site) { return expand_svd(site, false); }
