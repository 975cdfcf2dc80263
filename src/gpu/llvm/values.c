// The builder's constants and arithmetic. No float operation carries a fast-math flag, so neither
// LLVM nor ptxas may contract or reorder them.
#include <string.h>

#include "core/literal/literal.h"
#include "gpu/llvm/kernel.h"

static xg_value from_bits(xg_kernel *kernel, xg_type type, uint64_t bits) {
  if (type == XG_PRED) return (xg_value){LLVMConstInt(kernel->types[type], bits != 0, false), type};
  int width = xg_type_bits(type);
  LLVMValueRef integer =
      LLVMConstInt(xg_llvm_integer_type(kernel, width), bits & (UINT64_MAX >> (64 - width)), false);
  return (xg_value){LLVMConstBitCast(integer, kernel->types[type]), type};
}

xg_value xg_integer(xg_kernel *kernel, xg_type type, int64_t value) {
  if (xg_is_float(type) || xg_is_complex(type)) return xg_float(kernel, type, (double)value);
  return from_bits(kernel, type, (uint64_t)value);
}

xg_value xg_float(xg_kernel *kernel, xg_type type, double value) {
  _Alignas(16) char data[16] = {0};
  xg_literal literal = {xg_scalar_shape(type), data};
  xg_literal_set_double(&literal, 0, value);
  return xg_constant(kernel, &literal, 0);
}

static xg_value from_memory(xg_kernel *kernel, xg_type type, const char *data) {
  uint64_t bits = 0;
  memcpy(&bits, data, xg_type_bytes(type));
  return from_bits(kernel, type, bits);
}

xg_value xg_constant(xg_kernel *kernel, const xg_literal *literal, int64_t offset) {
  xg_type type = literal->shape->type, part = xg_component_type(type);
  const char *data = (const char *)literal->data + offset * xg_type_bytes(type);
  xg_value first = from_memory(kernel, part, data);
  if (!xg_is_complex(type)) return first;
  return xg_make_complex(kernel, first, from_memory(kernel, part, data + xg_type_bytes(part)));
}

bool xg_is_constant_integer(xg_value value, int64_t *out_integer) {
  if (xg_is_float(value.type) || !LLVMIsAConstantInt(value.handle)) return false;
  *out_integer = xg_is_signed(value.type) ? LLVMConstIntGetSExtValue(value.handle)
                                          : (int64_t)LLVMConstIntGetZExtValue(value.handle);
  return true;
}

static bool equals(xg_value value, int64_t expected) {
  int64_t integer = 0;
  return xg_is_constant_integer(value, &integer) && integer == expected;
}

static xg_value binary(xg_kernel *kernel, LLVMOpcode for_float, LLVMOpcode for_signed,
                       LLVMOpcode for_unsigned, xg_value left, xg_value right) {
  assert(LLVMTypeOf(left.handle) == LLVMTypeOf(right.handle));
  LLVMOpcode opcode = xg_is_float(left.type)    ? for_float
                      : xg_is_signed(left.type) ? for_signed
                                                : for_unsigned;
  return (xg_value){LLVMBuildBinOp(kernel->builder, opcode, left.handle, right.handle, ""),
                    left.type};
}

static xg_value bitwise(xg_kernel *kernel, LLVMOpcode opcode, xg_value left, xg_value right) {
  return binary(kernel, opcode, opcode, opcode, left, right);
}

static xg_value intrinsic(xg_kernel *kernel, const char *name, int count,
                          const xg_value *operands) {
  LLVMValueRef handles[3];
  for (int i = 0; i < count; i++) handles[i] = operands[i].handle;
  return (xg_value){xg_llvm_call_intrinsic(kernel, name, count, handles), operands[0].type};
}

xg_value xg_add(xg_kernel *kernel, xg_value left, xg_value right) {
  if (equals(left, 0)) return (xg_value){right.handle, left.type};
  if (equals(right, 0)) return left;
  return binary(kernel, LLVMFAdd, LLVMAdd, LLVMAdd, left, right);
}

xg_value xg_subtract(xg_kernel *kernel, xg_value left, xg_value right) {
  return equals(right, 0) ? left : binary(kernel, LLVMFSub, LLVMSub, LLVMSub, left, right);
}

xg_value xg_multiply(xg_kernel *kernel, xg_value left, xg_value right) {
  if (equals(left, 1) || equals(right, 0)) return (xg_value){right.handle, left.type};
  if (equals(right, 1) || equals(left, 0)) return left;
  return binary(kernel, LLVMFMul, LLVMMul, LLVMMul, left, right);
}

