// Tridiagonal systems, by Gaussian elimination with partial pivoting, as in LAPACK's gtsv. Each
// equation is one row of an array: its three coefficients, and then its right-hand sides.
#include <math.h>

#include "core/passes/expand/factorizations/matrices.h"

enum {
  COEFFICIENTS = 3,
  // Elimination takes two launches for each equation, and cyclic reduction about two for each
  // halving, but far longer to compile.
  LONGEST_ELIMINATED = 32,
};

static xg_instruction *coefficient(xg_computation *computation, xg_instruction *equation,
                                   int index) {
  xg_instruction *column = xg_build_slice_along(computation, equation, 1, index, index + 1);
  return xg_build_reshape(computation, column, XG_LIST(xg_size_along(equation, 0)));
}

static xg_instruction *sides_of(xg_computation *computation, xg_instruction *equation) {
  return xg_build_slice_along(computation, equation, 1, COEFFICIENTS, xg_size_along(equation, 1));
}

// The same equation, with its coefficients counted from the next unknown.
static xg_instruction *drop_first_unknown(xg_computation *computation, xg_instruction *equation) {
  xg_instruction *zero = xg_build_integer(computation, xg_type_of(equation), 0);
  xg_instruction *parts[2] = {
      xg_build_pad(computation, xg_build_slice_along(computation, equation, 1, 1, COEFFICIENTS),
                   zero, (xg_padding_dimension[2]){[1].high = 1})};
  parts[1] = sides_of(computation, equation);
  return xg_build_concatenate(computation, 2, parts, 1);
}

// Returns the equations of the upper triangle, each of which starts at its pivot.
static xg_instruction *eliminate(xg_computation *computation, xg_instruction *equations) {
  xg_instruction *first =
      xg_build_part(computation, equations, XG_ROWS, xg_build_integer(computation, XG_S32, 0));
  first = drop_first_unknown(computation, first);
  // Row i now holds equation i + 1, until the pivot's equation takes its place.
  xg_instruction *later =
      xg_build_pad(computation, equations, xg_build_integer(computation, xg_type_of(equations), 0),
                   (xg_padding_dimension[3]){[XG_ROWS] = {.low = -1, .high = 1}});
  xg_loop loop = xg_begin_loop(computation, "tridiagonal_elimination", XG_OPERANDS(later, first));
  xg_computation *body = loop.body;
  xg_instruction *own = loop.values[1],
                 *next = xg_build_part(body, loop.values[0], XG_ROWS, loop.step);
  xg_formula formula = xg_formula_like(body, own);
  xg_formula_bind(&formula, "own", own);
  xg_formula_bind(&formula, "next", next);
  xg_bind_number(&formula, "a", coefficient(body, own, 0));
  xg_bind_number(&formula, "b", coefficient(body, next, 0));
  xg_instruction *pivot =
      xg_formula_build(&formula, "swaps = abs(a) < abs(b); pivot = swaps ? next : own");
  xg_instruction *rest = xg_formula_build(&formula,
                                          "ratio = b == 0 ? 0 : (swaps ? a : b) / (swaps ? b : a); "
                                          "(swaps ? own : next) - ratio * pivot");
  loop.values[0] = xg_build_with_part(body, loop.values[0], XG_ROWS, loop.step, pivot);
  loop.values[1] = drop_first_unknown(body, rest);
  xg_end_loop(&loop, xg_size_along(equations, XG_ROWS));
  return loop.values[0];
}

// Raises every pivot to at least the rounding of the triangle's largest coefficient.
static xg_instruction *perturb_pivots(xg_computation *computation, xg_instruction *triangle) {
  xg_instruction *scale = xg_build_scale(
      computation, xg_build_slice_along(computation, triangle, XG_COLUMNS, 0, COEFFICIENTS));
  double epsilon = ldexp(1, -xg_types[xg_type_of(scale)].mantissa_bits);
  xg_instruction *least = xg_build_binary(computation, XG_OPCODE_MULTIPLY, scale,
                                          xg_build_like(computation, scale, epsilon));
  xg_formula formula = xg_matrix_formula(computation, triangle);
  xg_bind_number(&formula, "least", xg_build_convert(computation, least, xg_type_of(triangle)));
  xg_formula_bind(&formula, "first", xg_build_integer(computation, XG_S32, 0));
  return xg_formula_build(&formula,
                          "is_tiny = column == first & abs(matrix) < real(least);"
                          "is_tiny ? (matrix == 0 ? least : sign(matrix) * least) : matrix");
}

// The loop's values are the solutions, the two found last, and the triangle.
static xg_instruction *substitute(xg_computation *computation, xg_instruction *triangle,
                                  xg_instruction *sides) {
  static const char *const names[COEFFICIENTS] = {"a", "b", "c"};
  int64_t count = xg_size_along(sides, XG_ROWS);
  xg_instruction *none =
      xg_build_fill(computation, xg_build_integer(computation, xg_type_of(sides), 0),
                    XG_LIST(xg_size_along(sides, 0), xg_size_along(sides, XG_COLUMNS)));
  xg_loop loop = xg_begin_loop(computation, "tridiagonal_substitution",
                               XG_OPERANDS(sides, none, none, triangle));
  xg_computation *body = loop.body;
  xg_instruction *row = xg_build_reversed_step(&loop, count);
  xg_instruction *equation = xg_build_part(body, loop.values[3], XG_ROWS, row);
  xg_formula formula = xg_formula_like(body, loop.values[1]);
  for (int i = 0; i < COEFFICIENTS; i++)
    xg_bind_number(&formula, names[i], coefficient(body, equation, i));
  xg_formula_bind(&formula, "side", sides_of(body, equation));
  xg_formula_bind(&formula, "y", loop.values[1]);
  xg_formula_bind(&formula, "z", loop.values[2]);
  loop.values[2] = loop.values[1];
  loop.values[1] = xg_formula_build(&formula, "(side - b * y - c * z) / a");
  loop.values[0] = xg_build_with_part(body, loop.values[0], XG_ROWS, row, loop.values[1]);
  xg_end_loop(&loop, count);
  return loop.values[0];
}

// For a diagonal's element that lies outside the matrix.
static xg_instruction *without_element(xg_computation *computation, xg_instruction *diagonal,
                                       int64_t position) {
  xg_formula formula = xg_vector_formula(computation, diagonal);
  xg_formula_bind(&formula, "outside", xg_build_integer(computation, XG_S32, position));
  return xg_formula_build(&formula, "index == outside ? 0 : vector");
}

xg_instruction *xg_build_tridiagonal_solve(xg_computation *computation,
                                           xg_instruction *const *diagonals, xg_instruction *sides,
                                           bool perturbs) {
  int64_t count = xg_size_along(sides, XG_ROWS);
  xg_instruction *columns[] = {without_element(computation, diagonals[0], 0), diagonals[1], NULL,
                               sides};
  columns[2] = without_element(computation, diagonals[2], count - 1);
  if (count > LONGEST_ELIMINATED && !perturbs)
    return xg_build_cyclic_reduction(computation, columns, sides);
  for (int i = 0; i < COEFFICIENTS; i++)
    columns[i] =
        xg_build_reshape(computation, columns[i], XG_LIST(xg_size_along(sides, 0), count, 1));
  xg_instruction *triangle = eliminate(
      computation, xg_build_concatenate(computation, XG_LENGTH(columns), columns, XG_COLUMNS));
  return substitute(computation, perturbs ? perturb_pivots(computation, triangle) : triangle,
                    sides);
}
