#include "gpu/fusion/graph.h"

#include "gpu/kernels/launch/kernel.h"

static bool is_fold(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_REDUCE ||
         instruction->opcode == XG_OPCODE_REDUCE_WINDOW ||
         instruction->opcode == XG_OPCODE_CONVOLUTION || xg_owning_family(instruction);
}

static void summarize_members(const xg_section *section, xg_group_summary *summary) {
  int64_t hero_size = 0;
  for (int i = 0; i < section->heroes.count; i++) {
    const xg_node *hero = section->heroes.items[i];
    int64_t size = xg_list_product(xg_index_space(hero->instruction));
    summary->passes = (int)xg_max(summary->passes, hero->stage);
    summary->is_stitched |= hero->stage > 1;
    hero_size = xg_max(hero_size, size);
  }
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input) continue;
    summary->has_fold |= is_fold(node->instruction);
    summary->is_stitched |= node->is_root && node->stage > 0 && xg_stored_count(node) > hero_size;
    if (xg_has_trait(node->instruction->opcode, XG_ELEMENTWISE))
      summary->arithmetic += xg_operation_weight(node->instruction);
  }
}

// A small update that misses its chance to work in place will mostly have to be copied back.
static double copy_back_seconds(const xg_section *section, const xg_node *root) {
  const xg_instruction *update = root->instruction;
  if (root->updates || update->opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE) return 0;
  const xg_node *base = xg_input_behind_reshapes(section, update->operands[0]);
  int64_t bytes = xg_shape_bytes(update->shape);
  if (!base || !base->is_writable || xg_shape_bytes(update->operands[1]->shape) > bytes / 2)
    return 0;
  // Half a launch more breaks a tie with the launch that the move saves.
  return xg_streaming_seconds(section->target, 2 * (double)bytes) +
         section->target->costs->launch_seconds / 2 + section->target->costs->extra_kernel_seconds;
}

bool xg_summarize_group(xg_fusion_graph *graph, xg_instruction_vector members,
                        xg_instruction_vector outputs, xg_group_summary *out_summary) {
  xg_arena *arena = &graph->trials;
  const xg_section *section = xg_choose_section(
      arena, graph->target, (xg_section_outline){members, outputs, graph->writable});
  if (!section) return false;
  xg_group_summary summary = {.members = members,
                              .outputs = outputs,
                              .choice = xg_choice_of(section),
                              .cost = section->cost,
                              .blocks = section->blocks,
                              .threads = section->threads,
                              .weight = xg_section_weight(section),
                              .buffer_count = xg_section_buffer_count(section)};
  for (int i = 0; i < section->inputs.count; i++)
    XG_PUSH(arena, &summary.inputs,
            graph->computation->instructions.items[section->inputs.items[i]->instruction->id]);
  for (int i = 0; i < section->roots.count; i++) {
    summary.cost.seconds += copy_back_seconds(section, section->roots.items[i]);
    const xg_node *updated = section->roots.items[i]->updates;
    XG_PUSH(arena, &summary.updated, updated ? summary.inputs.items[updated->buffer] : NULL);
  }
  summary.cost.seconds += graph->target->costs->extra_kernel_seconds;
  summarize_members(section, &summary);
  *out_summary = summary;
  return true;
}

// Reuses the old storage where it fits, since a growing group is adopted many times.
static xg_instruction_vector keep(xg_arena *arena, xg_instruction_vector storage,
                                  xg_instruction_vector values) {
  storage.count = 0;
  for (int i = 0; i < values.count; i++) XG_PUSH(arena, &storage, values.items[i]);
  return storage;
}

static void stop_reading(xg_fusion_graph *graph, const xg_group *group,
                         const xg_instruction *input) {
  xg_group_vector *readers = &graph->readers[input->id];
  int place = readers->count - 1;
  while (place >= 0 && readers->items[place] != group) place--;
  assert(place >= 0 && "a group is among the readers of each of its inputs");
  readers->items[place] = readers->items[--readers->count];
}

