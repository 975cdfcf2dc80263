// Chooses a stencil's tile, and the steps of a pass. More steps save memory's time, and spend more
// on the halo.
#include "gpu/kernels/stencil/config.h"

#include <inttypes.h>
#include <math.h>

#include "core/passes/control/control.h"

enum {
  MOST_STEPS = 16,
  MOST_LANES = 4,
  LONGEST_STRIP = 4,
  MOST_CODE = 1200,  // Operations for one thread's strip. The kernel has two copies of them.
  THREADS = 512,
  REGISTERS = 64,
  LINE_BYTES = 128,
};

static void print_pass(xg_text *text, const xg_backend_config *base) {
  const xg_stencil_pass *pass = (const xg_stencil_pass *)base;
  const int64_t *tile = pass->stencil->tiling.tile;
  xg_text_printf(text, ",\"steps\":%d,\"tile\":[%" PRId64 ",%" PRId64 ",%" PRId64 "]", pass->steps,
                 tile[0], tile[1], tile[2]);
}

const xg_stencil_pass *xg_stencil_pass_of(const xg_instruction *hero) {
  return xg_config_of(hero->attributes.fusion, print_pass);
}

const xg_backend_config *xg_configure_stencil_pass(xg_arena *arena, const xg_stencil *stencil,
                                                   int steps) {
  xg_stencil_pass *pass = XG_NEW(arena, xg_stencil_pass);
  *pass = (xg_stencil_pass){{print_pass}, stencil, steps};
  return &pass->base;
}

int xg_steps_per_pass(const xg_stencil *stencil) { return stencil->tiling.steps; }

int64_t xg_stencil_blocks(const xg_stencil *stencil, const xg_stencil_tiling *tiling) {
  int64_t blocks = 1;
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++)
    blocks *= xg_tiles_along(stencil, tiling, axis);
  return blocks;
}

int64_t xg_tile_margin(const xg_stencil *stencil) {
  return xg_round_up(stencil->reach[XG_COLUMN_AXIS], XG_VECTOR_BYTES);
}

static int64_t tile_elements(const xg_stencil_tiling *tiling) {
  return xg_list_product((xg_list){XG_STENCIL_AXES, tiling->tile});
}

int64_t xg_tile_pitch(const xg_stencil *stencil, const xg_stencil_tiling *tiling) {
  return xg_round_up(tile_elements(tiling) + 2 * xg_tile_margin(stencil), XG_VECTOR_BYTES);
}

// For one element of each array in that role.
static int64_t bytes_in_role(const xg_stencil *stencil, xg_stencil_role role) {
  int64_t bytes = 0;
  for (int i = 0; i < xg_output_count(stencil->body); i++)
    if (stencil->roles[i] == role) bytes += xg_type_bytes(xg_type_of(xg_output(stencil->body, i)));
  return bytes;
}

int64_t xg_stencil_shared_bytes(const xg_stencil *stencil, const xg_stencil_tiling *tiling) {
  return xg_tile_pitch(stencil, tiling) *
         (2 * bytes_in_role(stencil, XG_ROLE_FIELD) + bytes_in_role(stencil, XG_ROLE_COEFFICIENTS));
}

typedef struct {
  const xg_target *target;
  xg_stencil *stencil;
  int64_t trips;
  // For one element on one step.
  double operations, read_bytes;
  int64_t field_bytes, coefficient_bytes;
  double best_seconds;  // Of all trips.
} tiler;

static double arithmetic_seconds(const tiler *self, double elements) {
  const xg_cost_table *costs = self->target->costs;
  return elements * self->operations / (costs->operations_per_second * costs->issue_share);
}

