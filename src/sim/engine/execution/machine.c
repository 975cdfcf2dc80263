// Faults, scratch memory and the order of blocks.
#include "sim/engine/execution/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A seeded permutation of [0, count): permutes the next power of two until it lands in range.
static uint64_t shuffled(uint64_t index, uint64_t count, uint64_t seed) {
  if (count == 1) return 0;
  int bits = 64 - __builtin_clzll(count - 1);
  uint64_t mask = UINT64_MAX >> (64 - bits);
  do {
    xg_random keys = {seed};
    for (int round = 0; round < 3; round++) {
      uint64_t key = xg_random_bits(&keys);
      index = (index * (key >> 31 | 1) + key) & mask;
      index ^= index >> (bits + 1) / 2;
    }
  } while (index >= count);
  return index;
}

// The linear index of the cluster that starts in the given place.
static uint64_t cluster_at(const xg_sim_machine *machine, uint64_t place) {
  const xg_sim_launch *launch = machine->launch;
  uint64_t count = machine->counters.blocks_launched / machine->cluster_blocks;
  if (!machine->is_sampled) return shuffled(place % count, count, launch->seed);
  // One from each stretch of the grid. Even spacing could follow a period of the kernel's.
  uint64_t sampled = launch->sampled_blocks / machine->cluster_blocks;
  xg_random random = {place};
  return (uint64_t)((unsigned __int128)place * count / sampled) +
         xg_random_bits(&random) % (count / sampled);
}

void xg_sim_block_index(const xg_sim_machine *machine, uint64_t serial, uint32_t out_index[3]) {
  const xg_sim_launch *launch = machine->launch;
  uint32_t rank = (uint32_t)(serial % machine->cluster_blocks);
  uint64_t linear = launch->sample ? launch->sample[serial - rank]
                                   : cluster_at(machine, serial / machine->cluster_blocks);
  for (int axis = 0; axis < 3; axis++) {
    uint32_t side = machine->cluster_shape[axis], unit = launch->sample ? 1 : side;
    uint32_t extent = launch->grid[axis] / unit, index = (uint32_t)(linear % extent) * unit;
    out_index[axis] = index - index % side + rank % side;
    linear /= extent;
    rank /= side;
  }
}

xg_sim_thread_name xg_sim_name_thread(const xg_sim_machine *machine, uint64_t block_serial,
                                      uint32_t thread) {
  uint32_t block[3];
  xg_sim_block_index(machine, block_serial, block);
  xg_sim_thread_name name;
  snprintf(name.text, sizeof name.text, "block (%u,%u,%u), thread (%u,%u,%u)", block[0], block[1],
           block[2], machine->thread_indices[0][thread], machine->thread_indices[1][thread],
           machine->thread_indices[2][thread]);
  return name;
}

void xg_sim_raise(const xg_sim_warp *warp, uint32_t lane, xg_sim_fault_kind kind,
                  const char *format, ...) {
  xg_sim_machine *machine = warp->machine;
  char reason[640];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  xg_sim_thread_name name =
      xg_sim_name_thread(machine, warp->block->serial, xg_sim_thread(warp, lane));
  xg_sim_fail(machine->fault, kind, "kernel %.200s, PTX line %d, %s: %s",
              machine->launch->kernel->name, warp->instruction->line, name.text, reason);
  longjmp(machine->escape, 1);
}

void *xg_sim_take_from(xg_sim_machine *machine, xg_sim_scratch *scratch, size_t size) {
  void *bytes = xg_sim_scratch_allocate(scratch, size);
  if (bytes) return bytes;
  xg_sim_fail(machine->fault, XG_SIM_FAULT_OUT_OF_MEMORY,
              "kernel %.200s: the host has too little memory to simulate it",
              machine->launch->kernel->name);
  longjmp(machine->escape, 1);
}

void *xg_sim_take(xg_sim_machine *machine, size_t size) {
  return xg_sim_take_from(machine, &machine->memory->scratch, size);
}

void *xg_sim_take_zeros(xg_sim_machine *machine, size_t size) {
  return memset(xg_sim_take(machine, size), 0, size);
}
