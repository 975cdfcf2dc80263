// Demands flow backwards, from the operations that make them to the arguments, through whatever
// moves values or changes them little. This is a heuristic: any arguments are valid unless the
// module promises something of indices, and such a promise is followed as far as it can be.
#include "core/evaluator/checking/demands.h"

#include "core/evaluator/slots.h"
#include "core/evaluator/view.h"

// A callee is searched once for each call, so calls that fan out need a bound.
enum { INSTRUCTION_BUDGET = 1 << 20 };

typedef struct {
  xg_arena *arena;
  int64_t budget;
} search;

// The demands on one instruction's flattened operands and results.
typedef struct {
  const xg_instruction *instruction;
  xg_demand *operands;
  const xg_demand *results;
  int operand_count;
} flow;

static void search_computation(search *state, const xg_computation *computation,
                               const xg_demand *results, xg_demand *arguments);

static int64_t fewest_choices(const xg_demand *demand) {
  int64_t fewest = INT64_MAX;
  for (int i = 0; i < demand->choices.count; i++) fewest = xg_min(fewest, demand->choices.items[i]);
  return fewest;
}

static void strengthen(xg_demand *held, xg_demand other) {
  if (held->kind != XG_DEMAND_INDICES || other.kind != XG_DEMAND_INDICES) {
    if (other.kind > held->kind) *held = other;
    return;
  }
  bool sorted = held->sorted || other.sorted;
  if (other.unique != held->unique ? other.unique : fewest_choices(&other) < fewest_choices(held))
    *held = other;
  held->sorted = sorted;
}

static xg_demand index_below(xg_arena *arena, int64_t choices, int64_t step) {
  return (xg_demand){.kind = XG_DEMAND_INDICES,
                     .choices = xg_list_copy(arena, XG_LIST(choices)),
                     .steps = xg_list_copy(arena, XG_LIST(step)),
                     .component_stride = 1,
                     .groups = 1};
}

// What is left of a demand once it is unknown where each element goes.
static xg_demand blur(xg_arena *arena, xg_demand demand) {
  if (demand.kind != XG_DEMAND_INDICES) return demand;
  int64_t step = 1;
  for (int i = 0; i < demand.steps.count; i++) step = xg_max(step, demand.steps.items[i]);
  xg_demand blurred = index_below(arena, fewest_choices(&demand), step);
  blurred.unique = demand.unique;
  blurred.sorted = demand.sorted;
  return blurred;
}

static int64_t window_extent(xg_arena *arena, const xg_instruction *instruction, int64_t axis) {
  const xg_indexed_attributes *indexed = instruction->attributes.indexed;
  if (instruction->opcode == XG_OPCODE_GATHER) return indexed->slice_sizes.items[axis];
  xg_list dropped =
      xg_list_concatenate(arena, indexed->collapsed_dimensions, indexed->operand_batching);
  int position =
      xg_list_find(xg_list_complement(arena, dropped, instruction->operands[0]->shape->rank), axis);
  const xg_shape *updates = instruction->operands[instruction->operand_count - 1]->shape;
  return position < 0 ? 1 : updates->dimensions[indexed->window_dimensions.items[position]];
}

// Unique windows must not overlap either, so they start at multiples of their extent.
static xg_demand index_vectors(xg_arena *arena, const xg_instruction *instruction,
                               const xg_literal *indices) {
  const xg_indexed_attributes *indexed = instruction->attributes.indexed;
  int count = indexed->index_map.count;
  if (count == 0) return (xg_demand){0};
  int64_t choices[XG_MAX_RANK], steps[XG_MAX_RANK], groups = 1;
  for (int i = 0; i < count; i++) {
    int64_t axis = indexed->index_map.items[i], extent = window_extent(arena, instruction, axis);
    steps[i] = indexed->unique_indices ? xg_max(extent, 1) : 1;
    choices[i] = (instruction->operands[0]->shape->dimensions[axis] - extent) / steps[i] + 1;
  }
  for (int i = 0; xg_list_contains(indexed->indices_batching, i); i++)
    groups *= indices->shape->dimensions[i];
  return (xg_demand){
      .kind = XG_DEMAND_INDICES,
      .choices = xg_list_copy(arena, (xg_list){count, choices}),
      .steps = xg_list_copy(arena, (xg_list){count, steps}),
      .component_stride =
          count > 1 ? xg_view_of(indices).strides[indexed->index_vector_dimension] : 1,
      .unique = indexed->unique_indices,
      .sorted = indexed->indices_are_sorted,
      .groups = indexed->indices_are_sorted ? 1 : groups};
}