xg_value xg_divide(xg_kernel *kernel, xg_value left, xg_value right) {
  return equals(right, 1) ? left : binary(kernel, LLVMFDiv, LLVMSDiv, LLVMUDiv, left, right);
}

xg_value xg_remainder(xg_kernel *kernel, xg_value left, xg_value right) {
  if (xg_is_float(left.type)) return xg_call_math(kernel, "fmod", 2, (xg_value[]){left, right});
  if (equals(right, 1)) return xg_integer(kernel, left.type, 0);
  return binary(kernel, LLVMFRem, LLVMSRem, LLVMURem, left, right);
}

xg_value xg_divide_integer(xg_kernel *kernel, xg_value value, int64_t divisor) {
  assert(divisor > 0);
  if (divisor == 1) return value;
  return bitwise(kernel, LLVMUDiv, value, xg_integer(kernel, value.type, divisor));
}

xg_value xg_remainder_integer(xg_kernel *kernel, xg_value value, int64_t divisor) {
  assert(divisor > 0);
  if (divisor == 1) return xg_integer(kernel, value.type, 0);
  return bitwise(kernel, LLVMURem, value, xg_integer(kernel, value.type, divisor));
}

static xg_value extremum(xg_kernel *kernel, xg_direction direction, xg_value left, xg_value right) {
  static const char *const names[][2] = {
      {"llvm.umin", "llvm.umax"}, {"llvm.smin", "llvm.smax"}, {"llvm.minimum", "llvm.maximum"}};
  int kind = xg_is_float(left.type) ? 2 : xg_is_signed(left.type);
  if (kind != 2 && LLVMIsConstant(left.handle) && LLVMIsConstant(right.handle))
    return xg_select(kernel, xg_compare(kernel, direction, left, right), left, right);
  if (left.type == XG_BF16 && kernel->target->architecture < 80) {  // LLVM 19 cannot expand it.
    left = xg_round_to(kernel, left, XG_F32);
    return xg_round_to(
        kernel, extremum(kernel, direction, left, xg_round_to(kernel, right, XG_F32)), XG_BF16);
  }
  if (left.type == XG_PRED) return (direction == XG_GT ? xg_or : xg_and)(kernel, left, right);
  return intrinsic(kernel, names[kind][direction == XG_GT], 2, (xg_value[]){left, right});
}

xg_value xg_minimum(xg_kernel *kernel, xg_value left, xg_value right) {
  return extremum(kernel, XG_LT, left, right);
}

xg_value xg_maximum(xg_kernel *kernel, xg_value left, xg_value right) {
  return extremum(kernel, XG_GT, left, right);
}

xg_value xg_and(xg_kernel *kernel, xg_value left, xg_value right) {
  if (left.type == XG_PRED && (equals(left, 1) || equals(right, 0))) return right;
  if (left.type == XG_PRED && (equals(right, 1) || equals(left, 0))) return left;
  return bitwise(kernel, LLVMAnd, left, right);
}

xg_value xg_or(xg_kernel *kernel, xg_value left, xg_value right) {
  return equals(right, 0) ? left : bitwise(kernel, LLVMOr, left, right);
}

xg_value xg_xor(xg_kernel *kernel, xg_value left, xg_value right) {
  return bitwise(kernel, LLVMXor, left, right);
}

xg_value xg_not(xg_kernel *kernel, xg_value value) {
  return (xg_value){LLVMBuildNot(kernel->builder, value.handle, ""), value.type};
}

xg_value xg_shift_left(xg_kernel *kernel, xg_value value, xg_value count) {
  return bitwise(kernel, LLVMShl, value, xg_cast(kernel, count, value.type));
}

xg_value xg_shift_right(xg_kernel *kernel, xg_value value, xg_value count) {
  return bitwise(kernel, xg_is_signed(value.type) ? LLVMAShr : LLVMLShr, value,
                 xg_cast(kernel, count, value.type));
}

xg_value xg_fused_multiply_add(xg_kernel *kernel, xg_value left, xg_value right, xg_value addend) {
  if (!xg_is_float(left.type)) return xg_add(kernel, xg_multiply(kernel, left, right), addend);
  return intrinsic(kernel, "llvm.fma", 3, (xg_value[]){left, right, addend});
}

