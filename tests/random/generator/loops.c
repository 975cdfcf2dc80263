// Loops with the dataflow of recurrent cells, solvers and stencils. The state is tamed on every
// trip, so the bounds found for a body hold on all of them.
#include "random/generator/scope.h"

enum { MOST_STATE = 8 };

// The first element counts the trips.
typedef struct {
  scope body;
  int count;
  xg_instruction *initial, *next[MOST_STATE];
  value state[MOST_STATE];
} loop;

static loop open_loop(scope *self, int count, const value *arrays) {
  loop opened = {.body = {self->generator, self->arena,
                          xg_computation_create(self->computation->module, "step"), .depth = 1},
                 .count = count + 1};
  opened.next[0] = xg_build_integer(self->computation, XG_S32, 0);
  for (int i = 0; i < count; i++)
    opened.next[1 + i] = limited(self, arrays[i], SMALL_BOUND).instruction;
  opened.initial = xg_build_tuple(self->computation, opened.count, opened.next);
  xg_computation *step = opened.body.computation;
  xg_instruction *parameter = xg_build_parameter(step, opened.initial->shape);
  for (int i = 0; i < opened.count; i++) {
    opened.next[i] = xg_build_get_tuple_element(step, parameter, i);
    opened.state[i] = exact(opened.next[i], SMALL_BOUND, false);
  }
  opened.next[0] =
      xg_build_binary(step, XG_OPCODE_ADD, opened.next[0], xg_build_integer(step, XG_S32, 1));
  return opened;
}

// With `is_counted` false, the compiler cannot tell the number of trips.
static xg_instruction *close_loop(scope *self, loop *opened, int64_t trips, bool is_counted) {
  xg_computation *step = opened->body.computation;
  step->root = xg_build_tuple(step, opened->count, opened->next);
  xg_computation *condition = xg_computation_create(step->module, "condition");
  xg_instruction *counter = xg_build_get_tuple_element(
      condition, xg_build_parameter(condition, opened->initial->shape), 0);
  if (!is_counted) counter = xg_build_binary(condition, XG_OPCODE_MULTIPLY, counter, counter);
  xg_instruction *limit = xg_build_integer(condition, XG_S32, is_counted ? trips : trips * trips);
  condition->root = xg_build_compare(condition, XG_LT, counter, limit);
  return xg_build_while(self->computation, opened->initial, condition, step, -1);
}

static void offer_result(scope *self, xg_instruction *ended, int element, double bound) {
  offer(self, exact(xg_build_get_tuple_element(self->computation, ended, element), bound, false));
}

static value sum_of(scope *self, value left, value right) {
  return exact(
      xg_build_binary(self->computation, XG_OPCODE_ADD, left.instruction, right.instruction),
      left.bound + right.bound, false);
}

// Cells.

static value matrix_product(scope *self, value left, int left_axis, value right) {
  xg_dot_attributes numbers = {XG_EMPTY_LIST, XG_LIST(left_axis), XG_EMPTY_LIST, XG_LIST(0),
                               XG_PRECISION_DEFAULT};
  return exact(
      xg_build_dot(self->computation, XG_F32, left.instruction, right.instruction, numbers),
      left.bound * right.bound * (double)sizes_of(right).items[0], false);
}

// Each element plus the sum of its row, of its column or of all.
static value plus_totals(scope *self, value array) {
  int kept = (int)below(self, 3);
  xg_list folded = kept == 2 ? XG_LIST(0, 1) : XG_LIST(!kept);
  xg_instruction *totals = xg_build_sum(self->computation, array.instruction, folded);
  totals = xg_build_broadcast(self->computation, totals, sizes_of(array),
                              kept == 2 ? XG_EMPTY_LIST : XG_LIST(kept));
  return sum_of(self, array,
                exact(totals, array.bound * (double)xg_list_product(sizes_of(array)), false));
}

