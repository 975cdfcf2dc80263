// Two facts spread over the registers, whatever the flow of control: "comes from a global load"
// forwards, and "leads to a global address" backwards. Neither is followed through shared memory.
#include "sim/clock/indirection.h"

#include "sim/clock/lowering.h"

enum { IS_LOADED = 1, IS_ADDRESS = 2 };

static uint8_t *facts_of(uint8_t *facts, xg_sim_operand operand) {
  return xg_sim_is_register(operand) ? &facts[operand / XG_SIM_ROW_BYTES] : NULL;
}

static bool has(uint8_t *facts, xg_sim_operand operand, int fact) {
  return xg_sim_is_register(operand) && *facts_of(facts, operand) & fact;
}

// Returns whether the fact is new.
static bool add(uint8_t *facts, xg_sim_operand operand, int fact) {
  if (!xg_sim_is_register(operand) || has(facts, operand, fact)) return false;
  *facts_of(facts, operand) |= (uint8_t)fact;
  return true;
}

static bool is_global_access(const xg_sim_instruction *instruction) {
  int action = instruction->action;
  return action == XG_SIM_ASYNC_COPY ||
         ((action == XG_SIM_LOAD || action == XG_SIM_STORE || action == XG_SIM_ATOMIC) &&
          instruction->form.space <= XG_SIM_GLOBAL);
}

static bool is_global_load(const xg_sim_instruction *instruction) {
  return instruction->action == XG_SIM_LOAD && is_global_access(instruction);
}

static bool spread(uint8_t *facts, const xg_sim_instruction *instruction) {
  const xg_sim_operand *operands = instruction->operands;
  bool has_changed = is_global_access(instruction) && add(facts, operands[0], IS_ADDRESS);
  for (int i = 1; is_global_load(instruction) && i <= instruction->form.count; i++)
    has_changed |= add(facts, operands[i], IS_LOADED);
  for (int i = 1; instruction->action == XG_SIM_COMPUTE && i < instruction->operand_count; i++) {
    if (has(facts, operands[i], IS_LOADED)) has_changed |= add(facts, operands[0], IS_LOADED);
    if (has(facts, operands[0], IS_ADDRESS)) has_changed |= add(facts, operands[i], IS_ADDRESS);
  }
  return has_changed;
}

const uint8_t *xg_sim_find_indirections(xg_arena *arena, const xg_sim_program *program) {
  const xg_sim_instruction *instructions = program->instructions;
  int count = program->instruction_count;
  uint8_t *facts = XG_NEW_ARRAY(arena, uint8_t, program->register_bytes / XG_SIM_ROW_BYTES);
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (int i = 0; i < count; i++) has_changed |= spread(facts, &instructions[i]);
    for (int i = count - 1; i >= 0; i--) has_changed |= spread(facts, &instructions[i]);
  }
  uint8_t *roles = XG_NEW_ARRAY(arena, uint8_t, count);
  for (int i = 0; i < count; i++) {
    const xg_sim_instruction *access = &instructions[i];
    if (is_global_access(access) && has(facts, access->operands[0], IS_LOADED))
      roles[i] |= XG_SIM_USES_INDEX;
    for (int j = 1; is_global_load(access) && j <= access->form.count; j++)
      if (has(facts, access->operands[j], IS_ADDRESS)) roles[i] |= XG_SIM_LOADS_INDEX;
  }
  return roles;
}
