// Between a whole array on the host and one device's shard of it.
#ifndef XG_CORE_SHARDING_SHARDS_H
#define XG_CORE_SHARDING_SHARDS_H

#include "core/ir/sharding.h"
#include "core/literal/literal.h"

// Leaves the shard's padding as it is. Of an unreduced array, only the first device along those
// subgroups gets anything, so the shard should start as zeros.
void xg_cut_shard(const xg_literal *whole, const xg_sharding *sharding, int64_t device,
                  const xg_literal *shard);
// Copies a shard into its place, less its padding.
void xg_place_shard(const xg_literal *whole, const xg_sharding *sharding, int64_t device,
                    const xg_literal *shard);

#endif
