#include "gpu/kernels/analysis/scopes.h"

xg_list xg_join_scopes(xg_arena *arena, xg_list left, xg_list right) {
  if (left.items == right.items) return left;
  int64_t *joined = XG_NEW_ARRAY(arena, int64_t, left.count + right.count);
  int count = 0;
  for (int i = 0, j = 0; i < left.count || j < right.count; count++) {
    int64_t from_left = i < left.count ? left.items[i] : INT64_MAX;
    int64_t from_right = j < right.count ? right.items[j] : INT64_MAX;
    joined[count] = xg_min(from_left, from_right);
    i += from_left == joined[count];
    j += from_right == joined[count];
  }
  return (xg_list){count, joined};
}

xg_list xg_nest_scopes(xg_arena *arena, xg_list outer, int64_t *last_number) {
  int64_t *inner = XG_NEW_ARRAY(arena, int64_t, outer.count);
  for (int i = 0; i < outer.count; i++) inner[i] = ++*last_number;
  return (xg_list){outer.count, inner};
}