// Two blocks on a multiprocessor overlap one's loads with the other's steps.
static double pass_seconds(const tiler *self, const xg_stencil_tiling *tiling) {
  const xg_target *target = self->target;
  const xg_cost_table *costs = target->costs;
  int64_t shared_bytes =
      xg_tile_pitch(self->stencil, tiling) * (2 * self->field_bytes + self->coefficient_bytes);
  if (shared_bytes > target->shared_bytes_per_block) return INFINITY;
  double blocks = (double)xg_stencil_blocks(self->stencil, tiling),
         tile = (double)tile_elements(tiling);
  double each = ceil(blocks / target->multiprocessors), computed = 1, kept = 1;
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++) {
    computed *= (double)(tiling->tile[axis] -
                         (axis == XG_COLUMN_AXIS ? 0 : 2 * self->stencil->reach[axis]));
    kept *= (double)xg_kept_length(tiling, axis);
  }
  double together =
      fmin(each, xg_blocks_per_multiprocessor(target, tiling->threads, REGISTERS, shared_bytes));
  double at_once = (double)tiling->threads * tiling->strip * self->stencil->lanes;
  double elements =
      each * target->multiprocessors * (computed + ceil(computed / at_once) * at_once) / 2;
  double step =
      fmax(arithmetic_seconds(self, elements),
           elements * (self->read_bytes + (double)self->field_bytes) / costs->l1_bytes_per_second) +
      each / together * costs->block_barrier_seconds * (1 + ceil(computed / at_once));
  double bytes = tile * (double)(self->field_bytes + self->coefficient_bytes) +
                 kept * (double)self->field_bytes;
  double line_share =
      fmin(1, (double)(xg_kept_length(tiling, XG_COLUMN_AXIS) * self->field_bytes) / LINE_BYTES);
  double memory = blocks * bytes / xg_memory_rate(costs) / sqrt(line_share) +
                  each / together * 2 * costs->memory_latency_seconds;
  double steps = tiling->steps * step;
  return costs->launch_seconds +
         (together > 1 ? xg_overlapped_seconds(target, memory, steps) : memory + steps);
}

// `computed` is the part of the tile that a step computes.
static void try_tiling(tiler *self, int steps, int strip, const int64_t *computed) {
  xg_stencil *stencil = self->stencil;
  xg_stencil_tiling tiling = {.steps = steps, .strip = strip};
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++) {
    bool is_column = axis == XG_COLUMN_AXIS;
    tiling.halo[axis] = xg_round_up(steps * stencil->reach[axis], is_column ? stencil->lanes : 1);
    tiling.tile[axis] = computed[axis] + (is_column ? 0 : 2 * stencil->reach[axis]);
    if (xg_kept_length(&tiling, axis) < 1) return;
  }
  int64_t strips = xg_list_product((xg_list){XG_STENCIL_AXES, computed}) / (strip * stencil->lanes);
  tiling.threads = (int)xg_min(xg_round_up(strips, XG_WARP_SIZE), THREADS);
  tiling.seconds = pass_seconds(self, &tiling);
  // The trips that are left over take a pass of their own, and a kernel to compile.
  int64_t passes = self->trips / steps + (self->trips % steps > 0 ? 2 : 0);
  double seconds = tiling.seconds * (double)passes;
  if (seconds >= self->best_seconds || xg_stencil_blocks(stencil, &tiling) > INT32_MAX) return;
  self->best_seconds = seconds;
  stencil->tiling = tiling;
}

// Lengths grow by a quarter or so, until one spans the axis.
static int64_t next_length(const tiler *self, int axis, int64_t length, int64_t unit, int steps) {
  enum { LONGEST = 1 << 14 };
  if (length >= self->stencil->sizes[axis] + 2 * (steps * self->stencil->reach[axis] + unit - 1) ||
      length >= LONGEST || self->stencil->sizes[axis] == 1)
    return 0;
  return xg_round_up(length + 1 + length / (axis == XG_COLUMN_AXIS ? 2 : 5), unit);
}

static void try_tilings(tiler *self, int steps, int strip) {
  const xg_stencil *stencil = self->stencil;
  assert(self->field_bytes > 0);
  int64_t largest = self->target->shared_bytes_per_block / (2 * self->field_bytes);
  int64_t width = xg_min(xg_round_up(stencil->sizes[XG_COLUMN_AXIS], stencil->lanes), XG_WARP_SIZE);
  for (int64_t columns = width; columns;
       columns = next_length(self, XG_COLUMN_AXIS, columns, width, steps))
    for (int64_t rows = strip; rows && rows * columns < largest;
         rows = next_length(self, XG_ROW_AXIS, rows, strip, steps))
      for (int64_t planes = 1; planes && planes * rows * columns < largest;
           planes = next_length(self, 0, planes, 1, steps))
        try_tiling(self, steps, strip, (int64_t[]){planes, rows, columns});
}

