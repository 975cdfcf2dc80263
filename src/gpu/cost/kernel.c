// A kernel is bound by memory, by the caches, by the latency of its waves of blocks, or by its
// arithmetic. The first three share one path, so they delay each other where they come close.
#include "gpu/cost/kernel.h"

#include <math.h>

#include "core/base/data_sheets.h"

enum {
  MOST_RESIDENT_BLOCKS = 32,
  // Instructions that the graph does not show. Both are round values near those of a fit.
  THREAD_OVERHEAD = 8,  // Its index, its buffers and its bounds check.
  VECTOR_OVERHEAD = 2,  // An address, and the access itself.
};

int xg_blocks_per_multiprocessor(const xg_target *target, int64_t threads, int registers,
                                 int64_t shared_bytes) {
  int64_t by_threads = target->threads_per_multiprocessor / threads;
  int64_t by_registers = XG_REGISTERS_PER_MULTIPROCESSOR / (threads * registers);
  int reserved = xg_reserved_shared_bytes(target->architecture);
  int64_t by_shared_memory =
      (target->shared_bytes_per_block + reserved) / xg_max(shared_bytes + reserved, 1);
  return (int)xg_clamp(xg_min(by_threads, xg_min(by_registers, by_shared_memory)), 1,
                       MOST_RESIDENT_BLOCKS);
}

void xg_add_usage(xg_kernel_usage *total, const xg_kernel_usage *part) {
  total->resident_blocks = total->blocks
                               ? (int)xg_min(total->resident_blocks, part->resident_blocks)
                               : part->resident_blocks;
  total->blocks += part->blocks;
  total->threads = xg_max(total->threads, part->threads);
  total->memory_bytes += part->memory_bytes;
  total->coalesced_bytes += part->coalesced_bytes;
  total->scattered_bytes += part->scattered_bytes;
  total->operations += part->operations;
  total->serial_steps = fmax(total->serial_steps, part->serial_steps);
  total->wave_steps += part->wave_steps;
  total->overlapped_seconds += part->overlapped_seconds;
  total->extra_seconds = fmax(total->extra_seconds, part->extra_seconds);
}

double xg_overlapped_seconds(const xg_target *target, double memory, double arithmetic) {
  return fmax(memory, arithmetic) + target->costs->unhidden_share * fmin(memory, arithmetic);
}

double xg_streaming_seconds(const xg_target *target, double bytes) {
  const xg_cost_table *costs = target->costs;
  return costs->launch_seconds + costs->memory_latency_seconds + bytes / xg_memory_rate(costs);
}

double xg_atomic_seconds(const xg_target *target, xg_atomic_usage usage) {
  const xg_cost_table *costs = target->costs;
  double collision = usage.retries ? costs->retried_collision_seconds : costs->collision_seconds;
  return fmax(usage.sectors / costs->atomic_sectors_per_second, (usage.collisions - 1) * collision);
}

// `share` is the part of the multiprocessors that have a block.
static double access_seconds(const xg_target *target, const xg_kernel_usage *usage, double share) {
  const xg_cost_table *costs = target->costs;
  double memory =
      usage->memory_bytes / (xg_memory_rate(costs) * fmin(1, share * costs->lone_bandwidth_factor));
  double cache = (usage->coalesced_bytes / costs->l1_bytes_per_second +
                  usage->scattered_bytes / costs->l2_bytes_per_second) /
                 share;
  double latency =
      fmax(fmax(usage->serial_steps, usage->wave_steps) * costs->memory_latency_seconds,
           (double)usage->blocks * costs->block_start_seconds);
  // A smooth maximum: two equal bounds give 1.26 times either, as copies with few loads in flight
  // do.
  return cbrt(memory * memory * memory + cache * cache * cache + latency * latency * latency);
}

// The busiest multiprocessor sets the time.
static double arithmetic_seconds(const xg_target *target, const xg_kernel_usage *usage) {
  const xg_cost_table *costs = target->costs;
  double threads = (double)usage->threads, blocks = (double)usage->blocks;
  double instructions = usage->operations + THREAD_OVERHEAD * blocks * threads +
                        VECTOR_OVERHEAD * usage->coalesced_bytes / XG_VECTOR_BYTES;
  double turns = ceil(blocks / target->multiprocessors);
  double rate = costs->operations_per_second * costs->issue_share / target->multiprocessors *
                fmin(1, fmin(turns, usage->resident_blocks) * threads / costs->saturating_threads);
  return instructions / blocks * turns / rate;
}

xg_step_cost xg_kernel_cost(const xg_target *target, const xg_kernel_usage *usage) {
  const xg_cost_table *costs = target->costs;
  double blocks_each = (double)usage->blocks / target->multiprocessors;
  double own = xg_overlapped_seconds(target, access_seconds(target, usage, fmin(1, blocks_each)),
                                     arithmetic_seconds(target, usage));
  return (xg_step_cost){
      .seconds =
          costs->launch_seconds + fmax(own, usage->overlapped_seconds) + usage->extra_seconds,
      .bytes = usage->memory_bytes,
      .operations = usage->operations,
      .utilization =
          fmin(1, blocks_each * fmin(1, (double)usage->threads / costs->saturating_threads))};
}
