// Factorizations and triangular solves of real matrices that fit shared memory. A block holds one
// or several matrices there, and has a thread for each column of each.
//
// A hero is a fusion around a cholesky, a triangular-solve, or a call of LAPACK's getrf, geqrf or
// orgqr between the transposes that make it row-major.
#ifndef XG_GPU_KERNELS_ALGEBRA_CONFIG_H
#define XG_GPU_KERNELS_ALGEBRA_CONFIG_H

#include "gpu/kernels/analysis/family.h"

#define XG_BLOCK_MATRICES "block_matrix"

typedef enum {
  XG_MATRIX_CHOLESKY,
  XG_MATRIX_LU,
  XG_MATRIX_QR,
  XG_MATRIX_Q,
  XG_MATRIX_SOLVE,         // A column is one system.
  XG_MATRIX_SHARED_SOLVE,  // A row is, for when there are too few to give each a thread.
} xg_matrix_task;

typedef struct {
  xg_matrix_task task;
  xg_type type;
  int64_t batch;
  int64_t rows, columns;  // Of what the threads work on.
  int64_t steps;
  xg_triangular_attributes triangle;
  int64_t block_matrices;
} xg_matrix_config;

static inline bool xg_solves(const xg_matrix_config *config) {
  return config->task == XG_MATRIX_SOLVE || config->task == XG_MATRIX_SHARED_SOLVE;
}

// Whether the family can take this cholesky, triangular-solve or call.
bool xg_fits_block_matrices(const xg_target *target, const xg_instruction *instruction);

// An odd distance between rows lets a warp walk either way through all the banks.
static inline int64_t xg_row_pitch(int64_t columns) { return columns | 1; }
// Between two matrices of a block. Each thread of a warp then has a bank of its own, even where
// the warp spans several matrices.
int64_t xg_matrix_pitch(const xg_matrix_config *config, int64_t rows, int64_t columns);

enum { XG_REFLECTION_SCALARS = 2 };  // That a QR's step shares, after the scales of all steps.

void xg_emit_block_matrices(struct xg_elemental *emitter, const xg_section *section);

#endif
