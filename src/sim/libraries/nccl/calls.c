// NCCL's operations and groups: their arguments are checked, and they are kept for the launch.
#include "sim/driver/allocation.h"
#include "sim/libraries/nccl/communicator.h"

static _Thread_local struct {
  int depth;
  CUresult error;  // The first among its calls.
  xg_sim_nccl_group calls;
} open_group;

// Zero for the types of fp8, which came after the release that this stands for.
int xg_sim_nccl_type_bytes(ncclDataType_t type) {
  static const int sizes[] = {
      [ncclInt8] = 1,    [ncclUint8] = 1,   [ncclInt32] = 4,   [ncclUint32] = 4,
      [ncclInt64] = 8,   [ncclUint64] = 8,  [ncclFloat16] = 2, [ncclFloat32] = 4,
      [ncclFloat64] = 8, [ncclBfloat16] = 2};
  return (unsigned)type < XG_LENGTH(sizes) ? sizes[type] : 0;
}

static uint64_t counted_bytes(const xg_sim_envelope *call) {
  return call->count * (uint64_t)xg_sim_nccl_type_bytes(call->type);
}

uint64_t xg_sim_nccl_input_bytes(const xg_sim_envelope *call, int rank_count) {
  return counted_bytes(call) * (uint64_t)(call->function == XG_SIM_REDUCE_SCATTER ? rank_count : 1);
}

uint64_t xg_sim_nccl_output_bytes(const xg_sim_envelope *call, int rank_count) {
  return counted_bytes(call) * (uint64_t)(call->function == XG_SIM_ALL_GATHER ? rank_count : 1);
}

static CUresult check_buffer(const char *role, uint64_t address, ncclDataType_t type) {
  XG_SIM_REQUIRE(xg_sim_is_reachable(address), "the %s is not device memory", role);
  XG_SIM_REQUIRE(address % (uint64_t)xg_sim_nccl_type_bytes(type) == 0,
                 "the %s is not aligned to its elements", role);
  return CUDA_SUCCESS;
}

// Buffers may overlap only where the smaller is this rank's part of the larger.
static CUresult check_overlap(const xg_sim_communicator *communicator,
                              const xg_sim_nccl_call *call) {
  const xg_sim_envelope *envelope = &call->envelope;
  uint64_t own_part = counted_bytes(envelope) * (uint64_t)communicator->rank;
  bool is_in_place = call->input + (envelope->function == XG_SIM_REDUCE_SCATTER ? own_part : 0) ==
                     call->output + (envelope->function == XG_SIM_ALL_GATHER ? own_part : 0);
  bool is_apart =
      call->input + xg_sim_nccl_input_bytes(envelope, communicator->rank_count) <= call->output ||
      call->output + xg_sim_nccl_output_bytes(envelope, communicator->rank_count) <= call->input;
  XG_SIM_REQUIRE(is_in_place || is_apart, "the buffers overlap, and not as they may in place");
  return CUDA_SUCCESS;
}

// Clears the input of a call that reads none.
static CUresult check_call(const xg_sim_communicator *communicator, xg_sim_nccl_call *call) {
  const xg_sim_envelope *envelope = &call->envelope;
  XG_SIM_REQUIRE(xg_sim_nccl_type_bytes(envelope->type), "there is no type %d", envelope->type);
  XG_SIM_REQUIRE_SUPPORT((unsigned)envelope->reduction <= ncclMin, "reduction %d is not simulated",
                         envelope->reduction);
  XG_SIM_REQUIRE(envelope->peer >= 0 && envelope->peer < communicator->rank_count,
                 "there is no rank %d of %d", envelope->peer, communicator->rank_count);
  XG_SIM_REQUIRE(envelope->count < (uint64_t)1 << 40, "the count is larger than any memory");
  bool reads = envelope->function != XG_SIM_RECEIVE &&
               (envelope->function != XG_SIM_BROADCAST || envelope->peer == communicator->rank);
  if (!reads || envelope->count == 0) call->input = 0;
  if (envelope->count == 0) call->output = 0;
  if (envelope->count == 0) return CUDA_SUCCESS;
  if (reads) XG_SIM_TRY(check_buffer("send buffer", call->input, envelope->type));
  if (envelope->function == XG_SIM_SEND) return CUDA_SUCCESS;
  XG_SIM_TRY(check_buffer("receive buffer", call->output, envelope->type));
  return reads ? check_overlap(communicator, call) : CUDA_SUCCESS;
}

