// Puts a computation in the form that fusion relies on.
#include "core/base/map.h"
#include "core/passes/control/control.h"
#include "gpu/fusion/strategy.h"
#include "gpu/kernels/persistent/persistent.h"

enum { MAX_CONCATENATED = 128 };  // A third of the buffers that a section may have.

static xg_instruction *concatenate_in_parts(xg_computation *computation, int count,
                                            xg_instruction *const *operands, int64_t dimension) {
  if (count <= MAX_CONCATENATED)
    return xg_build_concatenate(computation, count, operands, dimension);
  xg_instruction_vector parts = {0};
  for (int first = 0; first < count; first += MAX_CONCATENATED)
    XG_PUSH(xg_arena_of(computation), &parts,
            xg_build_concatenate(computation, (int)xg_min(MAX_CONCATENATED, count - first),
                                 operands + first, dimension));
  return concatenate_in_parts(computation, parts.count, parts.items, dimension);
}

// Making these again costs less than copying them, and needs no other kernel to go first.
static xg_instruction *remake_if_shared(xg_computation *computation, xg_instruction *value) {
  bool is_made_freely = value->opcode == XG_OPCODE_BROADCAST || value->opcode == XG_OPCODE_IOTA;
  return is_made_freely && value->use_count > 1
             ? xg_append_clone(computation, value, value->operands)
             : value;
}

// Results, and the state that a loop changes, each need a buffer of their own. A copy that is asked
// for here can be written by the kernel that computes the value. `body` is the loop's, or NULL.
static xg_instruction *separate_repeats(xg_computation *computation, const xg_instruction *tuple,
                                        const xg_computation *body) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction **elements = XG_COPY_ARRAY(arena, tuple->operands, tuple->operand_count);
  xg_map seen = {0};
  for (int i = 0; i < tuple->operand_count; i++) {
    if (body && xg_element_read(xg_output(body, i)) == i) continue;
    if (!xg_is_fusible(elements[i]) || !xg_is_array(elements[i]->shape)) continue;
    elements[i] = remake_if_shared(computation, elements[i]);
    void **first = xg_map_slot(arena, &seen, &elements[i]->id, sizeof(int));
    if (*first) elements[i] = xg_build_unary(computation, XG_OPCODE_COPY, elements[i]);
    *first = elements[i];
  }
  return xg_build_tuple(computation, tuple->operand_count, elements);
}

// A persistent loop updates its stacks in place, so no other operand may have the same buffer.
static void separate_stacks(xg_computation *computation, xg_instruction *hero) {
  for (int i = 0; i < hero->operand_count; i++) {
    xg_instruction *stack = hero->operands[i];
    if (!xg_is_stack_operand(hero, i)) continue;
    hero->operands[i] = remake_if_shared(computation, stack);
    if (hero->operands[i] == stack && (stack->use_count > 1 || stack->opcode == XG_OPCODE_RESHAPE))
      hero->operands[i] = xg_build_unary(computation, XG_OPCODE_COPY, stack);
  }
}

static xg_instruction *legalize(xg_computation *computation, xg_instruction *instruction,
                                void *state) {
  if (instruction->opcode == XG_OPCODE_CONCATENATE && instruction->operand_count > MAX_CONCATENATED)
    return concatenate_in_parts(computation, instruction->operand_count, instruction->operands,
                                instruction->dimensions.items[0]);
  if (instruction->opcode == XG_OPCODE_TUPLE && instruction == computation->module->entry->root)
    return separate_repeats(computation, instruction, NULL);
  if (instruction->opcode == XG_OPCODE_WHILE && instruction->operands[0]->opcode == XG_OPCODE_TUPLE)
    instruction->operands[0] =
        separate_repeats(computation, instruction->operands[0], instruction->called[1]);
  for (int i = 0; instruction->opcode == XG_OPCODE_SCATTER && i < instruction->operand_count / 2;
       i++)
    instruction->operands[i] = remake_if_shared(computation, instruction->operands[i]);
  if (xg_has_family(instruction, XG_PERSISTENT_LOOP)) separate_stacks(computation, instruction);
  if (instruction->opcode != XG_OPCODE_GET_TUPLE_ELEMENT) return NULL;
  uint64_t key[] = {(uintptr_t)instruction->operands[0], (uint64_t)instruction->attributes.number};
  void **first = xg_map_slot(xg_arena_of(computation), state, key, sizeof key);
  if (*first) return *first;
  *first = instruction;
  return NULL;
}

void xg_legalize_for_kernels(xg_computation *computation) {
  xg_map elements = {0};
  xg_rewrite(computation, legalize, &elements);
}
