#include "gpu/indexing/index.h"

#include "core/literal/literal.h"

xg_index xg_new_index(xg_algebra *algebra, int rank) {
  return (xg_index){rank, XG_NEW_ARRAY(algebra->arena, xg_expression, rank)};
}

bool xg_index_equal(xg_index left, xg_index right) {
  assert(left.rank == right.rank);
  for (int i = 0; i < left.rank; i++)
    if (left.at[i] != right.at[i]) return false;
  return true;
}

uint64_t xg_index_tags(xg_index index) {
  uint64_t tags = 0;
  for (int i = 0; i < index.rank; i++) tags |= index.at[i]->tags;
  return tags;
}

xg_index xg_resolve_index(xg_algebra *algebra, xg_index index) {
  xg_index resolved = xg_new_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++) resolved.at[i] = xg_resolve(algebra, index.at[i]);
  return resolved;
}

xg_expression xg_linearize(xg_algebra *algebra, xg_index index, xg_list sizes) {
  assert(index.rank == sizes.count);
  xg_expression offset = index.rank ? index.at[0] : xg_number(algebra, 0);
  for (int i = 1; i < index.rank; i++)
    offset = xg_scale_add(algebra, offset, sizes.items[i], index.at[i]);
  return offset;
}

xg_index xg_delinearize(xg_algebra *algebra, xg_expression offset, xg_list sizes) {
  xg_index index = xg_new_index(algebra, sizes.count);
  // The outermost digit takes whatever is left, so that linearizing gives the offset back.
  int outermost = 0;
  while (outermost < sizes.count && sizes.items[outermost] == 1)
    index.at[outermost++] = xg_number(algebra, 0);
  for (int i = sizes.count - 1; i > outermost; i--) {
    index.at[i] = xg_modulo(algebra, offset, sizes.items[i]);
    offset = xg_quotient(algebra, offset, sizes.items[i]);
  }
  if (outermost < sizes.count) index.at[outermost] = offset;
  return index;
}

// Works on each run of dimensions whose sizes have the same product on both sides, so that a
// dimension which the reshape leaves alone keeps its expression.
static xg_index reshape_index(xg_algebra *algebra, xg_index index, xg_list from, xg_list to) {
  assert(xg_list_product(from) == xg_list_product(to));
  xg_index result = xg_new_index(algebra, to.count);
  int source = 0, target = 0;
  while (target < to.count) {
    if (to.items[target] == 1) {
      result.at[target++] = xg_number(algebra, 0);
      continue;
    }
    int first_target = target;
    int64_t have = 1, need = to.items[target++];
    xg_expression offset = xg_number(algebra, 0);
    while (have != need) {
      if (have > need) {
        need *= to.items[target++];
        continue;
      }
      if (from.items[source] > 1)
        offset = xg_scale_add(algebra, offset, from.items[source], index.at[source]);
      have *= from.items[source++];
    }
    xg_index digits =
        xg_delinearize(algebra, offset, (xg_list){target - first_target, to.items + first_target});
    for (int i = 0; i < digits.rank; i++) result.at[first_target + i] = digits.at[i];
  }
  return result;
}

bool xg_is_view(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_RESHAPE:
    case XG_OPCODE_TRANSPOSE:
    case XG_OPCODE_SLICE:
    case XG_OPCODE_REVERSE: return true;
    default: return false;
  }
}

xg_index xg_view_operand_index(xg_algebra *algebra, const xg_instruction *view, xg_index index) {
  assert(xg_is_view(view) && index.rank == view->shape->rank);
  xg_list sizes = xg_dimensions(view->operands[0]->shape);
  if (view->opcode == XG_OPCODE_RESHAPE)
    return reshape_index(algebra, index, xg_dimensions(view->shape), sizes);
  xg_index result = xg_new_index(algebra, sizes.count);
  const int64_t *dimensions = view->dimensions.items;
  for (int i = 0; i < sizes.count; i++) {
    if (view->opcode == XG_OPCODE_BROADCAST) {
      result.at[i] = sizes.items[i] == 1 ? xg_number(algebra, 0) : index.at[dimensions[i]];
    } else if (view->opcode == XG_OPCODE_TRANSPOSE) {
      result.at[dimensions[i]] = index.at[i];
    } else if (view->opcode == XG_OPCODE_SLICE) {
      const xg_slice_dimension *slice = &view->attributes.slice[i];
      result.at[i] =
          xg_affine(algebra, index.at[i], xg_min(slice->stride, sizes.items[i]), slice->start);
    } else {
      bool reversed = xg_list_contains(view->dimensions, i);
      result.at[i] =
          reversed ? xg_affine(algebra, index.at[i], -1, sizes.items[i] - 1) : index.at[i];
    }
  }
  return result;
}