static CUresult add_call(xg_sim_nccl_call call, ncclComm_t handle, CUstream stream) {
  xg_sim_communicator *communicator = NULL;
  xg_sim_nccl_group *group = &open_group.calls;
  XG_SIM_TRY(xg_sim_open_communicator(handle, &communicator));
  XG_SIM_TRY(check_call(communicator, &call));
  XG_SIM_REQUIRE_SUPPORT(
      group->count == 0 || (group->communicator == handle && group->stream == stream),
      "only groups on one communicator and one stream are simulated");
  group->communicator = handle;
  group->stream = stream;
  group->calls = xg_sim_reserve(group->calls, &group->capacity, group->count + 1, sizeof call);
  group->calls[group->count++] = call;
  return CUDA_SUCCESS;
}

static CUresult end_group(void) {
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, open_group.depth > 0, "no group was started");
  if (--open_group.depth > 0) return CUDA_SUCCESS;
  xg_sim_nccl_group group = open_group.calls;
  CUresult error = open_group.error ? open_group.error : xg_sim_deferred_error();
  open_group = (__typeof__(open_group)){0};
  xg_sim_communicator *communicator = NULL;
  if (!error && group.count) error = xg_sim_open_communicator(group.communicator, &communicator);
  if (!communicator) {
    free(group.calls);
    return error;
  }
  communicator->unlaunched = group;
  communicator->state = ncclInProgress;
  return CUDA_ERROR_NOT_READY;
}

ncclResult_t ncclGroupStart(void) {
  XG_SIM_ENTER_NCCL(XG_SIM_INITIALIZED);
  open_group.depth++;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
  XG_SIM_ENTER_NCCL(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  return xg_sim_nccl_result(end_group());
}

// A call outside any group is a group of its own.
static ncclResult_t enqueue(const void *input, void *output, ncclComm_t handle, CUstream stream,
                            xg_sim_envelope envelope) {
  open_group.depth++;
  CUresult error =
      add_call((xg_sim_nccl_call){envelope, (uintptr_t)input, (uintptr_t)output}, handle, stream);
  if (!open_group.error) open_group.error = error;
  CUresult ending = end_group();
  return xg_sim_nccl_result(error ? error : ending);
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t handle, cudaStream_t stream) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return enqueue(input, output, handle, stream,
                 (xg_sim_envelope){XG_SIM_ALL_REDUCE, type, reduction, .count = count});
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t handle, cudaStream_t stream) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return enqueue(input, output, handle, stream,
                 (xg_sim_envelope){XG_SIM_REDUCE_SCATTER, type, reduction, .count = count});
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclComm_t handle, cudaStream_t stream) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return enqueue(input, output, handle, stream,
                 (xg_sim_envelope){XG_SIM_ALL_GATHER, type, .count = count});
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t handle, cudaStream_t stream) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return enqueue(input, output, handle, stream,
                 (xg_sim_envelope){XG_SIM_BROADCAST, type, .peer = root, .count = count});
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t handle, cudaStream_t stream) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return enqueue(input, NULL, handle, stream,
                 (xg_sim_envelope){XG_SIM_SEND, type, .peer = peer, .count = count});
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t handle,
                      cudaStream_t stream) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return enqueue(NULL, output, handle, stream,
                 (xg_sim_envelope){XG_SIM_RECEIVE, type, .peer = peer, .count = count});
}
