// Window kernels, for a reduce-window, or a convolution whose channels are few and not last.
//
// A block computes a *tile* of results. It stages the *box* of inputs that their windows cover in
// shared memory, padding included, so producers run once for each element and no tap checks a
// bound. A thread then holds a *run* of neighbouring results along one axis, and each element that
// it loads serves all of those whose windows hold it.
#ifndef XG_GPU_KERNELS_WINDOW_TILING_H
#define XG_GPU_KERNELS_WINDOW_TILING_H

#include "gpu/kernels/analysis/section.h"

// A run along the minor axis is loaded in vectors of so many elements, and so are weights.
enum { XG_WINDOW_VECTOR = 4 };
enum { XG_WINDOW_REGISTERS = 48 };  // About what ptxas gives a thread.

// A dimension of the result, with that of the input which it slides along. A convolution's feature
// does not slide: its taps are the channels of its group, and a tile has only one.
typedef struct {
  int input_dimension, result_dimension;
  int64_t size;  // Of the result.
  int64_t taps, stride, dilation, padding;
  int64_t tap_step;  // Between neighbouring taps, among a convolution's positions.
  bool is_feature;
  int64_t threads, run, tile, box;
} xg_tile_axis;

typedef struct {
  const xg_instruction *fold;
  xg_type type;  // Of what is staged and accumulated.
  int rank;      // Dimensions of one element are left out. The last axis is the minor one.
  xg_tile_axis axes[XG_MAX_RANK];
  int run_axis;
  int alignment;  // Of the box's lines, in the input and in shared memory.
  int64_t shift;  // Elements before the first window in each line, which that takes.
  int64_t tiles, threads, tile_elements, box_elements;
  int64_t steps;         // Combinations of taps along the other axes.
  int64_t step_weights;  // Staged for each, in whole vectors. Zero for a reduce-window.
  int64_t shared_bytes;
  double operations;  // Of all blocks, without producers and consumers.
} xg_window_tiling;

// Long runs load less, and short ones make smaller tiles.
typedef enum { XG_LONG_RUNS, XG_SHORT_RUNS, XG_RUN_LENGTH_COUNT } xg_run_length;

// Fails if it is no such fold, its windows do not overlap, or a box does not fit.
bool xg_tile_window(const xg_target *target, const xg_instruction *fold, xg_run_length length,
                    xg_window_tiling *out_tiling);
// Of a kernel that holds only the fold. Infinite if it cannot be tiled.
double xg_tiled_window_seconds(const xg_target *target, const xg_instruction *fold);

// Whether the windows of a run have a part in common, which is then folded once for all.
static inline bool xg_shares_taps(const xg_window_tiling *tiling) {
  const xg_tile_axis *axis = &tiling->axes[tiling->run_axis];
  return tiling->step_weights == 0 && axis->stride == 1 && axis->dilation == 1;
}

#endif
