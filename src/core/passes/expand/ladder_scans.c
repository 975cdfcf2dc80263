// Replaces ladders (ladders.h) with cumulative windows, which a target runs in one pass.
//
// That groups the elements in another way, as associative_scan says that it may. The graph does not
// record that promise, so a function that fails it on a sample keeps its ladder.
#include "core/base/map.h"
#include "core/base/random.h"
#include "core/evaluator/evaluator.h"
#include "core/literal/comparison.h"
#include "core/passes/expand/ladders.h"
#include "core/passes/pipeline.h"

enum { SAMPLES = 64 };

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

static xg_instruction **apply(xg_computation *trial, const xg_computation *body,
                              xg_instruction *const *earlier, xg_instruction *const *later) {
  int fields = body->parameters.count / 2;
  xg_instruction *arguments[2 * XG_MOST_LADDER_FIELDS];
  for (int i = 0; i < 2 * fields; i++) arguments[i] = i < fields ? later[i] : earlier[i - fields];
  return xg_build_applied(trial, body, arguments, XG_LIST(SAMPLES))->operands;
}

// Floats are small whole numbers, on which polynomials are exact. Half of the integers are large.
static xg_status build_sample(xg_computation *trial, xg_random *random, xg_type type,
                              xg_instruction **out_sample) {
  xg_arena *arena = xg_arena_of(trial);
  xg_literal sample;
  XG_TRY(xg_literal_allocate(arena, xg_array_shape(arena, XG_S32, XG_LIST(SAMPLES)), &sample));
  for (int i = 0; i < SAMPLES; i++) {
    int64_t reach = type == XG_PRED ? 1 : xg_is_integer(type) && i % 2 ? INT32_MAX : 4;
    xg_literal_set_integer(&sample, i, xg_random_below(random, 2 * reach) - reach);
  }
  *out_sample = xg_build_convert(trial, xg_build_constant(trial, sample), type);
  return XG_OK;
}

static xg_status test_associativity(xg_arena *arena, const xg_computation *body, bool *out_holds) {
  int fields = body->parameters.count / 2;
  xg_computation *trial = xg_computation_create(xg_module_create(arena, "trial"), "trial");
  xg_random random = {1};
  xg_instruction *samples[3][XG_MOST_LADDER_FIELDS] = {0}, *results[2 * XG_MOST_LADDER_FIELDS];
  for (int i = 0; i < 3 * fields; i++)
    XG_TRY(build_sample(trial, &random, xg_type_of(body->parameters.items[i % fields]),
                        &samples[i / fields][i % fields]));
  xg_instruction **left =
      apply(trial, body, apply(trial, body, samples[0], samples[1]), samples[2]);
  xg_instruction **right =
      apply(trial, body, samples[0], apply(trial, body, samples[1], samples[2]));
  for (int i = 0; i < 2 * fields; i++) results[i] = i < fields ? left[i] : right[i - fields];
  trial->root = xg_build_tuple(trial, 2 * fields, results);
  xg_literal_vector values = {0};
  XG_TRY(xg_evaluate(arena, trial, NULL, &values));
  xg_text difference = {0};
  *out_holds = true;
  for (int i = 0; i < fields; i++)
    *out_holds &= xg_literals_agree(&values.items[i], &values.items[fields + i], (xg_tolerance){0},
                                    &difference);
  xg_text_release(&difference);
  return XG_OK;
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

static xg_status replace_ladders(xg_arena *arena, xg_computation *computation) {
  xg_remove_dead_instructions(computation);
  xg_ladder_vector ladders = xg_find_ladders(arena, computation);
  if (ladders.count == 0) return XG_OK;
  int count = computation->instructions.count;
  xg_instruction **replacements = XG_NEW_ARRAY(arena, xg_instruction *, count);
  for (int i = 0; i < ladders.count; i++) {
    const xg_computation *body = build_body(computation->module, &ladders.items[i]);
    bool is_associative = false;
    XG_TRY(test_associativity(arena, body, &is_associative));
    if (is_associative) replace_results(computation, &ladders.items[i], body, replacements);
  }
  xg_apply_replacements(computation, replacements, count);
  xg_sort_instructions(computation);
  xg_remove_dead_instructions(computation);
  return XG_OK;
}

xg_status xg_replace_ladders(xg_module *module, void *context) {
  (void)context;
  xg_arena scratch = {0};
  xg_computation_vector computations = xg_module_control_computations(&scratch, module);
  xg_status status = XG_OK;
  for (int i = 0; i < computations.count && status == XG_OK; i++)
    status = replace_ladders(&scratch, computations.items[i]);
  xg_arena_release(&scratch);
  return status;
}
