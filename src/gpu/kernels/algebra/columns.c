// LAPACK's unblocked algorithms, arranged so that a thread writes little but its own column. All
// threads walk down their columns together, so they read one element of the step's column at a time
// and no sum crosses threads.
#include "gpu/kernels/algebra/columns.h"

#include <math.h>

#include "gpu/kernels/scalar/scalar.h"

// Rows whose loads are issued together, since none may pass a store. With few warps at work, the
// latency of one such run is all that a step takes.
enum { LONGEST_RUN = 16 };

typedef struct {
  xg_pointer first;
  int64_t step;
} line;

static line column_at(const xg_column_thread *self, xg_value column) {
  return (line){xg_advance(self->kernel, self->matrix, column),
                xg_row_pitch(self->config->columns)};
}

static xg_value read_at(const xg_column_thread *self, line of, xg_value position) {
  return xg_load(self->kernel, of.first, xg_multiply_integer(self->kernel, position, of.step));
}

static void write_at(const xg_column_thread *self, line of, xg_value position, xg_value value) {
  xg_store(self->kernel, of.first, xg_multiply_integer(self->kernel, position, of.step), value);
}

static xg_value number(const xg_column_thread *self, double value) {
  return xg_float(self->kernel, self->config->type, value);
}

static xg_value negated(const xg_column_thread *self, xg_value value) {
  return xg_apply(self->kernel, XG_PRIMITIVE_NEGATE, value);
}

static xg_value quotient(const xg_column_thread *self, xg_value dividend, xg_value divisor) {
  return xg_emit_binary(self->kernel, XG_OPCODE_DIVIDE, dividend, divisor);
}

static xg_value is_zero(const xg_column_thread *self, xg_value value) {
  return xg_compare(self->kernel, XG_EQ, value, number(self, 0));
}

static xg_value own_column_is(const xg_column_thread *self, xg_direction direction, xg_value step) {
  return xg_and(self->kernel, self->is_active,
                xg_compare(self->kernel, direction, self->column, step));
}

// A walk down the thread's own column, perhaps with another line beside it.
typedef struct walk walk;
struct walk {
  const xg_column_thread *thread;
  // Returns the row's new element, or nothing to leave it.
  xg_value (*visit)(const walk *state, xg_value row, xg_value own, xg_value other);
  line other;
  xg_value factor;
  xg_variable result, position;
};

static line from_row(const xg_column_thread *self, line of, xg_value row) {
  xg_value distance = xg_multiply_integer(self->kernel, row, of.step);
  return (line){xg_advance(self->kernel, of.first, distance), of.step};
}

static void visit_rows(const walk *state, xg_value first, int count) {
  const xg_column_thread *self = state->thread;
  xg_kernel *kernel = self->kernel;
  line own = from_row(self, column_at(self, self->column), first);
  line other = state->other.step ? from_row(self, state->other, first) : state->other;
  xg_value values[LONGEST_RUN], others[LONGEST_RUN] = {0};
  for (int i = 0; i < count; i++) {
    values[i] = read_at(self, own, xg_s32(kernel, i));
    if (other.step) others[i] = read_at(self, other, xg_s32(kernel, i));
  }
  for (int i = 0; i < count; i++) {
    xg_value changed = state->visit(state, xg_add_integer(kernel, first, i), values[i], others[i]);
    if (changed.handle) write_at(self, own, xg_s32(kernel, i), changed);
  }
}

// Whole runs in a loop, and then a shorter one for each bit of what is left.
static void walk_down(const walk *state, xg_value begin, xg_value end) {
  xg_kernel *kernel = state->thread->kernel;
  int run = (int)xg_clamp(xg_ceil_power_of_two(state->thread->config->rows) / 4, 1, LONGEST_RUN);
  xg_value count = xg_subtract(kernel, end, begin);
  xg_value rest = xg_add(kernel, begin, xg_and_integer(kernel, count, -run));
  XG_FOR(kernel, row, begin, rest, run) {
    xg_keep_rolled(kernel);
    visit_rows(state, row, run);
  }
  while ((run /= 2) > 0) {
    xg_value taken = xg_and_integer(kernel, count, run);
    XG_IF(kernel, xg_compare_integer(kernel, XG_NE, taken, 0)) {
      visit_rows(state, rest, run);
    }
    rest = xg_add(kernel, rest, taken);
  }
}

static void walk_to_bottom(const walk *state, xg_value begin) {
  walk_down(state, begin, xg_s32(state->thread->kernel, state->thread->config->rows));
}

