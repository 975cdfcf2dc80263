#include "pjrt/executables/settings.h"

#include <inttypes.h>

// Numbers of fields, from XLA's compile_options.proto and xla_data.proto.
enum { TUPLED_ARGUMENTS = 2, BUILD_OPTIONS = 3, PORTABLE = 4, OVERRIDES = 7 };
enum { DEVICE_ORDINAL = 1, NUM_REPLICAS = 4, NUM_PARTITIONS = 5, DEVICE_ASSIGNMENT = 9 };
enum { REPLICA_COUNT = 1, COMPUTATION_COUNT = 2, COMPUTATION_DEVICES = 3, REPLICA_DEVICE_IDS = 1 };
enum { MAP_KEY = 1, MAP_VALUE = 2 };
enum { STRING_FIELD = 1, BOOL_FIELD = 2, INT_FIELD = 3, DOUBLE_FIELD = 4 };

static char *spell_value(pjrt_span value) {
  pjrt_field field = {0};
  double number = 0;
  pjrt_next_field(&value, &field);
  memcpy(&number, &field.value, sizeof number);
  switch (field.number) {
    case BOOL_FIELD: return pjrt_format("%s", field.value ? "true" : "false");
    case INT_FIELD: return pjrt_format("%" PRId64, (int64_t)field.value);
    case DOUBLE_FIELD: return pjrt_format("%.17g", number);
    default: return pjrt_copy(field.bytes.data, field.bytes.size);
  }
}

// The library's modules have no memory kinds, so the Python package passes on those of results.
static PJRT_Error *read_override(pjrt_settings *settings, const char *key, const char *value) {
  if (strcmp(key, "xlagpu_host_results") != 0)
    return pjrt_options_override(&settings->options, key, value);
  free(settings->host_results);
  settings->host_results = pjrt_format("%s", value);
  return NULL;
}

static PJRT_Error *read_overrides(pjrt_span message, pjrt_settings *settings) {
  for (pjrt_field entry; pjrt_next_field(&message, &entry);) {
    if (entry.number != OVERRIDES) continue;
    pjrt_span name = pjrt_find_field(entry.bytes, MAP_KEY).bytes;
    char *key = pjrt_copy(name.data, name.size);
    char *value = spell_value(pjrt_find_field(entry.bytes, MAP_VALUE).bytes);
    PJRT_Error *error = read_override(settings, key, value);
    free(key);
    free(value);
    PJRT_TRY(error);
  }
  return NULL;
}

static PJRT_Error *read_counts(const PJRT_Client *client, pjrt_span build,
                               pjrt_settings *settings) {
  uint64_t replicas = pjrt_find_field(build, NUM_REPLICAS).value;
  uint64_t partitions = pjrt_find_field(build, NUM_PARTITIONS).value;
  uint64_t devices = (uint64_t)client->device_count;
  if (replicas == 0) replicas = 1;
  if (partitions == 0) partitions = 1;
  if (replicas > devices || partitions > devices / replicas)
    return pjrt_invalid("%" PRIu64 " replicas of %" PRIu64 " partitions do not fit %d devices",
                        replicas, partitions, client->device_count);
  settings->replica_count = (int)replicas;
  settings->partition_count = (int)partitions;
  return NULL;
}

// The message lists each partition's devices, by replica.
static void read_partition(pjrt_span devices, int partition, pjrt_settings *settings) {
  int replica = 0;
  for (pjrt_field ids; pjrt_next_field(&devices, &ids);)
    for (uint64_t id; replica < settings->replica_count && pjrt_next_varint(&ids.bytes, &id);)
      settings->assignment[replica++ * settings->partition_count + partition] =
          id <= INT32_MAX ? (int)id : -1;
}

static PJRT_Error *check_assignment(const PJRT_Client *client, const pjrt_settings *settings) {
  bool *is_taken = PJRT_NEW(bool, client->device_count);
  int rank = 0;
  for (; rank < pjrt_rank_count(settings); rank++) {
    int id = settings->assignment[rank];
    if (id < 0 || id >= client->device_count || is_taken[id]) break;
    is_taken[id] = true;
  }
  free(is_taken);
  if (rank == pjrt_rank_count(settings)) return NULL;
  return pjrt_invalid("the device assignment gives rank %d no device of its own among the %d", rank,
                      client->device_count);
}

static PJRT_Error *read_assignment(const PJRT_Client *client, pjrt_span build,
                                   pjrt_settings *settings) {
  pjrt_span assignment = pjrt_find_field(build, DEVICE_ASSIGNMENT).bytes;
  int count = pjrt_rank_count(settings), partition = 0;
  settings->assignment = PJRT_NEW(int, count);
  for (int rank = 0; rank < count; rank++) settings->assignment[rank] = assignment.size ? -1 : rank;
  uint64_t ordinal = pjrt_find_field(build, DEVICE_ORDINAL).value;
  if (!assignment.size && count == 1 && client->local_device_count)
    settings->assignment[0] =
        client->local_devices[ordinal < (uint64_t)client->local_device_count ? ordinal : 0]
            ->description.id;
  for (pjrt_field field; pjrt_next_field(&assignment, &field);)
    if (field.number == COMPUTATION_DEVICES && partition < settings->partition_count)
      read_partition(field.bytes, partition++, settings);
  return check_assignment(client, settings);
}

PJRT_Error *pjrt_settings_read(const PJRT_Client *client, pjrt_span serialized,
                               pjrt_settings *out_settings) {
  *out_settings =
      (pjrt_settings){.serialized = {pjrt_copy(serialized.data, serialized.size), serialized.size},
                      .options = pjrt_options_copy(&client->options)};
  pjrt_span build = pjrt_find_field(serialized, BUILD_OPTIONS).bytes;
  if (!pjrt_is_well_formed(serialized) || !pjrt_is_well_formed(build))
    return pjrt_invalid("the compile options are not a CompileOptionsProto");
  if (pjrt_find_field(serialized, TUPLED_ARGUMENTS).value)
    return pjrt_unimplemented("arguments cannot be passed as one tuple");
  PJRT_TRY(read_overrides(serialized, out_settings));
  PJRT_TRY(read_counts(client, build, out_settings));
  if (!pjrt_find_field(serialized, PORTABLE).value)
    return read_assignment(client, build, out_settings);
  return pjrt_rank_count(out_settings) == 1 ? NULL
                                            : pjrt_invalid("a portable executable has one device");
}

void pjrt_settings_release(pjrt_settings *settings) {
  free(settings->serialized.data);
  free(settings->assignment);
  free(settings->host_results);
  pjrt_options_release(&settings->options);
}

pjrt_message pjrt_serialize_assignment(const pjrt_settings *settings) {
  pjrt_message message = {0};
  if (!settings->assignment) return message;
  pjrt_write_integer(&message, REPLICA_COUNT, (uint64_t)settings->replica_count);
  pjrt_write_integer(&message, COMPUTATION_COUNT, (uint64_t)settings->partition_count);
  for (int partition = 0; partition < settings->partition_count; partition++) {
    pjrt_message devices = {0};
    for (int rank = partition; rank < pjrt_rank_count(settings); rank += settings->partition_count)
      pjrt_write_integer(&devices, REPLICA_DEVICE_IDS, (uint64_t)settings->assignment[rank]);
    pjrt_write_nested(&message, COMPUTATION_DEVICES, devices);
  }
  return message;
}
