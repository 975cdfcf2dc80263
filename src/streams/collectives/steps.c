// A step becomes one group of NCCL's calls, and so one kernel. Reductions, gathers and broadcasts
// use a communicator of their groups. The others are sends and receives on that of all ranks.
#include "streams/collectives/steps.h"

#include <inttypes.h>

#include "streams/collectives/member.h"
#include "streams/transfer.h"

typedef enum { SEND, RECEIVE, COLLECTIVE } call_kind;

typedef struct {
  call_kind kind;
  xg_device_address input, output;
  int64_t bytes;  // Of the input.
  int peer;
} nccl_call;

// One step on one device.
typedef struct {
  xg_arena arena;
  xg_run *run;
  const xg_step *step;
  const xg_plan_grouping *grouping;
  const int *group;  // The ranks of this device's, or NULL if it is in none.
  const xg_connection *connection;
  CUstream stream;
  XG_VECTOR(nccl_call) calls;
} issuer;

static const xg_plan_grouping *grouping_of(const xg_run *run, const xg_step *step) {
  return &run->program->plan->distribution->groupings[step->collective.grouping];
}

static bool is_point_to_point(xg_collective_kind kind) {
  return kind == XG_COLLECTIVE_ALL_TO_ALL || kind == XG_COLLECTIVE_RAGGED_ALL_TO_ALL ||
         kind == XG_COLLECTIVE_PERMUTE;
}

xg_status xg_connect_collectives(xg_run *run) {
  xg_program *program = run->program;
  int count = program->placement.steps.count;
  xg_connection **connections = XG_NEW_ARRAY(&program->arena, xg_connection *, count);
  XG_TRY(xg_scope_relax(&run->scope));
  for (int i = 0; i < count; i++) {
    const xg_step *step = program->placement.steps.items[i]->step;
    connections[i] = program->member->world;
    if (step->kind != XG_STEP_COLLECTIVE || is_point_to_point(step->collective.kind)) continue;
    xg_status status =
        xg_member_split(&run->scope, program->member, grouping_of(run, step), &connections[i]);
    XG_TRY(xg_status_annotate(status, "connecting the groups of %s", step->name));
  }
  program->connections = connections;
  return XG_OK;
}

xg_status xg_await_earlier_collectives(xg_run *run) {
  return XG_CUDA(&run->scope, cuStreamWaitEvent, run->stream, run->program->member->last_run, 0);
}

xg_status xg_mark_end_of_collectives(xg_run *run) {
  return XG_CUDA(&run->scope, cuEventRecord, run->program->member->last_run, run->stream);
}

static ncclDataType_t nccl_type(xg_type type) {
  static const ncclDataType_t types[] = {
      [XG_S8] = ncclInt8,     [XG_U8] = ncclUint8,      [XG_S32] = ncclInt32,
      [XG_U32] = ncclUint32,  [XG_S64] = ncclInt64,     [XG_U64] = ncclUint64,
      [XG_F16] = ncclFloat16, [XG_BF16] = ncclBfloat16, [XG_F32] = ncclFloat32,
      [XG_F64] = ncclFloat64};
  assert(xg_nccl_reduces_type(type));
  return types[type];
}

static ncclResult_t make_call(const issuer *self, const xg_nccl *nccl, const nccl_call *call) {
  static const ncclRedOp_t reductions[] = {[XG_BY_SUM] = ncclSum,
                                           [XG_BY_PRODUCT] = ncclProd,
                                           [XG_BY_MAXIMUM] = ncclMax,
                                           [XG_BY_MINIMUM] = ncclMin};
  const xg_plan_collective *collective = &self->step->collective;
  ncclComm_t handle = self->connection->handle;
  void *input = xg_as_pointer(call->input), *output = xg_as_pointer(call->output);
  size_t bytes = (size_t)call->bytes;
  if (call->kind == SEND)
    return nccl->ncclSend(input, bytes, ncclUint8, call->peer, handle, self->stream);
  if (call->kind == RECEIVE)
    return nccl->ncclRecv(output, bytes, ncclUint8, call->peer, handle, self->stream);
  if (collective->kind == XG_COLLECTIVE_ALL_GATHER)
    return nccl->ncclAllGather(input, output, bytes, ncclUint8, handle, self->stream);
  if (collective->kind == XG_COLLECTIVE_BROADCAST)
    return nccl->ncclBroadcast(input, output, bytes, ncclUint8, 0, handle, self->stream);
  bool scatters = collective->kind == XG_COLLECTIVE_REDUCE_SCATTER;
  size_t count = bytes / (size_t)xg_type_bytes(collective->type) /
                 (size_t)(scatters ? self->grouping->group_size : 1);
  return (scatters ? nccl->ncclReduceScatter : nccl->ncclAllReduce)(
      input, output, count, nccl_type(collective->type), reductions[collective->reduction], handle,
      self->stream);
}

