// Recursion here is as deep as one section, whose size fusion bounds.
#include "gpu/kernels/elemental/elemental.h"

#include "gpu/kernels/elemental/access.h"
#include "gpu/kernels/elemental/folds.h"
#include "gpu/kernels/elemental/regions.h"
#include "gpu/kernels/elemental/value_cache.h"

static xg_lanes emit_iota(xg_elemental *emitter, const xg_instruction *iota, xg_index index) {
  int64_t dimension = iota->dimensions.items[0];
  xg_type counter = iota->shape->dimensions[dimension] > INT32_MAX ? XG_S64 : XG_S32;
  xg_value *values = NULL;
  xg_lanes lanes =
      xg_new_lanes(emitter, xg_resolve(emitter->algebra, index.at[dimension])->lanes, &values);
  for (int lane = 0; lane < lanes.count; lane++)
    values[lane] = xg_emit_convert(emitter->kernel,
                                   xg_materialize(emitter, index.at[dimension], lane, counter),
                                   iota->shape->type);
  return lanes;
}

static xg_lanes emit_gather(xg_elemental *emitter, const xg_instruction *gather, xg_index index) {
  const xg_indexed_attributes *indexed = gather->attributes.indexed;
  const xg_instruction *operand = gather->operands[0], *indices = gather->operands[1];
  xg_index starts = xg_new_index(emitter->algebra, indexed->index_map.count);
  for (int i = 0; i < starts.rank; i++) {
    xg_index where = xg_start_component_index(emitter->algebra, indexed, indices->shape, index, i);
    starts.at[i] = xg_emit_start(emitter, indices, where, xg_gather_start_count(gather, i));
  }
  return xg_value_at(emitter, operand,
                     xg_indexed_operand_index(emitter->algebra, indexed, operand->shape,
                                              indices->shape, index, starts.at));
}

static xg_value bits_as(xg_kernel *kernel, xg_value value, xg_type carrier) {
  return xg_cast(kernel,
                 xg_reinterpret(kernel, value, xg_integer_type(xg_type_bits(value.type), false)),
                 carrier);
}

static xg_value from_bits(xg_kernel *kernel, xg_value bits, xg_type type) {
  return xg_reinterpret(kernel, xg_cast(kernel, bits, xg_integer_type(xg_type_bits(type), false)),
                        type);
}

// The last entry of the index picks a part of a wider element, the lowest first.
static xg_lanes emit_split(xg_elemental *emitter, const xg_instruction *convert, xg_index index) {
  xg_kernel *kernel = emitter->kernel;
  xg_type type = convert->shape->type,
          carrier = xg_type_bits(convert->operands[0]->shape->type) > 32 ? XG_U64 : XG_U32;
  xg_expression part = xg_modulo(emitter->algebra, index.at[index.rank - 1],
                                 convert->shape->dimensions[index.rank - 1]);
  xg_expression shift = xg_affine(emitter->algebra, part, xg_type_bits(type), 0);
  xg_lanes whole = xg_value_at(emitter, convert->operands[0], (xg_index){index.rank - 1, index.at});
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, xg_index_lanes(emitter, index), &values);
  for (int lane = 0; lane < lanes.count; lane++) {
    xg_value count = xg_cast(kernel, xg_materialize(emitter, shift, lane, XG_S32), carrier);
    values[lane] = from_bits(
        kernel, xg_shift_right(kernel, bits_as(kernel, xg_lane(whole, lane), carrier), count),
        type);
  }
  return lanes;
}

static xg_lanes emit_join(xg_elemental *emitter, const xg_instruction *convert, xg_index index) {
  xg_kernel *kernel = emitter->kernel;
  xg_algebra *algebra = emitter->algebra;
  const xg_shape *operand = convert->operands[0]->shape;
  xg_type type = convert->shape->type, carrier = xg_type_bits(type) > 32 ? XG_U64 : XG_U32;
  int64_t parts = operand->dimensions[index.rank];
  xg_value *values = NULL;
  xg_lanes lanes = xg_new_lanes(emitter, xg_index_lanes(emitter, index), &values);
  for (int64_t part = 0; part < parts; part++) {
    xg_expression entry = xg_define(algebra, xg_number(algebra, part), parts, XG_TAG_UNROLLED);
    xg_lanes pieces = xg_value_at(emitter, convert->operands[0],
                                  xg_index_with(algebra, index, index.rank, entry));
    xg_value shift = xg_integer(kernel, carrier, part * xg_type_bits(operand->type));
    for (int lane = 0; lane < lanes.count; lane++) {
      xg_value piece =
          xg_shift_left(kernel, bits_as(kernel, xg_lane(pieces, lane), carrier), shift);
      values[lane] = part ? xg_or(kernel, values[lane], piece) : piece;
    }
  }
  for (int lane = 0; lane < lanes.count; lane++)
    values[lane] = from_bits(kernel, values[lane], type);
  return lanes;
}

