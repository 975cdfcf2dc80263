// The time of cuBLAS's products, from their shapes.
#ifndef XG_GPU_COST_LIBRARY_H
#define XG_GPU_COST_LIBRARY_H

#include "gpu/cost/kernel.h"

xg_step_cost xg_gemm_cost(const xg_target *target, const xg_plan_gemm *gemm);
// The time of its arithmetic on tensor cores, or zero if it cannot use them.
double xg_gemm_tensor_seconds(const xg_target *target, const xg_plan_gemm *gemm);

#endif
