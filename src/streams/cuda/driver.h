// The CUDA driver as a table of functions, from libcuda or from the simulator alike.
//
// Every function is bound as CUDA 12.4 defines it, whatever the header and the driver, so each
// row gives the newest signature up to that version. The header's plain prototypes may be newer.
#ifndef XG_STREAMS_CUDA_DRIVER_H
#define XG_STREAMS_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "streams/cuda/loader.h"
#include "streams/program.h"

enum { XG_DRIVER_VERSION = 12040 };

// clang-format off
#define XG_DRIVER_FUNCTIONS(X) /* name, version of its signature */             \
  X(cuInit, 2000)                        X(cuDriverGetVersion, 2020)            \
  X(cuGetErrorName, 6000)                X(cuGetErrorString, 6000)              \
  X(cuDeviceGet, 2000)                   X(cuDeviceGetCount, 2000)              \
  X(cuDeviceGetName, 2000)               X(cuDeviceGetAttribute, 2000)          \
  X(cuDeviceTotalMem, 3020)              X(cuDevicePrimaryCtxRetain, 7000)      \
  X(cuDevicePrimaryCtxRelease, 11000)    X(cuCtxGetCurrent, 4000)               \
  X(cuCtxPushCurrent, 4000)              X(cuCtxPopCurrent, 4000)               \
  X(cuMemGetInfo, 3020)                  X(cuMemAlloc, 3020)                    \
  X(cuMemFree, 3020)                     X(cuMemHostAlloc, 2020)                \
  X(cuMemFreeHost, 2000)                 X(cuMemHostGetDevicePointer, 3020)     \
  X(cuMemPoolCreate, 11020)              X(cuMemPoolDestroy, 11020)             \
  X(cuMemPoolSetAttribute, 11020)        X(cuMemPoolGetAttribute, 11020)        \
  X(cuMemAllocFromPoolAsync, 11020)      X(cuMemFreeAsync, 11020)               \
  X(cuMemcpyHtoDAsync, 3020)             X(cuMemcpyDtoHAsync, 3020)             \
  X(cuMemcpyDtoDAsync, 3020)             X(cuMemsetD8Async, 3020)               \
  X(cuMemcpyPeerAsync, 4000)             X(cuMemsetD32Async, 3020)              \
  X(cuStreamCreateWithPriority, 5050)                                           \
  X(cuStreamCreate, 2000)                X(cuStreamDestroy, 4000)               \
  X(cuStreamSynchronize, 2000)           X(cuStreamWaitEvent, 3020)             \
  X(cuEventCreate, 2000)                 X(cuEventDestroy, 4000)                \
  X(cuEventRecord, 2000)                 X(cuEventQuery, 2000)                  \
  X(cuEventSynchronize, 2000)            X(cuEventElapsedTime, 2000)            \
  X(cuModuleLoadDataEx, 2010)            X(cuModuleUnload, 2000)                \
  X(cuModuleGetFunction, 2000)           X(cuFuncSetAttribute, 9000)            \
  X(cuTensorMapEncodeTiled, 12000)       X(cuTensorMapEncodeIm2col, 12000)      \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050)                          \
  X(cuLaunchKernelEx, 11060)             X(cuStreamBeginCapture, 10010)         \
  X(cuStreamBeginCaptureToGraph, 12030)  X(cuStreamEndCapture, 10000)           \
  X(cuStreamGetCaptureInfo, 12030)       X(cuStreamUpdateCaptureDependencies, 12030) \
  X(cuGraphAddNode, 12030)               X(cuGraphConditionalHandleCreate, 12030)    \
  X(cuGraphInstantiateWithFlags, 11040)  X(cuGraphExecKernelNodeSetParams, 12000)    \
  X(cuGraphExecMemcpyNodeSetParams, 10020)                                      \
  X(cuGraphExecChildGraphNodeSetParams, 11010)                                  \
  X(cuStreamIsCapturing, 10000)          X(cuThreadExchangeStreamCaptureMode, 10010) \
  X(cuGraphLaunch, 10000)                X(cuGraphExecDestroy, 10000)           \
  X(cuGraphCreate, 10000)                X(cuGraphDestroy, 10000)
// clang-format on

typedef struct {
  xg_platform platform;
  void *library;
  const xg_sim_control_table *simulator;
#define XG_AS_DRIVER_FIELD(name, version) PFN_##name##_v##version name;
  XG_DRIVER_FUNCTIONS(XG_AS_DRIVER_FIELD)
} xg_driver;

extern const xg_bindings xg_driver_bindings;

// Loads the table on first use, and keeps it for the life of the process.
xg_status xg_driver_load(xg_platform platform, const xg_driver **out_driver);

// One thread's run of calls. Every call goes through one, which counts it and checks its result.
typedef struct {
  const xg_driver *driver;
  xg_executor *executor;  // NULL where no context is needed.
  bool pushed_context, is_relaxed;
  CUstreamCaptureMode callers_capture_mode;  // To be restored, if `is_relaxed`.
  // Whether the latest failure was a refusal, after which another way may work, as opposed to a
  // lack of memory or a failure with no known cause.
  bool refused;
  xg_run_counts counts;
} xg_scope;

xg_status xg_driver_check(xg_scope *scope, const char *function, CUresult result);
#define XG_CUDA(scope, function, ...) \
  xg_driver_check(scope, #function, (scope)->driver->function(__VA_ARGS__))

// The error of a failed call, with the simulator's explanation if it has one.
xg_status xg_call_failure(const xg_scope *scope, bool out_of_memory, const char *function,
                          const char *reason);

// A refusal that no call of the driver made.
xg_status xg_refusal(xg_scope *scope, const char *reason);
// Frees the status if it is a refusal, and says so in `out_refused`. Returns any other.
xg_status xg_catch_refusal(xg_scope *scope, xg_status status, bool *out_refused);

#endif
