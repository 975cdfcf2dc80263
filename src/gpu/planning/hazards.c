// Finds what must precede each node, from the edges and from the addresses alone: it plays the
// writes in order of issue over a map of who owns each address. Whatever a write displaces must
// have been read for the last time, which makes this the check on buffer assignment as well.
#include <string.h>

#include "gpu/planning/scheduling.h"

typedef struct {
  int64_t begin, end;
  const xg_flow_value *owner;
} stretch;

typedef struct {
  xg_arena *arena;
  const xg_scheduled_routine *scheduled;
  XG_VECTOR(stretch) stretches;  // Sorted and disjoint.
  int **last_accesses;           // By value and then by stream, once it has been displaced.
} address_map;

static void note_access(const xg_schedule *schedule, int *latest, const xg_flow_node *node) {
  int *entry = &latest[schedule->streams[node->index]];
  *entry = (int)xg_max(*entry, schedule->positions[node->index]);
}

static const int *last_accesses(address_map *map, const xg_flow_value *value) {
  const xg_schedule *schedule = &map->scheduled->schedule;
  int **latest = &map->last_accesses[value->index];
  if (*latest) return *latest;
  *latest = XG_NEW_ARRAY(map->arena, int, schedule->stream_count);
  note_access(schedule, *latest, value->producer);
  for (int i = 0; i < value->uses.count; i++)
    note_access(schedule, *latest, value->uses.items[i]->node);
  return *latest;
}

static xg_status displace(address_map *map, const xg_flow_value *old, const xg_flow_value *new,
                          int *hazards) {
  const xg_scheduled_routine *scheduled = map->scheduled;
  const int *latest = last_accesses(map, old);
  int position = scheduled->schedule.positions[new->producer->index];
  bool is_in_place = xg_may_take_over(new, old) && scheduled->assignment.addresses[old->index] ==
                                                       scheduled->assignment.addresses[new->index];
  for (int i = 0; i < scheduled->schedule.stream_count; i++) {
    if (latest[i] > position || (latest[i] == position && !is_in_place && latest[i] > 0))
      return xg_internal("step %d writes over a live value", position);
    if (latest[i] < position) hazards[i] = (int)xg_max(hazards[i], latest[i]);
  }
  return XG_OK;
}

static int first_ending_after(const address_map *map, int64_t address) {
  int low = 0, high = map->stretches.count;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (map->stretches.items[middle].end > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

// Replaces the stretches in [first, limit) by `written` and what sticks out on either side of it.
static void splice(address_map *map, int first, int limit, stretch written) {
  stretch pieces[3];
  int count = 0, kept = map->stretches.count - limit;
  const stretch *items = map->stretches.items;
  if (first < limit && items[first].begin < written.begin)
    pieces[count++] = (stretch){items[first].begin, written.begin, items[first].owner};
  pieces[count++] = written;
  if (first < limit && items[limit - 1].end > written.end)
    pieces[count++] = (stretch){written.end, items[limit - 1].end, items[limit - 1].owner};
  while (map->stretches.count < first + count + kept) XG_PUSH(map->arena, &map->stretches, written);
  stretch *at = map->stretches.items + first;
  if (count != limit - first)
    memmove(at + count, map->stretches.items + limit, sizeof(stretch) * (size_t)kept);
  memcpy(at, pieces, sizeof(stretch) * (size_t)count);
  map->stretches.count = first + count + kept;
}

static xg_status write_value(address_map *map, const xg_flow_value *value, int *hazards) {
  int64_t begin = map->scheduled->assignment.addresses[value->index];
  stretch written = {begin, begin + value->bytes, value};
  int first = first_ending_after(map, begin), limit = first;
  for (; limit < map->stretches.count && map->stretches.items[limit].begin < written.end; limit++)
    XG_TRY(displace(map, map->stretches.items[limit].owner, value, hazards));
  splice(map, first, limit, written);
  return XG_OK;
}

xg_status xg_find_hazards(xg_arena *arena, const xg_scheduled_routine *scheduled,
                          int **out_hazards) {
  const xg_flow *flow = scheduled->flow;
  const xg_schedule *schedule = &scheduled->schedule;
  address_map map = {.arena = arena, .scheduled = scheduled};
  map.last_accesses = XG_NEW_ARRAY(arena, int *, flow->values.count);
  map.stretches.capacity = flow->values.count;
  map.stretches.items = XG_NEW_ARRAY(arena, stretch, map.stretches.capacity);
  *out_hazards = XG_NEW_ARRAY(arena, int, (size_t)flow->nodes.count * schedule->stream_count);
  for (int position = 0; position < flow->nodes.count; position++) {
    const xg_flow_node *node = schedule->order[position];
    int *hazards = *out_hazards + (size_t)position * schedule->stream_count;
    for (int i = 0; i < node->predecessors.count; i++)
      note_access(schedule, hazards, node->predecessors.items[i]);
    for (int i = 0; i < node->outputs.count; i++)
      if (xg_needs_space(node->outputs.items[i]))
        XG_TRY(write_value(&map, node->outputs.items[i], hazards));
  }
  return XG_OK;
}