xg_value xg_compare(xg_kernel *kernel, xg_direction direction, xg_value left, xg_value right) {
  static const struct {
    LLVMRealPredicate for_float;
    LLVMIntPredicate for_signed, for_unsigned;
  } predicates[] = {
      [XG_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
      [XG_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
      [XG_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
      [XG_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
      [XG_GT] = {LLVMRealOGT, LLVMIntSGT, LLVMIntUGT},
      [XG_GE] = {LLVMRealOGE, LLVMIntSGE, LLVMIntUGE},
  };
  if (xg_is_float(left.type)) {
    LLVMRealPredicate predicate = predicates[direction].for_float;
    return (xg_value){LLVMBuildFCmp(kernel->builder, predicate, left.handle, right.handle, ""),
                      XG_PRED};
  }
  LLVMIntPredicate predicate = xg_is_signed(left.type) ? predicates[direction].for_signed
                                                       : predicates[direction].for_unsigned;
  return (xg_value){LLVMBuildICmp(kernel->builder, predicate, left.handle, right.handle, ""),
                    XG_PRED};
}

xg_value xg_select(xg_kernel *kernel, xg_value condition, xg_value on_true, xg_value on_false) {
  if (equals(condition, 1) || on_true.handle == on_false.handle) return on_true;
  if (equals(condition, 0)) return on_false;
  return (xg_value){
      LLVMBuildSelect(kernel->builder, condition.handle, on_true.handle, on_false.handle, ""),
      on_true.type};
}

xg_value xg_cast(xg_kernel *kernel, xg_value value, xg_type type) {
  if (value.type == type) return value;
  if (type == XG_PRED) return xg_compare_integer(kernel, XG_NE, value, 0);
  return (xg_value){LLVMBuildIntCast2(kernel->builder, value.handle, kernel->types[type],
                                      xg_is_signed(value.type), ""),
                    type};
}

static xg_value complex_to_bits(xg_kernel *kernel, xg_value value) {
  LLVMValueRef parts[2];
  for (int i = 0; i < 2; i++) parts[i] = xg_complex_part(kernel, value, i).handle;
  LLVMValueRef vector = xg_llvm_build_vector(kernel, 2, parts);
  return (xg_value){LLVMBuildBitCast(kernel->builder, vector, kernel->types[XG_U64], ""), XG_U64};
}

static xg_value complex_from_bits(xg_kernel *kernel, xg_value bits) {
  LLVMTypeRef vector = LLVMVectorType(kernel->types[XG_F32], 2);
  xg_value pair = {LLVMBuildBitCast(kernel->builder, bits.handle, vector, ""), XG_F32};
  xg_value real = xg_pair_element(kernel, pair, 0);
  return xg_make_complex(kernel, real, xg_pair_element(kernel, pair, 1));
}

xg_value xg_reinterpret(xg_kernel *kernel, xg_value value, xg_type type) {
  if (value.type == type) return value;
  if (value.type == XG_PRED) value = xg_cast(kernel, value, XG_U8);
  if (value.type == XG_C64) value = complex_to_bits(kernel, value);
  if (type == XG_PRED) return xg_cast(kernel, (xg_value){value.handle, XG_U8}, XG_PRED);
  if (type == XG_C64) return complex_from_bits(kernel, value);
  return (xg_value){LLVMBuildBitCast(kernel->builder, value.handle, kernel->types[type], ""), type};
}

// Half of a packed register widens with one shift or mask, without being unpacked.
static xg_value widen_bf16(xg_kernel *kernel, xg_value value) {
  int position = 0;
  LLVMValueRef pair = xg_llvm_source_vector(value.handle, &position);
  if (!pair)
    return (xg_value){LLVMBuildFPExt(kernel->builder, value.handle, kernel->types[XG_F32], ""),
                      XG_F32};
  xg_value word = {LLVMBuildBitCast(kernel->builder, pair, kernel->types[XG_U32], ""), XG_U32};
  return xg_reinterpret(kernel,
                        position == 0 ? xg_shift_left_integer(kernel, word, 16)
                                      : xg_and_integer(kernel, word, 0xffff0000),
                        XG_F32);
}

xg_value xg_round_to(xg_kernel *kernel, xg_value value, xg_type type) {
  if (value.type == type) return value;
  bool is_pair = LLVMGetTypeKind(LLVMTypeOf(value.handle)) == LLVMVectorTypeKind;
  if (value.type == XG_BF16 && !is_pair)
    return xg_round_to(kernel, widen_bf16(kernel, value), type);
  LLVMOpcode opcode = xg_is_signed(value.type)                        ? LLVMSIToFP
                      : !xg_is_float(value.type)                      ? LLVMUIToFP
                      : xg_type_bits(value.type) < xg_type_bits(type) ? LLVMFPExt
                                                                      : LLVMFPTrunc;
  LLVMTypeRef result = is_pair ? LLVMVectorType(kernel->types[type], 2) : kernel->types[type];
  return (xg_value){LLVMBuildCast(kernel->builder, opcode, value.handle, result, ""), type};
}

xg_value xg_apply(xg_kernel *kernel, xg_primitive primitive, xg_value value) {
  bool is_float = xg_is_float(value.type);
  xg_value never_poison[] = {value, xg_integer(kernel, XG_PRED, false)};
  switch (primitive) {
    case XG_PRIMITIVE_NEGATE:
      return (xg_value){
          (is_float ? LLVMBuildFNeg : LLVMBuildNeg)(kernel->builder, value.handle, ""), value.type};
    case XG_PRIMITIVE_ABS:
      return is_float ? intrinsic(kernel, "llvm.fabs", 1, &value)
                      : intrinsic(kernel, "llvm.abs", 2, never_poison);
    case XG_PRIMITIVE_FLOOR: return intrinsic(kernel, "llvm.floor", 1, &value);
    case XG_PRIMITIVE_CEIL: return intrinsic(kernel, "llvm.ceil", 1, &value);
    case XG_PRIMITIVE_NEAREST_EVEN: return intrinsic(kernel, "llvm.rint", 1, &value);
    case XG_PRIMITIVE_SQRT: return intrinsic(kernel, "llvm.sqrt", 1, &value);
    case XG_PRIMITIVE_POPULATION: return intrinsic(kernel, "llvm.ctpop", 1, &value);
    case XG_PRIMITIVE_LEADING_ZEROS: return intrinsic(kernel, "llvm.ctlz", 2, never_poison);
  }
  XG_UNREACHABLE();
}

xg_value xg_copy_sign(xg_kernel *kernel, xg_value magnitude, xg_value sign) {
  return intrinsic(kernel, "llvm.copysign", 2, (xg_value[]){magnitude, sign});
}

LLVMValueRef xg_llvm_source_vector(LLVMValueRef element, int *out_position) {
  if (!LLVMIsAExtractElementInst(element)) return NULL;
  *out_position = (int)LLVMConstIntGetZExtValue(LLVMGetOperand(element, 1));
  return LLVMGetOperand(element, 0);
}

static LLVMValueRef existing_vector(int count, const LLVMValueRef *elements) {
  int position = 0;
  LLVMValueRef vector = xg_llvm_source_vector(elements[0], &position);
  if (!vector || (int)LLVMGetVectorSize(LLVMTypeOf(vector)) != count) return NULL;
  for (int i = 0; i < count; i++)
    if (xg_llvm_source_vector(elements[i], &position) != vector || position != i) return NULL;
  return vector;
}

LLVMValueRef xg_llvm_build_vector(xg_kernel *kernel, int count, const LLVMValueRef *elements) {
  LLVMValueRef vector = existing_vector(count, elements);
  if (vector) return vector;
  vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(elements[0]), count));
  for (int i = 0; i < count; i++)
    vector =
        LLVMBuildInsertElement(kernel->builder, vector, elements[i], xg_llvm_i32(kernel, i), "");
  return vector;
}

xg_value xg_pack_pair(xg_kernel *kernel, xg_value low, xg_value high) {
  return (xg_value){xg_llvm_build_vector(kernel, 2, (LLVMValueRef[]){low.handle, high.handle}),
                    low.type};
}

xg_value xg_pair_element(xg_kernel *kernel, xg_value pair, int position) {
  return (xg_value){
      LLVMBuildExtractElement(kernel->builder, pair.handle, xg_llvm_i32(kernel, position), ""),
      pair.type};
}

xg_value xg_make_complex(xg_kernel *kernel, xg_value real, xg_value imaginary) {
  xg_type type = real.type == XG_F32 ? XG_C64 : XG_C128;
  LLVMValueRef value = LLVMGetPoison(kernel->types[type]);
  value = LLVMBuildInsertValue(kernel->builder, value, real.handle, 0, "");
  return (xg_value){LLVMBuildInsertValue(kernel->builder, value, imaginary.handle, 1, ""), type};
}

xg_value xg_complex_part(xg_kernel *kernel, xg_value value, int position) {
  return (xg_value){LLVMBuildExtractValue(kernel->builder, value.handle, position, ""),
                    xg_component_type(value.type)};
}
