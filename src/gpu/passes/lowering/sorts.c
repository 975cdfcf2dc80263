// Brings sorts into the form that the kernel takes.
#include "core/passes/toolkit.h"
#include "gpu/kernels/sort/sort.h"
#include "gpu/passes/lowering/lowering.h"

// A payload of more bytes is gathered once at the end, not moved in every round. A guess: carrying
// positions instead already takes four.
enum { MOST_CARRIED_BYTES = 8 };

xg_instruction *xg_build_sort(xg_computation *computation, int count,
                              xg_instruction *const *operands, xg_computation *comparator) {
  xg_arena *arena = xg_arena_of(computation);
  const xg_shape **results = XG_NEW_ARRAY(arena, const xg_shape *, count);
  for (int i = 0; i < count; i++) results[i] = operands[i]->shape;
  const xg_shape *shape = count == 1 ? operands[0]->shape : xg_tuple_shape(arena, count, results);
  xg_instruction *sort = xg_append(computation, XG_OPCODE_SORT, shape, count, operands);
  sort->dimensions = xg_list_range(arena, operands[0]->shape->rank - 1, operands[0]->shape->rank);
  sort->attributes.is_stable = true;
  xg_set_called(arena, sort, 1, &comparator);
  return sort;
}

xg_instruction *xg_build_sort_by_first(xg_computation *computation, int count,
                                       xg_instruction *const *operands) {
  xg_computation *less = xg_computation_create(computation->module, "less");
  for (int i = 0; i < 2 * count; i++)
    xg_build_parameter(less, xg_scalar_shape(xg_type_of(operands[i / 2])));
  less->root = xg_build_compare(less, XG_LT, less->parameters.items[0], less->parameters.items[1]);
  return xg_build_sort(computation, count, operands, less);
}

// Which operands the comparator reads. Returns whether the others are too wide to carry.
static bool find_keys(const xg_instruction *sort, bool *out_is_key) {
  const xg_computation *comparator = sort->called[0];
  xg_count_uses(comparator);
  for (int i = 0; i < comparator->parameters.count; i++)
    out_is_key[i / 2] |= comparator->parameters.items[i]->use_count > 0;
  int64_t bytes = 0;
  for (int i = 0; i < sort->operand_count; i++)
    if (!out_is_key[i]) bytes += xg_type_bytes(xg_type_of(sort->operands[i]));
  return bytes > MOST_CARRIED_BYTES &&
         sort->operands[0]->shape->dimensions[sort->dimensions.items[0]] <= INT32_MAX;
}

// The comparator for just the keys, followed by positions that it ignores.
static xg_computation *compare_keys_only(const xg_computation *original, const bool *is_key) {
  xg_computation *comparator = xg_computation_create(original->module, original->name);
  int count = original->parameters.count;
  xg_instruction **arguments = XG_NEW_ARRAY(xg_arena_of(comparator), xg_instruction *, count);
  for (int i = 0; i < count; i++)
    if (is_key[i / 2])
      arguments[i] = xg_build_parameter(comparator, original->parameters.items[i]->shape);
  for (int i = 0; i < 2; i++) xg_build_parameter(comparator, xg_scalar_shape(XG_S32));
  comparator->root = xg_append_body(comparator, original, arguments);
  return comparator;
}

// These two replace `rows` with their sorted forms.
static void sort_together(xg_computation *computation, const xg_instruction *original,
                          xg_instruction **rows) {
  xg_instruction *sort =
      xg_build_sort(computation, original->operand_count, rows, original->called[0]);
  for (int i = 0; i < original->operand_count; i++) rows[i] = xg_build_result(computation, sort, i);
}

static void sort_by_positions(xg_computation *computation, const xg_instruction *original,
                              const bool *is_key, xg_instruction **rows) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction_vector carried = {0};
  for (int i = 0; i < original->operand_count; i++)
    if (is_key[i]) XG_PUSH(arena, &carried, rows[i]);
  XG_PUSH(arena, &carried,
          xg_build_iota(computation, XG_S32, xg_sizes_of(rows[0]), rows[0]->shape->rank - 1));
  xg_instruction *sort = xg_build_sort(computation, carried.count, carried.items,
                                       compare_keys_only(original->called[0], is_key));
  xg_instruction *positions = xg_build_result(computation, sort, carried.count - 1);
  for (int i = 0, key = 0; i < original->operand_count; i++)
    rows[i] = is_key[i] ? xg_build_result(computation, sort, key++)
                        : xg_build_pick_from_rows(computation, rows[i], positions);
}

static xg_instruction *lower_sort(xg_computation *computation, xg_instruction *sort, void *state) {
  (void)state;
  if (sort->opcode != XG_OPCODE_SORT) return NULL;
  xg_arena *arena = xg_arena_of(computation);
  int rank = sort->operands[0]->shape->rank, count = sort->operand_count;
  xg_simplify_comparator(sort->called[0]);
  bool *is_key = XG_NEW_ARRAY(arena, bool, count);
  bool is_wide = find_keys(sort, is_key);
  if (!is_wide && sort->dimensions.items[0] == rank - 1) return NULL;

  xg_list order = xg_list_concatenate(arena, xg_list_complement(arena, sort->dimensions, rank),
                                      sort->dimensions);
  xg_instruction **rows = XG_NEW_ARRAY(arena, xg_instruction *, count);
  for (int i = 0; i < count; i++)
    rows[i] = xg_build_transpose(computation, sort->operands[i], order);
  if (is_wide)
    sort_by_positions(computation, sort, is_key, rows);
  else
    sort_together(computation, sort, rows);
  xg_list inverse = xg_list_invert_permutation(arena, order);
  for (int i = 0; i < count; i++) rows[i] = xg_build_transpose(computation, rows[i], inverse);
  return xg_build_results(computation, sort->shape, rows);
}

xg_status xg_lower_sorts(xg_module *module, void *context) {
  xg_rewrite_unfused(module, lower_sort, context);
  return XG_OK;
}
