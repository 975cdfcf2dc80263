#include "gpu/fusion/moves.h"

#include "gpu/fusion/samplers.h"

enum {
  MAX_MEMBERS = 800,    // Bounds the work of one trial, and ptxas is slow on larger kernels.
  MAX_BUFFERS = 400,    // So that five such sections fit one horizontal fusion.
  MAX_CODE_COPIES = 2,  // Enough for a query, a key and a value to end up in one section.
  MAX_SEARCH = 1000,    // Groups visited in looking for a cycle.
};

bool xg_refuse(xg_fusion_graph *graph, const xg_group *producer, const char *reason) {
  for (int i = 0; i < producer->summary.outputs.count; i++)
    graph->refusals[producer->summary.outputs.items[i]->id] = reason;
  return false;
}

// The members of either that the outputs need, in order.
static xg_instruction_vector needed_members(xg_fusion_graph *graph, xg_instruction_vector left,
                                            xg_instruction_vector right,
                                            xg_instruction_vector outputs) {
  int needed = ++graph->clock, end = left.count + right.count, next = end;
  xg_instruction **members = XG_NEW_ARRAY(&graph->trials, xg_instruction *, end);
  for (int i = 0; i < outputs.count; i++) graph->marks[outputs.items[i]->id] = needed;
  while (left.count + right.count > 0) {
    int left_id = left.count ? left.items[left.count - 1]->id : -1,
        right_id = right.count ? right.items[right.count - 1]->id : -1;
    xg_instruction *member = graph->computation->instructions.items[xg_max(left_id, right_id)];
    left.count -= left_id == member->id;
    right.count -= right_id == member->id;
    if (graph->marks[member->id] != needed) continue;
    members[--next] = member;
    for (int i = 0; i < member->operand_count; i++) graph->marks[member->operands[i]->id] = needed;
  }
  return (xg_instruction_vector){members + next, end - next, end - next};
}

static bool is_too_large(const xg_group *left, const xg_group *right) {
  return left->summary.members.count + right->summary.members.count > MAX_MEMBERS ||
         left->summary.buffer_count + right->summary.buffer_count > MAX_BUFFERS;
}

// A group that takes in many groups with the same code holds a copy of that code for each. If all
// that gains is their launches, horizontal fusion does as well with one copy. The margin allows for
// the small arrays that the move also saves.
static bool repeats_code(const xg_fusion_graph *graph, const xg_group *taker, const xg_group *taken,
                         double seconds_saved) {
  const double launches_with_margin = 2.5;
  if (seconds_saved > launches_with_margin * xg_streaming_seconds(graph->target, 0)) return false;
  uint64_t fingerprint = xg_code_fingerprint(&taken->summary);
  int copies = 0;
  for (int i = 0; i < taker->absorbed_code.count; i++)
    copies += taker->absorbed_code.items[i] == fingerprint;
  return copies >= MAX_CODE_COPIES;
}

// Reductions that wait for each other could not run side by side.
static bool adds_a_pass(const xg_group_summary *joint, const xg_group *one, const xg_group *other) {
  return joint->passes > xg_max(one->summary.passes, other->summary.passes);
}

static bool summarize_union(xg_fusion_graph *graph, const xg_group *left, const xg_group *right,
                            xg_instruction_vector outputs, xg_group_summary *out_summary) {
  outputs.items = XG_COPY_ARRAY(&graph->trials, outputs.items, outputs.count);
  return xg_summarize_group(
      graph, needed_members(graph, left->summary.members, right->summary.members, outputs), outputs,
      out_summary);
}

static bool all_fold_alike(const xg_group *producer, xg_group_vector readers) {
  const xg_family *family = readers.items[0]->summary.choice.family;
  for (int i = 1; i < readers.count; i++)
    if (readers.items[i]->summary.choice.family != family) return false;
  return family->folds_alike && !producer->summary.choice.family->owns;
}

static const char *obstacle_to_absorption(const xg_group *producer, xg_group_vector readers) {
  for (int i = 0; i < readers.count; i++) {
    if (!readers.items[i]->is_fusible)
      return "its kernel also writes an array that must be in memory, and so cannot move";
    if (is_too_large(producer, readers.items[i])) return "the kernel would be too large";
  }
  return producer->summary.has_fold && readers.count > 1 && !all_fold_alike(producer, readers)
             ? "several kernels read it, and a reduction is never repeated"
             : NULL;
}

