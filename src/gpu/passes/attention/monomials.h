// The terms in which patterns.c recognizes a softmax.
#ifndef XG_GPU_PASSES_ATTENTION_MONOMIALS_H
#define XG_GPU_PASSES_ATTENTION_MONOMIALS_H

#include "gpu/passes/attention/region.h"

enum { XG_MAX_CHAIN = 12 };  // Of views and conversions that a pattern sees through.

// An element, in terms of the axes' variables.
typedef struct {
  const xg_instruction *array;
  xg_index index;
} xg_element;

xg_element xg_element_of(xg_region *region, xg_placed array, xg_expression along_rest);
// The element that a view or an elementwise operation reads.
xg_element xg_step_back(xg_region *region, xg_element user, int operand);
xg_element xg_origin_of(xg_region *region, xg_element value);
bool xg_same_element(xg_element left, xg_element right);
// Whether the value is the reduction's result for the same query.
bool xg_is_result_of(xg_region *region, xg_element value, const xg_fold *reduction);
bool xg_same_origin(xg_region *region, xg_element left, xg_element right);
bool xg_same_factor(xg_region *region, xg_factor left, xg_factor right);
// Which operand of a member is kept, if it is a select by a side between a member and `filling`.
int xg_match_select(xg_region *region, const xg_instruction *member, double filling,
                    xg_factor *out_gate);
// The member that is subtracted from, if this is exp(member - side).
xg_instruction *xg_match_shifted_exponential(xg_region *region, const xg_instruction *member,
                                             xg_element *out_subtracted);
bool xg_has_gated_sum(const xg_region *region);
// A softmax's weights fit f16 with a margin of several hundred, which one such factor leaves
// intact.
bool xg_is_moderate_constant(xg_region *region, xg_placed side);
bool xg_match_monomial(xg_region *region, const xg_fold *fold, xg_monomial *out_terms);
void xg_remove_factor(xg_monomial *terms, int position);

#endif
