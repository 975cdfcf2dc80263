// Devices and their memories.
#include <stdio.h>

#include "pjrt/client/client.h"
#include "pjrt/plugin.h"

const char *const pjrt_memory_kind_names[] = {
    [PJRT_ON_DEVICE] = "device", [PJRT_ON_HOST] = "pinned_host"};

static pthread_mutex_t open_devices_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, PJRT_Device) open_devices;

typedef struct pjrt_attachment {
  struct pjrt_attachment *next;
  const void *key;
  void *data;
  void (*destroy)(void *data);
} attachment;

static void *find_attachment(PJRT_Memory *handle, const void *key) {
  pjrt_memory *memory = pjrt_memory_of(handle);
  pthread_mutex_lock(&memory->device->client->lock);
  const attachment *found = memory->attachments;
  while (found && found->key != key) found = found->next;
  pthread_mutex_unlock(&memory->device->client->lock);
  return found ? found->data : NULL;
}

// It hides any earlier one of that key.
static void attach(PJRT_Memory *handle, const void *key, void *data, void (*destroy)(void *data)) {
  pjrt_memory *memory = pjrt_memory_of(handle);
  attachment *added = PJRT_NEW(attachment, 1);
  pthread_mutex_lock(&memory->device->client->lock);
  *added = (attachment){memory->attachments, key, data, destroy};
  memory->attachments = added;
  pthread_mutex_unlock(&memory->device->client->lock);
}

static void destroy_attachments(pjrt_memory *memory) {
  for (attachment *each = memory->attachments, *next; each; each = next) {
    next = each->next;
    if (each->destroy) each->destroy(each->data);
    free(each);
  }
}

static void initialize_memory(PJRT_Device *device, pjrt_memory_kind kind) {
  static const PJRT_Memory_FunctionTable functions = {
      .struct_size = PJRT_Memory_FunctionTable_STRUCT_SIZE,
      .instance_struct_size = PJRT_Memory_STRUCT_SIZE,
      .get_user_data = find_attachment,
      .set_user_data = attach};
  pjrt_memory *memory = &device->memories[kind];
  *memory = (pjrt_memory){.base = {&functions}, .device = device, .kind = kind};
  snprintf(memory->name, sizeof memory->name, "XlaGpuMemory(device=%d, kind=%s)",
           device->description.id, pjrt_memory_kind_names[kind]);
  device->memory_list[kind] = &memory->base;
}

// The attributes have the names that JAX's CUDA devices give them.
static void describe(PJRT_DeviceDescription *description) {
  const pjrt_device_facts *facts = &description->facts;
  char *capability = description->compute_capability;
  snprintf(description->name, sizeof description->name, "XlaGpuDevice(id=%d)", description->id);
  snprintf(description->debug_name, sizeof description->debug_name, PJRT_PLATFORM ":%d",
           description->id);
  snprintf(capability, sizeof description->compute_capability, "%d.%d",
           facts->compute_capability / 10, facts->compute_capability % 10);
  PJRT_NamedValue attributes[] = {
      PJRT_NAMED("compute_capability", kString, .string_value = capability,
                 .value_size = strlen(capability)),
      PJRT_NAMED("device_vendor", kString, .string_value = "NVIDIA Corporation",
                 .value_size = strlen("NVIDIA Corporation")),
      PJRT_NAMED("core_count", kInt64, .int64_value = facts->multiprocessors, .value_size = 1),
      PJRT_NAMED("device_memory_bytes_limit", kInt64, .int64_value = facts->memory_bytes,
                 .value_size = 1),
      PJRT_NAMED("slice_index", kInt64, .int64_value = 0, .value_size = 1)};
  static_assert(sizeof attributes == sizeof description->attributes, "all are set");
  memcpy(description->attributes, attributes, sizeof attributes);
}

PJRT_Device *pjrt_device_create(PJRT_Client *client, int id, int process,
                                const pjrt_device_facts *facts) {
  PJRT_Device *device = PJRT_NEW(PJRT_Device, 1);
  device->client = client;
  device->description = (PJRT_DeviceDescription){.id = id, .process = process, .facts = *facts};
  describe(&device->description);
  for (int kind = 0; kind < PJRT_MEMORY_KIND_COUNT; kind++)
    initialize_memory(device, (pjrt_memory_kind)kind);
  return device;
}

bool pjrt_device_is_local(const PJRT_Device *device) {
  return device->description.process == device->client->peers.process;
}

