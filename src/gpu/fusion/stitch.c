// The default strategy. It takes any move that saves time, reductions included, in this order:
//
//  0. Products go into their only readers, before those can be copied into their own. A residual
//     sum is thus written once, and not added up again by every later layer.
//  1. Producers go into their readers, from the results backwards. A chain of reductions over one
//     row thus grows into a single kernel.
//  2. Groups merge with a producer that others read too, or with a sibling that reads the same
//     large array. Two light groups wait for a round, since together they might stand between two
//     heavy ones.
//  3. When neither finds more, a large array that a merged group writes goes into its readers
//     after all, if they have grown into few enough kernels for that to pay.
//  4. What is left and independent is fused horizontally.
#include "gpu/fusion/strategy.h"

// These bound the search, so that it stays near linear. They are guesses.
enum { MAX_ROUNDS = 9, MAX_SIBLINGS = 6, MAX_PARTNERS = 24 };
enum {
  HEAVY_ROUNDS = 1,
  HEAVY_LAUNCHES = 4,        // A heavy group's time is mostly its own work, not its launch.
  EXPENSIVE_ELEMENT = 12,    // Instructions: one division or exponential.
  MANY_OPERATIONS = 100000,  // Fewer take a block well under a microsecond.
  // More readers than two, which together would read its extra inputs at least so often.
  MANY_READERS = 3,
};

// Moves among groups that have not changed since `settled` were already considered.
static bool any_changed(const xg_group *group, xg_group_vector others, int settled) {
  bool changed = group->changed > settled;
  for (int i = 0; i < others.count; i++) changed |= others.items[i]->changed > settled;
  return changed;
}

static bool is_heavy(const xg_fusion_graph *graph, const xg_group *group) {
  return group->summary.cost.seconds > HEAVY_LAUNCHES * xg_streaming_seconds(graph->target, 0);
}

// A value made from more than its own size hands all those inputs on to every reader, and a
// running sum would do so again and again. A small, expensive one would be worked out in each,
// only to save a launch. If its first reader can write it as cheaply, it is left for that.
static bool is_better_written(xg_fusion_graph *graph, const xg_absorption *move) {
  const xg_group_summary *summary = &move->producer->summary;
  double growth =
      (double)xg_total_bytes(summary->inputs) / (double)xg_total_bytes(summary->outputs) - 1;
  bool spreads_inputs =
      move->readers.count >= MANY_READERS && growth * (move->readers.count - 1) >= MANY_READERS;
  bool repeats_work = move->readers.count >= 2 && summary->arithmetic >= EXPENSIVE_ELEMENT &&
                      summary->cost.operations >= MANY_OPERATIONS &&
                      summary->cost.seconds < 2 * xg_streaming_seconds(graph->target, 0);
  if (!spreads_inputs && !repeats_work) return false;
  xg_group *first = move->readers.items[0];
  for (int i = 1; i < move->readers.count; i++)
    if (move->readers.items[i]->position < first->position) first = move->readers.items[i];
  xg_merger merger;
  const double nearly_all = 0.95;  // Closer than the cost model can tell apart.
  return xg_propose_merger(graph, move->producer, first, &merger) &&
         merger.seconds_saved > nearly_all * move->seconds_saved;
}

// A pad that spreads its operand out has it computed again for every gap. For one operation that is
// cheaper than a launch, so a whole pyramid of them would follow, one by one, into its finest
// level. Left for a round, each level first becomes a group, which is then weighed as a whole.
static bool is_spread_out(const xg_group *producer, xg_group_vector readers) {
  for (int i = 0; i < readers.count; i++) {
    xg_instruction_vector members = readers.items[i]->summary.members;
    for (int j = 0; j < members.count; j++) {
      const xg_instruction *pad = members.items[j];
      if (pad->opcode != XG_OPCODE_PAD || pad->operands[0] != producer->summary.outputs.items[0])
        continue;
      for (int k = 0; k < pad->shape->rank; k++)
        if (pad->attributes.padding[k].interior > 0) return true;
    }
  }
  return false;
}

static bool absorb_producers(xg_fusion_graph *graph, int settled, bool is_first_round) {
  xg_group_vector groups = xg_ordered_groups(graph);
  bool changed = false;
  for (int i = groups.count - 1; i >= 0; i--) {
    xg_group *producer = groups.items[i];
    xg_absorption move;
    xg_arena_reset(&graph->trials);
    if (!producer->is_fusible || !any_changed(producer, xg_readers_of(graph, producer), settled))
      continue;
    if (is_first_round && is_spread_out(producer, xg_readers_of(graph, producer))) continue;
    if (!xg_propose_absorption(graph, producer, &move) || move.seconds_saved <= 0 ||
        is_better_written(graph, &move))
      continue;
    xg_absorb(graph, &move);
    changed = true;
  }
  return changed;
}

