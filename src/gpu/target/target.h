// What the compiler knows of the device that it compiles for, and what the user asked of it.
#ifndef XG_GPU_TARGET_TARGET_H
#define XG_GPU_TARGET_TARGET_H

#include "core/base/status.h"

enum { XG_WARP_SIZE = 32, XG_SECTOR_BYTES = 32, XG_VECTOR_BYTES = 16 };

typedef struct xg_tuning xg_tuning;

typedef struct {
  int architecture;  // 90 means sm_90.
  const char *model;
  int multiprocessors, threads_per_multiprocessor;
  int64_t shared_bytes_per_block;  // The most that a kernel may opt in to.
  int64_t cache_bytes;
  double bytes_per_second;
  double operations_per_second;         // f32 instructions, over all threads.
  double tensor_operations_per_second;  // 16-bit multiplies and adds, counted apart.
  double launch_seconds;

  bool deterministic;
  bool highest_precision;  // No TF32, whatever a dot says.
  int stream_limit;
  int64_t memory_limit;  // Arguments, results and temporaries together. Zero means none.
  xg_tuning *tuning;     // Answers that replace the cost model's (see tuning.h), or NULL.
} xg_target;

static inline bool xg_has_asynchronous_copies(const xg_target *target) {
  return target->architecture >= 80;
}

// Describes the best-known device of an architecture, with default options.
xg_status xg_target_describe(int architecture, xg_target *out_target);

#endif
