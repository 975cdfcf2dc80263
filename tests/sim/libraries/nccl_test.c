// What the simulator reports of several devices and of NCCL. Its results are checked end to end, in
// tests/gpu/collectives.
#include <nccl.h>

#include "sim/driver/fixture.h"

static struct {
  CUcontext context;
  CUstream stream;
  CUdeviceptr words;
  ncclComm_t communicators[2];
} ranks[2];

static ncclResult_t poll_once(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  SUCCEEDS(ncclCommGetAsyncError(communicator, &state));
  return state;
}

static void use_rank(int rank) { SUCCEEDS(cuCtxSetCurrent(ranks[rank].context)); }

static void join(int which) {
  ncclUniqueId id;
  ncclConfig_t configuration = NCCL_CONFIG_INITIALIZER;
  configuration.blocking = 0;
  SUCCEEDS(ncclGetUniqueId(&id));
  for (int i = 0; i < 2; i++) {
    use_rank(i);
    ck_assert_int_eq(
        ncclCommInitRankConfig(&ranks[i].communicators[which], 2, id, i, &configuration),
        ncclInProgress);
  }
  ck_assert_int_eq(poll_once(ranks[0].communicators[which]), ncclInProgress);
  for (int i = 1; i >= 0; i--) SUCCEEDS(poll_once(ranks[i].communicators[which]));
}

static void set_up(void) {
  start_device_with((xg_sim_settings){.device_count = 2});
  for (int i = 0; i < 2; i++) {
    SUCCEEDS(cuDevicePrimaryCtxRetain(&ranks[i].context, i));
    use_rank(i);
    SUCCEEDS(cuStreamCreate(&ranks[i].stream, CU_STREAM_NON_BLOCKING));
    ranks[i].words = words_of(i + 1);
  }
  join(0);
  join(1);
}

static ncclResult_t start_sum(int rank, int which, size_t count, ncclDataType_t type,
                              CUstream stream) {
  void *words = as_pointer(ranks[rank].words);
  use_rank(rank);
  return ncclAllReduce(words, words, count, type, ncclSum, ranks[rank].communicators[which],
                       stream);
}

static void sum(int rank, int which, size_t count, ncclDataType_t type) {
  ck_assert_int_eq(start_sum(rank, which, count, type, ranks[rank].stream), ncclInProgress);
  SUCCEEDS(poll_once(ranks[rank].communicators[which]));
}

START_TEST(a_call_takes_effect_when_it_is_polled_for) {
  sum(0, 0, WORDS, ncclUint32);
  ck_assert_int_eq(start_sum(1, 0, WORDS, ncclUint32, ranks[1].stream), ncclInProgress);
  FAILS(start_sum(1, 0, WORDS, ncclUint32, ranks[1].stream), ncclInvalidUsage, "still in progress");
  for (int i = 0; i < 2; i++)
    ck_assert_int_eq(cuStreamQuery(ranks[0].stream), CUDA_ERROR_NOT_READY);
  SUCCEEDS(poll_once(ranks[1].communicators[0]));
  SUCCEEDS(cuStreamSynchronize(ranks[1].stream));
  ck_assert_uint_eq(first_word(ranks[1].words), 3);
}
END_TEST

START_TEST(sizes_and_types_must_match) {
  sum(0, 0, WORDS, ncclUint32);
  sum(1, 0, _i ? WORDS : 1, _i ? ncclFloat32 : ncclUint32);
  FAILS(cuStreamSynchronize(ranks[0].stream), CUDA_ERROR_LAUNCH_FAILED,
        _i ? "calls ncclAllReduce of 32 ncclFloat32 by ncclSum"
           : "calls ncclAllReduce of 1 ncclUint32");
}
END_TEST

START_TEST(operations_must_match) {
  void *words = as_pointer(ranks[1].words);
  sum(0, 0, WORDS, ncclUint32);
  use_rank(1);
  ck_assert_int_eq(
      ncclBroadcast(words, words, WORDS, ncclUint32, 1, ranks[1].communicators[0], ranks[1].stream),
      ncclInProgress);
  SUCCEEDS(poll_once(ranks[1].communicators[0]));
  FAILS(cuStreamSynchronize(ranks[0].stream), CUDA_ERROR_LAUNCH_FAILED, "mismatched collectives");
}
END_TEST

