// A ragged dot as a plain one. The left operand is repeated for each group, along a new last
// dimension, with zeros outside the group. So it costs a whole dot for every group. A negative size
// counts as zero.
#include "core/passes/expand/expanders.h"

// The left operand's dimensions that the group sizes may vary with: the batch dimensions, and those
// of the ragged one's kind that precede it.
static xg_list outer_dimensions(xg_arena *arena, const xg_ragged_dot_attributes *numbers,
                                int rank) {
  const xg_dot_attributes *dot = &numbers->dot;
  int64_t ragged = numbers->lhs_ragged.items[0];
  xg_list kind = dot->lhs_contracting;
  if (!xg_list_contains(kind, ragged))
    kind = xg_list_complement(arena, xg_list_concatenate(arena, dot->lhs_batch, kind), rank);
  kind.count = xg_list_find(kind, ragged);
  return xg_list_concatenate(arena, dot->lhs_batch, kind);
}

// Where each group ends.
static xg_instruction *running_totals(xg_computation *computation, xg_instruction *sizes) {
  xg_arena *arena = xg_arena_of(computation);
  int rank = sizes->shape->rank;
  xg_list pairs =
      xg_list_concatenate(arena, xg_sizes_of(sizes), XG_LIST(sizes->shape->dimensions[rank - 1]));
  xg_instruction *terms =
      xg_build_broadcast(computation, sizes, pairs, xg_list_range(arena, 0, rank));
  xg_formula formula = xg_formula_like(computation, terms);
  xg_formula_bind(&formula, "size", terms);
  xg_formula_bind(&formula, "term", xg_build_iota(computation, XG_S32, pairs, rank - 1));
  xg_formula_bind(&formula, "group", xg_build_iota(computation, XG_S32, pairs, rank));
  return xg_build_sum(computation, xg_formula_build(&formula, "term <= group ? size : 0"),
                      XG_LIST(rank - 1));
}

static xg_status mask_by_group(xg_computation *computation, const xg_instruction *ragged,
                               xg_instruction **out_masked) {
  xg_arena *arena = xg_arena_of(computation);
  const xg_ragged_dot_attributes *numbers = ragged->attributes.ragged_dot;
  xg_instruction *left = ragged->operands[0];
  xg_instruction *sizes = xg_build_convert(computation, ragged->operands[2], XG_S64);
  sizes =
      xg_build_binary(computation, XG_OPCODE_MAXIMUM, sizes, xg_build_like(computation, sizes, 0));
  int rank = left->shape->rank, last = sizes->shape->rank - 1;
  xg_list repeated =
      xg_list_concatenate(arena, xg_sizes_of(left), XG_LIST(sizes->shape->dimensions[last]));
  xg_list places = xg_list_concatenate(
      arena, last ? outer_dimensions(arena, numbers, rank) : XG_EMPTY_LIST, XG_LIST(rank));
  if (rank == XG_MAX_RANK ||
      !xg_list_equal(xg_sizes_of(sizes), xg_list_gather(arena, repeated.items, places)))
    return xg_invalid("its group sizes do not fit its left operand");
  left = xg_build_broadcast(computation, left, repeated, xg_list_range(arena, 0, rank));
  xg_formula formula = xg_formula_like(computation, left);
  xg_formula_bind(&formula, "left", left);
  xg_formula_bind(&formula, "size",
                  xg_build_ordered_broadcast(computation, sizes, repeated, places));
  xg_instruction *ends = running_totals(computation, sizes);
  xg_formula_bind(&formula, "end", xg_build_ordered_broadcast(computation, ends, repeated, places));
  xg_formula_bind(&formula, "at",
                  xg_build_iota(computation, XG_S64, repeated, numbers->lhs_ragged.items[0]));
  *out_masked = xg_formula_build(&formula, "at >= end - size & at < end ? left : 0");
  return XG_OK;
}

xg_status xg_expand_ragged_dot(xg_computation *computation, const xg_instruction *ragged,
                               xg_instruction **out_result) {
  xg_arena *arena = xg_arena_of(computation);
  const xg_ragged_dot_attributes *numbers = ragged->attributes.ragged_dot;
  xg_dot_attributes dot = numbers->dot;
  xg_instruction *left = ragged->operands[0];
  int rank = left->shape->rank;
  int64_t cut = numbers->lhs_ragged.items[0];
  if (!xg_list_contains(dot.lhs_batch, cut)) XG_TRY(mask_by_group(computation, ragged, &left));
  if (numbers->rhs_group.count) {
    dot.lhs_contracting = xg_list_concatenate(arena, dot.lhs_contracting, XG_LIST(rank));
    dot.rhs_contracting = xg_list_concatenate(arena, dot.rhs_contracting, numbers->rhs_group);
  }
  *out_result = xg_build_dot(computation, xg_type_of(ragged), left, ragged->operands[1], dot);
  if (!xg_list_contains(dot.lhs_contracting, cut)) return XG_OK;
  // The groups follow the left operand's free dimensions, but belong first.
  xg_list groups = XG_LIST(rank - dot.lhs_contracting.count);
  xg_list rest = xg_list_complement(arena, groups, ragged->shape->rank);
  *out_result =
      xg_build_transpose(computation, *out_result, xg_list_concatenate(arena, groups, rest));
  return XG_OK;
}
