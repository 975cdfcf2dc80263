// Combines updates that meet: among the lanes of a warp, and in memory.
#include <math.h>

#include "gpu/kernels/scalar/atomics.h"
#include "gpu/kernels/scatter/scatter.h"

xg_type xg_partial_type(xg_type type) {
  if (xg_type_bits(type) >= 32) return type;
  return xg_is_float(type) ? XG_F32 : xg_is_signed(type) ? XG_S32 : XG_U32;
}

xg_value xg_identity_of(xg_kernel *kernel, xg_opcode opcode, xg_type type) {
  bool is_maximum = opcode == XG_OPCODE_MAXIMUM;
  if (opcode == XG_OPCODE_MULTIPLY) return xg_integer(kernel, type, 1);
  if (xg_is_float(type))
    return xg_float(kernel, type,
                    opcode == XG_OPCODE_ADD ? -0.0
                    : is_maximum            ? -INFINITY
                                            : INFINITY);
  if (!is_maximum && opcode != XG_OPCODE_MINIMUM)
    return xg_integer(kernel, type, opcode == XG_OPCODE_AND ? -1 : 0);
  int64_t highest = xg_is_signed(type) ? INT64_MAX >> (64 - xg_type_bits(type)) : -1;
  return xg_integer(kernel, type, is_maximum ? ~highest : highest);
}

// A tree over each group of lanes: in every round a lane takes in the next one that is still
// there, and then every second one drops out. Distinct keys take no round at all.
xg_value xg_combine_in_warp(xg_kernel *kernel, xg_opcode opcode, xg_value key, xg_value *value) {
  xg_value lane = xg_remainder_integer(kernel, xg_thread_index(kernel), XG_WARP_SIZE);
  xg_value group = xg_matching_lanes(kernel, key);
  xg_value higher = xg_shift_left(kernel, xg_integer(kernel, XG_U32, -2), lane);
  xg_value up_to_here = xg_and(kernel, group, xg_not(kernel, higher));
  xg_value first_rank =
      xg_add_integer(kernel, xg_apply(kernel, XG_PRIMITIVE_POPULATION, up_to_here), -1);
  xg_variable rank = xg_declare(kernel, first_rank), sum = xg_declare(kernel, *value);
  xg_variable later = xg_declare(kernel, xg_and(kernel, group, higher));
  XG_WHILE(kernel,
           xg_cast(kernel, xg_ballot(kernel, xg_cast(kernel, xg_read(kernel, later), XG_PRED)),
                   XG_PRED)) {
    xg_keep_rolled(kernel);
    xg_value others = xg_read(kernel, later), own = xg_read(kernel, sum),
             place = xg_read(kernel, rank);
    xg_value lowest = xg_and(kernel, others, xg_apply(kernel, XG_PRIMITIVE_NEGATE, others));
    xg_value next = xg_xor_integer(kernel, xg_apply(kernel, XG_PRIMITIVE_LEADING_ZEROS, lowest),
                                   XG_WARP_SIZE - 1);
    xg_value both =
        xg_emit_binary(kernel, opcode, own, xg_shuffle(kernel, XG_SHUFFLE_FROM, own, next));
    xg_write(kernel, sum, xg_select(kernel, xg_cast(kernel, others, XG_PRED), both, own));
    xg_value stays = xg_compare_integer(kernel, XG_EQ, xg_and_integer(kernel, place, 1), 0);
    xg_write(kernel, later, xg_and(kernel, others, xg_ballot(kernel, stays)));
    xg_write(kernel, rank, xg_shift_right_integer(kernel, place, 1));
  }
  *value = xg_read(kernel, sum);
  return xg_compare_integer(kernel, XG_EQ, first_rank, 0);
}

// The word with the element that lies `shift` bits up in it combined with `value`.
static xg_value updated_word(xg_kernel *kernel, xg_opcode opcode, xg_value word, xg_value shift,
                             xg_value value) {
  xg_type stored = xg_integer_type(8 * xg_type_bytes(value.type), false);
  xg_value old_bits = xg_cast(kernel, xg_shift_right(kernel, word, shift), stored);
  xg_value combined =
      xg_emit_binary(kernel, opcode, xg_from_stored_bits(kernel, old_bits, value.type), value);
  xg_value new_bits = xg_to_stored_bits(kernel, combined);
  if (stored == word.type) return new_bits;
  xg_value change = xg_cast(kernel, xg_xor(kernel, old_bits, new_bits), word.type);
  return xg_xor(kernel, word, xg_shift_left(kernel, change, shift));
}

void xg_combine_into_memory(xg_kernel *kernel, xg_opcode opcode, xg_pointer pointer,
                            xg_value offset, xg_value value) {
  if (xg_has_native_atomic(xg_kernel_target(kernel), opcode, value.type)) {
    xg_atomic_update(kernel, opcode, pointer, offset, 1, &value);
    return;
  }
  int per_word = xg_type_bytes(value.type) == 1 ? 2 : 1;
  xg_pointer words =
      xg_retype(pointer, xg_integer_type(8 * xg_type_bytes(value.type) * per_word, false));
  xg_value shift = xg_multiply_integer(kernel, xg_remainder_integer(kernel, offset, per_word), 8);
  offset = xg_divide_integer(kernel, offset, per_word);
  xg_variable seen = xg_declare(kernel, xg_load_relaxed(kernel, words, offset));
  xg_variable is_pending = xg_declare(kernel, xg_integer(kernel, XG_PRED, true));
  XG_WHILE(kernel, xg_read(kernel, is_pending)) {
    xg_keep_rolled(kernel);
    xg_value expected = xg_read(kernel, seen),
             desired = updated_word(kernel, opcode, expected, shift, value);
    XG_IF(kernel, xg_compare(kernel, XG_NE, desired, expected)) {
      xg_write(kernel, seen, xg_compare_and_swap(kernel, words, offset, expected, desired));
    }
    xg_write(kernel, is_pending, xg_compare(kernel, XG_NE, xg_read(kernel, seen), expected));
  }
}
