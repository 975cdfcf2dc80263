// Checks the accesses of asynchronous work (bulk copies and wgmma) against each other, and against
// ordinary ones.
//
// Such work moves its data at once, but counts as using it until it is known to be complete. So
// each 16 bytes of shared memory hold the completions that a thread must know of before it may read
// or write them. A wait teaches its threads a completion, and they pass it on like any knowledge.
// In the other direction, work must be issued after the ordinary accesses that it conflicts with,
// and after a proxy fence that follows the writes among them.
#ifndef XG_SIM_ENGINE_CHECKS_PROXY_H
#define XG_SIM_ENGINE_CHECKS_PROXY_H

#include "sim/engine/execution/requests.h"

enum { XG_SIM_CHUNK_BYTES = 16 };

typedef struct {
  uint64_t key;
  uint32_t time;
} xg_sim_completion;

typedef struct {
  xg_sim_knowledge write, reads;
} xg_sim_chunk;

typedef struct {
  xg_sim_knowledge before, after;
  xg_sim_completion completion;
} xg_sim_addition;

typedef struct {
  xg_sim_chunk chunks[XG_SIM_SHARED_END / XG_SIM_CHUNK_BYTES];
  // The latest. Repeating one gives the same tree, so chunks can be compared by address.
  xg_sim_addition additions[16];
} xg_sim_in_flight;

// For an ordinary access to shared memory. `lanes` in a row may use the same bytes.
void xg_sim_check_not_in_flight(const xg_sim_warp *warp, const xg_sim_access *access,
                                uint32_t lanes, bool writes);

// Chunks of the shared memory that a located access spans: those at the given addresses, or with
// NULL all of them.
typedef struct {
  const xg_sim_access *access;
  const uint32_t *addresses;
  uint32_t count;
} xg_sim_chunks;

static inline xg_sim_chunks xg_sim_chunks_of(const xg_sim_access *access) {
  return (xg_sim_chunks){access, NULL, access->length / XG_SIM_CHUNK_BYTES};
}

// Checks that the access's lane may issue work that uses the chunks, in each of up to four warps.
void xg_sim_check_issue(const xg_sim_warp *warps, int warp_count, xg_sim_chunks chunks,
                        bool writes);
// Records such work.
void xg_sim_hold_for_reading(xg_sim_machine *machine, xg_sim_chunks chunks, xg_sim_completion end);
void xg_sim_hold_for_writing(xg_sim_machine *machine, xg_sim_chunks chunks, xg_sim_completion end);
// After that, the ordinary accesses before a write need no checks, since the write has them.
void xg_sim_forget_ordinary_accesses(const xg_sim_access *access);

// For a bulk copy's access to global memory, whose races the shadow finds.
void xg_sim_check_global_fences(const xg_sim_warp *warp, const xg_sim_access *access);
// For the last warp of a block to exit.
void xg_sim_check_nothing_in_flight(const xg_sim_warp *last);

#endif
