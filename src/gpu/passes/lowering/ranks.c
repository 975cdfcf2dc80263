// Finds the sorts of which only a few ranks are read, the same in every row, and selects those.
// Each reader then takes its own from the short array of all selected ranks.
#include "core/passes/pass.h"
#include "gpu/passes/lowering/radix_selection.h"

// A slice, dynamic slice or gather of one of the sort's results.
typedef struct {
  const xg_instruction *instruction;
  int result;
  int64_t ranks;  // How many it reads.
} reader;

typedef XG_VECTOR(reader) reader_vector;

// Zero if it may read any.
static int64_t count_ranks(const xg_instruction *user, const xg_instruction *sorted,
                           int64_t dimension) {
  for (int i = 1; i < user->operand_count; i++)
    if (user->operands[i] == sorted) return 0;
  if (user->opcode == XG_OPCODE_SLICE || user->opcode == XG_OPCODE_DYNAMIC_SLICE)
    return user->shape->dimensions[dimension];
  if (user->opcode != XG_OPCODE_GATHER) return 0;
  const xg_indexed_attributes *numbers = user->attributes.indexed;
  bool picks_elements = numbers->index_map.count == 1 && numbers->index_map.items[0] == dimension &&
                        numbers->slice_sizes.items[dimension] == 1;
  return picks_elements ? xg_element_count(user->operands[1]->shape) : 0;
}

// A rank that is itself found in the sorted rows would have to come before the selection.
static bool ranks_depend_on(xg_arena *arena, const xg_computation *computation,
                            const xg_instruction *sort, reader_vector readers) {
  bool *depends = XG_NEW_ARRAY(arena, bool, computation->instructions.count);
  XG_EACH(instruction, computation) {
    depends[instruction->id] = instruction == sort;
    for (int i = 0; i < instruction->operand_count; i++)
      depends[instruction->id] |= depends[instruction->operands[i]->id];
  }
  for (int i = 0; i < readers.count; i++)
    for (int j = 1; j < readers.items[i].instruction->operand_count; j++)
      if (depends[readers.items[i].instruction->operands[j]->id]) return true;
  return false;
}

// Returns how many ranks they read together, or zero if any may be read.
static int64_t find_readers(xg_arena *arena, const xg_instruction_vector *users,
                            xg_instruction *sort, reader_vector *out_readers) {
  xg_instruction_vector results =
      xg_is_tuple(sort->shape) ? users[sort->id] : (xg_instruction_vector){&sort, 1, 1};
  int64_t total = 0;
  for (int i = 0; i < results.count; i++) {
    const xg_instruction *result = results.items[i];
    for (int j = 0; j < users[result->id].count; j++) {
      const xg_instruction *user = users[result->id].items[j];
      reader found = {user, xg_result_number(result, sort),
                      count_ranks(user, result, sort->dimensions.items[0])};
      if (found.ranks == 0) return 0;
      XG_PUSH(arena, out_readers, found);
      total += found.ranks;
    }
  }
  return total;
}

static xg_instruction *clamp_start(xg_computation *computation, xg_instruction *start,
                                   int64_t last) {
  last = xg_min(last, xg_highest_integer(xg_type_of(start)));
  start = xg_build_with_integer(computation, XG_OPCODE_MAXIMUM, start, 0);
  start = xg_build_with_integer(computation, XG_OPCODE_MINIMUM, start, last);
  return xg_build_convert(computation, start, XG_S32);
}

static xg_instruction *build_ranks(xg_computation *computation, reader from, int64_t dimension) {
  const xg_instruction *user = from.instruction;
  int64_t length = user->operands[0]->shape->dimensions[dimension];
  xg_list sizes = XG_LIST(from.ranks);
  if (user->opcode == XG_OPCODE_GATHER)
    return xg_build_reshape(computation, clamp_start(computation, user->operands[1], length - 1),
                            sizes);
  xg_instruction *steps = xg_build_iota(computation, XG_S32, sizes, 0);
  if (user->opcode == XG_OPCODE_DYNAMIC_SLICE) {
    xg_instruction *start =
        clamp_start(computation, user->operands[1 + dimension], length - from.ranks);
    return xg_build_binary(computation, XG_OPCODE_ADD, steps,
                           xg_build_fill(computation, start, sizes));
  }
  xg_slice_dimension range = user->attributes.slice[dimension];
  steps = xg_build_with_integer(computation, XG_OPCODE_MULTIPLY, steps, range.stride);
  return xg_build_with_integer(computation, XG_OPCODE_ADD, steps, range.start);
}

