// Factorizations of large matrices, by cuSOLVER, one matrix of a batch after another.
//
// These are its typed routines, which need no workspace on the host. It promises nothing about
// graphs, and its iterations wait for the stream, so no call is captured. A handle holds memory of
// its own, so each stream has one.
#include <cusolverDn.h>
#include <stdio.h>

#include "streams/libraries/factorization.h"

// These signatures are the same in CUDA 12 and 13.
#define ROUTINE(X, name) X(cusolverDn##name) X(cusolverDn##name##_bufferSize)
// clang-format off
#define ROUTINES_OF(X, letter, orgqr, syevd)                                                      \
  ROUTINE(X, letter##potrf) ROUTINE(X, letter##getrf) ROUTINE(X, letter##geqrf)                   \
  ROUTINE(X, letter##orgqr) ROUTINE(X, letter##syevd) ROUTINE(X, letter##gesvd)
#define SOLVER_FUNCTIONS(X)                                                                       \
  X(cusolverDnCreate) X(cusolverDnDestroy) X(cusolverDnSetStream)                                 \
  ROUTINES_OF(X, S, orgqr, syevd) ROUTINES_OF(X, D, orgqr, syevd)                                 \
  ROUTINES_OF(X, C, ungqr, heevd) ROUTINES_OF(X, Z, ungqr, heevd)
// clang-format on

typedef struct {
  SOLVER_FUNCTIONS(XG_AS_LIBRARY_FIELD)
} solver_library;

typedef struct {
  cusolverDnHandle_t *handles;  // By stream.
  int *work_lengths;            // By step, in elements.
} solver_state;

static xg_status check_result(xg_scope *scope, const char *function, cusolverStatus_t result) {
#define NAME(result) [result] = #result
  static const char *const names[] = {
      NAME(CUSOLVER_STATUS_NOT_INITIALIZED), NAME(CUSOLVER_STATUS_ALLOC_FAILED),
      NAME(CUSOLVER_STATUS_INVALID_VALUE),   NAME(CUSOLVER_STATUS_ARCH_MISMATCH),
      NAME(CUSOLVER_STATUS_INTERNAL_ERROR),  NAME(CUSOLVER_STATUS_EXECUTION_FAILED),
      NAME(CUSOLVER_STATUS_NOT_SUPPORTED),
  };
  scope->counts.driver_calls++;
  if (result == CUSOLVER_STATUS_SUCCESS) return XG_OK;
  scope->refused = false;
  char number[32];
  (void)snprintf(number, sizeof number, "error %d", result);
  bool is_named = (int)result < XG_LENGTH(names) && names[result];
  return xg_call_failure(scope, result == CUSOLVER_STATUS_ALLOC_FAILED, function,
                         is_named ? names[result] : number);
}

#define CUSOLVER(run, function, ...) \
  check_result(                      \
      &(run)->scope, #function,      \
      ((const solver_library *)(run)->program->libraries[XG_CUSOLVER])->function(__VA_ARGS__))

// Calls a routine in the problem's precision.
#define TYPED(real, complex, ...)                                                        \
  (problem->is_complex                                                                   \
       ? (problem->is_double ? CUSOLVER(run, cusolverDnZ##complex, handle, __VA_ARGS__)  \
                             : CUSOLVER(run, cusolverDnC##complex, handle, __VA_ARGS__)) \
       : (problem->is_double ? CUSOLVER(run, cusolverDnD##real, handle, __VA_ARGS__)     \
                             : CUSOLVER(run, cusolverDnS##real, handle, __VA_ARGS__)))
#define ALIKE(name, ...) TYPED(name, name, __VA_ARGS__)

static cusolverEigMode_t eigen_mode(const xg_factorization *problem) {
  return problem->has_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

static xg_status measure_work(xg_run *run, cusolverDnHandle_t handle,
                              const xg_factorization *problem, int *out_length) {
  int m = (int)problem->rows, n = (int)problem->columns, k = (int)problem->reflections;
  switch (problem->routine) {
    case XG_LAPACK_CHOLESKY:
      return ALIKE(potrf_bufferSize, CUBLAS_FILL_MODE_LOWER, n, NULL, n, out_length);
    case XG_LAPACK_LU: return ALIKE(getrf_bufferSize, m, n, NULL, m, out_length);
    case XG_LAPACK_QR: return ALIKE(geqrf_bufferSize, m, n, NULL, m, out_length);
    case XG_LAPACK_Q:
      return TYPED(orgqr_bufferSize, ungqr_bufferSize, m, n, k, NULL, m, NULL, out_length);
    case XG_LAPACK_EIGH:
      return TYPED(syevd_bufferSize, heevd_bufferSize, eigen_mode(problem), CUBLAS_FILL_MODE_LOWER,
                   n, NULL, n, NULL, out_length);
    default: return ALIKE(gesvd_bufferSize, m, n, out_length);
  }
}

static xg_status factor_one(xg_run *run, cusolverDnHandle_t handle, const xg_factorization *problem,
                            void *const *arrays, void *work, int length) {
  int m = (int)problem->rows, n = (int)problem->columns, k = (int)problem->reflections;
  void *a = arrays[XG_ARRAY_MATRIX], *values = arrays[XG_ARRAY_VALUES];
  int *info = arrays[XG_ARRAY_STATUS];
  signed char job = problem->has_vectors ? 'S' : 'N';
  switch (problem->routine) {
    case XG_LAPACK_CHOLESKY:
      return ALIKE(potrf, CUBLAS_FILL_MODE_LOWER, n, a, n, work, length, info);
    case XG_LAPACK_LU: return ALIKE(getrf, m, n, a, m, work, arrays[XG_ARRAY_PIVOTS], info);
    case XG_LAPACK_QR: return ALIKE(geqrf, m, n, a, m, values, work, length, info);
    case XG_LAPACK_Q: return TYPED(orgqr, ungqr, m, n, k, a, m, values, work, length, info);
    case XG_LAPACK_EIGH:
      return TYPED(syevd, heevd, eigen_mode(problem), CUBLAS_FILL_MODE_LOWER, n, a, n, values, work,
                   length, info);
    default:
      return ALIKE(gesvd, job, job, m, n, a, m, values, arrays[XG_ARRAY_LEFT], m,
                   arrays[XG_ARRAY_RIGHT], n, work, length, NULL, info);
  }
}

static xg_status issue_cusolver(xg_run *run, const xg_placed_step *placed) {
  const xg_factorization *problem = &placed->step->cusolver;
  const solver_state *state = run->resources->library_states[XG_CUSOLVER];
  cusolverDnHandle_t handle = state->handles[placed->stream];
  XG_TRY(CUSOLVER(run, cusolverDnSetStream, handle, xg_run_stream(run, placed->stream)));
  const xg_device_address *firsts = xg_run_buffer_table(run, placed->step);
  for (int64_t position = 0; position < problem->batch; position++) {
    void *arrays[XG_ARRAY_COUNT];
    for (int i = 0; i < XG_ARRAY_COUNT; i++)
      arrays[i] = xg_as_pointer(firsts[i] + position * xg_array_use_of(problem, i).bytes);
    XG_TRY(xg_scope_check_cancelled(&run->scope));
    XG_TRY(factor_one(run, handle, problem, arrays,
                      xg_as_pointer(run->resources->workspaces[placed->stream]),
                      state->work_lengths[placed->index]));
  }
  return XG_OK;
}

static xg_status open_handles(xg_run *run, int64_t *workspace_bytes, void **out_state) {
  const xg_placement *placement = &run->program->placement;
  xg_arena *arena = &run->resources->arena;
  solver_state *state = *out_state = XG_NEW(arena, solver_state);
  state->handles = XG_NEW_ARRAY(arena, cusolverDnHandle_t, placement->stream_count);
  state->work_lengths = XG_NEW_ARRAY(arena, int, placement->steps.count);
  for (int i = 0; i < placement->steps.count; i++) {
    const xg_placed_step *placed = placement->steps.items[i];
    if (placed->step->kind != XG_STEP_CUSOLVER) continue;
    const xg_factorization *problem = &placed->step->cusolver;
    cusolverDnHandle_t handle = state->handles[placed->stream];
    if (!handle) XG_TRY(CUSOLVER(run, cusolverDnCreate, &handle));
    state->handles[placed->stream] = handle;
    XG_TRY(measure_work(run, handle, problem, &state->work_lengths[i]));
    int64_t bytes =
        xg_max(state->work_lengths[i], 1) * xg_array_use_of(problem, XG_ARRAY_MATRIX).element_bytes;
    workspace_bytes[placed->stream] = xg_max(workspace_bytes[placed->stream], bytes);
  }
  return XG_OK;
}

static void close_handles(xg_run *run, void *state) {
  const cusolverDnHandle_t *handles = ((const solver_state *)state)->handles;
  for (int i = 0; i < run->program->placement.stream_count; i++)
    if (handles[i]) xg_status_free(CUSOLVER(run, cusolverDnDestroy, handles[i]));
}

#define AS_BINDING(name) XG_LIBRARY_BINDING(solver_library, name)
static const xg_binding bindings[] = {SOLVER_FUNCTIONS(AS_BINDING)};

const xg_library xg_cusolver = {
    .name = "cuSOLVER",
    .python_package = "nvidia-cusolver-cu12",
    .soname_for_12 = "libcusolver.so.11",
    .soname_for_13 = "libcusolver.so.12",
    .optional_pass = "cusolver",
    .bindings = {bindings, XG_LENGTH(bindings)},
    .open = open_handles,
    .close = close_handles,
};

const xg_library_call xg_cusolver_call = {
    .library = XG_CUSOLVER,
    .buffer_count = XG_ARRAY_COUNT,
    .is_never_captured = true,
    .code = xg_code_factorization,
    .check = xg_check_factorization,
    .print = xg_print_factorization,
    .issue = issue_cusolver,
};
