// cuSOLVER's dense factorizations, which the host's LAPACK computes. Each spoils a workspace, and
// memory of its handle's own, so two that share either without an order between them race. NVIDIA
// promises nothing about graphs, so a call in a capture invalidates it.
#include "core/lapack/host.h"
#include "sim/driver/allocation.h"
#include "sim/driver/handles.h"
#include "sim/driver/queues/stream.h"
#include "sim/driver/timing.h"
#include "sim/libraries/blas.h"

#pragma GCC visibility push(default)
#include <cusolverDn.h>
#pragma GCC visibility pop

enum { OWN_BYTES = 256 };

typedef struct {
  CUstream stream;
  CUdeviceptr own_memory;
} solver_handle;

static void destroy_handle(void *handle) {
  xg_sim_allocation_record record;
  if (xg_sim_retire_allocation(((solver_handle *)handle)->own_memory, XG_SIM_DEVICE_MEMORY,
                               &record) == CUDA_SUCCESS)
    xg_sim_release_bytes(record.range);
  free(handle);
}

static const xg_sim_kind handle_kind = {.noun = "cuSOLVER handle", .destroy = destroy_handle};

static cusolverStatus_t solver_status(CUresult error) {
  switch (xg_sim_blas_status(error)) {
    case CUBLAS_STATUS_SUCCESS: return CUSOLVER_STATUS_SUCCESS;
    case CUBLAS_STATUS_NOT_INITIALIZED: return CUSOLVER_STATUS_NOT_INITIALIZED;
    case CUBLAS_STATUS_ALLOC_FAILED: return CUSOLVER_STATUS_ALLOC_FAILED;
    case CUBLAS_STATUS_INVALID_VALUE: return CUSOLVER_STATUS_INVALID_VALUE;
    case CUBLAS_STATUS_NOT_SUPPORTED: return CUSOLVER_STATUS_NOT_SUPPORTED;
    case CUBLAS_STATUS_INTERNAL_ERROR: return CUSOLVER_STATUS_INTERNAL_ERROR;
    default: return CUSOLVER_STATUS_EXECUTION_FAILED;
  }
}

#define ENTER(needs) XG_SIM_ENTER_AS(solver_status, needs)

static CUresult create_handle(cusolverDnHandle_t *out_handle) {
  XG_SIM_REQUIRE_POINTER(out_handle);
  CUdeviceptr own_memory = 0;
  XG_SIM_TRY(xg_sim_allocate_device_memory(OWN_BYTES, NULL, &own_memory));
  solver_handle *solver = xg_sim_new(sizeof *solver);
  solver->own_memory = own_memory;
  *out_handle = xg_sim_open_handle(&handle_kind, solver);
  return CUDA_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *out_handle) {
  ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  return solver_status(create_handle(out_handle));
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE | XG_SIM_RELEASES);
  CUresult fault = xg_sim_wait_for_device(XG_SIM_INCIDENTAL_WAIT);
  CUresult error = xg_sim_destroy_object(&handle_kind, handle);
  return solver_status(error != CUDA_SUCCESS ? error : fault);
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  ENTER(XG_SIM_CONTEXT);
  solver_handle *solver = xg_sim_find_object(&handle_kind, handle);
  if (solver) solver->stream = stream;
  return solver ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_NOT_INITIALIZED;
}

typedef struct {
  xg_sim_task task;
  xg_factorization problem;
  uint64_t addresses[XG_ARRAY_COUNT];
  xg_sim_range workspace, own_memory;
} factorization_task;

static xg_sim_call describe_call(const factorization_task *self) {
  const xg_factorization *problem = &self->problem;
  double bytes = (double)xg_array_use_of(problem, XG_ARRAY_MATRIX).bytes;
  return (xg_sim_call){.kind = XG_SIM_FACTORIZATION_CALL,
                       .operands = {{self->addresses[XG_ARRAY_MATRIX], bytes, bytes, bytes, 0, 0}},
                       .operations = xg_factorization_operations(problem),
                       .element_bytes = problem->is_double ? 8 : 4,
                       .depth = (double)xg_min(problem->rows, problem->columns),
                       .routine = problem->routine};
}

static bool reach_array(const factorization_task *self, xg_sim_execution *execution,
                        xg_lapack_array array, void **out_bytes) {
  xg_array_use use = xg_array_use_of(&self->problem, array);
  xg_sim_region region = {"an array", self->addresses[array], use.bytes, 1, {{1, 1}}};
  if (use.bytes == 0) return true;
  if (!xg_sim_check_outside_workspace(execution, &region, self->workspace)) return false;
  if (use.is_read && !(*out_bytes = (void *)xg_sim_read_region(execution, &region))) return false;
  return !use.is_written || (*out_bytes = xg_sim_write_region(execution, &region)) != NULL;
}

