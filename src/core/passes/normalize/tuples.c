// Flattens nested tuples, turns tokens into empty arrays, and gives each loop and conditional its
// own computations.
//
// During the sweep every tuple value is a tree of `tuple` instructions with arrays at its leaves.
// So each get-tuple-element finds its element, and the trees die unused.
#include "core/passes/pipeline.h"
#include "core/passes/toolkit.h"

static const xg_shape *token_stand_in(xg_arena *arena) {
  return xg_array_shape(arena, XG_PRED, XG_LIST(0));
}

static xg_shape_vector leaf_shapes(xg_arena *arena, const xg_shape *shape) {
  xg_shape_vector leaves = {0};
  xg_shape_flatten(arena, shape, &leaves);
  for (int i = 0; i < leaves.count; i++)
    if (leaves.items[i]->type == XG_TOKEN) leaves.items[i] = token_stand_in(arena);
  return leaves;
}

static const xg_shape *flat_shape(xg_arena *arena, const xg_shape *shape) {
  xg_shape_vector leaves = leaf_shapes(arena, shape);
  return xg_tuple_shape(arena, leaves.count, leaves.items);
}

static void collect_leaves(xg_computation *computation, xg_instruction *value,
                           xg_instruction_vector *out_leaves) {
  if (!xg_is_tuple(value->shape)) {
    XG_PUSH(xg_arena_of(computation), out_leaves, value);
    return;
  }
  for (int i = 0; i < value->shape->tuple_count; i++)
    collect_leaves(computation, xg_build_get_tuple_element(computation, value, i), out_leaves);
}

static xg_instruction *pack(xg_computation *computation, xg_instruction *tree) {
  xg_instruction_vector leaves = {0};
  collect_leaves(computation, tree, &leaves);
  return xg_build_tuple(computation, leaves.count, leaves.items);
}

// A tree of the given shape over the leaves from `*next` on.
static xg_instruction *build_tree(xg_computation *computation, const xg_shape *shape,
                                  xg_instruction_vector leaves, int *next) {
  if (!xg_is_tuple(shape)) {
    assert(leaves.items && *next < leaves.count);
    return leaves.items[(*next)++];
  }
  xg_instruction **elements =
      XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, shape->tuple_count);
  for (int i = 0; i < shape->tuple_count; i++)
    elements[i] = build_tree(computation, shape->tuple[i], leaves, next);
  return xg_build_tuple(computation, shape->tuple_count, elements);
}

static xg_instruction *unpack(xg_computation *computation, xg_instruction *flat,
                              const xg_shape *shape) {
  xg_instruction_vector leaves = {0};
  collect_leaves(computation, flat, &leaves);
  return build_tree(computation, shape, leaves, &(int){0});
}

static xg_rewriter flatten_instruction;

// Fills `flat`, whose parameters `arguments` stand for, with the original's work.
static xg_computation *finish(xg_computation *flat, const xg_computation *original,
                              xg_instruction *const *arguments, bool packs_result) {
  flat->root = xg_append_body(flat, original, arguments);
  if (packs_result) flat->root = pack(flat, flat->root);
  xg_rewrite(flat, flatten_instruction, NULL);
  return flat;
}

static xg_computation *flatten_callee(const xg_computation *callee, bool packs_result) {
  xg_computation *flat = xg_computation_create(callee->module, callee->name);
  const xg_instruction *original = callee->parameters.items[0];
  xg_instruction *parameter =
      xg_build_parameter(flat, flat_shape(xg_arena_of(flat), original->shape));
  parameter->name = original->name;
  xg_instruction *argument = unpack(flat, parameter, original->shape);
  return finish(flat, callee, &argument, packs_result);
}

static xg_instruction *flatten_control_flow(xg_computation *computation,
                                            const xg_instruction *original) {
  bool is_loop = original->opcode == XG_OPCODE_WHILE;
  xg_instruction **operands = original->operands;
  for (int i = is_loop ? 0 : 1; i < original->operand_count; i++)
    operands[i] = pack(computation, operands[i]);
  xg_instruction *flat = xg_append_clone(computation, original, operands);
  flat->shape = flat_shape(xg_arena_of(computation), original->shape);
  for (int i = 0; i < flat->called_count; i++)
    flat->called[i] = flatten_callee(flat->called[i], !is_loop || i == 1);
  return unpack(computation, flat, original->shape);
}