static bool is_accepted(ncclResult_t result) {
  return result == ncclSuccess || result == ncclInProgress;
}

// A group is ended whatever happened in it.
static ncclResult_t make_calls(const issuer *self, const xg_nccl *nccl) {
  ncclResult_t result = nccl->ncclGroupStart();
  if (!is_accepted(result)) return result;
  for (int i = 0; i < self->calls.count && is_accepted(result); i++)
    result = make_call(self, nccl, &self->calls.items[i]);
  ncclResult_t ending = nccl->ncclGroupEnd();
  self->run->scope.counts.driver_calls += self->calls.count + 2;
  return is_accepted(result) ? ending : result;
}

static xg_status report_progress(const issuer *self, unsigned code) {
  return XG_CUDA(&self->run->scope, cuMemsetD32Async,
                 self->run->program->member->progress_on_device, code, 1, self->stream);
}

static xg_status report_start(issuer *self) {
  const xg_step *step = self->step;
  xg_clique_member *member = self->run->program->member;
  bool has_source = step->source && *step->source;
  const char *description = xg_arena_printf(&self->arena, "%s%s%s%s of %s", step->name,
                                            has_source ? " (" : "", has_source ? step->source : "",
                                            has_source ? ")" : "", self->run->program->plan->name);
  XG_TRY(xg_member_lock(member));
  unsigned code = xg_watchdog_code(member, description);
  xg_member_unlock(member);
  return report_progress(self, code);
}

// The kernel is on the stream only once the group is no longer in progress.
static xg_status launch_calls(issuer *self) {
  xg_clique_member *member = self->run->program->member;
  if (self->calls.count == 0) return XG_OK;
  XG_TRY(report_start(self));
  XG_TRY(xg_member_lock(member));
  ncclResult_t result = make_calls(self, member->clique->nccl);
  xg_member_unlock(member);
  self->calls.count = 0;
  XG_TRY(xg_member_await(member, self->connection, result));
  return report_progress(self, XG_COLLECTIVE_ENDED);
}

static void add_send(issuer *self, xg_device_address input, int64_t bytes, int peer) {
  if (bytes > 0) XG_PUSH(&self->arena, &self->calls, (nccl_call){SEND, input, 0, bytes, peer});
}

static void add_receive(issuer *self, xg_device_address output, int64_t bytes, int peer) {
  if (bytes > 0) XG_PUSH(&self->arena, &self->calls, (nccl_call){RECEIVE, 0, output, bytes, peer});
}

static void add_all_to_all(issuer *self, xg_device_address input, xg_device_address output,
                           int64_t bytes) {
  int64_t part = bytes / self->grouping->group_size;
  for (int i = 0; i < self->grouping->group_size; i++) {
    add_send(self, input + (uint64_t)(i * part), part, self->group[i]);
    add_receive(self, output + (uint64_t)(i * part), part, self->group[i]);
  }
}

// Returns whether this device is a target.
static bool add_permute(issuer *self, xg_device_address input, xg_device_address output,
                        int64_t bytes) {
  int rank = self->run->program->member->rank;
  bool is_target = false;
  for (int i = 0; i < self->grouping->rank_count; i += 2) {
    int source = self->grouping->ranks[i], target = self->grouping->ranks[i + 1];
    if (source == rank) add_send(self, input, bytes, target);
    if (target == rank) add_receive(self, output, bytes, source);
    is_target |= target == rank;
  }
  return is_target;
}

static xg_status add_array(issuer *self, const xg_slice *from, const xg_slice *to) {
  xg_collective_kind kind = self->step->collective.kind;
  xg_device_address input = xg_run_address(self->run, from), output = xg_run_address(self->run, to);
  if (kind == XG_COLLECTIVE_PERMUTE ? !add_permute(self, input, output, from->size) : !self->group)
    return XG_CUDA(&self->run->scope, cuMemsetD8Async, output, 0, (size_t)to->size, self->stream);
  if (kind == XG_COLLECTIVE_ALL_TO_ALL) add_all_to_all(self, input, output, from->size);
  if (!is_point_to_point(kind))
    XG_PUSH(&self->arena, &self->calls, (nccl_call){COLLECTIVE, input, output, from->size, 0});
  return XG_OK;
}

