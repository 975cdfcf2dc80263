// Which accesses happen before which, by PTX's memory model.
//
// Each block has a clock that ticks whenever any of its threads synchronizes, and an access bears
// the time at which it was made. A barrier then only records a time. Other orderings travel as
// knowledge: a release (a fence before a strong write, or .release) leaves what its thread knows
// at the address written, and an acquire (a fence after a strong read, or .acquire) takes it up.
// As on hardware, and beyond the letter of the model, a barrier may stand between the fence and the
// strong access, which another thread then makes.
#ifndef XG_SIM_ENGINE_CHECKS_ORDERING_H
#define XG_SIM_ENGINE_CHECKS_ORDERING_H

#include "sim/engine/checks/knowledge.h"

// The widths in a record. Serial numbers wrap, and if a block's clock gets that far, races go
// unchecked.
enum { XG_SIM_SERIAL_BITS = 23, XG_SIM_TIME_BITS = 26 };
// The time of a bulk copy's write until its wait. With XG_SIM_MANY_BLOCKS, it is before nothing.
enum { XG_SIM_IN_FLIGHT = (1 << XG_SIM_TIME_BITS) - 1 };

// A bulk load reads global memory as a thread of its own, in a block whose serial number has this
// bit. Its mbarrier is the thread, and the phase is the time.
enum { XG_SIM_COPYING_BLOCK = 1 << (XG_SIM_SERIAL_BITS - 1) };

static inline uint32_t xg_sim_short_serial(const xg_sim_block *block) {
  return (uint32_t)block->serial % XG_SIM_COPYING_BLOCK;
}

// How far apart some accesses were made.
typedef enum {
  XG_SIM_ONE_THREAD,
  XG_SIM_ONE_WARP,
  XG_SIM_ONE_BLOCK,
  XG_SIM_MANY_BLOCKS
} xg_sim_spread;

// Some accesses, of which only the last is known exactly.
typedef struct {
  uint32_t block, thread, time;
  xg_sim_spread spread;
} xg_sim_moment;

// Whether they happen before what a thread does now. In doubt about the earlier ones, they do.
bool xg_sim_happens_before(xg_sim_moment earlier, const xg_sim_warp *warp, uint32_t lane);
// Whether some knowledge has the last of them, under a subject that concerns accesses.
bool xg_sim_tells_of(xg_sim_knowledge knowledge, xg_sim_subject subject, xg_sim_moment moment);
// Whether a proxy fence lies between them and what a thread does now.
bool xg_sim_is_fenced(xg_sim_moment earlier, const xg_sim_warp *warp, uint32_t lane,
                      xg_sim_space space);
// Whether both hold, for shared memory, of whichever lane of that warp made them.
bool xg_sim_is_warp_fenced(xg_sim_moment earlier, const xg_sim_warp *warp, uint32_t lane);
uint32_t xg_sim_time_known_to(const xg_sim_warp *warp, uint32_t lane, uint64_t key);
// Whether a thread knows all that is wanted. If not, gives a key that it lacks.
bool xg_sim_knows(const xg_sim_warp *warp, uint32_t lane, xg_sim_knowledge wanted,
                  uint64_t *out_missing);

// Lanes of a warp met; or all the threads of a block, which also learn `brought`.
void xg_sim_order_lanes(xg_sim_warp *warp, uint32_t lanes);
void xg_sim_order_block(xg_sim_block *block, xg_sim_knowledge brought);
// A barrier for some warps gathers knowledge from those that arrive, for those that depart.
void xg_sim_order_arrival(xg_sim_warp *warp, xg_sim_gathering *gathering);
void xg_sim_order_departure(xg_sim_warp *warp, xg_sim_gathering gathering);

// For mbarriers and the cluster's barrier, which keep knowledge themselves. With XG_SIM_RELAXED
// among the flags, lanes release only what they had fenced, and acquire only by their next fence.
xg_sim_knowledge xg_sim_release(xg_sim_warp *warp, uint32_t lanes, uint32_t flags);
void xg_sim_acquire(xg_sim_warp *warp, uint32_t lanes, uint32_t flags, xg_sim_knowledge released);
// One thread's accesses so far, and nothing that it knows.
xg_sim_knowledge xg_sim_own_accesses(xg_sim_warp *warp, uint32_t lane);
// Its thread's accesses so far, as an asynchronous write to global memory leaves them: fenced.
void xg_sim_fence_own_accesses(xg_sim_warp *warp, uint32_t lane);
xg_sim_handler xg_sim_proxy_fence;

// Follow each strong read, and each strong write, of a generic address.
void xg_sim_observe(xg_sim_warp *warp, uint32_t lane, uint64_t address, xg_sim_form form);
void xg_sim_publish(xg_sim_warp *warp, uint32_t lane, uint64_t address, xg_sim_form form,
                    bool is_update);

#endif
