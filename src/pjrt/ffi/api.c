// The functions that a handler may call. An XLA_FFI_Error is a PJRT_Error, whose codes are the
// same.
#include <inttypes.h>

#include "pjrt/client/client.h"
#include "pjrt/ffi/ffi.h"

enum { POOL_ALIGNMENT = 256 };

typedef struct pjrt_scratch {
  struct pjrt_scratch *next;
  xg_buffer *buffer;
} scratch;

typedef struct user_type {
  struct user_type *next;
  int64_t id;
  void (*deleter)(void *object);
} user_type;

static user_type *_Atomic user_types;  // Only ever added to.

static XLA_FFI_Error *to_ffi(PJRT_Error *error) { return (XLA_FFI_Error *)error; }
PJRT_Error *pjrt_from_ffi_error(XLA_FFI_Error *error) { return (PJRT_Error *)error; }

void pjrt_register_ffi_type(int64_t *id, void (*deleter)(void *object)) {
  // XLA counts its own ids from one, and a type may be registered with both.
  static _Atomic int64_t next_id = (int64_t)1 << 40;
  if (*id == 0) *id = next_id++;
  user_type *added = PJRT_NEW(user_type, 1);
  *added = (user_type){user_types, *id, deleter};
  while (!atomic_compare_exchange_weak(&user_types, &added->next, added)) continue;
}

static void delete_state(pjrt_typed_data state) {
  const user_type *type = user_types;
  while (type && type->id != state.type) type = type->next;
  if (state.data && type && type->deleter) type->deleter(state.data);
}

void pjrt_end_invocation(XLA_FFI_InvokeContext *context) {
  for (int stage = XLA_FFI_ExecutionStage_PREPARE; stage < PJRT_STAGE_COUNT; stage++)
    delete_state(context->states[stage]);
  for (scratch *each = context->scratch, *next; each; each = next) {
    next = each->next;
    xg_buffer_destroy(each->buffer, context->frame->stream);
    free(each);
  }
}

static XLA_FFI_Error *create_error(XLA_FFI_Error_Create_Args *args) {
  return to_ffi(pjrt_fail((PJRT_Error_Code)args->errc, "%s", args->message ? args->message : ""));
}

// The struct of FFI 0.3 ends before the code.
static void describe_error(XLA_FFI_Error_GetDetails_Args *args) {
  const PJRT_Error *error = pjrt_from_ffi_error(args->error);
  error->vtable->message(error, &args->message, &(size_t){0});
  if (args->struct_size >= XLA_FFI_Error_GetDetails_Args_STRUCT_SIZE)
    args->errc = (XLA_FFI_Error_Code)pjrt_error_code(error);
}

static void destroy_error(XLA_FFI_Error_Destroy_Args *args) {
  pjrt_error_free(pjrt_from_ffi_error(args->error));
}

static XLA_FFI_Error *register_handler(XLA_FFI_Handler_Register_Args *args) {
  const XLA_FFI_Handler_Bundle *bundle = &args->bundle;
  XLA_FFI_Handler *stages[] = {bundle->instantiate, bundle->prepare, bundle->initialize,
                               bundle->execute};
  return to_ffi(pjrt_register_ffi_handler(args->name.ptr, args->name.len, stages));
}

static XLA_FFI_Error *register_type(XLA_FFI_Type_Register_Args *args) {
  pjrt_register_ffi_type(&args->type_id->type_id,
                         args->type_info ? args->type_info->deleter : NULL);
  return NULL;
}

static XLA_FFI_Error *get_stream(XLA_FFI_Stream_Get_Args *args) {
  args->stream = args->ctx->frame->stream;
  return NULL;
}

static XLA_FFI_Error *get_user_data(XLA_FFI_InvokeContext_Get_Args *args) {
  args->data = pjrt_find_user_data(args->type_id->type_id);
  if (args->data) return NULL;
  return to_ffi(pjrt_fail(PJRT_Error_Code_NOT_FOUND, "the run has no user data of type %" PRId64,
                          args->type_id->type_id));
}

static XLA_FFI_Error *set_state(XLA_FFI_State_Set_Args *args) {
  if ((unsigned)args->stage >= PJRT_STAGE_COUNT || args->ctx->states[args->stage].data)
    return to_ffi(pjrt_invalid("the state of stage %d cannot be set, or was", (int)args->stage));
  args->ctx->states[args->stage] = (pjrt_typed_data){args->type_id->type_id, args->state};
  return NULL;
}

static XLA_FFI_Error *get_state(XLA_FFI_State_Get_Args *args) {
  pjrt_typed_data state = (unsigned)args->stage < PJRT_STAGE_COUNT ? args->ctx->states[args->stage]
                                                                   : (pjrt_typed_data){0};
  args->state = state.data;
  if (state.data && state.type == args->type_id->type_id) return NULL;
  return to_ffi(pjrt_fail(PJRT_Error_Code_NOT_FOUND, "stage %d has set no state of that type",
                          (int)args->stage));
}

