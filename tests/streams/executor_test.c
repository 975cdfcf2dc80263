#include <string.h>

#include "core/base/random.h"
#include "streams/cuda/device.h"
#include "streams/fixture.h"

START_TEST(describes_its_device) {
  open_device(_i);
  const xg_hardware *hardware = xg_executor_hardware(executor);
  int count = 0;
  XG_ASSERT_OK(xg_platform_count_devices(XG_PLATFORM_SIMULATOR, &count));
  ck_assert_int_ge(count, 1);
  ck_assert_int_eq(hardware->platform, XG_PLATFORM_SIMULATOR);
  ck_assert_int_eq(hardware->architecture, 90);
  ck_assert_int_eq(hardware->multiprocessors, 132);
  ck_assert_int_eq(hardware->driver_version, settings[_i].driver_version);
  ck_assert(hardware->bytes_per_second > 1e12 && hardware->bytes_per_second < 1e13);
  xg_executor *absent = NULL;
  XG_ASSERT_FAILS(xg_executor_open(XG_PLATFORM_SIMULATOR, count, &absent), "there is no device");
  close_device();
}
END_TEST

START_TEST(pooled_memory_counts_as_free) {
  enum { BYTES = 64 << 20 };
  open_device(DEFAULT_SETTING);
  int64_t before = 0, during = 0, after = 0;
  XG_ASSERT_OK(xg_executor_free_bytes(executor, &before));
  xg_device_address address = upload(NULL, BYTES);
  ck_assert_uint_eq(address % XG_BUFFER_ALIGNMENT, 0);
  XG_ASSERT_OK(xg_executor_free_bytes(executor, &during));
  release(address);
  XG_ASSERT_OK(xg_executor_synchronize(executor, NULL));
  XG_ASSERT_OK(xg_executor_free_bytes(executor, &after));
  ck_assert_int_eq(during, before - BYTES);
  ck_assert_int_eq(after, before);
  close_device();
}
END_TEST

START_TEST(works_without_a_pool) {
  open_device(DEFAULT_SETTING);
  CUmemoryPool pool = executor->pool;
  executor->pool = NULL;
  xg_program *program = load_plan(make_plan_of_everything());
  vectors buffers = make_vectors(1);
  run_and_check(program, &buffers, 7);
  xg_program_unload(program);
  release_vectors(&buffers);
  executor->pool = pool;
  close_device();
}
END_TEST

// A chunk is 2 MiB, and the ring has four.
static const int64_t transfer_sizes[] = {0, 1, 257, 2 << 20, (2 << 20) + 1, (9 << 20) + 3};

START_TEST(transfers_round_trip) {
  int64_t bytes = transfer_sizes[_i / 2];
  open_device(DEFAULT_SETTING);
  xg_cuda_stream stream = NULL;
  if (_i % 2) XG_ASSERT_OK(xg_executor_create_stream(executor, &stream));
  uint8_t *sent = xg_arena_allocate(&test_arena, bytes + 1);
  xg_random random = {1};
  for (int64_t i = 0; i < bytes; i++) sent[i] = (uint8_t)xg_random_bits(&random);
  uint8_t *reused = xg_arena_copy(&test_arena, sent, bytes + 1);
  xg_device_address first = upload(NULL, bytes), second = upload(NULL, bytes);
  XG_ASSERT_OK(xg_executor_synchronize(executor, NULL));
  XG_ASSERT_OK(xg_transfer_to_device(executor, first, reused, bytes, stream));
  memset(reused, 0, bytes);
  XG_ASSERT_OK(xg_transfer_on_device(executor, second, first, bytes, stream));
  XG_ASSERT_OK(xg_transfer_to_host(executor, reused, second, bytes, stream));
  ck_assert(memcmp(sent, reused, bytes + 1) == 0);
  release(first);
  release(second);
  XG_ASSERT_OK(xg_executor_destroy_stream(executor, stream));
  close_device();
}
END_TEST

START_TEST(small_uploads_do_not_wait) {
  enum { COUNT = 200 };
  open_device(DEFAULT_SETTING);
  xg_device_address addresses[COUNT];
  simulator->clear_counters();
  for (int i = 0; i < COUNT; i++) addresses[i] = upload(&i, sizeof i);
  ck_assert_int_eq(device_totals().host_waits, 0);
  for (int i = 0; i < COUNT; i++) {
    int value = -1;
    XG_ASSERT_OK(xg_transfer_to_host(executor, &value, addresses[i], sizeof value, NULL));
    ck_assert_int_eq(value, i);
    release(addresses[i]);
  }
  close_device();
}
END_TEST

