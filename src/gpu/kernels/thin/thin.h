// Thin products: a few vectors times a matrix of weights, where reading the weights is the cost.
//
// The hero is a fusion that holds one dot. Whichever operand has the shorter free axis is the
// vectors. Ordinary fusion then adds what computes either operand, what consumes the result, and
// other thin products with results of the same size.
#ifndef XG_GPU_KERNELS_THIN_THIN_H
#define XG_GPU_KERNELS_THIN_THIN_H

#include "core/ir/graph.h"
#include "gpu/target/target.h"

// The time of a kernel that computes just this dot from memory, or infinity if there is none.
double xg_thin_product_seconds(const xg_target *target, const xg_instruction *dot);
// Appends the hero for a dot whose time is finite.
xg_instruction *xg_build_thin_product(xg_computation *computation, const xg_instruction *dot);

#endif
