// The start of a block that does asynchronous work.
#include <string.h>

#include "sim/engine/asynchronous/asynchronous.h"

// What ptxas gives each thread of a kernel with setmaxnreg: the most that its directives allow.
// Zero if they set no bound, in which case ptxas drops the instruction.
static uint32_t registers_at_entry(const xg_sim_kernel *kernel) {
  enum { REGISTER_FILE = 65536, MOST_REGISTERS = 256, GRAIN = 8 };
  if (kernel->max_registers) return (uint32_t)xg_round_up(kernel->max_registers, GRAIN);
  const uint32_t *block = kernel->required_block;
  int64_t threads = block[0] ? block[0] * block[1] * block[2] : kernel->max_threads;
  threads = xg_round_up(threads, XG_SIM_LANES) * kernel->min_blocks;
  return threads ? (uint32_t)xg_min(REGISTER_FILE / threads, MOST_REGISTERS) / GRAIN * GRAIN : 0;
}

void xg_sim_start_asynchronous(xg_sim_machine *machine, xg_sim_block *block) {
  const xg_sim_program *program = machine->program;
  if (!block->asynchronous)
    block->asynchronous = xg_sim_take_zeros(machine, sizeof *block->asynchronous);
  else
    memset(&block->asynchronous->in_flight, 0, sizeof(xg_sim_in_flight));
  xg_sim_asynchronous_block *state = block->asynchronous;
  state->mbarriers.count = 0;
  state->multiplying = state->free_registers = 0;
  size_t rows = program->has_wgmma ? program->register_bytes / XG_SIM_ROW_BYTES : 0;
  for (uint32_t index = 0; index < machine->warp_count; index++) {
    xg_sim_register_use *uses = state->warps[index].register_uses;
    if (!uses) uses = xg_sim_take(machine, rows * sizeof *uses);
    state->warps[index] =
        (xg_sim_asynchronous_warp){.register_uses = memset(uses, 0, rows * sizeof *uses),
                                   .registers = registers_at_entry(machine->launch->kernel)};
    block->warps[index].asynchronous = &state->warps[index];
  }
}
