// Orders that keep peak memory low. Finding the best is NP-hard and no heuristic always wins, so
// there are several, each near linear, and the caller keeps the one that packs tightest.
//
// Outputs count as memory from when they are written and donated inputs until they are dead, since
// their buffers are lent to other values for the rest of the time.
#include "gpu/planning/queue.h"
#include "gpu/planning/scheduling.h"

static int64_t kept_output_bytes(const xg_flow_node *node) {
  int64_t bytes = 0;
  for (int i = 0; i < node->outputs.count; i++)
    if (node->outputs.items[i]->uses.count > 0) bytes += node->outputs.items[i]->bytes;
  return bytes;
}

// Whether a node makes more than it could free, as a fill or a broadcast does.
static bool expands(const xg_flow_node *node) {
  int64_t growth = kept_output_bytes(node);
  for (int i = 0; i < node->operand_count; i++) {
    const xg_flow_use *use = &node->operands[i];
    if (!use->is_repeat && xg_needs_space(use->value)) growth -= use->value->bytes;
  }
  return growth > 0;
}

typedef struct {
  xg_flow_node *node;
  int next_predecessor;
} visit;

typedef struct {
  xg_arena *arena;
  bool backwards;  // Take a node's last predecessor first.
  bool *is_visited;
  XG_VECTOR(visit) stack;
  xg_flow_nodes order;
} demand_search;

// Appends whatever the node still lacks, depth first, and then the node.
static void demand(demand_search *search, xg_flow_node *node) {
  if (search->is_visited[node->index]) return;
  XG_PUSH(search->arena, &search->stack, (visit){node, 0});
  while (search->stack.count > 0) {
    visit *top = &search->stack.items[search->stack.count - 1];
    search->is_visited[top->node->index] = true;
    const xg_flow_nodes *predecessors = &top->node->predecessors;
    if (top->next_predecessor == predecessors->count) {
      XG_PUSH(search->arena, &search->order, top->node);
      search->stack.count--;
      continue;
    }
    int taken = top->next_predecessor++;
    xg_flow_node *next =
        predecessors->items[search->backwards ? predecessors->count - 1 - taken : taken];
    if (!search->is_visited[next->index]) XG_PUSH(search->arena, &search->stack, (visit){next, 0});
  }
}

typedef enum {
  AS_WRITTEN,
  EXPANSIONS_LATE,  // As written, but nodes that expand wait until they are needed.
  DEPTH_FIRST,
  DEPTH_FIRST_BACKWARDS,
} base_order;

static xg_flow_node **order_nodes(xg_arena *arena, const xg_flow *flow, base_order base) {
  if (base == AS_WRITTEN) return flow->nodes.items;
  demand_search search = {.arena = arena, .backwards = base == DEPTH_FIRST_BACKWARDS};
  search.is_visited = XG_NEW_ARRAY(arena, bool, flow->nodes.count);
  for (int i = 0; base == EXPANSIONS_LATE && i < flow->nodes.count; i++)
    if (!expands(flow->nodes.items[i])) demand(&search, flow->nodes.items[i]);
  demand(&search, flow->exit);
  return search.order.items;
}

// Which ready nodes go ahead of the base order.
typedef enum {
  NO_PRIORITY,
  FREEING_FIRST,      // Those that free as much as they make.
  NEARLY_FREE_FIRST,  // Also those that make little, since they may let others free a lot.
  LEAST_GROWTH_FIRST,
} priority;

typedef struct {
  xg_arena *arena;
  priority priority;
  int64_t tolerance;
  int *ranks, *missing;  // By node.
  int64_t *growth;       // By node: what running it now would add to the live bytes.
  bool *is_done;
  int *readers_left;  // By value.
  xg_flow_queue ready;
} list_scheduler;

// A node's growth only falls, so a newer entry for it leaves the queue before an older one.
static void offer(list_scheduler *self, xg_flow_node *node) {
  if (self->missing[node->index] > 0) return;
  int64_t growth = self->growth[node->index];
  int64_t key = self->priority == LEAST_GROWTH_FIRST ? growth : growth > self->tolerance;
  xg_enqueue(self->arena, &self->ready, (xg_queue_entry){key, self->ranks[node->index], node});
}

