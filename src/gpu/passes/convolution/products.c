// A convolution whose windows tile its input is a dot: each spatial dimension splits into a free
// part and a contracted one. That covers 1 x 1 convolutions, their gradients, and patch embeddings.
#include "gpu/passes/convolution/lowering.h"

bool xg_is_plain_product(const xg_instruction *convolution) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  for (int i = 0; i < numbers->input_spatial.count; i++) {
    const xg_window_dimension *window = &numbers->window[i];
    int64_t input = convolution->operands[0]->shape->dimensions[numbers->input_spatial.items[i]];
    int64_t output = convolution->shape->dimensions[numbers->output_spatial.items[i]];
    bool is_dense = window->base_dilation == 1 && window->padding_low == 0 &&
                    window->padding_high == 0 &&
                    (window->size == 1 || (window->window_dilation == 1 && !window->reversed));
    if (!is_dense || input != output * window->size ||
        (output > 1 && window->stride != window->size))
      return false;
  }
  return numbers->feature_group_count == 1 && numbers->batch_group_count == 1;
}

typedef struct {
  int64_t items[2 * XG_MAX_SPATIAL_RANK + 2];
  int count;
} short_list;

static void add(short_list *list, int64_t item) { list->items[list->count++] = item; }
static xg_list items_of(const short_list *list) { return (xg_list){list->count, list->items}; }

xg_instruction *xg_build_convolution_as_dot(xg_computation *computation,
                                            const xg_instruction *convolution) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  xg_instruction *input = convolution->operands[0], *kernel = convolution->operands[1];
  // `destinations` has the output's dimension for each of the dot's.
  short_list sizes = {0}, input_depth = {0}, kernel_depth = {0}, destinations = {0};
  for (int dimension = 0; dimension < input->shape->rank; dimension++) {
    int spatial = xg_list_find(numbers->input_spatial, dimension);
    if (dimension != numbers->input_feature) {
      int64_t output = spatial < 0 ? numbers->output_batch : numbers->output_spatial.items[spatial];
      add(&destinations, output);
      add(&sizes, convolution->shape->dimensions[output]);
    }
    if (dimension == numbers->input_batch) continue;
    int64_t depth =
        spatial < 0 ? numbers->kernel_input_feature : numbers->kernel_spatial.items[spatial];
    add(&input_depth, sizes.count);
    add(&kernel_depth, depth);
    add(&sizes, kernel->shape->dimensions[depth]);
  }
  add(&destinations, numbers->output_feature);
  xg_instruction *dot = xg_build_dot(computation, xg_type_of(convolution),
                                     xg_build_reshape(computation, input, items_of(&sizes)), kernel,
                                     (xg_dot_attributes){.lhs_contracting = items_of(&input_depth),
                                                         .rhs_contracting = items_of(&kernel_depth),
                                                         .precision = numbers->precision});
  return xg_build_transpose(
      computation, dot,
      xg_list_invert_permutation(xg_arena_of(computation), items_of(&destinations)));
}
