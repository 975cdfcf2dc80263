#include "core/sharding/propagation/graph.h"

#include "core/base/map.h"
#include "core/passes/toolkit.h"
#include "core/sharding/annotations.h"

// Deep enough for masks and position encodings. It bounds the recursion that remakes them.
enum { MAX_CONSTANT_DEPTH = 16 };

typedef struct {
  xg_arena *arena;
  xg_sharding_graph graph;
  xg_map groups;  // From a shard group's number to its first array's.
} graph_builder;

static xg_graph_array *array_at(const graph_builder *builder, int number) {
  return &builder->graph.arrays.items[number];
}

static int add_arrays(graph_builder *builder, const xg_shape *shape) {
  int first = builder->graph.arrays.count;
  for (int i = 0; i < xg_result_count(shape); i++)
    XG_PUSH(builder->arena, &builder->graph.arrays,
            (xg_graph_array){.shape = xg_result_shape(shape, i)});
  return first;
}

static bool passes_everything(const xg_sharding_rule *rule) {
  for (int i = 0; i < rule->array_count; i++)
    if (rule->shapes[i]->rank > 0 && rule->uses[i].count < rule->factors.count) return false;
  return true;
}

static void add_link(graph_builder *builder, xg_graph_link link) {
  link.is_direct = passes_everything(&link.rule);
  for (int i = 0; i < link.rule.array_count && link.rule.factors.count; i++)
    XG_PUSH(builder->arena, &array_at(builder, link.arrays[i])->links, builder->graph.links.count);
  XG_PUSH(builder->arena, &builder->graph.links, link);
}

static void equate(graph_builder *builder, int first, int second) {
  const xg_shape *shape = array_at(builder, first)->shape;
  if (first == second || shape->rank == 0 || xg_is_empty_array(shape)) return;
  int pair[] = {first, second};
  add_link(builder, (xg_graph_link){.rule = xg_identity_rule(builder->arena, shape),
                                    .arrays = xg_arena_copy(builder->arena, pair, sizeof pair)});
}

// With each element of a tuple instruction.
static void equate_elements(graph_builder *builder, const xg_computation *computation,
                            const xg_instruction *tuple, int first) {
  assert(tuple->opcode == XG_OPCODE_TUPLE);
  const int *numbers = builder->graph.first_arrays[computation->id];
  for (int i = 0; i < tuple->operand_count; i++)
    equate(builder, numbers[tuple->operands[i]->id], first + i);
}

static void join_group(graph_builder *builder, int64_t group, int number) {
  void **slot = xg_map_slot(builder->arena, &builder->groups, &group, sizeof group);
  if (!*slot) *slot = xg_arena_copy(builder->arena, &number, sizeof number);
  int first = *(int *)*slot;
  if (xg_same_dimensions(array_at(builder, first)->shape, array_at(builder, number)->shape))
    equate(builder, first, number);
}

static void state_sharding(graph_builder *builder, int number, const xg_sharding *sharding,
                           uint32_t open) {
  if (sharding->is_grouped) join_group(builder, sharding->group, number);
  xg_converted_sharding stated = xg_sharding_to_mesh(&builder->graph.mesh, sharding);
  // A stand-in's axes might be manual here.
  if (sharding->kind == XG_SHARDING_UNKNOWN || (stated.is_permuted && stated.manual)) return;
  xg_graph_array *array = array_at(builder, number);
  array->stated = stated.sharding;
  array->closed = ~open;
  array->manual = stated.manual;
}

// Computing an array as its only user wants it saves resharding it. With explicit axes, this is
// how every operation gets the sharding of its type.
static void pass_constraint_back(graph_builder *builder, const xg_instruction *operand, int from,
                                 int to) {
  xg_graph_array *constraint = array_at(builder, from), *array = array_at(builder, to);
  if (operand->use_count > 1 || operand->sharding || constraint->closed != UINT32_MAX ||
      operand->opcode == XG_OPCODE_PARAMETER || operand->opcode == XG_OPCODE_GET_TUPLE_ELEMENT)
    return;
  array->stated = constraint->stated;
  array->closed = constraint->closed;
}

static void state_annotation(graph_builder *builder, const xg_instruction *call, int operand,
                             int result) {
  if (xg_is_constraint(call)) {
    state_sharding(builder, result, call->sharding, xg_open_dimensions(call));
    pass_constraint_back(builder, call->operands[0], result, operand);
    return;
  }
  xg_axis_set manual = xg_manual_edge_of(&builder->graph.mesh, call).inner.manual;
  state_sharding(builder, result, call->sharding, UINT32_MAX);
  array_at(builder, result)->manual |= manual;
  if (call->operands[0]->sharding) array_at(builder, operand)->manual |= manual;
}

static int constant_depth(const graph_builder *builder, const xg_instruction *instruction,
                          const int *operands) {
  xg_opcode opcode = instruction->opcode;
  bool is_cheap = xg_has_trait(opcode, XG_ELEMENTWISE) || opcode == XG_OPCODE_CONSTANT ||
                  opcode == XG_OPCODE_IOTA || opcode == XG_OPCODE_BROADCAST ||
                  opcode == XG_OPCODE_RESHAPE || opcode == XG_OPCODE_TRANSPOSE;
  if (!is_cheap || instruction->shape->rank == 0) return 0;
  int depth = 0;
  for (int i = 0; i < instruction->operand_count; i++) {
    const xg_graph_array *operand = array_at(builder, operands[i]);
    if (operand->stated.partial || (operand->shape->rank > 0 && !operand->constant_depth)) return 0;
    depth = (int)xg_max(depth, operand->constant_depth);
  }
  return depth < MAX_CONSTANT_DEPTH ? depth + 1 : 0;
}

