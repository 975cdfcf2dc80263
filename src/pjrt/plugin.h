// What libxlagpu-pjrt exports. Only GetPjrtApi is public: the rest serves the Python package of the
// same release, where PJRT has no way to say a thing.
#ifndef XG_PJRT_PLUGIN_H
#define XG_PJRT_PLUGIN_H

#include "pjrt/base/types.h"

XG_API const PJRT_Api *GetPjrtApi(void);

// PJRT wants an optimized program as an HloModuleProto, and the library prints text, so the
// framework lends its parser. That passes the proto to `deliver`, or else returns an error.
typedef void xg_pjrt_receiver(void *state, const char *bytes, size_t size);
typedef xg_status xg_pjrt_hlo_parser(const char *text, xg_pjrt_receiver *deliver, void *state);
XG_API void xg_pjrt_set_hlo_parser(xg_pjrt_hlo_parser *parser);

// As xg_register_custom_call, for a function whose failure the devices should survive.
XG_API xg_status xg_pjrt_register_custom_call(const char *target, xg_custom_call_function *function,
                                              void *state);

// Four handlers, in the order of XLA_FFI_ExecutionStage. All but the last may be NULL.
XG_API xg_status xg_pjrt_register_ffi_handler(const char *name, XLA_FFI_Handler *const *stages);
XG_API void xg_pjrt_register_ffi_type(XLA_FFI_TypeId *id, const XLA_FFI_TypeInfo *info);

// Python has no handle on a buffer, but it can ask for its address. So this exports the buffer
// that this thread last asked that of, which the caller keeps alive. `stream`, unless it is NULL,
// waits for the buffer.
XG_API xg_status xg_pjrt_export_dlpack(const void *address, xg_stream stream,
                                       struct DLManagedTensor **out_tensor);
XG_API void xg_pjrt_delete_dlpack(struct DLManagedTensor *tensor);

#endif
