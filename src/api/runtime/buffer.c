// Buffers: device memory with a type, from the pool or from the caller.
#include <inttypes.h>

#include "api/runtime/handles.h"
#include "streams/transfer.h"

void xg_buffer_initialize(xg_buffer *buffer, xg_device *device, const xg_shape *shape,
                          xg_device_address address) {
  assert(!xg_is_tuple(shape) && shape->rank <= XG_MAX_RANK);
  *buffer = (xg_buffer){
      .device = device,
      .shape = {.type = shape->type, .rank = shape->rank, .dimensions = buffer->dimensions},
      .bytes = xg_shape_bytes(shape)};
  buffer->address = buffer->bytes ? address : 0;
  for (int i = 0; i < shape->rank; i++) buffer->dimensions[i] = shape->dimensions[i];
}

static xg_buffer *new_buffer(xg_device *device, const xg_shape *shape, xg_device_address address) {
  xg_buffer *buffer = xg_allocate_handle(sizeof *buffer);
  xg_buffer_initialize(buffer, xg_device_retain(device), shape, address);
  atomic_store(&buffer->references, 1);
  return buffer;
}

xg_status xg_buffer_create(xg_device *device, xg_array_type type, const void *data,
                           xg_stream stream, xg_buffer **out_buffer) {
  XG_REQUIRE(out_buffer);
  *out_buffer = NULL;
  XG_REQUIRE(device);
  xg_shape shape;
  xg_device_address address;
  XG_TRY(xg_internal_shape(type, &shape));
  XG_TRY(xg_executor_allocate(device->executor, xg_shape_bytes(&shape), stream, &address));
  xg_buffer *buffer = new_buffer(device, &shape, address);
  buffer->is_pooled = true;
  xg_status status = data ? xg_buffer_write(buffer, data, (size_t)buffer->bytes, stream) : XG_OK;
  if (status)
    xg_buffer_destroy(buffer, stream);
  else
    *out_buffer = buffer;
  return status;
}

xg_status xg_buffer_wrap(xg_device *device, xg_array_type type, void *address,
                         void (*release)(void *user_data), void *user_data,
                         xg_buffer **out_buffer) {
  XG_REQUIRE(out_buffer);
  *out_buffer = NULL;
  XG_REQUIRE(device);
  xg_shape shape;
  XG_TRY(xg_internal_shape(type, &shape));
  if (xg_shape_bytes(&shape)) XG_REQUIRE(address);
  if (xg_shape_bytes(&shape) && (uintptr_t)address % XG_ARGUMENT_ALIGNMENT)
    return xg_invalid("the address %p is not aligned to %d bytes; copy the array to one that is",
                      address, XG_ARGUMENT_ALIGNMENT);
  *out_buffer = new_buffer(device, &shape, (uintptr_t)address);
  (*out_buffer)->release = release;
  (*out_buffer)->user_data = user_data;
  return XG_OK;
}

static bool is_being_captured(xg_executor *executor, xg_stream stream) {
  xg_status status = xg_executor_check_stream(executor, stream);
  bool is_refused = xg_status_cause(status) == XG_CAUSE_INVALID;
  xg_status_free(status);
  return is_refused;
}

// Whoever frees the memory later knows nothing of this stream, so its work has to be done by then.
// A fault in that work is sticky, and the next call that can report it does.
void xg_buffer_destroy(xg_buffer *buffer, xg_stream stream) {
  if (!buffer || atomic_load(&buffer->references) == 0) return;
  xg_executor *executor = buffer->device->executor;
  if (is_being_captured(executor, stream)) return;
  if (buffer->release || atomic_load(&buffer->references) > 1)
    xg_status_free(xg_executor_synchronize(executor, stream));
  if (atomic_fetch_sub(&buffer->references, 1) > 1) return;
  if (buffer->is_pooled) xg_status_free(xg_executor_free(executor, buffer->address, stream));
  if (buffer->release) buffer->release(buffer->user_data);
  xg_device_close(buffer->device);
  free(buffer);
}

xg_device *xg_buffer_device(const xg_buffer *buffer) { return buffer ? buffer->device : NULL; }

xg_array_type xg_buffer_type(const xg_buffer *buffer) {
  return buffer ? xg_public_type(&buffer->shape) : (xg_array_type){0};
}

void *xg_buffer_address(const xg_buffer *buffer) {
  return buffer ? (void *)(uintptr_t)buffer->address : NULL;
}

static xg_status check_transfer(const xg_buffer *buffer, const void *data, size_t size) {
  if (size && !data) return xg_invalid("the host's data is NULL");
  if (size == (size_t)buffer->bytes) return XG_OK;
  return xg_invalid("the host's data has %zu bytes, but the buffer has %" PRId64, size,
                    buffer->bytes);
}

xg_status xg_buffer_write(xg_buffer *buffer, const void *data, size_t size, xg_stream stream) {
  XG_REQUIRE(buffer);
  if (buffer->is_read_only) return xg_invalid("the buffer is a read-only DLPack tensor");
  XG_TRY(check_transfer(buffer, data, size));
  return xg_transfer_to_device(buffer->device->executor, buffer->address, data, buffer->bytes,
                               stream);
}

xg_status xg_buffer_copy(xg_buffer *destination, xg_stream destination_stream,
                         const xg_buffer *source, xg_stream source_stream) {
  XG_REQUIRE(destination);
  XG_REQUIRE(source);
  if (destination->is_read_only) return xg_invalid("the destination is a read-only DLPack tensor");
  if (destination->bytes != source->bytes)
    return xg_invalid("the source has %" PRId64 " bytes, but the destination has %" PRId64,
                      source->bytes, destination->bytes);
  return xg_transfer_between(
      (xg_transfer_end){destination->device->executor, destination->address, destination_stream},
      (xg_transfer_end){source->device->executor, source->address, source_stream}, source->bytes);
}

xg_status xg_buffer_read(const xg_buffer *buffer, void *out_data, size_t size, xg_stream stream) {
  XG_REQUIRE(buffer);
  XG_TRY(check_transfer(buffer, out_data, size));
  if (size == 0) return xg_executor_synchronize(buffer->device->executor, stream);
  return xg_transfer_to_host(buffer->device->executor, out_data, buffer->address, buffer->bytes,
                             stream);
}
