// Scatter updates its operands in place, in one of four ways.
#ifndef XG_GPU_KERNELS_SCATTER_SCATTER_H
#define XG_GPU_KERNELS_SCATTER_SCATTER_H

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"

typedef enum {
  XG_SCATTER_UNIQUE,     // No two updates meet: load, combine, store.
  XG_SCATTER_OVERWRITE,  // Any of those that meet may win.
  XG_SCATTER_ATOMIC,     // One commutative and associative operation, in any order.
  // Updates of an element must be applied in their order. The kernel takes rows of updates with
  // sorted row numbers; xg_lower_scatters leaves no other form.
  XG_SCATTER_ORDERED,
} xg_scatter_method;

xg_scatter_method xg_choose_scatter_method(const xg_target *target, const xg_instruction *scatter);

static inline int xg_scattered_count(const xg_instruction *scatter) {
  return scatter->operand_count / 2;
}
static inline xg_instruction *xg_scatter_indices(const xg_instruction *scatter) {
  return scatter->operands[xg_scattered_count(scatter)];
}
static inline xg_instruction *xg_scatter_updates(const xg_instruction *scatter, int index) {
  return scatter->operands[xg_scattered_count(scatter) + 1 + index];
}
// How many elements an update covers along one dimension of the operand.
int64_t xg_scatter_window_size(const xg_instruction *scatter, int dimension);
// The dimension of the updates that runs along one of the operand's, or -1.
int xg_scatter_window_dimension(const xg_instruction *scatter, int dimension);
bool xg_scatter_overwrites(const xg_instruction *scatter);
// The combiner, if it is one commutative and associative operation; else XG_OPCODE_COUNT.
xg_opcode xg_scatter_operation(const xg_instruction *scatter);

// The hero of a scatter in which one block takes all the updates of a batch, and combines them in
// shared memory. It does not work in place, so its operand and its consumers fuse.
#define XG_BLOCK_SCATTER "block_scatter"
bool xg_suits_block_scatter(const xg_target *target, const xg_instruction *scatter);

// Combining updates that meet, by such an operation.

// The type in which partial results are kept: at least 32 bits wide.
xg_type xg_partial_type(xg_type type);
xg_value xg_identity_of(xg_kernel *kernel, xg_opcode opcode, xg_type type);
// For a whole warp. Of the lanes with one key, the first gets all their values combined, and true.
xg_value xg_combine_in_warp(xg_kernel *kernel, xg_opcode opcode, xg_value key, xg_value *value);
// A one-byte element must have a neighbour that completes its aligned pair of bytes.
void xg_combine_into_memory(xg_kernel *kernel, xg_opcode opcode, xg_pointer pointer,
                            xg_value offset, xg_value value);

#endif