static void credit_last_reader(list_scheduler *self, const xg_flow_value *value) {
  if (self->readers_left[value->index] != 1 || !xg_needs_space(value)) return;
  for (int i = 0; i < value->uses.count; i++) {
    xg_flow_node *reader = value->uses.items[i]->node;
    if (self->is_done[reader->index]) continue;
    self->growth[reader->index] -= value->bytes;
    offer(self, reader);
    return;
  }
}

static void finish(list_scheduler *self, const xg_flow_node *node) {
  self->is_done[node->index] = true;
  for (int i = 0; i < node->operand_count; i++) {
    if (node->operands[i].is_repeat) continue;
    self->readers_left[node->operands[i].value->index]--;
    credit_last_reader(self, node->operands[i].value);
  }
  for (int i = 0; i < node->successors.count; i++) {
    self->missing[node->successors.items[i]->index]--;
    offer(self, node->successors.items[i]);
  }
}

static void count_readers(list_scheduler *self, const xg_flow *flow) {
  enum { NEARLY_FREE_FRACTION = 16 };  // Of the largest value: too little to set the peak.
  for (int i = 0; i < flow->values.count; i++) {
    const xg_flow_value *value = flow->values.items[i];
    for (int j = 0; j < value->uses.count; j++)
      self->readers_left[i] += !value->uses.items[j]->is_repeat;
    credit_last_reader(self, value);
    if (self->priority == NEARLY_FREE_FIRST && xg_needs_space(value))
      self->tolerance = xg_max(self->tolerance, value->bytes / NEARLY_FREE_FRACTION);
  }
}

static xg_flow_node **list_schedule(xg_arena *arena, const xg_flow *flow, xg_flow_node *const *base,
                                    priority which) {
  int count = flow->nodes.count;
  list_scheduler self = {.arena = arena,
                         .priority = which,
                         .ranks = XG_NEW_ARRAY(arena, int, count),
                         .missing = xg_count_predecessors(arena, flow),
                         .growth = XG_NEW_ARRAY(arena, int64_t, count),
                         .is_done = XG_NEW_ARRAY(arena, bool, count),
                         .readers_left = XG_NEW_ARRAY(arena, int, flow->values.count)};
  for (int i = 0; i < count; i++) {
    self.ranks[base[i]->index] = i;
    self.growth[base[i]->index] = kept_output_bytes(base[i]);
  }
  count_readers(&self, flow);
  xg_flow_nodes order = {0};
  for (offer(&self, flow->start); self.ready.count > 0;) {
    xg_flow_node *node = xg_dequeue(&self.ready);
    if (self.is_done[node->index]) continue;
    XG_PUSH(arena, &order, node);
    finish(&self, node);
  }
  assert(order.count == count && "the flow has no cycle");
  return order.items;
}

xg_flow_node **xg_propose_order(xg_arena *arena, const xg_flow *flow, int heuristic) {
  static const struct {
    base_order base;
    priority priority;
  } heuristics[] = {
      {AS_WRITTEN, NO_PRIORITY},
      {EXPANSIONS_LATE, FREEING_FIRST},
      {EXPANSIONS_LATE, NEARLY_FREE_FIRST},
      {DEPTH_FIRST, FREEING_FIRST},
      {DEPTH_FIRST_BACKWARDS, NEARLY_FREE_FIRST},
      {AS_WRITTEN, LEAST_GROWTH_FIRST},
  };
  if (heuristic >= XG_LENGTH(heuristics)) return NULL;
  xg_flow_node **base = order_nodes(arena, flow, heuristics[heuristic].base);
  priority which = heuristics[heuristic].priority;
  return which == NO_PRIORITY ? base : list_schedule(arena, flow, base, which);
}

xg_schedule xg_serial_schedule(xg_arena *arena, const xg_flow *flow, xg_flow_node **order) {
  int count = flow->nodes.count;
  xg_schedule schedule = {.order = order,
                          .positions = XG_NEW_ARRAY(arena, int, count),
                          .streams = XG_NEW_ARRAY(arena, int, count),
                          .stream_count = 1};
  for (int i = 0; i < count; i++) {
    schedule.positions[order[i]->index] = i;
    schedule.seconds += order[i]->facts->cost.seconds;
  }
  schedule.retirements = schedule.positions;
  return schedule;
}
