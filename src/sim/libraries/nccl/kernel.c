// What a group of calls does on its stream. It is two tasks. The first reads the inputs and posts
// them. The second is blocked until every peer has done the same, and then writes the outputs.
//
// A device has one group in flight at a time. NVIDIA warns that groups which are not in one order
// may deadlock, so two that nothing orders are a fault even if this run would survive them.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "sim/driver/queues/stream.h"
#include "sim/driver/timing.h"
#include "sim/libraries/nccl/communicator.h"

typedef struct {
  xg_sim_task task;
  ncclComm_t communicator;
  bool is_captured;
  int rank_count;
  size_t count;
  xg_sim_nccl_call calls[];
} group_task;

typedef struct {
  xg_sim_communicator *communicator;  // NULL unless a group is in flight.
  xg_sim_exchange exchange;
  const char *label;  // This and the next are of the latest task.
  int lane;
  int64_t time;
} device_state;

static device_state devices[XG_SIM_MOST_DEVICES];

static bool is_point_to_point(const xg_sim_envelope *call) {
  return call->function == XG_SIM_SEND || call->function == XG_SIM_RECEIVE;
}

// NULL once it is aborted.
static xg_sim_communicator *communicator_of(const group_task *group) {
  if (!xg_sim_is_live(&xg_sim_communicator_kind, group->communicator)) return NULL;
  xg_sim_communicator *found = xg_sim_find_object(&xg_sim_communicator_kind, group->communicator);
  return found->world ? found : NULL;
}

static void land(device_state *device) {
  xg_sim_end_exchange(&device->exchange);
  device->communicator = NULL;
}

void xg_sim_abandon_kernel(const xg_sim_communicator *communicator) {
  device_state *device = &devices[communicator->device];
  if (device->communicator == communicator) land(device);
  if (!device->communicator) device->time = 0;
}

static void note_latest(const xg_sim_execution *execution) {
  device_state *device = &devices[execution->device];
  device->label = execution->label;
  device->lane = execution->clock->lane;
  device->time = execution->clock->times[device->lane];
}

static bool check_order(xg_sim_execution *execution) {
  const device_state *device = &devices[execution->device];
  if (!device->communicator && execution->clock->times[device->lane] >= device->time) return true;
  return xg_sim_fail(execution->fault, XG_SIM_FAULT_RACE,
                     "device %d runs %s (stream %d) and %s, and nothing orders the two, so other "
                     "devices may take them in another order",
                     execution->device, execution->label, execution->stream, device->label);
}

static bool post_call(xg_sim_communicator *communicator, const xg_sim_nccl_call *call,
                      xg_sim_execution *execution) {
  xg_sim_envelope envelope = call->envelope;
  envelope.seconds = execution->clock->seconds;
  xg_sim_payload *payload = NULL;
  if (call->input) {
    uint64_t size = xg_sim_nccl_input_bytes(&envelope, communicator->rank_count);
    const void *bytes = xg_sim_read_bytes(execution, call->input, size);
    if (!bytes) return false;
    if (xg_sim_moves_data(size) && !(payload = xg_sim_new_payload(bytes, size)))
      return xg_sim_fail(execution->fault, XG_SIM_FAULT_OUT_OF_MEMORY,
                         "the host cannot hold the data of %s", execution->label);
  }
  for (int peer = 0; peer < communicator->rank_count; peer++)
    if (!is_point_to_point(&envelope) || peer == envelope.peer)
      xg_sim_write_to_peer(communicator, &devices[execution->device].exchange, peer, envelope,
                           payload);
  xg_sim_release_payload(payload);
  return true;
}

static bool run_post(const xg_sim_task *task, xg_sim_execution *execution) {
  const group_task *group = (const group_task *)task;
  xg_sim_communicator *communicator = communicator_of(group);
  if (!communicator) return true;
  if (!check_order(execution)) return false;
  devices[task->device].communicator = communicator;
  note_latest(execution);
  for (size_t i = 0; i < group->count; i++)
    if (!post_call(communicator, &group->calls[i], execution)) return false;
  return true;
}

// Follows the devices that wait for one another. Returns the next on a way to `goal`, or -1.
static int find_wait_for(int goal, int waiter, bool *is_visited) {
  device_state *device = &devices[waiter];
  if (is_visited[waiter] || !device->communicator) return -1;
  is_visited[waiter] = true;
  if (xg_sim_has_all_replies(device->communicator, &device->exchange)) return -1;
  for (size_t i = 0; i < device->exchange.count; i++) {
    const xg_sim_reply *reply = &device->exchange.replies[i];
    int peer = xg_sim_device_of_rank(device->communicator->world, reply->route.source);
    if (reply->message || peer < 0) continue;
    if (peer == goal || find_wait_for(goal, peer, is_visited) >= 0) return peer;
  }
  return -1;
}

static int find_deadlocked_peer(int device) {
  bool is_visited[XG_SIM_MOST_DEVICES] = {0};
  return find_wait_for(device, device, is_visited);
}

