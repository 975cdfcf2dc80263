// Modules, and the functions that callers find in them.
#ifndef XG_SIM_DRIVER_MODULE_H
#define XG_SIM_DRIVER_MODULE_H

#include "sim/driver/counters.h"
#include "sim/driver/handles.h"

typedef struct {
  CUfunction handle;
  const xg_sim_kernel *kernel;
  xg_sim_kernel_record *record;
  int max_dynamic_shared_bytes, shared_carveout;
  bool allows_large_clusters;
  int registers;  // As ptxas counts them. This and the next are for the clock alone.
  struct xg_sim_launch_history *history;
} xg_sim_loaded_function;

extern const xg_sim_kind xg_sim_function_kind;

// The largest block that the kernel's directives allow.
int xg_sim_max_block_threads(const xg_sim_kernel *kernel);
// How many blocks fit on one multiprocessor.
int xg_sim_resident_blocks(const xg_sim_loaded_function *function, int threads,
                           size_t dynamic_bytes);

#endif
