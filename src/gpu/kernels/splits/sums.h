// A product whose depth is split over blocks (split-K), where each thread holds its sums in
// registers, and the same thread of every split holds the sums of the same results.
#ifndef XG_GPU_KERNELS_SPLITS_SUMS_H
#define XG_GPU_KERNELS_SPLITS_SUMS_H

#include "gpu/kernels/splits/splits.h"

typedef struct {
  xg_splits splits;
  int sums;  // In each thread.
  xg_type type;
} xg_split_sums;

xg_split_sums xg_describe_split_sums(int64_t tiles, int64_t splits, int64_t threads, int sums,
                                     xg_type type);
// What splitting adds to a kernel's time.
double xg_split_sums_seconds(const xg_target *target, const xg_split_sums *split);
// Gives the section a block for each split of each tile, and their scratch memory and cost.
void xg_reserve_split_sums(xg_section *section, xg_split_sums *split);
// For the whole block. It exits, unless `sums` now holds the tile's totals.
void xg_add_split_sums(xg_elemental *emitter, const xg_split_sums *split, xg_expression tile,
                       xg_expression number, const xg_variable *sums);

#endif