static bool is_blocked(const xg_sim_task *task) {
  xg_sim_communicator *communicator = communicator_of((const group_task *)task);
  return communicator && !xg_sim_has_all_replies(communicator, &devices[task->device].exchange) &&
         find_deadlocked_peer(task->device) < 0;
}

enum { DESCRIPTION_BYTES = 160 };

static void describe(const xg_sim_envelope *call, char out_text[DESCRIPTION_BYTES]) {
  static const char *const types[] = {"ncclInt8",    "ncclUint8",   "ncclInt32",   "ncclUint32",
                                      "ncclInt64",   "ncclUint64",  "ncclFloat16", "ncclFloat32",
                                      "ncclFloat64", "ncclBfloat16"};
  static const char *const reductions[] = {"ncclSum", "ncclProd", "ncclMax", "ncclMin"};
  char detail[32] = "", capture[48] = "";
  if (call->function == XG_SIM_BROADCAST) snprintf(detail, sizeof detail, " from %d", call->peer);
  if (call->function == XG_SIM_ALL_REDUCE || call->function == XG_SIM_REDUCE_SCATTER)
    snprintf(detail, sizeof detail, " by %s", reductions[call->reduction]);
  if (call->capture) snprintf(capture, sizeof capture, ", from capture %" PRIu64, call->capture);
  snprintf(out_text, DESCRIPTION_BYTES, "%s of %" PRIu64 " %s%s%s",
           xg_sim_nccl_function_name(call->function), call->count, types[call->type], detail,
           capture);
}

static bool check_match(const xg_sim_communicator *communicator, const xg_sim_envelope *ours,
                        const xg_sim_reply *reply, xg_sim_execution *execution) {
  const xg_sim_envelope *theirs = &reply->message->envelope;
  if (ours->type == theirs->type && ours->count == theirs->count &&
      ours->capture == theirs->capture &&
      (is_point_to_point(ours) ||
       (ours->function == theirs->function && ours->reduction == theirs->reduction &&
        ours->peer == theirs->peer)))
    return true;
  char first[DESCRIPTION_BYTES], second[DESCRIPTION_BYTES];
  describe(ours, first);
  describe(theirs, second);
  return xg_sim_fail(execution->fault, XG_SIM_FAULT_DEADLOCK,
                     "mismatched collectives: rank %d calls %s, and rank %d calls %s",
                     communicator->rank, first, reply->peer, second);
}

// Under sampling, a large message has no data.
static void combine(const xg_sim_communicator *communicator, const xg_sim_envelope *call,
                    const xg_sim_reply *reply, char *output) {
  const xg_sim_payload *payload = reply->message->payload;
  if (!payload) return;
  size_t bytes = call->count * (size_t)xg_sim_nccl_type_bytes(call->type);
  bool scatters = call->function == XG_SIM_REDUCE_SCATTER;
  const char *part = payload->bytes + (scatters ? bytes * (size_t)communicator->rank : 0);
  if ((scatters || call->function == XG_SIM_ALL_REDUCE) && reply->peer > 0)
    xg_sim_nccl_reduce(call, part, output);
  else
    memcpy(output + (call->function == XG_SIM_ALL_GATHER ? bytes * (size_t)reply->peer : 0), part,
           bytes);
}

// Collectives go round a ring, and an all-reduce twice. A group's calls are all under way at once.
static void add_traffic(const xg_sim_communicator *communicator, const xg_sim_envelope *call,
                        xg_sim_transfer *transfer, double *sent_bytes) {
  double bytes = (double)call->count * xg_sim_nccl_type_bytes(call->type);
  int ranks = communicator->rank_count, hops = is_point_to_point(call) ? 1 : ranks - 1;
  if (is_point_to_point(call) && call->peer == communicator->rank) return;
  if (call->function == XG_SIM_ALL_REDUCE) hops *= 2, bytes /= ranks;
  if (call->function != XG_SIM_BROADCAST) bytes *= hops;
  *(call->function == XG_SIM_SEND ? sent_bytes : &transfer->bytes) += bytes;
  transfer->hops = (int)xg_max(transfer->hops, hops);
}

static void charge(const xg_sim_communicator *communicator, const group_task *group,
                   xg_sim_execution *execution) {
  const xg_sim_exchange *exchange = &devices[execution->device].exchange;
  xg_sim_transfer transfer = {.is_collective = true};
  for (size_t i = 0; i < exchange->count; i++) {
    const xg_sim_message *message = exchange->replies[i].message;
    transfer.crosses_hosts |= xg_sim_device_of_rank(communicator->world, message->route.source) < 0;
    // Each process has a clock of its own.
    if (xg_sim_device_of_rank(communicator->world, message->route.source) >= 0)
      transfer.waiting_seconds =
          fmax(transfer.waiting_seconds, message->envelope.seconds - execution->clock->seconds);
  }
  double sent_bytes = 0;
  for (size_t i = 0; i < group->count; i++)
    add_traffic(communicator, &group->calls[i].envelope, &transfer, &sent_bytes);
  transfer.bytes = fmax(transfer.bytes, sent_bytes);
  xg_sim_charge_transfer(execution, transfer);
}

