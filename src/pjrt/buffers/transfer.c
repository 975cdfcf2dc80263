// Copies between the host and devices, and between memories.
#include "pjrt/buffers/buffer.h"

// What the library stages without waiting for the stream. A larger upload would keep the host
// waiting for every run ahead of it, so it takes a stream of its own.
enum { LARGE_UPLOAD_BYTES = 4 << 20 };

// An array's memory is taken at once, but given back only when the runs that use it are over. A
// host that is far ahead would so fill the device with batches. After each such share of the
// device's memory, it waits for the work that was queued before the share began.
enum { UPLOAD_SHARES = 32 };

static PJRT_Error *pace_uploads(PJRT_Device *device, int64_t bytes) {
  int64_t share = device->description.facts.memory_bytes / UPLOAD_SHARES;
  if (atomic_fetch_add(&device->bytes_uploaded, bytes) < share) return NULL;
  device->bytes_uploaded = bytes;
  pjrt_ticket now = 0;
  PJRT_TRY(pjrt_timeline_issue(device->timeline, &now));
  return pjrt_timeline_await(device->timeline, atomic_exchange(&device->uploads_began, now));
}

static PJRT_Error *upload_aside(PJRT_Device *device, xg_array_type type, const void *data,
                                pjrt_array **out_array) {
  xg_buffer *buffer = NULL;
  xg_event copied = NULL;
  xg_status status = xg_event_create(device->handle, &copied);
  if (!status)
    status = xg_buffer_create(device->handle, type, data, device->upload_stream, &buffer);
  if (!status) status = xg_event_record(device->handle, copied, device->upload_stream);
  if (!status) status = xg_stream_wait_event(device->handle, NULL, copied);
  xg_event_destroy(device->handle, copied);
  if (status)
    xg_buffer_destroy(buffer, device->upload_stream);
  else
    *out_array = pjrt_array_adopt(device->allocator, buffer);
  return pjrt_from_status(status);
}

static PJRT_Error *release_on_failure(pjrt_array **array, PJRT_Error *error) {
  if (!error) return NULL;
  pjrt_array_release(*array);
  *array = NULL;
  return error;
}

PJRT_Error *pjrt_upload(PJRT_Device *device, xg_array_type type, const void *data,
                        pjrt_array **out_array) {
  int64_t bytes = xg_array_bytes(type);
  if (bytes > LARGE_UPLOAD_BYTES) {
    PJRT_TRY(pace_uploads(device, bytes));
    PJRT_Error *error = upload_aside(device, type, data, out_array);
    if (!pjrt_device_recover(device, error)) return error;
  }
  PJRT_TRY(pjrt_device_allocate(device, type, pjrt_hash_type(type), out_array));
  return release_on_failure(out_array, pjrt_from_status(xg_buffer_write((*out_array)->buffer, data,
                                                                        (size_t)bytes, NULL)));
}

// The array's ticket must be done.
static PJRT_Error *read_dense(PJRT_Device *device, const pjrt_array *array, void *out_data) {
  if (array->bytes == 0) return NULL;
  if (array->buffer)
    return pjrt_from_status(
        xg_buffer_read(array->buffer, out_data, (size_t)array->bytes, device->download_stream));
  memcpy(out_data, array->host_data, (size_t)array->bytes);
  return NULL;
}

static PJRT_Error *copy_to_host_array(PJRT_Device *device, const pjrt_array *array,
                                      xg_array_type type, pjrt_array **out_array) {
  PJRT_TRY(pjrt_array_create_on_host(type, out_array));
  return release_on_failure(out_array, read_dense(device, array, (*out_array)->host_data));
}

PJRT_Error *pjrt_download(PJRT_Device *device, const pjrt_array *array, pjrt_ticket ready,
                          pjrt_array **out_array) {
  PJRT_TRY(pjrt_timeline_await(device->timeline, ready));
  return copy_to_host_array(device, array, xg_buffer_type(array->buffer), out_array);
}

