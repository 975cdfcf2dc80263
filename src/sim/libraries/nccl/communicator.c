// The life of a communicator: joining, splitting, errors and its end.
#include "sim/libraries/nccl/communicator.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "core/base/map.h"

// The release that came with CUDA 12.4. The simulator has nothing that it lacks.
enum { OLDEST_VERSION = NCCL_VERSION(2, 20, 5) };

ncclResult_t xg_sim_nccl_result(CUresult error) {
  switch (error) {
    case CUDA_SUCCESS: return ncclSuccess;
    case CUDA_ERROR_NOT_READY: return ncclInProgress;
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_VALUE: return ncclInvalidArgument;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_ILLEGAL_STATE: return ncclInvalidUsage;
    case CUDA_ERROR_OPERATING_SYSTEM: return ncclSystemError;
    case CUDA_ERROR_UNKNOWN: return ncclInternalError;
    default: return ncclUnhandledCudaError;
  }
}

const char *ncclGetErrorString(ncclResult_t result) {
  static const char *const texts[] = {
      [ncclSuccess] = "no error",
      [ncclUnhandledCudaError] = "a call of CUDA failed",
      [ncclSystemError] = "a call of the system failed",
      [ncclInternalError] = "internal error",
      [ncclInvalidArgument] = "invalid argument",
      [ncclInvalidUsage] = "invalid usage",
      [ncclRemoteError] = "a remote process exited, or the network failed",
      [ncclInProgress] = "in progress",
  };
  return (unsigned)result < XG_LENGTH(texts) ? texts[result] : "unknown result";
}

const char *ncclGetLastError(ncclComm_t unused) {
  (void)unused;
  xg_sim_lock();
  xg_sim_thread *thread = xg_sim_this_thread();
  if (xg_sim.sticky_error != CUDA_SUCCESS)
    snprintf(thread->refusal, sizeof thread->refusal, "%s", xg_sim.sticky_fault.message);
  xg_sim_unlock();
  return thread->refusal;
}

ncclResult_t ncclGetVersion(int *out_version) {
  if (!out_version) return ncclInvalidArgument;
  *out_version = OLDEST_VERSION;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *out_id) {
  XG_SIM_ENTER_NCCL(XG_SIM_INITIALIZED);
  return out_id ? xg_sim_nccl_result(xg_sim_invent_id(out_id)) : ncclInvalidArgument;
}

static void disconnect(xg_sim_communicator *communicator) {
  if (!communicator->world) return;
  xg_sim_abandon_kernel(communicator);
  xg_sim_end_exchange(&communicator->setup_exchange);
  xg_sim_leave_world(communicator->world, communicator->world_ranks[communicator->rank]);
  communicator->world = NULL;
}

static void destroy_communicator(void *object) {
  xg_sim_communicator *communicator = object;
  disconnect(communicator);
  free(communicator->unlaunched.calls);
  free(communicator->world_ranks);
  free(communicator->serials);
  free(communicator);
}

const xg_sim_kind xg_sim_communicator_kind = {.noun = "communicator",
                                              .destroy = destroy_communicator};

static xg_sim_communicator *new_communicator(xg_sim_world *world, int device, int rank_count) {
  xg_sim_communicator *made = xg_sim_new(sizeof *made);
  made->handle = xg_sim_open_handle(&xg_sim_communicator_kind, made);
  made->world = world;
  made->device = device;
  made->rank_count = rank_count;
  made->world_ranks = xg_sim_new(sizeof(int) * (size_t)rank_count);
  made->serials = xg_sim_new(sizeof *made->serials * (size_t)rank_count);
  return made;
}

static bool has_failed(const xg_sim_communicator *communicator) {
  return communicator->state != ncclSuccess && communicator->state != ncclInProgress;
}

void xg_sim_fail_communicator(xg_sim_communicator *communicator, ncclResult_t error,
                              const char *format, ...) {
  if (has_failed(communicator)) return;
  communicator->state = error;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(communicator->explanation, sizeof communicator->explanation, format, arguments);
  va_end(arguments);
}

CUresult xg_sim_open_communicator(ncclComm_t handle, xg_sim_communicator **out_communicator) {
  XG_SIM_OBJECT(xg_sim_communicator, found, &xg_sim_communicator_kind, handle);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, found->world && !found->is_finalized,
                    "the communicator was aborted or finalized");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, found->state != ncclInProgress,
                    "an earlier call is still in progress: poll ncclCommGetAsyncError first");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, !has_failed(found), "%.1000s", found->explanation);
  *out_communicator = found;
  return CUDA_SUCCESS;
}

