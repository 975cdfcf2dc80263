// The launch's own sample comes first, and more blocks are run where it would mislead:
//
// - A denser sample replaces it if its blocks differ, as under a causal mask or in a kernel of
//   several sections.
// - The grid's first and last block may begin short sections that hold most of the work.
// - No sampled block would draw the last ticket, and finish a reduction for the others. So one that
//   drew a ticket runs once more, and gets the last.
#include "sim/clock/sampling.h"

#include <math.h>

enum {
  DENSER_BY = 4,
  MOST_INSTRUCTIONS_TO_REPEAT = 2 << 20,  // A second's work at that density.
  // From one stretch of the grid to the next, the sample moves on by so many blocks. An odd number
  // visits every place in a period that is a power of two.
  SAMPLE_DRIFT = 5,
};
static const double alike_within = 0.1;

typedef struct {
  xg_arena *arena;
  xg_sim_memory *memory;
  xg_sim_launch launch;
  xg_sim_trace *trace;
  xg_sim_tracer *tracer;
  xg_sim_fault *fault;
} sampler;

static bool run_blocks(sampler *self, const uint64_t *indices, int64_t count,
                       xg_sim_tickets tickets) {
  xg_sim_launch launch = self->launch;
  launch.sample = indices;
  launch.sampled_blocks = (uint32_t)count;
  launch.observer = xg_sim_observe_next_run(self->tracer, tickets);
  return xg_sim_run(self->memory, &launch, NULL, NULL, self->fault);
}

static double length_of(const xg_sim_trace *trace, const xg_sim_block_trace *block) {
  double length = 0;
  for (int warp = 0; warp < trace->occupancy.warps; warp++) length += block->warps[warp].length;
  return length;
}

static bool are_blocks_alike(const xg_sim_trace *trace) {
  double least = INFINITY, most = 0;
  for (int i = 0; i < trace->blocks.count; i++) {
    double length = length_of(trace, trace->blocks.items[i]);
    least = fmin(least, length);
    most = fmax(most, length);
  }
  return most - least <= alike_within * most;
}

static bool run_denser_sample(sampler *self) {
  int64_t blocks = self->trace->occupancy.blocks;
  int64_t count = xg_min((int64_t)self->launch.sampled_blocks * DENSER_BY, blocks);
  uint64_t *indices = XG_NEW_ARRAY(self->arena, uint64_t, count);
  for (int64_t i = 0; i < count; i++)
    indices[i] = (uint64_t)((__int128)i * blocks / count + i * SAMPLE_DRIFT % (blocks / count));
  self->trace->blocks.count = 0;
  return run_blocks(self, indices, count, XG_SIM_FIRST_TICKETS);
}

static uint64_t distance(uint64_t from, uint64_t to) { return from > to ? from - to : to - from; }

// Bisects for where the long blocks at an end of the grid give way to those like `other`.
static bool measure_end(sampler *self, xg_sim_block_trace *end, const xg_sim_block_trace *other) {
  xg_sim_trace *trace = self->trace;
  double threshold = (length_of(trace, end) + length_of(trace, other)) / 2;
  uint64_t inside = end->index, outside = other->index;
  while (distance(inside, outside) > 1 + distance(inside, end->index) / 8) {
    uint64_t middle = (inside + outside) / 2;
    if (!run_blocks(self, &middle, 1, XG_SIM_FIRST_TICKETS)) return false;
    bool is_long = length_of(trace, trace->blocks.items[--trace->blocks.count]) > threshold;
    *(is_long ? &inside : &outside) = middle;
  }
  end->known_weight = distance(inside, end->index) + 1;
  return true;
}

static bool run_end(sampler *self, uint64_t index) {
  xg_sim_trace *trace = self->trace;
  const xg_sim_block_trace *nearest = trace->blocks.items[0];
  double longest = 0;
  for (int i = 0; i < trace->blocks.count; i++) {
    const xg_sim_block_trace *block = trace->blocks.items[i];
    if (distance(block->index, index) < distance(nearest->index, index)) nearest = block;
    longest = fmax(longest, length_of(trace, block));
  }
  if (nearest->index == index) return true;
  if (!run_blocks(self, &index, 1, XG_SIM_FIRST_TICKETS)) return false;
  xg_sim_block_trace *end = trace->blocks.items[trace->blocks.count - 1];
  end->known_weight = 1;
  return length_of(trace, end) <= 2 * longest || measure_end(self, end, nearest);
}

static bool is_first_to_draw(const xg_sim_trace *trace, int index) {
  const xg_sim_block_trace *block = trace->blocks.items[index];
  for (int i = 0; i < index; i++)
    if (trace->blocks.items[i]->ticket_holders &&
        trace->blocks.items[i]->ticket_position == block->ticket_position)
      return false;
  return block->ticket_holders != 0;
}

static bool widen_sample(sampler *self, const xg_sim_counters *counters) {
  xg_sim_trace *trace = self->trace;
  if (counters->warp_instructions <= MOST_INSTRUCTIONS_TO_REPEAT) {
    if (!are_blocks_alike(trace) && !run_denser_sample(self)) return false;
    if (!run_end(self, 0) || !run_end(self, (uint64_t)trace->occupancy.blocks - 1)) return false;
  }
  for (int i = 0, count = trace->blocks.count; i < count; i++)
    if (is_first_to_draw(trace, i) &&
        !run_blocks(self, &trace->blocks.items[i]->index, 1, XG_SIM_LAST_TICKETS))
      return false;
  return true;
}

static xg_sim_ranges keep_ranges(xg_arena *arena, xg_sim_ranges ranges) {
  return (xg_sim_ranges){XG_COPY_ARRAY(arena, ranges.items, ranges.count), ranges.count};
}

bool xg_sim_run_traced(xg_arena *arena, const xg_device_parameters *device, xg_sim_memory *memory,
                       const xg_sim_launch *launch, xg_sim_trace *trace,
                       xg_sim_counters *out_counters, xg_sim_footprint *out_footprint,
                       xg_sim_fault *out_fault) {
  sampler self = {
      arena,    memory, *launch, trace, xg_sim_create_tracer(arena, device, memory, launch, trace),
      out_fault};
  bool is_whole = xg_sim_runs_whole(launch, trace->occupancy);
  self.launch.observer =
      xg_sim_observe_next_run(self.tracer, is_whole ? XG_SIM_REAL_TICKETS : XG_SIM_FIRST_TICKETS);
  if (!xg_sim_run(memory, &self.launch, out_counters, out_footprint, out_fault)) return false;
  // The blocks of a cluster or of a cooperative launch cannot be run one by one.
  if (is_whole || launch->attributes.is_cooperative || launch->attributes.cluster[0] ||
      launch->kernel->required_cluster[0])
    return true;
  *out_footprint = (xg_sim_footprint){keep_ranges(arena, out_footprint->read),
                                      keep_ranges(arena, out_footprint->written),
                                      keep_ranges(arena, out_footprint->updated)};
  return widen_sample(&self, out_counters);
}
