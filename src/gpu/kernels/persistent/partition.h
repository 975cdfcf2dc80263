// How a persistent loop's arrays are dealt to its blocks. Private to this folder.
//
// The blocks form a grid of two axes. Each axis may cut one *digit* of an array's row-major offset
// into tiles: a dimension, or a part of one, as the units within an LSTM's four gates are. Digits
// survive reshapes. Along an axis that cuts nothing, all blocks have the same elements.
//
// A last tile that would stick out overlaps its neighbour instead. The first block to have an
// element *owns* it, and only the owner stores it in global memory or counts it in a sum.
#ifndef XG_GPU_KERNELS_PERSISTENT_PARTITION_H
#define XG_GPU_KERNELS_PERSISTENT_PARTITION_H

#include "gpu/kernels/elemental/elemental.h"

enum { XG_GRID_AXES = 2 };

// offset / stride % size, dealt to so many blocks.
typedef struct {
  int64_t stride, size, blocks;  // The size is zero if the axis cuts nothing.
} xg_cut;

typedef struct {
  int64_t count;  // Of the whole array.
  xg_cut cuts[XG_GRID_AXES];
} xg_partition;

// Where a block is in the grid.
typedef struct {
  xg_algebra *algebra;
  xg_expression at[XG_GRID_AXES];
} xg_grid_place;

int64_t xg_tile_length(int64_t size, int64_t blocks);
static inline bool xg_is_even_cut(xg_cut cut) {
  return cut.size > 0 && xg_tile_length(cut.size, cut.blocks) * cut.blocks == cut.size;
}
// Whether the two are digits of one offset.
bool xg_are_disjoint_cuts(xg_cut left, xg_cut right);
bool xg_partitions_equal(const xg_partition *left, const xg_partition *right);
int64_t xg_tile_elements(const xg_partition *partition);
// The elements of a tile lie in aligned runs of this many in the whole array.
int64_t xg_tile_run(const xg_partition *partition);

// Between a row-major offset in a block's tile and that in the whole array.
xg_expression xg_whole_offset(const xg_grid_place *place, const xg_partition *partition,
                              xg_expression local);
xg_expression xg_local_offset(const xg_grid_place *place, const xg_partition *partition,
                              xg_expression whole);
// Whether the element provably lies in the block's part of a cut along that axis.
bool xg_is_in_tile(const xg_grid_place *place, int axis, xg_cut cut, xg_expression whole);
// The offset of an element. An index outside the array wraps around, which keeps its low digits.
xg_expression xg_wrapped_offset(xg_algebra *algebra, xg_index index, const xg_shape *shape);

// For an element of the block's tile: whether no earlier block along the axes that cut has it too.
xg_value xg_emit_is_first_with(xg_elemental *emitter, const xg_grid_place *place,
                               const xg_partition *partition, xg_expression whole);
// The same along all axes.
xg_value xg_emit_owns(xg_elemental *emitter, const xg_grid_place *place,
                      const xg_partition *partition, xg_expression whole);

#endif
