// Gaussian elimination, a column at a time. Each step rewrites the whole matrix in one sweep.
#include "core/passes/expand/factorizations/matrices.h"

// The first of the largest elements from `step` on. A NaN anywhere makes it `step`.
static xg_instruction *choose_pivot(xg_computation *body, xg_instruction *column,
                                    xg_instruction *step) {
  xg_formula formula = xg_vector_formula(body, xg_build_rough_modulus(body, column));
  xg_formula_bind(&formula, "step", step);
  xg_formula_bind(&formula, "never", xg_build_integer(body, XG_S32, INT32_MAX));
  xg_instruction *sizes = xg_formula_build(&formula, "index < step ? 0 : vector");
  xg_bind_number(&formula, "most", xg_build_extremum(body, XG_OPCODE_MAXIMUM, sizes, XG_LIST(1)));
  xg_instruction *candidates =
      xg_formula_build(&formula, "index < step | vector < most ? never : index");
  return xg_build_extremum(body, XG_OPCODE_MINIMUM, candidates, XG_LIST(1));
}

// The column after the exchange, over its pivot. A singular matrix's is left as it is.
static xg_instruction *find_multipliers(xg_loop *loop, xg_instruction *column,
                                        xg_instruction *chosen, xg_instruction *pivot_row) {
  xg_formula formula = xg_vector_formula(loop->body, column);
  xg_bind_number(&formula, "chosen", chosen);
  xg_bind_number(&formula, "corner", xg_build_part(loop->body, column, 1, loop->step));
  xg_bind_number(&formula, "pivot", xg_build_part(loop->body, pivot_row, 1, loop->step));
  return xg_formula_build(&formula,
                          "x = index == chosen ? corner : vector; pivot == 0 ? x : x / pivot");
}

static void eliminate(xg_loop *loop) {
  xg_computation *body = loop->body;
  xg_instruction *matrix = loop->values[0];
  int64_t batch = xg_size_along(matrix, 0);
  xg_instruction *column = xg_build_part(body, matrix, XG_COLUMNS, loop->step);
  xg_instruction *chosen = choose_pivot(body, column, loop->step);
  xg_instruction *pivot_row =
      xg_build_rows(body, matrix, xg_build_reshape(body, chosen, XG_LIST(batch, 1)));
  pivot_row = xg_build_reshape(body, pivot_row, XG_LIST(batch, xg_size_along(matrix, XG_COLUMNS)));

  xg_formula formula = xg_matrix_formula(body, matrix);
  xg_formula_bind(&formula, "step", loop->step);
  xg_bind_number(&formula, "chosen", chosen);
  xg_bind_vector(&formula, "pivot_row", pivot_row, XG_COLUMNS);
  xg_bind_vector(&formula, "old_row", xg_build_part(body, matrix, XG_ROWS, loop->step), XG_COLUMNS);
  xg_bind_vector(&formula, "multiplier", find_multipliers(loop, column, chosen, pivot_row),
                 XG_ROWS);
  loop->values[0] = xg_formula_build(
      &formula,
      "x = row == step ? pivot_row : row == chosen ? old_row : matrix;"
      "row <= step | column < step ? x : column == step ? multiplier : x - multiplier * pivot_row");

  formula = xg_vector_formula(body, loop->values[1]);
  xg_formula_bind(&formula, "step", loop->step);
  xg_bind_number(&formula, "chosen", chosen);
  loop->values[1] = xg_formula_build(&formula, "index == step ? chosen + 1 : vector");
}

xg_packed_factors xg_build_lu(xg_computation *computation, xg_instruction *matrix) {
  int64_t steps = xg_min(xg_size_along(matrix, XG_ROWS), xg_size_along(matrix, XG_COLUMNS));
  xg_instruction *exchanges = xg_build_fill(computation, xg_build_integer(computation, XG_S32, 0),
                                            XG_LIST(xg_size_along(matrix, 0), steps));
  xg_loop loop = xg_begin_loop(computation, "lu_step", XG_OPERANDS(matrix, exchanges));
  eliminate(&loop);
  xg_end_loop(&loop, steps);
  return (xg_packed_factors){loop.values[0], loop.values[1]};
}

// Each position is traced back through the exchanges, which needs no other position's value.
xg_instruction *xg_build_permutation(xg_computation *computation, xg_instruction *exchanges,
                                     int64_t size) {
  int64_t steps = xg_size_along(exchanges, 1);
  xg_instruction *positions =
      xg_build_iota(computation, XG_S32, XG_LIST(xg_size_along(exchanges, 0), size), 1);
  xg_loop loop = xg_begin_loop(computation, "exchange", XG_OPERANDS(positions, exchanges));
  xg_instruction *own = xg_build_reversed_step(&loop, steps);
  xg_formula formula = xg_vector_formula(loop.body, loop.values[0]);
  xg_formula_bind(&formula, "own", own);
  xg_bind_number(&formula, "other", xg_build_part(loop.body, loop.values[1], 1, own));
  loop.values[0] =
      xg_formula_build(&formula, "vector == own ? other : vector == other ? own : vector");
  xg_end_loop(&loop, steps);
  return loop.values[0];
}
