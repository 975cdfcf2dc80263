// Several devices, and several processes, which two clients on two threads stand for.
#include <pthread.h>

#include "pjrt/executables/executable.h"
#include "pjrt/framework.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"

#define BYTES(text) text, sizeof(text) - 1
// The bytes are those that XLA's OpSharding reads as the same sharding.
static const struct {
  const char *text, *bytes;
  size_t size;
} shardings[] = {
    {"{replicated}", BYTES("\x08\x00")},
    {"{maximal device=3}", BYTES("\x08\x01\x18\x01\x20\x03")},
    {"{devices=[2,1]<=[2]}", BYTES("\x08\x03\x18\x02\x18\x01\x48\x02\x50\x00")},
    {"{devices=[1,2]1,0 last_tile_dim_replicate}",
     BYTES("\x08\x03\x18\x01\x18\x02\x20\x01\x20\x00\x30\x01")},
    {"{devices=[2,2]<=[2,2]T(1,0) last_tile_dims={manual, unreduced}}",
     BYTES("\x08\x03\x18\x02\x18\x02\x48\x02\x48\x02\x50\x01\x50\x00\x40\x04\x40\x06")},
};

START_TEST(serializes_shardings) {
  pjrt_message message = {0};
  assert_success(pjrt_serialize_sharding(shardings[_i].text, &message));
  ck_assert_int_eq(message.size, shardings[_i].size);
  ck_assert_mem_eq(message.data, shardings[_i].bytes, message.size);
  free(message.data);
}
END_TEST

// Each of two partitions has four elements, and gets the other's less its own.
static const char difference[] =
    "HloModule difference, num_partitions=2\n"
    "ENTRY main { x = f32[8] parameter(0), sharding={devices=[2]<=[2]} "
    "high = f32[4] slice(x), slice={[4:8]} low = f32[4] slice(x), slice={[0:4]} "
    "y = f32[8] concatenate(high, low), dimensions={0} "
    "ROOT z = f32[8] subtract(y, x), sharding={devices=[2]<=[2]} }";

static pjrt_message assign(int first, int second) {
  pjrt_settings settings = {
      .replica_count = 1, .partition_count = 2, .assignment = (int[]){first, second}};
  pjrt_message build = {0}, options = {0};
  pjrt_write_integer(&build, 5, 2);
  pjrt_write_nested(&build, 9, pjrt_serialize_assignment(&settings));
  pjrt_write_nested(&options, 3, build);
  return options;
}

// The device with id d has {d, 2d, 3d, 4d}.
static void run_difference(PJRT_Client *client, int first, int second) {
  PJRT_LoadedExecutable *executable = NULL;
  assert_success(try_compile(client, difference, assign(first, second), &executable));
  PJRT_LoadedExecutable_AddressableDevices_Args local =
      CALL(LoadedExecutable_AddressableDevices, .executable = executable);
  PJRT_Buffer *arguments[2] = {0}, *results[2] = {0};
  int ids[2] = {0};
  for (size_t i = 0; i < local.num_addressable_devices; i++) {
    ids[i] = local.addressable_devices[i]->description.id;
    arguments[i] = make_vector(client, ids[i], (float)ids[i], (float)ids[i]);
  }
  CALL(LoadedExecutable_Execute, .executable = executable,
       .argument_lists = (PJRT_Buffer *const *[]){arguments, arguments + 1},
       .num_devices = local.num_addressable_devices, .num_args = 1,
       .output_lists = (PJRT_Buffer * *[]){results, results + 1});
  for (size_t i = 0; i < local.num_addressable_devices; i++) {
    float expected = (float)(first + second - 2 * ids[i]);
    assert_vector(results[i], expected, expected);
    destroy_buffer(results[i]);
    destroy_buffer(arguments[i]);
  }
  const PJRT_Shardings_Extension *extension = (void *)find_extension(PJRT_Extension_Type_Shardings);
  PJRT_Shardings_PJRT_Executable_OutputShardings_Args found = {.executable =
                                                                   executable->executable};
  assert_success(extension->PJRT_Shardings_PJRT_Executable_OutputShardings(&found));
  ck_assert_int_eq(
      pjrt_find_field((pjrt_span){found.shardings[0], found.sharding_sizes[0]}, 3).value, 2);
  destroy_executable(executable);
}