static CUresult check_configuration(const ncclConfig_t *configuration) {
  static const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  XG_SIM_REQUIRE(!configuration || configuration->magic == initial.magic,
                 "the configuration did not start from NCCL_CONFIG_INITIALIZER");
  XG_SIM_REQUIRE_SUPPORT(configuration && configuration->blocking == 0,
                         "only nonblocking communicators are simulated");
  return CUDA_SUCCESS;
}

static CUresult initialize(ncclComm_t *out_handle, int rank_count, const ncclUniqueId *id, int rank,
                           const ncclConfig_t *configuration) {
  enum { MOST_RANKS = 1 << 16 };
  XG_SIM_REQUIRE_POINTER(out_handle);
  XG_SIM_REQUIRE(rank >= 0 && rank < rank_count && rank_count <= MOST_RANKS,
                 "there is no rank %d of %d", rank, rank_count);
  XG_SIM_TRY(check_configuration(configuration));
  xg_sim_world *world = NULL;
  XG_SIM_TRY(xg_sim_join_world(id, rank_count, rank, &world));
  xg_sim_communicator *made = new_communicator(world, xg_sim_current_device(), rank_count);
  for (int i = 0; i < rank_count; i++) made->world_ranks[i] = i;
  made->rank = rank;
  made->setup = (xg_sim_envelope){.function = XG_SIM_INITIALIZE, .count = (uint64_t)rank_count};
  made->state = ncclInProgress;
  *out_handle = made->handle;
  return CUDA_ERROR_NOT_READY;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *out_handle, int rank_count, ncclUniqueId id,
                                    int rank, ncclConfig_t *configuration) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return xg_sim_nccl_result(initialize(out_handle, rank_count, &id, rank, configuration));
}

static CUresult split(ncclComm_t handle, int color, int key, ncclComm_t *out_handle,
                      const ncclConfig_t *configuration) {
  xg_sim_communicator *parent = NULL;
  XG_SIM_REQUIRE_POINTER(out_handle);
  XG_SIM_REQUIRE(color >= 0 || color == NCCL_SPLIT_NOCOLOR, "the color %d is negative", color);
  if (configuration) XG_SIM_TRY(check_configuration(configuration));
  XG_SIM_TRY(xg_sim_open_communicator(handle, &parent));
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, parent->tasks == parent->captured_tasks,
                    "a communicator may not be split while it has operations outstanding");
  parent->setup = (xg_sim_envelope){
      .function = XG_SIM_SPLIT, .count = (uint64_t)parent->rank_count, .color = color, .key = key};
  parent->split_result = out_handle;
  parent->state = ncclInProgress;
  *out_handle = NCCL_COMM_NULL;
  return CUDA_ERROR_NOT_READY;
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key, ncclComm_t *out_handle,
                           ncclConfig_t *configuration) {
  XG_SIM_ENTER_NCCL(XG_SIM_CONTEXT);
  return xg_sim_nccl_result(split(handle, color, key, out_handle, configuration));
}

static const xg_sim_envelope *setup_of(const xg_sim_communicator *communicator, int rank) {
  return &communicator->setup_exchange.replies[rank].message->envelope;
}

// Ranks of one color are ordered by their keys, and then as in the parent.
static int rank_after_split(const xg_sim_communicator *parent, int rank) {
  const xg_sim_envelope *own = setup_of(parent, rank);
  int earlier = 0;
  for (int i = 0; i < parent->rank_count; i++) {
    const xg_sim_envelope *other = setup_of(parent, i);
    earlier += other->color == own->color &&
               (other->key < own->key || (other->key == own->key && i < rank));
  }
  return earlier;
}

static ncclComm_t make_child(const xg_sim_communicator *parent) {
  int color = parent->setup.color, rank_count = 0;
  if (color == NCCL_SPLIT_NOCOLOR) return NCCL_COMM_NULL;
  for (int i = 0; i < parent->rank_count; i++) rank_count += setup_of(parent, i)->color == color;
  xg_sim_rejoin_world(parent->world, parent->world_ranks[parent->rank]);
  xg_sim_communicator *child = new_communicator(parent->world, parent->device, rank_count);
  uint64_t lineage[] = {parent->identifier, parent->serials[0][XG_SIM_SETUP_LANE], (uint64_t)color};
  child->identifier = xg_hash_bytes(lineage, sizeof lineage) | 1;
  child->rank = rank_after_split(parent, parent->rank);
  for (int i = 0; i < parent->rank_count; i++)
    if (setup_of(parent, i)->color == color)
      child->world_ranks[rank_after_split(parent, i)] = parent->world_ranks[i];
  return child->handle;
}

