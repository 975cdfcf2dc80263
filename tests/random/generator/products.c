// Dots, convolutions, Fourier transforms and triangular systems.
#include "random/generator/scope.h"

value as_factor(scope *self, value operand, int64_t terms) {
  return limited(self, operand, fmax(SMALL_BOUND, fmin(32, sqrt((1 << 24) / ((double)terms + 1)))));
}

value product_of(xg_instruction *instruction, value left, value right, int64_t terms) {
  double tf32_unit = rounding_unit(XG_F16), errors[2];
  for (int i = 0; i < 2; i++) {
    value own = i ? right : left, other = i ? left : right;
    errors[i] = is_exact(own) ? 0 : (own.accuracy.error + 2 * tf32_unit * own.bound) * other.bound;
  }
  return computed(instruction, left.bound * right.bound * (double)terms,
                  (errors[0] + errors[1]) * (double)terms);
}

// Narrow floats accumulate in f32. One that could overflow, or has no room for a sum, stays there.
xg_type any_product_type(scope *self, value left, value right, int64_t terms) {
  xg_type type = type_of(left);
  if (xg_is_integer(type)) return xg_type_bits(type) < 32 && !one_in(self, 3) ? XG_S32 : type;
  if (!xg_is_float(type) || xg_type_bits(type) > 16) return type;
  bool is_roomy = xg_type_bits(type) == 16 && left.bound * right.bound * (double)terms < 30000;
  return is_roomy && !one_in(self, 3) ? type : XG_F32;
}

static xg_precision any_precision(scope *self) {
  return one_in(self, 4) ? XG_PRECISION_HIGHEST : XG_PRECISION_DEFAULT;
}

void add_dot(scope *self) {
  xg_arena *arena = self->arena;
  value left = any_array(self);
  int rank = rank_of(left),
      contracting = one_in(self, 4) ? (int)below(self, xg_min(rank, 2) + 1) : 1;
  int batch = one_in(self, 2) ? 0 : (int)below(self, rank - contracting + 1);
  xg_list paired = {batch + contracting, any_permutation(self, rank).items};
  xg_list sizes = xg_list_gather(arena, sizes_of(left).items, paired);
  int64_t terms = xg_list_product((xg_list){contracting, sizes.items + batch});
  for (int64_t free = one_in(self, 3) ? below(self, 3) : 1; free > 0; free--)
    sizes = with_inserted(self, sizes, sizes.count, any_extent(self, 160));
  xg_list order = any_permutation(self, sizes.count);
  xg_list places = xg_list_invert_permutation(arena, order);
  if (!fits(self, sizes) || type_of(left) == XG_PRED) return;
  value right = operand_of(self, type_of(left), xg_list_gather(arena, sizes.items, order));
  left = as_factor(self, left, terms);
  right = as_factor(self, right, terms);
  xg_dot_attributes numbers = {.lhs_batch = {batch, paired.items},
                               .lhs_contracting = {contracting, paired.items + batch},
                               .rhs_batch = {batch, places.items},
                               .rhs_contracting = {contracting, places.items + batch},
                               .precision = any_precision(self)};
  xg_instruction *dot = xg_build_dot(self->computation, any_product_type(self, left, right, terms),
                                     left.instruction, right.instruction, numbers);
  if (fits(self, xg_sizes_of(dot))) offer(self, product_of(dot, left, right, terms));
}

// Large enough for digits, where arithmetic is slow. Sums wrap, so any values will do.
void add_integer_dot(scope *self) {
  static const xg_type sources[] = {XG_U8, XG_S8, XG_U8, XG_S16, XG_U16, XG_S32, XG_U32, XG_S64};
  static const xg_type results[] = {XG_S16, XG_S32, XG_S32, XG_U32, XG_S64};
  if (self->depth > 0) return;
  xg_type result = ANY_OF(self, results);
  int64_t depth = 8 * between(self, 6, 12);
  xg_list places[2];
  xg_instruction *factors[2];
  for (int i = 0; i < 2; i++) {
    int place = (int)below(self, 2);
    xg_list sizes = with_inserted(self, XG_LIST(between(self, 56, 64)), place, depth);
    places[i] = xg_list_range(self->arena, place, place + 1);
    factors[i] =
        converted(self, new_parameter(self, ANY_OF(self, sources), sizes), result).instruction;
  }
  xg_dot_attributes numbers = {.lhs_contracting = places[0], .rhs_contracting = places[1]};
  offer(self, exact(xg_build_dot(self->computation, result, factors[0], factors[1], numbers),
                    INFINITY, true));
}

