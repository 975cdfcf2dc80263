// Attributes in text. Those of StableHLO's own are enumerations, or lists of named fields.
#include "core/stablehlo/text/parser.h"

static const xg_mlir_attribute opaque = {.kind = XG_MLIR_OPAQUE};

static const xg_mlir_attribute *parse_array(xg_mlir_parser *parser) {
  xg_mlir_attribute *array = xg_mlir_attribute_create(parser->arena, XG_MLIR_ARRAY);
  XG_SCAN_ITEMS(parser->scanner, count, ']') {
    xg_mlir_add(parser->arena, array, NULL, xg_parse_attribute(parser));
  }
  return array;
}

void xg_parse_entries(xg_mlir_parser *parser, char closing, xg_mlir_attribute *dictionary) {
  XG_SCAN_ITEMS(parser->scanner, count, closing) {
    const char *name = xg_parse_identifier(parser, "an attribute's name");
    const xg_mlir_attribute *value = NULL;
    if (!xg_scan_accept(parser->scanner, '='))
      value = xg_mlir_number(parser->arena, xg_mlir_element_type("i1"), 1);
    else
      value = strcmp(name, "sub_axis_info") == 0 ? xg_parse_sub_axis(parser)
                                                 : xg_parse_attribute(parser);
    xg_mlir_add(parser->arena, dictionary, name, value);
  }
}

static const xg_mlir_attribute *parse_dictionary(xg_mlir_parser *parser, char closing) {
  xg_mlir_attribute *dictionary = xg_mlir_attribute_create(parser->arena, XG_MLIR_DICTIONARY);
  xg_parse_entries(parser, closing, dictionary);
  return dictionary;
}

// "[b, 0, 1, f]": two letters, and the place of each spatial dimension.
static void parse_labels(xg_mlir_parser *parser, const char *letters, const char *const *names,
                         xg_mlir_attribute *labels) {
  xg_scanner *scanner = parser->scanner;
  xg_arena *arena = parser->arena;
  const xg_mlir_attribute *places[XG_MAX_RANK] = {0};
  xg_scan_expect(scanner, '[');
  XG_SCAN_ITEMS(scanner, place, ']') {
    const char *where = scanner->at;
    int letter = xg_scan_accept(scanner, letters[0])   ? 0
                 : xg_scan_accept(scanner, letters[1]) ? 1
                                                       : -1;
    uint64_t spatial = letter < 0 ? xg_scan_magnitude(scanner) : 0;
    if (place == XG_MAX_RANK || spatial >= XG_MAX_RANK)
      XG_PARSE_INVALID(parser, where, "a convolution has at most %d dimensions", XG_MAX_RANK);
    else if (letter < 0)
      places[spatial] = xg_mlir_integer(arena, place);
    else
      xg_mlir_add(arena, labels, names[letter], xg_mlir_integer(arena, place));
  }
  xg_mlir_attribute *spatial = xg_mlir_attribute_create(arena, XG_MLIR_ARRAY);
  for (int i = 0; i < XG_MAX_RANK; i++) xg_mlir_add(arena, spatial, NULL, places[i]);
  xg_mlir_add(arena, labels, names[2], spatial);
}

