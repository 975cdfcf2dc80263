// One block of an attention kernel while it is emitted, and the parts that emit it.
#ifndef XG_GPU_KERNELS_ATTENTION_BLOCK_H
#define XG_GPU_KERNELS_ATTENTION_BLOCK_H

#include "gpu/kernels/attention/config.h"
#include "gpu/llvm/hopper.h"

// What a softmax's dot has yet to be multiplied by, in each line.
typedef struct {
  xg_variable is_due, factors[XG_MAX_LINES];
} xg_deferred_rescale;

// A thread's words of a packed mask in one tile, by line and by chunk.
typedef struct {
  const xg_instruction *operand;  // Of the hero. NULL if there is none.
  xg_value words[2][2];
} xg_mask_words;

typedef struct {
  xg_elemental *emitter;
  const xg_attention_config *config;
  xg_expression batch, row_tile, first_row, split;
  xg_expression warp_row, warp_column;  // Within the tiles.
  xg_expression proved_row;             // The first of the rows that proofs about a tile cover.
  int proved_rows;
  xg_tile residents[XG_MAX_PRODUCTS], streams[XG_MAX_STREAMED];
  xg_sums dots[XG_MAX_FOLDS];          // For the folds that are dots.
  xg_variable *by_line[XG_MAX_FOLDS];  // For the others: this thread's part, in each of its lines.
  xg_variable pivots[XG_MAX_LINES];    // Of a softmax.
  xg_value has_moderate_maxima;        // Outside a softmax, if the config has a `maximum`.

  // Only for warpgroups.
  const xg_deferred_rescale *deferred;  // Set while the dot is in flight, and cannot be touched.
  const xg_pointer *staged_vectors;     // The tile's part of each vector along the columns.
  xg_mask_words mask;
} xg_attention_block;

// block.c

void xg_locate_block(xg_attention_block *block);
void xg_locate_warp(xg_attention_block *block);  // Among those that multiply.
void xg_start_reductions(xg_attention_block *block);
// Takes a tile of products into the reductions, and gives the weights of each fold that is a dot.
void xg_weigh_tile(const xg_attention_block *block, xg_expression column_tile,
                   const xg_sums *products, xg_sums *out_weights);
// Gives each thread the whole warp's value of its lines.
void xg_gather_reductions(const xg_attention_block *block);

// masks.c and unmasked.c: what holds for a whole tile of scores (see prover.h).

// Whether the tile adds nothing to any fold, provided that the maximum of each of its queries is
// above the floor. `is_masked` has no handle if that can never be shown.
typedef struct {
  xg_value is_masked;
  double floor;
} xg_masking;
xg_masking xg_emit_masking(const xg_attention_block *block, xg_expression column_tile);

// Whether every select between a score and a constant that indices decide keeps the score.
typedef struct {
  xg_value holds;
  int *kept_operands;  // By id in the body: the operand that a select then takes, if positive.
} xg_unmasked_tile;
xg_unmasked_tile xg_emit_unmasked_tile(const xg_attention_block *block, xg_expression column_tile);
// What the value is a positive multiple of in an unmasked tile. It may be the value itself.
const xg_instruction *xg_strip_scale(const xg_instruction *value, const xg_unmasked_tile *unmasked,
                                     double *out_scale);

// skipping.c

// Tiles of columns, as s32.
typedef struct {
  xg_value begin, end;
} xg_tile_range;

// From the first to the last that is not wholly masked.
xg_tile_range xg_find_live_tiles(const xg_attention_block *block, xg_masking *out_masking);
xg_value xg_emit_skips_tiles(const xg_attention_block *block, xg_tile_range range);
xg_tile_range xg_all_tiles_if(const xg_attention_block *block, xg_value condition,
                              xg_tile_range otherwise);
xg_tile_range xg_share_of_split(const xg_attention_block *block, xg_tile_range whole);
xg_value xg_emit_is_unsafe_maximum(xg_kernel *kernel, xg_value maximum, double floor);
// Of a finished softmax, in this thread's lines.
xg_value xg_emit_has_unsafe_maximum(const xg_attention_block *block, double floor);
// Reads the config's `maximum` for the block's queries, and sets `has_moderate_maxima`. Returns
// whether any is unsafe.
xg_value xg_inspect_maxima(xg_attention_block *block, double floor);

// scores.c: the body's elementwise code.

// An instruction of the body that depends on no product.
xg_lanes xg_side_value_at(const xg_attention_block *block, const xg_instruction *instruction,
                          xg_index index);
// The row of a thread's line. Past the edge it is the last.
xg_expression xg_row_of_thread(const xg_attention_block *block, int line);
// Loads the config's vectors along the rows or, given a tile, along the columns, ahead of their
// use.
void xg_preload_vectors(const xg_attention_block *block, xg_expression column_tile);
// Computes the weights of the first `count` folds from the products. `out_weights` may be the
// products' own sums. If `unmasked` is given, it holds, and the maxima are moderate.
void xg_emit_weights(const xg_attention_block *block, xg_expression column_tile,
                     const xg_sums *products, const xg_unmasked_tile *unmasked, int count,
                     const xg_sums *out_weights);
// In a softmax: turns the exponentials into the weights of its dot, in place.
void xg_weigh_exponentials(const xg_attention_block *block, xg_expression column_tile,
                           xg_sums exponentials);
// The weight that a fold of a softmax makes of one exponential.
xg_value xg_weigh_exponential(const xg_attention_block *block, int fold, xg_index index,
                              xg_value exponential);
// Puts `filling` in the columns past the last.
void xg_fill_overhang(const xg_attention_block *block, xg_expression column_tile, xg_sums weights,
                      double filling);
// To the 22 bits that the special-function unit gives. A weight is rounded to at most 11.
xg_value xg_emit_power_of_two(xg_kernel *kernel, xg_value exponent);
// Whether a maximum is small enough to be scaled apart from the scores, and subtracted afterwards.
xg_value xg_emit_is_moderate(xg_kernel *kernel, xg_value maximum);

// softmax.c

// Takes one tile of scores into the running maximum and sum, and leaves its weights in their place.
void xg_advance_softmax(const xg_attention_block *block, xg_expression column_tile,
                        const xg_sums *products);
// Where warps lie down the rows: turns the running values into final ones.
void xg_finish_softmax(const xg_attention_block *block);
// What turns values relative to `old` into values relative to `maximum`.
xg_value xg_emit_rescale_factor(xg_kernel *kernel, xg_value old, xg_value maximum);

// How one row of a softmax ends.
typedef struct {
  xg_value sum;
  xg_value factor;              // Of the running dot.
  xg_value is_finite, filling;  // If there are gates: where the maximum is not, the dot is this.
} xg_row_ending;
xg_row_ending xg_end_row(const xg_attention_block *block, xg_expression row, xg_value maximum,
                         xg_value sum);
xg_value xg_end_dot(xg_kernel *kernel, xg_row_ending ending, xg_value running);

// merging.c, where warps lie along the columns: combines them, then the splits unless the block
// `is_alone`, and writes the results. Returns whether a final maximum was unsafe.
xg_value xg_merge_softmax(const xg_attention_block *block, xg_value is_alone, double floor);

// results.c

// Writes elements of a fold's result, if anybody needs it. A reduction has no `column`.
void xg_store_fold(const xg_attention_block *block, int fold, xg_expression row,
                   xg_expression column, xg_lanes values);
// Writes all the folds, where warps lie down the rows. Shared memory must be free.
void xg_write_folds(const xg_attention_block *block);

#endif
