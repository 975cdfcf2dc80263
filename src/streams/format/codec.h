// Reads or writes little-endian values through one set of functions, so that the layout of a saved
// file is stated once. Writing never changes a value. Reading stops at the first error and gives
// zeros from there on, so callers check only at the end.
#ifndef XG_STREAMS_FORMAT_CODEC_H
#define XG_STREAMS_FORMAT_CODEC_H

#include "core/base/status.h"
#include "streams/plan.h"

typedef struct {
  xg_text *output;   // NULL when reading.
  uint64_t version;  // Of the format.
  xg_arena *arena;
  const uint8_t *input;
  size_t remaining;
  // Bytes that no list has counted on yet. Bounds what a file can make us allocate.
  size_t unclaimed;
  xg_status error;
} xg_codec;

static inline bool xg_codec_reads(const xg_codec *codec) { return !codec->output; }
void xg_codec_refuse(xg_codec *codec, const char *reason);

// These return what they read or wrote.
uint64_t xg_code_unsigned(xg_codec *codec, uint64_t value, int bytes);
// A length, then that many bytes. What is read is copied, and followed by a NUL.
const void *xg_code_bytes(xg_codec *codec, const void *bytes, size_t *size);
// A count, for a list whose items each take at least `least_item_bytes` in the file, not counting
// their own lists. Reading allocates the items.
void *xg_code_list(xg_codec *codec, void *items, int *count, size_t item_size,
                   size_t least_item_bytes);

void xg_code_bool(xg_codec *codec, bool *value);
void xg_code_int32(xg_codec *codec, int *value);
void xg_code_int64(xg_codec *codec, int64_t *value);
void xg_code_double(xg_codec *codec, double *value);
void xg_code_string(xg_codec *codec, const char **string);  // NULL is written as empty.
void xg_code_type(xg_codec *codec, xg_type *type);          // As HLO spells it.

// Several threads may write one plan at once, so a field is assigned only when reading.
#define XG_CODE_FIELD(codec, field, value)      \
  do {                                          \
    __typeof__(field) coded = value;            \
    if (xg_codec_reads(codec)) (field) = coded; \
  } while (0)

// A value's code is its place in a table, whatever number the enumeration gives it.
int xg_code_choice(xg_codec *codec, int value, const int *table, int count);
#define XG_CODE_CHOICE(codec, field, table) \
  XG_CODE_FIELD(codec, field, xg_code_choice(codec, (int)(field), table, XG_LENGTH(table)))

void xg_code_plan(xg_codec *codec, xg_plan *plan);

#endif