// After a failure, the next call goes on from there.
static xg_status open_handles(PJRT_Device *device) {
  xg_status status = XG_OK;
  if (!device->handle)
    status =
        xg_device_open(device->client->backend, device->description.facts.ordinal, &device->handle);
  if (!status && !device->upload_stream)
    status = xg_stream_create(device->handle, &device->upload_stream);
  if (!status) status = xg_stream_create(device->handle, &device->download_stream);
  if (status) return status;
  device->timeline = pjrt_timeline_create(device->handle);
  device->allocator = pjrt_allocator_create(device->handle);
  pthread_mutex_lock(&open_devices_lock);
  LIST_INSERT_HEAD(&open_devices, device, link);
  pthread_mutex_unlock(&open_devices_lock);
  device->is_open = true;
  return XG_OK;
}

PJRT_Error *pjrt_device_open(PJRT_Device *device) {
  if (device->is_open) return NULL;
  if (!pjrt_device_is_local(device))
    return pjrt_invalid("%s belongs to process %d", device->description.name,
                        device->description.process);
  pthread_mutex_lock(&device->client->lock);
  xg_status status = device->is_open ? XG_OK : open_handles(device);
  pthread_mutex_unlock(&device->client->lock);
  return pjrt_from_status(status);
}

const PJRT_Device *pjrt_device_of(const xg_device *handle) {
  pthread_mutex_lock(&open_devices_lock);
  const PJRT_Device *device = LIST_FIRST(&open_devices);
  while (device && device->handle != handle) device = LIST_NEXT(device, link);
  pthread_mutex_unlock(&open_devices_lock);
  return device;
}

void xg_pjrt_cancel_runs(void) {
  pthread_mutex_lock(&open_devices_lock);
  for (PJRT_Device *each = LIST_FIRST(&open_devices); each; each = LIST_NEXT(each, link))
    xg_device_cancel(each->handle);
  pthread_mutex_unlock(&open_devices_lock);
}

void pjrt_device_destroy(PJRT_Device *device) {
  pthread_mutex_lock(&open_devices_lock);
  if (device->is_open) LIST_REMOVE(device, link);
  pthread_mutex_unlock(&open_devices_lock);
  for (int kind = 0; kind < PJRT_MEMORY_KIND_COUNT; kind++)
    destroy_attachments(&device->memories[kind]);
  pjrt_timeline_destroy(device->timeline);
  pjrt_allocator_destroy(device->allocator);
  xg_stream_destroy(device->handle, device->upload_stream);
  xg_stream_destroy(device->handle, device->download_stream);
  xg_device_close(device->handle);
  free(device);
}

void pjrt_device_trim(PJRT_Device *device) {
  PJRT_Client *client = device->client;
  pjrt_allocator_trim(device->allocator);
  pthread_mutex_lock(&client->lock);
  for (pjrt_resident *each = LIST_FIRST(&client->residents); each; each = LIST_NEXT(each, link)) {
    each->is_prepared = false;
    xg_executable_trim(each->executable, device->handle);
  }
  pthread_mutex_unlock(&client->lock);
  // Other streams can have the memory only once the device has come to where it was freed.
  xg_status_free(xg_stream_synchronize(device->handle, NULL));
}

bool pjrt_device_recover(PJRT_Device *device, PJRT_Error *error) {
  if (pjrt_error_code(error) != PJRT_Error_Code_RESOURCE_EXHAUSTED) return false;
  pjrt_error_free(error);
  pjrt_device_trim(device);
  return true;
}

PJRT_Error *pjrt_device_allocate(PJRT_Device *device, xg_array_type type, uint64_t user,
                                 pjrt_array **out_array) {
  PJRT_Error *error = pjrt_array_create(device->allocator, type, user, out_array);
  if (!pjrt_device_recover(device, error)) return error;
  return pjrt_array_create(device->allocator, type, user, out_array);
}

