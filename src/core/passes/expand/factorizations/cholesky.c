// Cholesky factorization by recursive halving, so that nearly all the work is in triangular solves
// and dots. Only the blocks on the diagonal go a column at a time: in the target's kernel, or in
// a loop whose body is one elementwise step.
// The other triangle is zero, and a matrix with no factor gives NaNs.
#include "core/passes/expand/expanders.h"
#include "core/passes/expand/factorizations/matrices.h"
#include "core/passes/expand/factorizations/solver.h"

// Blocks grow with the matrix once there would be too many of them to compile quickly.
enum { SMALLEST_BLOCK = 32, MAX_BLOCKS = 128 };

static int64_t order_of(const xg_instruction *matrix) {
  return matrix->shape->dimensions[matrix->shape->rank - 1];
}

// Column `step` divided by the root of its pivot, with one dimension fewer than the matrix.
static xg_instruction *finished_column(xg_computation *body, xg_instruction *matrix,
                                       xg_instruction *step) {
  int rank = matrix->shape->rank;
  xg_instruction *column = xg_build_part(body, matrix, rank - 1, step);
  xg_instruction *pivot = xg_build_part(body, column, rank - 2, step);
  xg_instruction *root =
      xg_build_unary(body, XG_OPCODE_SQRT, xg_build_unary(body, XG_OPCODE_REAL, pivot));
  return xg_build_scaled(body, XG_OPCODE_DIVIDE, column, root);
}

static xg_instruction *factor_by_columns(xg_computation *computation, xg_instruction *matrix) {
  xg_arena *arena = xg_arena_of(computation);
  int rank = matrix->shape->rank;
  xg_loop loop = xg_begin_loop(computation, "cholesky_step", 1, &matrix);
  xg_computation *body = loop.body;
  xg_instruction *column = finished_column(body, loop.values[0], loop.step);
  xg_formula formula = xg_matrix_formula(body, loop.values[0]);
  xg_formula_bind(&formula, "step", loop.step);
  xg_formula_bind(
      &formula, "down",
      xg_build_broadcast(body, column, xg_sizes_of(matrix), xg_list_range(arena, 0, rank - 1)));
  xg_formula_bind(&formula, "across",
                  xg_build_broadcast(body, xg_build_conjugate(body, column), xg_sizes_of(matrix),
                                     xg_list_complement(arena, XG_LIST(rank - 2), rank)));
  loop.values[0] = xg_formula_build(
      &formula, "column < step ? matrix : column == step ? down : matrix - down * across");
  xg_end_loop(&loop, order_of(matrix));
  return loop.values[0];
}

static xg_instruction *quadrant(xg_computation *computation, xg_instruction *matrix, int64_t split,
                                bool is_lower, bool is_right) {
  int rank = matrix->shape->rank;
  int64_t order = order_of(matrix);
  matrix = xg_build_slice_along(computation, matrix, rank - 2, is_lower ? split : 0,
                                is_lower ? order : split);
  return xg_build_slice_along(computation, matrix, rank - 1, is_right ? split : 0,
                              is_right ? order : split);
}

// Reads only the lower triangle, and leaves the upper one undefined.
static xg_instruction *factor(xg_solver solver, xg_instruction *matrix, int64_t block) {
  xg_computation *computation = solver.computation;
  xg_instruction *whole = xg_append(computation, XG_OPCODE_CHOLESKY, matrix->shape, 1, &matrix);
  whole->attributes.triangular.lower = true;
  if (xg_is_kept(solver.context, whole)) return whole;
  int64_t order = order_of(matrix), split = xg_round_up(order / 2, block);
  if (order <= block) return factor_by_columns(computation, matrix);
  int rank = matrix->shape->rank;
  xg_instruction *first = factor(solver, quadrant(computation, matrix, split, false, false), block);
  xg_instruction *panel = quadrant(computation, matrix, split, true, false);
  panel =
      xg_append(computation, XG_OPCODE_TRIANGULAR_SOLVE, panel->shape, XG_OPERANDS(first, panel));
  panel->attributes.triangular = (xg_triangular_attributes){
      .lower = true, .transpose_a = xg_is_complex(xg_type_of(matrix)) ? XG_ADJOINT : XG_TRANSPOSE};
  xg_list batch = xg_list_range(xg_arena_of(computation), 0, rank - 2), last = XG_LIST(rank - 1);
  xg_instruction *explained =
      xg_build_dot(computation, xg_type_of(matrix), panel, xg_build_conjugate(computation, panel),
                   (xg_dot_attributes){batch, last, batch, last, XG_PRECISION_HIGHEST});
  xg_instruction *rest = xg_build_binary(
      computation, XG_OPCODE_SUBTRACT, quadrant(computation, matrix, split, true, true), explained);
  xg_instruction *second = factor(solver, rest, block);

  xg_padding_dimension padding[XG_MAX_RANK] = {0};
  padding[rank - 1].high = order - split;
  xg_instruction *top = xg_build_pad(
      computation, first, xg_build_zeros(computation, xg_scalar_shape(xg_type_of(first))), padding);
  xg_instruction *bottom = xg_build_concatenate(computation, XG_OPERANDS(panel, second), rank - 1);
  return xg_build_concatenate(computation, XG_OPERANDS(top, bottom), rank - 2);
}