// a * b + c, a * b - c, c + a * b or c - a * b, rounded once.
static xg_lanes emit_contracted(xg_elemental *emitter, const xg_instruction *sum, xg_index index) {
  int side = sum->attributes.contraction == XG_CONTRACT_RIGHT;
  xg_lanes left = xg_value_at(emitter, sum->operands[side]->operands[0], index);
  xg_lanes right = xg_value_at(emitter, sum->operands[side]->operands[1], index);
  xg_lanes other = xg_value_at(emitter, sum->operands[!side], index);
  bool subtracts = sum->opcode == XG_OPCODE_SUBTRACT;
  return xg_emit_multiply_add(emitter->kernel, left, right, other, subtracts && side,
                              subtracts && !side);
}

// A one-hot mask compares neighbouring positions with one number. Counted from the first lane's,
// the positions are constants.
static void count_from_first_lane(xg_elemental *emitter, const xg_instruction *compare,
                                  xg_lanes *operands) {
  xg_direction direction = compare->attributes.comparison.direction;
  int side = compare->operands[1]->opcode == XG_OPCODE_IOTA;
  if ((direction != XG_EQ && direction != XG_NE) ||
      compare->operands[side]->opcode != XG_OPCODE_IOTA || operands[side].count == 1 ||
      operands[!side].count > 1 || compare->operands[0]->shape->type != XG_S32)
    return;
  xg_value first = operands[side].values[0], *values = NULL;
  for (int i = 0; i < 2; i++) {
    xg_lanes absolute = operands[i];
    operands[i] = xg_new_lanes(emitter, absolute.count, &values);
    for (int lane = 0; lane < absolute.count; lane++)
      values[lane] = xg_subtract(emitter->kernel, absolute.values[lane], first);
  }
}

static xg_lanes emit_elementwise(xg_elemental *emitter, const xg_instruction *instruction,
                                 xg_index index) {
  bool is_sum = instruction->opcode == XG_OPCODE_ADD || instruction->opcode == XG_OPCODE_SUBTRACT;
  if (is_sum && instruction->attributes.contraction != XG_CONTRACT_NEITHER)
    return emit_contracted(emitter, instruction, index);
  xg_lanes operands[3] = {0};
  for (int i = 0; i < instruction->operand_count; i++)
    operands[i] = xg_value_at(emitter, instruction->operands[i], index);
  if (instruction->opcode == XG_OPCODE_COMPARE)
    count_from_first_lane(emitter, instruction, operands);
  return xg_emit_elementwise(emitter->kernel, instruction, operands);
}

static const xg_lanes *results_at(xg_elemental *emitter, const xg_instruction *instruction,
                                  xg_index index);

static xg_lanes emit_array(xg_elemental *emitter, const xg_instruction *instruction,
                           xg_index index) {
  xg_instruction *const *operands = instruction->operands;
  switch (instruction->opcode) {
    case XG_OPCODE_CONSTANT:
      return xg_uniform(emitter, xg_constant(emitter->kernel, instruction->attributes.literal, 0));
    case XG_OPCODE_IOTA: return emit_iota(emitter, instruction, index);
    case XG_OPCODE_GET_TUPLE_ELEMENT:
      return results_at(emitter, operands[0], index)[instruction->attributes.number];
    case XG_OPCODE_CONCATENATE: return xg_emit_concatenate(emitter, instruction, index);
    case XG_OPCODE_PAD: return xg_emit_pad(emitter, instruction, index);
    case XG_OPCODE_GATHER: return emit_gather(emitter, instruction, index);
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE: return xg_emit_update(emitter, instruction, index);
    case XG_OPCODE_DYNAMIC_SLICE:
      return xg_value_at(emitter, operands[0],
                         xg_emit_shifted_index(emitter, instruction, index, 1));
    case XG_OPCODE_BITCAST_CONVERT:
      if (operands[0]->shape->rank < index.rank) return emit_split(emitter, instruction, index);
      if (operands[0]->shape->rank > index.rank) return emit_join(emitter, instruction, index);
      break;
    default: break;
  }
  if (!xg_is_view(instruction)) return emit_elementwise(emitter, instruction, index);
  return xg_value_at(emitter, operands[0],
                     xg_view_operand_index(emitter->algebra, instruction, index));
}

static xg_lanes read_input(xg_elemental *emitter, const xg_node *input, xg_index index) {
  xg_lanes lanes = {0};
  if (emitter->look_up_input) lanes = emitter->look_up_input(emitter->look_up_state, input, index);
  if (lanes.count > 0) return lanes;
  xg_list sizes = xg_dimensions(input->instruction->shape);
  return xg_load_input(emitter, input, xg_linearize(emitter->algebra, index, sizes));
}