const xg_mlir_attribute *xg_parse_convolution_labels(xg_mlir_parser *parser) {
  static const char *const names[3][3] = {
      {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
      {"kernel_input_feature_dimension", "kernel_output_feature_dimension",
       "kernel_spatial_dimensions"},
      {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"}};
  xg_mlir_attribute *labels = xg_mlir_attribute_create(parser->arena, XG_MLIR_DICTIONARY);
  parse_labels(parser, "bf", names[0], labels);
  xg_scan_expect(parser->scanner, 'x');
  parse_labels(parser, "io", names[1], labels);
  xg_parse_expect(parser, "->");
  parse_labels(parser, "bf", names[2], labels);
  return labels;
}

// After '<': fields, or else words, of which the last is an enumeration's value.
static const xg_mlir_attribute *parse_structure(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_scan_accept_word(scanner, "raw");
  if (xg_scan_peek(scanner) == '>' || xg_scan_peek_past_name(scanner) == '=')
    return parse_dictionary(parser, '>');
  const xg_mlir_attribute *value = NULL;
  if (xg_scan_peek(scanner) == '[') value = xg_parse_convolution_labels(parser);
  while (!scanner->error && !xg_scan_accept(scanner, '>'))
    value = xg_mlir_string(parser->arena, xg_parse_identifier(parser, "a word or '>'"));
  return value ? value : &opaque;
}

// After '#'.
static const xg_mlir_attribute *parse_dialect_attribute(xg_mlir_parser *parser) {
  static const char *const dialects[] = {"stablehlo", "chlo", "mhlo", NULL};
  xg_scanner *scanner = parser->scanner;
  const char *where = scanner->at, *name = xg_parse_identifier(parser, "a dialect or an alias");
  if (xg_scan_peek(scanner) != '<') {
    const xg_mlir_attribute *aliased = xg_map_find(&parser->aliases, name, strlen(name));
    if (!aliased && !strchr(name, '.'))
      XG_PARSE_INVALID(parser, where, "the alias #%.100s is not defined", name);
    return aliased ? aliased : &opaque;
  }
  if (strcmp(name, "sdy.mesh") == 0) return xg_parse_mesh(parser);
  if (strcmp(name, "sdy.sharding") == 0) return xg_parse_shardy_sharding(parser);
  const xg_mlir_attribute *value = NULL;
  if (strcmp(name, "sdy.sharding_per_value") == 0 && xg_scan_accept(scanner, '<'))
    value = xg_parse_attribute(parser);
  else if (xg_scan_accept_text(scanner, "<manual_axes"))
    value = xg_parse_manual_axes(parser);
  if (value) xg_scan_expect(scanner, '>');
  if (value) return value;
  if (xg_span_find((xg_span){name, strcspn(name, ".")}, dialects) >= 0 &&
      strcmp(name, "stablehlo.bounds") != 0 && xg_scan_accept(scanner, '<'))
    return parse_structure(parser);
  xg_skip_angles(parser);
  return &opaque;
}

// A word in capitals is an enumeration's value, and any other a type.
static const xg_mlir_attribute *parse_word(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_span word = xg_peek_identifier(scanner);
  if (xg_span_is(word, "true") || xg_span_is(word, "false")) return xg_parse_number(parser);
  if (xg_scan_accept_word(scanner, "unit")) return &opaque;
  if (xg_scan_accept_word(scanner, "dense")) return xg_parse_dense(parser);
  if (xg_scan_accept_word(scanner, "array")) return xg_parse_dense_array(parser);
  if (xg_scan_accept_word(scanner, "dense_resource")) {
    xg_scan_reject(
        scanner, word.start,
        xg_unsupported("this constant's values were elided or set apart when the module "
                       "was printed. Print them in place, or use the module's bytecode"));
    return &opaque;
  }
  if (word.length > 0 && word.start[0] >= 'A' && word.start[0] <= 'Z')
    return xg_mlir_string(parser->arena, xg_parse_identifier(parser, "a word"));
  return xg_mlir_type_attribute(parser->arena, xg_parse_type(parser));
}

// Angles alone stand for an attribute whose kind its place implies.
static const xg_mlir_attribute *parse_angles(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *start = scanner->at;
  xg_scan_expect(scanner, '<');
  if (xg_scan_peek(scanner) != '@' && !xg_scan_accept_text(scanner, "mesh<"))
    return parse_structure(parser);
  xg_scan_resume(scanner, start);
  return xg_parse_shardy_sharding(parser);
}

static const xg_mlir_attribute *parse_any(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  char first = xg_scan_peek(scanner);
  if (first == '-' || xg_is_digit(first)) return xg_parse_number(parser);
  if (first == '<') return parse_angles(parser);
  if (xg_scan_accept(scanner, '[')) return parse_array(parser);
  if (xg_scan_accept(scanner, '{')) return parse_dictionary(parser, '}');
  if (xg_scan_accept(scanner, '#')) return parse_dialect_attribute(parser);
  if (xg_scan_accept(scanner, '@'))
    return xg_mlir_string(parser->arena, xg_parse_identifier(parser, "a symbol"));
  if (first != '"') return parse_word(parser);
  xg_mlir_attribute *string = xg_mlir_attribute_create(parser->arena, XG_MLIR_STRING);
  string->string = xg_parse_string(parser);
  return string;
}

const xg_mlir_attribute *xg_parse_attribute(xg_mlir_parser *parser) {
  if (!xg_parse_enter(parser)) return &opaque;
  const xg_mlir_attribute *attribute = parse_any(parser);
  parser->depth--;
  return attribute;
}
