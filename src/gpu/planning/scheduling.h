// When and where a routine's nodes run, and where its values lie.
#ifndef XG_GPU_PLANNING_SCHEDULING_H
#define XG_GPU_PLANNING_SCHEDULING_H

#include "gpu/planning/flow.h"

// A *position* is a place in the order of issue. The arrays are indexed by node.
typedef struct {
  xg_flow_node **order;
  int *positions;
  int *streams;
  int *retirements;  // The last position that may overlap with the node in time.
  int stream_count;
  double seconds;  // An estimate.
} xg_schedule;

static inline xg_schedule xg_blank_schedule(xg_arena *arena, const xg_flow *flow) {
  int count = flow->nodes.count;
  return (xg_schedule){.order = XG_NEW_ARRAY(arena, xg_flow_node *, count),
                       .positions = XG_NEW_ARRAY(arena, int, count),
                       .streams = XG_NEW_ARRAY(arena, int, count),
                       .retirements = XG_NEW_ARRAY(arena, int, count)};
}

// One address space holds the buffers of the flow's slots and, after them, temporary memory.
typedef struct {
  int64_t *addresses;       // By value, for those that need space.
  int64_t *slot_addresses;  // By slot.
  int64_t temporary_address, temporary_bytes;
} xg_buffer_assignment;

struct xg_scheduled_routine {
  const xg_flow *flow;
  xg_schedule schedule;
  xg_buffer_assignment assignment;
  xg_int_vector *waits;   // By position: the positions on other streams that it waits for.
  int callee_streams;     // The most streams that a callee adds to these.
  bool spent_on_overlap;  // Here or in a callee, overlap cost memory.
};

// Searches try fewer alternatives on so many nodes, so that compile time stays near linear.
static inline bool xg_is_huge(const xg_flow *flow) { return flow->nodes.count > 4000; }
// What another attempt would have to achieve to be worth making.
static inline int64_t xg_worthwhile_bytes(int64_t best) { return best - 1 - best / 256; }

// scheduling.c: the best schedule that it finds, on at most `stream_limit` streams, callees' too.
xg_scheduled_routine *xg_schedule_routine(xg_planner *planner, const xg_routine *routine,
                                          int stream_limit);

// ordering.c: orders for one stream that tend to keep few bytes live. NULL past the last.
xg_flow_node **xg_propose_order(xg_arena *arena, const xg_flow *flow, int heuristic);
xg_schedule xg_serial_schedule(xg_arena *arena, const xg_flow *flow, xg_flow_node **order);

// buffers.c: fails if it would take more temporary memory than `byte_limit`.
bool xg_assign_buffers(xg_arena *arena, const xg_flow *flow, const xg_schedule *schedule,
                       int64_t byte_limit, xg_buffer_assignment *out_assignment);

// streams.c: overlaps nodes that are fewer than `window` places apart in the serial order. A node
// retires when it is expected to finish.
xg_schedule xg_partition_streams(xg_arena *arena, const xg_target *target, const xg_flow *flow,
                                 const xg_schedule *serial, int stream_limit, int window);

// latency_hiding.c: puts collectives on a second stream, and fetches up to `ahead_bytes` of their
// results before the serial order needs them.
xg_schedule xg_hide_latency(xg_arena *arena, const xg_flow *flow, const xg_schedule *serial,
                            int64_t ahead_bytes);

// collectives.c
bool xg_flow_communicates(const xg_flow *flow);
bool xg_is_communicated(const xg_flow_value *value);  // A collective reads or writes it.
// Adds edges that keep the nodes which communicate in the schedule's order, whatever their streams.
void xg_order_collectives(const xg_flow *flow, const xg_schedule *schedule);
// The most temporary memory that one of its collectives may take for copies of the caller's arrays.
int64_t xg_staging_bytes(const xg_flow *flow);

// What the plan's collectives share.
typedef struct {
  xg_arena *arena;  // The plan's.
  xg_plan *plan;
  int64_t staging_offset;  // In temporary memory, whose end the plan's `temporary_bytes` follows.
  xg_map groupings_by_key;
  XG_VECTOR(xg_plan_grouping) groupings;
} xg_collective_writer;
typedef XG_VECTOR(xg_step) xg_step_vector;

xg_plan_distribution *xg_describe_distribution(const xg_module *module);  // NULL on one device.
// Appends a collective's step, between any copies that keep its addresses fixed.
void xg_write_collective(xg_collective_writer *writer, const xg_instruction *collective,
                         xg_step step, xg_step_vector *steps);

// events.c: retires each node only once dependences prove it finished, so that reusing its memory
// takes no event.
xg_schedule xg_retire_safely(xg_arena *arena, const xg_flow *flow, const xg_schedule *schedule);
// Sets `waits` to the fewest that order every pair of conflicting accesses.
xg_status xg_place_events(xg_arena *arena, xg_scheduled_routine *scheduled);
// Checks that no live value is written over, that every forced buffer is honoured, and that every
// pair of conflicting accesses is ordered.
xg_status xg_verify_schedule(const xg_scheduled_routine *scheduled);

// hazards.c: for each position and stream, the last position on that stream that must finish
// first, at [position * stream_count + stream]. Fails if a step writes over a live value.
xg_status xg_find_hazards(xg_arena *arena, const xg_scheduled_routine *scheduled,
                          int **out_hazards);

// rematerialization.c: computes cheap values again after the peak of a serial schedule, in place of
// keeping them, to save about `bytes`. Returns whether it changed the computation.
bool xg_rematerialize(xg_planner *planner, const xg_scheduled_routine *scheduled, int64_t bytes);

// sequences.c: turns the scheduled routines into the plan's steps and constants.
xg_status xg_lower_schedules(xg_planner *planner, xg_kernel_set *kernels, xg_plan *plan);

#endif