static void attach_epilogues(xg_fusion_graph *graph) {
  xg_group_vector groups = xg_ordered_groups(graph);
  for (int i = 0; i < groups.count; i++) {
    xg_group *product = groups.items[i];
    xg_absorption move;
    xg_arena_reset(&graph->trials);
    if (product->is_fusible && product->summary.choice.family->joins_heroes &&
        xg_propose_absorption(graph, product, &move) && move.seconds_saved > 0)
      xg_absorb(graph, &move);
  }
}

static void add_partner(xg_fusion_graph *graph, xg_group_vector *partners, xg_group *partner) {
  if (!partner->is_fusible || partner->mark == graph->clock || partners->count == MAX_PARTNERS)
    return;
  partner->mark = graph->clock;
  XG_PUSH(&graph->trials, partners, partner);
}

// Sharing only a small input gains no more than horizontal fusion does, and costs more code.
static xg_group_vector find_partners(xg_fusion_graph *graph, xg_group *group) {
  xg_group_vector partners = {0};
  int64_t largest = 0;
  group->mark = ++graph->clock;
  for (int i = 0; i < group->summary.inputs.count; i++) {
    const xg_instruction *input = group->summary.inputs.items[i];
    largest = xg_max(largest, xg_shape_bytes(input->shape));
    add_partner(graph, &partners, graph->home[input->id]);
  }
  for (int i = 0; i < group->summary.inputs.count; i++) {
    const xg_instruction *input = group->summary.inputs.items[i];
    if (xg_shape_bytes(input->shape) < largest / 4) continue;
    xg_group_vector readers = graph->readers[input->id];
    for (int j = 0; j < readers.count && j < MAX_SIBLINGS; j++)
      add_partner(graph, &partners, readers.items[j]);
  }
  return partners;
}

// Which pairs of groups have been considered, and which are being.
typedef struct {
  int heavy_settled, light_settled;  // The second is for pairs of which neither is heavy.
  bool takes_light;
} agenda;

static bool is_due(const xg_fusion_graph *graph, agenda due, const xg_group *one,
                   const xg_group *other) {
  int changed = (int)xg_max(one->changed, other->changed);
  if (is_heavy(graph, one) || is_heavy(graph, other)) return changed > due.heavy_settled;
  return due.takes_light && changed > due.light_settled;
}

// Returns the merged group, or NULL.
static xg_group *merge_best_partner(xg_fusion_graph *graph, xg_group *group, agenda due) {
  xg_arena_reset(&graph->trials);
  xg_group_vector partners = find_partners(graph, group);
  xg_merger best = {0}, move;
  for (int i = 0; i < partners.count; i++) {
    if (!is_due(graph, due, group, partners.items[i])) continue;
    if (xg_propose_merger(graph, group, partners.items[i], &move) &&
        move.seconds_saved > best.seconds_saved)
      best = move;
  }
  return best.later ? xg_merge(graph, &best) : NULL;
}

static bool merge_neighbours(xg_fusion_graph *graph, agenda due) {
  xg_group_vector groups = xg_ordered_groups(graph);
  bool changed = false;
  for (int i = groups.count - 1; i >= 0; i--) {
    xg_group *group = groups.items[i];
    if (!group->is_fusible || group->is_dead) continue;
    while ((group = merge_best_partner(graph, group, due))) changed = true;
  }
  return changed;
}

static bool recompute_large_outputs(xg_fusion_graph *graph, int settled) {
  xg_group_vector groups = xg_ordered_groups(graph);
  double least_bytes =
      xg_streaming_seconds(graph->target, 0) * graph->target->costs->bytes_per_second;
  bool changed = false;
  for (int i = groups.count - 1; i >= 0; i--) {
    xg_group *group = groups.items[i];
    xg_arena_reset(&graph->trials);
    if (!group->is_fusible || !any_changed(group, xg_readers_of(graph, group), settled)) continue;
    for (int j = group->summary.outputs.count - 1; j >= 0; j--) {
      xg_recomputation move;
      if ((double)xg_shape_bytes(group->summary.outputs.items[j]->shape) < least_bytes ||
          !xg_propose_recomputation(graph, group, j, &move) || move.absorption.seconds_saved <= 0)
        continue;
      xg_recompute(graph, &move);
      changed = true;
    }
  }
  return changed;
}

static void stitch(xg_fusion_graph *graph) {
  int absorbed = 0, recomputed = 0;
  agenda due = {0};
  attach_epilogues(graph);
  for (int round = 0; round < MAX_ROUNDS; round++) {
    int start = graph->clock;
    bool changed = absorb_producers(graph, absorbed, round == 0);
    absorbed = start;
    start = graph->clock;
    due.takes_light |= round >= HEAVY_ROUNDS;
    changed |= merge_neighbours(graph, due);
    due.heavy_settled = start;
    if (due.takes_light) due.light_settled = start;
    if (changed || !due.takes_light) continue;
    start = graph->clock;
    if (!recompute_large_outputs(graph, recomputed)) break;
    recomputed = start;
  }
  xg_fuse_horizontally(graph);
}

const xg_fusion_strategy xg_stitch_strategy = {"stitch", true, stitch};
