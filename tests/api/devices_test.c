// The API of several devices in one process: what it describes, refuses and survives.
#include <string.h>
#include <time.h>

#include "api/client.h"
#include "streams/collectives/member.h"
#include "support/devices.h"

#define ADD "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = add(a, b) }\n"

static const char summing[] =
    "HloModule summing, replica_count=2\n" ADD
    "ENTRY e { x = f32[4] parameter(0) ROOT y = f32[4] all-reduce(x), to_apply=add }";

// The first device may be held up, or fail, before its collective.
static const char delayed[] =
    "HloModule delayed, replica_count=2\n" ADD
    "ENTRY e { x = f32[4] parameter(0)\n"
    "  late = f32[4] custom-call(x), custom_call_target=\"hinder\", "
    "output_to_operand_aliasing={{}: (0, {})}\n"
    "  ROOT y = f32[4] all-reduce(late), to_apply=add, metadata={op_name=\"f/psum\"} }";

static test_devices pair;
static xg_buffer *arguments[2], *results[2];

static void set_up(void) {
  pair = open_devices(2);
  for (int i = 0; i < 2; i++) arguments[i] = make_vector(pair.devices[i], (float)i, 1);
}

static void tear_down(void) {
  for (int i = 0; i < 2; i++) xg_buffer_destroy(arguments[i], NULL);
  for (int i = 0; i < 2; i++) xg_buffer_destroy(results[i], NULL);
  close_devices(&pair);
  xg_sim_totals totals = simulator_totals();
  ck_assert_int_eq(totals.live_handles + totals.live_allocations + totals.abandoned, 0);
}

static xg_status run(xg_executable *executable, const xg_run_options *options) {
  return xg_execute_on_all(executable, pair.communicator, arguments, 1, results, 1, options);
}

START_TEST(a_saved_executable_describes_its_shards) {
  xg_compile_options options = plain_options();
  options.partition_count = 4;
  xg_executable *compiled = compile_with(
                    "x = f32[5,6] parameter(0), sharding={devices=[2,2]<=[2,2]T(1,0)}\n"
                    "ROOT y = negate(x), sharding={replicated}",
                    options),
                *executable = NULL;
  XG_ASSERT_OK(xg_executable_save(compiled, scratch_path("saved")));
  XG_ASSERT_OK(xg_executable_load(scratch_path("saved"), &executable));
  ck_assert(describe(executable).partition_count == 4 && describe(executable).replica_count == 1);
  xg_array_info info = {.struct_size = sizeof info};
  XG_ASSERT_OK(xg_executable_argument(executable, 0, &info));
  ck_assert(info.type.dimensions[0] == 3 && info.whole_type.dimensions[0] == 5);
  ck_assert_str_eq(info.sharding, "{devices=[2,2]<=[2,2]T(1,0)}");
  int64_t starts[2];
  XG_ASSERT_OK(xg_executable_argument_shard(executable, 0, 1, starts));
  ck_assert(starts[0] == 3 && starts[1] == 0);
  XG_ASSERT_OK(xg_executable_result_shard(executable, 0, 3, starts));
  ck_assert(starts[0] == 0 && starts[1] == 0);
  XG_ASSERT_FAILS(xg_executable_result_shard(executable, 0, 4, starts), "there is no rank 4");
  XG_ASSERT_FAILS(run(executable, NULL), "is for 4 devices, and the communicator has 2");
  xg_executable_destroy(compiled);
  xg_executable_destroy(executable);
}
END_TEST

