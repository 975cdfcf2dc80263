// The top level: operations, and aliases for attributes and locations.
#include "core/stablehlo/text/text.h"

#include "core/stablehlo/text/parser.h"
#include "core/text/reader/reader.h"

// HLO text may start with a computation named `module`, but an instruction follows its brace.
static bool starts_like_mlir(xg_scanner *scanner) {
  static const char *const openings[] = {"#",
                                         "func.func ",
                                         "sdy.mesh ",
                                         "module @",
                                         "module attributes",
                                         "\"builtin.module\"",
                                         "\"func.func\"",
                                         "\"sdy.mesh\""};
  if (xg_scan_accept_text(scanner, "module {") && xg_scan_peek(scanner) == '}') return true;
  for (int i = 0; i < XG_LENGTH(openings); i++)
    if (xg_scan_accept_text(scanner, openings[i]))
      return i > 0 || xg_scan_peek_past_name(scanner) == '=';
  return false;
}

bool xg_is_mlir_text(xg_span encoded) {
  enum { HEAD_BYTES = 1 << 14 };  // Enough to get past an opening comment.
  xg_arena scratch = {0};
  xg_span head = {encoded.start, (size_t)xg_min((int64_t)encoded.length, HEAD_BYTES)};
  xg_status_free(xg_source_decode(&scratch, head, &head));
  xg_scanner scanner = {.at = head.start, .end = head.start + head.length};
  xg_scan_resume(&scanner, scanner.at);
  bool is_mlir = starts_like_mlir(&scanner);
  xg_status_free(scanner.error);
  xg_arena_release(&scratch);
  return is_mlir;
}

static void parse_alias(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  xg_span name = xg_scan_word(scanner, "an alias");
  xg_scan_expect(scanner, '=');
  if (xg_scan_accept_word(scanner, "loc")) {
    xg_parse_location_alias(parser, name);
    return;
  }
  const xg_mlir_attribute *value = xg_parse_attribute(parser);
  *xg_map_slot(parser->arena, &parser->aliases, name.start, name.length) = (void *)value;
}

static xg_status parse_text(xg_arena *arena, xg_span text, const char *file_name,
                            xg_mlir_region *out_region) {
  xg_scanner scanner = {.at = text.start, .end = text.start + text.length};
  xg_mlir_parser parser = {.arena = arena, .scanner = &scanner, .position.text = text};
  *out_region = (xg_mlir_region){0};
  xg_check_line_count(&scanner);
  for (xg_scan_resume(&scanner, scanner.at); scanner.at < scanner.end;) {
    if (xg_scan_accept(&scanner, '#'))
      parse_alias(&parser);
    else
      XG_PUSH(arena, &out_region->operations, xg_parse_operation(&parser));
  }
  xg_resolve_locations(&parser);
  return scanner.error ? xg_source_quote(text, file_name, scanner.error_at, scanner.error) : XG_OK;
}

xg_status xg_read_mlir_text(xg_arena *arena, xg_span encoded, const char *file_name,
                            xg_mlir_region *out_region) {
  xg_arena scratch = {0};
  xg_span text = {0};
  xg_status status = xg_source_decode(&scratch, encoded, &text);
  if (!status) status = parse_text(arena, text, file_name, out_region);
  xg_arena_release(&scratch);
  return status;
}

xg_status xg_read_mlir_attribute(xg_arena *arena, xg_span text, const char *name,
                                 const xg_mlir_attribute **out_attribute) {
  xg_scanner scanner = {.at = text.start, .end = text.start + text.length};
  *out_attribute = xg_parse_attribute(&(xg_mlir_parser){.arena = arena, .scanner = &scanner});
  if (scanner.at < scanner.end) xg_scan_expected(&scanner, "the end of the attribute");
  return scanner.error ? xg_source_quote(text, name, scanner.error_at, scanner.error) : XG_OK;
}
