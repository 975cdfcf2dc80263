// Names of operations, and the words for those that we recognize but do not run.
#include "core/text/reader/reader.h"

void xg_refuse_dynamic_shapes(xg_reader *reader, const char *where) {
  XG_READ_UNSUPPORTED(reader, where,
                      "dynamic shapes are not supported. Export the program with fixed sizes, "
                      "padding its inputs to their bounds");
}

static xg_opcode find_opcode(xg_reader *reader, xg_span word) {
  if (reader->opcodes.count == 0) {
    for (int i = 0; i < XG_OPCODE_COUNT; i++) {
      const char *name = xg_opcodes[i].name;
      *xg_map_slot(&reader->scratch, &reader->opcodes, name, strlen(name)) = (void *)&xg_opcodes[i];
    }
  }
  const xg_opcode_description *found = xg_map_find(&reader->opcodes, word.start, word.length);
  return found ? (xg_opcode)(found - xg_opcodes) : XG_OPCODE_COUNT;
}

static void refuse_operation(xg_reader *reader, xg_span word) {
  static const char *const transfers[] = {"infeed",    "outfeed",   "send", "recv",
                                          "send-done", "recv-done", NULL};
  if (xg_span_is(word, "dynamic-reshape"))
    xg_refuse_dynamic_shapes(reader, word.start);
  else if (xg_span_find(word, transfers) >= 0)
    XG_READ_UNSUPPORTED(reader, word.start,
                        "unsupported operation '%.*s': it talks to the host or another device. "
                        "Pass that data as an argument or a result instead",
                        XG_SPAN_ARGUMENTS(word));
  else
    XG_READ_UNSUPPORTED(reader, word.start,
                        "unknown or unsupported operation '%.*s'. Check its spelling, or express "
                        "it with the supported operations that docs/support.md lists",
                        XG_SPAN_ARGUMENTS(word));
}

// Any operation may be split into NAME-start, NAME-update and NAME-done. "async" wraps a call.
xg_operation xg_find_operation(xg_reader *reader, xg_span word) {
  static const char *const phases[] = {"", "-start", "-update", "-done", NULL};
  xg_opcode opcode = find_opcode(reader, word);
  if (opcode != XG_OPCODE_COUNT) return (xg_operation){opcode, XG_PHASE_WHOLE};
  const char *dash = memrchr(word.start, '-', word.length);
  xg_span stem = {word.start, dash ? (size_t)(dash - word.start) : word.length};
  int phase = xg_span_find((xg_span){dash, word.length - stem.length}, phases);
  opcode = xg_span_is(stem, "async") ? XG_OPCODE_CALL : find_opcode(reader, stem);
  bool is_leaf = opcode == XG_OPCODE_PARAMETER || opcode == XG_OPCODE_CONSTANT;
  if (phase > 0 && opcode != XG_OPCODE_COUNT && !is_leaf)
    return (xg_operation){opcode, (xg_async_phase)phase};
  refuse_operation(reader, word);
  return (xg_operation){XG_OPCODE_TUPLE, XG_PHASE_WHOLE};
}
