// Offers each loop to the persistent family. The hero holds the loop as it was written.
#include "gpu/kernels/persistent/persistent.h"
#include "gpu/passes/loops/axes.h"
#include "gpu/passes/loops/loops.h"
#include "gpu/passes/loops/tiling.h"
#include "gpu/passes/passes.h"

static bool is_large(const xg_instruction *instruction) {
  return xg_is_computed_in_full(instruction) && xg_is_array(instruction->shape) &&
         xg_shape_bytes(instruction->shape) > XG_LARGEST_SHARED_STATE;
}

typedef struct {
  const xg_target *target;
  bool is_nested;  // The computation at hand is a loop's body.
} placement;

// A resident loop lets each tile of a `while` under `vmap` stop by itself, and can itself be part
// of a resident loop. It has no tensor cores.
static bool is_better_resident(const placement *where, const xg_instruction *loop) {
  const xg_computation *body = loop->called[1];
  if (where->is_nested && !xg_contains(body, is_large)) return true;
  return loop->attributes.number < 0 &&
         loop->called[0]->instructions.count <= XG_MAX_RESIDENT_INSTRUCTIONS &&
         !xg_contains(body, xg_is_dot) && xg_freezes_finished_elements(xg_arena_of(body), loop);
}

// What such a stack starts as does not matter, so no kernel need fill it.
static bool writes_every_slice(const xg_loop *loop, int64_t trips, const xg_instruction *update) {
  if (update->opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE ||
      xg_element_count(update->shape) / xg_element_count(update->operands[1]->shape) != trips)
    return false;
  for (int i = 0; i < update->shape->rank; i++)
    if (xg_start_count(update, i) == trips)
      return xg_numbers_the_trips(loop, trips, update->operands[2 + i]);
  return false;
}

static const bool *find_replaced(xg_computation *outer, const xg_instruction *loop,
                                 xg_instruction_vector operands) {
  bool *is_replaced = XG_NEW_ARRAY(xg_arena_of(outer), bool, operands.count);
  xg_loop parts = {outer, loop->called[0], loop->called[1], operands};
  for (int i = 0; i < loop->shape->tuple_count; i++)
    is_replaced[i] = writes_every_slice(&parts, loop->attributes.number, xg_output(parts.body, i));
  return is_replaced;
}

static xg_instruction *make_persistent(xg_computation *outer, xg_instruction *loop, void *state) {
  const placement *where = state;
  if (loop->opcode != XG_OPCODE_WHILE || loop->attributes.number == 0 ||
      loop->attributes.number == 1 || is_better_resident(where, loop))
    return NULL;
  xg_instruction_vector operands = {0};
  xg_computation *body = xg_prepare_loop(where->target, outer, loop, &operands);
  if (!body) return NULL;
  xg_persistent_loop prepared = {body, loop->attributes.number,
                                 find_replaced(outer, loop, operands), loop->shape->tuple_count};
  xg_fusion_attributes attributes = {
      .family = XG_PERSISTENT_LOOP,
      .config = xg_configure_persistent_loop(where->target, prepared)};
  if (!attributes.config) return NULL;
  xg_instruction *hero = xg_build_loop_hero(outer, loop, operands, attributes);
  xg_instruction **results =
      XG_COPY_ARRAY(xg_arena_of(outer), operands.items, loop->shape->tuple_count);
  for (int i = 0; i < loop->shape->tuple_count; i++)
    if (xg_element_read(xg_output(body, i)) != i)
      results[i] = xg_build_get_tuple_element(outer, hero, i);
  return xg_build_tuple(outer, loop->shape->tuple_count, results);
}

xg_status xg_make_loops_persistent(xg_module *module, void *target) {
  xg_computation_vector computations = xg_module_control_computations(module->arena, module);
  bool *is_body = XG_NEW_ARRAY(module->arena, bool, module->computation_count);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (instruction->opcode == XG_OPCODE_WHILE) is_body[instruction->called[1]->id] = true;
    }
  }
  for (int i = 0; i < computations.count; i++) {
    xg_computation *computation = computations.items[i];
    if (xg_rewrite(computation, make_persistent, &(placement){target, is_body[computation->id]}))
      xg_rewrite(computation, xg_look_through_tuple, NULL);
  }
  return XG_OK;
}
