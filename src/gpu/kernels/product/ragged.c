// A ragged dot as one launch of tiled products. Its groups are runs of the left operand's first
// dimension, whose sizes are known only on the device.
//
// If that dimension is the rows, each group starts a new row of tiles and has its own right
// operand. The grid has room for the worst case, and a tile finds its group by adding up the sizes
// before it. If it is the depth, each group is one product of a batch, over its own run of the
// depth.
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

// Where a group begins and how long it is, as s32.
typedef struct {
  xg_value begin, size;
} run;

static run run_of_group(xg_elemental *emitter, xg_value group, xg_value begin) {
  xg_kernel *kernel = emitter->kernel;
  const xg_product_config *config = emitter->section->config;
  const xg_instruction *hero = config->pipeline.consumers.heroes[0], *sizes = hero->operands[2];
  int64_t length = hero->operands[0]->shape->dimensions[0];
  xg_expression number = xg_bind(emitter, group, sizes->shape->dimensions[0]);
  xg_value size = xg_materialize(
      emitter, xg_emit_start(emitter, sizes, (xg_index){1, &number}, length + 1), 0, XG_S32);
  return (run){begin, xg_minimum(kernel, size, xg_subtract(kernel, xg_s32(kernel, length), begin))};
}

static xg_value count_tiles(xg_kernel *kernel, xg_value size, int tile) {
  return xg_divide_integer(kernel, xg_add_integer(kernel, size, tile - 1), tile);
}

// How far `limit` lies before the end of the dimension. See xg_product_place.
static xg_expression slack_after(xg_elemental *emitter, xg_value limit, int64_t length) {
  return xg_bind(emitter, xg_subtract(emitter->kernel, xg_s32(emitter->kernel, length), limit),
                 length + 1);
}

// A row of tiles, as far as the groups that have been seen tell.
typedef struct {
  xg_variable group, first_row, end;
} row_search;

// The last group that starts at or before the tile is the one that holds it.
static void consider_group(xg_kernel *kernel, const row_search *search, xg_value group, run rows,
                           xg_value tiles_in, int tile_rows) {
  xg_value is_reached = xg_compare_integer(kernel, XG_GE, tiles_in, 0);
  xg_value first_row = xg_add(kernel, rows.begin, xg_multiply_integer(kernel, tiles_in, tile_rows));
  xg_value values[] = {group, first_row, xg_add(kernel, rows.begin, rows.size)};
  xg_variable variables[] = {search->group, search->first_row, search->end};
  for (int i = 0; i < XG_LENGTH(values); i++)
    xg_write(kernel, variables[i],
             xg_select(kernel, is_reached, values[i], xg_read(kernel, variables[i])));
}

// The rows past the last group are zeros: one more group, with no steps.
static void locate_rows(xg_elemental *emitter, xg_work *work, xg_product_place *place) {
  xg_kernel *kernel = emitter->kernel;
  const xg_tiling *tiling = &((const xg_product_config *)emitter->section->config)->pipeline.tiling;
  int64_t groups = tiling->extent.row_groups, length = tiling->extent.rows;
  xg_value zero = xg_s32(kernel, 0);
  row_search search = {.group = xg_declare(kernel, zero)};
  search.first_row = xg_declare(kernel, zero);
  search.end = xg_declare(kernel, zero);
  xg_variable begin = xg_declare(kernel, zero);
  xg_variable tiles_in = xg_declare(kernel, xg_materialize(emitter, work->row_tile, 0, XG_S32));
  XG_FOR(kernel, group, zero, xg_s32(kernel, groups), 1) {
    run rows = run_of_group(emitter, group, xg_read(kernel, begin));
    xg_value tiles = xg_read(kernel, tiles_in);
    consider_group(kernel, &search, group, rows, tiles, tiling->rows);
    xg_write(kernel, begin, xg_add(kernel, rows.begin, rows.size));
    xg_write(kernel, tiles_in,
             xg_subtract(kernel, tiles, count_tiles(kernel, rows.size, tiling->rows)));
  }
  run rest = {.begin = xg_read(kernel, begin)};
  rest.size = xg_subtract(kernel, xg_s32(kernel, length), rest.begin);
  xg_value tiles = xg_read(kernel, tiles_in);
  consider_group(kernel, &search, zero, rest, tiles, tiling->rows);
  xg_value first_row = xg_read(kernel, search.first_row), end = xg_read(kernel, search.end);
  work->is_needed = xg_compare(kernel, XG_LT, first_row, end);
  work->first_row = xg_bind(emitter, first_row, length);
  work->steps = xg_select(kernel, xg_compare_integer(kernel, XG_LT, tiles, 0), work->steps, zero);
  place->batch = xg_bind(emitter, xg_read(kernel, search.group), groups);
  place->row_slack = slack_after(emitter, end, length);
}

static void locate_depth(xg_elemental *emitter, xg_work *work, xg_product_place *place) {
  xg_kernel *kernel = emitter->kernel;
  const xg_tiling *tiling = &((const xg_product_config *)emitter->section->config)->pipeline.tiling;
  xg_value own = xg_materialize(emitter, work->batch, 0, XG_S32), zero = xg_s32(kernel, 0);
  xg_variable begin = xg_declare(kernel, zero);
  XG_FOR(kernel, group, zero, own, 1) {
    run earlier = run_of_group(emitter, group, xg_read(kernel, begin));
    xg_write(kernel, begin, xg_add(kernel, earlier.begin, earlier.size));
  }
  run depths = run_of_group(emitter, own, xg_read(kernel, begin));
  work->steps = count_tiles(kernel, depths.size, tiling->depth);
  place->first_depth = xg_bind(emitter, depths.begin, tiling->extent.depth + 1);
  place->depth_slack = slack_after(emitter, depths.size, tiling->extent.depth);
}

void xg_locate_product(xg_elemental *emitter, xg_work *work) {
  const xg_product_config *config = emitter->section->config;
  xg_product_place *place = work->state = XG_NEW(emitter->algebra->arena, xg_product_place);
  *place = (xg_product_place){.extent = &config->extent, .batch = work->batch};
  if (config->extent.row_groups) locate_rows(emitter, work, place);
  if (config->extent.has_ragged_depth) locate_depth(emitter, work, place);
}

xg_padded_index xg_limited_index(xg_algebra *algebra, xg_index index, xg_expression position,
                                 xg_expression slack, int64_t length) {
  if (!slack) return (xg_padded_index){.index = index};
  xg_expression hole = xg_quotient(algebra, xg_scale_add(algebra, position, 1, slack), length);
  return (xg_padded_index){index, 1, xg_arena_copy(algebra->arena, &hole, sizeof(xg_expression))};
}
