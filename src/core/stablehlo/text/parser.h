// What the parts of the parser share. Each reads one kind of phrase at the scanner's cursor, and
// after a failure gives something harmless (see core/text/reader/scanner.h).
#ifndef XG_CORE_STABLEHLO_TEXT_PARSER_H
#define XG_CORE_STABLEHLO_TEXT_PARSER_H

#include "core/base/map.h"
#include "core/stablehlo/mlir/mlir.h"
#include "core/text/reader/source.h"

// A location may name an alias that is defined at the end of the text, so all are read last.
typedef struct {
  xg_mlir_location *location;
  const char *text;
} xg_pending_location;

// What a name stood for before a region gave it another meaning.
typedef struct {
  xg_mlir_value_vector *binding, previous;
} xg_hidden_name;

typedef struct {
  xg_arena *arena;
  xg_scanner *scanner;
  xg_source_position position;
  xg_map values, types, aliases, location_aliases;
  XG_VECTOR(xg_hidden_name) hidden;
  XG_VECTOR(xg_pending_location) pending;
  int depth;
} xg_mlir_parser;

#define XG_PARSE_INVALID(parser, where, ...) \
  xg_scan_reject((parser)->scanner, where, xg_invalid(__VA_ARGS__))

// tokens.c
bool xg_parse_enter(xg_mlir_parser *parser);  // Fails past the limit. Leave by decrementing.
xg_span xg_peek_identifier(const xg_scanner *scanner);
const char *xg_parse_identifier(xg_mlir_parser *parser, const char *what);  // Or a quoted name.
xg_span xg_parse_string(xg_mlir_parser *parser);
void xg_parse_expect(xg_mlir_parser *parser, const char *text);
void xg_skip_angles(xg_mlir_parser *parser);  // From a '<' to its '>', if one comes next.
int xg_hexadecimal_digit(char character);     // Or -1.

// types.c
typedef XG_VECTOR(xg_mlir_type) xg_mlir_type_vector;
xg_mlir_type xg_parse_type(xg_mlir_parser *parser);
// The types of an operation after its colon: those after an arrow, if there is one.
xg_mlir_type_vector xg_parse_signature(xg_mlir_parser *parser);

// numbers.c
const xg_mlir_attribute *xg_parse_number(xg_mlir_parser *parser);
const xg_mlir_attribute *xg_parse_dense(xg_mlir_parser *parser);        // After `dense`.
const xg_mlir_attribute *xg_parse_dense_array(xg_mlir_parser *parser);  // After `array`.

// attributes.c
const xg_mlir_attribute *xg_parse_attribute(xg_mlir_parser *parser);
// Adds `name = value, ...` up to the closing character, which it consumes.
void xg_parse_entries(xg_mlir_parser *parser, char closing, xg_mlir_attribute *dictionary);
const xg_mlir_attribute *xg_parse_convolution_labels(xg_mlir_parser *parser);

// shardy.c
const xg_mlir_attribute *xg_parse_mesh(xg_mlir_parser *parser);
const xg_mlir_attribute *xg_parse_sub_axis(xg_mlir_parser *parser);
const xg_mlir_attribute *xg_parse_shardy_sharding(xg_mlir_parser *parser);
const xg_mlir_attribute *xg_parse_manual_axes(xg_mlir_parser *parser);

// locations.c
void xg_parse_location(xg_mlir_parser *parser, xg_mlir_location *location);  // If one comes next.
void xg_parse_location_alias(xg_mlir_parser *parser, xg_span name);
void xg_resolve_locations(xg_mlir_parser *parser);

// operations.c
typedef struct {
  xg_span name;
  xg_mlir_value *value;
} xg_named_value;
typedef XG_VECTOR(xg_named_value) xg_named_value_vector;

xg_mlir_value *xg_parse_operand(xg_mlir_parser *parser);
// "%name: type". Its attributes, if it may have any, are added to the array.
xg_named_value xg_parse_argument(xg_mlir_parser *parser, xg_mlir_attribute *attributes);
xg_named_value_vector xg_parse_arguments(xg_mlir_parser *parser, xg_mlir_attribute *attributes);
// Adds a region in braces, whose arguments have been read already or else follow a label in it.
void xg_parse_region(xg_mlir_parser *parser, xg_mlir_operation *operation,
                     xg_named_value_vector arguments);
xg_mlir_operation *xg_create_operation(xg_mlir_parser *parser, const char *spelling);
xg_mlir_operation *xg_parse_operation(xg_mlir_parser *parser);

// forms.c. Reads what follows an operation's name in its pretty form, and gives its types.
xg_mlir_type_vector xg_parse_pretty_form(xg_mlir_parser *parser, xg_mlir_operation *operation);

#endif
