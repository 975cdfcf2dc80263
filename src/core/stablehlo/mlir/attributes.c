// Making attributes, and looking into them.
#include "core/literal/element.h"
#include "core/stablehlo/mlir/mlir.h"

xg_mlir_attribute *xg_mlir_attribute_create(xg_arena *arena, xg_mlir_kind kind) {
  xg_mlir_attribute *attribute = XG_NEW(arena, xg_mlir_attribute);
  attribute->kind = kind;
  return attribute;
}

const xg_mlir_attribute *xg_mlir_integer(xg_arena *arena, int64_t value) {
  xg_mlir_attribute *attribute = xg_mlir_attribute_create(arena, XG_MLIR_INTEGER);
  attribute->type = (xg_mlir_type){.shape = xg_scalar_shape(XG_S64), .name = "i64"};
  attribute->integer = value;
  return attribute;
}

const xg_mlir_attribute *xg_mlir_number(xg_arena *arena, xg_mlir_type type, uint64_t bits) {
  xg_type element = type.shape ? type.shape->type : XG_TUPLE;
  bool is_float = xg_is_float(element);
  if (!is_float && !xg_is_integer(element) && element != XG_PRED)
    return xg_mlir_attribute_create(arena, XG_MLIR_OPAQUE);
  xg_mlir_attribute *number =
      xg_mlir_attribute_create(arena, is_float ? XG_MLIR_FLOAT : XG_MLIR_INTEGER);
  bits &= UINT64_MAX >> (64 - xg_type_bits(element));
  number->type = type;
  number->integer = is_float ? (int64_t)bits : xg_element_from_bits(element, bits).integer;
  return number;
}

const xg_mlir_attribute *xg_mlir_type_attribute(xg_arena *arena, xg_mlir_type type) {
  xg_mlir_attribute *attribute = xg_mlir_attribute_create(arena, XG_MLIR_TYPE);
  attribute->type = type;
  return attribute;
}

const xg_mlir_attribute *xg_mlir_string(xg_arena *arena, const char *string) {
  xg_mlir_attribute *attribute = xg_mlir_attribute_create(arena, XG_MLIR_STRING);
  attribute->string = (xg_span){string, strlen(string)};
  return attribute;
}

void xg_mlir_add(xg_arena *arena, xg_mlir_attribute *container, const char *name,
                 const xg_mlir_attribute *value) {
  if (value) XG_PUSH(arena, &container->entries, (xg_mlir_entry){name, value});
}

// Older MLIR packs booleans eight to a byte, and writes one for all as 0x00 or 0xff.
static bool is_packed(const xg_shape *shape, xg_span bytes) {
  int64_t count = xg_element_count(shape);
  return shape->type == XG_PRED && count > 1 && (int64_t)bytes.length == xg_ceil_divide(count, 8);
}

static void copy_elements(const xg_literal *literal, xg_span bytes, bool are_bits) {
  xg_type type = literal->shape->type;
  uint8_t *data = literal->data;
  const uint8_t *raw = (const uint8_t *)bytes.start;
  int64_t size = xg_shape_bytes(literal->shape);
  if (type == XG_PRED) {
    for (int64_t i = 0; i < size; i++) data[i] = are_bits ? raw[i / 8] >> i % 8 & 1 : raw[i] != 0;
  } else if (xg_type_bits(type) < 8) {
    for (int64_t i = 0; i < size; i++) data[i] = raw[i] & ((1 << xg_type_bits(type)) - 1);
  } else if (size > 0) {
    memcpy(data, raw, (size_t)size);
  }
}

xg_status xg_mlir_tensor(xg_arena *arena, xg_mlir_type type, xg_span bytes,
                         xg_mlir_attribute *out_tensor) {
  const xg_shape *shape = type.shape;
  *out_tensor = (xg_mlir_attribute){.kind = XG_MLIR_OPAQUE};
  if (!shape || !xg_is_array(shape)) return XG_OK;
  bool are_bits = is_packed(shape, bytes);
  if (!are_bits && (int64_t)bytes.length != xg_shape_bytes(shape)) {
    if (bytes.length != (size_t)xg_type_bytes(shape->type))
      return xg_invalid("%zu bytes are not the elements of %s", bytes.length,
                        xg_shape_string(arena, shape));
    shape = xg_scalar_shape(shape->type);
  }
  xg_literal literal;
  XG_TRY(xg_literal_allocate(arena, shape, &literal));
  copy_elements(&literal, bytes, are_bits);
  *out_tensor = (xg_mlir_attribute){.kind = XG_MLIR_TENSOR, .type = type, .literal = literal};
  return XG_OK;
}

// JAX wraps an operation's name in its kind, which ends in a colon.
xg_mlir_location xg_mlir_named_location(const char *name, xg_mlir_location child) {
  if (*name && name[strlen(name) - 1] != ':') child.name = name;
  return child;
}

int xg_mlir_count(const xg_mlir_attribute *array) {
  return xg_mlir_is(array, XG_MLIR_ARRAY) ? array->entries.count : 0;
}

const xg_mlir_attribute *xg_mlir_item(const xg_mlir_attribute *array, int index) {
  return index < xg_mlir_count(array) ? array->entries.items[index].value : NULL;
}

const xg_mlir_attribute *xg_mlir_find(const xg_mlir_attribute *dictionary, const char *name) {
  for (int i = 0; xg_mlir_is(dictionary, XG_MLIR_DICTIONARY) && i < dictionary->entries.count; i++)
    if (strcmp(dictionary->entries.items[i].name, name) == 0)
      return dictionary->entries.items[i].value;
  return NULL;
}

const char *xg_mlir_string_of(const xg_mlir_attribute *string) {
  return xg_mlir_is(string, XG_MLIR_STRING) ? string->string.start : "";
}

int64_t xg_mlir_integer_or(const xg_mlir_attribute *integer, int64_t otherwise) {
  return xg_mlir_is(integer, XG_MLIR_INTEGER) ? integer->integer : otherwise;
}
