// HLO text to a verified module.
#ifndef XG_CORE_TEXT_PARSER_H
#define XG_CORE_TEXT_PARSER_H

#include "core/base/status.h"
#include "core/ir/graph.h"

#define XG_MAX_TEXT_BYTES ((size_t)1 << 31)

typedef struct {
  const char *file_name;               // For messages. May be NULL.
  bool fill_elided;                    // Make up values for constants printed as {...}.
  int replica_count, partition_count;  // For a text whose header states none. Zero stands for one.
} xg_parse_options;

// The text need not end in NUL and is not kept. Errors give file:line:column, the line and a caret.
xg_status xg_module_parse(xg_arena *arena, const char *text, size_t size, xg_parse_options options,
                          xg_module **out_module);

#endif
