// Limits on a module's size, checked without doing the work that they guard against.
#include "core/text/reader/reader.h"

xg_status xg_too_many_instructions(void) {
  return xg_unsupported("the module exceeds the limit of 5 million instructions after inlining");
}

// Counts lines such as "name = ...", far faster and in less memory than parsing them would take.
void xg_check_line_count(xg_scanner *scanner) {
  const char *at = scanner->at, *end = scanner->end;
  if (end - at < (ptrdiff_t)sizeof "a = b()" * XG_MAX_INSTRUCTIONS) return;
  for (int count = 0; at < end;) {
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    xg_span line = {at, (size_t)((newline ? newline : end) - at)};
    const char *equals = memchr(line.start, '=', line.length);
    count += equals && equals > at && equals[-1] == ' ' && !memchr(at, '/', (size_t)(equals - at));
    if (count > XG_MAX_INSTRUCTIONS) {
      xg_scan_reject(scanner, at, xg_too_many_instructions());
      return;
    }
    at = newline ? newline + 1 : end;
  }
}

void xg_count_instruction(xg_reader *reader, const char *where) {
  if (++reader->instruction_count > XG_MAX_INSTRUCTIONS)
    xg_scan_reject(reader->scanner, where, xg_too_many_instructions());
}

typedef struct {
  bool is_open;          // On the path from the entry.
  int height;            // Of the calls below it.
  int64_t inlined_size;  // Zero until measured.
} call_facts;

static xg_status too_deep(void) {
  return xg_unsupported("calls nest deeper than the limit of %d levels", XG_MAX_NESTING);
}

static xg_status measure(call_facts *all, const xg_computation *computation, int depth,
                         const xg_instruction **out_culprit) {
  call_facts *facts = &all[computation->id];
  if (facts->is_open) return xg_invalid("the computation '%.100s' calls itself", computation->name);
  if (depth + facts->height > XG_MAX_NESTING) return too_deep();
  if (facts->inlined_size > 0) return XG_OK;
  facts->is_open = true;
  XG_EACH(instruction, computation) {
    // A call and its parameters vanish when it is inlined, but its result counts for one at least.
    facts->inlined_size +=
        instruction->opcode != XG_OPCODE_CALL &&
        (instruction->opcode != XG_OPCODE_PARAMETER || instruction == computation->root);
    for (int i = 0; i < instruction->called_count; i++) {
      const call_facts *callee = &all[instruction->called[i]->id];
      *out_culprit = instruction;
      XG_TRY(measure(all, instruction->called[i], depth + 1, out_culprit));
      facts->height = (int)xg_max(facts->height, callee->height + 1);
      facts->inlined_size += callee->inlined_size;
    }
    *out_culprit = instruction;
    if (facts->inlined_size > XG_MAX_INSTRUCTIONS) return xg_too_many_instructions();
  }
  facts->is_open = false;
  return XG_OK;
}

xg_status xg_check_calls(const xg_module *module, const xg_instruction **out_culprit) {
  xg_arena scratch = {0};
  call_facts *all = XG_NEW_ARRAY(&scratch, call_facts, module->computation_count);
  xg_status status = measure(all, module->entry, 0, out_culprit);
  xg_arena_release(&scratch);
  return status;
}
