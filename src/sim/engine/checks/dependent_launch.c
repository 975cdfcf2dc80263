#include "sim/engine/checks/dependent_launch.h"

#include <inttypes.h>

#include "sim/engine/checks/ordering.h"

void xg_sim_await_grid(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  (void)instruction;
  xg_sim_machine *machine = warp->machine;
  if (!machine->launch->find_conflict) return;
  uint64_t key = xg_sim_key(XG_SIM_EARLIER_GRID, 0, 0);
  xg_sim_acquire(warp, mask, 0, xg_sim_learn(machine, NULL, key, 1));
}

void xg_sim_check_overlap(const xg_sim_warp *warp, uint32_t lane, uint64_t address, uint32_t length,
                          bool writes) {
  if (xg_sim_time_known_to(warp, lane, xg_sim_key(XG_SIM_EARLIER_GRID, 0, 0))) return;
  const xg_sim_launch *launch = warp->machine->launch;
  const char *other =
      launch->find_conflict(launch->user, (xg_sim_range){address, address + length}, writes);
  if (other)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
                 "data race: before any griddepcontrol.wait it %s address 0x%" PRIx64
                 ", which %.300s may still be %s",
                 writes ? "writes" : "reads", address, other, writes ? "using" : "writing");
}
