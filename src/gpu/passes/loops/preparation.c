// Copies a loop's body into the form that kernels/persistent/persistent.h describes.
#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/persistent/persistent.h"
#include "gpu/kernels/tensor/tensor.h"
#include "gpu/passes/library/operations.h"
#include "gpu/passes/loops/loops.h"

enum {
  MAX_INSTRUCTIONS = 4000,  // More would pass the limit on the kernel's code anyway.
  MAX_ELEMENTS = 300,       // Of the state: each is one or two of the kernel's buffers.
  // Smaller products leave most of an mma empty. XLA does not round a matrix times a vector to
  // TF32 either, which solvers rely on.
  LEAST_ROWS = 2,
  LEAST_COLUMNS = 8,
  LEAST_DEPTH = 16,
};

// Large windows and convolutions would be left to single threads.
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

xg_computation *xg_prepare_loop(const xg_target *target, xg_computation *outer,
                                const xg_instruction *loop, xg_instruction_vector *out_operands) {
  xg_arena *arena = xg_arena_of(outer);
  xg_instruction *initial = loop->operands[0];
  int count = loop->shape->tuple_count;
  if (count > MAX_ELEMENTS || !is_suitable_part(loop->called[0]) ||
      !is_suitable_part(loop->called[1]))
    return NULL;
  const xg_computation *condition = loop->attributes.number < 0 ? loop->called[0] : NULL;
  extended_state state = {.outer = outer};
  for (int i = 0; i < count; i++)
    XG_PUSH(arena, &state.operands, xg_build_get_tuple_element(outer, initial, i));
  if (condition) XG_PUSH(arena, &state.operands, xg_append_body(outer, condition, &initial));
  xg_computation *body = rebuild(loop->called[1], condition, &state);
  if (xg_rewrite(body, pass_in_constant, &state)) body = rebuild(body, NULL, &state);
  xg_rewrite(body, lower_dot, (void *)target);
  xg_order_reductions_in(body);
  separate_next_state(body);
  *out_operands = state.operands;
  return state.operands.count > MAX_ELEMENTS || xg_contains(body, is_unsuitable) ? NULL : body;
}
