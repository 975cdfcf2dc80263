#include "sim/clock/profile.h"

#include <math.h>

static int compare_blocks(const void *left, const void *right) {
  const xg_sim_block_trace *x = *(xg_sim_block_trace *const *)left;
  const xg_sim_block_trace *y = *(xg_sim_block_trace *const *)right;
  if (x->finishes != y->finishes) return x->finishes - y->finishes;
  return (x->index > y->index) - (x->index < y->index);
}

// How many of the grid's blocks one stands for, before any is told apart as finishing.
static double weigh_sample(const xg_sim_trace *trace, const xg_sim_block_trace *block) {
  if (trace->blocks.count == trace->occupancy.blocks) return 1;
  if (block->known_weight) return (double)block->known_weight;
  int64_t others = trace->occupancy.blocks, samples = 0;
  for (int i = 0; i < trace->blocks.count; i++) {
    const xg_sim_block_trace *other = trace->blocks.items[i];
    others -= (int64_t)other->known_weight;
    samples += !other->known_weight && !other->finishes;
  }
  return (double)others / (double)xg_max(samples, 1);
}

// Of the blocks that draw tickets, one in so many finishes, however many of them were traced.
static double weigh(const xg_sim_trace *trace, const xg_sim_block_trace *block) {
  double own = weigh_sample(trace, block), drawing = 0;
  int finishing = 0;
  for (int i = 0; i < trace->blocks.count && block->ticket_holders; i++) {
    const xg_sim_block_trace *other = trace->blocks.items[i];
    if (!other->ticket_holders || other->ticket_position != block->ticket_position) continue;
    finishing += other->finishes;
    if (!other->finishes) drawing += weigh_sample(trace, other);
  }
  if (!finishing || trace->blocks.count == trace->occupancy.blocks) return own;
  return block->finishes ? fmax(drawing / block->ticket_holders / finishing, 1)
                         : own * (1 - 1.0 / block->ticket_holders);
}

static void add_warp(const xg_device_parameters *device, const xg_sim_warp_schedule *warp,
                     xg_sim_block_profile *block, xg_sim_profile *profile) {
  double length = 0;
  for (int i = 0; i < warp->segment_count; i++) {
    const xg_sim_segment *segment = &warp->segments[i];
    length += segment->cycles_alone;
    if (segment->awaited_batch) length += device->l2_latency * device->frequency;
    if (segment->ending == XG_SIM_ARRIVES || segment->ending == XG_SIM_MEETS ||
        segment->ending == XG_SIM_ARRIVES_LATE)
      block->arrivals[segment->meeting]++;
    length += segment->unit_cycles;
    if (segment->ending == XG_SIM_MULTIPLIES)
      profile->wgmma_cycles += block->weight * segment->unit_cycles;
    for (int pipe = 0; pipe < XG_SIM_PIPE_COUNT; pipe++)
      profile->cycles[pipe] += block->weight * segment->cycles[pipe];
  }
  block->length = fmax(block->length, length);
  profile->instructions += block->weight * warp->instructions;
}

// Blocks that are far apart in the grid may use the same bytes, and so may the unseen ones between
// them. Together they cannot use more than lies between their lowest and highest address.
typedef struct {
  int users;
  uint64_t first_index, last_index, low, high;
  double weight, bytes, most_bytes;
  bool are_alike;  // All use the same range.
  bool is_indirect;
} sharing;

static void add_user(sharing *shared, uint64_t index, double weight, const xg_sim_block_use *use) {
  if (shared->users++ == 0)
    *shared = (sharing){1, index, index, use->low, use->high, .are_alike = true};
  shared->are_alike &= !use->is_spread && use->low == shared->low && use->high == shared->high;
  if (index < shared->first_index) shared->first_index = index;
  if (index > shared->last_index) shared->last_index = index;
  if (use->low < shared->low) shared->low = use->low;
  if (use->high > shared->high) shared->high = use->high;
  shared->is_indirect |= use->is_indirect;
  shared->weight += weight;
  shared->bytes += weight * use->distinct_bytes;
  shared->most_bytes = fmax(shared->most_bytes, use->distinct_bytes);
}

