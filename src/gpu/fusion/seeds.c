// The groups that a strategy starts from.
#include "core/passes/control/control.h"
#include "core/passes/toolkit.h"
#include "gpu/fusion/graph.h"
#include "gpu/kernels/launch/step.h"

enum {
  MAX_CLUSTER = 400,   // Half of a group's members, so that two clusters can still merge.
  MAX_FREE_CHAIN = 8,  // Every reader copies the chain, so a long one would be quadratic.
  MAX_CHOICES = 16,    // Operands, each of which takes a trial.
};

// How much of what a group reads it computes for itself from the start.
typedef struct {
  enum { TAKES_FREE, TAKES_VIEWS, TAKES_CONSTANTS } level;
  uint64_t excluded;  // The anchor's operands, of the first 64, that it reads from memory even so.
} seed_extent;

typedef struct {
  xg_fusion_graph *graph;
  xg_instruction_vector *users;
  xg_instruction **anchors;  // By id: the last instruction of its cluster.
  int *free_chain;           // By id: how many free instructions lead up to it, itself included.
} seeding;

// Reading through these costs no more than reading their result would.
static bool is_free(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_IOTA:
    case XG_OPCODE_RESHAPE:
    case XG_OPCODE_SLICE: return true;
    case XG_OPCODE_CONVERT:
      return xg_type_bytes(instruction->operands[0]->shape->type) <
             xg_type_bytes(instruction->shape->type);
    default: return false;
  }
}

static bool is_scalar_constant(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_CONSTANT && instruction->shape->rank == 0;
}

static void measure_free_chains(seeding *seeds) {
  XG_EACH(instruction, seeds->graph->computation) {
    if (!is_free(instruction)) continue;
    int below = instruction->operand_count ? seeds->free_chain[instruction->operands[0]->id] : 0;
    seeds->free_chain[instruction->id] = below < MAX_FREE_CHAIN ? below + 1 : 0;
  }
}

static bool can_cluster(const seeding *seeds, const xg_instruction *instruction) {
  return xg_has_trait(instruction->opcode, XG_ELEMENTWISE) && !seeds->free_chain[instruction->id];
}

static xg_instruction *anchor_of_users(const seeding *seeds, const xg_instruction *instruction) {
  xg_instruction_vector users = seeds->users[instruction->id];
  if (!can_cluster(seeds, instruction) || instruction == seeds->graph->computation->root ||
      users.count == 0)
    return NULL;
  xg_instruction *anchor = seeds->anchors[users.items[0]->id];
  for (int i = 0; i < users.count; i++)
    if (!can_cluster(seeds, users.items[i]) || seeds->anchors[users.items[i]->id] != anchor)
      return NULL;
  return anchor;
}

static void find_anchors(seeding *seeds, bool clusters) {
  xg_instruction_vector all = seeds->graph->computation->instructions;
  int *sizes = XG_NEW_ARRAY(&seeds->graph->arena, int, all.count);
  for (int id = all.count - 1; id >= 0; id--) {
    xg_instruction *anchor = clusters ? anchor_of_users(seeds, all.items[id]) : NULL;
    if (!anchor || sizes[anchor->id] >= MAX_CLUSTER) anchor = all.items[id];
    seeds->anchors[id] = anchor;
    sizes[anchor->id]++;
  }
}

static bool belongs(const seeding *seeds, const xg_instruction *instruction,
                    const xg_instruction *anchor, seed_extent takes) {
  if (seeds->anchors[instruction->id] == anchor || is_scalar_constant(instruction)) return true;
  return seeds->free_chain[instruction->id] &&
         (takes.level == TAKES_FREE || (takes.level == TAKES_VIEWS && xg_is_view(instruction)));
}

