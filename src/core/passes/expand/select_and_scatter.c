// Select-and-scatter in two parallel steps with no atomics. A reduce-window finds the offset that
// each window selects. Then each element looks at the few windows that cover it, in order, and
// takes the source values of those that selected it.
#include "core/passes/expand/expanders.h"

// Past this many windows over one element, a scatter is less code and less work.
enum { MAX_COVERING_WINDOWS = 32 };

// Keeps one of two (value, offset) pairs. An offset of -1 stands for padding. A window takes its
// elements in order, so the first pair is the earlier.
static xg_computation *build_selector(const xg_computation *select, xg_type offset_type) {
  static const char *const names[] = {"a", "i", "b", "j"};
  xg_computation *selector = xg_computation_create(select->module, "select_in_window");
  for (int i = 0; i < XG_LENGTH(names); i++)
    xg_build_parameter(selector,
                       i % 2 ? xg_scalar_shape(offset_type) : select->parameters.items[0]->shape);
  xg_formula formula = xg_formula_like(selector, selector->parameters.items[1]);
  for (int i = 0; i < XG_LENGTH(names); i++)
    xg_formula_bind(&formula, names[i], selector->parameters.items[i]);
  xg_instruction *values[] = {selector->parameters.items[0], selector->parameters.items[2]};
  xg_formula_bind(&formula, "earlier_wins", xg_append_body(selector, select, values));
  xg_instruction *kept[2];
  kept[0] = xg_formula_build(&formula, "keeps = j < 0 | i >= 0 & earlier_wins; keeps ? a : b");
  kept[1] = xg_formula_build(&formula, "keeps ? i : j");
  selector->root = xg_build_tuple(selector, 2, kept);
  return selector;
}

static xg_instruction *select_offsets(xg_computation *computation, const xg_instruction *original,
                                      xg_instruction *offsets) {
  xg_arena *arena = xg_arena_of(computation);
  xg_computation *selector = build_selector(original->called[0], xg_type_of(offsets));
  xg_instruction *operands[4] = {original->operands[0], offsets};
  operands[2] = xg_build_zeros(computation, selector->parameters.items[0]->shape);
  operands[3] = xg_build_integer(computation, xg_type_of(offsets), -1);
  const xg_shape *results[2];
  for (int i = 0; i < 2; i++)
    results[i] =
        xg_shape_with_type(arena, original->operands[1]->shape, xg_type_of(operands[2 + i]));
  xg_instruction *selection = xg_append(computation, XG_OPCODE_REDUCE_WINDOW,
                                        xg_tuple_shape(arena, 2, results), 4, operands);
  selection->attributes.window = original->attributes.window;
  xg_set_called(arena, selection, 1, &selector);
  return xg_build_get_tuple_element(computation, selection, 1);
}

static int64_t covering_count(const xg_window_dimension *window) {
  return xg_ceil_divide((window->size - 1) * window->window_dilation + 1, window->stride);
}

// How many windows can cover one element, or zero if a scatter should be used.
static int64_t total_covering_count(const xg_instruction *original) {
  int64_t total = 1;
  for (int i = 0; i < original->shape->rank; i++) {
    const xg_window_dimension *window = &original->attributes.window[i];
    total *= xg_min(covering_count(window), MAX_COVERING_WINDOWS + 1);
    if (total > MAX_COVERING_WINDOWS || window->base_dilation != 1 ||
        window->stride > original->shape->dimensions[i])
      return 0;
  }
  return original->shape->rank < XG_MAX_RANK ? total : 0;
}

// Repeats each window's value for as long as its stride.
static xg_instruction *repeat_by_strides(xg_computation *computation, xg_instruction *values,
                                         const xg_window_dimension *window) {
  xg_arena *arena = xg_arena_of(computation);
  int rank = values->shape->rank;
  for (int i = 0; i < rank; i++) {
    if (window[i].stride == 1) continue;
    int64_t *sizes = XG_COPY_ARRAY(arena, values->shape->dimensions, rank), split[XG_MAX_RANK];
    for (int j = 0; j < rank; j++) split[j + (j > i)] = sizes[j];
    split[i + 1] = window[i].stride;
    sizes[i] *= window[i].stride;
    values = xg_build_broadcast(computation, values, (xg_list){rank + 1, split},
                                xg_list_complement(arena, XG_LIST(i + 1), rank + 1));
    values = xg_build_reshape(computation, values, (xg_list){rank, sizes});
  }
  return values;
}

