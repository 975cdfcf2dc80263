#include "sim/driver/graphs/replay.h"

#include <inttypes.h>

#include "sim/driver/timing.h"

typedef struct frame frame;

typedef struct {
  int unfinished_dependencies;
  xg_sim_vector_clock clock;  // After its dependencies, and then after itself.
  frame *body;                // While one runs.
} node_state;

// One run of one graph.
struct frame {
  const xg_sim_graph *graph;
  int *ready, ready_count, unfinished;
  xg_sim_vector_clock clock;  // After the nodes that have finished.
  node_state nodes[];
};

typedef struct {
  uint32_t value;
  bool is_defined, was_just_set;
} condition_state;

struct xg_sim_replay {
  xg_sim_graph *snapshot;
  frame *root;
  int device, stream;
  bool has_unchecked_conditions;
  condition_state conditions[];
};

static frame *enter_graph(const xg_sim_graph *graph, const xg_sim_vector_clock *clock) {
  int count = graph->nodes.count;
  frame *entered = xg_sim_new(sizeof *entered + (sizeof(node_state) + sizeof(int)) * count);
  *entered = (frame){
      .graph = graph, .ready = (int *)&entered->nodes[count], .unfinished = count, .clock = *clock};
  for (int i = 0; i < count; i++) {
    entered->nodes[i].unfinished_dependencies = graph->nodes.items[i]->dependencies.count;
    if (entered->nodes[i].unfinished_dependencies > 0) continue;
    entered->nodes[i].clock = *clock;
    entered->ready[entered->ready_count++] = i;
  }
  return entered;
}

static void destroy_frame(frame *run) {
  for (int i = 0; run && run->unfinished && i < run->graph->nodes.count; i++)
    destroy_frame(run->nodes[i].body);
  free(run);
}

xg_sim_replay *xg_sim_create_replay(xg_sim_graph *snapshot) {
  xg_sim_replay *replay =
      xg_sim_new(sizeof *replay + sizeof(condition_state) * snapshot->conditions.count);
  replay->snapshot = snapshot;
  replay->device = xg_sim_current_device();
  snapshot->references++;
  for (int i = 0; i < snapshot->conditions.count; i++) {
    const xg_sim_condition *condition = &snapshot->conditions.items[i];
    replay->conditions[i] =
        (condition_state){.value = condition->default_value, .is_defined = condition->has_default};
  }
  return replay;
}

static xg_sim_range place_of_condition(const xg_sim_replay *replay, int index) {
  uint64_t handle = replay->snapshot->conditions.items[index].handle;
  return (xg_sim_range){handle, handle + 1};
}

void xg_sim_destroy_replay(xg_sim_replay *replay) {
  if (!replay) return;
  for (int i = 0; i < replay->snapshot->conditions.count; i++)
    xg_sim_forget_accesses(place_of_condition(replay, i));
  destroy_frame(replay->root);
  xg_sim_release_graph(replay->snapshot);
  free(replay);
}

bool xg_sim_set_condition(xg_sim_execution *execution, uint64_t handle, uint32_t value) {
  xg_sim_replay *replay = execution->replay;
  for (int i = 0; replay && i < replay->snapshot->conditions.count; i++) {
    if (replay->snapshot->conditions.items[i].handle != handle) continue;
    replay->conditions[i] = (condition_state){value, .is_defined = true, .was_just_set = true};
    replay->has_unchecked_conditions = true;
    return true;
  }
  return false;
}

bool xg_sim_touch_conditions(xg_sim_execution *execution) {
  xg_sim_replay *replay = execution->replay;
  if (!replay || !replay->has_unchecked_conditions) return true;
  replay->has_unchecked_conditions = false;
  for (int i = 0; i < replay->snapshot->conditions.count; i++) {
    if (!replay->conditions[i].was_just_set) continue;
    replay->conditions[i].was_just_set = false;
    if (!xg_sim_touch(execution, XG_SIM_WRITES, place_of_condition(replay, i))) return false;
  }
  return true;
}

typedef struct {
  xg_sim_task task;
  int condition;
} test_task;

// Testing a condition is a task, so that it is checked like any other read.
static bool run_test(const xg_sim_task *task, xg_sim_execution *execution) {
  int index = ((const test_task *)task)->condition;
  xg_sim_range place = place_of_condition(execution->replay, index);
  if (!xg_sim_touch(execution, XG_SIM_READS, place)) return false;
  xg_sim_charge_condition(execution);
  return execution->replay->conditions[index].is_defined ||
         xg_sim_fail(execution->fault, XG_SIM_FAULT_UNWRITTEN,
                     "a conditional node tests handle %#" PRIx64
                     ", which has no default and which no earlier node set",
                     place.begin);
}

static const xg_sim_graph *choose_body(const xg_sim_node *node, uint32_t value) {
  uint32_t index = node->conditional_type == CU_GRAPH_COND_TYPE_SWITCH ? value : value == 0;
  return index < (uint32_t)node->bodies.count ? node->bodies.items[index] : NULL;
}

