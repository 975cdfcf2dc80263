// The state of a running launch: a few resident clusters, of blocks, of warps, of 32 lanes.
// All of it lives in the launch's scratch memory, so a fault may leave from any depth.
#ifndef XG_SIM_ENGINE_EXECUTION_MACHINE_H
#define XG_SIM_ENGINE_EXECUTION_MACHINE_H

#include <setjmp.h>

#include "core/base/map.h"
#include "core/base/random.h"
#include "sim/engine/allocation.h"
#include "sim/engine/program.h"

enum { XG_SIM_BARRIERS = 16, XG_SIM_MOST_THREADS = 1024 };

typedef struct xg_sim_machine xg_sim_machine;
typedef struct xg_sim_block xg_sim_block;
typedef struct xg_sim_cluster xg_sim_cluster;
typedef struct xg_sim_page xg_sim_page;
typedef const struct xg_sim_facts *xg_sim_knowledge;

// A cp.async that some lanes have not waited for. Lane i writes at origin + i * size.
typedef struct xg_sim_pending_copy {
  struct xg_sim_pending_copy *next;
  uint32_t origin, size, lanes, group;
} xg_sim_pending_copy;

typedef struct {
  uint8_t *banks[2];  // Registers and constants, indexed by an operand's XG_SIM_CONSTANT bit.
  uint8_t *local;     // Lane after lane.
  xg_sim_machine *machine;
  xg_sim_block *block;
  const xg_sim_instruction *instruction;  // The one that is running, or waiting at a barrier.
  uint32_t index;

  // Sets of lanes.
  uint32_t launched, live;
  uint32_t waiting;   // For other lanes, at an instruction where they must meet.
  uint32_t spinning;  // On memory; they run again when no other lane can.
  uint32_t positions[XG_SIM_LANES];

  uint64_t polls,
      previous_polls;          // Hashes of the strong reads in this trip of a loop and the last.
  uint64_t registers_at_spin;  // A hash too.
  bool polls_global_memory;    // With the last of those reads.

  // Synchronization within the warp, in the block's time (checks/ordering.h).
  uint32_t meeting_time;                       // All lanes met.
  uint32_t (*pair_times)[XG_SIM_LANES];        // Some lanes met. NULL until then.
  struct xg_sim_view *views;                   // One for each lane. NULL until one is needed.
  uint32_t (*spare_pair_times)[XG_SIM_LANES];  // Storage for those two, kept from earlier blocks.
  struct xg_sim_view *spare_views;

  xg_sim_pending_copy *pending_copies;
  uint32_t committed_groups[XG_SIM_LANES];
  struct xg_sim_asynchronous_warp *asynchronous;  // NULL unless the program is.
} xg_sim_warp;

// What threads bring to a barrier: what they know, have fenced, and have read relaxed.
typedef struct {
  xg_sim_knowledge known, carried, observed;
} xg_sim_gathering;

typedef struct {
  uint32_t arrived, waiting;  // Sets of warps.
  uint32_t expected;          // In warps; zero means all that have not exited.
  uint32_t voters, votes;
  const xg_sim_instruction *instruction;  // Of the first to arrive.
  xg_sim_gathering gathering;
} xg_sim_barrier;

struct xg_sim_block {
  uint64_t serial;  // Its place in the order in which blocks start.
  uint32_t index[3];
  xg_sim_warp *warps;
  uint32_t live, blocked;  // Sets of warps, as are the next four.
  uint32_t suspended;      // They have waited at an mbarrier, and have yet to look at it again.
  // At the cluster's barrier: they have arrived in this phase; have arrived and not yet got past a
  // wait; are blocked at a wait.
  uint32_t cluster_arrived, cluster_expecting, cluster_waiting;
  xg_sim_barrier barriers[XG_SIM_BARRIERS];
  xg_sim_cluster *cluster;
  uint32_t rank;                        // In its cluster.
  struct xg_sim_remote_access *visits;  // From each warp of the cluster. NULL if that is one block.
  xg_sim_knowledge known_at_exit;       // To any of the warps that have exited.
  struct xg_sim_asynchronous_block *asynchronous;  // NULL unless the program is.

  uint8_t *shared;  // Indexed by shared address, as `pages` is.
  xg_sim_page **pages;
  xg_sim_page *touched_pages;

  uint32_t time, barrier_time;
  xg_sim_knowledge knowledge;  // What all its threads know.
  xg_sim_knowledge carried,
      observed;  // What they had fenced, and read relaxed, by the last barrier.
};

// Without a cluster launch, each block is a cluster of its own.
struct xg_sim_cluster {
  xg_sim_block *blocks[XG_SIM_MOST_CLUSTER_BLOCKS];
  xg_sim_knowledge gathered, released;  // By its barrier, in this phase and in the last.
};

struct xg_sim_machine {
  xg_sim_memory *memory;
  const xg_sim_launch *launch;
  const xg_sim_program *program;
  xg_sim_counters counters;
  xg_random random;
  uint32_t thread_count, warp_count;
  uint32_t cluster_shape[3], cluster_blocks;
  uint32_t *thread_indices[3];  // %tid of each thread, padded to whole warps.

  bool is_sampled;
  bool checks_races;
  xg_sim_page *touched_pages;  // Of global memory.
  xg_arena arena;              // For the maps, and nothing else.
  xg_map publications;
  xg_map used_bytes;  // When sampling, of each stretch of global memory by each block.

