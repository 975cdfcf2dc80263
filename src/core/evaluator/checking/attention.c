// Both are FlashAttention's, and so every GPU's. Here, weights are whatever is made of an
// exponential, element by element.
//
//  - Weights enter a dot in 16 bits if its result is rounded to them anyway.
//  - The gradient's sum over the keys, of weights * (dy . v), comes from the rounded forward result
//    as dy . (weights . v). It then shares no rounding with the dy . v that it is subtracted from.
//    So the sum gets its own copy of that dot, with a rounded v.
#include "core/evaluator/checking/attention.h"

#include "core/passes/toolkit.h"

typedef struct {
  bool is_weight;
  xg_type half;         // The 16-bit type that its values come from, or else XG_PRED.
  int path;             // The operand that leads to a dot which it only scales or moves,
  xg_instruction *dot;  // and that dot, or NULL.
} facts;

typedef struct {
  xg_arena *arena;
  xg_map facts, roundings;  // Both by an instruction's address.
} survey;

static facts facts_of(const survey *self, const xg_instruction *instruction) {
  const facts *known = xg_map_find(&self->facts, (const void *)&instruction, sizeof(void *));
  return known ? *known : (facts){0};
}

static void record(survey *self, xg_map *map, const xg_instruction *key, const void *value,
                   size_t size) {
  *xg_map_slot(self->arena, map, (const void *)&key, sizeof(void *)) =
      xg_arena_copy(self->arena, value, size);
}

static bool only_moves(xg_opcode opcode) {
  return opcode == XG_OPCODE_TRANSPOSE || opcode == XG_OPCODE_RESHAPE ||
         opcode == XG_OPCODE_BITCAST || opcode == XG_OPCODE_COPY || opcode == XG_OPCODE_CONVERT;
}

static bool is_linear_in(xg_opcode opcode, int operand) {
  return only_moves(opcode) || opcode == XG_OPCODE_MULTIPLY || opcode == XG_OPCODE_NEGATE ||
         (opcode == XG_OPCODE_DIVIDE && operand == 0) ||
         (opcode == XG_OPCODE_SELECT && operand > 0);
}

static facts derive_facts(const survey *self, xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  facts own = {.is_weight = opcode == XG_OPCODE_EXPONENTIAL || opcode == XG_OPCODE_EXP2,
               .dot = opcode == XG_OPCODE_DOT ? instruction : NULL};
  for (int i = 0; i < instruction->operand_count; i++) {
    facts operand = facts_of(self, instruction->operands[i]);
    if (only_moves(opcode) || xg_has_trait(opcode, XG_ELEMENTWISE))
      own.is_weight |= operand.is_weight;
    if (only_moves(opcode) || opcode == XG_OPCODE_BROADCAST) own.half = operand.half;
    if (!operand.dot || !is_linear_in(opcode, i)) continue;
    own.dot = operand.dot;
    own.path = i;
  }
  if (xg_is_half(xg_type_of(instruction))) own.half = xg_type_of(instruction);
  return own;
}

static void round_weights(survey *self, const xg_instruction *dot, xg_type type) {
  if (dot->attributes.dot->precision != XG_PRECISION_DEFAULT) return;
  for (int i = 0; i < 2; i++)
    if (facts_of(self, dot->operands[i]).is_weight && xg_type_of(dot->operands[i]) == XG_F32)
      record(self, &self->roundings, dot, &(xg_hidden_rounding){i, type},
             sizeof(xg_hidden_rounding));
}

// Appends a copy of the instructions from the dot to `last`.
static xg_instruction *copy_path(survey *self, xg_computation *computation, xg_instruction *last,
                                 xg_hidden_rounding rounding) {
  xg_instruction_vector path = {0};
  for (; last->opcode != XG_OPCODE_DOT; last = last->operands[facts_of(self, last).path])
    XG_PUSH(self->arena, &path, last);
  xg_instruction *copy = xg_append_clone(computation, last, last->operands);
  record(self, &self->roundings, copy, &rounding, sizeof rounding);
  while (path.count) {
    const xg_instruction *original = path.items[--path.count];
    xg_instruction *next = xg_append_clone(computation, original, original->operands);
    next->operands[facts_of(self, original).path] = copy;
    copy = next;
  }
  return copy;
}

static xg_instruction *separate_sum(survey *self, xg_computation *computation,
                                    const xg_instruction *sum) {
  facts terms = facts_of(self, sum->operands[0]);
  if (!terms.is_weight || !terms.dot) return NULL;
  xg_type type = facts_of(self, terms.dot->operands[1]).half;
  if (!xg_is_half(type)) return NULL;
  xg_instruction *operands[] = {
      copy_path(self, computation, sum->operands[0], (xg_hidden_rounding){1, type}),
      sum->operands[1]};
  return xg_append_clone(computation, sum, operands);
}

static xg_instruction *visit(xg_computation *computation, xg_instruction *instruction,
                             void *state) {
  survey *self = state;
  if (instruction->opcode == XG_OPCODE_REDUCE &&
      xg_combiner_opcode(instruction->called[0]) == XG_OPCODE_ADD)
    return separate_sum(self, computation, instruction);
  facts own = derive_facts(self, instruction);
  record(self, &self->facts, instruction, &own, sizeof own);
  if (own.dot && xg_is_half(xg_type_of(instruction))) round_weights(self, own.dot, own.half);
  return NULL;
}

xg_map xg_expose_attention_roundings(xg_module *module) {
  survey self = {.arena = module->arena};
  xg_rewrite_control_computations(module, visit, &self);
  return self.roundings;
}