static xg_instruction *flatten_custom_call(xg_computation *computation,
                                           const xg_instruction *call) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction_vector operands = {0};
  int64_t *first_leaf = XG_NEW_ARRAY(arena, int64_t, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    first_leaf[i] = operands.count;
    collect_leaves(computation, call->operands[i], &operands);
  }
  xg_custom_call_attributes attributes = *call->attributes.custom_call;
  int64_t *aliases = XG_NEW_ARRAY(arena, int64_t, attributes.aliases.count);
  for (int i = 0; i < attributes.aliases.count; i++)
    aliases[i] = attributes.aliases.items[i] < 0 ? -1 : first_leaf[attributes.aliases.items[i]];
  attributes.aliases.items = aliases;

  const xg_shape *shape = flat_shape(arena, call->shape);
  if (!xg_is_tuple(call->shape)) shape = shape->tuple[0];
  xg_instruction *flat =
      xg_append(computation, XG_OPCODE_CUSTOM_CALL, shape, operands.count, operands.items);
  flat->name = call->name;
  flat->sharding = call->sharding;
  flat->attributes.custom_call = xg_arena_copy(arena, &attributes, sizeof attributes);
  return unpack(computation, flat, call->shape);
}

static xg_instruction *flatten_instruction(xg_computation *computation, xg_instruction *instruction,
                                           void *state) {
  (void)state;
  xg_instruction **operands = instruction->operands;
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER: return NULL;
    case XG_OPCODE_TUPLE: return xg_build_tuple(computation, instruction->operand_count, operands);
    case XG_OPCODE_GET_TUPLE_ELEMENT:
      if (operands[0]->opcode != XG_OPCODE_TUPLE) return NULL;
      return operands[0]->operands[instruction->attributes.number];
    case XG_OPCODE_AFTER_ALL:
      return xg_build_zeros(computation, token_stand_in(xg_arena_of(computation)));
    case XG_OPCODE_WHILE:
    case XG_OPCODE_CONDITIONAL: return flatten_control_flow(computation, instruction);
    case XG_OPCODE_CUSTOM_CALL: return flatten_custom_call(computation, instruction);
    default:
      if (!xg_is_tuple(instruction->shape)) return NULL;
      return unpack(computation, xg_append_clone(computation, instruction, operands),
                    instruction->shape);
  }
}

static xg_instruction *build_entry_argument(xg_computation *flat, const xg_instruction *original) {
  xg_arena *arena = xg_arena_of(flat);
  xg_shape_vector shapes = leaf_shapes(arena, original->shape);
  xg_instruction_vector leaves = {0};
  flat->origin = original;
  for (int i = 0; i < shapes.count; i++) {
    xg_instruction *parameter = xg_build_parameter(flat, shapes.items[i]);
    parameter->name = original->name && xg_is_tuple(original->shape)
                          ? xg_arena_printf(arena, "%s.%d", original->name, i)
                          : original->name;
    if (xg_is_array(original->shape)) parameter->sharding = original->sharding;
    XG_PUSH(arena, &leaves, parameter);
  }
  flat->origin = NULL;
  return build_tree(flat, original->shape, leaves, &(int){0});
}

xg_status xg_flatten_tuples(xg_module *module, void *context) {
  (void)context;
  const xg_computation *entry = module->entry;
  xg_computation *flat = xg_computation_create(module, entry->name);
  xg_instruction **arguments =
      XG_NEW_ARRAY(module->arena, xg_instruction *, entry->parameters.count);
  for (int i = 0; i < entry->parameters.count; i++)
    arguments[i] = build_entry_argument(flat, entry->parameters.items[i]);
  module->entry = finish(flat, entry, arguments, true);
  return XG_OK;
}
