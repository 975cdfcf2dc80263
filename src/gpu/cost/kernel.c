// A roofline over memory, cache and arithmetic, scaled by how much of the device a kernel
// occupies, and bounded below by the latency of one thread.
#include "gpu/cost/kernel.h"

#include <math.h>

enum { SATURATING_THREADS = 512 };

static double occupied_share(const xg_target *target, const xg_kernel_usage *usage) {
  double share = (double)usage->blocks / target->multiprocessors;
  return fmin(1, share * fmin(1, (double)usage->threads / SATURATING_THREADS));
}

double xg_overlapped_seconds(const xg_target *target, double memory, double arithmetic) {
  return fmax(memory, arithmetic) + target->costs->unhidden_share * fmin(memory, arithmetic);
}

double xg_streaming_seconds(const xg_target *target, double bytes) {
  return target->costs->launch_seconds + bytes / target->costs->bytes_per_second;
}

xg_step_cost xg_kernel_cost(const xg_target *target, const xg_kernel_usage *usage) {
  const xg_cost_table *costs = target->costs;
  double share = occupied_share(target, usage);
  double memory =
      usage->memory_bytes / costs->bytes_per_second / fmin(1, share * costs->lone_bandwidth_factor);
  double cache = (usage->coalesced_bytes / costs->l1_bytes_per_second +
                  usage->scattered_bytes / costs->scattered_bytes_per_second) /
                 share;
  double arithmetic = usage->operations / (costs->operations_per_second * share);
  double throughput = xg_overlapped_seconds(target, fmax(memory, cache), arithmetic);
  double latency =
      usage->serial_steps * costs->memory_latency_seconds * (usage->scattered_bytes > 0 ? 2 : 1);
  return (xg_step_cost){
      .seconds = costs->launch_seconds + fmax(throughput, latency) + usage->extra_seconds,
      .bytes = usage->memory_bytes,
      .operations = usage->operations,
      .utilization = share};
}
