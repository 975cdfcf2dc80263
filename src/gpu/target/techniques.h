// What kernels do to be faster, where no rewrite of the graph stands for it. Each technique is
// listed among the passes, so that it is disabled by name as they are.
#ifndef XG_GPU_TARGET_TECHNIQUES_H
#define XG_GPU_TARGET_TECHNIQUES_H

#include "gpu/target/target.h"

// A loop may need all of its blocks resident at once, and so a device as large as the target.
#define XG_COOPERATIVE_LOOPS "cooperative-loops"

#define XG_TECHNIQUES(X)                              \
  X(COOPERATIVE_LOOPS, XG_COOPERATIVE_LOOPS)          \
  X(CLUSTER_LOOPS, "cluster-loops")                   \
  X(WINDOW_TILES, "window-tiles")                     \
  X(REGISTER_TILES, "register-tiles")                 \
  X(PREFETCH, "prefetch")                             \
  X(EXACT_ROWS, "exact-rows")                         \
  X(EARLY_STREAMS, "early-streams")                   \
  X(KEPT_WEIGHTS, "kept-weights")                     \
  X(REGISTER_OPERANDS, "register-operands")           \
  X(EIGHT_WARPS, "eight-warps")                       \
  X(SHORT_OFFSETS, "short-offsets")                   \
  X(WIDE_TRANSPOSES, "wide-transposes")               \
  X(BIT_FIELDS, "bit-fields")                         \
  X(WIDE_COLUMN_SCANS, "wide-column-scans")           \
  X(SCAN_TILES, "scan-tiles")                         \
  X(BATCHED_PRIVATE_COPIES, "batched-private-copies") \
  X(UNROLLED_SCATTERS, "unrolled-scatters")

#define XG_AS_TECHNIQUE(identifier, name) XG_TECHNIQUE_##identifier,
typedef enum { XG_TECHNIQUES(XG_AS_TECHNIQUE) XG_TECHNIQUE_COUNT } xg_technique;

static inline bool xg_allows(const xg_target *target, xg_technique technique) {
  return !(target->disabled_techniques >> technique & 1);
}

#endif
