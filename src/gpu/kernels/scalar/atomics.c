// Spelled in PTX, because LLVM's own atomics lose their scope in some versions.
#include "gpu/kernels/scalar/atomics.h"

static const char *space_of(xg_pointer pointer) {
  return pointer.is_shared ? "relaxed.cta.shared" : "relaxed.gpu.global";
}

// "add.noftz", "max", ..., or NULL.
static const char *operation_name(xg_opcode opcode, xg_type type) {
  if (opcode == XG_OPCODE_ADD && (type == XG_F16 || type == XG_BF16)) return "add.noftz";
  if (xg_type_bits(type) < 32 || xg_is_complex(type)) return NULL;
  if (opcode == XG_OPCODE_ADD) return "add";
  if (xg_is_float(type)) return NULL;
  switch (opcode) {
    case XG_OPCODE_MINIMUM: return "min";
    case XG_OPCODE_MAXIMUM: return "max";
    case XG_OPCODE_AND: return "and";
    case XG_OPCODE_OR: return "or";
    case XG_OPCODE_XOR: return "xor";
    default: return NULL;
  }
}

static const char *operand_type_name(xg_opcode opcode, xg_type type) {
  bool is_wide = xg_type_bits(type) == 64;
  if (xg_is_float(type) || opcode == XG_OPCODE_MINIMUM || opcode == XG_OPCODE_MAXIMUM)
    return xg_type_name(type);
  if (opcode == XG_OPCODE_ADD) return is_wide ? "u64" : "u32";
  return is_wide ? "b64" : "b32";
}

bool xg_has_native_atomic(const xg_target *target, xg_opcode opcode, xg_type type) {
  return operation_name(opcode, type) && (type != XG_BF16 || target->architecture >= 90);
}

int xg_native_atomic_width(const xg_target *target, xg_opcode opcode, xg_type type) {
  if (!xg_has_native_atomic(target, opcode, type) || !xg_is_float(type) || type == XG_F64) return 1;
  return (target->architecture >= 90 ? XG_VECTOR_BYTES : 4) / xg_type_bytes(type);
}

static xg_value access_memory(xg_kernel *kernel, const char *text, const xg_type *result_type,
                              int count, const xg_value *operands) {
  xg_value result = {0};
  xg_emit_assembly(kernel,
                   (xg_assembly){text, result_type != NULL, result_type, count, operands, true},
                   &result);
  return result;
}

// Pairs of 16-bit floats fill a register, and up to four registers go in one instruction.
static void update_once(xg_kernel *kernel, xg_opcode opcode, xg_pointer pointer, xg_value address,
                        int count, const xg_value *values) {
  int per_register = xg_type_bytes(pointer.type) == 2 && count > 1 ? 2 : 1;
  int registers = count / per_register;
  xg_value operands[5] = {address};
  for (int i = 0; i < count; i += per_register)
    operands[1 + i / per_register] =
        per_register == 2 ? xg_pack_word(kernel, &values[i]) : values[i];
  const char *text =
      xg_arena_printf(xg_kernel_arena(kernel), "red.%s.%s%s.%s%s [$0], %s;", space_of(pointer),
                      operation_name(opcode, pointer.type),
                      registers == 4   ? ".v4"
                      : registers == 2 ? ".v2"
                                       : "",
                      operand_type_name(opcode, pointer.type), per_register == 2 ? "x2" : "",
                      registers == 4   ? "{$1, $2, $3, $4}"
                      : registers == 2 ? "{$1, $2}"
                                       : "$1");
  access_memory(kernel, text, NULL, 1 + registers, operands);
}

void xg_atomic_update(xg_kernel *kernel, xg_opcode opcode, xg_pointer pointer, xg_value offset,
                      int count, const xg_value *values) {
  int width = pointer.is_shared
                  ? 1
                  : xg_native_atomic_width(xg_kernel_target(kernel), opcode, pointer.type);
  width = (int)xg_min(width, count);
  pointer = xg_advance(kernel, pointer, offset);
  for (int i = 0; i < count; i += width)
    update_once(kernel, opcode, pointer, xg_address(kernel, pointer, xg_s32(kernel, i)), width,
                &values[i]);
}

xg_value xg_atomic_add(xg_kernel *kernel, xg_pointer pointer, xg_value offset, xg_value value) {
  const char *text = xg_arena_printf(xg_kernel_arena(kernel), "atom.%s.%s.%s $0, [$1], $2;",
                                     space_of(pointer), operation_name(XG_OPCODE_ADD, value.type),
                                     operand_type_name(XG_OPCODE_ADD, value.type));
  xg_value operands[] = {xg_address(kernel, pointer, offset), value};
  return access_memory(kernel, text, &value.type, 2, operands);
}

xg_value xg_compare_and_swap(xg_kernel *kernel, xg_pointer pointer, xg_value offset,
                             xg_value expected, xg_value desired) {
  const char *text = xg_arena_printf(xg_kernel_arena(kernel), "atom.%s.cas.b%d $0, [$1], $2, $3;",
                                     space_of(pointer), xg_type_bits(pointer.type));
  xg_value operands[] = {xg_address(kernel, pointer, offset), expected, desired};
  return access_memory(kernel, text, &pointer.type, 3, operands);
}

xg_value xg_load_relaxed(xg_kernel *kernel, xg_pointer pointer, xg_value offset) {
  const char *text = xg_arena_printf(xg_kernel_arena(kernel), "ld.%s.b%d $0, [$1];",
                                     space_of(pointer), xg_type_bits(pointer.type));
  xg_value address = xg_address(kernel, pointer, offset);
  return access_memory(kernel, text, &pointer.type, 1, &address);
}

void xg_store_relaxed(xg_kernel *kernel, xg_pointer pointer, xg_value offset, xg_value value) {
  const char *text = xg_arena_printf(xg_kernel_arena(kernel), "st.%s.b%d [$0], $1;",
                                     space_of(pointer), xg_type_bits(pointer.type));
  xg_value operands[] = {xg_address(kernel, pointer, offset), value};
  access_memory(kernel, text, NULL, 2, operands);
}

static xg_value increment(xg_kernel *kernel, const char *text, xg_value address, xg_value total) {
  xg_value operands[] = {address, xg_add_integer(kernel, total, -1)};
  return access_memory(kernel, text, &operands[1].type, 2, operands);
}

xg_value xg_count_arrival_at(xg_kernel *kernel, xg_value address, xg_value total) {
  return increment(kernel, "atom.relaxed.gpu.global.inc.u32 $0, [$1], $2;", address, total);
}

xg_value xg_count_arrival_and_acquire(xg_kernel *kernel, xg_value address, xg_value total) {
  return increment(kernel, "atom.acquire.gpu.global.inc.u32 $0, [$1], $2;", address, total);
}

xg_value xg_count_arrival(xg_kernel *kernel, xg_pointer counters, xg_value offset, int64_t total) {
  return xg_count_arrival_at(kernel, xg_address(kernel, counters, offset), xg_s32(kernel, total));
}

xg_value xg_take_ticket(xg_kernel *kernel, xg_pointer counter, int64_t total) {
  xg_pointer ticket = xg_shared_array(kernel, XG_S32, 1);
  xg_value zero = xg_s32(kernel, 0);
  XG_IF(kernel, xg_compare(kernel, XG_EQ, xg_thread_index(kernel), zero)) {
    xg_store(kernel, ticket, zero, xg_count_arrival(kernel, counter, zero, total));
  }
  xg_barrier(kernel);
  return xg_load(kernel, ticket, zero);
}
