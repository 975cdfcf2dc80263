// Fits collectives to NCCL, which cuts only contiguous parts, and reduces ten types in four ways.
// Another reduction is carried by one of those where an exact encoding exists. Otherwise the
// operands are gathered, and every device applies the reducer itself.
#include "core/ir/devices.h"
#include "core/passes/pipeline.h"
#include "core/passes/toolkit.h"
#include "gpu/kernels/library/library.h"
#include "gpu/passes/passes.h"

static int64_t group_size(const xg_instruction *collective) {
  return collective->attributes.collective.groups->sizes.items[1];
}

// A collective over the same groups as `model`, along the first dimension if it has one.
static xg_instruction *build_like(xg_computation *computation, const xg_instruction *model,
                                  xg_opcode opcode, xg_instruction *operand) {
  xg_arena *arena = xg_arena_of(computation);
  int64_t *sizes = XG_COPY_ARRAY(arena, operand->shape->dimensions, operand->shape->rank);
  if (opcode == XG_OPCODE_ALL_GATHER) sizes[0] *= group_size(model);
  if (opcode == XG_OPCODE_REDUCE_SCATTER) sizes[0] /= group_size(model);
  const xg_shape *shape =
      xg_array_shape(arena, xg_type_of(operand), (xg_list){operand->shape->rank, sizes});
  xg_instruction *built = xg_append(computation, opcode, shape, 1, &operand);
  built->attributes = model->attributes;
  // An all-to-all has no such attribute: its channel alone makes it number partitions.
  built->attributes.collective.use_global_device_ids &= opcode != XG_OPCODE_ALL_TO_ALL;
  if (opcode != XG_OPCODE_ALL_REDUCE) built->dimensions = xg_list_copy(arena, XG_LIST(0));
  return built;
}

static xg_instruction *reduce_by(xg_computation *computation, const xg_instruction *model,
                                 xg_opcode combiner, xg_instruction *operand) {
  xg_instruction *reduced = build_like(computation, model, model->opcode, operand);
  xg_computation *reducer = xg_build_combiner(computation->module, combiner, xg_type_of(operand));
  xg_set_called(xg_arena_of(computation), reduced, 1, &reducer);
  return reduced;
}

// Converting back wraps an integer, and rounds a float once.
static xg_instruction *reduce_as(xg_computation *computation, const xg_instruction *model,
                                 xg_opcode combiner, xg_instruction *operand, xg_type carrier) {
  xg_instruction *wide = xg_build_convert(computation, operand, carrier);
  return xg_build_convert(computation, reduce_by(computation, model, combiner, wide),
                          xg_type_of(operand));
}

// Between a float's bits and an integer that orders as the float does. It is its own inverse.
static xg_instruction *flip_negatives(xg_computation *computation, xg_instruction *bits) {
  xg_instruction *zero = xg_build_integer_like(computation, bits, 0);
  xg_instruction *is_negative = xg_build_compare(computation, XG_LT, bits, zero);
  xg_instruction *magnitude =
      xg_build_integer_like(computation, bits, xg_highest_integer(xg_type_of(bits)));
  xg_instruction *flipped = xg_build_binary(computation, XG_OPCODE_XOR, bits, magnitude);
  return xg_build_select(computation, is_negative, flipped, bits);
}

// A NaN becomes the integer that always wins, which turns back into a NaN.
static xg_instruction *reduce_to_extreme(xg_computation *computation, const xg_instruction *model,
                                         xg_opcode combiner, xg_instruction *operand) {
  xg_type real = xg_type_of(operand) == XG_F64 ? XG_F64 : XG_F32,
          integer = real == XG_F64 ? XG_S64 : XG_S32;
  xg_instruction *wide = xg_build_convert(computation, operand, real);
  xg_instruction *keys =
      flip_negatives(computation, xg_build_bitcast_convert(computation, wide, integer));
  xg_instruction *winner = xg_build_integer_like(
      computation, keys,
      combiner == XG_OPCODE_MAXIMUM ? xg_highest_integer(integer) : xg_lowest_integer(integer));
  keys =
      xg_build_select(computation, xg_build_compare(computation, XG_NE, wide, wide), winner, keys);
  xg_instruction *bits = flip_negatives(computation, reduce_by(computation, model, combiner, keys));
  return xg_build_convert(computation, xg_build_bitcast_convert(computation, bits, real),
                          xg_type_of(operand));
}

static xg_instruction *every_other_row(xg_computation *computation, xg_instruction *rows,
                                       int64_t first, int64_t count) {
  xg_slice_dimension cuts[] = {{first, first + 2 * count - 1, 2},
                               {0, rows->shape->dimensions[1], 1}};
  return xg_build_slice(computation, rows, cuts);
}

// Combines neighbouring rows until one is left. That keeps their order, and needs no identity.
static xg_instruction *fold_rows(xg_computation *computation, const xg_computation *reducer,
                                 xg_instruction *rows) {
  for (int64_t count; (count = rows->shape->dimensions[0]) > 1;) {
    xg_instruction *parts[2];
    for (int i = 0; i < 2; i++) parts[i] = every_other_row(computation, rows, i, count / 2);
    parts[0] = xg_build_applied(computation, reducer, parts, xg_sizes_of(parts[0]));
    if (count % 2) parts[1] = xg_build_slice_along(computation, rows, 0, count - 1, count);
    rows = count % 2 ? xg_build_concatenate(computation, 2, parts, 0) : parts[0];
  }
  return rows;
}