// The state times weights in a few gates, perhaps with an input's product, totals and a gradient.
void add_cell(scope *self) {
  enum { STATE = 1, WEIGHTS, INPUTS, OUTPUTS, GRADIENT };
  if (self->depth > 0) return;
  static const int64_t row_counts[] = {1, 3, 8, 20}, unit_counts[] = {16, 24, 33, 64};
  int64_t rows = ANY_OF(self, row_counts), units = ANY_OF(self, unit_counts);
  int64_t gates = between(self, 1, 3), trips = between(self, 2, 5);
  xg_type type = one_in(self, 3) ? XG_BF16 : XG_F32;
  value arrays[GRADIENT];
  arrays[STATE - 1] = exact_operand_of(self, type, XG_LIST(rows, units));
  arrays[WEIGHTS - 1] = exact_operand_of(self, type, XG_LIST(units, gates * units));
  arrays[INPUTS - 1] = exact_operand_of(self, type, XG_LIST(trips, rows, units));
  arrays[OUTPUTS - 1] = filled(self, type, XG_LIST(trips + one_in(self, 3), rows, units), 1);
  arrays[GRADIENT - 1] = filled(self, XG_F32, XG_LIST(units, units), 0);
  loop cell = open_loop(self, GRADIENT, arrays);
  scope *body = &cell.body;
  xg_computation *step = body->computation;
  xg_instruction *zero = xg_build_integer(step, XG_S32, 0),
                 *starts[] = {cell.state[0].instruction, zero, zero};
  if (one_in(self, 3))
    starts[0] = xg_build_binary(step, XG_OPCODE_SUBTRACT, xg_build_integer(step, XG_S32, trips - 1),
                                starts[0]);
  xg_instruction *slice =
      xg_build_dynamic_slice(step, cell.next[INPUTS], starts, XG_LIST(1, rows, units));
  value input = moved(xg_build_reshape(step, slice, XG_LIST(rows, units)), cell.state[INPUTS]);

  value all = matrix_product(body, cell.state[STATE], 1, cell.state[WEIGHTS]);
  if (one_in(self, 2)) all = sum_of(body, all, matrix_product(body, input, 1, cell.state[WEIGHTS]));
  value next = filled(body, XG_F32, XG_LIST(rows, units), 1);
  for (int64_t gate = 0; gate < gates; gate++)
    next = sum_of(
        body, next,
        moved(xg_build_slice_along(step, all.instruction, 1, gate * units, (gate + 1) * units),
              all));
  if (one_in(self, 2)) next = plus_totals(body, tamed(body, next));
  next = converted(body, tamed(body, next), type);
  offer(body, next);
  add_operations(body, (int)below(self, 2));
  if (one_in(self, 2))
    next = limited(body, exact_operand_of(body, type, XG_LIST(rows, units)), SMALL_BOUND);

  cell.next[STATE] = next.instruction;
  slice = xg_build_reshape(step, next.instruction, XG_LIST(1, rows, units));
  cell.next[OUTPUTS] = xg_build_dynamic_update_slice(step, cell.next[OUTPUTS], slice, starts);
  value gradient = matrix_product(body, input, 0, next);
  if (one_in(self, 2))
    cell.next[GRADIENT] = sum_of(body, cell.state[GRADIENT], gradient).instruction;
  xg_instruction *ended = close_loop(self, &cell, trips, !one_in(self, 4));
  offer_result(self, ended, GRADIENT, (double)trips * gradient.bound);
  offer_result(self, ended, OUTPUTS, SMALL_BOUND);
}

// Stencils.

// Moved along one dimension, with zeros, the far end or the near edge to fill the gap.
static value shifted(scope *self, value field) {
  xg_computation *step = self->computation;
  int dimension = (int)below(self, rank_of(field));
  int64_t size = sizes_of(field).items[dimension], distance = between(self, 1, 2);
  bool is_forward = one_in(self, 2);
  if (one_in(self, 2)) {
    xg_padding_dimension padding[MOST_RANK] = {0};
    padding[dimension].low = is_forward ? distance : -distance;
    padding[dimension].high = -padding[dimension].low;
    return moved(
        xg_build_pad(step, field.instruction, xg_build_scalar(step, type_of(field), 0), padding),
        field);
  }
  int64_t kept = is_forward ? 0 : distance, gap = one_in(self, 2) ? 0 : size - distance;
  xg_instruction *parts[2];
  parts[is_forward] =
      xg_build_slice_along(step, field.instruction, dimension, kept, kept + size - distance);
  parts[!is_forward] =
      xg_build_slice_along(step, field.instruction, dimension, gap, gap + distance);
  return moved(xg_build_concatenate(step, 2, parts, dimension), field);
}

// A box of `update` takes the place of one nearby in `field`: the interior, a line or a point.
static value with_box(scope *self, value field, value update) {
  xg_computation *step = self->computation;
  xg_slice_dimension box[MOST_RANK];
  xg_instruction *starts[MOST_RANK];
  for (int i = 0; i < rank_of(field); i++) {
    int64_t size = sizes_of(field).items[i],
            start = one_in(self, 3) ? between(self, 1, size - 2) : 1;
    box[i] = (xg_slice_dimension){start, start == 1 ? size - 1 : start + 1, 1};
    starts[i] = xg_build_integer(step, XG_S32, start - one_in(self, 4));
  }
  xg_instruction *part = xg_build_slice(step, update.instruction, box);
  return merged(xg_build_dynamic_update_slice(step, field.instruction, part, starts), field,
                update);
}

// Two fields and an array of coefficients.
void add_stencil(scope *self) {
  if (self->depth > 0) return;
  static const int64_t widths[] = {12, 37, 64, 100}, heights[] = {9, 20, 45};
  int rank = (int)between(self, 1, 3);
  int64_t sizes[3] = {between(self, 6, 9), rank == 3 ? 9 : ANY_OF(self, heights)};
  sizes[2] = ANY_OF(self, widths) * (rank == 1 ? 9 : 1);
  xg_type type = one_in(self, 3) ? XG_S32 : one_in(self, 3) ? XG_BF16 : XG_F32;
  value arrays[3];
  for (int i = 0; i < 3; i++)
    arrays[i] = exact_operand_of(self, type, (xg_list){rank, sizes + 3 - rank});
  loop stencil = open_loop(self, 3, arrays);
  scope *body = &stencil.body;
  value next = stencil.state[between(self, 1, 3)];
  for (int64_t terms = between(self, 1, 3); terms > 0; terms--) {
    value term = shifted(body, one_in(self, 4) ? next : stencil.state[between(self, 1, 2)]);
    next = sum_of(body, next, term);
  }
  if (one_in(self, 2)) next = with_box(body, stencil.state[1], next);
  if (one_in(self, 2)) stencil.next[2] = stencil.next[1];
  stencil.next[1] = limited(body, next, SMALL_BOUND).instruction;
  xg_instruction *ended = close_loop(self, &stencil, between(self, 2, 7), true);
  offer_result(self, ended, 1, xg_is_float(type) ? SMALL_BOUND : INFINITY);
}