static void demand_starts(xg_arena *arena, const flow *at, int first, const xg_shape *window) {
  const xg_shape *shape = at->instruction->operands[0]->shape;
  for (int i = 0; i < shape->rank; i++)
    strengthen(&at->operands[xg_min(first + i, at->operand_count - 1)],
               index_below(arena, shape->dimensions[i] - window->dimensions[i] + 1, 1));
}

static xg_demand weights_of(const xg_instruction *product) {
  const xg_shape *right = product->operands[1]->shape;
  int64_t terms = 1;
  if (product->opcode == XG_OPCODE_DOT) {
    xg_list contracting = product->attributes.dot->rhs_contracting;
    for (int i = 0; i < contracting.count; i++) terms *= right->dimensions[contracting.items[i]];
  } else {
    int64_t features = right->dimensions[product->attributes.convolution->kernel_output_feature];
    terms = xg_element_count(right) / xg_max(features, 1);
  }
  return (xg_demand){.kind = XG_DEMAND_WEIGHTS, .terms = terms};
}

static void make_demands(xg_arena *arena, const flow *at) {
  const xg_instruction *instruction = at->instruction;
  int middle = instruction->operand_count / 2;
  switch (instruction->opcode) {
    case XG_OPCODE_GATHER:
    case XG_OPCODE_SCATTER:
      at->operands[middle] = index_vectors(
          arena, instruction, &(xg_literal){.shape = instruction->operands[middle]->shape});
      break;
    case XG_OPCODE_DYNAMIC_SLICE: demand_starts(arena, at, 1, instruction->shape); break;
    case XG_OPCODE_DYNAMIC_UPDATE_SLICE:
      demand_starts(arena, at, 2, instruction->operands[1]->shape);
      break;
    case XG_OPCODE_CONDITIONAL:
      at->operands[0] = index_below(arena, instruction->called_count, 1);
      break;
    case XG_OPCODE_DOT:
    case XG_OPCODE_CONVOLUTION: at->operands[1] = weights_of(instruction); break;
    case XG_OPCODE_ACOSH:
    case XG_OPCODE_LOG:
    case XG_OPCODE_LOG2:
    case XG_OPCODE_LOG_PLUS_ONE:
    case XG_OPCODE_SQRT:
    case XG_OPCODE_RSQRT:
    case XG_OPCODE_POWER: at->operands[0].kind = XG_DEMAND_POSITIVE; break;
    case XG_OPCODE_DIVIDE: at->operands[1].kind = XG_DEMAND_POSITIVE; break;
    case XG_OPCODE_BATCH_NORM_GRAD: at->operands[3].kind = XG_DEMAND_POSITIVE; break;
    case XG_OPCODE_BATCH_NORM_INFERENCE: at->operands[4].kind = XG_DEMAND_POSITIVE; break;
    case XG_OPCODE_CHOLESKY:
    case XG_OPCODE_TRIANGULAR_SOLVE: at->operands[0].kind = XG_DEMAND_DOMINANT_DIAGONAL; break;
    case XG_OPCODE_SORT:
    case XG_OPCODE_TOPK:
    case XG_OPCODE_XOR:
    case XG_OPCODE_POPCNT:
    case XG_OPCODE_MULHI:
    case XG_OPCODE_BITCAST_CONVERT:
      for (int i = 0; i < at->operand_count; i++) at->operands[i].kind = XG_DEMAND_KEYS;
      break;
    default: break;
  }
}

static void pass_to(xg_arena *arena, const flow *at, int first, int end, bool keeps_order) {
  for (int i = first; i < end; i++) {
    bool is_exact = keeps_order && xg_element_count(at->instruction->operands[i]->shape) ==
                                       xg_element_count(at->instruction->shape);
    strengthen(&at->operands[i], is_exact ? *at->results : blur(arena, *at->results));
  }
}

