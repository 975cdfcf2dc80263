// Trades time for memory. A value that is live at the peak but not used there need not be kept, if
// a cheap kernel made it from operands that stay around anyway: a second copy of that kernel
// serves the readers after the peak.
#include "gpu/planning/scheduling.h"

// A kernel is cheap if it takes at most this many times as long as its memory traffic alone. A
// guess, which admits elementwise kernels and reductions but no product.
static const double most_slowdown = 4;

typedef struct {
  const xg_flow_value *value;
  xg_flow_node *next_reader;
} candidate;

static int position_of(const xg_scheduled_routine *scheduled, const xg_flow_node *node) {
  return scheduled->schedule.positions[node->index];
}

static int *find_last_positions(xg_arena *arena, const xg_scheduled_routine *scheduled) {
  const xg_flow *flow = scheduled->flow;
  int *last_positions = XG_NEW_ARRAY(arena, int, flow->values.count);
  for (int position = 0; position < flow->nodes.count; position++) {
    const xg_flow_node *node = scheduled->schedule.order[position];
    for (int i = 0; i < node->outputs.count; i++)
      last_positions[node->outputs.items[i]->index] = position;
    for (int i = 0; i < node->operand_count; i++)
      last_positions[node->operands[i].value->index] = position;
  }
  return last_positions;
}

static int find_peak(xg_arena *arena, const xg_scheduled_routine *scheduled,
                     const int *last_positions) {
  const xg_flow *flow = scheduled->flow;
  int64_t *changes = XG_NEW_ARRAY(arena, int64_t, flow->nodes.count + 1);
  for (int i = 0; i < flow->values.count; i++) {
    const xg_flow_value *value = flow->values.items[i];
    if (!xg_needs_space(value)) continue;
    changes[position_of(scheduled, value->producer) + (value->updates != NULL)] += value->bytes;
    changes[last_positions[i] + 1] -= value->bytes;
  }
  int peak = 0;
  for (int i = 1; i < flow->nodes.count; i++) {
    changes[i] += changes[i - 1];
    if (changes[i] > changes[peak]) peak = i;
  }
  return peak;
}

static bool is_cheap_to_repeat(const xg_target *target, const xg_flow_value *value) {
  const xg_flow_node *node = value->producer;
  if (!node->facts->is_kernel || xg_is_tuple(node->instruction->shape) || value->updates)
    return false;

  return node->facts->cost.seconds <=
         most_slowdown * xg_streaming_seconds(target, node->facts->cost.bytes);
}

// The first reader after the peak, or NULL if the value is needed at the peak or by the caller.
static xg_flow_node *next_reader(const xg_scheduled_routine *scheduled, const xg_flow_value *value,
                                 int peak) {
  xg_flow_node *next = NULL;
  for (int i = 0; i < value->uses.count; i++) {
    const xg_flow_use *use = value->uses.items[i];
    int position = position_of(scheduled, use->node);
    if (position == peak || use->update || use->node == scheduled->flow->exit) return NULL;
    if (position > peak && (!next || position < position_of(scheduled, next))) next = use->node;
  }
  return next;
}

// An operand that is itself dropped at the peak, `is_dropped`, does not stay.
static bool operands_stay(const xg_flow_node *node, const int *last_positions,
                          const bool *is_dropped, int position) {
  for (int i = 0; i < node->operand_count; i++) {
    const xg_flow_value *operand = node->operands[i].value;
    if (operand->is_read_only) continue;
    if (is_dropped[operand->index] || last_positions[operand->index] < position) return false;
  }
  return true;
}

static void recompute(const xg_scheduled_routine *scheduled, candidate chosen, int peak) {
  xg_computation *computation = scheduled->flow->routine->computation;
  const xg_instruction *original = chosen.value->producer->instruction;
  xg_instruction *repeat = xg_append_clone(computation, original, original->operands);
  repeat->called[0] = xg_computation_clone(computation->module, original->called[0]);
  XG_PUSH(scheduled->flow->arena, &chosen.next_reader->prelude, repeat);
  for (int i = 0; i < chosen.value->uses.count; i++) {
    const xg_flow_use *use = chosen.value->uses.items[i];
    if (position_of(scheduled, use->node) > peak) xg_redirect_use(scheduled->flow, use, repeat);
  }
}

static int largest_first(const void *left_pointer, const void *right_pointer) {
  const xg_flow_value *left = ((const candidate *)left_pointer)->value;
  const xg_flow_value *right = ((const candidate *)right_pointer)->value;
  if (left->bytes != right->bytes) return left->bytes > right->bytes ? -1 : 1;
  return left->index - right->index;
}

bool xg_rematerialize(xg_planner *planner, const xg_scheduled_routine *scheduled, int64_t bytes) {
  xg_arena *arena = planner->arena;
  const xg_flow *flow = scheduled->flow;
  const int *last_positions = find_last_positions(arena, scheduled);
  int peak = find_peak(arena, scheduled, last_positions);
  bool *is_dropped = XG_NEW_ARRAY(arena, bool, flow->values.count);
  XG_VECTOR(candidate) candidates = {0};
  for (int i = 0; i < flow->values.count; i++) {
    const xg_flow_value *value = flow->values.items[i];
    if (!xg_needs_space(value) || position_of(scheduled, value->producer) >= peak) continue;
    xg_flow_node *reader = next_reader(scheduled, value, peak);
    is_dropped[i] =
        reader && is_cheap_to_repeat(planner->target, value) &&
        operands_stay(value->producer, last_positions, is_dropped, position_of(scheduled, reader));
    if (is_dropped[i]) XG_PUSH(arena, &candidates, (candidate){value, reader});
  }
  if (candidates.count == 0) return false;
  qsort(candidates.items, (size_t)candidates.count, sizeof(candidate), largest_first);
  for (int i = 0; i < candidates.count && bytes > 0; i++) {
    recompute(scheduled, candidates.items[i], peak);
    bytes -= candidates.items[i].value->bytes;
  }
  xg_adopt_order(flow, scheduled->schedule.order);
  return true;
}
