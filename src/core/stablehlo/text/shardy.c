// Shardy's attributes, as the dictionaries that its bytecode gives.
#include "core/stablehlo/text/parser.h"

static xg_mlir_attribute *create(xg_mlir_parser *parser, xg_mlir_kind kind) {
  return xg_mlir_attribute_create(parser->arena, kind);
}

static void add_integer(xg_mlir_parser *parser, xg_mlir_attribute *structure, const char *name) {
  xg_mlir_add(parser->arena, structure, name,
              xg_mlir_integer(parser->arena, xg_scan_integer(parser->scanner)));
}

static const xg_mlir_attribute *parse_name(xg_mlir_parser *parser) {
  return xg_mlir_string(parser->arena, xg_parse_string(parser).start);
}

// <["x"=2, "y"=4], device_ids=[...]>
const xg_mlir_attribute *xg_parse_mesh(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_attribute *mesh = create(parser, XG_MLIR_DICTIONARY),
                    *axes = create(parser, XG_MLIR_ARRAY);
  xg_scan_expect(scanner, '<');
  xg_scan_expect(scanner, '[');
  XG_SCAN_ITEMS(scanner, count, ']') {
    xg_mlir_attribute *axis = create(parser, XG_MLIR_DICTIONARY);
    xg_mlir_add(parser->arena, axis, "name", parse_name(parser));
    xg_scan_expect(scanner, '=');
    add_integer(parser, axis, "size");
    xg_mlir_add(parser->arena, axes, NULL, axis);
  }
  xg_mlir_add(parser->arena, mesh, "axes", axes);
  xg_scan_accept(scanner, ',');
  xg_parse_entries(parser, '>', mesh);
  return mesh;
}

// (2)4
const xg_mlir_attribute *xg_parse_sub_axis(xg_mlir_parser *parser) {
  xg_mlir_attribute *part = create(parser, XG_MLIR_DICTIONARY);
  xg_scan_expect(parser->scanner, '(');
  add_integer(parser, part, "pre_size");
  xg_scan_expect(parser->scanner, ')');
  add_integer(parser, part, "size");
  return part;
}

// {"x", "y":(2)4, ?}. The question mark leaves a dimension open.
static const xg_mlir_attribute *parse_axes(xg_mlir_parser *parser, bool *out_is_closed) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_attribute *axes = create(parser, XG_MLIR_ARRAY);
  *out_is_closed = true;
  xg_scan_expect(scanner, '{');
  XG_SCAN_ITEMS(scanner, count, '}') {
    *out_is_closed = !xg_scan_accept(scanner, '?');
    if (!*out_is_closed) continue;
    xg_mlir_attribute *reference = create(parser, XG_MLIR_DICTIONARY);
    xg_mlir_add(parser->arena, reference, "name", parse_name(parser));
    if (xg_scan_accept(scanner, ':'))
      xg_mlir_add(parser->arena, reference, "sub_axis_info", xg_parse_sub_axis(parser));
    xg_mlir_add(parser->arena, axes, NULL, reference);
  }
  return axes;
}

// A priority after a dimension orders Shardy's own propagation.
static const xg_mlir_attribute *parse_dimensions(xg_mlir_parser *parser) {
  xg_mlir_attribute *dimensions = create(parser, XG_MLIR_ARRAY);
  xg_scan_expect(parser->scanner, '[');
  XG_SCAN_ITEMS(parser->scanner, count, ']') {
    xg_mlir_attribute *dimension = create(parser, XG_MLIR_DICTIONARY);
    bool is_closed;
    xg_mlir_add(parser->arena, dimension, "axes", parse_axes(parser, &is_closed));
    xg_mlir_add(parser->arena, dimension, "is_closed", xg_mlir_integer(parser->arena, is_closed));
    if (xg_scan_accept(parser->scanner, 'p')) xg_scan_magnitude(parser->scanner);
    xg_mlir_add(parser->arena, dimensions, NULL, dimension);
  }
  return dimensions;
}

// <@mesh, [{"x"}, {}], replicated={"y"}, unreduced={"z"}>. A word before the braces names a
// reduction other than the sum.
const xg_mlir_attribute *xg_parse_shardy_sharding(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_attribute *sharding = create(parser, XG_MLIR_DICTIONARY);
  xg_scan_expect(scanner, '<');
  xg_mlir_add(
      parser->arena, sharding, "mesh",
      xg_scan_accept_word(scanner, "mesh") ? xg_parse_mesh(parser) : xg_parse_attribute(parser));
  xg_scan_expect(scanner, ',');
  xg_mlir_add(parser->arena, sharding, "dimensions", parse_dimensions(parser));
  for (int left = 2; left > 0 && xg_scan_accept(scanner, ','); left--) {
    const char *name = xg_parse_identifier(parser, "replicated or unreduced");
    xg_scan_expect(scanner, '=');
    if (xg_scan_peek(scanner) != '{' && !xg_span_is(xg_scan_word(scanner, "'{'"), "sum"))
      xg_mlir_add(parser->arena, sharding, "reduction", xg_mlir_integer(parser->arena, 1));
    xg_mlir_add(parser->arena, sharding, name, parse_axes(parser, &(bool){false}));
  }
  xg_scan_expect(scanner, '>');
  return sharding;
}

const xg_mlir_attribute *xg_parse_manual_axes(xg_mlir_parser *parser) {
  xg_mlir_attribute *axes = create(parser, XG_MLIR_ARRAY);
  xg_scan_expect(parser->scanner, '{');
  XG_SCAN_ITEMS(parser->scanner, count, '}') {
    xg_mlir_add(parser->arena, axes, NULL, parse_name(parser));
  }
  return axes;
}