static bool run_factorization(const xg_sim_task *task, xg_sim_execution *execution) {
  const factorization_task *self = (const factorization_task *)task;
  void *arrays[XG_ARRAY_COUNT] = {0};
  xg_sim.totals.library_calls++;
  xg_sim_charge_call(execution, describe_call(self));
  for (int i = 0; i < XG_ARRAY_COUNT; i++)
    if (!reach_array(self, execution, i, &arrays[i])) return false;
  xg_status status = xg_sim_is_sampling() ? XG_OK : xg_factor_on_host(&self->problem, arrays);
  if (!status)
    return xg_sim_use_workspace(execution, self->workspace) &&
           xg_sim_use_workspace(execution, self->own_memory);
  xg_sim_fail(execution->fault, XG_SIM_FAULT_TRAP, "%s: %s", execution->label,
              xg_status_message(status));
  xg_status_free(status);
  return false;
}

// What a call says of its matrix.
typedef struct {
  cusolverDnHandle_t handle;
  xg_factorization problem;
  bool is_dense_and_lower;  // The only form that is simulated.
} request;

static int work_length(const xg_factorization *problem) {
  return (int)(problem->rows + problem->columns);
}

static CUresult check_request(const request *call) {
  XG_SIM_OBJECT(const solver_handle, solver, &handle_kind, call->handle);
  XG_SIM_REQUIRE(xg_is_valid_factorization(&call->problem), "the routine takes no such sizes");
  XG_SIM_REQUIRE_SUPPORT(call->is_dense_and_lower,
                         "only dense matrices, lower triangles and thin factors are simulated");
  return CUDA_SUCCESS;
}

static CUresult measure_work(request call, int *out_length) {
  XG_SIM_TRY(check_request(&call));
  XG_SIM_REQUIRE_POINTER(out_length);
  *out_length = work_length(&call.problem);
  return CUDA_SUCCESS;
}

static CUresult submit(request call, void *work, int length, const void *const *arrays) {
  XG_SIM_TRY(check_request(&call));
  XG_SIM_OBJECT(const solver_handle, solver, &handle_kind, call.handle);
  XG_SIM_REQUIRE(work && length >= work_length(&call.problem), "the workspace is too small");
  for (int i = 0; i < XG_ARRAY_COUNT; i++) {
    xg_array_use use = xg_array_use_of(&call.problem, i);
    XG_SIM_REQUIRE(use.bytes == 0 || (arrays[i] && (uintptr_t)arrays[i] % use.element_bytes == 0),
                   "an array is NULL, or not aligned to its elements");
  }
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_find_stream(solver->stream, &stream));
  if (stream->capture) return xg_sim_synchronize_stream(solver->stream);
  factorization_task *made =
      xg_sim_new_library_task(sizeof *made, xg_sim_this_thread()->call, run_factorization);
  made->problem = call.problem;
  for (int i = 0; i < XG_ARRAY_COUNT; i++) made->addresses[i] = (uintptr_t)arrays[i];
  int64_t work_bytes = (int64_t)length * xg_array_use_of(&call.problem, 0).element_bytes;
  made->workspace = (xg_sim_range){(uintptr_t)work, (uintptr_t)work + work_bytes};
  made->own_memory = (xg_sim_range){solver->own_memory, solver->own_memory + OWN_BYTES};
  return xg_sim_submit(solver->stream, &made->task);
}

