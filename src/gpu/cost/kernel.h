// The time of one of our own kernels, from what it uses.
#ifndef XG_GPU_COST_KERNEL_H
#define XG_GPU_COST_KERNEL_H

#include "gpu/cost/table.h"
#include "streams/plan.h"

typedef struct {
  int64_t blocks, threads;
  int resident_blocks;     // On one multiprocessor, at most.
  double memory_bytes;     // Each distinct element once.
  double coalesced_bytes;  // Of the sectors that warps ask for in runs, repeats included.
  double scattered_bytes;  // Of those that they ask for one by one.
  double operations;       // Machine instructions, over all threads.
  double serial_steps;     // Dependent trips to memory that one thread makes.
  // The same, for as many waves of blocks as one multiprocessor takes in turn.
  double wave_steps;
  double overlapped_seconds;  // Of a unit that runs beside all of the above, as tensor cores do.
  double extra_seconds;       // Waits that none of the above explains or overlaps.
} xg_kernel_usage;

enum { XG_REGISTERS_PER_MULTIPROCESSOR = 1 << 16 };  // On every architecture since sm_50.

// How many such blocks fit a multiprocessor at once.
int xg_blocks_per_multiprocessor(const xg_target *target, int64_t threads, int registers,
                                 int64_t shared_bytes);
// Adds a part of a kernel that runs beside the others, on blocks of its own.
void xg_add_usage(xg_kernel_usage *total, const xg_kernel_usage *part);
// Gives its seconds, bytes, operations and utilization.
xg_step_cost xg_kernel_cost(const xg_target *target, const xg_kernel_usage *usage);

// Atomic updates of memory that fall evenly on their addresses.
typedef struct {
  double sectors;     // That all updates together touch, repeats included.
  double collisions;  // Updates of each address.
  bool retries;       // An update that meets another starts again.
} xg_atomic_usage;
double xg_atomic_seconds(const xg_target *target, xg_atomic_usage usage);

// Bytes a second that memory sustains.
static inline double xg_memory_rate(const xg_cost_table *costs) {
  return costs->bytes_per_second * costs->memory_share;
}
// Of a kernel that does nothing but move so many bytes, reads and writes together. With none, it is
// the least that a kernel takes, and so what fusion saves with each launch.
double xg_streaming_seconds(const xg_target *target, double bytes);
// The time of two kinds of work that a kernel does side by side.
double xg_overlapped_seconds(const xg_target *target, double memory, double arithmetic);

#endif
