// Tiled matrix products on tensor cores: sums[m][n] += left[m][depth] * right[n][depth].
//
// A block copies *tiles* of two *matrices* into shared memory, several steps ahead of their use.
// Each warp loads *fragments* of the tiles and multiplies them into its f32 *sums*. pipeline.h
// runs a whole kernel of such products, and warpgroups.h has the parts for Hopper. One product:
//
//   xg_tile left = xg_new_tile(kernel, XG_BF16, 128, 32, false, stages), right = ...;
//   xg_sums sums = xg_new_sums(kernel, 64, 32);
//   xg_run_tile_loop(emitter, &loop), where
//     fill:    xg_fill_tile(emitter, xg_tile_stage(emitter, left, stage), &a, m, step * 32); ...
//     consume: xg_multiply_tiles(emitter, sums, xg_tile_stage(emitter, left, stage), warp_m, ...);
//   xg_barrier(kernel);
//   xg_reuse_shared_memory(kernel);
//   xg_tile result = xg_new_result_tile(kernel, XG_BF16, 128, 64, false);
//   xg_store_sums(emitter, sums, result, warp_m, warp_n);
//   xg_barrier(kernel);
//   xg_drain_tile(emitter, result, &(xg_drain){m, n, rows, columns, finish, state});
//
// Lines of a tile are padded, not swizzled: that spreads every access here over all banks just as
// well, for any width, and leaves each address a register plus a constant.
// Blocks have a power of two of threads. Tiles are f16, bf16, or f32 that is multiplied as TF32.
#ifndef XG_GPU_KERNELS_TENSOR_TENSOR_H
#define XG_GPU_KERNELS_TENSOR_TENSOR_H

#include "gpu/kernels/elemental/elemental.h"

enum { XG_FRAGMENT_ROWS = 16, XG_FRAGMENT_COLUMNS = 8, XG_FRAGMENT_DEPTH_BYTES = 32 };

// sm_75 has only f16. Whether a product may round f32 to TF32 is for the caller to decide.
bool xg_has_tensor_cores_for(const xg_target *target, xg_type type);
static inline int xg_fragment_depth(xg_type type) {
  return XG_FRAGMENT_DEPTH_BYTES / xg_type_bytes(type);
}

// An input or member of the section, seen as a matrix. It is zero past its edges, and wherever
// `locate` gives an element that does not exist (see xg_padded_index).
typedef struct {
  const xg_instruction *array;
  int64_t rows, columns;
  // Pure index arithmetic, for a row and column within the matrix. Either may have lanes.
  xg_padded_index (*locate)(xg_algebra *algebra, const void *state, xg_expression row,
                            xg_expression column);
  const void *state;
  bool is_reread;  // A block meets the same memory again soon, so the first cache should keep it.
  // A thread's loads for a tile go out together, at a cost in code: also if the matrix is computed,
  // or its lines are no whole vectors.
  bool overlaps_loads;
} xg_matrix;

// Whether a tile of this type and order is filled by plain 16-byte copies, asynchronous from sm_80
// on. That takes an aligned view of an input. Anything else goes through the elemental emitter.
bool xg_is_copied_directly(xg_algebra *algebra, const xg_section *section, const xg_matrix *matrix,
                           xg_type type, bool is_column_major);
// The elements in each such copy, or none. With `overlaps_loads` a copy may have only 4 bytes.
int xg_lanes_of_copies(xg_algebra *algebra, const xg_section *section, const xg_matrix *matrix,
                       xg_type type, bool is_column_major);
// Whether the matrix is a view of an input in which neighbouring rows are neighbours in memory.
bool xg_lies_by_columns(xg_algebra *algebra, const xg_section *section, const xg_matrix *matrix);

// Forces neighbouring lanes into [0, size), and keeps them one aligned vector if the size allows.
xg_expression xg_clamp_lanes(xg_algebra *algebra, xg_expression lanes, int64_t size);

// Tiles in shared memory. Rows and columns are multiples of 16, or for f32 of 8.

typedef struct {
  xg_pointer pointer;
  int rows, columns;
  bool is_column_major;  // Choose the order of the matrix in memory. Nothing else depends on it.
  int pitch;             // Elements from one row to the next, or from one column.
} xg_tile;

// Allocates `stages` tiles, and returns the first.
xg_tile xg_new_tile(xg_kernel *kernel, xg_type type, int rows, int columns, bool is_column_major,
                    int stages);
xg_tile xg_tile_stage(xg_elemental *emitter, xg_tile first, xg_expression stage);
// What one stage takes, in either order, at most. Also for a result tile.
int64_t xg_tile_bytes(xg_type type, int rows, int columns);
xg_expression xg_tile_offset(xg_algebra *algebra, xg_tile tile, xg_expression row,
                             xg_expression column);

