// Decides which of a routine's inputs it may write over.
//
// The entry may write over donated arguments, and a loop body over the state that it changes. A
// branch may write over an operand that it, or another branch, returns or updates in place.
#include "core/ir/builder.h"
#include "core/ir/rewrite.h"
#include "core/passes/control/control.h"
#include "gpu/planning/flow.h"

static xg_instruction *without_bitcasts(xg_instruction *instruction) {
  while (instruction->opcode == XG_OPCODE_BITCAST) instruction = instruction->operands[0];
  return instruction;
}

static xg_instruction *private_tuple(xg_computation *computation, xg_instruction *tuple) {
  if (!xg_is_tuple(tuple->shape)) return tuple;
  int count = tuple->shape->tuple_count;
  xg_instruction **elements = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count);
  for (int i = 0; i < count; i++) elements[i] = xg_build_get_tuple_element(computation, tuple, i);
  return xg_build_tuple(computation, count, elements);
}

void xg_settle_loop_body(xg_planner *planner, xg_computation *body) {
  xg_interface *interface = &xg_routine_of(planner, body)->interface;
  for (int i = 0; i < interface->output_count; i++) {
    interface->stays[i] = xg_element_read(without_bitcasts(xg_output(body, i))) == i;
    interface->donations[i] = interface->stays[i] ? -1 : i;
  }
}

static xg_instruction *settle_loop(xg_planner *planner, xg_computation *caller,
                                   xg_instruction *loop) {
  xg_settle_loop_body(planner, loop->called[1]);
  xg_routine_of(planner, loop->called[0])->interface.stays[0] = true;
  return xg_double_buffer(planner, caller, loop);
}

static xg_instruction *branch_input(const xg_instruction *conditional, int branch, int input) {
  xg_instruction *operand = conditional->operands[1 + branch];
  return without_bitcasts(xg_is_tuple(operand->shape) ? operand->operands[input] : operand);
}

static bool is_never_writable(xg_planner *planner, const xg_computation *caller,
                              const xg_instruction *array) {
  if (array->opcode == XG_OPCODE_CONSTANT || array->opcode == XG_OPCODE_PARTITION_ID) return true;
  xg_computation *entry = planner->module->entry;
  return array->opcode == XG_OPCODE_PARAMETER && caller == entry &&
         xg_routine_of(planner, entry)->interface.donations[array->attributes.number] < 0;
}

// Maps each of the caller's arrays that should become a result to that result's entry in `taken`.
static xg_map pair_operands_with_results(xg_arena *arena, xg_planner *planner,
                                         const xg_computation *caller,
                                         const xg_instruction *conditional, bool *taken) {
  xg_map results = {0};
  for (int branch = 0; branch < conditional->called_count; branch++) {
    const xg_routine *routine = xg_routine_of(planner, conditional->called[branch]);
    const xg_flow *flow = xg_build_flow(arena, planner, routine);
    for (int i = 0; i < flow->exit->operand_count; i++) {
      int input = flow->exit->operands[i].value->first->input;
      if (input < 0 || taken[i]) continue;
      const xg_instruction *array = branch_input(conditional, branch, input);
      void **result = xg_map_slot(arena, &results, &array->id, sizeof(int));
      if (*result || is_never_writable(planner, caller, array)) continue;
      taken[i] = true;
      *result = &taken[i];
    }
  }
  return results;
}

static void settle_conditional(xg_planner *planner, const xg_computation *caller,
                               const xg_instruction *conditional) {
  xg_arena scratch = {0};
  int result_count = xg_result_count(conditional->shape);
  bool *taken = XG_NEW_ARRAY(&scratch, bool, result_count);
  xg_map results = pair_operands_with_results(&scratch, planner, caller, conditional, taken);
  for (int branch = 0; branch < conditional->called_count; branch++) {
    xg_interface *interface = &xg_routine_of(planner, conditional->called[branch])->interface;
    bool *has_input = XG_NEW_ARRAY(&scratch, bool, result_count);
    for (int i = 0; i < interface->input_count; i++) {
      const bool *result =
          xg_map_find(&results, &branch_input(conditional, branch, i)->id, sizeof(int));
      if (!result || has_input[result - taken]) continue;
      interface->donations[i] = (int)(result - taken);
      has_input[result - taken] = true;
    }
  }
  xg_arena_release(&scratch);
}

// Readers of state that a loop leaves alone read what the loop was given.
static xg_instruction *forward_element(xg_planner *planner, const xg_instruction *element) {
  const xg_instruction *tuple = element->operands[0];
  int64_t index = element->attributes.number;
  if (tuple->opcode == XG_OPCODE_TUPLE) return tuple->operands[index];
  if (tuple->opcode != XG_OPCODE_WHILE) return NULL;
  bool stays = xg_routine_of(planner, tuple->called[1])->interface.stays[index];
  return stays ? tuple->operands[0]->operands[index] : NULL;
}

static xg_instruction *settle_callees(xg_computation *caller, xg_instruction *instruction,
                                      void *planner) {
  switch (instruction->opcode) {
    case XG_OPCODE_GET_TUPLE_ELEMENT: return forward_element(planner, instruction);
    case XG_OPCODE_WHILE: return settle_loop(planner, caller, instruction);
    case XG_OPCODE_CONDITIONAL: settle_conditional(planner, caller, instruction); return NULL;
    default: return NULL;
  }
}

static xg_instruction *give_private_tuples(xg_computation *computation, xg_instruction *instruction,
                                           void *unused) {
  (void)unused;
  if (instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT) return NULL;
  for (int i = 0; i < instruction->operand_count; i++)
    instruction->operands[i] = private_tuple(computation, instruction->operands[i]);
  return NULL;
}

void xg_settle_interfaces(xg_planner *planner) {
  const xg_module *module = planner->module;
  xg_interface *entry = &xg_routine_of(planner, module->entry)->interface;
  for (int i = 0; i < module->donations.count; i++)
    entry->donations[module->donations.items[i].argument] = module->donations.items[i].result;

  xg_computation_vector computations = xg_module_control_computations(planner->arena, module);
  for (int i = 0; i < computations.count; i++) {
    xg_computation *computation = computations.items[i];
    computation->root = private_tuple(computation, computation->root);
    xg_rewrite(computation, give_private_tuples, NULL);
    xg_rewrite(computation, settle_callees, planner);
  }
}
