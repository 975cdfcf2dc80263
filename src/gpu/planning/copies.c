// Copy insertion. Some buffers are not the planner's to choose: a step that works in place takes
// its operand's, and an output belongs in its caller's. A copy goes in only where that would
// destroy a value that is still needed, or put one value in two places.
//
//  1. Copies that no order can avoid go in first.
//  2. The nodes are ordered so that readers precede overwriters wherever dependences allow.
//  3. Copies settle the overwrites that still come too early: first steps', then outputs'.
//
// The order that this leaves the computation in proves that the overwrites can all be honoured.
#include "gpu/planning/queue.h"

typedef struct {
  xg_arena arena;
  xg_planner *planner;
  xg_flow *flow;
  bool is_stale;  // Copies have gone in since the flow was built.
  double seconds;
} copier;

static xg_instruction *copy_before(copier *self, xg_flow_node *node, xg_instruction *source) {
  xg_instruction *copy =
      xg_append(self->flow->routine->computation, XG_OPCODE_COPY, source->shape, 1, &source);
  copy->source = source->source;
  XG_PUSH(&self->arena, &node->prelude, copy);
  self->seconds += xg_facts_of(self->planner, copy)->cost.seconds;
  self->is_stale = true;
  return copy;
}

static void adopt_order(copier *self, xg_flow_node *const *order) {
  xg_adopt_order(self->flow, order);
  self->flow = xg_build_flow(&self->arena, self->planner, self->flow->routine);
  self->is_stale = false;
}

static void refresh(copier *self) {
  if (self->is_stale) adopt_order(self, self->flow->nodes.items);
}

static void copy_output(copier *self, const xg_flow_slot *slot) {
  *slot->output->source = copy_before(self, self->flow->exit, *slot->output->source);
}

// Gives an in-place output a copy to update. A conditional names its operand once for each branch.
static void copy_for_update(copier *self, const xg_flow_value *value, int first_use) {
  const xg_flow_use *first = value->uses.items[first_use];
  xg_flow_value *update = first->update;
  xg_instruction *copy = copy_before(self, first->node, *first->source);
  for (int i = first_use; i < value->uses.count && value->uses.items[i]->node == first->node; i++) {
    xg_flow_use *use = value->uses.items[i];
    if (use->update != update) continue;
    xg_redirect_use(self->flow, use, copy);
    use->update = NULL;
  }
}

// Marks the values on each path of in-place updates from a buffer's input to its own output.
static bool *find_homeward_values(copier *self) {
  bool *reaches_slot = XG_NEW_ARRAY(&self->arena, bool, self->flow->values.count);
  for (int i = 0; i < self->flow->slots.count; i++) {
    const xg_flow_slot *slot = &self->flow->slots.items[i];
    if (slot->output->value->first != slot->input) continue;
    for (const xg_flow_value *value = slot->output->value; value; value = value->updates)
      reaches_slot[value->index] = true;
  }
  return reaches_slot;
}

// Of the outputs that want a value's buffer, the one that gets it.
static const xg_flow_value *choose_update(const xg_flow_value *value, const bool *reaches_slot) {
  const xg_flow_value *in_place = NULL;
  for (int i = 0; !value->is_read_only && i < value->uses.count; i++) {
    const xg_flow_value *update = value->uses.items[i]->update;
    if (update && !(in_place && reaches_slot[in_place->index])) in_place = update;
  }
  return in_place;
}

static void separate_updates(copier *self) {
  const bool *reaches_slot = find_homeward_values(self);
  for (int i = 0; i < self->flow->values.count; i++) {
    const xg_flow_value *value = self->flow->values.items[i];
    const xg_flow_value *in_place = choose_update(value, reaches_slot);
    for (int j = 0; j < value->uses.count; j++) {
      const xg_flow_value *update = value->uses.items[j]->update;
      if (update && update != in_place) copy_for_update(self, value, j);
    }
  }
}