// `selected` holds just this reader's ranks, in order.
static xg_instruction *read_selected(xg_computation *computation, reader from, int64_t dimension,
                                     xg_instruction *selected) {
  const xg_instruction *user = from.instruction;
  xg_arena *arena = xg_arena_of(computation);
  if (user->opcode == XG_OPCODE_SLICE) {
    xg_slice_dimension *slice = XG_COPY_ARRAY(arena, user->attributes.slice, user->shape->rank);
    slice[dimension] = (xg_slice_dimension){0, from.ranks, 1};
    return xg_build_slice(computation, selected, slice);
  }
  xg_instruction **operands = XG_COPY_ARRAY(arena, user->operands, user->operand_count);
  operands[0] = selected;  // A dynamic slice's start is now clamped to zero.
  if (user->opcode == XG_OPCODE_GATHER)
    operands[1] =
        xg_build_reshape(computation, xg_build_iota(computation, XG_S32, XG_LIST(from.ranks), 0),
                         xg_sizes_of(operands[1]));
  return xg_append_clone(computation, user, operands);
}

static void select_for_readers(xg_arena *arena, xg_computation *computation,
                               const xg_instruction *sort, xg_key_order order,
                               reader_vector readers) {
  int old_count = computation->instructions.count;
  int64_t dimension = sort->dimensions.items[0];
  xg_instruction **ranks = XG_NEW_ARRAY(arena, xg_instruction *, readers.count);
  for (int i = 0; i < readers.count; i++)
    ranks[i] = build_ranks(computation, readers.items[i], dimension);
  xg_list to_last = xg_list_concatenate(
      arena, xg_list_complement(arena, sort->dimensions, sort->operands[0]->shape->rank),
      sort->dimensions);
  xg_instruction **arrays = XG_NEW_ARRAY(arena, xg_instruction *, sort->operand_count);
  for (int i = 0; i < sort->operand_count; i++)
    arrays[i] = xg_build_transpose(computation, sort->operands[i], to_last);
  arrays = xg_build_selection(computation, sort->operand_count, arrays, order,
                              xg_build_concatenate(computation, readers.count, ranks, 0));
  xg_instruction **replacements = XG_NEW_ARRAY(arena, xg_instruction *, old_count);
  for (int64_t i = 0, first = 0; i < readers.count; first += readers.items[i++].ranks) {
    reader from = readers.items[i];
    xg_instruction *selected = xg_build_transpose(computation, arrays[from.result],
                                                  xg_list_invert_permutation(arena, to_last));
    selected = xg_build_slice_along(computation, selected, dimension, first, first + from.ranks);
    replacements[from.instruction->id] = read_selected(computation, from, dimension, selected);
  }
  xg_apply_replacements(computation, replacements, old_count);
  xg_sort_instructions(computation);
  xg_remove_dead_instructions(computation);
}

// Replaces the first sort that it can.
static bool select_once(xg_arena *arena, xg_computation *computation, const xg_target *target) {
  const xg_instruction_vector *users = NULL;
  for (int i = 0; i < computation->instructions.count; i++) {
    xg_instruction *sort = computation->instructions.items[i];
    if (sort->opcode != XG_OPCODE_SORT || !xg_selection_pays(target, sort, 1)) continue;
    xg_simplify_comparator(sort->called[0]);
    if (!users) users = xg_find_users(arena, computation);
    reader_vector readers = {0};
    int64_t ranks = find_readers(arena, users, sort, &readers);
    xg_key_order order;
    if (ranks == 0 || !xg_selection_pays(target, sort, ranks) ||
        !xg_has_radix_order(sort, &order) || ranks_depend_on(arena, computation, sort, readers))
      continue;
    select_for_readers(arena, computation, sort, order, readers);
    return true;
  }
  return false;
}

static xg_instruction *select_top_k(xg_computation *computation, xg_instruction *top,
                                    void *target) {
  return top->opcode == XG_OPCODE_TOPK ? xg_select_top_k(computation, top, target) : NULL;
}

xg_status xg_select_ranks(xg_module *module, void *target) {
  xg_arena scratch = {0}, trial = {0};
  bool changed = xg_rewrite_control_computations(module, select_top_k, target);
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++)
    for (; select_once(&trial, computations.items[i], target); changed = true)
      xg_arena_reset(&trial);
  xg_arena_release(&trial);
  xg_arena_release(&scratch);
  return changed ? xg_simplify(module, NULL) : XG_OK;
}
