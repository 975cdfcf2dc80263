// The executor from the inside: what the rest of the runtime does while its context is current.
#ifndef XG_STREAMS_CUDA_DEVICE_H
#define XG_STREAMS_CUDA_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "streams/cuda/driver.h"

struct xg_executor {
  const xg_driver *driver;
  xg_hardware hardware;
  CUdevice device;
  CUcontext context;
  CUstream stream;
  CUmemoryPool pool;  // NULL where the device has no stream-ordered allocator.
  // One word of mapped pinned memory, which the host sets and the device's loops read.
  atomic_uint *cancelled;
  CUdeviceptr cancelled_on_device;
  pthread_mutex_t lock;  // Guards the rest.
  xg_status failure;     // Why it was cancelled, if its caller did not do that.
  struct xg_staging *idle_staging;
};

// Makes the context current and relaxes the scope, for work on `stream`. A stream that is being
// captured is refused. It may be NULL, which is the executor's own. A scope that was entered must
// be left.
xg_status xg_scope_enter(xg_executor *executor, CUstream stream, xg_scope *out_scope);
// The same for a run, which saves two calls if all that it does is launch a graph.
xg_status xg_scope_enter_unrelaxed(xg_executor *executor, CUstream stream, xg_scope *out_scope);
// While any thread captures in CUDA's global mode, calls that allocate, wait or query fail and
// spoil that capture, unless the calling thread's mode is relaxed. This makes it so.
xg_status xg_scope_relax(xg_scope *scope);
// Restores the caller's context and capture mode, and returns `status` or else its own failure.
xg_status xg_scope_leave(xg_scope *scope, xg_status status);

// The body of a function that does one thing in the executor's context.
#define XG_RETURN_IN_SCOPE(executor, scope, expression) \
  XG_RETURN_ON_STREAM(executor, NULL, scope, expression)
#define XG_RETURN_ON_STREAM(executor, stream, scope, expression) \
  xg_scope scope;                                                \
  XG_TRY(xg_scope_enter(executor, stream, &(scope)));            \
  return xg_scope_leave(&(scope), expression)

static inline CUstream xg_stream_or_own(const xg_executor *executor, CUstream stream) {
  return stream ? stream : executor->stream;
}

static inline xg_status xg_status_copy(xg_status status) {
  return status ? xg_fail(xg_status_cause(status), "%s", xg_status_message(status)) : XG_OK;
}

xg_status xg_scope_check_cancelled(const xg_scope *scope);
xg_status xg_scope_allocate(xg_scope *scope, int64_t bytes, CUstream stream,
                            xg_device_address *out_address);
xg_status xg_scope_free(xg_scope *scope, xg_device_address address, CUstream stream);
xg_status xg_scope_allocate_pinned(xg_scope *scope, size_t bytes, void **out_memory);
xg_status xg_scope_synchronize(xg_scope *scope, CUstream stream);
xg_status xg_scope_query_event(xg_scope *scope, CUevent event, bool *out_done);

// Loads PTX or a cubin. An error carries the driver's log.
xg_status xg_scope_load_module(xg_scope *scope, const void *image, CUmodule *out_module);

// For clean-up: releases a handle unless it is NULL. A failure could change nothing, so is dropped,
// and `refused` still speaks of the failure that is being cleaned up after.
#define XG_RELEASE(scope, function, handle)  \
  do {                                       \
    if (!(handle)) break;                    \
    (scope)->counts.driver_calls++;          \
    (void)(scope)->driver->function(handle); \
  } while (0)

// Making or destroying a library's handle, or unloading code, may synchronize the whole device,
// which invalidates any capture on another thread. So captures share a lock that those take alone.
void xg_lock_for_capture(void);
void xg_lock_out_captures(void);
void xg_unlock_captures(void);

void xg_staging_release_all(xg_scope *scope);

#endif
