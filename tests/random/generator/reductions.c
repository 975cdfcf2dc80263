// Reductions, alone and feeding broadcasts, and their windowed and cumulative forms.
#include "random/generator/scope.h"

static xg_instruction *extreme(scope *self, xg_type type, bool is_highest) {
  if (type == XG_PRED) return xg_build_integer(self->computation, type, is_highest);
  bool has_infinity = xg_is_integer(type) || xg_types[type].specials == XG_SPECIALS_IEEE;
  double magnitude = has_infinity ? INFINITY : SMALL_BOUND;
  return xg_build_scalar(self->computation, type, is_highest ? magnitude : -magnitude);
}

static combiner make_combiner(scope *self, xg_opcode opcode, xg_type type) {
  combiner made = {xg_build_combiner(self->computation->module, opcode, type), NULL,
                   opcode == XG_OPCODE_ADD};
  if (opcode == XG_OPCODE_MAXIMUM || opcode == XG_OPCODE_MINIMUM)
    made.identity = extreme(self, type, opcode == XG_OPCODE_MINIMUM);
  else
    made.identity = xg_build_integer(self->computation, type,
                                     opcode == XG_OPCODE_AND ? -1 : opcode == XG_OPCODE_MULTIPLY);
  return made;
}

static xg_opcode any_combining_opcode(scope *self, xg_type type) {
  static const xg_opcode opcodes[] = {XG_OPCODE_AND,     XG_OPCODE_OR,      XG_OPCODE_XOR,
                                      XG_OPCODE_MAXIMUM, XG_OPCODE_MINIMUM, XG_OPCODE_MULTIPLY};
  if (type == XG_PRED) return opcodes[below(self, 3)];
  if (xg_is_complex(type) || one_in(self, 2)) return XG_OPCODE_ADD;
  return xg_is_float(type) ? opcodes[between(self, 3, 4)] : ANY_OF(self, opcodes);
}

combiner combiner_for(scope *self, value *operand, int64_t terms) {
  xg_opcode opcode = any_combining_opcode(self, type_of(*operand));
  if (opcode == XG_OPCODE_ADD) *operand = summable(self, *operand, (double)terms);
  return make_combiner(self, opcode, type_of(*operand));
}

// With no terms, an extremum is its identity, which may be infinite.
value combined(xg_instruction *instruction, combiner how, value operand, int64_t terms) {
  double count = (double)terms, error = operand.accuracy.error;
  // The reference sums in f64 too, one term after another, so its own roundings pile up.
  if (error > 0) error += rounding_unit(XG_F64) * operand.bound * count;
  if (how.is_sum) return computed(instruction, operand.bound * fmax(count, 1), error * count);
  if (!is_inexact(type_of(operand))) return exact(instruction, INFINITY, true);
  return (value){instruction, terms ? fmax(operand.bound, SMALL_BOUND) : INFINITY, {error, false}};
}

static xg_list any_reduced_dimensions(scope *self, int rank) {
  if (one_in(self, 3)) return xg_list_copy(self->arena, XG_LIST(rank - 1));
  return any_subset(self, rank, one_in(self, 2) ? 1 : (int)between(self, 1, rank));
}

static value reduced(scope *self, value *operand, xg_list dimensions) {
  int64_t terms =
      xg_list_product(xg_list_gather(self->arena, sizes_of(*operand).items, dimensions));
  combiner how = combiner_for(self, operand, terms);
  xg_instruction *reduce =
      xg_build_reduce(self->computation, XG_OPERANDS(operand->instruction, how.identity),
                      dimensions, how.computation);
  return combined(reduce, how, *operand, terms);
}

void add_reduce(scope *self) {
  value operand = any_array(self);
  xg_list dimensions = any_reduced_dimensions(self, rank_of(operand));
  offer(self, reduced(self, &operand, dimensions));
}

static xg_instruction *spread_over(scope *self, xg_instruction *reduction, xg_list sizes,
                                   xg_list dimensions) {
  return xg_build_broadcast(self->computation, reduction, sizes,
                            xg_list_complement(self->arena, dimensions, sizes.count));
}

