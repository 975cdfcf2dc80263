#include "core/sharding/shards.h"

#include "core/evaluator/view.h"

static void copy_tile(const xg_literal *whole, const xg_sharding *sharding, int64_t device,
                      const xg_literal *shard, bool is_to_whole) {
  xg_view tile = xg_view_of(whole), own = xg_view_of(shard);
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < whole->shape->rank; i++) {
    int64_t start = xg_shard_start(sharding, whole->shape, device, i);
    sizes[i] = xg_min(shard->shape->dimensions[i], whole->shape->dimensions[i] - start);
    if (sizes[i] <= 0) return;
    tile.offset += start * tile.strides[i];
  }
  xg_view_copy(is_to_whole ? &tile : &own, is_to_whole ? &own : &tile,
               (xg_list){whole->shape->rank, sizes});
}

static bool holds_first_term(const xg_sharding *sharding, int rank, int64_t device) {
  for (int i = 0; i < sharding->subgroups.count; i++)
    if (sharding->subgroups.items[i] == XG_SHARDING_UNREDUCED &&
        xg_tile_index(sharding, device, rank + i) > 0)
      return false;
  return sharding->kind != XG_SHARDING_UNREDUCED || device == 0;
}

void xg_cut_shard(const xg_literal *whole, const xg_sharding *sharding, int64_t device,
                  const xg_literal *shard) {
  if (holds_first_term(sharding, whole->shape->rank, device))
    copy_tile(whole, sharding, device, shard, false);
}

void xg_place_shard(const xg_literal *whole, const xg_sharding *sharding, int64_t device,
                    const xg_literal *shard) {
  copy_tile(whole, sharding, device, shard, true);
}
