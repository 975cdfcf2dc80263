#include "sim/driver/queues/ordering.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "sim/driver/allocation.h"

// More ranges than this are merged into a history in one pass.
enum { MOST_SEPARATE_RANGES = 16 };

typedef struct {
  xg_sim_range range;
  int64_t time;
  const char *label;
  int stream;
  bool in_graph, by_kernel;
} past_access;

// Sorted and disjoint. A later access replaces an earlier one: whatever is not ordered after the
// earlier is not ordered after the later either.
typedef struct {
  past_access *items;
  size_t count, capacity;
} history;

static struct {
  int64_t time;  // Of its last task.
  history histories[XG_SIM_USE_COUNT];
} lanes[XG_SIM_ORDER_LANES];

static history replacement;  // Scratch space for `overwrite`.

void xg_sim_join_clocks(xg_sim_vector_clock *clock, const xg_sim_vector_clock *other) {
  for (int lane = 0; lane < XG_SIM_ORDER_LANES; lane++)
    clock->times[lane] = xg_max(clock->times[lane], other->times[lane]);
  if (other->seconds <= clock->seconds) return;
  clock->seconds = other->seconds;
  clock->last_work = other->last_work;
}

static bool follows_lane(const xg_sim_vector_clock *clock, int lane) {
  return clock->times[lane] >= lanes[lane].time;
}

// With no lane to follow, the task shares one, which takes it to be after that lane's tasks.
void xg_sim_tick(xg_sim_vector_clock *clock) {
  for (int lane = 0; lane < XG_SIM_ORDER_LANES && !follows_lane(clock, clock->lane); lane++)
    if (follows_lane(clock, lane)) clock->lane = lane;
  clock->times[clock->lane] = ++lanes[clock->lane].time;
}

