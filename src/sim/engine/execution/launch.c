// Runs a launch: starts clusters in a shuffled order and gives their warps turns.
//
// Races are found whatever the order, so clusters that cannot wait for one another run one at a
// time. Otherwise a few are resident, and take short turns in a random order. In a cooperative
// launch all are resident, and each runs until it spins.
#include <fenv.h>
#include <string.h>

#include "sim/engine/asynchronous/asynchronous.h"
#include "sim/engine/checks/shadow.h"
#include "sim/engine/execution/clusters.h"

enum {
  RESIDENT_CLUSTERS = 4,
  LONG_QUANTUM = 50000,  // In warp instructions, as the next two.
  SHORT_QUANTUM = 400,
  CANCELLATION_PERIOD = 1 << 18,
  FRUITLESS_TURNS = 4000,  // Spinning for so many turns, while nothing else happens, is deadlock.
};

// A NaN in every float type, and too large for an index.
static const uint16_t garbage = 0x7ffb;

static void fill_with_garbage(uint8_t *bytes, size_t size) {
  uint16_t *halves = (uint16_t *)bytes;
  for (size_t index = 0; index < (size + 1) / 2; index++) halves[index] = garbage;
}

static uint32_t first_few(uint32_t count) { return count >= 32 ? UINT32_MAX : (1U << count) - 1; }

static void number_threads(xg_sim_machine *machine) {
  const uint32_t *extents = machine->launch->block;
  size_t bytes = (size_t)machine->warp_count * XG_SIM_ROW_BYTES;
  for (int axis = 0; axis < 3; axis++)
    machine->thread_indices[axis] = xg_sim_take_zeros(machine, bytes);
  uint32_t thread = 0;
  for (uint32_t z = 0; z < extents[2]; z++)
    for (uint32_t y = 0; y < extents[1]; y++)
      for (uint32_t x = 0; x < extents[0]; x++, thread++) {
        machine->thread_indices[0][thread] = x;
        machine->thread_indices[1][thread] = y;
        machine->thread_indices[2][thread] = z;
      }
}

static xg_sim_block *create_block(xg_sim_machine *machine, xg_sim_cluster *cluster) {
  xg_sim_block *block = xg_sim_take_zeros(machine, sizeof *block);
  block->cluster = cluster;
  block->warps = xg_sim_take_zeros(machine, machine->warp_count * sizeof(xg_sim_warp));
  size_t pages = XG_SIM_SHARED_END / XG_SIM_PAGE_BYTES;
  block->shared = xg_sim_take(machine, pages * XG_SIM_PAGE_BYTES);
  block->pages = xg_sim_take_zeros(machine, pages * sizeof(xg_sim_page *));
  return block;
}

static void start_block(xg_sim_machine *machine, xg_sim_block *block, uint32_t rank) {
  *block = (xg_sim_block){.serial = machine->counters.blocks_run++,
                          .warps = block->warps,
                          .live = first_few(machine->warp_count),
                          .cluster = block->cluster,
                          .rank = rank,
                          .visits = block->visits,
                          .asynchronous = block->asynchronous,
                          .shared = block->shared,
                          .pages = block->pages,
                          .touched_pages = block->touched_pages};
  xg_sim_block_index(machine, block->serial, block->index);
  xg_sim_forget_shared(block, true);
  fill_with_garbage(block->shared + XG_SIM_DYNAMIC_SHARED_BASE,
                    machine->launch->dynamic_shared_bytes);
  uint32_t first_static = machine->program->variables[XG_SIM_SHARED].begin & ~1U;
  fill_with_garbage(block->shared + first_static, XG_SIM_SHARED_END - first_static);
  XG_SIM_EACH_LANE(index, block->live) {
    xg_sim_warp *warp = &block->warps[index];
    uint32_t lanes = first_few(machine->thread_count - index * XG_SIM_LANES);
    *warp = (xg_sim_warp){.banks[XG_SIM_CONSTANT] = (uint8_t *)machine->program->constants,
                          .machine = machine,
                          .block = block,
                          .index = index,
                          .launched = lanes,
                          .live = lanes,
                          .spare_pair_times = warp->spare_pair_times,
                          .spare_views = warp->spare_views};
  }
  if (machine->cluster_blocks > 1) xg_sim_forget_visits(machine, block);
  if (machine->program->is_asynchronous) xg_sim_start_asynchronous(machine, block);
}

