// Moves products out of a counted loop, where those of all trips make one large product.
//
//   Before it:  x[t] @ w          is  (x @ w)[t]
//   After it:   sum += a' @ b     is  sum + A' @ B, where A and B stack a and b over the trips
//
// The first is a recurrent cell's input, and the second the gradient of its weights. What is left
// in the loop then has fewer weights to hold, and no sum over its batch.
#include "core/ir/sharding.h"
#include "core/passes/pipeline.h"
#include "gpu/indexing/matrices.h"
#include "gpu/kernels/analysis/section.h"
#include "gpu/passes/loops/loops.h"
#include "gpu/passes/passes.h"

enum {
  LEAST_TRIPS = 4,
  MAX_INSTRUCTIONS = 4000,  // It bounds the recursion.
  // Loops are often written to save memory, so all new arrays together stay small beside any GPU's.
  MOST_NEW_BYTES = 1 << 30,
};

// A value of the body, as it is outside the loop.
typedef struct {
  xg_instruction *array;  // NULL if it cannot be had there.
  // NULL if it is invariant. Otherwise the array has one more dimension, which this indexes.
  const xg_instruction *position;
} lifted;

typedef struct {
  const xg_target *target;
  int64_t room;  // For new arrays, in bytes.
  // For the loop at hand.
  xg_loop loop;
  int64_t trips;
  lifted *values;  // By id.
} batcher;

// Lifting.

// Whether it takes one whole slice along the first dimension. A longer array would be wasted work.
static bool takes_one_slice(const batcher *self, const xg_instruction *slice) {
  const xg_shape *whole = slice->operands[0]->shape;
  return whole->rank > 0 && whole->dimensions[0] <= self->trips + 1 &&
         slice->shape->dimensions[0] == 1 &&
         xg_element_count(slice->shape) * whole->dimensions[0] == xg_element_count(whole);
}

static xg_list with_slices(xg_arena *arena, int64_t count, xg_list sizes) {
  return xg_list_concatenate(arena, XG_LIST(count), sizes);
}

static xg_list moved_up(xg_arena *arena, xg_list dimensions) {
  int64_t *moved = XG_NEW_ARRAY(arena, int64_t, dimensions.count);
  for (int i = 0; i < dimensions.count; i++) moved[i] = dimensions.items[i] + 1;
  return (xg_list){dimensions.count, moved};
}

// The slices come first in the result, wherever the product puts them.
static xg_instruction *lift_dot(xg_computation *outer, const xg_instruction *dot,
                                xg_instruction **factors, int side) {
  xg_arena *arena = xg_arena_of(outer);
  xg_dot_attributes numbers = *dot->attributes.dot;
  xg_list *batch = side ? &numbers.rhs_batch : &numbers.lhs_batch;
  xg_list *contracting = side ? &numbers.rhs_contracting : &numbers.lhs_contracting;
  *batch = moved_up(arena, *batch);
  *contracting = moved_up(arena, *contracting);
  xg_instruction *product = xg_build_dot(outer, xg_type_of(dot), factors[0], factors[1], numbers);
  xg_list slices =
      XG_LIST(batch->count + (side ? xg_operand_dimensions(arena, dot, 0).rows.count : 0));
  xg_list others = xg_list_complement(arena, slices, product->shape->rank);
  return xg_build_transpose(outer, product, xg_list_concatenate(arena, slices, others));
}