// The whole block starts to fill the tile from a corner whose coordinates are multiples of 8. The
// data is there when xg_run_tile_loop next calls `consume`.
void xg_fill_tile(xg_elemental *emitter, xg_tile tile, const xg_matrix *matrix,
                  xg_expression first_row, xg_expression first_column);
// A thread fills lines that lie this far apart, where a line has `length` elements.
int xg_lines_per_pass(xg_type type, int length, int threads);

// A loop that fills tiles `stages - 1` steps ahead of consuming them, with one barrier for each
// step and one copy of each part's code.
typedef void xg_tile_step(xg_elemental *emitter, void *state, xg_expression step,
                          xg_expression stage);
typedef struct {
  xg_value begin, end;  // s32 steps within [0, limit], the same in the whole block.
  int64_t limit;
  int stages;  // At least two.
  xg_tile_step *fill, *consume;
  void *state;
} xg_tile_loop;
// Fills that were started before the loop have landed when `consume` first runs. None is pending
// afterwards, but it takes a barrier before the tiles can be overwritten.
void xg_run_tile_loop(xg_elemental *emitter, const xg_tile_loop *loop);

// A quad of threads shares each line, and the eight quads of a warp hold a square of rows.
enum { XG_QUAD = 4, XG_SQUARE_ROWS = 8 };

// A warp's sums, in registers. Each thread holds rows / 8 *lines* of columns / 4 *entries*: line
// `i` is row 8 * i + lane / 4, and entry `j` is column 8 * (j / 2) + 2 * (lane % 4) + j % 2.

typedef struct {
  int rows, columns;  // Multiples of 16 and of 8.
  xg_variable *slots;
} xg_sums;

xg_sums xg_new_sums(xg_kernel *kernel, int rows, int columns);  // Zeros.
static inline int xg_line_count(xg_sums sums) { return sums.rows / XG_SQUARE_ROWS; }
static inline int xg_entry_count(xg_sums sums) { return sums.columns / XG_QUAD; }
static inline xg_variable xg_sum_at(xg_sums sums, int line, int entry) {
  return sums.slots[line * xg_entry_count(sums) + entry];
}
xg_expression xg_row_of_line(xg_elemental *emitter, int line);
// With two lanes: the columns of entries `entry` and `entry + 1`, for an even `entry`.
xg_expression xg_columns_of_entries(xg_elemental *emitter, int entry);

// Combine a thread's entries in one line, and the four threads that share a line.
xg_value xg_fold_entries(xg_kernel *kernel, xg_opcode opcode, xg_sums sums, int line);
xg_value xg_fold_quad(xg_kernel *kernel, xg_opcode opcode, xg_value value);
// Applies a binary operation to each entry of a line.
void xg_combine_line(xg_kernel *kernel, xg_opcode opcode, xg_sums sums, int line, xg_value right);

// Products, by a whole warp. The depth of a tile runs along its columns.

// sums += left[first_row...] * right[first_column...], over all columns of both tiles.
void xg_multiply_tiles(xg_elemental *emitter, xg_sums sums, xg_tile left, xg_expression first_row,
                       xg_tile right, xg_expression first_column);
// Chains two products: sums[m][n] += left[m][k] * right[first_row + k][n], where `left` is rounded
// to the tile's type. Here alone the depth of a tile runs along its rows.
void xg_multiply_sums(xg_elemental *emitter, xg_sums sums, xg_sums left, xg_tile right,
                      xg_expression first_row);

// For operands that are in registers already: four bytes of values as a word of a fragment, and one
// mma of four words by two into the sums at an even line and entry (see products.c). From sm_80 on
// these also take s8, with sums of s32.
xg_value xg_fragment_word(xg_kernel *kernel, const xg_value *values);
void xg_emit_mma(xg_kernel *kernel, xg_type type, xg_sums sums, int line, int entry,
                 const xg_value *left, const xg_value *right);

// Results pass through shared memory, so that they are written in whole vectors by one copy of the
// epilogue's code.

// Choose the order of the result in memory.
xg_tile xg_new_result_tile(xg_kernel *kernel, xg_type type, int rows, int columns,
                           bool is_column_major);
// Rounds the sums to the tile's type.
void xg_store_sums(xg_elemental *emitter, xg_sums sums, xg_tile tile, xg_expression first_row,
                   xg_expression first_column);

typedef struct {
  xg_expression first_row, first_column;  // Of the tile in the result; multiples of 8.
  int64_t rows, columns;                  // Of the result.
  // Sees each element within the result once. The row or the column has lanes.
  void (*finish)(xg_elemental *emitter, void *state, xg_expression row, xg_expression column,
                 xg_lanes values);
  void *state;
} xg_drain;
void xg_drain_tile(xg_elemental *emitter, xg_tile tile, const xg_drain *drain);  // The whole block.

#endif