START_TEST(what_does_not_fit_is_refused_before_anything_runs) {
  xg_compile_options options = plain_options();
  xg_executable *executable = NULL;
  options.replica_count = 3;
  XG_ASSERT_FAILS(xg_compile(summing, strlen(summing), &options, &executable),
                  "is for 2 replicas, but 3");
  executable = compile_with(summing, plain_options());
  XG_ASSERT_FAILS(xg_execute(executable, pair.devices[0], arguments, 1, results, 1, NULL),
                  "xg_execute_on_all");
  xg_buffer *misplaced[] = {arguments[0], arguments[0]};
  XG_ASSERT_FAILS(xg_execute_on_all(executable, pair.communicator, misplaced, 1, results, 1, NULL),
                  "device 1: argument 0 belongs to another device");
  ck_assert(!results[0] && simulator_totals().collectives == 0);
  XG_ASSERT_OK(run(executable, NULL));
  assert_vector(results[1], 1, 2);
  xg_executable_destroy(executable);
}
END_TEST

START_TEST(bad_communicators_are_refused) {
  xg_communicator *made = NULL;
  xg_device *twice[] = {pair.devices[0], pair.devices[0]};
  xg_communicator_options options = {.struct_size = sizeof options, .ranks = (int[]){1, 1}};
  XG_ASSERT_FAILS(xg_communicator_create(twice, 2, NULL, &made), "device 0 is given twice");
  XG_ASSERT_FAILS(xg_communicator_create(pair.devices, 0, NULL, &made), "cannot have 0 devices");
  XG_ASSERT_FAILS(xg_communicator_create(pair.devices, 2, &options, &made),
                  "rank 1 is given twice");
  XG_ASSERT_FAILS(xg_communicator_create(pair.devices, 1, &options, &made), "no rank 1 among 1");
  options.rank_count = 3;
  XG_ASSERT_FAILS(xg_communicator_create(pair.devices, 1, &options, &made), "need an id");
  options.id = &(xg_communicator_id){"not an id"};
  XG_ASSERT_FAILS(xg_communicator_create(pair.devices, 1, &options, &made), "the id is not one");
  setenv("XLA_GPU_COLLECTIVE_TIMEOUT", "soon", true);
  XG_ASSERT_FAILS(xg_communicator_create(pair.devices, 2, NULL, &made), "a positive number");
}
END_TEST

// One device's buffers move and the other's do not, and the runs change streams. The simulator
// reports a capture that one rank makes alone, and collectives that nothing orders.
START_TEST(ranks_stay_in_step_whatever_their_buffers_and_streams) {
  xg_executable *executable = compile_with(summing, plain_options());
  xg_stream streams[2];
  for (int i = 0; i < 2; i++) XG_ASSERT_OK(xg_stream_create(pair.devices[i], &streams[i]));
  xg_buffer *spare = make_vector(pair.devices[1], 1, 1);
  XG_ASSERT_OK(run(executable, NULL));
  for (int i = 0; i < 2; i++) XG_ASSERT_OK(xg_stream_synchronize(pair.devices[i], NULL));
  for (int i = 0; i < 24; i++) {
    xg_buffer *other = arguments[1];
    arguments[1] = spare;
    spare = other;
    XG_ASSERT_OK(run(executable,
                     &(xg_run_options){sizeof(xg_run_options), .streams = i % 2 ? NULL : streams}));
  }
  ck_assert_int_eq(simulator_totals().graph_instantiations, 3);
  for (int i = 0; i < 2; i++) assert_vector(results[i], 1, 2);
  xg_executable_destroy(executable);
  xg_buffer_destroy(spare, NULL);
  for (int i = 0; i < 2; i++) xg_stream_destroy(pair.devices[i], streams[i]);
}
END_TEST

START_TEST(a_copy_between_devices_is_ordered_on_both) {
  XG_ASSERT_OK(xg_buffer_copy(arguments[1], NULL, arguments[0], NULL));
  XG_ASSERT_OK(xg_buffer_write(arguments[0], (float[]){9, 9, 9, 9}, 4 * sizeof(float), NULL));
  assert_vector(arguments[0], 9, 0);
  assert_vector(arguments[1], 0, 1);
  XG_ASSERT_OK(xg_buffer_create(pair.devices[0], (xg_array_type){.element = XG_ELEMENT_U8}, NULL,
                                NULL, results));
  XG_ASSERT_FAILS(xg_buffer_copy(results[0], NULL, arguments[1], NULL), "the source has 16 bytes");
}
END_TEST

