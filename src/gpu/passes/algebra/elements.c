// LAPACK's unblocked algorithms with every loop unrolled. A row exchange becomes selects, so that
// no index depends on the data and a thread can keep a whole matrix in registers.
#include "gpu/passes/algebra/elements.h"

#include "core/passes/expand/factorizations/matrices.h"

// Beyond this, writing out takes over half a second to compile, and no longer fits a few kernels.
// It is a Cholesky factor or an LU of order 8, and a QR of order 6.
enum { MOST_OPERATIONS = 350, MOST_ELEMENTS = 64 };

bool xg_is_small_factorization(const xg_factorization *problem) {
  xg_lapack_routine routine = problem->routine;
  return (routine == XG_LAPACK_CHOLESKY || routine == XG_LAPACK_LU || routine == XG_LAPACK_QR ||
          routine == XG_LAPACK_Q) &&
         problem->rows * problem->columns <= MOST_ELEMENTS &&
         xg_factorization_operations(problem) <= MOST_OPERATIONS;
}

xg_instruction *xg_build_unstacked(xg_computation *computation, xg_instruction *array,
                                   int dimension, int64_t position) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list kept = xg_list_complement(arena, XG_LIST(dimension), array->shape->rank);
  return xg_build_reshape(
      computation, xg_build_slice_along(computation, array, dimension, position, position + 1),
      xg_list_gather(arena, array->shape->dimensions, kept));
}

xg_instruction *xg_build_stack(xg_computation *computation, int count, xg_instruction *const *parts,
                               int dimension) {
  const xg_shape *shape = parts[0]->shape;
  int64_t sizes[XG_MAX_RANK + 1];
  for (int i = 0; i <= shape->rank; i++)
    sizes[i] = i == dimension ? 1 : shape->dimensions[i - (i > dimension)];
  xg_instruction **layers = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count);
  for (int i = 0; i < count; i++)
    layers[i] = xg_build_reshape(computation, parts[i], (xg_list){shape->rank + 1, sizes});
  return xg_build_concatenate(computation, count, layers, dimension);
}

typedef struct {
  xg_computation *computation;
  int rows, columns;
  xg_instruction *elements[MOST_ELEMENTS];  // Column by column.
  xg_instruction *steps[MOST_ELEMENTS];     // A pivot or a reflection's scale for each column.
  xg_instruction *status;                   // Zero: a failure shows in the factors.
} small_matrix;

static xg_instruction **at(small_matrix *self, int row, int column) {
  return &self->elements[column * self->rows + row];
}

// A formula in `a` to `d`, whose numbers have the type of the first.
static xg_instruction *compute(small_matrix *self, const char *text, int count,
                               xg_instruction *const *values) {
  static const char *const names[] = {"a", "b", "c", "d"};
  xg_formula formula = xg_formula_like(self->computation, values[0]);
  for (int i = 0; i < count; i++) xg_formula_bind(&formula, names[i], values[i]);
  return xg_formula_build(&formula, text);
}

#define COMPUTE(self, text, ...) compute(self, text, XG_OPERANDS(__VA_ARGS__))

static xg_instruction *counted_from_one(small_matrix *self, int position) {
  return xg_build_integer_like(self->computation, self->status, position + 1);
}

static xg_instruction *over_real(small_matrix *self, xg_instruction *value, xg_instruction *real) {
  return xg_build_scaled(self->computation, XG_OPCODE_DIVIDE, value, real);
}

static void take_cholesky_step(small_matrix *self, int step) {
  xg_computation *computation = self->computation;
  xg_instruction *root = COMPUTE(self, "sqrt(real(a))", *at(self, step, step));
  *at(self, step, step) = xg_build_convert(computation, root, xg_type_of(*at(self, step, step)));
  for (int row = step + 1; row < self->rows; row++) {
    *at(self, row, step) = over_real(self, *at(self, row, step), root);
    for (int column = step + 1; column <= row; column++)
      *at(self, row, column) =
          COMPUTE(self, "a - b * c", *at(self, row, column), *at(self, row, step),
                  xg_build_conjugate(computation, *at(self, column, step)));
  }
}

// The first of the largest elements, counted from one.
static xg_instruction *choose_pivot(small_matrix *self, int step) {
  xg_instruction *pivot = counted_from_one(self, step);
  xg_instruction *most = xg_build_rough_modulus(self->computation, *at(self, step, step));
  for (int row = step + 1; row < self->rows; row++) {
    xg_instruction *size = xg_build_rough_modulus(self->computation, *at(self, row, step));
    pivot = COMPUTE(self, "a > b ? c : d", size, most, counted_from_one(self, row), pivot);
    most = COMPUTE(self, "maximum(a, b)", size, most);
  }
  return pivot;
}

static void exchange_rows(small_matrix *self, int step) {
  for (int column = 0; column < self->columns; column++) {
    xg_instruction **top = at(self, step, column), *old_top = *top;
    for (int row = step + 1; row < self->rows; row++) {
      xg_instruction **own = at(self, row, column);
      xg_instruction *is_chosen =
          COMPUTE(self, "a == b", self->steps[step], counted_from_one(self, row));
      *top = xg_build_select(self->computation, is_chosen, *own, *top);
      *own = xg_build_select(self->computation, is_chosen, old_top, *own);
    }
  }
}

// A column that has no pivot is left as it is.
static void take_lu_step(small_matrix *self, int step) {
  self->steps[step] = choose_pivot(self, step);
  exchange_rows(self, step);
  xg_instruction *pivot = COMPUTE(self, "a == 0 ? 1 : a", *at(self, step, step));
  for (int row = step + 1; row < self->rows; row++) {
    *at(self, row, step) = COMPUTE(self, "a / b", *at(self, row, step), pivot);
    for (int column = step + 1; column < self->columns; column++)
      *at(self, row, column) = COMPUTE(self, "a - b * c", *at(self, row, column),
                                       *at(self, row, step), *at(self, step, column));
  }
}

