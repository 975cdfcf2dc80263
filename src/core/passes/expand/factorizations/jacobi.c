// Singular values and eigenvalues by one-sided Jacobi iteration. Pairs of rows are rotated until
// all are orthogonal, and an identity matrix beside them records the rotations. The rows sit in two
// halves, facing each other, and move round as in a tournament, so each step rotates all of them.
#include <math.h>

#include "core/passes/expand/factorizations/matrices.h"

enum { MOST_SWEEPS = 40 };

typedef struct {
  xg_instruction *rotations, *rows;  // rotations * matrix = rows
} orthogonalized;

static xg_instruction *row_range(xg_computation *computation, xg_instruction *matrix, int64_t start,
                                 int64_t limit) {
  return xg_build_slice_along(computation, matrix, XG_ROWS, start, limit);
}

static xg_instruction *row_products(xg_computation *computation, xg_instruction *left,
                                    xg_instruction *right) {
  xg_instruction *terms = xg_build_binary(computation, XG_OPCODE_MULTIPLY, left,
                                          xg_build_conjugate(computation, right));
  return xg_build_sum(computation, terms, XG_LIST(XG_COLUMNS));
}

static xg_instruction *row_norms(xg_computation *computation, xg_instruction *matrix) {
  xg_instruction *squares = xg_build_squared_modulus(computation, matrix);
  return xg_build_unary(computation, XG_OPCODE_SQRT,
                        xg_build_sum(computation, squares, XG_LIST(XG_COLUMNS)));
}

// A formula over the pairs, which knows whether each `turns`, its `cosine`, `sine` and `phase`.
// A row far below the rounding of the matrix's largest element, which is one, is left alone.
static xg_formula find_rotations(xg_computation *body, xg_instruction *const *halves,
                                 int64_t length) {
  xg_instruction *first = xg_build_slice_along(body, halves[0], XG_COLUMNS, 0, length);
  xg_instruction *second = xg_build_slice_along(body, halves[1], XG_COLUMNS, 0, length);
  xg_instruction *norms = row_norms(body, first), *product = row_products(body, first, second);
  double epsilon = ldexp(1, -xg_types[xg_type_of(norms)].mantissa_bits);
  xg_formula formula = xg_formula_like(body, norms);
  xg_formula_bind(&formula, "a", norms);
  xg_formula_bind(&formula, "b", row_norms(body, second));
  xg_formula_bind(&formula, "g", product);
  xg_formula_bind_number(&formula, "tolerance", epsilon * sqrt((double)length));
  xg_formula_bind_number(&formula, "negligible", epsilon * epsilon);
  xg_formula_build(&formula,
                   "turns = abs(g) > tolerance * a * b & minimum(a, b) > negligible;"
                   "zeta = (b - a) * (b + a) / (2 * abs(g));"
                   "t = turns ? (zeta < 0 ? -1 : 1) / (abs(zeta) + abs(complex(1, zeta))) : 0;"
                   "cosine = rsqrt(1 + t * t); sine = cosine * t");
  formula.model = product;
  xg_formula_build(&formula, "phase = turns ? sign(g) : 1");
  return formula;
}

// The first row of the first half stays, and the others go round.
static void change_partners(xg_computation *body, xg_instruction **halves) {
  int64_t count = xg_size_along(halves[0], XG_ROWS);
  if (count == 1) return;
  xg_instruction *first[3], *second[2];
  first[0] = row_range(body, halves[0], 0, 1);
  first[1] = row_range(body, halves[1], 0, 1);
  first[2] = row_range(body, halves[0], 1, count - 1);
  second[0] = row_range(body, halves[1], 1, count);
  second[1] = row_range(body, halves[0], count - 1, count);
  halves[0] = xg_build_concatenate(body, XG_LENGTH(first), first, XG_ROWS);
  halves[1] = xg_build_concatenate(body, XG_LENGTH(second), second, XG_ROWS);
}

// The loop's values are the two halves, and which pairs have turned.
static void rotate_pairs(xg_loop *loop, int64_t length) {
  static const char *const factors[] = {"cosine", "sine", "phase"};
  xg_computation *body = loop->body;
  xg_formula pairs = find_rotations(body, loop->values, length);
  xg_formula formula = xg_formula_like(body, loop->values[0]);
  for (int i = 0; i < XG_LENGTH(factors); i++) {
    xg_instruction *factor = xg_formula_build(&pairs, factors[i]);
    xg_bind_vector(&formula, factors[i], xg_build_convert(body, factor, xg_type_of(formula.model)),
                   XG_ROWS);
  }
  xg_formula_bind(&formula, "x", loop->values[0]);
  xg_formula_bind(&formula, "y", loop->values[1]);
  loop->values[0] = xg_formula_build(&formula, "y = phase * y; cosine * x - sine * y");
  loop->values[1] = xg_formula_build(&formula, "sine * x + cosine * y");
  change_partners(body, loop->values);
  loop->values[2] =
      xg_build_binary(body, XG_OPCODE_OR, loop->values[2], xg_formula_build(&pairs, "turns"));
}

// In a sweep every two rows meet once, and all end where they began.
static void sweep(xg_loop *sweeps, int64_t length) {
  xg_computation *body = sweeps->body;
  xg_list pairs = {2, sweeps->values[0]->shape->dimensions};
  xg_instruction *none = xg_build_fill(body, xg_build_integer(body, XG_PRED, 0), pairs);
  xg_loop steps =
      xg_begin_loop(body, "jacobi_step", XG_OPERANDS(sweeps->values[0], sweeps->values[1], none));
  rotate_pairs(&steps, length);
  xg_end_loop(&steps, 2 * pairs.items[XG_ROWS] - 1);
  sweeps->values[0] = steps.values[0];
  sweeps->values[1] = steps.values[1];
  sweeps->values[2] = xg_build_sum(body, steps.values[2], XG_LIST(0, 1));
}

