// What the compiler knows of the device that it compiles for, and what the user asked of it.
#ifndef XG_GPU_TARGET_TARGET_H
#define XG_GPU_TARGET_TARGET_H

#include "core/base/status.h"
#include "core/ir/attributes.h"

enum { XG_WARP_SIZE = 32, XG_SECTOR_BYTES = 32, XG_VECTOR_BYTES = 16 };

typedef struct xg_cost_table xg_cost_table;
typedef struct xg_tuning xg_tuning;

typedef struct {
  int architecture;  // 90 means sm_90.
  const char *model;
  int multiprocessors, threads_per_multiprocessor;
  int64_t shared_bytes_per_block;  // The most that a kernel may opt in to.
  int64_t cache_bytes;
  const xg_cost_table *costs;  // How fast it is (see cost/table.h).

  bool has_warpgroups;           // Kernels may use wgmma and TMA, and then run on sm_90 alone.
  uint32_t disabled_techniques;  // A bit for each (see techniques.h).
  bool deterministic;
  bool highest_precision;  // No TF32, whatever a dot says.
  int stream_limit;
  int64_t memory_limit;  // Arguments, results and temporaries together. Zero means none.
  xg_tuning *tuning;     // Answers that replace the cost model's (see tuning.h), or NULL.
} xg_target;

static inline bool xg_has_asynchronous_copies(const xg_target *target) {
  return target->architecture >= 80;
}

// Whether tensor cores may drop bits of a product's factors or of their sums, as TF32 and fp8 do.
static inline bool xg_allows_reduced_precision(const xg_target *target, xg_precision precision) {
  return !target->highest_precision && precision != XG_PRECISION_HIGHEST;
}

#endif
