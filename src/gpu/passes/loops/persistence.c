// Offers each loop to the persistent family, in the form that kernels/persistent/persistent.h asks
// for. That form is a copy. The hero holds the loop as it was written.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/loop/resident.h"
#include "gpu/kernels/persistent/persistent.h"
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/passes/library/operations.h"
#include "gpu/passes/loops/axes.h"
#include "gpu/passes/loops/loops.h"
#include "gpu/passes/loops/tiling.h"

enum {
  MAX_INSTRUCTIONS = 4000,  // More would pass the limit on the kernel's code anyway.
  MAX_ELEMENTS = 300,       // Of the state: each is one or two of the kernel's buffers.
  // Smaller products leave most of an mma empty. XLA does not round a matrix times a vector to
  // TF32 either, which solvers rely on.
  LEAST_ROWS = 2,
  LEAST_COLUMNS = 8,
  LEAST_DEPTH = 16,
};

// Windows, convolutions and gathers of any size would be left to single threads.
static bool is_unsuitable(const xg_instruction *instruction) {
  enum { LARGEST_WINDOW = 64 };
  switch (instruction->opcode) {
    case XG_OPCODE_PARAMETER:
    case XG_OPCODE_TUPLE:
    case XG_OPCODE_GET_TUPLE_ELEMENT:
    case XG_OPCODE_CONSTANT:
    case XG_OPCODE_DOT:
      return instruction->shape->type == XG_TOKEN || xg_is_empty_array(instruction->shape);
    case XG_OPCODE_CONVOLUTION:
    case XG_OPCODE_REDUCE_WINDOW:
      if (xg_fold_length(instruction) > LARGEST_WINDOW) return true;
      break;
    default: break;
  }
  return !xg_is_fusible(instruction) || xg_owning_family(instruction);
}

static bool is_suitable_part(const xg_computation *part) {
  return part->instructions.count <= MAX_INSTRUCTIONS && !xg_contains(part, is_unsuitable);
}

static bool suits_tensor_cores(const xg_target *target, xg_arena *arena,
                               const xg_instruction *dot) {
  xg_type type = xg_type_of(dot->operands[0]), result = xg_type_of(dot);
  xg_product_sizes sizes = xg_sizes_of_product(arena, dot);
  bool may_round = xg_allows_reduced_precision(target, dot->attributes.dot->precision);
  return type == xg_type_of(dot->operands[1]) && (result == type || result == XG_F32) &&
         (type == XG_F16 || type == XG_BF16 || (type == XG_F32 && may_round)) &&
         xg_has_tensor_cores_for(target, type) && sizes.batch == 1 && sizes.depth >= LEAST_DEPTH &&
         xg_min(sizes.left, sizes.right) >= LEAST_ROWS &&
         xg_max(sizes.left, sizes.right) >= LEAST_COLUMNS &&
         xg_min(sizes.left, sizes.right) * sizes.depth >= (int64_t)LEAST_COLUMNS * LEAST_DEPTH + 1;
}

static xg_instruction *as_matrix(xg_computation *body, const xg_instruction *dot, int side) {
  xg_arena *arena = xg_arena_of(body);
  xg_instruction *factor = dot->operands[side];
  xg_matrix_dimensions axes = xg_operand_dimensions(arena, dot, side);
  xg_list order =
      xg_list_concatenate(arena, axes.batch, xg_list_concatenate(arena, axes.rows, axes.columns));
  return xg_build_reshape(body, xg_build_transpose(body, factor, order),
                          XG_LIST(xg_axis_size(arena, factor->shape, axes.rows),
                                  xg_axis_size(arena, factor->shape, axes.columns)));
}

static xg_instruction *lower_dot(xg_computation *body, xg_instruction *dot, void *target) {
  if (dot->opcode != XG_OPCODE_DOT) return NULL;
  if (!suits_tensor_cores(target, xg_arena_of(body), dot))
    return xg_build_dot_as_reduction(body, dot);
  xg_instruction *left = as_matrix(body, dot, 0), *right = as_matrix(body, dot, 1);
  xg_dot_attributes numbers = {XG_EMPTY_LIST, XG_LIST(1), XG_EMPTY_LIST, XG_LIST(1),
                               XG_PRECISION_DEFAULT};
  xg_instruction *sums = xg_build_dot(body, XG_F32, left, right, numbers);
  return xg_build_reshape(body, xg_build_convert(body, sums, xg_type_of(dot)), xg_sizes_of(dot));
}

// The loop's own state, then its verdict if it has a condition, and then its arrays of constants.
typedef struct {
  xg_computation *outer;
  xg_instruction_vector operands;
} extended_state;

static xg_instruction *pass_in_constant(xg_computation *body, xg_instruction *constant,
                                        void *state) {
  extended_state *self = state;
  if (constant->opcode != XG_OPCODE_CONSTANT || constant->shape->rank == 0) return NULL;
  XG_PUSH(xg_arena_of(body), &self->operands, xg_append_clone(self->outer, constant, NULL));
  xg_instruction *parameter = body->parameters.items[0];
  parameter->shape = xg_build_tuple(self->outer, self->operands.count, self->operands.items)->shape;
  return xg_build_get_tuple_element(body, parameter, self->operands.count - 1);
}

