// Types in text.
#include "core/stablehlo/text/parser.h"

// "4x?x8xf32>". An encoding after the element type holds only bounds or sparsity.
static xg_mlir_type parse_tensor(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  int64_t sizes[XG_MAX_RANK + 1];
  int rank = 0;
  while (xg_is_digit(xg_scan_peek(scanner)) || xg_scan_peek(scanner) == '?' ||
         xg_scan_peek(scanner) == '*') {
    bool is_dynamic = xg_scan_accept(scanner, '?') || xg_scan_accept(scanner, '*');
    rank = (int)xg_min(rank + 1, XG_LENGTH(sizes));
    sizes[rank - 1] = is_dynamic ? -1 : xg_scan_integer(scanner);
    xg_scan_expect(scanner, 'x');
  }
  xg_mlir_type element = xg_parse_type(parser);
  if (xg_scan_accept(scanner, ',')) xg_parse_attribute(parser);
  xg_scan_expect(scanner, '>');
  return xg_mlir_tensor_type(parser->arena, element, (xg_list){rank, sizes});
}

// Most types are written many times. One without brackets inside ends at the first '>'.
static xg_mlir_type parse_known_tensor(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *start = scanner->at;
  xg_span word = xg_peek_identifier(scanner);
  const char *after = word.start + word.length;
  if (after == scanner->end || *after != '>') return parse_tensor(parser);
  const xg_mlir_type *known = xg_map_find(&parser->types, start, word.length);
  if (known) {
    xg_scan_resume(scanner, after + 1);
    return *known;
  }
  xg_mlir_type type = parse_tensor(parser);
  *xg_map_slot(parser->arena, &parser->types, start, word.length) =
      xg_arena_copy(parser->arena, &type, sizeof type);
  return type;
}

static xg_mlir_type_vector parse_list(xg_mlir_parser *parser, char closing) {
  xg_mlir_type_vector types = {0};
  XG_SCAN_ITEMS(parser->scanner, count, closing) {
    XG_PUSH(parser->arena, &types, xg_parse_type(parser));
  }
  return types;
}

static xg_mlir_type parse_named_type(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  if (xg_scan_accept_text(scanner, "tensor<")) return parse_known_tensor(parser);
  if (xg_scan_accept_text(scanner, "tuple<")) {
    xg_mlir_type_vector elements = parse_list(parser, '>');
    return xg_mlir_tuple_type(parser->arena, elements.count, elements.items);
  }
  if (xg_scan_accept_text(scanner, "complex<")) {
    xg_mlir_type component = xg_parse_type(parser);
    xg_scan_expect(scanner, '>');
    return xg_mlir_complex_type(component);
  }
  const char *mark = xg_scan_accept(scanner, '!') ? "!" : "";
  const char *name = xg_parse_identifier(parser, "a type");
  xg_skip_angles(parser);
  if (strcmp(name, "mhlo.token") == 0) name = "stablehlo.token";
  return xg_mlir_element_type(xg_arena_printf(parser->arena, "%s%.100s", mark, name));
}

xg_mlir_type xg_parse_type(xg_mlir_parser *parser) {
  xg_mlir_type type = {.name = "a function"};
  if (!xg_parse_enter(parser)) return type;
  if (xg_scan_peek(parser->scanner) == '(')
    xg_parse_signature(parser);
  else
    type = parse_named_type(parser);
  parser->depth--;
  return type;
}

xg_mlir_type_vector xg_parse_signature(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_type_vector types = {0};
  if (xg_scan_accept(scanner, '(')) {
    types = parse_list(parser, ')');
  } else {
    do XG_PUSH(parser->arena, &types, xg_parse_type(parser));
    while (xg_scan_accept(scanner, ','));
  }
  if (!xg_scan_accept_text(scanner, "->")) return types;
  if (xg_scan_accept(scanner, '(')) return parse_list(parser, ')');
  types.count = 0;
  XG_PUSH(parser->arena, &types, xg_parse_type(parser));
  return types;
}
