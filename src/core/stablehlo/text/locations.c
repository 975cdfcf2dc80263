// Locations in text. Each is passed over where it stands, and at the end its beginning is read: of
// a call site only the callee counts, and of fused locations only the first.
#include <limits.h>

#include "core/stablehlo/text/parser.h"

typedef struct {
  const char *text;  // NULL once it has been read.
  xg_mlir_location location;
} location_alias;

// Returns where it starts, after "loc(".
static const char *skip_location(xg_scanner *scanner) {
  const char *opening = scanner->at;
  xg_scan_expect(scanner, '(');
  const char *start = scanner->at;
  xg_scan_resume(scanner, opening);
  for (int64_t depth = 0; !scanner->error;) {
    char next = xg_scan_peek(scanner);
    const char *after = scanner->at + 1;
    for (; next == '"' && after < scanner->end && *after != '"'; after++) after += *after == '\\';
    after += next == '"';
    if (after > scanner->end) xg_scan_expected(scanner, "')'");
    xg_scan_resume(scanner, after);
    depth += (next == '(') - (next == ')');
    if (depth == 0) break;
  }
  return start;
}

void xg_parse_location(xg_mlir_parser *parser, xg_mlir_location *location) {
  if (!xg_scan_accept_word(parser->scanner, "loc")) return;
  XG_PUSH(parser->arena, &parser->pending,
          (xg_pending_location){location, skip_location(parser->scanner)});
}

void xg_parse_location_alias(xg_mlir_parser *parser, xg_span name) {
  location_alias *alias = XG_NEW(parser->arena, location_alias);
  alias->text = skip_location(parser->scanner);
  *xg_map_slot(parser->arena, &parser->location_aliases, name.start, name.length) = alias;
}

static xg_mlir_location read_location(xg_mlir_parser *parser);

// One that is not defined is unknown, so that text may be cut out of a module.
static xg_mlir_location read_alias(xg_mlir_parser *parser) {
  xg_span name = xg_peek_identifier(parser->scanner);
  location_alias *alias = xg_map_find(&parser->location_aliases, name.start, name.length);
  if (alias && alias->text) {
    xg_scan_resume(parser->scanner, alias->text);
    alias->text = NULL;
    alias->location = read_location(parser);
  }
  return alias ? alias->location : (xg_mlir_location){0};
}

// "file":line:column, or "name", or "name"(location).
static xg_mlir_location read_named(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *string = xg_parse_string(parser).start;
  xg_mlir_location location = {0};
  if (xg_scan_accept(scanner, ':')) {
    location.file = string;
    location.line = (int)(xg_scan_magnitude(scanner) & INT_MAX);
    if (xg_scan_accept(scanner, ':')) location.column = (int)(xg_scan_magnitude(scanner) & INT_MAX);
    return location;
  }
  return xg_mlir_named_location(string,
                                xg_scan_accept(scanner, '(') ? read_location(parser) : location);
}

static xg_mlir_location read_location(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_mlir_location location = {0};
  if (!xg_parse_enter(parser)) return location;
  if (xg_scan_accept_word(scanner, "fused")) xg_skip_angles(parser);
  if (xg_scan_accept(scanner, '#'))
    location = read_alias(parser);
  else if (xg_scan_accept_text(scanner, "callsite(") || xg_scan_accept(scanner, '['))
    location = read_location(parser);
  else if (xg_scan_peek(scanner) == '"')
    location = read_named(parser);
  parser->depth--;
  return location;
}

// An operation whose location names no file keeps its line in the text.
void xg_resolve_locations(xg_mlir_parser *parser) {
  for (int i = 0; i < parser->pending.count && !parser->scanner->error; i++) {
    xg_pending_location pending = parser->pending.items[i];
    xg_scan_resume(parser->scanner, pending.text);
    xg_mlir_location location = read_location(parser);
    if (location.file) *pending.location = location;
    pending.location->name = location.name;
  }
}
