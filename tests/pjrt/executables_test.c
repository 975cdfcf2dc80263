#include <semaphore.h>

#include "pjrt/framework.h"

#define BODY                                                                                \
  "ENTRY main { x = f32[4] parameter(0) y = f32[4] parameter(1) ROOT t = tuple(add(x, y), " \
  "subtract(add(y, y), y)) }"
// (x, y) => (x + y, y). The second gives x's memory to the sum.
static const char step[] = "HloModule step\n" BODY;
static const char donating_step[] =
    "HloModule step, input_output_alias={ {0}: (0, {}, may-alias) }\n" BODY;

static void destroy_pair(PJRT_Buffer **buffers) {
  destroy_buffer(buffers[0]);
  destroy_buffer(buffers[1]);
}

static void take_steps(PJRT_LoadedExecutable *executable, PJRT_Buffer **state, int count) {
  for (int i = 0; i < count; i++) {
    PJRT_Buffer *next[2] = {0};
    assert_success(try_execute(executable, state, 2, next));
    destroy_pair(state);
    memcpy(state, next, sizeof next);
  }
}

// More steps than the timeline has events.
START_TEST(settles_into_runs_that_make_nothing) {
  enum { WARM_UP = 300, STEPS = 100 };
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = compile(client, _i ? donating_step : step);
  PJRT_Buffer *state[] = {make_vector(client, 0, 0, 0), make_vector(client, 0, 1, 1)};
  take_steps(executable, state, WARM_UP);
  assert_vector(state[0], WARM_UP, WARM_UP);
  xg_sim_totals before = totals();
  take_steps(executable, state, STEPS);
  xg_sim_totals after = totals();
  ck_assert_int_eq(after.allocations, before.allocations);
  ck_assert_int_eq(after.live_handles, before.live_handles);
  ck_assert_int_eq(after.host_waits, before.host_waits);
  // The launch and the ticket, each with its context and modes; no update of a node.
  ck_assert_int_le(after.calls - before.calls, 12 * STEPS);
  assert_vector(state[0], WARM_UP + STEPS, WARM_UP + STEPS);
  destroy_pair(state);
  destroy_executable(executable);
  destroy_client(client);
}
END_TEST

// The batch has the type of the state, and each is made while its forerunner is still there.
START_TEST(alternates_between_two_sets_of_addresses) {
  enum { STEPS = 8, SETTLED = 4 };
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = compile(client, step);
  PJRT_Buffer *state = make_vector(client, 0, 0, 0), *batch = NULL;
  void *addresses[STEPS][3];
  for (int i = 0; i < STEPS; i++) {
    PJRT_Buffer *next = make_vector(client, 0, 1, 1), *results[2] = {0};
    destroy_buffer(batch);
    batch = next;
    assert_success(try_execute(executable, (PJRT_Buffer *[]){state, batch}, 2, results));
    memcpy(addresses[i],
           (void *[]){address_of(batch), address_of(results[0]), address_of(results[1])},
           sizeof addresses[i]);
    destroy_pair((PJRT_Buffer *[]){state, results[1]});
    state = results[0];
    if (i >= SETTLED) ck_assert_mem_eq(addresses[i], addresses[i - 2], sizeof addresses[i]);
  }
  destroy_pair((PJRT_Buffer *[]){state, batch});
  destroy_executable(executable);
  destroy_client(client);
}
END_TEST

START_TEST(donates_in_place_unless_the_array_is_in_use) {
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = compile(client, donating_step);
  PJRT_Buffer *arguments[] = {make_vector(client, 0, 1, 1), make_vector(client, 0, 1, 0)},
              *results[2];
  assert_error(try_execute(executable, (PJRT_Buffer *[]){arguments[0], arguments[0]}, 2, results),
               PJRT_Error_Code_INVALID_ARGUMENT, "f(donate(a), a)");
  assert_error(try_execute(executable, arguments, 1, results), PJRT_Error_Code_INVALID_ARGUMENT,
               "expected 2");
  void *address = address_of(arguments[0]);
  if (_i) CALL(Buffer_IncreaseExternalReferenceCount, .buffer = arguments[0]);
  assert_success(try_execute(executable, arguments, 2, results));
  ck_assert((address_of(results[0]) == address) == !_i);
  assert_vector(results[0], 2, 1);
  ck_assert(!CALL(Buffer_IsDeleted, .buffer = arguments[1]).is_deleted);
  destroy_pair(results);
  assert_error(try_execute(executable, arguments, 2, results), PJRT_Error_Code_INVALID_ARGUMENT,
               "deleted or donated");
  destroy_pair(arguments);
  destroy_executable(executable);
  destroy_client(client);
}
END_TEST

typedef struct {
  sem_t called;
  PJRT_Error *error;
} notice;

static void notify(PJRT_Error *error, void *state) {
  ((notice *)state)->error = error;
  sem_post(&((notice *)state)->called);
}

