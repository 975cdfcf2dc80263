#include "gpu/passes/loops/loops.h"

xg_instruction *xg_look_through_tuple(xg_computation *computation, xg_instruction *element,
                                      void *unused) {
  (void)computation, (void)unused;
  if (element->opcode != XG_OPCODE_GET_TUPLE_ELEMENT ||
      element->operands[0]->opcode != XG_OPCODE_TUPLE)
    return NULL;
  return element->operands[0]->operands[element->attributes.number];
}

xg_instruction *xg_build_loop_hero(xg_computation *computation, const xg_instruction *loop,
                                   xg_instruction_vector operands,
                                   xg_fusion_attributes attributes) {
  xg_computation *wrapper = xg_computation_create(computation->module, attributes.family);
  for (int i = 0; i < operands.count; i++) xg_build_parameter(wrapper, operands.items[i]->shape);
  xg_instruction *state =
      xg_build_tuple(wrapper, loop->shape->tuple_count, wrapper->parameters.items);
  wrapper->root =
      xg_build_while(wrapper, state, loop->called[0], loop->called[1], loop->attributes.number);
  xg_instruction *hero = xg_build_fusion(computation, wrapper, operands.items, attributes);
  hero->name = loop->name;
  return hero;
}

// An integer as `first + step * trip`.
typedef struct {
  bool is_known;
  int64_t first, step;
} progression;

static progression progression_of(const xg_loop *loop, const xg_instruction *value, int depth) {
  enum { DEEPEST = 4, LARGEST = 1 << 20 };
  progression found = {0};
  int element = xg_element_read(value);
  if (element >= 0) {
    const xg_instruction *next = xg_output(loop->body, element);
    found.is_known = next->opcode == XG_OPCODE_ADD && next->operands[0] == value &&
                     xg_match_integer(next->operands[1], &found.step) &&
                     xg_match_integer(loop->initial.items[element], &found.first);
  } else if (depth < DEEPEST &&
             (value->opcode == XG_OPCODE_ADD || value->opcode == XG_OPCODE_SUBTRACT)) {
    progression left = progression_of(loop, value->operands[0], depth + 1);
    progression right = progression_of(loop, value->operands[1], depth + 1);
    int sign = value->opcode == XG_OPCODE_ADD ? 1 : -1;
    if (left.is_known && right.is_known)
      found = (progression){true, left.first + sign * right.first, left.step + sign * right.step};
  } else {
    found.is_known = xg_match_integer(value, &found.first);
  }
  found.is_known &= found.first > -LARGEST && found.first < LARGEST && found.step > -LARGEST &&
                    found.step < LARGEST;
  return found;
}

bool xg_numbers_the_trips(const xg_loop *loop, int64_t trips, const xg_instruction *position) {
  if (position->shape->rank > 0 || xg_type_bits(xg_type_of(position)) < 32 ||
      !xg_is_integer(xg_type_of(position)))
    return false;
  progression values = progression_of(loop, position, 0);
  return values.is_known && ((values.step == 1 && values.first == 0) ||
                             (values.step == -1 && values.first == trips - 1));
}
