// Events. One stands for its latest record: a marker in a queue, or the frontier of a captured
// stream. A wait takes the record as it is at the time of the call. Elapsed times are the clock's
// predictions. Without it they are the host's, spent in simulating, and say nothing about a GPU.
#include "sim/driver/queues/event.h"

#include "sim/driver/graphs/capture.h"
#include "sim/driver/handles.h"
#include "sim/driver/queues/stream.h"

typedef struct {
  unsigned flags;
  xg_sim_marker *marker;
  xg_sim_capture_point captured;
} event;

static void destroy_event(void *object) {
  xg_sim_release_marker(((event *)object)->marker);
  free(object);
}

static const xg_sim_kind event_kind = {.noun = "event", .destroy = destroy_event};

CUresult cuEventCreate(CUevent *out_event, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(out_event);
  XG_SIM_REQUIRE_SUPPORT(!(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)),
                         "the flags %#x are not simulated", flags);
  event *created = xg_sim_new(sizeof *created);
  created->flags = flags;
  *out_event = xg_sim_open_handle(&event_kind, created);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_RELEASES);
  return xg_sim_destroy_object(&event_kind, handle);
}

static CUresult record(CUevent handle, CUstream stream_handle) {
  XG_SIM_OBJECT(event, recorded, &event_kind, handle);
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_open_stream(stream_handle, &stream));
  XG_SIM_TRY(xg_sim_check_owner(handle, stream->device));
  xg_sim_release_marker(recorded->marker);
  recorded->marker = stream->capture ? NULL : xg_sim_enqueue_marker(stream);
  recorded->captured = xg_sim_capture_point_of(stream);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return record(handle, stream);
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_SUPPORT(flags == CU_EVENT_RECORD_DEFAULT,
                         "event nodes in graphs are not simulated");
  return record(handle, stream);
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_SUPPORT(flags == CU_EVENT_WAIT_DEFAULT, "event nodes in graphs are not simulated");
  XG_SIM_OBJECT(const event, awaited, &event_kind, handle);
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_open_stream(stream_handle, &stream));
  if (awaited->captured.capture) return xg_sim_join_capture(stream, &awaited->captured);
  if (!awaited->marker) return CUDA_SUCCESS;
  if (stream->capture)
    return xg_sim_invalidate(
        stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
        "a captured stream waits for an event that was recorded outside the capture");
  xg_sim_enqueue_wait(stream, awaited->marker);
  return CUDA_SUCCESS;
}

// NULL for an event that was never recorded, which counts as complete.
static CUresult find_marker(CUevent handle, xg_sim_marker **out_marker) {
  XG_SIM_OBJECT(const event, found, &event_kind, handle);
  if (found->captured.capture) return xg_sim_refuse_captured_event(&found->captured);
  *out_marker = found->marker;
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  xg_sim_marker *marker = NULL;
  XG_SIM_TRY(find_marker(handle, &marker));
  return marker ? xg_sim_poll(xg_sim_retain_marker(marker)) : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE | XG_SIM_RELEASES);
  xg_sim_marker *marker = NULL;
  XG_SIM_TRY(find_marker(handle, &marker));
  if (marker) XG_SIM_TRY(xg_sim_wait(xg_sim_retain_marker(marker)));
  return xg_sim_deferred_error();
}

static CUresult read_time(CUevent handle, double *out_seconds) {
  XG_SIM_OBJECT(const event, timed, &event_kind, handle);
  if (timed->captured.capture) return xg_sim_refuse_captured_event(&timed->captured);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_HANDLE,
                    timed->marker && !(timed->flags & CU_EVENT_DISABLE_TIMING),
                    "an event was never recorded, or was created without timing");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_READY, !timed->marker->stream, "an event has not completed");
  *out_seconds = timed->marker->seconds;
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *out_milliseconds, CUevent start, CUevent end) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(out_milliseconds);
  double start_seconds = 0, end_seconds = 0;
  XG_SIM_TRY(read_time(start, &start_seconds));
  XG_SIM_TRY(read_time(end, &end_seconds));
  *out_milliseconds = (float)((end_seconds - start_seconds) * 1e3);
  return CUDA_SUCCESS;
}

xg_sim_prediction xg_sim_work_before(CUevent handle) {
  const event *found =
      xg_sim_is_live(&event_kind, handle) ? xg_sim_find_object(&event_kind, handle) : NULL;
  return found && found->marker ? found->marker->clock.last_work : (xg_sim_prediction){0};
}
