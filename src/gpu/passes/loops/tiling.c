// A tile's loop is the original with every array cut down to the tile. State that is too large for
// shared memory even so, such as the inputs and outputs of a scan, stays whole, and is sliced and
// updated at the tile's place. That place is passed in as further state, one start for each axis.
#include "gpu/passes/loops/tiling.h"

#include "core/passes/toolkit.h"
#include "gpu/passes/loops/axes.h"

enum { LARGEST_TILE = 1024, SMALLEST_TILE = 64 };  // In elements of the largest computed array.

typedef struct {
  xg_arena *arena;
  xg_tiled_loop *tiled;
  const int *cut_axes;  // By axis of the loop: its number among those that are cut, plus one.
  const xg_shape *state;
  int element_count;

  // For the part being built.
  xg_computation *part;
  int **axes;
  xg_instruction **starts, **tiles, **wholes;  // The last two are by id.
} tiler;

bool xg_is_computed_in_full(const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  return opcode != XG_OPCODE_PARAMETER && opcode != XG_OPCODE_TUPLE &&
         opcode != XG_OPCODE_GET_TUPLE_ELEMENT && opcode != XG_OPCODE_CONSTANT &&
         opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE && !xg_is_view(instruction);
}

static const xg_instruction *largest_computed(const xg_computation *body) {
  const xg_instruction *largest = NULL;
  XG_EACH(instruction, body) {
    if (xg_is_computed_in_full(instruction) && xg_is_array(instruction->shape) &&
        (!largest || xg_element_count(instruction->shape) > xg_element_count(largest->shape)))
      largest = instruction;
  }
  return largest;
}

static bool is_update(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE;
}

// How many positions along the axes a tile takes: one for each thread, unless they are wide or few.
static int64_t choose_positions(const xg_target *target, const xg_shape *shape, const int *axes) {
  int64_t width = 1;
  for (int i = 0; i < shape->rank; i++)
    if (axes[i] == XG_NO_AXIS) width *= shape->dimensions[i];
  int64_t positions = xg_clamp(LARGEST_TILE / width, 1, XG_BLOCK_THREADS);
  while (positions / 2 * width >= SMALLEST_TILE &&
         xg_element_count(shape) / (positions * width) < target->multiprocessors)
    positions /= 2;
  return positions;
}

// Inner axes are cut last. A last tile that would stick out overlaps its neighbour instead, which
// is harmless unless the two update the same array on their way.
static const int *choose_cuts(xg_arena *arena, const xg_instruction *loop, const xg_target *target,
                              xg_loop_axes axes, xg_tiled_loop *tiled) {
  int *cut_axes = XG_NEW_ARRAY(arena, int, axes.limit);
  const xg_instruction *lead = largest_computed(loop->called[1]);
  if (!lead || xg_element_count(lead->shape) <= XG_BLOCK_THREADS) return cut_axes;
  bool must_divide = xg_contains(loop->called[1], is_update);
  int64_t positions = choose_positions(target, lead->shape, axes.body[lead->id]);
  for (int i = lead->shape->rank - 1; i >= 0; i--) {
    int axis = axes.body[lead->id][i];
    if (axis == XG_NO_AXIS) continue;
    int64_t size = lead->shape->dimensions[i], tile = xg_min(size, positions);
    while (must_divide && size % tile != 0) tile--;
    positions /= tile;
    if (tile == size) continue;
    XG_PUSH(arena, &tiled->cuts, (xg_loop_cut){size, tile});
    cut_axes[axis] = tiled->cuts.count;
  }
  return cut_axes;
}

static int cut_of(const tiler *self, int axis) {
  return axis == XG_NO_AXIS ? XG_NO_CUT : self->cut_axes[axis] - 1;
}

static int *cuts_of(const tiler *self, const int *axes, int rank) {
  int *cuts = XG_NEW_ARRAY(self->arena, int, rank);
  for (int i = 0; i < rank; i++) cuts[i] = cut_of(self, axes[i]);
  return cuts;
}

static const xg_shape *tile_shape(const tiler *self, const xg_shape *shape, const int *cuts) {
  if (!xg_is_tuple(shape)) return xg_tile_shape(self->arena, self->tiled, shape, cuts);
  const xg_shape **elements = XG_NEW_ARRAY(self->arena, const xg_shape *, shape->tuple_count);
  for (int i = 0; i < shape->tuple_count; i++)
    elements[i] = xg_tile_shape(self->arena, self->tiled, shape->tuple[i], cuts);
  return xg_tuple_shape(self->arena, shape->tuple_count, elements);
}

