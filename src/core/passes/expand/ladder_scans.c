// Replaces ladders (ladders.h) with cumulative windows, which a target runs in one pass.
//
// That groups the elements in another way, as associative_scan says that it may. The graph does not
// record that promise, so a function that cannot be proved associative keeps its ladder.
#include "core/base/map.h"
#include "core/passes/expand/associativity.h"
#include "core/passes/expand/ladders.h"
#include "core/passes/pipeline.h"

// A scan has longer chains of roundings than a ladder's tree.
static xg_type working_type(xg_type type) { return xg_is_half(type) ? XG_F32 : type; }

static xg_instruction *copy_step(xg_computation *body, const xg_ladder *ladder, xg_map *copies,
                                 const xg_instruction *model) {
  xg_arena *arena = xg_arena_of(body);
  xg_type type = working_type(xg_type_of(model));
  if (model->opcode == XG_OPCODE_SLICE) {
    int field = 0;
    while (ladder->elements[0][field] != model->operands[0]) field++;
    bool is_earlier = model->attributes.slice[ladder->axis].start == 0;
    return body->parameters.items[is_earlier * ladder->fields + field];
  }
  xg_instruction *copy = *xg_map_slot(arena, copies, &model->id, sizeof model->id);
  if (copy) return copy;
  const xg_literal *constant = xg_splat_of(model);
  if (constant) {
    copy =
        xg_build_constant(body, (xg_literal){xg_scalar_shape(xg_type_of(model)), constant->data});
    copy = xg_build_convert(body, copy, type);
  } else {
    xg_instruction **operands = XG_NEW_ARRAY(arena, xg_instruction *, model->operand_count);
    for (int i = 0; i < model->operand_count; i++)
      operands[i] = copy_step(body, ladder, copies, model->operands[i]);
    copy = xg_append_clone(body, model, operands);
    copy->shape = xg_scalar_shape(type);
  }
  *xg_map_slot(arena, copies, &model->id, sizeof model->id) = copy;
  return copy;
}

static xg_computation *build_body(xg_module *module, const xg_ladder *ladder) {
  xg_computation *body = xg_computation_create(module, "combine");
  for (int i = 0; i < 2 * ladder->fields; i++)
    xg_build_parameter(
        body, xg_scalar_shape(working_type(xg_type_of(ladder->elements[0][i % ladder->fields]))));
  xg_map copies = {0};
  xg_instruction *results[XG_MOST_LADDER_FIELDS];
  for (int i = 0; i < ladder->fields; i++)
    results[i] = copy_step(body, ladder, &copies, ladder->elements[1][i]);
  body->root = xg_build_tuple(body, ladder->fields, results);
  return body;
}

static bool has_reversed_inputs(const xg_ladder *ladder) {
  for (int i = 0; i < ladder->fields; i++) {
    const xg_instruction *input = ladder->elements[0][i];
    if (input->opcode != XG_OPCODE_REVERSE ||
        !xg_list_equal(input->dimensions, XG_LIST(ladder->axis)))
      return false;
  }
  return true;
}

static void replace_results(xg_computation *computation, const xg_ladder *ladder,
                            const xg_computation *body, xg_instruction **replacements) {
  bool is_reverse = has_reversed_inputs(ladder);
  xg_instruction *inputs[XG_MOST_LADDER_FIELDS];
  for (int i = 0; i < ladder->fields; i++) {
    xg_instruction *input =
        is_reverse ? ladder->elements[0][i]->operands[0] : ladder->elements[0][i];
    inputs[i] = xg_build_convert(computation, input, working_type(xg_type_of(input)));
  }
  xg_instruction *window =
      xg_build_window_of_body(computation, body, ladder->fields, inputs, ladder->axis, is_reverse);
  for (int i = 0; i < ladder->fields; i++) {
    const xg_instruction *scan = ladder->scans[0][i];
    if (!scan) continue;
    xg_instruction *result =
        xg_build_convert(computation, xg_build_result(computation, window, i), xg_type_of(scan));
    // Interleaving turns -0 into +0.
    result = xg_build_binary(computation, scan->opcode, result,
                             xg_build_zeros(computation, scan->shape));
    replacements[scan->id] =
        xg_build_reverse(computation, result, is_reverse ? XG_LIST(ladder->axis) : XG_EMPTY_LIST);
  }
}

static void replace_ladders(xg_arena *arena, xg_computation *computation) {
  xg_remove_dead_instructions(computation);
  xg_ladder_vector ladders = xg_find_ladders(arena, computation);
  if (ladders.count == 0) return;
  int count = computation->instructions.count;
  xg_instruction **replacements = XG_NEW_ARRAY(arena, xg_instruction *, count);
  for (int i = 0; i < ladders.count; i++) {
    const xg_computation *body = build_body(computation->module, &ladders.items[i]);
    if (xg_is_associative(body))
      replace_results(computation, &ladders.items[i], body, replacements);
  }
  xg_apply_replacements(computation, replacements, count);
  xg_sort_instructions(computation);
  xg_remove_dead_instructions(computation);
}

xg_status xg_replace_ladders(xg_module *module, void *context) {
  (void)context;
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  for (int i = 0; i < computations.count; i++) replace_ladders(&scratch, computations.items[i]);
  xg_arena_release(&scratch);
  return XG_OK;
}
