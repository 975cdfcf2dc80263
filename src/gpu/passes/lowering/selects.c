// select(p, update(x), x) => an update of x that changes nothing where p is false.
//
// A conditional under vmap leaves such a select. It keeps the old array alive, so the update has to
// copy it, and then the select passes over both. Either side may be a chain of scatters and
// dynamic-update-slices, as long as both start from one array.
#include "core/passes/pass.h"
#include "gpu/kernels/scatter/scatter.h"
#include "gpu/passes/lowering/lowering.h"

enum { LONGEST_CHAIN = 8, DEEPEST_CONDITION = 4 };  // Both only bound the search.

// Whether a condition is the same along all but these of its dimensions.
static bool varies_only_along(const xg_instruction *condition, xg_list dimensions, int depth) {
  if (condition->opcode == XG_OPCODE_BROADCAST) {
    for (int i = 0; i < condition->dimensions.count; i++)
      if (!xg_list_contains(dimensions, condition->dimensions.items[i])) return false;
    return true;
  }
  if (depth == 0 || !xg_has_trait(condition->opcode, XG_ELEMENTWISE)) return false;
  for (int i = 0; i < condition->operand_count; i++)
    if (!varies_only_along(condition->operands[i], dimensions, depth - 1)) return false;
  return true;
}

// A scatter drops whole windows, so the condition must be one for each of its batches.
static bool can_take_condition(const xg_instruction *update, const xg_instruction *condition) {
  if (update->use_count != 1) return false;
  if (update->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE)
    return xg_is_worth_a_branch(update, update->operands[1]);
  return update->opcode == XG_OPCODE_SCATTER &&
         varies_only_along(condition, update->attributes.indexed->operand_batching,
                           DEEPEST_CONDITION);
}

// An array, and those that it was made from by updates.
typedef struct {
  xg_instruction *arrays[LONGEST_CHAIN + 1];
  int updates;
} chain;

static chain trace_updates(xg_instruction *array, const xg_instruction *condition) {
  chain found = {.arrays = {array}};
  while (found.updates < LONGEST_CHAIN && can_take_condition(array, condition))
    found.arrays[++found.updates] = array = array->operands[0];
  return found;
}

// The condition of each batch, with the sizes of the indices.
static xg_instruction *condition_of_indices(xg_computation *computation,
                                            const xg_instruction *scatter,
                                            xg_instruction *condition) {
  const xg_indexed_attributes *numbers = scatter->attributes.indexed;
  int64_t sizes[XG_MAX_RANK], places[XG_MAX_RANK];
  int rank = 0;
  for (int i = 0; i < condition->shape->rank; i++) {
    int batching = xg_list_find(numbers->operand_batching, i);
    if (batching < 0) {
      condition = xg_build_slice_along(computation, condition, i, 0, 1);
    } else {
      sizes[rank] = condition->shape->dimensions[i];
      places[rank++] = numbers->indices_batching.items[batching];
    }
  }
  condition = xg_build_reshape(computation, condition, (xg_list){rank, sizes});
  return xg_build_ordered_broadcast(
      computation, condition, xg_sizes_of(xg_scatter_indices(scatter)), (xg_list){rank, places});
}

static xg_instruction *scatter_if(xg_computation *computation, const xg_instruction *scatter,
                                  xg_instruction *array, xg_instruction *condition) {
  xg_instruction *indices = xg_scatter_indices(scatter);
  bool is_narrow = xg_highest_integer(xg_type_of(indices)) <= INT32_MAX;
  indices = xg_build_convert(computation, indices, is_narrow ? XG_S32 : XG_S64);
  xg_instruction *dropped = xg_build_integer_like(computation, indices, -1);
  indices = xg_build_select(computation, condition_of_indices(computation, scatter, condition),
                            indices, dropped);
  xg_instruction *result = xg_append_clone(
      computation, scatter, (xg_instruction *[]){array, indices, xg_scatter_updates(scatter, 0)});
  xg_indexed_attributes *numbers =
      XG_COPY_ARRAY(xg_arena_of(computation), scatter->attributes.indexed, 1);
  numbers->indices_are_sorted = false;
  result->attributes.indexed = numbers;
  return result;
}

static xg_instruction *update_slice_if(xg_computation *computation, const xg_instruction *update,
                                       xg_instruction *array, xg_instruction *condition) {
  xg_instruction *const *starts = update->operands + 2;
  xg_list sizes = xg_sizes_of(update->operands[1]);
  xg_instruction *old = xg_build_dynamic_slice(computation, array, starts, sizes);
  condition = xg_build_dynamic_slice(computation, condition, starts, sizes);
  return xg_build_dynamic_update_slice(
      computation, array, xg_build_select(computation, condition, update->operands[1], old),
      starts);
}

static xg_instruction *apply_if(xg_computation *computation, const chain *updates,
                                xg_instruction *array, xg_instruction *condition) {
  for (int i = updates->updates - 1; i >= 0; i--) {
    const xg_instruction *update = updates->arrays[i];
    array = (update->opcode == XG_OPCODE_SCATTER ? scatter_if : update_slice_if)(
        computation, update, array, condition);
  }
  return array;
}

static xg_instruction *select_update(xg_computation *computation, xg_instruction *select,
                                     void *state) {
  (void)state;
  if (select->opcode != XG_OPCODE_SELECT || select->operands[1] == select->operands[2]) return NULL;
  xg_instruction *condition = select->operands[0];
  chain on_true = trace_updates(select->operands[1], condition);
  chain on_false = trace_updates(select->operands[2], condition);
  // The array that both start from has two uses, so both chains stop there.
  xg_instruction *array = on_true.arrays[on_true.updates];
  if (array != on_false.arrays[on_false.updates]) return NULL;
  array = apply_if(computation, &on_true, array, condition);
  return apply_if(computation, &on_false, array,
                  xg_build_unary(computation, XG_OPCODE_NOT, condition));
}

xg_status xg_select_updates(xg_module *module, void *target) {
  (void)target;
  // Each sweep removes the innermost of nested selects.
  for (int i = 0; i < LONGEST_CHAIN && xg_rewrite_control_computations(module, select_update, NULL);
       i++)
    XG_TRY(xg_simplify(module, NULL));
  return XG_OK;
}
