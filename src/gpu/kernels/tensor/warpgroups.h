// Hopper's tensor cores, for kernels whose warpgroups have *roles*. One *producer* thread copies
// swizzled tiles from memory by TMA into a *ring* of stages; *consumer* warpgroups multiply them by
// wgmma. pipeline.h runs a whole product that way. A kernel with another loop builds it from these:
//
//   configure:  xg_use_roles(section, roles);
//               xg_lay_out_matrix(section, array, axes, &matrix);  xg_map_matrix(...);
//   all:        ring = xg_new_ring(kernel, stages, 1, 4 * roles.consumers);
//               xg_publish_rings(kernel);
//               tile = xg_new_swizzled_tile(...);  xg_run_roles(emitter, roles, &code);
//   producer:   slot = xg_take_slot(kernel, cursor);
//               full = xg_begin_copies(kernel, slot, bytes);
//               xg_copy_tile(emitter, xg_swizzled_stage(kernel, tile, slot), &matrix, at, full);
//   consumer:   slot = xg_take_slot(kernel, cursor);  xg_await_full(kernel, slot);
//               xg_wgmma_fence(kernel);  xg_start_product(...);  xg_wgmma_commit(kernel);
//               xg_wgmma_wait(kernel, 0);  xg_release_slot(emitter, slot);
//               xg_sums values = xg_read_sums(kernel, sums);
//
// A kernel that uses any of this runs only on sm_90, and its family says so.
#ifndef XG_GPU_KERNELS_TENSOR_WARPGROUPS_H
#define XG_GPU_KERNELS_TENSOR_WARPGROUPS_H

#include "gpu/indexing/matrices.h"
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/llvm/hopper.h"

enum {
  XG_WARPGROUP_ROWS = 64,  // Of one wgmma.
  XG_WARPGROUP_WARPS = XG_WARPGROUP_SIZE / XG_WARP_SIZE,
  XG_SWIZZLE_BYTES = 128,
  XG_SWIZZLE_PERIOD = XG_SWIZZLE_BYTES * XG_SQUARE_ROWS,  // What a tile is aligned to.
  XG_FIRST_FREE_BARRIER = 3,                              // The named ones below it are the teams'.
};

// Whether wgmma multiplies these. Only 16-bit tiles may be column-major.
bool xg_warpgroups_multiply(xg_type left, xg_type right);

// Roles. A block is the producer's warpgroup, then the consumers, then those that run the epilogue.

typedef struct {
  int consumers, epilogue_groups;
  bool has_lean_producer;  // It does with 24 registers, which gives each of two consumers 240.
} xg_roles;

static inline int xg_role_threads(xg_roles roles) {
  return XG_WARPGROUP_SIZE * (1 + roles.consumers + roles.epilogue_groups);
}
int xg_launch_registers(xg_roles roles);  // Of each thread.
// Sizes the section's blocks, one of which fills a multiprocessor.
void xg_use_roles(xg_section *section, xg_roles roles);
// Whether each thread of a consumer has room for so many sums, once it has what the producer gave
// up. ptxas also refuses any one wgmma whose sums would not fit the count at launch.
bool xg_consumers_can_hold(xg_roles roles, int registers, int in_one_product);

// The consumers together are one team, and so are the epilogue's warpgroups: within their code
// emitter->thread, section->threads and xg_barrier mean the team, so any helper for a whole block
// works there.
typedef struct {
  void (*produce)(xg_elemental *emitter, void *state);  // One thread runs it.
  void (*consume)(xg_elemental *emitter, void *state, xg_expression consumer);
  void (*finish)(xg_elemental *emitter, void *state);  // If there are groups for an epilogue.
  void *state;
} xg_role_code;
void xg_run_roles(xg_elemental *emitter, xg_roles roles, const xg_role_code *code);

// Rings. Each stage has an mbarrier that says it is full, and one that says it is empty again.

typedef struct {
  xg_value mbarriers;
  int stages;
} xg_ring;

// The whole block makes its rings, and then publishes them. A stage is filled by so many arrivals
// (one for the producer, or one for each warp that stores), and released by so many warps.
xg_ring xg_new_ring(xg_kernel *kernel, int stages, int fillers, int releasing_warps);
void xg_publish_rings(xg_kernel *kernel);

// One use of one stage.
typedef struct {
  xg_ring ring;
  xg_value stage, phase;
} xg_ring_slot;

xg_ring_slot xg_slot_at(xg_kernel *kernel, xg_ring ring, xg_value number);  // Uses count from zero.
// A role's place in a ring, which saves the divisions.
typedef struct {
  xg_ring ring;
  xg_variable stage, phase;
} xg_cursor;
xg_cursor xg_new_cursor(xg_kernel *kernel, xg_ring ring);
xg_ring_slot xg_take_slot(xg_kernel *kernel, xg_cursor cursor);

// The producer waits for the stage, and gets the mbarrier that its copies of `bytes` complete.
xg_value xg_begin_copies(xg_kernel *kernel, xg_ring_slot slot, int64_t bytes);
// Warps that fill a stage by ordinary stores do so between these two.
void xg_await_empty(xg_kernel *kernel, xg_ring_slot slot);
void xg_mark_full(xg_elemental *emitter, xg_ring_slot slot);
void xg_await_full(xg_kernel *kernel, xg_ring_slot slot);
// By a whole warp, after the wgmma wait or the barrier that covers its reads.
void xg_release_slot(xg_elemental *emitter, xg_ring_slot slot);

// Swizzled tiles. As in tensor.h, a product's depth runs along the columns. In memory a tile is
// *panels* side by side, whose lines are 128 bytes: the layout that TMA writes and wgmma reads.