static xg_instruction_vector gather_members(seeding *seeds, xg_instruction *anchor,
                                            xg_instruction_vector outputs, seed_extent takes) {
  xg_fusion_graph *graph = seeds->graph;
  xg_instruction_vector members = {0};
  XG_PUSH(&graph->trials, &members, anchor);
  int seen = ++graph->clock;
  for (int i = 0; i < members.count; i++) {
    for (int j = 0; j < members.items[i]->operand_count; j++) {
      xg_instruction *operand = members.items[i]->operands[j];
      bool is_excluded = i == 0 && j < 64 && (takes.excluded >> j & 1);
      if (is_excluded || graph->marks[operand->id] == seen ||
          !belongs(seeds, operand, anchor, takes))
        continue;
      graph->marks[operand->id] = seen;
      XG_PUSH(&graph->trials, &members, operand);
    }
  }
  for (int i = 0; i < outputs.count; i++)
    if (outputs.items[i] != anchor) XG_PUSH(&graph->trials, &members, outputs.items[i]);
  xg_sort_by_id(members);
  return members;
}

static xg_group *new_group(xg_fusion_graph *graph, int position, const xg_group_summary *summary) {
  xg_group *group = XG_NEW(&graph->arena, xg_group);
  group->position = position;
  XG_PUSH(&graph->arena, &graph->groups, group);
  xg_adopt_summary(graph, group, summary);
  return group;
}

static void add_fixed_group(xg_fusion_graph *graph, xg_instruction *instruction) {
  xg_group_summary summary = {0};
  XG_PUSH(&graph->trials, &summary.outputs, instruction);
  int seen = ++graph->clock;
  for (int i = 0; i < instruction->operand_count; i++) {
    if (graph->marks[instruction->operands[i]->id] != seen)
      XG_PUSH(&graph->trials, &summary.inputs, instruction->operands[i]);
    graph->marks[instruction->operands[i]->id] = seen;
  }
  new_group(graph, instruction->id, &summary)->is_launch =
      xg_is_step(instruction) || instruction->called_count > 0;
}

static bool summarize_seed(seeding *seeds, xg_instruction *anchor, xg_instruction_vector outputs,
                           seed_extent takes, xg_group_summary *out_summary) {
  return xg_summarize_group(seeds->graph, gather_members(seeds, anchor, outputs, takes), outputs,
                            out_summary);
}

// A hero may need some operands in memory, as a scatter does the array that it updates. That is no
// reason to leave the others there.
static bool summarize_partial_seed(seeding *seeds, xg_instruction *anchor,
                                   xg_instruction_vector outputs, xg_group_summary *out_summary) {
  if (!xg_owning_family(anchor) || anchor->operand_count > MAX_CHOICES) return false;
  seed_extent takes = {.level = TAKES_FREE};
  for (int i = 0; i < anchor->operand_count; i++)
    if (seeds->free_chain[anchor->operands[i]->id]) takes.excluded |= (uint64_t)1 << i;
  bool is_legal = false;
  for (int i = 0; i < anchor->operand_count; i++) {
    seed_extent more = {TAKES_FREE, takes.excluded & ~((uint64_t)1 << i)};
    if (more.excluded == takes.excluded ||
        !summarize_seed(seeds, anchor, outputs, more, out_summary))
      continue;
    takes = more;
    is_legal = true;
  }
  return is_legal;
}

static xg_status add_fusible_group(seeding *seeds, xg_instruction *anchor, seed_extent takes) {
  xg_fusion_graph *graph = seeds->graph;
  xg_instruction_vector outputs = {0};
  if (xg_is_tuple(anchor->shape)) {
    outputs = seeds->users[anchor->id];
  } else if (graph->readers[anchor->id].count > 0) {
    XG_PUSH(&graph->trials, &outputs, anchor);
  }
  if (outputs.count == 0) return XG_OK;
  for (; takes.level <= TAKES_CONSTANTS; takes.level++) {
    xg_group_summary summary;
    if (!summarize_seed(seeds, anchor, outputs, takes, &summary) &&
        !(takes.level == TAKES_FREE && summarize_partial_seed(seeds, anchor, outputs, &summary)))
      continue;
    xg_group *group = new_group(graph, anchor->id, &summary);
    group->is_fusible = group->is_launch = true;
    return XG_OK;
  }
  if (xg_shape_bytes(anchor->shape) >> 40)
    return xg_blame(
        anchor, xg_fail(XG_CAUSE_MEMORY, "it needs %.3g TB, past the limit of any device's memory",
                        (double)xg_shape_bytes(anchor->shape) * 1e-12));
  return xg_blame(anchor, xg_unsupported("it is too large for one kernel; split it into several"));
}

