#include "streams/format/codec.h"

#include <string.h>

void xg_codec_refuse(xg_codec *codec, const char *reason) {
  if (!codec->error) codec->error = xg_invalid("the saved executable is damaged: %s", reason);
  codec->remaining = 0;
}

static const uint8_t *take(xg_codec *codec, uint64_t size) {
  if (size > codec->remaining) xg_codec_refuse(codec, "a field runs past the end");
  if (codec->error) return NULL;
  const uint8_t *taken = codec->input;
  codec->input += size;
  codec->remaining -= size;
  return taken;
}

uint64_t xg_code_unsigned(xg_codec *codec, uint64_t value, int bytes) {
  if (!xg_codec_reads(codec)) {
    uint8_t encoded[sizeof value];
    for (int i = 0; i < bytes; i++) encoded[i] = (uint8_t)(value >> (8 * i));
    xg_text_append_bytes(codec->output, encoded, (size_t)bytes);
    return value;
  }
  const uint8_t *encoded = take(codec, (uint64_t)bytes);
  uint64_t decoded = 0;
  for (int i = 0; encoded && i < bytes; i++) decoded |= (uint64_t)encoded[i] << (8 * i);
  return decoded;
}

const void *xg_code_bytes(xg_codec *codec, const void *bytes, size_t *size) {
  uint64_t length = xg_code_unsigned(codec, *size, 8);
  if (!xg_codec_reads(codec)) {
    if (length) xg_text_append_bytes(codec->output, bytes, length);
    return bytes;
  }
  *size = 0;
  const uint8_t *encoded = take(codec, length);
  if (!encoded) return "";
  void *copy = xg_arena_try_allocate(codec->arena, length + 1);
  if (!copy) {
    codec->error = xg_fail(XG_CAUSE_MEMORY, "the host has no memory for the saved executable");
    return "";
  }
  *size = length;
  return memcpy(copy, encoded, length);
}

void *xg_code_list(xg_codec *codec, void *items, int *count, size_t item_size,
                   size_t least_item_bytes) {
  xg_code_int32(codec, count);
  if (!xg_codec_reads(codec)) return items;
  if (*count < 0 || (size_t)*count > codec->unclaimed / least_item_bytes) {
    xg_codec_refuse(codec, "a list is longer than the file");
    *count = 0;
  }
  codec->unclaimed -= (size_t)*count * least_item_bytes;
  return xg_arena_allocate(codec->arena, (size_t)*count * item_size);
}

void xg_code_bool(xg_codec *codec, bool *value) {
  uint64_t coded = xg_code_unsigned(codec, *value, 1);
  if (coded > 1) xg_codec_refuse(codec, "a flag is neither 0 nor 1");
  if (xg_codec_reads(codec)) *value = coded == 1;
}

void xg_code_int32(xg_codec *codec, int *value) {
  uint64_t coded = xg_code_unsigned(codec, (uint32_t)*value, 4);
  if (xg_codec_reads(codec)) *value = (int32_t)(uint32_t)coded;
}

void xg_code_int64(xg_codec *codec, int64_t *value) {
  uint64_t coded = xg_code_unsigned(codec, (uint64_t)*value, 8);
  if (xg_codec_reads(codec)) *value = (int64_t)coded;
}

void xg_code_double(xg_codec *codec, double *value) {
  uint64_t bits = 0;
  memcpy(&bits, value, sizeof bits);
  bits = xg_code_unsigned(codec, bits, 8);
  if (xg_codec_reads(codec)) memcpy(value, &bits, sizeof bits);
}

void xg_code_string(xg_codec *codec, const char **string) {
  size_t length = *string ? strlen(*string) : 0;
  const char *coded = xg_code_bytes(codec, *string, &length);
  if (!xg_codec_reads(codec)) return;
  if (strlen(coded) != length) xg_codec_refuse(codec, "a string holds a NUL");
  *string = coded;
}

void xg_code_type(xg_codec *codec, xg_type *type) {
  const char *name = xg_type_name(*type);
  xg_code_string(codec, &name);
  if (!xg_codec_reads(codec)) return;
  for (*type = 0; *type < XG_TYPE_COUNT; ++*type)
    if (strcmp(xg_type_name(*type), name) == 0) return;
  *type = XG_PRED;
  xg_codec_refuse(codec, "an element type is unknown");
}

int xg_code_choice(xg_codec *codec, int value, const int *table, int count) {
  int code = 0;
  while (code < count && table[code] != value) code++;
  code = (int)xg_code_unsigned(codec, (uint64_t)code, 1);
  if (code < count) return table[code];
  assert(xg_codec_reads(codec));
  xg_codec_refuse(codec, "a code is unknown");
  return table[0];
}
