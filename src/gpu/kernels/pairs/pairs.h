// Pair kernels, for a reduce whose terms combine each row of some arrays with each of others:
// distances, min-plus products, and the integer products that tensor cores are not worth.
//
// It is tiled as a matrix product is. The terms are elementwise in broadcasts, each of which lacks
// the result's dimension *down* or its dimension *across*. A block stages their operands in shared
// memory, a slice of the depth at a time, and a thread holds a tile of results in registers.
#ifndef XG_GPU_KERNELS_PAIRS_PAIRS_H
#define XG_GPU_KERNELS_PAIRS_PAIRS_H

#include "gpu/kernels/analysis/family.h"

// A thread has so many neighbours each way, one vector of f32, as the lanes of a *square*.
enum { XG_SQUARE_EDGE = 4 };

typedef enum { XG_DOWN, XG_ACROSS } xg_pair_side;

typedef struct {
  int dimension;  // Of the result.
  int64_t size, threads, tile;
} xg_pair_axis;

typedef struct {
  const xg_instruction *broadcast;
  xg_pair_side side;  // The axis that it may vary along.
} xg_staged_broadcast;

typedef struct {
  const xg_instruction *reduce;
  xg_pair_axis axes[2];
  XG_VECTOR(xg_staged_broadcast) staged;
  int squares;  // Of a thread, one below the other.
  int64_t depth, slice;
  xg_expression offset;  // Of a result, in the analysis.
} xg_pairs_config;

// One vector more in each line spreads a transposed slice over the banks.
static inline int64_t xg_staged_pitch(const xg_pairs_config *config, xg_pair_side side) {
  return config->axes[side].tile + XG_SQUARE_EDGE;
}

void xg_emit_pairs(struct xg_elemental *emitter, const xg_section *section);

#endif
