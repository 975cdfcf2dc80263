// Any bytes either are refused with a message, or give a module whose printed form reads back
// and prints the same again.
#include <stdio.h>
#include <string.h>

#include "core/text/graphviz.h"
#include "core/text/parser.h"
#include "core/text/printer.h"
#include "numbers.h"

static void require_round_trip(xg_arena *arena, const xg_module *module) {
  xg_text first = {0}, second = {0};
  xg_module *reread = NULL;
  xg_module_print(&first, module);
  xg_status status =
      xg_module_parse(arena, first.data, first.length, (xg_parse_options){0}, &reread);
  if (!status) xg_module_print(&second, reread);
  if (strcmp(first.data, xg_text_string(&second)) != 0) {
    fprintf(stderr, "%s\n%s\n%s\n", first.data, xg_text_string(&second), xg_status_message(status));
    abort();
  }
  xg_module_print_graphviz(&second, module);
  xg_text_release(&first);
  xg_text_release(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  xg_arena arena = {0};
  xg_module *module = NULL;
  xg_status status =
      xg_module_parse(&arena, (const char *)data, size, (xg_parse_options){0}, &module);
  if (!status) require_round_trip(&arena, module);
  if (xg_status_cause(status) == XG_CAUSE_INTERNAL) abort();
  xg_status_free(status);
  xg_arena_release(&arena);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  return mutate_text(data, size, capacity, seed);
}