static size_t first_ending_after(const history *past, uint64_t address) {
  size_t low = 0, high = past->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (past->items[middle].range.end > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

static void keep(const past_access *access, uint64_t begin, uint64_t end) {
  if (begin >= end) return;
  replacement.items = xg_sim_reserve(replacement.items, &replacement.capacity,
                                     replacement.count + 1, sizeof *access);
  past_access *kept = &replacement.items[replacement.count++];
  *kept = *access;
  kept->range = (xg_sim_range){begin, end};
}

static uint64_t earlier(uint64_t left, uint64_t right) { return left < right ? left : right; }
static uint64_t later(uint64_t left, uint64_t right) { return left > right ? left : right; }

// Replaces items [first, last) of a history by `replacement`.
static void splice(history *past, size_t first, size_t last) {
  size_t count = past->count - (last - first) + replacement.count;
  past->items = xg_sim_reserve(past->items, &past->capacity, count, sizeof *past->items);
  if (count != past->count)
    memmove(&past->items[first + replacement.count], &past->items[last],
            (past->count - last) * sizeof *past->items);
  if (replacement.count)
    memcpy(&past->items[first], replacement.items, replacement.count * sizeof *past->items);
  past->count = count;
}

// Gives the ranges to an access, or with NULL to none.
static void overwrite(history *past, const xg_sim_range *ranges, size_t count,
                      const past_access *access) {
  size_t first = first_ending_after(past, ranges[0].begin), next = first;
  uint64_t settled = 0;  // All below this address is already in the replacement.
  replacement.count = 0;
  for (size_t i = 0; i < count; i++) {
    for (; next < past->count && past->items[next].range.begin < ranges[i].end; next++) {
      const past_access *old = &past->items[next];
      keep(old, later(old->range.begin, settled), earlier(old->range.end, ranges[i].begin));
      if (old->range.end > ranges[i].end) break;
    }
    if (access) keep(access, ranges[i].begin, ranges[i].end);
    settled = ranges[i].end;
  }
  if (next < past->count && past->items[next].range.begin < settled) {
    keep(&past->items[next], settled, past->items[next].range.end);
    next++;
  }
  splice(past, first, next);
}

static void describe_place(char *out_text, size_t capacity, xg_sim_range range) {
  xg_sim_range allocation = range;
  if (!xg_sim_find_allocation(xg_sim.memory, range.begin, &allocation)) {
    snprintf(out_text, capacity, "the value of conditional handle %#" PRIx64, range.begin);
    return;
  }
  snprintf(out_text, capacity,
           "%" PRIu64 " bytes at offset %" PRIu64 " of the %" PRIu64 "-byte allocation %#" PRIx64,
           range.end - range.begin, range.begin - allocation.begin,
           allocation.end - allocation.begin, allocation.begin);
}

static bool report_race(xg_sim_execution *execution, xg_sim_use use, xg_sim_range range,
                        xg_sim_use other_use, const past_access *other) {
  static const char *const verbs[] = {"reads", "writes", "atomically updates"};
  char place[160];
  describe_place(
      place, sizeof place,
      (xg_sim_range){later(range.begin, other->range.begin), earlier(range.end, other->range.end)});
  bool in_graph = execution->replay != NULL;
  bool between_nodes = in_graph && other->in_graph && execution->stream == other->stream;
  return xg_sim_fail(execution->fault, XG_SIM_FAULT_RACE,
                     "race between %s: %.300s (%sstream %d) %s %s, which %.300s (%sstream %d) %s, "
                     "and no %s orders the two",
                     between_nodes ? "graph nodes" : "streams", execution->label,
                     in_graph ? "graph on " : "", execution->stream, verbs[use], place,
                     other->label, other->in_graph ? "graph on " : "", other->stream,
                     verbs[other_use], between_nodes ? "edge" : "event");
}

static const past_access *find_after(const history *past, xg_sim_range range, int64_t time) {
  for (size_t i = first_ending_after(past, range.begin);
       i < past->count && past->items[i].range.begin < range.end; i++)
    if (past->items[i].time > time) return &past->items[i];
  return NULL;
}

static bool check_lane(xg_sim_execution *execution, int lane, xg_sim_use use,
                       xg_sim_ranges ranges) {
  for (xg_sim_use other_use = 0; other_use < XG_SIM_USE_COUNT; other_use++) {
    const history *past = &lanes[lane].histories[other_use];
    if (use == other_use && use != XG_SIM_WRITES) continue;
    for (size_t i = 0; i < ranges.count && past->count; i++) {
      const past_access *other = find_after(past, ranges.items[i], execution->clock->times[lane]);
      if (other) return report_race(execution, use, ranges.items[i], other_use, other);
    }
  }
  return true;
}

static bool check_owners(xg_sim_execution *execution, xg_sim_ranges ranges) {
  if (xg_sim.settings.device_count == 1 || execution->reaches_peers) return true;
  for (size_t i = 0; i < ranges.count; i++) {
    int owner = xg_sim_owner_of(ranges.items[i].begin);
    if (owner < 0 || owner == execution->device) continue;
    char place[160];
    describe_place(place, sizeof place, ranges.items[i]);
    return xg_sim_fail(execution->fault, XG_SIM_FAULT_OUT_OF_BOUNDS,
                       "%.300s runs on device %d, and uses %s, which is on device %d",
                       execution->label, execution->device, place, owner);
  }
  return true;
}

bool xg_sim_touch_all(xg_sim_execution *execution, xg_sim_use use, xg_sim_ranges ranges) {
  if (ranges.count == 0) return true;
  if (!check_owners(execution, ranges)) return false;
  const xg_sim_vector_clock *clock = execution->clock;
  for (int lane = 0; lane < XG_SIM_ORDER_LANES; lane++)
    if (!follows_lane(clock, lane) && !check_lane(execution, lane, use, ranges)) return false;
  past_access access = {.time = clock->times[clock->lane],
                        .label = execution->label,
                        .stream = execution->stream,
                        .in_graph = execution->replay != NULL,
                        .by_kernel = execution->is_kernel};
  size_t step = ranges.count > MOST_SEPARATE_RANGES ? ranges.count : 1;
  for (size_t i = 0; i < ranges.count; i += step)
    overwrite(&lanes[clock->lane].histories[use], &ranges.items[i], step, &access);
  return true;
}

bool xg_sim_touch(xg_sim_execution *execution, xg_sim_use use, xg_sim_range range) {
  return xg_sim_touch_all(execution, use, (xg_sim_ranges){&range, range.begin < range.end});
}

const char *xg_sim_find_conflicting_predecessor(const xg_sim_execution *execution,
                                                xg_sim_range range, bool writes) {
  int lane = execution->clock->lane;
  for (xg_sim_use use = writes ? XG_SIM_READS : XG_SIM_WRITES; use < XG_SIM_USE_COUNT; use++) {
    const past_access *other =
        find_after(&lanes[lane].histories[use], range, execution->clock->times[lane] - 2);
    if (other && other->by_kernel) return other->label;
  }
  return NULL;
}

void xg_sim_forget_accesses(xg_sim_range range) {
  for (int lane = 0; lane < XG_SIM_ORDER_LANES; lane++)
    for (int use = 0; use < XG_SIM_USE_COUNT; use++)
      if (lanes[lane].histories[use].count) overwrite(&lanes[lane].histories[use], &range, 1, NULL);
}

void xg_sim_forget_accesses_before(const xg_sim_vector_clock *clock) {
  for (int lane = 0; lane < XG_SIM_ORDER_LANES; lane++)
    for (int use = 0; use < XG_SIM_USE_COUNT && follows_lane(clock, lane); use++)
      lanes[lane].histories[use].count = 0;
}

void xg_sim_forget_all_accesses(void) {
  for (int lane = 0; lane < XG_SIM_ORDER_LANES; lane++)
    for (int use = 0; use < XG_SIM_USE_COUNT; use++) free(lanes[lane].histories[use].items);
  memset(lanes, 0, sizeof lanes);
}