// Makes a buffer of an array whose contents have just been queued, or are on the host.
static PJRT_Error *publish(pjrt_memory *memory, xg_array_type type, pjrt_array *array,
                           PJRT_Buffer **out_buffer) {
  pjrt_ticket ready = 0;
  if (array->buffer && array->bytes)
    PJRT_TRY(release_on_failure(&array, pjrt_timeline_issue(memory->device->timeline, &ready)));
  *out_buffer = pjrt_buffer_create(memory, type, array, ready);
  return NULL;
}

static PJRT_Error *place(pjrt_memory *memory, xg_array_type type, const void *data,
                         const int64_t *strides, pjrt_array **out_array) {
  if (memory->kind == PJRT_ON_DEVICE && pjrt_is_row_major(type, strides))
    return pjrt_upload(memory->device, type, data, out_array);
  pjrt_array *dense = NULL;
  PJRT_TRY(pjrt_array_create_on_host(type, &dense));
  pjrt_copy_strided(type, dense->host_data, NULL, data, strides);
  if (memory->kind == PJRT_ON_HOST) {
    *out_array = dense;
    return NULL;
  }
  PJRT_Error *error = pjrt_upload(memory->device, type, dense->host_data, out_array);
  pjrt_array_release(dense);
  return error;
}

PJRT_Error *pjrt_open_memory(PJRT_Memory *memory, PJRT_Device *device, pjrt_memory **out_memory) {
  if (!memory && !device) return pjrt_invalid("a buffer needs a memory or a device");
  *out_memory = memory ? pjrt_memory_of(memory) : &device->memories[PJRT_ON_DEVICE];
  return pjrt_device_open((*out_memory)->device);
}

static PJRT_Error *from_host(PJRT_Client_BufferFromHostBuffer_Args *args) {
  pjrt_memory *memory = NULL;
  xg_array_type type;
  PJRT_TRY(pjrt_open_memory(args->memory, args->device, &memory));
  PJRT_TRY(pjrt_read_type(args->type, args->dims, args->num_dims, &type));
  PJRT_TRY(pjrt_require_row_major(args->device_layout, type));
  PJRT_Buffer_MemoryLayout layout = {
      .type = PJRT_Buffer_MemoryLayout_Type_Strides,
      .strides = {.byte_strides = args->byte_strides, .num_byte_strides = args->num_byte_strides}};
  int64_t strides[PJRT_MAX_RANK];
  pjrt_array *array = NULL;
  PJRT_TRY(pjrt_layout_strides(args->num_byte_strides ? &layout : NULL, type, strides));
  PJRT_TRY(place(memory, type, args->data, strides, &array));
  PJRT_TRY(publish(memory, type, array, &args->buffer));
  args->done_with_host_buffer = pjrt_event_finished(NULL);
  return NULL;
}

static PJRT_Error *create_uninitialized(PJRT_Client_CreateUninitializedBuffer_Args *args) {
  pjrt_memory *memory = NULL;
  xg_array_type type;
  pjrt_array *array = NULL;
  PJRT_TRY(pjrt_open_memory(args->memory, args->device, &memory));
  PJRT_TRY(pjrt_read_type(args->shape_element_type, args->shape_dims, args->shape_num_dims, &type));
  PJRT_TRY(pjrt_require_row_major(args->shape_layout, type));
  PJRT_TRY(memory->kind == PJRT_ON_HOST
               ? pjrt_array_create_on_host(type, &array)
               : pjrt_device_allocate(memory->device, type, pjrt_hash_type(type), &array));
  return publish(memory, type, array, &args->buffer);
}

// A read that waits for its array. It may outlive the buffer's handle.
typedef struct {
  PJRT_Device *device;
  pjrt_array *array;
  xg_array_type type;
  int64_t dimensions[PJRT_MAX_RANK], strides[PJRT_MAX_RANK];
  void *destination;
  PJRT_Event *finished;
} pending_read;

static PJRT_Error *read_strided(const pending_read *read) {
  if (pjrt_is_row_major(read->type, read->strides))
    return read_dense(read->device, read->array, read->destination);
  pjrt_array *dense = NULL;
  PJRT_TRY(copy_to_host_array(read->device, read->array, read->type, &dense));
  pjrt_copy_strided(read->type, read->destination, read->strides, dense->host_data, NULL);
  pjrt_array_release(dense);
  return NULL;
}

