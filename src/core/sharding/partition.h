// The partitioner: from a module over whole arrays with shardings, to one device's program.
#ifndef XG_CORE_SHARDING_PARTITION_H
#define XG_CORE_SHARDING_PARTITION_H

#include "core/base/status.h"
#include "core/ir/sharding.h"

// Takes a module as it was parsed, and leaves alone one that has a single device or has been here.
// Afterwards its tuples are flat, its collectives are in normal form (collectives.h), and its
// distribution describes each argument and result, by a sharding that is neither unknown nor a
// tuple. A module that came already partitioned, or has only replicas, is just normalized.
xg_status xg_partition(xg_module *module);

#endif
