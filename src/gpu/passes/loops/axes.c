// Every dimension of every array is a variable. An instruction unites those that it carries from an
// operand to its result element for element, and spoils those along which it moves or folds.
#include "gpu/passes/loops/axes.h"

#include "gpu/indexing/index.h"

typedef struct {
  xg_arena *arena;
  xg_int_vector parents;
  XG_VECTOR(bool) is_spoiled;  // Meaningful for the representative of each set.
  int **state, **variables;    // The second is for the part at hand, by id.
} solver;

static int *new_variables(solver *self, int count) {
  int *variables = XG_NEW_ARRAY(self->arena, int, count);
  for (int i = 0; i < count; i++) {
    variables[i] = self->parents.count;
    XG_PUSH(self->arena, &self->parents, variables[i]);
    XG_PUSH(self->arena, &self->is_spoiled, false);
  }
  return variables;
}

static int representative(solver *self, int variable) {
  int *parents = self->parents.items;
  while (parents[variable] != variable) variable = parents[variable] = parents[parents[variable]];
  return variable;
}

static void spoil(solver *self, int variable) {
  self->is_spoiled.items[representative(self, variable)] = true;
}

static void unite(solver *self, int left, int right) {
  left = representative(self, left);
  right = representative(self, right);
  self->parents.items[right] = left;
  self->is_spoiled.items[left] |= self->is_spoiled.items[right];
}

static bool is_trivial_window(xg_window_dimension window) {
  return window.size == 1 && window.stride == 1 && window.base_dilation == 1 &&
         window.padding_low == 0 && window.padding_high == 0;
}

// For an instruction that keeps the numbers of dimensions.
static bool leaves_alone(const xg_instruction *instruction, int dimension) {
  xg_list sizes = xg_index_space(instruction);
  if (dimension >= sizes.count) return false;
  switch (instruction->opcode) {
    case XG_OPCODE_CONCATENATE:
    case XG_OPCODE_REVERSE: return !xg_list_contains(instruction->dimensions, dimension);
    case XG_OPCODE_SLICE:
    case XG_OPCODE_DYNAMIC_SLICE:
      return sizes.items[dimension] == instruction->operands[0]->shape->dimensions[dimension];
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE:
      return sizes.items[dimension] == instruction->operands[1]->shape->dimensions[dimension];
    case XG_OPCODE_PAD: {
      xg_padding_dimension padding = instruction->attributes.padding[dimension];
      return padding.low == 0 && padding.high == 0 && padding.interior == 0;
    }
    case XG_OPCODE_REDUCE_WINDOW:
      return is_trivial_window(instruction->attributes.window[dimension]);
    case XG_OPCODE_BITCAST_CONVERT: return true;
    default: return xg_has_trait(instruction->opcode, XG_ELEMENTWISE);
  }
}

static int reshaped_dimension(const xg_instruction *reshape, int dimension) {
  const xg_shape *before = reshape->operands[0]->shape, *after = reshape->shape;
  int64_t outer = xg_list_product((xg_list){dimension, before->dimensions});
  for (int i = 0; i < after->rank; i++)
    if (after->dimensions[i] == before->dimensions[dimension] &&
        xg_list_product((xg_list){i, after->dimensions}) == outer)
      return i;
  return -1;
}

static int gathered_dimension(xg_arena *arena, const xg_instruction *gather, int operand,
                              int dimension) {
  const xg_indexed_attributes *indexed = gather->attributes.indexed;
  int batch = operand == 0 ? xg_list_find(indexed->operand_batching, dimension) : -1;
  if (batch >= 0) dimension = (int)indexed->indices_batching.items[batch];
  if (operand == 1 || batch >= 0) {
    if (dimension == indexed->index_vector_dimension) return -1;
    xg_list kept = xg_list_complement(arena, indexed->window_dimensions, gather->shape->rank);
    return (int)kept.items[dimension - (dimension > indexed->index_vector_dimension)];
  }
  const xg_shape *source = gather->operands[0]->shape;
  xg_list dropped =
      xg_list_concatenate(arena, indexed->collapsed_dimensions, indexed->operand_batching);
  int window = xg_list_find(xg_list_complement(arena, dropped, source->rank), dimension);
  bool is_whole = indexed->slice_sizes.items[dimension] == source->dimensions[dimension];
  return window >= 0 && is_whole ? (int)indexed->window_dimensions.items[window] : -1;
}

// The dimension of the result that an operand's becomes, or -1.
static int carried_dimension(xg_arena *arena, const xg_instruction *instruction, int operand,
                             int dimension) {
  xg_list dimensions = instruction->dimensions;
  switch (instruction->opcode) {
    case XG_OPCODE_BROADCAST: return (int)dimensions.items[dimension];
    case XG_OPCODE_TRANSPOSE: return xg_list_find(dimensions, dimension);
    case XG_OPCODE_RESHAPE: return reshaped_dimension(instruction, dimension);
    case XG_OPCODE_GATHER: return gathered_dimension(arena, instruction, operand, dimension);
    case XG_OPCODE_REDUCE:
      return xg_list_find(
          xg_list_complement(arena, dimensions, instruction->operands[0]->shape->rank), dimension);
    default: return leaves_alone(instruction, dimension) ? dimension : -1;
  }
}

