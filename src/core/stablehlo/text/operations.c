// Operations in the generic form, regions, and the names of values.
#include "core/stablehlo/text/parser.h"

static xg_span parse_value_name(xg_mlir_parser *parser) {
  xg_scan_expect(parser->scanner, '%');
  return xg_scan_word(parser->scanner, "a value's name");
}

// Hides what the name stood for, until the region ends.
static void bind(xg_mlir_parser *parser, xg_span name, xg_mlir_value **values, int count) {
  void **slot = xg_map_slot(parser->arena, &parser->values, name.start, name.length);
  if (!*slot) *slot = XG_NEW(parser->arena, xg_mlir_value_vector);
  xg_mlir_value_vector *binding = *slot;
  XG_PUSH(parser->arena, &parser->hidden, (xg_hidden_name){binding, *binding});
  *binding = (xg_mlir_value_vector){values, count, count};
}

xg_mlir_value *xg_parse_operand(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *where = scanner->at;
  xg_span name = parse_value_name(parser);
  uint64_t index = xg_scan_accept(scanner, '#') ? xg_scan_magnitude(scanner) : 0;
  const xg_mlir_value_vector *binding = xg_map_find(&parser->values, name.start, name.length);
  if (binding && index < (uint64_t)binding->count) return binding->items[index];
  XG_PARSE_INVALID(parser, where, "this value is not defined before its use");
  return NULL;
}

xg_named_value xg_parse_argument(xg_mlir_parser *parser, xg_mlir_attribute *attributes) {
  xg_named_value argument = {parse_value_name(parser), XG_NEW(parser->arena, xg_mlir_value)};
  xg_scan_expect(parser->scanner, ':');
  argument.value->type = xg_parse_type(parser);
  if (attributes) {
    xg_mlir_attribute *own = xg_mlir_attribute_create(parser->arena, XG_MLIR_DICTIONARY);
    if (xg_scan_accept(parser->scanner, '{')) xg_parse_entries(parser, '}', own);
    xg_mlir_add(parser->arena, attributes, NULL, own);
  }
  xg_parse_location(parser, &argument.value->location);
  return argument;
}

xg_named_value_vector xg_parse_arguments(xg_mlir_parser *parser, xg_mlir_attribute *attributes) {
  xg_named_value_vector arguments = {0};
  xg_scan_expect(parser->scanner, '(');
  XG_SCAN_ITEMS(parser->scanner, count, ')') {
    XG_PUSH(parser->arena, &arguments, xg_parse_argument(parser, attributes));
  }
  return arguments;
}

void xg_parse_region(xg_mlir_parser *parser, xg_mlir_operation *operation,
                     xg_named_value_vector arguments) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_region region = {0};
  int outer_count = parser->hidden.count;
  xg_scan_expect(scanner, '{');
  if (!xg_parse_enter(parser)) return;
  if (xg_scan_accept(scanner, '^')) {
    xg_scan_word(scanner, "a label");
    if (xg_scan_peek(scanner) == '(') arguments = xg_parse_arguments(parser, NULL);
    xg_scan_expect(scanner, ':');
  }
  for (int i = 0; i < arguments.count; i++) {
    XG_PUSH(parser->arena, &region.arguments, arguments.items[i].value);
    bind(parser, arguments.items[i].name, &arguments.items[i].value, 1);
  }
  while (!scanner->error && !xg_scan_accept(scanner, '}'))
    XG_PUSH(parser->arena, &region.operations, xg_parse_operation(parser));
  while (parser->hidden.count > outer_count) {
    xg_hidden_name hidden = parser->hidden.items[--parser->hidden.count];
    *hidden.binding = hidden.previous;
  }
  parser->depth--;
  XG_PUSH(parser->arena, &operation->regions, region);
}

xg_mlir_operation *xg_create_operation(xg_mlir_parser *parser, const char *spelling) {
  static const char *const dialects[] = {"stablehlo", "func", "builtin", "mhlo", NULL};
  xg_mlir_operation *operation = XG_NEW(parser->arena, xg_mlir_operation);
  xg_span dialect = {spelling, strcspn(spelling, ".")};
  bool is_known = spelling[dialect.length] && xg_span_find(dialect, dialects) >= 0;
  operation->spelling = spelling;
  operation->name = spelling + (is_known ? dialect.length + 1 : 0);
  operation->attributes.kind = XG_MLIR_DICTIONARY;
  operation->location.line = parser->position.line;
  operation->location.column = parser->position.column;
  return operation;
}

