// Attributes in bytecode. Each starts with a code, which its dialect never reassigns, and a table
// says what follows. One that no table lists is opaque, which is no error until it is needed.
#include <limits.h>

#include "core/stablehlo/bytecode/decoder.h"

typedef const xg_mlir_attribute *part_decoder(xg_cursor *cursor);

typedef struct {
  const char *name;
  part_decoder *decode;
} field_encoding;

// At most one of the three is given.
typedef struct {
  part_decoder *decode;
  const char *const *words;      // An enumeration's values. Ends in NULL.
  const field_encoding *fields;  // A structure's parts. Ends in a row without a name.
} attribute_encoding;

static const xg_mlir_attribute opaque = {.kind = XG_MLIR_OPAQUE};

static xg_mlir_attribute *create(xg_cursor *cursor, xg_mlir_kind kind) {
  return xg_mlir_attribute_create(cursor->decoder->arena, kind);
}

static const xg_mlir_attribute *decode_array(xg_cursor *cursor) {
  xg_mlir_attribute *array = create(cursor, XG_MLIR_ARRAY);
  for (int left = xg_decode_count(cursor); left > 0; left--)
    xg_mlir_add(cursor->decoder->arena, array, NULL, xg_decode_attribute(cursor));
  return array;
}

static const xg_mlir_attribute *decode_dictionary(xg_cursor *cursor) {
  xg_mlir_attribute *dictionary = create(cursor, XG_MLIR_DICTIONARY);
  for (int left = xg_decode_count(cursor); left > 0; left--) {
    const char *name = xg_mlir_string_of(xg_decode_attribute(cursor));
    xg_mlir_add(cursor->decoder->arena, dictionary, name, xg_decode_attribute(cursor));
  }
  return dictionary;
}

static const xg_mlir_attribute *decode_string(xg_cursor *cursor) {
  xg_mlir_attribute *string = create(cursor, XG_MLIR_STRING);
  string->string = xg_string_at(cursor, xg_decode_unsigned(cursor));
  return string;
}

// Up to eight bits take a byte.
static const xg_mlir_attribute *decode_number(xg_cursor *cursor) {
  xg_mlir_type type = xg_decode_type(cursor);
  if (!type.shape) return &opaque;
  bool is_byte = xg_type_bits(type.shape->type) <= 8;
  return xg_mlir_number(cursor->decoder->arena, type,
                        is_byte ? xg_decode_byte(cursor) : (uint64_t)xg_decode_signed(cursor));
}

static const xg_mlir_attribute *decode_double(xg_cursor *cursor) {
  return xg_mlir_number(cursor->decoder->arena, xg_mlir_element_type("f64"),
                        (uint64_t)xg_decode_signed(cursor));
}

static const xg_mlir_attribute *decode_boolean(xg_cursor *cursor) {
  return xg_mlir_number(cursor->decoder->arena, xg_mlir_element_type("i1"),
                        xg_decode_unsigned(cursor) != 0);
}

static const xg_mlir_attribute *decode_unit(xg_cursor *cursor) {
  return xg_mlir_number(cursor->decoder->arena, xg_mlir_element_type("i1"), 1);
}

static const xg_mlir_attribute *decode_byte(xg_cursor *cursor) {
  return xg_mlir_integer(cursor->decoder->arena, xg_decode_byte(cursor));
}

static const xg_mlir_attribute *decode_signed(xg_cursor *cursor) {
  return xg_mlir_integer(cursor->decoder->arena, xg_decode_signed(cursor));
}

static const xg_mlir_attribute *decode_list(xg_cursor *cursor) {
  xg_mlir_attribute *array = create(cursor, XG_MLIR_ARRAY);
  for (int left = xg_decode_count(cursor); left > 0; left--)
    xg_mlir_add(cursor->decoder->arena, array, NULL, decode_signed(cursor));
  return array;
}

static xg_mlir_attribute *decode_elements(xg_cursor *cursor, xg_mlir_type type) {
  xg_mlir_attribute *tensor = create(cursor, XG_MLIR_OPAQUE);
  xg_span bytes = xg_decode_blob(cursor);
  if (!cursor->decoder->error)
    xg_decode_fail(cursor, xg_mlir_tensor(cursor->decoder->arena, type, bytes, tensor));
  return tensor;
}

static const xg_mlir_attribute *decode_tensor(xg_cursor *cursor) {
  return decode_elements(cursor, xg_decode_type(cursor));
}

static const xg_mlir_attribute *decode_dense_array(xg_cursor *cursor) {
  xg_mlir_type element = xg_decode_type(cursor);
  int64_t count = xg_decode_count(cursor);
  xg_mlir_attribute *array =
      decode_elements(cursor, xg_mlir_tensor_type(cursor->decoder->arena, element, XG_LIST(count)));
  if (array->kind == XG_MLIR_TENSOR) array->kind = XG_MLIR_DENSE_ARRAY;
  return array;
}

