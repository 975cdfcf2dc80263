// Builds what one device of a mesh computes: where it is, and what it exchanges with others.
#ifndef XG_CORE_SHARDING_REWRITING_LOCAL_H
#define XG_CORE_SHARDING_REWRITING_LOCAL_H

#include "core/passes/toolkit.h"
#include "core/sharding/mesh.h"

typedef struct {
  const xg_mesh *mesh;
  xg_computation *computation;
} xg_mesh_builder;

// ---- Positions (local.c)

// A signed type that holds sums and differences of a few positions up to `extent`.
static inline xg_type xg_position_type(int64_t extent) {
  return extent <= INT32_MAX / 4 ? XG_S32 : XG_S64;
}
// The device's index along the axes, times `step`.
xg_instruction *xg_build_tile_start(xg_mesh_builder builder, xg_mesh_axes axes, int64_t step,
                                    xg_type type);
// The entry of `table` at the device's index along the axes.
xg_instruction *xg_build_lookup(xg_mesh_builder builder, xg_mesh_axes axes, const int64_t *table,
                                xg_type type);
// `value` on the devices with this index along the axes. On the others the scalar `fill` fills it.
xg_instruction *xg_build_only_at(xg_mesh_builder builder, xg_mesh_axes axes, int64_t index,
                                 xg_instruction *value, xg_instruction *fill);

// ---- Along one dimension (local.c)

// Negative amounts cut. Without a `fill`, any value will do.
xg_instruction *xg_build_pad_along(xg_computation *computation, xg_instruction *value,
                                   int dimension, int64_t low, int64_t high, xg_instruction *fill);
xg_instruction *xg_build_window_along(xg_computation *computation, xg_instruction *value,
                                      int dimension, xg_instruction *start, int64_t size);
// A predicate of the given sizes: whether a position lies in [begin, end). `begin` may be NULL.
xg_instruction *xg_build_is_within(xg_computation *computation, xg_list sizes, int dimension,
                                   xg_instruction *begin, xg_instruction *end);
// Sets to `fill` whatever of a shard lies past the end of a dimension of `whole_size`.
xg_instruction *xg_build_masked(xg_mesh_builder builder, xg_instruction *shard, int dimension,
                                xg_mesh_axes axes, int64_t whole_size, xg_instruction *fill);
// The scalar that changes no sum. For floats that is -0, since adding +0 turns -0 into +0.
xg_instruction *xg_build_neutral(xg_computation *computation, xg_type type);

// ---- Communication (local.c)

xg_instruction *xg_build_along(xg_mesh_builder builder, xg_opcode opcode, xg_instruction *operand,
                               xg_mesh_axes axes, int dimension, xg_computation *reducer);
// What one device has, on all of them.
xg_instruction *xg_build_broadcast_from(xg_mesh_builder builder, xg_instruction *value,
                                        int64_t device);

// ---- Resharding (resharding.c)

// The bytes that it moves: for each collective, the larger of its operand and its result.
double xg_resharding_cost(const xg_mesh *mesh, const xg_shape *whole, const xg_mesh_sharding *from,
                          const xg_mesh_sharding *to);
xg_instruction *xg_build_resharding(xg_mesh_builder builder, const xg_shape *whole,
                                    xg_instruction *shard, const xg_mesh_sharding *from,
                                    const xg_mesh_sharding *to);
// Between the devices that a sharding states and those of its stand-in on the mesh.
xg_instruction *xg_build_reordering(xg_mesh_builder builder, xg_instruction *shard,
                                    const xg_sharding *sharding, bool is_to_mesh);

// ---- Halos (halos.c)

// The elements [begin, end) of one dimension of an array, placed with element 0 at `offset`.
typedef struct {
  xg_instruction *shard;
  bool is_cut;       // Along the windows' axes. Otherwise each device has the whole dimension.
  bool is_mirrored;  // The last device has the first tile.
  int64_t begin, end, offset;
} xg_halo_source;

// The device with index i along the axes wants `width` positions, from start + i * step.
typedef struct {
  int dimension;
  xg_mesh_axes axes;
  int64_t start, step, width;
  xg_instruction *fill;  // For positions that no source has. If NULL, any value will do.
} xg_halo_windows;

xg_instruction *xg_build_halo_exchange(xg_mesh_builder builder, xg_halo_windows windows,
                                       const xg_halo_source *sources, int source_count);

#endif
