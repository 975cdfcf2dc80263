// Resident loops: a whole `while` in one kernel, with its state in shared memory. Where the state
// falls into independent tiles, each block runs the loop for one; otherwise one block runs it all.
//
// The hero is a fusion that holds the loop, and its configuration holds the loop of one tile, fused
// already. A block runs each section of that in turn, standing in for all of the section's blocks,
// with a barrier between. Large arrays that the loop only reads, or only updates in place, stay in
// global memory.
#ifndef XG_GPU_KERNELS_LOOP_RESIDENT_H
#define XG_GPU_KERNELS_LOOP_RESIDENT_H

#include "gpu/kernels/launch/kernel.h"

#define XG_RESIDENT_LOOP "resident_loop"

// A judgement: five arrays of this size fit a block's shared memory, as a recurrent cell needs.
enum { XG_LARGEST_SHARED_STATE = 8 << 10, XG_NO_CUT = -1 };

typedef struct {
  int64_t size, tile;
} xg_loop_cut;

// The loop that one block runs. Its state ends with the tile's start along each cut.
typedef struct {
  xg_computation *condition, *body;  // A counted loop has no condition.
  const xg_target *share;            // Of the device, which is what both were fused for.
  int64_t trip_count;
  const xg_shape *whole_state;
  XG_VECTOR(xg_loop_cut) cuts;
  const int **state_cuts;  // For each dimension of each element: its cut, or XG_NO_CUT.
} xg_tiled_loop;

const xg_shape *xg_tile_shape(xg_arena *arena, const xg_tiled_loop *loop, const xg_shape *whole,
                              const int *cuts);
// A tile's share of one element of the state.
const xg_shape *xg_state_tile(xg_arena *arena, const xg_tiled_loop *loop, int element);

extern const xg_family xg_resident_family;

// Memory for an array. The first are those of the loop's state.
typedef struct {
  const xg_shape *shape;
  enum { XG_STORAGE_SHARED, XG_STORAGE_OPERAND, XG_STORAGE_RESULT } place;
  const xg_literal *constant;  // What it holds throughout, or NULL.
} xg_storage;

// Either a section or, without one, a copy from its first storage to its second.
typedef struct {
  const xg_section *section;
  xg_int_vector storages;  // By the section's buffers.
  bool needs_barrier;      // After it.
} xg_resident_task;

typedef XG_VECTOR(xg_resident_task) xg_resident_tasks;

typedef struct {
  xg_backend_config base;
  xg_tiled_loop loop;
  int64_t tiles;
  XG_VECTOR(xg_storage) storages;
  xg_resident_tasks condition, body;
  int predicate;  // The storage of the condition's result.
  int64_t shared_bytes;
  double trip_seconds;
  int64_t blocks, weight;  // Of one trip's sections together.
  int launches;            // That one trip would take otherwise.
} xg_resident_config;

// NULL if the loop does not fit, or would be faster as launches.
xg_resident_config *xg_configure_resident_loop(xg_arena *arena, const xg_target *target,
                                               xg_tiled_loop loop);
const xg_resident_config *xg_resident_config_of(const xg_instruction *hero);

#endif
