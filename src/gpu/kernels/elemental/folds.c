#include "gpu/kernels/elemental/folds.h"

#include "core/ir/builder.h"
#include "core/literal/literal.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/elemental/access.h"
#include "gpu/kernels/elemental/regions.h"

static xg_opcode combiner_of(const xg_instruction *fold) {
  return xg_combiner_opcode(fold->called[0]);
}

// Whether folding the initial value more than once would change the result, though we know better.
static bool defers_initial_value(const xg_instruction *fold) {
  xg_opcode opcode = combiner_of(fold);
  if (opcode != XG_OPCODE_ADD && opcode != XG_OPCODE_MULTIPLY && opcode != XG_OPCODE_XOR)
    return false;
  const xg_instruction *initial = fold->operands[1];
  return initial->opcode != XG_OPCODE_CONSTANT ||
         xg_literal_get_double(initial->attributes.literal, 0) != (opcode == XG_OPCODE_MULTIPLY);
}

static xg_value identity(xg_elemental *emitter, const xg_instruction *fold, int result) {
  const xg_instruction *initial = fold->operands[fold->operand_count / 2 + result];
  if (!defers_initial_value(fold)) return xg_value_at(emitter, initial, XG_SCALAR_INDEX).values[0];
  return xg_float(emitter->kernel, initial->shape->type,
                  combiner_of(fold) == XG_OPCODE_MULTIPLY ? 1.0 : -0.0);
}

static xg_accumulator declare_accumulator(xg_elemental *emitter, const xg_instruction *fold,
                                          int lanes, const xg_value *initial) {
  int arity = xg_result_count(fold->shape);
  xg_accumulator accumulator = {fold, arity, lanes,
                                XG_NEW_ARRAY(emitter->algebra->arena, xg_variable, arity * lanes)};
  for (int i = 0; i < arity * lanes; i++)
    accumulator.variables[i] = xg_declare(emitter->kernel, initial[i % arity]);
  return accumulator;
}

static xg_value *new_values(xg_elemental *emitter, int count) {
  return XG_NEW_ARRAY(emitter->algebra->arena, xg_value, count);
}

xg_accumulator xg_start_fold(xg_elemental *emitter, const xg_instruction *fold, int lanes) {
  xg_value *initial = new_values(emitter, fold->operand_count / 2);
  for (int i = 0; i < fold->operand_count / 2; i++) initial[i] = identity(emitter, fold, i);
  return declare_accumulator(emitter, fold, lanes, initial);
}

static void update(xg_kernel *kernel, xg_variable variable, xg_value value,
                   const xg_value *is_valid) {
  if (is_valid) value = xg_select(kernel, *is_valid, value, xg_read(kernel, variable));
  xg_write(kernel, variable, value);
}

static void fold_where(xg_elemental *emitter, const xg_accumulator *accumulator, int lane,
                       const xg_value *values, const xg_value *is_valid) {
  int arity = accumulator->arity;
  const xg_variable *variables = &accumulator->variables[(ptrdiff_t)lane * arity];
  xg_value *arguments = new_values(emitter, 2 * arity), *results = new_values(emitter, arity);
  for (int i = 0; i < arity; i++) {
    arguments[i] = xg_read(emitter->kernel, variables[i]);
    arguments[arity + i] = values[i];
  }
  xg_emit_scalar_call(emitter->kernel, accumulator->fold->called[0], arguments, results);
  for (int i = 0; i < arity; i++) update(emitter->kernel, variables[i], results[i], is_valid);
}

void xg_fold_values(xg_elemental *emitter, const xg_accumulator *accumulator, int lane,
                    const xg_value *values) {
  fold_where(emitter, accumulator, lane, values, NULL);
}

static void fold_lanes(xg_elemental *emitter, const xg_accumulator *accumulator,
                       const xg_lanes *inputs, int lanes, const xg_value *is_valid) {
  xg_value *values = new_values(emitter, accumulator->arity);
  for (int lane = 0; lane < lanes; lane++) {
    for (int i = 0; i < accumulator->arity; i++) values[i] = xg_lane(inputs[i], lane);
    fold_where(emitter, accumulator, lane % accumulator->lanes, values, is_valid);
  }
}

// Whether a result of the combiner is one operation on that result's own two parameters.
static bool keeps_to_itself(const xg_instruction *fold, int result) {
  const xg_computation *combiner = fold->called[0];
  const xg_instruction *value = xg_output(combiner, result);
  return value->operand_count == 2 && value->operands[0] == combiner->parameters.items[result] &&
         value->operands[1] == combiner->parameters.items[fold->operand_count / 2 + result];
}

