// Decides, before anything is captured, what each sequence would be as a graph: how many nodes it
// has, how far its counted loops are unrolled, and what it needs of the driver.
#include "streams/run/graph.h"

enum {
  // A counted loop up to this size needs no conditional node. Every node costs the host some
  // microseconds to instantiate, so this keeps one loop's share of a first run to milliseconds.
  MOST_UNROLLED_NODES = 1024,
  // On an H200 a WHILE node's iteration took 4.4 us and a small kernel about 1 us, so with this
  // many nodes the iteration adds under 7%.
  NODES_PER_ITERATION = 64,
  // Nested unrolling multiplies. A graph this large would take seconds to instantiate, so the host
  // issues the sequence, and those within it are graphs.
  MOST_GRAPH_NODES = 1 << 18,
  NODES_PER_BRANCH = 2,  // A conditional node, and the helper that sets its condition.
  NODES_PER_LOOP = 3,    // Those, and the helper that ends each iteration.
  NEVER_CAPTURED = XG_GRAPHS_CONDITIONAL + 1,
};
// Unrolled trips cannot be cancelled, so they may take no longer than a person would notice.
static const double most_unrolled_seconds = 0.05;

xg_unrolling xg_unroll_loop(const xg_program *program, const xg_placed_step *placed) {
  xg_graph_summary body = program->summaries[placed->sequences[0].index];
  int64_t trips = body.nodes == 0 ? 0 : placed->step->trip_count;
  if (trips <= 1) return (xg_unrolling){.remaining_trips = trips};
  if (trips <= MOST_UNROLLED_NODES / body.nodes &&
      (double)trips * body.seconds <= most_unrolled_seconds)
    return (xg_unrolling){.remaining_trips = trips};
  int64_t each = xg_clamp(NODES_PER_ITERATION / body.nodes, 1, trips);
  while (each > 1 && (double)each * body.seconds > most_unrolled_seconds) each /= 2;
  return (xg_unrolling){trips / each, each, trips % each};
}

// The host's function may do anything, and may have to run every time. The host must also read the
// sizes of a ragged all-to-all.
bool xg_may_capture(const xg_step *step) {
  const xg_library_call *call = xg_find_library_call(step->kind);
  if (call) return !call->is_never_captured;
  if (step->kind != XG_STEP_COLLECTIVE) return step->kind != XG_STEP_CUSTOM_CALL;
  return step->collective.kind != XG_COLLECTIVE_RAGGED_ALL_TO_ALL;
}

static void add_summary(xg_graph_summary *total, xg_graph_summary part) {
  total->nodes = xg_min(total->nodes + part.nodes, MOST_GRAPH_NODES);
  total->seconds += part.seconds;
  total->communicates |= part.communicates;
  if (part.needs > total->needs) total->needs = part.needs;
  if (total->nodes == MOST_GRAPH_NODES) total->needs = (xg_graph_level)NEVER_CAPTURED;
}

// NCCL's capture adds event and host nodes, which the body of a conditional node may not hold.
static void add_conditional_nodes(xg_graph_summary *total, int64_t nodes) {
  int needs = total->communicates ? NEVER_CAPTURED : XG_GRAPHS_CONDITIONAL;
  add_summary(total, (xg_graph_summary){.nodes = nodes, .needs = (xg_graph_level)needs});
}

static xg_graph_summary summarize_repeat(const xg_program *program, const xg_placed_step *placed) {
  xg_graph_summary loop = program->summaries[placed->sequences[0].index];
  xg_unrolling split = xg_unroll_loop(program, placed);
  loop.nodes *= split.trips_per_iteration + split.remaining_trips;
  loop.seconds *= (double)placed->step->trip_count;
  if (split.iterations) add_conditional_nodes(&loop, NODES_PER_LOOP);
  return loop;
}

static xg_graph_summary summarize_step(const xg_program *program, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  if (step->kind == XG_STEP_REPEAT) return summarize_repeat(program, placed);
  xg_graph_summary single = {1, step->cost.seconds, (xg_graph_level)NEVER_CAPTURED,
                             step->kind == XG_STEP_COLLECTIVE};
  // Only the host can end a sampled loop, whose condition means nothing.
  if (!xg_may_capture(step) ||
      (step->kind == XG_STEP_WHILE && xg_executor_is_sampled(program->executor)))
    return single;
  single.needs = XG_GRAPHS_STRAIGHT;
  if (xg_step_launches(step)) return single;
  xg_graph_summary total = {0};
  for (int i = 0; i < step->sequence_count; i++) {
    add_summary(&total, program->summaries[placed->sequences[i].index]);
    add_conditional_nodes(&total, NODES_PER_BRANCH);
  }
  if (step->kind == XG_STEP_WHILE)
    add_summary(&total, program->summaries[placed->sequences[0].index]);
  return total;
}

static void summarize_sequence(xg_program *program, const xg_placed_sequence *sequence) {
  xg_graph_summary total = {.needs = XG_GRAPHS_STRAIGHT};
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_placed_step *placed = &sequence->steps[i];
    for (int j = 0; j < placed->step->sequence_count; j++)
      summarize_sequence(program, &placed->sequences[j]);
    add_summary(&total, summarize_step(program, placed));
  }
  program->summaries[sequence->index] = total;
}

void xg_summarize_graphs(xg_program *program) {
  program->summaries =
      XG_NEW_ARRAY(&program->arena, xg_graph_summary, program->placement.sequence_count);
  summarize_sequence(program, &program->placement.main);
}
