// Simplifies loops and conditionals. Constants sink on the way in through nested computations, and
// invariant work rises on the way back out, so each computation is visited once.
#include "core/passes/control/control.h"

#include "core/passes/pipeline.h"
#include "core/passes/simplify/rules.h"

static void simplify_within(xg_computation *computation);

// For each loop and conditional, by id, which results are read. NULL if there are none.
static bool **find_used_results(const xg_computation *computation) {
  xg_arena *arena = xg_arena_of(computation);
  bool **is_used = NULL;
  XG_EACH(instruction, computation) {
    if (xg_is_control_flow(instruction)) {
      if (!is_used) is_used = XG_NEW_ARRAY(arena, bool *, computation->instructions.count);
      is_used[instruction->id] = XG_NEW_ARRAY(arena, bool, instruction->shape->tuple_count);
    } else if (is_used && instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT) {
      bool *results = is_used[instruction->operands[0]->id];
      if (results) results[instruction->attributes.number] = true;
    }
  }
  return is_used;
}

// Prunes the state, and keeps `places`, where each of the first results now is, up to date.
static void prune(xg_loop *loop, const bool *is_used, int *places, int result_count) {
  bool *is_used_now = XG_NEW_ARRAY(xg_arena_of(loop->outer), bool, loop->initial.count);
  for (int i = 0; i < result_count; i++)
    if (places[i] >= 0) is_used_now[places[i]] = is_used[i];
  const int *new_index = xg_prune_loop_state(loop, is_used_now);
  for (int i = 0; i < result_count; i++)
    if (places[i] >= 0) places[i] = new_index[places[i]];
  xg_canonicalize_computation(loop->condition);
  xg_canonicalize_computation(loop->body);
}

static xg_instruction *build_loop(const xg_loop *loop, const xg_instruction *original,
                                  int64_t trip_count) {
  xg_instruction *state = xg_build_tuple(loop->outer, loop->initial.count, loop->initial.items);
  if (trip_count == 0) return state;
  if (trip_count == 1) return xg_append_body(loop->outer, loop->body, &state);
  xg_instruction *rebuilt =
      xg_build_while(loop->outer, state, loop->condition, loop->body, trip_count);
  rebuilt->name = original->name;
  return rebuilt;
}

static xg_instruction *simplify_loop(xg_computation *outer, const xg_instruction *original,
                                     const bool *is_used) {
  xg_arena *arena = xg_arena_of(outer);
  int count = original->shape->tuple_count;
  xg_instruction **results = XG_COPY_ARRAY(arena, original->operands[0]->operands, count);
  xg_loop loop = {outer, original->called[0], original->called[1], {results, count, count}};
  int *places = XG_NEW_ARRAY(arena, int, count);
  for (int i = 0; i < count; i++) places[i] = i;

  prune(&loop, is_used, places, count);
  simplify_within(loop.condition);
  simplify_within(loop.body);
  int64_t trip_count = xg_derive_trip_count(&loop);
  if (trip_count < 0) trip_count = original->attributes.number;
  if (trip_count != 0 && trip_count != 1) xg_hoist_invariants(&loop);
  prune(&loop, is_used, places, count);

  xg_instruction *state = build_loop(&loop, original, trip_count);
  for (int i = 0; i < count; i++)
    if (places[i] >= 0) results[i] = xg_build_get_tuple_element(outer, state, places[i]);
  return xg_build_tuple(outer, count, results);
}

// Cuts a branch down to the results that are used and the inputs that those need, and returns its
// new operand.
static xg_instruction *simplify_branch(xg_computation *outer, xg_computation *branch,
                                       const xg_instruction *operand, const bool *is_used) {
  xg_arena *arena = xg_arena_of(outer);
  xg_instruction_vector results = {0}, passed = {0};
  for (int i = 0; i < branch->root->operand_count; i++)
    if (is_used[i]) XG_PUSH(arena, &results, branch->root->operands[i]);
  branch->root = xg_build_tuple(branch, results.count, results.items);
  xg_remove_dead_instructions(branch);
  bool *is_read = XG_NEW_ARRAY(arena, bool, operand->operand_count);
  XG_EACH(instruction, branch) {
    if (xg_element_read(instruction) >= 0) is_read[xg_element_read(instruction)] = true;
  }
  xg_binding *bindings = XG_NEW_ARRAY(arena, xg_binding, operand->operand_count);
  for (int i = 0; i < operand->operand_count; i++)
    if (is_read[i]) bindings[i] = xg_bind_input(arena, operand->operands[i], &passed);
  xg_rebind_parameter(branch, bindings, passed);
  xg_canonicalize_computation(branch);
  simplify_within(branch);
  return xg_build_tuple(outer, passed.count, passed.items);
}

// The branch that is always taken, or -1. An index out of range means the last.
static int known_branch(const xg_instruction *conditional) {
  int64_t selector = 0;
  int last = conditional->called_count - 1;
  if (!xg_match_integer(conditional->operands[0], &selector)) return last == 0 ? 0 : -1;
  if (xg_type_of(conditional->operands[0]) == XG_PRED) return selector ? 0 : 1;
  return selector >= 0 && selector < last ? (int)selector : last;
}

static xg_instruction *simplify_conditional(xg_computation *outer, xg_instruction *original,
                                            const bool *is_used) {
  xg_instruction **operands = original->operands, *chosen = NULL;
  int known = known_branch(original), count = original->shape->tuple_count;
  for (int i = 0; i < original->called_count; i++)
    if (known < 0 || known == i)
      operands[1 + i] = simplify_branch(outer, original->called[i], operands[1 + i], is_used);
  if (known >= 0) {
    chosen = xg_append_body(outer, original->called[known], &operands[1 + known]);
  } else {
    chosen = xg_append_clone(outer, original, operands);
    chosen->shape = original->called[0]->root->shape;
    chosen->sharding = NULL;
  }
  xg_instruction **results = XG_NEW_ARRAY(xg_arena_of(outer), xg_instruction *, count);
  for (int i = 0, next = 0; i < count; i++)
    results[i] = is_used[i] ? xg_build_get_tuple_element(outer, chosen, next++)
                            : xg_build_zeros(outer, original->shape->tuple[i]);
  return xg_build_tuple(outer, count, results);
}

static xg_instruction *simplify_instruction(xg_computation *computation,
                                            xg_instruction *instruction, void *state) {
  const bool *is_used = ((bool **)state)[instruction->id];
  switch (instruction->opcode) {
    case XG_OPCODE_WHILE: return simplify_loop(computation, instruction, is_used);
    case XG_OPCODE_CONDITIONAL: return simplify_conditional(computation, instruction, is_used);
    case XG_OPCODE_GET_TUPLE_ELEMENT: return xg_remove_empty_array(computation, instruction);
    default: return NULL;
  }
}

// Recurses as deep as control flow nests.
static void simplify_within(xg_computation *computation) {
  bool **is_used = find_used_results(computation);
  if (!is_used) return;
  xg_rewrite(computation, simplify_instruction, is_used);
  xg_canonicalize_computation(computation);
}

xg_status xg_simplify_control_flow(xg_module *module, void *context) {
  (void)context;
  simplify_within(module->entry);
  return XG_OK;
}
