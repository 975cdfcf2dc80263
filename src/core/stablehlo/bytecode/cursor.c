// The numbers, strings and blobs that MLIR bytecode is made of.
#include "core/stablehlo/bytecode/decoder.h"

xg_cursor xg_cursor_over(xg_decoder *decoder, xg_span bytes) {
  return (xg_cursor){decoder, bytes.start, bytes.start + bytes.length};
}

void xg_decode_fail(xg_cursor *cursor, xg_status error) {
  cursor->decoder->error = xg_status_first(cursor->decoder->error, error);
}

void xg_decode_corrupt(xg_cursor *cursor, const char *what) {
  if (cursor->decoder->error) return;
  xg_decode_fail(cursor, xg_invalid("the bytecode is truncated or corrupt: %s, at byte %td", what,
                                    cursor->at - cursor->decoder->start));
}

bool xg_decode_enter(xg_cursor *cursor) {
  xg_decoder *decoder = cursor->decoder;
  if (decoder->depth == XG_MAX_NESTING)
    xg_decode_fail(cursor, xg_unsupported("the bytecode nests deeper than the limit of %d levels",
                                          XG_MAX_NESTING));
  decoder->depth += !decoder->error;
  return !decoder->error;
}

xg_span xg_decode_bytes(xg_cursor *cursor, uint64_t count) {
  if (count > (uint64_t)(cursor->end - cursor->at)) xg_decode_corrupt(cursor, "data is missing");
  xg_span bytes = {cursor->at, cursor->decoder->error ? 0 : count};
  cursor->at += bytes.length;
  return bytes;
}

uint8_t xg_decode_byte(xg_cursor *cursor) {
  xg_span byte = xg_decode_bytes(cursor, 1);
  return byte.length ? (uint8_t)byte.start[0] : 0;
}

// The trailing zeros of the first byte count the bytes that follow it.
uint64_t xg_decode_unsigned(xg_cursor *cursor) {
  uint64_t first = xg_decode_byte(cursor), rest = 0;
  if (first & 1) return first >> 1;
  int count = __builtin_ctzll(first | 0x100);
  xg_span bytes = xg_decode_bytes(cursor, (uint64_t)count);
  if (cursor->decoder->error) return 0;
  memcpy(&rest, bytes.start, bytes.length);
  return count == 8 ? rest : rest << (7 - count) | first >> (count + 1);
}

uint64_t xg_decode_flagged(xg_cursor *cursor, bool *out_flag) {
  uint64_t value = xg_decode_unsigned(cursor);
  *out_flag = value & 1;
  return value >> 1;
}

int64_t xg_decode_signed(xg_cursor *cursor) {
  bool is_negative;
  uint64_t magnitude = xg_decode_flagged(cursor, &is_negative);
  return (int64_t)(is_negative ? ~magnitude : magnitude);
}

int xg_check_count(xg_cursor *cursor, uint64_t count) {
  if (count > (uint64_t)(cursor->end - cursor->at))
    xg_decode_corrupt(cursor, "a list is longer than its data");
  return cursor->decoder->error ? 0 : (int)count;
}

int xg_decode_count(xg_cursor *cursor) {
  return xg_check_count(cursor, xg_decode_unsigned(cursor));
}

xg_span xg_decode_blob(xg_cursor *cursor) {
  return xg_decode_bytes(cursor, xg_decode_unsigned(cursor));
}

xg_list xg_decode_list(xg_cursor *cursor) {
  int count = xg_decode_count(cursor);
  int64_t *items = XG_NEW_ARRAY(cursor->decoder->arena, int64_t, count);
  for (int i = 0; i < count; i++) items[i] = xg_decode_signed(cursor);
  return (xg_list){count, items};
}

bool xg_check_index(xg_cursor *cursor, uint64_t index, int size) {
  if (index >= (uint64_t)size) xg_decode_corrupt(cursor, "an index lies outside its table");
  return !cursor->decoder->error;
}

xg_span xg_string_at(xg_cursor *cursor, uint64_t index) {
  const xg_decoder *decoder = cursor->decoder;
  return xg_check_index(cursor, index, decoder->strings.count) ? decoder->strings.items[index]
                                                               : (xg_span){"", 0};
}
