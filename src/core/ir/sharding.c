#include "core/ir/sharding.h"

const xg_sharding *xg_plain_sharding(xg_sharding_kind kind) {
  static const xg_sharding plain[] = {
      [XG_SHARDING_REPLICATED] = {.kind = XG_SHARDING_REPLICATED},
      [XG_SHARDING_MANUAL] = {.kind = XG_SHARDING_MANUAL},
      [XG_SHARDING_UNREDUCED] = {.kind = XG_SHARDING_UNREDUCED},
      [XG_SHARDING_UNKNOWN] = {.kind = XG_SHARDING_UNKNOWN},
  };
  assert((int)kind < XG_LENGTH(plain) && plain[kind].kind == kind);
  return &plain[kind];
}

const xg_sharding *xg_leaf_sharding(const xg_sharding *sharding, int leaf) {
  return sharding && sharding->kind == XG_SHARDING_TUPLE ? sharding->leaves[leaf] : sharding;
}

int64_t xg_tile_count(const xg_sharding *sharding, int dimension) {
  return sharding->kind == XG_SHARDING_TILED ? sharding->tiles.sizes.items[dimension] : 1;
}

const xg_shape *xg_shard_shape(xg_arena *arena, const xg_sharding *sharding,
                               const xg_shape *whole) {
  if (sharding->kind != XG_SHARDING_TILED) return whole;
  int64_t sizes[XG_MAX_RANK];
  for (int i = 0; i < whole->rank; i++)
    sizes[i] = xg_ceil_divide(whole->dimensions[i], xg_tile_count(sharding, i));
  return xg_array_shape(arena, whole->type, (xg_list){whole->rank, sizes});
}

int64_t xg_tile_index(const xg_sharding *sharding, int64_t device, int dimension) {
  if (sharding->kind != XG_SHARDING_TILED) return 0;
  xg_list sizes = sharding->tiles.sizes;
  xg_list minor = {sizes.count - dimension - 1, sizes.items + dimension + 1};
  return xg_position_of(&sharding->tiles, device) / xg_list_product(minor) % sizes.items[dimension];
}

int64_t xg_shard_start(const xg_sharding *sharding, const xg_shape *whole, int64_t device,
                       int dimension) {
  return xg_tile_index(sharding, device, dimension) *
         xg_ceil_divide(whole->dimensions[dimension], xg_tile_count(sharding, dimension));
}

xg_distribution *xg_distribute(xg_module *module) {
  if (!module->distribution) {
    module->distribution = XG_NEW(module->arena, xg_distribution);
    *module->distribution = (xg_distribution){.replica_count = 1, .partition_count = 1};
  }
  return module->distribution;
}
