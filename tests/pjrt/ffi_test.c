#include "pjrt/ffi/attributes.h"
#include "pjrt/framework.h"
#include "xla/pjrt/c/pjrt_c_api_ffi_extension.h"

// Each dictionary's first attribute, by name, has these bytes.
#define BYTES(type, ...) \
  sizeof((type[]){__VA_ARGS__}), (const type[]) { __VA_ARGS__ }
static const struct {
  const char *text;
  XLA_FFI_AttrType kind;
  XLA_FFI_DataType type;
  size_t size;
  const void *bytes;
} attributes[] = {
    {"{z = 1 : i8, a = -2 : i32}", XLA_FFI_AttrType_SCALAR, XLA_FFI_DataType_S32,
     BYTES(int32_t, -2)},
    {"{a = 18446744073709551615 : ui64}", XLA_FFI_AttrType_SCALAR, XLA_FFI_DataType_U64,
     BYTES(uint64_t, UINT64_MAX)},
    {"{a = 7}", XLA_FFI_AttrType_SCALAR, XLA_FFI_DataType_S64, BYTES(int64_t, 7)},
    {"{a = 1.0e-05 : f32}", XLA_FFI_AttrType_SCALAR, XLA_FFI_DataType_F32, BYTES(float, 1e-5F)},
    {"{a = 0xFF800000 : f32}", XLA_FFI_AttrType_SCALAR, XLA_FFI_DataType_F32,
     BYTES(uint32_t, 0xff800000)},
    {"{\"a b\" = true}", XLA_FFI_AttrType_SCALAR, XLA_FFI_DataType_PRED, BYTES(bool, true)},
    {"{a = \"x\\00\\\"\\\\\\n\"}", XLA_FFI_AttrType_STRING, 0,
     BYTES(char, 'x', 0, '"', '\\', '\n')},
    {"{a = array<i64: 1, -2>}", XLA_FFI_AttrType_ARRAY, XLA_FFI_DataType_S64,
     BYTES(int64_t, 1, -2)},
    {"{a = array<f64>}", XLA_FFI_AttrType_ARRAY, XLA_FFI_DataType_F64, 0, ""},
    {"{a = dense<[[1, 2], [3, 4]]> : tensor<2x2xui8>}", XLA_FFI_AttrType_ARRAY, XLA_FFI_DataType_U8,
     BYTES(uint8_t, 1, 2, 3, 4)},
    {"{a = dense<2.5> : tensor<3xf64>}", XLA_FFI_AttrType_ARRAY, XLA_FFI_DataType_F64,
     BYTES(double, 2.5, 2.5, 2.5)},
    {"{a = dense<\"0x01000200\"> : tensor<2xi16>}", XLA_FFI_AttrType_ARRAY, XLA_FFI_DataType_S16,
     BYTES(int16_t, 1, 2)},
};

START_TEST(parses_attributes) {
  pjrt_attributes parsed;
  assert_success(pjrt_attributes_parse(attributes[_i].text, &parsed));
  const void *first = parsed.dictionary.attrs[0], *bytes = NULL;
  ck_assert_int_eq(parsed.dictionary.types[0], attributes[_i].kind);
  if (attributes[_i].kind == XLA_FFI_AttrType_STRING) {
    ck_assert_int_eq(((const XLA_FFI_ByteSpan *)first)->len, attributes[_i].size);
    bytes = ((const XLA_FFI_ByteSpan *)first)->ptr;
  } else {
    ck_assert_int_eq(*(const XLA_FFI_DataType *)first, attributes[_i].type);
    bytes = attributes[_i].kind == XLA_FFI_AttrType_ARRAY ? ((const XLA_FFI_Array *)first)->data
                                                          : ((const XLA_FFI_Scalar *)first)->value;
  }
  ck_assert_mem_eq(bytes, attributes[_i].bytes, attributes[_i].size);
  pjrt_attributes_release(&parsed);
  // No beginning of it is a dictionary.
  for (int length = 1; attributes[_i].text[length]; length++) {
    const char *start = xg_arena_printf(&test_arena, "%.*s", length, attributes[_i].text);
    assert_error(pjrt_attributes_parse(start, &parsed), PJRT_Error_Code_INVALID_ARGUMENT,
                 "dictionary");
    pjrt_attributes_release(&parsed);
  }
}
END_TEST