static void pass_demands(xg_arena *arena, const flow *at) {
  const xg_instruction *instruction = at->instruction;
  if (!xg_is_array(instruction->shape)) return;
  bool is_positive = at->results->kind == XG_DEMAND_POSITIVE;
  switch (instruction->opcode) {
    case XG_OPCODE_BITCAST:
      pass_to(
          arena, at, 0, 1,
          !instruction->shape->minor_to_major && !instruction->operands[0]->shape->minor_to_major);
      break;
    case XG_OPCODE_RESHAPE:
    case XG_OPCODE_COPY:
    case XG_OPCODE_CONVERT:
    case XG_OPCODE_BROADCAST: pass_to(arena, at, 0, 1, true); break;
    case XG_OPCODE_SELECT: pass_to(arena, at, 1, 3, true); break;
    case XG_OPCODE_CLAMP: pass_to(arena, at, 1, 2, true); break;
    case XG_OPCODE_TRANSPOSE:
    case XG_OPCODE_SLICE:
    case XG_OPCODE_DYNAMIC_SLICE:
    case XG_OPCODE_GATHER:
    case XG_OPCODE_PAD:
    case XG_OPCODE_REVERSE: pass_to(arena, at, 0, 1, false); break;
    case XG_OPCODE_CONCATENATE: pass_to(arena, at, 0, at->operand_count, false); break;
    case XG_OPCODE_ADD:
    case XG_OPCODE_MINIMUM:
    case XG_OPCODE_MAXIMUM:
      if (at->results->kind != XG_DEMAND_WEIGHTS) pass_to(arena, at, 0, 2, true);
      break;
    case XG_OPCODE_REDUCE:
      if (is_positive) pass_to(arena, at, 0, 2, false);
      break;
    case XG_OPCODE_MULTIPLY:
    case XG_OPCODE_DIVIDE:
      if (is_positive && instruction->operands[0] != instruction->operands[1])
        pass_to(arena, at, 0, 2, true);
      break;
    default: break;
  }
}

static void search_callees(search *state, const flow *at) {
  const xg_instruction *instruction = at->instruction;
  xg_opcode opcode = instruction->opcode;
  if (opcode == XG_OPCODE_CALL || opcode == XG_OPCODE_FUSION || opcode == XG_OPCODE_WHILE)
    search_computation(state, instruction->called[instruction->called_count - 1], at->results,
                       at->operands);
  if (opcode != XG_OPCODE_CONDITIONAL) return;
  for (int i = 0, first = 0; i < instruction->called_count; i++) {
    first += xg_count_arrays(instruction->operands[i]->shape);
    search_computation(state, instruction->called[i], at->results, at->operands + first);
  }
}

static void strengthen_slots(xg_demand *held, xg_int_vector slots, const xg_demand *demands) {
  for (int i = 0; i < slots.count; i++) strengthen(&held[slots.items[i]], demands[i]);
}

static void search_instruction(search *state, const xg_slot_table *table, xg_demand *held,
                               const xg_instruction *instruction) {
  xg_int_vector inputs = table->inputs[instruction->id], outputs = table->outputs[instruction->id];
  xg_arena scratch = {0};
  flow at = {instruction, XG_NEW_ARRAY(&scratch, xg_demand, inputs.count),
             outputs.count ? &held[outputs.items[0]] : NULL, inputs.count};
  make_demands(state->arena, &at);
  pass_demands(state->arena, &at);
  search_callees(state, &at);
  strengthen_slots(held, inputs, at.operands);
  xg_arena_release(&scratch);
}

// `results` may be NULL.
static void search_computation(search *state, const xg_computation *computation,
                               const xg_demand *results, xg_demand *arguments) {
  if (state->budget < 0) return;
  state->budget -= computation->instructions.count;
  xg_arena scratch = {0};
  xg_slot_table table = xg_number_slots(&scratch, computation);
  xg_demand *held = XG_NEW_ARRAY(&scratch, xg_demand, table.shapes.count);
  if (results) strengthen_slots(held, table.outputs[computation->root->id], results);
  for (int id = computation->instructions.count - 1; id >= 0; id--) {
    const xg_instruction *instruction = computation->instructions.items[id];
    if (!xg_only_names_slots(instruction)) search_instruction(state, &table, held, instruction);
  }
  for (int i = 0; i < table.arguments.count; i++)
    strengthen(&arguments[i], held[table.arguments.items[i]]);
  xg_arena_release(&scratch);
}

const xg_demand *xg_find_demands(xg_arena *arena, const xg_computation *computation) {
  int count = 0;
  for (int i = 0; i < computation->parameters.count; i++)
    count += xg_count_arrays(computation->parameters.items[i]->shape);
  xg_demand *demands = XG_NEW_ARRAY(arena, xg_demand, count);
  search_computation(&(search){arena, INSTRUCTION_BUDGET}, computation, NULL, demands);
  return demands;
}
