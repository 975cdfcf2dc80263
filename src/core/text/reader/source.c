#include "core/text/reader/source.h"

#include "core/base/text.h"
#include "core/base/unicode.h"

static bool starts_with(xg_span text, const char *prefix) {
  return text.length >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

static xg_span drop(xg_span text, size_t count) {
  return (xg_span){text.start + count, text.length - count};
}

static uint32_t utf16_unit(xg_span text, size_t index, bool is_big_endian) {
  const unsigned char *bytes = (const unsigned char *)text.start + 2 * index;
  return (uint32_t)bytes[!is_big_endian] << 8 | bytes[is_big_endian];
}

static xg_status decode_utf16(xg_arena *arena, xg_span text, bool is_big_endian,
                              xg_span *out_text) {
  size_t count = text.length / 2, length = 0;
  char *bytes = xg_arena_try_allocate(arena, 3 * count + 1);
  if (!bytes) return xg_fail(XG_CAUSE_MEMORY, "not enough memory to convert the text from UTF-16");
  for (size_t i = 0; i < count; i++) {
    uint32_t code = utf16_unit(text, i, is_big_endian);
    uint32_t low = i + 1 < count ? utf16_unit(text, i + 1, is_big_endian) : 0;
    length += xg_encode_utf8(bytes + length, xg_join_surrogates(code, low));
    i += xg_join_surrogates(code, low) != code;
  }
  *out_text = (xg_span){bytes, length};
  return XG_OK;
}

xg_status xg_source_decode(xg_arena *arena, xg_span text, xg_span *out_text) {
  const char *bytes = text.start;
  if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff"))
    return decode_utf16(arena, drop(text, 2), bytes[0] == '\xfe', out_text);
  // Without a mark, UTF-16 shows in the zero half of each ASCII character.
  if (text.length >= 4 && !bytes[0] != !bytes[1] && !bytes[0] == !bytes[2] &&
      !bytes[1] == !bytes[3])
    return decode_utf16(arena, text, !bytes[0], out_text);
  *out_text = drop(text, starts_with(text, "\xef\xbb\xbf") ? 3 : 0);
  return XG_OK;
}

static bool is_binary(xg_span text) {
  for (size_t i = 0; i < text.length; i++) {
    unsigned char byte = (unsigned char)text.start[i];
    if (byte < '\t' || (byte > '\r' && byte < ' ')) return true;
  }
  return false;
}

static bool is_mlir(xg_span text) {
  return xg_span_contains(text, "func.func") || xg_span_contains(text, "module @") ||
         xg_span_contains(text, "= stablehlo.") || xg_span_contains(text, "\"stablehlo.") ||
         xg_span_contains(text, "\"mhlo.") || starts_with(text, "#loc");
}

static bool is_proto(xg_span text) {
  if (is_binary(text)) return text.start[0] == '\n';  // The tag of the first field.
  return xg_span_contains(text, "entry_computation_name") ||
         xg_span_contains(text, "entryComputationName") || xg_span_contains(text, "computations {");
}

xg_status xg_source_recognize_other_format(xg_span text) {
  xg_span head = {text.start, (size_t)xg_min((int64_t)text.length, 1 << 16)};
  if (is_mlir(head))
    return xg_unsupported(
        "this looks like MLIR, but does not start with a module or a function. Give a whole "
        "StableHLO module, as JAX's lower(...).as_text() does. See docs/getting-hlo.md");
  if (is_proto(head))
    return xg_unsupported(
        "this looks like an HLO proto, not HLO text. Dump text with "
        "XLA_FLAGS=\"--xla_dump_to=DIR --xla_dump_hlo_as_text --xla_dump_large_constants=true\", "
        "or convert the file as docs/getting-hlo.md shows");
  if (starts_with(head, "\x1f\x8b"))
    return xg_invalid("this is gzip-compressed, not HLO text: decompress it first");
  if (starts_with(head, "PK\3\4") || starts_with(head, "\x93NUMPY"))
    return xg_invalid("this is a NumPy file or an archive, not HLO text");
  if (is_binary(head)) return xg_invalid("this is binary data, not HLO text");
  return XG_OK;
}

static const char *next_line(const char *at, const char *end) {
  const char *newline = memchr(at, '\n', (size_t)(end - at));
  return newline ? newline + 1 : NULL;
}

void xg_source_seek(xg_source_position *position, const char *at) {
  if (!position->line || at < position->line_start) {
    position->line = 1;
    position->line_start = position->counted_to = position->text.start;
  }
  while (position->counted_to < at) {
    const char *line_start = next_line(position->counted_to, at);
    position->counted_to = line_start ? line_start : at;
    if (!line_start) break;
    position->line_start = line_start;
    position->line++;
  }
  position->column = (int)(at - position->line_start) + 1;
}

const char *xg_source_at(xg_span text, int line, int column) {
  const char *at = text.start, *end = text.start + text.length;
  for (int i = 1; i < line && at; i++) at = next_line(at, end);
  return at ? at + xg_clamp(column - 1, 0, end - at) : end;
}

static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

// Appends a window of the line around `at`, and under it a caret. Tabs show as spaces and other
// control characters as '?', so that the caret lines up and a terminal takes no orders.
static void append_excerpt(xg_text *out, const char *line_start, const char *at, const char *end) {
  enum { BEFORE = 70, WIDTH = 120 };
  const char *first = at - line_start > BEFORE ? at - BEFORE : line_start;
  while (first < at && continues_character(*first)) first++;
  const char *margin = first > line_start ? "  ..." : "  ", *next = first;
  int caret_column = (int)strlen(margin);
  xg_text_append(out, margin);
  for (; next < end && *next != '\n' && (*next != '\r' || next < at); next++) {
    if (next - first >= WIDTH + (continues_character(*next) ? 3 : 0)) break;
    bool is_control = (unsigned char)*next < ' ' || *next == '\x7f';
    xg_text_append_bytes(out, *next == '\t' ? " " : is_control ? "?" : next, 1);
    caret_column += next < at && !continues_character(*next);
  }
  bool is_cut = next < end && *next != '\n' && *next != '\r';
  xg_text_printf(out, "%s\n%*s^", is_cut ? "..." : "", caret_column, "");
}

xg_status xg_source_quote(xg_span text, const char *file_name, const char *at, xg_status error) {
  const char *end = text.start + text.length;
  if (at == end)
    while (at > text.start && (at[-1] == '\n' || at[-1] == '\r' || at[-1] == ' ')) at--;
  xg_source_position position = {.text = text};
  xg_source_seek(&position, at);
  xg_text excerpt = {0};
  xg_span nearby = {position.line_start, (size_t)xg_min(end - position.line_start, 16)};
  if (at > text.start || !is_binary(nearby)) {
    xg_text_append(&excerpt, "\n");
    append_excerpt(&excerpt, position.line_start, at, end);
  }
  xg_status quoted = xg_fail(xg_status_cause(error), "%s:%d:%d: %s%s", file_name, position.line,
                             position.column, xg_status_message(error), xg_text_string(&excerpt));
  xg_text_release(&excerpt);
  xg_status_free(error);
  return quoted;
}
