// Events, by vector clocks. A node's clock holds, for each stream, the last position on it that is
// known to finish before the node does, or -1. A node waits only for what its clock lacks, latest
// first, so that one wait makes the earlier ones that it implies unnecessary.
//
// Every node comes after the virtual start, and the virtual exit after every node. So the same
// rule forks the streams from stream 0 and joins them to it again.
#include <string.h>

#include "gpu/planning/scheduling.h"

typedef struct {
  const xg_schedule *schedule;
  int *entries;         // By position and then by stream.
  int *last_positions;  // By stream.
} clock_table;

static clock_table create_clocks(xg_arena *arena, const xg_flow *flow,
                                 const xg_schedule *schedule) {
  size_t entry_count = (size_t)flow->nodes.count * schedule->stream_count;
  clock_table clocks = {schedule, XG_NEW_ARRAY(arena, int, entry_count),
                        XG_NEW_ARRAY(arena, int, schedule->stream_count)};
  memset(clocks.entries, -1, sizeof(int) * entry_count);
  memset(clocks.last_positions, -1, sizeof(int) * (size_t)schedule->stream_count);
  return clocks;
}

static int *clock_at(const clock_table *clocks, int position) {
  return clocks->entries + (size_t)position * clocks->schedule->stream_count;
}

static void learn(const clock_table *clocks, int position, int earlier_position) {
  int *clock = clock_at(clocks, position);
  const int *earlier = clock_at(clocks, earlier_position);
  for (int i = 0; i < clocks->schedule->stream_count; i++)
    clock[i] = (int)xg_max(clock[i], earlier[i]);
}

// Starts a position's clock from the order of its own stream.
static const int *tick(clock_table *clocks, int position) {
  int stream = clocks->schedule->streams[clocks->schedule->order[position]->index];
  if (clocks->last_positions[stream] >= 0) learn(clocks, position, clocks->last_positions[stream]);
  clocks->last_positions[stream] = position;
  clock_at(clocks, position)[stream] = position;
  return clock_at(clocks, position);
}

// The latest hazard that the clock does not cover, or -1.
static int latest_unordered(const int *hazards, const int *clock, int stream_count) {
  int latest = -1;
  for (int i = 0; i < stream_count; i++) {
    bool is_real = hazards[i] > 0 || i == 0;  // Position 0, the start, is on stream 0 alone.
    if (is_real && hazards[i] > clock[i] && hazards[i] > latest) latest = hazards[i];
  }
  return latest;
}

xg_status xg_place_events(xg_arena *arena, xg_scheduled_routine *scheduled) {
  int count = scheduled->flow->nodes.count, stream_count = scheduled->schedule.stream_count;
  scheduled->waits = XG_NEW_ARRAY(arena, xg_int_vector, count);
  if (stream_count == 1) return XG_OK;
  int *hazards = NULL;
  XG_TRY(xg_find_hazards(arena, scheduled, &hazards));
  clock_table clocks = create_clocks(arena, scheduled->flow, &scheduled->schedule);
  for (int position = 0; position < count; position++, hazards += stream_count) {
    const int *clock = tick(&clocks, position);
    for (int awaited; (awaited = latest_unordered(hazards, clock, stream_count)) >= 0;) {
      XG_PUSH(arena, &scheduled->waits[position], awaited);
      learn(&clocks, position, awaited);
    }
  }
  return XG_OK;
}

xg_schedule xg_retire_safely(xg_arena *arena, const xg_flow *flow, const xg_schedule *schedule) {
  int count = flow->nodes.count;
  clock_table clocks = create_clocks(arena, flow, schedule);
  for (int position = 0; position < count; position++) {
    tick(&clocks, position);
    const xg_flow_nodes *predecessors = &schedule->order[position]->predecessors;
    for (int i = 0; i < predecessors->count; i++)
      learn(&clocks, position, schedule->positions[predecessors->items[i]->index]);
  }
  // Going backwards, the first clock that lacks a node belongs to the last position that does.
  xg_schedule safe = *schedule;
  safe.retirements = XG_NEW_ARRAY(arena, int, count);
  for (int stream = 0; stream < schedule->stream_count; stream++) {
    int unaware = count - 1;
    for (int position = count - 1; position >= 0; position--) {
      int node = schedule->order[position]->index;
      if (schedule->streams[node] != stream) continue;
      while (unaware > position && clock_at(&clocks, unaware)[stream] >= position) unaware--;
      safe.retirements[node] = unaware;
    }
  }
  return safe;
}

static xg_status check_ordering(xg_arena *arena, const xg_scheduled_routine *scheduled) {
  int *hazards = NULL, stream_count = scheduled->schedule.stream_count;
  XG_TRY(xg_find_hazards(arena, scheduled, &hazards));
  clock_table clocks = create_clocks(arena, scheduled->flow, &scheduled->schedule);
  for (int position = 0; position < scheduled->flow->nodes.count; position++) {
    const int *clock = tick(&clocks, position);
    for (int i = 0; i < scheduled->waits[position].count; i++)
      learn(&clocks, position, scheduled->waits[position].items[i]);
    int racing = latest_unordered(hazards + (size_t)position * stream_count, clock, stream_count);
    if (racing >= 0) return xg_internal("step %d races with step %d", position, racing);
  }
  return XG_OK;
}

static xg_status check_forced_buffers(const xg_scheduled_routine *scheduled) {
  const xg_flow *flow = scheduled->flow;
  const int64_t *addresses = scheduled->assignment.addresses;
  for (int i = 0; i < flow->values.count; i++) {
    const xg_flow_value *updated = flow->values.items[i]->updates;
    if (updated && (updated->is_read_only || addresses[updated->index] != addresses[i]))
      return xg_internal("an in-place step is not in place");
  }
  for (int i = 0; i < flow->slots.count; i++) {
    const xg_flow_value *input = flow->slots.items[i].input;
    const xg_flow_value *output = flow->slots.items[i].output->value;
    int64_t address = scheduled->assignment.slot_addresses[i];
    if (output->is_read_only || addresses[output->index] != address ||
        (input && addresses[input->index] != address))
      return xg_internal("an output is not in its caller's buffer");
  }
  return XG_OK;
}

xg_status xg_verify_schedule(const xg_scheduled_routine *scheduled) {
  XG_TRY(check_forced_buffers(scheduled));
  xg_arena arena = {0};
  xg_status status = check_ordering(&arena, scheduled);
  xg_arena_release(&arena);
  return status;
}