// Combines an array with its own reduction, again and again, as normalizations do.
void add_centering(scope *self) {
  value operand = any_array(self);
  xg_list dimensions = any_reduced_dimensions(self, rank_of(operand));
  if (type_of(operand) == XG_PRED || xg_is_float(type_of(operand)))
    operand = as_float(self, operand);
  for (int64_t rounds = between(self, 1, 3); rounds > 0; rounds--) {
    value total = reduced(self, &operand, dimensions);
    if (one_in(self, 3)) offer(self, total);
    operand = limited(self, operand, 128);
    total = limited(self, total, 128);
    xg_instruction *difference =
        xg_build_binary(self->computation, XG_OPCODE_SUBTRACT, operand.instruction,
                        spread_over(self, total.instruction, sizes_of(operand), dimensions));
    operand = computed(difference, operand.bound + total.bound,
                       operand.accuracy.error + total.accuracy.error);
  }
  offer(self, operand);
}

// Over rows so many that a miniature device's blocks each take several, or so long that they loop.
void add_streamed_reductions(scope *self) {
  static const int64_t lengths[] = {40, 256, 600, 1024, 15000, 30001};
  if (self->depth > 0 || !one_in(self, 2)) return;
  int64_t length = ANY_OF(self, lengths);
  xg_list sizes = with_inserted(self, XG_LIST(length), 0, xg_max(3, 100000 / length));
  value array = new_parameter(self, one_in(self, 2) ? XG_S32 : XG_U32, sizes);
  self->values.count--;  // Whatever else used it would be as slow.
  bool has_row_totals = !one_in(self, 3);
  for (int i = 0; i < 2; i++) {
    value other = has_row_totals ? reduced(self, &array, XG_LIST(1))
                                 : new_parameter(self, type_of(array), sizes);
    self->values.count -= !has_row_totals;
    if (has_row_totals) other.instruction = spread_over(self, other.instruction, sizes, XG_LIST(1));
    array.instruction = xg_build_binary(self->computation, XG_OPCODE_SUBTRACT, array.instruction,
                                        other.instruction);
  }
  offer(self, reduced(self, &array, XG_LIST(length > 1024)));
}

// Each row of one matrix with each of another, as distances and forces take them.
void add_pairs(scope *self) {
  xg_computation *body = self->computation;
  bool keeps_pairs = !one_in(self, 3);
  int64_t rows = 4 * between(self, 12, 18), columns = between(self, 50, 64);
  int64_t depth = keeps_pairs ? between(self, 5, 20) : between(self, 1, 4);
  xg_list sizes = xg_list_copy(self->arena, XG_LIST(rows, columns, depth));
  if (self->depth > 0) return;
  xg_type type = one_in(self, 2) ? XG_F32 : XG_S32;
  value left = limited(self, new_parameter(self, type, XG_LIST(rows, depth)), 16);
  value right = limited(self, new_parameter(self, type, XG_LIST(columns, depth)), 16);
  xg_instruction *down = xg_build_broadcast(body, left.instruction, sizes, XG_LIST(0, 2));
  xg_instruction *across = xg_build_broadcast(body, right.instruction, sizes, XG_LIST(1, 2));
  value terms = computed(xg_build_binary(body, XG_OPCODE_SUBTRACT, down, across),
                         left.bound + right.bound, 0);
  offer(self, reduced(self, &terms, XG_LIST(keeps_pairs ? 2 : below(self, 2))));
}

static xg_instruction *shifted_exponentials(scope *self, value scores, xg_list along) {
  xg_computation *body = self->computation;
  combiner maximum = make_combiner(self, XG_OPCODE_MAXIMUM, type_of(scores));
  xg_instruction *peak = xg_build_reduce(body, XG_OPERANDS(scores.instruction, maximum.identity),
                                         along, maximum.computation);
  xg_instruction *shifted = xg_build_binary(body, XG_OPCODE_SUBTRACT, scores.instruction,
                                            spread_over(self, peak, sizes_of(scores), along));
  return xg_build_unary(body, XG_OPCODE_EXPONENTIAL, shifted);
}

