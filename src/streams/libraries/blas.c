#include "streams/libraries/blas.h"

xg_status xg_blas_check(xg_run *run, const char *function, cublasStatus_t result) {
  xg_scope *scope = &run->scope;
  scope->counts.driver_calls++;
  if (result == CUBLAS_STATUS_SUCCESS) return XG_OK;
  bool out_of_memory = result == CUBLAS_STATUS_ALLOC_FAILED;
  scope->refused = !out_of_memory && result != CUBLAS_STATUS_INTERNAL_ERROR &&
                   result != CUBLAS_STATUS_NOT_INITIALIZED;
  return xg_call_failure(scope, out_of_memory, function,
                         xg_blas_functions(run)->cublasGetStatusName(result));
}

// Setting the stream discards the workspace, so the two always go together.
xg_status xg_blas_select_stream(xg_run *run, int stream) {
  xg_blas_state *blas = xg_blas_of(run);
  CUstream wanted = xg_run_stream(run, stream);
  xg_device_address workspace = run->resources->workspaces[stream];
  if (blas->stream == wanted && blas->workspace == workspace) return XG_OK;
  blas->stream = NULL;
  XG_TRY(XG_BLAS(run, cublasSetStream, blas->handle, wanted));
  XG_TRY(XG_BLAS(run, cublasSetWorkspace, blas->handle, xg_as_pointer(workspace),
                 (size_t)xg_blas_workspace_bytes(run->program->plan->architecture)));
  blas->stream = wanted;
  blas->workspace = workspace;
  return XG_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the descriptor fixes the signature.
static xg_status open_handles(xg_run *run, int64_t *workspace_bytes, void **out_state) {
  (void)workspace_bytes;
  xg_blas_state *blas = *out_state = XG_NEW(&run->resources->arena, xg_blas_state);
  blas->choices =
      XG_NEW_ARRAY(&run->resources->arena, xg_blas_choice, run->program->placement.steps.count);
  cublasHandle_t handle = NULL;
  cublasLtHandle_t lt_handle = NULL;
  XG_TRY(XG_BLAS(run, cublasCreate, &handle));
  blas->handle = handle;
  XG_TRY(XG_BLAS(run, cublasLtCreate, &lt_handle));
  blas->lt_handle = lt_handle;
  // Otherwise a product split along k may add up its parts in 16 bits.
  return XG_BLAS(run, cublasSetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

static void close_handles(xg_run *run, void *state) {
  const xg_blas_state *blas = state;
  if (blas->lt_handle) xg_status_free(XG_BLAS(run, cublasLtDestroy, blas->lt_handle));
  if (blas->handle) xg_status_free(XG_BLAS(run, cublasDestroy, blas->handle));
}

#define AS_BINDING(name) XG_LIBRARY_BINDING(xg_blas_library, name)
static const xg_binding bindings[] = {XG_BLAS_FUNCTIONS(AS_BINDING)};

// cuBLAS depends on cuBLASLt, so opening it finds the symbols of both, in matching versions.
const xg_library xg_cublas = {
    .name = "cuBLAS",
    .python_package = "nvidia-cublas-cu12",
    .soname_for_12 = "libcublas.so.12",
    .soname_for_13 = "libcublas.so.13",
    .bindings = {bindings, XG_LENGTH(bindings)},
    .workspace_bytes = xg_blas_workspace_bytes,
    .open = open_handles,
    .close = close_handles,
};
