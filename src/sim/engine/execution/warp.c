// Runs one warp. Each lane has its own position, as on every GPU since Volta. The lanes at the
// position of lowest rank run together until they pass other lanes, so lanes that diverge meet
// again at the first instruction that their paths share.
#include <inttypes.h>

#include "sim/engine/asynchronous/asynchronous.h"
#include "sim/engine/checks/dependent_launch.h"
#include "sim/engine/execution/clusters.h"
#include "sim/engine/execution/observer.h"

// Lanes that are at one position.
typedef struct {
  uint32_t lanes, position;
  int32_t rank_limit;  // Where the next other lanes are.
} lane_group;

static void trap(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  (void)instruction;
  xg_sim_raise(warp, xg_sim_first_lane(mask), XG_SIM_FAULT_TRAP, "it executed a trap");
}

void xg_sim_set_conditional(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            uint32_t mask) {
  const xg_sim_launch *launch = warp->machine->launch;
  XG_SIM_EACH_LANE(lane, mask) {
    uint64_t handle = xg_sim_get(warp, instruction->operands[0], lane);
    uint32_t value = (uint32_t)xg_sim_get(warp, instruction->operands[1], lane);
    if (!launch->set_conditional || !launch->set_conditional(launch->user, handle, value))
      xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                   "cudaGraphSetConditional got 0x%" PRIx64
                   ", which is no handle of a graph that is running this kernel",
                   handle);
  }
}

static xg_sim_handler *const handlers[XG_SIM_ACTION_COUNT] = {
    [XG_SIM_TRAP] = trap,
    [XG_SIM_READ_SPECIAL] = xg_sim_read_special,
    [XG_SIM_ACTIVE_MASK] = xg_sim_active_mask,
    [XG_SIM_LOAD] = xg_sim_load,
    [XG_SIM_STORE] = xg_sim_store,
    [XG_SIM_ATOMIC] = xg_sim_atomic,
    [XG_SIM_FENCE] = xg_sim_fence,
    [XG_SIM_ASYNC_COPY] = xg_sim_async_copy,
    [XG_SIM_ASYNC_COMMIT] = xg_sim_async_commit,
    [XG_SIM_ASYNC_WAIT] = xg_sim_async_wait,
    [XG_SIM_SET_CONDITIONAL] = xg_sim_set_conditional,
    [XG_SIM_AWAIT_GRID] = xg_sim_await_grid,
    [XG_SIM_MAP_SHARED] = xg_sim_map_shared,
    [XG_SIM_RANK_OF_SHARED] = xg_sim_rank_of_shared,
    [XG_SIM_PROXY_FENCE] = xg_sim_proxy_fence,
    [XG_SIM_BULK_LOAD] = xg_sim_bulk_load,
    [XG_SIM_BULK_STORE] = xg_sim_bulk_store,
    [XG_SIM_BULK_FORWARD] = xg_sim_bulk_forward,
    [XG_SIM_BULK_COMMIT] = xg_sim_bulk_commit,
    [XG_SIM_BULK_WAIT] = xg_sim_bulk_wait,
    [XG_SIM_MBARRIER_FENCE] = xg_sim_mbarrier_fence,
    [XG_SIM_MBARRIER_INIT] = xg_sim_mbarrier_init,
    [XG_SIM_MBARRIER_INVALIDATE] = xg_sim_mbarrier_invalidate,
    [XG_SIM_MBARRIER_ARRIVE] = xg_sim_mbarrier_arrive,
    [XG_SIM_MBARRIER_COPIES] = xg_sim_mbarrier_copies,
    [XG_SIM_MBARRIER_WAIT] = xg_sim_mbarrier_wait,
    [XG_SIM_WARP_BARRIER] = xg_sim_warp_barrier,
    [XG_SIM_CLUSTER_ARRIVE] = xg_sim_cluster_arrive,
    [XG_SIM_CLUSTER_WAIT] = xg_sim_cluster_wait,
    [XG_SIM_SET_REGISTERS] = xg_sim_set_registers,
    [XG_SIM_WGMMA] = xg_sim_wgmma,
    [XG_SIM_BARRIER] = xg_sim_block_barrier,
    [XG_SIM_SHUFFLE] = xg_sim_shuffle,
    [XG_SIM_VOTE] = xg_sim_vote,
    [XG_SIM_MATCH] = xg_sim_match,
    [XG_SIM_REDUCE] = xg_sim_reduce,
    [XG_SIM_LOAD_MATRIX] = xg_sim_load_matrix,
    [XG_SIM_STORE_MATRIX] = xg_sim_store_matrix,
    [XG_SIM_MOVE_MATRIX] = xg_sim_move_matrix,
    [XG_SIM_MULTIPLY_MATRIX] = xg_sim_multiply_matrix,
    [XG_SIM_ELECT] = xg_sim_elect,
    [XG_SIM_WGMMA_FENCE] = xg_sim_wgmma_fence,
    [XG_SIM_WGMMA_COMMIT] = xg_sim_wgmma_commit,
    [XG_SIM_WGMMA_WAIT] = xg_sim_wgmma_wait,
};

