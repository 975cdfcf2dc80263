// The rewrite of a module for one device.
//
// It goes forward through each computation. For each operation it gives the factors the axes that
// cost least, fetches the operands sharded that way, and builds the local operation. The result
// stays as it came out, perhaps as a partial sum, until a user fetches it in another sharding.
// Propagation's shardings only say where results are expected to be wanted, except at constraints
// and at the edges of computations.
#ifndef XG_CORE_SHARDING_REWRITING_REWRITER_H
#define XG_CORE_SHARDING_REWRITING_REWRITER_H

#include "core/sharding/propagation/graph.h"
#include "core/sharding/rewriting/local.h"

typedef struct {
  double multiplications;
  double bytes;  // Of collectives.
} xg_device_cost;

typedef struct {
  xg_computation *entry;
  xg_distribution distribution;  // With the shardings that were chosen, and what was gathered.
  xg_device_cost cost;
} xg_rewritten_module;

// Builds new computations in the module, and leaves its entry as it is. It may find that some of
// the graph's arrays are better kept partial (walk.c).
xg_rewritten_module xg_rewrite_for_one_device(xg_module *module, xg_sharding_graph *graph);

// ---- The rest is for this folder

typedef struct {
  xg_mesh_sharding sharding;
  xg_instruction *local;
} xg_shard;
typedef XG_VECTOR(xg_shard) xg_shard_vector;

// For one computation.
typedef struct {
  xg_arena *scratch;
  xg_sharding_graph *graph;
  xg_distribution *distribution;
  const xg_computation *original;
  xg_mesh_builder builder;
  // By instruction, for each of its arrays: the forms that have been built, the computed one first.
  xg_shard_vector **shards;
} xg_shard_rewriter;

// One operation, with axes given to its factors.
typedef struct {
  xg_shard_rewriter *rewriter;
  xg_mesh_builder builder;
  const xg_instruction *original;
  const xg_sharding_rule *rule;
  xg_mesh_sharding factors;
  // Of the operands and then the results, which are partial along the reduced factors' axes.
  xg_mesh_sharding *shardings;
} xg_local_operation;

// fetching.c. Each takes an array of the original computation.
xg_instruction *xg_fetch_shard(xg_shard_rewriter *rewriter, const xg_instruction *array,
                               const xg_mesh_sharding *sharding);
double xg_fetching_cost(const xg_shard_rewriter *rewriter, const xg_instruction *array,
                        const xg_mesh_sharding *sharding);
xg_mesh_sharding xg_computed_sharding(const xg_shard_rewriter *rewriter,
                                      const xg_instruction *array);
// Constants and broadcasts are cheaper to make anew for each sharding than to reshard.
bool xg_is_made_on_demand(const xg_shard_rewriter *rewriter, const xg_instruction *instruction);
const xg_sharding_rule *xg_rule_of(const xg_shard_rewriter *rewriter,
                                   const xg_instruction *instruction);
// Builds an operation whose factors have these axes, and records its results.
void xg_compute_shards(xg_shard_rewriter *rewriter, const xg_instruction *instruction,
                       const xg_mesh_sharding *factors);

// choice.c. In the result, `partial` holds the axes along which partial operands stay partial.
xg_mesh_sharding xg_choose_factor_axes(const xg_shard_rewriter *rewriter,
                                       const xg_instruction *instruction);
// What an operand or a result is then sharded as.
xg_mesh_sharding xg_array_sharding(const xg_shard_rewriter *rewriter,
                                   const xg_instruction *instruction, int array,
                                   const xg_mesh_sharding *factors);
double xg_count_multiplications(const xg_instruction *instruction);  // Zero but for products.

// operations.c
xg_instruction *xg_build_local_operation(xg_local_operation *operation);
xg_instruction **xg_fetch_operands(const xg_local_operation *operation);
// The original operation on other operands, with the shapes of its results' shards.
xg_instruction *xg_build_on_shards(const xg_local_operation *operation,
                                   xg_instruction *const *operands);
// Sets to `fill` the padding that an operand's shard has in the dimensions that are reduced.
xg_instruction *xg_mask_reduced(const xg_local_operation *operation, int operand,
                                xg_instruction *shard, xg_instruction *fill);
static inline xg_mesh_sharding *xg_result_sharding(const xg_local_operation *operation) {
  return &operation->shardings[operation->rule->operand_count];
}

// Those that are more than the same operation on shards.
typedef xg_instruction *xg_local_builder(xg_local_operation *operation);
// shifts.c
xg_local_builder xg_partition_slice, xg_partition_pad, xg_partition_concatenate,
    xg_partition_reverse, xg_partition_reduce_window, xg_partition_convolution;
// A dynamic-update-slice's update. Along each cut dimension for which xg_places_update holds, it is
// as large as the array's tile, with its elements where they are to go.
xg_instruction *xg_fetch_placed_update(xg_local_operation *operation);
// reductions.c
xg_local_builder xg_partition_reduce, xg_partition_dot, xg_partition_top_k;
xg_instruction *xg_partition_cumulative(xg_local_operation *operation, int dimension);
// indexing.c
xg_local_builder xg_partition_dynamic_slice, xg_partition_dynamic_update_slice, xg_partition_gather,
    xg_partition_scatter;

#endif