static xg_value add_product(const walk *state, xg_value row, xg_value own, xg_value other) {
  (void)row;
  xg_kernel *kernel = state->thread->kernel;
  xg_write(kernel, state->result,
           xg_fused_multiply_add(kernel, own, other, xg_read(kernel, state->result)));
  return (xg_value){0};
}

static xg_value dot_with(const xg_column_thread *self, line other, xg_value begin, xg_value end) {
  walk sum = {self, add_product, other, .result = xg_declare(self->kernel, number(self, 0))};
  walk_down(&sum, begin, end);
  return xg_read(self->kernel, sum.result);
}

static xg_value add_multiple(const walk *state, xg_value row, xg_value own, xg_value other) {
  (void)row;
  return xg_fused_multiply_add(state->thread->kernel, other, state->factor, own);
}

static void subtract_multiple(const xg_column_thread *self, line other, xg_value factor,
                              xg_value begin) {
  walk_to_bottom(&(walk){self, add_multiple, other, .factor = negated(self, factor)}, begin);
}

// What is left of the column's element at a step, after those above it.
static xg_value remainder_at(const xg_column_thread *self, line coefficients, xg_value step) {
  xg_value known = dot_with(self, coefficients, xg_s32(self->kernel, 0), step);
  return xg_subtract(self->kernel, read_at(self, column_at(self, self->column), step), known);
}

static void take_solve_step(const xg_column_thread *self, xg_value step) {
  xg_kernel *kernel = self->kernel;
  xg_value start = xg_multiply_integer(kernel, step, xg_row_pitch(self->config->rows));
  line equation = {xg_advance(kernel, self->beside, start), 1};
  XG_IF(kernel, self->is_active) {
    xg_value unknown = remainder_at(self, equation, step);
    if (!self->config->triangle.unit_diagonal)
      unknown = quotient(self, unknown, read_at(self, equation, step));
    write_at(self, column_at(self, self->column), step, unknown);
  }
}

static xg_value divide(const walk *state, xg_value row, xg_value own, xg_value other) {
  (void)row, (void)other;
  return quotient(state->thread, own, state->factor);
}

// Here a column holds one unknown of every system, and each step takes one out of the later ones.
static void take_shared_solve_step(const xg_column_thread *self, xg_value step) {
  xg_kernel *kernel = self->kernel;
  line equation = {xg_advance(kernel, self->beside, self->column),
                   xg_row_pitch(self->config->steps)};
  if (!self->config->triangle.unit_diagonal) {
    XG_IF(kernel, own_column_is(self, XG_EQ, step)) {
      walk_to_bottom(&(walk){self, divide, .factor = read_at(self, equation, step)},
                     xg_s32(kernel, 0));
    }
  }
  xg_barrier(kernel);
  XG_IF(kernel, own_column_is(self, XG_GT, step)) {
    xg_value coefficient = read_at(self, equation, step);
    subtract_multiple(self, column_at(self, step), coefficient, xg_s32(kernel, 0));
  }
}

static void take_cholesky_step(const xg_column_thread *self, xg_value step) {
  xg_kernel *kernel = self->kernel;
  line own = column_at(self, self->column), current = column_at(self, step);
  xg_variable rest = xg_declare(kernel, number(self, 0));
  XG_IF(kernel, own_column_is(self, XG_GE, step)) {
    xg_write(kernel, rest, remainder_at(self, current, step));
  }
  XG_IF(kernel, own_column_is(self, XG_EQ, step)) {
    write_at(self, own, step, xg_emit_unary(kernel, XG_OPCODE_SQRT, xg_read(kernel, rest)));
  }
  xg_barrier(kernel);
  XG_IF(kernel, own_column_is(self, XG_GT, step)) {
    xg_value root = read_at(self, current, step);
    write_at(self, own, step, quotient(self, xg_read(kernel, rest), root));
  }
  xg_barrier(kernel);
}

static xg_value keep_largest(const walk *state, xg_value row, xg_value own, xg_value other) {
  (void)other;
  xg_kernel *kernel = state->thread->kernel;
  xg_value size = xg_apply(kernel, XG_PRIMITIVE_ABS, own), most = xg_read(kernel, state->result);
  xg_value is_larger = xg_compare(kernel, XG_GT, size, most);
  xg_write(kernel, state->position,
           xg_select(kernel, is_larger, row, xg_read(kernel, state->position)));
  xg_write(kernel, state->result, xg_maximum(kernel, size, most));
  return (xg_value){0};
}

