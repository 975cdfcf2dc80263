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
