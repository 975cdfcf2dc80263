// Wide windows over planes of their own: poolings, filters and their weight gradients.
#include "random/generator/scope.h"

enum { MOST_TERMS = 1 << 19 };  // The reference takes them one by one.

static xg_window_dimension any_wide_window(scope *self, int64_t most) {
  xg_window_dimension window = any_window(self, false);
  window.size = between(self, 2, most);
  if (one_in(self, 6)) window.window_dilation = between(self, 2, 3);
  window.padding_low = between(self, -1, window.size);
  window.padding_high = below(self, window.size * window.window_dilation);
  return window;
}

void add_pooling(scope *self) {
  value operand = any_array(self);
  xg_list sizes = sizes_of(operand);
  xg_window_dimension *window = XG_NEW_ARRAY(self->arena, xg_window_dimension, sizes.count);
  int64_t *results = new_numbers(self, sizes.count), terms = 1;
  for (int i = 0; i < sizes.count; i++) {
    int64_t room = MOST_TERMS / terms / xg_max(1, xg_list_product(sizes));
    window[i] = (xg_window_dimension){1, 1, .base_dilation = 1, .window_dilation = 1};
    if (room > 1 && sizes.items[i] > 2 && !one_in(self, 3))
      window[i] = any_wide_window(self, xg_min(room, xg_min(sizes.items[i], 300)));
    results[i] = windowed_size(sizes.items[i], window[i]);
    terms *= window[i].size;
  }
  offer_reduce_window(self, operand, window, (xg_list){sizes.count, results}, true);
}

// Positions are last, and each group has few channels.
void draw_planar_convolution(scope *self, xg_convolution_attributes *numbers, xg_list *out_sizes) {
  bool is_gradient = one_in(self, 3);
  int spatial = (int)between(self, 1, 2);
  int64_t groups = between(self, 1, 9), batch = between(self, 1, 3);
  int64_t depth = is_gradient || !one_in(self, 3) ? 1 : between(self, 2, 3);
  int64_t features = groups * (is_gradient || !one_in(self, 3) ? 1 : 2);
  int64_t image[MOST_RANK] = {batch, groups * depth}, result[MOST_RANK] = {batch, features};
  int64_t kernel[MOST_RANK] = {features, depth};
  xg_window_dimension *window = XG_NEW_ARRAY(self->arena, xg_window_dimension, spatial);
  for (int i = 0; i < spatial; i++) {
    window[i] = any_wide_window(self, spatial == 1 ? 40 : 6);
    kernel[2 + i] = window[i].size;
    image[2 + i] =
        window[i].size * window[i].window_dilation + between(self, 1, spatial == 1 ? 200 : 12);
    result[2 + i] = windowed_size(image[2 + i], window[i]);
    window[i].reversed = !is_gradient && one_in(self, 5);
    if (!is_gradient) continue;
    int64_t stride = window[i].stride;
    window[i].stride = window[i].window_dilation;
    window[i].window_dilation = stride;
    window[i].size = result[2 + i];
    kernel[2 + i] = windowed_size(image[2 + i], window[i]);
  }
  xg_list positions = xg_list_range(self->arena, 2, 2 + spatial);
  *numbers = (xg_convolution_attributes){window,
                                         positions,
                                         positions,
                                         positions,
                                         .input_batch = is_gradient,
                                         .input_feature = !is_gradient,
                                         .kernel_input_feature = !is_gradient,
                                         .kernel_output_feature = is_gradient,
                                         .output_batch = is_gradient,
                                         .output_feature = !is_gradient,
                                         .feature_group_count = is_gradient ? 1 : groups,
                                         .batch_group_count = is_gradient ? groups : 1};
  const int64_t *sizes[] = {image, is_gradient ? result : kernel, is_gradient ? kernel : result};
  for (int i = 0; i < XG_LENGTH(sizes); i++)
    out_sizes[i] = xg_list_copy(self->arena, (xg_list){2 + spatial, sizes[i]});
}
