#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "streams/fixture.h"

static xg_status load_and_run(const xg_plan *plan, const vectors *buffers, bool no_graphs,
                              xg_program **out_program) {
  int32_t values[VECTOR_LENGTH];
  xg_run_request request = request_for(buffers, NULL);
  XG_TRY(
      xg_program_load(executor, plan, &(xg_program_options){.no_graphs = no_graphs}, out_program));
  XG_TRY(xg_program_run(*out_program, &request, NULL));
  XG_TRY(xg_program_run(*out_program, &request, NULL));
  return xg_transfer_to_host(executor, values, buffers->result, VECTOR_BYTES, NULL);
}

// Errors name functions without the suffix that some of their symbols have.
static void assert_blames(xg_status status, const char *call, xg_sim_failure failure) {
  const char *name = xg_arena_printf(&test_arena, "%.*s", (int)strcspn(call, "_"), call);
  ck_assert_msg(status != XG_OK, "the failure of %s went unreported", call);
  ck_assert_int_eq(xg_status_cause(status),
                   failure == XG_SIM_FAIL_MEMORY ? XG_CAUSE_MEMORY : XG_CAUSE_DEVICE);
  XG_ASSERT_FAILS(status, name);
}

// Returns false once `ordinal` is past the last call.
static bool survive_failure(const xg_plan *plan, int setting_index, int64_t ordinal,
                            xg_sim_failure failure) {
  open_device(setting_index);
  vectors buffers = make_vectors(1);
  xg_program *program = NULL;
  simulator->fail_call(ordinal, failure);
  xg_status status = load_and_run(plan, &buffers, settings[setting_index].no_graphs, &program);
  const char *call = simulator->failed_call();
  if (call) {
    assert_blames(status, call, failure);
  } else {
    XG_ASSERT_OK(status);
    simulator->fail_call(0, failure);
  }
  if (!program) program = load_plan(plan);
  run_and_check(program, &buffers, 7);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
  return call != NULL;
}

START_TEST(survives_the_failure_of_each_call) {
  const xg_plan *plan = make_plan_of_everything();
  int setting_index = _i / 2 ? NO_GRAPHS : DEFAULT_SETTING;
  int64_t ordinal = 1;
  while (
      survive_failure(plan, setting_index, ordinal, _i % 2 ? XG_SIM_FAIL_MEMORY : XG_SIM_FAIL_CALL))
    ordinal++;
  ck_assert_int_gt(ordinal, 100);
}
END_TEST

// Nothing works in a lost context, but everything can be closed, and the next one is as new.
START_TEST(factorizations_survive_the_failure_of_each_call) {
  const xg_plan *plan = make_plan_of_factorizations();
  int64_t ordinal = 1;
  while (survive_failure(plan, DEFAULT_SETTING, ordinal, XG_SIM_FAIL_CALL)) ordinal++;
  ck_assert_int_gt(ordinal, 50);
}
END_TEST

START_TEST(survives_losing_the_device_at_each_call) {
  const xg_plan *plan = make_plan_of_everything();
  for (int64_t ordinal = 1, reached = true; reached; ordinal += 3) {
    open_device(DEFAULT_SETTING);
    vectors buffers = make_vectors(1);
    xg_program *program = NULL;
    simulator->fail_call(ordinal, XG_SIM_FAIL_DEVICE);
    xg_status status = load_and_run(plan, &buffers, false, &program);
    reached = simulator->failed_call() != NULL;
    ck_assert_int_eq(xg_status_cause(status), reached ? XG_CAUSE_DEVICE : XG_CAUSE_NONE);
    xg_status_free(status);
    simulator->fail_call(0, XG_SIM_FAIL_DEVICE);
    xg_program_unload(program);
    xg_executor_close(executor);
    ck_assert_int_eq(device_totals().context_references, 0);
    XG_ASSERT_OK(xg_executor_open(XG_PLATFORM_SIMULATOR, 0, &executor));
    XG_ASSERT_OK(xg_executor_synchronize(executor, NULL));
    xg_executor_close(executor);
  }
}
END_TEST

START_TEST(opening_survives_the_failure_of_each_call) {
  open_device(DEFAULT_SETTING);
  close_device();
  for (int64_t ordinal = 1; !executor; ordinal++) {
    simulator->fail_call(ordinal, XG_SIM_FAIL_CALL);
    xg_status status = xg_executor_open(XG_PLATFORM_SIMULATOR, 0, &executor);
    if (executor) continue;
    assert_blames(status, simulator->failed_call(), XG_SIM_FAIL_CALL);
    assert_no_leaks();
  }
  ck_assert_ptr_null(simulator->failed_call());
  simulator->fail_call(0, XG_SIM_FAIL_CALL);
  close_device();
}
END_TEST

