#include "streams/fixture.h"

#include <string.h>

#include "streams/custom_call.h"

enum { ADD, LESS };

#define KERNEL_WITH(name, more_parameters, prologue, body)                 \
  ".visible .entry " name "(.param .align 8 .b8 table[24]" more_parameters \
  ") {\n"                                                                  \
  "  .reg .pred %p;\n  .reg .u32 %i, %x, %y;\n"                            \
  "  .reg .u64 %a, %b, %c;\n" prologue                                     \
  "  ld.param.u64 %a, [table];\n  ld.param.u64 %b, [table+8];\n"           \
  "  ld.param.u64 %c, [table+16];\n  mov.u32 %i, %tid.x;\n"                \
  "  mad.wide.u32 %a, %i, 4, %a;\n  mad.wide.u32 %b, %i, 4, %b;\n"         \
  "  mad.wide.u32 %c, %i, 4, %c;\n"                                        \
  "  ld.global.u32 %x, [%a];\n  ld.global.u32 %y, [%b];\n" body "  ret;\n}\n"
#define KERNEL(name, body) KERNEL_WITH(name, "", "", body)
#define ADD_BODY "  add.s32 %x, %x, %y;\n  st.global.u32 [%c], %x;\n"
#define LESS_BODY "  setp.lt.s32 %p, %x, %y;\n  selp.u32 %x, 1, 0, %p;\n  st.global.u8 [%c], %x;\n"