static void finish_read(PJRT_Error *error, void *state) {
  pending_read *read = state;
  if (!error) error = read_strided(read);
  pjrt_array_release(read->array);
  pjrt_event_fulfil(read->finished, error);
  free(read);
}

static PJRT_Error *to_host(PJRT_Buffer_ToHostBuffer_Args *args) {
  PJRT_Buffer *buffer = args->src;
  size_t bytes = (size_t)xg_array_bytes(buffer->type);
  if (!args->dst) {
    args->dst_size = bytes;
    return NULL;
  }
  if (args->dst_size < bytes)
    return pjrt_invalid("the array has %zu bytes, and the host room for %zu", bytes,
                        args->dst_size);
  if (args->host_layout && args->host_layout->type == PJRT_Buffer_MemoryLayout_Type_Strides)
    return pjrt_unimplemented("an array is read into a dense layout, and not by strides");
  pending_read read = {.device = buffer->memory->device, .destination = args->dst};
  PJRT_TRY(pjrt_layout_strides(args->host_layout, buffer->type, read.strides));
  PJRT_TRY(pjrt_buffer_require(buffer, &read.array));
  args->event = read.finished = pjrt_event_promised();
  pending_read *kept = PJRT_NEW(pending_read, 1);
  *kept = read;
  kept->type = (xg_array_type){buffer->type.element, buffer->type.rank, kept->dimensions};
  memcpy(kept->dimensions, buffer->dimensions, sizeof(int64_t) * (size_t)buffer->type.rank);
  pjrt_timeline_when_done(read.device->timeline, buffer->ready, true, finish_read, kept);
  return NULL;
}

static PJRT_Error *copy_array(const PJRT_Buffer *buffer, const pjrt_array *source,
                              pjrt_memory *memory, pjrt_array **out_array) {
  PJRT_Device *from = buffer->memory->device;
  if (!source->buffer)
    return memory->kind == PJRT_ON_HOST
               ? copy_to_host_array(from, source, buffer->type, out_array)
               : pjrt_upload(memory->device, buffer->type, source->host_data, out_array);
  if (memory->kind == PJRT_ON_HOST) return pjrt_download(from, source, buffer->ready, out_array);
  PJRT_TRY(
      pjrt_device_allocate(memory->device, buffer->type, pjrt_hash_type(buffer->type), out_array));
  return release_on_failure(out_array, pjrt_from_status(xg_buffer_copy((*out_array)->buffer, NULL,
                                                                       source->buffer, NULL)));
}

static PJRT_Error *copy_buffer(PJRT_Buffer *buffer, pjrt_memory *memory, PJRT_Buffer **out_copy) {
  pjrt_array *source = NULL, *copy = NULL;
  PJRT_TRY(pjrt_device_open(memory->device));
  PJRT_TRY(pjrt_buffer_require(buffer, &source));
  PJRT_Error *error = copy_array(buffer, source, memory, &copy);
  pjrt_array_release(source);
  return error ? error : publish(memory, buffer->type, copy, out_copy);
}

static PJRT_Error *copy_to_memory(PJRT_Buffer_CopyToMemory_Args *args) {
  return copy_buffer(args->buffer, pjrt_memory_of(args->dst_memory), &args->dst_buffer);
}

static PJRT_Error *copy_to_device(PJRT_Buffer_CopyToDevice_Args *args) {
  return copy_buffer(args->buffer, &args->dst_device->memories[PJRT_ON_DEVICE], &args->dst_buffer);
}

void pjrt_bind_transfers(PJRT_Api *api) {
  api->PJRT_Client_BufferFromHostBuffer = from_host;
  api->PJRT_Client_CreateUninitializedBuffer = create_uninitialized;
  api->PJRT_Buffer_ToHostBuffer = to_host;
  api->PJRT_Buffer_CopyToMemory = copy_to_memory;
  api->PJRT_Buffer_CopyToDevice = copy_to_device;
}