static void describe_state(tiler *self, const xg_shape *original, int **axes) {
  int count = self->element_count = original->tuple_count;
  xg_shape_vector shapes = {0};
  self->tiled->state_cuts = XG_NEW_ARRAY(self->arena, const int *, count);
  for (int i = 0; i < count; i++) {
    self->tiled->state_cuts[i] = cuts_of(self, axes[i], original->tuple[i]->rank);
    const xg_shape *tile = tile_shape(self, original->tuple[i], self->tiled->state_cuts[i]);
    XG_PUSH(self->arena, &shapes,
            xg_shape_bytes(tile) <= XG_LARGEST_SHARED_STATE ? tile : original->tuple[i]);
  }
  for (int i = 0; i < self->tiled->cuts.count; i++)
    XG_PUSH(self->arena, &shapes, xg_scalar_shape(XG_S64));
  self->state = xg_tuple_shape(self->arena, shapes.count, shapes.items);
}

static xg_instruction *widen_start(xg_computation *part, xg_instruction *start) {
  if (xg_type_of(start) == XG_U64)
    start =
        xg_build_binary(part, XG_OPCODE_MINIMUM, start, xg_build_integer(part, XG_U64, INT64_MAX));
  return xg_build_convert(part, start, XG_S64);
}

// The tile's place in a whole array. Other dimensions start at `others`, or without those at zero.
static xg_instruction **place_in_whole(tiler *self, const int *cuts, int rank,
                                       xg_instruction *const *others) {
  xg_instruction **starts = XG_NEW_ARRAY(self->arena, xg_instruction *, rank);
  for (int i = 0; i < rank; i++)
    starts[i] = cuts[i] != XG_NO_CUT ? self->starts[cuts[i]]
                : others             ? widen_start(self->part, others[i])
                                     : xg_build_integer(self->part, XG_S64, 0);
  return starts;
}

static xg_instruction *slice_of_whole(tiler *self, xg_instruction *whole, const xg_shape *tile,
                                      const int *cuts, xg_instruction *const *others) {
  return xg_build_dynamic_slice(self->part, whole, place_in_whole(self, cuts, tile->rank, others),
                                xg_dimensions(tile));
}

static xg_instruction *tile_of_iota(tiler *self, const xg_instruction *iota, const xg_shape *shape,
                                    int cut) {
  xg_list sizes = xg_dimensions(shape);
  xg_instruction *within = xg_build_iota(self->part, XG_S64, sizes, iota->dimensions.items[0]);
  xg_instruction *start = xg_build_fill(self->part, self->starts[cut], sizes);
  return xg_build_convert(self->part, xg_build_binary(self->part, XG_OPCODE_ADD, within, start),
                          shape->type);
}

// Attributes that name the size of a cut dimension now name the tile's.
static void resize_attributes(const tiler *self, const xg_instruction *original,
                              xg_instruction *clone) {
  if (clone->opcode != XG_OPCODE_SLICE && clone->opcode != XG_OPCODE_GATHER) return;
  const xg_shape *before = original->operands[0]->shape, *after = clone->operands[0]->shape;
  if (clone->opcode == XG_OPCODE_SLICE) {
    xg_slice_dimension *slice = XG_COPY_ARRAY(self->arena, clone->attributes.slice, after->rank);
    for (int i = 0; i < after->rank; i++)
      if (after->dimensions[i] != before->dimensions[i]) slice[i].limit = after->dimensions[i];
    clone->attributes.slice = slice;
    return;
  }
  xg_indexed_attributes *indexed = XG_COPY_ARRAY(self->arena, clone->attributes.indexed, 1);
  int64_t *sizes = XG_COPY_ARRAY(self->arena, indexed->slice_sizes.items, after->rank);
  for (int i = 0; i < after->rank; i++) sizes[i] = xg_min(sizes[i], after->dimensions[i]);
  indexed->slice_sizes.items = sizes;
  clone->attributes.indexed = indexed;
}