xg_index xg_index_in_user(xg_algebra *algebra, const xg_instruction *user, xg_index index) {
  if (user->opcode == XG_OPCODE_RESHAPE)
    return xg_delinearize(algebra, xg_linearize(algebra, index, xg_index_space(user->operands[0])),
                          xg_index_space(user));
  if (user->opcode != XG_OPCODE_TRANSPOSE) return index;
  xg_index result = xg_new_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++) result.at[i] = index.at[user->dimensions.items[i]];
  return result;
}

xg_index xg_shift_index(xg_algebra *algebra, xg_index index, int sign,
                        const xg_expression *starts) {
  xg_index result = xg_new_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++)
    result.at[i] = xg_scale_add(algebra, starts[i], sign, index.at[i]);
  return result;
}

xg_index xg_index_with(xg_algebra *algebra, xg_index index, int dimension, xg_expression entry) {
  xg_index result = xg_new_index(algebra, index.rank + (dimension == index.rank));
  for (int i = 0; i < index.rank; i++) result.at[i] = index.at[i];
  result.at[dimension] = entry;
  return result;
}

int64_t xg_start_count(const xg_instruction *instruction, int dimension) {
  const xg_instruction *part =
      instruction->opcode == XG_OPCODE_DYNAMIC_SLICE ? instruction : instruction->operands[1];
  return instruction->operands[0]->shape->dimensions[dimension] -
         part->shape->dimensions[dimension] + 1;
}

int64_t xg_gather_start_count(const xg_instruction *gather, int component) {
  const xg_indexed_attributes *indexed = gather->attributes.indexed;
  int64_t dimension = indexed->index_map.items[component];
  return gather->operands[0]->shape->dimensions[dimension] -
         xg_max(1, indexed->slice_sizes.items[dimension]) + 1;
}

bool xg_constant_start(const xg_instruction *start, int64_t count, int64_t *out_start) {
  *out_start = 0;
  if (count == 1) return true;
  if (start->opcode != XG_OPCODE_CONSTANT || start->shape->rank > 0) return false;
  int64_t value = xg_literal_get_integer(start->attributes.literal, 0);
  *out_start =
      value < 0 && start->shape->type == XG_U64 ? count - 1 : xg_clamp(value, 0, count - 1);
  return true;
}

int64_t xg_fold_length(const xg_instruction *instruction) {
  const xg_shape *input = instruction->operands[0]->shape;
  int64_t length = 1;
  if (instruction->opcode == XG_OPCODE_CONVOLUTION) {
    const xg_shape *kernel = instruction->operands[1]->shape;
    return xg_element_count(kernel) /
           kernel->dimensions[instruction->attributes.convolution->kernel_output_feature];
  }
  if (instruction->opcode == XG_OPCODE_REDUCE_WINDOW) {
    for (int i = 0; i < input->rank; i++) length *= instruction->attributes.window[i].size;
    return length;
  }
  for (int i = 0; i < instruction->dimensions.count; i++)
    length *= input->dimensions[instruction->dimensions.items[i]];
  return length;
}

xg_index xg_reduce_operand_index(xg_algebra *algebra, const xg_instruction *reduce, xg_index index,
                                 xg_expression position) {
  const xg_shape *input = reduce->operands[0]->shape;
  xg_list kept = xg_list_complement(algebra->arena, reduce->dimensions, input->rank);
  xg_list folded = xg_list_complement(algebra->arena, kept, input->rank);
  xg_index digits =
      xg_delinearize(algebra, position, xg_list_gather(algebra->arena, input->dimensions, folded));
  xg_index result = xg_new_index(algebra, input->rank);
  for (int i = 0; i < kept.count; i++) result.at[kept.items[i]] = index.at[i];
  for (int i = 0; i < folded.count; i++) result.at[folded.items[i]] = digits.at[i];
  return result;
}

