// QR and the reduction to tridiagonal form, by Householder reflections, I - tau v v*, a column at
// a time.
#include "core/passes/expand/factorizations/matrices.h"

// The reflection's v: zeros, a one at `step`, and then the rest of a packed column.
static xg_instruction *unpack_vector(xg_computation *body, xg_instruction *column,
                                     xg_instruction *step) {
  xg_formula formula = xg_vector_formula(body, column);
  xg_formula_bind(&formula, "step", step);
  return xg_formula_build(&formula, "index < step ? 0 : index == step ? 1 : vector");
}

static xg_instruction *reflect(xg_computation *body, xg_instruction *matrix, xg_instruction *vector,
                               xg_instruction *tau) {
  xg_formula formula = xg_matrix_formula(body, matrix);
  xg_bind_number(&formula, "tau", tau);
  xg_bind_vector(&formula, "v", vector, XG_ROWS);
  xg_bind_vector(&formula, "conjugate", xg_build_conjugate(body, vector), XG_ROWS);
  xg_instruction *terms = xg_formula_build(&formula, "conjugate * matrix");
  xg_bind_vector(&formula, "w", xg_build_sum(body, terms, XG_LIST(XG_ROWS)), XG_COLUMNS);
  return xg_formula_build(&formula, "matrix - tau * v * w");
}

// The greatest real or imaginary part among the elements after `step`.
static xg_instruction *size_of_tail(xg_computation *body, xg_instruction *column,
                                    xg_instruction *step) {
  xg_formula formula = xg_vector_formula(body, xg_build_larger_part(body, column));
  xg_formula_bind(&formula, "step", step);
  xg_instruction *sizes = xg_formula_build(&formula, "index > step ? vector : 0");
  return xg_build_extremum(body, XG_OPCODE_MAXIMUM, sizes, XG_LIST(1));
}

// Returns the column as it is packed. A column that needs no reflection gets a tau of zero.
// The reflection is orthogonal only if tau and v agree to the last digits, so both come from the
// column scaled to about one. What rounding leaves of a dependent column is soon subnormal.
static xg_instruction *find_reflection(xg_computation *body, xg_instruction *column,
                                       xg_instruction *step, xg_instruction **out_tau) {
  xg_instruction *tail = size_of_tail(body, column, step);
  xg_instruction *head = xg_build_part(body, column, 1, step);
  xg_formula number = xg_formula_like(body, tail);
  xg_formula_bind(&number, "tail", tail);
  xg_formula_bind(&number, "head", xg_build_larger_part(body, head));
  xg_instruction *scale =
      xg_formula_build(&number, "most = maximum(head, tail); most == 0 ? 1 : most");
  xg_formula formula = xg_vector_formula(body, column);
  xg_formula_bind(&formula, "step", step);
  xg_instruction *scaled = xg_build_scaled(
      body, XG_OPCODE_DIVIDE, xg_formula_build(&formula, "index < step ? 0 : vector"), scale);
  xg_instruction *alpha = xg_build_scaled(body, XG_OPCODE_DIVIDE, head, scale);

  xg_formula_bind(&number, "alpha", alpha);
  xg_formula_bind(&number, "squares",
                  xg_build_sum(body, xg_build_squared_modulus(body, scaled), XG_LIST(1)));
  xg_instruction *beta =
      xg_formula_build(&number,
                       "done = tail == 0 & imag(alpha) == 0; norm = sqrt(squares);"
                       "real(alpha) < 0 ? norm : -norm");
  beta = xg_build_convert(body, beta, xg_type_of(column));
  xg_formula_bind(&number, "beta", beta);
  number.model = alpha;
  *out_tau = xg_formula_build(&number, "done ? 0 : (beta - alpha) / beta");

  xg_formula_bind(&formula, "scaled", scaled);
  xg_bind_number(&formula, "done", xg_formula_build(&number, "done"));
  xg_bind_number(&formula, "beta", xg_build_scaled(body, XG_OPCODE_MULTIPLY, beta, scale));
  xg_bind_number(&formula, "divisor", xg_formula_build(&number, "alpha - beta"));
  return xg_formula_build(&formula,
                          "done | index < step ? vector : index == step ? beta : scaled / divisor");
}

static void reflect_column(xg_loop *loop) {
  xg_computation *body = loop->body;
  xg_instruction *matrix = loop->values[0], *tau;
  xg_instruction *packed =
      find_reflection(body, xg_build_part(body, matrix, XG_COLUMNS, loop->step), loop->step, &tau);
  xg_instruction *vector = unpack_vector(body, packed, loop->step);
  xg_formula formula = xg_matrix_formula(body, matrix);
  xg_formula_bind(&formula, "step", loop->step);
  xg_bind_vector(&formula, "packed", packed, XG_ROWS);
  xg_formula_bind(&formula, "reflected",
                  reflect(body, matrix, vector, xg_build_conjugate(body, tau)));
  loop->values[0] =
      xg_formula_build(&formula, "column < step ? matrix : column == step ? packed : reflected");

  loop->values[1] = xg_build_with_part(body, loop->values[1], 1, loop->step, tau);
}

