// Unrolls short loops that only compute element by element, such as the rounds of a random number
// generator or a binary search. Their trips then fuse with each other and with their surroundings.
#include "core/passes/simplify/rules.h"
#include "gpu/cost/operations.h"
#include "gpu/passes/passes.h"

enum { MAX_TRIPS = 32, MAX_INSTRUCTIONS = 600, SMALL_ARRAY = 16 };

// Whatever else moves large arrays about would, unrolled, multiply the reads of each element.
static bool is_pointwise(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_BITCAST_CONVERT:
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_CONSTANT:
    case XG_OPCODE_GET_TUPLE_ELEMENT:
    case XG_OPCODE_IOTA:
    case XG_OPCODE_PARAMETER:
    case XG_OPCODE_RESHAPE:
    case XG_OPCODE_TUPLE: return true;
    case XG_OPCODE_DYNAMIC_SLICE:
    case XG_OPCODE_GATHER: return instruction->operands[0]->opcode == XG_OPCODE_GET_TUPLE_ELEMENT;
    case XG_OPCODE_SLICE: return xg_element_count(instruction->operands[0]->shape) <= SMALL_ARRAY;
    case XG_OPCODE_CONCATENATE: return xg_element_count(instruction->shape) <= SMALL_ARRAY;
    default: return xg_has_trait(instruction->opcode, XG_ELEMENTWISE);
  }
}

static bool is_worth_unrolling(const xg_instruction *loop) {
  int64_t trips = loop->attributes.number, size = 0;
  if (trips < 0 || trips > MAX_TRIPS) return false;
  XG_EACH(instruction, loop->called[1]) {
    if (!is_pointwise(instruction)) return false;
    if (xg_has_trait(instruction->opcode, XG_ELEMENTWISE))
      size += xg_is_expensive(instruction) ? 16 : 1;
  }
  return trips * size <= MAX_INSTRUCTIONS;
}

static xg_instruction *unroll(xg_computation *computation, xg_instruction *loop, void *unused) {
  (void)unused;
  if (loop->opcode != XG_OPCODE_WHILE || !is_worth_unrolling(loop)) return NULL;
  xg_instruction *state = loop->operands[0];
  for (int64_t i = 0; i < loop->attributes.number; i++)
    state = xg_append_body(computation, loop->called[1], &state);
  return state;
}

xg_status xg_unroll_short_loops(xg_module *module, void *target) {
  (void)target;
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  for (int i = 0; i < computations.count; i++)
    if (xg_rewrite(computations.items[i], unroll, NULL))
      xg_canonicalize_computation(computations.items[i]);
  return XG_OK;
}
