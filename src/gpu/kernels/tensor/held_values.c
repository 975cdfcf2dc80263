// In draining, a thread keeps to one vector of columns. So it can compute what depends only on the
// feature before its passes, and hold that in registers. LLVM would not move the loads past the
// pipeline's inline PTX, and in a pass they would queue behind the prefetches.
#include "gpu/kernels/tensor/internal.h"

enum { PASS_REGISTERS = 40 };  // What ptxas needs for a pass with three streamed inputs.

int xg_room_for_feature_values(const xg_consumers *consumers, const xg_product_extent *extent,
                               int registers) {
  return (registers - PASS_REGISTERS) / xg_drained_lanes(extent) -
         (int)(xg_partial_bytes(consumers->reductions) / (int64_t)sizeof(uint32_t));
}

// The first so many of the consumers' feature values. Warps have other blocks to hide their loads.
static int count_held_values(const xg_section *section) {
  const xg_pipeline_config *config = section->config;
  const xg_tiling *tiling = &config->tiling;
  int lanes = xg_drained_lanes(&tiling->extent);
  if (!tiling->uses_warpgroups || config->drains_columns ||
      tiling->epilogue_threads % (xg_columns_per_right(tiling) / lanes) != 0)
    return 0;
  int count = config->consumers.feature_values.count;
  int room = xg_room_for_feature_values(&config->consumers, &tiling->extent, section->registers);
  // The others need room too while a pass uses them.
  return count <= room ? count : (int)xg_max(0, room - 2);
}

void xg_hold_feature_values(xg_elemental *emitter, const xg_pipeline_code *code,
                            const xg_work *work, xg_tile results) {
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  const xg_product_extent *extent = &config->tiling.extent;
  int count = count_held_values(emitter->section), lanes = xg_drained_lanes(extent);
  if (count == 0) return;
  results.columns = xg_columns_per_right(&config->tiling);
  xg_expression vector = xg_scale_add(algebra, xg_plan_sweep(emitter, results, lanes).vector, 1,
                                      xg_quotient(algebra, work->first_column, lanes));
  vector = xg_clamp_below(algebra, vector, extent->columns / lanes);
  xg_expression columns = xg_scale_add(algebra, vector, lanes, xg_lane_number(algebra, lanes));
  xg_index index = code->result_index(algebra, work, xg_number(algebra, 0), columns).index;
  for (int i = 0; i < count; i++) {
    const xg_instruction *value = config->consumers.feature_values.items[i]->instruction;
    xg_provide(emitter, value, 0,
               xg_value_at_offset(emitter, value, index.at[config->consumers.feature_dimension]));
  }
}

void xg_release_feature_values(xg_elemental *emitter) {
  const xg_pipeline_config *config = emitter->section->config;
  for (int i = 0; i < config->consumers.feature_values.count; i++)
    xg_provide(emitter, config->consumers.feature_values.items[i]->instruction, 0, (xg_lanes){0});
}