static xg_padded_index new_padded_index(xg_algebra *algebra, int rank) {
  xg_index index = xg_new_index(algebra, rank);
  return (xg_padded_index){index, 0, XG_NEW_ARRAY(algebra->arena, xg_expression, rank)};
}

// Along this dimension the operand's elements lie `spacing` apart, and `place` counts from the
// first.
static void set_padded_entry(xg_algebra *algebra, xg_padded_index *padded, int64_t dimension,
                             xg_expression place, int64_t spacing) {
  padded->index.at[dimension] = xg_quotient(algebra, place, spacing);
  if (spacing > 1) padded->holes[padded->hole_count++] = xg_modulo(algebra, place, spacing);
}

static void set_window_entry(xg_algebra *algebra, xg_padded_index *padded, int64_t dimension,
                             const xg_window_dimension *window, xg_expression output,
                             xg_expression tap) {
  xg_expression corner = xg_affine(algebra, output, window->stride, -window->padding_low);
  set_padded_entry(algebra, padded, dimension,
                   xg_scale_add(algebra, tap, window->window_dilation, corner),
                   window->base_dilation);
}

xg_padded_index xg_pad_operand_index(xg_algebra *algebra, const xg_instruction *pad,
                                     xg_index index) {
  xg_padded_index padded = new_padded_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++) {
    const xg_padding_dimension *padding = &pad->attributes.padding[i];
    set_padded_entry(algebra, &padded, i, xg_affine(algebra, index.at[i], 1, -padding->low),
                     padding->interior + 1);
  }
  return padded;
}

xg_padded_index xg_concatenate_operand_index(xg_algebra *algebra, const xg_instruction *concatenate,
                                             xg_index index, int64_t start) {
  int dimension = (int)concatenate->dimensions.items[0];
  xg_expression entry = xg_affine(algebra, index.at[dimension], 1, -start);
  return (xg_padded_index){.index = xg_index_with(algebra, index, dimension, entry)};
}

static xg_existence existence_below(xg_expression entry, int64_t size) {
  if (entry->high < 0 || entry->low >= size) return XG_EXISTS_NEVER;
  return xg_is_within(entry, size) ? XG_EXISTS_ALWAYS : XG_EXISTS_SOMETIMES;
}

xg_existence xg_existence_in(xg_padded_index padded, const xg_shape *operand) {
  assert(padded.index.rank == operand->rank);
  int64_t least = XG_EXISTS_ALWAYS;
  for (int i = 0; i < operand->rank; i++)
    least = xg_min(least, existence_below(padded.index.at[i], operand->dimensions[i]));
  for (int i = 0; i < padded.hole_count; i++)
    least = xg_min(least, existence_below(padded.holes[i], 1));
  return (xg_existence)least;
}

xg_index xg_canonical_index(xg_algebra *algebra, xg_index index, const xg_shape *operand) {
  for (int i = 0; i < index.rank; i++)
    if (operand->dimensions[i] == 1)
      index = xg_index_with(algebra, index, i, xg_number(algebra, 0));
  return index;
}

xg_padded_index xg_window_operand_index(xg_algebra *algebra, const xg_instruction *reduce_window,
                                        xg_index index, xg_expression position) {
  const xg_window_dimension *window = reduce_window->attributes.window;
  int64_t *sizes = XG_NEW_ARRAY(algebra->arena, int64_t, index.rank);
  for (int i = 0; i < index.rank; i++) sizes[i] = window[i].size;
  xg_index taps = xg_delinearize(algebra, position, (xg_list){index.rank, sizes});
  xg_padded_index padded = new_padded_index(algebra, index.rank);
  for (int i = 0; i < index.rank; i++)
    set_window_entry(algebra, &padded, i, &window[i], index.at[i], taps.at[i]);
  return padded;
}

