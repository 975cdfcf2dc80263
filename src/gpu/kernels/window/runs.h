// How one thread folds the windows of its run, from a box in shared memory.
#ifndef XG_GPU_KERNELS_WINDOW_RUNS_H
#define XG_GPU_KERNELS_WINDOW_RUNS_H

#include "gpu/kernels/elemental/elemental.h"
#include "gpu/kernels/window/tiling.h"

typedef struct {
  xg_kernel *kernel;
  const xg_window_tiling *tiling;
  xg_variable *results;  // One for each place in the run.
} xg_window_run;

// Folds in every tap along the run's axis. `line` is where the first window's line begins in the
// box, before the shift. `weights` are those of the taps, for a convolution.
void xg_fold_line(const xg_window_run *run, xg_pointer line, xg_pointer weights);

#endif
