// Regions as computations. A region may use values from around it, and a computation may not, so
// loops and branches take those as further elements of their one argument.
#include "core/stablehlo/translation/translator.h"

xg_computation *xg_translate_applied(xg_site *site, int region) {
  xg_translator *translator = site->translator;
  if (region >= site->operation->regions.count) return XG_SITE_INVALID(site, "it lacks a region");
  const xg_mlir_region *body = &site->operation->regions.items[region];
  xg_computation *applied = xg_computation_create(translator->module, "region");
  for (int i = 0; i < body->arguments.count; i++)
    xg_build_parameter(applied, xg_shape_of_value(translator, body->arguments.items[i]));
  bool was_applied = translator->is_applied;
  translator->is_applied = true;
  applied->root =
      xg_bundle(applied, xg_translate_region(translator, applied, body, applied->parameters.count,
                                             applied->parameters.items));
  translator->is_applied = was_applied;
  return applied;
}

typedef struct {
  xg_mlir_value_vector captured;
  xg_instruction_vector elements;  // The operands, and then the captured values.
  xg_instruction *tuple;
} region_state;

// The simplifier sees through a constant only in its own computation, so a region gets a copy. But
// each copy of a table, here of over a thousand elements, would take the device's memory again.
static bool is_copied(const xg_instruction *value) {
  enum { MOST_ELEMENTS = 1024 };
  if (!xg_is_literal_value(value)) return false;
  return xg_element_count((value->operand_count ? value->operands[0] : value)->shape) <=
         MOST_ELEMENTS;
}

// A region is translated only once, so a value that is bound already comes from outside it.
static void find_captures(xg_arena *arena, const xg_mlir_region *region, region_state *state) {
  for (int i = 0; i < region->operations.count; i++) {
    const xg_mlir_operation *operation = region->operations.items[i];
    for (int k = 0; k < operation->operands.count; k++) {
      xg_mlir_value *value = operation->operands.items[k];
      if (!value->instruction || value->captor == state || is_copied(value->instruction)) continue;
      value->captor = state;
      XG_PUSH(arena, &state->captured, value);
    }
    for (int k = 0; k < operation->regions.count; k++)
      find_captures(arena, &operation->regions.items[k], state);
  }
}

static region_state *build_state(xg_site *site, int operand_count, int first_region, int end) {
  xg_arena *arena = site->translator->arena;
  region_state *state = XG_NEW(arena, region_state);
  for (int i = first_region; i < end; i++)
    find_captures(arena, &site->operation->regions.items[i], state);
  for (int i = 0; i < operand_count; i++) XG_PUSH(arena, &state->elements, site->operands[i]);
  for (int i = 0; i < state->captured.count; i++)
    XG_PUSH(arena, &state->elements, xg_instruction_of(site->translator, state->captured.items[i]));
  state->tuple = xg_build_tuple(site->computation, state->elements.count, state->elements.items);
  return state;
}

// A loop's body returns what it captured too.
static xg_computation *translate_over_state(xg_site *site, int region, const region_state *state,
                                            const char *name, bool is_loop_body) {
  xg_arena *arena = site->translator->arena;
  xg_computation *computation = xg_computation_create(site->translator->module, name);
  xg_instruction *parameter = xg_build_parameter(computation, state->tuple->shape);
  int count = state->elements.count, argument_count = count - state->captured.count;
  xg_instruction **elements = XG_NEW_ARRAY(arena, xg_instruction *, count);
  for (int i = 0; i < count; i++)
    elements[i] = xg_build_get_tuple_element(computation, parameter, i);
  for (int i = argument_count; i < count; i++)
    state->captured.items[i - argument_count]->instruction = elements[i];
  xg_instruction_vector results =
      xg_translate_region(site->translator, computation, &site->operation->regions.items[region],
                          argument_count, elements);
  for (int i = argument_count; i < count; i++) {
    state->captured.items[i - argument_count]->instruction = state->elements.items[i];
    if (is_loop_body) XG_PUSH(arena, &results, elements[i]);
  }
  computation->root = is_loop_body ? xg_build_tuple(computation, results.count, results.items)
                                   : xg_bundle(computation, results);
  return computation;
}

xg_instruction *xg_translate_while(xg_site *site) {
  if (site->operation->regions.count != 2)
    return XG_SITE_INVALID(site, "it needs a condition and a body");
  const region_state *state = build_state(site, site->operand_count, 0, 2);
  xg_computation *condition = translate_over_state(site, 0, state, "condition", false);
  xg_computation *body = translate_over_state(site, 1, state, "body", true);
  xg_instruction *loop = xg_build_while(site->computation, state->tuple, condition, body, -1);
  xg_instruction_vector results = {0};
  for (int i = 0; i < site->operand_count; i++)
    XG_PUSH(site->translator->arena, &results,
            xg_build_get_tuple_element(site->computation, loop, i));
  return xg_bundle(site->computation, results);
}

xg_instruction *xg_translate_branches(xg_site *site) {
  xg_arena *arena = site->translator->arena;
  int count = site->operation->regions.count;
  if (site->operand_count != 1) return XG_SITE_INVALID(site, "it takes one operand");
  xg_instruction **operands = XG_NEW_ARRAY(arena, xg_instruction *, count + 1);
  xg_computation **branches = XG_NEW_ARRAY(arena, xg_computation *, count);
  operands[0] = site->operands[0];
  for (int i = 0; i < count; i++) {
    const region_state *state = build_state(site, 0, i, i + 1);
    operands[i + 1] = state->tuple;
    branches[i] = translate_over_state(site, i, state, "branch", false);
  }
  xg_instruction *conditional =
      xg_append(site->computation, XG_OPCODE_CONDITIONAL, site->shape, count + 1, operands);
  xg_set_called(arena, conditional, count, branches);
  return conditional;
}