static xg_sim_progress start_body(xg_sim_replay *replay, const xg_sim_node *node,
                                  node_state *state) {
  const xg_sim_graph *body = node->bodies.items[0];
  if (node->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    test_task *test = xg_sim_new_task(sizeof *test, node->type, "a conditional node", run_test);
    test->task.device = replay->device;
    test->condition = node->condition;
    bool is_sound = xg_sim_perform(&test->task, replay->stream, replay, &state->clock);
    xg_sim_release_task(&test->task);
    if (!is_sound) return XG_SIM_STALLED;
    body = choose_body(node, replay->conditions[node->condition].value);
  }
  if (!body) return XG_SIM_FINISHED;
  state->body = enter_graph(body, &state->clock);
  return XG_SIM_UNFINISHED;
}

static xg_sim_progress step_frame(xg_sim_replay *replay, frame *run);

static xg_sim_progress step_node(xg_sim_replay *replay, const xg_sim_node *node,
                                 node_state *state) {
  if (node->task)
    return xg_sim_perform(node->task, replay->stream, replay, &state->clock) ? XG_SIM_FINISHED
                                                                             : XG_SIM_STALLED;
  if (node->bodies.count == 0) return XG_SIM_FINISHED;
  if (!state->body) return start_body(replay, node, state);
  xg_sim_progress progress = step_frame(replay, state->body);
  if (progress != XG_SIM_FINISHED) return progress;
  state->clock = state->body->clock;
  destroy_frame(state->body);
  state->body = NULL;
  bool repeats = node->type == CU_GRAPH_NODE_TYPE_CONDITIONAL &&
                 node->conditional_type == CU_GRAPH_COND_TYPE_WHILE;
  return repeats ? XG_SIM_UNFINISHED : XG_SIM_FINISHED;
}

static void pass_clock(xg_sim_vector_clock *to, const xg_sim_vector_clock *from) {
  xg_sim_join_clocks(to, from);
  to->lane = from->lane;
}

static void finish_node(frame *run, const xg_sim_node *node) {
  const xg_sim_vector_clock *clock = &run->nodes[node->index].clock;
  run->unfinished--;
  if (node->dependents.count == 0) pass_clock(&run->clock, clock);
  for (int i = 0; i < node->dependents.count; i++) {
    int next = node->dependents.items[i];
    pass_clock(&run->nodes[next].clock, clock);
    if (--run->nodes[next].unfinished_dependencies == 0) run->ready[run->ready_count++] = next;
  }
}

static double ready_time(const node_state *state);

static int *earliest_ready(const frame *run) {
  int *earliest = run->ready;
  for (int *other = earliest + 1; other < run->ready + run->ready_count; other++)
    if (ready_time(&run->nodes[*other]) < ready_time(&run->nodes[*earliest])) earliest = other;
  return earliest;
}

static double ready_time(const node_state *state) {
  const frame *body = state->body;
  return body && body->ready_count ? ready_time(&body->nodes[*earliest_ready(body)])
                                   : state->clock.seconds;
}

static bool is_frame_blocked(const frame *run);

static bool is_node_blocked(const frame *run, int node) {
  const frame *body = run->nodes[node].body;
  return body ? is_frame_blocked(body)
              : xg_sim_is_task_blocked(run->graph->nodes.items[node]->task);
}

static bool is_frame_blocked(const frame *run) {
  if (run->ready_count == 0) return false;
  if (xg_sim.clock) return is_node_blocked(run, *earliest_ready(run));
  for (int i = 0; i < run->ready_count; i++)
    if (!is_node_blocked(run, run->ready[i])) return false;
  return true;
}

bool xg_sim_is_replay_blocked(const xg_sim_replay *replay) {
  return replay->root && is_frame_blocked(replay->root);
}

// The clock needs the nodes in the order of time, since the earlier get the device first.
static int *choose_node(const frame *run) {
  if (xg_sim.clock) return earliest_ready(run);
  int64_t place = xg_random_below(xg_sim_order(), run->ready_count);
  while (is_node_blocked(run, run->ready[place])) place = (place + 1) % run->ready_count;
  return &run->ready[place];
}

static xg_sim_progress step_frame(xg_sim_replay *replay, frame *run) {
  if (run->ready_count > 0) {
    int *choice = choose_node(run);
    const xg_sim_node *node = run->graph->nodes.items[*choice];
    xg_sim_progress progress = step_node(replay, node, &run->nodes[*choice]);
    if (progress != XG_SIM_UNFINISHED) *choice = run->ready[--run->ready_count];
    if (progress == XG_SIM_FINISHED) finish_node(run, node);
  }
  if (run->ready_count > 0) return XG_SIM_UNFINISHED;
  return run->unfinished ? XG_SIM_STALLED : XG_SIM_FINISHED;
}

xg_sim_progress xg_sim_step_replay(xg_sim_replay *replay, int stream, xg_sim_vector_clock *clock) {
  replay->stream = stream;
  if (!replay->root) replay->root = enter_graph(replay->snapshot, clock);
  xg_sim_progress progress = step_frame(replay, replay->root);
  if (progress == XG_SIM_FINISHED) pass_clock(clock, &replay->root->clock);
  return progress;
}