value softmax_of(scope *self, value scores, int dimension) {
  xg_computation *body = self->computation;
  xg_list along = XG_LIST(dimension);
  xg_instruction *weights = shifted_exponentials(self, scores, along);
  xg_instruction *total =
      spread_over(self, xg_build_sum(body, weights, along), sizes_of(scores), along);
  return approximated(xg_build_binary(body, XG_OPCODE_DIVIDE, weights, total), 1, 0, 12);
}

// Long rows that are lengthened a little, as for a product that is padded.
static void add_padded_softmax(scope *self) {
  xg_computation *body = self->computation;
  value scores =
      limited(self, new_parameter(self, XG_F32, XG_LIST(2, between(self, 2048, 2056))), 8);
  value weights = softmax_of(self, scores, 1);
  xg_padding_dimension padding[] = {{0}, {.high = between(self, 1, 7)}};
  offer(self,
        moved(xg_build_pad(body, weights.instruction, xg_build_scalar(body, XG_F32, 0), padding),
              weights));
}

void add_softmax(scope *self) {
  if (self->depth == 0 && one_in(self, 8)) {
    add_padded_softmax(self);
    return;
  }
  value scores = as_float(self, any_array(self));
  if (!is_exact(scores) || xg_list_product(sizes_of(scores)) > 1 << 15) return;
  scores = limited(self, scores, 64);
  offer(self, softmax_of(self, scores, (int)below(self, rank_of(scores))));
}

// A variance or a softmax of an array so large that one pass over it may serve both reductions.
void add_statistics(scope *self) {
  static const int64_t lengths[] = {64, 257, 4100, 70001};
  if (self->depth > 0 || !one_in(self, 3)) return;
  xg_computation *body = self->computation;
  int64_t length = ANY_OF(self, lengths), lines = xg_ceil_divide(1 << 16, length);
  int dimension = length > 1 << 16;
  xg_list sizes = with_inserted(self, XG_LIST(lines), dimension, length),
          along = XG_LIST(dimension);
  value array = limited(self, new_parameter(self, XG_F32, sizes), 2);
  self->values.count--;  // Whatever else used it would be as slow.
  xg_instruction *terms = array.instruction;
  if (one_in(self, 2)) {
    xg_instruction *sum = xg_build_sum(body, terms, along);
    xg_instruction *mean =
        xg_build_binary(body, XG_OPCODE_DIVIDE, sum, xg_build_like(body, sum, (double)length));
    terms = xg_build_binary(body, XG_OPCODE_SUBTRACT, terms, spread_over(self, mean, sizes, along));
    terms = xg_build_binary(body, XG_OPCODE_MULTIPLY, terms, terms);
  } else {
    terms = shifted_exponentials(self, array, along);
  }
  // One thread may add a whole column, rounding each time, and few distinct terms do not cancel.
  offer(self, approximated(xg_build_sum(body, terms, along), 4 * (double)length, 0,
                           64 + (double)length / 2));
}

// Keeps the greater value, and of equal ones the lesser position.
static xg_computation *build_argmax_reducer(scope *self, xg_type type) {
  xg_computation *reducer = xg_computation_create(self->computation->module, "argmax");
  xg_instruction *values[2], *positions[2];
  for (int i = 0; i < 2; i++) {
    values[i] = xg_build_parameter(reducer, xg_scalar_shape(type));
    positions[i] = xg_build_parameter(reducer, xg_scalar_shape(XG_S32));
  }
  xg_instruction *greater = xg_build_compare(reducer, XG_GT, values[0], values[1]);
  xg_instruction *equal = xg_build_compare(reducer, XG_EQ, values[0], values[1]);
  xg_instruction *earlier = xg_build_compare(reducer, XG_LT, positions[0], positions[1]);
  xg_instruction *first_wins = xg_build_binary(
      reducer, XG_OPCODE_OR, greater, xg_build_binary(reducer, XG_OPCODE_AND, equal, earlier));
  xg_instruction *best = xg_build_select(reducer, first_wins, values[0], values[1]);
  xg_instruction *position = xg_build_select(reducer, first_wins, positions[0], positions[1]);
  reducer->root = xg_build_tuple(reducer, XG_OPERANDS(best, position));
  return reducer;
}

