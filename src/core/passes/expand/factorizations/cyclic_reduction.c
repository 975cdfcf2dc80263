// Long tridiagonal systems, in a number of steps that grows with the logarithm of their length.
//
// Two neighbouring equations make a segment, which ties two unknowns on its left to two on its
// right. Two neighbouring segments make a longer one, once the unknowns between them are
// eliminated. That is done by Givens rotations, so it is stable without pivoting.
#include "core/passes/expand/factorizations/matrices.h"

// The unknowns of two joined segments, in the order of elimination. Each is the first of a pair.
enum { PAIR = 2, MIDDLE = 0, LEFT = 2, RIGHT = 4, UNKNOWNS = 6 };

// One equation of every segment: vectors over the segments, and a matrix. NULL stands for zeros.
typedef struct {
  xg_instruction *coefficients[UNKNOWNS], *sides;
} equation;

typedef struct {
  xg_instruction *at[UNKNOWNS];
} unknowns;

static xg_instruction *every_other(xg_computation *computation, xg_instruction *array, int first) {
  if (!array) return NULL;
  xg_slice_dimension slice[3];
  for (int i = 0; i < array->shape->rank; i++)
    slice[i] =
        (xg_slice_dimension){i == XG_ROWS ? first : 0, xg_size_along(array, i), 1 + (i == XG_ROWS)};
  return xg_build_slice(computation, array, slice);
}

static xg_instruction *interleave(xg_computation *computation, xg_instruction *even,
                                  xg_instruction *odd) {
  const int64_t *sizes = even->shape->dimensions;
  return xg_build_reshape(computation,
                          xg_build_concatenate(computation, XG_OPERANDS(even, odd), XG_COLUMNS),
                          XG_LIST(sizes[0], 2 * sizes[1], sizes[2]));
}

// Each segment's part of the array, times that segment's factor.
static xg_instruction *times(xg_computation *computation, xg_instruction *factor,
                             xg_instruction *array) {
  if (!factor || !array) return NULL;
  factor = xg_build_broadcast(computation, factor, xg_sizes_of(array), XG_LIST(0, XG_ROWS));
  return xg_build_binary(computation, XG_OPCODE_MULTIPLY, factor, array);
}

// a x + b y.
static xg_instruction *combine(xg_computation *computation, xg_instruction *const *factors,
                               xg_instruction *x, xg_instruction *y) {
  x = times(computation, factors[0], x);
  y = times(computation, factors[1], y);
  return x && y ? xg_build_binary(computation, XG_OPCODE_ADD, x, y) : x ? x : y;
}

// Clears a coefficient of the second equation.
static void rotate(xg_computation *computation, equation *first, equation *second, int cleared) {
  xg_instruction *top = first->coefficients[cleared], *bottom = second->coefficients[cleared];
  if (!bottom) return;
  if (!top) top = xg_build_zeros(computation, bottom->shape);
  xg_formula formula = xg_formula_like(computation, top);
  xg_formula_bind(&formula, "a", top);
  xg_formula_bind(&formula, "b", bottom);
  xg_instruction *length = xg_formula_build(&formula, "abs(complex(abs(a), abs(b)))");
  xg_formula_bind(&formula, "length", xg_build_convert(computation, length, xg_type_of(top)));
  xg_instruction *upper[2], *lower[2];
  upper[0] =
      xg_build_conjugate(computation, xg_formula_build(&formula, "c = b == 0 ? 1 : a / length"));
  upper[1] =
      xg_build_conjugate(computation, xg_formula_build(&formula, "s = b == 0 ? 0 : b / length"));
  lower[0] = xg_formula_build(&formula, "-s");
  lower[1] = xg_formula_build(&formula, "c");
  for (int i = 0; i <= UNKNOWNS; i++) {
    xg_instruction **x = i < UNKNOWNS ? &first->coefficients[i] : &first->sides, *old = *x;
    xg_instruction **y = i < UNKNOWNS ? &second->coefficients[i] : &second->sides;
    *x = combine(computation, upper, old, *y);
    *y = i == cleared ? NULL : combine(computation, lower, old, *y);
  }
}