// An output is written straight to its buffer unless it lies in another of the caller's.
static void separate_outputs(copier *self) {
  bool *has_buffer = XG_NEW_ARRAY(&self->arena, bool, self->flow->values.count);
  for (int i = 0; i < self->flow->slots.count; i++) {
    const xg_flow_slot *slot = &self->flow->slots.items[i];
    const xg_flow_value *value = slot->output->value;
    bool lies_elsewhere =
        value->first->producer == self->flow->start && value->first != slot->input;
    if (lies_elsewhere || has_buffer[value->index])
      copy_output(self, slot);
    else
      has_buffer[value->index] = true;
  }
}

static bool is_read_by(const xg_flow_value *value, const xg_flow_node *node) {
  for (int i = 0; i < value->uses.count; i++)
    if (value->uses.items[i]->node == node) return true;
  return false;
}

// Whether the overwriting node itself rules the overwrite out.
static bool clashes_with_itself(xg_overwrite overwrite) {
  const xg_flow_node *writer = overwrite.after->producer;
  return overwrite.before->producer == writer ||
         (is_read_by(overwrite.before, writer) &&
          !xg_may_take_over(overwrite.after, overwrite.before));
}

static bool comes_too_early(xg_overwrite overwrite) {
  return xg_last_access(overwrite.before)->index > overwrite.after->producer->index ||
         clashes_with_itself(overwrite);
}

// A node runs once its operands are ready and the readers that it would rather wait for are done.
typedef struct {
  xg_arena *arena;
  int *missing_operands, *missing_readers;
  xg_flow_nodes *waiting_writers;  // By reader.
  int64_t *stakes;                 // The bytes to copy if a node does not wait.
  bool *is_done;
  xg_flow_queue queue;
} reader_order;

static void wish_for_readers(reader_order *order, const xg_flow *flow, xg_overwrite overwrite) {
  if (xg_last_access(overwrite.before) == flow->exit || clashes_with_itself(overwrite)) return;
  xg_flow_node *writer = overwrite.after->producer;
  xg_flow_nodes readers = xg_nodes_before(order->arena, overwrite);
  for (int i = 0; i < readers.count; i++)
    XG_PUSH(order->arena, &order->waiting_writers[readers.items[i]->index], writer);
  order->missing_readers[writer->index] += readers.count;
  order->stakes[writer->index] += overwrite.after->bytes;
}

// When every node would rather wait, one has to go anyway and pay for copies. It is the cheapest of
// those that let other work proceed, or else of the rest.
static int64_t impatience_key(const reader_order *order, const xg_flow_node *node) {
  if (order->missing_readers[node->index] == 0) return 0;
  bool feeds_work = node->successors.count > 0 && node->successors.items[0]->instruction;
  return order->stakes[node->index] / 2 + (feeds_work ? 1 : INT64_MAX / 2);
}

static void offer(reader_order *order, xg_flow_node *node) {
  if (order->missing_operands[node->index] > 0 || order->is_done[node->index]) return;
  xg_enqueue(order->arena, &order->queue,
             (xg_queue_entry){impatience_key(order, node), node->index, node});
}

static void finish(reader_order *order, const xg_flow_node *node) {
  order->is_done[node->index] = true;
  const xg_flow_nodes *writers = &order->waiting_writers[node->index];
  for (int i = 0; i < writers->count; i++)
    if (--order->missing_readers[writers->items[i]->index] == 0) offer(order, writers->items[i]);
  for (int i = 0; i < node->successors.count; i++) {
    order->missing_operands[node->successors.items[i]->index]--;
    offer(order, node->successors.items[i]);
  }
}

