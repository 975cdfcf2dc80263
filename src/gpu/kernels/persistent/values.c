// Which values of a loop's body are stored. The others are computed inside whatever reads them.
#include <math.h>

#include "core/passes/control/control.h"
#include "gpu/cost/operations.h"
#include "gpu/kernels/persistent/schedule.h"

// All are judgements.
enum {
  SERIAL_FOLD = 8,  // One thread folds so many elements in the time of a shuffle or two.
  CHEAP = 4,        // Operations. Storing a value and loading it again takes about as many.
  // For a value with one element for each long row, which a phase of its own would delay more.
  CHEAP_STATISTIC = 16,
  SMALL_ARRAY = 8,  // A random key, or a few statistics.
  MOST_GATES = 8,  // A slice that is so many times the state is an input, and no matrix of weights.
};

bool xg_is_stacked(const xg_instruction *next, int element) {
  if (next->opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE || next->use_count != 1) return false;
  const xg_instruction *stack = next->operands[0];
  if (xg_element_read(stack) != element || stack->use_count != 1) return false;
  // Then an element of the stack is always written by the same thread.
  const xg_shape *slice = next->operands[1]->shape;
  for (int i = 0; i < slice->rank; i++)
    if (slice->dimensions[i] != 1 && slice->dimensions[i] != stack->shape->dimensions[i])
      return false;
  return xg_element_count(stack->shape) > xg_element_count(slice);
}

bool xg_is_long_reduce(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_REDUCE && xg_fold_length(instruction) > SERIAL_FOLD;
}

static bool is_hero(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_DOT || xg_is_long_reduce(instruction);
}

static int64_t count_of(const xg_instruction *instruction) {
  return xg_list_product(xg_index_space(instruction));
}

static void find_lead(xg_loop_body *body) {
  const xg_computation *computation = body->loop.body;
  for (int i = 0; i < xg_output_count(computation); i++) {
    const xg_instruction *next = xg_output(computation, i);
    if (xg_element_read(next) == i) continue;
    body->is_stored[next->id] = true;
    const xg_shape *shape = next->opcode == XG_OPCODE_COPY ? next->shape : next->operands[1]->shape;
    bool is_state = next->opcode == XG_OPCODE_COPY || !body->lead ||
                    xg_element_count(body->lead) <= SMALL_ARRAY;
    if (is_state && (!body->lead || xg_element_count(shape) > xg_element_count(body->lead)))
      body->lead = shape;
  }
}

static void trace_origins(xg_loop_body *body, const xg_instruction *instruction) {
  int id = instruction->id, element = xg_element_read(instruction);
  bool is_invariant = true, is_uniform = true;
  if (element >= 0) {
    is_invariant = xg_output(body->loop.body, element) == instruction;
    is_uniform = is_invariant;
  }
  for (int i = 0; i < instruction->operand_count && element < 0; i++) {
    is_invariant &= body->is_invariant[instruction->operands[i]->id];
    is_uniform &= body->is_uniform[instruction->operands[i]->id];
  }
  body->is_invariant[id] = is_invariant && !is_hero(instruction);
  body->is_uniform[id] = is_uniform || count_of(instruction) <= SMALL_ARRAY;
}

// A trip's input comes from memory, which takes long. Stored, it is asked for as the trip starts.
static bool is_worth_fetching_early(const xg_loop_body *body, const xg_instruction *slice) {
  return slice->opcode == XG_OPCODE_DYNAMIC_SLICE && body->is_invariant[slice->operands[0]->id] &&
         !body->is_invariant[slice->id] &&
         count_of(slice) <= MOST_GATES * xg_element_count(body->lead);
}

// Stores what must be stored. Returns, by id, the operations that each instruction takes from that.
static const double *store_heroes(xg_arena *arena, xg_loop_body *body) {
  const xg_computation *computation = body->loop.body;
  double *work = XG_NEW_ARRAY(arena, double, computation->instructions.count);
  bool has_heroes = xg_contains(computation, is_hero);
  XG_EACH(instruction, computation) {
    if (instruction->opcode == XG_OPCODE_PARAMETER || instruction == computation->root) continue;
    int id = instruction->id;
    trace_origins(body, instruction);
    body->has_products |= instruction->opcode == XG_OPCODE_DOT;
    bool is_result =
        instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT && is_hero(instruction->operands[0]);
    body->is_stored[id] |= is_hero(instruction) || is_result ||
                           (has_heroes && is_worth_fetching_early(body, instruction));
    if (body->is_stored[id]) continue;
    work[id] = xg_operation_weight(instruction);
    for (int i = 0; i < instruction->operand_count; i++)
      work[id] = fmin(work[id] + work[instruction->operands[i]->id], 2 * CHEAP_STATISTIC);
  }
  return work;
}