static const xg_mlir_attribute *decode_type(xg_cursor *cursor) {
  return xg_mlir_type_attribute(cursor->decoder->arena, xg_decode_type(cursor));
}

static int decode_position(xg_cursor *cursor) {
  return (int)(xg_decode_unsigned(cursor) & INT_MAX);
}

static const xg_mlir_attribute *decode_place(xg_cursor *cursor, bool is_range) {
  xg_mlir_attribute *place = create(cursor, XG_MLIR_LOCATION);
  place->location.file = xg_mlir_string_of(xg_decode_attribute(cursor));
  int count = is_range ? xg_decode_count(cursor) : 2;
  if (count > 0) place->location.line = decode_position(cursor);
  if (count > 1) place->location.column = decode_position(cursor);
  return place;
}

static const xg_mlir_attribute *decode_point(xg_cursor *cursor) {
  return decode_place(cursor, false);
}

static const xg_mlir_attribute *decode_range(xg_cursor *cursor) {
  return decode_place(cursor, true);
}

static const xg_mlir_attribute *decode_named_location(xg_cursor *cursor) {
  xg_mlir_attribute *place = create(cursor, XG_MLIR_LOCATION);
  const char *name = xg_mlir_string_of(xg_decode_attribute(cursor));
  place->location = xg_mlir_named_location(name, xg_decode_location(cursor));
  return place;
}

static const xg_mlir_attribute *decode_first(xg_cursor *cursor) {
  return xg_decode_count(cursor) > 0 ? xg_decode_attribute(cursor) : &opaque;
}

static const xg_mlir_attribute *decode_if_present(xg_cursor *cursor) {
  return xg_decode_unsigned(cursor) ? xg_decode_attribute(cursor) : NULL;
}

// clang-format off
#define WORDS(...) {.words = (const char *const[]){__VA_ARGS__, NULL}}
#define FIELDS(...) {.fields = (const field_encoding[]){__VA_ARGS__, {0}}}
#define SUB_AXIS FIELDS({"pre_size", decode_signed}, {"size", decode_signed})
#define SHARDING {"mesh", xg_decode_attribute}, {"dimensions", decode_array}, {"replicated", decode_array}

static const attribute_encoding builtin_attributes[] = {
  [0] = {.decode = decode_array},
  [1] = {.decode = decode_dictionary},
  [2] = {.decode = decode_string},
  [3] = {.decode = decode_string},
  [4] = {.decode = xg_decode_attribute},  // A symbol.
  [6] = {.decode = decode_type},
  [7] = {.decode = decode_unit},
  [8] = {.decode = decode_number},
  [9] = {.decode = decode_number},
  [10] = {.decode = xg_decode_attribute},  // A call site: the callee's location comes first.
  [11] = {.decode = decode_point},
  [12] = {.decode = decode_first},  // Fused locations, without and with metadata.
  [13] = {.decode = decode_first},
  [14] = {.decode = decode_named_location},
  [17] = {.decode = decode_dense_array},
  [18] = {.decode = decode_tensor},
  [22] = {.decode = decode_range},
};

