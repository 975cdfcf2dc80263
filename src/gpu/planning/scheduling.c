// Schedules a routine: first the serial order that needs the least memory, and then as much overlap
// as is worth the memory that it adds.
#include "gpu/planning/scheduling.h"

#include <math.h>
#include <string.h>

enum { MOST_STREAMS = 32 };  // The most hardware queues that CUDA gives a context.

// Overlap may add the share of memory that it saves of the time, up to this much. A policy, not a
// measurement: users size their batches by what fits.
static const double most_growth = 0.25;

// The share of the time that overlap must save, and the temporary bytes that it may then take in
// any case.
typedef struct {
  double least_gain;
  int64_t granted_bytes;
} overlap_terms;

// In order of preference. A routine with next to no memory may take a little to halve its time.
// A gain of under 3% is within the error of the estimates.
static const overlap_terms offers[] = {{0.5, 0}, {0.5, 1 << 20}, {0.03, 0}};

static void choose_order(xg_arena *arena, xg_scheduled_routine *scheduled) {
  const xg_flow *flow = scheduled->flow;
  int64_t byte_limit = INT64_MAX;
  xg_flow_node **order = NULL;
  for (int i = 0; byte_limit >= 0 && (order = xg_propose_order(arena, flow, i)); i++) {
    size_t size = sizeof(void *) * (size_t)flow->nodes.count;
    if (i > 0 && memcmp(order, scheduled->schedule.order, size) == 0) continue;
    xg_schedule schedule = xg_serial_schedule(arena, flow, order);
    if (!xg_assign_buffers(arena, flow, &schedule, byte_limit, &scheduled->assignment)) continue;
    scheduled->schedule = schedule;
    byte_limit = xg_worthwhile_bytes(scheduled->assignment.temporary_bytes);
  }
}

static void account_for_callees(xg_planner *planner, xg_scheduled_routine *scheduled) {
  XG_EACH(instruction, scheduled->flow->routine->computation) {
    for (int i = 0; xg_is_control_flow(instruction) && i < instruction->called_count; i++) {
      const xg_scheduled_routine *callee =
          xg_routine_of(planner, instruction->called[i])->scheduled;
      if (!callee) continue;
      int added_streams = callee->schedule.stream_count - 1 + callee->callee_streams;
      scheduled->callee_streams = (int)xg_max(scheduled->callee_streams, added_streams);
      scheduled->spent_on_overlap |= callee->spent_on_overlap;
    }
  }
}

// Memory is reused only where that takes no event, if that costs nothing; else where the event is
// expected to have fired already.
static bool adopt_if_it_fits(xg_arena *arena, xg_scheduled_routine *scheduled,
                             const xg_schedule *parallel, int64_t byte_limit) {
  int64_t serial_bytes = scheduled->assignment.temporary_bytes;
  xg_schedule safe = xg_retire_safely(arena, scheduled->flow, parallel);
  if (!xg_assign_buffers(arena, scheduled->flow, &safe, serial_bytes, &scheduled->assignment) &&
      !xg_assign_buffers(arena, scheduled->flow, parallel, byte_limit, &scheduled->assignment))
    return false;
  scheduled->schedule = *parallel;
  scheduled->spent_on_overlap |= scheduled->assignment.temporary_bytes > serial_bytes;
  return true;
}

static double gain_of(const xg_scheduled_routine *serial, const xg_schedule *parallel) {
  return parallel->stream_count > 1 ? 1 - parallel->seconds / serial->schedule.seconds : 0;
}

static int64_t affordable_bytes(const xg_scheduled_routine *serial, overlap_terms terms,
                                double gain) {
  int64_t bytes = serial->assignment.temporary_bytes;
  if (serial->spent_on_overlap) return bytes;
  return xg_max(bytes + (int64_t)((double)bytes * fmin(gain, most_growth)), terms.granted_bytes);
}

// A narrower window keeps closer to the serial order, and so to its memory.
static const int windows[] = {INT32_MAX, 64, 32, 24, 16, 12, 8, 6, 4, 3, 2};
enum { HUGE_WINDOW_STRIDE = 4 };  // A huge routine tries only some of them.

