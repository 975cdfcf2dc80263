#include <pthread.h>

#include "streams/custom_call.h"
#include "streams/fixture.h"

static xg_step start(void) { return copy(argument(0), result(0)); }
static xg_step add_y(void) { return add(result(0), argument(1), result(0)); }
static xg_sequence add_y_times(int64_t trips) { return SEQUENCE(repeat(trips, SEQUENCE(add_y()))); }

// Adds y twice to `sum`, once through a second stream.
static xg_sequence forked(xg_slice sum, xg_slice spare) {
  return SEQUENCE(record(0, 0), await(1, 0), on(1, add(argument(1), constant(0), spare)),
                  record(1, 1), add(sum, argument(1), sum), await(0, 1), add(sum, spare, sum));
}

// Runs `body` `trips` times, counting in temporaries `slot` and the next.
static xg_sequence counted_by_data(int trips, int slot, xg_sequence body) {
  xg_slice count = temporary(slot), flag = temporary(slot + 1);
  return SEQUENCE(copy(constant(0), count),
                  loop_while(flag, SEQUENCE(less(count, constant(trips), flag)),
                             SEQUENCE(repeat(1, body), add(count, constant(1), count))));
}

static xg_sequence one_kernel(int64_t unused) {
  (void)unused;
  return SEQUENCE(add_y());
}

static xg_sequence reads_counters(int64_t unused) {
  (void)unused;
  return SEQUENCE(add(result(0), (xg_slice){XG_SPACE_COUNTER, 0, 0, VECTOR_BYTES}, result(0)));
}

static xg_sequence repeats_forks(int64_t trips) {
  return SEQUENCE(repeat(trips, forked(result(0), temporary(0))));
}

static xg_sequence repeats_nothing(int64_t trips) {
  return SEQUENCE(repeat(trips, (xg_sequence){0}));
}
static xg_sequence nested_repeats(int64_t trips) { return SEQUENCE(repeat(3, add_y_times(trips))); }

static xg_sequence loops(int64_t trips) {
  return counted_by_data((int)trips, 0, forked(result(0), temporary(2)));
}

static xg_sequence nested_loops(int64_t trips) {
  return counted_by_data(2, 0, counted_by_data(3, 2, add_y_times(trips)));
}

static xg_sequence loops_without_condition(int64_t trips) {
  xg_slice count = temporary(0), flag = temporary(1);
  xg_step test = less(count, constant((int)trips), flag);
  return SEQUENCE(
      copy(constant(0), count), test,
      loop_while(flag, (xg_sequence){0}, SEQUENCE(add_y(), add(count, constant(1), count), test)));
}

// Both loops fork, so each needs a side stream of its own.
static xg_sequence loops_side_by_side(int64_t trips) {
  xg_slice other = temporary(8);
  xg_sequence aside = counted_by_data((int)trips, 4, forked(other, temporary(6)));
  return SEQUENCE(copy(constant(0), other), record(0, 0), await(1, 0), on(1, repeat(1, aside)),
                  record(1, 1), repeat(1, loops(trips)), await(0, 1),
                  add(result(0), other, result(0)));
}

static xg_sequence branches_on_predicate(int64_t value) {
  return SEQUENCE(CONDITIONAL(resized(constant((int)value), 1), add_y_times(1), add_y_times(2)));
}

static xg_sequence branches_on_index(int64_t value) {
  return SEQUENCE(CONDITIONAL(resized(constant((int)value), 4), add_y_times(1), (xg_sequence){0},
                              forked(result(0), temporary(0)), add_y_times(3)));
}

static xg_sequence branch_overwrites_selector(int64_t unused) {
  (void)unused;
  xg_slice selector = temporary(0);
  return SEQUENCE(copy(constant(0), selector),
                  CONDITIONAL(resized(selector, 4), SEQUENCE(add_y(), copy(constant(1), selector)),
                              add_y_times(5)));
}