static void start_cluster(xg_sim_machine *machine, xg_sim_cluster *cluster) {
  // With one cluster resident and nothing published, no knowledge outlives it.
  if (!machine->program->communicates && !machine->publications.count &&
      machine->memory->knowledge.used)
    xg_sim_scratch_reset(&machine->memory->knowledge);
  cluster->gathered = cluster->released = NULL;
  for (uint32_t rank = 0; rank < machine->cluster_blocks; rank++) {
    if (!cluster->blocks[rank]) cluster->blocks[rank] = create_block(machine, cluster);
    start_block(machine, cluster->blocks[rank], rank);
  }
}

// A warp holds registers only while it lives, so without barriers all share one set, in cache.
static void give_registers(xg_sim_machine *machine, xg_sim_warp *warp) {
  const xg_sim_program *program = machine->program;
  size_t local_bytes = (size_t)program->variables[XG_SIM_LOCAL].end * XG_SIM_LANES;
  uint8_t *registers = machine->spare_registers;
  if (registers) {
    memcpy(&machine->spare_registers, registers, sizeof(void *));
  } else {
    registers = xg_sim_take(machine, program->register_bytes + local_bytes);
    fill_with_garbage(registers, program->register_bytes + local_bytes);
  }
  warp->banks[0] = registers;
  warp->local = registers + program->register_bytes;
}

static void retire_warp(xg_sim_machine *machine, xg_sim_warp *warp) {
  memcpy(warp->banks[0], &machine->spare_registers, sizeof(void *));
  machine->spare_registers = warp->banks[0];
  xg_sim_block *block = warp->block;
  block->live &= ~(1U << warp->index);
  machine->progress++;
  if (block->blocked) xg_sim_retire_from_barriers(block);
  if (block->visits || block->asynchronous || block->cluster_arrived)
    xg_sim_retire_from_cluster(warp);
  if (block->asynchronous && !block->live) xg_sim_check_nothing_in_flight(warp);
}

// Runs each warp that can run once, upward or downward from a random one.
static void take_turn(xg_sim_machine *machine, xg_sim_block *block) {
  uint64_t bits = xg_random_bits(&machine->random);
  uint32_t count = machine->warp_count, index = (uint32_t)(bits >> 32) % count;
  bool is_short = machine->program->communicates && !machine->launch->attributes.is_cooperative;
  uint64_t quantum = is_short ? 1 + bits / 2 % SHORT_QUANTUM : LONG_QUANTUM;
  for (uint32_t step = 0; step < count; step++) {
    index += bits & 1 ? 1 : count - 1;
    if (index >= count) index -= count;
    if (!((block->live & ~block->blocked) >> index & 1)) continue;
    xg_sim_warp *warp = &block->warps[index];
    if (!warp->banks[0]) give_registers(machine, warp);
    if (block->suspended >> index & 1) xg_sim_resume_mbarrier_wait(warp);
    xg_sim_run_warp(warp, quantum);
    if (!warp->live) retire_warp(machine, warp);
  }
}

_Noreturn static void blame_blocked(const xg_sim_block *block) {
  const xg_sim_warp *warp = &block->warps[xg_sim_first_lane(block->live)];
  XG_SIM_EACH_LANE(index, block->live) {  // Those at a barrier may only be waiting for the culprit.
    if (warp->instruction->action == XG_SIM_BARRIER) warp = &block->warps[index];
  }
  xg_sim_action action = warp->instruction->action;
  xg_sim_raise(warp, xg_sim_first_lane(warp->live), XG_SIM_FAULT_DEADLOCK, "deadlock: it waits %s",
               action == XG_SIM_SET_REGISTERS ? "for registers that no other warp gives up"
               : action == XG_SIM_WGMMA       ? "at a wgmma that its other warps never reach"
                                              : "at a barrier that other threads never reach");
}