typedef enum { STALL, FAIL, CANCEL } hindrance;

static xg_status hinder(const xg_custom_call_frame *frame, void *how) {
  if (frame->device != pair.devices[0]) return XG_OK;
  if (*(hindrance *)how == FAIL) return xg_status_create(XG_CODE_INVALID, "it has no data");
  if (*(hindrance *)how == CANCEL) xg_device_cancel(pair.devices[1]);
  while (!atomic_load(&pair.communicator->clique->failure))
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
  return XG_OK;
}

static const struct {
  hindrance how;
  double timeout_seconds;
  const char *message;
} hindrances[] = {
    {STALL, 0.5, "(f/psum) of delayed on rank 1: it did not end within the time limit of 0.5 s"},
    {FAIL, 60, "it has no data"},
    {CANCEL, 60, "the run was cancelled"},
};

START_TEST(a_hindered_device_ends_its_peers_run) {
  hindrance how = hindrances[_i].how;
  XG_ASSERT_OK(xg_register_custom_call("hinder", hinder, &how));
  xg_executable *executable = compile_with(delayed, plain_options());
  xg_communicator_destroy(pair.communicator);
  xg_communicator_options options = {sizeof options,
                                     .timeout_seconds = hindrances[_i].timeout_seconds};
  XG_ASSERT_OK(xg_communicator_create(pair.devices, 2, &options, &pair.communicator));
  XG_ASSERT_FAILS(run(executable, NULL), hindrances[_i].message);
  for (int i = 0; i < 2; i++)
    XG_ASSERT_FAILS(xg_stream_synchronize(pair.devices[i], NULL), hindrances[_i].message);
  ck_assert(!results[0] && !results[1]);
  xg_device_resume(pair.devices[1]);
  assert_vector(arguments[1], 1, 1);
  xg_executable_destroy(executable);
}
END_TEST

// Fails each call of the driver and of NCCL in turn. Nothing may hang, and the fixture finds leaks.
START_TEST(any_call_may_fail) {
  const xg_sim_control_table *simulator = NULL;
  XG_ASSERT_OK(xg_platform_simulator(&simulator));
  xg_executable *compiled = compile_with(summing, plain_options());
  bool has_failed = true;
  for (int call = 1; has_failed; call++) {
    xg_executable *executable = executable_of(compiled->contents.plan);
    xg_communicator *communicator = NULL;
    simulator->fail_call(call, XG_SIM_FAIL_CALL);
    xg_status status = xg_communicator_create(pair.devices, 2, NULL, &communicator);
    if (!status)
      status = xg_execute_on_all(executable, communicator, arguments, 1, results, 1, NULL);
    has_failed = simulator->failed_call() != NULL;
    simulator->fail_call(0, XG_SIM_FAIL_CALL);
    if (!status) assert_vector(results[0], 1, 2);
    xg_status_free(status);
    xg_executable_destroy(executable);
    xg_communicator_destroy(communicator);
    for (int i = 0; i < 2; i++) xg_device_resume(pair.devices[i]);
  }
  xg_executable_destroy(compiled);
}
END_TEST

XG_TEST_SUITE(devices, cases) {
  tcase_add_checked_fixture(cases, set_up, tear_down);
  tcase_add_test(cases, a_saved_executable_describes_its_shards);
  tcase_add_test(cases, what_does_not_fit_is_refused_before_anything_runs);
  tcase_add_test(cases, bad_communicators_are_refused);
  tcase_add_test(cases, ranks_stay_in_step_whatever_their_buffers_and_streams);
  tcase_add_test(cases, a_copy_between_devices_is_ordered_on_both);
  tcase_add_loop_test(cases, a_hindered_device_ends_its_peers_run, 0, XG_LENGTH(hindrances));
  tcase_add_test(cases, any_call_may_fail);
}
