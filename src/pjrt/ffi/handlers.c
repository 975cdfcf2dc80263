// Calls a handler from a custom call of the library.
//
// Its attributes are parsed, and it is instantiated, once for each combination of attributes and
// array types. Those instances last as long as the process, as the handlers do.
#include <pthread.h>

#include "pjrt/client/client.h"
#include "pjrt/ffi/attributes.h"
#include "pjrt/ffi/ffi.h"

typedef struct instance {
  struct instance *next;
  char *configuration;
  uint64_t hash;  // Of that and of the types.
  pjrt_attributes attributes;
  pjrt_typed_data state;
} instance;

typedef struct {
  XLA_FFI_Handler *stages[PJRT_STAGE_COUNT];
  pthread_mutex_t lock;  // Guards what follows.
  instance *instances;
} handler;

// One call's arrays as the handler sees them: operands, then results.
typedef struct {
  XLA_FFI_Buffer *buffers;
  void **pointers;
  XLA_FFI_ArgType *operand_kinds;
  XLA_FFI_RetType *result_kinds;
  XLA_FFI_InvokeContext context;
} call;

static xg_buffer *array_of(const xg_custom_call_frame *frame, int64_t index) {
  return index < frame->operand_count ? frame->operands[index]
                                      : frame->results[index - frame->operand_count];
}

static call begin_call(const xg_custom_call_frame *frame) {
  int64_t count = frame->operand_count + frame->result_count;
  call self = {PJRT_NEW(XLA_FFI_Buffer, count),
               PJRT_NEW(void *, count),
               PJRT_NEW(XLA_FFI_ArgType, frame->operand_count),
               PJRT_NEW(XLA_FFI_RetType, frame->result_count),
               {.frame = frame}};
  for (int64_t i = 0; i < count; i++) {
    xg_array_type type = xg_buffer_type(array_of(frame, i));
    self.buffers[i] = (XLA_FFI_Buffer){.struct_size = XLA_FFI_Buffer_STRUCT_SIZE,
                                       .dtype = pjrt_ffi_type(type.element),
                                       .data = xg_buffer_address(array_of(frame, i)),
                                       .rank = type.rank,
                                       .dims = (int64_t *)type.dimensions};
    self.pointers[i] = &self.buffers[i];
  }
  for (int64_t i = 0; i < frame->operand_count; i++) self.operand_kinds[i] = XLA_FFI_ArgType_BUFFER;
  for (int64_t i = 0; i < frame->result_count; i++) self.result_kinds[i] = XLA_FFI_RetType_BUFFER;
  return self;
}

static void end_call(call *self) {
  pjrt_end_invocation(&self->context);
  free(self->buffers);
  free(self->pointers);
  free(self->operand_kinds);
  free(self->result_kinds);
}

static PJRT_Error *run_stage(const handler *target, const instance *site, call *self,
                             XLA_FFI_ExecutionStage stage) {
  if (!target->stages[stage]) return NULL;
  const xg_custom_call_frame *frame = self->context.frame;
  XLA_FFI_CallFrame call_frame = {.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE,
                                  .api = pjrt_ffi_api(),
                                  .ctx = &self->context,
                                  .stage = stage,
                                  .args = {.struct_size = XLA_FFI_Args_STRUCT_SIZE,
                                           .size = frame->operand_count,
                                           .types = self->operand_kinds,
                                           .args = self->pointers},
                                  .rets = {.struct_size = XLA_FFI_Rets_STRUCT_SIZE,
                                           .size = frame->result_count,
                                           .types = self->result_kinds,
                                           .rets = self->pointers + frame->operand_count},
                                  .attrs = site->attributes.dictionary};
  return pjrt_from_ffi_error(target->stages[stage](&call_frame));
}

static uint64_t hash_call(const xg_custom_call_frame *frame) {
  uint64_t hash = pjrt_hash(0, frame->backend_config, strlen(frame->backend_config));
  for (int64_t i = 0; i < frame->operand_count + frame->result_count; i++) {
    uint64_t type = pjrt_hash_type(xg_buffer_type(array_of(frame, i)));
    hash = pjrt_hash(hash, &type, sizeof type);
  }
  return hash;
}

// Call with the handler's lock held.
static PJRT_Error *find_instance(handler *target, call *self, const instance **out_instance) {
  const char *configuration = self->context.frame->backend_config;
  uint64_t hash = hash_call(self->context.frame);
  for (*out_instance = target->instances; *out_instance; *out_instance = (*out_instance)->next)
    if ((*out_instance)->hash == hash && strcmp((*out_instance)->configuration, configuration) == 0)
      return NULL;
  instance site = {.next = target->instances, .hash = hash};
  PJRT_Error *error = pjrt_attributes_parse(configuration, &site.attributes);
  if (!error) error = run_stage(target, &site, self, XLA_FFI_ExecutionStage_INSTANTIATE);
  if (error) {
    pjrt_attributes_release(&site.attributes);
    return error;
  }
  site.configuration = pjrt_format("%s", configuration);
  site.state = self->context.states[XLA_FFI_ExecutionStage_INSTANTIATE];
  *out_instance = target->instances = PJRT_NEW(instance, 1);
  *target->instances = site;
  return NULL;
}

static PJRT_Error *run_stages(handler *target, call *self) {
  const instance *site = NULL;
  pthread_mutex_lock(&target->lock);
  PJRT_Error *error = find_instance(target, self, &site);
  pthread_mutex_unlock(&target->lock);
  PJRT_TRY(error);
  self->context.states[XLA_FFI_ExecutionStage_INSTANTIATE] = site->state;
  for (int stage = XLA_FFI_ExecutionStage_PREPARE; stage < PJRT_STAGE_COUNT; stage++)
    PJRT_TRY(run_stage(target, site, self, (XLA_FFI_ExecutionStage)stage));
  return NULL;
}

static xg_status call_handler(const xg_custom_call_frame *frame, void *target) {
  call self = begin_call(frame);
  PJRT_Error *error = run_stages(target, &self);
  end_call(&self);
  return pjrt_to_status(error);
}

PJRT_Error *pjrt_register_ffi_handler(const char *name, size_t name_size,
                                      XLA_FFI_Handler *const stages[PJRT_STAGE_COUNT]) {
  if (!stages[XLA_FFI_ExecutionStage_EXECUTE])
    return pjrt_invalid("%.*s has no handler to execute", (int)name_size, name);
  handler *added = PJRT_NEW(handler, 1);
  memcpy(added->stages, stages, sizeof added->stages);
  pthread_mutex_init(&added->lock, NULL);
  char *target = pjrt_copy(name, name_size);
  xg_status status = pjrt_register_host_call(target, call_handler, added);
  free(target);
  return pjrt_from_status(status);
}
