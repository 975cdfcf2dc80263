// Work that several blocks share, merged in the same launch: the rows of a reduction, the depth of
// a product, the keys of attention.
//
// The blocks that share a tile of results are its *splits*. Each stores its partial result in its
// own *slot* of scratch memory and takes a ticket. Whichever takes the last ticket merges the
// slots. Many splits are merged in a tree, with a ticket at each node. No block need wait for
// another, and the order of merging is fixed, so every run gives the same bits.
//
// This file knows nothing of what a slot holds. sums.h adds up sums that threads hold in registers.
#ifndef XG_GPU_KERNELS_SPLITS_SPLITS_H
#define XG_GPU_KERNELS_SPLITS_SPLITS_H

#include "gpu/kernels/elemental/elemental.h"

typedef struct {
  int64_t tiles, count;  // `count` splits for each tile. One means that nothing is split.
  int64_t slot_bytes;
  int64_t max_fan_in;  // The most slots that one block should merge at once.
  // Whether blocks exit once they have nothing to merge. Otherwise they branch around the merging,
  // which costs a copy of whatever it changes in registers.
  bool others_exit;
  int64_t first_byte, first_counter;  // Set by xg_reserve_splits.
} xg_splits;

// The shallowest tree that the limit allows, with its nodes as small as that depth allows.
typedef struct {
  int64_t levels, fan_in;
} xg_merge_tree;
xg_merge_tree xg_merge_tree_of(const xg_splits *splits);

// The time that the tickets of all levels take, and that of writing and reading all slots.
double xg_split_seconds(const xg_target *target, const xg_splits *splits);
// Adds the slots, the counters and their cost to the section.
void xg_reserve_splits(xg_section *section, xg_splits *splits);

// For a family's `print`. Appends nothing if nothing is split.
void xg_print_splits(xg_text *text, const xg_splits *splits);

// One block's share.
typedef struct {
  const xg_splits *splits;
  xg_expression tile, number;
} xg_split;

// The slot of one of the tile's splits. A tile's slots follow one another in memory, and the first
// of all is aligned to 256 bytes.
xg_pointer xg_slot_of(xg_elemental *emitter, xg_split split, xg_expression number, xg_type type);

// One node of the tree. With a single level, all of these are constants.
typedef struct {
  xg_split split;
  xg_value first, stride, count;  // The numbers of the slots to merge, as s32.
  xg_value is_final;              // If not, the result goes into the first of them.
} xg_merge;
xg_pointer xg_merged_slot(xg_elemental *emitter, const xg_merge *merge, xg_value position,
                          xg_type type);

// Run by a whole block. Its code is emitted once, however many levels there are.
typedef void xg_merger(xg_elemental *emitter, const xg_merge *merge, void *state);

// For a whole block, once it has filled its slot.
void xg_merge_splits(xg_elemental *emitter, xg_split split, xg_merger *merger, void *state);

// Instead of that, in a cooperative launch with a tree of one level: the first `mergers` splits of
// the tile wait until all have filled their slots, and the others exit.
void xg_await_splits(xg_elemental *emitter, xg_split split, int64_t mergers);

#endif