bool xg_propose_absorption(xg_fusion_graph *graph, xg_group *producer, xg_absorption *out_move) {
  if (!producer->is_fusible || producer->is_dead) return false;
  xg_absorption move = {.producer = producer, .readers = xg_readers_of(graph, producer)};
  const char *obstacle = xg_is_sampler(graph, producer)
                             ? "it would keep a large array alive that can otherwise be overwritten"
                             : obstacle_to_absorption(producer, move.readers);
  if (obstacle) return xg_refuse(graph, producer, obstacle);
  move.summaries = XG_NEW_ARRAY(&graph->trials, xg_group_summary, move.readers.count);
  move.seconds_saved = producer->summary.cost.seconds;
  for (int i = 0; i < move.readers.count; i++) {
    const xg_group *reader = move.readers.items[i];
    if (!summarize_union(graph, producer, reader, reader->summary.outputs, &move.summaries[i]))
      return xg_refuse(graph, producer, "no kernel family can compute it together with its reader");
    move.seconds_saved += reader->summary.cost.seconds - move.summaries[i].cost.seconds;
    if (producer->summary.has_fold && !adds_a_pass(&move.summaries[i], producer, reader) &&
        repeats_code(graph, reader, producer, move.seconds_saved))
      return xg_refuse(graph, producer, "it shares its code with reductions like it instead");
    if (i > 0)
      move.seconds_saved -=
          producer->summary.arithmetic * graph->target->costs->duplicated_instruction_seconds;
    move.is_stitched |= move.summaries[i].is_stitched;
  }
  xg_refuse(
      graph, producer,
      move.readers.count > 1
          ? "recomputing it in each reader would be slower"
          : "fused, its reader would repeat work, scatter its reads or leave the device idle");
  *out_move = move;
  return true;
}

static void adopt_in_readers(xg_fusion_graph *graph, const xg_absorption *move) {
  for (int i = 0; i < move->readers.count; i++)
    xg_adopt_summary(graph, move->readers.items[i], &move->summaries[i]);
}

void xg_absorb(xg_fusion_graph *graph, const xg_absorption *move) {
  if (move->producer->summary.has_fold && move->readers.count > 0)
    XG_PUSH(&graph->arena, &move->readers.items[0]->absorbed_code,
            xg_code_fingerprint(&move->producer->summary));
  xg_remove_group(graph, move->producer);
  adopt_in_readers(graph, move);
}

static bool summarize_part(xg_fusion_graph *graph, const xg_group *group,
                           xg_instruction_vector outputs, xg_group_summary *out_summary) {
  return xg_summarize_group(
      graph, needed_members(graph, group->summary.members, (xg_instruction_vector){0}, outputs),
      outputs, out_summary);
}

bool xg_propose_recomputation(xg_fusion_graph *graph, xg_group *group, int output,
                              xg_recomputation *out_move) {
  xg_instruction_vector parts[2] = {0};  // What stays, and what goes.
  for (int i = 0; i < group->summary.outputs.count; i++) {
    if (group->summary.updated.items[i]) return false;  // The readers would need what it destroys.
    XG_PUSH(&graph->trials, &parts[i == output], group->summary.outputs.items[i]);
  }
  xg_group *part = XG_NEW(&graph->trials, xg_group);
  part->is_fusible = true;
  xg_recomputation move = {.group = group};
  if (parts[0].count == 0 || !summarize_part(graph, group, parts[1], &part->summary) ||
      part->summary.has_fold || !xg_propose_absorption(graph, part, &move.absorption) ||
      !summarize_part(graph, group, parts[0], &move.rest))
    return false;
  move.absorption.seconds_saved +=
      group->summary.cost.seconds - move.rest.cost.seconds - part->summary.cost.seconds;
  *out_move = move;
  return true;
}

void xg_recompute(xg_fusion_graph *graph, const xg_recomputation *move) {
  adopt_in_readers(graph, &move->absorption);
  xg_adopt_summary(graph, move->group, &move->rest);
}

