#include <cuda.h>
#include <malloc.h>
#include <string.h>

#include "api/client.h"

static xg_device *device;
static xg_executable *executable;
static xg_buffer *x, *y;

static void set_up(void) {
  device = open_simulator();
  executable = compile_with(sum_and_product, plain_options());
  x = make_vector(device, 1, 1);
  y = make_vector(device, 2, 0);
}

static void tear_down(void) {
  xg_buffer_destroy(x, NULL);
  xg_buffer_destroy(y, NULL);
  xg_executable_destroy(executable);
  xg_device_close(device);
  xg_sim_totals totals = simulator_totals();
  ck_assert_int_eq(totals.live_allocations + totals.live_handles + totals.abandoned, 0);
  ck_assert_int_eq(totals.context_references, 0);
}

START_TEST(makes_results_and_keeps_arguments) { assert_computes_sum_and_product(executable); }
END_TEST

START_TEST(updates_a_donated_argument_in_place) {
  xg_buffer *results[] = {x, NULL};
  for (int i = 0; i < 3; i++)
    XG_ASSERT_OK(xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, results, 2, NULL));
  assert_vector(x, 7, 1);
  assert_vector(results[1], 10, 2);
  xg_buffer_destroy(results[1], NULL);
}
END_TEST

START_TEST(refuses_wrong_buffers) {
  xg_buffer *scalar, *results[2] = {0};
  XG_ASSERT_OK(
      xg_buffer_create(device, (xg_array_type){.element = XG_ELEMENT_S8}, NULL, NULL, &scalar));
  XG_ASSERT_FAILS(xg_execute(executable, device, &x, 1, results, 2, NULL), "given 1 arguments");
  XG_ASSERT_FAILS(xg_execute(executable, device, (xg_buffer *[]){x, scalar}, 2, results, 2, NULL),
                  "argument 1 is s8[], but the executable has f32[4]");
  XG_ASSERT_FAILS(xg_execute(executable, device, (xg_buffer *[]){x, NULL}, 2, results, 2, NULL),
                  "argument 1 is NULL");
  XG_ASSERT_FAILS(
      xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, (xg_buffer *[]){NULL, y}, 2, NULL),
      "result 1 overlaps argument 1");
  XG_ASSERT_FAILS(
      xg_execute(executable, device, (xg_buffer *[]){x, x}, 2, (xg_buffer *[]){x, NULL}, 2, NULL),
      "result 0 overlaps argument 1");
  xg_run_options unsized = {.struct_size = sizeof unsized, .out_info = &(xg_run_info){0}};
  XG_ASSERT_FAILS(xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, (xg_buffer *[]){x, NULL},
                             2, &unsized),
                  "struct_size is 0");
  assert_vector(x, 1, 1);
  xg_device *other = open_simulator();
  XG_ASSERT_FAILS(xg_executable_prepare(executable, NULL, NULL), "`device` is NULL");
  XG_ASSERT_FAILS(xg_execute(executable, other, (xg_buffer *[]){x, y}, 2, results, 2, NULL),
                  "another device");
  ck_assert(!results[0] && !results[1]);
  xg_device_close(other);
  xg_buffer_destroy(scalar, NULL);
}
END_TEST

// The simulator reports a race wherever an event is missing.
START_TEST(runs_on_the_callers_stream) {
  xg_stream stream;
  xg_event ready, done;
  XG_ASSERT_OK(xg_stream_create(device, &stream));
  XG_ASSERT_OK(xg_event_create(device, &ready));
  XG_ASSERT_OK(xg_event_create(device, &done));
  XG_ASSERT_OK(xg_event_record(device, ready, NULL));
  XG_ASSERT_OK(xg_stream_wait_event(device, stream, ready));
  xg_run_info info = {.struct_size = sizeof info};
  xg_run_options options = {sizeof options, _i ? XG_RUN_NO_GRAPHS : 0, stream, .out_info = &info};
  xg_buffer *results[2] = {0};
  XG_ASSERT_OK(xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, results, 2, &options));
  XG_ASSERT_OK(xg_event_record(device, done, stream));
  ck_assert(info.driver_calls > 0 && info.host_waits == 0);
  XG_ASSERT_OK(xg_stream_wait_event(device, NULL, done));
  assert_vector(results[0], 3, 1);
  bool is_done = false;
  XG_ASSERT_OK(xg_event_query(device, done, &is_done));
  ck_assert(is_done);
  for (int i = 0; i < 2; i++) xg_buffer_destroy(results[i], NULL);
  xg_event_destroy(device, ready);
  xg_event_destroy(device, done);
  xg_stream_destroy(device, stream);
}
END_TEST