static xg_instruction *tile_of(tiler *self, const xg_instruction *original) {
  xg_instruction **operands = XG_NEW_ARRAY(self->arena, xg_instruction *, original->operand_count);
  for (int i = 0; i < original->operand_count; i++)
    operands[i] = self->tiles[original->operands[i]->id];
  int rank = xg_index_space(original).count;
  const int *cuts = cuts_of(self, self->axes[original->id], rank);
  bool is_cut = false;
  for (int i = 0; i < rank; i++) is_cut |= cuts[i] != XG_NO_CUT;
  if (!is_cut && original->opcode != XG_OPCODE_GET_TUPLE_ELEMENT)
    return xg_append_clone(self->part, original, operands);

  const xg_shape *shape = tile_shape(self, original->shape, cuts);
  xg_instruction *base = original->operand_count ? self->wholes[original->operands[0]->id] : NULL;
  xg_instruction **whole = &self->wholes[original->id];
  if (original->opcode == XG_OPCODE_GET_TUPLE_ELEMENT) {
    xg_instruction *element =
        xg_build_get_tuple_element(self->part, operands[0], (int)original->attributes.number);
    if (xg_shape_equal(element->shape, shape)) return element;
    *whole = element;
  } else if (base && original->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE) {
    *whole = xg_build_dynamic_update_slice(self->part, base, operands[1],
                                           place_in_whole(self, cuts, rank, operands + 2));
  } else if (base && original->opcode == XG_OPCODE_DYNAMIC_SLICE) {
    return slice_of_whole(self, base, shape, cuts, operands + 1);
  } else if (original->opcode == XG_OPCODE_IOTA &&
             cuts[original->dimensions.items[0]] != XG_NO_CUT) {
    return tile_of_iota(self, original, shape, cuts[original->dimensions.items[0]]);
  }
  if (*whole) return slice_of_whole(self, *whole, shape, cuts, NULL);
  xg_instruction *clone = xg_append_clone(self->part, original, operands);
  clone->shape = shape;
  resize_attributes(self, original, clone);
  return clone;
}

// Builds all but the root.
static void begin_part(tiler *self, const xg_computation *original, int **axes) {
  self->part = xg_computation_create(original->module, original->name);
  self->axes = axes;
  self->tiles = XG_NEW_ARRAY(self->arena, xg_instruction *, original->instructions.count);
  self->wholes = XG_NEW_ARRAY(self->arena, xg_instruction *, original->instructions.count);
  self->starts = XG_NEW_ARRAY(self->arena, xg_instruction *, self->tiled->cuts.count);
  xg_instruction *state = xg_build_parameter(self->part, self->state);
  for (int i = 0; i < self->tiled->cuts.count; i++)
    self->starts[i] = xg_build_get_tuple_element(self->part, state, self->element_count + i);
  XG_EACH(instruction, original) {
    if (instruction->opcode == XG_OPCODE_PARAMETER) {
      self->tiles[instruction->id] = state;
    } else if (instruction->opcode != XG_OPCODE_TUPLE) {
      self->tiles[instruction->id] = tile_of(self, instruction);
    }
  }
}

static xg_computation *finish_part(tiler *self, xg_instruction *root) {
  self->part->root = root;
  xg_remove_dead_instructions(self->part);
  return self->part;
}

// NULL if state that must stay whole changes other than by updates.
static xg_computation *tile_body(tiler *self, const xg_computation *body, int **axes) {
  begin_part(self, body, axes);
  xg_instruction **next = XG_NEW_ARRAY(self->arena, xg_instruction *, self->state->tuple_count);
  for (int i = 0; i < self->element_count; i++) {
    int id = xg_output(body, i)->id;
    next[i] = xg_shape_equal(self->tiles[id]->shape, self->state->tuple[i]) ? self->tiles[id]
                                                                            : self->wholes[id];
    if (!next[i]) return NULL;
  }
  for (int i = 0; i < self->tiled->cuts.count; i++) next[self->element_count + i] = self->starts[i];
  return finish_part(self, xg_build_tuple(self->part, self->state->tuple_count, next));
}

bool xg_cut_loop_into_tiles(const xg_instruction *loop, const xg_target *target,
                            xg_tiled_loop *out_tiled) {
  const xg_computation *condition = loop->called[0], *body = loop->called[1];
  xg_arena *arena = xg_arena_of(body);
  *out_tiled = (xg_tiled_loop){.trip_count = loop->attributes.number, .whole_state = loop->shape};
  xg_loop_axes axes = xg_find_loop_axes(arena, loop);
  tiler self = {arena, out_tiled, .cut_axes = choose_cuts(arena, loop, target, axes, out_tiled)};
  if (out_tiled->cuts.count == 0) return false;
  describe_state(&self, loop->shape, axes.state);
  if (axes.condition) {
    begin_part(&self, condition, axes.condition);
    out_tiled->condition = finish_part(&self, self.tiles[condition->root->id]);
  }
  out_tiled->body = tile_body(&self, body, axes.body);
  return out_tiled->body != NULL;
}
