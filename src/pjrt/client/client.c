// Creating a client: it reads the environment, and learns the devices of every process.
#include "pjrt/client/client.h"

#include <stdio.h>

enum { DEFAULT_TIMEOUT_SECONDS = 600 };  // As for a collective.

// The simulator has to be asked for, so that nobody's work lands on it by accident.
static PJRT_Error *choose_backend(xg_backend *out_backend) {
  const char *name = getenv("XLA_GPU_BACKEND");
  bool is_simulator = name && strcmp(name, "sim") == 0;
  *out_backend = is_simulator ? XG_BACKEND_SIMULATOR : XG_BACKEND_CUDA;
  if (is_simulator || !name || !*name || strcmp(name, "cuda") == 0) return NULL;
  return pjrt_invalid("XLA_GPU_BACKEND is '%s'; it may be cuda or sim", name);
}

static const PJRT_NamedValue *find_option(const PJRT_Client_Create_Args *args, const char *name,
                                          PJRT_NamedValue_Type type) {
  for (size_t i = 0; i < args->num_options; i++) {
    const PJRT_NamedValue *option = &args->create_options[i];
    if (option->type == type && pjrt_spells(option->name, option->name_size, name)) return option;
  }
  return NULL;
}

static PJRT_Error *find_peers(const PJRT_Client_Create_Args *args, PJRT_Client *client) {
  const PJRT_NamedValue *process = find_option(args, "node_id", PJRT_NamedValue_kInt64);
  const PJRT_NamedValue *count = find_option(args, "num_nodes", PJRT_NamedValue_kInt64);
  int64_t timeout = client->options.timeout_seconds;
  const PJRT_NamedValue *generation = find_option(args, "generation", PJRT_NamedValue_kInt64);
  pjrt_peers *peers = &client->peers;
  *peers = (pjrt_peers){.generation = generation ? (int)generation->int64_value : 0,
                        .process = process ? (int)process->int64_value : 0,
                        .process_count = count ? (int)count->int64_value : 1,
                        .get = args->kv_get_callback,
                        .put = args->kv_put_callback,
                        .get_state = args->kv_get_user_arg,
                        .put_state = args->kv_put_user_arg,
                        .timeout_seconds = (double)(timeout ? timeout : DEFAULT_TIMEOUT_SECONDS)};
  if (peers->process < 0 || peers->process >= peers->process_count)
    return pjrt_invalid("there is no process %d among %d", peers->process, peers->process_count);
  if (peers->process_count > 1 && (!peers->get || !peers->put))
    return pjrt_invalid("several processes need a key-value store");
  return NULL;
}

static PJRT_Error *describe_local_device(xg_backend backend, int ordinal,
                                         pjrt_device_facts *out_facts) {
  xg_device_info info = {.struct_size = sizeof info};
  PJRT_TRY(pjrt_from_status(xg_device_describe(backend, ordinal, &info)));
  *out_facts = (pjrt_device_facts){.ordinal = ordinal,
                                   .compute_capability = (int)info.compute_capability,
                                   .multiprocessors = (int)info.multiprocessors,
                                   .memory_bytes = info.memory_bytes};
  snprintf(out_facts->model, sizeof out_facts->model, "%s", info.name);
  return NULL;
}

// "visible_devices" is how jax.distributed gives each process on a host its own GPUs.
static PJRT_Error *list_local_devices(const PJRT_Client_Create_Args *args, xg_backend backend,
                                      pjrt_device_facts **out_devices, int *out_count) {
  xg_status absence = xg_device_count(backend, out_count);
  if (absence || *out_count == 0) {
    PJRT_Error *error =
        pjrt_fail(PJRT_Error_Code_FAILED_PRECONDITION, "%s%s",
                  absence ? xg_status_message(absence) : "there is no GPU",
                  backend == XG_BACKEND_CUDA ? " (XLA_GPU_BACKEND=sim runs on the simulator)" : "");
    xg_status_free(absence);
    return error;
  }
  const PJRT_NamedValue *visible = find_option(args, "visible_devices", PJRT_NamedValue_kInt64List);
  if (visible) *out_count = (int)visible->value_size;
  *out_devices = PJRT_NEW(pjrt_device_facts, *out_count);
  for (int i = 0; i < *out_count; i++)
    PJRT_TRY(describe_local_device(backend, visible ? (int)visible->int64_array_value[i] : i,
                                   &(*out_devices)[i]));
  return NULL;
}

static void add_devices(PJRT_Client *client, int process, const pjrt_device_facts *facts,
                        int count) {
  PJRT_Device **devices = PJRT_NEW(PJRT_Device *, client->device_count + count);
  for (int id = 0; id < client->device_count; id++) devices[id] = client->devices[id];
  free(client->devices);
  client->devices = devices;
  for (int i = 0; i < count; i++, client->device_count++)
    devices[client->device_count] =
        pjrt_device_create(client, client->device_count, process, &facts[i]);
}

static PJRT_Error *gather_devices(PJRT_Client *client, const pjrt_device_facts *local_devices) {
  const pjrt_peers *peers = &client->peers;
  if (peers->process_count > 1)
    PJRT_TRY(pjrt_publish_devices(peers, local_devices, client->local_device_count));
  int first_local = 0;
  for (int process = 0; process < peers->process_count; process++) {
    if (process == peers->process) {
      first_local = client->device_count;
      add_devices(client, process, local_devices, client->local_device_count);
      continue;
    }
    pjrt_device_facts *theirs = NULL;
    int count = 0;
    PJRT_TRY(pjrt_fetch_devices(peers, process, &theirs, &count));
    add_devices(client, process, theirs, count);
    free(theirs);
  }
  client->local_devices = client->devices + first_local;
  return NULL;
}

