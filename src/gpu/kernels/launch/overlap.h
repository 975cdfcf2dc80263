// Dependent launch: a short kernel's blocks start while the kernel before it on its stream still
// runs. They ask L2 for the arguments that they will read, and then wait for that kernel to end.
#ifndef XG_GPU_KERNELS_LAUNCH_OVERLAP_H
#define XG_GPU_KERNELS_LAUNCH_OVERLAP_H

#include "gpu/kernels/launch/kernel.h"

// For a finished plan whose kernels have yet to be emitted. It needs sm_90.
void xg_overlap_launches(xg_kernel_set *kernels, const xg_plan *plan);

#endif
