// Tries a few grids for a loop, all of them cuts of the largest array that it changes.
#include <inttypes.h>
#include <string.h>

#include "gpu/kernels/persistent/schedule.h"
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/target/techniques.h"

enum {
  LEAST_THREADS = 64,
  MOST_THREADS = 512,  // Each may then have 128 registers.
  CLUSTER_BLOCKS = 8,
  SMALL_TILE = 1024,    // Elements: a vector for each of 256 threads, which registers can keep.
  ONE_BLOCK = 1 << 15,  // Elements. Two copies of more do not fit shared memory.
  MOST_WEIGHT = 12000,  // Operations in the code: twice the budget of a section.
};

typedef struct {
  const xg_target *target;
  const xg_loop_body *body;
  XG_VECTOR(xg_loop_grid) tried;
  xg_arena arena, trial;
  xg_loop_grid best;
  double best_seconds;
  bool is_settled;
} search;

static void print_config(xg_text *text, const xg_backend_config *base) {
  const xg_loop_schedule *schedule = (const xg_loop_schedule *)base;
  xg_text_printf(text, ",\"grid\":[%" PRId64 ",%" PRId64 "],\"phases\":%d,\"%s_barriers\":%d",
                 schedule->grid.blocks[0], schedule->grid.blocks[1], schedule->phases.count,
                 schedule->uses_clusters ? "cluster" : "grid", schedule->barriers);
}

const xg_loop_schedule *xg_schedule_of(const xg_instruction *hero) {
  return xg_config_of(hero->attributes.fusion, print_config);
}

// A thread should fold or multiply about four vectors.
static int choose_threads(const xg_loop_body *body, int64_t blocks) {
  enum { POSITIONS_PER_ELEMENT = 8, PRODUCTS_PER_POSITION = 16 };
  int64_t work = body->largest_count;
  XG_EACH(instruction, body->loop.body) {
    if (xg_is_long_reduce(instruction))
      work =
          xg_max(work, xg_element_count(instruction->operands[0]->shape) / POSITIONS_PER_ELEMENT);
    if (instruction->opcode == XG_OPCODE_DOT)
      work = xg_max(work, xg_element_count(instruction->shape) *
                              instruction->operands[0]->shape->dimensions[1] /
                              (POSITIONS_PER_ELEMENT * PRODUCTS_PER_POSITION));
  }
  int64_t tile = xg_ceil_divide(work, blocks);
  if (tile <= XG_WARP_SIZE) return XG_WARP_SIZE;
  if (tile <= SMALL_TILE)
    return (int)xg_clamp(xg_ceil_power_of_two(tile), LEAST_THREADS, XG_BLOCK_THREADS);
  return MOST_THREADS;
}

static xg_loop_schedule *schedule_on(xg_arena *arena, const search *self, xg_loop_grid grid) {
  const xg_target *target = self->target;
  xg_loop_schedule *schedule = XG_NEW(arena, xg_loop_schedule);
  *schedule = (xg_loop_schedule){{print_config}, arena, target, self->body, grid, .threads = 0};
  int64_t blocks = xg_grid_blocks(schedule);
  schedule->threads = choose_threads(self->body, blocks);
  if (blocks > INT32_MAX || !xg_build_phases(schedule) || !xg_schedule_phases(schedule) ||
      schedule->weight > MOST_WEIGHT)
    return NULL;
  // With one block on each multiprocessor, all are resident whatever registers ptxas takes.
  if (xg_is_cooperative_loop(schedule) &&
      (!xg_allows(target, XG_TECHNIQUE_COOPERATIVE_LOOPS) || blocks > target->multiprocessors))
    return NULL;
  schedule->trip_seconds = xg_persistent_trip_seconds(schedule);
  return schedule;
}

// The fewest blocks, of at most so many, that have tiles no longer than those would.
static int64_t blocks_for(int64_t size, int64_t most) {
  return xg_ceil_divide(size, xg_tile_length(size, xg_clamp(most, 1, size)));
}

