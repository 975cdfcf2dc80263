// Attention on Hopper's warpgroups: its tiling, and the part of a block that moves data.
#ifndef XG_GPU_KERNELS_ATTENTION_WARPGROUPS_H
#define XG_GPU_KERNELS_ATTENTION_WARPGROUPS_H

#include "gpu/kernels/attention/block.h"
#include "gpu/kernels/tensor/warpgroups.h"

typedef struct {
  xg_attention_config base;  // Each consumer is four warps down the rows.
  xg_roles roles;
  int stages;
  // Whether a tile's products run beside the dots of the tile before. That takes registers for the
  // sums of the one and the weights of the other at once.
  bool overlaps;
  xg_mapped_matrix residents[XG_MAX_PRODUCTS], streams[XG_MAX_STREAMED];
  bool is_computed[XG_MAX_PRODUCTS];  // A resident that TMA cannot read, so the consumers fill it.
  // Streams start on the live tiles before anyone knows whether skipping the others is safe.
  bool consumers_judge_maxima;
} xg_warpgroup_attention_config;

// In whole panels of a swizzled tile. TMA fills the rest with zeros.
static inline int xg_swizzled_width_of(const xg_instruction *matrix) {
  return (int)xg_round_up(xg_width_of(matrix), XG_SWIZZLE_BYTES / xg_type_bytes(XG_F16));
}

static inline bool xg_is_streamed_for(const xg_attention_part *parts, int count, int streamed) {
  for (int i = 0; i < count; i++)
    if (parts[i].streamed == streamed) return true;
  return false;
}

bool xg_configure_warpgroup_attention(xg_section *section, xg_node *hero, int variant);

// The family's state for one block. Each streamed matrix has a ring of its own, so that keys are
// replaced while their values are still in use.
typedef struct {
  xg_attention_block block;
  const xg_warpgroup_attention_config *config;
  xg_swizzled_tile residents[XG_MAX_PRODUCTS], streams[XG_MAX_STREAMED];
  xg_ring resident_ring, rings[XG_MAX_STREAMED];
  xg_tile_range range;  // Never empty.

  // For a block that may have to start over with all the tiles (see skipping.c).
  xg_masking masking;
  xg_ring verdict_ring;
  xg_pointer verdict;  // Whether it does, from the consumers to the producer.
} xg_warpgroup_block;

static inline bool xg_may_start_over(const xg_warpgroup_block *self) {
  return self->config->consumers_judge_maxima && self->masking.is_masked.handle;
}

// The consumers' code, after their residents have been asked for.
void xg_consume_attention(xg_elemental *emitter, void *state, xg_expression consumer);

// staging.c: vectors along the columns. A thread needs a quarter of the tile's part of each, which
// is too much to hold. So a warp loads that part once, a tile ahead, and keeps it in shared memory.

typedef struct {
  xg_variable *loaded[XG_MAX_VECTORS];  // This thread's share of the next tile's.
  xg_pointer staged[XG_MAX_VECTORS];    // This warp's.
} xg_vector_staging;

int64_t xg_staged_vector_bytes(const xg_attention_config *config);
// Starts to load the vectors of the first tile.
xg_vector_staging xg_start_staging(const xg_attention_block *block, xg_value column_tile);
// Stages those of this tile, and starts to load the next one's.
void xg_stage_vectors(const xg_attention_block *block, const xg_vector_staging *staging,
                      xg_value column_tile);

// mask_words.c: the words of a packed mask, which a thread loads a tile ahead.

typedef struct {
  const xg_instruction *parameter;  // NULL if there is none.
  xg_variable next[2][2];
} xg_mask_loader;

xg_mask_loader xg_start_mask_loads(const xg_attention_block *block, xg_value column_tile);
// Gives this tile's, and starts to load the next one's.
xg_mask_words xg_take_mask_words(const xg_attention_block *block, const xg_mask_loader *loader,
                                 xg_value column_tile);

#endif
