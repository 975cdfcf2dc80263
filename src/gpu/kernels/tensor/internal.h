// What the files of this folder share.
#ifndef XG_GPU_KERNELS_TENSOR_INTERNAL_H
#define XG_GPU_KERNELS_TENSOR_INTERNAL_H

#include "gpu/kernels/tensor/pipeline.h"

// tiles.c

static inline int xg_chunk_elements(xg_type type) { return XG_VECTOR_BYTES / xg_type_bytes(type); }
static inline int xg_tile_lines(xg_tile tile) {
  return tile.is_column_major ? tile.columns : tile.rows;
}
static inline int xg_tile_line_length(xg_tile tile) {
  return tile.is_column_major ? tile.rows : tile.columns;
}

// For inline PTX. Written as [base+bytes], so that unrolled accesses share the register.
typedef struct {
  xg_value base;
  int bytes;
} xg_split_address;

xg_split_address xg_address_at(xg_elemental *emitter, xg_pointer pointer, xg_expression offset);

// How a block covers a tile in passes, each thread taking one vector in each.
typedef struct {
  xg_expression line, vector;  // The thread's, in the first pass.
  int lines, vectors;          // In one pass.
  int passes_across, passes;
} xg_sweep;

xg_sweep xg_plan_sweep(xg_elemental *emitter, xg_tile tile, int lanes);
xg_expression xg_line_in_pass(xg_algebra *algebra, const xg_sweep *walk, xg_expression pass);
xg_expression xg_vector_in_pass(xg_algebra *algebra, const xg_sweep *walk, xg_expression pass);

// What a thread takes of a tile in one pass of a drain. The rest is for use where it is inside.
typedef struct {
  xg_value is_inside;
  xg_expression slots;        // In the tile.
  xg_expression row, column;  // In the result. One has lanes.
} xg_drained_vector;

int xg_lanes_of_drain(xg_tile tile, const xg_drain *drain);
xg_drained_vector xg_vector_of_pass(xg_elemental *emitter, xg_tile tile, const xg_drain *drain,
                                    const xg_sweep *walk, xg_expression pass);

enum { XG_LEAST_COPY_BYTES = 4 };  // Of cp.async.

// sums.c

// thread / divisor % count
xg_expression xg_thread_digit(xg_elemental *emitter, int divisor, int count);
// Entries `entry` and `entry + 1` of a line, in that type.
xg_value xg_rounded_pair(xg_kernel *kernel, xg_sums sums, int line, int entry, xg_type type);

void xg_round_entries(xg_kernel *kernel, xg_sums sums, int line, int entry, xg_type type,
                      xg_value *out_values);

// products.c: ldmatrix, for two squares or four. Each thread gives the address of one row.

void xg_load_squares(xg_kernel *kernel, xg_split_address address, int count, bool transposes,
                     xg_value *out_words);

// tiling.c

// From the extent, the tile, the depth of a step and the splits that are wanted.
void xg_count_tiles(xg_tiling *tiling);
xg_split_sums xg_splits_of(const xg_tiling *tiling);
double xg_merging_seconds(const xg_target *target, const xg_tiling *tiling);
// A `best` without rows is slower than any.
void xg_keep_faster_tiling(xg_tiling *best, const xg_tiling *other);
xg_tiling xg_pick_tiling(const xg_target *target, const xg_instruction *subject,
                         xg_tiling *candidates, int count);

// pipeline.c

// `number` is below the tiles times their splits.
xg_work xg_locate_work(xg_elemental *emitter, const xg_pipeline_code *code, xg_value number);
typedef struct {
  xg_value begin, end;
} xg_step_range;
xg_step_range xg_steps_of(xg_elemental *emitter, const xg_work *work);

// depth_warps.c: they are neighbours in the block.

xg_expression xg_depth_warp(xg_elemental *emitter, const xg_tiling *tiling);
int64_t xg_exchanged_bytes(const xg_tiling *tiling);
// Returns the totals that this warp keeps, and moves its row and column in the tile to theirs.
xg_sums xg_add_depth_warps(xg_elemental *emitter, const xg_tiling *tiling, xg_sums sums,
                           xg_expression *corners);