// These are cudaStreamLegacy and cudaStreamPerThread.
START_TEST(runs_on_cudas_default_streams) {
  xg_run_options options = {.struct_size = sizeof options,
                            .stream = _i ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY};
  xg_buffer *results[] = {x, NULL};
  XG_ASSERT_OK(xg_stream_synchronize(device, NULL));
  for (int i = 0; i < 2; i++)
    XG_ASSERT_OK(xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, results, 2, &options));
  xg_buffer_destroy(results[1], options.stream);
  XG_ASSERT_OK(xg_stream_synchronize(device, options.stream));
  assert_vector(x, 5, 1);
}
END_TEST

START_TEST(refuses_runs_while_cancelled) {
  xg_buffer *results[2] = {0};
  xg_device_cancel(device);
  xg_status status = xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, results, 2, NULL);
  ck_assert(xg_status_code(status) == XG_CODE_CANCELLED && !results[0] && !results[1]);
  xg_status_free(status);
  xg_device_resume(device);
  XG_ASSERT_OK(xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, results, 2, NULL));
  assert_vector(results[1], 2, 2);
  for (int i = 0; i < 2; i++) xg_buffer_destroy(results[i], NULL);
}
END_TEST

// Each is one kernel. The first never ends, since a square is never 3, and the second is counted.
static const char *const long_loops[] = {
    "c { s = (u32[]) parameter(0) x = get-tuple-element(s), index=0\n"
    "    y = compare(x, u32[] constant(3)), direction=NE }\n"
    "b { s = (u32[]) parameter(0) x = get-tuple-element(s), index=0 y = tuple(multiply(x, x)) }\n"
    "ENTRY main { s = tuple(u32[] constant(5)) y = (u32[]) while(s), condition=c, body=b }",
    "c { s = (s64[]) parameter(0) x = get-tuple-element(s), index=0\n"
    "    y = compare(x, s64[] constant(1000000000000)), direction=LT }\n"
    "b { s = (s64[]) parameter(0) x = get-tuple-element(s), index=0\n"
    "    y = tuple(add(x, s64[] constant(1))) }\n"
    "ENTRY main { s = tuple(s64[] constant(0)) y = (s64[]) while(s), condition=c, body=b }",
};

// The simulator starts the queued kernel only at the wait, when the flag is already set.
START_TEST(cancels_a_loop_inside_a_kernel) {
  xg_executable *loop = compile_with(long_loops[_i], plain_options());
  xg_executable_info info = {.struct_size = sizeof info};
  XG_ASSERT_OK(xg_executable_describe(loop, &info));
  ck_assert_int_eq(info.launches, 1);
  xg_buffer *result = NULL;
  XG_ASSERT_OK(xg_execute(loop, device, NULL, 0, &result, 1, NULL));
  xg_device_cancel(device);
  XG_ASSERT_FAILS(xg_stream_synchronize(device, NULL), "cancelled");
  xg_device_resume(device);
  xg_buffer_destroy(result, NULL);
  xg_executable_destroy(loop);
  assert_computes_sum_and_product(executable);
}
END_TEST

// Each run makes a product buffer of its own, unless one is given.
static void count_up(xg_buffer *product, int runs) {
  xg_status status = XG_OK;
  for (int i = 1; i <= runs && !status; i++) {
    xg_buffer *results[] = {x, product};
    status = xg_execute(executable, device, (xg_buffer *[]){x, y}, 2, results, 2, NULL);
    if (!product) xg_buffer_destroy(results[1], NULL);
    if (!status && i % 100 == 0) status = xg_stream_synchronize(device, NULL);
  }
  XG_ASSERT_OK(status);
}

