// The calls into LAPACK, cuSOLVER and XLA's own expanders that linear algebra becomes. Every status
// that they return is success: where a factorization fails, its result holds NaNs or infinities.
#include <string.h>

#include "core/passes/expand/factorizations/factorizations.h"
#include "core/passes/expand/library/library.h"

// LAPACK's options are letters, printed as their codes.
static bool letter_is(const xg_library_call *site, const char *key, char letter) {
  return strtol(xg_call_setting(site, key), NULL, 10) == letter;
}

// XLA's `Eigh` has no keys, and starts with that flag.
static bool is_lower(const xg_library_call *site) {
  return site->call->attributes.custom_call->backend_config[0] == '1' ||
         xg_call_setting_is(site, "lower", "true") || letter_is(site, "uplo", 'L');
}

xg_status xg_expand_triangular_call(xg_library_call *site) {
  XG_TRY(xg_check_call_arrays(site, 2, 2));
  bool is_adjoint =
      xg_call_setting_is(site, "transpose_a", "ADJOINT") || letter_is(site, "trans_x", 'C');
  bool is_transposed =
      xg_call_setting_is(site, "transpose_a", "TRANSPOSE") || letter_is(site, "trans_x", 'T');
  xg_instruction *solve = xg_append(site->computation, XG_OPCODE_TRIANGULAR_SOLVE,
                                    site->call->operands[1]->shape, 2, site->call->operands);
  solve->attributes.triangular = (xg_triangular_attributes){
      .left_side = xg_call_setting_is(site, "left_side", "true") || letter_is(site, "side", 'L'),
      .lower = is_lower(site),
      .unit_diagonal =
          xg_call_setting_is(site, "unit_diagonal", "true") || letter_is(site, "diag", 'U'),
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

// A call whose arrays all begin with the same batch dimensions, which it joins into one.
typedef struct {
  xg_library_call *site;
  xg_list batch;
  xg_instruction *first;  // The first operand, so joined.
} batched_call;

static xg_instruction *join_batch(const batched_call *call, xg_instruction *array) {
  xg_computation *computation = call->site->computation;
  xg_list sizes = xg_sizes_of(array);
  xg_list rest = {sizes.count - call->batch.count, sizes.items + call->batch.count};
  return xg_build_reshape(
      computation, array,
      xg_list_concatenate(xg_arena_of(computation), XG_LIST(xg_list_product(call->batch)), rest));
}

static xg_status add_batched(const batched_call *call, xg_instruction *array) {
  xg_computation *computation = call->site->computation;
  xg_list rest = {array->shape->rank - 1, array->shape->dimensions + 1};
  xg_list sizes = xg_list_concatenate(xg_arena_of(computation), call->batch, rest);
  return xg_add_result(call->site, xg_build_reshape(computation, array, sizes));
}

static xg_status open_batch(xg_library_call *site, int operand_count, int inner_rank,
                            batched_call *out_call) {
  XG_TRY(xg_check_call_arrays(site, operand_count, operand_count));
  xg_instruction *first = site->call->operands[0];
  if (first->shape->rank < inner_rank) return xg_invalid("its operand has too few dimensions");
  *out_call =
      (batched_call){site, {first->shape->rank - inner_rank, first->shape->dimensions}, NULL};
  out_call->first = join_batch(out_call, first);
  return XG_OK;
}

static xg_status open_matrices(xg_library_call *site, int operand_count, batched_call *out_call) {
  XG_TRY(open_batch(site, operand_count, 2, out_call));
  xg_type type = xg_type_of(out_call->first);
  if (!xg_is_inexact(type)) return xg_invalid("it takes floats or complex numbers");
  out_call->first = xg_build_convert(site->computation, out_call->first, xg_working_type(type));
  return XG_OK;
}

// Another operand, joined likewise, which must have the first one's type and batch dimensions.
static xg_status join_operand(const batched_call *call, int index, int inner_rank,
                              xg_instruction **out_joined) {
  xg_instruction *const *operands = call->site->call->operands;
  const xg_shape *shape = operands[index]->shape;
  if (shape->type != xg_type_of(operands[0]) || shape->rank != call->batch.count + inner_rank ||
      !xg_list_equal(call->batch, (xg_list){call->batch.count, shape->dimensions}))
    return xg_invalid("operand %d must hold a %s of %s for each matrix", index,
                      inner_rank == 1 ? "vector" : "matrix", xg_type_name(xg_type_of(operands[0])));
  *out_joined = xg_build_convert(call->site->computation, join_batch(call, operands[index]),
                                 xg_type_of(call->first));
  return XG_OK;
}

static xg_status open_square_matrices(xg_library_call *site, int operand_count,
                                      batched_call *out_call) {
  XG_TRY(open_matrices(site, operand_count, out_call));
  const int64_t *sizes = out_call->first->shape->dimensions;
  return sizes[1] == sizes[2] ? XG_OK : xg_invalid("its matrix is not square");
}

// The results are then left as zeros.
static bool is_empty(const batched_call *call) { return xg_is_empty_array(call->first->shape); }

static xg_status expand_packed(xg_library_call *site,
                               xg_packed_factors (*factor)(xg_computation *, xg_instruction *)) {
  batched_call call = {0};
  XG_TRY(open_matrices(site, 1, &call));
  if (is_empty(&call)) return XG_OK;
  xg_packed_factors factors = factor(site->computation, call.first);
  XG_TRY(add_batched(&call, factors.packed));
  return add_batched(&call, factors.steps);
}

xg_status xg_expand_lu_call(xg_library_call *site) { return expand_packed(site, xg_build_lu); }
xg_status xg_expand_qr_call(xg_library_call *site) { return expand_packed(site, xg_build_qr); }

xg_status xg_expand_permutation_call(xg_library_call *site) {
  batched_call call = {0};
  XG_TRY(open_batch(site, 1, 1, &call));
  const xg_shape *result = xg_result_shape(site->call->shape, 0);
  if (xg_type_of(call.first) != XG_S32 || result->rank == 0)
    return xg_invalid("it takes and gives vectors of s32");
  int64_t size = result->dimensions[result->rank - 1];
  xg_list sizes = XG_LIST(xg_list_product(call.batch), size);
  return add_batched(&call, is_empty(&call)
                                ? xg_build_iota(site->computation, XG_S32, sizes, 1)
                                : xg_build_permutation(site->computation, call.first, size));
}

static xg_status open_reflections(xg_library_call *site, int operand_count, batched_call *out_call,
                                  xg_packed_factors *out_factors) {
  XG_TRY(open_matrices(site, operand_count, out_call));
  out_factors->packed = out_call->first;
  XG_TRY(join_operand(out_call, 1, 1, &out_factors->steps));
  const int64_t *sizes = out_call->first->shape->dimensions;
  bool fits = out_factors->steps->shape->dimensions[1] <= xg_min(sizes[1], sizes[2]);
  return fits ? XG_OK : xg_invalid("it has more scales than reflections");
}

xg_status xg_expand_q_call(xg_library_call *site) {
  batched_call call = {0};
  xg_packed_factors factors = {0};
  XG_TRY(open_reflections(site, 2, &call, &factors));
  if (is_empty(&call)) return XG_OK;
  return add_batched(&call,
                     xg_build_q(site->computation, factors, call.first->shape->dimensions[2]));
}

// From the right, C Q is the adjoint of Q* C*.
xg_status xg_expand_q_product_call(xg_library_call *site) {
  batched_call call = {0};
  xg_packed_factors factors = {0};
  xg_instruction *matrix = NULL;
  XG_TRY(open_reflections(site, 3, &call, &factors));
  XG_TRY(join_operand(&call, 2, 2, &matrix));
  bool is_left = xg_call_setting_is(site, "left", "true");
  if (!is_left) matrix = xg_build_adjoint(site->computation, matrix);
  if (matrix->shape->dimensions[1] != call.first->shape->dimensions[1])
    return xg_invalid("its last operand does not have the length of the reflections");
  matrix = xg_build_q_product(site->computation, factors, matrix,
                              xg_call_setting_is(site, "transpose", "true") == is_left);
  return add_batched(&call, is_left ? matrix : xg_build_adjoint(site->computation, matrix));
}

// Reverses all but the batch dimension.
static xg_instruction *flip(xg_computation *computation, xg_instruction *array) {
  return xg_build_reverse(computation, array,
                          xg_list_range(xg_arena_of(computation), 1, array->shape->rank));
}

// The upper triangle is reduced from its last column, as the lower one of the flipped matrix is.
xg_status xg_expand_tridiagonal_form_call(xg_library_call *site) {
  xg_computation *computation = site->computation;
  batched_call call = {0};
  XG_TRY(open_square_matrices(site, 1, &call));
  if (is_empty(&call)) return XG_OK;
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
    XG_TRY(add_batched(&call, lower ? results[i] : flip(computation, results[i])));
  return XG_OK;
}

// Operands: three diagonals and the right-hand sides. LAPACK gives the spent diagonals back first.
xg_status xg_expand_tridiagonal_solve_call(xg_library_call *site) {
  batched_call call = {0};
  xg_instruction *operands[4] = {0};
  XG_TRY(open_batch(site, XG_LENGTH(operands), 1, &call));
  if (!xg_is_inexact(xg_type_of(call.first)))
    return xg_invalid("it takes floats or complex numbers");
  for (int i = 0; i < XG_LENGTH(operands); i++) {
    XG_TRY(join_operand(&call, i, i < 3 ? 1 : 2, &operands[i]));
    if (operands[i]->shape->dimensions[1] != call.first->shape->dimensions[1])
      return xg_invalid("its operands differ in their number of rows");
  }
  if (xg_is_empty_array(operands[3]->shape)) return XG_OK;
  for (int i = 0; i < 3 && xg_result_count(site->call->shape) > 3; i++)
    XG_TRY(add_batched(&call, operands[i]));
  bool perturbs = strstr(site->call->attributes.custom_call->target, "perturbed");
  return add_batched(
      &call, xg_build_tridiagonal_solve(site->computation, operands, operands[3], perturbs));
}

xg_status xg_expand_cholesky_update_call(xg_library_call *site) {
  batched_call call = {0};
  xg_instruction *vector = NULL;
  XG_TRY(open_square_matrices(site, 2, &call));
  XG_TRY(join_operand(&call, 1, 1, &vector));
  if (xg_is_complex(xg_type_of(vector)) ||
      vector->shape->dimensions[1] != call.first->shape->dimensions[1])
    return xg_invalid("it takes a real matrix, and a vector of as many rows");
  if (is_empty(&call)) return XG_OK;
  return add_batched(&call, xg_build_cholesky_update(site->computation, call.first, vector));
}

// alpha A A^T + beta C, from the operands A, C, alpha and beta. As in BLAS, a beta of zero hides C.
xg_status xg_expand_symmetric_product_call(xg_library_call *site) {
  batched_call call = {0};
  xg_instruction *addend = NULL, *const *operands = site->call->operands;
  XG_TRY(open_matrices(site, 4, &call));
  XG_TRY(join_operand(&call, 1, 2, &addend));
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
  return add_batched(
      &call, xg_formula_build(&formula, "alpha * product + (beta == 0 ? 0 : beta * addend)"));
}

xg_status xg_expand_eigensystem_call(xg_library_call *site) {
  batched_call call = {0};
  XG_TRY(open_square_matrices(site, 1, &call));
  if (is_empty(&call)) return XG_OK;
  xg_spectrum found = xg_build_eigensystem(site->computation, call.first, is_lower(site));
  XG_TRY(add_batched(&call, found.left));
  return add_batched(&call, found.values);
}

// The results are the spent operand, the values, and the two sets of vectors if they are wanted.
static xg_status expand_svd(xg_library_call *site, bool gives_adjoint) {
  batched_call call = {0};
  XG_TRY(open_matrices(site, 1, &call));
  if (is_empty(&call)) return XG_OK;
  bool is_full = xg_call_setting_is(site, "full_matrices", "true") || letter_is(site, "mode", 'A');
  xg_spectrum found = xg_build_svd(site->computation, call.first, is_full);
  XG_TRY(add_batched(&call, call.first));
  XG_TRY(add_batched(&call, found.values));
  if (xg_call_setting_is(site, "compute_uv", "false") || letter_is(site, "mode", 'N')) return XG_OK;
  if (gives_adjoint) found.right = xg_build_adjoint(site->computation, found.right);
  bool is_swapped = xg_call_setting_is(site, "transposed", "true");
  XG_TRY(add_batched(&call, is_swapped ? found.right : found.left));
  return add_batched(&call, is_swapped ? found.left : found.right);
}

xg_status xg_expand_svd_call(xg_library_call *site) { return expand_svd(site, true); }
xg_status xg_expand_jacobi_svd_call(xg_library_call *site) { return expand_svd(site, false); }
