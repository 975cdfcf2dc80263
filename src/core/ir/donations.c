#include "core/ir/donations.h"

#include <string.h>

#include "core/base/map.h"

typedef struct {
  xg_int_vector results;
  int taken;
} free_results;

static free_results *free_results_like(xg_arena *arena, xg_map *map, const xg_shape *shape,
                                       bool by_size) {
  const char *key = by_size ? xg_arena_printf(arena, "%lld", (long long)xg_shape_bytes(shape))
                            : xg_shape_string(arena, shape);
  void **slot = xg_map_slot(arena, map, key, strlen(key));
  if (!*slot) *slot = XG_NEW(arena, free_results);
  return *slot;
}

// A result that is taken becomes NULL, and a donor that is placed -1.
static void pair_donors(xg_module *module, xg_shape_vector results, xg_int_vector donors,
                        bool by_size) {
  xg_arena scratch = {0};
  xg_map map = {0};
  for (int i = 0; i < results.count; i++) {
    if (!results.items[i] || !xg_is_array(results.items[i])) continue;
    free_results *like = free_results_like(&scratch, &map, results.items[i], by_size);
    XG_PUSH(&scratch, &like->results, i);
  }
  for (int i = 0; i < donors.count; i++) {
    if (donors.items[i] < 0) continue;
    const xg_shape *shape = module->entry->parameters.items[donors.items[i]]->shape;
    free_results *like = free_results_like(&scratch, &map, shape, by_size);
    if (like->taken == like->results.count) continue;
    int result = like->results.items[like->taken++];
    XG_PUSH(module->arena, &module->donations, (xg_donation){result, donors.items[i]});
    results.items[result] = NULL;
    donors.items[i] = -1;
  }
  xg_arena_release(&scratch);
}

void xg_pair_donors(xg_module *module, xg_int_vector donors) {
  xg_shape_vector results = {0};
  xg_shape_flatten(module->arena, module->entry->root->shape, &results);
  for (int i = 0; i < module->donations.count; i++)
    results.items[module->donations.items[i].result] = NULL;
  for (int by_size = 0; by_size < 2 && donors.count; by_size++)
    pair_donors(module, results, donors, by_size);
}