#define REQUEST(T, R, routine, m, n, is_simulated, ...)                                         \
  (request) {                                                                                   \
    handle, {XG_LAPACK_##routine, sizeof(T) > sizeof(R), sizeof(R) == 8, 1, m, n, __VA_ARGS__}, \
        is_simulated                                                                            \
  }
#define MEASURE(call)    \
  ENTER(XG_SIM_CONTEXT); \
  return solver_status(measure_work(call, out_length))
#define SUBMIT(call, length, ...) \
  ENTER(XG_SIM_CONTEXT);          \
  return solver_status(submit(    \
      call, work, length, (const void *[XG_ARRAY_COUNT]){__VA_ARGS__, [XG_ARRAY_STATUS] = info}))

#define IS_LOWER (lda == n && triangle == CUBLAS_FILL_MODE_LOWER)
#define POTRF(T, R) REQUEST(T, R, CHOLESKY, n, n, IS_LOWER, .reflections = 0)
#define GETRF(T, R) REQUEST(T, R, LU, m, n, lda == m, .reflections = 0)
#define GEQRF(T, R) REQUEST(T, R, QR, m, n, lda == m, .reflections = 0)
#define ORGQR(T, R) REQUEST(T, R, Q, m, n, lda == m, .reflections = k)
#define SYEVD(T, R) \
  REQUEST(T, R, EIGH, n, n, IS_LOWER, .has_vectors = job == CUSOLVER_EIG_MODE_VECTOR)

// T is the type of an element, and R that of a real. A query for a workspace reads no array.
// NOLINTBEGIN(bugprone-macro-parentheses,readability-non-const-parameter): NVIDIA's signatures.
// clang-format off
#define DEFINE_ROUTINES(letter, T, R, orgqr, syevd)                                                \
  cusolverStatus_t cusolverDn##letter##potrf_bufferSize(cusolverDnHandle_t handle,                 \
      cublasFillMode_t triangle, int n, T *a, int lda, int *out_length) {                          \
    (void)a;                                                                                       \
    MEASURE(POTRF(T, R));                                                                          \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##potrf(cusolverDnHandle_t handle, cublasFillMode_t triangle, \
      int n, T *a, int lda, T *work, int length, int *info) {                                      \
    SUBMIT(POTRF(T, R), length, a);                                                                \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##getrf_bufferSize(cusolverDnHandle_t handle, int m, int n,   \
      T *a, int lda, int *out_length) {                                                            \
    (void)a;                                                                                       \
    MEASURE(GETRF(T, R));                                                                          \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##getrf(cusolverDnHandle_t handle, int m, int n, T *a,        \
      int lda, T *work, int *pivots, int *info) {                                                  \
    SUBMIT(GETRF(T, R), m + n, a, [XG_ARRAY_PIVOTS] = pivots);                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##geqrf_bufferSize(cusolverDnHandle_t handle, int m, int n,   \
      T *a, int lda, int *out_length) {                                                            \
    (void)a;                                                                                       \
    MEASURE(GEQRF(T, R));                                                                          \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##geqrf(cusolverDnHandle_t handle, int m, int n, T *a,        \
      int lda, T *scales, T *work, int length, int *info) {                                        \
    SUBMIT(GEQRF(T, R), length, a, scales);                                                        \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##orgqr##_bufferSize(cusolverDnHandle_t handle, int m, int n, \
      int k, const T *a, int lda, const T *scales, int *out_length) {                              \
    (void)a, (void)scales;                                                                         \
    MEASURE(ORGQR(T, R));                                                                          \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##orgqr(cusolverDnHandle_t handle, int m, int n, int k, T *a, \
      int lda, const T *scales, T *work, int length, int *info) {                                  \
    SUBMIT(ORGQR(T, R), length, a, scales);                                                        \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##syevd##_bufferSize(cusolverDnHandle_t handle,               \
      cusolverEigMode_t job, cublasFillMode_t triangle, int n, const T *a, int lda,                \
      const R *values, int *out_length) {                                                          \
    (void)a, (void)values;                                                                         \
    MEASURE(SYEVD(T, R));                                                                          \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##syevd(cusolverDnHandle_t handle, cusolverEigMode_t job,     \
      cublasFillMode_t triangle, int n, T *a, int lda, R *values, T *work, int length,             \
      int *info) {                                                                                 \
    SUBMIT(SYEVD(T, R), length, a, values);                                                        \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##gesvd_bufferSize(cusolverDnHandle_t handle, int m, int n,   \
      int *out_length) {                                                                           \
    MEASURE(REQUEST(T, R, SVD, m, n, true, .reflections = 0));                                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##letter##gesvd(cusolverDnHandle_t handle, signed char left_job,      \
      signed char right_job, int m, int n, T *a, int lda, R *values, T *left, int ldu, T *right,   \
      int ldvt, T *work, int length, R *unconverged, int *info) {                                  \
    bool is_thin = left_job == right_job && (left_job == 'S' || left_job == 'N') && !unconverged;  \
    SUBMIT(REQUEST(T, R, SVD, m, n, is_thin && lda == m && ldu == m && ldvt == n,                  \
                   .has_vectors = left_job == 'S'),                                                \
           length, a, values, [XG_ARRAY_LEFT] = left, right);                                      \
  }
// clang-format on

DEFINE_ROUTINES(S, float, float, orgqr, syevd)
DEFINE_ROUTINES(D, double, double, orgqr, syevd)
DEFINE_ROUTINES(C, cuComplex, float, ungqr, heevd)
DEFINE_ROUTINES(Z, cuDoubleComplex, double, ungqr, heevd)
// NOLINTEND(bugprone-macro-parentheses,readability-non-const-parameter)