static const xg_sim_instruction *instruction_of(const xg_sim_warp *warp, uint32_t lane) {
  return &warp->machine->program->instructions[warp->positions[lane]];
}

static void place(xg_sim_warp *warp, uint32_t lanes, uint32_t position) {
  uint32_t row[XG_SIM_LANES];
  for (int lane = 0; lane < XG_SIM_LANES; lane++) row[lane] = position;
  xg_sim_blend_row(warp->positions, row, lanes);
}

static uint32_t lanes_beside(const xg_sim_warp *warp, uint32_t lane) {
  return xg_sim_lanes_equal(warp->positions, warp->positions[lane]) & warp->live;
}

// Of some lanes, one at the lowest rank above `floor`; -1 if there is none.
static int lowest_lane(const xg_sim_warp *warp, uint32_t lanes, int32_t floor) {
  int lowest = -1;
  int32_t lowest_rank = INT32_MAX;
  while (lanes) {
    uint32_t lane = xg_sim_first_lane(lanes);
    int32_t rank = instruction_of(warp, lane)->rank;
    if (rank > floor && rank < lowest_rank) {
      lowest = (int)lane;
      lowest_rank = rank;
    }
    lanes &= ~lanes_beside(warp, lane);
  }
  return lowest;
}

XG_SIM_INLINE lane_group choose_group(xg_sim_warp *warp) {
  uint32_t ready = warp->live & ~warp->waiting, lane = xg_sim_first_lane(warp->live);
  if (!ready) {
    warp->instruction = instruction_of(warp, lane);
    xg_sim_raise(warp, lane, XG_SIM_FAULT_DEADLOCK,
                 "deadlock: it waits for lanes of its warp that never reach this instruction");
  }
  lane_group group = {lanes_beside(warp, lane), warp->positions[lane], INT32_MAX};
  if (group.lanes != warp->live) {
    if (!(ready & ~warp->spinning)) warp->spinning = 0;
    lane = (uint32_t)lowest_lane(warp, ready & ~warp->spinning, -1);
    group = (lane_group){lanes_beside(warp, lane), warp->positions[lane], INT32_MAX};
    int next = lowest_lane(warp, warp->live & ~group.lanes, instruction_of(warp, lane)->rank);
    if (next >= 0) group.rank_limit = instruction_of(warp, (uint32_t)next)->rank;
  }
  warp->waiting &= ~group.lanes;
  warp->spinning &= ~group.lanes;
  return group;
}

// The live lanes that the member masks of `lanes` name.
static uint32_t named_lanes(xg_sim_warp *warp, xg_sim_operand members, uint32_t lanes) {
  const uint32_t *masks = xg_sim_row(warp, members);
  uint32_t named = 0;
  while (lanes) {
    uint32_t mask = masks[xg_sim_first_lane(lanes)];
    uint32_t alike = members & XG_SIM_CONSTANT ? lanes : xg_sim_lanes_equal(masks, mask) & lanes;
    if (alike & ~mask)
      xg_sim_raise(warp, xg_sim_first_lane(alike & ~mask), XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                   "its own lane is not in its member mask 0x%08x", mask);
    named |= mask;
    lanes &= ~alike;
  }
  return named & warp->live;
}

// Barriers that are not .aligned also meet lanes that wait at another instruction of their kind.
static uint32_t lanes_waiting_apart(const xg_sim_warp *warp, const xg_sim_instruction *barrier) {
  uint32_t lanes = 0;
  if (barrier->action > XG_SIM_BARRIER || barrier->form.flags & XG_SIM_ALIGNED ||
      barrier->form.mode)
    return 0;
  XG_SIM_EACH_LANE(lane, warp->waiting) {
    const xg_sim_instruction *other = instruction_of(warp, lane);
    if (other->action == barrier->action && other->form.flags == barrier->form.flags)
      lanes |= 1U << lane;
  }
  return lanes;
}