static xg_status issue_dense(issuer *self) {
  const xg_slice *buffers = self->step->buffers;
  for (int i = 0, count = self->step->buffer_count / 2; i < count; i++)
    XG_TRY(add_array(self, &buffers[i], &buffers[count + i]));
  return launch_calls(self);
}

// Adds a call for each run of rows in a buffer. The offsets and sizes are on the device.
static xg_status add_runs(issuer *self, call_kind kind, xg_device_address offsets,
                          xg_device_address sizes) {
  const xg_slice *buffer = &self->step->buffers[kind == SEND ? XG_RAGGED_INPUT : XG_RAGGED_OUTPUT];
  int64_t bytes = self->step->buffers[XG_RAGGED_INPUT_OFFSETS].size,
          count = bytes / (int64_t)sizeof(int64_t);
  int64_t row_bytes = self->step->collective.row_bytes, rows = buffer->size / row_bytes;
  int64_t *starts = XG_NEW_ARRAY(&self->arena, int64_t, 2 * count), *lengths = starts + count;
  xg_executor *executor = self->run->program->executor;
  XG_TRY(xg_transfer_to_host(executor, starts, offsets, bytes, self->stream));
  XG_TRY(xg_transfer_to_host(executor, lengths, sizes, bytes, self->stream));
  self->run->scope.counts.host_waits += 2;
  for (int64_t i = 0; i < count; i++) {
    if (lengths[i] == 0) continue;
    if (starts[i] < 0 || lengths[i] < 0 || lengths[i] > rows - starts[i])
      return xg_invalid("%" PRId64 " rows from row %" PRId64
                        " do not fit the %s, which has %" PRId64,
                        lengths[i], starts[i], kind == SEND ? "input" : "output", rows);
    xg_device_address address =
        xg_run_address(self->run, buffer) + (uint64_t)(starts[i] * row_bytes);
    int peer = self->group[i / (count / self->grouping->group_size)];
    (kind == SEND ? add_send : add_receive)(self, address, lengths[i] * row_bytes, peer);
  }
  return XG_OK;
}

// Senders know where their rows go and how many there are, so they first tell the receivers.
static xg_status issue_ragged(issuer *self) {
  if (!self->group) return XG_OK;
  const xg_device_address *buffers =
      XG_COPY_ARRAY(&self->arena, xg_run_buffer_table(self->run, self->step), XG_RAGGED_BUFFERS);
  int64_t bytes = self->step->buffers[XG_RAGGED_INPUT_OFFSETS].size;
  xg_device_address offsets = buffers[XG_RAGGED_SCRATCH], sizes = offsets + (uint64_t)bytes;
  add_all_to_all(self, buffers[XG_RAGGED_OUTPUT_OFFSETS], offsets, bytes);
  add_all_to_all(self, buffers[XG_RAGGED_SEND_SIZES], sizes, bytes);
  XG_TRY(launch_calls(self));
  XG_TRY(add_runs(self, SEND, buffers[XG_RAGGED_INPUT_OFFSETS], buffers[XG_RAGGED_SEND_SIZES]));
  XG_TRY(add_runs(self, RECEIVE, offsets, sizes));
  return launch_calls(self);
}

xg_status xg_issue_collective(xg_run *run, const xg_placed_step *placed) {
  assert(run->program->connections);
  const xg_plan_grouping *grouping = grouping_of(run, placed->step);
  int place = xg_place_of_rank(grouping, run->program->member->rank);
  issuer self = {.run = run,
                 .step = placed->step,
                 .grouping = grouping,
                 .group = place < 0 ? NULL : &grouping->ranks[place - place % grouping->group_size],
                 .connection = run->program->connections[placed->index],
                 .stream = xg_run_stream(run, placed->stream)};
  bool is_ragged = placed->step->collective.kind == XG_COLLECTIVE_RAGGED_ALL_TO_ALL;
  xg_status status = is_ragged ? issue_ragged(&self) : issue_dense(&self);
  xg_arena_release(&self.arena);
  return status;
}