START_TEST(runs_on_the_devices_that_it_is_assigned) {
  setenv("XLA_GPU_SIM_DEVICES", "3", true);
  PJRT_Client *client = create_client();
  run_difference(client, 2, 0);
  run_difference(client, 0, 1);
  PJRT_LoadedExecutable *executable = NULL;
  assert_error(try_compile(client, difference, assign(1, 1), &executable),
               PJRT_Error_Code_INVALID_ARGUMENT, "no device of its own");
  assert_error(try_compile(client, difference, assign(0, 3), &executable),
               PJRT_Error_Code_INVALID_ARGUMENT, "among the 3");
  destroy_client(client);
}
END_TEST

START_TEST(copies_between_devices_without_waiting) {
  setenv("XLA_GPU_SIM_DEVICES", "2", true);
  PJRT_Client *client = create_client();
  destroy_buffer(make_vector(client, 1, 0, 0));
  PJRT_Buffer *source = make_vector(client, 0, 1, 1);
  int64_t waits = totals().host_waits;
  PJRT_Buffer *copy =
      CALL(Buffer_CopyToDevice, .buffer = source, .dst_device = device_of(client, 1)).dst_buffer;
  ck_assert_int_eq(totals().host_waits, waits);
  destroy_buffer(source);
  destroy_buffer(make_vector(client, 0, 9, 9));  // It takes the source's memory.
  assert_vector(copy, 1, 1);
  destroy_buffer(copy);
  destroy_client(client);
}
END_TEST

static struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  pjrt_message entries;  // Each under a hash of its key.
} store = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static uint64_t field_of(const char *key, size_t size) { return pjrt_hash(0, key, size) >> 8; }

static PJRT_Error *put_value(PJRT_KeyValuePutCallback_Args *args) {
  pthread_mutex_lock(&store.lock);
  pjrt_write_bytes(&store.entries, field_of(args->key, args->key_size), args->value,
                   args->value_size);
  pthread_cond_broadcast(&store.changed);
  pthread_mutex_unlock(&store.lock);
  return NULL;
}

static void free_value(char *value) { free(value); }

static PJRT_Error *get_value(PJRT_KeyValueGetCallback_Args *args) {
  pthread_mutex_lock(&store.lock);
  pjrt_field found;
  while (!(found = pjrt_find_field((pjrt_span){store.entries.data, store.entries.size},
                                   field_of(args->key, args->key_size)))
              .number)
    pthread_cond_wait(&store.changed, &store.lock);
  args->value = pjrt_copy(found.bytes.data, found.bytes.size);
  args->value_size = found.bytes.size;
  args->value_deleter_callback = free_value;
  pthread_mutex_unlock(&store.lock);
  return NULL;
}

static void *play_process(void *number) {
  int64_t process = *(int64_t *)number;
  PJRT_NamedValue options[] = {
      PJRT_NAMED("node_id", kInt64, .int64_value = process),
      PJRT_NAMED("num_nodes", kInt64, .int64_value = 2),
      PJRT_NAMED("visible_devices", kInt64List, .int64_array_value = &process, .value_size = 1)};
  PJRT_Client *client =
      CALL(Client_Create, .create_options = options, .num_options = XG_LENGTH(options),
           .kv_get_callback = get_value, .kv_put_callback = put_value)
          .client;
  ck_assert_int_eq(CALL(Client_Devices, .client = client).num_devices, 2);
  ck_assert(
      !CALL(Device_IsAddressable, .device = device_of(client, 1 - (int)process)).is_addressable);
  run_difference(client, 1, 0);
  CALL(Client_Destroy, .client = client);
  return NULL;
}

START_TEST(joins_processes_through_the_store) {
  setenv("XLA_GPU_SIM_DEVICES", "2", true);
  choose_simulator();
  pthread_t other;
  ck_assert_int_eq(pthread_create(&other, NULL, play_process, &(int64_t){1}), 0);
  play_process(&(int64_t){0});
  pthread_join(other, NULL);
  free(store.entries.data);
}
END_TEST

XG_TEST_SUITE(pjrt_devices, cases) {
  tcase_add_loop_test(cases, serializes_shardings, 0, XG_LENGTH(shardings));
  tcase_add_test(cases, runs_on_the_devices_that_it_is_assigned);
  tcase_add_test(cases, copies_between_devices_without_waiting);
  tcase_add_test(cases, joins_processes_through_the_store);
}