// Returns the elements of the result, as one row.
static xg_instruction *reduce_locally(xg_computation *computation, const xg_instruction *model,
                                      xg_instruction *operand) {
  bool scatters = model->opcode == XG_OPCODE_REDUCE_SCATTER;
  int64_t parts = scatters ? group_size(model) : 1;
  xg_instruction *rows = xg_build_reshape(computation, operand,
                                          XG_LIST(parts, xg_element_count(operand->shape) / parts));
  rows =
      build_like(computation, model, scatters ? XG_OPCODE_ALL_TO_ALL : XG_OPCODE_ALL_GATHER, rows);
  return fold_rows(computation, model->called[0], rows);
}

// On a pred, each of these is one of two operations.
static xg_opcode combiner_of(const xg_instruction *collective) {
  xg_opcode combiner = xg_combiner_opcode(collective->called[0]);
  if (xg_type_of(collective) != XG_PRED) return combiner;
  if (combiner == XG_OPCODE_OR || combiner == XG_OPCODE_ADD) return XG_OPCODE_MAXIMUM;
  return combiner == XG_OPCODE_AND ? XG_OPCODE_MINIMUM : combiner;
}

// The result may have other sizes than it should, for the same elements.
static xg_instruction *lower_reduction(xg_computation *computation, const xg_instruction *model,
                                       xg_instruction *operand) {
  xg_opcode combiner = combiner_of(model);
  xg_type type = xg_type_of(operand);
  xg_collective_reduction reduction;
  if (xg_find_nccl_reduction(combiner, type, &reduction))
    return reduce_by(computation, model, combiner, operand);
  if (!xg_find_nccl_reduction(combiner, XG_S32, &reduction))
    return reduce_locally(computation, model, operand);
  if (xg_is_float(type) && (reduction == XG_BY_MAXIMUM || reduction == XG_BY_MINIMUM))
    return reduce_to_extreme(computation, model, combiner, operand);
  xg_type carrier = xg_is_float(type)
                        ? XG_F32
                        : xg_integer_type(xg_type_bits(type) <= 8 ? 8 : 32, xg_is_signed(type));
  return reduce_as(computation, model, combiner, operand, carrier);
}

static xg_instruction *lower_along_first(xg_computation *computation, const xg_instruction *model,
                                         xg_instruction *operand, xg_list sizes) {
  xg_instruction *result = model->called_count
                               ? lower_reduction(computation, model, operand)
                               : build_like(computation, model, model->opcode, operand);
  return xg_build_reshape(computation, result, sizes);
}

// Transposes a dimension to the front and back again, which a product on either side can absorb.
static xg_instruction *lower_along(xg_computation *computation, const xg_instruction *collective,
                                   int64_t dimension) {
  xg_arena *arena = xg_arena_of(computation);
  xg_list front = XG_LIST(dimension);
  xg_list order =
      xg_list_concatenate(arena, front, xg_list_complement(arena, front, collective->shape->rank));
  xg_instruction *operand = xg_build_transpose(computation, collective->operands[0], order);
  xg_instruction *result =
      lower_along_first(computation, collective, operand,
                        xg_list_gather(arena, collective->shape->dimensions, order));
  return xg_build_transpose(computation, result, xg_list_invert_permutation(arena, order));
}

static xg_instruction *widen_offsets(xg_computation *computation, const xg_instruction *ragged) {
  enum { FIRST_OFFSETS = 2 };
  if (xg_is_empty_array(ragged->operands[0]->shape) ||
      xg_is_empty_array(ragged->operands[FIRST_OFFSETS]->shape))
    return ragged->operands[1];
  xg_instruction **operands =
      XG_COPY_ARRAY(xg_arena_of(computation), ragged->operands, ragged->operand_count);
  for (int i = FIRST_OFFSETS; i < ragged->operand_count; i++)
    operands[i] = xg_build_convert(computation, operands[i], XG_S64);
  return xg_append_clone(computation, ragged, operands);
}

static xg_instruction *lower(xg_computation *computation, xg_instruction *collective,
                             void *unused) {
  (void)unused;
  switch (collective->opcode) {
    case XG_OPCODE_ALL_REDUCE:
      return lower_along_first(computation, collective, collective->operands[0],
                               xg_sizes_of(collective));
    case XG_OPCODE_ALL_GATHER:
    case XG_OPCODE_REDUCE_SCATTER:
    case XG_OPCODE_ALL_TO_ALL:
      return lower_along(computation, collective, collective->dimensions.items[0]);
    case XG_OPCODE_RAGGED_ALL_TO_ALL: return widen_offsets(computation, collective);
    default: return NULL;
  }
}

xg_status xg_lower_collectives(xg_module *module, void *target) {
  (void)target;
  return xg_rewrite_control_computations(module, lower, NULL) ? xg_canonicalize(module, NULL)
                                                              : XG_OK;
}