// Returns how many it made: from the most overlap to the least that is of any use.
static int propose_overlaps(xg_planner *planner, const xg_scheduled_routine *serial,
                            int stream_limit, xg_schedule *out_schedules) {
  const xg_flow *flow = serial->flow;
  int count = 0;
  int stride = xg_is_huge(flow) ? HUGE_WINDOW_STRIDE : 1;
  for (int i = 0; i < XG_LENGTH(windows); i += stride) {
    if (i > 0 && windows[i] >= flow->nodes.count) continue;
    xg_schedule parallel = xg_partition_streams(planner->arena, planner->target, flow,
                                                &serial->schedule, stream_limit, windows[i]);
    if (gain_of(serial, &parallel) < offers[XG_LENGTH(offers) - 1].least_gain) break;
    size_t size = sizeof(void *) * (size_t)flow->nodes.count;
    bool is_repeat = count > 0 && parallel.seconds == out_schedules[count - 1].seconds &&
                     memcmp(parallel.order, out_schedules[count - 1].order, size) == 0;
    if (!is_repeat) out_schedules[count++] = parallel;
  }
  return count;
}

static void add_overlap(xg_planner *planner, xg_scheduled_routine *scheduled, int stream_limit) {
  xg_schedule schedules[XG_LENGTH(windows)];
  int count = propose_overlaps(planner, scheduled, stream_limit, schedules);
  int64_t refused_bytes[XG_LENGTH(windows)];
  for (int i = 0; i < count; i++) refused_bytes[i] = -1;
  for (int round = 0; round < XG_LENGTH(offers); round++) {
    for (int i = 0; i < count; i++) {
      double gain = gain_of(scheduled, &schedules[i]);
      int64_t bytes = affordable_bytes(scheduled, offers[round], gain);
      if (gain < offers[round].least_gain || bytes <= refused_bytes[i]) continue;
      if (adopt_if_it_fits(planner->arena, scheduled, &schedules[i], bytes)) return;
      refused_bytes[i] = bytes;
    }
  }
}

static int64_t largest_collective_bytes(const xg_flow *flow) {
  int64_t largest = 0;
  for (int i = 0; i < flow->values.count; i++)
    if (xg_is_communicated(flow->values.items[i]) &&
        flow->values.items[i] != flow->values.items[i]->producer->scratch)
      largest = xg_max(largest, flow->values.items[i]->bytes);
  return largest;
}

// Fetches no further ahead than pays, and than the memory limit allows. A transformer's layer has
// three or four times the bytes of its largest matrix, so the furthest try is about two layers.
static bool hide_latency(xg_planner *planner, xg_scheduled_routine *scheduled) {
  static const int multiples[] = {8, 4, 2, 1, 0};
  const double negligible_share = 0.01;
  const xg_flow *flow = scheduled->flow;
  int64_t unit = largest_collective_bytes(flow);
  int64_t byte_limit = planner->spare_bytes
                           ? scheduled->assignment.temporary_bytes + *planner->spare_bytes
                           : INT64_MAX;
  xg_schedule schedules[XG_LENGTH(multiples)];
  int first = 0;
  for (int i = 0; i < XG_LENGTH(multiples); i++) {
    schedules[i] = xg_hide_latency(planner->arena, flow, &scheduled->schedule, multiples[i] * unit);
    if (schedules[i].seconds <= schedules[first].seconds ||
        schedules[i].seconds <= schedules[0].seconds * (1 + negligible_share))
      first = i;
  }
  for (int i = first; i < XG_LENGTH(multiples); i++)
    if (gain_of(scheduled, &schedules[i]) >= negligible_share &&
        adopt_if_it_fits(planner->arena, scheduled, &schedules[i], byte_limit))
      return true;
  return false;
}

xg_scheduled_routine *xg_schedule_routine(xg_planner *planner, const xg_routine *routine,
                                          int stream_limit) {
  xg_flow *flow = xg_build_flow(planner->arena, planner, routine);
  xg_order_overwrites(flow);
  xg_scheduled_routine *scheduled = XG_NEW(planner->arena, xg_scheduled_routine);
  scheduled->flow = flow;
  account_for_callees(planner, scheduled);
  choose_order(planner->arena, scheduled);
  int own_streams = (int)xg_min(stream_limit, MOST_STREAMS) - scheduled->callee_streams;
  bool is_hidden =
      own_streams > 1 && xg_flow_communicates(flow) && hide_latency(planner, scheduled);
  xg_order_collectives(flow, &scheduled->schedule);
  if (own_streams > 1 && !is_hidden && !planner->spare_bytes)
    add_overlap(planner, scheduled, own_streams);
  return scheduled;
}
