// What a pass may state in a `result_accuracy`, so that kernels take a cheaper method. A user's own
// statements have been expanded by then.
#ifndef XG_GPU_KERNELS_SCALAR_ACCURACY_H
#define XG_GPU_KERNELS_SCALAR_ACCURACY_H

// Of exp(x) in f32: a few ulp, and one or two more for each unit of |x|, which is at most 104.
enum { XG_ESTIMATED_EXPONENTIAL_ULPS = 256 };

#endif