START_TEST(communicators_in_opposite_orders_deadlock) {
  for (int i = 0; i < 2; i++)
    for (int rank = 0; rank < 2; rank++) sum(rank, i ^ rank, WORDS, ncclUint32);
  FAILS(cuStreamSynchronize(ranks[0].stream), CUDA_ERROR_LAUNCH_FAILED, "deadlock: device");
}
END_TEST

START_TEST(a_devices_collectives_must_be_ordered) {
  sum(0, 0, 1, ncclUint32);
  ck_assert_int_eq(start_sum(0, 1, 1, ncclUint32, gpu.streams[0]), ncclInProgress);
  SUCCEEDS(poll_once(ranks[0].communicators[1]));
  FAILS(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "nothing orders the two, so other devices");
}
END_TEST

START_TEST(a_capture_is_collective_and_outlives_no_communicator) {
  use_rank(0);
  begin_capture(ranks[0].stream);
  sum(0, 0, WORDS, ncclUint32);
  CUgraph graph = end_capture(ranks[0].stream);
  FAILS(ncclCommDestroy(ranks[0].communicators[0]), ncclInvalidUsage, "a graph that lives");
  SUCCEEDS(cuGraphLaunch(instantiate(graph), ranks[0].stream));
  sum(1, 0, WORDS, ncclUint32);
  FAILS(cuStreamSynchronize(ranks[1].stream), CUDA_ERROR_LAUNCH_FAILED, "from capture 1");
}
END_TEST

START_TEST(a_conditional_body_cannot_hold_a_collective) {
  use_rank(0);
  CUgraph graph = new_graph();
  CUgraph *bodies = add_conditional(
      graph, NULL, conditional(new_condition(graph, 0), CU_GRAPH_COND_TYPE_WHILE, 1));
  begin_capture_into(ranks[0].stream, bodies[0]);
  ck_assert_int_eq(start_sum(0, 0, WORDS, ncclUint32, ranks[0].stream), ncclInProgress);
  FAILS(poll_once(ranks[0].communicators[0]), ncclUnhandledCudaError, "event and host nodes");
}
END_TEST

START_TEST(devices_keep_to_their_own) {
  use_rank(1);
  FAILS(launch_add(ranks[1].stream, ranks[1].words, ranks[1].words, 1), CUDA_ERROR_INVALID_HANDLE,
        "belongs to device 0");
  FAILS(cuEventRecord(gpu.event, ranks[1].stream), CUDA_ERROR_INVALID_HANDLE,
        "belongs to device 0");
  use_rank(0);
  FAILS(launch_add(ranks[1].stream, ranks[0].words, ranks[0].words, 1), CUDA_ERROR_INVALID_HANDLE,
        "belongs to device 1");
  SUCCEEDS(launch_add(ranks[0].stream, ranks[0].words, ranks[1].words, 1));
  FAILS(cuStreamSynchronize(ranks[0].stream), CUDA_ERROR_ILLEGAL_ADDRESS, "which is on device 1");
}
END_TEST

XG_TEST_SUITE(nccl, cases) {
  tcase_add_checked_fixture(cases, set_up, stop_device);
  tcase_add_test(cases, a_call_takes_effect_when_it_is_polled_for);
  tcase_add_loop_test(cases, sizes_and_types_must_match, 0, 2);
  tcase_add_test(cases, operations_must_match);
  tcase_add_test(cases, communicators_in_opposite_orders_deadlock);
  tcase_add_test(cases, a_devices_collectives_must_be_ordered);
  tcase_add_test(cases, a_capture_is_collective_and_outlives_no_communicator);
  tcase_add_test(cases, a_conditional_body_cannot_hold_a_collective);
  tcase_add_test(cases, devices_keep_to_their_own);
}
