// Triangular solves. Only the named triangle is read, less its diagonal if that is taken as ones.
#include <string.h>

#include "sim/driver/timing.h"
#include "sim/libraries/host_blas.h"

typedef struct {
  xg_sim_task task;
  xg_sim_solve solve;
} solve_task;

static bool read_triangle(xg_sim_execution *execution, const xg_sim_solve *solve,
                          const xg_sim_matrix *a, const xg_sim_region *b) {
  int64_t skipped = solve->diagonal == CUBLAS_DIAG_UNIT;
  bool is_lower = solve->triangle == CUBLAS_FILL_MODE_LOWER;
  for (int64_t column = 0; column < a->columns; column++) {
    int64_t first = is_lower ? column + skipped : 0,
            end = is_lower ? a->rows : column + 1 - skipped;
    if (first == end) continue;
    xg_sim_matrix part = {
        .address = a->address + (column * a->leading + first) * xg_sim_data_bytes(a->type),
        .type = a->type,
        .rows = end - first,
        .columns = 1};
    xg_sim_region region = xg_sim_matrix_region("A", &part, 1);
    if (!xg_sim_check_apart(execution, &region, b) ||
        !xg_sim_check_outside_workspace(execution, &region, solve->workspace) ||
        !xg_sim_read_region(execution, &region))
      return false;
  }
  return true;
}

static void solve_on_host(const xg_sim_cblas *blas, const xg_sim_solve *solve, double complex alpha,
                          const void *a, void *b) {
#define TRSM(name, scale)                                                                        \
  blas->name(CblasColMajor, solve->side == CUBLAS_SIDE_LEFT ? CblasLeft : CblasRight,            \
             solve->triangle == CUBLAS_FILL_MODE_LOWER ? CblasLower : CblasUpper,                \
             xg_sim_host_operation(solve->operation),                                            \
             solve->diagonal == CUBLAS_DIAG_UNIT ? CblasUnit : CblasNonUnit, (int)solve->b.rows, \
             (int)solve->b.columns, scale, a, (int)solve->a.leading, b, (int)solve->b.leading)
  switch (solve->a.type) {
    case CUDA_R_32F: TRSM(strsm, (float)creal(alpha)); break;
    case CUDA_R_64F: TRSM(dtrsm, creal(alpha)); break;
    case CUDA_C_32F: TRSM(ctrsm, &(float complex){(float complex)alpha}); break;
    default: TRSM(ztrsm, &alpha);
  }
#undef TRSM
}

// With alpha zero the solution is zero, and neither matrix is read.
static bool solve_one(xg_sim_execution *execution, const xg_sim_solve *solve, double complex alpha,
                      const xg_sim_matrix *a, const xg_sim_matrix *b) {
  xg_sim_region region = xg_sim_matrix_region("B", b, 1);
  if (!xg_sim_check_outside_workspace(execution, &region, solve->workspace)) return false;
  if (alpha != 0 &&
      !(read_triangle(execution, solve, a, &region) && xg_sim_read_region(execution, &region)))
    return false;
  void *solution = xg_sim_write_region(execution, &region);
  if (!solution || xg_sim_is_sampling()) return solution != NULL;
  const void *triangle =
      alpha != 0 ? xg_sim_resolve(xg_sim.memory, a->address, 1, execution->fault) : solution;
  if (!triangle) return xg_sim_blame(execution);
  const xg_sim_cblas *blas = xg_sim_host_blas(execution);
  if (blas) solve_on_host(blas, solve, alpha, triangle, solution);
  return blas != NULL;
}

static bool follow_pointer(xg_sim_execution *execution, int64_t batch, xg_sim_matrix *matrix) {
  const void *entry =
      xg_sim_read_bytes(execution, matrix->address + batch * sizeof(uint64_t), sizeof(uint64_t));
  if (!entry) return false;
  memcpy(&matrix->address, entry, sizeof matrix->address);
  if (matrix->address % xg_sim_data_bytes(matrix->type) == 0) return true;
  xg_sim_fail(execution->fault, XG_SIM_FAULT_MISALIGNED,
              "a matrix is not aligned to the size of its elements");
  return xg_sim_blame(execution);
}

static xg_sim_call describe_call(const xg_sim_solve *solve) {
  int parts = xg_sim_is_complex_data(solve->a.type) ? 2 : 1;
  double batch = (double)solve->batch_count, order = (double)solve->a.rows;
  double bytes = batch * xg_sim_matrix_bytes(&solve->b, 1);
  return (xg_sim_call){
      .kind = XG_SIM_SOLVE_CALL,
      .operands = {xg_sim_reading(solve->a.address, batch * xg_sim_matrix_bytes(&solve->a, 1) / 2),
                   {solve->b.address, bytes, bytes, bytes, 0, 0}},
      .operations =
          parts * parts * order * (double)solve->b.rows * (double)solve->b.columns * batch,
      .element_bytes = xg_sim_data_bytes(solve->a.type) / parts,
      .depth = order,
      .batch = batch};
}

static bool run_solve(const xg_sim_task *task, xg_sim_execution *execution) {
  const xg_sim_solve *solve = &((const solve_task *)task)->solve;
  double complex alpha;
  xg_sim.totals.library_calls++;
  if (!xg_sim_read_scalar(execution, &solve->alpha, &alpha)) return false;
  xg_sim_charge_call(execution, describe_call(solve));
  // Under sampling, the kernel that fills in the pointers has not run in full.
  bool has_matrices = !solve->is_batched || !xg_sim_is_sampling();
  for (int64_t batch = 0; batch < solve->batch_count && has_matrices; batch++) {
    xg_sim_matrix a = solve->a, b = solve->b;
    if (solve->is_batched &&
        !(follow_pointer(execution, batch, &a) && follow_pointer(execution, batch, &b)))
      return false;
    if (!solve_one(execution, solve, alpha, &a, &b)) return false;
  }
  return xg_sim_use_workspace(execution, solve->workspace);
}

xg_sim_task *xg_sim_make_solve_task(const char *label, const xg_sim_solve *solve) {
  solve_task *made = xg_sim_new_library_task(sizeof *made, label, run_solve);
  made->solve = *solve;
  return &made->task;
}
