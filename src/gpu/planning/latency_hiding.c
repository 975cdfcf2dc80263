// Hides collectives behind computation, by playing the routine on two engines: one that computes,
// on stream 0, and one that communicates, on stream 1. Each takes the ready node that comes first
// in the serial order, so computation passes over what still waits for a collective.
//
// The serial order keeps memory low, and a budget of bytes bounds each way of leaving it. The
// *frontier* is where the serial order would be after as much computation.
//  - A collective is *admitted* once its results fit the budget for those beyond the frontier. It
//    may then start, and the *feeders* that serve only collectives go ahead of other computation.
//  - Computation beyond the frontier has a budget for what it makes.
//  - Computation stops while the operands of collectives that have fallen behind exceed the budget.
#include <math.h>

#include "gpu/kernels/library/library.h"
#include "gpu/planning/queue.h"
#include "gpu/planning/scheduling.h"

enum { COMPUTING, COMMUNICATING, ENGINE_COUNT, NO_GOAL = INT32_MAX };

typedef struct {
  const xg_flow_node *node;  // NULL while it is idle.
  double finish;
} engine;

typedef struct {
  xg_arena *arena;
  const xg_schedule *serial;
  int count;
  int64_t budget;
  // By serial position.
  double *serial_seconds;  // The computation before it.
  int *goals;              // The first collective that it is or feeds, or NO_GOAL.
  bool *is_started;
  int64_t *early_bytes_at;  // What it made beyond the frontier.
  double slack_seconds;     // How far computation may pass the frontier and count as in order.

  xg_schedule schedule;
  int *missing;                                // By node.
  xg_flow_queue collectives, feeders, others;  // That are ready. A feeder is also among the others.
  engine engines[ENGINE_COUNT];
  double now, computed_seconds;
  int started, oldest_unstarted, frontier, admitted;  // The last three are serial positions.
  int64_t fetched_bytes, early_bytes;
} player;

static bool is_collective(const xg_flow_node *node) {
  return node->instruction && xg_is_collective(node->instruction);
}

static int position_of(const player *self, const xg_flow_node *node) {
  return self->serial->positions[node->index];
}

static int64_t output_bytes(const xg_flow_node *node) {
  int64_t bytes = 0;
  for (int i = 0; i < node->outputs.count; i++)
    if (!node->outputs.items[i]->updates) bytes += node->outputs.items[i]->bytes;
  return bytes;
}

static int64_t operand_bytes(const xg_flow_node *node) {
  int64_t bytes = 0;
  for (int i = 0; i < node->operand_count; i++)
    if (xg_needs_space(node->operands[i].value)) bytes += node->operands[i].value->bytes;
  return bytes;
}

static int64_t fetched_by(const player *self, int position) {
  const xg_flow_node *node = self->serial->order[position];
  return is_collective(node) ? output_bytes(node) : 0;
}

// A node feeds if all that read its results do. Edges that only order an overwrite do not count.
static int find_goal(const player *self, const xg_flow_node *node) {
  if (is_collective(node)) return position_of(self, node);
  int goal = NO_GOAL;
  for (int i = 0; node->instruction && i < node->outputs.count; i++) {
    const xg_flow_value *value = node->outputs.items[i];
    for (int j = 0; j < value->uses.count; j++) {
      int readers = self->goals[position_of(self, value->uses.items[j]->node)];
      if (readers == NO_GOAL) return NO_GOAL;
      goal = (int)xg_min(goal, readers);
    }
  }
  return goal;
}

static void survey(player *self) {
  for (int i = self->count - 1; i >= 0; i--)
    self->goals[i] = find_goal(self, self->serial->order[i]);
  for (int i = 0; i < self->count; i++) {
    const xg_flow_node *node = self->serial->order[i];
    double seconds = node->facts->cost.seconds;
    self->serial_seconds[i + 1] = self->serial_seconds[i] + (is_collective(node) ? 0 : seconds);
    if (is_collective(node)) self->slack_seconds = fmax(self->slack_seconds, seconds);
  }
}

static void make_ready(player *self, xg_flow_node *node) {
  int position = position_of(self, node), goal = self->goals[position];
  xg_enqueue(self->arena, is_collective(node) ? &self->collectives : &self->others,
             (xg_queue_entry){0, position, node});
  if (!is_collective(node) && goal != NO_GOAL)
    xg_enqueue(self->arena, &self->feeders, (xg_queue_entry){goal, position, node});
}

static void move_frontier(player *self) {
  while (self->oldest_unstarted < self->count && self->is_started[self->oldest_unstarted])
    self->oldest_unstarted++;
  while (self->frontier < self->count &&
         (self->frontier <= self->oldest_unstarted ||
          self->serial_seconds[self->frontier] <= self->computed_seconds)) {
    if (self->frontier < self->admitted) self->fetched_bytes -= fetched_by(self, self->frontier);
    self->early_bytes -= self->early_bytes_at[self->frontier++];
  }
  self->admitted = (int)xg_max(self->admitted, self->frontier);
  while (self->admitted < self->count &&
         self->fetched_bytes + fetched_by(self, self->admitted) <= self->budget)
    self->fetched_bytes += fetched_by(self, self->admitted++);
}

