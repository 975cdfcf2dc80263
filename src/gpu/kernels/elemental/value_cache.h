// The values that the elemental emitter has emitted. One may be reused where it dominates, which in
// structured code is for as long as its scope is open. Private to this folder.
#ifndef XG_GPU_KERNELS_ELEMENTAL_VALUE_CACHE_H
#define XG_GPU_KERNELS_ELEMENTAL_VALUE_CACHE_H

#include "gpu/kernels/elemental/elemental.h"

// A subject, a detail and some expressions, which together name one thing that was emitted.
typedef struct {
  const void *subject;
  int64_t detail;
  xg_index index;
} xg_value_key;

// NULL unless it was inserted in a scope that is still open.
const void *xg_cached_value(xg_elemental *emitter, xg_value_key key);
// Keeps a copy, and returns it.
const void *xg_cache_value(xg_elemental *emitter, xg_value_key key, const void *data, size_t size);

#endif
