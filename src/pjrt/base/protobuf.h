// The wire format of protocol buffers, in which PJRT passes options, assignments and shardings.
// The plugin needs a dozen fields of those, which does not warrant a schema compiler.
#ifndef XG_PJRT_BASE_PROTOBUF_H
#define XG_PJRT_BASE_PROTOBUF_H

#include "pjrt/base/error.h"

typedef struct {
  const char *data;
  size_t size;
} pjrt_span;

typedef struct {
  uint64_t number;
  bool is_delimited;
  uint64_t value;   // A varint, or the bits of a fixed-width field.
  pjrt_span bytes;  // Of a delimited field. For a varint, its encoding: so a packed list of one.
} pjrt_field;

// Each takes one item from the front. It returns false at the end, or at malformed bytes, which it
// leaves in place: so a span that is not empty afterwards was malformed.
bool pjrt_next_varint(pjrt_span *rest, uint64_t *out_value);
bool pjrt_next_field(pjrt_span *rest, pjrt_field *out_field);
// The last field of that number, or else a zeroed one, as protobuf's defaults are.
pjrt_field pjrt_find_field(pjrt_span message, uint64_t number);
bool pjrt_is_well_formed(pjrt_span message);  // Nested messages are not looked into.

// A message being written. Zeroed, it is empty. Its owner frees `data`.
typedef struct {
  char *data;
  size_t size;
} pjrt_message;

void pjrt_write_integer(pjrt_message *message, uint64_t number, uint64_t value);
void pjrt_write_bytes(pjrt_message *message, uint64_t number, const void *bytes, size_t size);
void pjrt_write_nested(pjrt_message *message, uint64_t number, pjrt_message nested);  // Frees it.

#endif
