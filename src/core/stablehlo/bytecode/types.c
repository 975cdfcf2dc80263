// Types in bytecode. Each starts with a code, which its dialect never reassigns.
#include <inttypes.h>

#include "core/stablehlo/bytecode/decoder.h"

typedef struct {
  const char *spelling;  // Of a type without parts. For one that HLO lacks, what it is.
  xg_mlir_type (*decode)(xg_cursor *cursor);
} type_encoding;

static xg_mlir_type decode_complex(xg_cursor *cursor) {
  return xg_mlir_complex_type(xg_decode_type(cursor));
}

static xg_mlir_type decode_tensor(xg_cursor *cursor) {
  xg_list sizes = xg_decode_list(cursor);
  return xg_mlir_tensor_type(cursor->decoder->arena, xg_decode_type(cursor), sizes);
}

// The encoding holds the bounds of dynamic sizes.
static xg_mlir_type decode_encoded_tensor(xg_cursor *cursor) {
  xg_decode_unsigned(cursor);
  return decode_tensor(cursor);
}

static xg_mlir_type decode_tuple(xg_cursor *cursor) {
  int count = xg_decode_count(cursor);
  xg_mlir_type *elements = XG_NEW_ARRAY(cursor->decoder->arena, xg_mlir_type, count);
  for (int i = 0; i < count; i++) elements[i] = xg_decode_type(cursor);
  return xg_mlir_tuple_type(cursor->decoder->arena, count, elements);
}

static xg_mlir_type decode_integer(xg_cursor *cursor) {
  static const char *const signs[] = {"i", "si", "ui", "?"};
  uint64_t packed = xg_decode_unsigned(cursor);
  return xg_mlir_element_type(
      xg_arena_printf(cursor->decoder->arena, "%s%" PRIu64, signs[packed % 4], packed / 4));
}

#define PLAIN(name) \
  { .spelling = (name) }
#define MADE_BY(function) \
  { .decode = (function) }
#define QUANTIZED PLAIN("a quantized type")
#define UNRANKED PLAIN("a dynamic shape of unknown rank")

// clang-format off
static const type_encoding vhlo_types[] = {
  [0] = PLAIN("i1"), MADE_BY(decode_complex), PLAIN("bf16"), PLAIN("f16"), PLAIN("f32"),
  [5] = PLAIN("f64"), PLAIN("f8E4M3FN"), PLAIN("f8E5M2"), PLAIN("a function"), PLAIN("index"),
  [10] = PLAIN("i4"), PLAIN("i8"), PLAIN("i16"), PLAIN("i32"), PLAIN("i64"),
  [15] = PLAIN("ui4"), PLAIN("ui8"), PLAIN("ui16"), PLAIN("ui32"), PLAIN("ui64"),
  [20] = MADE_BY(decode_tensor), MADE_BY(decode_encoded_tensor), PLAIN("!stablehlo.token"),
  [23] = MADE_BY(decode_tuple), QUANTIZED, UNRANKED, PLAIN("a witness"),
  [27] = PLAIN("f8E4M3FNUZ"), PLAIN("f8E5M2FNUZ"), PLAIN("f8E4M3B11FNUZ"), QUANTIZED,
  [31] = PLAIN("i2"), PLAIN("ui2"), PLAIN("none"), PLAIN("tf32"), PLAIN("f8E4M3"), PLAIN("f8E3M4"),
  [37] = PLAIN("f4E2M1FN"), PLAIN("f6E2M3FN"), PLAIN("f6E3M2FN"), PLAIN("f8E8M0FNU"),
  [41] = PLAIN("a buffer"), PLAIN("a future"),
};
static const type_encoding builtin_types[] = {
  [0] = MADE_BY(decode_integer), PLAIN("index"), PLAIN("a function"), PLAIN("bf16"), PLAIN("f16"),
  [5] = PLAIN("f32"), PLAIN("f64"),
  [9] = MADE_BY(decode_complex),
  [12] = PLAIN("none"), MADE_BY(decode_tensor), MADE_BY(decode_encoded_tensor), MADE_BY(decode_tuple),
  [18] = UNRANKED,
  [21] = PLAIN("tf32"), PLAIN("f8E5M2"), PLAIN("f8E4M3"), PLAIN("f8E4M3FN"), PLAIN("f8E5M2FNUZ"),
  [26] = PLAIN("f8E4M3FNUZ"), PLAIN("f8E4M3B11FNUZ"), PLAIN("f8E3M4"), PLAIN("f4E2M1FN"),
  [30] = PLAIN("f6E2M3FN"), PLAIN("f6E3M2FN"), PLAIN("f8E8M0FNU"),
};
// clang-format on
static const type_encoding stablehlo_types[] = {PLAIN("!stablehlo.token")};

static const struct {
  const char *dialect;
  const type_encoding *encodings;
  int count;
} dialects[] = {
    {"vhlo", vhlo_types, XG_LENGTH(vhlo_types)},
    {"builtin", builtin_types, XG_LENGTH(builtin_types)},
    {"stablehlo", stablehlo_types, XG_LENGTH(stablehlo_types)},
};

xg_mlir_type xg_decode_type_entry(xg_cursor *cursor, const char *dialect) {
  uint64_t code = xg_decode_unsigned(cursor);
  for (int i = 0; i < XG_LENGTH(dialects); i++) {
    if (strcmp(dialect, dialects[i].dialect) != 0 || code >= (uint64_t)dialects[i].count) continue;
    type_encoding encoding = dialects[i].encodings[code];
    if (encoding.decode) return encoding.decode(cursor);
    if (encoding.spelling) return xg_mlir_element_type(encoding.spelling);
  }
  return (xg_mlir_type){.name = xg_arena_printf(cursor->decoder->arena,
                                                "type %" PRIu64 " of '%.40s'", code, dialect)};
}
