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

// hero.c

bool xg_suits_warps(const xg_target *target, const xg_instruction *dot);
bool xg_suits_warpgroups(const xg_target *target, const xg_instruction *dot);
// Makes the section's configuration from its heroes. NULL if they cannot share one kernel.
xg_product_config *xg_start_product_config(xg_section *section);
// For xg_pipeline_code.
xg_padded_index xg_product_result_index(xg_algebra *algebra, const xg_work *work, xg_expression row,
                                        xg_expression column);

// library.c

// Whether the tuner leaves that family to compete for the hero.
bool xg_may_run_by(const xg_target *target, const xg_instruction *hero, xg_product_runner runner);
// Fusion compares the costs of its moves, but a seed takes in what is cheap to compute without
// asking. So a configured section without consumers must be no slower than cuBLAS and the kernels
// that would write its operands.
bool xg_may_leave_library(xg_section *section);

#endif
