// The arithmetic between launches, on one value for each query.
//
// Scores are recomputed in f32, and a maximum that was rounded to 16 bits would no longer fit them.
// So launches get a copy of this arithmetic that stays in f32, whatever the module's types are.
#include "gpu/passes/attention/region.h"

static xg_instruction *widen(xg_computation *computation, xg_instruction *value) {
  return xg_is_half(xg_type_of(value)) ? xg_build_convert(computation, value, XG_F32) : value;
}

xg_instruction *xg_build_widened(xg_computation *computation, const xg_instruction *original,
                                 xg_instruction **operands) {
  for (int i = 0; i < original->operand_count; i++) operands[i] = widen(computation, operands[i]);
  if (xg_is_score_conversion(original)) return operands[0];
  xg_instruction *copy = xg_append_clone(computation, original, operands);
  if (xg_is_half(xg_type_of(copy)))
    copy->shape = xg_shape_with_type(xg_arena_of(computation), copy->shape, XG_F32);
  return copy;
}

xg_instruction *xg_undo_rearrangement(xg_computation *computation, const xg_instruction *step,
                                      xg_instruction *value) {
  if (step->opcode != XG_OPCODE_TRANSPOSE)
    return xg_build_reshape(computation, value, xg_sizes_of(step->operands[0]));
  return xg_build_transpose(computation, value,
                            xg_list_invert_permutation(xg_arena_of(computation), step->dimensions));
}

// Undoes the reshapes and transposes that the dot's launch did.
static xg_instruction *canonical_output(xg_region *region, const xg_fold *dot) {
  xg_computation *computation = region->analysis->computation;
  xg_instruction *value = dot->output;
  if (!dot->instruction) return value;
  for (const xg_instruction *step = dot->last; step != dot->instruction; step = step->operands[0])
    value = xg_undo_rearrangement(computation, step, value);
  return xg_build_canonical(computation, &region->axes, value, dot->result,
                            (xg_form){XG_ROLE_QUERY, XG_FORM_MATRIX});
}

// A side that is the same for all keys, placed as the reduction's result is.
static xg_instruction *for_each_query(xg_region *region, xg_placed side, const xg_fold *reduction) {
  xg_computation *computation = region->analysis->computation;
  xg_instruction *value = widen(computation, xg_widen_statistic(region, side.value));
  value = xg_build_canonical(computation, &region->axes, value, side,
                             (xg_form){XG_ROLE_QUERY, XG_FORM_SCORES});
  value = xg_build_slice_along(computation, value, 2, 0, 1);
  return xg_build_placed(computation, &region->axes, value, reduction->result,
                         (xg_form){XG_ROLE_QUERY, XG_FORM_VECTOR});
}

// Gives a canonical matrix the dimensions of a reduction's result, and then its width. Summing that
// leaves nothing to transpose, so one kernel can go on to all the other statistics.
static xg_instruction *as_rows_of(xg_region *region, xg_instruction *matrix, const xg_fold *fold) {
  xg_computation *computation = region->analysis->computation;
  xg_list sizes = xg_sizes_of(fold->instruction), width = XG_LIST(matrix->shape->dimensions[2]);
  xg_placement placement = *fold->result.placement;
  for (int axis = 0; axis < region->axes.count; axis++) placement.strides[axis] *= width.items[0];
  xg_instruction model = {
      .shape =
          xg_array_shape(region->arena, XG_F32, xg_list_concatenate(region->arena, sizes, width))};
  return xg_build_placed(computation, &region->axes, widen(computation, matrix),
                         (xg_placed){&model, &placement, XG_LIST(sizes.count)},
                         (xg_form){XG_ROLE_QUERY, XG_FORM_MATRIX});
}

static xg_instruction *build_shortcut(xg_region *region, const xg_fold *fold) {
  xg_computation *computation = region->analysis->computation;
  const xg_axes *axes = &region->axes;
  const xg_fold *sum = region->softmax.folds[XG_SOFTMAX_SUM];
  xg_form vector = {XG_ROLE_QUERY, XG_FORM_VECTOR}, matrix = {XG_ROLE_QUERY, XG_FORM_MATRIX};
  xg_placed other = fold->shortcut->matrices[XG_ROLE_QUERY];
  xg_instruction *left =
      as_rows_of(region, canonical_output(region, region->softmax.folds[XG_SOFTMAX_DOT]), fold);
  xg_instruction *right =
      as_rows_of(region, xg_build_canonical(computation, axes, other.value, other, matrix), fold);
  xg_instruction *value = xg_build_binary(computation, XG_OPCODE_MULTIPLY, left, right);
  value = xg_build_sum(computation, value, XG_LIST(value->shape->rank - 1));
  xg_instruction *total = xg_build_canonical(computation, axes, sum->output, sum->result, vector);
  total = xg_build_placed(computation, axes, total, fold->result, vector);
  value = xg_build_binary(computation, XG_OPCODE_MULTIPLY, value, total);
  for (int i = 0; i < fold->terms.count; i++) {
    if (xg_is_member(region, fold->terms.factors[i].array.value)) continue;
    xg_instruction *factor = for_each_query(region, fold->terms.factors[i].array, fold);
    value = xg_build_binary(
        computation,
        fold->terms.factors[i].kind == XG_DIVIDES ? XG_OPCODE_DIVIDE : XG_OPCODE_MULTIPLY, value,
        factor);
  }
  return fold->terms.is_negated ? xg_build_unary(computation, XG_OPCODE_NEGATE, value) : value;
}

xg_instruction *xg_widen_statistic(xg_region *region, xg_instruction *side) {
  xg_instruction_info *info = xg_info_of(region, side);
  if (info->fold && info->fold->shortcut && !info->fold->output)
    info->fold->output = build_shortcut(region, info->fold);
  if (info->fold && !info->fold->matrix.value) return info->fold->output;
  if (!xg_is_statistic(region, side)) return side;
  if (info->widened) return info->widened;
  xg_instruction *operands[XG_MAX_ELEMENTWISE_OPERANDS] = {0};
  for (int i = 0; i < side->operand_count; i++)
    operands[i] = xg_widen_statistic(region, side->operands[i]);
  return info->widened = xg_build_widened(region->analysis->computation, side, operands);
}