// These count arrays, and not the temporaries and constants of executables.
static PJRT_Error *get_statistics(PJRT_Device_MemoryStats_Args *args) {
  PJRT_TRY(pjrt_device_open(args->device));
  pjrt_memory_statistics statistics = pjrt_allocator_statistics(args->device->allocator);
  args->bytes_in_use = statistics.bytes_in_use;
  args->peak_bytes_in_use = statistics.peak_bytes_in_use;
  args->num_allocs = statistics.allocations;
  args->largest_alloc_size = statistics.largest_bytes;
  args->bytes_limit = args->device->description.facts.memory_bytes;
  args->pool_bytes = statistics.bytes_in_use + statistics.idle_bytes;
  args->peak_bytes_in_use_is_set = args->num_allocs_is_set = args->largest_alloc_size_is_set =
      args->bytes_limit_is_set = args->pool_bytes_is_set = args->bytes_reservable_limit_is_set =
          true;
  args->bytes_reserved_is_set = args->peak_bytes_reserved_is_set =
      args->largest_free_block_bytes_is_set = args->peak_pool_bytes_is_set = false;
  if (args->struct_size >= PJRT_Device_MemoryStats_Args_STRUCT_SIZE)
    args->peak_allocated_bytes_is_set = false;
  return pjrt_from_status(
      xg_device_available_bytes(args->device->handle, &args->bytes_reservable_limit));
}

static PJRT_Error *clear_statistics(PJRT_Device_ClearMemoryStats_Args *args) {
  if (args->device->is_open) pjrt_allocator_clear_peaks(args->device->allocator);
  return NULL;
}

static void keep_attributes(PJRT_Device_Attributes *attributes) { (void)attributes; }

PJRT_GETTER(get_description, PJRT_Device_GetDescription_Args,
            args->device_description = &args->device->description)
PJRT_GETTER(is_addressable, PJRT_Device_IsAddressable_Args,
            args->is_addressable = pjrt_device_is_local(args->device))
PJRT_GETTER(get_ordinal, PJRT_Device_LocalHardwareId_Args,
            args->local_hardware_id = pjrt_device_is_local(args->device)
                                          ? args->device->description.facts.ordinal
                                          : -1)
PJRT_GETTER(get_memories, PJRT_Device_AddressableMemories_Args,
            args->memories = args->device->memory_list, args->num_memories = PJRT_MEMORY_KIND_COUNT)
PJRT_GETTER(get_default_memory, PJRT_Device_DefaultMemory_Args,
            args->memory = args->device->memory_list[PJRT_ON_DEVICE])
PJRT_GETTER(get_attributes, PJRT_Device_GetAttributes_Args,
            args->attributes = args->device->description.attributes,
            args->num_attributes = PJRT_LENGTH(args->device->description.attributes),
            args->device_attributes = NULL, args->attributes_deleter = keep_attributes)

static PJRT_Error *get_memory_id(PJRT_Memory_Id_Args *args) {
  const pjrt_memory *memory = pjrt_memory_of(args->memory);
  args->id = memory->device->description.id * PJRT_MEMORY_KIND_COUNT + (int)memory->kind;
  return NULL;
}

PJRT_GETTER(get_kind, PJRT_Memory_Kind_Args,
            PJRT_SET_STRING(args->kind, pjrt_memory_kind_names[pjrt_memory_of(args->memory)->kind]))
PJRT_GETTER(get_kind_id, PJRT_Memory_Kind_Id_Args,
            args->kind_id = (int)pjrt_memory_of(args->memory)->kind)
PJRT_GETTER(get_debug_name, PJRT_Memory_DebugString_Args,
            PJRT_SET_STRING(args->debug_string, pjrt_memory_of(args->memory)->name))
PJRT_GETTER(get_name, PJRT_Memory_ToString_Args,
            PJRT_SET_STRING(args->to_string, pjrt_memory_of(args->memory)->name))
PJRT_GETTER(get_device, PJRT_Memory_AddressableByDevices_Args,
            args->devices = &pjrt_memory_of(args->memory)->device, args->num_devices = 1)

void pjrt_bind_devices(PJRT_Api *api) {
  api->PJRT_Device_GetDescription = get_description;
  api->PJRT_Device_IsAddressable = is_addressable;
  api->PJRT_Device_LocalHardwareId = get_ordinal;
  api->PJRT_Device_AddressableMemories = get_memories;
  api->PJRT_Device_DefaultMemory = get_default_memory;
  api->PJRT_Device_GetAttributes = get_attributes;
  api->PJRT_Device_MemoryStats = get_statistics;
  api->PJRT_Device_ClearMemoryStats = clear_statistics;
  api->PJRT_Memory_Id = get_memory_id;
  api->PJRT_Memory_Kind = get_kind;
  api->PJRT_Memory_Kind_Id = get_kind_id;
  api->PJRT_Memory_DebugString = get_debug_name;
  api->PJRT_Memory_ToString = get_name;
  api->PJRT_Memory_AddressableByDevices = get_device;
}