// Runs an instruction at which lanes meet if all are there, or else leaves `mask` waiting.
static void meet(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t position,
                 uint32_t mask) {
  uint32_t missing = named_lanes(warp, instruction->operands[0], mask) & ~mask;
  if (missing && missing & ~lanes_waiting_apart(warp, instruction)) {
    warp->waiting |= mask;
    place(warp, mask, position);
    return;
  }
  handlers[instruction->action](warp, instruction, mask | missing);
  warp->waiting &= ~missing;
  XG_SIM_EACH_LANE(lane, missing) warp->positions[lane]++;
}

static void branch_by_index(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            uint32_t first_case, uint32_t mask) {
  XG_SIM_EACH_LANE(lane, mask) {
    uint32_t index = xg_sim_row(warp, instruction->operands[0])[lane];
    if (index >= instruction->immediate)
      xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                   "index %u is past the end of the list of branch targets", index);
    warp->positions[lane] = first_case + index;
  }
}

// Where a loop is left, given its branch back. Ranks number a loop's instructions together.
static uint32_t exit_of_loop(const xg_sim_instruction *instructions,
                             const xg_sim_instruction *branch) {
  uint32_t head = (uint32_t)branch->immediate, last = (uint32_t)(branch - instructions);
  for (uint32_t position = head; !branch->guard && position < last; position++) {
    const xg_sim_instruction *fork = &instructions[position];
    if (fork->action != XG_SIM_BRANCH || !fork->guard) continue;
    if (instructions[fork->immediate].rank > branch->rank) return (uint32_t)fork->immediate;
    if (fork[1].rank > branch->rank) return position + 1;
  }
  return branch->guard ? last + 1 : head;
}

// At the end of a trip round a loop: whether it read what the last trip did, with nothing changed.
// In a sample the blocks that would end the wait do not run. If the launch is cooperative or timed,
// the lanes are sent on as if those had arrived.
static bool is_spinning(xg_sim_warp *warp, uint32_t lanes, uint32_t *target) {
  xg_sim_machine *machine = warp->machine;
  uint64_t polls = xg_hash_combine(warp->polls, machine->progress);
  bool is_repeat = polls == warp->previous_polls;
  warp->previous_polls = polls;
  warp->polls = 0;
  if (!is_repeat) return false;
  // A loop whose registers change may yet end by itself. In a sample it may also just count tries.
  uint64_t registers = xg_hash_bytes(warp->banks[0], machine->program->register_bytes);
  bool has_changed = registers != warp->registers_at_spin;
  machine->has_worked |= has_changed && !machine->is_sampled;
  warp->registers_at_spin = registers;
  bool is_timed_in_part = machine->launch->observer &&
                          machine->launch->sampled_blocks < machine->counters.blocks_launched;
  if (!has_changed && machine->is_sampled && warp->polls_global_memory &&
      (machine->launch->attributes.is_cooperative || is_timed_in_part)) {
    uint32_t head = *target;
    *target = exit_of_loop(machine->program->instructions, warp->instruction);
    machine->has_worked |= *target != head;
  }
  warp->spinning |= lanes;
  machine->has_spun = true;
  machine->spinner = warp;
  machine->spinning_lane = xg_sim_first_lane(lanes);
  return true;
}

// `is_whole` if all live lanes take part. The registers of a lane that has exited do not matter.
XG_SIM_INLINE void compute(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask,
                           bool is_whole) {
  const xg_sim_operand *operands = instruction->operands;
  uint32_t *result = xg_sim_row(warp, operands[0]);
  _Alignas(64) uint32_t aside[2 * XG_SIM_LANES];
  instruction->compute(instruction, mask, is_whole ? result : aside, xg_sim_row(warp, operands[1]),
                       xg_sim_row(warp, operands[2]), xg_sim_row(warp, operands[3]),
                       xg_sim_row(warp, operands[4]));
  if (is_whole) return;
  xg_sim_blend_row(result, aside, mask);
  if (operands[0] & XG_SIM_WIDE)
    xg_sim_blend_row(result + XG_SIM_LANES, aside + XG_SIM_LANES, mask);
}

