// Stencil loops: several trips for each pass over memory.
//
// The loop's *fields* are arrays of one shape, and a trip computes each element from those nearby.
// A block loads a tile of every field into shared memory, with a halo. It then makes several trips
// there, each of which spoils a rim as wide as the stencil, and stores what is left.
//
// Tiles wrap around the array's edges. That serves periodic boundaries, and is harmless to others,
// which never use what lies beyond an edge.
#ifndef XG_GPU_KERNELS_STENCIL_STENCIL_H
#define XG_GPU_KERNELS_STENCIL_STENCIL_H

#include "core/ir/graph.h"
#include "gpu/target/target.h"

#define XG_STENCIL_LOOP "stencil_loop"

typedef struct xg_stencil xg_stencil;

// The body is in the form of persistent/persistent.h. NULL unless it is a stencil over so many
// trips that gains from this.
const xg_stencil *xg_find_stencil(const xg_target *target, const xg_computation *body,
                                  int64_t trips);
int xg_steps_per_pass(const xg_stencil *stencil);
// For a hero that takes the body's state as its operands, and makes at most that many steps.
const xg_backend_config *xg_configure_stencil_pass(xg_arena *arena, const xg_stencil *stencil,
                                                   int steps);

#endif