static double distinct_bytes(const sharing *shared) {
  if (shared->first_index == shared->last_index) return shared->bytes;
  if (shared->are_alike) return fmin(shared->bytes, shared->most_bytes);
  double between = fmin((double)(shared->last_index - shared->first_index + 1), shared->weight);
  return fmin(shared->bytes, (double)(shared->high - shared->low) * shared->weight / between);
}

// Indices come back to a line at random, and so find it only in the part of a table that L2 holds.
static double refetched_bytes(const xg_device_parameters *device, const sharing *shared,
                              double distinct) {
  double held = (device->l2_kept_bytes + device->l2_lost_bytes) / 2;
  return shared->is_indirect && distinct > held ? (shared->bytes - distinct) * (1 - held / distinct)
                                                : 0;
}

static xg_sim_buffer_profile profile_buffer(const xg_device_parameters *device,
                                            const xg_sim_trace *trace,
                                            const xg_sim_profile *profile, int index) {
  xg_sim_buffer_profile buffer = {.buffer = trace->buffers.items[index]};
  for (int kind = 0; kind < XG_SIM_GLOBAL_KINDS; kind++) {
    sharing shared = {0};
    for (int i = 0; i < trace->blocks.count; i++) {
      const xg_sim_block_trace *block = trace->blocks.items[i];
      if (index >= block->buffers.count) continue;
      const xg_sim_block_use *use = &block->buffers.items[index].kinds[kind];
      double weight = profile->blocks[i].weight;
      if (use->high) add_user(&shared, block->index, weight, use);
      buffer.l2_bytes[kind] += weight * use->l2_bytes;
      buffer.swaps += weight * use->swaps;
    }
    buffer.distinct_bytes[kind] = distinct_bytes(&shared);
    buffer.extent = fmax(buffer.extent, fmax((double)shared.high, buffer.distinct_bytes[kind]));
    buffer.distinct_bytes[kind] += refetched_bytes(device, &shared, buffer.distinct_bytes[kind]);
    if (kind == XG_SIM_GLOBAL_READ) {
      buffer.first_read_bytes = shared.bytes;
      buffer.is_read_by_all = shared.are_alike && shared.users > 1;
    }
    if (kind != XG_SIM_GLOBAL_UPDATE) continue;
    buffer.update_span = fmax((double)(shared.high - shared.low), buffer.distinct_bytes[kind]);
    buffer.updating_blocks = shared.weight;
  }
  return buffer;
}

xg_sim_profile xg_sim_create_profile(xg_arena *arena, const xg_device_parameters *device,
                                     xg_sim_trace *trace) {
  int count = trace->blocks.count, warps = trace->occupancy.warps;
  qsort((void *)trace->blocks.items, (size_t)count, sizeof(xg_sim_block_trace *), compare_blocks);
  xg_sim_profile profile = {
      .occupancy = trace->occupancy,
      .code_address = (uintptr_t)trace->kernel->program,
      .blocks = XG_NEW_ARRAY(arena, xg_sim_block_profile, count),
      .block_count = count,
      .ordinary_count = 1,
      .buffers = XG_NEW_ARRAY(arena, xg_sim_buffer_profile, trace->buffers.count),
      .buffer_count = trace->buffers.count};
  for (int i = 1; i < count; i++) profile.ordinary_count += !trace->blocks.items[i]->finishes;
  xg_arena scratch = {0};
  xg_sim_scheduler *scheduler = xg_sim_create_scheduler(&scratch, device, trace);
  for (int i = 0; i < count; i++) {
    const xg_sim_block_trace *traced = trace->blocks.items[i];
    xg_sim_block_profile *block = &profile.blocks[i];
    *block = (xg_sim_block_profile){.warps = XG_NEW_ARRAY(arena, xg_sim_warp_schedule, warps),
                                    .weight = weigh(trace, traced),
                                    .meetings = traced->meetings,
                                    .arrivals = XG_NEW_ARRAY(arena, uint16_t, traced->meetings)};
    for (int warp = 0; warp < warps; warp++) {
      block->warps[warp] = xg_sim_schedule_warp(arena, scheduler, &traced->warps[warp]);
      add_warp(device, &block->warps[warp], block, &profile);
    }
  }
  xg_arena_release(&scratch);
  profile.cycles[XG_SIM_TENSOR_PIPE] += profile.wgmma_cycles;
  for (int i = 0; i < profile.buffer_count; i++)
    profile.buffers[i] = profile_buffer(device, trace, &profile, i);
  return profile;
}
