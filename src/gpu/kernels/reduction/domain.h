// A reduction seen as a matrix: each of its results folds a number of positions.
#ifndef XG_GPU_KERNELS_REDUCTION_DOMAIN_H
#define XG_GPU_KERNELS_REDUCTION_DOMAIN_H

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"

typedef struct {
  const xg_instruction *representative;  // The reduce that says which element each pair stands for.
  int64_t results, positions;
} xg_reduction_domain;

// The distinct domains among a section's reduces, latest first: each is a variant to propose.
int xg_count_reduction_domains(const xg_section *section);
xg_reduction_domain xg_find_reduction_domain(const xg_section *section, int variant);

bool xg_is_reduce_of(const xg_node *node, int64_t results, int64_t positions);
xg_index xg_folded_index(xg_algebra *algebra, const xg_instruction *reduce, xg_expression result,
                         xg_expression position);
// The row-major offset of that index.
xg_expression xg_folded_offset(xg_algebra *algebra, const xg_instruction *reduce,
                               xg_expression result, xg_expression position);
// How many elements in a row in memory are all folded together, or are all kept apart.
int64_t xg_minor_run(const xg_instruction *reduce, bool folded);
// Demands what a reduce needs in order to be a hero.
void xg_demand_folded(xg_section *section, const xg_instruction *reduce, xg_expression result,
                      xg_expression position);

#endif
