// Finds or builds an array's shard in the sharding that a user wants. Every form that was built is
// kept, so that later users share it or start from it.
#include <math.h>

#include "core/sharding/rewriting/rewriter.h"

static const xg_graph_array *array_of(const xg_shard_rewriter *rewriter,
                                      const xg_instruction *instruction) {
  return xg_array_of(rewriter->graph, rewriter->original, instruction);
}

const xg_sharding_rule *xg_rule_of(const xg_shard_rewriter *rewriter,
                                   const xg_instruction *instruction) {
  const xg_sharding_graph *graph = rewriter->graph;
  return &graph->links.items[graph->link_numbers[rewriter->original->id][instruction->id]].rule;
}

bool xg_is_made_on_demand(const xg_shard_rewriter *rewriter, const xg_instruction *instruction) {
  if (!xg_is_array(instruction->shape) || instruction->shape->rank == 0) return false;
  const xg_graph_array *array = array_of(rewriter, instruction);
  bool widens = instruction->opcode == XG_OPCODE_BROADCAST &&
                instruction->operands[0]->shape->rank < instruction->shape->rank;
  return !array->sharding.partial && (array->constant_depth || widens);
}

xg_mesh_sharding xg_computed_sharding(const xg_shard_rewriter *rewriter,
                                      const xg_instruction *array) {
  if (!xg_is_made_on_demand(rewriter, array)) return rewriter->shards[array->id]->items[0].sharding;
  const xg_graph_array *made = array_of(rewriter, array);
  return made->constant_depth ? (xg_mesh_sharding){0} : made->sharding;
}

static xg_mesh_sharding factors_for(const xg_shard_rewriter *rewriter, const xg_instruction *array,
                                    const xg_mesh_sharding *sharding) {
  const xg_sharding_rule *rule = xg_rule_of(rewriter, array);
  xg_mesh_sharding factors =
      xg_project_to_factors(rewriter->builder.mesh, rule, rule->operand_count, sharding);
  xg_make_feasible(rewriter->builder.mesh, rule, &factors);
  return factors;
}

static double find_nearest(const xg_shard_rewriter *rewriter, const xg_instruction *array,
                           const xg_mesh_sharding *sharding, xg_shard *out_nearest) {
  xg_shard_vector shards = *rewriter->shards[array->id];
  double least = INFINITY;
  for (int i = 0; i < shards.count; i++) {
    const xg_mesh_sharding *held = &shards.items[i].sharding;
    double cost = xg_resharding_cost(rewriter->builder.mesh, array->shape, held, sharding);
    if (cost >= least && !xg_same_sharding(held, sharding)) continue;
    least = cost;
    *out_nearest = shards.items[i];
  }
  return least;
}

// Recurses through broadcasts, each of which lowers the rank.
double xg_fetching_cost(const xg_shard_rewriter *rewriter, const xg_instruction *array,
                        const xg_mesh_sharding *sharding) {
  if (!xg_is_made_on_demand(rewriter, array))
    return find_nearest(rewriter, array, sharding, &(xg_shard){0});
  if (array_of(rewriter, array)->constant_depth) return 0;
  xg_mesh_sharding factors = factors_for(rewriter, array, sharding);
  xg_mesh_sharding operand = xg_array_sharding(rewriter, array, 0, &factors);
  return xg_fetching_cost(rewriter, array->operands[0], &operand);
}

static bool has_shard(xg_shard_vector shards, const xg_mesh_sharding *sharding) {
  for (int i = 0; i < shards.count; i++)
    if (xg_same_sharding(&shards.items[i].sharding, sharding)) return true;
  return false;
}

xg_instruction *xg_fetch_shard(xg_shard_rewriter *rewriter, const xg_instruction *array,
                               const xg_mesh_sharding *sharding) {
  xg_shard_vector *shards = rewriter->shards[array->id];
  if (xg_is_made_on_demand(rewriter, array) && !has_shard(*shards, sharding)) {
    xg_mesh_sharding factors = factors_for(rewriter, array, sharding);
    xg_compute_shards(rewriter, array, &factors);
  }
  xg_shard nearest = {0};
  find_nearest(rewriter, array, sharding, &nearest);
  if (xg_same_sharding(&nearest.sharding, sharding)) return nearest.local;
  xg_instruction *local = xg_build_resharding(rewriter->builder, array->shape, nearest.local,
                                              &nearest.sharding, sharding);
  XG_PUSH(rewriter->scratch, shards, (xg_shard){*sharding, local});
  return local;
}

void xg_compute_shards(xg_shard_rewriter *rewriter, const xg_instruction *instruction,
                       const xg_mesh_sharding *factors) {
  const xg_sharding_rule *rule = xg_rule_of(rewriter, instruction);
  xg_computation *computation = rewriter->builder.computation;
  xg_local_operation operation = {rewriter, rewriter->builder, instruction, rule, *factors, NULL};
  operation.shardings = XG_NEW_ARRAY(rewriter->scratch, xg_mesh_sharding, rule->array_count);
  for (int i = 0; i < rule->array_count; i++)
    operation.shardings[i] = xg_array_sharding(rewriter, instruction, i, factors);
  const xg_instruction *user = computation->origin;
  computation->origin = instruction;
  xg_instruction *local = xg_build_local_operation(&operation);
  for (int i = 0; i < xg_result_count(instruction->shape); i++)
    XG_PUSH(rewriter->scratch, &rewriter->shards[instruction->id][i],
            (xg_shard){xg_result_sharding(&operation)[i], xg_build_result(computation, local, i)});
  computation->origin = user;
}