// The groups between the two positions that `start` reaches, forwards or backwards. Fails if one
// of them leads on to `end`, or if there are too many to tell.
static bool find_between(xg_fusion_graph *graph, xg_group *start, const xg_group *end,
                         bool forwards, xg_group_vector *out_found) {
  xg_group_vector found = {0};
  int seen = ++graph->clock;
  for (int next = -1; next < found.count; next++) {
    const xg_group *group = next < 0 ? start : found.items[next];
    xg_instruction_vector edges = forwards ? group->summary.outputs : group->summary.inputs;
    for (int i = 0; i < edges.count; i++) {
      int id = edges.items[i]->id;
      xg_group_vector neighbours =
          forwards ? graph->readers[id] : (xg_group_vector){&graph->home[id], 1, 1};
      for (int j = 0; j < neighbours.count; j++) {
        xg_group *neighbour = neighbours.items[j];
        if (neighbour == end && group != start) return false;
        bool is_between =
            forwards ? neighbour->position < end->position : neighbour->position > end->position;
        if (!is_between || neighbour->mark == seen) continue;
        neighbour->mark = seen;
        XG_PUSH(&graph->trials, &found, neighbour);
      }
    }
    if (forwards && found.count > MAX_SEARCH) return false;
  }
  *out_found = found;
  return true;
}

static void add_surviving_outputs(xg_fusion_graph *graph, const xg_group *group,
                                  const xg_group *partner, xg_instruction_vector *outputs) {
  for (int i = 0; i < group->summary.outputs.count; i++) {
    xg_instruction *output = group->summary.outputs.items[i];
    xg_group_vector readers = graph->readers[output->id];
    if (readers.count > 1 || (readers.count == 1 && readers.items[0] != partner))
      XG_PUSH(&graph->trials, outputs, output);
  }
}

bool xg_propose_merger(xg_fusion_graph *graph, xg_group *one, xg_group *other,
                       xg_merger *out_move) {
  if (!one->is_fusible || !other->is_fusible || is_too_large(one, other)) return false;
  xg_merger move = {.earlier = one->position < other->position ? one : other,
                    .later = one->position < other->position ? other : one};
  if (xg_is_sampler(graph, move.earlier) || xg_holds_up_sampler(graph, one, other) ||
      xg_holds_up_sampler(graph, other, one))
    return false;
  xg_group_vector between;
  if (!find_between(graph, move.earlier, move.later, true, &between)) return false;
  xg_instruction_vector outputs = {0};
  add_surviving_outputs(graph, one, other, &outputs);
  add_surviving_outputs(graph, other, one, &outputs);
  xg_sort_by_id(outputs);
  if (outputs.count == 0 || !summarize_union(graph, one, other, outputs, &move.summary))
    return false;
  move.seconds_saved =
      one->summary.cost.seconds + other->summary.cost.seconds - move.summary.cost.seconds;
  *out_move = move;
  if (adds_a_pass(&move.summary, one, other)) return true;
  return !repeats_code(graph, one, other, move.seconds_saved) &&
         !repeats_code(graph, other, one, move.seconds_saved);
}

// After Pearce and Kelly: among the positions involved, what the later group needs goes first,
// then the pair, then what needs the earlier group.
static void bring_together(xg_fusion_graph *graph, xg_group *earlier, xg_group *later) {
  xg_group_vector after = {0}, order = {0}, by_position = {0};
  find_between(graph, earlier, later, true, &after);
  if (after.count == 0) return;
  find_between(graph, later, earlier, false, &order);
  xg_sort_groups(order);
  xg_sort_groups(after);
  XG_PUSH(&graph->trials, &order, earlier);
  XG_PUSH(&graph->trials, &order, later);
  for (int i = 0; i < after.count; i++) XG_PUSH(&graph->trials, &order, after.items[i]);
  for (int i = 0; i < order.count; i++) XG_PUSH(&graph->trials, &by_position, order.items[i]);
  xg_sort_groups(by_position);
  int *positions = XG_NEW_ARRAY(&graph->trials, int, order.count);
  for (int i = 0; i < order.count; i++) positions[i] = by_position.items[i]->position;
  for (int i = 0; i < order.count; i++) order.items[i]->position = positions[i];
}

xg_group *xg_merge(xg_fusion_graph *graph, const xg_merger *move) {
  assert(move->earlier->position < move->later->position && !move->earlier->is_dead &&
         !move->later->is_dead);
  bring_together(graph, move->earlier, move->later);
  xg_group *earlier = move->earlier, *later = move->later;
  for (int i = 0; i < earlier->absorbed_code.count; i++)
    XG_PUSH(&graph->arena, &later->absorbed_code, earlier->absorbed_code.items[i]);
  XG_PUSH(&graph->arena, &later->absorbed_code,
          xg_code_fingerprint(earlier->summary.weight < later->summary.weight ? &earlier->summary
                                                                              : &later->summary));
  xg_remove_group(graph, earlier);
  xg_adopt_summary(graph, move->later, &move->summary);
  return move->later;
}