static void advance_setup(xg_sim_communicator *communicator) {
  xg_sim_exchange *exchange = &communicator->setup_exchange;
  // Ranks that other threads are about to add would otherwise be taken for remote ones.
  enum { POLLS_BEFORE_WRITING = 20 };
  bool is_all_here = true;
  for (int i = 0; i < communicator->rank_count; i++)
    is_all_here &= xg_sim_device_of_rank(communicator->world, communicator->world_ranks[i]) >= 0;
  if (!is_all_here && communicator->early_polls++ < POLLS_BEFORE_WRITING) return;
  for (int i = (int)exchange->count; i < communicator->rank_count; i++)
    xg_sim_write_to_peer(communicator, exchange, i, communicator->setup, NULL);
  if (!xg_sim_has_all_replies(communicator, exchange)) return;
  for (int i = 0; i < communicator->rank_count; i++)
    if (setup_of(communicator, i)->count != communicator->setup.count)
      xg_sim_fail_communicator(communicator, ncclInvalidUsage,
                               "rank %d expects another number of ranks than %d", i,
                               communicator->rank_count);
  if (has_failed(communicator)) return;
  if (communicator->split_result) *communicator->split_result = make_child(communicator);
  xg_sim_end_exchange(exchange);
  communicator->setup = (xg_sim_envelope){0};
  communicator->split_result = NULL;
  communicator->state = ncclSuccess;
}

// Does what NCCL's own threads would have done since the last poll.
static void advance(xg_sim_communicator *communicator) {
  if (communicator->setup.count > 0) {
    advance_setup(communicator);
    return;
  }
  xg_sim_nccl_group group = communicator->unlaunched;
  communicator->unlaunched = (xg_sim_nccl_group){0};
  communicator->state = ncclSuccess;
  ncclComm_t handle = communicator->handle;
  CUresult error = group.count ? xg_sim_launch_group(communicator, &group) : CUDA_SUCCESS;
  free(group.calls);
  if (error != CUDA_SUCCESS && xg_sim_is_live(&xg_sim_communicator_kind, handle))
    xg_sim_fail_communicator(communicator, xg_sim_nccl_result(error), "%.1000s",
                             xg_sim_this_thread()->refusal);
}

static CUresult poll_state(ncclComm_t handle, ncclResult_t *out_state) {
  XG_SIM_REQUIRE_POINTER(out_state);
  XG_SIM_OBJECT(xg_sim_communicator, polled, &xg_sim_communicator_kind, handle);
  XG_SIM_REQUIRE(polled->world, "the communicator was aborted");
  if (polled->state == ncclInProgress) advance(polled);
  XG_SIM_OBJECT(const xg_sim_communicator, communicator, &xg_sim_communicator_kind, handle);
  *out_state = communicator->state;
  xg_sim_thread *thread = xg_sim_this_thread();
  if (has_failed(communicator))
    snprintf(thread->refusal, sizeof thread->refusal, "%s", communicator->explanation);
  return CUDA_SUCCESS;
}

// How often a program polls depends on timing, so this does not count as a call.
ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t *out_state) {
  xg_sim_lock();
  xg_sim_this_thread()->call = __func__;
  CUresult error = poll_state(handle, out_state);
  xg_sim_unlock();
  return xg_sim_nccl_result(error);
}

// NCCL waits for a captured operation until its graph is destroyed, which would be for ever.
static CUresult check_unused(const xg_sim_communicator *communicator) {
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, communicator->tasks == 0,
                    "the communicator has operations that are queued, or in a graph that lives");
  return CUDA_SUCCESS;
}

static CUresult finalize(ncclComm_t handle) {
  xg_sim_communicator *communicator = NULL;
  XG_SIM_TRY(xg_sim_open_communicator(handle, &communicator));
  XG_SIM_TRY(check_unused(communicator));
  communicator->is_finalized = true;
  communicator->state = ncclInProgress;
  return CUDA_ERROR_NOT_READY;
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  XG_SIM_ENTER_NCCL(XG_SIM_INITIALIZED);
  return xg_sim_nccl_result(finalize(handle));
}

static CUresult destroy(ncclComm_t handle) {
  XG_SIM_OBJECT(const xg_sim_communicator, communicator, &xg_sim_communicator_kind, handle);
  XG_SIM_TRY(check_unused(communicator));
  return xg_sim_destroy_object(&xg_sim_communicator_kind, handle);
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  XG_SIM_ENTER_NCCL(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  return xg_sim_nccl_result(destroy(handle));
}

// Its operations end at once, but the call returns only when no graph holds one, as NCCL's does.
static CUresult abort_communicator(ncclComm_t handle) {
  for (;;) {
    XG_SIM_OBJECT(xg_sim_communicator, communicator, &xg_sim_communicator_kind, handle);
    disconnect(communicator);
    if (communicator->captured_tasks == 0)
      return xg_sim_destroy_object(&xg_sim_communicator_kind, handle);
    xg_sim_unlock();
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    xg_sim_lock();
  }
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  XG_SIM_ENTER_NCCL(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  return xg_sim_nccl_result(abort_communicator(handle));
}
