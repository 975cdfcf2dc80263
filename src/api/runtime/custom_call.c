// Adapts the host program's functions to the runtime's custom-call steps.
#include "streams/custom_call.h"

#include "api/runtime/handles.h"

// Never freed: a run may still be using one that has been replaced. Equal ones are shared.
typedef struct registration {
  struct registration *next;
  xg_custom_call_function *function;
  void *user_data;
} registration;

static pthread_mutex_t registrations_lock = PTHREAD_MUTEX_INITIALIZER;
static registration *registrations;

static xg_status call_registered(const xg_host_call *call, void *user_data) {
  const registration *registered = user_data;
  assert(xg_executing_device());
  xg_arena scratch = {0};
  xg_buffer **buffers = XG_NEW_ARRAY(&scratch, xg_buffer *, call->buffer_count);
  for (int i = 0; i < call->buffer_count; i++) {
    buffers[i] = XG_NEW(&scratch, xg_buffer);
    xg_buffer_initialize(buffers[i], xg_executing_device(), call->call->shapes[i],
                         call->buffers[i]);
  }
  xg_custom_call_frame frame = {.struct_size = sizeof frame,
                                .target = call->call->target,
                                .backend_config = call->call->backend_config,
                                .operands = buffers,
                                .results = buffers + call->call->operand_count,
                                .operand_count = call->call->operand_count,
                                .result_count = call->buffer_count - call->call->operand_count,
                                .device = xg_executing_device(),
                                .stream = call->stream};
  xg_status status = registered->function(&frame, registered->user_data);
  xg_arena_release(&scratch);
  return status;
}

static registration *intern(xg_custom_call_function *function, void *user_data) {
  pthread_mutex_lock(&registrations_lock);
  registration *found = registrations;
  while (found && (found->function != function || found->user_data != user_data))
    found = found->next;
  if (!found) {
    found = xg_allocate_handle(sizeof *found);
    *found = (registration){registrations, function, user_data};
    registrations = found;
  }
  pthread_mutex_unlock(&registrations_lock);
  return found;
}

xg_status xg_register_custom_call(const char *target, xg_custom_call_function *function,
                                  void *user_data) {
  XG_REQUIRE(target);
  xg_host_function_register(target, function ? call_registered : NULL,
                            function ? intern(function, user_data) : NULL);
  return XG_OK;
}