// Shifts repeated values so that each element sees the window that is number `cover` among those
// over it, counting from the last. Returns whether any window then lies over the array.
static bool find_shift(const xg_instruction *original, const xg_shape *repeated, int64_t cover,
                       xg_padding_dimension *out_padding) {
  for (int i = repeated->rank - 1; i >= 0; i--) {
    const xg_window_dimension *window = &original->attributes.window[i];
    int64_t low = cover % covering_count(window) * window->stride - window->padding_low;
    int64_t high = original->shape->dimensions[i] - repeated->dimensions[i] - low;
    if (xg_min(low, high) <= -repeated->dimensions[i]) return false;
    out_padding[i] = (xg_padding_dimension){low, high, 0};
    cover /= covering_count(window);
  }
  return true;
}

static xg_instruction *collect(xg_computation *computation, const xg_instruction *original,
                               xg_instruction *result, xg_instruction *offsets,
                               xg_instruction *selected) {
  xg_instruction *source =
      repeat_by_strides(computation, original->operands[1], original->attributes.window);
  selected = repeat_by_strides(computation, selected, original->attributes.window);
  xg_instruction *nowhere = xg_build_integer(computation, xg_type_of(offsets), -1);
  xg_instruction *nothing = xg_build_zeros(computation, xg_scalar_shape(xg_type_of(source)));
  for (int64_t cover = total_covering_count(original) - 1; cover >= 0; cover--) {
    xg_padding_dimension shift[XG_MAX_RANK];
    if (!find_shift(original, source->shape, cover, shift)) continue;
    xg_instruction *is_selected = xg_build_compare(
        computation, XG_EQ, xg_build_pad(computation, selected, nowhere, shift), offsets);
    xg_instruction *arguments[] = {result, xg_build_pad(computation, source, nothing, shift)};
    xg_instruction *combined =
        xg_build_applied(computation, original->called[1], arguments, xg_sizes_of(result));
    result = xg_build_select(computation, is_selected, combined, result);
  }
  return result;
}

static xg_instruction *scatter(xg_computation *computation, const xg_instruction *original,
                               xg_instruction *result, xg_instruction *selected) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction *flat =
      xg_build_reshape(computation, result, XG_LIST(xg_element_count(result->shape)));
  xg_indexed_attributes *numbers = XG_NEW(arena, xg_indexed_attributes);
  numbers->collapsed_dimensions = numbers->index_map = xg_list_range(arena, 0, 1);
  numbers->index_vector_dimension = selected->shape->rank;
  flat = xg_append(computation, XG_OPCODE_SCATTER, flat->shape,
                   XG_OPERANDS(flat, selected, original->operands[1]));
  flat->attributes.indexed = numbers;
  xg_set_called(arena, flat, 1, &original->called[1]);
  return xg_build_reshape(computation, flat, xg_sizes_of(result));
}

// Offsets need only tell the elements of a window and its stride apart, unless a scatter takes
// them. Counted along the window's dimensions alone, they are narrower, and the same for
// neighbouring channels.
static xg_instruction *build_offsets(xg_computation *computation, const xg_instruction *original,
                                     bool are_whole) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list sizes = xg_sizes_of(original);
  int64_t counted[XG_MAX_RANK];
  xg_list dimensions = {0, counted};
  const xg_window_dimension *window = original->attributes.window;
  for (int i = 0; i < sizes.count; i++)
    if (are_whole || window[i].size > 1 || window[i].stride > 1) counted[dimensions.count++] = i;
  xg_list part = xg_list_gather(arena, sizes.items, dimensions);
  int64_t count = xg_list_product(part);
  xg_type type = count > INT32_MAX ? XG_S64 : count > INT16_MAX || are_whole ? XG_S32 : XG_S16;
  xg_instruction *offsets = xg_build_iota(computation, type, XG_LIST(count), 0);
  return xg_build_broadcast(computation, xg_build_reshape(computation, offsets, part), sizes,
                            dimensions);
}

xg_instruction *xg_expand_select_and_scatter(const xg_core_context *context,
                                             xg_computation *computation,
                                             const xg_instruction *original) {
  xg_list sizes = xg_sizes_of(original);
  int64_t count = xg_list_product(sizes);
  xg_instruction *result = xg_build_fill(computation, original->operands[2], sizes);
  if (count > 0 && !xg_is_empty_array(original->operands[1]->shape)) {
    bool is_collected = total_covering_count(original) > 0;
    bool are_whole = !is_collected || (context && context->needs_whole_offsets);
    xg_instruction *offsets = build_offsets(computation, original, are_whole);
    xg_instruction *selected = select_offsets(computation, original, offsets);
    result = is_collected ? collect(computation, original, result, offsets, selected)
                          : scatter(computation, original, result, selected);
  }
  return xg_build_convert(computation, result, xg_type_of(original));
}
