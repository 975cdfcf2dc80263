// Triangular solves, by cuBLAS.
#include <inttypes.h>

#include "streams/format/checks.h"
#include "streams/libraries/blas.h"

static void code_solve(xg_codec *codec, xg_step *step) {
  static const int transpositions[] = {XG_NO_TRANSPOSE, XG_TRANSPOSE, XG_ADJOINT};
  xg_plan_solve *solve = &step->solve;
  xg_code_type(codec, &solve->type);
  xg_code_int64(codec, &solve->m);
  xg_code_int64(codec, &solve->n);
  xg_code_int64(codec, &solve->batch);
  xg_code_bool(codec, &solve->attributes.left_side);
  xg_code_bool(codec, &solve->attributes.lower);
  xg_code_bool(codec, &solve->attributes.unit_diagonal);
  XG_CODE_CHOICE(codec, solve->attributes.transpose_a, transpositions);
}

static xg_status check_solve(const xg_step *step) {
  const xg_plan_solve *solve = &step->solve;
  XG_VALIDATE(xg_within(solve->m, 0, INT32_MAX) && xg_within(solve->n, 0, INT32_MAX) &&
                  solve->batch >= 0 && xg_is_blas_type(solve->type),
              "cuBLAS has no such solve");
  int64_t order = solve->attributes.left_side ? solve->m : solve->n;
  int64_t batch_bytes = xg_saturating_multiply(solve->batch, xg_type_bytes(solve->type));
  XG_TRY(xg_check_holds(step, 0, xg_saturating_multiply(order * order, batch_bytes)));
  return xg_check_written(step, 1, xg_saturating_multiply(solve->m * solve->n, batch_bytes));
}

static void print_solve(xg_text *text, const xg_step *step) {
  const xg_plan_solve *solve = &step->solve;
  xg_text_printf(text, " %s m=%" PRId64 " n=%" PRId64 " batch=%" PRId64, xg_type_name(solve->type),
                 solve->m, solve->n, solve->batch);
}

// A batch needs a table of addresses for A, and one for B.
static xg_status prepare_solve(xg_scope *scope, xg_program *program, const xg_step *step,
                               int64_t *out_scratch_bytes) {
  if (step->solve.batch <= 1) return XG_OK;
  *out_scratch_bytes =
      2 * xg_min(step->solve.batch, XG_BATCH_LIMIT) * (int64_t)sizeof(xg_device_address);
  return program->address_module ? XG_OK : xg_load_address_helper(scope, program);
}

// With a `count`, `a` and `b` are tables of that many addresses. Without, they are the matrices.
static xg_status call_solver(xg_run *run, const xg_plan_solve *solve, void *a, void *b, int count) {
  static const cublasOperation_t operations[] = {
      [XG_NO_TRANSPOSE] = CUBLAS_OP_N, [XG_TRANSPOSE] = CUBLAS_OP_T, [XG_ADJOINT] = CUBLAS_OP_C};
  const xg_triangular_attributes *attributes = &solve->attributes;
  cublasSideMode_t side = attributes->left_side ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
  cublasFillMode_t fill = attributes->lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  cublasDiagType_t diagonal = attributes->unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  int m = (int)solve->m, n = (int)solve->n, order = attributes->left_side ? m : n;
#define SOLVE_ARGUMENTS(one)                                                                     \
  xg_blas_of(run)->handle, side, fill, operations[attributes->transpose_a], diagonal, m, n, one, \
      a, order, b, m
#define SOLVE(function, one)                                            \
  (count ? XG_BLAS(run, function##Batched, SOLVE_ARGUMENTS(one), count) \
         : XG_BLAS(run, function, SOLVE_ARGUMENTS(one)))
  switch (solve->type) {
    case XG_F32: return SOLVE(cublasStrsm, &(float){1});
    case XG_F64: return SOLVE(cublasDtrsm, &(double){1});
    case XG_C64: return SOLVE(cublasCtrsm, &(cuComplex){.x = 1});
    default: return SOLVE(cublasZtrsm, &(cuDoubleComplex){.x = 1});
  }
}

static xg_status list_addresses(xg_run *run, int stream, xg_device_address table,
                                xg_device_address first, int64_t stride, int64_t count) {
  xg_helper_call call = {XG_HELPER_LIST_ADDRESSES, {count, table, first, stride}};
  return xg_launch_helper(run, call, stream, count);
}

// cuBLAS takes a batch as tables of addresses, which a kernel writes so that they can be captured.
static xg_status issue_solve(xg_run *run, const xg_placed_step *placed) {
  const xg_plan_solve *solve = &placed->step->solve;
  if (solve->m == 0 || solve->n == 0 || solve->batch == 0) return XG_OK;
  XG_TRY(xg_blas_select_stream(run, placed->stream));
  xg_device_address a = xg_run_address(run, &placed->step->buffers[0]);
  xg_device_address b = xg_run_address(run, &placed->step->buffers[1]);
  if (solve->batch == 1) return call_solver(run, solve, xg_as_pointer(a), xg_as_pointer(b), 0);
  int64_t order = solve->attributes.left_side ? solve->m : solve->n;
  int64_t a_stride = order * order * xg_type_bytes(solve->type);
  int64_t b_stride = solve->m * solve->n * xg_type_bytes(solve->type);
  for (int64_t done = 0; done < solve->batch; done += XG_BATCH_LIMIT) {
    int64_t count = xg_min(solve->batch - done, XG_BATCH_LIMIT);
    xg_device_address a_table = xg_run_scratch(run, placed);
    xg_device_address b_table = a_table + count * sizeof(xg_device_address);
    XG_TRY(list_addresses(run, placed->stream, a_table, a + done * a_stride, a_stride, count));
    XG_TRY(list_addresses(run, placed->stream, b_table, b + done * b_stride, b_stride, count));
    XG_TRY(call_solver(run, solve, xg_as_pointer(a_table), xg_as_pointer(b_table), (int)count));
  }
  return XG_OK;
}

const xg_library_call xg_solve_call = {
    .library = XG_CUBLAS,
    .buffer_count = 2,
    .code = code_solve,
    .check = check_solve,
    .print = print_solve,
    .prepare = prepare_solve,
    .issue = issue_solve,
};
