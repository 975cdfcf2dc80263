// What the two families of tiled convolutions share. Both run the products of problem.h on the
// pipeline of tensor/pipeline.h, and differ in how the operands reach shared memory: matrices.h
// serves the warps, and images.h the warpgroups.
#ifndef XG_GPU_KERNELS_CONVOLUTION_TILED_H
#define XG_GPU_KERNELS_CONVOLUTION_TILED_H

#include "gpu/kernels/convolution/convolution.h"
#include "gpu/kernels/convolution/problem.h"
#include "gpu/kernels/tensor/pipeline.h"

bool xg_is_tiled_convolution(const xg_instruction *instruction);
xg_convolution_runner xg_runner_of_convolution(const xg_target *target, const xg_instruction *hero);
xg_product_extent xg_extent_of_convolution(const xg_convolution_problem *problem);

// Sets all of `pipeline` that neither the operands' layout nor the tiling decides, and says how
// its epilogue would use the consumers.
xg_consumer_usage xg_start_convolution(const xg_section *section, const xg_node *hero, int variant,
                                       const xg_convolution_problem *problem,
                                       xg_pipeline_config *pipeline);

// A phase may leave out the steps of the taps that it lacks, if the channel is the depth's fastest
// digit and each tap has whole steps. These say how many it keeps, and which among all steps one
// of those is.
xg_value xg_count_kept_steps(xg_elemental *emitter, const xg_convolution_part *part,
                             int64_t steps_per_tap);
xg_expression xg_renumber_kept_step(xg_elemental *emitter, const xg_convolution_part *part,
                                    int64_t steps_per_tap, xg_expression kept);

#endif
