// The rules of the simulated cuSOLVER. tests/gpu/passes/factorizations_test.c has its results.
#include <cusolverDn.h>

#include "sim/driver/fixture.h"

enum { ORDER = 2, WORK_LENGTH = 4 };

static cusolverDnHandle_t handle_on(CUstream stream) {
  cusolverDnHandle_t handle = NULL;
  SUCCEEDS(cusolverDnCreate(&handle));
  SUCCEEDS(cusolverDnSetStream(handle, stream));
  return handle;
}

typedef struct {
  CUdeviceptr matrix, work, status;
} operands;

static operands make_operands(float corner) {
  const float matrix[] = {4, 2, -1, corner};
  return (operands){upload(matrix, sizeof matrix), words_of(0), words_of(7)};
}

static cusolverStatus_t factor(cusolverDnHandle_t handle, operands of, int length) {
  return cusolverDnSpotrf(handle, CUBLAS_FILL_MODE_LOWER, ORDER, as_pointer(of.matrix), ORDER,
                          as_pointer(of.work), length, as_pointer(of.status));
}

START_TEST(a_failure_is_a_status_on_the_device) {
  cusolverDnHandle_t handle = handle_on(gpu.streams[0]);
  operands good = make_operands(10), bad = make_operands(-1);
  FAILS(factor(handle, good, WORK_LENGTH - 1), CUSOLVER_STATUS_INVALID_VALUE, "too small");
  SUCCEEDS(factor(handle, good, WORK_LENGTH));
  SUCCEEDS(factor(handle, bad, WORK_LENGTH));
  float found[ORDER * ORDER];
  download(found, good.matrix, sizeof found);
  ck_assert(found[0] == 2 && found[1] == 1 && found[2] == -1 && found[3] == 3);
  ck_assert_int_eq(first_word(good.status), 0);
  ck_assert_int_eq(first_word(bad.status), 2);
}
END_TEST

START_TEST(streams_may_share_neither_a_handle_nor_a_workspace) {
  operands first = make_operands(10), second = make_operands(10);
  cusolverDnHandle_t handle = handle_on(gpu.streams[0]), other = _i ? handle : handle_on(NULL);
  if (other != handle) second.work = first.work;
  SUCCEEDS(factor(handle, first, WORK_LENGTH));
  SUCCEEDS(cusolverDnSetStream(other, gpu.streams[1]));
  SUCCEEDS(factor(other, second, WORK_LENGTH));
  FAILS(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "race between streams: cusolverDnSpotrf");
}
END_TEST

START_TEST(a_call_invalidates_a_capture) {
  cusolverDnHandle_t handle = handle_on(gpu.streams[0]);
  operands arrays = make_operands(10);
  begin_capture(gpu.streams[0]);
  FAILS(factor(handle, arrays, WORK_LENGTH), CUSOLVER_STATUS_EXECUTION_FAILED, "capture");
  CUgraph graph = NULL;
  ck_assert_int_eq(cuStreamEndCapture(gpu.streams[0], &graph),
                   CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
END_TEST

XG_TEST_SUITE(cusolver, cases) {
  USE_DEVICE(cases);
  tcase_add_test(cases, a_failure_is_a_status_on_the_device);
  tcase_add_loop_test(cases, streams_may_share_neither_a_handle_nor_a_workspace, 0, 2);
  tcase_add_test(cases, a_call_invalidates_a_capture);
}