// A reduction is never duplicated, so it may contract its products freely.
static bool sums_products(const xg_elemental *emitter, const xg_instruction *reduce) {
  for (int i = 0; i < reduce->operand_count / 2; i++) {
    const xg_node *input = xg_node_of(emitter->section, reduce->operands[i]);
    xg_type type = input->instruction->shape->type;
    bool is_sum =
        combiner_of(reduce) == XG_OPCODE_ADD ||
        (keeps_to_itself(reduce, i) && xg_output(reduce->called[0], i)->opcode == XG_OPCODE_ADD);
    if ((type != XG_F32 && type != XG_F64) || !is_sum || input->is_input ||
        input->instruction->opcode != XG_OPCODE_MULTIPLY)
      return false;
  }
  return true;
}

static void fold_products(xg_elemental *emitter, const xg_accumulator *accumulator, int result,
                          xg_index index, int lanes, const xg_value *is_valid) {
  xg_kernel *kernel = emitter->kernel;
  const xg_instruction *product = accumulator->fold->operands[result];
  xg_lanes left = xg_value_at(emitter, product->operands[0], index);
  xg_lanes right = xg_value_at(emitter, product->operands[1], index);
  for (int lane = 0; lane < lanes; lane++) {
    xg_variable sum =
        accumulator->variables[lane % accumulator->lanes * accumulator->arity + result];
    update(kernel, sum,
           xg_fused_multiply_add(kernel, xg_lane(left, lane), xg_lane(right, lane),
                                 xg_read(kernel, sum)),
           is_valid);
  }
}

// Whether a result folds one constant and looks at nothing else, as a count does.
static bool ignores_the_data(const xg_instruction *fold, int result) {
  return xg_splat_of(fold->operands[result]) && keeps_to_itself(fold, result);
}

// Such results are equal in all lanes. Once LLVM sees that, they share what is computed from them.
static void share_counts(xg_kernel *kernel, const xg_accumulator *accumulator) {
  int arity = accumulator->arity;
  for (int i = arity; i < arity * accumulator->lanes; i++)
    if (ignores_the_data(accumulator->fold, i % arity))
      xg_write(kernel, accumulator->variables[i],
               xg_read(kernel, accumulator->variables[i % arity]));
}

// Widening keeps the order of 16-bit floats, and two of those share an instruction.
static bool takes_extremum_of_halves(const xg_elemental *emitter, const xg_instruction *reduce) {
  const xg_instruction *input = reduce->operands[0];
  xg_opcode opcode = combiner_of(reduce);
  return (opcode == XG_OPCODE_MAXIMUM || opcode == XG_OPCODE_MINIMUM) &&
         input->opcode == XG_OPCODE_CONVERT && input->shape->type == XG_F32 &&
         !xg_node_of(emitter->section, input)->is_input &&
         xg_is_half(input->operands[0]->shape->type) &&
         xg_kernel_target(emitter->kernel)->architecture >= 80;
}

static void fold_halves(xg_elemental *emitter, const xg_accumulator *accumulator, xg_index index,
                        int lanes, const xg_value *is_valid) {
  xg_kernel *kernel = emitter->kernel;
  xg_lanes halves = xg_value_at(emitter, accumulator->fold->operands[0]->operands[0], index);
  bool is_maximum = combiner_of(accumulator->fold) == XG_OPCODE_MAXIMUM;
  xg_value best = xg_pack_pair(kernel, xg_lane(halves, 0), xg_lane(halves, 1));
  for (int lane = 2; lane < lanes; lane += 2) {
    xg_value pair = xg_pack_pair(kernel, xg_lane(halves, lane), xg_lane(halves, lane + 1));
    best = (is_maximum ? xg_maximum : xg_minimum)(kernel, best, pair);
  }
  for (int i = 0; i < 2; i++) {
    xg_value value = xg_emit_convert(kernel, xg_pair_element(kernel, best, i), XG_F32);
    fold_where(emitter, accumulator, 0, &value, is_valid);
  }
}