static const attribute_encoding vhlo_attributes[] = {
  [1] = {.decode = decode_array},
  [2] = {.decode = decode_boolean},
  [3] = WORDS("EQ", "NE", "GE", "GT", "LE", "LT"),
  [4] = WORDS("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"),
  [6] = {.decode = decode_dictionary},
  [7] = WORDS("FFT", "IFFT", "RFFT", "IRFFT"),
  [8] = {.decode = decode_number},
  [9] = {.decode = decode_number},
  [10] = FIELDS({"output_tuple_indices", decode_list}, {"operand_index", decode_signed},
                {"operand_tuple_indices", decode_list}),
  [11] = WORDS("DEFAULT", "HIGH", "HIGHEST"),
  [12] = WORDS("DEFAULT", "THREE_FRY", "PHILOX"),
  [13] = WORDS("", "UNIFORM", "NORMAL"),
  [14] = {.decode = decode_string},
  [15] = {.decode = decode_tensor},
  [16] = WORDS("TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
  [17] = {.decode = decode_type},
  [19] = WORDS("DEFAULT", "HIGHEST", "TOLERANCE"),
  [20] = FIELDS({"atol", decode_double}, {"rtol", decode_double}, {"ulps", decode_signed},
                {"mode", xg_decode_attribute}),
  [21] = SUB_AXIS,
  [22] = FIELDS({"name", xg_decode_attribute}, {"sub_axis_info", decode_if_present}),
  [23] = FIELDS({"mesh", xg_decode_attribute}, {"axes", xg_decode_attribute}),
  [24] = FIELDS({"name", xg_decode_attribute}, {"size", decode_signed}),
  [25] = FIELDS({"axes", xg_decode_attribute}, {"device_ids", xg_decode_optional_attribute}),
};

static const attribute_encoding shardy_attributes[] = {
  [0] = {.decode = decode_array},  // Manual axes.
  [1] = FIELDS({"name", decode_string}, {"size", decode_signed}),
  [2] = FIELDS({"axes", decode_array}, {"device_ids", decode_list}),
  [3] = SUB_AXIS,
  [4] = FIELDS({"name", decode_string}, {"sub_axis_info", xg_decode_optional_attribute}),
  [5] = FIELDS({"axes", decode_array}, {"is_closed", decode_byte}),
  [6] = FIELDS(SHARDING),
  [7] = {.decode = decode_array},  // A sharding for each value.
  [15] = FIELDS(SHARDING, {"unreduced", decode_array}),
  [16] = {.decode = decode_array},
  [17] = FIELDS(SHARDING, {"unreduced", decode_array}, {"reduction", decode_signed}),
};
// clang-format on

static attribute_encoding find_encoding(const char *dialect, uint64_t code) {
  if (strcmp(dialect, "vhlo") == 0 && code < XG_LENGTH(vhlo_attributes))
    return vhlo_attributes[code];
  if (strcmp(dialect, "builtin") == 0 && code < XG_LENGTH(builtin_attributes))
    return builtin_attributes[code];
  if (strcmp(dialect, "sdy") == 0 && code < XG_LENGTH(shardy_attributes))
    return shardy_attributes[code];
  return (attribute_encoding){0};
}

static const xg_mlir_attribute *decode_word(xg_cursor *cursor, const char *const *words) {
  for (uint64_t left = xg_decode_unsigned(cursor); left > 0 && *words; left--) words++;
  return *words ? xg_mlir_string(cursor->decoder->arena, *words) : &opaque;
}

static const xg_mlir_attribute *decode_fields(xg_cursor *cursor, const field_encoding *field) {
  xg_mlir_attribute *structure = create(cursor, XG_MLIR_DICTIONARY);
  for (; field->name; field++)
    xg_mlir_add(cursor->decoder->arena, structure, field->name, field->decode(cursor));
  return structure;
}

static const xg_mlir_attribute *decode_attribute_entry(xg_cursor *cursor, const xg_encoded *entry) {
  if (entry->is_text) return &opaque;
  attribute_encoding encoding = find_encoding(entry->dialect, xg_decode_unsigned(cursor));
  if (encoding.words) return decode_word(cursor, encoding.words);
  if (encoding.fields) return decode_fields(cursor, encoding.fields);
  return encoding.decode ? encoding.decode(cursor) : &opaque;
}

static const xg_mlir_attribute *decode_type_entry(xg_cursor *cursor, const xg_encoded *entry) {
  xg_arena *arena = cursor->decoder->arena;
  return xg_mlir_type_attribute(arena, entry->is_text
                                           ? xg_mlir_element_type(xg_span_copy(arena, entry->bytes))
                                           : xg_decode_type_entry(cursor, entry->dialect));
}

// An entry that refers to itself runs into the limit on depth.
static const xg_mlir_attribute *entry_at(xg_cursor *cursor, xg_encoded_vector *table,
                                         uint64_t index) {
  xg_decoder *decoder = cursor->decoder;
  if (!xg_check_index(cursor, index, table->count)) return &opaque;
  xg_encoded *entry = &table->items[index];
  if (entry->decoded) return entry->decoded;
  if (!xg_decode_enter(cursor)) return &opaque;
  xg_cursor inner = xg_cursor_over(decoder, entry->bytes);
  entry->decoded = table == &decoder->types ? decode_type_entry(&inner, entry)
                                            : decode_attribute_entry(&inner, entry);
  decoder->depth--;
  return entry->decoded;
}

const xg_mlir_attribute *xg_decode_attribute(xg_cursor *cursor) {
  return entry_at(cursor, &cursor->decoder->attributes, xg_decode_unsigned(cursor));
}

const xg_mlir_attribute *xg_decode_optional_attribute(xg_cursor *cursor) {
  bool is_present;
  uint64_t index = xg_decode_flagged(cursor, &is_present);
  return is_present ? entry_at(cursor, &cursor->decoder->attributes, index) : NULL;
}

xg_mlir_location xg_decode_location(xg_cursor *cursor) {
  const xg_mlir_attribute *place = xg_decode_attribute(cursor);
  return place->kind == XG_MLIR_LOCATION ? place->location : (xg_mlir_location){0};
}

xg_mlir_type xg_type_at(xg_cursor *cursor, uint64_t index) {
  return entry_at(cursor, &cursor->decoder->types, index)->type;
}

xg_mlir_type xg_decode_type(xg_cursor *cursor) {
  return xg_type_at(cursor, xg_decode_unsigned(cursor));
}