// A new body that reads each element once. Those that the old one does not return stay as they are.
static xg_computation *rebuild(const xg_computation *old, const xg_computation *condition,
                               const extended_state *state) {
  int count = state->operands.count, own = xg_output_count(old);
  xg_computation *body = xg_computation_create(old->module, old->name);
  xg_instruction *parameter =
      xg_build_parameter(body, xg_build_tuple(state->outer, count, state->operands.items)->shape);
  xg_instruction **elements = XG_NEW_ARRAY(xg_arena_of(body), xg_instruction *, count);
  for (int i = 0; i < count; i++) elements[i] = xg_build_get_tuple_element(body, parameter, i);
  xg_instruction *tuple =
      xg_build_tuple(body, old->parameters.items[0]->shape->tuple_count, elements);
  xg_instruction *next = xg_append_body(body, old, &tuple);
  for (int i = 0; i < own; i++) elements[i] = xg_build_get_tuple_element(body, next, i);
  if (condition) elements[own] = xg_append_body(body, condition, &next);
  body->root = xg_build_tuple(body, count, elements);
  xg_rewrite(body, xg_look_through_tuple, NULL);
  return body;
}

static void separate_next_state(xg_computation *body) {
  xg_count_uses(body);
  int count = xg_output_count(body);
  xg_instruction **next = XG_COPY_ARRAY(xg_arena_of(body), body->root->operands, count);
  for (int i = 0; i < count; i++)
    if (xg_element_read(next[i]) != i && !xg_is_stacked(next[i], i))
      next[i] = xg_build_unary(body, XG_OPCODE_COPY, next[i]);
  body->root = xg_build_tuple(body, count, next);
  xg_remove_dead_instructions(body);
  xg_count_uses(body);
}

static xg_persistent_loop prepare(const xg_target *target, const xg_instruction *loop,
                                  extended_state *state) {
  xg_arena *arena = xg_arena_of(state->outer);
  xg_instruction *initial = loop->operands[0];
  int count = loop->shape->tuple_count;
  const xg_computation *condition = loop->attributes.number < 0 ? loop->called[0] : NULL;
  for (int i = 0; i < count; i++)
    XG_PUSH(arena, &state->operands, xg_build_get_tuple_element(state->outer, initial, i));
  if (condition)
    XG_PUSH(arena, &state->operands, xg_append_body(state->outer, condition, &initial));
  xg_computation *body = rebuild(loop->called[1], condition, state);
  if (xg_rewrite(body, pass_in_constant, state)) body = rebuild(body, NULL, state);
  xg_rewrite(body, lower_dot, (void *)target);
  xg_order_reductions_in(body);
  separate_next_state(body);
  return (xg_persistent_loop){body, loop->attributes.number, count};
}

static bool is_dot(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DOT;
}

static bool is_large(const xg_instruction *instruction) {
  return xg_is_computed_in_full(instruction) && xg_is_array(instruction->shape) &&
         xg_shape_bytes(instruction->shape) > XG_LARGEST_SHARED_STATE;
}

typedef struct {
  const xg_target *target;
  bool is_nested;  // The computation at hand is a loop's body.
} placement;

// A resident loop lets each tile of a `while` under `vmap` stop by itself, and can itself be part
// of a resident loop. It has no tensor cores.
static bool is_better_resident(const placement *where, const xg_instruction *loop) {
  const xg_computation *body = loop->called[1];
  if (where->is_nested && !xg_contains(body, is_large)) return true;
  return loop->attributes.number < 0 && !xg_contains(body, is_dot) &&
         xg_freezes_finished_elements(xg_arena_of(body), loop);
}

static xg_instruction *make_persistent(xg_computation *outer, xg_instruction *loop, void *state) {
  const placement *where = state;
  if (loop->opcode != XG_OPCODE_WHILE || loop->shape->tuple_count > MAX_ELEMENTS ||
      loop->attributes.number == 0 || loop->attributes.number == 1 ||
      !is_suitable_part(loop->called[0]) || !is_suitable_part(loop->called[1]) ||
      is_better_resident(where, loop))
    return NULL;
  extended_state extended = {.outer = outer};
  xg_persistent_loop prepared = prepare(where->target, loop, &extended);
  if (extended.operands.count > MAX_ELEMENTS || xg_contains(prepared.body, is_unsuitable))
    return NULL;
  xg_fusion_attributes attributes = {
      .family = XG_PERSISTENT_LOOP,
      .config = xg_configure_persistent_loop(where->target, prepared)};
  if (!attributes.config) return NULL;
  xg_instruction **operands = extended.operands.items;
  xg_instruction *hero = xg_build_loop_hero(outer, loop, extended.operands, attributes);
  xg_instruction **results = XG_COPY_ARRAY(xg_arena_of(outer), operands, loop->shape->tuple_count);
  for (int i = 0; i < loop->shape->tuple_count; i++)
    if (xg_element_read(xg_output(prepared.body, i)) != i)
      results[i] = xg_build_get_tuple_element(outer, hero, i);
  return xg_build_tuple(outer, loop->shape->tuple_count, results);
}

xg_status xg_make_loops_persistent(xg_module *module, void *target) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  bool *is_body = XG_NEW_ARRAY(module->arena, bool, module->computation_count);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (instruction->opcode == XG_OPCODE_WHILE) is_body[instruction->called[1]->id] = true;
    }
  }
  for (int i = 0; i < computations.count; i++) {
    xg_computation *computation = computations.items[i];
    if (xg_rewrite(computation, make_persistent, &(placement){target, is_body[computation->id]}))
      xg_rewrite(computation, xg_look_through_tuple, NULL);
  }
  return XG_OK;
}
