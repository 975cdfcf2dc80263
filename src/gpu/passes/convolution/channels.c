// With channels last in memory, and whole vectors of them, a window's elements are aligned vectors
// wherever it stands. This gives a convolution that form, and lets what lies between two
// convolutions keep it, so that a network is transposed only at its ends.
#include <string.h>

#include "gpu/passes/convolution/lowering.h"

// Lets the three channels of an image become a vector of eight 16-bit values.
enum { MOST_PADDING_FACTOR = 3 };

bool xg_is_weight_gradient(const xg_convolution_problem *problem) {
  return problem->numbers->input_feature < problem->numbers->input_batch;
}

// One of the three arrays, with its dimension numbers.
typedef struct {
  const xg_shape *shape;
  xg_list *spatial;
  int64_t *channel, *other;
} labels;

static labels swap_roles(labels array) {
  return (labels){array.shape, array.spatial, array.other, array.channel};
}

// Renumbers the labels, and returns the permutation that does the same to the array.
static xg_list move_channel_last(xg_arena *arena, labels array) {
  xg_list last = XG_LIST(*array.channel);
  xg_list order =
      xg_list_concatenate(arena, xg_list_complement(arena, last, array.shape->rank), last);
  const int64_t *places = xg_list_invert_permutation(arena, order).items;
  *array.spatial = xg_list_gather(arena, places, *array.spatial);
  *array.channel = places[*array.channel];
  *array.other = places[*array.other];
  return order;
}

static int64_t vector_lanes(const xg_shape *shape) {
  return XG_VECTOR_BYTES / xg_type_bytes(shape->type);
}

static bool is_in_vectors(const xg_shape *shape, int64_t dimension) {
  return shape->dimensions[dimension] % vector_lanes(shape) == 0;
}

// The number of channels after padding, if that is worth its zeros.
static int64_t padded_channels(labels array) {
  int64_t channels = array.shape->dimensions[*array.channel];
  int64_t padded = xg_round_up(channels, vector_lanes(array.shape));
  return padded <= MOST_PADDING_FACTOR * channels ? padded : channels;
}

static xg_instruction *pad_with_zeros(xg_computation *computation, xg_instruction *array,
                                      int64_t dimension, int64_t size) {
  xg_padding_dimension padding[XG_MAX_SPATIAL_RANK + 2] = {0};
  padding[dimension].high = size - array->shape->dimensions[dimension];
  if (padding[dimension].high == 0) return array;
  return xg_build_pad(computation, array, xg_build_scalar(computation, xg_type_of(array), 0),
                      padding);
}

// An operand whose other dimension is last, and in whole vectors, is as good as it is.
static xg_instruction *arrange(xg_computation *computation, xg_instruction *operand, labels array) {
  const xg_shape *shape = operand->shape;
  bool is_good = xg_fastest_dimension(shape) == *array.other && is_in_vectors(shape, *array.other);
  bool has_few =
      shape->dimensions[*array.channel] < XG_FEW_CHANNELS && !is_in_vectors(shape, *array.channel);
  if (is_good || has_few) return operand;
  return xg_build_transpose(computation, operand,
                            move_channel_last(xg_arena_of(computation), array));
}

xg_instruction *xg_build_channels_last(xg_computation *computation,
                                       const xg_instruction *convolution, xg_convolution_form form,
                                       bool needs_depth_last) {
  xg_arena *arena = xg_arena_of(computation);
  xg_convolution_problem problem = xg_describe_convolution(convolution, false);
  xg_convolution_attributes *numbers = xg_arena_copy(arena, problem.numbers, sizeof *numbers);
  labels input = {problem.input, &numbers->input_spatial, &numbers->input_feature,
                  &numbers->input_batch};
  labels kernel = {problem.kernel, &numbers->kernel_spatial, &numbers->kernel_output_feature,
                   &numbers->kernel_input_feature};
  labels output = {problem.output, &numbers->output_spatial, &numbers->output_feature,
                   &numbers->output_batch};
  xg_instruction *operands[] = {convolution->operands[0], convolution->operands[1]};
  int64_t *sizes = XG_COPY_ARRAY(arena, problem.output->dimensions, problem.output->rank);
  bool is_gradient = xg_is_weight_gradient(&problem);
  if (is_gradient) input = swap_roles(input);
  if (form == XG_CONVOLUTION_PADDED && is_gradient) {
    // This lengthens the result, but that is small.
    operands[0] = pad_with_zeros(computation, operands[0], *input.channel, padded_channels(input));
    operands[1] =
        pad_with_zeros(computation, operands[1], *kernel.channel, padded_channels(kernel));
    sizes[*output.other] = padded_channels(input);
    sizes[*output.channel] = padded_channels(kernel);
  } else if (form == XG_CONVOLUTION_PADDED) {
    int64_t channels = padded_channels(input);
    operands[0] = pad_with_zeros(computation, operands[0], *input.channel, channels);
    operands[1] = pad_with_zeros(computation, operands[1], *kernel.other, channels);
    if (!is_in_vectors(problem.kernel, *kernel.channel) && !needs_depth_last)
      kernel = swap_roles(kernel);
  }
  operands[0] = arrange(computation, operands[0], input);
  operands[1] = needs_depth_last ? xg_build_transpose(computation, operands[1],
                                                      move_channel_last(arena, swap_roles(kernel)))
                                 : arrange(computation, operands[1], kernel);

  bool is_good = xg_fastest_dimension(problem.output) == *output.other && is_gradient;
  xg_list order = is_good || sizes[*output.channel] < XG_FEW_CHANNELS
                      ? xg_list_range(arena, 0, problem.output->rank)
                      : move_channel_last(arena, output);
  xg_instruction *result =
      xg_build_resized(computation, convolution, operands, xg_list_gather(arena, sizes, order));
  result->attributes.convolution = numbers;
  if (form == XG_CONVOLUTION_DOT) result = xg_build_convolution_as_dot(computation, result);
  for (int i = 0; i < order.count; i++)
    result =
        xg_build_slice_along(computation, result, i, 0, problem.output->dimensions[order.items[i]]);
  return xg_build_transpose(computation, result, xg_list_invert_permutation(arena, order));
}

