// A loop over layers begins each trip by gathering weights, and nothing in that trip can hide the
// first gather. So the trip before does it, and passes the result on in the state. The last trip
// gathers once in vain, from a slice that is clamped into range.
#include "core/passes/control/control.h"
#include "core/passes/pass.h"
#include "gpu/kernels/library/library.h"
#include "gpu/passes/passes.h"

enum { DEEPEST_OPERAND = 12 };  // Enough for the index, slice, conversion and layout of a weight.

// Whether a trip knows the element's next value from its start.
static bool is_predictable(const xg_computation *body, int element) {
  const xg_instruction *next = xg_output(body, element);
  if (xg_element_read(next) == element) return true;
  bool counts = next->opcode == XG_OPCODE_ADD || next->opcode == XG_OPCODE_SUBTRACT;
  return counts && xg_element_read(next->operands[0]) == element &&
         next->operands[1]->opcode == XG_OPCODE_CONSTANT;
}

static bool is_cheap(const xg_instruction *instruction) {
  switch (instruction->opcode) {
    case XG_OPCODE_BROADCAST:
    case XG_OPCODE_CONSTANT:
    case XG_OPCODE_DYNAMIC_SLICE:
    case XG_OPCODE_PARTITION_ID:
    case XG_OPCODE_RESHAPE:
    case XG_OPCODE_SLICE:
    case XG_OPCODE_TRANSPOSE: return true;
    default: return xg_has_trait(instruction->opcode, XG_ELEMENTWISE);
  }
}

static bool is_hidden_by_previous_trip(const xg_instruction *instruction, const int *depths,
                                       double latency_bytes) {
  return instruction->opcode == XG_OPCODE_ALL_GATHER &&
         depths[instruction->operands[0]->id] <= DEEPEST_OPERAND &&
         (double)xg_shape_bytes(instruction->shape) > latency_bytes;
}

// The first whose operand can be made a trip early. A small one is not worth a place in the state.
static xg_instruction *find_gather(xg_arena *arena, const xg_computation *body,
                                   double latency_bytes) {
  int *depths = XG_NEW_ARRAY(arena, int, body->instructions.count);
  XG_EACH(instruction, body) {
    if (is_hidden_by_previous_trip(instruction, depths, latency_bytes)) return instruction;
    int element = xg_element_read(instruction), *depth = &depths[instruction->id];
    *depth = (element >= 0 ? is_predictable(body, element) : is_cheap(instruction))
                 ? 0
                 : DEEPEST_OPERAND + 1;
    for (int i = 0; element < 0 && i < instruction->operand_count; i++)
      *depth = (int)xg_max(*depth, depths[instruction->operands[i]->id] + 1);
  }
  return NULL;
}

// Appends what an instruction of the body would be on the given state. `copies` is by id.
static xg_instruction *rebuild(xg_computation *computation, const xg_instruction *original,
                               const xg_instruction *state, xg_instruction **copies) {
  int element = xg_element_read(original);
  if (element >= 0) return state->operands[element];
  if (copies[original->id]) return copies[original->id];
  xg_instruction **operands =
      XG_NEW_ARRAY(xg_arena_of(computation), xg_instruction *, original->operand_count);
  for (int i = 0; i < original->operand_count; i++)
    operands[i] = rebuild(computation, original->operands[i], state, copies);
  return copies[original->id] = xg_append_clone(computation, original, operands);
}

// The state, and after it the gather's result on that state.
static xg_instruction *extend_state(xg_computation *computation, const xg_instruction *state,
                                    const xg_instruction *gather) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction **elements = XG_NEW_ARRAY(arena, xg_instruction *, state->operand_count + 1);
  for (int i = 0; i < state->operand_count; i++) elements[i] = state->operands[i];
  elements[state->operand_count] =
      rebuild(computation, gather, state, XG_NEW_ARRAY(arena, xg_instruction *, gather->id + 1));
  return xg_build_tuple(computation, state->operand_count + 1, elements);
}

static xg_instruction *pipeline(xg_computation *computation, xg_instruction *loop, void *target) {
  if (loop->opcode != XG_OPCODE_WHILE || loop->attributes.number < 2) return NULL;
  xg_arena *arena = xg_arena_of(computation);
  xg_computation *condition = loop->called[0], *body = loop->called[1];
  const xg_instruction *gather = find_gather(arena, body, xg_collective_latency_bytes(target));
  if (!gather) return NULL;
  xg_instruction *initial = extend_state(computation, loop->operands[0], gather);
  body->root = extend_state(body, body->root, gather);
  xg_instruction *parameter = body->parameters.items[0];
  parameter->shape = condition->parameters.items[0]->shape = initial->shape;
  xg_instruction **replacements = XG_NEW_ARRAY(arena, xg_instruction *, gather->id + 1);
  replacements[gather->id] =
      xg_build_get_tuple_element(body, parameter, initial->operand_count - 1);
  xg_apply_replacements(body, replacements, gather->id + 1);
  xg_sort_instructions(body);
  xg_remove_dead_instructions(body);
  return xg_build_while(computation, initial, condition, body, loop->attributes.number);
}

xg_status xg_pipeline_gathers(xg_module *module, void *target) {
  bool has_changed = xg_rewrite_control_computations(module, pipeline, target);
  return has_changed ? xg_simplify(module, NULL) : XG_OK;
}
