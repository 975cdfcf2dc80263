// Devices, streams and events: the stream executor behind a counted handle.
#include <string.h>

#include "api/runtime/handles.h"

static xg_status choose_platform(xg_backend backend, xg_platform *out_platform) {
  if (backend != XG_BACKEND_AUTO && backend != XG_BACKEND_CUDA && backend != XG_BACKEND_SIMULATOR)
    return xg_invalid("%d is not an xg_backend", (int)backend);
  if (backend == XG_BACKEND_AUTO) return xg_platform_choose(out_platform);
  *out_platform = backend == XG_BACKEND_CUDA ? XG_PLATFORM_CUDA : XG_PLATFORM_SIMULATOR;
  return XG_OK;
}

xg_status xg_device_count(xg_backend backend, int *out_count) {
  XG_REQUIRE(out_count);
  xg_platform platform = XG_PLATFORM_CUDA;
  XG_TRY(choose_platform(backend, &platform));
  return xg_platform_count_devices(platform, out_count);
}

xg_status xg_device_describe(xg_backend backend, int ordinal, xg_device_info *out_info) {
  XG_REQUIRE(out_info);
  xg_platform platform = XG_PLATFORM_CUDA;
  xg_hardware hardware;
  XG_TRY(choose_platform(backend, &platform));
  XG_TRY(xg_platform_describe(platform, ordinal, &hardware));
  xg_device_info info = {
      .backend = platform == XG_PLATFORM_CUDA ? XG_BACKEND_CUDA : XG_BACKEND_SIMULATOR,
      .ordinal = hardware.ordinal,
      .compute_capability = hardware.architecture,
      .driver_version = hardware.driver_version,
      .multiprocessors = hardware.multiprocessors,
      .memory_bytes = hardware.memory_bytes,
      .bytes_per_second = hardware.bytes_per_second};
  static_assert(sizeof info.name == sizeof hardware.name, "names are copied whole");
  memcpy(info.name, hardware.name, sizeof info.name);
  memcpy(info.modelled_name, hardware.modelled_name, sizeof info.modelled_name);
  return xg_write_versioned(out_info, &info, sizeof info);
}

xg_status xg_device_open(xg_backend backend, int ordinal, xg_device **out_device) {
  XG_REQUIRE(out_device);
  *out_device = NULL;
  xg_platform platform = XG_PLATFORM_CUDA;
  xg_executor *executor;
  XG_TRY(choose_platform(backend, &platform));
  XG_TRY(xg_executor_open(platform, ordinal, &executor));
  *out_device = xg_allocate_handle(sizeof(xg_device));
  (*out_device)->executor = executor;
  xg_device_retain(*out_device);
  return XG_OK;
}

xg_device *xg_device_retain(xg_device *device) {
  atomic_fetch_add(&device->references, 1);
  return device;
}

void xg_device_close(xg_device *device) {
  if (!device || atomic_fetch_sub(&device->references, 1) > 1) return;
  xg_executor_close(device->executor);
  free(device);
}

xg_status xg_device_available_bytes(xg_device *device, int64_t *out_bytes) {
  XG_REQUIRE(device);
  XG_REQUIRE(out_bytes);
  return xg_executor_free_bytes(device->executor, out_bytes);
}

void xg_device_cancel(xg_device *device) {
  if (device) xg_executor_cancel(device->executor);
}

void xg_device_resume(xg_device *device) {
  if (device) xg_executor_resume(device->executor);
}

xg_status xg_stream_create(xg_device *device, xg_stream *out_stream) {
  XG_REQUIRE(device);
  XG_REQUIRE(out_stream);
  return xg_executor_create_stream(device->executor, out_stream);
}

void xg_stream_destroy(xg_device *device, xg_stream stream) {
  if (device) xg_status_free(xg_executor_destroy_stream(device->executor, stream));
}

xg_status xg_stream_synchronize(xg_device *device, xg_stream stream) {
  XG_REQUIRE(device);
  return xg_executor_synchronize(device->executor, stream);
}

xg_status xg_stream_wait_event(xg_device *device, xg_stream stream, xg_event event) {
  XG_REQUIRE(device);
  XG_REQUIRE(event);
  return xg_executor_order_after(device->executor, event, stream);
}

xg_status xg_event_create(xg_device *device, xg_event *out_event) {
  XG_REQUIRE(device);
  XG_REQUIRE(out_event);
  return xg_executor_create_event(device->executor, true, out_event);
}

void xg_event_destroy(xg_device *device, xg_event event) {
  if (device) xg_status_free(xg_executor_destroy_event(device->executor, event));
}

xg_status xg_event_record(xg_device *device, xg_event event, xg_stream stream) {
  XG_REQUIRE(device);
  XG_REQUIRE(event);
  return xg_executor_record_event(device->executor, event, stream);
}

xg_status xg_event_query(xg_device *device, xg_event event, bool *out_done) {
  XG_REQUIRE(device);
  XG_REQUIRE(event);
  XG_REQUIRE(out_done);
  return xg_executor_query_event(device->executor, event, out_done);
}

xg_status xg_event_synchronize(xg_device *device, xg_event event) {
  XG_REQUIRE(device);
  XG_REQUIRE(event);
  return xg_executor_await_event(device->executor, event);
}

xg_status xg_event_elapsed(xg_device *device, xg_event start, xg_event end, double *out_seconds) {
  XG_REQUIRE(device);
  XG_REQUIRE(start);
  XG_REQUIRE(end);
  XG_REQUIRE(out_seconds);
  return xg_executor_elapsed_seconds(device->executor, start, end, out_seconds);
}