// (operands) <{properties}> (regions) {attributes} : type
static xg_mlir_type_vector parse_generic_form(xg_mlir_parser *parser,
                                              xg_mlir_operation *operation) {
  xg_scanner *scanner = parser->scanner;
  xg_scan_expect(scanner, '(');
  XG_SCAN_ITEMS(scanner, count, ')') {
    XG_PUSH(parser->arena, &operation->operands, xg_parse_operand(parser));
  }
  if (xg_scan_accept(scanner, '<')) {
    xg_scan_expect(scanner, '{');
    xg_parse_entries(parser, '}', &operation->attributes);
    xg_scan_expect(scanner, '>');
  }
  if (xg_scan_accept(scanner, '(')) {
    XG_SCAN_ITEMS(scanner, count, ')') {
      xg_parse_region(parser, operation, (xg_named_value_vector){0});
    }
  }
  if (xg_scan_accept(scanner, '{')) xg_parse_entries(parser, '}', &operation->attributes);
  xg_scan_expect(scanner, ':');
  return xg_parse_signature(parser);
}

// VHLO gives the fields of these structures as attributes of the operation itself.
static void flatten_attributes(xg_arena *arena, xg_mlir_attribute *attributes) {
  static const char *const structures[] = {"algorithm",
                                           "dimension_numbers",
                                           "dot_dimension_numbers",
                                           "ragged_dot_dimension_numbers",
                                           "scatter_dimension_numbers",
                                           NULL};
  enum { MOST_FIELDS = 16 };  // An alias could otherwise lend a long list to every operation.
  for (int i = 0; structures[i]; i++) {
    const xg_mlir_attribute *structure = xg_mlir_find(attributes, structures[i]);
    if (!xg_mlir_is(structure, XG_MLIR_DICTIONARY)) continue;
    for (int k = 0; k < xg_min(structure->entries.count, MOST_FIELDS); k++)
      XG_PUSH(arena, &attributes->entries, structure->entries.items[k]);
  }
  xg_mlir_add(arena, attributes, "channel_id",
              xg_mlir_find(xg_mlir_find(attributes, "channel_handle"), "handle"));
}

typedef struct {
  xg_span name;
  int64_t count;
} result_name;
typedef XG_VECTOR(result_name) result_name_vector;

// "%a, %b:2 =", if that comes next.
static result_name_vector parse_result_names(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  result_name_vector names = {0};
  if (xg_scan_peek(scanner) != '%') return names;
  XG_SCAN_ITEMS(scanner, count, '=') {
    result_name result = {parse_value_name(parser), 1};
    if (xg_scan_accept(scanner, ':'))
      result.count = xg_clamp(xg_scan_integer(scanner), 0, INT32_MAX);
    XG_PUSH(parser->arena, &names, result);
  }
  return names;
}

// A pretty form may list operands' types too, but the results' come last.
static void define_results(xg_mlir_parser *parser, const char *where, xg_mlir_operation *operation,
                           result_name_vector names, xg_mlir_type_vector types, bool is_generic) {
  int64_t count = names.count == 0 && is_generic ? types.count : 0;
  for (int i = 0; i < names.count; i++) count += names.items[i].count;
  if (count > types.count || (is_generic && count != types.count))
    XG_PARSE_INVALID(parser, where, "this names %lld results, but gives the types of %d",
                     (long long)count, types.count);
  if (parser->scanner->error) return;
  for (int i = types.count - (int)count; i < types.count; i++) {
    XG_PUSH(parser->arena, &operation->results, XG_NEW(parser->arena, xg_mlir_value));
    operation->results.items[operation->results.count - 1]->type = types.items[i];
  }
  for (int i = 0, first = 0; i < names.count && count > 0; first += (int)names.items[i++].count)
    bind(parser, names.items[i].name, operation->results.items + first, (int)names.items[i].count);
}

xg_mlir_operation *xg_parse_operation(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *where = scanner->at;
  xg_source_seek(&parser->position, where);
  result_name_vector names = parse_result_names(parser);
  bool is_generic = xg_scan_peek(scanner) == '"';
  xg_mlir_operation *operation =
      xg_create_operation(parser, xg_parse_identifier(parser, "an operation"));
  xg_mlir_type_vector types =
      is_generic ? parse_generic_form(parser, operation) : xg_parse_pretty_form(parser, operation);
  flatten_attributes(parser->arena, &operation->attributes);
  xg_parse_location(parser, &operation->location);
  define_results(parser, where, operation, names, types, is_generic);
  return operation;
}
