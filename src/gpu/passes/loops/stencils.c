// Makes a counted stencil loop one of fewer trips, each a hero that takes several steps.
#include "gpu/kernels/stencil/stencil.h"
#include "gpu/passes/loops/loops.h"
#include "gpu/passes/passes.h"

enum { MAX_INSTRUCTIONS = 400 };  // The hero holds a copy for each step.

static bool shifts_data(const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_SLICE || instruction->opcode == XG_OPCODE_PAD ||
         instruction->opcode == XG_OPCODE_REDUCE_WINDOW;
}

// Appends so many steps, and returns the state after them.
static xg_instruction *append_pass(xg_computation *computation, const xg_computation *body,
                                   const xg_stencil *stencil, int steps, xg_instruction *state) {
  xg_arena *arena = xg_arena_of(computation);
  int count = xg_output_count(body);
  xg_computation *wrapper = xg_computation_create(computation->module, XG_STENCIL_LOOP);
  xg_instruction **elements = XG_NEW_ARRAY(arena, xg_instruction *, count);
  for (int i = 0; i < count; i++) {
    elements[i] = xg_build_get_tuple_element(computation, state, i);
    xg_build_parameter(wrapper, elements[i]->shape);
  }
  wrapper->root = xg_build_tuple(wrapper, count, wrapper->parameters.items);
  for (int i = 0; i < steps; i++) wrapper->root = xg_append_body(wrapper, body, &wrapper->root);
  xg_rewrite(wrapper, xg_look_through_tuple, NULL);
  xg_fusion_attributes attributes = {.family = XG_STENCIL_LOOP,
                                     .config = xg_configure_stencil_pass(arena, stencil, steps)};
  xg_instruction *hero = xg_build_fusion(computation, wrapper, elements, attributes);
  for (int i = 0; i < count; i++)
    if (xg_element_read(xg_output(body, i)) != i)
      elements[i] = xg_build_get_tuple_element(computation, hero, i);
  return xg_build_tuple(computation, count, elements);
}

// The trips that are left over go first, so the loop's own condition still ends it.
static xg_instruction *tile_in_time(xg_computation *outer, xg_instruction *loop, void *target) {
  if (loop->opcode != XG_OPCODE_WHILE || loop->attributes.number < 2 ||
      loop->called[1]->instructions.count > MAX_INSTRUCTIONS ||
      !xg_contains(loop->called[1], shifts_data))
    return NULL;
  xg_instruction_vector operands = {0};
  const xg_computation *body = xg_prepare_loop(target, outer, loop, &operands);
  int64_t trips = loop->attributes.number;
  const xg_stencil *stencil = body ? xg_find_stencil(target, body, trips) : NULL;
  if (!stencil) return NULL;
  int steps = xg_steps_per_pass(stencil);
  xg_instruction *state = xg_build_tuple(outer, operands.count, operands.items);
  if (trips % steps > 0) state = append_pass(outer, body, stencil, (int)(trips % steps), state);
  if (trips / steps == 1) {
    state = append_pass(outer, body, stencil, steps, state);
  } else {
    xg_computation *passes = xg_computation_create(outer->module, body->name);
    passes->root =
        append_pass(passes, body, stencil, steps, xg_build_parameter(passes, state->shape));
    loop->called[0]->parameters.items[0]->shape = state->shape;
    state = xg_build_while(outer, state, loop->called[0], passes, trips / steps);
  }
  for (int i = 0; i < loop->shape->tuple_count; i++)
    operands.items[i] = xg_build_get_tuple_element(outer, state, i);
  return xg_build_tuple(outer, loop->shape->tuple_count, operands.items);
}

xg_status xg_tile_stencil_loops(xg_module *module, void *target) {
  if (xg_rewrite_control_computations(module, tile_in_time, target))
    xg_rewrite_control_computations(module, xg_look_through_tuple, NULL);
  return XG_OK;
}
