// Compiling, saving and loading executables, and their lifetimes.
#include "pjrt/executables/executable.h"

#include <inttypes.h>
#include <stdio.h>

// A serialized executable is a message with these fields.
enum { SAVED_EXECUTABLE = 1, SAVED_SETTINGS = 2, SAVED_FINGERPRINT = 3 };

static PJRT_Executable *new_executable(PJRT_Client *client) {
  PJRT_Executable *executable = PJRT_NEW(PJRT_Executable, 1);
  atomic_init(&executable->references, 1);
  executable->client = client;
  pthread_mutex_init(&executable->lock, NULL);
  return executable;
}

static void release(PJRT_Executable *executable) {
  if (!executable || atomic_fetch_sub(&executable->references, 1) > 1) return;
  pthread_mutex_lock(&executable->client->lock);
  if (executable->resident.link.le_prev) LIST_REMOVE(&executable->resident, link);
  pthread_mutex_unlock(&executable->client->lock);
  xg_executable_destroy(executable->resident.executable);
  pjrt_release_description(executable);
  pjrt_settings_release(&executable->settings);
  free(executable->optimized_program.data);
  pthread_mutex_destroy(&executable->lock);
  free(executable);
}

static void unload(PJRT_LoadedExecutable *loaded) {
  if (!loaded) return;
  release(loaded->executable);
  free(loaded->devices);
  free(loaded->places);
  free(loaded);
}

static PJRT_LoadedExecutable *assign_devices(PJRT_Executable *executable) {
  const pjrt_settings *settings = &executable->settings;
  int ranks = settings->assignment ? pjrt_rank_count(settings) : 0;
  PJRT_LoadedExecutable *loaded = PJRT_NEW(PJRT_LoadedExecutable, 1);
  loaded->executable = executable;
  loaded->devices = PJRT_NEW(PJRT_Device *, ranks);
  loaded->places = PJRT_NEW(PJRT_LogicalDeviceIds, ranks);
  for (int rank = 0; rank < ranks; rank++) {
    PJRT_Device *device = executable->client->devices[settings->assignment[rank]];
    if (!pjrt_device_is_local(device)) continue;
    loaded->devices[loaded->device_count] = device;
    loaded->places[loaded->device_count++] =
        (PJRT_LogicalDeviceIds){rank / settings->partition_count, rank % settings->partition_count};
  }
  return loaded;
}

// Ends the making of an executable, which has gone as `error` says.
static PJRT_Error *load(PJRT_Executable *executable, PJRT_Error *error,
                        PJRT_LoadedExecutable **out_loaded) {
  if (!error) error = pjrt_describe_executable(executable);
  if (error) {
    release(executable);
    return error;
  }
  pthread_mutex_lock(&executable->client->lock);
  LIST_INSERT_HEAD(&executable->client->residents, &executable->resident, link);
  pthread_mutex_unlock(&executable->client->lock);
  *out_loaded = assign_devices(executable);
  return NULL;
}

// The first of the assignment that this process has, or else any.
static PJRT_Device *representative_device(const PJRT_Client *client,
                                          const pjrt_settings *settings) {
  for (int rank = 0; settings->assignment && rank < pjrt_rank_count(settings); rank++)
    if (pjrt_device_is_local(client->devices[settings->assignment[rank]]))
      return client->devices[settings->assignment[rank]];
  return client->local_device_count ? client->local_devices[0] : NULL;
}

PJRT_Error *pjrt_compiler_options(PJRT_Client *client, const pjrt_settings *settings,
                                  xg_compile_options *out_options) {
  PJRT_Device *device = representative_device(client, settings);
  if (device) PJRT_TRY(pjrt_device_open(device));
  *out_options = pjrt_options_for_compiler(&settings->options);
  out_options->replica_count = settings->replica_count;
  out_options->partition_count = settings->partition_count;
  out_options->device = device ? device->handle : NULL;
  return NULL;
}

static PJRT_Error *compile_program(const PJRT_Client_Compile_Args *args,
                                   PJRT_Executable *executable) {
  const PJRT_Program *program = args->program;
  if (!pjrt_spells(program->format, program->format_size, "mlir") &&
      !pjrt_spells(program->format, program->format_size, "hlo_text"))
    return pjrt_unimplemented("a program's format may be mlir or hlo_text, but not %.*s",
                              (int)program->format_size, program->format);
  pjrt_span settings = {args->compile_options, args->compile_options_size};
  xg_compile_options options;
  PJRT_TRY(pjrt_settings_read(args->client, settings, &executable->settings));
  PJRT_TRY(pjrt_compiler_options(args->client, &executable->settings, &options));
  uint64_t hash = pjrt_hash(0, args->client->version, strlen(args->client->version));
  hash =
      pjrt_hash(pjrt_hash(hash, settings.data, settings.size), program->code, program->code_size);
  snprintf(executable->fingerprint, sizeof executable->fingerprint, "%016" PRIx64, hash);
  xg_status status =
      xg_compile(program->code, program->code_size, &options, &executable->resident.executable);
  free((void *)options.disabled_passes);
  return pjrt_from_status(status);
}

static PJRT_Error *compile(PJRT_Client_Compile_Args *args) {
  PJRT_Executable *executable = new_executable(args->client);
  return load(executable, compile_program(args, executable), &args->executable);
}

