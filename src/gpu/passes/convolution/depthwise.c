// The weight gradient of a depthwise convolution whose channels are not last. Each weight's is the
// sum of the result's gradient times the input, shifted. One reduce takes them all, along the
// arrays as they lie, where a convolution's kernel would need both transposed.
#include "gpu/passes/convolution/lowering.h"

// A window of 5 x 5. With 7 x 7, the clock finds the direct kernel and its transposes faster.
enum { MOST_SUMS = 25 };

static bool has_plain_windows(const xg_convolution_attributes *numbers) {
  for (int i = 0; i < numbers->input_spatial.count; i++)
    if (numbers->window[i].base_dilation != 1 || numbers->window[i].reversed) return false;
  return true;
}

bool xg_is_planar_depthwise_gradient(const xg_instruction *convolution) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  const xg_shape *input = convolution->operands[0]->shape, *output = convolution->shape;
  int64_t channels = output->dimensions[numbers->output_feature];
  return numbers->batch_group_count == channels && numbers->feature_group_count == 1 &&
         input->dimensions[numbers->input_batch] == channels &&
         xg_element_count(output) <= MOST_SUMS * channels && has_plain_windows(numbers) &&
         xg_list_contains(numbers->input_spatial, xg_fastest_dimension(input)) &&
         numbers->kernel_input_feature == numbers->input_feature &&
         numbers->kernel_output_feature == numbers->input_batch &&
         xg_list_equal(numbers->kernel_spatial, numbers->input_spatial) &&
         xg_list_is_increasing(numbers->output_spatial);
}

static xg_instruction *pad_input(xg_computation *computation, const xg_instruction *convolution,
                                 xg_type type) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  xg_padding_dimension padding[XG_MAX_SPATIAL_RANK + 2] = {0};
  for (int i = 0; i < numbers->input_spatial.count; i++)
    padding[numbers->input_spatial.items[i]] = (xg_padding_dimension){
        .low = numbers->window[i].padding_low, .high = numbers->window[i].padding_high};
  xg_instruction *input = xg_build_convert(computation, convolution->operands[0], type);
  return xg_build_pad(computation, input, xg_build_scalar(computation, type, 0), padding);
}

// What the window at a position of the result covers.
static xg_instruction *window_at(xg_computation *computation, const xg_instruction *convolution,
                                 xg_instruction *padded, int64_t position) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  xg_slice_dimension slice[XG_MAX_SPATIAL_RANK + 2];
  for (int i = 0; i < padded->shape->rank; i++)
    slice[i] = (xg_slice_dimension){0, padded->shape->dimensions[i], 1};
  for (int i = numbers->input_spatial.count - 1; i >= 0; i--) {
    const xg_window_dimension *window = &numbers->window[i];
    int64_t size = convolution->shape->dimensions[numbers->output_spatial.items[i]];
    int64_t start = position % size * window->stride;
    slice[numbers->input_spatial.items[i]] = (xg_slice_dimension){
        start, start + (window->size - 1) * window->window_dilation + 1, window->window_dilation};
    position /= size;
  }
  return xg_build_slice(computation, padded, slice);
}

static xg_computation *build_sums(xg_module *module, xg_type type, int count) {
  if (count == 1) return xg_build_combiner(module, XG_OPCODE_ADD, type);
  xg_computation *sums = xg_computation_create(module, "sums");
  for (int i = 0; i < 2 * count; i++) xg_build_parameter(sums, xg_scalar_shape(type));
  xg_instruction *results[MOST_SUMS];
  for (int i = 0; i < count; i++)
    results[i] = xg_build_binary(sums, XG_OPCODE_ADD, sums->parameters.items[i],
                                 sums->parameters.items[count + i]);
  sums->root = xg_build_tuple(sums, count, results);
  return sums;
}

// From [position, channel] to the convolution's own order.
static xg_instruction *arrange_result(xg_computation *computation,
                                      const xg_instruction *convolution, xg_instruction *sums) {
  xg_arena *arena = xg_arena_of(computation);
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  xg_list order = xg_list_concatenate(arena, numbers->output_spatial,
                                      XG_LIST(numbers->output_batch, numbers->output_feature));
  sums = xg_build_convert(computation, sums, xg_type_of(convolution));
  sums = xg_build_reshape(computation, sums,
                          xg_list_gather(arena, convolution->shape->dimensions, order));
  return xg_build_transpose(computation, sums, xg_list_invert_permutation(arena, order));
}

xg_instruction *xg_build_gradient_as_sums(xg_computation *computation,
                                          const xg_instruction *convolution) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  xg_type type = xg_type_of(convolution) == XG_F64 ? XG_F64 : XG_F32;
  int count = (int)(xg_element_count(convolution->shape) / numbers->batch_group_count);
  xg_instruction *padded = pad_input(computation, convolution, type);
  xg_instruction *gradient = xg_build_convert(computation, convolution->operands[1], type);
  xg_instruction *operands[2 * MOST_SUMS], *zero = xg_build_scalar(computation, type, 0);
  for (int i = 0; i < count; i++) {
    operands[i] = xg_build_binary(computation, XG_OPCODE_MULTIPLY,
                                  window_at(computation, convolution, padded, i), gradient);
    operands[count + i] = zero;
  }
  xg_list summed = xg_list_complement(xg_arena_of(computation), XG_LIST(numbers->input_batch),
                                      padded->shape->rank);
  xg_instruction *reduce = xg_build_reduce(computation, 2 * count, operands, summed,
                                           build_sums(computation->module, type, count));
  for (int i = 0; i < count; i++) operands[i] = xg_build_result(computation, reduce, i);
  return arrange_result(computation, convolution,
                        xg_build_concatenate(computation, count, operands, 0));
}
