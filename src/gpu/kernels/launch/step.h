// What planning needs to know about the instructions that remain after fusion.
//
// Outside fusions, a computation then holds only: parameter, constant, tuple, get-tuple-element,
// bitcast (the same bytes under another shape), copy, while, conditional, and *steps*. A step is
// a fusion, a dot (cuBLAS), an fft, a triangular-solve or a custom call: it reads array operands
// and writes one array or a flat tuple of them, in one launch or one library call.
#ifndef XG_GPU_KERNELS_LAUNCH_STEP_H
#define XG_GPU_KERNELS_LAUNCH_STEP_H

#include "gpu/kernels/analysis/step_facts.h"

bool xg_is_step(const xg_instruction *instruction);
xg_step_facts xg_describe_step(xg_arena *arena, const xg_target *target,
                               const xg_instruction *step);

// Collects the kernels that steps need, each distinct one once.
typedef struct xg_kernel_set xg_kernel_set;

// Fills in a plan step's kind, buffers and payload.
void xg_lower_step(xg_arena *arena, xg_kernel_set *kernels, const xg_instruction *step,
                   const xg_step_buffers *buffers, xg_step *out_step);

#endif