// A pivot that is not positive, or any NaN, spreads to the last element of the diagonal.
static xg_instruction *ends_badly(xg_computation *computation, xg_instruction *factors) {
  int64_t batch = xg_size_along(factors, 0), order = order_of(factors);
  xg_slice_dimension last = {order - 1, order, 1};
  xg_instruction *corner =
      xg_build_slice(computation, factors, (xg_slice_dimension[]){{0, batch, 1}, last, last});
  corner = xg_build_reshape(computation, corner, XG_LIST(batch));
  xg_formula formula = xg_formula_like(computation, corner);
  xg_formula_bind(&formula, "corner", corner);
  return xg_formula_build(&formula, "!(real(corner) > real(0))");
}

static xg_instruction *lower_factor(xg_solver solver, xg_instruction *matrix) {
  xg_computation *computation = solver.computation;
  int64_t block = xg_max(SMALLEST_BLOCK, xg_ceil_power_of_two(order_of(matrix) / MAX_BLOCKS));
  xg_lapack_arrays arrays = {{matrix}};
  bool is_called =
      xg_try_lapack_call(solver, (xg_factorization){.routine = XG_LAPACK_CHOLESKY}, &arrays);
  matrix = is_called ? arrays.at[XG_ARRAY_MATRIX] : factor(solver, matrix, block);
  xg_instruction *has_failed = ends_badly(computation, matrix);
  if (is_called)
    has_failed = xg_build_binary(computation, XG_OPCODE_OR, has_failed,
                                 xg_build_has_failed(computation, &arrays));
  xg_formula formula = xg_matrix_formula(computation, matrix);
  return xg_build_nans_where(computation, has_failed,
                             xg_formula_build(&formula, "row >= column ? matrix : 0"));
}

xg_instruction *xg_expand_cholesky(const xg_core_context *context, xg_computation *computation,
                                   const xg_instruction *cholesky) {
  xg_instruction *matrix = cholesky->operands[0];
  if (xg_is_empty_array(matrix->shape)) return xg_build_zeros(computation, cholesky->shape);
  int64_t order = order_of(matrix), batch = xg_element_count(matrix->shape) / order / order;
  xg_list to_lower = cholesky->attributes.triangular.lower ? XG_LIST(0, XG_ROWS, XG_COLUMNS)
                                                           : XG_LIST(0, XG_COLUMNS, XG_ROWS);
  matrix = xg_build_convert(computation, matrix, xg_working_type(xg_type_of(matrix)));
  matrix = xg_build_reshape(computation, matrix, XG_LIST(batch, order, order));
  matrix = lower_factor((xg_solver){computation, context},
                        xg_build_transpose(computation, matrix, to_lower));
  matrix = xg_build_reshape(computation, xg_build_transpose(computation, matrix, to_lower),
                            xg_sizes_of(cholesky));
  return xg_build_convert(computation, matrix, xg_type_of(cholesky));
}

// A Givens rotation of each row with the vector clears one more of the vector's elements.
xg_instruction *xg_build_cholesky_update(xg_computation *computation, xg_instruction *factor,
                                         xg_instruction *vector) {
  xg_loop loop = xg_begin_loop(computation, "cholesky_update_step", XG_OPERANDS(factor, vector));
  xg_computation *body = loop.body;
  xg_instruction *row = xg_build_part(body, loop.values[0], XG_ROWS, loop.step);
  xg_formula formula = xg_vector_formula(body, loop.values[1]);
  xg_formula_bind(&formula, "row", row);
  xg_formula_bind(&formula, "step", loop.step);
  xg_bind_number(&formula, "x", xg_build_part(body, row, 1, loop.step));
  xg_bind_number(&formula, "y", xg_build_part(body, loop.values[1], 1, loop.step));
  row = xg_formula_build(&formula,
                         "length = abs(complex(x, y)); c = y == 0 ? 1 : x / length;"
                         "s = y == 0 ? 0 : y / length; index < step ? row : c * row + s * vector");
  loop.values[0] = xg_build_with_part(body, loop.values[0], XG_ROWS, loop.step, row);
  loop.values[1] = xg_formula_build(&formula, "c * vector - s * row");
  xg_end_loop(&loop, xg_size_along(factor, XG_ROWS));
  return loop.values[0];
}
