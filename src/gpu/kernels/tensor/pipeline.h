// A whole kernel of tiled products: the walk over tiles, the ring of stages, the products, the
// merging of a split depth, and the epilogue with its reductions. A family says only where the
// operands' tiles come from, and which element of its hero each result is.
//
//   configure:  config->consumers = ...;  xg_analyze_consumers(section, &config->consumers, usage);
//               config->tiling = xg_choose_warp_tiling(...), or xg_choose_warpgroup_tiling(...);
//               xg_configure_pipeline(section, config);
//   emit:       xg_run_pipeline(emitter, &(xg_pipeline_code){.fill, .copy, .result_index});
//
// With warps, the whole block fills padded tiles by cp.async or through the elemental emitter, and
// multiplies them by mma.sync (tensor.h). With warpgroups, one thread copies swizzled tiles by TMA
// for wgmma (warpgroups.h). Either way the results pass through shared memory, so that one copy of
// the consumers' code sees them in whole vectors.
#ifndef XG_GPU_KERNELS_TENSOR_PIPELINE_H
#define XG_GPU_KERNELS_TENSOR_PIPELINE_H

#include "gpu/kernels/reduction/split.h"
#include "gpu/kernels/tensor/tiling.h"
#include "gpu/kernels/tensor/warpgroups.h"

enum { XG_LEFT_OPERAND, XG_RIGHT_OPERAND };  // A second right operand follows.

// It must be first in the section's configuration.
typedef struct {
  xg_consumers consumers;
  xg_tiling tiling;
  xg_type types[2];         // Of the left tiles, and of the right ones.
  bool is_column_major[2];  // Likewise.
  bool drains_columns;      // Neighbouring threads of the epilogue take neighbouring rows.
  // A part is one of some groups of features, and then one of so many that have the same features.
  int64_t parts_per_group;

  // What xg_configure_pipeline adds.
  xg_split_sums split;
  xg_split_reduction reduction;  // If there are reductions.
} xg_pipeline_config;

// Gives the section its grid, memory and costs. Fails if the reductions do not suit the tiling.
bool xg_configure_pipeline(xg_section *section, xg_pipeline_config *config);

// A block's share of one tile.
typedef struct {
  xg_expression tile, split;
  xg_expression batch, part, row_tile, column_tile;
  // A family may change these.
  xg_expression first_row, first_column;
  xg_value steps;  // s32: of the whole depth. With none, the results are zeros.
  // s32, for warpgroups and a ragged depth. What was copied past it is cleared.
  xg_value depth;
  xg_value is_needed;  // Not with reductions.
  void *state;
} xg_work;

typedef struct {
  // Runs first, in every role that has to do with the work. May be NULL.
  void (*locate)(xg_elemental *emitter, xg_work *work);
  // With warps: the block starts to fill an operand's tile, by xg_fill_tile.
  void (*fill)(xg_elemental *emitter, const xg_work *work, xg_expression step, int operand,
               xg_tile tile);
  // With warpgroups: the producer starts copies that bring exactly the tile's bytes.
  void (*copy)(xg_elemental *emitter, const xg_work *work, xg_expression step, int operand,
               xg_swizzled_tile tile, xg_value mbarrier);
  // For a right operand that is staged in a narrower type: its values, given those that are stored.
  xg_lanes (*expand)(xg_elemental *emitter, const xg_work *work, int operand, xg_expression column,
                     xg_expression depths, xg_lanes stored);
  // In the consumers' shape, for a row and a column within the extent. Either may have lanes.
  xg_padded_index (*result_index)(xg_algebra *algebra, const xg_work *work, xg_expression row,
                                  xg_expression column);
  void *state;  // Each work's, until `locate` changes it.
} xg_pipeline_code;

void xg_run_pipeline(xg_elemental *emitter, const xg_pipeline_code *code);
// For a family's `print`.
void xg_print_pipeline(xg_text *text, const xg_section *section);

#endif