static PJRT_Error *read_saved(const PJRT_Executable_DeserializeAndLoad_Args *args,
                              PJRT_Executable *executable) {
  pjrt_span saved = {args->serialized_executable, args->serialized_executable_size};
  pjrt_span code = pjrt_find_field(saved, SAVED_EXECUTABLE).bytes;
  pjrt_span settings = pjrt_find_field(saved, SAVED_SETTINGS).bytes;
  pjrt_span fingerprint = pjrt_find_field(saved, SAVED_FINGERPRINT).bytes;
  if (!pjrt_is_well_formed(saved) || fingerprint.size != sizeof executable->fingerprint - 1)
    return pjrt_invalid("this is not an executable that " PJRT_PLATFORM " serialized");
  memcpy(executable->fingerprint, fingerprint.data, fingerprint.size);
  if (args->overridden_serialized_compile_options_size)
    settings = (pjrt_span){args->overridden_serialized_compile_options,
                           args->overridden_serialized_compile_options_size};
  PJRT_TRY(pjrt_settings_read(args->client, settings, &executable->settings));
  return pjrt_from_status(
      xg_executable_deserialize(code.data, code.size, &executable->resident.executable));
}

static PJRT_Error *deserialize(PJRT_Executable_DeserializeAndLoad_Args *args) {
  PJRT_Executable *executable = new_executable(args->client);
  return load(executable, read_saved(args, executable), &args->loaded_executable);
}

static void free_saved(PJRT_SerializedExecutable *bytes) { free(bytes); }
static void free_options(PJRT_SerializedCompileOptions *bytes) { free(bytes); }
static void free_assignment(PJRT_DeviceAssignmentSerialized *bytes) { free(bytes); }

static PJRT_Error *serialize(PJRT_Executable_Serialize_Args *args) {
  const PJRT_Executable *executable = args->executable;
  const pjrt_message *settings = &executable->settings.serialized;
  void *code = NULL;
  size_t size = 0;
  PJRT_TRY(
      pjrt_from_status(xg_executable_serialize(executable->resident.executable, &code, &size)));
  pjrt_message saved = {0};
  pjrt_write_bytes(&saved, SAVED_FINGERPRINT, executable->fingerprint,
                   strlen(executable->fingerprint));
  pjrt_write_bytes(&saved, SAVED_SETTINGS, settings->data, settings->size);
  pjrt_write_bytes(&saved, SAVED_EXECUTABLE, code, size);
  xg_free(code);
  args->serialized_bytes = saved.data;
  args->serialized_bytes_size = saved.size;
  args->serialized_executable = (PJRT_SerializedExecutable *)saved.data;
  args->serialized_executable_deleter = free_saved;
  return NULL;
}

static PJRT_Error *get_options(PJRT_Executable_GetCompileOptions_Args *args) {
  const pjrt_message *settings = &args->executable->settings.serialized;
  char *copy = pjrt_copy(settings->data, settings->size);
  args->serialized_bytes = copy;
  args->serialized_bytes_size = settings->size;
  args->serialized_compile_options = (PJRT_SerializedCompileOptions *)copy;
  args->serialized_compile_options_deleter = free_options;
  return NULL;
}

static PJRT_Error *get_assignment(PJRT_LoadedExecutable_GetDeviceAssignment_Args *args) {
  pjrt_message assignment = pjrt_serialize_assignment(&args->executable->executable->settings);
  args->serialized_bytes = assignment.data;
  args->serialized_bytes_size = assignment.size;
  args->serialized_device_assignment = (PJRT_DeviceAssignmentSerialized *)assignment.data;
  args->serialized_device_assignment_deleter = free_assignment;
  return NULL;
}

static PJRT_Error *get_executable(PJRT_LoadedExecutable_GetExecutable_Args *args) {
  args->executable = args->loaded_executable->executable;
  atomic_fetch_add(&args->executable->references, 1);
  return NULL;
}

PJRT_GETTER(destroy, PJRT_Executable_Destroy_Args, release(args->executable))
PJRT_GETTER(destroy_loaded, PJRT_LoadedExecutable_Destroy_Args, unload(args->executable))
PJRT_GETTER(delete_loaded, PJRT_LoadedExecutable_Delete_Args, args->executable->is_deleted = true)
PJRT_GETTER(is_deleted, PJRT_LoadedExecutable_IsDeleted_Args,
            args->is_deleted = args->executable->is_deleted)
PJRT_GETTER(get_devices, PJRT_LoadedExecutable_AddressableDevices_Args,
            args->addressable_devices = args->executable->devices,
            args->num_addressable_devices = (size_t)args->executable->device_count)
PJRT_GETTER(get_places, PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args,
            args->addressable_device_logical_ids = args->executable->places,
            args->num_addressable_device_logical_ids = (size_t)args->executable->device_count)

void pjrt_bind_executables(PJRT_Api *api) {
  api->PJRT_Client_Compile = compile;
  api->PJRT_Executable_Serialize = serialize;
  api->PJRT_Executable_DeserializeAndLoad = deserialize;
  api->PJRT_Executable_GetCompileOptions = get_options;
  api->PJRT_Executable_Destroy = destroy;
  api->PJRT_LoadedExecutable_Destroy = destroy_loaded;
  api->PJRT_LoadedExecutable_Delete = delete_loaded;
  api->PJRT_LoadedExecutable_IsDeleted = is_deleted;
  api->PJRT_LoadedExecutable_GetExecutable = get_executable;
  api->PJRT_LoadedExecutable_GetDeviceAssignment = get_assignment;
  api->PJRT_LoadedExecutable_AddressableDevices = get_devices;
  api->PJRT_LoadedExecutable_AddressableDeviceLogicalIds = get_places;
}
