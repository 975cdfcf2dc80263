// The registers of a warp that multiplies: which of them a wgmma is using, and how many it has.
#include "sim/engine/asynchronous/asynchronous.h"

// NULL for a constant, or for the sink.
static xg_sim_register_use *use_of(const xg_sim_warp *warp, xg_sim_operand operand) {
  if (operand == XG_SIM_SINK || operand & XG_SIM_CONSTANT) return NULL;
  return &warp->asynchronous->register_uses[operand / XG_SIM_ROW_BYTES];
}

static bool is_busy(const xg_sim_warp *warp, const xg_sim_register_use *use) {
  return use && use->group > warp->asynchronous->completed_products;
}

_Noreturn static void blame(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask,
                            const char *reason) {
  warp->instruction = instruction;
  xg_sim_raise(warp, xg_sim_first_lane(mask), XG_SIM_FAULT_RACE, "data race: %s", reason);
}

// Only a product of the same shape may add to sums that are in flight.
static void claim(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const xg_sim_asynchronous_warp *state = warp->asynchronous;
  if (!state->fences) blame(warp, instruction, mask, "no wgmma.fence comes before its first wgmma");
  for (int index = XG_SIM_WGMMA_A_REGISTERS; index < instruction->operand_count; index++) {
    xg_sim_register_use *use = use_of(warp, instruction->operands[index]);
    if (!use) continue;
    uint8_t column_tiles = index < XG_SIM_WGMMA_SUMS ? 0 : instruction->form.column_tiles;
    if (is_busy(warp, use) && use->column_tiles != column_tiles)
      blame(warp, instruction, mask,
            "its wgmma takes a register that one of another shape or role still uses");
    if (use->written_in > state->fences)
      blame(warp, instruction, mask,
            "its wgmma takes a register that was written since the last wgmma.fence");
    *use =
        (xg_sim_register_use){.group = state->committed_products + 1, .column_tiles = column_tiles};
  }
}

// ptxas gives both sides of a move one register, so the move passes on what holds of its source.
static void follow_move(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_register_use *result = use_of(warp, instruction->operands[0]);
  const xg_sim_register_use *source = use_of(warp, instruction->operands[1]);
  if (is_busy(warp, result) && !is_busy(warp, source))
    blame(warp, instruction, mask,
          "it writes a register before the wait for the wgmma that uses it");
  if (result) *result = source ? *source : (xg_sim_register_use){0};
}

// A write between a fence and its commit passes, since compilers move arithmetic past the fence and
// ptxas moves the fence after it again.
void xg_sim_check_registers(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            uint32_t mask) {
  if (instruction->action == XG_SIM_WGMMA) {
    claim(warp, instruction, mask);
    return;
  }
  if (instruction->action == XG_SIM_COMPUTE && instruction->operation == XG_SIM_OP_move) {
    follow_move(warp, instruction, mask);
    return;
  }
  const xg_sim_asynchronous_warp *state = warp->asynchronous;
  for (int index = 0; index < instruction->operand_count; index++) {
    const xg_sim_register_use *use = use_of(warp, instruction->operands[index]);
    if (is_busy(warp, use) && use->column_tiles)
      blame(warp, instruction, mask, "it uses sums before the wait for the wgmma that writes them");
  }
  xg_sim_results results = xg_sim_results_of(instruction);
  for (int index = results.first; index < results.first + results.count; index++) {
    xg_sim_register_use *use = use_of(warp, instruction->operands[index]);
    if (is_busy(warp, use))
      blame(warp, instruction, mask,
            "it writes a register before the wait for the wgmma that uses it");
    if (use) use->written_in = state->is_fenced ? 0 : state->fences + 1;
  }
}

static void hand_out_registers(xg_sim_block *block) {
  xg_sim_asynchronous_block *pool = block->asynchronous;
  XG_SIM_EACH_LANE(index, block->live) {
    xg_sim_asynchronous_warp *state = &pool->warps[index];
    uint32_t wanted = state->wanted_registers;
    if (!wanted || wanted > state->registers + pool->free_registers) continue;
    pool->free_registers += state->registers - wanted;
    state->registers = wanted;
    state->wanted_registers = 0;
    block->blocked &= ~(1U << index);
  }
}

// A warp that asks for more waits until others of its block have given up enough.
void xg_sim_set_registers(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_asynchronous_warp *state = warp->asynchronous;
  uint32_t wanted = (uint32_t)instruction->immediate;
  if (!state->registers) return;
  bool grows = instruction->form.mode == XG_SIM_INC;
  if (grows ? wanted < state->registers : wanted > state->registers)
    xg_sim_raise(warp, xg_sim_first_lane(mask), XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "setmaxnreg cannot %s %u registers to %u", grows ? "raise" : "lower",
                 state->registers, wanted);
  if (grows) {
    state->wanted_registers = wanted;
    warp->block->blocked |= 1U << warp->index;
  } else {
    warp->block->asynchronous->free_registers += state->registers - wanted;
    state->registers = wanted;
  }
  hand_out_registers(warp->block);
}
