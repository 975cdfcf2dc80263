// What the scatter kernels share: their configuration, and how an update finds its place.
#ifndef XG_GPU_KERNELS_SCATTER_CONFIG_H
#define XG_GPU_KERNELS_SCATTER_CONFIG_H

#include "gpu/kernels/scatter/scatter.h"

enum { XG_LARGEST_MERGED_WINDOW = 8 };  // A guess: with more, a warp holds too few for any to meet.

typedef struct {
  const xg_instruction *scatter;
  xg_scatter_method method;
  xg_opcode opcode;
  int64_t updates, size, window;  // Elements of the updates, of the operand and of one window.
  // The updates and the operand are so many equal parts, and each part of one goes to its own of
  // the other. These are the batching dimensions that lead in both.
  int64_t batches;
  int64_t splits;        // Blocks for each batch, each with a private copy of it; or zero.
  int lanes, unrolling;  // A thread takes so many vectors at once.
  bool merges_in_warp;
} xg_scatter_config;

// All but the choices, which start at `splits`.
xg_scatter_config xg_describe_scatter(const xg_target *target, const xg_instruction *scatter);
// Once they are made, and the section has its grid.
void xg_adopt_scatter_config(xg_section *section, xg_scatter_config *config);
// How often the kernel reads each index.
static inline double xg_index_reads(const xg_scatter_config *config) {
  return (double)config->window / (double)xg_gcd(config->window, config->lanes);
}

// Makes the choices and sets the grid, if there are enough updates to repay private copies.
bool xg_try_private_copies(xg_section *section, xg_scatter_config *config);
void xg_emit_private_scatter(xg_elemental *emitter, const xg_section *section);

// An update, or a vector of them, and where it goes.
typedef struct {
  xg_index index;
  xg_expression target;  // In bounds even if the update is dropped.
  xg_value is_kept;
} xg_update_site;

// Binds a value that is below `size` rounded up to `granularity`, after forcing it below `size`.
xg_expression xg_bind_existing(xg_elemental *emitter, xg_value value, int64_t size,
                               int64_t granularity, xg_value *out_exists);
xg_index xg_update_index(xg_elemental *emitter, const xg_scatter_config *config,
                         xg_expression offset);
// The site at `index`, which is `lane` of `vector`, so that the indices are loaded as vectors.
xg_update_site xg_locate_update(xg_elemental *emitter, const xg_scatter_config *config,
                                xg_index vector, int lane, xg_index index, xg_value exists);
// For a whole warp, with one update in each lane.
void xg_apply_atomically(xg_elemental *emitter, const xg_scatter_config *config,
                         xg_pointer destination, const xg_update_site *site, xg_value update);

#endif