// Returns whether the cluster lives on. Waits at mbarriers time out when nothing else can run, or
// all else has long been spinning: the lanes beside them may be the ones that they wait for.
static bool take_cluster_turn(xg_sim_machine *machine, xg_sim_cluster *cluster, bool is_stalled) {
  uint32_t count = machine->cluster_blocks, runnable = 0, suspended = 0;
  uint32_t first = count > 1 ? (uint32_t)xg_random_below(&machine->random, count) : 0;
  for (uint32_t step = 0; step < count; step++) {
    xg_sim_block *block = cluster->blocks[(first + step) % count];
    if (block->live & ~block->blocked) take_turn(machine, block);
  }
  const xg_sim_block *live = NULL;
  for (uint32_t rank = 0; rank < count; rank++) {
    const xg_sim_block *block = cluster->blocks[rank];
    if (block->live) live = block;
    runnable |= block->live & ~block->blocked;
    suspended |= block->suspended;
  }
  if (live && !runnable && !suspended) blame_blocked(live);
  for (uint32_t rank = 0; suspended && (!runnable || is_stalled) && rank < count; rank++)
    cluster->blocks[rank]->blocked &= ~cluster->blocks[rank]->suspended;
  return live;
}

// Called when the resident clusters have done nothing but spin for too long. A sampled one may wait
// for one that is not in the sample. It then counts as far as it got.
static void give_up(const xg_sim_machine *machine) {
  const xg_sim_warp *spinner = machine->spinner;
  if (machine->is_sampled && machine->program->communicates) return;
  if (spinner->instruction->action == XG_SIM_MBARRIER_WAIT) xg_sim_blame_mbarrier_wait(spinner);
  if (machine->launch->attributes.is_cooperative)
    xg_sim_raise(spinner, machine->spinning_lane, XG_SIM_FAULT_DEADLOCK,
                 "deadlock: it spins on memory that no thread changes");
  xg_sim_raise(spinner, machine->spinning_lane, XG_SIM_FAULT_DEADLOCK,
               "deadlock: it spins on memory that no resident thread changes (blocks start in any "
               "order, and only %u are resident)",
               RESIDENT_CLUSTERS * machine->cluster_blocks);
}

static bool is_cancelled(const xg_sim_machine *machine, uint64_t *next_poll) {
  const xg_sim_launch *launch = machine->launch;
  if (machine->counters.warp_instructions < *next_poll) return false;
  *next_poll = machine->counters.warp_instructions + CANCELLATION_PERIOD;
  return launch->is_cancelled && launch->is_cancelled(launch->user);
}

static bool run_clusters(xg_sim_machine *machine) {
  const xg_sim_launch *launch = machine->launch;
  xg_sim_counters *counters = &machine->counters;
  uint64_t total = machine->is_sampled ? launch->sampled_blocks : counters->blocks_launched;
  bool is_cooperative = launch->attributes.is_cooperative;
  int64_t resident =
      machine->program->communicates ? (int64_t)(total / machine->cluster_blocks) : 1;
  if (!is_cooperative) resident = xg_min(resident, RESIDENT_CLUSTERS);
  xg_sim_cluster **clusters = xg_sim_take(machine, (size_t)resident * sizeof(xg_sim_cluster *));
  for (int slot = 0; slot < resident; slot++)
    start_cluster(machine, clusters[slot] = xg_sim_take_zeros(machine, sizeof(xg_sim_cluster)));
  uint64_t next_poll = CANCELLATION_PERIOD;
  int64_t fruitless_turns = 0, patience = FRUITLESS_TURNS + 8 * resident;
  for (int64_t slot = 0; resident > 0;) {
    slot = is_cooperative ? (slot + machine->has_spun) % resident
                          : (int64_t)xg_random_below(&machine->random, resident);
    uint64_t progress_before = machine->progress;
    machine->has_spun = machine->has_worked = false;
    bool lives = take_cluster_turn(machine, clusters[slot], fruitless_turns > patience / 2);
    bool is_fruitful = machine->has_worked || machine->progress != progress_before;
    fruitless_turns = is_fruitful ? 0 : fruitless_turns + machine->has_spun;
    if (fruitless_turns == patience) give_up(machine);
    if (fruitless_turns == patience || !lives) {
      fruitless_turns = 0;
      if (counters->blocks_run < total)
        start_cluster(machine, clusters[slot]);
      else
        clusters[slot] = clusters[--resident];
    }
    if (is_cancelled(machine, &next_poll))
      return xg_sim_fail(machine->fault, XG_SIM_FAULT_CANCELLED, "kernel %.200s was cancelled",
                         launch->kernel->name);
  }
  return true;
}

