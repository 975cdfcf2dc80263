#include "streams/collectives/nccl.h"

#include "streams/cuda/device.h"

#define AS_BINDING(name) XG_LIBRARY_BINDING(xg_nccl, name)
static const xg_binding bindings[] = {XG_NCCL_FUNCTIONS(AS_BINDING)};

// Its handles belong to a clique, so a run opens none.
const xg_library xg_nccl_library = {
    .name = "NCCL",
    .python_package = "nvidia-nccl-cu12",
    .soname_for_12 = "libnccl.so.2",
    .soname_for_13 = "libnccl.so.2",
    .bindings = {bindings, XG_LENGTH(bindings)},
};

xg_status xg_nccl_load(const xg_executor *executor, const xg_nccl **out_nccl) {
  return xg_library_load(XG_NCCL, executor->driver, executor->hardware.driver_version,
                         (const void **)out_nccl);
}

xg_status xg_nccl_check(const xg_nccl *nccl, ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return XG_OK;
  const char *detail = nccl->ncclGetLastError(NULL);
  return xg_fail(XG_CAUSE_DEVICE, "NCCL failed: %s%s%s", nccl->ncclGetErrorString(result),
                 *detail ? ": " : "", detail);
}
