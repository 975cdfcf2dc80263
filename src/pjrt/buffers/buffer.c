#include "pjrt/buffers/buffer.h"

PJRT_Buffer *pjrt_buffer_create(pjrt_memory *memory, xg_array_type type, pjrt_array *array,
                                pjrt_ticket ready) {
  PJRT_Buffer *buffer = pjrt_allocate(1, sizeof *buffer + sizeof(int64_t) * (size_t)type.rank);
  for (int i = 0; i < type.rank; i++) buffer->dimensions[i] = type.dimensions[i];
  buffer->type = (xg_array_type){type.element, type.rank, buffer->dimensions};
  buffer->memory = memory;
  buffer->array = array;
  buffer->ready = ready;
  pthread_mutex_init(&buffer->lock, NULL);
  return buffer;
}

pjrt_array *pjrt_buffer_hold(PJRT_Buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  pjrt_array *array = buffer->array ? pjrt_array_retain(buffer->array) : NULL;
  pthread_mutex_unlock(&buffer->lock);
  return array;
}

PJRT_Error *pjrt_buffer_require(PJRT_Buffer *buffer, pjrt_array **out_array) {
  *out_array = pjrt_buffer_hold(buffer);
  return *out_array ? NULL : pjrt_invalid("Buffer has been deleted or donated.");
}

void pjrt_buffer_delete(PJRT_Buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  pjrt_array *array = buffer->array;
  buffer->array = NULL;
  pthread_mutex_unlock(&buffer->lock);
  pjrt_array_release(array);
}

static PJRT_Error *destroy(PJRT_Buffer_Destroy_Args *args) {
  if (!args->buffer) return NULL;
  pjrt_array_release(args->buffer->array);
  pjrt_array_release(args->buffer->shared);
  pthread_mutex_destroy(&args->buffer->lock);
  free(args->buffer);
  return NULL;
}

static bool is_deleted(PJRT_Buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  bool has_array = buffer->array != NULL;
  pthread_mutex_unlock(&buffer->lock);
  return !has_array;
}

static PJRT_Error *get_ready_event(PJRT_Buffer_ReadyEvent_Args *args) {
  PJRT_Buffer *buffer = args->buffer;
  args->event = is_deleted(buffer)
                    ? pjrt_event_finished(
                          pjrt_invalid("GetReadyFuture() called on deleted or donated buffer"))
                    : pjrt_event_of_ticket(buffer->memory->device->timeline, buffer->ready, true);
  return NULL;
}

PJRT_GETTER(delete_buffer, PJRT_Buffer_Delete_Args, pjrt_buffer_delete(args->buffer))
PJRT_GETTER(get_deletion, PJRT_Buffer_IsDeleted_Args, args->is_deleted = is_deleted(args->buffer))
PJRT_GETTER(get_element_type, PJRT_Buffer_ElementType_Args,
            args->type = pjrt_buffer_type(args->buffer->type.element))
PJRT_GETTER(get_dimensions, PJRT_Buffer_Dimensions_Args, args->dims = args->buffer->dimensions,
            args->num_dims = (size_t)args->buffer->type.rank)
PJRT_GETTER(get_unpadded_dimensions, PJRT_Buffer_UnpaddedDimensions_Args,
            args->unpadded_dims = args->buffer->dimensions,
            args->num_dims = (size_t)args->buffer->type.rank)
PJRT_GETTER(get_dynamic_dimensions, PJRT_Buffer_DynamicDimensionIndices_Args,
            args->dynamic_dim_indices = NULL, args->num_dynamic_dims = 0)
PJRT_GETTER(get_size, PJRT_Buffer_OnDeviceSizeInBytes_Args,
            args->on_device_size_in_bytes = (size_t)xg_array_bytes(args->buffer->type))
PJRT_GETTER(get_device, PJRT_Buffer_Device_Args, args->device = args->buffer->memory->device)
PJRT_GETTER(get_memory, PJRT_Buffer_Memory_Args, args->memory = &args->buffer->memory->base)
PJRT_GETTER(is_on_cpu, PJRT_Buffer_IsOnCpu_Args, args->is_on_cpu = false)

void pjrt_bind_buffers(PJRT_Api *api) {
  api->PJRT_Buffer_Destroy = destroy;
  api->PJRT_Buffer_Delete = delete_buffer;
  api->PJRT_Buffer_IsDeleted = get_deletion;
  api->PJRT_Buffer_ReadyEvent = get_ready_event;
  api->PJRT_Buffer_ElementType = get_element_type;
  api->PJRT_Buffer_Dimensions = get_dimensions;
  api->PJRT_Buffer_UnpaddedDimensions = get_unpadded_dimensions;
  api->PJRT_Buffer_DynamicDimensionIndices = get_dynamic_dimensions;
  api->PJRT_Buffer_OnDeviceSizeInBytes = get_size;
  api->PJRT_Buffer_Device = get_device;
  api->PJRT_Buffer_Memory = get_memory;
  api->PJRT_Buffer_IsOnCpu = is_on_cpu;
}
