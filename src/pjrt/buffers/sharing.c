// Memory that is shared with other libraries, as by DLPack.
#include "pjrt/buffers/buffer.h"
#include "pjrt/plugin.h"
#include "xla/pjrt/c/pjrt_c_api_stream_extension.h"

static _Thread_local PJRT_Buffer *last_addressed;

static PJRT_Error *find_address(PJRT_Buffer *buffer, void **out_address) {
  pjrt_array *array = NULL;
  PJRT_TRY(pjrt_buffer_require(buffer, &array));
  *out_address = array->buffer ? xg_buffer_address(array->buffer) : array->host_data;
  pjrt_array_release(array);
  return NULL;
}

static PJRT_Error *get_address(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args *args) {
  return find_address(args->buffer, &args->device_memory_ptr);
}

static PJRT_Error *get_unsafe_address(PJRT_Buffer_UnsafePointer_Args *args) {
  void *address = NULL;
  PJRT_TRY(find_address(args->buffer, &address));
  args->buffer_pointer = (uintptr_t)address;
  last_addressed = args->buffer;
  return NULL;
}

static PJRT_Error *export_array(const PJRT_Buffer *buffer, pjrt_array *array, const void *address,
                                xg_stream stream, struct DLManagedTensor **out_tensor) {
  if (!array->buffer) return pjrt_unimplemented("only memory on the device can be shared");
  if (xg_buffer_address(array->buffer) != address) return pjrt_invalid("that is another array");
  if (stream)
    PJRT_TRY(pjrt_timeline_order(buffer->memory->device->timeline, buffer->ready, stream));
  array->is_shared = true;
  return pjrt_from_status(xg_buffer_to_dlpack(array->buffer, out_tensor));
}

xg_status xg_pjrt_export_dlpack(const void *address, xg_stream stream,
                                struct DLManagedTensor **out_tensor) {
  PJRT_Buffer *buffer = last_addressed;
  pjrt_array *array = NULL;
  last_addressed = NULL;
  PJRT_Error *error =
      buffer ? pjrt_buffer_require(buffer, &array) : pjrt_invalid("no address was asked for");
  if (array) error = export_array(buffer, array, address, stream, out_tensor);
  pjrt_array_release(array);
  return pjrt_to_status(error);
}

static PJRT_Error *add_reference(PJRT_Buffer_IncreaseExternalReferenceCount_Args *args) {
  PJRT_Buffer *buffer = args->buffer;
  pjrt_array *array = NULL;
  PJRT_TRY(pjrt_buffer_require(buffer, &array));
  pthread_mutex_lock(&buffer->lock);
  if (buffer->external_references++ == 0) buffer->shared = pjrt_array_retain(array);
  pthread_mutex_unlock(&buffer->lock);
  pjrt_array_release(array);
  return NULL;
}

static PJRT_Error *drop_reference(PJRT_Buffer_DecreaseExternalReferenceCount_Args *args) {
  PJRT_Buffer *buffer = args->buffer;
  pjrt_array *dropped = NULL;
  pthread_mutex_lock(&buffer->lock);
  bool had_reference = buffer->external_references > 0;
  if (had_reference && --buffer->external_references == 0) {
    dropped = buffer->shared;
    buffer->shared = NULL;
  }
  pthread_mutex_unlock(&buffer->lock);
  pjrt_array_release(dropped);
  return had_reference ? NULL : pjrt_invalid("the buffer has no external reference");
}

typedef struct {
  void (*callback)(void *address, void *state);
  void *address, *state;
} lender;

static void give_back(void *state) {
  lender *owner = state;
  if (owner->callback) owner->callback(owner->address, owner->state);
  free(owner);
}

// Orders the device's own stream after another, and issues a ticket for that.
static PJRT_Error *follow_stream(PJRT_Device *device, xg_stream stream, pjrt_ticket *out_ticket) {
  if (!stream) return NULL;
  xg_event event = NULL;
  xg_status status = xg_event_create(device->handle, &event);
  if (!status) status = xg_event_record(device->handle, event, stream);
  if (!status) status = xg_stream_wait_event(device->handle, NULL, event);
  xg_event_destroy(device->handle, event);
  return status ? pjrt_from_status(status) : pjrt_timeline_issue(device->timeline, out_ticket);
}

static PJRT_Error *create_view(PJRT_Client_CreateViewOfDeviceBuffer_Args *args) {
  pjrt_memory *memory = NULL;
  PJRT_TRY(pjrt_open_memory(args->memory, args->device, &memory));
  if (memory->kind != PJRT_ON_DEVICE)
    return pjrt_unimplemented("only memory on the device can be shared");
  PJRT_Device *device = memory->device;
  xg_array_type type;
  pjrt_ticket ready = 0;
  PJRT_TRY(pjrt_read_type(args->element_type, args->dims, args->num_dims, &type));
  PJRT_TRY(pjrt_require_row_major(args->layout, type));
  PJRT_TRY(follow_stream(device, (xg_stream)args->stream, &ready));
  lender *owner = PJRT_NEW(lender, 1);
  *owner =
      (lender){args->on_delete_callback, args->device_buffer_ptr, args->on_delete_callback_arg};
  xg_buffer *view = NULL;
  xg_status status = xg_buffer_wrap(device->handle, type, owner->address, give_back, owner, &view);
  if (status) {
    free(owner);
    return pjrt_from_status(status);
  }
  args->buffer = pjrt_buffer_create(memory, type, pjrt_array_adopt(device->allocator, view), ready);
  args->buffer->array->is_shared = true;
  return NULL;
}

static PJRT_Error *get_stream(PJRT_Get_Stream_For_External_Ready_Events_Args *args) {
  PJRT_TRY(pjrt_device_open(args->device));
  args->stream = (intptr_t)args->device->upload_stream;
  return NULL;
}

static PJRT_Error *order_stream(PJRT_Wait_Until_Buffer_Ready_On_Stream_Args *args) {
  pjrt_timeline *timeline = args->buffer->memory->device->timeline;
  if (!args->stream) return pjrt_timeline_await(timeline, args->buffer->ready);
  return pjrt_timeline_order(timeline, args->buffer->ready, (xg_stream)args->stream);
}

PJRT_Extension_Base *pjrt_bind_sharing(PJRT_Api *api) {
  api->PJRT_Buffer_OpaqueDeviceMemoryDataPointer = get_address;
  api->PJRT_Buffer_UnsafePointer = get_unsafe_address;
  api->PJRT_Buffer_IncreaseExternalReferenceCount = add_reference;
  api->PJRT_Buffer_DecreaseExternalReferenceCount = drop_reference;
  api->PJRT_Client_CreateViewOfDeviceBuffer = create_view;
  static PJRT_Stream_Extension extension = {
      .base = {.struct_size = sizeof extension, .type = PJRT_Extension_Type_Stream},
      .get_stream = get_stream,
      .wait_stream = order_stream};
  return &extension.base;
}
