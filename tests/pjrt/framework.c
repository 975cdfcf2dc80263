#include "pjrt/framework.h"

#include "streams/executor.h"

static const char *message_of(const PJRT_Error *error) {
  PJRT_Error_Message_Args args = ARGS(Error_Message, .error = error);
  GetPjrtApi()->PJRT_Error_Message(&args);
  return args.message;
}

void assert_success(PJRT_Error *error) {
  if (error) ck_abort_msg("%.3000s", message_of(error));
}

void assert_error(PJRT_Error *error, PJRT_Error_Code code, const char *fragment) {
  ck_assert_msg(error, "no error, where one should say '%s'", fragment);
  ck_assert_msg(strstr(message_of(error), fragment), "'%.3000s' lacks '%s'", message_of(error),
                fragment);
  ck_assert_int_eq(CALL(Error_GetCode, .error = error).code, code);
  TRY_CALL(Error_Destroy, .error = error);
}

const xg_sim_control_table *simulator(void) {
  const xg_sim_control_table *control = NULL;
  XG_ASSERT_OK(xg_platform_simulator(&control));
  return control;
}

xg_sim_totals totals(void) {
  xg_sim_totals counted;
  simulator()->get_counters(&counted);
  return counted;
}

void choose_simulator(void) {
  setenv("XLA_GPU_BACKEND", "sim", true);
  setenv("XLA_GPU_OPTIONS", "ptx_only cache=off", true);
}

PJRT_Client *create_client(void) {
  choose_simulator();
  return CALL(Client_Create).client;
}

void destroy_client(PJRT_Client *client) {
  CALL(Client_Destroy, .client = client);
  xg_sim_totals left = totals();
  ck_assert_int_eq(left.context_references, 0);
  ck_assert_int_eq(left.abandoned, 0);
}

PJRT_Device *device_of(PJRT_Client *client, int id) {
  return CALL(Client_LookupDevice, .client = client, .id = id).device;
}

PJRT_Extension_Base *find_extension(PJRT_Extension_Type type) {
  PJRT_Extension_Base *extension = GetPjrtApi()->extension_start;
  while (extension && extension->type != type) extension = extension->next;
  ck_assert_ptr_nonnull(extension);
  return extension;
}

PJRT_Error *await_and_destroy(PJRT_Event *event) {
  PJRT_Error *error = TRY_CALL(Event_Await, .event = event);
  CALL(Event_Destroy, .event = event);
  return error;
}

PJRT_Buffer *make_vector(PJRT_Client *client, int device, float first, float step) {
  float values[] = {first, first + step, first + 2 * step, first + 3 * step};
  int64_t size = XG_LENGTH(values);
  PJRT_Client_BufferFromHostBuffer_Args made = CALL(
      Client_BufferFromHostBuffer, .client = client, .data = values, .type = PJRT_Buffer_Type_F32,
      .dims = &size, .num_dims = 1, .device = device_of(client, device));
  assert_success(await_and_destroy(made.done_with_host_buffer));
  return made.buffer;
}

void read_buffer(PJRT_Buffer *buffer, void *out_data, size_t size) {
  assert_success(await_and_destroy(
      CALL(Buffer_ToHostBuffer, .src = buffer, .dst = out_data, .dst_size = size).event));
}

void assert_vector(PJRT_Buffer *buffer, float first, float step) {
  float values[4] = {0};
  read_buffer(buffer, values, sizeof values);
  for (int i = 0; i < XG_LENGTH(values); i++)
    ck_assert_float_eq(values[i], first + (float)i * step);
}

void *address_of(PJRT_Buffer *buffer) {
  return (void *)CALL(Buffer_UnsafePointer, .buffer = buffer).buffer_pointer;
}

void destroy_buffer(PJRT_Buffer *buffer) { CALL(Buffer_Destroy, .buffer = buffer); }

PJRT_Error *try_compile(PJRT_Client *client, const char *text, pjrt_message options,
                        PJRT_LoadedExecutable **out_executable) {
  PJRT_Program program = {
      .struct_size = PJRT_Program_STRUCT_SIZE, .code = (char *)text, .code_size = strlen(text)};
  PJRT_SET_STRING(program.format, "hlo_text");
  PJRT_Client_Compile_Args args =
      ARGS(Client_Compile, .client = client, .program = &program, .compile_options = options.data,
           .compile_options_size = options.size);
  PJRT_Error *error = GetPjrtApi()->PJRT_Client_Compile(&args);
  free(options.data);
  *out_executable = args.executable;
  return error;
}

PJRT_LoadedExecutable *compile(PJRT_Client *client, const char *text) {
  PJRT_LoadedExecutable *executable = NULL;
  assert_success(try_compile(client, text, (pjrt_message){0}, &executable));
  return executable;
}

void destroy_executable(PJRT_LoadedExecutable *executable) {
  CALL(LoadedExecutable_Destroy, .executable = executable);
}

PJRT_Error *try_execute(PJRT_LoadedExecutable *executable, PJRT_Buffer *const *arguments, int count,
                        PJRT_Buffer **out_results) {
  PJRT_ExecuteOptions options = {.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE};
  return TRY_CALL(LoadedExecutable_Execute, .executable = executable, .options = &options,
                  .argument_lists = &arguments, .num_devices = 1, .num_args = (size_t)count,
                  .output_lists = &out_results);
}
