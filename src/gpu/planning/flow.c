#include "gpu/planning/flow.h"

#include "core/ir/rewrite.h"

typedef struct {
  xg_planner *planner;
  xg_flow *flow;
  xg_flow_value ***arrays;  // By instruction: the value of each array in its result.
  xg_flow_node *last_side_effect;
} flow_builder;

void xg_add_edge(const xg_flow *flow, xg_flow_node *from, xg_flow_node *to) {
  if (from->successors.count && from->successors.items[from->successors.count - 1] == to) return;
  XG_PUSH(flow->arena, &from->successors, to);
  XG_PUSH(flow->arena, &to->predecessors, from);
}

static xg_flow_node *add_node(xg_flow *flow, xg_instruction *instruction) {
  static const xg_step_facts no_work = {.destroyed_operand = -1, .cost.utilization = 1};
  xg_flow_node *node = XG_NEW(flow->arena, xg_flow_node);
  *node = (xg_flow_node){.index = flow->nodes.count, .instruction = instruction, .facts = &no_work};
  XG_PUSH(flow->arena, &flow->nodes, node);
  return node;
}

static xg_flow_value *add_value(xg_flow *flow, xg_flow_node *producer, int64_t bytes) {
  xg_flow_value *value = XG_NEW(flow->arena, xg_flow_value);
  *value = (xg_flow_value){.index = flow->values.count,
                           .bytes = bytes,
                           .producer = producer,
                           .input = -1,
                           .first = value,
                           .last = value};
  XG_PUSH(flow->arena, &flow->values, value);
  XG_PUSH(flow->arena, &producer->outputs, value);
  return value;
}

static void add_use(flow_builder *builder, xg_flow_node *node, xg_instruction **source) {
  xg_flow_value *value = builder->arrays[(*source)->id][0];
  xg_flow_use *use = &node->operands[node->operand_count++];
  *use = (xg_flow_use){.node = node, .value = value, .source = source};
  use->is_repeat = xg_last_access(value) == node;
  XG_PUSH(builder->flow->arena, &value->uses, use);
  xg_add_edge(builder->flow, value->producer, node);
}

static void add_uses(flow_builder *builder, xg_flow_node *node, xg_instruction **sources,
                     int count) {
  int arrays = 0;
  for (int i = 0; i < count; i++) arrays += xg_result_count(sources[i]->shape);
  node->operands = XG_NEW_ARRAY(builder->flow->arena, xg_flow_use, arrays);
  for (int i = 0; i < count; i++) {
    if (!xg_is_tuple(sources[i]->shape)) {
      add_use(builder, node, &sources[i]);
      continue;
    }
    assert(sources[i]->opcode == XG_OPCODE_TUPLE);
    for (int j = 0; j < sources[i]->operand_count; j++)
      add_use(builder, node, &sources[i]->operands[j]);
  }
  if (node->predecessors.count == 0) xg_add_edge(builder->flow, builder->flow->start, node);
}

static bool contains(xg_flow_values values, const xg_flow_value *value) {
  for (int i = 0; i < values.count; i++)
    if (values.items[i] == value) return true;
  return false;
}

bool xg_may_take_over(const xg_flow_value *output, const xg_flow_value *operand) {
  return contains(output->donors, operand);
}

// The node under construction made the value's latest uses.
static bool all_uses_permit(const xg_flow_value *value, const xg_flow_value *output) {
  for (int i = value->uses.count - 1; i >= 0 && value->uses.items[i]->node == output->producer; i--)
    if (!contains(value->uses.items[i]->may_alias, output)) return false;
  return true;
}

static void permit_sharing(xg_flow *flow, xg_flow_use *use, xg_flow_value *output, bool required) {
  if (output->bytes == 0 || output->bytes != use->value->bytes) return;
  XG_PUSH(flow->arena, &use->may_alias, output);
  if (!required) return;
  use->update = output;
  output->updates = use->value;
  output->first = use->value->first;
  output->first->last = output;
}

static void add_sharing(xg_flow *flow, xg_flow_node *node) {
  const xg_step_facts *facts = node->facts;
  for (int i = 0; i < facts->sharing.count; i++) {
    xg_sharing_rule rule = facts->sharing.items[i];
    if (rule.sharing == XG_SHARING_FORBIDDEN) continue;
    permit_sharing(flow, &node->operands[rule.operand], node->outputs.items[rule.output],
                   rule.sharing == XG_SHARING_REQUIRED);
  }
  if (facts->destroyed_operand >= 0) {
    xg_flow_use *use = &node->operands[facts->destroyed_operand];
    permit_sharing(flow, use, add_value(flow, node, use->value->bytes), true);
  }
  for (int i = 0; i < node->operand_count; i++) {
    const xg_flow_use *use = &node->operands[i];
    for (int j = 0; !use->is_repeat && j < use->may_alias.count; j++) {
      xg_flow_value *output = use->may_alias.items[j];
      if (all_uses_permit(use->value, output)) XG_PUSH(flow->arena, &output->donors, use->value);
    }
  }
}

