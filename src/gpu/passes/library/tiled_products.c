// Offers dots to fusion as heroes (see kernels/product/product.h), and afterwards takes back those
// that it found no better place for than cuBLAS.
//
// A dot that cuBLASLt already runs with an epilogue cannot be given back, so it is offered only if
// our kernel for the same work is faster, counting the kernel after it that ours would take in.
#include <math.h>

#include "gpu/cost/kernel.h"
#include "gpu/kernels/product/product.h"
#include "gpu/passes/library/operations.h"
#include "gpu/passes/passes.h"

enum { MOST_CONSUMERS = 64 };  // That are looked at. An activation and its gradient have fewer.

// Appends a copy of the body, whose dot becomes a hero.
static xg_instruction *append_with_hero(xg_computation *computation, const xg_computation *body,
                                        xg_instruction *const *arguments) {
  xg_arena *arena = xg_arena_of(computation);
  xg_instruction **copies = XG_NEW_ARRAY(arena, xg_instruction *, body->instructions.count);
  XG_EACH(member, body) {
    if (member->opcode == XG_OPCODE_PARAMETER) {
      copies[member->id] = arguments[member->attributes.number];
      continue;
    }
    xg_instruction copy = *member;
    copy.operands = XG_NEW_ARRAY(arena, xg_instruction *, member->operand_count);
    for (int i = 0; i < member->operand_count; i++)
      copy.operands[i] = copies[member->operands[i]->id];
    copies[member->id] = member->opcode == XG_OPCODE_DOT
                             ? xg_build_tiled_product(computation, &copy)
                             : xg_append_clone(computation, member, copy.operands);
  }
  return copies[body->root->id];
}

// Of our kernel for all that the call does, or infinity.
static double seconds_as_kernel(const xg_target *target, const xg_instruction *call) {
  xg_arena scratch = {0};
  xg_computation *trial = xg_computation_create(xg_module_create(&scratch, "trial"), "trial");
  for (int i = 0; i < call->operand_count; i++) xg_build_parameter(trial, call->operands[i]->shape);
  xg_instruction *root = append_with_hero(trial, call->called[0], trial->parameters.items);
  int count = trial->instructions.count - call->operand_count;
  xg_section_outline outline = {{trial->instructions.items + call->operand_count, count, count},
                                {&root, 1, 1},
                                XG_NEW_ARRAY(&scratch, bool, trial->instructions.count)};
  const xg_section *section = xg_choose_section(&scratch, target, outline);
  double seconds = section ? section->cost.seconds : INFINITY;
  xg_arena_release(&scratch);
  return seconds;
}

// Whether some arithmetic reads the array, and all that follows is elementwise until it is written.
// Before a reduction, a kernel would read the array whatever the product does.
static bool ends_in_elementwise_kernel(const xg_instruction_vector *users,
                                       const xg_instruction *array) {
  const xg_instruction *found[MOST_CONSUMERS] = {array};
  int count = 1;
  bool has_arithmetic = false;
  for (int next = 0; next < count; next++) {
    xg_instruction_vector readers = users[found[next]->id];
    for (int i = 0; i < readers.count; i++) {
      const xg_instruction *reader = readers.items[i];
      if (reader->opcode == XG_OPCODE_REDUCE) return false;
      bool is_elementwise = xg_has_trait(reader->opcode, XG_ELEMENTWISE);
      bool is_new = is_elementwise || reader->opcode == XG_OPCODE_RESHAPE;
      for (int j = 0; j < count && is_new; j++) is_new = found[j] != reader;
      if (is_new && count < MOST_CONSUMERS) found[count++] = reader;
      has_arithmetic |= is_elementwise;
    }
  }
  return has_arithmetic;
}

typedef struct {
  const xg_target *target;
  const xg_instruction_vector *users;
  bool *is_offered;  // By id.
} offers;

static bool is_worth_offering(const offers *self, const xg_instruction *instruction) {
  const xg_target *target = self->target;
  if (instruction->opcode == XG_OPCODE_RAGGED_DOT) return true;  // It was kept for this.
  if (instruction->opcode == XG_OPCODE_DOT) return xg_suits_tiles(target, instruction);
  if (!xg_has_family(instruction, XG_GEMM_FAMILY)) return false;
  const xg_instruction *dot = xg_find_in_step(instruction, XG_OPCODE_DOT);
  if (!xg_suits_tiles(target, dot)) return false;
  double seconds = xg_library_product_seconds(target, dot);
  if (ends_in_elementwise_kernel(self->users, instruction))
    seconds += xg_streaming_seconds(target, (double)xg_shape_bytes(instruction->shape));
  return seconds_as_kernel(target, instruction) < seconds;
}

static xg_instruction *offer(xg_computation *computation, xg_instruction *instruction,
                             void *state) {
  const offers *self = state;
  if (!self->is_offered[instruction->id]) return NULL;
  return instruction->opcode != XG_OPCODE_FUSION
             ? xg_build_tiled_product(computation, instruction)
             : append_with_hero(computation, instruction->called[0], instruction->operands);
}

static void offer_in_computation(const xg_target *target, xg_computation *computation) {
  xg_arena scratch = {0};
  offers self = {target, xg_find_users(&scratch, computation),
                 XG_NEW_ARRAY(&scratch, bool, computation->instructions.count)};
  bool has_offers = false;
  XG_EACH(instruction, computation) {
    has_offers |= self.is_offered[instruction->id] = is_worth_offering(&self, instruction);
  }
  if (has_offers) xg_rewrite(computation, offer, &self);
  xg_arena_release(&scratch);
}

bool xg_keeps_ragged_dot(const xg_target *target, const xg_instruction *instruction) {
  return instruction->opcode == XG_OPCODE_RAGGED_DOT && xg_suits_tiles(target, instruction);
}

xg_status xg_offer_tiled_products(xg_module *module, void *target) {
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) offer_in_computation(target, computations.items[i]);
  xg_arena_release(&scratch);
  return XG_OK;
}

// A member of the fusion, which is the hero or a reshape. Outside a kernel, that is a bitcast.
static xg_instruction *inline_member(xg_computation *computation, const xg_instruction *fusion,
                                     const xg_instruction *member) {
  if (member->opcode == XG_OPCODE_PARAMETER) return fusion->operands[member->attributes.number];
  xg_instruction *operands[2];
  for (int i = 0; i < member->operand_count; i++)
    operands[i] = inline_member(computation, fusion, member->operands[i]);
  if (xg_is_tiled_product(member))
    return xg_append_clone(computation, member->called[0]->root, operands);
  return xg_append(computation, XG_OPCODE_BITCAST, member->shape, 1, operands);
}

static xg_instruction *restore(xg_computation *computation, xg_instruction *fusion, void *state) {
  (void)state;
  if (!xg_has_family(fusion, xg_library_product_family.name)) return NULL;
  return inline_member(computation, fusion, fusion->called[0]->root);
}

void xg_restore_library_products(xg_module *module) {
  xg_rewrite_control_computations(module, restore, NULL);
}