void xg_adopt_summary(xg_fusion_graph *graph, xg_group *group, const xg_group_summary *summary) {
  xg_group_summary old = group->summary;
  int dropped = ++graph->clock, kept = ++graph->clock;
  for (int i = 0; i < old.inputs.count; i++) graph->marks[old.inputs.items[i]->id] = dropped;
  for (int i = 0; i < summary->inputs.count; i++) {
    int id = summary->inputs.items[i]->id;
    if (graph->marks[id] != dropped) XG_PUSH(&graph->arena, &graph->readers[id], group);
    graph->marks[id] = kept;
  }
  for (int i = 0; i < old.inputs.count; i++)
    if (graph->marks[old.inputs.items[i]->id] == dropped)
      stop_reading(graph, group, old.inputs.items[i]);
  for (int i = 0; i < summary->outputs.count; i++)
    graph->home[summary->outputs.items[i]->id] = group;
  group->summary = *summary;
  group->summary.members = keep(&graph->arena, old.members, summary->members);
  group->summary.inputs = keep(&graph->arena, old.inputs, summary->inputs);
  group->summary.outputs = keep(&graph->arena, old.outputs, summary->outputs);
  group->summary.updated = keep(&graph->arena, old.updated, summary->updated);
  group->changed = graph->clock;
}

void xg_remove_group(xg_fusion_graph *graph, xg_group *group) {
  for (int i = 0; i < group->summary.inputs.count; i++)
    stop_reading(graph, group, group->summary.inputs.items[i]);
  group->is_dead = true;
}

int64_t xg_total_bytes(xg_instruction_vector arrays) {
  int64_t bytes = 0;
  for (int i = 0; i < arrays.count; i++)
    bytes += xg_min(xg_shape_bytes(arrays.items[i]->shape), INT64_MAX / arrays.count);
  return bytes;
}

uint64_t xg_code_fingerprint(const xg_group_summary *summary) {
  int64_t traits[] = {summary->members.count, summary->buffer_count, summary->weight,
                      summary->blocks, (int64_t)summary->cost.bytes};
  return xg_hash_bytes(traits, sizeof traits);
}

static void add_once(xg_fusion_graph *graph, xg_group_vector *found, xg_group *group) {
  if (group->mark == graph->clock) return;
  group->mark = graph->clock;
  XG_PUSH(&graph->trials, found, group);
}

xg_group_vector xg_readers_of(xg_fusion_graph *graph, const xg_group *group) {
  xg_group_vector found = {0};
  graph->clock++;
  for (int i = 0; i < group->summary.outputs.count; i++) {
    xg_group_vector readers = graph->readers[group->summary.outputs.items[i]->id];
    for (int j = 0; j < readers.count; j++) add_once(graph, &found, readers.items[j]);
  }
  return found;
}

xg_group_vector xg_producers_of(xg_fusion_graph *graph, const xg_group *group) {
  xg_group_vector found = {0};
  graph->clock++;
  for (int i = 0; i < group->summary.inputs.count; i++)
    add_once(graph, &found, graph->home[group->summary.inputs.items[i]->id]);
  return found;
}

static int compare_positions(const void *left, const void *right) {
  return (*(xg_group *const *)left)->position - (*(xg_group *const *)right)->position;
}

void xg_sort_groups(xg_group_vector groups) {
  if (groups.count > 1) qsort(groups.items, groups.count, sizeof(xg_group *), compare_positions);
}

xg_group_vector xg_ordered_groups(xg_fusion_graph *graph) {
  xg_group_vector live = {0};
  for (int i = 0; i < graph->groups.count; i++)
    if (!graph->groups.items[i]->is_dead) XG_PUSH(&graph->arena, &live, graph->groups.items[i]);
  xg_sort_groups(live);
  return live;
}