typedef struct {
  xg_pointer pointer;
  int rows, columns;  // Lines come in multiples of 8, and their length in whole panels.
  bool is_column_major;
  int panel_bytes, stage_bytes;
} xg_swizzled_tile;

xg_swizzled_tile xg_new_swizzled_tile(xg_kernel *kernel, xg_type type, int rows, int columns,
                                      bool is_column_major, int stages);
xg_swizzled_tile xg_swizzled_stage(xg_kernel *kernel, xg_swizzled_tile first, xg_ring_slot slot);
// Piece `number` of the tile, when it is cut into pieces of so many rows.
xg_swizzled_tile xg_swizzled_rows(xg_elemental *emitter, xg_swizzled_tile tile, int rows,
                                  xg_expression number);
xg_swizzled_tile xg_swizzled_transpose(xg_swizzled_tile tile);
// The whole team stores zeros in the lines from the s32 `first` on. A proxy fence must follow.
void xg_clear_swizzled_lines(xg_kernel *kernel, xg_swizzled_tile tile, xg_value first);
static inline xg_value xg_swizzled_address(xg_kernel *kernel, xg_swizzled_tile tile) {
  return xg_address(kernel, tile.pointer, xg_s32(kernel, 0));
}
// The whole block computes a row-major tile through the elemental emitter, for what TMA cannot
// read. It takes a proxy fence and a barrier before wgmma may read it.
void xg_fill_swizzled_tile(xg_elemental *emitter, xg_swizzled_tile tile, const xg_matrix *matrix,
                           xg_expression first_row);

// Tensor maps.

// Makes the map a parameter of the section's kernel, and returns its number for xg_copy_box. It
// gets the swizzle of these tiles, and the buffer and type of the input.
int xg_add_tensor_map(xg_section *section, const xg_node *input, xg_plan_tensor_map map);
bool xg_is_legal_map_stride(int64_t bytes);
// Takes a variable's term out of an offset, and returns its factor.
int64_t xg_take_stride(xg_algebra *algebra, xg_expression *offset, xg_expression variable);

// A batch of matrices that TMA reads in place. It is zero past the edges of each.
typedef struct {
  const xg_instruction *array;
  const xg_instruction *view;  // See xg_lay_out_view. Or NULL.
  const xg_shape *reshaped;    // What `axes` refer to, if not the shape of either.
  xg_matrix_dimensions axes;
  bool is_column_major;
  int64_t group_rows;  // Unless zero, rows come in groups of so many, which have a stride too.
  int map, box_lines;
  int64_t first_element, batch_stride;  // A stride of zero means a map without a batch.
} xg_mapped_matrix;

// Fails unless the array is an input, or views and dynamic slices of one, in which rows and columns
// have one stride each, and all is aligned. Says which way it lies, and describes no map yet.
bool xg_lay_out_matrix(xg_section *section, const xg_instruction *array, xg_matrix_dimensions axes,
                       xg_mapped_matrix *out_matrix);
// The same for an array that is reshaped first.
bool xg_lay_out_reshaped(xg_section *section, const xg_instruction *array, const xg_shape *reshaped,
                         xg_matrix_dimensions axes, xg_mapped_matrix *out_matrix);
// The same for a [batches, rows, columns] view in the body of a hero, whose parameter stands for
// the array. Its rows may come in groups, as those of the queries that share their keys do.
bool xg_lay_out_view(xg_section *section, const xg_instruction *array, const xg_instruction *view,
                     xg_mapped_matrix *out_matrix);
// Whether tiles of so many rows are whole panels, and never straddle a group unevenly.
bool xg_can_map_rows(const xg_mapped_matrix *matrix, int rows);
// Adds the map for tiles of this size. A tile has at most 256 lines.
void xg_map_matrix(xg_section *section, xg_mapped_matrix *matrix, int rows, int columns);

typedef struct {
  xg_expression batch, row, column;
} xg_corner;
// The producer starts to fill the tile. The copy counts all the tile's bytes, at an edge too.
void xg_copy_tile(xg_elemental *emitter, xg_swizzled_tile tile, const xg_mapped_matrix *matrix,
                  xg_corner corner, xg_value mbarrier);

// Products, by a whole warpgroup. They are asynchronous: the order is xg_wgmma_fence, any number of
// products, xg_wgmma_commit, and xg_wgmma_wait before their registers or tiles are touched again.

// For 64 rows and up to 256 columns, and operands of this type. They start as zeros.
xg_registers xg_new_warpgroup_sums(xg_kernel *kernel, xg_type type, int columns);
void xg_clear_warpgroup_sums(xg_kernel *kernel, xg_registers sums);
// Each warp holds 16 of the rows, in the layout of tensor.h. Copying costs no machine instruction.
xg_sums xg_read_sums(xg_kernel *kernel, xg_registers sums);
void xg_write_sums(xg_kernel *kernel, xg_registers sums, xg_sums values);

// sums[m][n] = left[m][k] * right[n][k], over all columns of both tiles, plus the old sums if the
// s32 `accumulates` is not zero.
void xg_start_product(xg_kernel *kernel, xg_registers sums, xg_swizzled_tile left,
                      xg_swizzled_tile right, xg_value accumulates);

// Chains two products: the sums of one, rounded to 16 bits, are the left operand of the next.
xg_registers xg_new_left_registers(xg_kernel *kernel, int columns);
void xg_round_into_registers(xg_kernel *kernel, xg_registers left, xg_sums values, xg_type type);
// As xg_start_product.
void xg_start_chained_product(xg_kernel *kernel, xg_registers sums, xg_registers left,
                              xg_swizzled_tile right, xg_value accumulates);

#endif