START_TEST(too_many_temporaries_are_a_lack_of_memory) {
  open_device(DEFAULT_SETTING);
  xg_plan *plan = make_plan(SEQUENCE(copy(argument(0), result(0))));
  plan->temporary_bytes = (int64_t)1 << 50;
  vectors buffers = make_vectors(1);
  xg_program *program = NULL;
  xg_status status = load_and_run(plan, &buffers, false, &program);
  ck_assert_int_eq(xg_status_cause(status), XG_CAUSE_MEMORY);
  XG_ASSERT_FAILS(status, "1125899906842624 bytes");
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

// Stream 1 reads what stream 0 wrote after the fork, which only event 1 makes safe.
START_TEST(a_missing_event_is_a_race) {
  open_device(_i / 2 ? NO_GRAPHS : DEFAULT_SETTING);
  bool keeps_event = _i % 2;
  xg_plan *plan = make_plan(SEQUENCE(
      copy(constant(0), temporary(0)), record(0, 0), add(argument(0), argument(1), temporary(0)),
      record(0, 1), await(1, keeps_event ? 1 : 0), on(1, add(temporary(0), argument(1), result(0))),
      record(1, 2), await(0, 2)));
  vectors buffers = make_vectors(1);
  xg_program *program = NULL;
  xg_status status = load_and_run(plan, &buffers, _i / 2, &program);
  if (keeps_event)
    XG_ASSERT_OK(status);
  else
    XG_ASSERT_FAILS(status, "race");
  xg_program_unload(program);
  xg_executor_close(executor);
}
END_TEST

START_TEST(a_fault_names_its_kernel) {
  open_device(DEFAULT_SETTING);
  xg_plan *plan = make_plan(SEQUENCE(add(argument(0), argument(1), result(0))));
  plan->kernels[0].threads = VECTOR_LENGTH + 1;
  vectors buffers = make_vectors(1);
  xg_program *program = NULL;
  XG_ASSERT_FAILS(load_and_run(plan, &buffers, false, &program), "add_vectors");
  xg_program_unload(program);
  xg_executor_close(executor);
}
END_TEST

static void cancel_on_signal(int signal_number) {
  (void)signal_number;
  xg_executor_cancel(executor);  // NOLINT(bugprone-signal-handler): it is one atomic store.
}

static xg_step endless_loop(bool counted) {
  xg_sequence body = SEQUENCE(add(result(0), constant(0), result(0)));
  return counted ? repeat(INT64_MAX, body) : loop_while(constant(1), (xg_sequence){0}, body);
}

// The timer only has to fire at some point: the loop cannot end without it.
START_TEST(a_signal_ends_an_endless_loop) {
  open_device(_i % SETTING_COUNT);
  xg_step start = copy(argument(0), result(0));
  xg_program *endless = load_plan(make_plan(SEQUENCE(start, endless_loop(_i / SETTING_COUNT))));
  xg_program *brief = load_plan(make_plan(SEQUENCE(start)));
  vectors buffers = make_vectors(1);
  xg_run_request request = request_for(&buffers, NULL);
  ck_assert(signal(SIGPROF, cancel_on_signal) != SIG_ERR);
  ck_assert_int_eq(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 20000}, NULL), 0);
  xg_status status = xg_program_run(endless, &request, NULL);
  status = xg_status_first(status, xg_executor_synchronize(executor, NULL));
  ck_assert_int_eq(xg_status_cause(status), XG_CAUSE_CANCELLED);
  xg_status_free(status);
  XG_ASSERT_FAILS(xg_program_run(brief, &request, NULL), "cancelled");
  xg_executor_resume(executor);
  run_and_check(brief, &buffers, 0);
  xg_program_unload(endless);
  xg_program_unload(brief);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(a_cancelled_loop_starts_afresh) {
  open_device(DEFAULT_SETTING);
  xg_sequence body = SEQUENCE(add(result(0), argument(1), result(0)));
  xg_program *program =
      load_plan(make_plan(SEQUENCE(copy(argument(0), result(0)), repeat(2000, body))));
  vectors buffers = make_vectors(1);
  xg_run_request request = request_for(&buffers, NULL);
  XG_ASSERT_OK(xg_program_run(program, &request, NULL));
  xg_executor_cancel(executor);
  XG_ASSERT_FAILS(xg_executor_synchronize(executor, NULL), "cancelled");
  ck_assert_int_lt(device_totals().kernels.launches, 2000);
  xg_executor_resume(executor);
  run_and_check(program, &buffers, 2000);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

XG_TEST_SUITE(faults, cases) {
  tcase_add_test(cases, factorizations_survive_the_failure_of_each_call);
  tcase_add_loop_test(cases, survives_the_failure_of_each_call, 0, 4);
  tcase_add_test(cases, survives_losing_the_device_at_each_call);
  tcase_add_test(cases, opening_survives_the_failure_of_each_call);
  tcase_add_test(cases, too_many_temporaries_are_a_lack_of_memory);
  tcase_add_loop_test(cases, a_missing_event_is_a_race, 0, 4);
  tcase_add_test(cases, a_fault_names_its_kernel);
  tcase_add_loop_test(cases, a_signal_ends_an_endless_loop, 0, 2 * SETTING_COUNT);
  tcase_add_test(cases, a_cancelled_loop_starts_afresh);
}