  uint64_t progress;  // Counts the events that could end a spin.
  bool has_spun, has_worked;
  xg_sim_warp *spinner;  // The latest warp to spin, and one of its lanes that did.
  uint32_t spinning_lane;

  void *spare_registers;  // A list, linked through the first word of each.
  xg_sim_pending_copy *spare_copies;
  uint8_t *staging;  // As large as shared memory, for what a bulk copy moves.
  xg_sim_fault *fault;
  jmp_buf escape;
};

// Ends the launch with a fault of one thread, at the warp's instruction.
_Noreturn void xg_sim_raise(const xg_sim_warp *warp, uint32_t lane, xg_sim_fault_kind kind,
                            const char *format, ...) XG_PRINTF(4, 5);
// Scratch memory, not zeroed. Ends the launch if there is none.
void *xg_sim_take(xg_sim_machine *machine, size_t size) __attribute__((returns_nonnull));
void *xg_sim_take_zeros(xg_sim_machine *machine, size_t size) __attribute__((returns_nonnull));
void *xg_sim_take_from(xg_sim_machine *machine, xg_sim_scratch *scratch, size_t size)
    __attribute__((returns_nonnull));

// The coordinates of the block that starts in the given place.
void xg_sim_block_index(const xg_sim_machine *machine, uint64_t serial, uint32_t out_index[3]);

typedef struct {
  char text[96];
} xg_sim_thread_name;
xg_sim_thread_name xg_sim_name_thread(const xg_sim_machine *machine, uint64_t block_serial,
                                      uint32_t thread);

// Runs a warp until it exits, blocks at a barrier, spins or has used up `quantum` instructions.
void xg_sim_run_warp(xg_sim_warp *warp, uint64_t quantum);

// What an instruction does for the lanes of `mask`, which is not empty. See xg_sim_action.
typedef void xg_sim_handler(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            uint32_t mask);
xg_sim_handler xg_sim_read_special, xg_sim_active_mask, xg_sim_set_conditional;
xg_sim_handler xg_sim_load, xg_sim_store, xg_sim_atomic, xg_sim_fence;
xg_sim_handler xg_sim_async_copy, xg_sim_async_commit, xg_sim_async_wait;
xg_sim_handler xg_sim_warp_barrier, xg_sim_block_barrier;
xg_sim_handler xg_sim_shuffle, xg_sim_vote, xg_sim_match, xg_sim_reduce, xg_sim_elect;
xg_sim_handler xg_sim_load_matrix, xg_sim_store_matrix, xg_sim_move_matrix, xg_sim_multiply_matrix;

// For instructions that need all 32 lanes.
void xg_sim_require_whole_warp(const xg_sim_warp *warp, uint32_t mask);
// Ends all the cp.async copies of some lanes. Each stretch of their destination goes to `visit`.
void xg_sim_finish_copies(xg_sim_warp *warp, uint32_t lanes,
                          void (*visit)(void *user, uint32_t address, uint32_t length), void *user);
// Opens the barriers that waited only for a warp that has now exited.
void xg_sim_retire_from_barriers(xg_sim_block *block);
// The operation of an atom, red or redux, for all but .cas.
uint64_t xg_sim_combine(xg_sim_form form, uint64_t old, uint64_t value);

static inline uint32_t xg_sim_first_lane(uint32_t mask) { return (uint32_t)__builtin_ctz(mask); }

static inline uint32_t xg_sim_count_lanes(uint32_t mask) {
  return mask == XG_SIM_ALL_LANES ? XG_SIM_LANES : (uint32_t)__builtin_popcount(mask);
}

static inline uint32_t xg_sim_thread(const xg_sim_warp *warp, uint32_t lane) {
  return warp->index * XG_SIM_LANES + lane;
}

static inline uint32_t *xg_sim_row(const xg_sim_warp *warp, xg_sim_operand operand) {
  return (uint32_t *)(warp->banks[operand & XG_SIM_CONSTANT] + (operand & -XG_SIM_ROW_BYTES));
}

static inline uint64_t xg_sim_get(const xg_sim_warp *warp, xg_sim_operand operand, uint32_t lane) {
  const uint32_t *row = xg_sim_row(warp, operand);
  return row[lane] | (operand & XG_SIM_WIDE ? (uint64_t)row[XG_SIM_LANES + lane] << 32 : 0);
}

static inline void xg_sim_set(xg_sim_warp *warp, xg_sim_operand operand, uint32_t lane,
                              uint64_t value) {
  uint32_t *row = xg_sim_row(warp, operand);
  row[lane] = (uint32_t)value;
  if (operand & XG_SIM_WIDE) row[XG_SIM_LANES + lane] = (uint32_t)(value >> 32);
}

// Copies the lanes of `mask` from one row to another.
void xg_sim_blend_row(uint32_t *restrict row, const uint32_t *restrict values, uint32_t mask);
// Gives the lanes of `mask` one value.
void xg_sim_set_all(xg_sim_warp *warp, xg_sim_operand operand, uint32_t mask, uint64_t value);
// The lanes in which a predicate holds.
uint32_t xg_sim_lanes_where(const xg_sim_warp *warp, xg_sim_operand predicate);
// The lanes of a row that hold a value.
uint32_t xg_sim_lanes_equal(const uint32_t *row, uint32_t value);

#endif
