// Convolutions that are worth a kernel of their own. Each becomes a fusion that holds only the
// convolution, and is a hero of one of two kinds:
//
//  - *tiled*: an implicit matrix product on tensor cores, for which a family of warps (mma.sync)
//    and one of warpgroups (wgmma and TMA) compete;
//  - *direct*: a few results in each thread's registers, for depthwise convolutions and for types
//    that tensor cores lack.
//
// Gradients are convolutions like any other. Small ones, and those of integers or complex numbers,
// stay elemental.
#ifndef XG_GPU_KERNELS_CONVOLUTION_CONVOLUTION_H
#define XG_GPU_KERNELS_CONVOLUTION_CONVOLUTION_H

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"

extern const xg_family xg_tiled_convolution_family, xg_direct_convolution_family;

// Whether the taps along an image's lines become channels (passes/convolution/folding.c).
#define XG_FOLDED_TAPS_CHOICE "folded taps"

// The tuner may overrule the cost model. Warps still take what TMA cannot load.
#define XG_CONVOLUTION_RUNNER_CHOICE "convolution runner"
typedef enum {
  XG_CONVOLVE_BY_CHEAPEST,
  XG_CONVOLVE_BY_WARPS,
  XG_CONVOLVE_BY_WARPGROUPS,
  XG_CONVOLUTION_RUNNER_COUNT
} xg_convolution_runner;

#endif
