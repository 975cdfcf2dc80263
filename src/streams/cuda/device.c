#include "streams/cuda/device.h"

#include <inttypes.h>

static xg_status push_context(xg_scope *scope) {
  XG_TRY(XG_CUDA(scope, cuCtxPushCurrent, scope->executor->context));
  scope->pushed_context = true;
  return XG_OK;
}

// Whoever brings a stream most likely has the context current already, which saves a call.
static xg_status borrow_context(xg_scope *scope) {
  CUcontext current = NULL;
  XG_TRY(XG_CUDA(scope, cuCtxGetCurrent, &current));
  return current == scope->executor->context ? XG_OK : push_context(scope);
}

// Work on a captured stream would become part of the caller's graph, along with the events that
// order our own memory. The legacy stream counts as captured while a stream that it waits for is.
static xg_status refuse_captured(xg_scope *scope, CUstream stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = scope->driver->cuStreamIsCapturing(stream, &state);
  bool is_implied = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  XG_TRY(xg_driver_check(scope, "cuStreamIsCapturing", is_implied ? CUDA_SUCCESS : result));
  if (!is_implied && state == CU_STREAM_CAPTURE_STATUS_NONE) return XG_OK;
  return xg_invalid(
      "the stream %s being captured into a CUDA graph, and this work cannot be captured",
      is_implied ? "is the legacy one, and waits for another that is" : "is");
}

static xg_status leave_on_failure(xg_scope *scope, xg_status status) {
  return status ? xg_scope_leave(scope, status) : XG_OK;
}

xg_status xg_scope_enter_unrelaxed(xg_executor *executor, CUstream stream, xg_scope *out_scope) {
  *out_scope = (xg_scope){.driver = executor->driver, .executor = executor};
  if (xg_stream_or_own(executor, stream) == executor->stream) return push_context(out_scope);
  XG_TRY(borrow_context(out_scope));
  return leave_on_failure(out_scope, refuse_captured(out_scope, stream));
}

xg_status xg_scope_relax(xg_scope *scope) {
  if (scope->is_relaxed) return XG_OK;
  scope->is_relaxed = true;
  scope->callers_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  return XG_CUDA(scope, cuThreadExchangeStreamCaptureMode, &scope->callers_capture_mode);
}

xg_status xg_scope_enter(xg_executor *executor, CUstream stream, xg_scope *out_scope) {
  XG_TRY(xg_scope_enter_unrelaxed(executor, stream, out_scope));
  return leave_on_failure(out_scope, xg_scope_relax(out_scope));
}

xg_status xg_scope_leave(xg_scope *scope, xg_status status) {
  CUstreamCaptureMode mode = scope->callers_capture_mode;
  if (scope->is_relaxed && mode != CU_STREAM_CAPTURE_MODE_RELAXED)
    status = xg_status_first(status, XG_CUDA(scope, cuThreadExchangeStreamCaptureMode, &mode));
  if (!scope->pushed_context) return status;
  CUcontext popped = NULL;
  return xg_status_first(status, XG_CUDA(scope, cuCtxPopCurrent, &popped));
}

xg_status xg_scope_check_cancelled(const xg_scope *scope) {
  xg_executor *executor = scope->executor;
  if (!atomic_load(executor->cancelled)) return XG_OK;
  pthread_mutex_lock(&executor->lock);
  xg_status status = xg_status_copy(executor->failure);
  pthread_mutex_unlock(&executor->lock);
  return status ? status : xg_fail(XG_CAUSE_CANCELLED, "the run was cancelled");
}

xg_status xg_scope_allocate(xg_scope *scope, int64_t bytes, CUstream stream,
                            xg_device_address *out_address) {
  *out_address = 0;
  assert(scope->is_relaxed && bytes >= 0);
  if (bytes == 0) return XG_OK;
  scope->counts.allocations++;
  CUmemoryPool pool = scope->executor->pool;
  CUdeviceptr address = 0;
  xg_status status =
      pool ? XG_CUDA(scope, cuMemAllocFromPoolAsync, &address, (size_t)bytes, pool, stream)
           : XG_CUDA(scope, cuMemAlloc, &address, (size_t)bytes);
  if (!status) *out_address = address;
  return xg_status_annotate(status, "cannot allocate %" PRId64 " bytes of device memory", bytes);
}

xg_status xg_scope_free(xg_scope *scope, xg_device_address address, CUstream stream) {
  if (!address) return XG_OK;
  if (scope->executor->pool) return XG_CUDA(scope, cuMemFreeAsync, address, stream);
  xg_status status = xg_scope_synchronize(scope, stream);
  return xg_status_first(status, XG_CUDA(scope, cuMemFree, address));
}

xg_status xg_scope_allocate_pinned(xg_scope *scope, size_t bytes, void **out_memory) {
  assert(scope->is_relaxed);
  scope->counts.allocations++;
  return XG_CUDA(scope, cuMemHostAlloc, out_memory, bytes, 0);
}

xg_status xg_scope_synchronize(xg_scope *scope, CUstream stream) {
  scope->counts.host_waits++;
  return XG_CUDA(scope, cuStreamSynchronize, stream);
}

xg_status xg_scope_query_event(xg_scope *scope, CUevent event, bool *out_done) {
  assert(scope->is_relaxed);
  CUresult result = scope->driver->cuEventQuery(event);
  *out_done = result == CUDA_SUCCESS;
  return xg_driver_check(scope, "cuEventQuery",
                         result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result);
}

xg_status xg_scope_load_module(xg_scope *scope, const void *image, CUmodule *out_module) {
  char log[2048] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the size in a pointer's place.
  void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
  CUmodule module = NULL;
  xg_status status =
      XG_CUDA(scope, cuModuleLoadDataEx, &module, image, XG_LENGTH(options), options, values);
  *out_module = status ? NULL : module;
  return log[0] ? xg_status_annotate(status, "%s", log) : status;
}

static pthread_rwlock_t capture_lock = PTHREAD_RWLOCK_INITIALIZER;
void xg_lock_for_capture(void) { pthread_rwlock_rdlock(&capture_lock); }
void xg_lock_out_captures(void) { pthread_rwlock_wrlock(&capture_lock); }
void xg_unlock_captures(void) { pthread_rwlock_unlock(&capture_lock); }