void xg_fold_inputs(xg_elemental *emitter, const xg_accumulator *accumulator, xg_index index,
                    int lanes, const xg_value *is_valid) {
  xg_kernel *kernel = emitter->kernel;
  xg_instruction *const *operands = accumulator->fold->operands;
  if (sums_products(emitter, accumulator->fold)) {
    for (int i = 0; i < accumulator->arity; i++)
      fold_products(emitter, accumulator, i, index, lanes, is_valid);
    return;
  }
  if (accumulator->lanes == 1 && lanes % 4 == 0 &&
      takes_extremum_of_halves(emitter, accumulator->fold)) {
    fold_halves(emitter, accumulator, index, lanes, is_valid);
    return;
  }
  xg_lanes *inputs = XG_NEW_ARRAY(emitter->algebra->arena, xg_lanes, accumulator->arity);
  for (int i = 0; i < accumulator->arity; i++) inputs[i] = xg_value_at(emitter, operands[i], index);
  assert(lanes % accumulator->lanes == 0);
  share_counts(kernel, accumulator);
  fold_lanes(emitter, accumulator, inputs, lanes, is_valid);
}

// Whether an operand is the position along the one reduced dimension, counted from no less than its
// initial value, and the reducer only compares two such positions and keeps one, as argmax's does.
static bool only_selects_position(const xg_instruction *reduce, int operand) {
  int arity = reduce->operand_count / 2;
  const xg_instruction *iota = reduce->operands[operand];
  int64_t initial = 0;
  if (iota->opcode != XG_OPCODE_IOTA || !xg_list_equal(iota->dimensions, reduce->dimensions) ||
      !xg_is_integer(iota->shape->type) ||
      xg_fold_length(reduce) - 1 > xg_highest_integer(iota->shape->type) ||
      !xg_match_integer(reduce->operands[arity + operand], &initial) || initial > 0)
    return false;
  const xg_computation *reducer = reduce->called[0];
  const xg_instruction *kept = xg_output(reducer, operand);
  XG_EACH(user, reducer) {
    int positions = 0;
    for (int i = 0; i < user->operand_count; i++) {
      const xg_instruction *used = user->operands[i];
      if (used == kept && (user != reducer->root || i != operand)) return false;
      positions +=
          used->opcode == XG_OPCODE_PARAMETER && used->attributes.number % arity == operand;
    }
    bool compares_them = user->opcode == XG_OPCODE_COMPARE && positions > 0;
    if (positions != (user == kept || compares_them ? 2 : 0)) return false;
  }
  return kept->opcode == XG_OPCODE_SELECT;
}

// The reducer is shown the positions 0 and 1, so that its comparisons of them fold away.
static void fold_later_values(xg_elemental *emitter, const xg_accumulator *accumulator, int lane,
                              xg_value *values, int position, const xg_value *is_valid) {
  xg_kernel *kernel = emitter->kernel;
  xg_variable kept = accumulator->variables[lane * accumulator->arity + position];
  xg_value earlier = xg_read(kernel, kept), later = values[position];
  xg_write(kernel, kept, xg_integer(kernel, kept.type, 0));
  values[position] = xg_integer(kernel, kept.type, 1);
  fold_where(emitter, accumulator, lane, values, is_valid);
  xg_value keeps_earlier = xg_compare_integer(kernel, XG_EQ, xg_read(kernel, kept), 0);
  xg_write(kernel, kept, xg_select(kernel, keeps_earlier, earlier, later));
}

void xg_fold_later_inputs(xg_elemental *emitter, const xg_accumulator *accumulator, xg_index index,
                          int lanes, const xg_value *is_valid) {
  const xg_instruction *reduce = accumulator->fold;
  int position = accumulator->arity == 2 && only_selects_position(reduce, 1);
  if (accumulator->arity != 2 || !only_selects_position(reduce, position)) {
    xg_fold_inputs(emitter, accumulator, index, lanes, is_valid);
    return;
  }
  xg_lanes inputs[2];
  for (int i = 0; i < 2; i++) inputs[i] = xg_value_at(emitter, reduce->operands[i], index);
  for (int lane = 0; lane < lanes; lane++)
    fold_later_values(emitter, accumulator, lane % accumulator->lanes,
                      (xg_value[]){xg_lane(inputs[0], lane), xg_lane(inputs[1], lane)}, position,
                      is_valid);
}

xg_lanes xg_folded(xg_elemental *emitter, const xg_accumulator *accumulator, int result) {
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, accumulator->lanes, &values);
  for (int lane = 0; lane < lanes.count; lane++)
    values[lane] =
        xg_read(emitter->kernel, accumulator->variables[lane * accumulator->arity + result]);
  return lanes;
}

