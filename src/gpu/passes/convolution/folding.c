// The first layer of a network has a long window over very few channels, such as 7 x 7 x 3, so most
// of a step's depth would be padding. This gathers the taps along the image's lines into its
// channels, which leaves a window of 7 x 1 over 21. The convolution and its weight gradient gather
// the same array. No tap is added, so no zero meets an infinity that it did not meet before.
#include "gpu/passes/convolution/lowering.h"

#include "gpu/kernels/tensor/warpgroups.h"

enum { LEAST_FOLDED_TAPS = 4 };  // With fewer, the depth is so short that memory is the limit.

// The last spatial dimension of the image, in whichever direction the convolution goes.
typedef struct {
  int spatial;
  int64_t taps, tap_stride, pixels, pixel_stride, channels;
} image_line;

static image_line line_of(const xg_convolution_problem *problem) {
  int spatial = 0, rank = problem->rank;
  const int64_t *dimensions = problem->numbers->input_spatial.items;
  for (int i = 1; i < rank; i++)
    if (dimensions[i] > dimensions[spatial]) spatial = i;
  const xg_window_dimension *window = &problem->numbers->window[spatial];
  int64_t outputs = problem->rows.sizes[spatial];
  if (xg_is_weight_gradient(problem))
    return (image_line){spatial,
                        outputs,
                        window->stride,
                        window->size,
                        window->window_dilation,
                        problem->rows.sizes[rank]};
  return (image_line){spatial, window->size,   window->window_dilation,
                      outputs, window->stride, xg_channel_count(problem)};
}

bool xg_can_fold_taps(const xg_convolution_problem *problem) {
  image_line line = line_of(problem);
  const xg_window_dimension *window = &problem->numbers->window[line.spatial];
  return problem->groups == 1 && window->base_dilation == 1 && !window->reversed &&
         line.tap_stride == 1 && line.taps >= LEAST_FOLDED_TAPS &&
         line.channels < XG_FEW_CHANNELS && line.pixels <= INT32_MAX / line.pixel_stride &&
         line.taps * line.channels * xg_type_bytes(problem->input->type) <= XG_SWIZZLE_BYTES;
}

// The order with these two dimensions last.
static xg_list ending_with(xg_arena *arena, int rank, int64_t first, int64_t second) {
  xg_list last = XG_LIST(first, second);
  return xg_list_concatenate(arena, xg_list_complement(arena, last, rank), last);
}

// The sizes, with the last two replaced.
static xg_list with_end(xg_arena *arena, xg_list sizes, xg_list end) {
  return xg_list_concatenate(arena, (xg_list){sizes.count - 2, sizes.items}, end);
}

// [..., width, channel] => [..., pixel, tap and channel]
static xg_instruction *gather_windows(xg_computation *computation, xg_instruction *image,
                                      image_line line, int64_t padding_low) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list sizes = xg_sizes_of(image);
  int along = sizes.count - 2;
  xg_padding_dimension padding[XG_MAX_SPATIAL_RANK + 2] = {0};
  padding[along].low = padding_low;
  padding[along].high =
      (line.pixels - 1) * line.pixel_stride + line.taps - padding_low - sizes.items[along];
  xg_instruction *padded =
      xg_build_pad(computation, image, xg_build_scalar(computation, xg_type_of(image), 0), padding);
  xg_instruction *pixels = xg_build_iota(computation, XG_S32, XG_LIST(line.pixels), 0);
  xg_instruction *stride = xg_build_like(computation, pixels, (double)line.pixel_stride);
  xg_instruction *starts = xg_build_binary(computation, XG_OPCODE_MULTIPLY, pixels, stride);
  xg_indexed_attributes numbers = {
      .window_dimensions = xg_list_complement(arena, XG_LIST(along), sizes.count + 1),
      .index_map = xg_list_copy(arena, XG_LIST(along)),
      .slice_sizes = with_end(arena, sizes, XG_LIST(line.taps, line.channels)),
      .index_vector_dimension = 1};
  xg_list gathered = with_end(arena, sizes, XG_LIST(line.pixels, line.taps, line.channels));
  xg_instruction *windows =
      xg_append(computation, XG_OPCODE_GATHER, xg_array_shape(arena, xg_type_of(image), gathered),
                XG_OPERANDS(padded, starts));
  windows->attributes.indexed = xg_arena_copy(arena, &numbers, sizeof numbers);
  return xg_build_reshape(computation, windows,
                          with_end(arena, sizes, XG_LIST(line.pixels, line.taps * line.channels)));
}

