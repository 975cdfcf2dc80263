// The algorithms of config.h's family, on a matrix that is already in shared memory.
#ifndef XG_GPU_KERNELS_ALGEBRA_COLUMNS_H
#define XG_GPU_KERNELS_ALGEBRA_COLUMNS_H

#include "gpu/kernels/algebra/config.h"
#include "gpu/llvm/builder.h"

// One thread's view.
typedef struct {
  xg_kernel *kernel;
  const xg_matrix_config *config;
  xg_value is_active;  // Other threads only come to the barriers.
  xg_value column;
  xg_pointer matrix;
  // A solve's triangle, lower unless the solve is shared; an LU's pivots, counted from one; or the
  // scales of reflections.
  xg_pointer beside;
} xg_column_thread;

// A Cholesky factor is the upper one.
void xg_emit_column_steps(const xg_column_thread *thread);

#endif