xg_packed_factors xg_build_qr(xg_computation *computation, xg_instruction *matrix) {
  int64_t steps = xg_min(xg_size_along(matrix, XG_ROWS), xg_size_along(matrix, XG_COLUMNS));
  xg_instruction *zero = xg_build_integer(computation, xg_type_of(matrix), 0);
  xg_instruction *taus = xg_build_fill(computation, zero, XG_LIST(xg_size_along(matrix, 0), steps));
  xg_loop loop = xg_begin_loop(computation, "qr_step", XG_OPERANDS(matrix, taus));
  reflect_column(&loop);
  xg_end_loop(&loop, steps);
  return (xg_packed_factors){loop.values[0], loop.values[1]};
}

// Q is the product of the reflections in order, so the last one is applied first.
xg_instruction *xg_build_q_product(xg_computation *computation, xg_packed_factors factors,
                                   xg_instruction *matrix, bool is_adjoint) {
  int64_t steps = xg_size_along(factors.steps, 1);
  if (steps == 0) return matrix;
  xg_instruction *taus =
      is_adjoint ? xg_build_conjugate(computation, factors.steps) : factors.steps;
  xg_loop loop = xg_begin_loop(computation, "q_step", XG_OPERANDS(matrix, factors.packed, taus));
  xg_computation *body = loop.body;
  xg_instruction *step = is_adjoint ? loop.step : xg_build_reversed_step(&loop, steps);
  xg_instruction *vector =
      unpack_vector(body, xg_build_part(body, loop.values[1], XG_COLUMNS, step), step);
  loop.values[0] =
      reflect(body, loop.values[0], vector, xg_build_part(body, loop.values[2], 1, step));
  xg_end_loop(&loop, steps);
  return loop.values[0];
}

xg_instruction *xg_build_q(xg_computation *computation, xg_packed_factors factors,
                           int64_t columns) {
  xg_instruction *packed = factors.packed;
  xg_instruction *identity = xg_build_identity_matrix(
      computation, xg_type_of(packed),
      XG_LIST(xg_size_along(packed, 0), xg_size_along(packed, XG_ROWS), columns));
  return xg_build_q_product(computation, factors, identity, false);
}

// Reflects the rows and the columns after the step. The matrix stays Hermitian there, so the second
// reflection is the first one again, of the adjoint.
static void reflect_both_sides(xg_loop *loop) {
  xg_computation *body = loop->body;
  xg_instruction *matrix = loop->values[0], *tau;
  xg_instruction *below =
      xg_build_binary(body, XG_OPCODE_ADD, loop->step, xg_build_integer(body, XG_S32, 1));
  xg_instruction *packed =
      find_reflection(body, xg_build_part(body, matrix, XG_COLUMNS, loop->step), below, &tau);
  xg_instruction *vector = unpack_vector(body, packed, below);
  xg_instruction *conjugate = xg_build_conjugate(body, tau);
  xg_instruction *half = xg_build_adjoint(body, reflect(body, matrix, vector, conjugate));
  xg_formula formula = xg_matrix_formula(body, matrix);
  xg_formula_bind(&formula, "step", loop->step);
  xg_bind_vector(&formula, "packed", packed, XG_ROWS);
  xg_formula_bind(&formula, "reflected", reflect(body, half, vector, conjugate));
  loop->values[0] = xg_formula_build(
      &formula, "column < step | row <= step ? matrix : column == step ? packed : reflected");
  loop->values[1] = xg_build_with_part(body, loop->values[1], 1, loop->step, tau);
}

xg_packed_factors xg_build_tridiagonal_form(xg_computation *computation, xg_instruction *matrix) {
  int64_t steps = xg_size_along(matrix, XG_ROWS) - 1;
  xg_instruction *zero = xg_build_integer(computation, xg_type_of(matrix), 0);
  xg_instruction *taus = xg_build_fill(computation, zero, XG_LIST(xg_size_along(matrix, 0), steps));
  if (steps == 0) return (xg_packed_factors){matrix, taus};
  xg_instruction *whole = xg_build_hermitian(computation, matrix, true);
  xg_loop loop = xg_begin_loop(computation, "tridiagonal_step", XG_OPERANDS(whole, taus));
  reflect_both_sides(&loop);
  xg_end_loop(&loop, steps);
  xg_formula formula = xg_matrix_formula(computation, matrix);
  xg_formula_bind(&formula, "reduced", loop.values[0]);
  return (xg_packed_factors){xg_formula_build(&formula, "row < column ? matrix : reduced"),
                             loop.values[1]};
}
