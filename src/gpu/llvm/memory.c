// The builder's loads and stores. An address is a register plus a constant, so that unrolled
// accesses share the register; narrow elements travel in 32-bit words.
#include "gpu/llvm/kernel.h"

enum { WORD_BYTES = 4 };
// How deep in an offset a constant is looked for, as LLVM's separate-const-offset-from-gep would.
// The walk has no memo; six is also the limit of LLVM's own value tracking.
enum { SPLIT_DEPTH = 6 };

static LLVMValueRef step_by(xg_kernel *kernel, LLVMValueRef address, int stride, xg_value count) {
  int64_t constant = 0;
  if (xg_is_constant_integer(count, &constant) && constant == 0) return address;
  LLVMTypeRef unit = LLVMArrayType2(kernel->types[XG_U8], stride);
  return LLVMBuildGEP2(kernel->builder, unit, address, &count.handle, 1, "");
}

xg_pointer xg_buffer_pointer(xg_kernel *kernel, xg_value position, xg_type type,
                             bool is_read_only) {
  LLVMTypeRef pointer = LLVMPointerTypeInContext(kernel->context, XG_GLOBAL_ADDRESS_SPACE);
  LLVMValueRef entry = LLVMBuildInBoundsGEP2(
      kernel->builder, pointer, LLVMGetParam(kernel->function, 0), &position.handle, 1, "");
  LLVMValueRef address = LLVMBuildLoad2(kernel->builder, pointer, entry, "");
  xg_llvm_set_metadata(kernel, address, "invariant.load", 0, NULL);
  return (xg_pointer){.address = address, .type = type, .is_read_only = is_read_only};
}

static LLVMValueRef shared_region(xg_kernel *kernel) {
  static const char name[] = "xg_shared_memory";
  LLVMValueRef region = LLVMGetNamedGlobal(kernel->module, name);
  if (region) return region;
  region = LLVMAddGlobalInAddressSpace(kernel->module, LLVMArrayType2(kernel->types[XG_U8], 0),
                                       name, XG_SHARED_ADDRESS_SPACE);
  LLVMSetAlignment(region, XG_VECTOR_BYTES);
  return region;
}

xg_pointer xg_shared_array(xg_kernel *kernel, xg_type type, int64_t count) {
  xg_pointer array = {shared_region(kernel), kernel->shared_bytes, type, .is_shared = true};
  kernel->shared_bytes += xg_round_up(count * xg_type_bytes(type), XG_VECTOR_BYTES);
  kernel->peak_shared_bytes = xg_max(kernel->peak_shared_bytes, kernel->shared_bytes);
  return array;
}

void xg_reuse_shared_memory(xg_kernel *kernel) { kernel->shared_bytes = 0; }

// An integer as `variable + constant`, in wrapping arithmetic.
typedef struct {
  xg_value variable;
  uint64_t constant;
} split_offset;

static split_offset split(xg_kernel *kernel, xg_value value, int depth) {
  if (LLVMIsAConstantInt(value.handle))
    return (split_offset){xg_integer(kernel, value.type, 0),
                          LLVMConstIntGetSExtValue(value.handle)};
  split_offset whole = {value, 0};
  if (depth == 0 || !LLVMIsABinaryOperator(value.handle)) return whole;
  LLVMOpcode opcode = LLVMGetInstructionOpcode(value.handle);
  xg_value first = {LLVMGetOperand(value.handle, 0), value.type};
  xg_value second = {LLVMGetOperand(value.handle, 1), value.type};
  int64_t factor = 0;
  if (opcode == LLVMAdd || opcode == LLVMSub) {
    split_offset left = split(kernel, first, depth - 1), right = split(kernel, second, depth - 1);
    if (left.constant == 0 && right.constant == 0) return whole;
    if (opcode == LLVMAdd)
      return (split_offset){xg_add(kernel, left.variable, right.variable),
                            left.constant + right.constant};
    return (split_offset){xg_subtract(kernel, left.variable, right.variable),
                          left.constant - right.constant};
  }
  if (opcode != LLVMMul || !xg_is_constant_integer(second, &factor)) return whole;
  split_offset left = split(kernel, first, depth - 1);
  if (left.constant == 0) return whole;
  return (split_offset){xg_multiply(kernel, left.variable, second),
                        left.constant * (uint64_t)factor};
}

