// Recognizes loops whose finished elements stay as they are while the others go on.
#include <string.h>

#include "core/passes/control/control.h"
#include "core/passes/toolkit.h"
#include "gpu/indexing/index.h"
#include "gpu/passes/loops/axes.h"

typedef struct {
  const xg_instruction *predicate;     // In the condition.
  const xg_instruction **equivalents;  // By id in the condition: an equal value in the body.
} matcher;

static bool have_equal_keys(const xg_instruction *left, const xg_instruction *right) {
  xg_text first = {0}, second = {0};
  xg_append_instruction_key(&first, left);
  xg_append_instruction_key(&second, right);
  bool equal = first.length == second.length && memcmp(first.data, second.data, first.length) == 0;
  xg_text_release(&first);
  xg_text_release(&second);
  return equal;
}

// Recurses as deep as the condition, which the caller's limit on instructions bounds.
static bool is_same_value(matcher *self, const xg_instruction *in_condition,
                          const xg_instruction *in_body) {
  if (self->equivalents[in_condition->id] == in_body) return true;
  if (in_condition->operand_count != in_body->operand_count ||
      !have_equal_keys(in_condition, in_body))
    return false;
  for (int i = 0; i < in_body->operand_count; i++)
    if (!is_same_value(self, in_condition->operands[i], in_body->operands[i])) return false;
  self->equivalents[in_condition->id] = in_body;
  return true;
}

static const xg_instruction *behind_views(const xg_instruction *value) {
  while (xg_is_view(value)) value = value->operands[0];
  return value;
}

// Whether a next state is the old one wherever the predicate is false.
static bool is_frozen(matcher *self, const xg_instruction *next, int index) {
  for (; next->opcode == XG_OPCODE_SELECT && xg_element_read(next->operands[2]) == index;
       next = next->operands[1])
    if (is_same_value(self, self->predicate, behind_views(next->operands[0]))) return true;
  return xg_element_read(next) == index;
}

bool xg_freezes_finished_elements(xg_arena *arena, const xg_instruction *loop) {
  const xg_computation *condition = loop->called[0];
  const xg_instruction *any = condition->root;
  if (any->opcode != XG_OPCODE_REDUCE || xg_combiner_opcode(any->called[0]) != XG_OPCODE_OR ||
      !xg_is_splat_of(any->operands[1], 0))
    return false;
  matcher self = {any->operands[0],
                  XG_NEW_ARRAY(arena, const xg_instruction *, condition->instructions.count)};
  for (int i = 0; i < loop->shape->tuple_count; i++)
    if (!is_frozen(&self, xg_output(loop->called[1], i), i)) return false;
  return true;
}
