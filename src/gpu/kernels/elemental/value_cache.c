#include "gpu/kernels/elemental/value_cache.h"

#include <string.h>

typedef struct {
  int scope;
  _Alignas(void *) char data[];
} cache_entry;

// Indices are resolved, so that two paths to one element meet, whatever they defined on the way.
static void **cache_slot(xg_elemental *emitter, xg_value_key key) {
  // Passes may add a few dimensions to the largest rank that the parser allows.
  uint64_t words[2 + 2 * XG_MAX_RANK];
  assert(key.index.rank <= 2 * XG_MAX_RANK);
  words[0] = (uintptr_t)key.subject;
  words[1] = (uint64_t)key.detail;
  for (int i = 0; i < key.index.rank; i++)
    words[2 + i] = (uintptr_t)xg_resolve(emitter->algebra, key.index.at[i]);
  return xg_map_slot(emitter->algebra->arena, &emitter->cache, words,
                     (2 + key.index.rank) * sizeof *words);
}

const void *xg_cached_value(xg_elemental *emitter, xg_value_key key) {
  const cache_entry *entry = *cache_slot(emitter, key);
  return entry && xg_scope_is_open(emitter->kernel, entry->scope) ? entry->data : NULL;
}

const void *xg_cache_value(xg_elemental *emitter, xg_value_key key, const void *data, size_t size) {
  cache_entry *entry = xg_arena_allocate(emitter->algebra->arena, sizeof *entry + size);
  entry->scope = xg_current_scope(emitter->kernel);
  *cache_slot(emitter, key) = entry;
  return memcpy(entry->data, data, size);
}
