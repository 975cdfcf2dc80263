// How a thin kernel works. Private to this folder.
//
// A product is results[row][column] = sum of vectors[row][depth] * weights[depth][column], for each
// of a batch. A block takes a *tile* of columns with all rows, and a share of the depth:
//
//  1. It computes the section's few long reductions, such as a norm's, all by itself.
//  2. Each thread takes *patches* of weights from the elemental emitter, 16 bytes a load, and
//     multiplies them straight from its registers. No weight is read twice.
//  3. The sums meet in shared memory. If blocks share the depth, the last to finish adds them all.
//  4. The roots are computed from the tile's *totals*, which they may read in any order.
//
// Where consumers cut the columns into equal *gates* and combine those, as an LSTM does, a tile
// holds the same few columns of every gate.
#ifndef XG_GPU_KERNELS_THIN_CONFIG_H
#define XG_GPU_KERNELS_THIN_CONFIG_H

#include "gpu/indexing/matrices.h"
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"
#include "gpu/kernels/splits/splits.h"

enum {
  XG_THIN_ROWS = 32,     // At most. A guess at where arithmetic, and so cuBLAS, takes over.
  XG_THIN_PRODUCTS = 4,  // In one section, at most: an LSTM may have one for each gate.
  XG_MMA_SHARERS = 4,    // Neighbouring threads whose depths one mma adds up.
};

typedef struct {
  const xg_instruction *array;
  xg_matrix_dimensions axes;
} xg_thin_operand;

typedef struct {
  int64_t batch, rows, columns;
  bool is_transposed;  // In the result, rows vary fastest.
} xg_thin_extent;

typedef struct {
  const xg_instruction *hero;
  xg_thin_operand vectors, weights;
  xg_thin_extent extent;
  int64_t depth;
  xg_precision precision;
} xg_thin_product;

typedef struct {
  xg_thin_product products[XG_THIN_PRODUCTS];
  int product_count;
  xg_thin_extent extent;
  xg_type sum_type;  // f32 or s32, which are equally large.
  int64_t gates, gate_columns;
  int64_t run_length;  // Columns come in runs this long that must stay in one tile.
  xg_node_vector narrow_roots, wide_roots;  // As large as one gate, and as several.

  bool is_depth_minor;  // Neighbouring weights in memory are summed together.
  bool uses_tensor_cores;
  bool shares_loop;  // All products advance together.
  int patch_columns, patch_depths;
  int64_t column_threads, depth_threads;
  int64_t width, gate_width;  // The columns of a tile, and those of each gate in it.
  int64_t lines;              // Sets of sums that a block holds for each result.
  int64_t tiles;              // For each of the batch.
  xg_splits splits;
} xg_thin_config;

// product.c
bool xg_is_thin_product(const xg_instruction *instruction);
xg_thin_product xg_describe_thin_product(xg_arena *arena, const xg_instruction *hero);
// `place` is a row of the vectors, or a column of the weights.
xg_index xg_thin_index(xg_algebra *algebra, const xg_thin_operand *operand, xg_expression batch,
                       xg_expression place, xg_expression depth);

// consumers.c: demands the roots and spreads their demands. Fails unless each element of a root
// needs only totals of its own tile.
bool xg_arrange_thin_roots(xg_section *section, xg_thin_config *config);
bool xg_demand_thin_roots(xg_section *section, const xg_thin_config *config, xg_claim *claim);

// config.c
bool xg_configure_thin(xg_section *section, xg_node *hero, int variant);
int xg_rows_per_thread(const xg_thin_config *config);  // That it holds sums for.
// What a split stores in its slot: by product, row and column.
static inline int64_t xg_sums_per_block(const xg_thin_config *config) {
  return config->product_count * config->extent.rows * config->width;
}
// Elements from one row to the next in shared memory.
int64_t xg_pitch_of_sums(const xg_thin_config *config);
int64_t xg_pitch_of_totals(const xg_thin_config *config);

// patches.c
typedef struct {
  xg_expression batch, tile, split;
} xg_thin_block;

// One thread's sums for some products, which must be equally deep, in the kernel's arena.
typedef struct xg_thin_sums xg_thin_sums;
xg_thin_sums *xg_multiply_patches(xg_elemental *emitter, xg_thin_block block,
                                  const xg_thin_product *products, int count);
// Stores the whole block's sums for one of those products, each at xg_offset_of_sum.
void xg_stage_sums(xg_elemental *emitter, const xg_thin_sums *sums, int product, xg_pointer staged);
xg_expression xg_offset_of_sum(xg_algebra *algebra, const xg_thin_config *config,
                               xg_expression line, xg_expression row, xg_expression column);

#endif
