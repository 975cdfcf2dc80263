// A scan is a reduce-window whose window covers all that precedes, or all that follows, each
// element along one dimension. The elements along that dimension form a *line*.
//
// A *group* of threads works on a few neighbouring lines, one tile of them at a time. Within a warp
// the line varies fastest, so that a scan along an outer dimension still reads whole sectors.
#ifndef XG_GPU_KERNELS_SCAN_SCAN_H
#define XG_GPU_KERNELS_SCAN_SCAN_H

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"
#include "gpu/kernels/scalar/record.h"

// Up to here, reading the whole window for each result is as fast, and fuses with more.
enum { XG_LONGEST_PLAIN_WINDOW = 8 };

// The only dimension along which a reduce-window looks, if it takes plain steps of one and its
// combiner is not, like subtract, plainly unassociative; or -1.
int xg_window_axis(const xg_instruction *instruction);
bool xg_is_scan(const xg_instruction *instruction);
// Whether its last array only tells the elements from the initial value, for a combiner that has no
// identity. That *flag* is known everywhere but in the first carry, so the kernel does not keep it.
bool xg_is_flagged_scan(const xg_instruction *scan);

typedef struct {
  const xg_instruction *scan;
  xg_record_type type;  // Less the flag.
  bool is_reversed, is_flagged;
  int64_t lines, length, stride;  // `stride` is the distance between neighbours in a line.
  int columns;                    // Lines in a group.
  int span;                       // Threads along a line.
  int run;                        // Neighbours that one thread holds; a vector if `stride` is one.
  int chunks;                     // Runs that one thread holds.
  // With several, a tile is so many sets of chunks, which wait in a *stash* in shared memory.
  int rounds;
  int64_t groups, tiles;
  bool looks_back;  // Each tile has a block of its own. Otherwise a group walks all its tiles.
} xg_scan_config;

enum { XG_LONGEST_SCAN_RUN = 8 };  // A guess that bounds the unrolled code.

static inline int64_t xg_scan_tile_length(const xg_scan_config *config) {
  return (int64_t)config->span * config->run * config->chunks * config->rounds;
}
static inline int64_t xg_scan_stash_length(const xg_scan_config *config) {
  return xg_scan_tile_length(config) * config->columns;
}
static inline int xg_scan_group_threads(const xg_scan_config *config) {
  return config->span * config->columns;
}
// How many threads of one warp lie along a line.
static inline int xg_scan_warp_span(const xg_scan_config *config) {
  return (int)xg_min(config->span, XG_WARP_SIZE / config->columns);
}

void xg_emit_scan(xg_elemental *emitter, const xg_section *section);

// `earlier` comes first in the direction of the scan.
xg_record xg_scan_combine(xg_kernel *kernel, const xg_scan_config *config, xg_record earlier,
                          xg_record later);
// The same, where the earlier one may be the initial value: then its flag is false.
typedef struct {
  xg_record record;
  xg_value flag;
} xg_scan_carry;
xg_record xg_scan_onto(xg_kernel *kernel, const xg_scan_config *config, xg_scan_carry carry,
                       xg_record later);
// The inclusive scan along the lanes of each line. `place` is a lane's position among those.
xg_record xg_scan_warp(xg_kernel *kernel, const xg_scan_config *config, xg_record value,
                       xg_value place);

// For a block's first warp: publishes the tile's `total`, and returns `initial` combined with the
// totals of all earlier tiles.
xg_record xg_look_back(xg_elemental *emitter, const xg_scan_config *config, xg_value group,
                       xg_value tile, xg_record initial, xg_record total);
// For the same warp, afterwards. The last to call it clears what the group published.
void xg_finish_look_back(xg_elemental *emitter, const xg_scan_config *config, xg_value group);
int64_t xg_look_back_bytes(
    const xg_scan_config *config);  // Of counters, the first being for tickets.

#endif