// Nobody waits on the stream, so the plugin's own thread has to find the end, or the fault.
START_TEST(tells_of_the_end_of_a_run) {
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = compile(client, step);
  PJRT_Buffer *arguments[] = {make_vector(client, 0, 1, 1), make_vector(client, 0, 1, 0)},
              *results[2];
  PJRT_Event *finished = NULL;
  CALL(LoadedExecutable_Execute, .executable = executable,
       .argument_lists = (PJRT_Buffer *const *[]){arguments}, .num_devices = 1, .num_args = 2,
       .output_lists = (PJRT_Buffer * *[]){results}, .device_complete_events = &finished);
  ck_assert_int_eq(totals().kernels.launches, 0);
  if (_i) simulator()->fail_call(1, XG_SIM_FAIL_DEVICE);
  notice heard = {0};
  sem_init(&heard.called, false, 0);
  CALL(Event_OnReady, .event = finished, .callback = notify, .user_arg = &heard);
  CALL(Event_Destroy, .event = finished);
  sem_wait(&heard.called);
  if (_i) {
    assert_error(heard.error, PJRT_Error_Code_INTERNAL, "LAUNCH_FAILED");
    assert_error(await_and_destroy(CALL(Buffer_ReadyEvent, .buffer = results[0]).event),
                 PJRT_Error_Code_INTERNAL, "LAUNCH_FAILED");
  } else {
    assert_success(heard.error);
    ck_assert_int_gt(totals().kernels.launches, 0);
  }
  destroy_pair(results);
  destroy_pair(arguments);
  destroy_executable(executable);
  CALL(Client_Destroy, .client = client);
}
END_TEST

static xg_status do_nothing(const xg_custom_call_frame *frame, void *state) {
  (void)frame, (void)state;
  return XG_OK;
}

static PJRT_LoadedExecutable *compile_with_temporary(PJRT_Client *client, int mebibytes) {
  return compile(client,
                 xg_arena_printf(&test_arena,
                                 "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
                                 "ENTRY main { x = f32[4] parameter(0) t = u8[%d] custom-call(), "
                                 "custom_call_target=\"nothing\", "
                                 "custom_call_has_side_effect=true ROOT y = add(x, x) }",
                                 mebibytes << 20));
}

static void give_no_reply(const xg_custom_call_frame *frame, xg_pjrt_reply *reply) {
  (void)frame, (void)reply;
}

START_TEST(a_callback_that_gives_no_reply_was_interrupted) {
  XG_ASSERT_OK(xg_pjrt_serve_callbacks("nothing", give_no_reply));
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = compile_with_temporary(client, 1);
  PJRT_Buffer *x = make_vector(client, 0, 1, 1), *doubled = NULL;
  assert_error(try_execute(executable, &x, 1, &doubled), PJRT_Error_Code_CANCELLED, "interrupted");
  destroy_buffer(x);
  destroy_executable(executable);
  destroy_client(client);
}
END_TEST

// Nobody asks for the run's result, so only the uploads can make the host wait for it.
START_TEST(large_uploads_get_only_so_far_ahead_of_the_runs) {
  setenv("XLA_GPU_SIM_MEMORY", "100M", true);
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = compile(client, step);
  PJRT_Buffer *state[] = {make_vector(client, 0, 0, 0), make_vector(client, 0, 1, 1)};
  take_steps(executable, state, 1);
  int64_t size = 5 << 20;
  const char *bytes = XG_NEW_ARRAY(&test_arena, char, size);
  PJRT_Device *device = device_of(client, 0);
  for (int batch = 0; batch < 3; batch++) {
    PJRT_Client_BufferFromHostBuffer_Args made =
        CALL(Client_BufferFromHostBuffer, .client = client, .data = bytes,
             .type = PJRT_Buffer_Type_U8, .dims = &size, .num_dims = 1, .device = device);
    assert_success(await_and_destroy(made.done_with_host_buffer));
    destroy_buffer(made.buffer);
  }
  PJRT_Event *ready = CALL(Buffer_ReadyEvent, .buffer = state[0]).event;
  int64_t calls = totals().calls;
  assert_success(await_and_destroy(ready));
  ck_assert_int_eq(totals().calls, calls);  // It was known to be over.
  destroy_pair(state);
  destroy_executable(executable);
  destroy_client(client);
}
END_TEST

START_TEST(frees_what_is_idle_and_goes_on_when_memory_runs_out) {
  setenv("XLA_GPU_SIM_MEMORY", "100M", true);
  XG_ASSERT_OK(xg_register_custom_call("nothing", do_nothing, NULL));
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executables[] = {compile_with_temporary(client, 60),
                                          compile_with_temporary(client, 70),
                                          compile_with_temporary(client, 200)};
  PJRT_Buffer *x = make_vector(client, 0, 1, 1), *doubled = NULL;
  for (int i = 0; i < 4; i++, x = doubled) {
    assert_error(try_execute(executables[2], &x, 1, &doubled), PJRT_Error_Code_RESOURCE_EXHAUSTED,
                 "memory");
    assert_success(try_execute(executables[i % 2], &x, 1, &doubled));
    destroy_buffer(x);
  }
  int64_t size = 90 << 20;
  destroy_buffer(CALL(Client_CreateUninitializedBuffer, .client = client, .shape_dims = &size,
                      .shape_num_dims = 1, .shape_element_type = PJRT_Buffer_Type_U8,
                      .device = device_of(client, 0))
                     .buffer);
  assert_success(try_execute(executables[0], &x, 1, &doubled));
  assert_vector(doubled, 32, 32);
  destroy_pair((PJRT_Buffer *[]){x, doubled});
  for (int i = 0; i < XG_LENGTH(executables); i++) destroy_executable(executables[i]);
  destroy_client(client);
}
END_TEST

