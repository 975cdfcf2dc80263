// The time of one of our own kernels, from what it uses.
#ifndef XG_GPU_COST_KERNEL_H
#define XG_GPU_COST_KERNEL_H

#include "gpu/cost/table.h"
#include "streams/plan.h"

typedef struct {
  int64_t blocks, threads;
  double memory_bytes;     // Each distinct element once.
  double coalesced_bytes;  // Of the sectors that warps ask for in runs, repeats included.
  double scattered_bytes;  // Of those that they ask for one by one.
  double operations;       // Machine instructions, over all threads.
  double serial_steps;     // Dependent trips to memory that one thread makes.
  double extra_seconds;    // That none of the above explains or overlaps.
} xg_kernel_usage;

// Gives its seconds, bytes, operations and utilization.
xg_step_cost xg_kernel_cost(const xg_target *target, const xg_kernel_usage *usage);
// Of a kernel that does nothing but move so many bytes, reads and writes together.
double xg_streaming_seconds(const xg_target *target, double bytes);
// The time of two kinds of work that a kernel does side by side.
double xg_overlapped_seconds(const xg_target *target, double memory, double arithmetic);

#endif
