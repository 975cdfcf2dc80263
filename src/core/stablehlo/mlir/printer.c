// Attributes in MLIR's syntax. They may share parts, so the text has a budget.
#include <inttypes.h>
#include <math.h>

#include "core/base/decimal.h"
#include "core/literal/element.h"
#include "core/stablehlo/mlir/mlir.h"

enum { MAX_TEXT_BYTES = 1 << 26 };

static void print_string(xg_text *text, xg_span string) {
  xg_text_append(text, "\"");
  for (size_t i = 0; i < string.length; i++) {
    unsigned char byte = (unsigned char)string.start[i];
    if (byte == '\\')
      xg_text_append(text, "\\\\");
    else if (byte < ' ' || byte > '~' || byte == '"')
      xg_text_printf(text, "\\%02X", byte);
    else
      xg_text_append_bytes(text, &byte, 1);
  }
  xg_text_append(text, "\"");
}

static void print_name(xg_text *text, const char *name) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
  if (*name && !xg_is_digit(*name) && !name[strspn(name, plain)])
    xg_text_append(text, name);
  else
    print_string(text, (xg_span){name, strlen(name)});
}

// A float needs a point. One that is not finite has no digits, and is given by its bits.
static void print_number(xg_text *text, xg_type type, uint64_t bits) {
  xg_element element = xg_element_from_bits(type, bits);
  if (type == XG_PRED) {
    xg_text_append(text, element.integer ? "true" : "false");
  } else if (xg_is_integer(type)) {
    xg_text_printf(text, type == XG_U64 ? "%" PRIu64 : "%" PRId64, element.integer);
  } else if (!isfinite(element.real)) {
    xg_text_printf(text, "0x%0*" PRIX64, 2 * xg_type_bytes(type), bits);
  } else {
    char digits[XG_DECIMAL_SIZE];
    xg_format_decimal(digits, type == XG_F64 ? 17 : 9, element.real);
    int whole = (int)strcspn(digits, ".e");
    xg_text_printf(text, "%.*s%s%s", whole, digits, digits[whole] == '.' ? "" : ".0",
                   digits + whole);
  }
}

static void print_element(xg_text *text, const xg_literal *literal, int64_t offset) {
  xg_type type = xg_component_type(literal->shape->type);
  int parts = xg_is_complex(literal->shape->type) ? 2 : 1, size = xg_type_bytes(type);
  for (int i = 0; i < parts; i++) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)literal->data + (offset * parts + i) * size, (size_t)size);
    if (parts > 1) xg_text_append(text, i ? "," : "(");
    print_number(text, type, bits);
  }
  if (parts > 1) xg_text_append(text, ")");
}

static void print_rows(xg_text *text, const xg_literal *literal, int dimension, int64_t *offset) {
  if (dimension == literal->shape->rank) {
    print_element(text, literal, (*offset)++);
    return;
  }
  xg_text_append(text, "[");
  for (int64_t i = 0; i < literal->shape->dimensions[dimension]; i++) {
    if (i) xg_text_append(text, ", ");
    print_rows(text, literal, dimension + 1, offset);
  }
  xg_text_append(text, "]");
}

static void print_tensor(xg_text *text, const xg_mlir_attribute *tensor) {
  const xg_shape *shape = tensor->type.shape;
  xg_text_append(text, "dense<");
  if (xg_element_count(shape) > 0) print_rows(text, &tensor->literal, 0, &(int64_t){0});
  xg_text_append(text, "> : tensor<");
  for (int i = 0; i < shape->rank; i++) xg_text_printf(text, "%" PRId64 "x", shape->dimensions[i]);
  xg_text_printf(text, "%s>", tensor->type.name);
}

static void print_dense_array(xg_text *text, const xg_mlir_attribute *array) {
  xg_text_printf(text, "array<%s", array->type.name);
  for (int64_t i = 0; i < xg_element_count(array->literal.shape); i++) {
    xg_text_append(text, i ? ", " : ": ");
    print_element(text, &array->literal, i);
  }
  xg_text_append(text, ">");
}

static xg_status print(xg_text *text, const xg_mlir_attribute *attribute, int depth);

static xg_status print_entries(xg_text *text, const xg_mlir_attribute *container, int depth) {
  bool has_names = container->kind == XG_MLIR_DICTIONARY;
  xg_text_append(text, has_names ? "{" : "[");
  for (int i = 0; i < container->entries.count; i++) {
    if (i) xg_text_append(text, ", ");
    if (has_names) print_name(text, container->entries.items[i].name);
    if (has_names) xg_text_append(text, " = ");
    XG_TRY(print(text, container->entries.items[i].value, depth + 1));
  }
  xg_text_append(text, has_names ? "}" : "]");
  return XG_OK;
}

static xg_status print(xg_text *text, const xg_mlir_attribute *attribute, int depth) {
  if (depth > XG_MAX_NESTING || text->length > MAX_TEXT_BYTES)
    return xg_unsupported("its attributes exceed the limits of 200 levels and 64 MiB of text");
  switch (attribute->kind) {
    case XG_MLIR_INTEGER:
    case XG_MLIR_FLOAT:
      print_number(text, attribute->type.shape->type, (uint64_t)attribute->integer);
      if (attribute->type.shape->type != XG_PRED)
        xg_text_printf(text, " : %s", attribute->type.name);
      break;
    case XG_MLIR_STRING: print_string(text, attribute->string); break;
    case XG_MLIR_TENSOR: print_tensor(text, attribute); break;
    case XG_MLIR_DENSE_ARRAY: print_dense_array(text, attribute); break;
    case XG_MLIR_ARRAY:
    case XG_MLIR_DICTIONARY: return print_entries(text, attribute, depth);
    default: xg_text_append(text, "unit");
  }
  return XG_OK;
}

xg_status xg_mlir_print_attribute(xg_text *text, const xg_mlir_attribute *attribute) {
  return print(text, attribute, 0);
}