void add_argmax(scope *self) {
  xg_computation *body = self->computation;
  value operand = as_real(self, any_array(self));
  if (!is_exact(operand)) return;
  if (isinf(operand.bound)) operand = tamed(self, operand);
  xg_list dimensions = any_reduced_dimensions(self, rank_of(operand));
  xg_instruction *iota = xg_build_iota(body, XG_S32, sizes_of(operand), dimensions.items[0]);
  xg_instruction *lowest = extreme(self, type_of(operand), false);
  xg_instruction *last = extreme(self, XG_S32, true);
  xg_instruction *reduce =
      xg_build_reduce(body, XG_OPERANDS(operand.instruction, iota, lowest, last), dimensions,
                      build_argmax_reducer(self, type_of(operand)));
  for (int i = (int)below(self, 2); i < 2; i++)
    offer(self, exact(xg_build_get_tuple_element(body, reduce, i), INFINITY, false));
}

// ---- Windows

static const xg_window_dimension unit_window = {
    .size = 1, .stride = 1, .base_dilation = 1, .window_dilation = 1};

xg_window_dimension any_window(scope *self, bool may_dilate) {
  xg_window_dimension window = unit_window;
  window.size = between(self, 1, 3);
  if (one_in(self, 3)) window.stride = between(self, 2, 3);
  if (one_in(self, 2)) window.padding_low = below(self, window.size + may_dilate);
  if (one_in(self, 2)) window.padding_high = below(self, window.size + may_dilate);
  if (may_dilate && one_in(self, 6)) window.base_dilation = between(self, 2, 3);
  if (may_dilate && one_in(self, 6)) window.window_dilation = 2;
  return window;
}

int64_t windowed_size(int64_t size, xg_window_dimension window) {
  int64_t padded =
      (size ? (size - 1) * window.base_dilation + 1 : 0) + window.padding_low + window.padding_high;
  int64_t span = (window.size - 1) * window.window_dilation + 1;
  return padded < span ? 0 : (padded - span) / window.stride + 1;
}

typedef struct {
  xg_window_dimension *dimensions;
  xg_list result_sizes;
  int64_t terms;
} window;

// Takes `along` in one dimension, and at times a window of its own in another.
static window make_window(scope *self, xg_list sizes, int dimension, xg_window_dimension along,
                          bool may_add_another) {
  window made = {XG_NEW_ARRAY(self->arena, xg_window_dimension, sizes.count), .terms = 1};
  int64_t *result_sizes = new_numbers(self, sizes.count);
  int64_t other = may_add_another ? below(self, sizes.count) : dimension;
  for (int i = 0; i < sizes.count; i++) {
    made.dimensions[i] = i == dimension ? along
                         : i == other   ? any_window(self, false)
                                        : unit_window;
    result_sizes[i] = windowed_size(sizes.items[i], made.dimensions[i]);
    made.terms *= made.dimensions[i].size;
  }
  made.result_sizes = (xg_list){sizes.count, result_sizes};
  return made;
}

void offer_reduce_window(scope *self, value operand, const xg_window_dimension *dimensions,
                         xg_list result_sizes, bool may_be_all_padding) {
  if (!fits(self, result_sizes)) return;
  int64_t terms = 1;
  for (int i = 0; i < result_sizes.count; i++) terms *= dimensions[i].size;
  combiner how = combiner_for(self, &operand, terms);
  xg_instruction *result = xg_append(self->computation, XG_OPCODE_REDUCE_WINDOW,
                                     xg_array_shape(self->arena, type_of(operand), result_sizes),
                                     XG_OPERANDS(operand.instruction, how.identity));
  result->attributes.window = dimensions;
  xg_set_called(self->arena, result, 1, &how.computation);
  offer(self, combined(result, how, operand, may_be_all_padding && !how.is_sum ? 0 : terms));
}

void add_reduce_window(scope *self) {
  value operand = any_array(self);
  int dimension = (int)below(self, rank_of(operand));
  xg_window_dimension along = any_window(self, true);
  window over = make_window(self, sizes_of(operand), dimension, along, true);
  offer_reduce_window(self, operand, over.dimensions, over.result_sizes, true);
}

