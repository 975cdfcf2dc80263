// The classic strategy: from the results backwards, a producer goes into its consumers whenever
// that is legal and repeats no expensive work. It never asks how long anything takes.
#include "gpu/fusion/strategy.h"

enum { CHEAP_INSTRUCTIONS = 8 };  // Less than one division or exponential.

static bool repeats_expensive_work(const xg_absorption *move) {
  const xg_group_summary *producer = &move->producer->summary;
  if (producer->arithmetic <= CHEAP_INSTRUCTIONS && !producer->has_fold) return false;
  if (move->readers.count != 1) return true;
  // Under another fold, one would be left to a single thread.
  if (producer->has_fold && move->readers.items[0]->summary.has_fold) return true;
  double apart = producer->cost.recomputed_operations +
                 move->readers.items[0]->summary.cost.recomputed_operations;
  return move->summaries[0].cost.recomputed_operations > apart + producer->cost.operations;
}

static void fuse_greedily(xg_fusion_graph *graph) {
  xg_group_vector groups = xg_ordered_groups(graph);
  for (int i = groups.count - 1; i >= 0; i--) {
    xg_absorption move;
    xg_arena_reset(&graph->trials);
    if (!xg_propose_absorption(graph, groups.items[i], &move)) continue;
    if (move.is_stitched) {
      xg_refuse(graph, move.producer, "this strategy ends a kernel at a reduction");
    } else if (repeats_expensive_work(&move)) {
      xg_refuse(graph, move.producer, "it is too expensive to compute more than once");
    } else {
      xg_absorb(graph, &move);
    }
  }
}

const xg_fusion_strategy xg_greedy_strategy = {"greedy", true, fuse_greedily};
