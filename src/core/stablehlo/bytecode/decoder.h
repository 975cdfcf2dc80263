// What the parts of the bytecode reader share.
//
// Every read goes through a cursor that knows its end. The first failure is kept, and from then on
// all reads give zero, so callers check for it only before they rely on what they have read.
#ifndef XG_CORE_STABLEHLO_BYTECODE_DECODER_H
#define XG_CORE_STABLEHLO_BYTECODE_DECODER_H

#include "core/stablehlo/mlir/mlir.h"

// An attribute or a type, which is decoded when it is first used.
typedef struct {
  const char *dialect;
  xg_span bytes;
  bool is_text;  // Its dialect has no encoding for it.
  const xg_mlir_attribute *decoded;
} xg_encoded;
typedef XG_VECTOR(xg_encoded) xg_encoded_vector;

typedef struct {
  xg_arena *arena;
  const char *start;  // Of the file, for offsets in messages.
  xg_status error;
  XG_VECTOR(xg_span) strings;
  xg_encoded_vector attributes, types;
  int depth;  // Of the attributes, types and regions being read.
} xg_decoder;

typedef struct {
  xg_decoder *decoder;
  const char *at, *end;
} xg_cursor;

// cursor.c
xg_cursor xg_cursor_over(xg_decoder *decoder, xg_span bytes);
void xg_decode_fail(xg_cursor *cursor, xg_status error);
void xg_decode_corrupt(xg_cursor *cursor, const char *what);
static inline bool xg_decode_has_more(const xg_cursor *cursor) {
  return !cursor->decoder->error && cursor->at < cursor->end;
}
bool xg_decode_enter(xg_cursor *cursor);  // Fails past the limit. Leave by decrementing the depth.

xg_span xg_decode_bytes(xg_cursor *cursor, uint64_t count);
uint8_t xg_decode_byte(xg_cursor *cursor);
uint64_t xg_decode_unsigned(xg_cursor *cursor);
int64_t xg_decode_signed(xg_cursor *cursor);
uint64_t xg_decode_flagged(xg_cursor *cursor, bool *out_flag);  // The flag is the lowest bit.
// Checks a number of items, each of which takes at least one of the bytes that follow.
int xg_check_count(xg_cursor *cursor, uint64_t count);
int xg_decode_count(xg_cursor *cursor);
xg_span xg_decode_blob(xg_cursor *cursor);
xg_list xg_decode_list(xg_cursor *cursor);
// Whether the index lies in a table of that size, and nothing has failed.
bool xg_check_index(xg_cursor *cursor, uint64_t index, int size);
xg_span xg_string_at(xg_cursor *cursor, uint64_t index);

// attributes.c. These follow an index into their table, and never give NULL unless it is optional.
const xg_mlir_attribute *xg_decode_attribute(xg_cursor *cursor);
const xg_mlir_attribute *xg_decode_optional_attribute(xg_cursor *cursor);
xg_mlir_location xg_decode_location(xg_cursor *cursor);
xg_mlir_type xg_type_at(xg_cursor *cursor, uint64_t index);
xg_mlir_type xg_decode_type(xg_cursor *cursor);

// types.c. Reads an entry of the table.
xg_mlir_type xg_decode_type_entry(xg_cursor *cursor, const char *dialect);

// properties.c
typedef struct {
  const char *name, *spelling;  // As in xg_mlir_operation.
  const char *const *properties;
} xg_operation_kind;
xg_operation_kind xg_find_operation_kind(xg_arena *arena, const char *dialect, const char *name);
void xg_decode_properties(xg_cursor *cursor, const xg_operation_kind *kind,
                          xg_mlir_attribute *attributes);

#endif
