// Horizontal fusion: independent groups become sections of one kernel, to save launches.
//
// Groups that are equally many launches away from the start cannot depend on each other, and
// neither can those equally far from the end. One round packs each kind. Running a group earlier
// keeps its outputs alive for longer, and running it later its inputs, so each kernel has a budget
// for such memory.
#include "core/ir/rewrite.h"
#include "core/passes/control/control.h"
#include "gpu/fusion/strategy.h"

enum {
  MAX_BUFFERS = 2000,  // Half of what a launch can pass, which leaves room for merged copies.
  // Instructions. A guess: a longer kernel would keep one core busy while the others had finished.
  MAX_WEIGHT = 3000,
  // Tiled products take microseconds to fill their pipelines, which more of them should share.
  MAX_WEIGHT_OF_ONE_KIND = 2 * MAX_WEIGHT,
  LEAST_BUDGET = 1 << 20,  // Bytes that nobody would miss.
  SMALL_ARRAY = 4 << 10,   // Cheap to copy, if writing it in place falls through.
};

typedef struct {
  xg_group *group;
  int level;
  int64_t held_bytes;
  uint32_t fingerprint;
} entry;

typedef struct {
  xg_fusion_graph *graph;
  bool from_end;
  int64_t budget;
  int *levels;     // By position.
  bool *is_bound;  // By position: it may not be merged in this round.
  // By id: the argument or loop state whose buffer it will take, or NULL.
  const xg_instruction **takes_over;
  bool *is_interface;  // By id: a parameter, a constant or a result, so never temporary.
} round_state;

static void describe_interface(round_state *round) {
  xg_fusion_graph *graph = round->graph;
  const xg_computation *computation = graph->computation;
  const xg_module *module = computation->module;
  round->takes_over =
      XG_NEW_ARRAY(&graph->arena, const xg_instruction *, computation->instructions.count);
  round->is_interface = XG_NEW_ARRAY(&graph->arena, bool, computation->instructions.count);
  for (int i = 0; i < xg_output_count(computation); i++)
    round->is_interface[xg_output(computation, i)->id] = true;
  for (int i = 0; i < module->donations.count && computation == module->entry; i++)
    round->takes_over[xg_output(computation, module->donations.items[i].result)->id] =
        computation->parameters.items[module->donations.items[i].argument];
  // The budget is an eighth of the largest temporary, which bounds the growth of the peak.
  XG_EACH(instruction, computation) {
    bool is_state = xg_element_read(instruction) >= 0;
    round->is_interface[instruction->id] |= is_state ||
                                            instruction->opcode == XG_OPCODE_PARAMETER ||
                                            instruction->opcode == XG_OPCODE_CONSTANT;
    if (is_state && xg_shape_equal(instruction->operands[0]->shape, computation->root->shape))
      round->takes_over[xg_output(computation, (int)instruction->attributes.number)->id] =
          instruction;
    if (!round->is_interface[instruction->id] && graph->readers[instruction->id].count > 0 &&
        xg_is_array(instruction->shape))
      round->budget = xg_max(round->budget, xg_shape_bytes(instruction->shape) / 8);
  }
}

static void number_levels(round_state *round, xg_group_vector groups) {
  xg_fusion_graph *graph = round->graph;
  for (int i = 0; i < groups.count; i++) groups.items[i]->position = i;
  round->levels = XG_NEW_ARRAY(&graph->arena, int, groups.count);
  for (int step = 0; step < groups.count; step++) {
    const xg_group *group = groups.items[round->from_end ? groups.count - 1 - step : step];
    xg_group_vector before =
        round->from_end ? xg_readers_of(graph, group) : xg_producers_of(graph, group);
    int64_t level = 0;
    for (int i = 0; i < before.count; i++)
      level = xg_max(level, round->levels[before.items[i]->position]);
    round->levels[group->position] = (int)level + group->is_launch;
    xg_arena_reset(&graph->trials);
  }
}

// The schedule runs the readers of an array before the step that overwrites it, and must copy the
// array if it cannot. Where the levels are not in that order already, both are left free to move.
static void bind_overwriter(round_state *round, const xg_group *writer, const xg_instruction *array,
                            bool is_required) {
  if (!array || round->graph->home[array->id] == writer ||
      (!is_required && xg_shape_bytes(array->shape) <= SMALL_ARRAY))
    return;
  xg_group_vector readers = round->graph->readers[array->id];
  for (int i = 0; i < readers.count; i++) {
    const xg_group *reader = readers.items[i];
    int lead = round->levels[writer->position] - round->levels[reader->position];
    if (reader == writer || (round->from_end ? lead < 0 : lead > 0)) continue;
    round->is_bound[writer->position] = round->is_bound[reader->position] = true;
  }
}

// One of the largest temporaries, if the output is as large and so may be written over it.
static const xg_instruction *likely_overwritten(const round_state *round,
                                                const xg_group_summary *summary,
                                                const xg_instruction *output) {
  if (!summary->choice.family || xg_shape_bytes(output->shape) < 4 * round->budget) return NULL;
  for (int i = 0; i < summary->inputs.count; i++) {
    const xg_instruction *input = summary->inputs.items[i];
    if (!round->is_interface[input->id] && xg_shape_equal(input->shape, output->shape))
      return input;
  }
  return NULL;
}

