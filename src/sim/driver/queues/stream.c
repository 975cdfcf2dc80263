#include "sim/driver/queues/stream.h"

#include "sim/driver/graphs/capture.h"
#include "sim/driver/handles.h"

static void destroy_stream(void *stream) {
  xg_sim_leave_capture(stream);
  xg_sim_remove_stream(stream);
}

static const xg_sim_kind stream_kind = {.noun = "stream", .destroy = destroy_stream};
static const xg_sim_kind per_thread_kind = {.noun = "stream"};

static xg_sim_stream *per_thread_stream(void) {
  CUstream *handle = &xg_sim_this_thread()->default_streams[xg_sim_current_device()];
  if (!xg_sim_is_live(&per_thread_kind, *handle)) {
    xg_sim_stream *stream = xg_sim_add_stream(CU_STREAM_DEFAULT);
    *handle = stream->per_thread_handle = xg_sim_open_handle(&per_thread_kind, stream);
  }
  return xg_sim_find_object(&per_thread_kind, *handle);
}

CUresult xg_sim_find_stream(CUstream handle, xg_sim_stream **out_stream) {
  *out_stream = !handle || handle == CU_STREAM_LEGACY
                    ? xg_sim_legacy_stream(xg_sim_current_device())
                : handle == CU_STREAM_PER_THREAD ? per_thread_stream()
                                                 : xg_sim_find_object(&stream_kind, handle);
  return *out_stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult xg_sim_open_stream(CUstream handle, xg_sim_stream **out_stream) {
  XG_SIM_TRY(xg_sim_find_stream(handle, out_stream));
  return xg_sim_check_capture_rules(*out_stream);
}

CUresult xg_sim_submit(CUstream handle, xg_sim_task *task) {
  xg_sim_stream *stream = NULL;
  CUresult error = xg_sim_open_stream(handle, &stream);
  if (error == CUDA_SUCCESS && stream->device != task->device)
    error = XG_SIM_REFUSE(CUDA_ERROR_INVALID_HANDLE,
                          "the stream belongs to device %d, and the work to device %d",
                          stream->device, task->device);
  if (error == CUDA_SUCCESS && stream->capture)
    error = xg_sim_capture_task(stream, task);
  else if (error == CUDA_SUCCESS)
    xg_sim_enqueue_task(stream, xg_sim_retain_task(task));
  xg_sim_release_task(task);
  return error;
}

static CUresult mark_for_host(CUstream handle, xg_sim_marker **out_marker) {
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_open_stream(handle, &stream));
  XG_SIM_TRY(xg_sim_forbid_capture(
      stream, "the host cannot wait for or query a stream that is being captured"));
  *out_marker = xg_sim_enqueue_marker(stream);
  return CUDA_SUCCESS;
}

CUresult xg_sim_synchronize_stream(CUstream handle) {
  xg_sim_marker *marker = NULL;
  XG_SIM_TRY(mark_for_host(handle, &marker));
  return xg_sim_wait(marker);
}

static CUresult create_stream(CUstream *out_stream, unsigned flags) {
  XG_SIM_REQUIRE_POINTER(out_stream);
  XG_SIM_REQUIRE(flags <= CU_STREAM_NON_BLOCKING, "unknown flags in %#x", flags);
  *out_stream = xg_sim_open_handle(&stream_kind, xg_sim_add_stream(flags));
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *out_stream, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return create_stream(out_stream, flags);
}

// A priority is only a hint, so it must not change what a program computes.
CUresult cuStreamCreateWithPriority(CUstream *out_stream, unsigned flags, int priority) {
  (void)priority;
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return create_stream(out_stream, flags);
}

CUresult cuStreamDestroy(CUstream handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_RELEASES);
  return xg_sim_destroy_object(&stream_kind, handle);
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *out_flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(out_flags);
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_find_stream(handle, &stream));
  *out_flags = stream->flags;
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  xg_sim_marker *marker = NULL;
  XG_SIM_TRY(mark_for_host(handle, &marker));
  return xg_sim_poll(marker);
}

CUresult cuStreamSynchronize(CUstream handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE | XG_SIM_RELEASES);
  XG_SIM_TRY(xg_sim_synchronize_stream(handle));
  return xg_sim_deferred_error();
}
