// What the files of this folder share.
#ifndef XG_GPU_PASSES_LIBRARY_OPERATIONS_H
#define XG_GPU_PASSES_LIBRARY_OPERATIONS_H

#include <string.h>

#include "core/passes/toolkit.h"
#include "gpu/indexing/matrices.h"
#include "gpu/kernels/library/library.h"
#include "gpu/passes/passes.h"

typedef struct {
  double alpha, beta;
  const xg_instruction *residual, *bias;  // Or NULL.
  xg_activation activation;
} xg_epilogue;

// outlining.c
// `members` are in a valid order and end with the result.
xg_instruction *xg_outline_gemm(xg_computation *computation, xg_instruction_vector members,
                                xg_epilogue epilogue);

// choice.c: whether a kernel that reads the array could as well compute it.
bool xg_is_computed_in_passing(const xg_instruction *array);

// dot_reductions.c
// Appends reduce(multiply(broadcast, broadcast)) with the value and the shape of `dot`. Floats
// narrower than f32 are multiplied and summed in f32.
xg_instruction *xg_build_dot_as_reduction(xg_computation *computation, const xg_instruction *dot);

// dot_types.c: a replacement whose dot has types that cuBLAS takes, or that has no dot; or NULL.
xg_instruction *xg_legalize_dot_types(xg_computation *computation, const xg_target *target,
                                      xg_instruction *dot);
// The operand before any converts that keep every value.
xg_instruction *xg_before_widening(xg_instruction *operand);
// The slice of these sizes that starts at the first element.
xg_instruction *xg_build_leading_part(xg_computation *computation, xg_instruction *array,
                                      xg_list sizes);
// The dot itself with the convert's type, where cuBLAS would round alike; or NULL.
xg_instruction *xg_fold_result_convert(xg_computation *computation, const xg_instruction *convert);

// dot_layouts.c: `transpose(dot, permutation)` as one call and the least transposing.
xg_instruction *xg_legalize_dot_layout(xg_computation *computation, const xg_instruction *dot,
                                       xg_list permutation);

// activations.c: appends to `members` what computes tanh-form GELU of `input`, and returns the
// last of them. Or returns NULL, if there is no such thing or something else reads a part of it.
xg_instruction *xg_match_gelu(xg_arena *arena, const xg_instruction_vector *users,
                              const xg_instruction *input, xg_instruction_vector *members);

// transforms.c
xg_instruction *xg_legalize_fft(xg_computation *computation, xg_instruction *fft);

#endif