// An aborted group leaves its outputs with whatever they held.
static bool deliver(const xg_sim_communicator *communicator, const group_task *group,
                    xg_sim_execution *execution) {
  const xg_sim_reply *reply = devices[execution->device].exchange.replies;
  for (size_t i = 0; i < group->count; i++) {
    const xg_sim_nccl_call *call = &group->calls[i];
    uint64_t size = xg_sim_nccl_output_bytes(&call->envelope, group->rank_count);
    char *output = call->output ? xg_sim_write_bytes(execution, call->output, size) : NULL;
    if (call->output && !output) return false;
    int peers = !communicator ? 0 : is_point_to_point(&call->envelope) ? 1 : group->rank_count;
    for (int j = 0; j < peers; j++, reply++) {
      if (!check_match(communicator, &call->envelope, reply, execution)) return false;
      if (output) combine(communicator, &call->envelope, reply, output);
    }
  }
  return true;
}

static bool run_delivery(const xg_sim_task *task, xg_sim_execution *execution) {
  const group_task *group = (const group_task *)task;
  const xg_sim_communicator *communicator = communicator_of(group);
  int peer = communicator ? find_deadlocked_peer(task->device) : -1;
  if (peer >= 0)
    return xg_sim_fail(execution->fault, XG_SIM_FAULT_DEADLOCK,
                       "deadlock: device %d waits in %s for device %d, which is in %s and cannot "
                       "go on without it",
                       task->device, task->label, peer, devices[peer].label);
  if (!deliver(communicator, group, execution)) return false;
  if (!communicator) return true;
  xg_sim.totals.collectives++;
  charge(communicator, group, execution);
  note_latest(execution);
  land(&devices[task->device]);
  return true;
}

static void release_group(const xg_sim_task *task) {
  const group_task *group = (const group_task *)task;
  if (!xg_sim_is_live(&xg_sim_communicator_kind, group->communicator)) return;
  xg_sim_communicator *owner = xg_sim_find_object(&xg_sim_communicator_kind, group->communicator);
  owner->tasks--;
  owner->captured_tasks -= group->is_captured;
}

// A capture is itself collective, so each is numbered. Sends and receives only have to agree that
// they are captured.
static xg_sim_task *make_task(xg_sim_communicator *communicator, const xg_sim_nccl_group *calls,
                              bool is_captured, xg_sim_task_function *run) {
  const char *label = xg_sim_nccl_function_name(calls->calls[0].envelope.function);
  size_t bytes = calls->count * sizeof *calls->calls;
  group_task *group = xg_sim_new_library_task(sizeof *group + bytes, label, run);
  group->task.device = communicator->device;
  group->task.release = release_group;
  group->communicator = communicator->handle;
  group->is_captured = is_captured;
  group->rank_count = communicator->rank_count;
  group->count = calls->count;
  memcpy(group->calls, calls->calls, bytes);
  communicator->tasks++;
  communicator->captured_tasks += is_captured;
  return &group->task;
}

static bool do_nothing(const xg_sim_task *task, xg_sim_execution *execution) {
  (void)task, (void)execution;
  return true;
}

// To let captured and plain launches mix, NCCL puts a captured one between two event nodes.
static xg_sim_task *make_event_node(const xg_sim_communicator *communicator, CUgraphNodeType type) {
  xg_sim_task *task = xg_sim_new_library_task(sizeof *task, "an event of NCCL's", do_nothing);
  task->type = type;
  task->device = communicator->device;
  task->unfit_for_conditional = "the event and host nodes of NCCL";
  return task;
}

CUresult xg_sim_launch_group(xg_sim_communicator *communicator, const xg_sim_nccl_group *group) {
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_open_stream(group->stream, &stream));
  bool is_captured = stream->capture != NULL;
  for (size_t i = 0; is_captured && i < group->count; i++) {
    xg_sim_envelope *call = &group->calls[i].envelope;
    call->capture = is_point_to_point(call) ? 1 : ++communicator->captures;
  }
  xg_sim_task *post = make_task(communicator, group, is_captured, run_post);
  xg_sim_task *delivery = make_task(communicator, group, is_captured, run_delivery);
  post->type = CU_GRAPH_NODE_TYPE_HOST;
  delivery->is_blocked = is_blocked;
  xg_sim_task *tasks[] = {
      is_captured ? make_event_node(communicator, CU_GRAPH_NODE_TYPE_WAIT_EVENT) : NULL, post,
      delivery,
      is_captured ? make_event_node(communicator, CU_GRAPH_NODE_TYPE_EVENT_RECORD) : NULL};
  CUresult error = CUDA_SUCCESS;
  for (int i = 0; i < XG_LENGTH(tasks); i++) {
    if (error != CUDA_SUCCESS)
      xg_sim_release_task(tasks[i]);
    else if (tasks[i])
      error = xg_sim_submit(group->stream, tasks[i]);
  }
  return error;
}