static void shape_clusters(xg_sim_machine *machine) {
  const xg_sim_launch *launch = machine->launch;
  const uint32_t *asked = launch->attributes.cluster;
  const uint32_t *shape = asked[0] ? asked : launch->kernel->required_cluster;
  machine->cluster_blocks = 1;
  for (int axis = 0; axis < 3; axis++) {
    machine->cluster_shape[axis] = shape[0] ? shape[axis] : 1;
    machine->cluster_blocks *= machine->cluster_shape[axis];
    assert(launch->grid[axis] % machine->cluster_shape[axis] == 0);
  }
  assert(machine->cluster_blocks <= XG_SIM_MOST_CLUSTER_BLOCKS);
}

static bool run_until_fault(xg_sim_machine *machine, xg_sim_footprint *out_footprint) {
  if (setjmp(machine->escape)) return false;
  number_threads(machine);
  if (!run_clusters(machine)) return false;
  if (out_footprint) *out_footprint = xg_sim_collect_footprint(machine);
  return true;
}

bool xg_sim_run(xg_sim_memory *memory, const xg_sim_launch *launch, xg_sim_counters *out_counters,
                xg_sim_footprint *out_footprint, xg_sim_fault *out_fault) {
  if (out_footprint) *out_footprint = (xg_sim_footprint){0};
  uint64_t dynamic_end = (uint64_t)XG_SIM_DYNAMIC_SHARED_BASE + launch->dynamic_shared_bytes;
  if (dynamic_end + 512 > launch->kernel->program->variables[XG_SIM_SHARED].begin)
    return xg_sim_fail(out_fault, XG_SIM_FAULT_OUT_OF_MEMORY,
                       "kernel %.200s: no device has %u bytes of shared memory for a block",
                       launch->kernel->name, launch->dynamic_shared_bytes);
  uint64_t block_count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
  xg_sim_launch effective = *launch;
  xg_sim_machine machine = {.memory = memory,
                            .launch = &effective,
                            .program = launch->kernel->program,
                            .counters.blocks_launched = block_count,
                            .random = {launch->seed},
                            .thread_count = launch->block[0] * launch->block[1] * launch->block[2],
                            .is_sampled = launch->sampled_blocks != 0,
                            .checks_races = true,
                            .fault = out_fault};
  machine.warp_count = (uint32_t)xg_ceil_divide(machine.thread_count, XG_SIM_LANES);
  shape_clusters(&machine);
  effective.sampled_blocks = (uint32_t)xg_min(
      xg_round_up(launch->sampled_blocks, machine.cluster_blocks), (int64_t)block_count);
  xg_sim_scratch_reset(&memory->scratch);
  xg_sim_scratch_reset(&memory->knowledge);
  fenv_t host_environment;  // The caller's thread may flush subnormals, or round otherwise.
  fegetenv(&host_environment);
  fesetenv(FE_DFL_ENV);
  bool succeeded = run_until_fault(&machine, out_footprint);
  fesetenv(&host_environment);
  xg_sim_forget_global(&machine);
  xg_arena_release(&machine.arena);
  if (out_counters) *out_counters = machine.counters;
  return succeeded;
}