static void find_bound_groups(round_state *round, xg_group_vector groups) {
  round->is_bound = XG_NEW_ARRAY(&round->graph->arena, bool, groups.count);
  for (int i = 0; i < groups.count; i++) {
    const xg_group_summary *summary = &groups.items[i]->summary;
    for (int j = 0; j < summary->outputs.count; j++) {
      bind_overwriter(round, groups.items[i], round->takes_over[summary->outputs.items[j]->id],
                      false);
      bind_overwriter(round, groups.items[i],
                      likely_overwritten(round, summary, summary->outputs.items[j]), false);
      if (j < summary->updated.count)
        bind_overwriter(round, groups.items[i], summary->updated.items[j], true);
    }
  }
}

static int64_t held_bytes(const round_state *round, const xg_group *group) {
  xg_instruction_vector held = round->from_end ? group->summary.inputs : group->summary.outputs;
  int64_t bytes = 0;
  for (int i = 0; i < held.count; i++)
    if (!round->is_interface[held.items[i]->id])
      bytes += xg_min(xg_shape_bytes(held.items[i]->shape), INT64_MAX / MAX_BUFFERS / 4);
  return bytes;
}

static bool can_join(const xg_group *group) {
  if (!group->is_fusible || group->summary.choice.family->stands_alone) return false;
  return xg_element_count(group->summary.outputs.items[0]->shape) > 0;
}

// Of what the members are, constants included, but not of how they connect.
static uint32_t fingerprint_of(const xg_group *group) {
  uint32_t sum = 0;
  xg_text key = {0};
  for (int i = 0; i < group->summary.members.count; i++) {
    key.length = 0;
    xg_append_instruction_key(&key, group->summary.members.items[i]);
    sum += (uint32_t)xg_hash_bytes(key.data, key.length);
  }
  xg_text_release(&key);
  for (int i = 0; i < group->sections.count; i++) sum += fingerprint_of(group->sections.items[i]);
  return sum;
}

// Groups that compare equal probably share their code, so they are packed next to each other.
static int compare_code(const entry *left, const entry *right) {
  const xg_group_summary *first = &left->group->summary, *second = &right->group->summary;
  int64_t differences[] = {left->level - right->level, first->threads - second->threads,
                           first->weight - second->weight, first->blocks - second->blocks,
                           (int64_t)left->fingerprint - right->fingerprint};
  for (int i = 0; i < XG_LENGTH(differences); i++)
    if (differences[i]) return differences[i] < 0 ? -1 : 1;
  return 0;
}

static int compare_entries(const void *left_item, const void *right_item) {
  const entry *left = left_item, *right = right_item;
  int order = compare_code(left, right);
  return order ? order : left->group->position - right->group->position;
}

static void append_new(xg_fusion_graph *graph, xg_instruction_vector *all,
                       xg_instruction_vector more) {
  for (int i = 0; i < more.count; i++) {
    if (graph->marks[more.items[i]->id] != graph->clock)
      XG_PUSH(&graph->trials, all, more.items[i]);
    graph->marks[more.items[i]->id] = graph->clock;
  }
}

// The joint group has the inputs and outputs of all, and no members of its own.
static void join(const round_state *round, const entry *entries, int count,
                 xg_group_summary joint) {
  xg_fusion_graph *graph = round->graph;
  xg_group *kernel = XG_NEW(&graph->arena, xg_group);
  *kernel =
      (xg_group){.is_fusible = true, .is_launch = true, .position = entries[0].group->position};
  graph->clock++;
  for (int i = 0; i < count; i++) {
    xg_group *part = entries[i].group;
    append_new(graph, &joint.inputs, part->summary.inputs);
    for (int j = 0; j < part->summary.outputs.count; j++) {
      XG_PUSH(&graph->trials, &joint.outputs, part->summary.outputs.items[j]);
      XG_PUSH(&graph->trials, &joint.updated, part->summary.updated.items[j]);
    }
    if (part->sections.count == 0) XG_PUSH(&graph->arena, &kernel->sections, part);
    for (int j = 0; j < part->sections.count; j++)
      XG_PUSH(&graph->arena, &kernel->sections, part->sections.items[j]);
    kernel->position = (int)(round->from_end ? xg_max : xg_min)(kernel->position, part->position);
    xg_remove_group(graph, part);
  }
  XG_PUSH(&graph->arena, &graph->groups, kernel);
  xg_adopt_summary(graph, kernel, &joint);
  xg_arena_reset(&graph->trials);
}

static bool suit_each_other(const xg_group_summary *one, const xg_group_summary *other) {
  bool may_mix = !one->choice.family->keeps_to_its_kind && !other->choice.family->keeps_to_its_kind;
  return one->threads == other->threads && (may_mix || one->choice.family == other->choice.family);
}