static size_t heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

// To see a use after free, the simulator keeps a pointer for every allocation that there ever was,
// in a vector that doubles. That is less than the smallest block that a run could leak.
START_TEST(ten_thousand_runs_grow_nothing) {
  xg_buffer *product = _i ? NULL : make_vector(device, 0, 0);
  size_t allowed_per_run = product ? 1 : 28;
  count_up(product, 1000);
  xg_sim_totals before = simulator_totals();
  size_t heap = heap_bytes();
  count_up(product, 10000);
  ck_assert_uint_le(heap_bytes(), heap + 10000 * allowed_per_run);
  ck_assert_int_le(simulator_totals().live_bytes, before.live_bytes);
  ck_assert_int_le(simulator_totals().live_handles, before.live_handles);
  assert_vector(x, 22001, 1);
  xg_buffer_destroy(product, NULL);
}
END_TEST

static xg_status scale_on_host(const xg_custom_call_frame *frame, void *calls) {
  ++*(int *)calls;
  if (frame->operand_count != 1 || frame->result_count != 1 ||
      xg_buffer_type(frame->results[0]).dimensions[0] != 4 ||
      xg_buffer_device(frame->operands[0]) != device)
    return xg_status_create(XG_CODE_INTERNAL, "wrong frame");
  struct DLManagedTensor *tensor;
  XG_ASSERT_FAILS(xg_buffer_to_dlpack(frame->results[0], &tensor), "ends with the call");
  xg_buffer_destroy(frame->operands[0], frame->stream);  // It is only lent, so this does nothing.
  float values[4];
  XG_TRY(xg_buffer_read(frame->operands[0], values, sizeof values, frame->stream));
  if (values[0] > 0) return xg_status_create(XG_CODE_INVALID, "wants negative numbers");
  for (int i = 0; i < 4; i++) values[i] *= strtof(frame->backend_config, NULL);
  return xg_buffer_write(frame->results[0], values, sizeof values, frame->stream);
}

START_TEST(calls_the_hosts_function) {
  const char *text =
      "x = f32[4] parameter(0) n = negate(x) "
      "s = f32[4] custom-call(n), custom_call_target=\"scale\", backend_config=\"10\" "
      "y = add(s, x)";
  xg_compile_options options = plain_options();
  xg_executable *caller;
  XG_ASSERT_FAILS(xg_compile(text, strlen(text), &options, &caller), "xg_register_custom_call");
  int calls = 0;
  XG_ASSERT_OK(xg_register_custom_call("scale", scale_on_host, &calls));
  caller = compile_with(text, options);
  XG_ASSERT_OK(xg_execute(caller, device, &x, 1, &y, 1, NULL));
  assert_vector(y, -9, -9);
  XG_ASSERT_FAILS(xg_execute(caller, device, &y, 1, &x, 1, NULL), "wants negative numbers");
  XG_ASSERT_OK(xg_register_custom_call("scale", NULL, NULL));
  XG_ASSERT_FAILS(xg_execute(caller, device, &x, 1, &y, 1, NULL), "scale");
  ck_assert_int_eq(calls, 2);
  xg_executable_destroy(caller);
}
END_TEST

XG_TEST_SUITE(execute, cases) {
  tcase_add_checked_fixture(cases, set_up, tear_down);
  tcase_add_test(cases, makes_results_and_keeps_arguments);
  tcase_add_test(cases, updates_a_donated_argument_in_place);
  tcase_add_test(cases, refuses_wrong_buffers);
  tcase_add_loop_test(cases, runs_on_the_callers_stream, 0, 2);
  tcase_add_loop_test(cases, runs_on_cudas_default_streams, 0, 2);
  tcase_add_test(cases, refuses_runs_while_cancelled);
  tcase_add_loop_test(cases, cancels_a_loop_inside_a_kernel, 0, XG_LENGTH(long_loops));
  tcase_add_loop_test(cases, ten_thousand_runs_grow_nothing, 0, 2);
  tcase_add_test(cases, calls_the_hosts_function);
}
