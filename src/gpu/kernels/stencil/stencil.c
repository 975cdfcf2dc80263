// The stencil family's kernel. It has two copies of its code: in a block that is far from every
// edge, the ranges of its indices make all boundary conditions fold away.
#include "core/passes/control/control.h"
#include "gpu/kernels/elemental/elemental.h"
#include "gpu/kernels/stencil/config.h"

enum { LOADS_IN_FLIGHT = 4 };  // Vectors of each field, for each thread.

static bool owns_pass(const xg_instruction *instruction) {
  return xg_has_family(instruction, XG_STENCIL_LOOP);
}

static bool claim_pass(xg_section *section, xg_node *node) {
  (void)section;
  return owns_pass(node->instruction);
}

static bool configure_stencil(xg_section *section, xg_node *node, int variant) {
  (void)variant;
  const xg_instruction *hero = node->instruction;
  const xg_stencil *stencil = xg_stencil_pass_of(hero)->stencil;
  for (int i = 0; i < section->roots.count; i++) {
    const xg_instruction *root = section->roots.items[i]->instruction;
    if (root->opcode != XG_OPCODE_GET_TUPLE_ELEMENT || root->operands[0] != hero) return false;
  }
  for (int i = 0; i < hero->operand_count; i++) {
    if (stencil->roles[i] == XG_ROLE_TABLE && !xg_input_behind_reshapes(section, hero->operands[i]))
      return false;
    int64_t count = xg_element_count(hero->operands[i]->shape);
    xg_demand_offset(section, hero->operands[i], xg_fast_variable(section, count), (double)count);
  }
  section->blocks = xg_stencil_blocks(stencil, &stencil->tiling);
  section->threads = stencil->tiling.threads;
  section->shared_bytes = xg_stencil_shared_bytes(stencil, &stencil->tiling);
  section->resident_blocks =
      2 * section->shared_bytes < section->target->shared_bytes_per_block ? 2 : 1;
  section->copies = 2 * LOADS_IN_FLIGHT * stencil->lanes;
  section->extra_weight = 2 * stencil->section->code_size * stencil->lanes * stencil->tiling.strip;
  section->overlapped_seconds = stencil->tiling.seconds;
  return xg_spread_demands(section, claim_pass);
}

// A place in the block's tile, and the element of the fields there.
typedef struct {
  xg_expression local[XG_STENCIL_AXES], unwrapped[XG_STENCIL_AXES];
  xg_index index;
} cell;

typedef struct {
  xg_elemental *outer, inner;  // For the hero's operands, and for a step.
  const xg_instruction *hero;
  const xg_stencil *stencil;
  const xg_stencil_tiling *tiling;
  xg_expression block[XG_STENCIL_AXES];
  // These three are by element of the state.
  xg_pointer *tiles, *read_tiles;
  xg_variable *scalars;
  cell at;                    // What the step is computing.
  bool has_read_fixed_index;  // Whose value is right only for cells near it.
} stepper;

static cell cell_at(const stepper *self, const xg_expression *local) {
  xg_algebra *algebra = self->outer->algebra;
  cell place = {.index = xg_new_index(algebra, self->stencil->dimensions.count)};
  int missing = XG_STENCIL_AXES - place.index.rank;
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++) {
    place.local[axis] = local[axis];
    place.unwrapped[axis] =
        xg_scale_add(algebra, self->block[axis], xg_kept_length(self->tiling, axis),
                     xg_affine(algebra, local[axis], 1, -self->tiling->halo[axis]));
    if (axis >= missing)
      place.index.at[axis - missing] =
          xg_modulo(algebra, place.unwrapped[axis], self->stencil->sizes[axis]);
  }
  return place;
}

static xg_expression tile_offset(const stepper *self, xg_expression *local) {
  xg_algebra *algebra = self->outer->algebra;
  xg_expression offset = xg_linearize(algebra, (xg_index){XG_STENCIL_AXES, local},
                                      (xg_list){XG_STENCIL_AXES, self->tiling->tile});
  return xg_affine(algebra, offset, 1, xg_tile_margin(self->stencil));
}

