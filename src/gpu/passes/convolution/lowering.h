// The rewrites that xg_lower_convolutions is made of.
#ifndef XG_GPU_PASSES_CONVOLUTION_LOWERING_H
#define XG_GPU_PASSES_CONVOLUTION_LOWERING_H

#include "core/passes/toolkit.h"
#include "gpu/kernels/convolution/convolution.h"
#include "gpu/kernels/convolution/problem.h"
#include "gpu/passes/passes.h"

enum { XG_FEW_CHANNELS = 8 };  // Fewer are not worth a transpose.

// Whether no two windows share an element, and together they cover an input without padding.
bool xg_is_plain_product(const xg_instruction *convolution);
xg_instruction *xg_build_convolution_as_dot(xg_computation *computation,
                                            const xg_instruction *convolution);

typedef enum {
  XG_CONVOLUTION_PLAIN,
  XG_CONVOLUTION_PADDED,
  XG_CONVOLUTION_DOT
} xg_convolution_form;
// The same convolution, or its dot, between transposes that put each array's channels last in
// memory. Padding makes whole vectors of them. The kernel has its output features last, or its
// input features, which it must with `needs_depth_last`.
xg_instruction *xg_build_channels_last(xg_computation *computation,
                                       const xg_instruction *convolution, xg_convolution_form form,
                                       bool needs_depth_last);
// The other way: each channel becomes a plane.
xg_instruction *xg_build_positions_last(xg_computation *computation,
                                        const xg_instruction *convolution);
// In a weight gradient the input's batch and feature have changed places.
bool xg_is_weight_gradient(const xg_convolution_problem *problem);

// A depthwise weight gradient with few taps, whose arrays have positions last, as one reduce.
bool xg_is_planar_depthwise_gradient(const xg_instruction *convolution);
xg_instruction *xg_build_gradient_as_sums(xg_computation *computation,
                                          const xg_instruction *convolution);

// The same convolution with the taps along one dimension among its channels. Its result must then
// be unfolded. The problem is one without phases.
bool xg_can_fold_taps(const xg_convolution_problem *problem);
xg_instruction *xg_fold_taps(xg_computation *computation, const xg_instruction *convolution);
xg_instruction *xg_unfold_result(xg_computation *computation, const xg_instruction *convolution,
                                 xg_instruction *result);

// f(transpose(x), y) => transpose(f(x, untranspose(y))), for the given transpose among the
// operands. NULL if the instruction depends on the order of dimensions.
xg_instruction *xg_sink_transpose(xg_computation *computation, const xg_instruction *instruction,
                                  const xg_instruction *transpose);

#endif