static int add_operation(graph_builder *builder, const xg_computation *computation,
                         const xg_instruction *instruction) {
  xg_sharding_graph *graph = &builder->graph;
  int first = add_arrays(builder, instruction->shape), count = instruction->operand_count;
  xg_graph_link link = {.rule = xg_sharding_rule_of(builder->arena, &graph->mesh, instruction)};
  link.arrays = XG_NEW_ARRAY(builder->arena, int, link.rule.array_count);
  for (int i = 0; i < link.rule.array_count; i++)
    link.arrays[i] = i < count ? graph->first_arrays[computation->id][instruction->operands[i]->id]
                               : first + i - count;
  graph->link_numbers[computation->id][instruction->id] = graph->links.count;
  add_link(builder, link);
  for (int i = 0; instruction->opcode == XG_OPCODE_REDUCE && i < instruction->dimensions.count; i++)
    array_at(builder, link.arrays[0])->reduced |= 1U << instruction->dimensions.items[i];
  if (xg_is_constraint(instruction) || xg_is_manual_edge(instruction))
    state_annotation(builder, instruction, link.arrays[0], first);
  else if (xg_is_array(instruction->shape))
    array_at(builder, first)->constant_depth = constant_depth(builder, instruction, link.arrays);
  return first;
}

static void add_computation(graph_builder *builder, const xg_computation *computation,
                            int first_argument);

// What a body or a branch states to be unreduced comes out of it so.
static void pass_partial_sums(graph_builder *builder, const xg_computation *callee, int first) {
  for (int i = 0; i < callee->root->operand_count; i++)
    array_at(builder, first + i)->stated.partial |=
        xg_array_of(&builder->graph, callee, callee->root->operands[i])->stated.partial;
}

static int add_control_flow(graph_builder *builder, const xg_computation *computation,
                            const xg_instruction *control) {
  bool is_loop = control->opcode == XG_OPCODE_WHILE;
  int first = add_arrays(builder, control->shape);
  for (int i = 0; i < control->called_count; i++) {
    const xg_computation *callee = control->called[i];
    const xg_instruction *argument = control->operands[is_loop ? 0 : i + 1];
    int parameter = is_loop ? first : add_arrays(builder, argument->shape);
    add_computation(builder, callee, parameter);
    if (is_loop && i == 0) continue;
    equate_elements(builder, computation, argument, parameter);
    equate_elements(builder, callee, callee->root, first);
    pass_partial_sums(builder, callee, first);
  }
  return first;
}

// Recurses as deep as control flow nests.
static void add_computation(graph_builder *builder, const xg_computation *computation,
                            int first_argument) {
  int count = computation->instructions.count;
  int *numbers = XG_NEW_ARRAY(builder->arena, int, count);
  builder->graph.first_arrays[computation->id] = numbers;
  builder->graph.link_numbers[computation->id] = XG_NEW_ARRAY(builder->arena, int, count);
  xg_count_uses(computation);
  XG_EACH(instruction, computation) {
    int *number = &numbers[instruction->id];
    if (instruction->opcode == XG_OPCODE_PARAMETER)
      *number = first_argument + (int)instruction->attributes.number;
    else if (instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT)
      *number = numbers[instruction->operands[0]->id] + (int)instruction->attributes.number;
    else if (xg_is_control_flow(instruction))
      *number = add_control_flow(builder, computation, instruction);
    else if (instruction->opcode != XG_OPCODE_TUPLE)
      *number = add_operation(builder, computation, instruction);
  }
}

static int add_entry_arrays(graph_builder *builder, xg_sharded_array_vector arrays) {
  int first = builder->graph.arrays.count;
  for (int i = 0; i < arrays.count; i++)
    state_sharding(builder, add_arrays(builder, arrays.items[i].whole), arrays.items[i].sharding,
                   0);
  return first;
}

// In a direct link, every array uses the factors in one order.
static void pass_reductions_back(const graph_builder *builder, const xg_graph_link *link) {
  int result = link->rule.array_count - 1;
  if (!link->is_direct || result < link->rule.operand_count) return;
  uint32_t reduced = array_at(builder, link->arrays[result])->reduced;
  for (int i = 0; i < link->rule.operand_count; i++)
    for (int j = 0; j < xg_min(link->rule.uses[i].count, link->rule.uses[result].count); j++)
      if (reduced >> link->rule.uses[result].items[j].dimension & 1)
        array_at(builder, link->arrays[i])->reduced |= 1U << link->rule.uses[i].items[j].dimension;
}

xg_sharding_graph xg_build_sharding_graph(xg_arena *arena, const xg_module *module, xg_mesh mesh) {
  graph_builder builder = {.arena = arena, .graph = {.module = module, .mesh = mesh}};
  xg_sharding_graph *graph = &builder.graph;
  graph->first_arrays = XG_NEW_ARRAY(arena, int *, module->computation_count);
  graph->link_numbers = XG_NEW_ARRAY(arena, int *, module->computation_count);
  add_computation(&builder, module->entry,
                  add_entry_arrays(&builder, module->distribution->arguments));
  graph->first_result = add_entry_arrays(&builder, module->distribution->results);
  equate_elements(&builder, module->entry, module->entry->root, graph->first_result);
  for (int i = graph->links.count - 1; i >= 0; i--)
    pass_reductions_back(&builder, &graph->links.items[i]);
  return *graph;
}