static const struct {
  xg_sequence (*build)(int64_t parameter);
  int64_t parameter;
  int multiple;  // The result is x + multiple * y.
} plans[] = {
    {one_kernel, 0, 1},
    {reads_counters, 0, 0},
    {add_y_times, 0, 0},
    {add_y_times, 7, 7},
    {add_y_times, 1024, 1024},  // The longest that is unrolled whole.
    {add_y_times, 1025, 1025},
    {add_y_times, 1088, 1088},  // No trips are left over.
    {repeats_forks, 1, 2},
    {repeats_forks, 5, 10},
    {repeats_forks, 400, 800},
    {repeats_nothing, INT64_MAX, 0},
    {nested_repeats, 1030, 3090},
    {loops, 0, 0},
    {loops, 1, 2},
    {loops, 6, 12},
    {nested_loops, 2, 12},
    {loops_without_condition, 0, 0},
    {loops_without_condition, 4, 4},
    {loops_side_by_side, 3, 12},
    {branches_on_predicate, 1, 1},
    {branches_on_predicate, 0, 2},
    {branches_on_index, 0, 1},
    {branches_on_index, 1, 0},
    {branches_on_index, 2, 2},
    {branches_on_index, 3, 3},
    {branches_on_index, 6, 3},
    {branches_on_index, -1, 3},
    {branch_overwrites_selector, 0, 1},
};

static xg_plan *plan_after_start(xg_sequence rest) {
  return make_plan(SEQUENCE(start(), repeat(1, rest)));
}

static void assert_steady(xg_run_counts counts) {
  ck_assert_int_le(counts.driver_calls, 4);
  ck_assert_int_eq(counts.host_waits, 0);
  ck_assert_int_eq(counts.allocations, 0);
  ck_assert_int_eq(counts.launches, 1);
}