static bool only_moves_data(const xg_instruction *instruction) {
  return xg_is_view(instruction) || instruction->opcode == XG_OPCODE_PAD ||
         instruction->opcode == XG_OPCODE_DYNAMIC_SLICE || xg_is_tuple(instruction->shape);
}

static bool repeats_operand(const xg_instruction *user, const xg_instruction *operand) {
  xg_opcode opcode = user->opcode;
  return opcode == XG_OPCODE_DOT || opcode == XG_OPCODE_CONVOLUTION ||
         opcode == XG_OPCODE_REDUCE_WINDOW ||
         (count_of(user) > count_of(operand) &&
          (operand->shape->rank == 0 || opcode == XG_OPCODE_BROADCAST ||
           opcode == XG_OPCODE_GATHER));
}

// `ways` says, by id, through which instruction each value is read. One that is read in a single
// way, and not repeated, is computed once for each of its elements.
enum { UNREAD = 0, MANY_WAYS = -1 };

static void pass_on_way(int *ways, const xg_instruction *user, bool is_stored) {
  int own = is_stored ? user->id + 1 : ways[user->id];
  bool keeps_offset = xg_has_trait(user->opcode, XG_ELEMENTWISE) ||
                      user->opcode == XG_OPCODE_RESHAPE ||
                      user->opcode == XG_OPCODE_GET_TUPLE_ELEMENT;
  for (int i = 0; i < user->operand_count; i++) {
    const xg_instruction *operand = user->operands[i];
    int way = own == MANY_WAYS || keeps_offset ? own : user->id + 1, *known = &ways[operand->id];
    bool is_repeated = repeats_operand(user, operand) ||
                       (*known != UNREAD && user->opcode == XG_OPCODE_CONCATENATE);
    *known = is_repeated || (*known != UNREAD && *known != way) ? MANY_WAYS : way;
  }
}

static void store_repeated_work(xg_arena *arena, xg_loop_body *body, const double *work) {
  xg_instruction_vector all = body->loop.body->instructions;
  int *ways = XG_NEW_ARRAY(arena, int, all.count);
  for (int id = all.count - 1; id >= 0; id--) {
    const xg_instruction *instruction = all.items[id];
    if (instruction->opcode == XG_OPCODE_PARAMETER || instruction->opcode == XG_OPCODE_TUPLE ||
        xg_element_read(instruction) >= 0)
      continue;
    bool is_statistic = count_of(instruction) > SMALL_ARRAY &&
                        count_of(instruction) * SERIAL_FOLD < xg_element_count(body->lead);
    body->is_stored[id] |= ways[id] == MANY_WAYS &&
                           work[id] > (is_statistic ? CHEAP_STATISTIC : CHEAP) &&
                           !body->is_invariant[id] && !only_moves_data(instruction);
    pass_on_way(ways, instruction, body->is_stored[id]);
    if (body->is_stored[id] && instruction->opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE)
      body->largest_count = xg_max(body->largest_count, count_of(instruction));
  }
}

const xg_loop_body *xg_choose_stored_values(xg_arena *arena, xg_persistent_loop loop) {
  int count = loop.body->instructions.count;
  xg_loop_body *body = XG_NEW(arena, xg_loop_body);
  *body = (xg_loop_body){.loop = loop,
                         .is_stored = XG_NEW_ARRAY(arena, bool, count),
                         .is_invariant = XG_NEW_ARRAY(arena, bool, count),
                         .is_uniform = XG_NEW_ARRAY(arena, bool, count)};
  find_lead(body);
  if (!body->lead) return NULL;
  body->largest_count = xg_element_count(body->lead);
  store_repeated_work(arena, body, store_heroes(arena, body));
  xg_contract_products(loop.body, body->is_stored);
  return body;
}
