// A ragged dot as one launch of tiled products. Its groups are runs of the left operand's first
// dimension, whose sizes are known only on the device.
//
// If that dimension is the rows, each group starts a new row of tiles and has its own right
// operand. The grid has room for the worst case, and a tile looks its group up in a table that each
// block makes first. If it is the depth, each group is one product of a batch, over its own run of
// the depth.
//
// A negative size counts as zero, and groups end where the dimension does.
#include "gpu/kernels/elemental/regions.h"
#include "gpu/kernels/product/internal.h"

bool xg_is_simple_ragged_dot(const xg_instruction *dot) {
  const xg_ragged_dot_attributes *numbers = dot->attributes.ragged_dot;
  const xg_shape *sizes = dot->operands[2]->shape;
  return dot->operands[0]->shape->rank == 2 && numbers->lhs_ragged.items[0] == 0 &&
         numbers->dot.lhs_batch.count == 0 && numbers->dot.lhs_contracting.count == 1 &&
         dot->operands[1]->shape->rank == 2 + numbers->rhs_group.count && sizes->rank == 1 &&
         sizes->dimensions[0] > 0 && sizes->dimensions[0] <= XG_MOST_RAGGED_GROUPS;
}

// In shared memory, as s32: where each group starts, then the rest of the dimension, then its end.
struct xg_group_table {
  xg_pointer starts;
  xg_pointer first_tiles;  // The same, in rows of tiles.
};

static const xg_product_config *config_of(const xg_elemental *emitter) {
  return emitter->section->config;
}

static int64_t group_count(const xg_product_extent *extent) {
  return extent->has_ragged_depth ? extent->batch : extent->row_groups;
}

static int64_t ragged_length(const xg_product_extent *extent) {
  return extent->has_ragged_depth ? extent->depth : extent->rows;
}

int64_t xg_group_table_bytes(const xg_product_extent *extent) {
  return 2 * xg_round_up((group_count(extent) + 2) * (int64_t)sizeof(int32_t), XG_VECTOR_BYTES);
}

// Over a warp's lanes, inclusive, and no more than `most`. `carry` comes before the first lane, and
// becomes the last one's.
static xg_value running_sum(xg_kernel *kernel, xg_value lane, xg_value value, xg_variable carry,
                            int64_t most) {
  for (int distance = 1; distance < XG_WARP_SIZE; distance *= 2) {
    xg_value sum =
        xg_add(kernel, value, xg_shuffle(kernel, XG_SHUFFLE_UP, value, xg_s32(kernel, distance)));
    sum = xg_minimum_integer(kernel, sum, most);
    value = xg_select(kernel, xg_compare_integer(kernel, XG_GE, lane, distance), sum, value);
  }
  value = xg_minimum_integer(kernel, xg_add(kernel, value, xg_read(kernel, carry)), most);
  xg_write(kernel, carry,
           xg_shuffle(kernel, XG_SHUFFLE_FROM, value, xg_s32(kernel, XG_WARP_SIZE - 1)));
  return value;
}

static xg_value count_tiles(xg_kernel *kernel, xg_value size, int tile) {
  return xg_divide_integer(kernel, xg_add_integer(kernel, size, tile - 1), tile);
}

// Entry `number` follows the group before it. The one after the last group takes all the rest.
static xg_value size_before_entry(xg_elemental *emitter, xg_value number) {
  xg_kernel *kernel = emitter->kernel;
  const xg_product_config *config = config_of(emitter);
  int64_t groups = group_count(&config->extent), length = ragged_length(&config->extent);
  xg_value before = xg_maximum_integer(kernel, xg_add_integer(kernel, number, -1), 0);
  xg_expression group = xg_bind(emitter, xg_minimum_integer(kernel, before, groups - 1), groups);
  xg_expression given = xg_emit_start(emitter, config->pipeline.consumers.heroes[0]->operands[2],
                                      (xg_index){1, &group}, length + 1);
  xg_value size = xg_materialize(emitter, given, 0, XG_S32);
  size = xg_select(kernel, xg_compare_integer(kernel, XG_GT, number, groups),
                   xg_s32(kernel, length), size);
  return xg_select(kernel, xg_compare_integer(kernel, XG_EQ, number, 0), xg_s32(kernel, 0), size);
}

// By one warp.
static void fill_table(xg_elemental *emitter, const xg_group_table *table) {
  xg_kernel *kernel = emitter->kernel;
  const xg_product_config *config = config_of(emitter);
  int64_t entries = group_count(&config->extent) + 2, length = ragged_length(&config->extent);
  xg_value lane = xg_thread_index(kernel), zero = xg_s32(kernel, 0);
  xg_variable rows = xg_declare(kernel, zero), tiles = xg_declare(kernel, zero);
  XG_FOR(kernel, first, zero, xg_s32(kernel, entries), XG_WARP_SIZE) {
    xg_keep_rolled(kernel);
    xg_value number = xg_add(kernel, first, lane), earlier = xg_read(kernel, rows);
    xg_value start = running_sum(kernel, lane, size_before_entry(emitter, number), rows, length);
    xg_value previous = xg_shuffle(kernel, XG_SHUFFLE_UP, start, xg_s32(kernel, 1));
    previous = xg_select(kernel, xg_compare_integer(kernel, XG_EQ, lane, 0), earlier, previous);
    xg_value count =
        count_tiles(kernel, xg_subtract(kernel, start, previous), config->pipeline.tiling.rows);
    xg_value tile = running_sum(kernel, lane, count, tiles, INT32_MAX);
    XG_IF(kernel, xg_compare_integer(kernel, XG_LT, number, entries)) {
      xg_store(kernel, table->starts, number, start);
      xg_store(kernel, table->first_tiles, number, tile);
    }
  }
}

