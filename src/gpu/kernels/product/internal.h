// What the files of this folder share.
#ifndef XG_GPU_KERNELS_PRODUCT_INTERNAL_H
#define XG_GPU_KERNELS_PRODUCT_INTERNAL_H

#include "gpu/kernels/product/product.h"
#include "gpu/kernels/tensor/pipeline.h"

enum { XG_MOST_PRODUCT_OPERANDS = 1 + XG_MOST_HEROES };

typedef struct {
  xg_pipeline_config pipeline;
  const xg_instruction *dot;  // In the first hero's body.
  xg_product_extent extent;
  // The left operand and each right one. Only warpgroups use more than the array and its axes.
  xg_mapped_matrix operands[XG_MOST_PRODUCT_OPERANDS];
} xg_product_config;

static inline bool xg_is_ragged(const xg_instruction *dot) {
  return dot->opcode == XG_OPCODE_RAGGED_DOT;
}

// hero.c

bool xg_suits_warps(const xg_target *target, const xg_instruction *dot);
bool xg_suits_warpgroups(const xg_target *target, const xg_instruction *dot);
// Makes the section's configuration from its heroes. NULL if they cannot share one kernel.
xg_product_config *xg_start_product_config(xg_section *section);
xg_consumer_usage xg_product_usage(
    const xg_product_config *config);  // For operands that are copied.
// For xg_pipeline_code.
xg_padded_index xg_product_result_index(xg_algebra *algebra, const xg_work *work, xg_expression row,
                                        xg_expression column);

// ragged.c

enum { XG_MOST_RAGGED_GROUPS = 1024 };  // Their table then leaves room for any tile.

// Whether it has a matrix on the left, ragged in its first dimension, and one vector of sizes.
bool xg_is_simple_ragged_dot(const xg_instruction *dot);

// A work's state: which of the operands' elements it takes. All but the first two are NULL unless
// they are ragged. A *slack* says how far before the extent's end the work's own rows or depths
// end.
typedef struct {
  const xg_product_extent *extent;
  xg_expression batch;
  xg_expression row_slack, first_depth, depth_slack;
} xg_product_place;

// Where the groups lie. The whole block makes it first, or gets NULL if nothing is ragged.
typedef struct xg_group_table xg_group_table;
int64_t xg_group_table_bytes(const xg_product_extent *extent);
xg_group_table *xg_tabulate_groups(xg_elemental *emitter);
// For an xg_pipeline_code whose state is that table.
void xg_locate_product(xg_elemental *emitter, xg_work *work);
// The element exists only where the position and the slack, if any, are less than the length.
xg_padded_index xg_limited_index(xg_algebra *algebra, xg_index index, xg_expression position,
                                 xg_expression slack, int64_t length);

// library.c

// Whether the tuner leaves that family to compete for the hero.
bool xg_may_run_by(const xg_target *target, const xg_instruction *hero, xg_product_runner runner);
// What makes warps lose where they are only the last resort.
double xg_warp_handicap_seconds(const xg_target *target, const xg_instruction *hero);
// Fusion compares the costs of its moves, but a seed takes in what is cheap to compute without
// asking. So a configured section without consumers must be no slower than cuBLAS and the kernels
// that would write its operands.
bool xg_may_leave_library(xg_section *section);

#endif
