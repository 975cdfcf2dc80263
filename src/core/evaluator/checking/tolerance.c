// A tolerance for each result from the module's text alone: that of the narrowest arithmetic on any
// path to it. Calls and tuples are seen through. A loop or a branch mixes all that enters it.
#include <math.h>

#include "core/evaluator/checking/checking.h"
#include "core/evaluator/checking/roundings.h"
#include "core/evaluator/slots.h"
#include "core/passes/pipeline.h"

static double own_tolerance(const xg_instruction *instruction, bool allows_tf32) {
  bool converts_input =
      instruction->opcode == XG_OPCODE_CONVERT && instruction->operands[0]->operand_count == 0;
  if (converts_input || instruction->called_count || !xg_may_round(instruction)) return 0;
  xg_type type = xg_result_shape(instruction->shape, 0)->type;
  if (xg_is_float(type) && xg_type_bits(type) <= 8) return ldexp(1, -xg_types[type].mantissa_bits);
  bool uses_tf32 =
      allows_tf32 && (xg_may_round_to_tf32(instruction, 0) || xg_may_round_to_tf32(instruction, 1));
  return fmax(xg_type_tolerance(type), uses_tf32 ? xg_type_tolerance(XG_F16) : 0);  // As precise.
}

// `called` has the loosest tolerance within each computation, by id.
static double tolerance_within(const xg_instruction *instruction, const double *called,
                               bool allows_tf32) {
  double tolerance = own_tolerance(instruction, allows_tf32);
  for (int i = 0; i < instruction->called_count; i++)
    tolerance = fmax(tolerance, called[instruction->called[i]->id]);
  return tolerance;
}

static const double *computation_tolerances(xg_arena *arena, const xg_module *module,
                                            bool allows_tf32) {
  xg_computation_vector computations = xg_module_computations(arena, module);
  double *tolerances = XG_NEW_ARRAY(arena, double, module->computation_count);
  for (int i = 0; i < computations.count; i++) {
    double *loosest = &tolerances[computations.items[i]->id];
    XG_EACH(instruction, computations.items[i]) {
      *loosest = fmax(*loosest, tolerance_within(instruction, tolerances, allows_tf32));
    }
  }
  return tolerances;
}

const double *xg_result_tolerances(xg_arena *arena, const xg_module *module, bool allows_tf32) {
  xg_arena scratch = {0};
  xg_module *flat = xg_module_clone(&scratch, module);
  xg_status_free(xg_inline_calls(flat, NULL));  // A call that stays only mixes its operands.
  const double *called = computation_tolerances(&scratch, flat, allows_tf32);
  xg_slot_table table = xg_number_slots(&scratch, flat->entry);
  double *slots = XG_NEW_ARRAY(&scratch, double, table.shapes.count);
  XG_EACH(instruction, flat->entry) {
    if (xg_only_names_slots(instruction)) continue;
    xg_int_vector inputs = table.inputs[instruction->id], outputs = table.outputs[instruction->id];
    double tolerance = tolerance_within(instruction, called, allows_tf32);
    for (int i = 0; i < inputs.count; i++) tolerance = fmax(tolerance, slots[inputs.items[i]]);
    for (int i = 0; i < outputs.count; i++) slots[outputs.items[i]] = tolerance;
  }
  xg_int_vector results = table.outputs[flat->entry->root->id];
  double *tolerances = XG_NEW_ARRAY(arena, double, results.count);
  for (int i = 0; i < results.count; i++) tolerances[i] = slots[results.items[i]];
  xg_arena_release(&scratch);
  return tolerances;
}