// Each lane is taken from a whole aligned vector. LLVM then finds that neighbours load the same
// ones.
static xg_lanes load_tile(stepper *self, xg_pointer tile, xg_expression offset) {
  xg_algebra *algebra = self->outer->algebra;
  int width = self->stencil->lanes;
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(&self->inner, offset->lanes, &values);
  for (int lane = 0; lane < lanes.count; lane++) {
    xg_expression place = xg_at_lane(algebra, offset, lane);
    int run = (int)xg_common_factor(place, width), within = (int)(place->constant & (run - 1));
    xg_expression vector = xg_scale_add(algebra, xg_lane_number(algebra, run), 1,
                                        xg_affine(algebra, place, 1, -within));
    values[lane] = xg_load_lanes(&self->inner, tile, vector).values[within];
  }
  return lanes;
}

// The distance from the cell is a constant, unless the index is into a piece of one element. Such
// an index is fixed, and serves whichever of the lanes is near it.
static xg_expression place_along(stepper *self, int axis, xg_expression own, xg_expression wanted) {
  xg_algebra *algebra = self->outer->algebra;
  xg_expression local = self->at.local[axis];
  int64_t reach = self->stencil->reach[axis], places = 2 * reach + 1;
  if (wanted->lanes < own->lanes) {
    places += own->lanes - 1;
    own = xg_at_lane(algebra, own, 0);
    local = xg_at_lane(algebra, local, 0);
  }
  xg_expression distance = xg_affine(algebra, xg_scale_add(algebra, own, -1, wanted), 1, reach);
  self->has_read_fixed_index |= distance->term_count > 0;
  distance =
      xg_clamp_below(algebra, xg_modulo(algebra, distance, self->stencil->sizes[axis]), places);
  return xg_scale_add(algebra, xg_affine(algebra, distance, 1, -reach), 1, local);
}

static xg_lanes look_up_input(void *state, const xg_node *input, xg_index index) {
  stepper *self = state;
  xg_algebra *algebra = self->outer->algebra;
  int element = xg_element_read(input->instruction);
  xg_stencil_role role = self->stencil->roles[element];
  if (role == XG_ROLE_TABLE) return (xg_lanes){0};
  if (role == XG_ROLE_SCALAR)
    return xg_uniform(&self->inner, xg_read(self->inner.kernel, self->scalars[element]));
  cell neighbour = self->at;
  for (int i = 0, axis = XG_STENCIL_AXES - index.rank; i < index.rank; i++, axis++)
    neighbour.local[axis] =
        place_along(self, axis, self->at.index.at[i], xg_resolve(algebra, index.at[i]));
  return load_tile(self, self->read_tiles[element], tile_offset(self, neighbour.local));
}

// The cell of so many lanes that has that number in a box of the tile.
static cell numbered_cell(const stepper *self, xg_expression number, const int64_t *counts,
                          const int64_t *first, int rows, int lanes) {
  xg_algebra *algebra = self->outer->algebra;
  xg_index at = xg_delinearize(algebra, number, (xg_list){XG_STENCIL_AXES, counts});
  int64_t scales[] = {1, rows, lanes};
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++)
    at.at[axis] = xg_affine(algebra, at.at[axis], scales[axis], first[axis]);
  at.at[XG_COLUMN_AXIS] =
      xg_scale_add(algebra, xg_lane_number(algebra, lanes), 1, at.at[XG_COLUMN_AXIS]);
  return cell_at(self, at.at);
}

// Rows that are not whole vectors go to and from global memory one element at a time.
static int global_lanes(const stepper *self) {
  return self->stencil->sizes[XG_COLUMN_AXIS] % self->stencil->lanes == 0 ? self->stencil->lanes
                                                                          : 1;
}