// Joins as many of the first entries as fit one kernel, and returns how many.
static int pack_kernel(const round_state *round, const entry *entries, int count) {
  const xg_group_summary *first = &entries[0].group->summary;
  xg_group_summary joint = {.choice.family = first->choice.family, .threads = first->threads};
  int64_t held = 0, most_held = 0;
  int64_t most_weight =
      first->choice.family->keeps_to_its_kind ? MAX_WEIGHT_OF_ONE_KIND : MAX_WEIGHT;
  int taken = 0;
  for (; taken < count && entries[taken].level == entries[0].level; taken++) {
    const xg_group_summary *next = &entries[taken].group->summary;
    int64_t weight =
        taken > 0 && compare_code(&entries[taken - 1], &entries[taken]) == 0 ? 0 : next->weight;
    held += entries[taken].held_bytes;
    most_held = xg_max(most_held, entries[taken].held_bytes);
    bool fits = suit_each_other(next, &joint) && joint.weight + weight <= most_weight &&
                joint.buffer_count + next->buffer_count <= MAX_BUFFERS &&
                joint.blocks + next->blocks <= INT32_MAX / XG_BLOCK_THREADS &&
                held - most_held <= round->budget;
    if (taken > 0 && !fits) break;
    joint.weight += weight;
    joint.buffer_count += next->buffer_count;
    joint.blocks += next->blocks;
  }
  if (taken > 1) join(round, entries, taken, joint);
  return taken;
}

// Levels order the groups that are left. Ties keep their order, which suits those that launch
// nothing.
static void reorder_by_level(const round_state *round) {
  xg_fusion_graph *graph = round->graph;
  xg_group_vector groups = xg_ordered_groups(graph);
  int deepest = 0;
  for (int i = 0; i < groups.count; i++)
    deepest = (int)xg_max(deepest, round->levels[groups.items[i]->position]);
  int *starts = XG_NEW_ARRAY(&graph->arena, int, deepest + 2),
      *ranks = XG_NEW_ARRAY(&graph->arena, int, groups.count);
  for (int i = 0; i < groups.count; i++) {
    int level = round->levels[groups.items[i]->position];
    ranks[i] = round->from_end ? deepest - level : level;
    starts[ranks[i] + 1]++;
  }
  for (int rank = 0; rank <= deepest; rank++) starts[rank + 1] += starts[rank];
  for (int i = 0; i < groups.count; i++) groups.items[i]->position = starts[ranks[i]]++;
}

static void run_round(round_state *round) {
  xg_group_vector groups = xg_ordered_groups(round->graph);
  number_levels(round, groups);
  find_bound_groups(round, groups);
  XG_VECTOR(entry) entries = {0};
  for (int i = 0; i < groups.count; i++)
    if (can_join(groups.items[i]) && !round->is_bound[i])
      XG_PUSH(&round->graph->arena, &entries,
              (entry){groups.items[i], round->levels[i], held_bytes(round, groups.items[i]),
                      fingerprint_of(groups.items[i])});
  if (entries.count < 2) return;
  qsort(entries.items, entries.count, sizeof *entries.items, compare_entries);
  for (int next = 0; next < entries.count;)
    next += pack_kernel(round, entries.items + next, entries.count - next);
  reorder_by_level(round);
}

static bool updates_input_of(const xg_group *writer, const xg_group *reader) {
  for (int i = 0; i < writer->summary.updated.count; i++)
    for (int j = 0; j < reader->summary.inputs.count; j++)
      if (writer->summary.updated.items[i] == reader->summary.inputs.items[j]) return true;
  return false;
}

// A tiny group that no other needs or feeds, such as a loop's counter, can go anywhere: even with a
// bound one, whose order it cannot upset. The last kernel is the likeliest to follow its readers.
static void attach_loose_groups(round_state *round) {
  xg_fusion_graph *graph = round->graph;
  xg_group_vector groups = xg_ordered_groups(graph);
  round->from_end = false;
  number_levels(round, groups);
  const int *from_start = round->levels;
  round->from_end = true;
  number_levels(round, groups);
  entry pair[2] = {0};  // The host, and the loose group.
  for (int i = groups.count - 1; i >= 0; i--) {
    xg_group *group = groups.items[i];
    if (!can_join(group) || group->summary.threads != XG_BLOCK_THREADS) continue;
    bool is_loose = xg_total_bytes(group->summary.inputs) <= SMALL_ARRAY &&
                    xg_total_bytes(group->summary.outputs) <= SMALL_ARRAY &&
                    round->levels[i] == 1 && from_start[i] == 1;
    if (!pair[is_loose].group) pair[is_loose].group = group;
  }
  const xg_group *host = pair[0].group, *loose = pair[1].group;
  if (host && loose && !updates_input_of(host, loose) && !updates_input_of(loose, host))
    pack_kernel(round, pair, 2);
}

void xg_fuse_horizontally(xg_fusion_graph *graph) {
  round_state round = {.graph = graph, .budget = LEAST_BUDGET};
  describe_interface(&round);
  run_round(&round);
  round.from_end = true;
  run_round(&round);
  attach_loose_groups(&round);
}