xg_group_table *xg_tabulate_groups(xg_elemental *emitter) {
  xg_kernel *kernel = emitter->kernel;
  int64_t groups = group_count(&config_of(emitter)->extent);
  if (groups == 0) return NULL;
  xg_group_table *table = XG_NEW(emitter->algebra->arena, xg_group_table);
  table->starts = xg_shared_array(kernel, XG_S32, groups + 2);
  table->first_tiles = xg_shared_array(kernel, XG_S32, groups + 2);
  XG_IF(kernel, xg_emit_is_within(emitter, emitter->thread, XG_WARP_SIZE).values[0]) {
    fill_table(emitter, table);
  }
  xg_barrier(kernel);
  return table;
}

// How far `limit` lies before the end of the dimension. See xg_product_place.
static xg_expression slack_after(xg_elemental *emitter, xg_value limit, int64_t length) {
  xg_value slack = xg_subtract(emitter->kernel, xg_s32(emitter->kernel, length), limit);
  return xg_bind(emitter, slack, length + 1);
}

// The last that starts at or before the row of tiles, by bisection. `groups` stands for the rest.
static xg_value find_group(xg_kernel *kernel, const xg_group_table *table, xg_value tile,
                           int64_t groups) {
  xg_value group = xg_s32(kernel, 0);
  for (int64_t step = xg_ceil_power_of_two(groups + 1) / 2; step > 0; step /= 2) {
    xg_value later = xg_minimum_integer(kernel, xg_add_integer(kernel, group, step), groups);
    xg_value starts = xg_compare(kernel, XG_LE, xg_load(kernel, table->first_tiles, later), tile);
    group = xg_select(kernel, starts, later, group);
  }
  return group;
}

// The rows past the last group are zeros, so they take no steps.
static void locate_rows(xg_elemental *emitter, const xg_group_table *table, xg_work *work,
                        xg_product_place *place) {
  xg_kernel *kernel = emitter->kernel;
  const xg_tiling *tiling = &config_of(emitter)->pipeline.tiling;
  int64_t groups = tiling->extent.row_groups, length = tiling->extent.rows;
  xg_value tile = xg_materialize(emitter, work->row_tile, 0, XG_S32);
  xg_value group = find_group(kernel, table, tile, groups);
  xg_value within = xg_subtract(kernel, tile, xg_load(kernel, table->first_tiles, group));
  xg_value start = xg_load(kernel, table->starts, group);
  xg_value end = xg_load(kernel, table->starts, xg_add_integer(kernel, group, 1));
  xg_value first_row = xg_add(kernel, start, xg_multiply_integer(kernel, within, tiling->rows));
  work->is_needed = xg_compare(kernel, XG_LT, first_row, end);
  work->first_row = xg_bind(emitter, first_row, length);
  work->steps = xg_select(kernel, xg_compare_integer(kernel, XG_LT, group, groups), work->steps,
                          xg_s32(kernel, 0));
  place->batch = xg_bind(emitter, xg_minimum_integer(kernel, group, groups - 1), groups);
  place->row_slack = slack_after(emitter, end, length);
}

static void locate_depth(xg_elemental *emitter, const xg_group_table *table, xg_work *work,
                         xg_product_place *place) {
  xg_kernel *kernel = emitter->kernel;
  const xg_tiling *tiling = &config_of(emitter)->pipeline.tiling;
  xg_value group = xg_materialize(emitter, work->batch, 0, XG_S32);
  xg_value start = xg_load(kernel, table->starts, group);
  xg_value end = xg_load(kernel, table->starts, xg_add_integer(kernel, group, 1));
  xg_value size = xg_subtract(kernel, end, start);
  work->depth = size;
  work->steps = count_tiles(kernel, size, tiling->depth);
  place->first_depth = xg_bind(emitter, start, tiling->extent.depth + 1);
  place->depth_slack = slack_after(emitter, size, tiling->extent.depth);
}

void xg_locate_product(xg_elemental *emitter, xg_work *work) {
  const xg_product_extent *extent = &config_of(emitter)->extent;
  const xg_group_table *table = work->state;
  xg_product_place *place = work->state = XG_NEW(emitter->algebra->arena, xg_product_place);
  *place = (xg_product_place){.extent = extent, .batch = work->batch};
  if (table) (extent->has_ragged_depth ? locate_depth : locate_rows)(emitter, table, work, place);
}

xg_padded_index xg_limited_index(xg_algebra *algebra, xg_index index, xg_expression position,
                                 xg_expression slack, int64_t length) {
  if (!slack) return (xg_padded_index){.index = index};
  xg_expression hole = xg_quotient(algebra, xg_scale_add(algebra, position, 1, slack), length);
  return (xg_padded_index){index, 1, xg_arena_copy(algebra->arena, &hole, sizeof(xg_expression))};
}
