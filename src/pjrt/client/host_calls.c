// The host's functions within a run: Python's callbacks, and FFI handlers.
#include "pjrt/client/client.h"

typedef struct {
  xg_custom_call_function *function;
  void *state;
} host_function;

static _Thread_local int depth;

bool pjrt_is_in_host_call(void) { return depth > 0; }

// A failure may abort a communicator, which cuts short whatever its devices are running. So earlier
// runs get to finish first, and their results stay good.
static xg_status call_host(const xg_custom_call_frame *frame, void *registered) {
  const host_function *host = registered;
  depth++;
  xg_status status = host->function(frame, host->state);
  depth--;
  const PJRT_Device *device = status ? pjrt_device_of(frame->device) : NULL;
  for (int i = 0; device && i < device->client->local_device_count; i++) {
    const PJRT_Device *other = device->client->local_devices[i];
    if (other->is_open) pjrt_timeline_drain(other->timeline);
  }
  return status;
}

// The library keeps every registration for good, so this does too.
xg_status pjrt_register_host_call(const char *target, xg_custom_call_function *function,
                                  void *state) {
  host_function *host = PJRT_NEW(host_function, 1);
  *host = (host_function){function, state};
  return xg_register_custom_call(target, call_host, host);
}