// A constant of 4-bit integers that is large enough to pack, in a product or a sum.
void add_packed_weights(scope *self) {
  xg_computation *body = self->computation;
  if (self->depth > 0) return;
  int64_t depth = between(self, 32, 48);
  xg_list sizes = with_inserted(self, XG_LIST(between(self, 32, 48)), 0, depth);
  xg_type type = one_in(self, 2) ? XG_S4 : XG_U4;
  value weights = new_constant(self, type, sizes);
  // A zero point that is not constant keeps the conversion from being folded.
  xg_instruction *zero_point =
      xg_build_fill(body, new_parameter(self, type, (xg_list){0}).instruction, sizes);
  weights.instruction = xg_build_binary(body, XG_OPCODE_SUBTRACT, weights.instruction, zero_point);
  weights = exact(xg_build_convert(body, weights.instruction, one_in(self, 2) ? XG_BF16 : XG_F32),
                  16, true);
  bool is_product = one_in(self, 2);
  if (is_product) sizes = with_inserted(self, XG_LIST(between(self, 1, 4)), 1, depth);
  value other = limited(self, exact_operand_of(self, type_of(weights), sizes), SMALL_BOUND);
  if (!is_product) {
    offer(self,
          computed(xg_build_binary(body, XG_OPCODE_ADD, other.instruction, weights.instruction),
                   other.bound + weights.bound, 0));
    return;
  }
  xg_dot_attributes numbers = {.lhs_contracting = xg_list_range(self->arena, 1, 2),
                               .rhs_contracting = xg_list_range(self->arena, 0, 1)};
  offer(self,
        product_of(xg_build_dot(body, XG_F32, other.instruction, weights.instruction, numbers),
                   other, weights, depth));
}

// Puts two dimensions and the spatial ones in an order, and returns the array's sizes.
static xg_list arrange(scope *self, xg_list sizes, int64_t *out_first, int64_t *out_second,
                       xg_list *out_spatial) {
  xg_list order = any_permutation(self, sizes.count);
  if (one_in(self, 2))
    order =
        with_inserted(self, with_inserted(self, xg_list_range(self->arena, 2, sizes.count), 0, 0),
                      sizes.count - 1, 1);
  xg_list places = xg_list_invert_permutation(self->arena, order);
  *out_first = places.items[0];
  *out_second = places.items[1];
  *out_spatial = (xg_list){sizes.count - 2, places.items + 2};
  return xg_list_gather(self->arena, sizes.items, order);
}

// Input, kernel and output: the batch or output feature, the feature, and the spatial dimensions.
static void draw_convolution(scope *self, xg_convolution_attributes *numbers, xg_list *out_sizes) {
  int spatial = one_in(self, 6) ? 3 : (int)between(self, 1, 2);
  int64_t groups = one_in(self, 3) ? any_extent(self, 8) : 1;
  bool groups_batch = one_in(self, 4);
  numbers->batch_group_count = groups_batch ? groups : 1;
  numbers->feature_group_count = groups_batch ? 1 : groups;
  int64_t batch = any_extent(self, 3), depth = any_extent(self, 32 / groups / groups);
  int64_t features = groups * any_extent(self, 32 / groups / groups);
  if (one_in(self, 2) && groups <= 2) {  // Enough for the tensor cores.
    depth = 8 * between(self, 1, 3);
    features = groups * 8 * between(self, 1, 5);
  }
  int64_t input[MOST_RANK] = {batch * numbers->batch_group_count,
                              depth * numbers->feature_group_count};
  int64_t kernel[MOST_RANK] = {depth, features}, output[MOST_RANK] = {batch, features};
  xg_window_dimension *window = XG_NEW_ARRAY(self->arena, xg_window_dimension, spatial);
  for (int i = 0; i < spatial; i++) {
    window[i] = any_window(self, true);
    window[i].reversed = one_in(self, 5);
    input[2 + i] = 2 + any_extent(self, 36 / spatial / spatial);
    if (one_in(self, 8)) window[i].padding_low = -1;
    kernel[2 + i] = window[i].size;
    output[2 + i] = windowed_size(input[2 + i], window[i]);
  }
  numbers->window = window;
  out_sizes[0] = arrange(self, (xg_list){2 + spatial, input}, &numbers->input_batch,
                         &numbers->input_feature, &numbers->input_spatial);
  out_sizes[1] = arrange(self, (xg_list){2 + spatial, kernel}, &numbers->kernel_input_feature,
                         &numbers->kernel_output_feature, &numbers->kernel_spatial);
  out_sizes[2] = arrange(self, (xg_list){2 + spatial, output}, &numbers->output_batch,
                         &numbers->output_feature, &numbers->output_spatial);
}