// Finds one unknown from the later ones.
static void substitute(xg_computation *computation, const equation *row, int found,
                       unknowns *known) {
  xg_instruction *rest = row->sides;
  for (int i = UNKNOWNS - 1; i > found; i--) {
    xg_instruction *term = times(computation, row->coefficients[i], known->at[i]);
    if (term) rest = xg_build_binary(computation, XG_OPCODE_SUBTRACT, rest, term);
  }
  xg_formula formula = xg_formula_like(computation, rest);
  xg_formula_bind(&formula, "rest", rest);
  xg_bind_vector(&formula, "pivot", row->coefficients[found], XG_ROWS);
  known->at[found] = xg_formula_build(&formula, "rest / pivot");
}

// The outer two unknowns of the last segment lie beyond the system, and are zero.
static unknowns solve_last_segment(xg_computation *computation, equation *pair) {
  unknowns ends = {0};
  rotate(computation, &pair[0], &pair[1], LEFT + 1);
  substitute(computation, &pair[1], RIGHT, &ends);
  substitute(computation, &pair[0], LEFT + 1, &ends);
  ends.at[LEFT] = ends.at[RIGHT + 1] = xg_build_zeros(computation, ends.at[RIGHT]->shape);
  return ends;
}

// From the left or the right one of each two segments, with its inner unknowns as the middle ones.
static equation take_half(xg_computation *computation, const equation *row, bool is_right) {
  equation half = {.sides = every_other(computation, row->sides, is_right)};
  int inner = is_right ? LEFT : RIGHT, outer = is_right ? RIGHT : LEFT;
  for (int i = 0; i < PAIR; i++) {
    half.coefficients[MIDDLE + i] =
        every_other(computation, row->coefficients[inner + i], is_right);
    half.coefficients[outer + i] = every_other(computation, row->coefficients[outer + i], is_right);
  }
  return half;
}

static unknowns solve_segments(xg_computation *computation, equation *pair) {
  static const struct {
    int first, second, cleared;
  } rotations[] = {{0, 1, 0}, {2, 3, 0}, {0, 2, 0}, {2, 3, 1}, {1, 2, 1}};
  if (xg_size_along(pair->sides, XG_ROWS) == 1) return solve_last_segment(computation, pair);
  equation joined[2 * PAIR];
  for (int i = 0; i < 2 * PAIR; i++) joined[i] = take_half(computation, &pair[i % PAIR], i >= PAIR);
  for (int i = 0; i < XG_LENGTH(rotations); i++)
    rotate(computation, &joined[rotations[i].first], &joined[rotations[i].second],
           rotations[i].cleared);
  unknowns known = solve_segments(computation, &joined[PAIR]), ends = {0};
  for (int i = PAIR - 1; i >= 0; i--) {
    substitute(computation, &joined[i], MIDDLE + i, &known);
    ends.at[LEFT + i] = interleave(computation, known.at[LEFT + i], known.at[MIDDLE + i]);
    ends.at[RIGHT + i] = interleave(computation, known.at[MIDDLE + i], known.at[RIGHT + i]);
  }
  return ends;
}

// Rotations mix equations, so each is first scaled to about one. Further ones, which say that
// further unknowns are zero, make their number a power of two.
xg_instruction *xg_build_cyclic_reduction(xg_computation *computation,
                                          xg_instruction *const *diagonals, xg_instruction *sides) {
  enum { DIAGONALS = 3 };
  int64_t count = xg_size_along(sides, XG_ROWS);
  xg_instruction *scale = xg_build_larger_part(computation, diagonals[0]);
  for (int i = 1; i < DIAGONALS; i++)
    scale = xg_build_binary(computation, XG_OPCODE_MAXIMUM, scale,
                            xg_build_larger_part(computation, diagonals[i]));
  xg_padding_dimension padding[3] = {[XG_ROWS].high = xg_ceil_power_of_two(count) - count};
  equation pair[PAIR] = {0};
  for (int i = 0; i <= DIAGONALS; i++) {
    xg_instruction *part =
        xg_build_scaled(computation, XG_OPCODE_DIVIDE, i < DIAGONALS ? diagonals[i] : sides, scale);
    part = xg_build_pad(computation, part, xg_build_integer(computation, xg_type_of(part), i == 1),
                        padding);
    for (int row = 0; row < PAIR; row++)
      *(i < DIAGONALS ? &pair[row].coefficients[LEFT + row + i] : &pair[row].sides) =
          every_other(computation, part, row);
  }
  unknowns ends = solve_segments(computation, pair);
  xg_instruction *all = interleave(computation, ends.at[LEFT + 1], ends.at[RIGHT]);
  return xg_build_slice_along(computation, all, XG_ROWS, 0, count);
}
