// How arrays are spread over devices: XLA's HloSharding, and what a module says of its devices.
// Shardings are immutable and shared, like shapes.
#ifndef XG_CORE_IR_SHARDING_H
#define XG_CORE_IR_SHARDING_H

#include "core/ir/devices.h"

typedef enum {
  XG_SHARDING_REPLICATED,  // Every device holds the whole array.
  XG_SHARDING_MANUAL,      // Each holds an array of its own, of the stated shape.
  XG_SHARDING_UNREDUCED,   // Each holds one term of a sum, which is the array.
  XG_SHARDING_MAXIMAL,     // One device holds it.
  XG_SHARDING_TILED,
  XG_SHARDING_UNKNOWN,  // Left to propagation.
  XG_SHARDING_TUPLE,
} xg_sharding_kind;

typedef struct xg_sharding {
  xg_sharding_kind kind;
  int64_t device;  // Of a maximal one.
  // Of a tiled one: a dimension for each of the array's, and then one for each subgroup, along
  // which a tile is replicated, manual or unreduced.
  xg_device_array tiles;
  xg_list subgroups;  // Of xg_sharding_kind.
  // Of a tuple: one for each array or token in it, depth first.
  int leaf_count;
  const struct xg_sharding *const *leaves;
  // `shard_as N`: all the arrays of a group are to be sharded alike.
  bool is_grouped;
  int64_t group;
} xg_sharding;

// Replicated, manual, unreduced or unknown.
const xg_sharding *xg_plain_sharding(xg_sharding_kind kind);
// That of a value's array by number. One that is no tuple, or NULL, stands for them all.
const xg_sharding *xg_leaf_sharding(const xg_sharding *sharding, int leaf);

// Into how many tiles a dimension is cut.
int64_t xg_tile_count(const xg_sharding *sharding, int dimension);
// What each device holds of an array. Sizes are rounded up, so the last tiles may end in padding.
const xg_shape *xg_shard_shape(xg_arena *arena, const xg_sharding *sharding, const xg_shape *whole);
// A device's index in one dimension of the tiles, be it the array's or a subgroup's.
int64_t xg_tile_index(const xg_sharding *sharding, int64_t device, int dimension);
// Where a device's shard begins in one dimension of the whole. It may be past the end.
int64_t xg_shard_start(const xg_sharding *sharding, const xg_shape *whole, int64_t device,
                       int dimension);

typedef struct {
  const xg_shape *whole;
  const xg_sharding *sharding;
} xg_sharded_array;
typedef XG_VECTOR(xg_sharded_array) xg_sharded_array_vector;

// The devices of a module that has several. A device's id is replica * partition_count + partition.
typedef struct xg_distribution {
  int replica_count, partition_count;
  bool is_partitioned;  // The module is one device's program, and its shapes are those of shards.
  // Whether propagation may choose a sharding that is not stated: 0 or 1 for each of the entry's
  // arrays, or one for them all. Where it may not, the array is replicated.
  xg_list free_arguments, free_results;
  // The sizes of the program's named axes, major first, if the front end knows them. A sharding
  // that propagation chooses for one of the entry's arrays uses only whole ones.
  xg_list mesh;
  // What partitioning found: each of the entry's arrays, and a description of each instruction
  // whose sharded operands had to be gathered so that every device could compute all of it.
  xg_sharded_array_vector arguments, results;
  XG_VECTOR(const char *) gathered;
} xg_distribution;

// The module's distribution, which starts as that of one device if it had none.
xg_distribution *xg_distribute(xg_module *module);

static inline int xg_count_devices(const xg_module *module) {
  const xg_distribution *distribution = module->distribution;
  return distribution ? distribution->replica_count * distribution->partition_count : 1;
}

#endif
