#include "gpu/passes/lowering/digits.h"

bool xg_has_radix_order(const xg_instruction *hero, xg_key_order *out_order) {
  xg_type type = xg_type_of(hero->operands[0]);
  bool has_digits =
      xg_is_float(type) ? xg_type_bits(type) >= 16 : xg_is_integer(type) && xg_type_bits(type) >= 8;
  return has_digits && xg_find_key_order(hero, out_order);
}

static xg_type key_type(xg_type type) { return xg_type_bits(type) > 32 ? XG_U64 : XG_U32; }
static int64_t sign_bit(xg_type type) { return (int64_t)((uint64_t)1 << (xg_type_bits(type) - 1)); }
static int64_t all_bits(xg_type type) { return (int64_t)(UINT64_MAX >> (64 - xg_type_bits(type))); }

// Reverses the order of negative floats, so that all order as signed integers do. It is its own
// inverse.
static xg_instruction *mirror_negatives(xg_computation *computation, xg_instruction *bits) {
  xg_type type = xg_type_of(bits);
  xg_instruction *signs = xg_build_with_integer(computation, XG_OPCODE_SHIFT_RIGHT_ARITHMETIC, bits,
                                                xg_type_bits(type) - 1);
  signs = xg_build_with_integer(computation, XG_OPCODE_AND, signs, all_bits(type) ^ sign_bit(type));
  return xg_build_binary(computation, XG_OPCODE_XOR, bits, signs);
}

static int64_t flipped_bits(xg_type type, xg_key_order order) {
  int64_t sign = xg_is_float(type) || xg_is_signed(type) ? sign_bit(type) : 0;
  return order.descends ? all_bits(type) ^ sign : sign;
}

xg_instruction *xg_build_radix_keys(xg_computation *computation, xg_instruction *values,
                                    xg_key_order order) {
  xg_type type = xg_type_of(values);
  xg_instruction *keys =
      xg_build_bitcast_convert(computation, values, xg_integer_type(xg_type_bits(type), false));
  if (xg_is_float(type)) keys = mirror_negatives(computation, keys);
  keys = xg_build_convert(computation, keys, key_type(type));
  int64_t flipped = flipped_bits(type, order);
  keys = xg_build_with_integer(computation, XG_OPCODE_XOR, keys, flipped);
  if (!order.has_classes) return keys;
  xg_instruction *is_zero =
      xg_build_compare(computation, XG_EQ, values, xg_build_like(computation, values, 0));
  keys = xg_build_select(computation, is_zero, xg_build_integer_like(computation, keys, flipped),
                         keys);
  xg_instruction *is_nan = xg_build_compare(computation, XG_NE, values, values);
  return xg_build_select(
      computation, is_nan,
      xg_build_integer_like(computation, keys, order.nans_lead ? 0 : all_bits(type)), keys);
}

xg_instruction *xg_build_values_of_keys(xg_computation *computation, xg_instruction *keys,
                                        xg_key_order order, xg_type type) {
  assert(!order.has_classes);
  keys = xg_build_with_integer(computation, XG_OPCODE_XOR, keys, flipped_bits(type, order));
  keys = xg_build_convert(computation, keys, xg_integer_type(xg_type_bits(type), false));
  if (xg_is_float(type)) keys = mirror_negatives(computation, keys);
  return xg_build_bitcast_convert(computation, keys, type);
}

xg_instruction *xg_build_digits(xg_computation *computation, xg_instruction *keys, int shift,
                                int bits) {
  keys = xg_build_with_integer(computation, XG_OPCODE_SHIFT_RIGHT_LOGICAL, keys, shift);
  keys = xg_build_convert(computation, keys, XG_S32);
  return xg_build_with_integer(computation, XG_OPCODE_AND, keys, ((int64_t)1 << bits) - 1);
}

xg_instruction *xg_build_sums_by_place(xg_computation *computation, xg_instruction *places,
                                       xg_instruction *terms, int64_t size, bool are_unique) {
  xg_arena *arena = xg_arena_of(computation);
  int last = places->shape->rank - 1;
  xg_list sizes =
      xg_list_concatenate(arena, (xg_list){last, places->shape->dimensions}, XG_LIST(size));
  xg_instruction *zeros = xg_build_zeros(computation, xg_array_shape(arena, XG_S32, sizes));
  xg_instruction *scatter =
      xg_append(computation, XG_OPCODE_SCATTER, zeros->shape, XG_OPERANDS(zeros, places, terms));
  xg_indexed_attributes *each_row = XG_NEW(arena, xg_indexed_attributes);
  each_row->collapsed_dimensions = each_row->index_map = xg_list_range(arena, last, last + 1);
  each_row->operand_batching = each_row->indices_batching = xg_list_range(arena, 0, last);
  each_row->index_vector_dimension = last + 1;
  each_row->unique_indices = are_unique;
  scatter->attributes.indexed = each_row;
  xg_computation *add = xg_build_combiner(computation->module, XG_OPCODE_ADD, XG_S32);
  xg_set_called(arena, scatter, 1, &add);
  return scatter;
}

xg_instruction *xg_build_histogram(xg_computation *computation, xg_instruction *numbers,
                                   int64_t bins) {
  return xg_build_sums_by_place(computation, numbers,
                                xg_build_integer_like(computation, numbers, 1), bins, false);
}

xg_instruction *xg_build_running_sum(xg_computation *computation, xg_instruction *counts,
                                     int axis) {
  xg_instruction *operands[] = {counts, xg_build_integer(computation, XG_S32, 0)};
  return xg_build_cumulative(computation, 1, operands,
                             xg_build_combiner(computation->module, XG_OPCODE_ADD, XG_S32), axis,
                             false);
}