static void deliver_text(const char *text, xg_pjrt_receiver *deliver, void *state,
                         xg_pjrt_reply *reply) {
  deliver(state, text, strlen(text));
  reply->has_succeeded = true;
}

START_TEST(describes_and_runs_what_it_serialized) {
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *compiled = compile(client, donating_step);
  PJRT_Executable *described =
      CALL(LoadedExecutable_GetExecutable, .loaded_executable = compiled).executable;
  destroy_executable(compiled);
  PJRT_Executable_Serialize_Args saved = CALL(Executable_Serialize, .executable = described);
  CALL(Executable_Destroy, .executable = described);
  assert_error(TRY_CALL(Executable_DeserializeAndLoad, .client = client,
                        .serialized_executable = saved.serialized_bytes,
                        .serialized_executable_size = saved.serialized_bytes_size - 1),
               PJRT_Error_Code_INVALID_ARGUMENT, "not an executable");
  PJRT_LoadedExecutable *loaded = CALL(Executable_DeserializeAndLoad, .client = client,
                                       .serialized_executable = saved.serialized_bytes,
                                       .serialized_executable_size = saved.serialized_bytes_size)
                                      .loaded_executable;
  saved.serialized_executable_deleter(saved.serialized_executable);
  described = CALL(LoadedExecutable_GetExecutable, .loaded_executable = loaded).executable;
  PJRT_Executable_GetCompiledMemoryStats_Args memory =
      CALL(Executable_GetCompiledMemoryStats, .executable = described);
  ck_assert(memory.argument_size_in_bytes == 32 && memory.alias_size_in_bytes == 16);
  PJRT_Program program = {.struct_size = PJRT_Program_STRUCT_SIZE};
  xg_pjrt_set_hlo_parser(deliver_text);
  CALL(Executable_OptimizedProgram, .executable = described, .program = &program);
  program.code = XG_NEW_ARRAY(&test_arena, char, program.code_size);
  CALL(Executable_OptimizedProgram, .executable = described, .program = &program);
  ck_assert(memmem(program.code, program.code_size, " fusion(", 8));
  CALL(Executable_Destroy, .executable = described);
  PJRT_Buffer *state[] = {make_vector(client, 0, 1, 1), make_vector(client, 0, 1, 0)};
  take_steps(loaded, state, 1);
  assert_vector(state[0], 2, 1);
  destroy_pair(state);
  destroy_executable(loaded);
  destroy_client(client);
}
END_TEST

static const struct {
  const char *key, *value, *fragment;
} overrides[] = {
    {"xlagpu_fusion", "greedy", NULL},
    {"xla_gpu_enable_triton_gemm", "false", NULL},
    {"xlagpu_fusion", "best", "choose one of"},
    {"fusion", "greedy", "No such compile option: 'fusion'. There are xlagpu_autotune"},
    {"xla_gpu_deterministic_ops", "very", "not a valid bool"},
};

START_TEST(takes_options_from_the_compilation) {
  pjrt_message value = {0}, entry = {0}, options = {0};
  pjrt_write_bytes(&value, 1, overrides[_i].value, strlen(overrides[_i].value));
  pjrt_write_bytes(&entry, 1, overrides[_i].key, strlen(overrides[_i].key));
  pjrt_write_nested(&entry, 2, value);
  pjrt_write_nested(&options, 7, entry);
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = NULL;
  PJRT_Error *error = try_compile(client, step, options, &executable);
  if (overrides[_i].fragment)
    assert_error(error, PJRT_Error_Code_INVALID_ARGUMENT, overrides[_i].fragment);
  else
    assert_success(error);
  destroy_executable(executable);
  destroy_client(client);
}
END_TEST

XG_TEST_SUITE(pjrt_executables, cases) {
  tcase_add_loop_test(cases, settles_into_runs_that_make_nothing, 0, 2);
  tcase_add_test(cases, alternates_between_two_sets_of_addresses);
  tcase_add_loop_test(cases, donates_in_place_unless_the_array_is_in_use, 0, 2);
  tcase_add_loop_test(cases, tells_of_the_end_of_a_run, 0, 2);
  tcase_add_test(cases, a_callback_that_gives_no_reply_was_interrupted);
  tcase_add_test(cases, large_uploads_get_only_so_far_ahead_of_the_runs);
  tcase_add_test(cases, frees_what_is_idle_and_goes_on_when_memory_runs_out);
  tcase_add_test(cases, describes_and_runs_what_it_serialized);
  tcase_add_loop_test(cases, takes_options_from_the_compilation, 0, XG_LENGTH(overrides));
}