void add_scan(scope *self) {
  value operand = any_array(self);
  int dimension = (int)below(self, rank_of(operand));
  xg_window_dimension along = unit_window;
  along.size = sizes_of(operand).items[dimension];
  if (along.size == 0) return;
  *(one_in(self, 3) ? &along.padding_high : &along.padding_low) = along.size - 1;
  window over = make_window(self, sizes_of(operand), dimension, along, false);
  offer_reduce_window(self, operand, over.dimensions, over.result_sizes, false);
}

// Its output is the carry after each position, or the one before.
static xg_computation *build_scan_body(scope *self, combiner how, const xg_shape *slice) {
  xg_computation *body = xg_computation_create(self->computation->module, "step");
  xg_instruction *input = xg_build_parameter(body, slice), *carry = xg_build_parameter(body, slice);
  xg_instruction *next = xg_build_binary(body, xg_combiner_opcode(how.computation), input, carry);
  xg_instruction *output = one_in(self, 4) ? carry : next;
  body->root = xg_build_tuple(body, XG_OPERANDS(output, next));
  return body;
}

void add_scan_operation(scope *self) {
  enum { LONGEST_LOOP = 40 };
  xg_computation *body = self->computation;
  value operand = any_array(self);
  int dimension = (int)below(self, rank_of(operand));
  int64_t length = sizes_of(operand).items[dimension];
  if (length == 0) return;
  combiner how = combiner_for(self, &operand, length + 1);
  xg_list kept = xg_list_complement(self->arena, XG_LIST(dimension), rank_of(operand));
  xg_list sizes = xg_list_gather(self->arena, sizes_of(operand).items, kept);
  bool starts_from_identity = one_in(self, 2);
  xg_instruction *start =
      starts_from_identity
          ? xg_build_fill(body, how.identity, sizes)
          : xg_build_reshape(body, xg_build_slice_along(body, operand.instruction, dimension, 0, 1),
                             sizes);
  const xg_shape *results[] = {operand.instruction->shape, start->shape};
  xg_instruction *scan = xg_append(body, XG_OPCODE_SCAN, xg_tuple_shape(self->arena, 2, results),
                                   XG_OPERANDS(operand.instruction, start));
  scan->dimensions = xg_list_copy(self->arena, XG_LIST(dimension));
  scan->attributes.scan = (xg_scan_attributes){.carry_count = 1, .is_reverse = one_in(self, 3)};
  scan->attributes.scan.is_associative = length > LONGEST_LOOP || !one_in(self, 3);
  xg_set_called(self->arena, scan, 1,
                (xg_computation *[]){build_scan_body(self, how, start->shape)});
  int64_t terms = starts_from_identity && !how.is_sum ? 0 : length + 1;
  for (int i = (int)below(self, 2); i >= 0; i--)
    offer(self, combined(xg_build_get_tuple_element(body, scan, i), how, operand, terms));
}

void add_select_and_scatter(scope *self) {
  xg_computation *body = self->computation;
  value operand = limited(self, as_float(self, any_array(self)), 256);
  if (!is_exact(operand) || xg_list_product(sizes_of(operand)) == 0) return;
  int dimension = (int)below(self, rank_of(operand));
  xg_window_dimension along = any_window(self, false);
  window over = make_window(self, sizes_of(operand), dimension, along, true);
  xg_type type = type_of(operand);
  value source = limited(self, exact_operand_of(self, type, over.result_sizes), 16);
  combiner sum = make_combiner(self, XG_OPCODE_ADD, type);
  xg_computation *select = xg_computation_create(body->module, "select");
  xg_instruction *kept = xg_build_parameter(select, xg_scalar_shape(type));
  xg_instruction *next = xg_build_parameter(select, xg_scalar_shape(type));
  select->root = xg_build_compare(select, (xg_direction)between(self, XG_LT, XG_GE), kept, next);
  xg_instruction *result =
      xg_append(body, XG_OPCODE_SELECT_AND_SCATTER, operand.instruction->shape,
                XG_OPERANDS(operand.instruction, source.instruction, sum.identity));
  result->attributes.window = over.dimensions;
  xg_set_called(self->arena, result, 2, (xg_computation *[]){select, sum.computation});
  offer(self, combined(result, sum, source, over.terms));
}
