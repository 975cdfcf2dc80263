// Saved executables. docs/executable-format.md describes the bytes.
#ifndef XG_STREAMS_FORMAT_SAVED_H
#define XG_STREAMS_FORMAT_SAVED_H

#include "core/base/status.h"
#include "streams/plan.h"

enum { XG_SAVED_VERSION = 2 };  // What is written. Every earlier one is read too.

typedef struct {
  const xg_plan *plan;
  const char *source;  // The module's text. After decoding, a NUL follows it.
  size_t source_size;
  const void *options;  // Whatever the API needs to compile the source again.
  size_t options_size;
} xg_saved;

// Whether the bytes start as a saved executable does, of any version, rather than as text.
bool xg_saved_recognize(const void *bytes, size_t size);

// Appends the file's bytes. The same contents always give the same bytes.
void xg_saved_encode(const xg_saved *saved, xg_text *out_bytes);

// Copies all that it returns into the arena, and validates the plan. A damaged or truncated file
// is XG_CAUSE_INVALID; one of a later version is XG_CAUSE_UNSUPPORTED.
xg_status xg_saved_decode(xg_arena *arena, const void *bytes, size_t size, xg_saved *out_saved);
// Reads the source and the options alone, from a file of any version. The plan is NULL.
xg_status xg_saved_decode_source(xg_arena *arena, const void *bytes, size_t size,
                                 xg_saved *out_saved);

#endif
