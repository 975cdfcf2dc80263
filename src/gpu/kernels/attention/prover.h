// Proves things about a whole tile of scores while the kernel runs.
//
// A *proof* is a predicate of the kernel that is true only where its claim holds. It may always err
// towards false, and is XG_UNPROVED if it could never be true.
#ifndef XG_GPU_KERNELS_ATTENTION_PROVER_H
#define XG_GPU_KERNELS_ATTENTION_PROVER_H

#include "gpu/kernels/attention/block.h"

#define XG_UNPROVED ((xg_value){0})

enum { XG_TAG_ROW = 1 << 1, XG_TAG_COLUMN = 1 << 2 };

typedef struct {
  const xg_attention_block *block;
  xg_kernel *kernel;
  xg_algebra *algebra;
  xg_expression row, column;  // Stand for any in the tile, and never reach the device.
  xg_expression first_column;
  int budget;  // The body is walked as a tree, which may be much larger.
} xg_prover;

// An instruction of the body, over the tile. Views and widening are seen through.
typedef struct {
  const xg_instruction *instruction;
  xg_index index;
} xg_tile_term;

// Masks are often held as numbers that a predicate chooses between.
typedef struct {
  xg_tile_term predicate;  // Has no instruction for a constant.
  double values[2];        // Where it is false, and where it is true.
} xg_numeric_mask;

// predicates.c

xg_prover xg_new_prover(const xg_attention_block *block, xg_expression column_tile);
xg_tile_term xg_term_of_scores(const xg_prover *proof, const xg_instruction *scores);
xg_tile_term xg_term_operand(const xg_prover *proof, xg_tile_term user, int position);

xg_value xg_holds_if(const xg_prover *proof, bool holds);
xg_value xg_both_hold(const xg_prover *proof, xg_value left, xg_value right);
xg_value xg_either_holds(const xg_prover *proof, xg_value left, xg_value right);

bool xg_match_numeric_mask(xg_prover *proof, xg_tile_term value, xg_numeric_mask *out_mask);
// Whether a predicate has this outcome all over the tile.
xg_value xg_emit_always(xg_prover *proof, xg_tile_term predicate, bool outcome);

// bounds.c: the same for a comparison of integers.
xg_value xg_emit_always_compares(xg_prover *proof, xg_tile_term compare, bool outcome);

#endif
