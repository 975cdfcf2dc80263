// How a kernel divides matrix products among its blocks, and a block among its warps.
#ifndef XG_GPU_KERNELS_TENSOR_TILING_H
#define XG_GPU_KERNELS_TENSOR_TILING_H

#include "gpu/kernels/splits/sums.h"
#include "gpu/kernels/tensor/consumers.h"

// Products of one size: results[row][column] = sum of left[row][depth] * right[column][depth].
typedef struct {
  xg_type type, result_type;
  int64_t batch;  // Products that share nothing.
  int64_t parts;  // In each of those: products whose left operands lie in the same memory.
  int64_t rows, columns, depth;
  int rights;  // Right operands that meet one left, each with results of its own.
  // The rows come in so many groups, or none, whose sizes only the device knows. Each starts a new
  // row of tiles, and so does the rest.
  int64_t row_groups;
  bool has_ragged_depth;    // The products of the batch divide the depth among them.
  bool allows_eight_warps;  // On mma.sync, with steps of more than 64 bytes of depth.
  // For warpgroups. The right operand may pass through registers from tiles of so many bytes for
  // each element; zero if wgmma reads it.
  int staged_right_bytes;
  bool is_right_depth_minor;  // False if unknown.
  bool gathers_left;          // TMA copies the left operand pixel by pixel.
  int zeros_in_step;          // Warpgroups skip so much of each step's depth, at its end.
  double skipped_share;       // Of the steps, over all parts.
  int64_t reserved_bytes;     // Of shared memory, that the family takes before the pipeline starts.
} xg_product_extent;

typedef struct {
  xg_product_extent extent;
  bool uses_warpgroups;
  int rows, columns;            // Of a block's tile. The right operands share the columns equally.
  int warp_rows, warp_columns;  // Of the part that one warp multiplies, or one warpgroup.
  int depth_warps;              // That multiply the same part, each over a share of every step.
  int64_t splits;               // Blocks that share a tile's depth.
  // Warpgroups that only run the epilogue, behind the next tile's products. With any, a block is
  // persistent: it takes every tile whose number is its own, modulo the number of blocks.
  int epilogue_groups;

  // The rest follows from those.
  int depth, stages;
  // Each stage meets the same right tile again and again, so it is copied only in the first round.
  bool keeps_right_tiles;
  int epilogue_threads;
  int slice_rows;  // That each split merges and finishes. With none, the last to arrive does all.
  int prefetched_passes;  // How far ahead the epilogue asks for its streamed inputs.
  int64_t row_tiles, column_tiles, tiles, blocks;
  int64_t steps, steps_per_split;
  int64_t pipeline_bytes, result_bytes;  // Of shared memory.
  double seconds;  // Without the launch, the trips to memory and the merging of splits.
  double merging_seconds;
} xg_tiling;

#define XG_PERSISTENCE_CHOICE "persistent blocks"  // What the tuner knows that choice by.

// Both take the best by the cost model, unless the tuner has an answer for `subject`.
xg_tiling xg_choose_warp_tiling(const xg_target *target, xg_product_extent extent,
                                const xg_instruction *subject);
// For consumers that have been analyzed. Fails if no tile leaves them room.
bool xg_choose_warpgroup_tiling(const xg_section *section, const xg_consumers *consumers,
                                xg_product_extent extent, xg_tiling *out_tiling);
// Appends the choices, as members of a JSON object after commas.
void xg_print_tiling(xg_text *text, const xg_tiling *tiling);

static inline int xg_columns_per_right(const xg_tiling *tiling) {
  return tiling->columns / tiling->extent.rights;
}
// That one block takes for a tile.
static inline int64_t xg_typical_steps(const xg_tiling *tiling) {
  return xg_ceil_divide(tiling->steps_per_split,
                        tiling->extent.has_ragged_depth ? tiling->extent.batch : 1);
}
// The results that a thread of the epilogue takes at once.
static inline int xg_drained_lanes(const xg_product_extent *extent) {
  return (int)xg_gcd(extent->columns, XG_VECTOR_BYTES / xg_type_bytes(extent->result_type));
}

#endif
