// A step cannot write the next state over the old one while it still reads that, as a stencil does,
// so a loop would copy the new state back on every trip. Two trips in one body need no copy: the
// first writes to a temporary, and the second writes back. State that is swapped, and counters that
// several kernels read, gain in the same way.
//
// Only counted loops are unrolled. Any other would need a conditional around its second trip,
// which costs the device more than the copies do.
#include "core/ir/builder.h"
#include "core/ir/rewrite.h"
#include "gpu/planning/planner.h"

// Appends one trip of `body`, and returns the next state as a tuple. Fusions share their bodies.
static xg_instruction *append_trip(xg_computation *computation, const xg_computation *body,
                                   xg_instruction *state) {
  xg_arena scratch = {0};
  xg_instruction **clones = XG_NEW_ARRAY(&scratch, xg_instruction *, body->instructions.count);
  XG_EACH(original, body) {
    xg_instruction **operands = XG_NEW_ARRAY(&scratch, xg_instruction *, original->operand_count);
    for (int i = 0; i < original->operand_count; i++)
      operands[i] = clones[original->operands[i]->id];
    if (original->opcode == XG_OPCODE_PARAMETER)
      clones[original->id] = state;
    else if (original->opcode == XG_OPCODE_GET_TUPLE_ELEMENT)
      clones[original->id] =
          xg_build_get_tuple_element(computation, operands[0], (int)original->attributes.number);
    else
      clones[original->id] = xg_append_clone(computation, original, operands);
  }
  xg_instruction *next = clones[body->root->id];
  xg_arena_release(&scratch);
  return next;
}

static xg_computation *unroll(xg_planner *planner, const xg_computation *body, int trips) {
  xg_computation *unrolled = xg_computation_create(planner->module, body->name);
  unrolled->root = xg_build_parameter(unrolled, body->parameters.items[0]->shape);
  for (int i = 0; i < trips; i++) unrolled->root = append_trip(unrolled, body, unrolled->root);
  xg_remove_dead_instructions(unrolled);
  xg_settle_loop_body(planner, unrolled);
  return unrolled;
}

static double copy_seconds_per_trip(xg_planner *planner, const xg_computation *body, int trips) {
  return xg_insert_copies(planner, xg_routine_of(planner, unroll(planner, body, trips))) / trips;
}

// Unrolling innermost loops alone keeps the module's growth linear.
static bool is_innermost(const xg_computation *body) {
  return !xg_contains(body, xg_is_control_flow);
}

static bool is_collective(const xg_instruction *instruction) {
  return xg_has_trait(instruction->opcode, XG_COLLECTIVE);
}

// A trip with a collective takes that one's latency at least. To save a copy that is shorter still
// is not worth three times the collectives in the module.
static bool unrolling_pays(xg_planner *planner, const xg_instruction *loop) {
  const xg_computation *body = loop->called[1];
  if (loop->attributes.number < 2 || !is_innermost(body)) return false;
  const double least_saving = 0.01;  // More than rounding explains.
  double rolled = copy_seconds_per_trip(planner, body, 1);
  double negligible =
      xg_contains(body, is_collective) ? planner->target->costs->collective_seconds : 0;
  return rolled > negligible &&
         copy_seconds_per_trip(planner, body, 2) < (1 - least_saving) * rolled;
}

// HLO gives every fusion a body of its own.
static void unshare_bodies(xg_computation *computation) {
  XG_EACH(instruction, computation) {
    if (instruction->opcode == XG_OPCODE_FUSION)
      instruction->called[0] = xg_computation_clone(computation->module, instruction->called[0]);
  }
}

xg_instruction *xg_double_buffer(xg_planner *planner, xg_computation *caller,
                                 xg_instruction *loop) {
  if (!unrolling_pays(planner, loop)) return NULL;
  xg_computation *body = loop->called[1], *unrolled = unroll(planner, body, 2);
  unshare_bodies(unrolled);
  // The odd trip goes first, where it also spares copying the initial state.
  xg_instruction *state = loop->operands[0];
  if (loop->attributes.number % 2) state = append_trip(caller, body, state);
  return xg_build_while(caller, state, loop->called[0], unrolled, loop->attributes.number / 2);
}
