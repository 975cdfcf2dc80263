// cuGetProcAddress. A name may stand for several functions, each with the signature that some
// driver version introduced; a caller gets the newest one that its version knows. Signatures that
// were replaced before CUDA 12.4 are not offered.
#include <string.h>

#include "sim/driver/call.h"

#include <cudaTypedefs.h>

typedef struct {
  const char *name;
  int version;
  void *function;
} symbol;

// The selection compiles only if the function has the type that NVIDIA gives for that version.
#define ENTRY(name, version, type, function) \
  { name, version, _Generic(&(function), __typeof__(type) : (void *)(function)) }
#define VARIANT(name, version, function) ENTRY(#name, version, PFN_##name##_v##version, function)
#define SYMBOL(name, version) ENTRY(#name, version, PFN_##name##_v##version, name)

// Later versions of a name come later.
static const symbol symbols[] = {
    SYMBOL(cuInit, 2000),
    SYMBOL(cuDriverGetVersion, 2020),
    SYMBOL(cuGetProcAddress, 12000),
    SYMBOL(cuGetErrorName, 6000),
    SYMBOL(cuGetErrorString, 6000),
    SYMBOL(cuDeviceGet, 2000),
    SYMBOL(cuDeviceGetCount, 2000),
    SYMBOL(cuDeviceGetName, 2000),
    SYMBOL(cuDeviceGetUuid, 11040),
    SYMBOL(cuDeviceTotalMem, 3020),
    SYMBOL(cuDeviceGetAttribute, 2000),
    SYMBOL(cuDevicePrimaryCtxRetain, 7000),
    SYMBOL(cuDevicePrimaryCtxRelease, 11000),
    SYMBOL(cuDevicePrimaryCtxReset, 11000),
    SYMBOL(cuDevicePrimaryCtxSetFlags, 11000),
    SYMBOL(cuDevicePrimaryCtxGetState, 7000),
    SYMBOL(cuCtxSetCurrent, 4000),
    SYMBOL(cuCtxGetCurrent, 4000),
    SYMBOL(cuCtxPushCurrent, 4000),
    SYMBOL(cuCtxPopCurrent, 4000),
    SYMBOL(cuCtxGetDevice, 2000),
    SYMBOL(cuCtxSynchronize, 2000),
    SYMBOL(cuCtxGetStreamPriorityRange, 5050),
    SYMBOL(cuModuleLoadData, 2000),
    SYMBOL(cuModuleLoadDataEx, 2010),
    SYMBOL(cuModuleUnload, 2000),
    SYMBOL(cuModuleGetFunction, 2000),
    SYMBOL(cuModuleGetGlobal, 3020),
    SYMBOL(cuFuncGetAttribute, 2020),
    SYMBOL(cuFuncSetAttribute, 9000),
    SYMBOL(cuFuncSetCacheConfig, 3000),
    SYMBOL(cuFuncGetName, 12030),
    SYMBOL(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050),
    SYMBOL(cuLaunchKernel, 4000),
    SYMBOL(cuLaunchKernelEx, 11060),
    SYMBOL(cuLaunchCooperativeKernel, 9000),
    SYMBOL(cuLaunchHostFunc, 10000),
    SYMBOL(cuTensorMapEncodeTiled, 12000),
    SYMBOL(cuTensorMapEncodeIm2col, 12000),
    SYMBOL(cuTensorMapReplaceAddress, 12000),
    SYMBOL(cuMemGetInfo, 3020),
    SYMBOL(cuMemAlloc, 3020),
    SYMBOL(cuMemFree, 3020),
    SYMBOL(cuMemGetAddressRange, 3020),
    SYMBOL(cuMemAllocHost, 3020),
    SYMBOL(cuMemHostAlloc, 2020),
    SYMBOL(cuMemFreeHost, 2000),
    SYMBOL(cuMemHostGetDevicePointer, 3020),
    SYMBOL(cuMemHostRegister, 6050),
    SYMBOL(cuMemHostUnregister, 4000),
    SYMBOL(cuPointerGetAttribute, 4000),
    SYMBOL(cuPointerGetAttributes, 7000),
    SYMBOL(cuDeviceGetDefaultMemPool, 11020),
    SYMBOL(cuDeviceGetMemPool, 11020),
    SYMBOL(cuMemPoolCreate, 11020),
    SYMBOL(cuMemPoolDestroy, 11020),
    SYMBOL(cuMemPoolSetAttribute, 11020),
    SYMBOL(cuMemPoolGetAttribute, 11020),
    SYMBOL(cuMemPoolTrimTo, 11020),
    SYMBOL(cuMemAllocAsync, 11020),
    SYMBOL(cuMemAllocFromPoolAsync, 11020),
    SYMBOL(cuMemFreeAsync, 11020),
    SYMBOL(cuMemcpy, 4000),
    SYMBOL(cuMemcpyAsync, 4000),
    SYMBOL(cuMemcpyHtoD, 3020),
    SYMBOL(cuMemcpyDtoH, 3020),
    SYMBOL(cuMemcpyDtoD, 3020),
    SYMBOL(cuMemcpyHtoDAsync, 3020),
    SYMBOL(cuMemcpyDtoHAsync, 3020),
    SYMBOL(cuMemcpyDtoDAsync, 3020),
    SYMBOL(cuMemcpyPeerAsync, 4000),
    SYMBOL(cuMemsetD8, 3020),
    SYMBOL(cuMemsetD16, 3020),
    SYMBOL(cuMemsetD32, 3020),
    SYMBOL(cuMemsetD8Async, 3020),
    SYMBOL(cuMemsetD16Async, 3020),
    SYMBOL(cuMemsetD32Async, 3020),
    SYMBOL(cuStreamCreate, 2000),
    SYMBOL(cuStreamCreateWithPriority, 5050),
    SYMBOL(cuStreamDestroy, 4000),
    SYMBOL(cuStreamGetFlags, 5050),
    SYMBOL(cuStreamQuery, 2000),
    SYMBOL(cuStreamSynchronize, 2000),
    SYMBOL(cuStreamWaitEvent, 3020),
    SYMBOL(cuEventCreate, 2000),
    SYMBOL(cuEventDestroy, 4000),
    SYMBOL(cuEventRecord, 2000),
    SYMBOL(cuEventRecordWithFlags, 11010),
    SYMBOL(cuEventQuery, 2000),
    SYMBOL(cuEventSynchronize, 2000),
    SYMBOL(cuEventElapsedTime, 2000),
    SYMBOL(cuEventElapsedTime, 12080),
    SYMBOL(cuStreamBeginCapture, 10010),
    SYMBOL(cuStreamBeginCaptureToGraph, 12030),
    SYMBOL(cuStreamEndCapture, 10000),
    SYMBOL(cuStreamIsCapturing, 10000),
    SYMBOL(cuStreamGetCaptureInfo, 12030),
    SYMBOL(cuStreamUpdateCaptureDependencies, 12030),
    SYMBOL(cuThreadExchangeStreamCaptureMode, 10010),
    SYMBOL(cuGraphCreate, 10000),
    SYMBOL(cuGraphDestroy, 10000),
    SYMBOL(cuGraphClone, 10000),
    SYMBOL(cuGraphGetNodes, 10000),
    SYMBOL(cuGraphGetEdges, 12030),
    SYMBOL(cuGraphAddDependencies, 12030),
    SYMBOL(cuGraphNodeGetType, 10000),
    SYMBOL(cuGraphChildGraphNodeGetGraph, 10000),
    SYMBOL(cuGraphConditionalHandleCreate, 12030),
    SYMBOL(cuGraphAddNode, 12030),
    SYMBOL(cuGraphAddKernelNode, 12000),
    SYMBOL(cuGraphAddMemcpyNode, 10000),
    SYMBOL(cuGraphAddMemsetNode, 10000),
    SYMBOL(cuGraphAddHostNode, 10000),
    SYMBOL(cuGraphAddEmptyNode, 10000),
    SYMBOL(cuGraphAddChildGraphNode, 10000),
    SYMBOL(cuGraphNodeSetParams, 12020),
    SYMBOL(cuGraphKernelNodeSetParams, 12000),
    SYMBOL(cuGraphInstantiateWithFlags, 11040),
    SYMBOL(cuGraphInstantiateWithParams, 12000),
    SYMBOL(cuGraphUpload, 11010),
    SYMBOL(cuGraphLaunch, 10000),
    SYMBOL(cuGraphExecDestroy, 10000),
    SYMBOL(cuGraphExecUpdate, 12000),
    SYMBOL(cuGraphExecNodeSetParams, 12020),
    SYMBOL(cuGraphExecKernelNodeSetParams, 12000),
    SYMBOL(cuGraphExecMemcpyNodeSetParams, 10020),
    SYMBOL(cuGraphExecMemsetNodeSetParams, 10020),
    SYMBOL(cuGraphExecChildGraphNodeSetParams, 11010),
    VARIANT(cuCtxGetDevice, 13000, cuCtxGetDevice_v2),
    VARIANT(cuCtxSynchronize, 13000, cuCtxSynchronize_v2),
};

static CUresult find_symbol(const char *name, void **out_function, int version, cuuint64_t flags,
                            CUdriverProcAddressQueryResult *out_result) {
  XG_SIM_REQUIRE(name && out_function, "the name or the output is NULL");
  *out_function = NULL;
  XG_SIM_REQUIRE(version <= xg_sim.settings.driver_version,
                 "version %d is newer than the driver, which is %d", version,
                 xg_sim.settings.driver_version);
  XG_SIM_REQUIRE_SUPPORT(flags <= CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                         "only the legacy default stream's entry points are simulated");
  CUdriverProcAddressQueryResult result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (int i = 0; i < XG_LENGTH(symbols); i++) {
    if (strcmp(symbols[i].name, name) != 0) continue;
    if (symbols[i].version <= version) *out_function = symbols[i].function;
    result =
        *out_function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  if (out_result) *out_result = result;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **out_function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *out_result) {
  xg_sim_lock();
  xg_sim_this_thread()->call = __func__;
  CUresult error = find_symbol(name, out_function, version, flags, out_result);
  xg_sim_unlock();
  return error;
}
