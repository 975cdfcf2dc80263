#include "pjrt/base/protobuf.h"

enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5, LONGEST_VARINT = 10 };

static bool take(pjrt_span *rest, uint64_t size, pjrt_span *out_taken) {
  if (size > rest->size) return false;
  *out_taken = (pjrt_span){rest->data, size};
  *rest = (pjrt_span){rest->data + size, rest->size - size};
  return true;
}

bool pjrt_next_varint(pjrt_span *rest, uint64_t *out_value) {
  *out_value = 0;
  for (size_t i = 0; i < rest->size && i < LONGEST_VARINT; i++) {
    *out_value |= (uint64_t)(rest->data[i] & 0x7f) << (7 * i);
    if (!(rest->data[i] & 0x80)) return take(rest, i + 1, &(pjrt_span){0});
  }
  return false;
}

static bool read_payload(pjrt_span *rest, uint64_t wire_type, pjrt_field *field) {
  pjrt_span start = *rest, fixed;
  uint64_t size = 0;
  switch (wire_type) {
    case VARINT:
      return pjrt_next_varint(rest, &field->value) &&
             take(&start, start.size - rest->size, &field->bytes);
    case DELIMITED: return pjrt_next_varint(rest, &size) && take(rest, size, &field->bytes);
    case FIXED_64:
    case FIXED_32:
      if (!take(rest, wire_type == FIXED_64 ? 8 : 4, &fixed)) return false;
      memcpy(&field->value, fixed.data, fixed.size);
      return true;
    default: return false;
  }
}

bool pjrt_next_field(pjrt_span *rest, pjrt_field *out_field) {
  pjrt_span ahead = *rest;
  uint64_t tag = 0;
  if (!pjrt_next_varint(&ahead, &tag)) return false;
  *out_field = (pjrt_field){.number = tag >> 3, .is_delimited = (tag & 7) == DELIMITED};
  if (!read_payload(&ahead, tag & 7, out_field)) return false;
  *rest = ahead;
  return true;
}

pjrt_field pjrt_find_field(pjrt_span message, uint64_t number) {
  pjrt_field found = {0};
  for (pjrt_field field; pjrt_next_field(&message, &field);)
    if (field.number == number) found = field;
  return found;
}

bool pjrt_is_well_formed(pjrt_span message) {
  for (pjrt_field field; pjrt_next_field(&message, &field);) continue;
  return message.size == 0;
}

static void append(pjrt_message *message, const void *bytes, size_t size) {
  if (size == 0) return;
  char *grown = realloc(message->data, message->size + size);
  if (!grown) abort();
  memcpy(grown + message->size, bytes, size);
  *message = (pjrt_message){grown, message->size + size};
}

static void append_varint(pjrt_message *message, uint64_t value) {
  uint8_t bytes[LONGEST_VARINT];
  size_t size = 0;
  for (; value > 0x7f; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
  bytes[size++] = (uint8_t)value;
  append(message, bytes, size);
}

void pjrt_write_integer(pjrt_message *message, uint64_t number, uint64_t value) {
  append_varint(message, number << 3 | VARINT);
  append_varint(message, value);
}

void pjrt_write_bytes(pjrt_message *message, uint64_t number, const void *bytes, size_t size) {
  append_varint(message, number << 3 | DELIMITED);
  append_varint(message, size);
  append(message, bytes, size);
}

void pjrt_write_nested(pjrt_message *message, uint64_t number, pjrt_message nested) {
  pjrt_write_bytes(message, number, nested.data, nested.size);
  free(nested.data);
}