static PJRT_Error *initialize(const PJRT_Client_Create_Args *args, PJRT_Client *client) {
  const char *options = getenv(PJRT_OPTIONS_VARIABLE);
  PJRT_TRY(choose_backend(&client->backend));
  PJRT_TRY(pjrt_options_parse(options, &client->options));
  PJRT_TRY(find_peers(args, client));
  // JAX's compilation cache has the version in its keys, so that is where the options go.
  client->version = pjrt_format("xla-gpu %s on %s%s%s", xg_version(),
                                client->backend == XG_BACKEND_CUDA ? "CUDA" : "the simulator",
                                options ? ", with " : "", options ? options : "");
  pjrt_device_facts *local_devices = NULL;
  PJRT_Error *error =
      list_local_devices(args, client->backend, &local_devices, &client->local_device_count);
  if (!error) error = gather_devices(client, local_devices);
  free(local_devices);
  PJRT_TRY(error);
  client->memories = PJRT_NEW(PJRT_Memory *, client->local_device_count * PJRT_MEMORY_KIND_COUNT);
  for (int i = 0; i < client->local_device_count * PJRT_MEMORY_KIND_COUNT; i++)
    client->memories[i] =
        client->local_devices[i / PJRT_MEMORY_KIND_COUNT]->memory_list[i % PJRT_MEMORY_KIND_COUNT];
  pjrt_topology_initialize(client);
  return NULL;
}

static void destroy_client(PJRT_Client *client) {
  if (!client) return;
  pjrt_topology_release(client);
  pjrt_destroy_communicators(client);
  for (int id = 0; id < client->device_count; id++) pjrt_device_destroy(client->devices[id]);
  pjrt_options_release(&client->options);
  pthread_mutex_destroy(&client->lock);
  pthread_mutex_destroy(&client->communicating);
  free(client->devices);
  free(client->memories);
  free(client->version);
  free(client);
}

static PJRT_Error *create(PJRT_Client_Create_Args *args) {
  PJRT_Client *client = PJRT_NEW(PJRT_Client, 1);
  pthread_mutex_init(&client->lock, NULL);
  pthread_mutex_init(&client->communicating, NULL);
  PJRT_Error *error = initialize(args, client);
  if (error) destroy_client(client);
  args->client = error ? NULL : client;
  return error;
}

static PJRT_Error *look_up_device(PJRT_Client_LookupDevice_Args *args) {
  if (args->id < 0 || args->id >= args->client->device_count)
    return pjrt_invalid("there is no device %d among %d", args->id, args->client->device_count);
  args->device = args->client->devices[args->id];
  return NULL;
}

static PJRT_Error *look_up_local_device(PJRT_Client_LookupAddressableDevice_Args *args) {
  for (int i = 0; i < args->client->local_device_count; i++) {
    args->addressable_device = args->client->local_devices[i];
    if (args->addressable_device->description.facts.ordinal == args->local_hardware_id) return NULL;
  }
  return pjrt_invalid("this process has no GPU %d", args->local_hardware_id);
}

static PJRT_Error *assign_by_default(PJRT_Client_DefaultDeviceAssignment_Args *args) {
  int64_t count = (int64_t)args->num_replicas * args->num_partitions;
  if (count < 0 || count > args->client->device_count ||
      (size_t)count > args->default_assignment_size)
    return pjrt_invalid("%d replicas of %d partitions do not fit %d devices", args->num_replicas,
                        args->num_partitions, args->client->device_count);
  for (int i = 0; i < count; i++) args->default_assignment[i] = i;
  return NULL;
}

PJRT_GETTER(destroy, PJRT_Client_Destroy_Args, destroy_client(args->client))
PJRT_GETTER(get_name, PJRT_Client_PlatformName_Args,
            PJRT_SET_STRING(args->platform_name, PJRT_PLATFORM))
PJRT_GETTER(get_version, PJRT_Client_PlatformVersion_Args,
            PJRT_SET_STRING(args->platform_version, args->client->version))
PJRT_GETTER(get_process, PJRT_Client_ProcessIndex_Args,
            args->process_index = args->client->peers.process)
PJRT_GETTER(get_devices, PJRT_Client_Devices_Args, args->devices = args->client->devices,
            args->num_devices = (size_t)args->client->device_count)
PJRT_GETTER(get_local_devices, PJRT_Client_AddressableDevices_Args,
            args->addressable_devices = args->client->local_devices,
            args->num_addressable_devices = (size_t)args->client->local_device_count)
PJRT_GETTER(get_memories, PJRT_Client_AddressableMemories_Args,
            args->addressable_memories = args->client->memories,
            args->num_addressable_memories = (size_t)args->client->local_device_count *
                                             PJRT_MEMORY_KIND_COUNT)
// The library finds a dead peer by itself, when a collective does not end.
PJRT_GETTER(ignore_process_states, PJRT_Client_UpdateGlobalProcessInfo_Args, (void)args)

void pjrt_bind_client(PJRT_Api *api) {
  api->PJRT_Client_Create = create;
  api->PJRT_Client_Destroy = destroy;
  api->PJRT_Client_PlatformName = get_name;
  api->PJRT_Client_PlatformVersion = get_version;
  api->PJRT_Client_ProcessIndex = get_process;
  api->PJRT_Client_Devices = get_devices;
  api->PJRT_Client_AddressableDevices = get_local_devices;
  api->PJRT_Client_AddressableMemories = get_memories;
  api->PJRT_Client_LookupDevice = look_up_device;
  api->PJRT_Client_LookupAddressableDevice = look_up_local_device;
  api->PJRT_Client_DefaultDeviceAssignment = assign_by_default;
  api->PJRT_Client_UpdateGlobalProcessInfo = ignore_process_states;
}
