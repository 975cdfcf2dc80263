// What the simulator offers beyond NVIDIA's interfaces: counters, fault reports and fault
// injection. It is one exported function, found with dlsym(library, XG_SIM_CONTROL_SYMBOL), that
// returns a table. A library without the symbol is a real driver. Every entry is thread-safe, needs
// no context, and is not itself counted as a call. The header stands here so that the
// runtime and the simulator share it and neither depends on the other.
//
// The environment gives the first settings, and is read on first use and again by `reset`:
//
//   XLA_GPU_SIM_ARCH     any target from sm_75 to sm_121; sm_90 by default
//   XLA_GPU_SIM_DEVICES  how many devices there are, all alike, from 1 (default) to 64
//   XLA_GPU_SIM_DRIVER   the driver's version, from 12040 to 13000 (default)
//   XLA_GPU_SIM_SEED     decides the order of blocks, streams and graph nodes
//   XLA_GPU_SIM_SAMPLE   run only this many blocks of each launch
//   XLA_GPU_SIM_MODEL    turns the clock on: h200, a data sheet such as l4, or a file of parameters
//   XLA_GPU_SIM_MEMORY   device memory in bytes, or with a suffix K, M or G
//   XLA_GPU_SIM_FAIL     fail the Nth call of the process; N:memory fails it as out of memory
//   XLA_GPU_SIM_REFUSE_CONDITIONALS  1 refuses conditional graph nodes
//   XLA_GPU_SIM_QUIET    1 keeps faults off standard error
#ifndef XG_CORE_BASE_SIMULATOR_CONTROL_H
#define XG_CORE_BASE_SIMULATOR_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  int compute_capability;  // 90 means sm_90.
  int driver_version;      // 12040 means CUDA 12.4.
  uint64_t seed;
  // Zero runs everything. Otherwise results are meaningless: launches run this many blocks and
  // scale their counters up, and library calls and large copies move no data.
  int64_t sampled_blocks;
  int64_t memory_bytes;       // Zero gives what the device ships with.
  bool refuses_conditionals;  // As drivers do in some set-ups: CUDA_ERROR_NOT_SUPPORTED.
  bool quiet;                 // Otherwise a fault in queued work is also printed to standard error.
  int device_count;           // Zero stands for one.
} xg_sim_settings;

// What kernels did, summed over their launches.
typedef struct {
  int64_t launches;  // Kernels that ran, from streams and from graphs.
  int64_t blocks, threads;
  int64_t warp_instructions, thread_instructions;
  int64_t weighted_instructions;  // Warp instructions, each weighted by its cost in machine code.
  int64_t arithmetic_operations;  // Floating point, per thread and element; an fma counts two.
  int64_t tensor_operations;      // Of mma instructions: 2 * m * n * k each.
  int64_t atomic_operations;      // Per thread, in global memory.
  int64_t sectors_read, sectors_written;  // 32-byte sectors of global memory, per warp request.
  int64_t bytes_read, bytes_written;      // What the threads asked for of those sectors.
  int64_t sectors_fetched, bytes_used;    // The same, once for each block. Only when sampling.
  int64_t shared_requests;                // Warp requests to shared memory.
  int64_t bank_conflicts;                 // The extra passes that those requests took.
  int64_t worst_bank_conflict;            // A maximum, not a sum: 2 means two-way.
} xg_sim_work;

typedef struct {
  char name[256];
  xg_sim_work work;
} xg_sim_kernel_counters;

typedef struct {
  // Since the last `clear_counters`.
  xg_sim_work kernels;
  int64_t calls;          // Of the driver, cuBLAS, cuBLASLt and cuFFT alike.
  int64_t host_waits;     // Calls that block the host until the device has done something.
  int64_t allocations;    // Calls that allocate device or pinned memory.
  int64_t library_calls;  // Products, solves and transforms that ran.
  int64_t copies, fills;  // That ran.
  int64_t collectives;    // Calls of NCCL that ran, on all devices. A group counts once.
  int64_t graph_launches, graph_instantiations;
  int64_t captured_kernels;  // Launches that became nodes. Library calls are not among them.
  // As of now, for finding leaks.
  int64_t live_allocations, live_bytes;  // Device memory.
  int64_t live_pinned_allocations, live_pinned_bytes;
  // Modules, streams, events, pools, graphs, executable graphs and the libraries' objects.
  int64_t live_handles;
  int64_t context_references;  // Retains of the primary context, less its releases.
  int64_t abandoned;  // Allocations and handles that only the end of their context released.
} xg_sim_totals;

// What the clock says of one launch, copy or library call that has the device to itself.
typedef struct {
  double seconds;
  double floor_seconds;  // That its busiest resource needs, if the work were spread evenly.
  const char *bound;     // What most limits it. docs/clock.md has the words.
  double device_share;   // How much of the device it keeps from other streams.
  int extra_launches;    // That a library call makes, beyond its first.
  double memory_bytes, l2_bytes;
  double instructions;  // Of machine code, once for each warp. This and the rest are a kernel's.
  int registers, resident_blocks;
} xg_sim_prediction;

typedef enum {
  XG_SIM_FAIL_CALL,    // CUDA_ERROR_UNKNOWN, or a library's internal error. It is not sticky.
  XG_SIM_FAIL_MEMORY,  // CUDA_ERROR_OUT_OF_MEMORY, or a library's allocation failure.
  XG_SIM_FAIL_DEVICE,  // CUDA_ERROR_LAUNCH_FAILED, which is sticky: the context is lost.
} xg_sim_failure;

typedef struct {
  size_t struct_size;

  void (*get_settings)(xg_sim_settings *out_settings);
  // False, and no change, if the device or the driver version is unknown. Change those two,
  // the memory and the number of devices only while no context is retained.
  bool (*set_settings)(const xg_sim_settings *settings);

  // Queued work is counted when it runs, so synchronize first.
  void (*get_counters)(xg_sim_totals *out_totals);
  // Kernels by name, in the order of their first launch. False past the last one.
  bool (*get_kernel_counters)(int index, xg_sim_kernel_counters *out_counters);
  void (*clear_counters)(void);

  // Copies the full explanation of the sticky fault, or else of this thread's last refused call,
  // as snprintf would, and returns its length. Zero if there is none.
  size_t (*describe_fault)(char *out_text, size_t capacity);

  // Fails the `ordinal`th call from now, counting from 1, once; zero disarms. The call has no
  // effect, except that one which releases, ends or waits for something still does so.
  // cuGetErrorName, cuGetErrorString, cuGetProcAddress and the libraries' status names never count.
  void (*fail_call)(int64_t ordinal, xg_sim_failure failure);
  // The name of the call that was failed since `fail_call`, or NULL if it has not been reached.
  const char *(*failed_call)(void);

  // As a new process would find things: destroys every object, clears faults and counters, and
  // reads the environment again. No other thread may be in a call. (To recover from a sticky fault
  // as on a GPU, release or reset the primary context.)
  void (*reset)(void);

  // The GPU whose times events predict, or NULL while the clock is off. It lasts until `reset`.
  const char *(*modelled_device)(void);
  // Of the work that ended last before a completed CUevent. False if there is none.
  bool (*get_prediction)(void *event, xg_sim_prediction *out_prediction);
} xg_sim_control_table;

#define XG_SIM_CONTROL_SYMBOL "xg_sim_control"
typedef const xg_sim_control_table *xg_sim_control_function(void);
__attribute__((visibility("default"))) xg_sim_control_function xg_sim_control;

#endif