static XLA_FFI_Error *allocate_scratch(XLA_FFI_DeviceMemory_Allocate_Args *args) {
  if (args->alignment > POOL_ALIGNMENT)
    return to_ffi(pjrt_invalid("scratch memory is aligned to %d bytes", POOL_ALIGNMENT));
  const xg_custom_call_frame *frame = args->ctx->frame;
  xg_array_type type = {XG_ELEMENT_U8, 1, &(int64_t){(int64_t)args->size}};
  xg_buffer *buffer = NULL;
  xg_status status = xg_buffer_create(frame->device, type, NULL, frame->stream, &buffer);
  if (status) return to_ffi(pjrt_from_status(status));
  scratch *added = PJRT_NEW(scratch, 1);
  *added = (scratch){args->ctx->scratch, buffer};
  args->ctx->scratch = added;
  args->data = xg_buffer_address(buffer);
  return NULL;
}

static XLA_FFI_Error *free_scratch(XLA_FFI_DeviceMemory_Free_Args *args) {
  scratch **link = &args->ctx->scratch;
  while (*link && xg_buffer_address((*link)->buffer) != args->data) link = &(*link)->next;
  scratch *found = *link;
  if (!found) return to_ffi(pjrt_invalid("%p is not scratch memory of this call", args->data));
  *link = found->next;
  xg_buffer_destroy(found->buffer, args->ctx->frame->stream);
  free(found);
  return NULL;
}

static XLA_FFI_Error *find_device(const XLA_FFI_InvokeContext *context,
                                  const PJRT_Device **out_device) {
  *out_device = pjrt_device_of(context->frame->device);
  return *out_device ? NULL : to_ffi(pjrt_invalid("the run was not started through PJRT"));
}

static XLA_FFI_Error *get_run_id(XLA_FFI_RunId_Get_Args *args) {
  const PJRT_Device *device = NULL;
  XLA_FFI_Error *error = find_device(args->ctx, &device);
  if (device) args->run_id = device->run_id;
  return error;
}

static XLA_FFI_Error *get_ordinal(XLA_FFI_DeviceOrdinal_Get_Args *args) {
  const PJRT_Device *device = NULL;
  XLA_FFI_Error *error = find_device(args->ctx, &device);
  if (device) args->device_ordinal = device->description.facts.ordinal;
  return error;
}

static XLA_FFI_Error *find_extension(XLA_FFI_InvokeContext_FindExtension_Args *args) {
  args->extension = NULL;
  return NULL;
}

#define REFUSAL(function, name)                                                        \
  static XLA_FFI_Error *function(XLA_FFI_##name##_Args *args) {                        \
    (void)args;                                                                        \
    return to_ffi(pjrt_unimplemented("XLA_FFI_" #name " is for handlers on the CPU")); \
  }
REFUSAL(schedule, ThreadPool_Schedule)
REFUSAL(count_threads, ThreadPool_NumThreads)
REFUSAL(create_future, Future_Create)
REFUSAL(complete_future, Future_SetAvailable)
REFUSAL(fail_future, Future_SetError)

const XLA_FFI_Api *pjrt_ffi_api(void) {
  static const XLA_FFI_Api api = {.struct_size = XLA_FFI_Api_STRUCT_SIZE,
                                  .api_version = {.struct_size = XLA_FFI_Api_Version_STRUCT_SIZE,
                                                  .major_version = XLA_FFI_API_MAJOR,
                                                  .minor_version = XLA_FFI_API_MINOR},
                                  .XLA_FFI_Error_Create = create_error,
                                  .XLA_FFI_Error_GetDetails = describe_error,
                                  .XLA_FFI_Error_Destroy = destroy_error,
                                  .XLA_FFI_Handler_Register = register_handler,
                                  .XLA_FFI_Stream_Get = get_stream,
                                  .XLA_FFI_Type_Register = register_type,
                                  .XLA_FFI_InvokeContext_Get = get_user_data,
                                  .XLA_FFI_State_Set = set_state,
                                  .XLA_FFI_State_Get = get_state,
                                  .XLA_FFI_DeviceMemory_Allocate = allocate_scratch,
                                  .XLA_FFI_DeviceMemory_Free = free_scratch,
                                  .XLA_FFI_ThreadPool_Schedule = schedule,
                                  .XLA_FFI_ThreadPool_NumThreads = count_threads,
                                  .XLA_FFI_Future_Create = create_future,
                                  .XLA_FFI_Future_SetAvailable = complete_future,
                                  .XLA_FFI_Future_SetError = fail_future,
                                  .XLA_FFI_RunId_Get = get_run_id,
                                  .XLA_FFI_DeviceOrdinal_Get = get_ordinal,
                                  .XLA_FFI_InvokeContext_FindExtension = find_extension};
  return &api;
}
