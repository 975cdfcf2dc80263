// Within this file a field describes the bits of an LLVM integer, which has no sign: they are the
// field's, extended by its sign or by zeros. Every integer is at least a field of itself.
#include "gpu/llvm/fields.h"

#include "gpu/llvm/kernel.h"
#include "gpu/target/techniques.h"

enum { WORD_BITS = 32, SEARCH_DEPTH = 8 };

static int bits_of(LLVMValueRef value) { return (int)LLVMGetIntTypeWidth(LLVMTypeOf(value)); }

static bool has_opcode(LLVMValueRef value, LLVMOpcode opcode) {
  return LLVMIsAInstruction(value) && LLVMGetInstructionOpcode(value) == opcode;
}

static bool has_constant_operand(LLVMValueRef value, LLVMOpcode opcode, int64_t *out_constant) {
  if (!has_opcode(value, opcode) || !LLVMIsAConstantInt(LLVMGetOperand(value, 1))) return false;
  *out_constant = LLVMConstIntGetSExtValue(LLVMGetOperand(value, 1));
  return true;
}

// Narrow elements are loaded in words (see xg_unpack_word).
static xg_bit_field whole_field(xg_kernel *kernel, LLVMValueRef value) {
  int position = 0, bits = bits_of(value);
  LLVMValueRef vector = xg_llvm_source_vector(value, &position);
  if (vector && has_opcode(vector, LLVMBitCast) &&
      LLVMTypeOf(LLVMGetOperand(vector, 0)) == kernel->types[XG_U32])
    return (xg_bit_field){{LLVMGetOperand(vector, 0), XG_U32}, position * bits, .width = bits};
  LLVMValueRef word = LLVMBuildZExtOrBitCast(kernel->builder, value, kernel->types[XG_U32], "");
  return (xg_bit_field){{word, XG_U32}, .width = bits};
}

static xg_bit_field field_of(xg_kernel *kernel, LLVMValueRef value, int depth);

// One whose bits do not depend on a sign.
static xg_bit_field unsigned_field_of(xg_kernel *kernel, LLVMValueRef value, int depth) {
  xg_bit_field field = field_of(kernel, value, depth);
  if (field.is_signed && field.width < bits_of(value)) return whole_field(kernel, value);
  field.is_signed = false;
  return field;
}

static xg_bit_field signed_field_of(xg_kernel *kernel, LLVMValueRef value, int depth) {
  xg_bit_field field = field_of(kernel, value, depth);
  field.is_signed |= field.width == bits_of(value);
  return field;
}

static xg_bit_field low_bits(xg_bit_field field, int count, bool is_signed) {
  if (count > field.width) return field;
  field.width = count;
  field.is_signed = is_signed;
  return field;
}

// A left shift before an arithmetic one only moves the sign.
static xg_bit_field shifted_field(xg_kernel *kernel, LLVMValueRef shift, int count, int depth) {
  LLVMValueRef operand = LLVMGetOperand(shift, 0);
  int64_t up = 0;
  xg_bit_field field;
  if (has_opcode(shift, LLVMLShr)) {
    field = unsigned_field_of(kernel, operand, depth);
  } else if (has_constant_operand(operand, LLVMShl, &up) && up >= 0 && up <= count) {
    field = low_bits(field_of(kernel, LLVMGetOperand(operand, 0), depth), bits_of(shift) - (int)up,
                     true);
    count -= (int)up;
  } else {
    field = signed_field_of(kernel, operand, depth);
  }
  if (count >= field.width) return whole_field(kernel, shift);
  field.position += count;
  field.width -= count;
  return field;
}

static bool is_made_from_a_word(LLVMValueRef value) {
  if (!LLVMIsAInstruction(value) || LLVMGetNumOperands(value) == 0) return false;
  LLVMValueRef operand = LLVMGetOperand(value, 0);
  return LLVMGetTypeKind(LLVMTypeOf(operand)) == LLVMIntegerTypeKind &&
         bits_of(operand) <= WORD_BITS;
}

static xg_bit_field field_of(xg_kernel *kernel, LLVMValueRef value, int depth) {
  if (depth-- == 0 || !is_made_from_a_word(value)) return whole_field(kernel, value);
  LLVMValueRef operand = LLVMGetOperand(value, 0);
  int64_t constant = 0;
  if (has_opcode(value, LLVMTrunc))
    return low_bits(field_of(kernel, operand, depth), bits_of(value), false);
  if (has_opcode(value, LLVMZExt)) return unsigned_field_of(kernel, operand, depth);
  if (has_opcode(value, LLVMSExt)) return signed_field_of(kernel, operand, depth);
  if (has_constant_operand(value, LLVMAnd, &constant) && constant > 0 &&
      (constant & (constant + 1)) == 0)
    return low_bits(unsigned_field_of(kernel, operand, depth), __builtin_popcountll(constant),
                    false);
  if ((has_constant_operand(value, LLVMLShr, &constant) ||
       has_constant_operand(value, LLVMAShr, &constant)) &&
      constant >= 0 && constant < bits_of(value))
    return shifted_field(kernel, value, (int)constant, depth);
  return whole_field(kernel, value);
}

static xg_bit_field typed_field_of(xg_kernel *kernel, LLVMValueRef value, xg_type type) {
  return (xg_is_signed(type) ? signed_field_of : unsigned_field_of)(kernel, value, SEARCH_DEPTH);
}

static bool never_wraps(xg_bit_field field, xg_type type) {
  int64_t least = field.offset - ((int64_t)field.is_signed << (field.width - 1));
  int64_t floor = -((int64_t)xg_is_signed(type) << (xg_type_bits(type) - 1));
  return llabs(field.offset) < 1 << XG_WIDEST_FIELD && least >= floor &&
         least + ((int64_t)1 << field.width) <= floor + ((int64_t)1 << xg_type_bits(type));
}

bool xg_find_bit_field(xg_kernel *kernel, xg_value value, xg_bit_field *out_field) {
  if (!xg_is_integer(value.type) || value.type == XG_PRED || xg_type_bits(value.type) > WORD_BITS ||
      LLVMIsConstant(value.handle) || !xg_allows(kernel->target, XG_TECHNIQUE_BIT_FIELDS))
    return false;
  int64_t constant = 0;
  bool adds = has_constant_operand(value.handle, LLVMAdd, &constant);
  if (adds || has_constant_operand(value.handle, LLVMSub, &constant)) {
    *out_field = typed_field_of(kernel, LLVMGetOperand(value.handle, 0), value.type);
    out_field->offset = adds ? constant : -constant;
    if (out_field->width <= XG_WIDEST_FIELD && never_wraps(*out_field, value.type)) return true;
  }
  *out_field = typed_field_of(kernel, value.handle, value.type);
  return out_field->width <= XG_WIDEST_FIELD;
}