static const xg_lanes *results_at(xg_elemental *emitter, const xg_instruction *instruction,
                                  xg_index index) {
  const xg_node *node = xg_node_of(emitter->section, instruction);
  assert(node && "an operand of a member is a member or an input");
  const xg_lanes *results = emitter->provided[node->position];
  if (results && (node->is_hero || results->count > 0)) return results;
  xg_value_key key = {.subject = instruction, .index = index};
  results = xg_cached_value(emitter, key);
  if (results) return results;
  assert(index.rank == xg_index_space(instruction).count);
  xg_opcode opcode = instruction->opcode;
  xg_lanes lanes;
  if (node->is_input) {
    lanes = read_input(emitter, node, index);
  } else if (node->is_hero && emitter->look_up_hero) {
    lanes = emitter->look_up_hero(
        emitter->look_up_state, node,
        xg_linearize(emitter->algebra, index, xg_dimensions(instruction->shape)));
  } else if (opcode == XG_OPCODE_REDUCE || opcode == XG_OPCODE_REDUCE_WINDOW ||
             opcode == XG_OPCODE_CONVOLUTION) {
    results = xg_emit_serial_fold(emitter, instruction, index);
  } else {
    lanes = emit_array(emitter, instruction, index);
  }
  return xg_cache_value(emitter, key, results ? results : &lanes,
                        xg_result_count(instruction->shape) * sizeof lanes);
}

xg_lanes xg_value_at(xg_elemental *emitter, const xg_instruction *instruction, xg_index index) {
  return results_at(emitter, instruction, index)[0];
}

xg_lanes xg_value_at_offset(xg_elemental *emitter, const xg_instruction *instruction,
                            xg_expression offset) {
  return xg_value_at(emitter, instruction,
                     xg_delinearize(emitter->algebra, offset, xg_index_space(instruction)));
}

void xg_provide(xg_elemental *emitter, const xg_instruction *instruction, int result,
                xg_lanes lanes) {
  assert(result < xg_result_count(instruction->shape));
  xg_lanes **results = &emitter->provided[xg_node_of(emitter->section, instruction)->position];
  if (!*results)
    *results = XG_NEW_ARRAY(emitter->algebra->arena, xg_lanes, xg_result_count(instruction->shape));
  (*results)[result] = lanes;
}

void xg_emit_roots(xg_elemental *emitter, xg_node_vector roots, xg_expression offset) {
  xg_algebra *algebra = emitter->algebra;
  xg_lanes *values = XG_NEW_ARRAY(algebra->arena, xg_lanes, roots.count);
  xg_expression *places = XG_NEW_ARRAY(algebra->arena, xg_expression, roots.count);
  for (int i = 0; i < roots.count; i++) {
    const xg_instruction *root = roots.items[i]->instruction,
                         *value = xg_stored_value(roots.items[i]);
    xg_index index = xg_delinearize(algebra, offset, xg_index_space(value));
    values[i] = xg_value_at(emitter, value, index);
    if (value != root && !roots.items[i]->leaves_padding)
      index = xg_emit_shifted_index(emitter, root, index, 1);
    places[i] = value == root ? offset : xg_linearize(algebra, index, xg_index_space(root));
  }
  for (int i = 0; i < roots.count; i++)
    xg_store_lanes(emitter, emitter->buffers[roots.items[i]->buffer], places[i], values[i]);
}

void xg_emit_epilogue(xg_elemental *emitter, xg_expression offset, const xg_lanes *hero_results) {
  assert(emitter->section->heroes.count > 0);
  const xg_instruction *hero = emitter->section->heroes.items[0]->instruction;
  for (int i = 0; i < xg_result_count(hero->shape); i++)
    xg_provide(emitter, hero, i, hero_results[i]);
  xg_emit_roots(emitter, emitter->section->roots, offset);
}

xg_pointer xg_buffer_of(const xg_elemental *emitter, const xg_instruction *instruction) {
  const xg_node *node = xg_node_of(emitter->section, instruction);
  assert(node->is_input || node->is_root);
  return emitter->buffers[node->buffer];
}

const xg_pointer *xg_result_buffer(const xg_elemental *emitter, const xg_instruction *hero,
                                   int result) {
  xg_node_vector roots = emitter->section->roots;
  for (int i = 0; i < roots.count; i++) {
    const xg_instruction *root = roots.items[i]->instruction;
    bool is_element = root->opcode == XG_OPCODE_GET_TUPLE_ELEMENT && root->operands[0] == hero &&
                      root->attributes.number == result;
    if (root == hero || is_element) return &emitter->buffers[roots.items[i]->buffer];
  }
  return NULL;
}

xg_expression xg_offset_behind_views(xg_algebra *algebra, const xg_section *section,
                                     const xg_instruction *view, xg_index index) {
  for (; !xg_node_of(section, view)->is_input; view = view->operands[0])
    index = xg_view_operand_index(algebra, view, index);
  return xg_linearize(algebra, index, xg_dimensions(view->shape));
}
