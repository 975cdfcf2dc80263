// What the fuzzers of StableHLO's readers demand: any bytes either are refused with a message, or
// give a module whose HLO text reads back, since a saved executable keeps that text.
#ifndef XG_TESTS_FUZZ_STABLEHLO_H
#define XG_TESTS_FUZZ_STABLEHLO_H

#include <stdio.h>

#include "core/stablehlo/stablehlo.h"
#include "core/text/printer.h"

static inline void require_sound_reading(const uint8_t *data, size_t size) {
  xg_arena arena = {0};
  xg_module *module = NULL;
  xg_text text = {0};
  xg_status status =
      xg_module_read(&arena, (const char *)data, size, (xg_parse_options){0}, &module);
  if (!status) xg_module_print(&text, module);
  if (!status)
    status = xg_module_parse(&arena, text.data, text.length, (xg_parse_options){0}, &module);
  if (xg_status_cause(status) == XG_CAUSE_INTERNAL || (status && text.data)) {
    fprintf(stderr, "%s\n%s\n", xg_text_string(&text), xg_status_message(status));
    abort();
  }
  xg_text_release(&text);
  xg_status_free(status);
  xg_arena_release(&arena);
}

#endif
