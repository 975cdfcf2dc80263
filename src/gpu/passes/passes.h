// Every rewrite of the graph between the normal form and fusion, in the order in which compiler.c
// runs them. Each pass's file gives its reason. `target` is an xg_target.
#ifndef XG_GPU_PASSES_PASSES_H
#define XG_GPU_PASSES_PASSES_H

#include "core/ir/graph.h"
#include "core/passes/pass.h"
#include "gpu/cost/kernel.h"

// Linear algebra goes to a thread, a block or cuSOLVER, by the size of its matrices.
#define XG_SMALL_MATRICES_PASS "small-matrices"
#define XG_BLOCK_MATRICES_PASS "block-matrices"
#define XG_CUSOLVER_PASS "cusolver"
xg_status xg_write_out_small_matrices(xg_module *module, void *target);
xg_status xg_factor_within_blocks(xg_module *module, void *target);
xg_status xg_fit_cusolver_calls(xg_module *module, void *target);
// Whether one of those would take it. Without `has_kernels`, the first two do not run.
bool xg_keeps_factorization(const xg_target *target, const xg_pass_options *options,
                            bool has_kernels, const xg_instruction *instruction);

// Leaves collectives along the first dimension, with only the types and reducers that NCCL has.
xg_status xg_lower_collectives(xg_module *module, void *target);

// Joins the products of all trips of a counted loop into one, before or after it, where it can.
xg_status xg_batch_loop_products(xg_module *module, void *target);
// Finds attention and its gradient by their dataflow, and leaves fusions that never write the
// scores to memory (see kernels/attention/hero.h).
xg_status xg_fuse_attention(xg_module *module, void *target);
// Gives attention the masks that it reads for each score as bits.
xg_status xg_pack_masks(xg_module *module, void *target);
// Lets a softmax between 16-bit values take estimates of its exponentials.
xg_status xg_estimate_exponentials(xg_module *module, void *target);
// Lets the launches of a gradient write into the concatenation of their results.
xg_status xg_join_attention_results(xg_module *module, void *target);
xg_status xg_reuse_activations(xg_module *module, void *target);
// Makes heroes of the convolutions that are worth a kernel of their own.
xg_status xg_lower_convolutions(xg_module *module, void *target);
xg_status xg_unroll_short_loops(xg_module *module, void *target);
// Gives a stencil loop several steps for each pass over memory.
xg_status xg_tile_stencil_loops(xg_module *module, void *target);
// Moves the first large gather of a loop's weights into the trip before.
xg_status xg_pipeline_gathers(xg_module *module, void *target);
// Wraps each loop that blocks can share out and keep on chip in a hero of the `persistent` family.
xg_status xg_make_loops_persistent(xg_module *module, void *target);

// Makes products of wide integers out of products of bytes, which tensor cores take.
xg_status xg_split_integer_products(xg_module *module, void *target);
// Takes from cuBLAS the dots that our own kernels do faster.
xg_status xg_take_thin_products(xg_module *module, void *target);
// Leaves every dot, fft and triangular-solve in a form that one library call takes, and turns the
// dots that cuBLAS lacks into reductions.
xg_status xg_lower_library_operations(xg_module *module, void *target);
// Pads large products to the sizes that tensor cores like.
xg_status xg_align_products(xg_module *module, void *target);
// Folds scaling, bias, residuals and activations into cuBLAS's products.
xg_status xg_fold_gemm_epilogues(xg_module *module, void *target);

// Moves a select between an array and an update of it into the update, which can then be in place.
xg_status xg_select_updates(xg_module *module, void *target);
// Makes scatters whose updates must often meet into reductions, or gives them a wider type.
xg_status xg_combine_collisions(xg_module *module, void *target);
// Turns scatters of rows into large filled arrays into gathers, which fuse with their consumers.
xg_status xg_gather_scatters(xg_module *module, void *target);
// Selects a median, a few quantiles or a large top-k of long rows, without sorting them.
xg_status xg_select_ranks(xg_module *module, void *target);

// Leaves only reduces that may take their elements in any order, as every later stage assumes. No
// simplification may follow, since that would turn its windows back into reduces.
xg_status xg_order_reductions(xg_module *module, void *target);
void xg_order_reductions_in(xg_computation *computation);
xg_status xg_take_statistics_in_one_pass(xg_module *module, void *target);
xg_status xg_align_reductions(xg_module *module, void *target);
xg_status xg_split_narrow_reductions(xg_module *module, void *target);
xg_status xg_write_out_tiny_reductions(xg_module *module, void *target);
// Folds a large window one dimension at a time.
xg_status xg_separate_windows(xg_module *module, void *target);

xg_status xg_lower_scatters(xg_module *module, void *target);
// Pads the operands of windows that are cumulative but shifted, so that they become scans.
xg_status xg_lower_scans(xg_module *module, void *target);
// Makes every sort run along the last dimension, and carry positions in place of wide payloads.
xg_status xg_lower_sorts(xg_module *module, void *target);
// Sorts long rows digit by digit, where the order is that of one key.
xg_status xg_sort_by_radix(xg_module *module, void *target);
// Makes heroes of the scatters in which a block can take a whole batch.
xg_status xg_scatter_within_blocks(xg_module *module, void *target);
xg_status xg_hoist_gathers(xg_module *module, void *target);
// Stores large constants of 4-bit integers two to a byte.
xg_status xg_pack_nibbles(xg_module *module, void *target);

// Wraps each loop that can keep its state on chip in a fusion, which the `resident` family owns.
xg_status xg_make_loops_resident(xg_module *module, void *target);
// Computes a loop's condition at the end of its body, where it fuses, and carries it in the state.
xg_status xg_rotate_loops(xg_module *module, void *target);
// Gives a short loop that depends on its data several iterations for each test of its condition.
xg_status xg_speculate_iterations(xg_module *module, void *target);

// Makes heroes of the dots that a kernel of ours could tile, so that fusion can weigh it against
// cuBLAS. After fusion, the second turns those that it left to cuBLAS back into dots.
xg_status xg_offer_tiled_products(xg_module *module, void *target);
void xg_restore_library_products(xg_module *module);
// Whether it is a ragged dot that the first would take. Core must expand the others.
bool xg_keeps_ragged_dot(const xg_target *target, const xg_instruction *instruction);

// After fusion: makes one of several small collectives that are alike and independent.
xg_status xg_combine_collectives(xg_module *module, void *target);

#endif