// `side` is one of the operands that are sliced.
static xg_instruction *lift_operation(const batcher *self, const xg_instruction *instruction,
                                      xg_instruction **operands, int side) {
  xg_computation *outer = self->loop.outer;
  xg_arena *arena = xg_arena_of(outer);
  xg_list sizes =
      with_slices(arena, operands[side]->shape->dimensions[0], xg_sizes_of(instruction));
  if (instruction->opcode == XG_OPCODE_RESHAPE) return xg_build_reshape(outer, operands[0], sizes);
  if (instruction->opcode == XG_OPCODE_TRANSPOSE)
    return xg_build_transpose(outer, operands[0],
                              with_slices(arena, 0, moved_up(arena, instruction->dimensions)));
  if (instruction->opcode == XG_OPCODE_DOT)
    return self->values[instruction->operands[!side]->id].position
               ? NULL
               : lift_dot(outer, instruction, operands, side);
  if (!xg_has_trait(instruction->opcode, XG_ELEMENTWISE)) return NULL;
  for (int i = 0; i < instruction->operand_count; i++) {
    if (instruction->operands[i]->shape->rank != instruction->shape->rank) return NULL;
    if (operands[i]->shape->rank < sizes.count)
      operands[i] =
          xg_build_broadcast(outer, operands[i], sizes, xg_list_range(arena, 1, sizes.count));
  }
  return xg_build_resized(outer, instruction, operands, sizes);
}

static lifted lift(const batcher *self, const xg_instruction *instruction) {
  xg_computation *outer = self->loop.outer;
  int element = xg_element_read(instruction), side = 0;
  if (element >= 0 && xg_is_invariant_element(&self->loop, element))
    return (lifted){self->loop.initial.items[element], NULL};
  if (!xg_is_array(instruction->shape) || instruction->shape->rank >= XG_MAX_RANK ||
      !(xg_is_fusible(instruction) || xg_is_dot(instruction) ||
        instruction->opcode == XG_OPCODE_CONSTANT))
    return (lifted){0};
  if (instruction->opcode == XG_OPCODE_DYNAMIC_SLICE && takes_one_slice(self, instruction)) {
    lifted whole = self->values[instruction->operands[0]->id];
    if (!whole.array || whole.position) return (lifted){0};
    xg_list sizes = with_slices(xg_arena_of(outer), whole.array->shape->dimensions[0],
                                xg_sizes_of(instruction));
    return (lifted){xg_build_reshape(outer, whole.array, sizes), instruction->operands[1]};
  }
  xg_instruction **operands =
      XG_NEW_ARRAY(xg_arena_of(outer), xg_instruction *, instruction->operand_count);
  const xg_instruction *position = NULL;
  for (int i = 0; i < instruction->operand_count; i++) {
    lifted operand = self->values[instruction->operands[i]->id];
    if (!(operands[i] = operand.array)) return (lifted){0};
    if (!operand.position) continue;
    if (position && (position != operand.position ||
                     operand.array->shape->dimensions[0] != operands[side]->shape->dimensions[0]))
      return (lifted){0};
    position = operand.position;
    side = i;
  }
  if (!position) return (lifted){xg_append_clone(outer, instruction, operands), NULL};
  return (lifted){lift_operation(self, instruction, operands, side), position};
}

// Changing the loop.

// Returns the new element of the state, as the body reads it. It is invariant at first.
static xg_instruction *add_element(batcher *self, xg_instruction *initial) {
  xg_loop *loop = &self->loop;
  xg_arena *arena = xg_arena_of(loop->outer);
  XG_PUSH(arena, &loop->initial, initial);
  int count = loop->initial.count;
  xg_instruction *parameter = loop->body->parameters.items[0];
  parameter->shape = xg_build_tuple(loop->outer, count, loop->initial.items)->shape;
  loop->condition->parameters.items[0]->shape = parameter->shape;
  xg_instruction **next = XG_NEW_ARRAY(arena, xg_instruction *, count);
  for (int i = 0; i < count - 1; i++) next[i] = xg_output(loop->body, i);
  next[count - 1] = xg_build_get_tuple_element(loop->body, parameter, count - 1);
  loop->body->root = xg_build_tuple(loop->body, count, next);
  return next[count - 1];
}

static xg_instruction **starts_at(xg_computation *body, const xg_instruction *position, int rank) {
  xg_instruction **starts = XG_NEW_ARRAY(xg_arena_of(body), xg_instruction *, rank);
  starts[0] = body->instructions.items[position->id];
  for (int i = 1; i < rank; i++) starts[i] = xg_build_integer(body, xg_type_of(position), 0);
  return starts;
}

