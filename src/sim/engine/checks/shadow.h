// What the running launch did to each byte of global and shared memory: enough to find races and
// .nc loads of written memory, and to tell the launch's footprint.
//
// A page that is touched gets bitmaps of its bytes, and a record of the last write and of the reads
// for each granule. A granule is as large as the page's remembered accesses allow, so vector code
// pays little and byte code is still exact. A record means something only where a bitmap says so.
#ifndef XG_SIM_ENGINE_CHECKS_SHADOW_H
#define XG_SIM_ENGINE_CHECKS_SHADOW_H

#include "sim/engine/checks/ordering.h"
#include "sim/engine/execution/requests.h"

typedef enum {
  XG_SIM_READ,
  XG_SIM_STORED,
  XG_SIM_UPDATED,
  XG_SIM_HELD,  // Global bytes that a .nc load read; shared ones that a cp.async is writing.
  XG_SIM_USES,
} xg_sim_use;

struct xg_sim_page {
  uint64_t uses[XG_SIM_PAGE_BYTES / 64][XG_SIM_USES];
  uint64_t *writes, *reads;       // Records, NULL until the first.
  int granule_bits, finest_bits;  // The second is what the records have room for.
  bool has_history;               // Some byte is read, stored or updated.
  uint64_t address;
  xg_sim_page **entry;  // In its table.
  xg_sim_page *next_touched;
};

// Each takes a located access to global or shared memory, before it is carried out.
// `reader_count` lanes in a row may read the same bytes.
void xg_sim_track_read(xg_sim_warp *warp, const xg_sim_access *access, uint32_t reader_count);
void xg_sim_track_noncoherent_read(xg_sim_warp *warp, const xg_sim_access *access);
// `data` is what will be stored, or NULL for an atomic.
void xg_sim_track_write(xg_sim_warp *warp, const xg_sim_access *access, const uint8_t *data);
// Moves a bulk copy's write to global memory, which has been tracked, to the future or the present.
void xg_sim_retime_write(xg_sim_warp *warp, const xg_sim_access *access, bool is_in_flight);
// Gives a bulk copy's read of global memory, which has been tracked, to another moment.
void xg_sim_retime_read(xg_sim_warp *warp, const xg_sim_access *access, xg_sim_moment moment);
void xg_sim_track_copy_start(xg_sim_warp *warp, const xg_sim_access *access, const uint8_t *data);
void xg_sim_track_copy_end(xg_sim_warp *warp, const xg_sim_access *access);

// Short cuts for lanes that each have an address of their own, as in a swizzled tile or a gather:
// a weak read of shared memory, and a .nc load. They take only the lanes that are aligned, within
// the variable or allocation, and plainly free of faults, and return those.
uint32_t xg_sim_track_lone_reads(xg_sim_warp *warp, const xg_sim_request *request, uint32_t lanes,
                                 xg_sim_range variable);
uint32_t xg_sim_track_lone_noncoherent_reads(const xg_sim_request *request, uint32_t lanes,
                                             const xg_sim_allocation *allocation);

// After a barrier of the whole block no earlier access can race, but copies are still in flight.
void xg_sim_forget_shared(xg_sim_block *block, bool copies_too);
void xg_sim_forget_global(xg_sim_machine *machine);

xg_sim_footprint xg_sim_collect_footprint(xg_sim_machine *machine);

#endif
