// Rewrites scatters whose updates are bound to meet.
//
// A sum into very few rows is a reduction under a mask, which needs no atomics at all. Otherwise a
// type of under 32 bits is widened. Its atomics are mostly loops that retry for every rival, and a
// 16-bit sum that rounds at each step stops growing after a few hundred terms.
#include "core/passes/pass.h"
#include "gpu/kernels/scalar/atomics.h"
#include "gpu/passes/lowering/rows.h"

// All are guesses.
enum {
  MOST_MASKED_TARGETS = 4,  // The reduction reads the updates once for each.
  FEWEST_MASKED_ROWS = 64,
  // Updates of each element, on average. A bf16 sum of so many has lost two or three of its 8 bits.
  FREQUENT_COLLISIONS = 32,
  // Widening passes over the whole operand. A retrying atomic costs as much as this many elements.
  ELEMENTS_PER_RETRYING_UPDATE = 16,
};

static xg_instruction *sum_under_mask(const xg_row_view *view) {
  xg_computation *computation = view->computation;
  const xg_instruction *scatter = view->scatter;
  xg_type type = xg_type_of(scatter), partial = xg_partial_type(type);
  xg_list sizes = XG_LIST(view->targets, view->rows, view->width);
  xg_instruction *keys =
      xg_build_broadcast(computation, xg_build_row_keys(view), sizes, XG_LIST(1));
  xg_instruction *is_hit = xg_build_compare(computation, XG_EQ, keys,
                                            xg_build_iota(computation, view->key_type, sizes, 0));
  xg_instruction *updates = xg_build_as_rows(view, xg_scatter_updates(scatter, 0));
  updates = xg_build_convert(computation, updates, partial);
  updates = xg_build_broadcast(computation, updates, sizes, XG_LIST(1, 2));
  xg_instruction *nothing = xg_build_scalar(computation, partial, -0.0);
  xg_instruction *terms =
      xg_build_select(computation, is_hit, updates, xg_build_fill(computation, nothing, sizes));
  xg_instruction *sums =
      xg_build_reduce(computation, XG_OPERANDS(terms, nothing), XG_LIST(1),
                      xg_build_combiner(computation->module, XG_OPCODE_ADD, partial));
  sums = xg_build_reshape(computation, sums, xg_sizes_of(scatter));
  sums = xg_build_binary(computation, XG_OPCODE_ADD,
                         xg_build_convert(computation, scatter->operands[0], partial), sums);
  return xg_build_convert(computation, sums, type);
}

static bool gains_by_widening(const xg_target *target, const xg_row_view *view, xg_opcode opcode) {
  xg_type type = xg_type_of(view->scatter);
  if (xg_type_bits(type) >= 32) return false;
  if (view->rows >= FREQUENT_COLLISIONS * view->targets) return true;
  bool retries = !xg_has_native_atomic(target, opcode, type) || view->width % 2 != 0;
  return retries && view->targets <= ELEMENTS_PER_RETRYING_UPDATE * view->rows;
}

static xg_instruction *widen(xg_computation *computation, const xg_instruction *scatter,
                             xg_opcode opcode) {
  xg_type partial = xg_partial_type(xg_type_of(scatter));
  xg_instruction *operand = xg_build_convert(computation, scatter->operands[0], partial);
  xg_instruction *updates = xg_build_convert(computation, xg_scatter_updates(scatter, 0), partial);
  xg_instruction *wide = xg_append_clone(
      computation, scatter, (xg_instruction *[]){operand, xg_scatter_indices(scatter), updates});
  wide->shape = operand->shape;
  wide->called[0] = xg_build_combiner(computation->module, opcode, partial);
  return xg_build_convert(computation, wide, xg_type_of(scatter));
}

static xg_instruction *combine_collisions(xg_computation *computation, xg_instruction *scatter,
                                          void *target) {
  if (scatter->opcode != XG_OPCODE_SCATTER || xg_scattered_count(scatter) > 1) return NULL;
  xg_opcode opcode = xg_scatter_operation(scatter);
  if (opcode == XG_OPCODE_COUNT || xg_choose_scatter_method(target, scatter) == XG_SCATTER_UNIQUE)
    return NULL;
  xg_row_view view = xg_view_as_rows(computation, scatter);
  if (opcode == XG_OPCODE_ADD && view.targets <= MOST_MASKED_TARGETS &&
      view.rows >= FEWEST_MASKED_ROWS)
    return sum_under_mask(&view);
  return gains_by_widening(target, &view, opcode) ? widen(computation, scatter, opcode) : NULL;
}

xg_status xg_combine_collisions(xg_module *module, void *target) {
  bool changed = xg_rewrite_control_computations(module, combine_collisions, target);
  return changed ? xg_simplify(module, NULL) : XG_OK;
}
