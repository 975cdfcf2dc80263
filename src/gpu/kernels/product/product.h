// Matrix products that are tiled over tensor cores, with their consumers fused in.
//
// The hero is a fusion that holds one dot, in a form that cuBLAS would take. Three families compete
// for it: one on wgmma, one on mma.sync, and one that stands for cuBLAS and takes no neighbours. So
// fusion weighs each move against the library call and the kernels around it, and a hero that is
// left to that family becomes a dot again. Only the first two take a hero that holds a ragged dot.
#ifndef XG_GPU_KERNELS_PRODUCT_PRODUCT_H
#define XG_GPU_KERNELS_PRODUCT_PRODUCT_H

#include "gpu/kernels/analysis/family.h"

extern const xg_family xg_library_product_family, xg_warpgroup_product_family,
    xg_warp_product_family;

// The tuner may put one of the three first, wherever it can run a dot at all.
#define XG_PRODUCT_RUNNER_CHOICE "tiled product"
typedef enum {
  XG_RUN_BY_CHEAPEST,
  XG_RUN_BY_LIBRARY,
  XG_RUN_BY_WARPS,
  XG_RUN_BY_WARPGROUPS,
} xg_product_runner;

// Whether a kernel of ours could compute the dot, if its operands lie well.
bool xg_suits_tiles(const xg_target *target, const xg_instruction *dot);
// Appends the hero.
xg_instruction *xg_build_tiled_product(xg_computation *computation, const xg_instruction *dot);
bool xg_is_tiled_product(const xg_instruction *instruction);
// Of a cuBLAS call for the dot, unless the tuner rules that out.
double xg_library_product_seconds(const xg_target *target, const xg_instruction *dot);

#endif
