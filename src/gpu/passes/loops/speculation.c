// Makes several iterations of a short loop in each trip of its WHILE node, which costs the device
// more than they do:
//
//   while (goes_on) repeat n times: state = goes_on ? body(state) : state
//
// An iteration past the end does its work in vain, which HLO's operations survive on any values.
// The loop must have been rotated, so that its verdict is part of its state.
#include <math.h>

#include "gpu/kernels/analysis/section.h"
#include "gpu/passes/loops/loops.h"
#include "gpu/passes/passes.h"

enum {
  MOST_ITERATIONS = 4,
  ASSUMED_TRIPS = 16,  // A judgement, since the data decides: solvers take tens, and searches ten.
};

// An inner loop might never end on a finished state.
static bool must_not_run_in_vain(const xg_instruction *instruction) {
  if (xg_is_control_flow(instruction) || instruction->opcode == XG_OPCODE_CUSTOM_CALL ||
      xg_has_side_effect(instruction) || xg_has_trait(instruction->opcode, XG_COLLECTIVE) ||
      instruction->shape->type == XG_TOKEN)
    return true;
  return instruction->opcode == XG_OPCODE_FUSION &&
         xg_contains(instruction->called[0], must_not_run_in_vain);
}

// Roughly, before fusion: a kernel for all that is not elemental, which moves its arrays.
static double iteration_seconds(const xg_target *target, const xg_computation *body) {
  double seconds = xg_streaming_seconds(target, 0);
  XG_EACH(instruction, body) {
    if (instruction->opcode == XG_OPCODE_PARAMETER || instruction->opcode == XG_OPCODE_TUPLE)
      continue;
    if (instruction->opcode == XG_OPCODE_GET_TUPLE_ELEMENT)
      seconds += 2 * (double)xg_shape_bytes(instruction->shape) / xg_memory_rate(target->costs);
    else if (instruction->called_count > 0 ||
             (instruction->operand_count > 0 && !xg_is_fusible(instruction)))
      seconds +=
          target->costs->small_kernel_seconds +
          (double)xg_shape_bytes(instruction->operands[0]->shape) / xg_memory_rate(target->costs);
  }
  return seconds;
}

// A select reads the old state again, and may keep an update from being in place.
static int choose_iterations(const xg_target *target, const xg_computation *body) {
  double selecting = 0, iteration = iteration_seconds(target, body), best = INFINITY;
  for (int i = 0; i < xg_output_count(body); i++)
    if (xg_element_read(xg_output(body, i)) != i)
      selecting +=
          3 * (double)xg_shape_bytes(xg_output(body, i)->shape) / xg_memory_rate(target->costs);
  int chosen = 1;
  for (int count = 1; count <= MOST_ITERATIONS; count *= 2) {
    double iterations = ASSUMED_TRIPS + (count - 1) / 2.0;
    double each = iteration + (count > 1) * (selecting + target->costs->launch_seconds) +
                  target->costs->while_trip_seconds / count;
    if (iterations * each < best) chosen = count;
    best = fmin(best, iterations * each);
  }
  return chosen;
}

// Its state has one more element, which counts.
static xg_computation *build_guarded_body(const xg_computation *body, const xg_shape *state,
                                          int verdict) {
  xg_computation *guarded = xg_computation_create(body->module, body->name);
  int count = xg_output_count(body);
  xg_instruction *parameter = xg_build_parameter(guarded, state);
  xg_instruction **elements = XG_NEW_ARRAY(xg_arena_of(body), xg_instruction *, count + 1);
  for (int i = 0; i <= count; i++) elements[i] = xg_build_get_tuple_element(guarded, parameter, i);
  xg_instruction *goes_on = elements[verdict], *old = xg_build_tuple(guarded, count, elements);
  xg_instruction *next = xg_append_body(guarded, body, &old);
  for (int i = 0; i < count; i++) {
    if (xg_element_read(xg_output(body, i)) == i) continue;
    xg_instruction *changes = xg_build_fill(guarded, goes_on, xg_sizes_of(elements[i]));
    elements[i] = xg_build_select(guarded, changes, xg_build_get_tuple_element(guarded, next, i),
                                  elements[i]);
  }
  elements[count] = xg_build_binary(guarded, XG_OPCODE_ADD, elements[count],
                                    xg_build_integer(guarded, XG_S32, 1));
  guarded->root = xg_build_tuple(guarded, count + 1, elements);
  xg_rewrite(guarded, xg_look_through_tuple, NULL);
  return guarded;
}

static xg_computation *build_count_to(xg_module *module, const xg_shape *state, int limit) {
  xg_computation *condition = xg_computation_create(module, "iterations");
  xg_instruction *counter = xg_build_get_tuple_element(
      condition, xg_build_parameter(condition, state), state->tuple_count - 1);
  condition->root =
      xg_build_compare(condition, XG_LT, counter, xg_build_integer(condition, XG_S32, limit));
  return condition;
}

static xg_instruction *speculate(xg_computation *outer, xg_instruction *loop, void *target) {
  if (loop->opcode != XG_OPCODE_WHILE || loop->attributes.number >= 0) return NULL;
  const xg_computation *body = loop->called[1];
  int verdict = xg_element_read(loop->called[0]->root), count = loop->shape->tuple_count;
  if (verdict < 0 || xg_contains(body, must_not_run_in_vain)) return NULL;
  int iterations = choose_iterations(target, body);
  if (iterations == 1) return NULL;
  xg_computation *trip = xg_computation_create(outer->module, body->name);
  xg_instruction *parameter = xg_build_parameter(trip, loop->shape);
  xg_instruction **elements = XG_NEW_ARRAY(xg_arena_of(outer), xg_instruction *, count + 1);
  for (int i = 0; i < count; i++) elements[i] = xg_build_get_tuple_element(trip, parameter, i);
  elements[count] = xg_build_integer(trip, XG_S32, 0);
  xg_instruction *state = xg_build_tuple(trip, count + 1, elements);
  xg_computation *guarded = build_guarded_body(body, state->shape, verdict);
  state = xg_build_while(trip, state, build_count_to(outer->module, state->shape, iterations),
                         guarded, iterations);
  for (int i = 0; i < count; i++)
    if (xg_element_read(xg_output(body, i)) != i)
      elements[i] = xg_build_get_tuple_element(trip, state, i);
  trip->root = xg_build_tuple(trip, count, elements);
  loop->called[1] = trip;
  return loop;
}

xg_status xg_speculate_iterations(xg_module *module, void *target) {
  xg_rewrite_control_computations(module, speculate, target);
  return XG_OK;
}