// Each trip then writes and reads `added` bytes more, and `saved` fewer. It also saves the
// product's latency, which within a persistent kernel is about a quarter of a launched one's.
static bool take_room(batcher *self, int64_t added, int64_t saved) {
  const xg_cost_table *costs = self->target->costs;
  double gain =
      costs->small_kernel_seconds / 4 + (double)(saved - 2 * added) / xg_memory_rate(costs);
  if (gain <= 0 || added > self->room / (self->trips + 1)) return false;
  self->room -= added * (self->trips + 1);
  return true;
}

// Hoisting.

static void hoist_products(batcher *self, int count, xg_instruction **replacements) {
  xg_computation *body = self->loop.body;
  for (int id = 0; id < count; id++) {
    const xg_instruction *dot = body->instructions.items[id];
    lifted all = self->values[id];
    if (dot->opcode != XG_OPCODE_DOT || !all.array || !all.position) continue;
    int weights = self->values[dot->operands[0]->id].position != NULL;
    if (!take_room(self, xg_shape_bytes(dot->shape), xg_shape_bytes(dot->operands[weights]->shape)))
      continue;
    xg_instruction *whole = add_element(self, all.array);
    xg_instruction *slice =
        xg_build_dynamic_slice(body, whole, starts_at(body, all.position, whole->shape->rank),
                               with_slices(xg_arena_of(body), 1, xg_sizes_of(dot)));
    replacements[id] = xg_build_reshape(body, slice, xg_sizes_of(dot));
  }
}

// Sinking.

// That of the loop's inputs, if possible, since those then need no stack of their own.
static const xg_instruction *find_trip_number(const batcher *self, int count) {
  const xg_instruction *found = NULL;
  for (int id = count - 1; id >= 0; id--) {
    const xg_instruction *position = self->values[id].position;
    if (position && xg_numbers_the_trips(&self->loop, self->trips, position)) return position;
    if (xg_numbers_the_trips(&self->loop, self->trips, self->loop.body->instructions.items[id]))
      found = self->loop.body->instructions.items[id];
  }
  return found;
}

// A sum that has left the loop.
typedef struct {
  int element;
  const xg_instruction *term;  // A dot or a reduce, perhaps behind a transpose.
} sunk_sum;

typedef struct {
  const xg_instruction *trip_number;
  int *stacks;  // By id: the element of the state that stacks it, or zero.
  XG_VECTOR(sunk_sum) sums;
} sinking;

static const xg_instruction *behind_transpose(const xg_instruction *term) {
  return term->opcode == XG_OPCODE_TRANSPOSE && term->use_count == 1 ? term->operands[0] : term;
}

static bool reads_element(const xg_computation *condition, int element) {
  XG_EACH(instruction, condition) {
    if (xg_element_read(instruction) == element) return true;
  }
  return false;
}

// What is added to an element of the state that nothing else reads, or NULL.
static const xg_instruction *added_term(const xg_loop *loop, int element) {
  const xg_instruction *next = xg_output(loop->body, element);
  if (next->opcode != XG_OPCODE_ADD || next->use_count != 1 ||
      reads_element(loop->condition, element))
    return NULL;
  int side = xg_element_read(next->operands[1]) == element, readers = 0;
  XG_EACH(instruction, loop->body) {
    if (xg_element_read(instruction) == element) readers += instruction->use_count;
  }
  const xg_instruction *term = next->operands[!side];
  bool is_sum = xg_element_read(next->operands[side]) == element && readers == 1;
  return is_sum && behind_transpose(term)->use_count == 1 ? term : NULL;
}

static int factor_count(const xg_instruction *sum) { return sum->opcode == XG_OPCODE_DOT ? 2 : 1; }

static bool is_stacked_already(const batcher *self, const sinking *state,
                               const xg_instruction *factor) {
  lifted all = self->values[factor->id];
  return all.array && all.position == state->trip_number &&
         all.array->shape->dimensions[0] == self->trips;
}

