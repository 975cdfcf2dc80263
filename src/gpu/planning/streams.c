// Stream partitioning, by playing the routine on a model of the device. Whenever a node ends, the
// ready ones start in their serial order for as long as the device has room for them. So kernels
// that fill the device stay in line on stream 0, and only those that leave it partly idle overlap.
// A node follows a predecessor onto its stream where it can, which takes no event.
#include <math.h>

#include "core/ir/lapack_call.h"
#include "gpu/planning/queue.h"
#include "gpu/planning/scheduling.h"

// A kernel that uses this much of the device runs alone, and none counts for less than the least.
// The first is a guess: what ran beside it would only take turns with it.
static const double filling_utilization = 0.75, least_utilization = 1e-3;

typedef struct {
  xg_flow_node *last;
  bool is_busy;
} stream_state;

typedef struct {
  xg_arena *arena;
  const xg_schedule *serial;
  int stream_limit, window;
  double event_seconds;
  xg_schedule schedule;
  stream_state *streams;
  double now, load;
  int started, oldest_unstarted;
  double *finishes;  // By node.
  int *missing;
  bool *is_started;
  xg_flow_queue ready;
} device_model;

// A custom call does work of unknown size, and its side effects stay on one stream.
static double share_of_device(const xg_flow_node *node) {
  double utilization = node->facts->cost.utilization;
  bool is_custom = node->instruction && node->instruction->opcode == XG_OPCODE_CUSTOM_CALL &&
                   !xg_is_lapack_call(node->instruction);
  return is_custom || utilization >= filling_utilization ? 1 : fmax(utilization, least_utilization);
}

// Returns -1 if all are busy.
static int choose_stream(const device_model *self, const xg_flow_node *node) {
  if (share_of_device(node) == 1) return 0;
  const xg_flow_node *followed = NULL;
  for (int i = 0; i < node->predecessors.count; i++) {
    const xg_flow_node *earlier = node->predecessors.items[i];
    if (self->streams[self->schedule.streams[earlier->index]].last != earlier) continue;
    if (!followed || self->finishes[earlier->index] > self->finishes[followed->index])
      followed = earlier;
  }
  if (followed) return self->schedule.streams[followed->index];
  for (int i = 0; i < self->stream_limit; i++)
    if (!self->streams[i].is_busy) return i;
  return -1;
}

static void start(device_model *self, xg_flow_node *node, int stream) {
  assert(!self->is_started[node->index] && self->missing[node->index] == 0);
  xg_schedule *schedule = &self->schedule;
  double begin = self->now;
  for (int i = 0; i < node->predecessors.count; i++) {
    int earlier = node->predecessors.items[i]->index;
    if (schedule->streams[earlier] != stream)
      begin = fmax(begin, self->finishes[earlier] + self->event_seconds);
  }
  self->finishes[node->index] = begin + node->facts->cost.seconds;
  self->streams[stream] = (stream_state){node, true};
  self->load += share_of_device(node);
  self->is_started[node->index] = true;
  schedule->streams[node->index] = stream;
  schedule->stream_count = (int)xg_max(schedule->stream_count, stream + 1);
  schedule->positions[node->index] = self->started;
  schedule->order[self->started++] = node;
}

static void start_what_fits(device_model *self) {
  while (self->ready.count > 0) {
    while (self->is_started[self->serial->order[self->oldest_unstarted]->index])
      self->oldest_unstarted++;
    const xg_queue_entry *next = &self->ready.items[0];
    if (next->rank - self->oldest_unstarted >= self->window) return;
    if (self->load + share_of_device(next->node) > 1) return;
    int stream = choose_stream(self, next->node);
    if (stream < 0) return;
    start(self, xg_dequeue(&self->ready), stream);
  }
}

static void make_ready(device_model *self, xg_flow_node *node) {
  xg_enqueue(self->arena, &self->ready,
             (xg_queue_entry){0, self->serial->positions[node->index], node});
}

static void retire(device_model *self, const xg_flow_node *node) {
  self->schedule.retirements[node->index] = self->started - 1;
  for (int i = 0; i < node->successors.count; i++)
    if (--self->missing[node->successors.items[i]->index] == 0)
      make_ready(self, node->successors.items[i]);
}

// Advances to the next time at which a node ends.
static void advance(device_model *self) {
  self->now = INFINITY;
  for (int i = 0; i < self->stream_limit; i++)
    if (self->streams[i].is_busy)
      self->now = fmin(self->now, self->finishes[self->streams[i].last->index]);
  self->load = 0;
  for (int i = 0; i < self->stream_limit; i++) {
    stream_state *stream = &self->streams[i];
    if (!stream->is_busy) continue;
    stream->is_busy = self->finishes[stream->last->index] > self->now;
    if (stream->is_busy)
      self->load += share_of_device(stream->last);
    else
      retire(self, stream->last);
  }
}

xg_schedule xg_partition_streams(xg_arena *arena, const xg_target *target, const xg_flow *flow,
                                 const xg_schedule *serial, int stream_limit, int window) {
  int count = flow->nodes.count;
  device_model self = {.arena = arena,
                       .serial = serial,
                       .stream_limit = stream_limit,
                       .window = window,
                       .event_seconds = target->costs->launch_seconds / 2,
                       .streams = XG_NEW_ARRAY(arena, stream_state, stream_limit),
                       .finishes = XG_NEW_ARRAY(arena, double, count),
                       .missing = xg_count_predecessors(arena, flow),
                       .is_started = XG_NEW_ARRAY(arena, bool, count)};
  self.schedule = xg_blank_schedule(arena, flow);
  make_ready(&self, flow->start);
  while (self.started < count) {
    start_what_fits(&self);
    advance(&self);
  }
  self.schedule.seconds = self.now;
  return self.schedule;
}