static void load_tiles(stepper *self) {
  xg_elemental *outer = self->outer;
  xg_kernel *kernel = outer->kernel;
  const int64_t *tile = self->tiling->tile;
  int64_t counts[] = {tile[0], tile[1], tile[2] / global_lanes(self)},
          threads = self->tiling->threads;
  int64_t count = xg_list_product((xg_list){XG_STENCIL_AXES, counts});
  int64_t trips =
      xg_ceil_divide(count, threads * LOADS_IN_FLIGHT * self->stencil->lanes / global_lanes(self));
  int each = (int)xg_ceil_divide(count, threads * trips), operands = self->hero->operand_count;
  cell *cells = XG_NEW_ARRAY(outer->algebra->arena, cell, each);
  xg_lanes *values = XG_NEW_ARRAY(outer->algebra->arena, xg_lanes, each * operands);
  XG_FOR(kernel, trip, xg_s32(kernel, 0), xg_s32(kernel, trips), 1) {
    xg_keep_rolled(kernel);
    xg_expression first =
        xg_scale_add(outer->algebra, xg_bind(outer, trip, trips), each * threads, outer->thread);
    for (int i = 0; i < each; i++) {
      xg_expression number =
          xg_clamp_below(outer->algebra, xg_affine(outer->algebra, first, 1, i * threads), count);
      cells[i] =
          numbered_cell(self, number, counts, (int64_t[XG_STENCIL_AXES]){0}, 1, global_lanes(self));
      for (int j = 0; j < operands; j++)
        if (self->tiles[j].address)
          values[i * operands + j] = xg_value_at(outer, self->hero->operands[j], cells[i].index);
    }
    for (int i = 0; i < each * operands; i++)
      if (self->tiles[i % operands].address)
        xg_store_lanes(outer, self->tiles[i % operands],
                       tile_offset(self, cells[i / operands].local), values[i]);
  }
  xg_barrier(kernel);
}

static xg_pointer tile_of_step(const stepper *self, int element, xg_value step) {
  xg_kernel *kernel = self->outer->kernel;
  if (self->stencil->roles[element] != XG_ROLE_FIELD) return self->tiles[element];
  xg_value copy = xg_and_integer(kernel, step, 1);
  return xg_advance(kernel, self->tiles[element],
                    xg_multiply_integer(kernel, copy, xg_tile_pitch(self->stencil, self->tiling)));
}

// All loads come before the stores, which LLVM could not move them past.
static void compute_strip(stepper *self, cell first, xg_value next_step) {
  xg_algebra *algebra = self->outer->algebra;
  int strip = self->tiling->strip, operands = self->hero->operand_count;
  xg_lanes *values = XG_NEW_ARRAY(algebra->arena, xg_lanes, strip * operands);
  xg_expression *offsets = XG_NEW_ARRAY(algebra->arena, xg_expression, strip);
  for (int row = 0; row < strip; row++) {
    self->at = first;
    self->at.local[XG_ROW_AXIS] = xg_affine(algebra, first.local[XG_ROW_AXIS], 1, row);
    self->at = cell_at(self, self->at.local);
    offsets[row] = tile_offset(self, self->at.local);
    if (self->has_read_fixed_index) self->inner.cache = (xg_map){0};
    self->has_read_fixed_index = false;
    for (int i = 0; i < operands; i++)
      if (self->stencil->roles[i] == XG_ROLE_FIELD)
        values[row * operands + i] =
            xg_value_at(&self->inner, xg_output(self->stencil->body, i), self->at.index);
  }
  for (int i = 0; i < strip * operands; i++)
    if (values[i].count)
      xg_store_lanes(&self->inner, tile_of_step(self, i % operands, next_step),
                     offsets[i / operands], values[i]);
}

static void advance_scalars(stepper *self) {
  int count = self->hero->operand_count;
  xg_value *next = XG_NEW_ARRAY(self->outer->algebra->arena, xg_value, count);
  for (int i = 0; i < count; i++) {
    const xg_instruction *output = xg_output(self->stencil->body, i);
    if (self->stencil->roles[i] == XG_ROLE_SCALAR && xg_element_read(output) != i)
      next[i] = xg_value_at(&self->inner, output, XG_SCALAR_INDEX).values[0];
  }
  for (int i = 0; i < count; i++)
    if (next[i].handle) xg_write(self->outer->kernel, self->scalars[i], next[i]);
}