static bool analyze_step(xg_arena *arena, const xg_target *target, xg_stencil *stencil) {
  const xg_computation *body = stencil->body;
  xg_section_outline outline = {.writable = XG_NEW_ARRAY(arena, bool, body->instructions.count)};
  XG_EACH(instruction, body) {
    if (instruction->opcode == XG_OPCODE_DOT || instruction->opcode == XG_OPCODE_REDUCE)
      return false;
    if (instruction != body->root && instruction->opcode != XG_OPCODE_PARAMETER &&
        xg_element_read(instruction) < 0)
      XG_PUSH(arena, &outline.members, instruction);
  }
  for (int i = 0; i < xg_output_count(body); i++)
    if (xg_element_read(xg_output(body, i)) != i)
      XG_PUSH(arena, &outline.roots, xg_output(body, i));
  xg_section *section = stencil->section = xg_start_section(arena, target, outline);
  xg_index index = xg_new_index(&section->algebra, stencil->dimensions.count);
  for (int i = 0; i < index.rank; i++)
    index.at[i] = xg_fast_variable(section, stencil->dimensions.items[i]);
  for (int i = 0; i < outline.roots.count; i++)
    xg_demand_at(section, outline.roots.items[i],
                 outline.roots.items[i]->shape->rank ? index : XG_SCALAR_INDEX, 1);
  xg_contract_products(body, outline.writable);  // Nothing is stored but copies.
  return xg_spread_demands(section, NULL);
}

// Away from the edges, what only moves data costs nothing. Neighbours share most of their loads.
static void count_work(tiler *self) {
  const xg_section *section = self->stencil->section;
  self->operations = (double)section->roots.count;
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    const xg_instruction *instruction = node->instruction;
    if (instruction->shape->rank == 0 || node->demands.count == 0) continue;
    if (node->is_input)
      self->read_bytes += (1 + node->demands.count) / 2.0 * xg_type_bytes(xg_type_of(instruction));
    if (node->is_input || instruction->opcode == XG_OPCODE_REDUCE_WINDOW ||
        xg_has_trait(instruction->opcode, XG_ELEMENTWISE))
      self->operations +=
          node->demands.count * (node->is_input ? 0.25 : xg_operation_weight(instruction));
  }
}

const xg_stencil *xg_find_stencil(const xg_target *target, const xg_computation *body,
                                  int64_t trips) {
  // A persistent kernel takes about this share of the launches' time, where the fields fit on chip.
  const double share_to_beat = 0.8;
  xg_arena *arena = xg_arena_of(body);
  xg_stencil *stencil = XG_NEW(arena, xg_stencil);
  stencil->body = body;
  if (!xg_measure_reach(arena, stencil) || !analyze_step(arena, target, stencil)) return NULL;
  tiler self = {target, stencil, trips, .field_bytes = bytes_in_role(stencil, XG_ROLE_FIELD),
                .coefficient_bytes = bytes_in_role(stencil, XG_ROLE_COEFFICIENTS)};
  count_work(&self);
  stencil->lanes = stencil->sizes[XG_COLUMN_AXIS] >= XG_WARP_SIZE ? MOST_LANES : 1;
  int64_t code = stencil->section->code_size * stencil->lanes;
  if (code > MOST_CODE) return NULL;
  double count = (double)xg_list_product(stencil->dimensions);
  double memory = count * (double)(2 * self.field_bytes + self.coefficient_bytes) /
                  xg_memory_rate(target->costs);
  self.best_seconds = share_to_beat * (double)trips *
                      (xg_streaming_seconds(target, 0) +
                       xg_overlapped_seconds(target, memory, arithmetic_seconds(&self, count)));
  int strip = (int)xg_min(xg_min(LONGEST_STRIP, MOST_CODE / code), stencil->sizes[XG_ROW_AXIS]);
  for (int steps = 2; steps <= xg_min(trips, MOST_STEPS); steps++)
    if (trips % steps == 0 || steps == xg_ceil_power_of_two(steps))
      try_tilings(&self, steps, strip);
  return stencil->tiling.steps > 0 ? stencil : NULL;
}
