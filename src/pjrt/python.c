// Calls into Python, and from it. Python's own functions are weak, so other frameworks need none.
#include <dlpack/dlpack.h>

#include "pjrt/client/client.h"
#include "pjrt/plugin.h"

// Of Python's stable ABI.
__attribute__((weak)) void PyErr_SetInterrupt(void);
__attribute__((weak)) int PyCapsule_IsValid(void *capsule, const char *name);
__attribute__((weak)) void *PyCapsule_GetPointer(void *capsule, const char *name);

// The interruption went no further than the function, so it is raised again for the run's caller.
xg_status pjrt_status_of_reply(xg_pjrt_reply reply) {
  if (reply.failure || reply.has_succeeded) return reply.failure;
  if (PyErr_SetInterrupt) PyErr_SetInterrupt();
  return xg_status_create(XG_CODE_CANCELLED, "a call of Python was interrupted");
}

static xg_pjrt_callback_server *_Atomic callback_server;

static xg_status serve(const xg_custom_call_frame *frame, void *state) {
  (void)state;
  xg_pjrt_reply reply = {0};
  callback_server(frame, &reply);
  return pjrt_status_of_reply(reply);
}

xg_status xg_pjrt_serve_callbacks(const char *target, xg_pjrt_callback_server *server) {
  callback_server = server;
  return pjrt_register_host_call(target, serve, NULL);
}

// A consumer renames the capsule when it takes the tensor.
void xg_pjrt_destroy_capsule(void *capsule) {
  if (!PyCapsule_IsValid(capsule, "dltensor")) return;
  DLManagedTensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
  tensor->deleter(tensor);
}
