// XLA's foreign function interface: handlers that were written for XLA:GPU run as custom calls.
#ifndef XG_PJRT_FFI_FFI_H
#define XG_PJRT_FFI_FFI_H

#include "pjrt/base/types.h"

enum { PJRT_STAGE_COUNT = XLA_FFI_ExecutionStage_EXECUTE + 1 };

typedef struct {
  int64_t type;
  void *data;
} pjrt_typed_data;

// What a handler reaches through the API, for the length of one call.
struct XLA_FFI_InvokeContext {
  const xg_custom_call_frame *frame;
  pjrt_typed_data states[PJRT_STAGE_COUNT];
  struct pjrt_scratch *scratch;
};

const XLA_FFI_Api *pjrt_ffi_api(void);
PJRT_Error *pjrt_from_ffi_error(XLA_FFI_Error *error);  // Consumes it. Accepts NULL.
// Frees the call's scratch memory, and the states that last for one call.
void pjrt_end_invocation(XLA_FFI_InvokeContext *context);

// Chooses an id where it is zero.
void pjrt_register_ffi_type(int64_t *id, void (*deleter)(void *object));
// The handlers are by stage, and all but the last may be NULL.
PJRT_Error *pjrt_register_ffi_handler(const char *name, size_t name_size,
                                      XLA_FFI_Handler *const stages[PJRT_STAGE_COUNT]);

// Sets the user's data for the handlers that this thread runs, and returns what it was.
const PJRT_ExecuteContext *pjrt_exchange_context(const PJRT_ExecuteContext *context);
void *pjrt_find_user_data(int64_t type);  // NULL if there is none.

PJRT_Extension_Base *pjrt_bind_ffi(PJRT_Api *api);

#endif