// Applies I - tau v v* to the later columns. v is a one, and then the rest of the step's column.
static void reflect_later_columns(small_matrix *self, int step, xg_instruction *tau) {
  for (int column = step + 1; column < self->columns; column++) {
    xg_instruction *sum = *at(self, step, column);
    for (int row = step + 1; row < self->rows; row++)
      sum = COMPUTE(self, "a + b * c", sum, *at(self, row, column),
                    xg_build_conjugate(self->computation, *at(self, row, step)));
    sum = COMPUTE(self, "a * b", sum, tau);
    *at(self, step, column) = COMPUTE(self, "a - b", *at(self, step, column), sum);
    for (int row = step + 1; row < self->rows; row++)
      *at(self, row, column) =
          COMPUTE(self, "a - b * c", *at(self, row, column), *at(self, row, step), sum);
  }
}

// As in the loop of householder.c, the column is first scaled to about one.
static void take_qr_step(small_matrix *self, int step) {
  xg_computation *computation = self->computation;
  xg_instruction **column = at(self, 0, step), *scaled[MOST_ELEMENTS] = {0};
  xg_instruction *head = xg_build_larger_part(computation, column[step]);
  xg_instruction *tail = xg_build_like(computation, head, 0), *squares = tail;
  for (int row = step + 1; row < self->rows; row++)
    tail = COMPUTE(self, "maximum(a, b)", tail, xg_build_larger_part(computation, column[row]));
  xg_instruction *scale = COMPUTE(self, "most = maximum(a, b); most == 0 ? 1 : most", head, tail);
  for (int row = step; row < self->rows; row++) {
    scaled[row] = over_real(self, column[row], scale);
    squares = COMPUTE(self, "a + b", squares, xg_build_squared_modulus(computation, scaled[row]));
  }
  xg_instruction *alpha = scaled[step];
  xg_instruction *is_done = COMPUTE(self, "a == 0 & imag(b) == 0", tail, alpha);
  xg_instruction *beta =
      COMPUTE(self, "norm = sqrt(a); real(b) < 0 ? norm : -norm", squares, alpha);
  beta = xg_build_convert(computation, beta, xg_type_of(alpha));
  self->steps[step] = COMPUTE(self, "c ? 0 : (b - a) / b", alpha, beta, is_done);
  xg_instruction *divisor = COMPUTE(self, "c ? 1 : a - b", alpha, beta, is_done);
  for (int row = step + 1; row < self->rows; row++)
    column[row] = COMPUTE(self, "a / b", scaled[row], divisor);
  column[step] = xg_build_select(computation, is_done, column[step],
                                 xg_build_scaled(computation, XG_OPCODE_MULTIPLY, beta, scale));
  reflect_later_columns(self, step, xg_build_conjugate(computation, self->steps[step]));
}

// The last reflection comes first, and each then turns its own column into one of Q's.
static void form_q(small_matrix *self, xg_instruction *scales) {
  for (int step = self->columns - 1; step >= 0; step--) {
    bool reflects = step < xg_size_along(scales, 1);
    xg_instruction **column = at(self, 0, step);
    xg_instruction *zero = xg_build_zeros(self->computation, column[0]->shape);
    xg_instruction *tau = reflects ? xg_build_unstacked(self->computation, scales, 1, step) : zero;
    if (reflects) reflect_later_columns(self, step, tau);
    for (int row = 0; row < self->rows; row++)
      column[row] = row == step               ? COMPUTE(self, "1 - a", tau)
                    : row < step || !reflects ? zero
                                              : COMPUTE(self, "-a * b", tau, column[row]);
  }
}

xg_lapack_arrays xg_write_out_factorization(xg_computation *computation,
                                            const xg_factorization *problem,
                                            xg_lapack_arrays operands) {
  assert(xg_is_small_factorization(problem));
  small_matrix self = {
      computation, (int)problem->rows, (int)problem->columns,
      .status = xg_build_fill(computation, xg_build_integer(computation, XG_S32, 0),
                              XG_LIST(problem->batch))};
  xg_instruction *matrices = operands.at[XG_ARRAY_MATRIX];
  int count = self.rows * self.columns, steps = (int)xg_min(self.rows, self.columns);
  for (int i = 0; i < count; i++) {
    xg_instruction *column = xg_build_unstacked(computation, matrices, 1, i / self.rows);
    self.elements[i] = xg_build_unstacked(computation, column, 1, i % self.rows);
  }
  xg_lapack_routine routine = problem->routine;
  if (routine == XG_LAPACK_Q) form_q(&self, operands.at[XG_ARRAY_VALUES]);
  for (int step = 0; step < steps; step++) {
    if (routine == XG_LAPACK_CHOLESKY) take_cholesky_step(&self, step);
    if (routine == XG_LAPACK_LU) take_lu_step(&self, step);
    if (routine == XG_LAPACK_QR) take_qr_step(&self, step);
  }
  xg_lapack_arrays results = {.at[XG_ARRAY_STATUS] = self.status};
  xg_instruction *columns[MOST_ELEMENTS];
  for (int i = 0; i < self.columns; i++)
    columns[i] = xg_build_stack(computation, self.rows, at(&self, 0, i), 1);
  results.at[XG_ARRAY_MATRIX] = xg_build_stack(computation, self.columns, columns, 1);
  if (self.steps[0])
    results.at[routine == XG_LAPACK_LU ? XG_ARRAY_PIVOTS : XG_ARRAY_VALUES] =
        xg_build_stack(computation, steps, self.steps, 1);
  return results;
}
