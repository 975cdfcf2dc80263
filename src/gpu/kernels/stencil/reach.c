// How far a step looks. Shifts are followed from the next state back to the present one, and are
// taken modulo the field's size, so that the far piece of a rotation is a near neighbour.
#include "core/passes/control/control.h"
#include "gpu/kernels/stencil/config.h"

enum { FARTHEST = 8 };  // Beyond it, halos leave nothing of a tile.

// The least and the most by which an instruction's index exceeds that of the element being
// computed.
typedef struct {
  bool is_read;
  int64_t low[XG_STENCIL_AXES], high[XG_STENCIL_AXES];  // By dimension.
} shifts;

static bool find_roles(xg_arena *arena, xg_stencil *stencil) {
  int count = xg_output_count(stencil->body);
  stencil->roles = XG_NEW_ARRAY(arena, xg_stencil_role, count);
  for (int i = 0; i < count; i++) {
    const xg_instruction *next = xg_output(stencil->body, i);
    if (next->shape->rank == 0 || xg_element_read(next) == i) continue;
    if (next->opcode != XG_OPCODE_COPY || next->shape->rank > XG_STENCIL_AXES) return false;
    if (stencil->dimensions.count && !xg_list_equal(stencil->dimensions, xg_sizes_of(next)))
      return false;
    stencil->dimensions = xg_sizes_of(next);
    stencil->roles[i] = XG_ROLE_FIELD;
  }
  for (int i = 0; i < count; i++) {
    xg_list sizes = xg_sizes_of(xg_output(stencil->body, i));
    if (sizes.count > 0 && stencil->roles[i] != XG_ROLE_FIELD)
      stencil->roles[i] =
          xg_list_equal(sizes, stencil->dimensions) ? XG_ROLE_COEFFICIENTS : XG_ROLE_TABLE;
  }
  return stencil->dimensions.count > 0;
}

// By id: whether it depends on anything that has a tile.
static const bool *find_tiled(xg_arena *arena, const xg_stencil *stencil) {
  bool *is_tiled = XG_NEW_ARRAY(arena, bool, stencil->body->instructions.count);
  XG_EACH(instruction, stencil->body) {
    int element = xg_element_read(instruction);
    is_tiled[instruction->id] = element >= 0 && (stencil->roles[element] == XG_ROLE_FIELD ||
                                                 stencil->roles[element] == XG_ROLE_COEFFICIENTS);
    for (int i = 0; i < instruction->operand_count; i++)
      is_tiled[instruction->id] |= is_tiled[instruction->operands[i]->id];
  }
  return is_tiled;
}

// What is added to the user's index along a dimension, to get the operand's: from the first to the
// second of `out_range`.
static bool find_shift(const xg_instruction *user, int operand, int dimension, int64_t *out_range) {
  int64_t shift = 0, width = 0;
  switch (user->opcode) {
    case XG_OPCODE_SLICE:
      if (user->attributes.slice[dimension].stride != 1) return false;
      shift = user->attributes.slice[dimension].start;
      break;
    case XG_OPCODE_PAD:
      if (user->attributes.padding[dimension].interior != 0) return false;
      shift = -user->attributes.padding[dimension].low;
      break;
    case XG_OPCODE_CONCATENATE:
      for (int i = 0; i < operand && dimension == user->dimensions.items[0]; i++)
        shift -= user->operands[i]->shape->dimensions[dimension];
      break;
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE:
      if (!xg_constant_start(user->operands[2 + dimension], xg_start_count(user, dimension),
                             &shift))
        return false;
      shift = operand == 1 ? -shift : 0;
      break;
    case XG_OPCODE_REDUCE_WINDOW: {
      xg_window_dimension window = user->attributes.window[dimension];
      if (window.stride != 1 || window.base_dilation != 1) return false;
      shift = -window.padding_low;
      width = (window.size - 1) * window.window_dilation;
      break;
    }
    default:
      if (!xg_has_trait(user->opcode, XG_ELEMENTWISE)) return false;
  }
  out_range[0] = shift;
  out_range[1] = shift + width;
  return true;
}

// Only the difference of two shifts is sure to be small, since slices and pads offset one another.
static bool pass_on(const xg_stencil *stencil, const xg_instruction *user, int operand,
                    shifts *all) {
  const shifts *own = &all[user->id];
  shifts *known = &all[user->operands[operand]->id];
  if (user->operands[operand]->shape->rank != stencil->dimensions.count) return false;
  for (int i = 0; i < stencil->dimensions.count; i++) {
    int64_t range[2], size = stencil->dimensions.items[i];
    if (!find_shift(user, operand, i, range)) return false;
    int64_t low = own->low[i] + range[0], high = own->high[i] + range[1];
    int64_t near = known->is_read ? known->low[i] : 0;
    int64_t turns = ((low - near + size / 2) % size + size) % size - size / 2 - (low - near);
    known->low[i] = known->is_read ? xg_min(known->low[i], low + turns) : low + turns;
    known->high[i] = known->is_read ? xg_max(known->high[i], high + turns) : high + turns;
  }
  return known->is_read = true;
}

bool xg_measure_reach(xg_arena *arena, xg_stencil *stencil) {
  if (!find_roles(arena, stencil)) return false;
  xg_instruction_vector instructions = stencil->body->instructions;
  const bool *is_tiled = find_tiled(arena, stencil);
  shifts *all = XG_NEW_ARRAY(arena, shifts, instructions.count);
  for (int i = 0; i < xg_output_count(stencil->body); i++) {
    int id = xg_output(stencil->body, i)->id;
    if (stencil->roles[i] == XG_ROLE_SCALAR && is_tiled[id]) return false;
    all[id].is_read |= stencil->roles[i] == XG_ROLE_FIELD;
  }
  int rank = stencil->dimensions.count, missing = XG_STENCIL_AXES - rank;
  for (int axis = 0; axis < XG_STENCIL_AXES; axis++)
    stencil->sizes[axis] = axis < missing ? 1 : stencil->dimensions.items[axis - missing];
  int64_t farthest = 0;
  for (int id = instructions.count - 1; id >= 0; id--) {
    const xg_instruction *instruction = instructions.items[id];
    if (!all[id].is_read || !is_tiled[id]) continue;
    for (int i = 0; i < instruction->operand_count; i++)
      if (is_tiled[instruction->operands[i]->id] && !pass_on(stencil, instruction, i, all))
        return false;
    for (int i = 0; i < rank && xg_element_read(instruction) >= 0; i++) {
      int64_t *reach = &stencil->reach[missing + i];
      *reach = xg_max(*reach, xg_max(-all[id].low[i], all[id].high[i]));
      if (2 * *reach >= stencil->dimensions.items[i]) return false;
      farthest = xg_max(farthest, *reach);
    }
  }
  return farthest > 0 && farthest <= FARTHEST;
}