// An s32 offset lies in [0, 2^31). Less a positive constant it still fits s32, and less a negative
// one it fits u32, so either way the variable part widens exactly. A u32 has no such room.
xg_pointer xg_advance(xg_kernel *kernel, xg_pointer pointer, xg_value offset) {
  int bytes = xg_type_bytes(pointer.type);
  bool is_wide = xg_type_bits(offset.type) == 64;
  if (!is_wide && (offset.type != XG_U32 || pointer.is_shared))
    offset = xg_cast(kernel, offset, XG_S32);
  if (offset.type == XG_U32 && LLVMIsAConstantInt(offset.handle))
    return xg_advance(kernel, pointer, xg_cast(kernel, offset, XG_S64));
  split_offset parts = split(kernel, offset, offset.type == XG_U32 ? 0 : SPLIT_DEPTH);
  int64_t constant = is_wide ? (int64_t)parts.constant : (int32_t)parts.constant;
  if (!is_wide && constant < 0 && !pointer.is_shared) parts.variable.type = XG_U32;
  pointer.address =
      step_by(kernel, pointer.address, bytes, xg_cast(kernel, parts.variable, XG_S64));
  pointer.displacement = (int64_t)((uint64_t)pointer.displacement + (uint64_t)constant * bytes);
  return pointer;
}

xg_pointer xg_retype(xg_pointer pointer, xg_type type) {
  pointer.type = type;
  return pointer;
}

static LLVMValueRef resolve(xg_kernel *kernel, xg_pointer pointer) {
  return step_by(kernel, pointer.address, 1, xg_integer(kernel, XG_S64, pointer.displacement));
}

xg_pointer xg_select_pointer(xg_kernel *kernel, xg_value condition, xg_pointer on_true,
                             xg_pointer on_false) {
  LLVMValueRef first = resolve(kernel, on_true), second = resolve(kernel, on_false);
  on_true.address = LLVMBuildSelect(kernel->builder, condition.handle, first, second, "");
  on_true.displacement = 0;
  return on_true;
}

xg_value xg_address(xg_kernel *kernel, xg_pointer pointer, xg_value offset) {
  xg_type type = pointer.is_shared ? XG_U32 : XG_U64;
  pointer = xg_advance(kernel, pointer, offset);
  xg_value base = {LLVMBuildPtrToInt(kernel->builder, pointer.address, kernel->types[type], ""),
                   type};
  return xg_add_integer(kernel, base, pointer.displacement);
}

// How elements look in memory: preds and sub-byte types fill a byte, and the rest are unchanged.

static bool is_padded(xg_type type) { return type == XG_PRED || xg_type_bits(type) < 8; }

static LLVMTypeRef stored_type(const xg_kernel *kernel, xg_type type) {
  return kernel->types[is_padded(type) ? XG_U8 : type];
}

static LLVMValueRef to_stored(xg_kernel *kernel, xg_value value) {
  return LLVMBuildZExtOrBitCast(kernel->builder, value.handle, stored_type(kernel, value.type), "");
}

static xg_value from_stored(xg_kernel *kernel, LLVMValueRef stored, xg_type type) {
  if (type == XG_PRED) return xg_cast(kernel, (xg_value){stored, XG_U8}, XG_PRED);
  return (xg_value){LLVMBuildTruncOrBitCast(kernel->builder, stored, kernel->types[type], ""),
                    type};
}

xg_value xg_to_stored_bits(xg_kernel *kernel, xg_value value) {
  if (is_padded(value.type)) return (xg_value){to_stored(kernel, value), XG_U8};
  return xg_reinterpret(kernel, value, xg_integer_type(xg_type_bits(value.type), false));
}

xg_value xg_from_stored_bits(xg_kernel *kernel, xg_value bits, xg_type type) {
  return is_padded(type) ? from_stored(kernel, bits.handle, type)
                         : xg_reinterpret(kernel, bits, type);
}

static LLVMValueRef element_of(xg_kernel *kernel, LLVMValueRef vector, int position) {
  return LLVMBuildExtractElement(kernel->builder, vector, xg_llvm_i32(kernel, position), "");
}

xg_value xg_pack_word(xg_kernel *kernel, const xg_value *values) {
  int count = WORD_BYTES / xg_type_bytes(values[0].type);
  if (count == 1) return xg_reinterpret(kernel, values[0], XG_U32);
  LLVMValueRef elements[WORD_BYTES] = {0};
  for (int i = 0; i < count; i++) elements[i] = to_stored(kernel, values[i]);
  LLVMValueRef vector = xg_llvm_build_vector(kernel, count, elements);
  return (xg_value){LLVMBuildBitCast(kernel->builder, vector, kernel->types[XG_U32], ""), XG_U32};
}

