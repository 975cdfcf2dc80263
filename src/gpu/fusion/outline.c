// Turns the final groups into fusion instructions.
#include "core/ir/builder.h"
#include "core/ir/rewrite.h"
#include "gpu/fusion/graph.h"
#include "gpu/kernels/launch/config.h"

static void contract_products(xg_fusion_graph *graph) {
  int count = graph->computation->instructions.count;
  bool *is_stored = XG_NEW_ARRAY(&graph->arena, bool, count);
  for (int id = 0; id < count; id++) is_stored[id] = graph->readers[id].count > 0;
  xg_contract_products(graph->computation, is_stored);
}

typedef struct {
  xg_fusion_graph *graph;
  xg_instruction **copies, **parameters, **replacements;  // By id.
} outliner;

// Recursion is as deep as one section, whose size fusion bounds.
static xg_instruction *copy_member(outliner *outline, xg_computation *body,
                                   const xg_instruction *member) {
  assert(member->opcode != XG_OPCODE_PARAMETER || outline->copies[member->id]);
  if (outline->copies[member->id]) return outline->copies[member->id];
  xg_instruction **operands =
      XG_NEW_ARRAY(&outline->graph->trials, xg_instruction *, member->operand_count);
  for (int i = 0; i < member->operand_count; i++)
    operands[i] = copy_member(outline, body, member->operands[i]);
  return outline->copies[member->id] = xg_append_clone(body, member, operands);
}

// Sections do not share members, and reductions keep their order, so a choice of variant means
// what it did. The rest is copied when first needed. Equal layers then get equal bodies, and so one
// kernel, even though the first of them holds the constants that they all use.
static void copy_section(outliner *outline, xg_computation *body, const xg_group_summary *section,
                         xg_instruction_vector *results) {
  for (int i = 0; i < section->inputs.count; i++)
    outline->copies[section->inputs.items[i]->id] =
        outline->parameters[section->inputs.items[i]->id];
  xg_instruction_vector members = section->members;
  for (int i = 0; i < members.count; i++) outline->copies[members.items[i]->id] = NULL;
  for (int i = 0; i < members.count; i++)
    if (members.items[i]->opcode == XG_OPCODE_REDUCE) copy_member(outline, body, members.items[i]);
  for (int i = 0; i < section->outputs.count; i++) {
    xg_instruction *result = copy_member(outline, body, section->outputs.items[i]);
    XG_PUSH(&outline->graph->trials, results, result);
  }
}

static xg_list find_aliases(const outliner *outline, const xg_group_summary *summary) {
  int64_t *aliases =
      XG_NEW_ARRAY(xg_arena_of(outline->graph->computation), int64_t, summary->updated.count);
  bool any = false;
  for (int i = 0; i < summary->updated.count; i++) {
    const xg_instruction *updated = summary->updated.items[i];
    aliases[i] = updated ? outline->parameters[updated->id]->attributes.number : -1;
    any |= updated != NULL;
  }
  return any ? (xg_list){summary->updated.count, aliases} : XG_EMPTY_LIST;
}

static xg_computation *build_body(outliner *outline, xg_group *group,
                                  xg_fusion_attributes *attributes) {
  xg_computation *body = xg_computation_create(outline->graph->computation->module, "fused");
  for (int i = 0; i < group->summary.inputs.count; i++) {
    const xg_instruction *input = group->summary.inputs.items[i];
    outline->parameters[input->id] = xg_build_parameter(body, input->shape);
  }
  xg_group_vector sections =
      group->sections.count ? group->sections : (xg_group_vector){&group, 1, 1};
  xg_section_choice *choices =
      XG_NEW_ARRAY(&outline->graph->trials, xg_section_choice, sections.count);
  xg_instruction_vector results = {0};
  for (int i = 0; i < sections.count; i++) {
    const xg_group_summary *section = &sections.items[i]->summary;
    copy_section(outline, body, section, &results);
    choices[i] = section->choice;
  }
  body->root =
      results.count == 1 ? results.items[0] : xg_build_tuple(body, results.count, results.items);
  *attributes = xg_configure_kernel(
      outline->graph->target, (xg_kernel_outline){.body = body,
                                                  .aliases = find_aliases(outline, &group->summary),
                                                  .choices = choices,
                                                  .choice_count = sections.count});
  return body;
}

// The output that names a fusion: the last that the front end has named, or else the very last.
static xg_instruction *namesake(const xg_group_summary *summary) {
  for (int i = summary->outputs.count - 1; i >= 0; i--)
    if (summary->outputs.items[i]->source) return summary->outputs.items[i];
  return summary->outputs.items[summary->outputs.count - 1];
}

static void outline_group(outliner *outline, xg_group *group) {
  xg_computation *computation = outline->graph->computation;
  xg_fusion_attributes *attributes = XG_NEW(xg_arena_of(computation), xg_fusion_attributes);
  xg_computation *body = build_body(outline, group, attributes);
  const xg_group_summary *summary = &group->summary;
  computation->origin = namesake(summary);
  xg_instruction *fusion = xg_append(computation, XG_OPCODE_FUSION, body->root->shape,
                                     summary->inputs.count, summary->inputs.items);
  xg_set_called(xg_arena_of(computation), fusion, 1, &body);
  fusion->attributes.fusion = attributes;
  fusion->name =
      xg_arena_printf(xg_arena_of(computation), "%s_%s", attributes->family,
                      computation->origin->name ? computation->origin->name
                                                : xg_opcode_name(computation->origin->opcode));
  for (int i = 0; i < summary->outputs.count; i++)
    outline->replacements[summary->outputs.items[i]->id] = xg_build_result(computation, fusion, i);
  computation->origin = NULL;
}

void xg_outline_groups(xg_fusion_graph *graph) {
  xg_computation *computation = graph->computation;
  int count = computation->instructions.count;
  contract_products(graph);
  outliner outline = {graph, XG_NEW_ARRAY(&graph->arena, xg_instruction *, count),
                      XG_NEW_ARRAY(&graph->arena, xg_instruction *, count),
                      XG_NEW_ARRAY(&graph->arena, xg_instruction *, count)};
  xg_group_vector groups = xg_ordered_groups(graph);
  for (int i = 0; i < groups.count; i++)
    if (groups.items[i]->is_fusible) outline_group(&outline, groups.items[i]);
  XG_EACH(instruction, computation) {
    if (instruction->opcode == XG_OPCODE_RESHAPE) instruction->opcode = XG_OPCODE_BITCAST;
    for (int i = 0; i < instruction->operand_count; i++) {
      int id = instruction->operands[i]->id;
      if (id < count && outline.replacements[id])
        instruction->operands[i] = outline.replacements[id];
    }
  }
  if (outline.replacements[computation->root->id])
    computation->root = outline.replacements[computation->root->id];
  xg_sort_instructions(computation);
  xg_remove_dead_instructions(computation);
}
