// Runs modules of several devices by the reference evaluator, from and to whole arrays.
#ifndef XG_TESTS_SUPPORT_SHARDED_H
#define XG_TESTS_SUPPORT_SHARDED_H

#include "core/ir/sharding.h"
#include "support/reference.h"

// Partitions a module, and checks that its text then parses.
xg_module *partition_text(const char *text);

// Every device's shards, the first device's first, as xg_build_lock_step orders them.
xg_literal_vector cut_arguments(const xg_module *partitioned, xg_literal_vector wholes);
// Fails the test if two devices that should hold the same tile of a result differ.
xg_literal_vector join_results(const xg_module *partitioned, xg_literal_vector shards);
xg_literal_vector evaluate_partitioned(const xg_module *partitioned, xg_literal_vector wholes);

#endif
