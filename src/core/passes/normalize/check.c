// Checks the normal form that pass.h promises, so that a lapse is reported here and not as a
// puzzling failure in a target.
#include "core/ir/devices.h"
#include "core/passes/pipeline.h"
#include "core/passes/toolkit.h"

static bool is_plain_array(const xg_shape *shape) {
  return xg_is_array(shape) && !shape->minor_to_major;
}

static bool is_flat(const xg_shape *shape) {
  for (int i = 0; i < xg_result_count(shape); i++)
    if (!is_plain_array(xg_result_shape(shape, i))) return false;
  return true;
}

static bool is_expanded(xg_opcode opcode) {
  return xg_has_trait(opcode, XG_EXPANDED) || opcode == XG_OPCODE_FUSION ||
         opcode == XG_OPCODE_COPY || opcode == XG_OPCODE_BITCAST ||
         opcode == XG_OPCODE_SELECT_AND_SCATTER;
}

static bool computes_with_elements(const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  if (opcode == XG_OPCODE_SELECT || opcode == XG_OPCODE_COMPLEX || opcode == XG_OPCODE_REAL ||
      opcode == XG_OPCODE_IMAG)
    return false;
  return xg_has_trait(opcode, XG_ELEMENTWISE) || xg_applies_to_scalars(instruction) ||
         opcode == XG_OPCODE_IOTA || opcode == XG_OPCODE_BITCAST_CONVERT;
}

// These three return what is wrong, or NULL.
static const char *operand_fault(const xg_instruction *user, int index) {
  const xg_instruction *operand = user->operands[index];
  bool is_built = operand->opcode == XG_OPCODE_TUPLE;
  if (xg_is_control_flow(user))
    return is_built || (user->opcode == XG_OPCODE_CONDITIONAL && index == 0)
               ? NULL
               : "takes something other than a tuple instruction";
  if (user->opcode == XG_OPCODE_GET_TUPLE_ELEMENT)
    return is_built ? "reads a tuple instruction" : NULL;
  if (xg_is_tuple(operand->shape)) return "takes a tuple";
  if (xg_is_empty_array(operand->shape) && user->opcode != XG_OPCODE_TUPLE &&
      user->opcode != XG_OPCODE_CUSTOM_CALL)
    return "takes an empty array";
  if (xg_has_trait(user->opcode, XG_ELEMENTWISE) &&
      !xg_same_dimensions(user->shape, operand->shape))
    return "broadcasts an operand";
  return xg_is_complex(xg_type_of(operand)) && computes_with_elements(user)
             ? "computes with complex numbers"
             : NULL;
}

static const char *instruction_fault(const xg_module *module, const xg_core_context *context,
                                     const xg_instruction *instruction, bool is_applied) {
  if (is_expanded(instruction->opcode) && !xg_is_kept(context, instruction) &&
      !xg_needs_devices(module, instruction))
    return "was not expanded";
  if (!is_flat(instruction->shape)) return "has a layout, a token or a nested tuple";
  if (is_applied && (instruction->shape->rank > 0 || instruction->called_count > 0))
    return "is not scalar code";
  if (instruction->opcode == XG_OPCODE_BROADCAST && !xg_list_is_increasing(instruction->dimensions))
    return "transposes";
  if (xg_is_complex(xg_type_of(instruction)) && computes_with_elements(instruction))
    return "computes a complex number";
  for (int i = 0; i < instruction->operand_count; i++) {
    const char *fault = operand_fault(instruction, i);
    if (fault) return fault;
  }
  return NULL;
}

static const char *callee_fault(const xg_instruction *control, bool *is_claimed) {
  for (int i = 0; i < control->called_count; i++) {
    const xg_computation *callee = control->called[i];
    bool is_condition = control->opcode == XG_OPCODE_WHILE && i == 0;
    if (!is_condition && callee->root->opcode != XG_OPCODE_TUPLE)
      return "calls a computation whose root is not a tuple instruction";
    if (is_claimed[callee->id]) return "shares a computation";
    is_claimed[callee->id] = true;
  }
  return NULL;
}

xg_status xg_check_normal_form(xg_module *module, void *context) {
  if (module->entry->root->opcode != XG_OPCODE_TUPLE)
    return xg_internal("not in normal form: the entry's root is not a tuple instruction");
  xg_computation_vector computations = xg_module_computations(module->arena, module);
  bool *is_control = XG_NEW_ARRAY(module->arena, bool, module->computation_count);
  is_control[module->entry->id] = true;
  for (int i = computations.count - 1; i >= 0; i--) {
    XG_EACH(instruction, computations.items[i]) {
      const char *fault =
          instruction_fault(module, context, instruction, !is_control[computations.items[i]->id]);
      if (!fault && xg_is_control_flow(instruction)) fault = callee_fault(instruction, is_control);
      if (fault) return xg_blame(instruction, xg_internal("not in normal form: it %s", fault));
    }
  }
  return XG_OK;
}
