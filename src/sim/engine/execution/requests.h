// A request is one instruction's use of memory by a warp. It is served as accesses: stretches of
// lanes whose addresses are consecutive, so that a coalesced request is checked and copied at once.
#ifndef XG_SIM_ENGINE_EXECUTION_REQUESTS_H
#define XG_SIM_ENGINE_EXECUTION_REQUESTS_H

#include "sim/engine/execution/machine.h"

enum { XG_SIM_LARGEST_ACCESS = 32 };

typedef struct {
  uint64_t addresses[XG_SIM_LANES];  // Generic, whatever the instruction's space.
  _Alignas(32) uint8_t data[XG_SIM_LANES * XG_SIM_LARGEST_ACCESS];  // `size` bytes for each lane.
  xg_sim_form form;
  uint32_t mask, size;
  uint32_t consecutive,
      repeated;  // The lanes whose address follows, or is, that of the lane before.
} xg_sim_request;

typedef struct {
  uint64_t address;  // Within its space.
  uint32_t length;
  uint32_t size;  // Each lane's part of the length.
  uint32_t lane;  // The first.
  xg_sim_space space;
  xg_sim_scope scope;
  bool may_be_remote;  // In the shared memory of another block.
  bool is_untimed;  // It is asynchronous or relaxed, so its thread's later releases need not cover
                    // it.
  uint8_t *bytes;   // Set by xg_sim_locate,
  xg_sim_allocation *allocation;  // as is this for global memory,
  xg_sim_block *owner;            // and this for shared memory, whose address loses its rank.
} xg_sim_access;

// An access of any length, all by one lane.
static inline xg_sim_access xg_sim_bulk_access(xg_sim_space space, uint64_t address,
                                               uint32_t length, uint32_t lane) {
  return (xg_sim_access){
      .address = address, .length = length, .size = 1U << 31, .lane = lane, .space = space};
}

// Counts a lane and those of `followers` that come right after it.
static inline uint32_t xg_sim_count_run(uint32_t followers, uint32_t lane) {
  return 1 + (uint32_t)__builtin_ctz(~(followers >> 1 >> lane));
}

void xg_sim_prepare_request(xg_sim_request *request, const xg_sim_warp *warp, xg_sim_form form,
                            xg_sim_operand base, int64_t offset, uint32_t size, uint32_t mask);

// Both check everything, and count.
void xg_sim_read(xg_sim_warp *warp, xg_sim_request *request);
void xg_sim_write(xg_sim_warp *warp, const xg_sim_request *request);

// The steps of those two, for instructions that need them apart. Each may raise a fault.
// One lane's access, checked for alignment.
xg_sim_access xg_sim_access_of(const xg_sim_warp *warp, const xg_sim_request *request,
                               uint32_t lane);
void xg_sim_locate(const xg_sim_warp *warp, xg_sim_access *access);
void xg_sim_require_written(const xg_sim_warp *warp, const xg_sim_access *access);
// The last variable that begins at or below an address, or else the first.
xg_sim_variable xg_sim_variable_near(const xg_sim_machine *machine, xg_sim_space space,
                                     uint64_t address);

// Adds a request to the counters of sectors and of bank conflicts.
void xg_sim_count_traffic(const xg_sim_warp *warp, const xg_sim_request *request, bool stores);
// The same for a stretch of global memory that a bulk copy moves.
void xg_sim_count_stretch(const xg_sim_warp *warp, const xg_sim_access *access, bool stores);

#endif
