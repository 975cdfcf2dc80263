#include "gpu/kernels/launch/config.h"

#include <inttypes.h>
#include <string.h>

#include "gpu/kernels/analysis/family.h"

typedef struct {
  xg_backend_config base;
  xg_section_vector sections;
} kernel_config;

static void print_if_any(xg_text *text, const char *name, int64_t value) {
  if (value) xg_text_printf(text, ",\"%s\":%" PRId64, name, value);
}

static void print_section(xg_text *text, const xg_section *section) {
  xg_text_printf(text,
                 "\"family\":\"%s\",\"outputs\":%d,\"blocks\":%" PRId64 ",\"threads\":%" PRId64,
                 section->family->name, section->roots.count, section->blocks, section->threads);
  if (section->family->print) section->family->print(text, section);
  print_if_any(text, "shared_bytes", section->shared_bytes);
  print_if_any(text, "scratch_bytes", section->scratch_bytes);
  print_if_any(text, "counter_bytes", section->counter_bytes);
}

// Neighbours that print alike are printed once, with their count.
static void print_config(xg_text *text, const xg_backend_config *base) {
  xg_section_vector sections = ((const kernel_config *)base)->sections;
  xg_text_append(text, ",\"sections\":[");
  for (int first = 0, end; first < sections.count; first = end) {
    xg_text printed = {0}, next = {0};
    print_section(&printed, sections.items[first]);
    for (end = first + 1; end < sections.count; end++) {
      next.length = 0;
      print_section(&next, sections.items[end]);
      if (strcmp(xg_text_string(&printed), xg_text_string(&next)) != 0) break;
    }
    xg_text_printf(text, "%s{%s", first ? "," : "", xg_text_string(&printed));
    print_if_any(text, "count", end - first > 1 ? end - first : 0);
    xg_text_append(text, "}");
    xg_text_release(&printed);
    xg_text_release(&next);
  }
  xg_text_append(text, "]");
}

xg_section_vector xg_sections_of(const xg_instruction *fusion) {
  const kernel_config *config = xg_config_of(fusion->attributes.fusion, print_config);
  return config->sections;
}

// `seen` holds, by id, the number of the last section that reached each instruction.
static xg_instruction_vector find_members(xg_arena *arena, xg_instruction_vector roots, int *seen,
                                          int number) {
  xg_instruction_vector members = {0};
  for (int i = 0; i < roots.count; i++) {
    seen[roots.items[i]->id] = number;
    XG_PUSH(arena, &members, roots.items[i]);
  }
  for (int i = 0; i < members.count; i++) {
    const xg_instruction *member = members.items[i];
    for (int j = 0; j < member->operand_count; j++) {
      xg_instruction *operand = member->operands[j];
      if (seen[operand->id] == number || operand->opcode == XG_OPCODE_PARAMETER) continue;
      seen[operand->id] = number;
      XG_PUSH(arena, &members, operand);
    }
  }
  xg_sort_by_id(members);
  return members;
}

// By id: the parameters whose buffers the outputs take over.
static const bool *find_writable(xg_arena *arena, const xg_computation *body, xg_list aliases) {
  bool *writable = XG_NEW_ARRAY(arena, bool, body->instructions.count);
  for (int i = 0; i < aliases.count; i++)
    if (aliases.items[i] >= 0) writable[body->parameters.items[aliases.items[i]]->id] = true;
  return writable;
}

static const char *name_family(xg_section_vector sections) {
  for (int i = 1; i < sections.count; i++)
    if (sections.items[i]->family != sections.items[0]->family) return "mixed";
  return sections.items[0]->family->name;
}

xg_fusion_attributes xg_configure_kernel(const xg_target *target, xg_kernel_outline outline) {
  const xg_computation *body = outline.body;
  xg_arena *arena = xg_arena_of(body);
  kernel_config *config = XG_NEW(arena, kernel_config);
  config->base.print = print_config;
  int output = 0;
  for (int i = 0; i < outline.inherited.count; i++) {
    XG_PUSH(arena, &config->sections, outline.inherited.items[i]);
    output += outline.inherited.items[i]->roots.count;
  }
  int *seen = XG_NEW_ARRAY(arena, int, body->instructions.count);
  const bool *writable = find_writable(arena, body, outline.aliases);
  for (int i = 0; i < outline.choice_count; i++) {
    xg_section_outline part = {.writable = writable};
    while (part.roots.count < outline.choices[i].root_count)
      XG_PUSH(arena, &part.roots, xg_output(body, output++));
    part.members = find_members(arena, part.roots, seen, i + 1);
    XG_PUSH(arena, &config->sections, xg_build_section(arena, target, part, outline.choices[i]));
  }
  assert(output == xg_output_count(body) && "each output is a root of one section");
  return (xg_fusion_attributes){name_family(config->sections), outline.aliases, &config->base};
}