static int64_t counter_type;

// Checks what it can reach, counts its calls in the user's data, and fails if its attribute says
// so.
static XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame) {
  const XLA_FFI_Api *api = frame->api;
  const XLA_FFI_Buffer *operand = frame->args.args[0], *result = frame->rets.rets[0];
  ck_assert(frame->stage == XLA_FFI_ExecutionStage_EXECUTE && frame->args.size == 1);
  ck_assert(operand->dtype == XLA_FFI_DataType_F32 && operand->rank == 1 && operand->dims[0] == 4);
  ck_assert(result->data == operand->data);
  XLA_FFI_Stream_Get_Args stream = {.ctx = frame->ctx};
  XLA_FFI_DeviceOrdinal_Get_Args device = {.ctx = frame->ctx, .device_ordinal = -1};
  XLA_FFI_DeviceMemory_Allocate_Args scratch = {.ctx = frame->ctx, .size = 100, .alignment = 16};
  XLA_FFI_InvokeContext_Get_Args counter = {.ctx = frame->ctx,
                                            .type_id = &(XLA_FFI_TypeId){counter_type}};
  ck_assert(!api->XLA_FFI_Stream_Get(&stream) && stream.stream);
  ck_assert(!api->XLA_FFI_DeviceOrdinal_Get(&device) && device.device_ordinal == 0);
  ck_assert(!api->XLA_FFI_DeviceMemory_Allocate(&scratch) && scratch.data);
  ck_assert(!api->XLA_FFI_InvokeContext_Get(&counter));
  ++*(int *)counter.data;
  const XLA_FFI_Attrs *inner = frame->attrs.attrs[0];
  if (!*(bool *)((XLA_FFI_Scalar *)inner->attrs[0])->value) return NULL;
  return api->XLA_FFI_Error_Create(&(XLA_FFI_Error_Create_Args){
      .message = "as told", .errc = XLA_FFI_Error_Code_INVALID_ARGUMENT});
}

START_TEST(runs_a_handler_on_the_stream) {
  const PJRT_FFI *ffi = (PJRT_FFI *)find_extension(PJRT_Extension_Type_FFI);
  PJRT_FFI_Type_Register_Args type = {0};
  assert_success(ffi->type_register(&type));
  counter_type = type.type_id;
  assert_success(ffi->register_handler(&(PJRT_FFI_Register_Handler_Args){
      .target_name = "mine!", .target_name_size = 4, .handler = (void *)handle}));
  PJRT_Client *client = create_client();
  PJRT_LoadedExecutable *executable = compile(
      client,
      xg_arena_printf(
          &test_arena,
          "x = f32[4] parameter(0) y = f32[4] custom-call(negate(x)), custom_call_target=\"mine\", "
          "output_to_operand_aliasing={{}: (0, {})}, backend_config={inner = {fails = %s}}",
          _i ? "true" : "false"));
  int calls = 0;
  PJRT_ExecuteOptions options = {.context = CALL(ExecuteContext_Create).context};
  assert_success(ffi->user_data_add(&(PJRT_FFI_UserData_Add_Args){
      .context = options.context, .user_data = {counter_type, &calls}}));
  PJRT_Buffer *x = make_vector(client, 0, 1, 1), *y = NULL;
  PJRT_Error *error =
      TRY_CALL(LoadedExecutable_Execute, .executable = executable, .options = &options,
               .argument_lists = (PJRT_Buffer *const *[]){&x}, .num_devices = 1, .num_args = 1,
               .output_lists = (PJRT_Buffer * *[]){&y});
  if (_i) {
    assert_error(error, PJRT_Error_Code_INVALID_ARGUMENT, "as told");
  } else {
    assert_success(error);
    assert_vector(y, -1, -1);
  }
  ck_assert_int_eq(calls, 1);
  CALL(ExecuteContext_Destroy, .context = options.context);
  destroy_buffer(x);
  destroy_buffer(y);
  destroy_executable(executable);
  destroy_client(client);
}
END_TEST

XG_TEST_SUITE(pjrt_ffi, cases) {
  tcase_add_loop_test(cases, parses_attributes, 0, XG_LENGTH(attributes));
  tcase_add_loop_test(cases, runs_a_handler_on_the_stream, 0, 2);
}
