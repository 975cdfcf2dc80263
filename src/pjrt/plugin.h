// What libxlagpu-pjrt exports. Only GetPjrtApi is public: the rest serves the Python package of the
// same release, where PJRT has no way to say a thing.
#ifndef XG_PJRT_PLUGIN_H
#define XG_PJRT_PLUGIN_H

#include "pjrt/base/types.h"

XG_API const PJRT_Api *GetPjrtApi(void);

// How a function of Python's ended. Ctrl-C can end one before its first statement, and ctypes then
// returns an undefined value. So it says it here, and a reply that stays zeroed means interrupted.
typedef struct {
  xg_status failure;
  bool has_succeeded;
} xg_pjrt_reply;
xg_status pjrt_status_of_reply(xg_pjrt_reply reply);

// PJRT wants an optimized program as an HloModuleProto, and the library prints text, so the
// framework lends its parser. That passes the proto to `deliver`.
typedef void xg_pjrt_receiver(void *state, const char *bytes, size_t size);
typedef void xg_pjrt_hlo_parser(const char *text, xg_pjrt_receiver *deliver, void *state,
                                xg_pjrt_reply *reply);
XG_API void xg_pjrt_set_hlo_parser(xg_pjrt_hlo_parser *parser);

// One server takes the custom calls of every target that it is named for.
typedef void xg_pjrt_callback_server(const xg_custom_call_frame *frame, xg_pjrt_reply *reply);
XG_API xg_status xg_pjrt_serve_callbacks(const char *target, xg_pjrt_callback_server *server);

// Ends the loops on every open device, which is of no use afterwards.
XG_API void xg_pjrt_cancel_runs(void);

// Four handlers, in the order of XLA_FFI_ExecutionStage. All but the last may be NULL.
XG_API xg_status xg_pjrt_register_ffi_handler(const char *name, XLA_FFI_Handler *const *stages);
XG_API void xg_pjrt_register_ffi_type(XLA_FFI_TypeId *id, const XLA_FFI_TypeInfo *info);

// Python has no handle on a buffer, but it can ask for its address. So this exports the buffer
// that this thread last asked that of, which the caller keeps alive. `stream`, unless it is NULL,
// waits for the buffer.
XG_API xg_status xg_pjrt_export_dlpack(const void *address, xg_stream stream,
                                       struct DLManagedTensor **out_tensor);
// The destructor of such a tensor's capsule. It cannot be Python's, since a consumer that refuses
// the tensor destroys the capsule with its exception already set.
XG_API void xg_pjrt_destroy_capsule(void *capsule);

#endif
