// What a kernel computes from a product's or a convolution's results, before they leave the chip.
//
// A result has a *feature* and a *position*. *Element roots* have one element for each result. They
// may lie in another order than the hero's, as long as they all share it: that is how a transpose
// is fused. *Reductions* all keep the feature, as batch normalization and the gradient of a bias
// do, or all keep the position, or nothing. *Reduced roots* are computed from them.
#ifndef XG_GPU_KERNELS_TENSOR_CONSUMERS_H
#define XG_GPU_KERNELS_TENSOR_CONSUMERS_H

#include "gpu/kernels/reduction/combine.h"

enum { XG_MOST_HEROES = 2 };

typedef enum { XG_KEEPS_FEATURE, XG_KEEPS_POSITION, XG_KEEPS_NOTHING } xg_reduction_kind;

typedef struct {
  // A second hero has results of the same shape, and shares its first operand with the first.
  const xg_instruction *heroes[XG_MOST_HEROES];
  int hero_count;
  xg_shape shape;  // Of the results: the heroes' own, or a reshape of it.
  int feature_dimension;
  xg_list order;  // The dimensions as the element roots have them, slowest first.

  // What xg_analyze_consumers finds.
  xg_node_vector element_roots, reductions, reduced_roots;
  xg_node_vector streamed;  // Inputs that are read once, just where the element roots are written.
  xg_node_vector feature_values;  // That are broadcast over the positions, as a bias is.
  xg_reduction_kind kind;
  xg_expression feature, position;  // The variables of the analysis.
} xg_consumers;

// Each variant of a configuration tries one order.
int xg_count_root_orders(const xg_section *section);
// For one hero, in its own shape.
xg_consumers xg_start_consumers(const xg_section *section, const xg_node *hero,
                                int feature_dimension, int variant);
bool xg_stores_features_last(const xg_consumers *consumers);

typedef struct {
  double reads[2];  // How often the kernel evaluates each element of the first two operands.
  // Neighbouring threads run along the features, or else along these, the last one fastest.
  xg_list thread_dimensions;
  bool folds_positions;
  bool folds_features;  // Only where they are the last dimension.
} xg_consumer_usage;
// Sorts the roots and reductions into `consumers`, which must be first in the section's
// configuration. Fails if one pass over the results cannot compute them all.
bool xg_analyze_consumers(xg_section *section, xg_consumers *consumers, xg_consumer_usage usage);
double xg_operand_bytes(const xg_consumers *consumers);  // Of all the heroes.
// The instructions that they take for each result.
double xg_consumer_operations(const xg_section *section, const xg_consumers *consumers);

// The index, for use under a branch that has checked that it exists.
xg_index xg_checked_result(xg_algebra *algebra, const xg_consumers *consumers, xg_index index);
// Where the element roots and the streamed inputs have that result.
xg_expression xg_result_offset(xg_algebra *algebra, const xg_consumers *consumers, xg_index index);
// Takes each hero's results at an index, where that exists, to the element roots and into `folds`.
// It must exist for all lanes or for none.
void xg_consume_results(xg_elemental *emitter, const xg_consumers *consumers, xg_padded_index index,
                        const xg_lanes *results, xg_accumulators folds);

#endif