// Every step computes the same cells, although fewer and fewer of them are right.
static void emit_steps(stepper *self, int steps) {
  xg_kernel *kernel = self->outer->kernel;
  const int64_t *tile = self->tiling->tile, *reach = self->stencil->reach;
  int64_t counts[] = {tile[0] - 2 * reach[0], (tile[1] - 2 * reach[1]) / self->tiling->strip,
                      tile[2] / self->stencil->lanes};
  int64_t count = xg_list_product((xg_list){XG_STENCIL_AXES, counts});
  XG_FOR(kernel, step, xg_s32(kernel, 0), xg_s32(kernel, steps), 1) {
    xg_keep_rolled(kernel);
    for (int i = 0; i < self->hero->operand_count; i++)
      self->read_tiles[i] = tile_of_step(self, i, step);
    XG_FOR(kernel, number, xg_thread_index(kernel), xg_s32(kernel, count), self->tiling->threads) {
      xg_keep_rolled(kernel);
      cell first = numbered_cell(self, xg_bind(&self->inner, number, count), counts,
                                 (int64_t[]){reach[0], reach[1], 0}, self->tiling->strip,
                                 self->stencil->lanes);
      compute_strip(self, first, xg_add_integer(kernel, step, 1));
    }
    advance_scalars(self);
    xg_barrier(kernel);
  }
}

static void store_tiles(stepper *self, int steps) {
  xg_elemental *outer = self->outer;
  xg_kernel *kernel = outer->kernel;
  int64_t counts[XG_STENCIL_AXES];
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++)
    counts[axis] = xg_kept_length(self->tiling, axis);
  counts[XG_COLUMN_AXIS] /= global_lanes(self);
  int64_t count = xg_list_product((xg_list){XG_STENCIL_AXES, counts});
  XG_FOR(kernel, number, xg_thread_index(kernel), xg_s32(kernel, count), self->tiling->threads) {
    xg_keep_rolled(kernel);
    cell at = numbered_cell(self, xg_bind(outer, number, count), counts, self->tiling->halo, 1,
                            global_lanes(self));
    xg_value exists = xg_integer(kernel, XG_PRED, true);
    for (int axis = 0; axis < XG_STENCIL_AXES; axis++)
      exists = xg_and(
          kernel, exists,
          xg_emit_is_within(outer, at.unwrapped[axis], self->stencil->sizes[axis]).values[0]);
    xg_expression offset = xg_linearize(outer->algebra, (xg_index){XG_STENCIL_AXES, at.unwrapped},
                                        (xg_list){XG_STENCIL_AXES, self->stencil->sizes});
    XG_IF(kernel, exists) {
      for (int i = 0; i < self->hero->operand_count; i++) {
        const xg_pointer *result = xg_result_buffer(outer, self->hero, i);
        if (!result || self->stencil->roles[i] != XG_ROLE_FIELD) continue;
        xg_pointer tile = tile_of_step(self, i, xg_s32(kernel, steps));
        xg_store_lanes(outer, *result, offset,
                       xg_load_lanes(outer, tile, tile_offset(self, at.local)));
      }
    }
  }
}

static void emit_pass(stepper *self) {
  int steps = xg_stencil_pass_of(self->hero)->steps;
  self->inner.look_up_state = self;
  load_tiles(self);
  emit_steps(self, steps);
  store_tiles(self, steps);
}

// The blocks along an axis whose tiles, and all that they reach, lie within the array.
static void find_interior(const stepper *self, int axis, int64_t *out_first, int64_t *out_count) {
  int64_t kept = xg_kept_length(self->tiling, axis),
          rim = self->tiling->halo[axis] + self->stencil->reach[axis];
  *out_first = xg_ceil_divide(rim, kept);
  *out_count = xg_max(0, self->stencil->sizes[axis] - rim) / kept - *out_first;
}

