// XLA's strategy: producers go into their consumers in order of the time that the cost model says
// it saves. Each round ranks all producers, and checks each again when its turn comes.
#include "gpu/fusion/strategy.h"

enum { MAX_ROUNDS = 8 };  // Keeps the search linear.

typedef struct {
  xg_group *producer;
  double seconds_saved;
} candidate;

static bool propose(xg_fusion_graph *graph, xg_group *producer, xg_absorption *out_move) {
  xg_arena_reset(&graph->trials);
  if (!xg_propose_absorption(graph, producer, out_move)) return false;
  if (out_move->is_stitched)
    return xg_refuse(graph, producer, "this strategy ends a kernel at a reduction");
  return out_move->seconds_saved > 0;
}

static int compare_candidates(const void *left_item, const void *right_item) {
  const candidate *left = left_item, *right = right_item;
  if (left->seconds_saved != right->seconds_saved)
    return left->seconds_saved > right->seconds_saved ? -1 : 1;
  return right->producer->position - left->producer->position;
}

static bool run_round(xg_fusion_graph *graph) {
  XG_VECTOR(candidate) ranked = {0};
  xg_absorption move;
  for (int i = 0; i < graph->groups.count; i++)
    if (propose(graph, graph->groups.items[i], &move))
      XG_PUSH(&graph->arena, &ranked, (candidate){move.producer, move.seconds_saved});
  if (ranked.count == 0) return false;
  qsort(ranked.items, ranked.count, sizeof *ranked.items, compare_candidates);
  for (int i = 0; i < ranked.count; i++)
    if (propose(graph, ranked.items[i].producer, &move)) xg_absorb(graph, &move);
  return true;
}

static void fuse_by_priority(xg_fusion_graph *graph) {
  for (int round = 0; round < MAX_ROUNDS; round++)
    if (!run_round(graph)) break;
}

const xg_fusion_strategy xg_priority_strategy = {"priority", true, fuse_by_priority};
