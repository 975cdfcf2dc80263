// Inline PTX, which reads the same to every version of LLVM.
#include <string.h>

#include "gpu/llvm/kernel.h"

// The type in which a value enters or leaves a statement. There are no 8-bit registers.
static xg_type carrier_of(xg_type type) {
  return type != XG_PRED && xg_type_bits(type) <= 16 ? XG_U16 : type;
}

static const char *constraint_of(xg_type carrier) {
  switch (carrier) {
    case XG_PRED: return "b";
    case XG_U16: return "h";
    case XG_F32: return "f";
    case XG_F64: return "d";
    default: return xg_type_bits(carrier) == 32 ? "r" : "l";
  }
}

static xg_value to_carrier(xg_kernel *kernel, xg_value value) {
  if (carrier_of(value.type) == value.type) return value;
  return xg_cast(kernel, xg_to_stored_bits(kernel, value), XG_U16);
}

static xg_value from_carrier(xg_kernel *kernel, LLVMValueRef handle, xg_type type) {
  xg_value value = {handle, carrier_of(type)};
  if (value.type == type) return value;
  xg_type stored = xg_integer_type(8 * xg_type_bytes(type), false);
  return xg_from_stored_bits(kernel, xg_cast(kernel, value, stored), type);
}

static void add_constraint(xg_text *constraints, const char *prefix, const char *constraint) {
  xg_text_printf(constraints, "%s%s%s", constraints->length > 0 ? "," : "", prefix, constraint);
}

static LLVMTypeRef result_type_of(xg_kernel *kernel, xg_assembly assembly, xg_text *constraints) {
  LLVMTypeRef *types = XG_NEW_ARRAY(&kernel->arena, LLVMTypeRef, assembly.result_count);
  for (int i = 0; i < assembly.result_count; i++) {
    xg_type carrier = carrier_of(assembly.result_types[i]);
    types[i] = kernel->types[carrier];
    add_constraint(constraints, "=", constraint_of(carrier));
  }
  if (assembly.result_count == 0) return LLVMVoidTypeInContext(kernel->context);
  if (assembly.result_count == 1) return types[0];
  return LLVMStructTypeInContext(kernel->context, types, assembly.result_count, false);
}

// Without side effects a statement is merged with equal ones, hoisted and dropped like any other.
static void describe_effects(xg_kernel *kernel, LLVMValueRef call, bool has_side_effects) {
  const char *names[] = {"nounwind", has_side_effects ? "convergent" : "memory", "willreturn"};
  for (int i = 0; i < XG_LENGTH(names) - has_side_effects; i++)
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                             xg_llvm_attribute(kernel->context, names[i], 0));
}

void xg_emit_assembly(xg_kernel *kernel, xg_assembly assembly, xg_value *out_results) {
  xg_text constraints = {0};
  LLVMTypeRef result_type = result_type_of(kernel, assembly, &constraints);
  LLVMTypeRef *types = XG_NEW_ARRAY(&kernel->arena, LLVMTypeRef, assembly.operand_count);
  LLVMValueRef *operands = XG_NEW_ARRAY(&kernel->arena, LLVMValueRef, assembly.operand_count);
  for (int i = 0; i < assembly.operand_count; i++) {
    xg_value operand = to_carrier(kernel, assembly.operands[i]);
    operands[i] = operand.handle;
    types[i] = LLVMTypeOf(operand.handle);
    add_constraint(&constraints, "", constraint_of(operand.type));
  }
  if (assembly.has_side_effects) add_constraint(&constraints, "~", "{memory}");

  LLVMTypeRef signature = LLVMFunctionType(result_type, types, assembly.operand_count, false);
  LLVMValueRef statement = LLVMGetInlineAsm(
      signature, assembly.text, strlen(assembly.text), xg_text_string(&constraints),
      constraints.length, assembly.has_side_effects, false, LLVMInlineAsmDialectATT, false);
  xg_text_release(&constraints);
  LLVMValueRef call =
      LLVMBuildCall2(kernel->builder, signature, statement, operands, assembly.operand_count, "");
  describe_effects(kernel, call, assembly.has_side_effects);
  for (int i = 0; i < assembly.result_count; i++) {
    LLVMValueRef result =
        assembly.result_count == 1 ? call : LLVMBuildExtractValue(kernel->builder, call, i, "");
    out_results[i] = from_carrier(kernel, result, assembly.result_types[i]);
  }
}

xg_value xg_emit_instruction(xg_kernel *kernel, const char *name, xg_type result_type, int count,
                             const xg_value *operands) {
  assert(count >= 1 && count <= 3);
  const char *text = xg_arena_printf(&kernel->arena, "%s $0%.*s;", name, 4 * count, ", $1, $2, $3");
  xg_value result = {0};
  xg_emit_assembly(kernel, (xg_assembly){text, 1, &result_type, count, operands, false}, &result);
  return result;
}
