#include "pjrt/framework.h"

static const int16_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
static const int64_t two_by_three[] = {2, 3};

static const struct {
  int first;
  int64_t strides[2];
  int16_t expected[6];
} views[] = {
    {0, {6, 2}, {0, 1, 2, 3, 4, 5}},  {0, {2, 4}, {0, 2, 4, 1, 3, 5}},
    {1, {12, 2}, {1, 2, 3, 7, 8, 9}}, {11, {-12, -4}, {11, 9, 7, 5, 3, 1}},
    {4, {0, 2}, {4, 5, 6, 4, 5, 6}},
};

static PJRT_Buffer *upload_view(PJRT_Client *client, int index, PJRT_Memory *memory) {
  PJRT_Client_BufferFromHostBuffer_Args made =
      CALL(Client_BufferFromHostBuffer, .client = client, .data = numbers + views[index].first,
           .type = PJRT_Buffer_Type_S16, .dims = two_by_three, .num_dims = 2,
           .byte_strides = views[index].strides, .num_byte_strides = 2, .memory = memory);
  assert_success(await_and_destroy(made.done_with_host_buffer));
  return made.buffer;
}

START_TEST(moves_strided_arrays_between_memories) {
  PJRT_Client *client = create_client();
  PJRT_Memory *const *memories =
      CALL(Device_AddressableMemories, .device = device_of(client, 0)).memories;
  for (int pair = 0; pair < 4; pair++) {
    PJRT_Buffer *source = upload_view(client, _i, memories[pair / 2]);
    PJRT_Buffer *copy =
        CALL(Buffer_CopyToMemory, .buffer = source, .dst_memory = memories[pair % 2]).dst_buffer;
    ck_assert(address_of(copy) != address_of(source));
    destroy_buffer(source);
    int16_t actual[6] = {0};
    read_buffer(copy, actual, sizeof actual);
    ck_assert_mem_eq(actual, views[_i].expected, sizeof actual);
    destroy_buffer(copy);
  }
  destroy_client(client);
}
END_TEST

START_TEST(reads_into_another_layout) {
  PJRT_Client *client = create_client();
  PJRT_Buffer *buffer =
      upload_view(client, 0, CALL(Device_DefaultMemory, .device = device_of(client, 0)).memory);
  PJRT_Buffer_MemoryLayout layout = {
      .tiled = {.minor_to_major = (int64_t[]){0, 1}, .minor_to_major_size = 2}};
  int16_t actual[6] = {0};
  assert_error(TRY_CALL(Buffer_ToHostBuffer, .src = buffer, .dst = actual, .dst_size = 11),
               PJRT_Error_Code_INVALID_ARGUMENT, "12 bytes");
  PJRT_Event *read = CALL(Buffer_ToHostBuffer, .src = buffer, .host_layout = &layout, .dst = actual,
                          .dst_size = sizeof actual)
                         .event;
  destroy_buffer(buffer);  // The read outlives the handle.
  assert_success(await_and_destroy(read));
  ck_assert_mem_eq(actual, ((int16_t[]){0, 3, 1, 4, 2, 5}), sizeof actual);
  destroy_client(client);
}
END_TEST

// The simulator reports a race if the upload's own stream is not ordered with the others.
START_TEST(uploads_a_large_array_beside_the_runs) {
  PJRT_Client *client = create_client();
  int64_t size = 5 << 20;
  char *bytes = XG_NEW_ARRAY(&test_arena, char, size);
  bytes[size - 1] = 7;
  PJRT_Client_BufferFromHostBuffer_Args made = CALL(
      Client_BufferFromHostBuffer, .client = client, .data = bytes, .type = PJRT_Buffer_Type_U8,
      .dims = &size, .num_dims = 1, .device = device_of(client, 0));
  assert_success(await_and_destroy(made.done_with_host_buffer));
  bytes[size - 1] = 0;
  read_buffer(made.buffer, bytes, (size_t)size);
  ck_assert_int_eq(bytes[size - 1], 7);
  destroy_buffer(made.buffer);
  destroy_client(client);
}
END_TEST

START_TEST(counts_memory_and_bounds_what_is_idle) {
  PJRT_Client *client = create_client();
  PJRT_Device *device = device_of(client, 0);
  for (int64_t size = 8 << 20; size < (8 << 20) + 20; size++)
    destroy_buffer(CALL(Client_CreateUninitializedBuffer, .client = client, .shape_dims = &size,
                        .shape_num_dims = 1, .shape_element_type = PJRT_Buffer_Type_U8,
                        .device = device)
                       .buffer);
  PJRT_Buffer *kept = make_vector(client, 0, 1, 1);
  PJRT_Device_MemoryStats_Args statistics = CALL(Device_MemoryStats, .device = device);
  ck_assert_int_eq(statistics.bytes_in_use, 16);
  ck_assert_int_eq(statistics.peak_bytes_in_use, (8 << 20) + 19);
  ck_assert_int_le(totals().live_bytes, 27 << 20);
  destroy_buffer(kept);
  destroy_client(client);
}
END_TEST

static void count_return(void *address, void *count) {
  (void)address;
  ++*(int *)count;
}

START_TEST(shares_memory_with_other_libraries) {
  PJRT_Client *client = create_client();
  PJRT_Buffer *owner = make_vector(client, 0, 1, 1);
  void *address = address_of(owner);
  CALL(Buffer_IncreaseExternalReferenceCount, .buffer = owner);
  assert_success(await_and_destroy(CALL(Buffer_ReadyEvent, .buffer = owner).event));
  CALL(Buffer_Delete, .buffer = owner);
  assert_error(await_and_destroy(CALL(Buffer_ReadyEvent, .buffer = owner).event),
               PJRT_Error_Code_INVALID_ARGUMENT, "deleted");
  destroy_buffer(
      make_vector(client, 0, 9, 9));  // It would take the same memory, if that were idle.
  int returns = 0;
  int64_t size = 4;
  PJRT_Buffer *view = CALL(Client_CreateViewOfDeviceBuffer, .client = client,
                           .device_buffer_ptr = address, .dims = &size, .num_dims = 1,
                           .element_type = PJRT_Buffer_Type_F32, .device = device_of(client, 0),
                           .on_delete_callback = count_return, .on_delete_callback_arg = &returns)
                          .buffer;
  assert_vector(view, 1, 1);
  destroy_buffer(view);
  ck_assert_int_eq(returns, 1);
  CALL(Buffer_DecreaseExternalReferenceCount, .buffer = owner);
  assert_error(TRY_CALL(Buffer_DecreaseExternalReferenceCount, .buffer = owner),
               PJRT_Error_Code_INVALID_ARGUMENT, "no external reference");
  destroy_buffer(owner);
  destroy_client(client);
}
END_TEST

XG_TEST_SUITE(pjrt_buffers, cases) {
  tcase_add_loop_test(cases, moves_strided_arrays_between_memories, 0, XG_LENGTH(views));
  tcase_add_test(cases, reads_into_another_layout);
  tcase_add_test(cases, uploads_a_large_array_beside_the_runs);
  tcase_add_test(cases, counts_memory_and_bounds_what_is_idle);
  tcase_add_test(cases, shares_memory_with_other_libraries);
}
