// The PTX engine: loads a module, and runs one launch at a time to completion, checking every
// access. It knows nothing of streams or of the driver's API, launch limits included.
// Not thread-safe: the caller serializes everything that shares one xg_sim_memory.
#ifndef XG_SIM_ENGINE_ENGINE_H
#define XG_SIM_ENGINE_ENGINE_H

#include "sim/engine/memory.h"

typedef struct xg_sim_module xg_sim_module;
typedef struct xg_sim_observer xg_sim_observer;

typedef struct {
  int architecture;  // 90 means sm_90, which takes sm_90a too.
  int newest_ptx;    // 84 means PTX 8.4, the last that a CUDA 12.4 driver takes.
} xg_sim_target;

typedef struct {
  uint32_t offset, size;
} xg_sim_parameter;

typedef struct {
  const char *name;
  const xg_sim_parameter *parameters;
  int parameter_count;
  uint32_t parameter_bytes;
  uint32_t static_shared_bytes, local_bytes;
  uint32_t required_block[3];    // From .reqntid; zeros without it.
  uint32_t max_threads;          // The product of .maxntid; zero without it.
  uint32_t max_registers;        // From .maxnreg; zero without it.
  uint32_t min_blocks;           // From .minnctapersm; zero without it.
  uint32_t required_cluster[3];  // From .reqnctapercluster; zeros without it.
  uint32_t max_cluster_blocks;   // From .maxclusterrank; zero without it.
  bool needs_cluster;            // From .explicitcluster.
  int architecture;              // Of the module's .target.
  bool sets_conditional;         // It may call cudaGraphSetConditional.
  const struct xg_sim_program *program;
} xg_sim_kernel;

// Decodes NUL-terminated PTX, which it does not keep, and allocates the module's variables.
// Returns NULL on failure, with the line at fault in the message.
xg_sim_module *xg_sim_module_load(xg_sim_memory *memory, const char *ptx, xg_sim_target target,
                                  xg_sim_fault *out_fault);
void xg_sim_module_unload(xg_sim_module *module);  // Before its memory goes. Accepts NULL.
// NULL if there is none. A kernel lives as long as its module.
const xg_sim_kernel *xg_sim_module_find_kernel(const xg_sim_module *module, const char *name);
// A .global or .const variable.
bool xg_sim_module_find_variable(const xg_sim_module *module, const char *name,
                                 xg_sim_range *out_range);

// What the blocks that ran did. With sampling, scale by blocks_launched / blocks_run.
typedef struct {
  uint64_t blocks_launched, blocks_run;
  uint64_t warp_instructions;
  uint64_t weighted_warp_instructions;  // A division, say, counts as many machine instructions.
  uint64_t thread_instructions;
  uint64_t arithmetic_operations;  // Floating point, per thread and element; an fma counts two.
  uint64_t tensor_operations;      // Of mma and wgmma instructions: 2 * m * n * k each.
  // Global memory. Each request of a warp counts the distinct 32-byte sectors that it touches, and
  // the distinct bytes that it uses of them. An atomic counts as a store.
  uint64_t sectors_loaded, bytes_loaded;
  uint64_t sectors_stored, bytes_stored;
  // Only when sampling: the distinct sectors that each block loads, those that it stores, and the
  // distinct bytes that it uses of them. So would a cache fetch that kept all of a block's data.
  uint64_t sectors_fetched, bytes_used;
  uint64_t atomic_operations;  // Per thread, in global memory.
  uint64_t shared_requests;
  uint64_t bank_conflicts;       // Passes through shared memory beyond the least possible.
  uint64_t worst_bank_conflict;  // 1 without conflicts, 2 for two-way; 0 without requests.
} xg_sim_counters;

typedef struct {
  const xg_sim_range *items;  // Sorted and disjoint.
  size_t count;
} xg_sim_ranges;

// The global bytes that a launch touched, exactly. The three sets may overlap. They belong to the
// memory, and are valid until its next launch.
typedef struct {
  xg_sim_ranges read, written;
  xg_sim_ranges updated;  // By atom and red.
} xg_sim_footprint;

enum { XG_SIM_MOST_CLUSTER_BLOCKS = 16 };

typedef struct {
  uint32_t cluster[3];  // In blocks, which divide the grid. Zeros leave it to the kernel.
  bool is_cooperative;  // All blocks are resident.
  bool is_dependent;    // It may start before the kernel ahead of it has ended.
} xg_sim_launch_attributes;

typedef struct {
  const xg_sim_kernel *kernel;
  uint32_t grid[3], block[3];  // All positive, with at most 1024 threads in a block.
  uint32_t dynamic_shared_bytes;
  xg_sim_launch_attributes attributes;
  const void *parameters;  // kernel->parameter_bytes of them.
  uint64_t seed;           // Of the order of blocks and warps.
  // If not zero, only so many blocks run, spread over the grid and rounded up to whole clusters.
  // Results then mean nothing, and the checks that need every block are off (unwritten memory,
  // global races, waiting for a block).
  uint32_t sampled_blocks;
  // If not NULL, the linear indices of those blocks. The first of a cluster's picks the cluster.
  const uint64_t *sample;
  xg_sim_observer *observer;  // May be NULL.

  void *user;  // Passed to the callbacks, which may be NULL.
  // Serves cudaGraphSetConditional. Returns false for a handle that this launch may not set.
  bool (*set_conditional)(void *user, uint64_t handle, uint32_t value);
  // For a dependent launch: the kernel ahead of it, if that used the range and either writes.
  const char *(*find_conflict)(void *user, xg_sim_range range, bool writes);
  bool (*is_cancelled)(void *user);  // Polled every few milliseconds.
} xg_sim_launch;

// Each output may be NULL. A fault's message names the kernel, PTX line, block and thread.
bool xg_sim_run(xg_sim_memory *memory, const xg_sim_launch *launch, xg_sim_counters *out_counters,
                xg_sim_footprint *out_footprint, xg_sim_fault *out_fault);

#endif