// What is not known to be another's to keep.
static void find_writable(xg_fusion_graph *graph) {
  const xg_computation *computation = graph->computation;
  const xg_module *module = computation->module;
  for (int i = 0; i < module->donations.count && computation == module->entry; i++)
    graph->writable[computation->parameters.items[module->donations.items[i].argument]->id] = true;
  const xg_instruction *root = computation->root;
  XG_EACH(instruction, computation) {
    bool *writable = &graph->writable[instruction->id];
    if (instruction->opcode == XG_OPCODE_RESHAPE) {
      *writable = graph->writable[instruction->operands[0]->id];
    } else if (xg_element_read(instruction) >= 0) {
      *writable = xg_shape_equal(instruction->operands[0]->shape, root->shape);  // A loop's state.
    } else {
      *writable |=
          instruction->opcode != XG_OPCODE_PARAMETER && instruction->opcode != XG_OPCODE_CONSTANT;
    }
  }
  for (int i = 0; i < xg_output_count(computation); i++)
    graph->writable[xg_output(computation, i)->id] = false;
}

static void allocate_tables(xg_fusion_graph *graph) {
  int count = graph->computation->instructions.count;
  graph->home = XG_NEW_ARRAY(&graph->arena, xg_group *, count);
  graph->readers = XG_NEW_ARRAY(&graph->arena, xg_group_vector, count);
  graph->writable = XG_NEW_ARRAY(&graph->arena, bool, count);
  graph->refusals = XG_NEW_ARRAY(&graph->arena, const char *, count);
  graph->marks = XG_NEW_ARRAY(&graph->arena, int, count);
}

// A reshape that has to exist in memory is only another name for its operand.
static bool stays_as_it_is(const xg_instruction *instruction) {
  return !xg_is_fusible(instruction) || instruction->opcode == XG_OPCODE_RESHAPE ||
         instruction->opcode == XG_OPCODE_CONSTANT;
}

xg_status xg_build_fusion_graph(xg_fusion_graph *graph, bool clusters) {
  xg_computation *computation = graph->computation;
  int count = computation->instructions.count;
  allocate_tables(graph);
  find_writable(graph);
  seeding seeds = {graph, xg_find_users(&graph->arena, computation),
                   XG_NEW_ARRAY(&graph->arena, xg_instruction *, count),
                   XG_NEW_ARRAY(&graph->arena, int, count)};
  measure_free_chains(&seeds);
  find_anchors(&seeds, clusters);
  new_group(graph, count,
            &(xg_group_summary){.inputs = {&computation->root, 1, 1}});  // The caller.
  for (int id = count - 1; id >= 0; id--) {
    xg_instruction *instruction = computation->instructions.items[id];
    if (stays_as_it_is(instruction)) {
      if (graph->readers[id].count > 0 || !xg_is_fusible(instruction))
        add_fixed_group(graph, instruction);
    } else if (instruction->opcode != XG_OPCODE_GET_TUPLE_ELEMENT) {
      XG_TRY(add_fusible_group(&seeds, instruction,
                               (seed_extent){.level = clusters ? TAKES_FREE : TAKES_CONSTANTS}));
    }
    xg_arena_reset(&graph->trials);
  }
  return XG_OK;
}