const xg_lanes *xg_finish_fold(xg_elemental *emitter, const xg_accumulator *accumulator) {
  if (defers_initial_value(accumulator->fold)) {
    xg_lanes initial = xg_value_at(emitter, accumulator->fold->operands[1], XG_SCALAR_INDEX);
    fold_lanes(emitter, accumulator, &initial, accumulator->lanes, NULL);
  }
  xg_lanes *results = XG_NEW_ARRAY(emitter->algebra->arena, xg_lanes, accumulator->arity);
  for (int i = 0; i < accumulator->arity; i++) results[i] = xg_folded(emitter, accumulator, i);
  return results;
}

// A reducer of the program's own may not treat its initial value as an identity when it meets it
// twice: log(exp(a) + exp(b)) of two complex infinities is NaN. So it passes over padding.
static void fold_existing_lanes(xg_elemental *emitter, const xg_accumulator *accumulator,
                                xg_padded_index padded, xg_lanes *inputs) {
  xg_instruction *const *operands = accumulator->fold->operands;
  xg_lanes exists = xg_emit_exists(emitter, operands[0]->shape, padded);
  xg_value *values = new_values(emitter, accumulator->arity);
  for (int i = 0; i < accumulator->arity; i++)
    inputs[i] = xg_value_at(emitter, operands[i], padded.index);
  for (int lane = 0; lane < accumulator->lanes; lane++) {
    for (int i = 0; i < accumulator->arity; i++) values[i] = xg_lane(inputs[i], lane);
    fold_where(emitter, accumulator, lane, values, (xg_value[]){xg_lane(exists, lane)});
  }
}

static void fold_window_tap(xg_elemental *emitter, const xg_accumulator *accumulator,
                            xg_index index, xg_expression position) {
  const xg_instruction *fold = accumulator->fold;
  xg_padded_index padded = xg_window_operand_index(emitter->algebra, fold, index, position);
  xg_lanes *inputs = XG_NEW_ARRAY(emitter->algebra->arena, xg_lanes, accumulator->arity);
  if (combiner_of(fold) == XG_OPCODE_COUNT) {
    fold_existing_lanes(emitter, accumulator, padded, inputs);
    return;
  }
  for (int i = 0; i < accumulator->arity; i++)
    inputs[i] = xg_value_or(emitter, fold->operands[i], padded,
                            xg_uniform(emitter, identity(emitter, fold, i)));
  fold_lanes(emitter, accumulator, inputs, accumulator->lanes, NULL);
}

xg_value xg_add_product(xg_kernel *kernel, xg_value left, xg_value right, xg_value sum) {
  if (xg_is_float(sum.type)) return xg_fused_multiply_add(kernel, left, right, sum);
  if (sum.type == XG_PRED) return xg_or(kernel, xg_and(kernel, left, right), sum);
  if (!xg_is_complex(sum.type))
    return xg_emit_binary(kernel, XG_OPCODE_ADD,
                          xg_emit_binary(kernel, XG_OPCODE_MULTIPLY, left, right), sum);
  xg_value whole[] = {left, right, sum}, real[3], imaginary[3];
  for (int i = 0; i < XG_LENGTH(whole); i++) {
    real[i] = xg_emit_unary(kernel, XG_OPCODE_REAL, whole[i]);
    imaginary[i] = xg_emit_unary(kernel, XG_OPCODE_IMAG, whole[i]);
  }
  real[2] = xg_fused_multiply_add(kernel, real[0], real[1], real[2]);
  real[2] = xg_fused_multiply_add(kernel, xg_emit_unary(kernel, XG_OPCODE_NEGATE, imaginary[0]),
                                  imaginary[1], real[2]);
  imaginary[2] = xg_fused_multiply_add(kernel, real[0], imaginary[1], imaginary[2]);
  imaginary[2] = xg_fused_multiply_add(kernel, imaginary[0], real[1], imaginary[2]);
  return xg_emit_binary(kernel, XG_OPCODE_COMPLEX, real[2], imaginary[2]);
}

