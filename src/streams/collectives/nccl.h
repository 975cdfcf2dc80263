// NCCL as a table of functions. All of them are in release 2.18, and so in any for CUDA 12.4.
#ifndef XG_STREAMS_COLLECTIVES_NCCL_H
#define XG_STREAMS_COLLECTIVES_NCCL_H

// Older headers declare ncclBfloat16 only with this, which CUDA defines only for C++.
#define __CUDA_BF16_TYPES_EXIST__  // NOLINT(bugprone-reserved-identifier)
#include <nccl.h>

#include "streams/libraries/library.h"

// clang-format off
#define XG_NCCL_FUNCTIONS(X)                                                               \
  X(ncclGetErrorString) X(ncclGetLastError) X(ncclGetUniqueId) X(ncclCommInitRankConfig)   \
  X(ncclCommSplit) X(ncclCommGetAsyncError) X(ncclCommFinalize) X(ncclCommDestroy)         \
  X(ncclCommAbort) X(ncclGroupStart) X(ncclGroupEnd) X(ncclAllReduce) X(ncclReduceScatter) \
  X(ncclAllGather) X(ncclBroadcast) X(ncclSend) X(ncclRecv)
// clang-format on

typedef struct {
  XG_NCCL_FUNCTIONS(XG_AS_LIBRARY_FIELD)
} xg_nccl;

xg_status xg_nccl_load(const xg_executor *executor, const xg_nccl **out_nccl);
// ncclInProgress is no error.
xg_status xg_nccl_check(const xg_nccl *nccl, ncclResult_t result);

#endif
