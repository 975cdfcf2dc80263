// A split depth, merged by all of a tile's blocks at once. One block that reads every slot takes
// longer than the products did, where the splits are many.
//
// Each block stores its sums row by row. The launch is cooperative, so it may then wait for the
// others. It adds up one *slice* of the tile's rows, in the order of the splits, and runs the
// epilogue on that.
#include "gpu/cost/table.h"
#include "gpu/kernels/tensor/internal.h"

enum {
  SUM_BYTES = 4,
  SUM_LANES = XG_VECTOR_BYTES / SUM_BYTES,
  LOADS_IN_FLIGHT = 8,
};

// A power of two, so that slices fill the tile. Results in another order need whole vectors of
// rows.
int xg_choose_slice_rows(const xg_consumers *consumers, const xg_tiling *tiling) {
  if (tiling->splits == 1 || consumers->reductions.count > 0) return 0;
  int64_t rows = xg_ceil_power_of_two(xg_ceil_divide(tiling->rows, tiling->splits));
  rows = xg_max(rows, xg_stores_features_last(consumers) ? 1 : XG_SQUARE_ROWS);
  return tiling->rows % rows == 0 ? (int)rows : 0;
}

static int64_t slice_vectors(const xg_tiling *tiling) {
  return (int64_t)tiling->slice_rows * tiling->columns / SUM_LANES;
}

double xg_slice_seconds(const xg_target *target, const xg_tiling *tiling) {
  const xg_cost_table *costs = target->costs;
  double bytes = (double)(tiling->splits * slice_vectors(tiling)) * XG_VECTOR_BYTES;
  int64_t trips = xg_ceil_divide(slice_vectors(tiling), tiling->epilogue_threads) *
                  xg_ceil_divide(tiling->splits, LOADS_IN_FLIGHT);
  return costs->cooperative_launch_seconds + (double)trips * costs->memory_latency_seconds / 2 +
         bytes * target->multiprocessors / costs->l2_bytes_per_second;
}

static xg_split split_of(const xg_elemental *emitter, const xg_work *work) {
  const xg_pipeline_config *config = emitter->section->config;
  return (xg_split){&config->split.splits, work->tile, work->split};
}

xg_tile xg_slot_as_tile(xg_elemental *emitter, const xg_work *work) {
  const xg_pipeline_config *config = emitter->section->config;
  return (xg_tile){xg_slot_of(emitter, split_of(emitter, work), work->split, config->split.type),
                   config->tiling.rows, config->tiling.columns, .pitch = config->tiling.columns};
}

// Adds `count` vectors, from that one on, each in the next slot. Their loads go out together.
static void add_slots(xg_elemental *emitter, xg_pointer first, int count, const xg_variable *sums) {
  xg_kernel *kernel = emitter->kernel;
  const xg_tiling *tiling = &((const xg_pipeline_config *)emitter->section->config)->tiling;
  xg_value values[LOADS_IN_FLIGHT][SUM_LANES];
  for (int i = 0; i < count; i++)
    xg_load_vector(kernel, first, xg_s32(kernel, (int64_t)i * tiling->rows * tiling->columns),
                   SUM_LANES, values[i]);
  for (int i = 0; i < count; i++)
    for (int lane = 0; lane < SUM_LANES; lane++)
      xg_write(kernel, sums[lane], xg_add(kernel, xg_read(kernel, sums[lane]), values[i][lane]));
}

// The totals of the vector at that offset in every slot of the tile, in the results' type.
static xg_lanes add_vector(xg_elemental *emitter, const xg_work *work, xg_expression offset) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  const xg_tiling *tiling = &config->tiling;
  int64_t slot = (int64_t)tiling->rows * tiling->columns, trips = tiling->splits / LOADS_IN_FLIGHT;
  xg_pointer first =
      xg_slot_of(emitter, split_of(emitter, work), xg_number(algebra, 0), config->split.type);
  first = xg_advance(kernel, first, xg_materialize(emitter, offset, 0, XG_S32));
  xg_variable sums[SUM_LANES];
  for (int i = 0; i < SUM_LANES; i++)
    sums[i] = xg_declare(kernel, xg_integer(kernel, first.type, 0));
  XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, trips), 1) {
    xg_keep_rolled(kernel);
    add_slots(emitter,
              xg_advance(kernel, first, xg_multiply_integer(kernel, trip, LOADS_IN_FLIGHT * slot)),
              LOADS_IN_FLIGHT, sums);
  }
  add_slots(emitter, xg_advance(kernel, first, xg_s32(kernel, trips * LOADS_IN_FLIGHT * slot)),
            (int)(tiling->splits % LOADS_IN_FLIGHT), sums);
  xg_value *values = NULL;
  xg_lanes totals = xg_new_lanes(emitter, SUM_LANES, &values);
  for (int i = 0; i < SUM_LANES; i++)
    values[i] = xg_emit_convert(kernel, xg_read(kernel, sums[i]), tiling->extent.result_type);
  return totals;
}

void xg_finish_slice(xg_elemental *emitter, const xg_pipeline_code *code, const xg_work *work) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_pipeline_config *config = emitter->section->config;
  const xg_tiling *tiling = &config->tiling;
  int64_t slices = tiling->rows / tiling->slice_rows, vectors = slice_vectors(tiling);
  xg_await_splits(emitter, split_of(emitter, work), slices);
  xg_expression slice = xg_define(algebra, work->split, slices, 0);
  xg_tile results = xg_new_result_tile(kernel, tiling->extent.result_type, tiling->slice_rows,
                                       tiling->columns, config->drains_columns);
  XG_FOR(kernel, number, xg_thread_index(kernel), xg_s32(kernel, vectors),
         tiling->epilogue_threads) {
    xg_keep_rolled(kernel);
    xg_expression vector = xg_bind(emitter, number, vectors);
    xg_lanes totals =
        add_vector(emitter, work,
                   xg_affine(algebra, xg_scale_add(algebra, slice, vectors, vector), SUM_LANES, 0));
    xg_index at =
        xg_delinearize(algebra, vector, XG_LIST(tiling->slice_rows, tiling->columns / SUM_LANES));
    xg_expression columns =
        xg_scale_add(algebra, at.at[1], SUM_LANES, xg_lane_number(algebra, SUM_LANES));
    xg_store_lanes(emitter, results.pointer, xg_tile_offset(algebra, results, at.at[0], columns),
                   totals);
  }
  xg_work own = *work;
  own.first_row = xg_scale_add(algebra, slice, tiling->slice_rows, work->first_row);
  xg_finish_only_tile(emitter, code, &own, results);
}