// The greatest magnitude from a row on, and the first row that has it.
static walk find_largest(const xg_column_thread *self, xg_value begin) {
  walk search = {self, keep_largest, .result = xg_declare(self->kernel, number(self, 0))};
  search.position = xg_declare(self->kernel, begin);
  walk_to_bottom(&search, begin);
  return search;
}

static void exchange_rows(const xg_column_thread *self, xg_value step, xg_value pivot) {
  line own = column_at(self, self->column);
  xg_value top = read_at(self, own, step);
  write_at(self, own, step, read_at(self, own, pivot));
  write_at(self, own, pivot, top);
}

// To divide the step's column, each thread takes the row with its column's number.
static void take_lu_step(const xg_column_thread *self, xg_value step) {
  xg_kernel *kernel = self->kernel;
  line current = column_at(self, step);
  XG_IF(kernel, own_column_is(self, XG_EQ, step)) {
    xg_value pivot = xg_read(kernel, find_largest(self, step).position);
    xg_store(kernel, self->beside, step, xg_add_integer(kernel, pivot, 1));
    exchange_rows(self, step, pivot);
  }
  xg_barrier(kernel);
  XG_IF(kernel, own_column_is(self, XG_NE, step)) {
    exchange_rows(self, step, xg_add_integer(kernel, xg_load(kernel, self->beside, step), -1));
  }
  XG_IF(kernel, own_column_is(self, XG_GT, step)) {
    xg_value pivot = read_at(self, current, step);
    pivot = xg_select(kernel, is_zero(self, pivot), number(self, 1), pivot);
    write_at(self, current, self->column,
             quotient(self, read_at(self, current, self->column), pivot));
  }
  xg_barrier(kernel);
  XG_IF(kernel, own_column_is(self, XG_GT, step)) {
    xg_value top = read_at(self, column_at(self, self->column), step);
    subtract_multiple(self, current, top, xg_add_integer(kernel, step, 1));
  }
}

static xg_value add_scaled_square(const walk *state, xg_value row, xg_value own, xg_value other) {
  (void)other;
  xg_value scaled = xg_multiply(state->thread->kernel, own, state->factor);
  return add_product(state, row, scaled, scaled);
}

// A power of two that brings any magnitude to where its square, and a sum of such, are normal.
static xg_value choose_scale(const xg_column_thread *self, xg_value most) {
  xg_kernel *kernel = self->kernel;
  bool is_double = self->config->type == XG_F64;
  int limit = is_double ? 400 : 40, shift = is_double ? 600 : 90;
  xg_value scale = xg_select(kernel, xg_compare(kernel, XG_GT, most, number(self, ldexp(1, limit))),
                             number(self, ldexp(1, -shift)), number(self, 1));
  return xg_select(kernel, xg_compare(kernel, XG_LT, most, number(self, ldexp(1, -limit))),
                   number(self, ldexp(1, shift)), scale);
}

// Leaves tau, the diagonal's element, and the scale and the divisor that turn the rest into v.
static void find_reflection(const xg_column_thread *self, xg_value step, xg_pointer scalars) {
  xg_kernel *kernel = self->kernel;
  line own = column_at(self, self->column);
  xg_value head = read_at(self, own, step);
  xg_value tail = xg_read(kernel, find_largest(self, xg_add_integer(kernel, step, 1)).result);
  xg_value most = xg_maximum(kernel, tail, xg_apply(kernel, XG_PRIMITIVE_ABS, head));
  xg_value scale = choose_scale(self, most), is_done = is_zero(self, tail);
  walk squares = {self, add_scaled_square, .factor = scale,
                  .result = xg_declare(kernel, number(self, 0))};
  walk_to_bottom(&squares, step);
  xg_value norm = xg_emit_unary(kernel, XG_OPCODE_SQRT, xg_read(kernel, squares.result));
  xg_value is_negative = xg_compare(kernel, XG_LT, head, number(self, 0));
  xg_value beta = xg_select(kernel, is_negative, norm, negated(self, norm));
  xg_value divisor = xg_subtract(kernel, xg_multiply(kernel, head, scale), beta);
  xg_value tau = quotient(self, negated(self, divisor), beta);
  xg_store(kernel, self->beside, step, xg_select(kernel, is_done, number(self, 0), tau));
  write_at(self, own, step, xg_select(kernel, is_done, head, quotient(self, beta, scale)));
  xg_store(kernel, scalars, xg_s32(kernel, 0), scale);
  xg_store(kernel, scalars, xg_s32(kernel, 1),
           xg_select(kernel, is_done, number(self, 1), divisor));
}