// State that a loop only reads is no result of it: its readers take the operand instead.
static void add_results(flow_builder *builder, xg_flow_node *node) {
  const xg_instruction *instruction = node->instruction;
  const bool *stays = instruction->opcode == XG_OPCODE_WHILE
                          ? xg_routine_of(builder->planner, instruction->called[1])->interface.stays
                          : NULL;
  for (int i = 0; i < xg_result_count(instruction->shape); i++) {
    int64_t bytes = xg_shape_bytes(xg_result_shape(instruction->shape, i));
    add_value(builder->flow, node, stays && stays[i] ? 0 : bytes);
  }
}

static xg_flow_value **add_work(flow_builder *builder, xg_instruction *instruction) {
  xg_flow *flow = builder->flow;
  xg_flow_node *node = add_node(flow, instruction);
  node->facts = xg_facts_of(builder->planner, instruction);
  add_uses(builder, node, instruction->operands, instruction->operand_count);
  add_results(builder, node);
  add_sharing(flow, node);
  if (node->facts->scratch_bytes) node->scratch = add_value(flow, node, node->facts->scratch_bytes);
  if (xg_has_side_effect(instruction)) {
    if (builder->last_side_effect) xg_add_edge(flow, builder->last_side_effect, node);
    builder->last_side_effect = node;
  }
  return node->outputs.items;
}

static xg_flow_value **add_constant(xg_flow *flow, const xg_instruction *constant) {
  xg_flow_value *value = add_value(flow, flow->start, xg_shape_bytes(constant->shape));
  value->is_rank = constant->opcode == XG_OPCODE_PARTITION_ID;
  value->constant = value->is_rank ? NULL : constant->attributes.literal;
  value->is_read_only = true;
  return xg_arena_copy(flow->arena, &value, sizeof(void *));
}

static xg_flow_value **tuple_arrays(flow_builder *builder, const xg_instruction *tuple) {
  xg_flow_value **arrays =
      XG_NEW_ARRAY(builder->flow->arena, xg_flow_value *, tuple->operand_count);
  for (int i = 0; i < tuple->operand_count; i++)
    arrays[i] = builder->arrays[tuple->operands[i]->id][0];
  return arrays;
}

static xg_flow_value **add_instruction(flow_builder *builder, xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER: return builder->arrays[instruction->id];
    case XG_OPCODE_PARTITION_ID:
    case XG_OPCODE_CONSTANT: return add_constant(builder->flow, instruction);
    case XG_OPCODE_TUPLE: return tuple_arrays(builder, instruction);
    case XG_OPCODE_BITCAST: return builder->arrays[instruction->operands[0]->id];
    case XG_OPCODE_GET_TUPLE_ELEMENT:
      return builder->arrays[instruction->operands[0]->id] + instruction->attributes.number;
    default: return add_work(builder, instruction);
  }
}

// The inputs are the first values, in order.
static void add_inputs(flow_builder *builder) {
  xg_flow *flow = builder->flow;
  const xg_instruction_vector *parameters = &flow->routine->computation->parameters;
  for (int i = 0; i < parameters->count; i++) {
    const xg_shape *shape = parameters->items[i]->shape;
    xg_flow_value **arrays = XG_NEW_ARRAY(flow->arena, xg_flow_value *, xg_result_count(shape));
    for (int j = 0; j < xg_result_count(shape); j++) {
      arrays[j] = add_value(flow, flow->start, xg_shape_bytes(xg_result_shape(shape, j)));
      arrays[j]->input = arrays[j]->index;
      arrays[j]->is_read_only = flow->routine->interface.donations[arrays[j]->input] < 0;
    }
    builder->arrays[parameters->items[i]->id] = arrays;
  }
}

static void add_exit(flow_builder *builder) {
  xg_flow *flow = builder->flow;
  flow->exit = add_node(flow, NULL);
  add_uses(builder, flow->exit, &flow->routine->computation->root, 1);
  for (int i = 0; i < flow->exit->index; i++)
    if (flow->nodes.items[i]->successors.count == 0)
      xg_add_edge(flow, flow->nodes.items[i], flow->exit);
}