// register_operand.c

// 64 columns of one step's right tile.
typedef struct {
  const xg_pipeline_code *code;
  const xg_work *work;
  xg_swizzled_tile tile;
  xg_expression step, number;
  int operand;
} xg_register_block;

int xg_count_register_words(const xg_tiling *tiling);  // That a thread holds of one.
void xg_load_register_block(xg_elemental *emitter, const xg_register_block *block,
                            xg_registers into);
void xg_store_transposed_sums(xg_elemental *emitter, xg_sums sums, xg_tile tile,
                              xg_expression block);

// warpgroup_pipeline.c

xg_roles xg_roles_of(const xg_tiling *tiling);
void xg_run_warpgroups(xg_elemental *emitter, const xg_pipeline_code *code);

// epilogue.c

int64_t xg_prefetched_bytes(const xg_consumers *consumers, const xg_tiling *tiling);  // In a pass.
xg_tile xg_new_results(xg_elemental *emitter);

// What the epilogue of a persistent block carries from one tile to the next.
typedef struct {
  xg_variable has_prefetched;  // The first passes of the tile that comes next.
  xg_variable slot;            // Where the next pass finds its streamed inputs.
} xg_prefetch_state;
xg_prefetch_state xg_new_prefetch_state(xg_kernel *kernel);

typedef struct {
  const xg_pipeline_code *code;
  const xg_work *work;
  xg_tile tile;
  xg_prefetch_state prefetches;
  // Both are NULL in a block of one tile, whose warps have just stored the results themselves.
  const xg_ring_slot *slot;
  const xg_work *next;
} xg_staged_results;
void xg_drain_results(xg_elemental *emitter, const xg_staged_results *staged,
                      xg_accumulators block_folds);
// The whole epilogue of a block that has stored the results of its one tile.
void xg_finish_only_tile(xg_elemental *emitter, const xg_pipeline_code *code, const xg_work *work,
                         xg_tile results);

// slices.c

// For a tiling of warpgroups, whose blocks are all resident. Zero if one block must merge the
// splits.
int xg_choose_slice_rows(const xg_consumers *consumers, const xg_tiling *tiling);
double xg_slice_seconds(const xg_target *target, const xg_tiling *tiling);  // Of adding one up.
xg_tile xg_slot_as_tile(xg_elemental *emitter, const xg_work *work);
// The rest of a block that has stored its sums there.
void xg_finish_slice(xg_elemental *emitter, const xg_pipeline_code *code, const xg_work *work);

// held_values.c: for the columns of this work, until they are released.

int xg_room_for_feature_values(const xg_consumers *consumers, const xg_product_extent *extent,
                               int registers);
void xg_hold_feature_values(xg_elemental *emitter, const xg_pipeline_code *code,
                            const xg_work *work, xg_tile results);
void xg_release_feature_values(xg_elemental *emitter);

// folds.c

// Whether there are reductions, with one result for each column, or for each row.
bool xg_keeps_columns(const xg_consumers *consumers);
bool xg_keeps_rows(const xg_consumers *consumers);
bool xg_folds_fit_tiling(const xg_consumers *consumers, const xg_tiling *tiling);
int64_t xg_staged_partial_bytes(const xg_consumers *consumers, const xg_tiling *tiling);
void xg_configure_folds(xg_section *section, xg_pipeline_config *config);

// Those that last over all of a block's tiles. There are none if the reductions keep the rows.
xg_accumulators xg_start_block_folds(xg_elemental *emitter);
void xg_finish_block_folds(xg_elemental *emitter, const xg_work *first, xg_accumulators folds);
// Those that keep the rows: after each pass, and after each tile.
void xg_finish_row(xg_elemental *emitter, const xg_work *work, const xg_sweep *walk,
                   xg_expression pass, xg_accumulators folds);
void xg_merge_rows(xg_elemental *emitter, const xg_work *work);

#endif
