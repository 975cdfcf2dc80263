// Numbers, and tensors of them. Their type comes after them, so they are passed over first and read
// once it is known.
#include <inttypes.h>

#include "core/literal/element.h"
#include "core/stablehlo/text/parser.h"

static const xg_mlir_attribute opaque = {.kind = XG_MLIR_OPAQUE};

static uint64_t read_hexadecimal(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *next = scanner->at;
  uint64_t value = 0;
  for (; next < scanner->end && xg_hexadecimal_digit(*next) >= 0; next++)
    value = value << 4 | (uint64_t)xg_hexadecimal_digit(*next);
  if (next == scanner->at || next - scanner->at > 16)
    xg_scan_expected(scanner, "from 1 to 16 hexadecimal digits");
  xg_scan_resume(scanner, next);
  return value;
}

// A float in hexadecimal is given by its bits. An integer without a sign may use all of its own.
static uint64_t read_bits(xg_mlir_parser *parser, xg_type type) {
  xg_scanner *scanner = parser->scanner;
  const char *start = scanner->at;
  uint64_t mask = type == XG_PRED ? 1 : UINT64_MAX >> (64 - xg_type_bits(type));
  if (xg_scan_accept_text(scanner, "0x")) return read_hexadecimal(parser) & mask;
  if (xg_is_float(type)) return xg_float_encode(type, xg_scan_decimal(scanner));
  if (type == XG_PRED) return xg_scan_boolean(scanner);
  bool is_negative = xg_scan_accept(scanner, '-');
  uint64_t magnitude = xg_scan_magnitude(scanner);
  if (magnitude > (is_negative ? mask / 2 + 1 : mask))
    XG_PARSE_INVALID(parser, start, "this number does not fit in %s", xg_mlir_spelling(type));
  return (is_negative ? -magnitude : magnitude) & mask;
}

static bool is_real(xg_mlir_type type) {
  return type.shape && xg_is_array(type.shape) && type.shape->rank == 0 &&
         !xg_is_complex(type.shape->type);
}

// In an operation's own syntax, what follows a colon is the operation's type and not the number's.
static bool accept_number_type(xg_scanner *scanner) {
  const char *colon = scanner->at;
  if (!xg_scan_accept(scanner, ':')) return false;
  char first = xg_scan_peek(scanner);
  if (first && strchr("bfisu", first)) return true;
  xg_scan_resume(scanner, colon);
  return false;
}

const xg_mlir_attribute *xg_parse_number(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *start = scanner->at;
  xg_span word = xg_scan_word(scanner, "a number");
  if (xg_scan_accept(scanner, '+')) xg_scan_word(scanner, "an exponent");
  bool is_boolean = xg_span_is(word, "true") || xg_span_is(word, "false");
  const char *implied = is_boolean ? "i1" : xg_span_contains(word, ".") ? "f64" : "i64";
  const char *digits_end = scanner->at;
  xg_mlir_type type =
      accept_number_type(scanner) ? xg_parse_type(parser) : xg_mlir_element_type(implied);
  const char *end = scanner->at;
  if (!is_real(type)) return &opaque;
  xg_scan_resume(scanner, start);
  uint64_t bits = read_bits(parser, type.shape->type);
  if (scanner->at != digits_end) xg_scan_expected(scanner, "the end of the number");
  xg_scan_resume(scanner, end);
  return xg_mlir_number(parser->arena, type, bits);
}

static void read_element(xg_mlir_parser *parser, xg_type type, xg_text *bytes) {
  xg_type component = xg_component_type(type);
  if (xg_is_complex(type)) xg_scan_expect(parser->scanner, '(');
  for (int part = 0; part <= xg_is_complex(type); part++) {
    if (part) xg_scan_expect(parser->scanner, ',');
    uint64_t bits = read_bits(parser, component);
    xg_text_append_bytes(bytes, &bits, (size_t)xg_type_bytes(component));
  }
  if (xg_is_complex(type)) xg_scan_expect(parser->scanner, ')');
}

