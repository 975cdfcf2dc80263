// What a stencil's kernel is made from. Private to this folder.
#ifndef XG_GPU_KERNELS_STENCIL_CONFIG_H
#define XG_GPU_KERNELS_STENCIL_CONFIG_H

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/stencil/stencil.h"

// Planes, rows and columns. A field of lower rank has only the last of them.
enum { XG_STENCIL_AXES = 3, XG_ROW_AXIS = 1, XG_COLUMN_AXIS = 2 };

typedef enum {
  XG_ROLE_SCALAR,        // Every thread keeps it.
  XG_ROLE_FIELD,         // It has two tiles, which steps read and write in turn.
  XG_ROLE_COEFFICIENTS,  // An invariant field, with one tile.
  XG_ROLE_TABLE,         // Any other invariant. It stays in global memory.
} xg_stencil_role;

typedef struct {
  int steps, threads;
  int strip;  // Neighbouring rows that one thread computes together, and so loads once.
  int64_t tile[XG_STENCIL_AXES], halo[XG_STENCIL_AXES];
  double seconds;  // Of one pass.
} xg_stencil_tiling;

struct xg_stencil {
  const xg_computation *body;
  xg_stencil_role *roles;  // By element of the state.
  xg_list dimensions;      // Of a field.
  int64_t sizes[XG_STENCIL_AXES];
  int64_t reach[XG_STENCIL_AXES];  // How far one step looks, either way.
  int lanes;
  xg_section *section;  // Its roots are the next state.
  xg_stencil_tiling tiling;
};

typedef struct {
  xg_backend_config base;
  const xg_stencil *stencil;
  int steps;
} xg_stencil_pass;

// reach.c: fills in the roles, sizes and reach. Fails if the body is no stencil.
bool xg_measure_reach(xg_arena *arena, xg_stencil *stencil);

// config.c
const xg_stencil_pass *xg_stencil_pass_of(const xg_instruction *hero);
static inline int64_t xg_kept_length(const xg_stencil_tiling *tiling, int axis) {
  return tiling->tile[axis] - 2 * tiling->halo[axis];
}
static inline int64_t xg_tiles_along(const xg_stencil *stencil, const xg_stencil_tiling *tiling,
                                     int axis) {
  return xg_ceil_divide(stencil->sizes[axis], xg_kept_length(tiling, axis));
}
int64_t xg_stencil_blocks(const xg_stencil *stencil, const xg_stencil_tiling *tiling);
// Elements before and after a tile in shared memory, which its first and last row reach into.
int64_t xg_tile_margin(const xg_stencil *stencil);
int64_t xg_tile_pitch(const xg_stencil *stencil, const xg_stencil_tiling *tiling);  // With that.
int64_t xg_stencil_shared_bytes(const xg_stencil *stencil, const xg_stencil_tiling *tiling);

#endif
