// How the tiled kernel divides a convolution among blocks and warps.
#ifndef XG_GPU_KERNELS_CONVOLUTION_TILING_H
#define XG_GPU_KERNELS_CONVOLUTION_TILING_H

#include "gpu/kernels/convolution/problem.h"
#include "gpu/kernels/splits/sums.h"

typedef struct {
  int rows, columns;  // Of a block's tile.
  int warp_rows, warp_columns;
  int64_t splits;

  // The rest follows from those.
  int depth, stages, threads;
  int64_t row_tiles, column_tiles;
  int64_t steps, steps_per_split;
  int64_t pipeline_bytes, result_bytes;  // Of shared memory, one after the other in time.
  double seconds;                        // Of the products alone.
} xg_tiling;

// The choice as a hero's configuration, and back.
const xg_backend_config *xg_choose_tiling(xg_arena *arena, const xg_target *target,
                                          const xg_instruction *convolution);
xg_tiling xg_read_tiling(const xg_target *target, const xg_convolution_problem *problem,
                         const xg_instruction *hero);
xg_split_sums xg_splits_of(const xg_convolution_problem *problem, const xg_tiling *tiling);

#endif