static void try_grid(search *self, int64_t rows, int64_t most_rows, int64_t columns,
                     int64_t most_columns) {
  xg_loop_grid grid = {{blocks_for(rows, most_rows), blocks_for(columns, most_columns)},
                       {rows, columns}};
  for (int axis = 0; axis < XG_GRID_AXES; axis++)
    if (grid.blocks[axis] == 1) grid.sizes[axis] = 1;
  for (int i = 0; i < self->tried.count; i++)
    if (memcmp(&self->tried.items[i], &grid, sizeof grid) == 0) return;
  if (self->is_settled) return;
  XG_PUSH(&self->arena, &self->tried, grid);
  xg_arena_reset(&self->trial);
  const xg_loop_schedule *schedule = schedule_on(&self->trial, self, grid);
  if (!schedule || schedule->trip_seconds >= self->best_seconds) return;
  self->best = grid;
  self->best_seconds = schedule->trip_seconds;
  // No other grid gains on one that fills the device, and whose blocks need nothing of each other.
  self->is_settled = schedule->barriers == 0 && !schedule->streams_weights &&
                     2 * xg_grid_blocks(schedule) > self->target->multiprocessors;
}

// Rows go to products in eights. Fewer rows in a block mean fewer to fetch, but more weights.
static void try_product_grids(search *self, int64_t rows, int64_t columns) {
  int64_t multiprocessors = self->target->multiprocessors;
  int64_t groups = xg_ceil_divide(rows, XG_FRAGMENT_COLUMNS);
  try_grid(self, rows, xg_min(groups, multiprocessors), 1, 1);
  if (groups > 4 * multiprocessors) try_grid(self, rows, xg_ceil_divide(groups, 4), 1, 1);
  if (columns < XG_FRAGMENT_ROWS) return;
  try_grid(self, rows, xg_min(groups, multiprocessors / CLUSTER_BLOCKS), columns, CLUSTER_BLOCKS);
  for (int64_t most = xg_min(groups, multiprocessors / 4); most >= 1; most /= 2) {
    int64_t room = multiprocessors / blocks_for(rows, most);
    try_grid(self, rows, most, columns, xg_min(room, xg_ceil_divide(columns, 4)));
  }
}

static void try_grids_along(search *self, int64_t rows, int64_t columns) {
  int64_t multiprocessors = self->target->multiprocessors, count = self->body->largest_count;
  if (self->body->has_products) {
    try_product_grids(self, rows, columns);
    return;
  }
  int64_t small_tiles = xg_ceil_divide(count, SMALL_TILE);
  if (small_tiles > multiprocessors) try_grid(self, rows, small_tiles, columns, small_tiles / rows);
  try_grid(self, rows, xg_min(multiprocessors, xg_ceil_divide(count, XG_WARP_SIZE)), 1, 1);
  try_grid(self, rows, multiprocessors, columns, multiprocessors / rows);
  try_grid(self, rows, CLUSTER_BLOCKS, 1, 1);
}

static void try_grids(search *self) {
  const xg_shape *lead = self->body->lead;
  xg_list sizes = xg_dimensions(lead);
  int first = 0, last = sizes.count - 1;
  while (first < last && sizes.items[first] == 1) first++;
  while (last > first && sizes.items[last] == 1) last--;
  int longest = first;
  for (int i = first; i <= last; i++)
    if (sizes.items[i] > sizes.items[longest]) longest = i;
  if (first == last) try_grids_along(self, sizes.items[first], 1);
  if (first < last) try_grids_along(self, sizes.items[first], sizes.items[last]);
  if (longest != first)  // The batch may come last.
    try_grid(self, sizes.items[longest], self->target->multiprocessors, 1, 1);
  if (self->body->largest_count <= ONE_BLOCK) try_grid(self, 1, 1, 1, 1);
}

const xg_backend_config *xg_configure_persistent_loop(const xg_target *target,
                                                      xg_persistent_loop loop) {
  xg_arena *arena = xg_arena_of(loop.body);
  search self = {.target = target, .body = xg_choose_stored_values(arena, loop)};
  if (!self.body) return NULL;
  double launched_seconds = self.best_seconds = xg_launched_trip_seconds(target, self.body);
  try_grids(&self);
  xg_arena_release(&self.trial);
  xg_arena_release(&self.arena);
  return self.best_seconds < launched_seconds ? &schedule_on(arena, &self, self.best)->base : NULL;
}