static void add_stack(batcher *self, sinking *state, xg_instruction *factor) {
  xg_computation *body = self->loop.body;
  xg_arena *arena = xg_arena_of(body);
  const xg_shape *shape = xg_array_shape(arena, xg_type_of(factor),
                                         with_slices(arena, self->trips, xg_sizes_of(factor)));
  xg_instruction *stack = add_element(self, xg_build_zeros(self->loop.outer, shape));
  xg_instruction *slice =
      xg_build_reshape(body, factor, with_slices(arena, 1, xg_sizes_of(factor)));
  xg_instruction *next = xg_build_dynamic_update_slice(
      body, stack, slice, starts_at(body, state->trip_number, shape->rank));
  state->stacks[factor->id] = self->loop.initial.count - 1;
  body->root->operands[self->loop.initial.count - 1] = next;
}

static bool is_plain_sum(const xg_instruction *reduce) {
  return reduce->opcode == XG_OPCODE_REDUCE &&
         xg_combiner_opcode(reduce->called[0]) == XG_OPCODE_ADD &&
         xg_is_splat_of(reduce->operands[1], 0);
}

// Sums go only where products have gone: those are then all that ties the loop's batch together.
static void sink_sum(batcher *self, sinking *state, int element, bool takes_products) {
  const xg_instruction *term = added_term(&self->loop, element);
  const xg_instruction *sum = term ? behind_transpose(term) : NULL;
  if (!sum || !(takes_products ? sum->opcode == XG_OPCODE_DOT : is_plain_sum(sum))) return;
  int64_t added = 0;
  for (int i = 0; i < factor_count(sum); i++) {
    const xg_instruction *factor = sum->operands[i];
    if (factor->shape->rank >= XG_MAX_RANK) return;
    if (!state->stacks[factor->id] && !is_stacked_already(self, state, factor))
      added += xg_shape_bytes(factor->shape);
  }
  if (!take_room(self, added, 2 * xg_shape_bytes(sum->shape))) return;
  for (int i = 0; i < factor_count(sum); i++)
    if (!state->stacks[sum->operands[i]->id] && !is_stacked_already(self, state, sum->operands[i]))
      add_stack(self, state, sum->operands[i]);
  xg_computation *body = self->loop.body;
  xg_instruction *unchanged = xg_build_get_tuple_element(body, body->parameters.items[0], element);
  body->root->operands[element] = unchanged;
  XG_PUSH(xg_arena_of(body), &state->sums, (sunk_sum){element, term});
}

// The term of all trips together.
static xg_instruction *build_total(const batcher *self, const sinking *state, xg_instruction *loop,
                                   const xg_instruction *term) {
  xg_computation *outer = self->loop.outer;
  xg_arena *arena = xg_arena_of(outer);
  const xg_instruction *sum = behind_transpose(term);
  xg_instruction *factors[2] = {0}, *total = NULL;
  for (int i = 0; i < factor_count(sum); i++) {
    int id = sum->operands[i]->id;
    factors[i] = state->stacks[id] ? xg_build_get_tuple_element(outer, loop, state->stacks[id])
                                   : self->values[id].array;
  }
  if (sum->opcode == XG_OPCODE_DOT) {
    xg_dot_attributes numbers = *sum->attributes.dot;
    numbers.lhs_batch = moved_up(arena, numbers.lhs_batch);
    numbers.rhs_batch = moved_up(arena, numbers.rhs_batch);
    numbers.lhs_contracting = with_slices(arena, 0, moved_up(arena, numbers.lhs_contracting));
    numbers.rhs_contracting = with_slices(arena, 0, moved_up(arena, numbers.rhs_contracting));
    total = xg_build_dot(outer, xg_type_of(sum), factors[0], factors[1], numbers);
  } else {
    xg_type type = xg_type_of(sum), wide = xg_is_float(type) && type != XG_F64 ? XG_F32 : type;
    total = xg_build_sum(outer, xg_build_convert(outer, factors[0], wide),
                         with_slices(arena, 0, moved_up(arena, sum->dimensions)));
    total = xg_build_convert(outer, total, type);
  }
  return term == sum ? total : xg_build_transpose(outer, total, term->dimensions);
}

