#include "pjrt/client/peers.h"

#include <limits.h>
#include <stdio.h>

static PJRT_CallbackError create_error = pjrt_error_create;

static char *qualify(const pjrt_peers *peers, const char *key) {
  return pjrt_format("xlagpu/%d/%s", peers->generation, key);
}

PJRT_Error *pjrt_peers_put(const pjrt_peers *peers, const char *key, const void *value,
                           size_t size) {
  PJRT_KeyValuePutCallback_Args args = {.struct_size = PJRT_KeyValuePutCallback_Args_STRUCT_SIZE,
                                        .value = value,
                                        .value_size = size,
                                        .callback_error = &create_error,
                                        .user_arg = peers->put_state};
  char *full_key = qualify(peers, key);
  PJRT_SET_STRING(args.key, full_key);
  PJRT_Error *error = peers->put(&args);
  free(full_key);
  return error;
}

PJRT_Error *pjrt_peers_get(const pjrt_peers *peers, const char *key, pjrt_message *out_value) {
  double milliseconds = peers->timeout_seconds * 1000;
  PJRT_KeyValueGetCallback_Args args = {
      .struct_size = PJRT_KeyValueGetCallback_Args_STRUCT_SIZE,
      .timeout_in_ms = milliseconds < INT_MAX ? (int)milliseconds : INT_MAX,
      .callback_error = &create_error,
      .user_arg = peers->get_state};
  char *full_key = qualify(peers, key);
  PJRT_SET_STRING(args.key, full_key);
  PJRT_Error *error = peers->get(&args);
  free(full_key);
  PJRT_TRY(error);
  *out_value = (pjrt_message){pjrt_copy(args.value, args.value_size), args.value_size};
  args.value_deleter_callback(args.value);
  return NULL;
}

// A process's devices are a message with a nested one for each.
enum { DEVICE = 1 };
enum { MODEL = 1, ORDINAL, COMPUTE_CAPABILITY, MULTIPROCESSORS, MEMORY_BYTES };

static char *key_of_devices(int process) { return pjrt_format("devices/%d", process); }

PJRT_Error *pjrt_publish_devices(const pjrt_peers *peers, const pjrt_device_facts *devices,
                                 int count) {
  pjrt_message list = {0};
  for (int i = 0; i < count; i++) {
    pjrt_message device = {0};
    pjrt_write_bytes(&device, MODEL, devices[i].model, strlen(devices[i].model));
    pjrt_write_integer(&device, ORDINAL, (uint64_t)devices[i].ordinal);
    pjrt_write_integer(&device, COMPUTE_CAPABILITY, (uint64_t)devices[i].compute_capability);
    pjrt_write_integer(&device, MULTIPROCESSORS, (uint64_t)devices[i].multiprocessors);
    pjrt_write_integer(&device, MEMORY_BYTES, (uint64_t)devices[i].memory_bytes);
    pjrt_write_nested(&list, DEVICE, device);
  }
  char *key = key_of_devices(peers->process);
  PJRT_Error *error = pjrt_peers_put(peers, key, list.data, list.size);
  free(key);
  free(list.data);
  return error;
}

static pjrt_device_facts read_device(pjrt_span device) {
  pjrt_device_facts facts = {
      .ordinal = (int)pjrt_find_field(device, ORDINAL).value,
      .compute_capability = (int)pjrt_find_field(device, COMPUTE_CAPABILITY).value,
      .multiprocessors = (int)pjrt_find_field(device, MULTIPROCESSORS).value,
      .memory_bytes = (int64_t)pjrt_find_field(device, MEMORY_BYTES).value};
  pjrt_span model = pjrt_find_field(device, MODEL).bytes;
  snprintf(facts.model, sizeof facts.model, "%.*s", (int)model.size, model.size ? model.data : "");
  return facts;
}

PJRT_Error *pjrt_fetch_devices(const pjrt_peers *peers, int process,
                               pjrt_device_facts **out_devices, int *out_count) {
  char *key = key_of_devices(process);
  pjrt_message list = {0};
  PJRT_Error *error = pjrt_peers_get(peers, key, &list);
  free(key);
  PJRT_TRY(error);
  *out_devices = PJRT_NEW(pjrt_device_facts, list.size / 2);  // No field is shorter.
  *out_count = 0;
  pjrt_span rest = {list.data, list.size};
  for (pjrt_field field; pjrt_next_field(&rest, &field);)
    (*out_devices)[(*out_count)++] = read_device(field.bytes);
  free(list.data);
  return NULL;
}