static void constrain(solver *self, const xg_instruction *instruction) {
  int rank = xg_index_space(instruction).count;
  int *results = self->variables[instruction->id] = new_variables(self, rank);
  bool is_carried[XG_MAX_RANK] = {0};
  for (int i = 0; i < instruction->operand_count; i++) {
    const xg_instruction *operand = instruction->operands[i];
    for (int dimension = 0; dimension < operand->shape->rank; dimension++) {
      int carried = carried_dimension(self->arena, instruction, i, dimension);
      if (carried < 0) {
        spoil(self, self->variables[operand->id][dimension]);
      } else {
        unite(self, results[carried], self->variables[operand->id][dimension]);
        is_carried[carried] = true;
      }
    }
  }
  if (instruction->opcode == XG_OPCODE_BROADCAST || instruction->opcode == XG_OPCODE_IOTA) return;
  for (int i = 0; i < rank; i++)
    if (!is_carried[i]) spoil(self, results[i]);
}

// Sets nothing for the root if `skips_root`.
static int **constrain_part(solver *self, const xg_computation *part, bool skips_root) {
  self->variables = XG_NEW_ARRAY(self->arena, int *, part->instructions.count);
  XG_EACH(instruction, part) {
    if (instruction->opcode == XG_OPCODE_PARAMETER || (skips_root && instruction == part->root))
      continue;
    const xg_instruction *tuple =
        instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT ? instruction->operands[0] : NULL;
    if (tuple && tuple->opcode == XG_OPCODE_PARAMETER) {
      self->variables[instruction->id] = self->state[instruction->attributes.number];
    } else if (tuple &&
               (tuple->opcode == XG_OPCODE_REDUCE || tuple->opcode == XG_OPCODE_REDUCE_WINDOW)) {
      self->variables[instruction->id] = self->variables[tuple->id];
    } else {
      constrain(self, instruction);
    }
  }
  return self->variables;
}

// An array with two dimensions in one set pairs every element with every other.
static void spoil_repeats(solver *self, const int *variables, int rank) {
  for (int i = 0; i < rank; i++)
    for (int j = 0; j < i; j++)
      if (representative(self, variables[i]) == representative(self, variables[j]))
        spoil(self, variables[i]);
}

static void spoil_repeats_in(solver *self, const xg_computation *part, int **variables) {
  XG_EACH(instruction, part) {
    if (variables[instruction->id])
      spoil_repeats(self, variables[instruction->id], xg_index_space(instruction).count);
  }
}

static int *name_axes(solver *self, const int *variables, int rank) {
  int *axes = XG_NEW_ARRAY(self->arena, int, rank);
  for (int i = 0; i < rank; i++) {
    int set = variables ? representative(self, variables[i]) : XG_NO_AXIS;
    axes[i] = set == XG_NO_AXIS || self->is_spoiled.items[set] ? XG_NO_AXIS : set;
  }
  return axes;
}

static int **name_axes_in(solver *self, const xg_computation *part, int **variables) {
  XG_EACH(instruction, part) {
    variables[instruction->id] =
        name_axes(self, variables[instruction->id], xg_index_space(instruction).count);
  }
  return variables;
}

xg_loop_axes xg_find_loop_axes(xg_arena *arena, const xg_instruction *loop) {
  const xg_computation *condition = loop->called[0], *body = loop->called[1];
  const xg_shape *const *shapes = loop->shape->tuple;
  int count = loop->shape->tuple_count;
  solver self = {.arena = arena, .state = XG_NEW_ARRAY(arena, int *, count)};
  for (int i = 0; i < count; i++) self.state[i] = new_variables(&self, shapes[i]->rank);
  xg_loop_axes axes = {.state = self.state, .body = constrain_part(&self, body, true)};
  for (int i = 0; i < count; i++)
    for (int dimension = 0; dimension < shapes[i]->rank; dimension++)
      unite(&self, self.state[i][dimension], axes.body[xg_output(body, i)->id][dimension]);
  if (loop->attributes.number < 0) {
    axes.condition = constrain_part(&self, condition, xg_freezes_finished_elements(arena, loop));
    spoil_repeats_in(&self, condition, axes.condition);
  }
  spoil_repeats_in(&self, body, axes.body);
  if (axes.condition) name_axes_in(&self, condition, axes.condition);
  name_axes_in(&self, body, axes.body);
  for (int i = 0; i < count; i++) axes.state[i] = name_axes(&self, axes.state[i], shapes[i]->rank);
  axes.limit = self.parents.count;
  return axes;
}