static void put_readers_first(copier *self) {
  const xg_flow *flow = self->flow;
  xg_overwrite_vector overwrites = xg_forced_overwrites(flow);
  bool is_in_order = true;
  for (int i = 0; i < overwrites.count; i++) is_in_order &= !comes_too_early(overwrites.items[i]);
  if (is_in_order) return;

  xg_arena *arena = &self->arena;
  int count = flow->nodes.count;
  reader_order order = {.arena = arena,
                        .missing_operands = xg_count_predecessors(arena, flow),
                        .missing_readers = XG_NEW_ARRAY(arena, int, count),
                        .waiting_writers = XG_NEW_ARRAY(arena, xg_flow_nodes, count),
                        .stakes = XG_NEW_ARRAY(arena, int64_t, count),
                        .is_done = XG_NEW_ARRAY(arena, bool, count)};
  for (int i = 0; i < overwrites.count; i++) wish_for_readers(&order, flow, overwrites.items[i]);
  xg_flow_nodes nodes = {0};
  for (offer(&order, flow->start); order.queue.count > 0;) {
    xg_flow_node *node = xg_dequeue(&order.queue);
    if (order.is_done[node->index]) continue;
    XG_PUSH(arena, &nodes, node);
    finish(&order, node);
  }
  adopt_order(self, nodes.items);
}

// Lets an overwrite go ahead, by saving the old value for the readers that come too late.
static void save_old_value(copier *self, xg_overwrite overwrite) {
  const xg_flow_value *value = overwrite.before;
  xg_flow_node *writer = overwrite.after->producer;
  xg_instruction *copy = copy_before(self, writer, *value->uses.items[0]->source);
  for (int i = 0; i < value->uses.count; i++) {
    const xg_flow_use *use = value->uses.items[i];
    if (use->node->index >= writer->index && !use->update) xg_redirect_use(self->flow, use, copy);
  }
}

// Either side could take the copy. An update that ends in the buffer where it began keeps that.
static void settle_update(copier *self, xg_overwrite overwrite, bool reaches_slot) {
  if (reaches_slot) {
    save_old_value(self, overwrite);
    return;
  }
  int claim = 0;
  while (overwrite.before->uses.items[claim]->update != overwrite.after) claim++;
  copy_for_update(self, overwrite.before, claim);
}

static void settle_updates(copier *self) {
  const bool *reaches_slot = find_homeward_values(self);
  xg_overwrite_vector overwrites = xg_forced_overwrites(self->flow);
  for (int i = 0; i < overwrites.count; i++) {
    xg_overwrite overwrite = overwrites.items[i];
    if (!overwrite.slot && comes_too_early(overwrite))
      settle_update(self, overwrite, reaches_slot[overwrite.after->index]);
  }
}

// Saving a small input beats copying the output where an earlier kernel can take that copy along.
static void settle_outputs(copier *self) {
  const xg_flow *flow = self->flow;
  int first_kernel = 0;
  while (first_kernel < flow->exit->index && !flow->nodes.items[first_kernel]->facts->is_kernel)
    first_kernel++;
  xg_overwrite_vector overwrites = xg_forced_overwrites(flow);
  for (int i = 0; i < overwrites.count; i++) {
    xg_overwrite overwrite = overwrites.items[i];
    if (!overwrite.slot || !comes_too_early(overwrite)) continue;
    if (overwrite.before == overwrite.slot->input &&
        overwrite.before->bytes <= XG_SMALL_COPY_BYTES &&
        first_kernel < overwrite.after->producer->index)
      save_old_value(self, overwrite);
    else
      copy_output(self, overwrite.slot);
  }
}

double xg_insert_copies(xg_planner *planner, const xg_routine *routine) {
  static void (*const stages[])(copier *) = {separate_updates, separate_outputs, put_readers_first,
                                             settle_updates, settle_outputs};
  copier self = {.planner = planner};
  self.flow = xg_build_flow(&self.arena, planner, routine);
  for (int i = 0; i < XG_LENGTH(stages); i++) {
    stages[i](&self);
    refresh(&self);
  }
  xg_arena_release(&self.arena);
  return self.seconds;
}
