#include "sim/engine/execution/clusters.h"

#include <string.h>

#include "sim/engine/checks/ordering.h"

// The last access of a warp to another block's shared memory.
typedef struct xg_sim_remote_access {
  xg_sim_moment moment;
  int line;  // Zero if there was none.
} visit;

static size_t visit_count(const xg_sim_machine *machine) {
  return (size_t)machine->cluster_blocks * machine->warp_count;
}

void xg_sim_forget_visits(xg_sim_machine *machine, xg_sim_block *block) {
  size_t size = visit_count(machine) * sizeof(visit);
  if (!block->visits) block->visits = xg_sim_take(machine, size);
  memset(block->visits, 0, size);
}

void xg_sim_locate_remote(const xg_sim_warp *warp, xg_sim_access *access) {
  const xg_sim_block *block = warp->block;
  uint64_t rank = (access->address >> XG_SIM_RANK_SHIFT) - 1;
  if (rank >= warp->machine->cluster_blocks)
    xg_sim_raise(warp, access->lane, XG_SIM_FAULT_OUT_OF_BOUNDS,
                 "out of bounds: shared address 0x%x is in no block of a cluster of %u",
                 (uint32_t)access->address, warp->machine->cluster_blocks);
  xg_sim_block *owner = access->owner = block->cluster->blocks[rank];
  access->address %= 1U << XG_SIM_RANK_SHIFT;
  if (!owner->live)
    xg_sim_raise(warp, access->lane, XG_SIM_FAULT_USE_AFTER_FREE,
                 "it uses the shared memory of the block of rank %u, which has exited",
                 owner->rank);
  if (owner == block || access->is_untimed) return;
  xg_sim_moment now = {xg_sim_short_serial(block), xg_sim_thread(warp, access->lane), block->time,
                       XG_SIM_ONE_THREAD};
  owner->visits[block->rank * warp->machine->warp_count + warp->index] =
      (visit){now, warp->instruction->line};
}

static void check_visits(const xg_sim_warp *last) {
  const xg_sim_machine *machine = last->machine;
  for (size_t index = 0; machine->checks_races && index < visit_count(machine); index++) {
    visit it = last->block->visits[index];
    if (it.line && !xg_sim_tells_of(last->block->known_at_exit, XG_SIM_ACCESSES, it.moment))
      xg_sim_raise(last, 0, XG_SIM_FAULT_USE_AFTER_FREE,
                   "its block may have exited before %s uses its shared memory on line %d: nothing "
                   "orders the two",
                   xg_sim_name_thread(machine, it.moment.block, it.moment.thread).text, it.line);
  }
}

void xg_sim_map_shared(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  XG_SIM_EACH_LANE(lane, mask) {
    uint64_t address = xg_sim_get(warp, instruction->operands[1], lane);
    uint32_t rank = (uint32_t)xg_sim_get(warp, instruction->operands[2], lane);
    // A rank beyond the cluster is a fault only if the address is used.
    uint32_t mapped = xg_sim_address_in((uint32_t)xg_min(rank, UINT8_MAX - 1), (uint32_t)address);
    xg_sim_set(warp, instruction->operands[0], lane, address >> 32 << 32 | mapped);
  }
}

void xg_sim_rank_of_shared(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                           uint32_t mask) {
  XG_SIM_EACH_LANE(lane, mask) {
    uint32_t mark = (uint32_t)xg_sim_get(warp, instruction->operands[1], lane) >> XG_SIM_RANK_SHIFT;
    xg_sim_set(warp, instruction->operands[0], lane, mark ? mark - 1 : warp->block->rank);
  }
}

static void depart(xg_sim_warp *warp) {
  xg_sim_acquire(warp, warp->live, 0, warp->block->cluster->released);
  warp->block->cluster_expecting &= ~(1U << warp->index);
}

static void open_if_complete(xg_sim_machine *machine, xg_sim_cluster *cluster) {
  uint32_t arrived = 0;
  for (uint32_t rank = 0; rank < machine->cluster_blocks; rank++) {
    const xg_sim_block *block = cluster->blocks[rank];
    if (block->live & ~block->cluster_arrived) return;
    arrived |= block->cluster_arrived;
  }
  if (!arrived) return;
  cluster->released = cluster->gathered;
  for (uint32_t rank = 0; rank < machine->cluster_blocks; rank++) {
    xg_sim_block *block = cluster->blocks[rank];
    XG_SIM_EACH_LANE(index, block->cluster_waiting) depart(&block->warps[index]);
    block->blocked &= ~block->cluster_waiting;
    block->cluster_arrived = block->cluster_waiting = 0;
  }
  machine->progress++;
}

void xg_sim_cluster_arrive(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                           uint32_t mask) {
  xg_sim_block *block = warp->block;
  uint32_t self = 1U << warp->index;
  if (block->cluster_expecting & self)
    xg_sim_raise(warp, xg_sim_first_lane(mask), XG_SIM_FAULT_DEADLOCK,
                 "deadlock: it arrives at the cluster's barrier twice, with no wait between");
  block->cluster_arrived |= self;
  block->cluster_expecting |= self;
  block->cluster->gathered = xg_sim_join(warp->machine, block->cluster->gathered,
                                         xg_sim_release(warp, mask, instruction->form.flags));
  open_if_complete(warp->machine, block->cluster);
}

void xg_sim_cluster_wait(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  (void)instruction;
  xg_sim_block *block = warp->block;
  uint32_t self = 1U << warp->index;
  if (!(block->cluster_expecting & self))
    xg_sim_raise(warp, xg_sim_first_lane(mask), XG_SIM_FAULT_DEADLOCK,
                 "deadlock: it waits at the cluster's barrier without having arrived");
  if (block->cluster_arrived & self) {
    block->cluster_waiting |= self;
    block->blocked |= self;
  } else {
    depart(warp);
  }
}

void xg_sim_retire_from_cluster(xg_sim_warp *warp) {
  xg_sim_machine *machine = warp->machine;
  xg_sim_block *block = warp->block;
  xg_sim_knowledge known = xg_sim_release(warp, warp->launched, 0);
  block->known_at_exit = xg_sim_join(machine, block->known_at_exit, known);
  if (!(block->cluster_arrived >> warp->index & 1))
    block->cluster->gathered = xg_sim_join(machine, block->cluster->gathered, known);
  open_if_complete(machine, block->cluster);
  if (block->visits && !block->live) check_visits(warp);
}