static xg_instruction *batch_products(xg_computation *outer, xg_instruction *loop, void *context) {
  batcher *self = context;
  if (loop->opcode != XG_OPCODE_WHILE || loop->attributes.number < LEAST_TRIPS) return NULL;
  xg_computation *body = loop->called[1];
  xg_arena *arena = xg_arena_of(outer);
  int count = body->instructions.count, elements = loop->shape->tuple_count;
  if (count > MAX_INSTRUCTIONS || !xg_contains(body, xg_is_dot)) return NULL;
  self->loop = (xg_loop){outer, loop->called[0], body, {0}};
  for (int i = 0; i < elements; i++)
    XG_PUSH(arena, &self->loop.initial, xg_build_get_tuple_element(outer, loop->operands[0], i));
  self->trips = loop->attributes.number;
  self->values = XG_NEW_ARRAY(arena, lifted, count);
  XG_EACH(instruction, body) {
    self->values[instruction->id] = lift(self, instruction);
  }
  xg_count_uses(body);
  sinking state = {find_trip_number(self, count), XG_NEW_ARRAY(arena, int, count), {0}};
  for (int i = 0; i < elements && state.trip_number; i++) sink_sum(self, &state, i, true);
  for (int i = 0; i < elements && state.sums.count > 0; i++) sink_sum(self, &state, i, false);
  xg_instruction **replacements = XG_NEW_ARRAY(arena, xg_instruction *, count);
  hoist_products(self, count, replacements);
  if (self->loop.initial.count == elements && state.sums.count == 0) return NULL;

  xg_instruction *initial =
      xg_build_tuple(outer, self->loop.initial.count, self->loop.initial.items);
  xg_instruction *batched = xg_build_while(outer, initial, loop->called[0], body, self->trips);
  xg_instruction **results = XG_NEW_ARRAY(arena, xg_instruction *, elements);
  for (int i = 0; i < elements; i++) results[i] = xg_build_get_tuple_element(outer, batched, i);
  for (int i = 0; i < state.sums.count; i++) {
    sunk_sum sum = state.sums.items[i];
    results[sum.element] =
        xg_build_binary(outer, XG_OPCODE_ADD, self->loop.initial.items[sum.element],
                        build_total(self, &state, batched, sum.term));
  }
  xg_apply_replacements(body, replacements, count);
  xg_sort_instructions(body);
  xg_remove_dead_instructions(body);
  return xg_build_tuple(outer, elements, results);
}

// Under a limit, what would be left even if every array were alive at once.
static int64_t room_for_arrays(const xg_target *target, xg_computation_vector computations) {
  double room = (double)target->memory_limit;
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (xg_is_array(instruction->shape)) room -= (double)xg_shape_bytes(instruction->shape);
    }
  }
  return !target->memory_limit || room > MOST_NEW_BYTES ? MOST_NEW_BYTES
         : room > 0                                     ? (int64_t)room
                                                        : 0;
}

// On several devices products stay in their loops. There they hide a trip's collectives, as in a
// ring, and a loop over microbatches is there to bound the memory that stacking would take.
xg_status xg_batch_loop_products(xg_module *module, void *target) {
  if (xg_count_devices(module) > 1) return XG_OK;
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  batcher self = {.target = target, .room = room_for_arrays(target, computations)};
  bool changed = false;
  for (int i = 0; i < computations.count; i++) {
    if (!xg_rewrite(computations.items[i], batch_products, &self)) continue;
    xg_rewrite(computations.items[i], xg_look_through_tuple, NULL);
    changed = true;
  }
  return changed ? xg_simplify_control_flow(module, NULL) : XG_OK;
}