static void emit_either_pass(stepper *self) {
  xg_elemental *outer = self->outer;
  xg_kernel *kernel = outer->kernel;
  stepper interior = *self;
  xg_value is_interior = xg_integer(kernel, XG_PRED, true);
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++) {
    int64_t first, count;
    find_interior(self, axis, &first, &count);
    if (count <= 0) {
      emit_pass(self);
      return;
    }
    xg_expression past = xg_affine(outer->algebra, self->block[axis], 1, -first);
    is_interior = xg_and(kernel, is_interior, xg_emit_is_within(outer, past, count).values[0]);
    interior.block[axis] = xg_affine(
        outer->algebra, xg_bind(outer, xg_materialize(outer, past, 0, XG_S32), count), 1, first);
  }
  XG_IF(kernel, is_interior) {
    emit_pass(&interior);
    xg_else(kernel);
    emit_pass(self);
  }
}

static void place_state(stepper *self) {
  xg_elemental *outer = self->outer;
  xg_kernel *kernel = outer->kernel;
  for (int i = 0; i < self->hero->operand_count; i++) {
    const xg_instruction *operand = self->hero->operands[i];
    xg_stencil_role role = self->stencil->roles[i];
    if (role == XG_ROLE_SCALAR)
      self->scalars[i] = xg_declare(kernel, xg_value_at(outer, operand, XG_SCALAR_INDEX).values[0]);
    else if (role != XG_ROLE_TABLE)
      self->tiles[i] = xg_shared_array(
          kernel, xg_type_of(operand),
          (role == XG_ROLE_FIELD ? 2 : 1) * xg_tile_pitch(self->stencil, self->tiling));
  }
  xg_node_vector inputs = self->stencil->section->inputs;
  for (int i = 0; i < inputs.count; i++) {
    int element = xg_element_read(inputs.items[i]->instruction);
    if (self->stencil->roles[element] == XG_ROLE_TABLE)
      self->inner.buffers[i] = xg_buffer_of(
          outer,
          xg_input_behind_reshapes(outer->section, self->hero->operands[element])->instruction);
  }
}

static void emit_stencil(xg_elemental *outer, const xg_section *section) {
  xg_kernel *kernel = outer->kernel;
  xg_arena *arena = outer->algebra->arena;
  const xg_instruction *hero = section->heroes.items[0]->instruction;
  const xg_stencil *stencil = xg_stencil_pass_of(hero)->stencil;
  stepper self = {outer,
                  *outer,
                  hero,
                  stencil,
                  &stencil->tiling,
                  .tiles = XG_NEW_ARRAY(arena, xg_pointer, hero->operand_count),
                  .read_tiles = XG_NEW_ARRAY(arena, xg_pointer, hero->operand_count),
                  .scalars = XG_NEW_ARRAY(arena, xg_variable, hero->operand_count)};
  self.inner.section = stencil->section;
  self.inner.cache = (xg_map){0};
  self.inner.buffers = XG_NEW_ARRAY(arena, xg_pointer, stencil->section->inputs.count);
  self.inner.provided = XG_NEW_ARRAY(arena, xg_lanes *, stencil->section->node_count);
  self.inner.look_up_input = look_up_input;
  int64_t tiles[XG_STENCIL_AXES];
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++)
    tiles[axis] = xg_tiles_along(stencil, self.tiling, axis);
  xg_expression block = xg_bind(outer, outer->block, section->blocks);
  xg_index place = xg_delinearize(outer->algebra, block, (xg_list){XG_STENCIL_AXES, tiles});
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++) self.block[axis] = place.at[axis];
  place_state(&self);
  emit_either_pass(&self);
  XG_IF(kernel, xg_emit_is_zero(outer, xg_scale_add(outer->algebra, block, 1, outer->thread))) {
    for (int i = 0; i < hero->operand_count; i++) {
      const xg_pointer *result = xg_result_buffer(outer, hero, i);
      if (result && stencil->roles[i] == XG_ROLE_SCALAR)
        xg_store(kernel, *result, xg_s32(kernel, 0), xg_read(kernel, self.scalars[i]));
    }
  }
}

const xg_family xg_stencil_family = {.name = "stencil",
                                     .owns = owns_pass,
                                     .configure = configure_stencil,
                                     .emit = emit_stencil,
                                     .stands_alone = true};
