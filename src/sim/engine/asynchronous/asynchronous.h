// Work that goes on after the instruction that issues it, and what waits for it: mbarriers, bulk
// copies (TMA) and the products of warpgroups (wgmma). Only programs that use these have their
// state.
#ifndef XG_SIM_ENGINE_ASYNCHRONOUS_ASYNCHRONOUS_H
#define XG_SIM_ENGINE_ASYNCHRONOUS_ASYNCHRONOUS_H

#include "sim/engine/checks/ordering.h"
#include "sim/engine/checks/proxy.h"

enum { XG_SIM_WARPGROUP_WARPS = 4 };

typedef struct xg_sim_mbarrier {
  xg_sim_block *block;
  uint32_t address, number;    // In its block. Each initialization makes a new one.
  uint32_t phase;              // How many are complete.
  uint32_t expected, pending;  // Arrivals: of each phase, and yet to come in this one.
  int64_t pending_bytes;
  uint32_t sleepers;  // The warps to wake when the phase completes.
  bool is_seen;       // Some thread has found the last phase complete.
  bool is_fenced;     // Copies may complete on it.
  xg_sim_moment creation;
  xg_sim_knowledge gathered, released;  // Up to now, and up to the end of the last phase.
} xg_sim_mbarrier;

// What wgmma has to do with one row of registers.
typedef struct {
  uint32_t group;        // The last that uses it, from 1.
  uint32_t written_in;   // The count of fences, plus one, at a write that no fence covered.
  uint8_t column_tiles;  // Of the sums that it holds; zero if it is part of A.
} xg_sim_register_use;

// A stretch of global memory that a bulk copy writes.
typedef struct xg_sim_pending_store {
  struct xg_sim_pending_store *next;
  xg_sim_access access;
  uint32_t group;
} xg_sim_pending_store;

typedef struct xg_sim_asynchronous_warp {
  uint32_t suspended_lanes;  // At the mbarrier wait that is the warp's instruction.

  uint32_t copying_lanes;  // They have issued a bulk store.
  uint32_t committed_copies[XG_SIM_LANES];
  xg_sim_pending_store *pending_stores;  // The latest first.

  uint32_t committed_products, completed_products;  // In groups.
  uint32_t fences;
  bool is_fenced;  // A wgmma.fence has come since the last commit.
  xg_sim_register_use *register_uses;
  uint32_t registers, wanted_registers;  // For each thread; the second while it waits for them.
} xg_sim_asynchronous_warp;

typedef struct xg_sim_asynchronous_block {
  xg_sim_asynchronous_warp warps[XG_SIM_MOST_THREADS / XG_SIM_LANES];
  XG_VECTOR(xg_sim_mbarrier *) mbarriers;
  uint32_t multiplying;     // The warps that wait at a wgmma for the rest of their warpgroup.
  uint32_t free_registers;  // That setmaxnreg has given up, per lane.
  xg_sim_in_flight in_flight;
} xg_sim_asynchronous_block;

// After the block's warps have been started.
void xg_sim_start_asynchronous(xg_sim_machine *machine, xg_sim_block *block);

xg_sim_handler xg_sim_mbarrier_fence, xg_sim_mbarrier_init, xg_sim_mbarrier_invalidate;
xg_sim_handler xg_sim_mbarrier_arrive, xg_sim_mbarrier_copies, xg_sim_mbarrier_wait;
// A wait that fails suspends its warp, and gives its result only when the warp next runs.
void xg_sim_resume_mbarrier_wait(xg_sim_warp *warp);
_Noreturn void xg_sim_blame_mbarrier_wait(const xg_sim_warp *warp);
// The mbarrier at a shared address, which a bulk copy is about to signal. The copy is complete when
// the present phase is.
xg_sim_mbarrier *xg_sim_find_signalled_mbarrier(const xg_sim_warp *warp, uint32_t lane,
                                                uint32_t address);
xg_sim_completion xg_sim_end_of_phase(const xg_sim_mbarrier *mbarrier);
// When such a copy reads global memory.
xg_sim_moment xg_sim_moment_of_phase(const xg_sim_mbarrier *mbarrier);
void xg_sim_complete_bytes(xg_sim_warp *warp, uint32_t lane, xg_sim_mbarrier *mbarrier,
                           uint32_t bytes);

xg_sim_handler xg_sim_bulk_load, xg_sim_bulk_store, xg_sim_bulk_forward;
xg_sim_handler xg_sim_bulk_commit, xg_sim_bulk_wait;

xg_sim_handler xg_sim_wgmma, xg_sim_wgmma_fence, xg_sim_wgmma_commit, xg_sim_wgmma_wait;
xg_sim_handler xg_sim_set_registers;
// Before each instruction of a program with wgmma: it may not touch the registers of one in flight.
xg_sim_handler xg_sim_check_registers;

// Swizzles exchange the 16-byte chunks of a row by the number of its 128-byte line.
static inline uint32_t xg_sim_swizzle(uint32_t address, uint32_t row_bytes) {
  return address ^ (address >> 3 & (row_bytes - 1) & -XG_SIM_CHUNK_BYTES);
}

#endif