static void start(player *self, xg_flow_node *node, int stream) {
  xg_schedule *schedule = &self->schedule;
  self->engines[stream] = (engine){node, self->now + node->facts->cost.seconds};
  self->is_started[position_of(self, node)] = true;
  if (stream == COMPUTING) self->computed_seconds += node->facts->cost.seconds;
  schedule->streams[node->index] = stream;
  schedule->stream_count = (int)xg_max(schedule->stream_count, stream + 1);
  schedule->positions[node->index] = self->started;
  schedule->order[self->started++] = node;
  move_frontier(self);
}

// NULL if the queue is empty.
static const xg_queue_entry *first_unstarted(const player *self, xg_flow_queue *queue) {
  while (queue->count > 0 && self->is_started[queue->items[0].rank]) xg_dequeue(queue);
  return queue->count > 0 ? queue->items : NULL;
}

// A loop with collectives in it takes both engines.
static void communicate(player *self) {
  const xg_flow_node *computing = self->engines[COMPUTING].node;
  if (self->engines[COMMUNICATING].node || (computing && computing->facts->communicates)) return;
  const xg_queue_entry *next = first_unstarted(self, &self->collectives);
  if (next && next->rank < self->admitted)
    start(self, xg_dequeue(&self->collectives), COMMUNICATING);
}

// Behind the frontier there are few, unless this stops computation.
static bool is_too_far_behind(const player *self) {
  int64_t bytes = 0;
  for (int i = 0; i < self->collectives.count; i++)
    if (self->collectives.items[i].rank < self->frontier)
      bytes += operand_bytes(self->collectives.items[i].node);
  return bytes > self->budget;
}

static bool may_start(const player *self, const xg_flow_node *node) {
  return !node->facts->communicates || !self->engines[COMMUNICATING].node;
}

static bool is_early(const player *self, int position) {
  return position >= self->frontier &&
         self->serial_seconds[position] > self->computed_seconds + self->slack_seconds;
}

static bool start_if_affordable(player *self, const xg_queue_entry *entry) {
  int64_t bytes = is_early(self, entry->rank) ? output_bytes(entry->node) : 0;
  if (!may_start(self, entry->node) || (bytes > 0 && self->early_bytes + bytes > self->budget))
    return false;
  self->early_bytes += self->early_bytes_at[entry->rank] = bytes;
  start(self, entry->node, COMPUTING);
  return true;
}

static void compute(player *self) {
  if (self->engines[COMPUTING].node) return;
  if (self->engines[COMMUNICATING].node && is_too_far_behind(self)) return;
  const xg_queue_entry *feeder = first_unstarted(self, &self->feeders);
  if (feeder && feeder->key < self->admitted && start_if_affordable(self, feeder)) return;
  const xg_queue_entry *next = first_unstarted(self, &self->others);
  if (next) start_if_affordable(self, next);
}

// Advances to the next time at which a node ends. The oldest unstarted node is never held back
// while both engines are idle, so there always is one.
static void advance(player *self) {
  engine *first = &self->engines[COMPUTING], *other = &self->engines[COMMUNICATING];
  if (!first->node || (other->node && other->finish < first->finish)) first = other;
  const xg_flow_node *node = first->node;
  assert(node);
  self->now = first->finish;
  first->node = NULL;
  self->schedule.retirements[node->index] = self->started - 1;
  for (int i = 0; i < node->successors.count; i++)
    if (--self->missing[node->successors.items[i]->index] == 0)
      make_ready(self, node->successors.items[i]);
}

xg_schedule xg_hide_latency(xg_arena *arena, const xg_flow *flow, const xg_schedule *serial,
                            int64_t ahead_bytes) {
  int count = flow->nodes.count;
  player self = {.arena = arena,
                 .serial = serial,
                 .count = count,
                 .budget = ahead_bytes,
                 .serial_seconds = XG_NEW_ARRAY(arena, double, count + 1),
                 .goals = XG_NEW_ARRAY(arena, int, count),
                 .is_started = XG_NEW_ARRAY(arena, bool, count),
                 .early_bytes_at = XG_NEW_ARRAY(arena, int64_t, count),
                 .schedule = xg_blank_schedule(arena, flow),
                 .missing = xg_count_predecessors(arena, flow)};
  survey(&self);
  make_ready(&self, flow->start);
  move_frontier(&self);
  while (self.started < count) {
    communicate(&self);
    compute(&self);
    communicate(&self);
    advance(&self);
  }
  self.schedule.seconds = self.now;
  return self.schedule;
}