void xg_unpack_word(xg_kernel *kernel, xg_value word, xg_type type, xg_value *out_values) {
  int count = WORD_BYTES / xg_type_bytes(type);
  if (count == 1) {
    out_values[0] = xg_reinterpret(kernel, word, type);
    return;
  }
  LLVMValueRef vector = LLVMBuildBitCast(kernel->builder, word.handle,
                                         LLVMVectorType(stored_type(kernel, type), count), "");
  for (int i = 0; i < count; i++)
    out_values[i] = from_stored(kernel, element_of(kernel, vector, i), type);
}

// One access moves `count` units of one type. A unit holds several elements, one, or half of one.
typedef struct {
  xg_type unit;
  int count, bytes;
} access_format;

static access_format format_access(xg_type type, int elements) {
  int bytes = elements * xg_type_bytes(type);
  xg_type unit = xg_component_type(type);
  if (xg_type_bytes(type) < WORD_BYTES && bytes >= WORD_BYTES) unit = XG_U32;
  return (access_format){unit, bytes / xg_type_bytes(unit), bytes};
}

static void load_once(xg_kernel *kernel, xg_pointer pointer, int count, xg_value *out_values) {
  access_format access = format_access(pointer.type, count);
  LLVMTypeRef type = stored_type(kernel, access.unit);
  if (access.count > 1) type = LLVMVectorType(type, access.count);
  LLVMValueRef load = LLVMBuildLoad2(kernel->builder, type, resolve(kernel, pointer), "");
  LLVMSetAlignment(load, access.bytes);
  if (pointer.is_read_only) xg_llvm_set_metadata(kernel, load, "invariant.load", 0, NULL);

  xg_value units[XG_VECTOR_BYTES / WORD_BYTES] = {0};
  for (int i = 0; i < access.count; i++)
    units[i] =
        from_stored(kernel, access.count > 1 ? element_of(kernel, load, i) : load, access.unit);
  if (access.count > count) {
    for (int i = 0; i < access.count; i += 2)
      out_values[i / 2] = xg_make_complex(kernel, units[i], units[i + 1]);
  } else if (access.count < count) {
    for (int i = 0; i < access.count; i++)
      xg_unpack_word(kernel, units[i], pointer.type, &out_values[i * count / access.count]);
  } else {
    for (int i = 0; i < count; i++) out_values[i] = units[i];
  }
}

static void store_once(xg_kernel *kernel, xg_pointer pointer, int count, const xg_value *values) {
  assert(LLVMTypeOf(values[0].handle) == kernel->types[pointer.type]);
  assert(!pointer.is_read_only);
  access_format access = format_access(pointer.type, count);
  LLVMValueRef units[XG_VECTOR_BYTES / WORD_BYTES] = {0};
  for (int i = 0; i < access.count; i++) {
    const xg_value *first = &values[i * count / access.count];
    units[i] = access.count > count   ? xg_complex_part(kernel, *first, i % 2).handle
               : access.count < count ? xg_pack_word(kernel, first).handle
                                      : to_stored(kernel, *first);
  }
  LLVMValueRef stored =
      access.count > 1 ? xg_llvm_build_vector(kernel, access.count, units) : units[0];
  LLVMValueRef store = LLVMBuildStore(kernel->builder, stored, resolve(kernel, pointer));
  LLVMSetAlignment(store, access.bytes);
  LLVMSetVolatile(store, pointer.is_contended);
}

static int elements_per_access(xg_type type, int count) {
  assert(count == xg_ceil_power_of_two(count));
  return (int)xg_min(count, XG_VECTOR_BYTES / xg_type_bytes(type));
}

void xg_load_vector(xg_kernel *kernel, xg_pointer pointer, xg_value offset, int count,
                    xg_value *out_values) {
  int width = elements_per_access(pointer.type, count);
  pointer = xg_advance(kernel, pointer, offset);
  for (int i = 0; i < count; i += width, pointer.displacement += XG_VECTOR_BYTES)
    load_once(kernel, pointer, width, &out_values[i]);
}

void xg_store_vector(xg_kernel *kernel, xg_pointer pointer, xg_value offset, int count,
                     const xg_value *values) {
  int width = elements_per_access(pointer.type, count);
  pointer = xg_advance(kernel, pointer, offset);
  for (int i = 0; i < count; i += width, pointer.displacement += XG_VECTOR_BYTES)
    store_once(kernel, pointer, width, &values[i]);
}

xg_value xg_load(xg_kernel *kernel, xg_pointer pointer, xg_value offset) {
  xg_value value = {0};
  load_once(kernel, xg_advance(kernel, pointer, offset), 1, &value);
  return value;
}

void xg_store(xg_kernel *kernel, xg_pointer pointer, xg_value offset, xg_value value) {
  store_once(kernel, xg_advance(kernel, pointer, offset), 1, &value);
}
