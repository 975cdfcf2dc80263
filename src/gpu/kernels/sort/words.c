// Turns records into words, which order as signed integers, and back.
//
// A word is a key, and for a top-k the position that breaks ties. A sort needs no such thing, since
// equal keys are identical, with one exception: an ordinary comparison holds both zeros equal, and
// all NaNs. Those wait in a *stash*, and their keys are their slots in it, within ranges that no
// number takes.
#include "gpu/kernels/scalar/scalar.h"
#include "gpu/kernels/sort/sort.h"

enum { SLOT_RANGE = 1 << 16 };  // More than any block has.

// Between the bits of a negative number and its key, either way. It leaves room for the zeros.
static xg_value mirror_if_negative(xg_kernel *kernel, xg_value bits) {
  xg_value mirrored = xg_subtract(kernel, xg_s32(kernel, INT32_MAX - (2 * SLOT_RANGE - 1)), bits);
  return xg_select(kernel, xg_compare_integer(kernel, XG_LT, bits, 0), mirrored, bits);
}

static xg_value key_of_number(xg_kernel *kernel, xg_key_order order, xg_pointer stash,
                              xg_value value, xg_value slot) {
  xg_store(kernel, stash, slot, value);
  xg_value number = xg_emit_convert(kernel, value, XG_F32);
  if (order.descends) number = xg_apply(kernel, XG_PRIMITIVE_NEGATE, number);
  xg_value key = mirror_if_negative(kernel, xg_reinterpret(kernel, number, XG_S32));
  xg_value is_zero = xg_compare(kernel, XG_EQ, number, xg_float(kernel, XG_F32, 0));
  key = xg_select(kernel, is_zero, xg_add_integer(kernel, slot, -SLOT_RANGE), key);
  int64_t nans = order.nans_lead ? INT32_MIN : INT32_MAX - (SLOT_RANGE - 1);
  xg_value is_nan = xg_compare(kernel, XG_NE, number, number);
  return xg_select(kernel, is_nan, xg_add_integer(kernel, slot, nans), key);
}

// The keys that hold slots are those that turn into NaNs.
static xg_value number_of_key(xg_kernel *kernel, xg_key_order order, xg_pointer stash,
                              xg_value key) {
  xg_value number = xg_reinterpret(kernel, mirror_if_negative(kernel, key), XG_F32);
  xg_value is_stashed = xg_compare(kernel, XG_NE, number, number);
  if (order.descends) number = xg_apply(kernel, XG_PRIMITIVE_NEGATE, number);
  xg_variable value = xg_declare(kernel, xg_emit_convert(kernel, number, stash.type));
  XG_IF(kernel, is_stashed) {
    xg_write(kernel, value, xg_load(kernel, stash, xg_and_integer(kernel, key, SLOT_RANGE - 1)));
  }
  return xg_read(kernel, value);
}

static int64_t highest(xg_type type) { return INT64_MAX >> (64 - xg_type_bits(type)); }

// Between an integer and its key, either way.
static xg_value flip_bits(xg_kernel *kernel, const xg_sort_config *config, xg_value bits) {
  xg_type type = config->type.types[0];
  int64_t sign = type == XG_U32 || type == XG_U64 ? ~highest(type) : 0;
  int64_t flipped = config->order.descends ? ~sign : sign;
  return flipped ? xg_xor_integer(kernel, bits, flipped) : bits;
}

static xg_record with_first_field(xg_kernel *kernel, xg_record record, xg_value first) {
  record.fields = XG_COPY_ARRAY(xg_kernel_arena(kernel), record.fields, record.count);
  record.fields[0] = first;
  return record;
}

xg_record xg_word_of_record(xg_kernel *kernel, const xg_sort_config *config, xg_pointer stash,
                            xg_record record, xg_value slot) {
  xg_value value = record.fields[0];
  if (config->order.has_classes)
    return with_first_field(kernel, record,
                            key_of_number(kernel, config->order, stash, value, slot));
  if (xg_is_float(value.type)) value = xg_total_order_key(kernel, value);
  return with_first_field(kernel, record,
                          flip_bits(kernel, config, xg_cast(kernel, value, config->word.types[0])));
}

xg_record xg_record_of_word(xg_kernel *kernel, const xg_sort_config *config, xg_pointer stash,
                            xg_record word) {
  if (config->order.has_classes)
    return with_first_field(kernel, word,
                            number_of_key(kernel, config->order, stash, word.fields[0]));
  xg_value bits = flip_bits(kernel, config, word.fields[0]);
  return with_first_field(kernel, word, xg_value_of_order_key(kernel, bits, config->type.types[0]));
}

xg_value xg_value_of_order_key(xg_kernel *kernel, xg_value key, xg_type type) {
  if (!xg_is_float(type)) return xg_cast(kernel, key, type);
  key = xg_reinterpret(kernel, xg_cast(kernel, key, xg_total_order_key_type(type)), type);
  return xg_reinterpret(kernel, xg_total_order_key(kernel, key), type);  // It is its own inverse.
}

// A gap after each thread's share spreads every access over the banks. The places of slots that
// have no bit in common add up.
xg_value xg_place_of_word(xg_kernel *kernel, const xg_sort_config *config, xg_value slot) {
  return xg_add(kernel, slot, xg_shift_right_integer(kernel, slot, __builtin_ctz(config->items)));
}

void xg_pad_words(xg_kernel *kernel, const xg_sort_config *config, xg_record_array words,
                  xg_value begin, xg_value end) {
  xg_record padding = xg_new_record(kernel, words.count);
  for (int i = 0; i < words.count; i++)
    padding.fields[i] = xg_integer(kernel, config->word.types[i], highest(config->word.types[i]));
  XG_FOR(kernel, slot, xg_add(kernel, begin, xg_thread_index(kernel)), end, config->threads) {
    xg_keep_rolled(kernel);
    xg_store_record(kernel, words, xg_place_of_word(kernel, config, slot), padding);
  }
}
