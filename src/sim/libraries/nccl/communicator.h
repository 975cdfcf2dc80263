// The simulated NCCL, after nccl.h and NVIDIA's user guide. Its communicators are nonblocking, and
// take every chance to answer ncclInProgress: a call takes effect only when it is polled for.
//
// Whatever ranks do together is an *exchange*. Each posts one message to every peer that it
// involves, and waits for one from each. That shows it what the others called, so a mismatch that
// would hang or corrupt a real run is reported.
#ifndef XG_SIM_LIBRARIES_NCCL_COMMUNICATOR_H
#define XG_SIM_LIBRARIES_NCCL_COMMUNICATOR_H

#include "sim/driver/handles.h"
#include "sim/driver/queues/queue.h"
#include "sim/libraries/nccl/mail.h"

ncclResult_t xg_sim_nccl_result(CUresult error);
#define XG_SIM_ENTER_NCCL(needs) XG_SIM_ENTER_AS(xg_sim_nccl_result, needs)

typedef struct {
  xg_sim_route route;
  int peer;                 // Its rank in the communicator.
  xg_sim_message *message;  // NULL until it arrives.
} xg_sim_reply;

// Zeroed, it awaits nothing.
typedef struct {
  xg_sim_reply *replies;  // In the order of posting.
  size_t count, capacity;
} xg_sim_exchange;

typedef struct {
  xg_sim_envelope envelope;
  uint64_t input, output;  // Zero where the call has none.
} xg_sim_nccl_call;

// The calls between ncclGroupStart and ncclGroupEnd, which become one kernel.
typedef struct {
  ncclComm_t communicator;
  CUstream stream;
  xg_sim_nccl_call *calls;
  size_t count, capacity;
} xg_sim_nccl_group;

typedef struct xg_sim_communicator {
  ncclComm_t handle;
  xg_sim_world *world;  // NULL once it is aborted.
  uint64_t identifier;
  int device, rank, rank_count;
  int *world_ranks;
  uint64_t (*serials)[XG_SIM_LANE_COUNT];  // By peer: how many messages it was sent.
  uint64_t captures;
  int tasks, captured_tasks;  // That are queued or in graphs, and the latter alone.
  bool is_finalized;
  ncclResult_t state;  // As ncclCommGetAsyncError gives it.
  char explanation[1200];
  // What is in progress, if anything.
  xg_sim_nccl_group unlaunched;
  xg_sim_envelope setup;
  xg_sim_exchange setup_exchange;
  ncclComm_t *split_result;
  int early_polls;
} xg_sim_communicator;

// communicator.c
extern const xg_sim_kind xg_sim_communicator_kind;
// Refuses one that is busy, finalized or aborted, or has failed.
CUresult xg_sim_open_communicator(ncclComm_t handle, xg_sim_communicator **out_communicator);
void xg_sim_fail_communicator(xg_sim_communicator *communicator, ncclResult_t error,
                              const char *format, ...) XG_PRINTF(3, 4);

// exchange.c
const char *xg_sim_nccl_function_name(xg_sim_nccl_function function);
// The payload may be NULL.
void xg_sim_write_to_peer(xg_sim_communicator *communicator, xg_sim_exchange *exchange, int peer,
                          xg_sim_envelope envelope, xg_sim_payload *payload);
// Collects what has arrived. A peer that has gone fails the communicator, and never replies.
bool xg_sim_has_all_replies(xg_sim_communicator *communicator, xg_sim_exchange *exchange);
void xg_sim_end_exchange(xg_sim_exchange *exchange);

// kernel.c
CUresult xg_sim_launch_group(xg_sim_communicator *communicator, const xg_sim_nccl_group *group);
void xg_sim_abandon_kernel(const xg_sim_communicator *communicator);  // The one in flight, if any.

// calls.c: sizes in bytes.
int xg_sim_nccl_type_bytes(ncclDataType_t type);
uint64_t xg_sim_nccl_input_bytes(const xg_sim_envelope *call, int rank_count);
uint64_t xg_sim_nccl_output_bytes(const xg_sim_envelope *call, int rank_count);

// reduction.c: combines `operand` into `total`.
void xg_sim_nccl_reduce(const xg_sim_envelope *call, const void *operand, void *total);

#endif