static void read_rows(xg_mlir_parser *parser, const xg_shape *shape, int dimension,
                      xg_text *bytes) {
  xg_scanner *scanner = parser->scanner;
  if (dimension == shape->rank) {
    read_element(parser, shape->type, bytes);
    return;
  }
  const char *start = scanner->at;
  int64_t count = 0;
  xg_scan_expect(scanner, '[');
  for (; xg_scan_has_item(scanner, count, ']'); count++)
    read_rows(parser, shape, dimension + 1, bytes);
  if (count != shape->dimensions[dimension])
    XG_PARSE_INVALID(parser, start, "this list has %" PRId64 " items, but its type needs %" PRId64,
                     count, shape->dimensions[dimension]);
}

static void read_raw_bytes(xg_mlir_parser *parser, xg_text *bytes) {
  xg_scanner *scanner = parser->scanner;
  xg_parse_expect(parser, "\"0x");
  const char *next = scanner->at;
  for (; scanner->end - next >= 2; next += 2) {
    int high = xg_hexadecimal_digit(next[0]), low = xg_hexadecimal_digit(next[1]);
    if (high < 0 || low < 0) break;
    xg_text_append_bytes(bytes, &(uint8_t){(uint8_t)(high * 16 + low)}, 1);
  }
  xg_scan_resume(scanner, next);
  xg_scan_expect(scanner, '"');
}

// Consumes the bytes.
static xg_mlir_attribute *make_tensor(xg_mlir_parser *parser, const char *where, xg_mlir_type type,
                                      xg_text *bytes) {
  xg_mlir_attribute *tensor = xg_mlir_attribute_create(parser->arena, XG_MLIR_OPAQUE);
  xg_span raw = {xg_text_string(bytes), bytes->length};
  xg_status problem =
      parser->scanner->error ? XG_OK : xg_mlir_tensor(parser->arena, type, raw, tensor);
  if (problem) xg_scan_reject(parser->scanner, where, problem);
  xg_text_release(bytes);
  return tensor;
}

const xg_mlir_attribute *xg_parse_dense(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_scan_expect(scanner, '<');
  const char *start = scanner->at, *closing = memchr(start, '>', (size_t)(scanner->end - start));
  xg_scan_resume(scanner, closing ? closing : scanner->end);
  xg_scan_expect(scanner, '>');
  xg_scan_expect(scanner, ':');
  xg_mlir_type type = xg_parse_type(parser);
  const char *end = scanner->at;
  if (!type.shape || !xg_is_array(type.shape)) return xg_mlir_type_attribute(parser->arena, type);
  xg_text bytes = {0};
  xg_scan_resume(scanner, start);
  if (xg_scan_peek(scanner) == '"') {
    read_raw_bytes(parser, &bytes);
  } else if (xg_scan_peek(scanner) == '[') {
    read_rows(parser, type.shape, 0, &bytes);
  } else if (xg_scan_peek(scanner) != '>') {
    read_element(parser, type.shape->type, &bytes);
    if (type.shape->type == XG_PRED && bytes.data[0]) bytes.data[0] = (char)0xff;
  }
  xg_scan_expect(scanner, '>');
  xg_scan_resume(scanner, end);
  return make_tensor(parser, start, type, &bytes);
}

const xg_mlir_attribute *xg_parse_dense_array(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *start = scanner->at;
  xg_scan_expect(scanner, '<');
  xg_mlir_type element = xg_parse_type(parser);
  if (!is_real(element)) XG_PARSE_INVALID(parser, start, "an array needs a type of numbers");
  xg_scan_accept(scanner, ':');
  xg_text bytes = {0};
  int64_t count = 0;
  for (; xg_scan_has_item(scanner, count, '>'); count++)
    read_element(parser, element.shape->type, &bytes);
  xg_mlir_attribute *array = make_tensor(
      parser, start, xg_mlir_tensor_type(parser->arena, element, XG_LIST(count)), &bytes);
  if (array->kind == XG_MLIR_TENSOR) array->kind = XG_MLIR_DENSE_ARRAY;
  return array;
}