static void fold_convolution_tap(xg_elemental *emitter, const xg_accumulator *accumulator,
                                 xg_index index, xg_expression position) {
  xg_kernel *kernel = emitter->kernel;
  const xg_instruction *convolution = accumulator->fold;
  xg_padded_index padded =
      xg_convolution_input_index(emitter->algebra, convolution, index, position);
  xg_lanes exists = xg_emit_exists(emitter, convolution->operands[0]->shape, padded);
  xg_lanes input = xg_value_at(emitter, convolution->operands[0], padded.index);
  xg_lanes weight =
      xg_value_at(emitter, convolution->operands[1],
                  xg_convolution_kernel_index(emitter->algebra, convolution, index, position));
  for (int lane = 0; lane < accumulator->lanes; lane++) {
    xg_variable sum = accumulator->variables[lane];
    xg_value left = xg_emit_convert(kernel, xg_lane(input, lane), sum.type);
    xg_value right = xg_emit_convert(kernel, xg_lane(weight, lane), sum.type);
    update(kernel, sum, xg_add_product(kernel, left, right, xg_read(kernel, sum)),
           &exists.values[lane % exists.count]);
  }
}

static void fold_position(xg_elemental *emitter, const xg_accumulator *accumulator, xg_index index,
                          xg_expression position) {
  const xg_instruction *fold = accumulator->fold;
  position = xg_define(emitter->algebra, position, xg_fold_length(fold), XG_TAG_UNROLLED);
  if (fold->opcode == XG_OPCODE_CONVOLUTION) {
    fold_convolution_tap(emitter, accumulator, index, position);
  } else if (fold->opcode == XG_OPCODE_REDUCE_WINDOW) {
    fold_window_tap(emitter, accumulator, index, position);
  } else {
    xg_fold_later_inputs(emitter, accumulator,
                         xg_reduce_operand_index(emitter->algebra, fold, index, position),
                         accumulator->lanes, NULL);
  }
}

static void fold_trip(xg_elemental *emitter, const xg_accumulator *accumulator, xg_index index,
                      xg_expression trip, int64_t steps) {
  for (int64_t step = 0; step < steps; step++)
    fold_position(emitter, accumulator, index, xg_affine(emitter->algebra, trip, steps, step));
}

// A loop is unrolled by four steps, so that neighbouring f32 elements come in one load. A body of a
// hundred operations, a judged size, hides its loads anyway, and would be copied four times.
static int64_t steps_per_trip(const xg_section *section, int64_t length) {
  enum { LOOP_STEPS = 4, SMALL_BODY = 100 };
  if (length <= XG_UNROLLED_FOLD) return length;
  return section->code_size < SMALL_BODY ? xg_gcd(length, LOOP_STEPS) : 1;
}

// An unrolled fold opens no scope, so that it shares values with the code around it.
static void fold_all_positions(xg_elemental *emitter, const xg_accumulator *accumulator,
                               xg_index index) {
  xg_kernel *kernel = emitter->kernel;
  int64_t length = xg_fold_length(accumulator->fold);
  int64_t steps = steps_per_trip(emitter->section, length), trips = length / steps;
  bool peels = trips == 1 || xg_node_of(emitter->section, accumulator->fold)->peels_first_trip;
  if (peels) fold_trip(emitter, accumulator, index, xg_number(emitter->algebra, 0), steps);
  if (trips == 1) return;
  xg_type type = xg_index_type(length);
  XG_FOR(kernel, trip, xg_integer(kernel, type, peels), xg_integer(kernel, type, trips), 1) {
    fold_trip(emitter, accumulator, index, xg_bind(emitter, trip, trips), steps);
  }
}

static const xg_lanes *emit_convolution(xg_elemental *emitter, const xg_instruction *convolution,
                                        xg_index index) {
  xg_type type = convolution->shape->type;
  xg_value zero =
               xg_integer(emitter->kernel, xg_is_float(type) && type != XG_F64 ? XG_F32 : type, 0),
           *values = NULL;
  xg_accumulator accumulator =
      declare_accumulator(emitter, convolution, xg_index_lanes(emitter, index), &zero);
  fold_all_positions(emitter, &accumulator, index);
  xg_lanes sums = xg_folded(emitter, &accumulator, 0),
           result = xg_new_lanes(emitter, sums.count, &values);
  for (int lane = 0; lane < sums.count; lane++)
    values[lane] = xg_emit_convert(emitter->kernel, sums.values[lane], type);
  return xg_arena_copy(emitter->algebra->arena, &result, sizeof result);
}

const xg_lanes *xg_emit_serial_fold(xg_elemental *emitter, const xg_instruction *fold,
                                    xg_index index) {
  if (fold->opcode == XG_OPCODE_CONVOLUTION) return emit_convolution(emitter, fold, index);
  xg_accumulator accumulator = xg_start_fold(emitter, fold, xg_index_lanes(emitter, index));
  fold_all_positions(emitter, &accumulator, index);
  return xg_finish_fold(emitter, &accumulator);
}
