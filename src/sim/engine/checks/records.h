// The records of the shadow (shadow.h), for the files that check accesses against them.
#ifndef XG_SIM_ENGINE_CHECKS_RECORDS_H
#define XG_SIM_ENGINE_CHECKS_RECORDS_H

#include "sim/engine/checks/ordering.h"
#include "sim/engine/checks/shadow.h"

// A record is one word: from the top, block, time, thread, and these three fields.
enum {
  SCOPE_MASK = 3,
  SPREAD_SHIFT = 2,
  // Reading this write is no race: another thread wrote the same value, or it is strong and was
  // seen by a strong read, which orders what that thread does next.
  SETTLED = 16,
  THREAD_SHIFT = 5,
  WARP_SHIFT = THREAD_SHIFT + 5,
  TIME_SHIFT = THREAD_SHIFT + 10,
  BLOCK_SHIFT = TIME_SHIFT + XG_SIM_TIME_BITS,
};

XG_SIM_INLINE uint64_t record_at(const xg_sim_block *block, uint32_t time) {
  return (uint64_t)xg_sim_short_serial(block) << BLOCK_SHIFT | (uint64_t)time << TIME_SHIFT;
}

XG_SIM_INLINE uint64_t record_of(const xg_sim_warp *warp, uint32_t lane, xg_sim_scope scope) {
  return record_at(warp->block, warp->block->time) | xg_sim_thread(warp, lane) << THREAD_SHIFT |
         scope;
}

XG_SIM_INLINE xg_sim_moment moment_of(uint64_t record) {
  return (xg_sim_moment){.block = (uint32_t)(record >> BLOCK_SHIFT),
                         .thread = (record >> THREAD_SHIFT) % XG_SIM_MOST_THREADS,
                         .time = (record >> TIME_SHIFT) % (1U << XG_SIM_TIME_BITS),
                         .spread = record >> SPREAD_SHIFT & 3};
}

XG_SIM_INLINE bool has_use(const xg_sim_page *page, uint32_t byte, xg_sim_use use) {
  return page->uses[byte / 64][use] >> byte % 64 & 1;
}

XG_SIM_INLINE bool was_written(const xg_sim_page *page, uint32_t byte) {
  return has_use(page, byte, XG_SIM_STORED) || has_use(page, byte, XG_SIM_UPDATED);
}

XG_SIM_INLINE bool conflicts(uint64_t earlier, const xg_sim_warp *warp, uint32_t lane,
                             xg_sim_scope scope) {
  // The commonest case by far: the thread's own access, since its block last synchronized.
  if (earlier == record_of(warp, lane, XG_SIM_WEAK)) return false;
  xg_sim_moment moment = moment_of(earlier);
  bool in_block =
      moment.block == xg_sim_short_serial(warp->block) && moment.spread != XG_SIM_MANY_BLOCKS;
  int64_t common = xg_min(scope, (int64_t)(earlier & SCOPE_MASK));
  if (common >= (in_block ? XG_SIM_BLOCK_SCOPE : XG_SIM_GRID_SCOPE)) return false;
  uint32_t rank = moment.block - (xg_sim_short_serial(warp->block) - warp->block->rank);
  if (common == XG_SIM_CLUSTER_SCOPE && rank < warp->machine->cluster_blocks) return false;
  return warp->machine->checks_races && !xg_sim_happens_before(moment, warp, lane);
}

typedef struct {
  char text[160];
} xg_sim_place_name;

// An address in the memory that a located access uses.
xg_sim_place_name xg_sim_name_place(const xg_sim_warp *warp, const xg_sim_access *access,
                                    uint64_t address);
_Noreturn void xg_sim_blame_race(const xg_sim_warp *warp, uint32_t lane, const char *verb,
                                 xg_sim_place_name place, const char *earlier_verb,
                                 uint64_t earlier);

#endif
