#include "pjrt/framework.h"

static const struct {
  const char *variable, *value, *fragment;
} bad_settings[] = {
    {"XLA_GPU_BACKEND", "auto", "it may be cuda or sim"},
    {"XLA_GPU_OPTIONS", "fast", "No such compile option: 'fast'. There are autotune, cache"},
    {"XLA_GPU_OPTIONS", "cache=perhaps", "'perhaps' is not a valid bool"},
    {"XLA_GPU_OPTIONS", "memory_limit=9999999999999G", "not a valid count"},
    {"XLA_GPU_OPTIONS", "streams=", "not a valid count"},
    {"XLA_GPU_OPTIONS", "fusion=best", "choose one of"},
    {"XLA_GPU_OPTIONS", "disable_pass=\xff", "there is no pass '?'"},
};

START_TEST(refuses_bad_settings) {
  choose_simulator();
  setenv(bad_settings[_i].variable, bad_settings[_i].value, true);
  assert_error(TRY_CALL(Client_Create), PJRT_Error_Code_INVALID_ARGUMENT,
               bad_settings[_i].fragment);
}
END_TEST

START_TEST(never_takes_the_simulator_unasked) {
  unsetenv("XLA_GPU_BACKEND");
  setenv("CUDA_VISIBLE_DEVICES", "", true);
  assert_error(TRY_CALL(Client_Create), PJRT_Error_Code_FAILED_PRECONDITION, "XLA_GPU_BACKEND=sim");
}
END_TEST

START_TEST(opens_a_device_only_to_use_it) {
  PJRT_Client *client = create_client();
  ck_assert_int_eq(CALL(Client_Devices, .client = client).num_devices, 1);
  ck_assert_int_eq(totals().context_references, 0);
  destroy_buffer(make_vector(client, 0, 1, 1));
  ck_assert_int_eq(totals().context_references, 1);
  assert_error(TRY_CALL(Client_LookupDevice, .client = client, .id = 1),
               PJRT_Error_Code_INVALID_ARGUMENT, "no device 1");
  assert_error(TRY_CALL(Client_DmaMap, .client = client), PJRT_Error_Code_UNIMPLEMENTED, "xlagpu");
  destroy_client(client);
}
END_TEST

static void keep_error(PJRT_Error *error, void *out_error) { *(PJRT_Error **)out_error = error; }

START_TEST(tells_of_an_event_once_it_is_set) {
  PJRT_Event *event = CALL(Event_Create).event;
  PJRT_Error *early = NULL, *late = NULL;
  CALL(Event_OnReady, .event = event, .callback = keep_error, .user_arg = &early);
  ck_assert(!early && !CALL(Event_IsReady, .event = event).is_ready);
  CALL(Event_Set, .event = event, .error_code = PJRT_Error_Code_ABORTED, .error_message = "gone!",
       .error_message_size = 4);
  CALL(Event_OnReady, .event = event, .callback = keep_error, .user_arg = &late);
  assert_error(early, PJRT_Error_Code_ABORTED, "gone");
  assert_error(late, PJRT_Error_Code_ABORTED, "gone");
  assert_error(TRY_CALL(Event_Set, .event = event), PJRT_Error_Code_INVALID_ARGUMENT, "was before");
  assert_error(await_and_destroy(event), PJRT_Error_Code_ABORTED, "gone");
}
END_TEST

START_TEST(reads_what_it_wrote_and_no_further) {
  pjrt_message message = {0};
  pjrt_write_integer(&message, 300, UINT64_MAX);
  pjrt_write_bytes(&message, 2, "abc", 3);
  pjrt_span whole = {message.data, message.size};
  ck_assert(pjrt_find_field(whole, 300).value == UINT64_MAX);
  ck_assert_mem_eq(pjrt_find_field(whole, 2).bytes.data, "abc", 3);
  for (size_t size = 0; size <= whole.size; size++)
    ck_assert(pjrt_is_well_formed((pjrt_span){whole.data, size}) ==
              (size == 0 || size == 12 || size == whole.size));
  free(message.data);
}
END_TEST

XG_TEST_SUITE(pjrt_client, cases) {
  tcase_add_loop_test(cases, refuses_bad_settings, 0, XG_LENGTH(bad_settings));
  tcase_add_test(cases, never_takes_the_simulator_unasked);
  tcase_add_test(cases, opens_a_device_only_to_use_it);
  tcase_add_test(cases, tells_of_an_event_once_it_is_set);
  tcase_add_test(cases, reads_what_it_wrote_and_no_further);
}
