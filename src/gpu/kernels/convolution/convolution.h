// Convolutions that are worth a kernel of their own. Each becomes a fusion that holds only the
// convolution, and is the hero of one of two families:
//
//  - *tiled*: an implicit matrix product on tensor cores;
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

// Chooses a tiled convolution's tiles, as its hero's configuration.
const xg_backend_config *xg_choose_tiling(xg_arena *arena, const xg_target *target,
                                          const xg_instruction *convolution);

#endif