START_TEST(runs_every_shape_of_plan) {
  int setting_index = _i % SETTING_COUNT, row = _i / SETTING_COUNT;
  open_device(setting_index);
  xg_program *program = load_plan(plan_after_start(plans[row].build(plans[row].parameter)));
  vectors buffers = make_vectors(1);
  run_and_check(program, &buffers, plans[row].multiple);
  xg_run_counts counts = run_and_check(program, &buffers, plans[row].multiple);
  ck_assert_int_eq(counts.allocations, 0);
  if (setting_index != NO_CONDITIONALS) ck_assert_pstr_eq(xg_program_graph_refusal(program), NULL);
  if (setting_index < NO_GRAPHS) assert_steady(counts);
  vectors fresh = make_vectors(2);
  simulator->clear_counters();
  run_and_check(program, &fresh, plans[row].multiple);
  ck_assert_int_eq(device_totals().graph_instantiations + device_totals().captured_kernels, 0);
  xg_program_unload(program);
  release_vectors(&fresh);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(runs_every_kind_of_step) {
  open_device(_i);
  xg_program *program = load_plan(make_plan_of_everything());
  vectors buffers = make_vectors(1);
  run_and_check(program, &buffers, 7);
  simulator->clear_counters();
  xg_run_counts counts = run_and_check(program, &buffers, 7);
  ck_assert_int_eq(device_totals().library_calls, 4);
  // The custom call keeps only its own sequence out of a graph.
  ck_assert_int_eq(counts.host_waits, _i < NO_GRAPHS ? 0 : 5);
  ck_assert_int_eq(device_totals().graph_launches > 0, _i != NO_GRAPHS);
  ck_assert_int_eq(xg_program_graph_refusal(program) != NULL, _i == NO_CONDITIONALS);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(counts_agree_with_the_device) {
  open_device(_i);
  xg_program *program = load_plan(plan_after_start(loops(3)));
  vectors buffers = make_vectors(1);
  xg_run_request request = request_for(&buffers, NULL);
  for (int i = 0; i < 2; i++) {
    xg_run_counts counts;
    simulator->clear_counters();
    XG_ASSERT_OK(xg_program_run(program, &request, &counts));
    ck_assert_int_eq(counts.driver_calls, device_totals().calls);
    ck_assert_int_eq(counts.host_waits, device_totals().host_waits);
    ck_assert_int_eq(counts.allocations, device_totals().allocations);
  }
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(counted_loops_never_wait) {
  open_device(_i);
  xg_program *program = load_plan(plan_after_start(add_y_times(1500)));
  vectors buffers = make_vectors(1);
  ck_assert_int_eq(run_and_check(program, &buffers, 1500).host_waits, 0);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

// The first runs are all in flight while the graph is updated for the next.
START_TEST(follows_changing_buffers) {
  enum { SET_COUNT = 11 };
  open_device(DEFAULT_SETTING);
  xg_program *program = load_plan(plan_after_start(_i ? loops(2) : repeats_forks(2)));
  vectors sets[SET_COUNT];
  for (int i = 0; i < SET_COUNT; i++) sets[i] = make_vectors(i);
  for (int i = 0; i < SET_COUNT; i++) {
    xg_run_request request = request_for(&sets[i], NULL);
    XG_ASSERT_OK(xg_program_run(program, &request, NULL));
  }
  for (int i = 0; i < SET_COUNT; i++) assert_result(&sets[i], 4, NULL);
  int64_t handles = device_totals().live_handles;
  for (int i = 0; i < SET_COUNT; i++) run_and_check(program, &sets[i], 4);
  ck_assert_int_eq(device_totals().live_handles, handles);
  ck_assert_int_eq(device_totals().graph_instantiations, 1);
  for (int i = 0; i < 60; i++) run_and_check(program, &sets[i % 3], 4);
  for (int i = 0; i < 6; i++) assert_steady(run_and_check(program, &sets[i % 3], 4));
  ck_assert_int_eq(device_totals().graph_instantiations, 3);
  ck_assert_pstr_eq(xg_program_graph_refusal(program), NULL);
  xg_program_unload(program);
  for (int i = 0; i < SET_COUNT; i++) release_vectors(&sets[i]);
  close_device();
}
END_TEST

typedef struct {
  xg_program *program;
  vectors buffers;
  xg_cuda_stream stream;
  xg_status status;
} worker;

static void *run_many_times(void *state) {
  worker *self = state;
  xg_run_request request = request_for(&self->buffers, self->stream);
  for (int i = 0; i < 10 && !self->status; i++)
    self->status = xg_program_run(self->program, &request, NULL);
  return NULL;
}

// Half of the threads share the executor's stream, and the rest have one each.
START_TEST(threads_share_a_program) {
  enum { THREAD_COUNT = 6 };
  open_device(_i);
  xg_program *program = load_plan(plan_after_start(loops(2)));
  worker workers[THREAD_COUNT];
  pthread_t threads[THREAD_COUNT];
  for (int i = 0; i < THREAD_COUNT; i++) {
    workers[i] = (worker){.program = program, .buffers = make_vectors(i)};
    if (i % 2) XG_ASSERT_OK(xg_executor_create_stream(executor, &workers[i].stream));
  }
  for (int i = 0; i < THREAD_COUNT; i++)
    ck_assert_int_eq(pthread_create(&threads[i], NULL, run_many_times, &workers[i]), 0);
  for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < THREAD_COUNT; i++) {
    XG_ASSERT_OK(workers[i].status);
    assert_result(&workers[i].buffers, 4, workers[i].stream);
    XG_ASSERT_OK(xg_executor_destroy_stream(executor, workers[i].stream));
    release_vectors(&workers[i].buffers);
  }
  xg_program_unload(program);
  close_device();
}
END_TEST

START_TEST(idle_temporaries_move_to_other_streams) {
  open_device(DEFAULT_SETTING);
  xg_program *program = load_plan(plan_after_start(repeats_forks(1)));
  vectors buffers = make_vectors(1);
  run_and_check(program, &buffers, 2);
  XG_ASSERT_OK(xg_executor_synchronize(executor, NULL));
  for (int i = 0; i < 3; i++) {
    xg_cuda_stream stream = NULL;
    XG_ASSERT_OK(xg_executor_create_stream(executor, &stream));
    xg_run_request request = request_for(&buffers, stream);
    xg_run_counts counts;
    XG_ASSERT_OK(xg_program_run(program, &request, &counts));
    ck_assert_int_eq(counts.allocations, 0);
    assert_result(&buffers, 2, stream);
    XG_ASSERT_OK(xg_executor_destroy_stream(executor, stream));
  }
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(donated_argument_is_found_in_its_result) {
  open_device(DEFAULT_SETTING);
  xg_plan *plan = make_plan(SEQUENCE(add_y()));
  plan->arguments[0].donation = plan->results[0].donation = 0;
  xg_program *program = load_plan(plan);
  vectors buffers = make_vectors(1);
  XG_ASSERT_OK(xg_transfer_to_device(executor, buffers.result, buffers.x, VECTOR_BYTES, NULL));
  for (int i = 0; i < 3; i++) {
    xg_device_address arguments[] = {(xg_device_address)i, buffers.arguments[1]};
    xg_run_counts counts;
    XG_ASSERT_OK(
        xg_program_run(program, &(xg_run_request){arguments, &buffers.result, NULL}, &counts));
    if (i > 0) assert_steady(counts);
  }
  assert_result(&buffers, 3, NULL);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(refused_machine_code_gives_way_to_ptx) {
  static _Alignas(16) const char cubin[256] = "\177ELF\2\1\1";
  open_device(DEFAULT_SETTING);
  xg_plan *plan = plan_after_start(SEQUENCE(add_y()));
  plan->modules[0].machine_code = cubin;
  plan->modules[0].machine_code_size = sizeof cubin;
  xg_program *program = load_plan(plan);
  vectors buffers = make_vectors(1);
  run_and_check(program, &buffers, 1);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(refuses_what_cannot_load) {
  open_device(DEFAULT_SETTING);
  xg_program *program = NULL;
  xg_plan *plan = make_plan(SEQUENCE(start()));
  plan->architecture = 100;
  XG_ASSERT_FAILS(xg_program_load(executor, plan, NULL, &program), "is for sm_100");
  plan->architecture = 90;
  plan->kernels[1].name = "absent";
  XG_ASSERT_FAILS(xg_program_load(executor, plan, NULL, &program), "kernel absent");
  plan->modules[0].ptx = "not PTX";
  XG_ASSERT_FAILS(xg_program_load(executor, plan, NULL, &program), "cuModuleLoadDataEx");
  ck_assert_ptr_null(program);
  close_device();
}
END_TEST

START_TEST(refuses_what_cannot_run) {
  open_device(DEFAULT_SETTING);
  xg_program *program = load_plan(make_plan(SEQUENCE(custom_call("copy", argument(0), result(0)))));
  vectors buffers = make_vectors(1), wrong = buffers;
  xg_run_request request = request_for(&wrong, NULL);
  wrong.arguments[1] += 4;
  XG_ASSERT_FAILS(xg_program_run(program, &request, NULL), "not aligned to 16");
  wrong.result = 0;
  XG_ASSERT_FAILS(xg_program_run(program, &request, NULL), "result 0 has no buffer");
  run_and_check(program, &buffers, 0);
  wrong = buffers;
  xg_host_function_register("copy", NULL, NULL);
  XG_ASSERT_FAILS(xg_program_run(program, &request, NULL), "custom call \"copy\"");
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

START_TEST(profiles_the_first_trips) {
  open_device(DEFAULT_SETTING);
  xg_program *program = load_plan(plan_after_start(repeats_forks(40)));
  vectors buffers = make_vectors(1);
  xg_run_request request = request_for(&buffers, NULL);
  xg_timeline timeline;
  XG_ASSERT_OK(xg_program_profile(program, &request, _i, &test_arena, &timeline));
  assert_result(&buffers, 80, NULL);
  ck_assert(!timeline.measured);
  ck_assert_int_eq(timeline.steps.count, 4);
  ck_assert_int_eq(timeline.steps.items[0].runs, 1);
  ck_assert_int_eq(timeline.steps.items[3].runs, 40);
  ck_assert_int_eq(timeline.spans.count, 1 + 3 * 16);
  ck_assert_int_eq(timeline.spans.items[1].stream, _i ? 0 : 1);
  xg_program_unload(program);
  release_vectors(&buffers);
  close_device();
}
END_TEST

XG_TEST_SUITE(program, cases) {
  tcase_add_loop_test(cases, runs_every_shape_of_plan, 0, XG_LENGTH(plans) * SETTING_COUNT);
  tcase_add_loop_test(cases, runs_every_kind_of_step, 0, SETTING_COUNT);
  tcase_add_loop_test(cases, counts_agree_with_the_device, 0, SETTING_COUNT);
  tcase_add_loop_test(cases, counted_loops_never_wait, 0, SETTING_COUNT);
  tcase_add_loop_test(cases, follows_changing_buffers, 0, 2);
  tcase_add_loop_test(cases, threads_share_a_program, 0, SETTING_COUNT);
  tcase_add_test(cases, idle_temporaries_move_to_other_streams);
  tcase_add_test(cases, donated_argument_is_found_in_its_result);
  tcase_add_test(cases, refused_machine_code_gives_way_to_ptx);
  tcase_add_test(cases, refuses_what_cannot_load);
  tcase_add_test(cases, refuses_what_cannot_run);
  tcase_add_loop_test(cases, profiles_the_first_trips, 0, 2);
}
