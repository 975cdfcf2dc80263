#include "gpu/passes/loops/loops.h"
#include "gpu/passes/passes.h"

enum { MAX_CONDITION = 200 };  // It is copied twice.

static bool gains_from_rotation(const xg_instruction *loop) {
  const xg_computation *condition = loop->called[0];
  if (loop->attributes.number >= 0 || condition->root->opcode == XG_OPCODE_GET_TUPLE_ELEMENT)
    return false;
  XG_EACH(instruction, condition) {
    xg_opcode opcode = instruction->opcode;
    if (opcode == XG_OPCODE_WHILE || opcode == XG_OPCODE_CONDITIONAL ||
        opcode == XG_OPCODE_CUSTOM_CALL)
      return false;
  }
  return condition->instructions.count <= MAX_CONDITION;
}

// The first `count` elements of a tuple, and then one more if it is given.
static xg_instruction *retuple(xg_computation *computation, xg_instruction *tuple, int count,
                               xg_instruction *last) {
  xg_instruction **elements = XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, count + 1);
  for (int i = 0; i < count; i++) elements[i] = xg_build_get_tuple_element(computation, tuple, i);
  elements[count] = last;
  return xg_build_tuple(computation, count + (last != NULL), elements);
}

static xg_instruction *with_verdict(xg_computation *computation, const xg_computation *condition,
                                    xg_instruction *state) {
  return retuple(computation, state, state->shape->tuple_count,
                 xg_append_body(computation, condition, &state));
}

static xg_instruction *rotate(xg_computation *computation, xg_instruction *loop, void *unused) {
  (void)unused;
  if (loop->opcode != XG_OPCODE_WHILE || !gains_from_rotation(loop)) return NULL;
  const xg_computation *condition = loop->called[0], *body = loop->called[1];
  int count = loop->shape->tuple_count;
  xg_instruction *initial = with_verdict(computation, condition, loop->operands[0]);

  xg_computation *new_body = xg_computation_create(computation->module, body->name);
  xg_instruction *state =
      retuple(new_body, xg_build_parameter(new_body, initial->shape), count, NULL);
  new_body->root = with_verdict(new_body, condition, xg_append_body(new_body, body, &state));
  xg_computation *new_condition = xg_computation_create(computation->module, condition->name);
  new_condition->root = xg_build_get_tuple_element(
      new_condition, xg_build_parameter(new_condition, initial->shape), count);
  return retuple(computation, xg_build_while(computation, initial, new_condition, new_body, -1),
                 count, NULL);
}

xg_status xg_rotate_loops(xg_module *module, void *target) {
  (void)target;
  if (xg_rewrite_control_computations(module, rotate, NULL))
    xg_rewrite_control_computations(module, xg_look_through_tuple, NULL);
  return XG_OK;
}