START_TEST(events_order_streams) {
  open_device(DEFAULT_SETTING);
  xg_cuda_stream stream = NULL;
  xg_cuda_event event = NULL;
  XG_ASSERT_OK(xg_executor_create_stream(executor, &stream));
  XG_ASSERT_OK(xg_executor_create_event(executor, true, &event));
  int sent = 42, received = 0;
  xg_device_address address = upload(&sent, sizeof sent);
  XG_ASSERT_OK(xg_executor_record_event(executor, event, NULL));
  XG_ASSERT_OK(xg_executor_order_after(executor, event, stream));
  XG_ASSERT_OK(xg_transfer_to_host(executor, &received, address, sizeof received, stream));
  ck_assert_int_eq(received, sent);
  bool done = false;
  double seconds = -1;
  XG_ASSERT_OK(xg_executor_await_event(executor, event));
  XG_ASSERT_OK(xg_executor_query_event(executor, event, &done));
  XG_ASSERT_OK(xg_executor_elapsed_seconds(executor, event, event, &seconds));
  ck_assert(done && seconds == 0);
  release(address);
  XG_ASSERT_OK(xg_executor_destroy_event(executor, event));
  XG_ASSERT_OK(xg_executor_destroy_stream(executor, stream));
  close_device();
}
END_TEST

START_TEST(leaves_the_current_context_alone) {
  open_device(DEFAULT_SETTING);
  const xg_driver *driver = executor->driver;
  CUcontext callers = _i ? executor->context : NULL, current = NULL;
  if (callers) ck_assert_int_eq(driver->cuCtxPushCurrent(callers), CUDA_SUCCESS);
  xg_program *program = load_plan(make_plan(SEQUENCE(add(argument(0), argument(1), result(0)))));
  vectors buffers = make_vectors(1);
  xg_run_request request = request_for(&buffers, CU_STREAM_PER_THREAD);
  xg_run_counts counts;
  for (int i = 0; i < 2; i++) XG_ASSERT_OK(xg_program_run(program, &request, &counts));
  ck_assert_int_eq(counts.driver_calls, callers ? 5 : 7);
  assert_result(&buffers, 1, request.stream);
  xg_program_unload(program);
  release_vectors(&buffers);
  ck_assert_int_eq(driver->cuCtxGetCurrent(&current), CUDA_SUCCESS);
  ck_assert_ptr_eq(current, callers);
  if (callers) ck_assert_int_eq(driver->cuCtxPopCurrent(&current), CUDA_SUCCESS);
  close_device();
}
END_TEST

START_TEST(clean_up_keeps_the_kind_of_the_last_failure) {
  open_device(DEFAULT_SETTING);
  xg_scope scope;
  XG_ASSERT_OK(xg_scope_enter(executor, NULL, &scope));
  xg_status refusal = xg_refusal(&scope, "not this way");
  xg_executor_simulator(executor)->fail_call(1, XG_SIM_FAIL_CALL);
  XG_RELEASE(&scope, cuStreamSynchronize, executor->stream);
  bool refused = false;
  XG_ASSERT_OK(xg_scope_leave(&scope, xg_catch_refusal(&scope, refusal, &refused)));
  ck_assert(refused && xg_executor_simulator(executor)->failed_call());
  close_device();
}
END_TEST

XG_TEST_SUITE(executor, cases) {
  tcase_add_test(cases, clean_up_keeps_the_kind_of_the_last_failure);
  tcase_add_loop_test(cases, describes_its_device, 0, 2);
  tcase_add_test(cases, pooled_memory_counts_as_free);
  tcase_add_test(cases, works_without_a_pool);
  tcase_add_loop_test(cases, transfers_round_trip, 0, 2 * XG_LENGTH(transfer_sizes));
  tcase_add_test(cases, small_uploads_do_not_wait);
  tcase_add_test(cases, events_order_streams);
  tcase_add_loop_test(cases, leaves_the_current_context_alone, 0, 2);
}
