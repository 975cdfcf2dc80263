// What a family uses to say which elements its threads ask for, and to learn what follows.
#ifndef XG_GPU_KERNELS_ANALYSIS_DEMAND_H
#define XG_GPU_KERNELS_ANALYSIS_DEMAND_H

#include "gpu/cost/operations.h"
#include "gpu/kernels/analysis/section.h"

// Tags of variables in the analysis. Every higher bit belongs to one serial loop.
enum { XG_TAG_FAST = 1, XG_TAG_SLOW = 2 };
#define XG_TAG_LOOPS (~(uint64_t)3)

// The variable along which neighbouring threads lie.
xg_expression xg_fast_variable(xg_section *section, int64_t size);
// A variable that advances by one every `period` neighbouring threads; with zero, not in a warp.
xg_expression xg_slow_variable(xg_section *section, int64_t size, int64_t period);

void xg_demand_at(xg_section *section, const xg_instruction *instruction, xg_index index,
                  double executions);
void xg_demand_offset(xg_section *section, const xg_instruction *instruction, xg_expression offset,
                      double executions);
// Every element of the root's stored value is computed once, at this row-major offset.
void xg_demand_root(xg_section *section, xg_node *root, xg_expression offset);
xg_expression xg_demanded_offset(xg_section *section, const xg_node *node, int demand);
// Whether the node is needed at this row-major offset and nowhere else.
bool xg_is_demanded_only_at(xg_section *section, const xg_node *node, xg_expression offset);

// Sees each member once its demands are complete. To make it a hero, demands its operands and
// returns true.
typedef bool xg_claim(xg_section *section, xg_node *node);
// Spreads demands from users to operands, then numbers the stages. `claim` may be NULL. Fails if
// the code would be too large, or a member that only a family can compute was not claimed.
bool xg_spread_demands(xg_section *section, xg_claim *claim);

// The whole analysis for a family with one hero, whose producers and consumers fuse freely.
typedef struct {
  // For each operand, how often the kernel evaluates each element. Zero for one it never does.
  const double *reads;
  // Roots may be computed from the hero's elements, one for one (see xg_emit_epilogue).
  // Otherwise the roots must be the hero's own results.
  bool has_epilogue;
} xg_hero_usage;
bool xg_analyze_around_hero(xg_section *section, xg_node *hero, xg_hero_usage usage);

// How many sectors a warp touches when each thread accesses one element at `offset`.
int xg_warp_sectors(xg_expression offset, int element_bytes);
// The most lanes for which every array that carries much of the traffic takes one access.
int xg_preferred_lanes(const xg_section *section);

// Turns demands and the family's figures into section->cost.
void xg_estimate_cost(xg_section *section);

#endif