// As a network has it, with channels last and in whole vectors: forward, with a dilated input as in
// that input's gradient, or a weight gradient.
static void draw_network_convolution(scope *self, xg_convolution_attributes *numbers,
                                     xg_list *out_sizes) {
  xg_arena *arena = self->arena;
  bool is_gradient = one_in(self, 3);
  int64_t batch = between(self, 1, 3), channels = 8 * between(self, 1, 3);
  int64_t features = 8 * between(self, 2, 4), image[2], results[2];
  xg_window_dimension *window = XG_NEW_ARRAY(arena, xg_window_dimension, 2);
  int64_t stride = 1 + one_in(self, 3), spread = stride == 1 && one_in(self, 4) ? 2 : 1;
  for (int i = 0; i < 2; i++) {
    int64_t taps = between(self, 1, 3);
    image[i] = between(self, 4, 7);
    window[i] = (xg_window_dimension){.size = taps,
                                      .stride = stride,
                                      .padding_low = taps / 2,
                                      .padding_high = taps / 2,
                                      .base_dilation = spread,
                                      .window_dilation = 1};
    if (is_gradient) {
      window[i].size = windowed_size(image[i], window[i]);
      window[i].window_dilation = stride;
      window[i].stride = 1;
    }
    results[i] = windowed_size(image[i], window[i]);
  }
  xg_list outer = xg_list_range(arena, 0, 2), inner = xg_list_range(arena, 1, 3);
  *numbers = (xg_convolution_attributes){window,
                                         inner,
                                         is_gradient ? inner : outer,
                                         is_gradient ? outer : inner,
                                         .input_batch = is_gradient ? 3 : 0,
                                         .input_feature = is_gradient ? 0 : 3,
                                         .kernel_input_feature = is_gradient ? 0 : 2,
                                         .kernel_output_feature = 3,
                                         .output_batch = is_gradient ? 2 : 0,
                                         .output_feature = 3,
                                         .feature_group_count = 1,
                                         .batch_group_count = 1};
  out_sizes[0] = xg_list_copy(arena, XG_LIST(batch, image[0], image[1], channels));
  out_sizes[1] = xg_list_copy(
      arena, is_gradient ? XG_LIST(batch, window[0].size, window[1].size, features)
                         : XG_LIST(window[0].size, window[1].size, channels, features));
  out_sizes[2] =
      xg_list_copy(arena, is_gradient ? XG_LIST(results[0], results[1], channels, features)
                                      : XG_LIST(batch, results[0], results[1], features));
}

void add_convolution(scope *self) {
  xg_convolution_attributes *numbers = XG_NEW(self->arena, xg_convolution_attributes);
  xg_list sizes[3];
  bool is_layer = one_in(self, 3);
  bool is_planar = !is_layer && one_in(self, 3);
  (is_layer          ? draw_network_convolution
   : is_planar       ? draw_planar_convolution
   : one_in(self, 3) ? draw_colour_filter
                     : draw_convolution)(self, numbers, sizes);
  numbers->precision = any_precision(self);
  xg_type type = is_layer ? (one_in(self, 3) ? XG_F16 : XG_BF16) : type_of(any_value(self));
  if (xg_max(xg_list_product(sizes[0]), xg_list_product(sizes[2])) > 1 << 14 || type == XG_PRED)
    return;
  int64_t terms = xg_list_product(sizes[1]) / sizes[1].items[numbers->kernel_output_feature];
  value input = as_factor(self, operand_of(self, type, sizes[0]), terms);
  value kernel = as_factor(self, operand_of(self, type, sizes[1]), terms);
  const xg_shape *shape =
      xg_array_shape(self->arena, any_product_type(self, input, kernel, terms), sizes[2]);
  xg_instruction *convolution = xg_append(self->computation, XG_OPCODE_CONVOLUTION, shape,
                                          XG_OPERANDS(input.instruction, kernel.instruction));
  convolution->attributes.convolution = numbers;
  offer(self, product_of(convolution, input, kernel, terms));
}