// clang-format off
static const char ptx[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    KERNEL("add_vectors", ADD_BODY)
    KERNEL("is_less", LESS_BODY);
// clang-format on

xg_step make_step(xg_step_kind kind, const xg_slice *buffers, int count) {
  return (xg_step){
      .kind = kind,
      .name = "step",
      .source = "",
      .buffers = count ? XG_COPY_ARRAY(&test_arena, buffers, count) : NULL,
      .buffer_count = count,
      .cost = {.seconds = 1e-6, .bytes = 48, .utilization = 1},
  };
}

xg_step with_sequences(xg_step step, const xg_sequence *sequences, int count) {
  step.sequences = XG_COPY_ARRAY(&test_arena, sequences, count);
  step.sequence_count = count;
  return step;
}

xg_sequence make_sequence(const xg_step *steps, int count) {
  xg_sequence sequence = {XG_COPY_ARRAY(&test_arena, steps, count), count, 1, 0};
  for (int i = 0; i < count; i++) {
    sequence.stream_count = (int)xg_max(sequence.stream_count, steps[i].stream + 1);
    if (steps[i].kind == XG_STEP_RECORD)
      sequence.event_count = (int)xg_max(sequence.event_count, steps[i].event + 1);
  }
  return sequence;
}

xg_step add(xg_slice left, xg_slice right, xg_slice sum) {
  xg_step step = STEP(XG_STEP_KERNEL, left, right, sum);
  step.kernel = ADD;
  return step;
}

xg_step less(xg_slice left, xg_slice right, xg_slice predicate) {
  xg_step step = STEP(XG_STEP_KERNEL, left, right, resized(predicate, 1));
  step.kernel = LESS;
  return step;
}

xg_step copy(xg_slice source, xg_slice destination) {
  return STEP(XG_STEP_COPY, source, destination);
}

xg_step on(int stream, xg_step step) {
  step.stream = stream;
  return step;
}

xg_step record(int stream, int event) {
  return (xg_step){.kind = XG_STEP_RECORD, .stream = stream, .event = event};
}

xg_step await(int stream, int event) {
  return (xg_step){.kind = XG_STEP_WAIT, .stream = stream, .event = event};
}

xg_step repeat(int64_t trips, xg_sequence body) {
  xg_step step = with_sequences(make_step(XG_STEP_REPEAT, NULL, 0), &body, 1);
  step.trip_count = trips;
  return step;
}

xg_step loop_while(xg_slice predicate, xg_sequence condition, xg_sequence body) {
  return with_sequences(STEP(XG_STEP_WHILE, resized(predicate, 1)),
                        LIST(xg_sequence, condition, body));
}

static const xg_shape *array_of(xg_type type, int64_t length) {
  return xg_array_shape(&test_arena, type, (xg_list){1, &length});
}

xg_step custom_call(const char *target, xg_slice operand, xg_slice output) {
  const xg_shape *shapes[] = {array_of(XG_S32, VECTOR_LENGTH), array_of(XG_S32, VECTOR_LENGTH)};
  xg_step step = STEP(XG_STEP_CUSTOM_CALL, operand, output);
  step.custom_call =
      (xg_plan_custom_call){target, "config", 1, XG_COPY_ARRAY(&test_arena, shapes, 2)};
  return step;
}

void set_signature(xg_plan *plan, const int64_t *argument_bytes, int count, int64_t result_bytes) {
  plan->arguments = XG_NEW_ARRAY(&test_arena, xg_plan_array, count);
  plan->argument_count = count;
  for (int i = 0; i < count; i++)
    plan->arguments[i] = (xg_plan_array){"input", array_of(XG_U8, argument_bytes[i]), -1};
  plan->results = XG_NEW(&test_arena, xg_plan_array);
  plan->results[0] = (xg_plan_array){"output", array_of(XG_U8, result_bytes), -1};
  plan->result_count = 1;
}

xg_plan *make_plan(xg_sequence main) {
  static const xg_plan_module modules[] = {{.ptx = ptx}};
  static xg_plan_parameter table = {.kind = XG_PARAMETER_BUFFER_TABLE};
  static const xg_plan_kernel kernels[] = {
      [ADD] = {"add_vectors", 0, 1, VECTOR_LENGTH, 0, &table, 1, {0}},
      [LESS] = {"is_less", 0, 1, 1, 0, &table, 1, {0}}};
  enum { CONSTANT_COUNT = 8 * VECTOR_LENGTH };
  int32_t *constants = XG_NEW_ARRAY(&test_arena, int32_t, CONSTANT_COUNT);
  for (int i = 0; i < CONSTANT_COUNT; i++) constants[i] = i / VECTOR_LENGTH - 1;
  xg_plan *plan = XG_NEW(&test_arena, xg_plan);
  *plan = (xg_plan){
      .name = "by_hand",
      .architecture = 90,
      .modules = XG_COPY_ARRAY(&test_arena, modules, 1),
      .module_count = 1,
      .kernels = XG_COPY_ARRAY(&test_arena, kernels, XG_LENGTH(kernels)),
      .kernel_count = XG_LENGTH(kernels),
      .constants = constants,
      .constant_bytes = CONSTANT_COUNT * sizeof *constants,
      .temporary_bytes = (int64_t)16 * XG_BUFFER_ALIGNMENT,
      .counter_bytes = VECTOR_BYTES,
      .main = main,
  };
  set_signature(plan, LIST(int64_t, VECTOR_BYTES, VECTOR_BYTES), VECTOR_BYTES);
  plan->arguments[0].shape = plan->arguments[1].shape = plan->results[0].shape =
      array_of(XG_S32, VECTOR_LENGTH);
  return plan;
}

// Library calls on zeros, whose results nothing reads.
static xg_step idle_product(xg_activation activation, xg_slice output) {
  xg_plan_matrix matrix = {XG_F32, false, 2, 0};
  xg_step step = STEP(XG_STEP_GEMM, constant(0), constant(0), {0}, {0}, output);
  step.gemm = (xg_plan_gemm){2, 2, 2, 1, matrix, matrix, matrix, 1, 0, activation, false};
  return step;
}

static xg_step idle_solve(xg_slice in_place) {
  xg_step step = STEP(XG_STEP_SOLVE, constant(0), in_place);
  step.solve = (xg_plan_solve){XG_F32, 1, 2, 2, {true, true, true, XG_TRANSPOSE}};
  return step;
}

static xg_step idle_transform(xg_slice output) {
  xg_step step = STEP(XG_STEP_FFT, constant(0), output);
  step.fft = (xg_plan_fft){XG_IFFT, false, 1, {2}, 1};
  return step;
}

xg_plan *make_plan_of_everything(void) {
  xg_slice sum = result(0), count = temporary(0), flag = resized(temporary(1), 1);
  xg_step add_y = add(sum, argument(1), sum);
  xg_sequence libraries = SEQUENCE(
      record(0, 0), await(1, 0), on(1, idle_product(XG_ACTIVATION_RELU, temporary(2))),
      on(1, idle_transform(temporary(3))), record(1, 1),
      idle_product(XG_ACTIVATION_NONE, temporary(4)), idle_solve(temporary(4)), await(0, 1));
  xg_sequence body = SEQUENCE(CONDITIONAL(resized(count, 4), SEQUENCE(add_y), libraries),
                              repeat(3, SEQUENCE(add_y)), add(count, constant(1), count));
  xg_step loop = loop_while(flag, SEQUENCE(less(count, constant(2), flag)), body);
  return make_plan(SEQUENCE(custom_call("copy", argument(0), sum), copy(constant(0), count),
                            repeat(1, SEQUENCE(loop))));
}

static xg_step idle_factorization(xg_lapack_routine routine, int first_slot) {
  bool is_on_device = xg_lapack_routines[routine].is_on_device;
  xg_step step = STEP(is_on_device ? XG_STEP_CUSOLVER : XG_STEP_LAPACK, temporary(first_slot),
                      temporary(first_slot + 1), {0}, {0}, {0}, temporary(first_slot + 2));
  *(is_on_device ? &step.cusolver : &step.lapack) =
      (xg_factorization){routine, .batch = 1, .rows = 2, .columns = 2};
  return step;
}

xg_plan *make_plan_of_factorizations(void) {
  xg_plan *plan = make_plan(SEQUENCE(copy(argument(0), result(0)), copy(constant(0), temporary(0)),
                                     copy(constant(0), temporary(3)), record(0, 0), await(1, 0),
                                     on(1, idle_factorization(XG_LAPACK_QR, 0)), record(1, 1),
                                     idle_factorization(XG_LAPACK_EIGH, 3),
                                     idle_factorization(XG_LAPACK_SCHUR, 3), await(0, 1),
                                     repeat(7, SEQUENCE(add(result(0), argument(1), result(0))))));
  plan->temporary_bytes = (int64_t)6 * XG_BUFFER_ALIGNMENT;
  return plan;
}

xg_plan_tensor_map map_of_vector(xg_tensor_map_mode mode, int buffer) {
  return (xg_plan_tensor_map){.mode = mode,
                              .buffer = buffer,
                              .type = XG_S32,
                              .rank = 3,
                              .dimensions = {VECTOR_LENGTH, 1, 1},
                              .byte_strides = {0, VECTOR_BYTES, VECTOR_BYTES},
                              .element_strides = {1, 1, 1},
                              .box = {VECTOR_LENGTH, 1, 1},
                              .l2_promotion_bytes = 128};
}

xg_plan *make_plan_for_hopper(void) {
  // clang-format off
  static const char hopper_ptx[] =
      ".version 8.0\n.target sm_90a\n.address_size 64\n"
      KERNEL_WITH("add_vectors", ", .param .align 64 .b8 tiled[128], .param .align 64 .b8 im2col[128]",
                  "  griddepcontrol.wait;\n", ADD_BODY)
      KERNEL("is_less", LESS_BODY);
  // clang-format on
  const xg_plan_parameter parameters[] = {
      {.kind = XG_PARAMETER_BUFFER_TABLE},
      {XG_PARAMETER_TENSOR_MAP, map_of_vector(XG_TENSOR_MAP_TILED, 0)},
      {XG_PARAMETER_TENSOR_MAP, map_of_vector(XG_TENSOR_MAP_IM2COL, 1)}};
  xg_plan *plan = make_plan_of_everything();
  plan->architecture_specific = true;
  plan->modules[0].ptx = hopper_ptx;
  plan->kernels[ADD].parameters = XG_COPY_ARRAY(&test_arena, parameters, XG_LENGTH(parameters));
  plan->kernels[ADD].parameter_count = XG_LENGTH(parameters);
  plan->kernels[ADD].attributes = (xg_launch_attributes){.cluster_blocks = 1, .dependent = true};
  plan->kernels[LESS].attributes.cooperative = true;
  plan->portable = make_plan_of_everything();
  return plan;
}

static xg_status copy_operand(const xg_host_call *call, void *user_data) {
  ck_assert_str_eq(call->call->backend_config, "config");
  ck_assert_ptr_nonnull(call->stream);
  return xg_transfer_on_device(*(xg_executor **)user_data, call->buffers[1], call->buffers[0],
                               xg_shape_bytes(call->call->shapes[0]), call->stream);
}

void register_copying_call(void) {
  xg_host_function_register("copy", copy_operand, (void *)&executor);
}

const xg_sim_control_table *simulator;
xg_executor *executor;
static setting current;

const setting settings[SETTING_COUNT] = {
    [DEFAULT_SETTING] = {.driver_version = 13000},
    {.driver_version = 12040},
    [NO_GRAPHS] = {.driver_version = 12040, .no_graphs = true},
    [NO_CONDITIONALS] = {.driver_version = 13000, .refuses_conditionals = true},
};

void open_device(int setting_index) { open_device_as(setting_index, 90); }

void open_device_as(int setting_index, int architecture) {
  current = settings[setting_index];
  XG_ASSERT_OK(xg_platform_simulator(&simulator));
  simulator->reset();
  xg_sim_settings wanted = {
      .compute_capability = architecture,
      .driver_version = current.driver_version,
      .seed = (uint64_t)setting_index,
      .refuses_conditionals = current.refuses_conditionals,
      .quiet = true,
  };
  ck_assert(simulator->set_settings(&wanted));
  XG_ASSERT_OK(xg_executor_open(XG_PLATFORM_SIMULATOR, 0, &executor));
  register_copying_call();
}

const xg_driver *plain;

xg_driver *intercept_driver(void) {
  plain = executor->driver;
  xg_driver *copied = XG_COPY_ARRAY(&test_arena, plain, 1);
  executor->driver = copied;
  return copied;
}

xg_sim_totals device_totals(void) {
  xg_sim_totals totals;
  simulator->get_counters(&totals);
  return totals;
}

void assert_no_leaks(void) {
  xg_sim_totals totals = device_totals();
  const char *failed = simulator->failed_call();
  ck_assert_msg(totals.live_allocations + totals.live_pinned_allocations + totals.live_handles +
                        totals.context_references + totals.abandoned ==
                    0,
                "a leak (failed call: %s)", failed ? failed : "none");
}

void close_device(void) {
  xg_executor_close(executor);
  executor = NULL;
  assert_no_leaks();
}

xg_program *load_plan(const xg_plan *plan) {
  xg_program *program = NULL;
  XG_ASSERT_OK(xg_program_load(executor, plan,
                               &(xg_program_options){.no_graphs = current.no_graphs}, &program));
  return program;
}

xg_device_address upload(const void *data, int64_t bytes) {
  xg_device_address address = 0;
  XG_ASSERT_OK(xg_executor_allocate(executor, bytes, NULL, &address));
  if (data) XG_ASSERT_OK(xg_transfer_to_device(executor, address, data, bytes, NULL));
  return address;
}

void release(xg_device_address address) { XG_ASSERT_OK(xg_executor_free(executor, address, NULL)); }

vectors make_vectors(int seed) {
  vectors made = {.x = {seed, 2, -3, 4}, .y = {10, -20, 30 + seed, 41}};
  made.arguments[0] = upload(made.x, VECTOR_BYTES);
  made.arguments[1] = upload(made.y, VECTOR_BYTES);
  made.result = upload(NULL, VECTOR_BYTES);
  XG_ASSERT_OK(xg_executor_synchronize(executor, NULL));
  return made;
}

void release_vectors(const vectors *buffers) {
  release(buffers->arguments[0]);
  release(buffers->arguments[1]);
  release(buffers->result);
}

xg_run_request request_for(const vectors *buffers, xg_cuda_stream stream) {
  return (xg_run_request){buffers->arguments, &buffers->result, stream};
}

void assert_result(const vectors *buffers, int multiple, xg_cuda_stream stream) {
  int32_t values[VECTOR_LENGTH];
  XG_ASSERT_OK(xg_transfer_to_host(executor, values, buffers->result, VECTOR_BYTES, stream));
  for (int i = 0; i < VECTOR_LENGTH; i++)
    ck_assert_int_eq(values[i], buffers->x[i] + multiple * buffers->y[i]);
}

xg_run_counts run_and_check(xg_program *program, const vectors *buffers, int multiple) {
  xg_run_request request = request_for(buffers, NULL);
  xg_run_counts counts;
  char garbage[VECTOR_BYTES];
  memset(garbage, 0xee, sizeof garbage);
  XG_ASSERT_OK(xg_transfer_to_device(executor, buffers->result, garbage, VECTOR_BYTES, NULL));
  XG_ASSERT_OK(xg_program_run(program, &request, &counts));
  assert_result(buffers, multiple, NULL);
  return counts;
}