static xg_instruction *fold_input(xg_computation *computation,
                                  const xg_convolution_problem *problem, xg_instruction *input,
                                  xg_convolution_attributes *numbers) {
  xg_arena *arena = xg_arena_of(computation);
  image_line line = line_of(problem);
  bool is_gradient = xg_is_weight_gradient(problem);
  xg_list order = ending_with(arena, input->shape->rank, numbers->input_spatial.items[line.spatial],
                              is_gradient ? numbers->input_batch : numbers->input_feature);
  const int64_t *places = xg_list_invert_permutation(arena, order).items;
  numbers->input_spatial = xg_list_gather(arena, places, numbers->input_spatial);
  numbers->input_batch = places[numbers->input_batch];
  numbers->input_feature = places[numbers->input_feature];
  xg_window_dimension *window = XG_COPY_ARRAY(arena, numbers->window, problem->rank);
  int64_t padding_low = window[line.spatial].padding_low;
  window[line.spatial] = (xg_window_dimension){
      .size = is_gradient ? line.pixels : 1, .stride = 1, .base_dilation = 1, .window_dilation = 1};
  numbers->window = window;
  return gather_windows(computation, xg_build_transpose(computation, input, order), line,
                        padding_low);
}

// The weights, or their gradient, have a dimension of taps and one of channels. With both last,
// folding them is a reshape, and unfolding too.
static xg_instruction *move_taps(xg_computation *computation, xg_instruction *weights,
                                 int64_t tap_dimension, int64_t channel_dimension, xg_list end) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list order = ending_with(arena, weights->shape->rank, tap_dimension, channel_dimension);
  weights = xg_build_transpose(computation, weights, order);
  weights = xg_build_reshape(computation, weights, with_end(arena, xg_sizes_of(weights), end));
  return xg_build_transpose(computation, weights, xg_list_invert_permutation(arena, order));
}

xg_instruction *xg_fold_taps(xg_computation *computation, const xg_instruction *convolution) {
  xg_arena *arena = xg_arena_of(computation);
  xg_convolution_problem problem = xg_describe_convolution(convolution, false);
  image_line line = line_of(&problem);
  xg_convolution_attributes *numbers = xg_arena_copy(arena, problem.numbers, sizeof *numbers);
  xg_instruction *operands[] = {
      fold_input(computation, &problem, convolution->operands[0], numbers),
      convolution->operands[1]};
  int64_t *sizes = XG_COPY_ARRAY(arena, problem.output->dimensions, problem.output->rank);
  if (xg_is_weight_gradient(&problem)) {
    sizes[numbers->output_spatial.items[line.spatial]] = 1;
    sizes[numbers->output_batch] = line.taps * line.channels;
  } else {
    operands[1] = move_taps(computation, operands[1], numbers->kernel_spatial.items[line.spatial],
                            numbers->kernel_input_feature, XG_LIST(1, line.taps * line.channels));
  }
  xg_instruction *folded =
      xg_build_resized(computation, convolution, operands, (xg_list){problem.output->rank, sizes});
  folded->attributes.convolution = numbers;
  return folded;
}

xg_instruction *xg_unfold_result(xg_computation *computation, const xg_instruction *convolution,
                                 xg_instruction *result) {
  xg_convolution_problem problem = xg_describe_convolution(convolution, false);
  if (!xg_is_weight_gradient(&problem)) return result;
  image_line line = line_of(&problem);
  return move_taps(computation, result, problem.numbers->output_spatial.items[line.spatial],
                   problem.numbers->output_batch, XG_LIST(line.taps, line.channels));
}
