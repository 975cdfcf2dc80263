// The envelope of a saved executable: header, source and options. It is the same in every version,
// so any release can tell a damaged file from a newer one, and can recover the source of both
// older and newer ones. Only the plan that follows it changes.
#include "streams/format/saved.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "streams/format/codec.h"
#include "streams/format/validation.h"

static const char magic[8] = {'\x89', 'X', 'L', 'A', 'G', 'P', 'U', '\n'};
enum { CHECKSUM_AT = 8, VERSION_AT = 12, SIZE_AT = 16, HEADER_BYTES = 24 };

// A file cut off inside its magic number still counts, so that it is reported as truncated.
bool xg_saved_recognize(const void *bytes, size_t size) {
  return size > 1 && memcmp(bytes, magic, size < sizeof magic ? size : sizeof magic) == 0;
}

static uint32_t checksum(const void *file, size_t size) {
  return (uint32_t)crc32_z(0, (const uint8_t *)file + VERSION_AT, size - VERSION_AT);
}

static void code_source(xg_codec *codec, xg_saved *saved) {
  saved->source = xg_code_bytes(codec, saved->source, &saved->source_size);
  saved->options = xg_code_bytes(codec, saved->options, &saved->options_size);
}

static void overwrite(char *field, uint64_t value, int bytes) {
  for (int i = 0; i < bytes; i++) field[i] = (char)(value >> (8 * i));
}

void xg_saved_encode(const xg_saved *saved, xg_text *out_bytes) {
  size_t start = out_bytes->length;
  char header[HEADER_BYTES] = {0};
  memcpy(header, magic, sizeof magic);
  xg_text_append_bytes(out_bytes, header, sizeof header);
  xg_codec codec = {.output = out_bytes, .version = XG_SAVED_VERSION};
  xg_saved contents = *saved;
  xg_plan plan = *saved->plan;
  code_source(&codec, &contents);
  xg_code_plan(&codec, &plan);
  char *file = out_bytes->data + start;
  size_t size = out_bytes->length - start;
  overwrite(file + VERSION_AT, XG_SAVED_VERSION, 4);
  overwrite(file + SIZE_AT, size, 8);
  overwrite(file + CHECKSUM_AT, checksum(file, size), 4);
}

static bool is_known(uint64_t version) { return version >= 1 && version <= XG_SAVED_VERSION; }

// Leaves the codec at the start of the source.
static xg_status read_header(xg_arena *arena, const uint8_t *bytes, size_t size,
                             xg_codec *out_codec) {
  if (!xg_saved_recognize(bytes, size)) return xg_invalid("this is not a saved executable");
  if (size < HEADER_BYTES) return xg_invalid("the saved executable is truncated within its header");
  *out_codec = (xg_codec){.arena = arena,
                          .input = bytes + CHECKSUM_AT,
                          .remaining = size - CHECKSUM_AT,
                          .unclaimed = size};
  uint64_t stated_checksum = xg_code_unsigned(out_codec, 0, 4);
  out_codec->version = xg_code_unsigned(out_codec, 0, 4);
  uint64_t stated_size = xg_code_unsigned(out_codec, 0, 8);
  if (stated_size != size)
    return xg_invalid("the saved executable is %s: it has %zu bytes, and its header says %" PRIu64,
                      size < stated_size ? "truncated" : "damaged", size, stated_size);
  if (stated_checksum == checksum(bytes, size)) return XG_OK;
  if (is_known(out_codec->version))
    return xg_invalid("the saved executable is damaged: its checksum does not match");
  return xg_invalid(
      "the saved executable is damaged: its checksum does not match, and it claims "
      "format version %" PRIu64 " where this release reads up to %d",
      out_codec->version, XG_SAVED_VERSION);
}

xg_status xg_saved_decode_source(xg_arena *arena, const void *bytes, size_t size,
                                 xg_saved *out_saved) {
  xg_codec codec = {0};
  *out_saved = (xg_saved){0};
  XG_TRY(read_header(arena, bytes, size, &codec));
  code_source(&codec, out_saved);
  return codec.error;
}

xg_status xg_saved_decode(xg_arena *arena, const void *bytes, size_t size, xg_saved *out_saved) {
  xg_codec codec = {0};
  *out_saved = (xg_saved){0};
  XG_TRY(read_header(arena, bytes, size, &codec));
  if (codec.version == 0) return xg_invalid("the saved executable is damaged: it has no version");
  if (!is_known(codec.version))
    return xg_unsupported(
        "the saved executable is from a newer release: its format is version "
        "%" PRIu64 ", and this release reads up to version %d",
        codec.version, XG_SAVED_VERSION);
  xg_plan *plan = XG_NEW(arena, xg_plan);
  code_source(&codec, out_saved);
  xg_code_plan(&codec, plan);
  if (codec.remaining) xg_codec_refuse(&codec, "bytes follow the plan");
  XG_TRY(codec.error);
  XG_TRY(xg_status_annotate(xg_plan_validate(plan), "the saved executable is damaged"));
  out_saved->plan = plan;
  return XG_OK;
}
