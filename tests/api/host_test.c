// The library inside a host program that uses CUDA for itself: one that captures graphs, or forks.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/client.h"
#include "streams/cuda/driver.h"

static const xg_driver *cuda;
static xg_device *device;
static CUstream stream;  // The host program's own.

static void set_up(void) {
  device = open_simulator();
  XG_ASSERT_OK(xg_driver_load(XG_PLATFORM_SIMULATOR, &cuda));
  CUcontext context = NULL;
  ck_assert_int_eq(cuda->cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
  ck_assert_int_eq(cuda->cuCtxPushCurrent(context), CUDA_SUCCESS);
  ck_assert_int_eq(cuda->cuStreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS);
}

static void tear_down(void) {
  xg_device_close(device);
  ck_assert_int_eq(simulator_totals().live_allocations, 0);
}

static void begin_capture(void) {
  ck_assert_int_eq(cuda->cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
}

static void assert_capture_is_untouched(void) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  size_t last_nodes = 1;
  CUgraph graph = NULL;
  ck_assert_int_eq(
      cuda->cuStreamGetCaptureInfo(stream, &state, NULL, NULL, NULL, NULL, &last_nodes),
      CUDA_SUCCESS);
  ck_assert(state == CU_STREAM_CAPTURE_STATUS_ACTIVE && last_nodes == 0);
  ck_assert_int_eq(cuda->cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
}

// The cases are a first or a later run, with or without graphs, on the captured stream or on the
// legacy one, which would wait for it.
START_TEST(a_captured_stream_is_refused) {
  xg_run_options options = {.struct_size = sizeof options,
                            .stream = _i & 4 ? CU_STREAM_LEGACY : stream,
                            .flags = _i & 2 ? XG_RUN_NO_GRAPHS : 0};
  xg_executable *executable = compile_with(sum_and_product, plain_options());
  xg_buffer *x = make_vector(device, 1, 1), *y = make_vector(device, 3, 0);
  xg_buffer *product = make_vector(device, 0, 0);
  XG_ASSERT_OK(xg_stream_synchronize(device, NULL));
  xg_buffer *arguments[] = {x, y}, *results[] = {x, product}, *missing[] = {NULL, NULL};
  if (_i & 1) XG_ASSERT_OK(xg_execute(executable, device, arguments, 2, results, 2, &options));
  begin_capture();
#define ASSERT_REFUSED(call) XG_ASSERT_FAILS(call, "being captured into a CUDA graph")
  ASSERT_REFUSED(xg_execute(executable, device, arguments, 2, results, 2, &options));
  ASSERT_REFUSED(xg_execute(executable, device, arguments, 2, missing, 2, &options));
  ASSERT_REFUSED(xg_buffer_create(device, vector_type, NULL, options.stream, &missing[0]));
  ASSERT_REFUSED(xg_buffer_write(y, (float[4]){0}, 16, options.stream));
  ASSERT_REFUSED(xg_buffer_read(y, (float[4]){0}, 16, options.stream));
  ASSERT_REFUSED(xg_stream_synchronize(device, options.stream));
  xg_buffer_destroy(y, options.stream);
  assert_capture_is_untouched();
  XG_ASSERT_OK(xg_execute(executable, device, arguments, 2, results, 2, &options));
  XG_ASSERT_OK(xg_stream_synchronize(device, options.stream));
  assert_vector(x, _i & 1 ? 7 : 4, 1);
  xg_buffer_destroy(x, NULL), xg_buffer_destroy(y, NULL), xg_buffer_destroy(product, NULL);
  xg_executable_destroy(executable);
}
END_TEST

// A product in a loop that depends on its data, so that every part of the runtime is used.
static const char squaring[] =
    "c { x = f32[48,48] parameter(0) corner = f32[1,1] slice(x), slice={[0:1], [0:1]}\n"
    "  n = f32[] reshape(corner) ROOT p = compare(n, f32[] constant(1e3)), direction=LT }\n"
    "b { x = f32[48,48] parameter(0)\n"
    "  ROOT z = f32[48,48] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0} }\n"
    "ENTRY main { x = f32[48,48] parameter(0) ROOT w = while(x), condition=c, body=b }\n";

static xg_status run_twice(xg_executable *executable, xg_device *opened, xg_buffer **buffers) {
  enum { ORDER = 48 };
  float values[ORDER * ORDER];
  for (int i = 0; i < XG_LENGTH(values); i++) values[i] = 1;
  xg_array_type matrix = {XG_ELEMENT_F32, 2, (const int64_t[]){ORDER, ORDER}};
  xg_run_options without_graphs = {.struct_size = sizeof without_graphs, .flags = XG_RUN_NO_GRAPHS};
  XG_TRY(xg_buffer_create(opened, matrix, values, NULL, &buffers[0]));
  XG_TRY(xg_execute(executable, opened, buffers, 1, &buffers[1], 1, NULL));
  XG_TRY(xg_execute(executable, opened, buffers, 1, &buffers[2], 1, NULL));
  XG_TRY(xg_execute(executable, opened, buffers, 1, &buffers[3], 1, &without_graphs));
  XG_TRY(xg_device_available_bytes(opened, &(int64_t){0}));
  XG_TRY(xg_buffer_read(buffers[2], values, sizeof values, NULL));
  return values[0] == ORDER * ORDER * ORDER ? XG_OK : xg_internal("the result is %g", values[0]);
}

// From opening a device to closing it. Check's assertions are not for other threads.
static void *use_library(void *executable) {
  xg_device *opened = NULL;
  xg_buffer *buffers[4] = {0};
  xg_status status = xg_device_open(XG_BACKEND_SIMULATOR, 0, &opened);
  if (!status) status = run_twice(executable, opened, buffers);
  for (int i = 0; i < XG_LENGTH(buffers); i++) xg_buffer_destroy(buffers[i], NULL);
  xg_executable_destroy(executable);
  xg_device_close(opened);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cuda->cuThreadExchangeStreamCaptureMode(&mode);
  if (!status && mode != CU_STREAM_CAPTURE_MODE_GLOBAL) status = xg_internal("the mode changed");
  return status;
}

START_TEST(a_global_capture_of_another_stream_survives) {
  xg_executable *executable = compile_with(squaring, plain_options());
  begin_capture();
  void *status = NULL;
  pthread_t thread;
  if (_i)
    ck_assert(!pthread_create(&thread, NULL, use_library, executable) &&
              !pthread_join(thread, &status));
  else
    status = use_library(executable);
  XG_ASSERT_OK(status);
  assert_capture_is_untouched();
}
END_TEST

static bool blames_fork(xg_status status) {
  bool does = status && xg_status_code(status) == XG_CODE_DEVICE &&
              strstr(xg_status_message(status), "forked");
  xg_status_free(status);
  return does;
}

START_TEST(a_forked_process_is_told_that_cuda_is_unusable) {
  const xg_driver *installed = NULL;
  xg_status_free(xg_driver_load(XG_PLATFORM_CUDA, &installed));
  *(xg_driver *)installed = *cuda;  // The simulator plays the GPU.
  xg_device_info info = {.struct_size = sizeof info};
  XG_ASSERT_OK(xg_device_describe(XG_BACKEND_AUTO, 0, &info));
  ck_assert_int_eq(info.backend, XG_BACKEND_CUDA);
  pid_t child = fork();
  if (child == 0) {
    xg_platform platform = XG_PLATFORM_CUDA;
    bool is_told = blames_fork(xg_platform_choose(&platform)) &&
                   blames_fork(xg_device_open(XG_BACKEND_AUTO, 0, &(xg_device *){0})) &&
                   blames_fork(xg_stream_synchronize(device, NULL));
    xg_device_close(device);
    _exit(!is_told);
  }
  int ending = -1;
  ck_assert(waitpid(child, &ending, 0) == child && ending == 0);
  XG_ASSERT_OK(xg_stream_synchronize(device, NULL));
}
END_TEST

XG_TEST_SUITE(host, cases) {
  tcase_add_checked_fixture(cases, set_up, tear_down);
  tcase_add_loop_test(cases, a_captured_stream_is_refused, 0, 8);
  tcase_add_loop_test(cases, a_global_capture_of_another_stream_survives, 0, 2);
  tcase_add_test(cases, a_forked_process_is_told_that_cuda_is_unusable);
}
