// The ways in which groups change. Every strategy is made of these, so all share one legality
// check and one cost model. A proposal lives in the graph's arena for trials.
#ifndef XG_GPU_FUSION_MOVES_H
#define XG_GPU_FUSION_MOVES_H

#include "gpu/fusion/graph.h"

// A producer is computed inside each of its readers, and disappears.
typedef struct {
  xg_group *producer;
  xg_group_vector readers;
  xg_group_summary *summaries;  // For each reader.
  double seconds_saved;
  bool is_stitched;
} xg_absorption;

bool xg_propose_absorption(xg_fusion_graph *graph, xg_group *producer, xg_absorption *out_move);
void xg_absorb(xg_fusion_graph *graph, const xg_absorption *move);

// Two groups become one that writes whatever other groups still read of either.
typedef struct {
  xg_group *earlier, *later;
  xg_group_summary summary;
  double seconds_saved;
} xg_merger;

bool xg_propose_merger(xg_fusion_graph *graph, xg_group *one, xg_group *other, xg_merger *out_move);
xg_group *xg_merge(xg_fusion_graph *graph, const xg_merger *move);

// A group stops writing one of its outputs, and the readers of that compute it for themselves.
typedef struct {
  xg_group *group;
  xg_group_summary rest;
  xg_absorption absorption;  // Its saving is that of the whole move.
} xg_recomputation;

bool xg_propose_recomputation(xg_fusion_graph *graph, xg_group *group, int output,
                              xg_recomputation *out_move);
void xg_recompute(xg_fusion_graph *graph, const xg_recomputation *move);

// Notes why the group's outputs stay in memory. Returns false, for the caller to pass on.
bool xg_refuse(xg_fusion_graph *graph, const xg_group *producer, const char *reason);

#endif