static inline void count(xg_sim_counters *counters, const xg_sim_instruction *instruction,
                         uint64_t lane_count) {
  counters->warp_instructions += instruction->is_counted;
  counters->weighted_warp_instructions += instruction->weight;
  counters->thread_instructions += instruction->is_counted * lane_count;
  counters->arithmetic_operations += instruction->arithmetic * lane_count;
}

static void watch(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_observer *observer = warp->machine->launch->observer;
  if (observer) observer->issue(observer, warp, instruction, mask);
  if (warp->machine->program->has_wgmma && mask) xg_sim_check_registers(warp, instruction, mask);
}

// Runs a group until it splits, stops or reaches other lanes. Returns whether the turn goes on.
XG_SIM_INLINE bool run_group(xg_sim_warp *warp, lane_group group, uint64_t deadline,
                             bool is_watched) {
  xg_sim_machine *machine = warp->machine;
  const xg_sim_instruction *instructions = machine->program->instructions;
  uint32_t lanes = group.lanes, position = group.position, lane_count = xg_sim_count_lanes(lanes);
  bool is_converged = lanes == warp->live;
  while (instructions[position].rank < group.rank_limit) {
    const xg_sim_instruction *instruction = &instructions[position++];
    if (instruction->action == XG_SIM_COMPUTE && !instruction->guard && is_converged &&
        !is_watched) {
      count(&machine->counters, instruction, lane_count);  // The commonest case by far.
      compute(warp, instruction, lanes, true);
      continue;
    }
    uint32_t mask = lanes;
    if (instruction->guard)
      mask &=
          xg_sim_lanes_where(warp, instruction->guard) ^ -(uint32_t)instruction->guard_is_negated;
    count(&machine->counters, instruction, mask == lanes ? lane_count : xg_sim_count_lanes(mask));
    if (is_watched) watch(warp, instruction, mask);
    if (!mask || instruction->action == XG_SIM_NOTHING) continue;
    if (instruction->action == XG_SIM_COMPUTE) {
      compute(warp, instruction, mask, mask == warp->live);
      continue;
    }
    warp->instruction = instruction;
    if (instruction->action == XG_SIM_BRANCH) {
      uint32_t target = (uint32_t)instruction->immediate;
      bool loops = instructions[target].rank <= instruction->rank;
      bool spins = loops && warp->polls && is_spinning(warp, mask, &target);
      bool is_late = loops && !spins && machine->counters.warp_instructions >= deadline;
      machine->has_worked |= is_late;
      if (mask == lanes && (is_converged || !loops) && !spins && !is_late) {
        position = target;
        continue;
      }
      place(warp, lanes, position);
      place(warp, mask, target);
      return !spins && !is_late;
    }
    if (instruction->action > XG_SIM_NOTHING && instruction->action < XG_SIM_MBARRIER_WAIT) {
      handlers[instruction->action](warp, instruction, mask);
      continue;
    }
    if (instruction->action > XG_SIM_BARRIER && is_converged && mask == lanes) {
      meet(warp, instruction, position - 1, mask);  // No lane can be missing.
      continue;
    }
    place(warp, lanes, position);
    if (instruction->action == XG_SIM_BRANCH_INDEXED) {
      branch_by_index(warp, instruction, position, mask);
    } else if (instruction->action == XG_SIM_MBARRIER_WAIT) {
      handlers[instruction->action](warp, instruction, mask);
    } else if (instruction->action == XG_SIM_EXIT) {
      warp->live &= ~mask;
      warp->waiting = 0;  // They may have been waiting for these.
    } else {
      meet(warp, instruction, position - 1, mask);
    }
    return true;
  }
  place(warp, lanes, position);
  return true;
}

XG_SIM_INLINE void run_groups(xg_sim_warp *warp, uint64_t quantum, bool is_watched) {
  uint64_t deadline = warp->machine->counters.warp_instructions + quantum;
  bool goes_on = true;
  while (goes_on && warp->live && !(warp->block->blocked >> warp->index & 1))
    goes_on = run_group(warp, choose_group(warp), deadline, is_watched);
}

// Two copies of the loop, so that ordinary launches pay nothing for the watching.
void xg_sim_run_warp(xg_sim_warp *warp, uint64_t quantum) {
  if (warp->machine->launch->observer || warp->machine->program->has_wgmma)
    run_groups(warp, quantum, true);
  else
    run_groups(warp, quantum, false);
}
