// The rules of operations that shift positions: slices, pads, windows and convolutions.
#include "core/sharding/rules/builder.h"

static void add_maybe_shifted(xg_rule_builder *builder, int dimension, bool is_shifted) {
  xg_add_common(builder, is_shifted ? XG_FACTOR_SHIFTED : XG_FACTOR_PARALLEL, dimension);
}

void xg_shifting_rule(xg_rule_builder *builder) {
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++)
    add_maybe_shifted(builder, i, xg_list_contains(builder->instruction->dimensions, i));
}

void xg_slice_rule(xg_rule_builder *builder) {
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++) {
    bool is_cut = xg_rule_size(builder, 0, i) != xg_rule_size(builder, 1, i);
    if (is_cut && xg_rule_size(builder, 1, i) == 1)
      xg_add_searched(builder, i);
    else if (builder->instruction->attributes.slice[i].stride <= INT32_MAX)
      add_maybe_shifted(builder, i, is_cut);
  }
}

// With holes between the input's elements, all devices must meet them in the same phase.
static int64_t phase_period(int64_t step, int64_t dilation) {
  return dilation / xg_gcd(step, dilation);
}

// Positions in halos are worked out in 64 bits, which such a window could overflow.
static bool is_extreme(const xg_window_dimension *window) {
  return window->stride > INT32_MAX || window->window_dilation > INT32_MAX ||
         window->base_dilation > INT32_MAX;
}

void xg_pad_rule(xg_rule_builder *builder) {
  for (int i = 0; i < xg_rule_shape(builder, 0)->rank; i++) {
    xg_padding_dimension padding = builder->instruction->attributes.padding[i];
    add_maybe_shifted(builder, i, padding.low || padding.high || padding.interior);
    builder->rule.factors.items[i].tile_multiple = padding.interior + 1;
  }
}

bool xg_is_trivial_window(const xg_window_dimension *window) {
  return window->size == 1 && window->stride == 1 && window->base_dilation == 1 &&
         !window->padding_low && !window->padding_high;
}

bool xg_is_cumulative_window(const xg_window_dimension *window, int64_t size) {
  return size > 1 && window->size == size && window->stride == 1 && window->base_dilation == 1 &&
         window->window_dilation == 1 && window->padding_low + window->padding_high == size - 1 &&
         (!window->padding_low || !window->padding_high);
}

void xg_reduce_window_rule(xg_rule_builder *builder) {
  const xg_window_dimension *windows = builder->instruction->attributes.window;
  int rank = xg_rule_shape(builder, 0)->rank, moving = 0;
  for (int i = 0; i < rank; i++) moving += !xg_is_trivial_window(&windows[i]);
  for (int i = 0; i < rank; i++) {
    const xg_window_dimension *window = &windows[i];
    add_maybe_shifted(builder, i, !xg_is_trivial_window(window));
    xg_factor *factor = &builder->rule.factors.items[i];
    factor->tile_multiple = phase_period(window->stride, window->base_dilation);
    bool pads = window->padding_low > 0 || window->padding_high > 0 || window->base_dilation > 1;
    if (is_extreme(window) || (pads && !xg_starts_from_identity(builder->instruction)) ||
        (moving > 1 && xg_is_cumulative_window(window, xg_rule_size(builder, 0, i))))
      factor->kind = XG_FACTOR_WHOLE;
  }
}

// ---- Convolutions

bool xg_cuts_kernel(const xg_instruction *convolution, int spatial) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  return numbers->window[spatial].size >
         convolution->shape->dimensions[numbers->output_spatial.items[spatial]];
}

static void add_spatial(xg_rule_builder *builder, int spatial) {
  const xg_convolution_attributes *numbers = builder->instruction->attributes.convolution;
  const xg_window_dimension *window = &numbers->window[spatial];
  int64_t input = numbers->input_spatial.items[spatial];
  if (is_extreme(window)) return;
  if (!xg_cuts_kernel(builder->instruction, spatial)) {
    xg_add_pair(builder, xg_is_trivial_window(window) ? XG_FACTOR_PARALLEL : XG_FACTOR_SHIFTED, 0,
                input, 2, numbers->output_spatial.items[spatial])
        ->tile_multiple = phase_period(window->stride, window->base_dilation);
  } else if (!window->reversed && xg_can_sum_products(builder)) {
    xg_add_pair(builder, XG_FACTOR_REDUCED, 0, input, 1, numbers->kernel_spatial.items[spatial])
        ->tile_multiple = phase_period(window->window_dilation, window->base_dilation);
  }
}

// With groups, features are cut only between groups.
void xg_convolution_rule(xg_rule_builder *builder) {
  const xg_convolution_attributes *numbers = builder->instruction->attributes.convolution;
  bool groups_batch = numbers->batch_group_count > 1;
  bool groups_features = numbers->feature_group_count > 1;
  if (!xg_has_zero(xg_rule_shape(builder, 0)->type) || (groups_batch && groups_features)) return;
  if (!groups_batch) xg_add_passing(builder, 0, numbers->input_batch, numbers->output_batch);
  if (!groups_features)
    xg_add_contraction(builder, numbers->input_feature, numbers->kernel_input_feature);
  xg_factor *features = xg_add_pair(builder, XG_FACTOR_PARALLEL, 1, numbers->kernel_output_feature,
                                    2, numbers->output_feature);
  if (groups_batch || groups_features) {
    features->size = numbers->batch_group_count * numbers->feature_group_count;
    features->must_divide = true;
    xg_use_factor(builder, 0, groups_batch ? numbers->input_batch : numbers->input_feature);
  }
  for (int i = 0; i < numbers->input_spatial.count; i++) add_spatial(builder, i);
}