// One tap for each spatial dimension, and then the input feature within its group.
static xg_index convolution_taps(xg_algebra *algebra, const xg_instruction *convolution,
                                 xg_expression position) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  xg_list folded = xg_list_concatenate(algebra->arena, numbers->kernel_spatial,
                                       XG_LIST(numbers->kernel_input_feature));
  return xg_delinearize(
      algebra, position,
      xg_list_gather(algebra->arena, convolution->operands[1]->shape->dimensions, folded));
}

xg_padded_index xg_convolution_input_index(xg_algebra *algebra, const xg_instruction *convolution,
                                           xg_index index, xg_expression position) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  const int64_t *input = convolution->operands[0]->shape->dimensions,
                *output = convolution->shape->dimensions;
  xg_index taps = convolution_taps(algebra, convolution, position);
  xg_padded_index padded = new_padded_index(algebra, index.rank);
  for (int i = 0; i < numbers->input_spatial.count; i++)
    set_window_entry(algebra, &padded, numbers->input_spatial.items[i], &numbers->window[i],
                     index.at[numbers->output_spatial.items[i]], taps.at[i]);
  xg_expression feature = index.at[numbers->output_feature];
  int64_t features = output[numbers->output_feature];
  xg_expression feature_group =
      xg_quotient(algebra, feature, features / numbers->feature_group_count);
  xg_expression batch_group = xg_quotient(algebra, feature, features / numbers->batch_group_count);
  padded.index.at[numbers->input_feature] = xg_scale_add(
      algebra, feature_group, input[numbers->input_feature] / numbers->feature_group_count,
      taps.at[taps.rank - 1]);
  padded.index.at[numbers->input_batch] = xg_scale_add(
      algebra, batch_group, output[numbers->output_batch], index.at[numbers->output_batch]);
  return padded;
}

xg_index xg_convolution_kernel_index(xg_algebra *algebra, const xg_instruction *convolution,
                                     xg_index index, xg_expression position) {
  const xg_convolution_attributes *numbers = convolution->attributes.convolution;
  xg_index taps = convolution_taps(algebra, convolution, position);
  xg_index result = xg_new_index(algebra, index.rank);
  for (int i = 0; i < numbers->kernel_spatial.count; i++) {
    const xg_window_dimension *window = &numbers->window[i];
    result.at[numbers->kernel_spatial.items[i]] =
        window->reversed ? xg_affine(algebra, taps.at[i], -1, window->size - 1) : taps.at[i];
  }
  result.at[numbers->kernel_input_feature] = taps.at[taps.rank - 1];
  result.at[numbers->kernel_output_feature] = index.at[numbers->output_feature];
  return result;
}

xg_index xg_start_component_index(xg_algebra *algebra, const xg_indexed_attributes *indexed,
                                  const xg_shape *indices, xg_index index, int component) {
  xg_list batch = xg_list_complement(algebra->arena, indexed->window_dimensions, index.rank);
  xg_index result = xg_new_index(algebra, indices->rank);
  for (int i = 0, next = 0; i < indices->rank; i++)
    result.at[i] = i == indexed->index_vector_dimension ? xg_number(algebra, component)
                                                        : index.at[batch.items[next++]];
  return result;
}

xg_index xg_indexed_operand_index(xg_algebra *algebra, const xg_indexed_attributes *indexed,
                                  const xg_shape *operand, const xg_shape *indices, xg_index index,
                                  const xg_expression *starts) {
  xg_index batch = xg_start_component_index(algebra, indexed, indices, index, 0);
  xg_index result = xg_new_index(algebra, operand->rank);
  for (int i = 0, next = 0; i < operand->rank; i++) {
    int batching = xg_list_find(indexed->operand_batching, i);
    if (batching >= 0) {
      result.at[i] = batch.at[indexed->indices_batching.items[batching]];
    } else if (xg_list_contains(indexed->collapsed_dimensions, i)) {
      result.at[i] = xg_number(algebra, 0);
    } else {
      result.at[i] = index.at[indexed->window_dimensions.items[next++]];
    }
    int component = xg_list_find(indexed->index_map, i);
    if (component >= 0) result.at[i] = xg_scale_add(algebra, starts[component], 1, result.at[i]);
  }
  return result;
}