// For a matrix whose largest element is about one. An odd number of rows gains one of zeros.
static orthogonalized orthogonalize(xg_computation *computation, xg_instruction *matrix) {
  xg_type type = xg_type_of(matrix);
  int64_t count = xg_size_along(matrix, XG_ROWS), length = xg_size_along(matrix, XG_COLUMNS);
  int64_t half = xg_ceil_divide(count, 2);
  xg_instruction *identity =
      xg_build_identity_matrix(computation, type, XG_LIST(xg_size_along(matrix, 0), count, count));
  xg_instruction *all =
      xg_build_concatenate(computation, XG_OPERANDS(matrix, identity), XG_COLUMNS);
  all = xg_build_pad(computation, all, xg_build_integer(computation, type, 0),
                     (xg_padding_dimension[3]){[XG_ROWS].high = count % 2});
  xg_instruction *initial[3] = {row_range(computation, all, 0, half)};
  initial[1] = row_range(computation, all, half, 2 * half);
  initial[2] = xg_build_integer(computation, XG_PRED, 1);
  xg_loop sweeps = xg_begin_loop(computation, "jacobi_sweep", XG_LENGTH(initial), initial);
  sweep(&sweeps, length);
  xg_end_loop_early(&sweeps, MOST_SWEEPS);
  all = row_range(computation, xg_build_concatenate(computation, 2, sweeps.values, XG_ROWS), 0,
                  count);

  // Rounding makes each rotation stretch its rows a little, which the record shows.
  xg_instruction *record =
      xg_build_slice_along(computation, all, XG_COLUMNS, length, length + count);
  all = xg_build_scaled(computation, XG_OPCODE_DIVIDE, all, row_norms(computation, record));
  orthogonalized result = {
      .rotations = xg_build_slice_along(computation, all, XG_COLUMNS, length, length + count)};
  result.rows = xg_build_slice_along(computation, all, XG_COLUMNS, 0, length);
  return result;
}

// Sorts the values, and returns the order.
static xg_instruction *sort_values(xg_computation *computation, xg_instruction **values,
                                   bool descends) {
  xg_instruction *sorted =
      xg_build_top_k(computation, *values, xg_size_along(*values, 1), descends);
  *values = xg_build_get_tuple_element(computation, sorted, 0);
  return xg_build_get_tuple_element(computation, sorted, 1);
}

static xg_instruction *rows_as_columns(xg_computation *computation, xg_instruction *matrix,
                                       xg_instruction *order) {
  return xg_build_adjoint(computation, xg_build_rows(computation, matrix, order));
}

xg_spectrum xg_build_scaled_svd(xg_computation *computation, xg_instruction *matrix) {
  xg_instruction *scale = xg_build_scale(computation, matrix);
  matrix = xg_build_adjoint(computation, matrix);
  orthogonalized found =
      orthogonalize(computation, xg_build_scaled(computation, XG_OPCODE_DIVIDE, matrix, scale));
  xg_spectrum result = {.values = row_norms(computation, found.rows)};
  xg_instruction *order = sort_values(computation, &result.values, true);
  result.values = xg_build_scaled(computation, XG_OPCODE_MULTIPLY, result.values, scale);
  result.left = rows_as_columns(computation, found.rows, order);
  result.right = rows_as_columns(computation, found.rotations, order);
  return result;
}

// Adding its norm to the diagonal leaves no eigenvalue negative, so that singular vectors are
// eigenvectors.
static xg_instruction *make_semidefinite(xg_computation *computation, xg_instruction *matrix) {
  xg_instruction *squares = xg_build_squared_modulus(computation, matrix);
  xg_instruction *norm =
      xg_build_unary(computation, XG_OPCODE_SQRT,
                     xg_build_sum(computation, squares, XG_LIST(XG_ROWS, XG_COLUMNS)));
  xg_formula formula = xg_matrix_formula(computation, matrix);
  xg_bind_number(&formula, "norm", xg_build_convert(computation, norm, xg_type_of(matrix)));
  return xg_formula_build(&formula, "row == column ? matrix + norm : matrix");
}

// The values are Rayleigh quotients, which lose nothing to the shift.
xg_spectrum xg_build_eigensystem(xg_computation *computation, xg_instruction *matrix) {
  xg_instruction *scale = xg_build_scale(computation, matrix);
  xg_instruction *scaled = xg_build_scaled(computation, XG_OPCODE_DIVIDE, matrix, scale);
  xg_instruction *vectors =
      orthogonalize(computation, make_semidefinite(computation, scaled)).rotations;
  xg_instruction *images =
      xg_build_dot(computation, xg_type_of(matrix), vectors, scaled,
                   (xg_dot_attributes){XG_LIST(0), XG_LIST(XG_COLUMNS), XG_LIST(0),
                                       XG_LIST(XG_ROWS), XG_PRECISION_HIGHEST});
  xg_instruction *values =
      xg_build_unary(computation, XG_OPCODE_REAL, row_products(computation, images, vectors));
  xg_instruction *order = sort_values(computation, &values, false);
  vectors = rows_as_columns(computation, vectors, order);
  values = xg_build_scaled(computation, XG_OPCODE_MULTIPLY, values, scale);
  return (xg_spectrum){vectors, values, vectors};
}
