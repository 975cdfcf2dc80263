// Wide windows: poolings, filters and their weight gradients.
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

// So long that two scans may beat tiles.
void add_long_window(scope *self) {
  static const xg_type types[] = {XG_F32, XG_S32, XG_U8, XG_BF16, XG_F64};
  if (self->depth > 0) return;
  int64_t taps = between(self, 300, 900), length = taps + between(self, 2, 200);
  int axis = (int)below(self, 2);
  xg_list others = XG_LIST(between(self, 1, 3));
  xg_window_dimension *window = XG_NEW_ARRAY(self->arena, xg_window_dimension, 2);
  window[0] = window[1] = (xg_window_dimension){1, 1, .base_dilation = 1, .window_dilation = 1};
  window[axis].size = taps;
  if (one_in(self, 2)) window[axis].padding_low = below(self, 40);
  if (one_in(self, 2)) window[axis].padding_high = below(self, 40);
  value line = new_parameter(self, ANY_OF(self, types), with_inserted(self, others, axis, length));
  offer_reduce_window(self, line, window,
                      with_inserted(self, others, axis, windowed_size(length, window[axis])), true);
}

// A wide filter of an image whose few colours are last.
void draw_colour_filter(scope *self, xg_convolution_attributes *numbers, xg_list *out_sizes) {
  int64_t colours = between(self, 2, 3), groups = one_in(self, 2) ? colours : 1;
  int64_t batch = between(self, 1, 2);
  int64_t sizes[3][4] = {
      {batch, 0, 0, colours}, {0, 0, colours / groups, colours}, {batch, 0, 0, colours}};
  xg_window_dimension *window = XG_NEW_ARRAY(self->arena, xg_window_dimension, 2);
  for (int i = 0; i < 2; i++) {
    window[i] = any_window(self, false);
    window[i].size = sizes[1][i] = between(self, 6, 8);
    window[i].reversed = one_in(self, 5);
    sizes[0][1 + i] = between(self, 20, 28);
    sizes[2][1 + i] = windowed_size(sizes[0][1 + i], window[i]);
  }
  xg_list positions = xg_list_range(self->arena, 1, 3);
  *numbers = (xg_convolution_attributes){.window = window,
                                         .input_spatial = positions,
                                         .kernel_spatial = xg_list_range(self->arena, 0, 2),
                                         .output_spatial = positions,
                                         .input_feature = 3,
                                         .kernel_input_feature = 2,
                                         .kernel_output_feature = 3,
                                         .output_feature = 3,
                                         .feature_group_count = groups,
                                         .batch_group_count = 1};
  for (int i = 0; i < XG_LENGTH(sizes); i++)
    out_sizes[i] = xg_list_copy(self->arena, (xg_list){4, sizes[i]});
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