// Renumbers the labels as for [other, channel, positions...], and returns that permutation.
static xg_list move_positions_last(xg_arena *arena, labels array) {
  xg_list order = xg_list_concatenate(arena, XG_LIST(*array.other, *array.channel), *array.spatial);
  *array.other = 0;
  *array.channel = 1;
  *array.spatial = xg_list_range(arena, 2, order.count);
  return order;
}

xg_instruction *xg_build_positions_last(xg_computation *computation,
                                        const xg_instruction *convolution) {
  xg_arena *arena = xg_arena_of(computation);
  xg_convolution_attributes *numbers = XG_COPY_ARRAY(arena, convolution->attributes.convolution, 1);
  xg_list input = move_positions_last(
      arena,
      (labels){NULL, &numbers->input_spatial, &numbers->input_feature, &numbers->input_batch});
  xg_list output = move_positions_last(
      arena,
      (labels){NULL, &numbers->output_spatial, &numbers->output_feature, &numbers->output_batch});
  xg_instruction *operands[] = {xg_build_transpose(computation, convolution->operands[0], input),
                                convolution->operands[1]};
  xg_instruction *result =
      xg_build_resized(computation, convolution, operands,
                       xg_list_gather(arena, convolution->shape->dimensions, output));
  result->attributes.convolution = numbers;
  return xg_build_transpose(computation, result, xg_list_invert_permutation(arena, output));
}

// For attributes that have one entry for each dimension.
static const void *permute_entries(xg_arena *arena, const void *entries, size_t size,
                                   xg_list order) {
  char *permuted = xg_arena_allocate(arena, size * order.count);
  for (int i = 0; i < order.count; i++)
    memcpy(permuted + i * size, (const char *)entries + order.items[i] * size, size);
  return permuted;
}

// A fold may meet its elements in any order only if its combiner does not mind.
static bool ignores_order(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_CONCATENATE:
    case XG_OPCODE_PAD:
    case XG_OPCODE_REVERSE:
    case XG_OPCODE_SLICE: return true;
    case XG_OPCODE_REDUCE:
    case XG_OPCODE_REDUCE_WINDOW: {
      xg_opcode combiner = xg_combiner_opcode(instruction->called[0]);
      return combiner != XG_OPCODE_COUNT && xg_has_trait(combiner, XG_COMMUTATIVE);
    }
    default: return xg_has_trait(instruction->opcode, XG_ELEMENTWISE);
  }
}

// NULL unless the dimensions that remain keep their order.
static xg_instruction *reduce_in_order(xg_computation *computation, const xg_instruction *reduce,
                                       const xg_instruction *transpose) {
  xg_arena *arena = xg_arena_of(computation);
  int rank = transpose->shape->rank;
  xg_list kept = xg_list_gather(arena, transpose->dimensions.items,
                                xg_list_complement(arena, reduce->dimensions, rank));
  if (!xg_list_is_increasing(kept)) return NULL;
  return xg_build_reduce(computation, XG_OPERANDS(transpose->operands[0], reduce->operands[1]),
                         xg_list_complement(arena, kept, rank), reduce->called[0]);
}

xg_instruction *xg_sink_transpose(xg_computation *computation, const xg_instruction *instruction,
                                  const xg_instruction *transpose) {
  if (!ignores_order(instruction)) return NULL;
  if (instruction->opcode == XG_OPCODE_REDUCE)
    return reduce_in_order(computation, instruction, transpose);
  xg_arena *arena = xg_arena_of(computation);
  xg_list order = xg_list_invert_permutation(arena, transpose->dimensions);
  xg_instruction **operands =
      XG_COPY_ARRAY(arena, instruction->operands, instruction->operand_count);
  for (int i = 0; i < instruction->operand_count; i++)
    if (operands[i]->shape->rank > 0)
      operands[i] = xg_build_transpose(computation, operands[i], order);
  xg_instruction *moved =
      xg_build_resized(computation, instruction, operands,
                       xg_list_gather(arena, instruction->shape->dimensions, order));
  moved->dimensions = xg_list_gather(arena, transpose->dimensions.items, instruction->dimensions);
  xg_attributes *attributes = &moved->attributes;
  if (moved->opcode == XG_OPCODE_PAD)
    attributes->padding =
        permute_entries(arena, attributes->padding, sizeof *attributes->padding, order);
  if (moved->opcode == XG_OPCODE_SLICE)
    attributes->slice = permute_entries(arena, attributes->slice, sizeof *attributes->slice, order);
  if (moved->opcode == XG_OPCODE_REDUCE_WINDOW)
    attributes->window =
        permute_entries(arena, attributes->window, sizeof *attributes->window, order);
  return xg_build_transpose(computation, moved, transpose->dimensions);
}
