// A loop that loads a little and then computes much leaves memory idle meanwhile. So each thread
// copies the vectors of its next trips into a ring in shared memory, asynchronously, which takes no
// registers. It reads back only what it copied itself, so the ring needs no barrier.
#ifndef XG_GPU_KERNELS_REDUCTION_PREFETCH_H
#define XG_GPU_KERNELS_REDUCTION_PREFETCH_H

#include "gpu/kernels/elemental/elemental.h"

typedef struct {
  xg_expression offset;  // In the analysis, of the elements that the loop streams.
  int64_t elements;      // How many there are.
  int lanes, vectors;    // That a thread takes on each trip.
  int64_t trips;
} xg_streaming_loop;

typedef struct {
  xg_node_vector inputs;
  int lanes, vectors;
  int stages;  // Trips that the ring holds. Zero if nothing is prefetched.
} xg_prefetch;

// Adds the ring to the section's shared memory. Its grid and the rest of that memory must be set.
xg_prefetch xg_choose_prefetch(xg_section *section, xg_streaming_loop loop);

// for (index = first; index < count; index += step)
typedef struct {
  const xg_prefetch *prefetch;
  xg_value first;
  int64_t count, step;
  // Where one of a trip's vectors lies, with its lanes.
  xg_expression (*locate)(void *state, xg_expression index, int vector);
  // `fetched` is for xg_provide_prefetched.
  void (*visit)(void *state, xg_expression index, const xg_lanes *fetched);
  void *state;
} xg_prefetched_loop;

void xg_emit_prefetched_loop(xg_elemental *emitter, xg_prefetched_loop loop);
// From now on, the prefetched inputs are those of this vector of the trip.
void xg_provide_prefetched(xg_elemental *emitter, const xg_prefetch *prefetch,
                           const xg_lanes *fetched, int vector);
void xg_print_prefetch(xg_text *text, const xg_prefetch *prefetch);

#endif