void add_fft(scope *self) {
  value operand = any_array(self);
  int rank = rank_of(operand), transformed = (int)between(self, 1, xg_min(rank, 3));
  int64_t *sizes = XG_COPY_ARRAY(self->arena, sizes_of(operand).items, rank);
  xg_list lengths = xg_list_copy(self->arena, (xg_list){transformed, sizes + rank - transformed});
  double terms = (double)xg_list_product(lengths);
  if (terms == 0 || terms > 512) return;
  xg_fft_type kind = (xg_fft_type)below(self, 3);
  xg_type type = type_of(operand) == XG_F64 ? XG_C128 : XG_C64;
  operand = converted(self, operand, kind == XG_RFFT ? xg_component_type(type) : type);
  operand = limited(self, operand, 16);
  if (kind == XG_RFFT) sizes[rank - 1] = sizes[rank - 1] / 2 + 1;
  xg_instruction *fft =
      xg_append(self->computation, XG_OPCODE_FFT,
                xg_array_shape(self->arena, type, (xg_list){rank, sizes}), 1, &operand.instruction);
  fft->dimensions = lengths;
  fft->attributes.fft_type = kind;
  offer(self, approximated(fft, operand.bound * terms, 2 * operand.accuracy.error * terms, 16));
}

// The identity plus a matrix whose rows sum to an eighth at most: either triangle is well
// conditioned, and stands for a positive definite matrix.
static xg_instruction *near_identity(scope *self, xg_type type, xg_list sizes) {
  xg_computation *body = self->computation;
  xg_instruction *noise = tamed(self, exact_operand_of(self, type, sizes)).instruction;
  double scale = 1 / (32 * (double)xg_ceil_power_of_two(sizes.items[sizes.count - 1]));
  noise = xg_build_binary(body, XG_OPCODE_MULTIPLY, noise, xg_build_like(body, noise, scale));
  xg_instruction *row = xg_build_iota(body, XG_S32, sizes, sizes.count - 2);
  xg_instruction *column = xg_build_iota(body, XG_S32, sizes, sizes.count - 1);
  xg_instruction *is_diagonal = xg_build_compare(body, XG_EQ, row, column);
  return xg_build_select(body, is_diagonal, xg_build_like(body, noise, 1), noise);
}

// Both triangles of an LU, which near the identity are well conditioned too. A QR's signs would
// turn on whether a rounding left a zero.
static xg_instruction *packed_factors(scope *self, xg_instruction *matrix) {
  xg_list steps = {matrix->shape->rank - 1, matrix->shape->dimensions};
  const xg_shape *shapes[] = {matrix->shape, xg_array_shape(self->arena, XG_S32, steps)};
  xg_instruction *call =
      xg_append(self->computation, XG_OPCODE_CUSTOM_CALL,
                xg_tuple_shape(self->arena, XG_LENGTH(shapes), shapes), 1, &matrix);
  xg_custom_call_attributes attributes = {.target = "cusolver_getrf_ffi", .backend_config = ""};
  call->attributes.custom_call = XG_COPY_ARRAY(self->arena, &attributes, 1);
  return xg_build_get_tuple_element(self->computation, call, 0);
}

void add_linear_solve(scope *self) {
  value right = any_array(self);
  int rank = rank_of(right);
  if (rank < 2) return;
  xg_triangular_attributes form = {.left_side = one_in(self, 2)};
  form.lower = one_in(self, 2);
  form.unit_diagonal = one_in(self, 4);
  form.transpose_a = (xg_transposition)below(self, 3);
  int64_t *items = XG_COPY_ARRAY(self->arena, sizes_of(right).items, rank);
  int64_t order = items[rank - 1] = items[rank - 2] = items[rank - 1 - form.left_side];
  xg_list sizes = {rank, items};
  if (order > 70 || !fits(self, sizes)) return;
  if (!is_inexact(type_of(right)) || xg_type_bits(type_of(right)) < 32)
    right = converted(self, right, XG_F32);
  right = limited(self, right, 16);
  xg_instruction *matrix = near_identity(self, type_of(right), sizes);
  if (one_in(self, 3)) {
    matrix = xg_append(self->computation, XG_OPCODE_CHOLESKY, matrix->shape, 1, &matrix);
    matrix->attributes.triangular.lower = form.lower;
  } else if (one_in(self, 2)) {
    matrix = packed_factors(self, matrix);
  }
  xg_instruction *solve =
      xg_append(self->computation, XG_OPCODE_TRIANGULAR_SOLVE, right.instruction->shape,
                XG_OPERANDS(matrix, right.instruction));
  solve->attributes.triangular = form;
  offer(self, approximated(solve, 2 * right.bound, 2 * right.accuracy.error, 32));
}
