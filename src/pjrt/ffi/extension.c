// How handlers, their types and their data arrive: by PJRT's extension, or from the Python package,
// since the extension has no room for a handler's other stages.
#include "pjrt/ffi/ffi.h"
#include "pjrt/plugin.h"
#include "xla/pjrt/c/pjrt_c_api_ffi_extension.h"

typedef struct user_data {
  struct user_data *next;
  pjrt_typed_data value;
} user_data;

struct PJRT_ExecuteContext {
  user_data *entries;
};

static _Thread_local const PJRT_ExecuteContext *current_context;

const PJRT_ExecuteContext *pjrt_exchange_context(const PJRT_ExecuteContext *context) {
  const PJRT_ExecuteContext *earlier = current_context;
  current_context = context;
  return earlier;
}

void *pjrt_find_user_data(int64_t type) {
  const user_data *entry = current_context ? current_context->entries : NULL;
  while (entry && entry->value.type != type) entry = entry->next;
  return entry ? entry->value.data : NULL;
}

static PJRT_Error *add_user_data(PJRT_FFI_UserData_Add_Args *args) {
  user_data *added = PJRT_NEW(user_data, 1);
  *added = (user_data){args->context->entries, {args->user_data.type_id, args->user_data.data}};
  args->context->entries = added;
  return NULL;
}

static PJRT_Error *destroy_context(PJRT_ExecuteContext_Destroy_Args *args) {
  for (user_data *each = args->context ? args->context->entries : NULL, *next; each; each = next) {
    next = each->next;
    free(each);
  }
  free(args->context);
  return NULL;
}

PJRT_GETTER(create_context, PJRT_ExecuteContext_Create_Args,
            args->context = PJRT_NEW(PJRT_ExecuteContext, 1))
PJRT_GETTER(register_type, PJRT_FFI_Type_Register_Args,
            pjrt_register_ffi_type(&args->type_id,
                                   args->type_info ? args->type_info->deleter : NULL))

static PJRT_Error *register_handler(PJRT_FFI_Register_Handler_Args *args) {
  XLA_FFI_Handler *stages[PJRT_STAGE_COUNT] = {[XLA_FFI_ExecutionStage_EXECUTE] =
                                                   (XLA_FFI_Handler *)args->handler};
  return pjrt_register_ffi_handler(args->target_name, args->target_name_size, stages);
}

xg_status xg_pjrt_register_ffi_handler(const char *name, XLA_FFI_Handler *const *stages) {
  return pjrt_to_status(pjrt_register_ffi_handler(name, strlen(name), stages));
}

void xg_pjrt_register_ffi_type(XLA_FFI_TypeId *id, const XLA_FFI_TypeInfo *info) {
  pjrt_register_ffi_type(&id->type_id, info ? info->deleter : NULL);
}

PJRT_Extension_Base *pjrt_bind_ffi(PJRT_Api *api) {
  api->PJRT_ExecuteContext_Create = create_context;
  api->PJRT_ExecuteContext_Destroy = destroy_context;
  static PJRT_FFI extension = {
      .base = {.struct_size = sizeof extension, .type = PJRT_Extension_Type_FFI},
      .type_register = register_type,
      .user_data_add = add_user_data,
      .register_handler = register_handler};
  return &extension.base;
}