static void add_slots(xg_flow *flow) {
  const xg_interface *interface = &flow->routine->interface;
  xg_flow_value **donated = XG_NEW_ARRAY(flow->arena, xg_flow_value *, interface->output_count);
  for (int i = 0; i < interface->input_count; i++)
    if (interface->donations[i] >= 0) donated[interface->donations[i]] = flow->values.items[i];
  for (int i = 0; i < interface->output_count; i++) {
    xg_flow_use *output = &flow->exit->operands[i];
    if (interface->stays[i] || output->value->bytes == 0) continue;
    XG_PUSH(flow->arena, &flow->slots, (xg_flow_slot){donated[i], output});
  }
}

xg_flow *xg_build_flow(xg_arena *arena, xg_planner *planner, const xg_routine *routine) {
  xg_flow *flow = XG_NEW(arena, xg_flow);
  *flow = (xg_flow){.arena = arena, .routine = routine};
  flow->start = add_node(flow, NULL);
  flow_builder builder = {.planner = planner, .flow = flow};
  builder.arrays = XG_NEW_ARRAY(arena, xg_flow_value **, routine->computation->instructions.count);
  add_inputs(&builder);
  XG_EACH(instruction, routine->computation) {
    builder.arrays[instruction->id] = add_instruction(&builder, instruction);
  }
  add_exit(&builder);
  add_slots(flow);
  return flow;
}

xg_overwrite_vector xg_forced_overwrites(const xg_flow *flow) {
  xg_overwrite_vector overwrites = {0};
  for (int i = 0; i < flow->values.count; i++) {
    xg_flow_value *value = flow->values.items[i];
    if (value->updates) XG_PUSH(flow->arena, &overwrites, (xg_overwrite){value->updates, value, 0});
  }
  for (int i = 0; i < flow->slots.count; i++) {
    xg_flow_slot *slot = &flow->slots.items[i];
    xg_flow_value *arrival = slot->output->value->first;
    if (slot->input && slot->input != arrival)
      XG_PUSH(flow->arena, &overwrites, (xg_overwrite){slot->input->last, arrival, slot});
  }
  return overwrites;
}

xg_flow_nodes xg_nodes_before(xg_arena *arena, xg_overwrite overwrite) {
  xg_flow_nodes nodes = {0};
  const xg_flow_value *before = overwrite.before;
  if (before->uses.count == 0) XG_PUSH(arena, &nodes, before->producer);
  for (int i = 0; i < before->uses.count; i++) {
    xg_flow_node *reader = before->uses.items[i]->node;
    if (reader != overwrite.after->producer) XG_PUSH(arena, &nodes, reader);
  }
  return nodes;
}

void xg_order_overwrites(xg_flow *flow) {
  xg_overwrite_vector overwrites = xg_forced_overwrites(flow);
  for (int i = 0; i < overwrites.count; i++) {
    xg_flow_node *writer = overwrites.items[i].after->producer;
    xg_flow_nodes nodes = xg_nodes_before(flow->arena, overwrites.items[i]);
    for (int j = 0; j < nodes.count; j++) {
      assert(nodes.items[j]->index < writer->index);
      xg_add_edge(flow, nodes.items[j], writer);
    }
  }
}

void xg_adopt_order(const xg_flow *flow, xg_flow_node *const *order) {
  xg_computation *computation = flow->routine->computation;
  bool *is_listed = XG_NEW_ARRAY(flow->arena, bool, computation->instructions.count);
  xg_instruction_vector list = {0};
  for (int i = 0; i < computation->parameters.count; i++)
    XG_PUSH(flow->arena, &list, computation->parameters.items[i]);
  for (int i = 0; i < flow->nodes.count; i++) {
    for (int j = 0; j < order[i]->prelude.count; j++)
      XG_PUSH(flow->arena, &list, order[i]->prelude.items[j]);
    if (order[i]->instruction) XG_PUSH(flow->arena, &list, order[i]->instruction);
  }
  for (int i = 0; i < list.count; i++) is_listed[list.items[i]->id] = true;
  XG_EACH(instruction, computation) {
    if (!is_listed[instruction->id]) XG_PUSH(flow->arena, &list, instruction);
  }
  // What does no work comes last in the list, so sorting moves it to just before its first user.
  xg_set_order(computation, list.items, list.count);
  xg_sort_instructions(computation);
  xg_remove_dead_instructions(computation);
}

void xg_redirect_use(const xg_flow *flow, const xg_flow_use *use, xg_instruction *source) {
  const xg_shape *shape = (*use->source)->shape;
  *use->source = xg_shape_equal(shape, source->shape)
                     ? source
                     : xg_append(flow->routine->computation, XG_OPCODE_BITCAST, shape, 1, &source);
}