// Applies I - tau v v* to a later column. v is a one, and then the rest of the step's column.
static void reflect(const xg_column_thread *self, xg_value step) {
  xg_kernel *kernel = self->kernel;
  line own = column_at(self, self->column), current = column_at(self, step);
  XG_IF(kernel, own_column_is(self, XG_GT, step)) {
    xg_value below = xg_add_integer(kernel, step, 1), top = read_at(self, own, step);
    xg_value sum =
        xg_add(kernel, top, dot_with(self, current, below, xg_s32(kernel, self->config->rows)));
    xg_value factor = xg_multiply(kernel, sum, xg_load(kernel, self->beside, step));
    write_at(self, own, step, xg_subtract(kernel, top, factor));
    subtract_multiple(self, current, factor, below);
  }
}

static void take_qr_step(const xg_column_thread *self, xg_value step) {
  xg_kernel *kernel = self->kernel;
  xg_pointer scalars = xg_advance(kernel, self->beside, xg_s32(kernel, self->config->steps));
  line current = column_at(self, step);
  XG_IF(kernel, own_column_is(self, XG_EQ, step)) {
    find_reflection(self, step, scalars);
  }
  xg_barrier(kernel);
  XG_IF(kernel, self->is_active) {
    xg_value scale = xg_load(kernel, scalars, xg_s32(kernel, 0));
    xg_value divisor = xg_load(kernel, scalars, xg_s32(kernel, 1));
    xg_value first = xg_add(kernel, xg_add_integer(kernel, step, 1), self->column);
    XG_FOR(kernel, row, first, xg_s32(kernel, self->config->rows), self->config->columns) {
      xg_keep_rolled(kernel);
      xg_value scaled = xg_multiply(kernel, read_at(self, current, row), scale);
      write_at(self, current, row, quotient(self, scaled, divisor));
    }
  }
  xg_barrier(kernel);
  reflect(self, step);
}

// A column without a reflection starts as the identity's. One with a reflection keeps only its v.
static xg_value start_q(const walk *state, xg_value row, xg_value own, xg_value other) {
  (void)other;
  const xg_column_thread *self = state->thread;
  xg_kernel *kernel = self->kernel;
  xg_value reflects = xg_compare_integer(kernel, XG_LT, self->column, self->config->steps);
  xg_value is_kept = xg_and(kernel, reflects, xg_compare(kernel, XG_GT, row, self->column));
  own = xg_select(kernel, is_kept, own, number(self, 0));
  return xg_select(kernel, xg_compare(kernel, XG_EQ, row, self->column), number(self, 1), own);
}

static xg_value multiply(const walk *state, xg_value row, xg_value own, xg_value other) {
  (void)row, (void)other;
  return xg_multiply(state->thread->kernel, own, state->factor);
}

// The last reflection comes first, and each then turns its own column into one of Q's.
static void take_q_step(const xg_column_thread *self, xg_value count) {
  xg_kernel *kernel = self->kernel;
  xg_value step = xg_subtract(kernel, xg_s32(kernel, self->config->steps - 1), count);
  reflect(self, step);
  xg_barrier(kernel);
  XG_IF(kernel, own_column_is(self, XG_EQ, step)) {
    xg_value tau = xg_load(kernel, self->beside, step);
    write_at(self, column_at(self, step), step, xg_subtract(kernel, number(self, 1), tau));
    walk scaling = {self, multiply, .factor = negated(self, tau)};
    walk_to_bottom(&scaling, xg_add_integer(kernel, step, 1));
  }
}

void xg_emit_column_steps(const xg_column_thread *thread) {
  static void (*const take_step[])(const xg_column_thread *, xg_value) = {
      [XG_MATRIX_CHOLESKY] = take_cholesky_step,
      [XG_MATRIX_LU] = take_lu_step,
      [XG_MATRIX_QR] = take_qr_step,
      [XG_MATRIX_Q] = take_q_step,
      [XG_MATRIX_SOLVE] = take_solve_step,
      [XG_MATRIX_SHARED_SOLVE] = take_shared_solve_step};
  xg_kernel *kernel = thread->kernel;
  if (thread->config->task == XG_MATRIX_Q) {
    XG_IF(kernel, thread->is_active) {
      walk_to_bottom(&(walk){thread, .visit = start_q}, xg_s32(kernel, 0));
    }
    xg_barrier(kernel);
  }
  XG_FOR(kernel, step, xg_s32(kernel, 0), xg_s32(kernel, thread->config->steps), 1) {
    xg_keep_rolled(kernel);
    take_step[thread->config->task](thread, step);
  }
}
