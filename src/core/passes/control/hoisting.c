// Hoists loop-invariant work. A hoisted value must be stored and read on every trip, so only
// work that would not fuse away for free moves, and only if its result is no larger than what
// it reads: dequantized weights and broadcasts stay inside.
#include "core/passes/control/control.h"

typedef struct {
  xg_instruction *outside;  // The same value before the loop, if it is invariant.
  int64_t bytes_read;       // To compute it inside, from the state.
  bool is_costly;           // It or something that it is made from.
  int index;                // In the state if it is hoisted, or else zero.
} invariance;

static bool is_costly(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_CONVOLUTION:
    case XG_OPCODE_DOT:
    case XG_OPCODE_FFT:
    case XG_OPCODE_GATHER:
    case XG_OPCODE_RAGGED_DOT:
    case XG_OPCODE_REDUCE:
    case XG_OPCODE_REDUCE_WINDOW:
    case XG_OPCODE_SCATTER:
    case XG_OPCODE_SORT:
    case XG_OPCODE_TOPK:
    case XG_OPCODE_TRANSPOSE:
    case XG_OPCODE_TRIANGULAR_SOLVE: return true;
    default: return xg_has_trait(instruction->opcode, XG_EXPENSIVE) && instruction->shape->rank > 0;
  }
}

static invariance analyze(const xg_loop *loop, const xg_instruction *instruction,
                          const invariance *facts) {
  int element = xg_element_read(instruction);
  if (element >= 0 && xg_is_invariant_element(loop, element))
    return (invariance){loop->initial.items[element], xg_shape_bytes(instruction->shape), false, 0};
  xg_opcode opcode = instruction->opcode;
  if (opcode == XG_OPCODE_PARAMETER || opcode == XG_OPCODE_TUPLE || opcode == XG_OPCODE_CUSTOM_CALL)
    return (invariance){0};
  invariance fact = {.is_costly = is_costly(instruction)};
  for (int i = 0; i < instruction->operand_count; i++) {
    const invariance *operand = &facts[instruction->operands[i]->id];
    if (!operand->outside) return (invariance){0};
    fact.bytes_read = xg_max(fact.bytes_read, operand->bytes_read);
    fact.is_costly |= operand->is_costly;
  }
  // Halving what each trip reads is worth a buffer too.
  fact.is_costly |= opcode == XG_OPCODE_CONVERT && instruction->shape->rank > 0 &&
                    2 * xg_shape_bytes(instruction->operands[0]->shape) > fact.bytes_read &&
                    2 * xg_shape_bytes(instruction->shape) <= fact.bytes_read;
  fact.outside = xg_append_clone(loop->outer, instruction, instruction->operands);
  for (int i = 0; i < instruction->operand_count; i++)
    fact.outside->operands[i] = facts[instruction->operands[i]->id].outside;
  return fact;
}

// Every candidate joins the state. Pruning then drops those that only other candidates used.
static void choose(xg_loop *loop, const xg_instruction *instruction, invariance *fact) {
  int64_t bytes = xg_shape_bytes(instruction->shape);
  if (!fact->outside || !fact->is_costly || xg_is_tuple(instruction->shape)) return;
  if (bytes > fact->bytes_read || instruction->opcode == XG_OPCODE_BROADCAST) return;
  fact->index = loop->initial.count;
  fact->bytes_read = bytes;
  XG_PUSH(xg_arena_of(loop->outer), &loop->initial, fact->outside);
}

static xg_instruction *read_hoisted(xg_computation *body, xg_instruction *instruction,
                                    void *state) {
  int index = ((const invariance *)state)[instruction->id].index;
  return index > 0 ? xg_build_get_tuple_element(body, body->parameters.items[0], index) : NULL;
}

bool xg_hoist_invariants(xg_loop *loop) {
  xg_arena *arena = xg_arena_of(loop->outer);
  xg_computation *body = loop->body;
  int old_count = loop->initial.count;
  invariance *facts = XG_NEW_ARRAY(arena, invariance, body->instructions.count);
  XG_EACH(instruction, body) {
    facts[instruction->id] = analyze(loop, instruction, facts);
    choose(loop, instruction, &facts[instruction->id]);
  }
  int count = loop->initial.count;
  if (count == old_count) return false;
  xg_instruction *parameter = body->parameters.items[0];
  parameter->shape = xg_build_tuple(loop->outer, count, loop->initial.items)->shape;
  loop->condition->parameters.items[0]->shape = parameter->shape;
  xg_rewrite(body, read_hoisted, facts);
  xg_instruction **next = XG_NEW_ARRAY(arena, xg_instruction *, count);
  for (int i = 0; i < count; i++)
    next[i] =
        i < old_count ? body->root->operands[i] : xg_build_get_tuple_element(body, parameter, i);
  body->root = xg_build_tuple(body, count, next);
  return true;
}
