// The tokens that MLIR spells differently from HLO.
#include "core/stablehlo/text/parser.h"

bool xg_parse_enter(xg_mlir_parser *parser) {
  if (parser->depth == XG_MAX_NESTING)
    xg_scan_reject(parser->scanner, parser->scanner->at,
                   xg_unsupported("this nests deeper than the limit of %d levels", XG_MAX_NESTING));
  parser->depth += !parser->scanner->error;
  return !parser->scanner->error;
}

static bool is_identifier_character(char character) {
  char small = (char)(character | ' ');
  return (small >= 'a' && small <= 'z') || xg_is_digit(character) || character == '_' ||
         character == '.' || character == '$';
}

xg_span xg_peek_identifier(const xg_scanner *scanner) {
  const char *next = scanner->at;
  while (next < scanner->end && is_identifier_character(*next)) next++;
  return (xg_span){scanner->at, (size_t)(next - scanner->at)};
}

const char *xg_parse_identifier(xg_mlir_parser *parser, const char *what) {
  xg_scanner *scanner = parser->scanner;
  if (xg_scan_peek(scanner) == '"') return xg_parse_string(parser).start;
  xg_span word = xg_peek_identifier(scanner);
  if (word.length == 0) xg_scan_expected(scanner, what);
  xg_scan_resume(scanner, word.start + word.length);
  return xg_span_copy(parser->arena, word);
}

int xg_hexadecimal_digit(char character) {
  char small = (char)(character | ' ');
  if (xg_is_digit(character)) return character - '0';
  return small >= 'a' && small <= 'f' ? small - 'a' + 10 : -1;
}

// After a backslash come two hexadecimal digits, or a character. A quote ends the string.
static char read_escape(const char **at) {
  char first = *(*at)++;
  if (xg_hexadecimal_digit(first) >= 0 && xg_hexadecimal_digit(**at) >= 0)
    return (char)(xg_hexadecimal_digit(first) * 16 + xg_hexadecimal_digit(*(*at)++));
  return (char)(first == 'n' ? '\n' : first == 't' ? '\t' : first);
}

xg_span xg_parse_string(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  const char *opening = scanner->at, *closing = opening;
  if (xg_scan_peek(scanner) != '"') xg_scan_expected(scanner, "a quoted string");
  if (scanner->error) return (xg_span){"", 0};
  for (closing++; closing < scanner->end && *closing != '"'; closing++)
    closing += *closing == '\\' && closing + 1 < scanner->end;
  if (closing == scanner->end) {
    XG_PARSE_INVALID(parser, opening, "this string is never closed: the file looks truncated");
    return (xg_span){"", 0};
  }
  char *string = xg_arena_allocate(parser->arena, (size_t)(closing - opening)), *out = string;
  for (const char *next = opening + 1; next < closing;) {
    char character = *next++;
    *out++ = (char)(character == '\\' ? read_escape(&next) : character);
  }
  xg_scan_resume(scanner, closing + 1);
  return (xg_span){string, (size_t)(out - string)};
}

void xg_parse_expect(xg_mlir_parser *parser, const char *text) {
  if (!xg_scan_accept_text(parser->scanner, text))
    xg_scan_expected(parser->scanner, xg_arena_printf(parser->arena, "'%s'", text));
}

void xg_skip_angles(xg_mlir_parser *parser) {
  xg_scanner *scanner = parser->scanner;
  for (int64_t depth = xg_scan_accept(scanner, '<'); depth > 0 && !scanner->error;) {
    char next = xg_scan_peek(scanner);
    if (scanner->at == scanner->end) {
      xg_scan_expected(scanner, "'>'");
    } else if (next == '"') {
      xg_parse_string(parser);
    } else if (!xg_scan_accept_text(scanner, "->")) {
      depth += (next == '<') - (next == '>');
      xg_scan_resume(scanner, scanner->at + 1);
    }
  }
}
