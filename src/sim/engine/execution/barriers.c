// Barriers of a warp and of a block. A warp arrives at a block's barrier as a whole, once its live
// lanes have met. Threads that have exited are not waited for.
#include "sim/engine/checks/ordering.h"
#include "sim/engine/checks/shadow.h"

void xg_sim_warp_barrier(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const uint32_t *members = xg_sim_row(warp, instruction->operands[0]);
  uint32_t position = (uint32_t)(instruction - warp->machine->program->instructions);
  // Only the lanes at this very instruction hold its member mask.
  uint32_t here = mask & xg_sim_lanes_equal(warp->positions, position + 1) & ~warp->waiting;
  while (here) {
    uint32_t lanes = members[xg_sim_first_lane(here)] & mask;
    xg_sim_order_lanes(warp, lanes);
    here &= ~lanes;
  }
}

static uint32_t reduction_result(const xg_sim_barrier *barrier, xg_sim_mode mode) {
  if (mode == XG_SIM_AND) return barrier->votes == barrier->voters;
  return mode == XG_SIM_OR ? barrier->votes != 0 : barrier->votes;
}

static void open_if_complete(xg_sim_block *block, xg_sim_barrier *barrier) {
  if (!barrier->arrived) return;
  bool has_everyone = !(block->live & ~barrier->arrived);
  if (barrier->expected ? xg_sim_count_lanes(barrier->arrived) < barrier->expected : !has_everyone)
    return;
  bool is_whole = !(block->live & ~barrier->waiting);
  if (is_whole) {
    xg_sim_order_block(block, barrier->gathering.known);
    // Neither other blocks nor asynchronous work are ordered by this barrier alone.
    if (!block->visits && !block->asynchronous) xg_sim_forget_shared(block, false);
  }
  XG_SIM_EACH_LANE(index, barrier->waiting) {
    xg_sim_warp *warp = &block->warps[index];
    const xg_sim_instruction *instruction = warp->instruction;
    if (!is_whole) xg_sim_order_departure(warp, barrier->gathering);
    if (instruction->form.mode)
      xg_sim_set_all(warp, instruction->operands[3], warp->live,
                     reduction_result(barrier, instruction->form.mode));
  }
  block->blocked &= ~barrier->waiting;
  *barrier = (xg_sim_barrier){0};
}

static xg_sim_barrier *join_barrier(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                                    uint32_t lane) {
  uint32_t number = xg_sim_row(warp, instruction->operands[1])[lane];
  uint32_t threads = xg_sim_row(warp, instruction->operands[2])[lane];
  if (number >= XG_SIM_BARRIERS || threads % XG_SIM_LANES != 0)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "barrier %u for %u threads: barriers are 0 to 15, for whole warps", number,
                 threads);
  xg_sim_barrier *barrier = &warp->block->barriers[number];
  if (!barrier->arrived)
    *barrier = (xg_sim_barrier){.expected = threads / XG_SIM_LANES, .instruction = instruction};
  bool must_be_same = threads == 0 && instruction->form.flags & XG_SIM_ALIGNED;
  if (barrier->expected != threads / XG_SIM_LANES || barrier->arrived >> warp->index & 1 ||
      (must_be_same && barrier->instruction != instruction))
    xg_sim_raise(warp, lane, XG_SIM_FAULT_DEADLOCK,
                 "divergent barrier: it never reaches the barrier on line %d as other threads did",
                 barrier->instruction->line);
  return barrier;
}

void xg_sim_block_barrier(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_barrier *barrier =
      join_barrier(warp, instruction, xg_sim_first_lane(mask & ~warp->waiting));
  uint32_t self = 1U << warp->index;
  barrier->arrived |= self;
  if (barrier->expected) xg_sim_order_arrival(warp, &barrier->gathering);
  if (instruction->form.mode) {
    barrier->voters += xg_sim_count_lanes(mask);
    barrier->votes += xg_sim_count_lanes(xg_sim_lanes_where(warp, instruction->operands[4]) & mask);
  }
  if (!(instruction->form.flags & XG_SIM_ARRIVE)) {
    barrier->waiting |= self;
    warp->block->blocked |= self;
  }
  open_if_complete(warp->block, barrier);
}

void xg_sim_retire_from_barriers(xg_sim_block *block) {
  for (int number = 0; number < XG_SIM_BARRIERS; number++)
    open_if_complete(block, &block->barriers[number]);
}
