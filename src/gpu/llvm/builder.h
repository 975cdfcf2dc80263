// The thin layer that alone spells LLVM-C, so that an emitter reads like its kernel.
//
// XG_IF, XG_FOR and XG_WHILE run on the device (never `return` or `break` out of one); a C loop
// unrolls. Operations on constants fold. C leaves argument order open, so let at most one argument
// of a call emit code.
#ifndef XG_GPU_LLVM_BUILDER_H
#define XG_GPU_LLVM_BUILDER_H

#include "core/ir/attributes.h"
#include "gpu/target/target.h"

typedef struct xg_kernel xg_kernel;

// A scalar in a register. Its HLO type decides signedness and how it is stored.
typedef struct {
  struct LLVMOpaqueValue *handle;
  xg_type type;
} xg_value;

xg_arena *xg_kernel_arena(xg_kernel *kernel);  // Lives as long as the kernel is being emitted.
const xg_target *xg_kernel_target(const xg_kernel *kernel);
int64_t xg_kernel_threads(const xg_kernel *kernel);  // In one block.

// Constants, of any type.

xg_value xg_integer(xg_kernel *kernel, xg_type type, int64_t value);
xg_value xg_float(xg_kernel *kernel, xg_type type, double value);
xg_value xg_constant(xg_kernel *kernel, const xg_literal *literal, int64_t offset);
static inline xg_value xg_s32(xg_kernel *kernel, int64_t value) {
  return xg_integer(kernel, XG_S32, value);
}
bool xg_is_constant_integer(xg_value value, int64_t *out_integer);

// Machine arithmetic on operands of one type: a pred, an integer, f16, bf16, f32 or f64. Unlike
// HLO's (see scalar/scalar.h) it is undefined for a zero divisor or an oversized shift.

xg_value xg_add(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_subtract(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_multiply(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_divide(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_remainder(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_minimum(xg_kernel *kernel, xg_value left, xg_value right);  // Floats keep NaN.
xg_value xg_maximum(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_and(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_or(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_xor(xg_kernel *kernel, xg_value left, xg_value right);
xg_value xg_not(xg_kernel *kernel, xg_value value);
xg_value xg_shift_left(xg_kernel *kernel, xg_value value, xg_value count);
xg_value xg_shift_right(xg_kernel *kernel, xg_value value, xg_value count);
xg_value xg_fused_multiply_add(xg_kernel *kernel, xg_value left, xg_value right, xg_value addend);
xg_value xg_compare(xg_kernel *kernel, xg_direction direction, xg_value left, xg_value right);
xg_value xg_select(xg_kernel *kernel, xg_value condition, xg_value on_true,
                   xg_value on_false);  // Any type.
// Between integer types and pred, extending by the source's signedness.
xg_value xg_cast(xg_kernel *kernel, xg_value value, xg_type type);
// The same bits as another type of that width.
xg_value xg_reinterpret(xg_kernel *kernel, xg_value value, xg_type type);

// Between integers and the four float types above, to nearest even. Not from a float to an integer.
xg_value xg_round_to(xg_kernel *kernel, xg_value value, xg_type type);

typedef enum {
  XG_PRIMITIVE_NEGATE,
  XG_PRIMITIVE_ABS,
  XG_PRIMITIVE_FLOOR,
  XG_PRIMITIVE_CEIL,
  XG_PRIMITIVE_NEAREST_EVEN,
  XG_PRIMITIVE_SQRT,
  XG_PRIMITIVE_POPULATION,
  XG_PRIMITIVE_LEADING_ZEROS,
} xg_primitive;
xg_value xg_apply(xg_kernel *kernel, xg_primitive primitive, xg_value value);
xg_value xg_copy_sign(xg_kernel *kernel, xg_value magnitude, xg_value sign);
// A libdevice function of f32 or f64 operands, named as in C for double: "exp", "atan2".
xg_value xg_call_math(xg_kernel *kernel, const char *name, int count, const xg_value *operands);

// The same with a C integer on the right.
#define XG_DEFINE_WITH_INTEGER(operation)                                                       \
  static inline xg_value operation##_integer(xg_kernel *kernel, xg_value left, int64_t right) { \
    return operation(kernel, left, xg_integer(kernel, left.type, right));                       \
  }
XG_DEFINE_WITH_INTEGER(xg_add)
XG_DEFINE_WITH_INTEGER(xg_multiply)
XG_DEFINE_WITH_INTEGER(xg_minimum)
XG_DEFINE_WITH_INTEGER(xg_maximum)
XG_DEFINE_WITH_INTEGER(xg_and)
XG_DEFINE_WITH_INTEGER(xg_or)
XG_DEFINE_WITH_INTEGER(xg_xor)
XG_DEFINE_WITH_INTEGER(xg_shift_left)
XG_DEFINE_WITH_INTEGER(xg_shift_right)
// Of a value that is not negative, by a positive divisor.
xg_value xg_divide_integer(xg_kernel *kernel, xg_value value, int64_t divisor);
xg_value xg_remainder_integer(xg_kernel *kernel, xg_value value, int64_t divisor);
static inline xg_value xg_compare_integer(xg_kernel *kernel, xg_direction direction, xg_value left,
                                          int64_t right) {
  return xg_compare(kernel, direction, left, xg_integer(kernel, left.type, right));
}

// Two floats side by side, on which float arithmetic and xg_round_to act at once. A pair of 16-bit
// floats is one register, and packing the halves of a pair again costs nothing.
xg_value xg_pack_pair(xg_kernel *kernel, xg_value low, xg_value high);
xg_value xg_pair_element(xg_kernel *kernel, xg_value pair, int position);

xg_value xg_make_complex(xg_kernel *kernel, xg_value real, xg_value imaginary);
xg_value xg_complex_part(xg_kernel *kernel, xg_value value, int position);  // Zero is the real one.

// Where a thread is, as s32.

xg_value xg_thread_index(xg_kernel *kernel);
xg_value xg_block_index(xg_kernel *kernel);

// Control flow. Variables of any type carry values out of branches and around loops.

typedef struct {
  struct LLVMOpaqueValue *slot;
  xg_type type;
} xg_variable;

xg_variable xg_declare(xg_kernel *kernel, xg_value initial);
xg_value xg_read(xg_kernel *kernel, xg_variable variable);
void xg_write(xg_kernel *kernel, xg_variable variable, xg_value value);

#define XG_IF(kernel, condition) for (xg_begin_if(kernel, condition); xg_emit_body_once(kernel);)
// `step` is a positive C integer, and `end` plus `step` must fit the type of `begin` and `end`.
// `begin` is not negative, unless it is a constant.
#define XG_FOR(kernel, index, begin, end, step) \
  for (xg_value index = xg_begin_for(kernel, begin, end, step); xg_emit_body_once(kernel);)
// The condition is emitted at the head of the loop.
#define XG_WHILE(kernel, condition) \
  for (xg_begin_while(kernel), xg_while_test(kernel, condition); xg_emit_body_once(kernel);)

void xg_begin_if(xg_kernel *kernel, xg_value condition);
void xg_else(xg_kernel *kernel);  // Inside XG_IF: what follows runs when the condition is false.
xg_value xg_begin_for(xg_kernel *kernel, xg_value begin, xg_value end, int64_t step);
void xg_begin_while(xg_kernel *kernel);
void xg_while_test(xg_kernel *kernel, xg_value condition);
bool xg_emit_body_once(xg_kernel *kernel);
// Directly inside a loop: ptxas must not unroll it, which saves compile time and registers.
void xg_keep_rolled(xg_kernel *kernel);

// Each branch and loop body is a scope with a number of its own; the kernel's body is scope zero.
// A value may be used exactly while the scope that it was emitted in is open.
int xg_current_scope(const xg_kernel *kernel);
bool xg_scope_is_open(const xg_kernel *kernel, int scope);

// Memory. Offsets count elements and are non-negative integers of any width.

typedef struct {
  struct LLVMOpaqueValue *address;
  int64_t displacement;  // In bytes; kept apart so that it ends up in the instruction.
  xg_type type;
  bool is_shared;
  bool is_read_only;  // Nothing writes it while the kernel runs, so loads may be `.nc`.
  bool is_contended;  // Other threads may store to it meanwhile; each element is stored whole.
} xg_pointer;

// An entry of the kernel's table of buffers. The position need not be a constant.
xg_pointer xg_buffer_pointer(xg_kernel *kernel, xg_value position, xg_type type, bool is_read_only);
// Shared memory, aligned to 16 bytes, taken from the block's one dynamic region.
xg_pointer xg_shared_array(xg_kernel *kernel, xg_type type, int64_t count);
// Starts again from the region's beginning, for code that other blocks run.
void xg_reuse_shared_memory(xg_kernel *kernel);
xg_pointer xg_advance(xg_kernel *kernel, xg_pointer pointer, xg_value offset);
xg_pointer xg_retype(xg_pointer pointer, xg_type type);
// Between two pointers of one kind.
xg_pointer xg_select_pointer(xg_kernel *kernel, xg_value condition, xg_pointer on_true,
                             xg_pointer on_false);

xg_value xg_load(xg_kernel *kernel, xg_pointer pointer, xg_value offset);
void xg_store(xg_kernel *kernel, xg_pointer pointer, xg_value offset, xg_value value);
// `count` neighbours, a power of two, in accesses of up to 16 bytes. The address must be aligned
// to the whole size or to 16 bytes, whichever is less.
void xg_load_vector(xg_kernel *kernel, xg_pointer pointer, xg_value offset, int count,
                    xg_value *out_values);
void xg_store_vector(xg_kernel *kernel, xg_pointer pointer, xg_value offset, int count,
                     const xg_value *values);

// Starts to copy such neighbours from global to shared memory. The thread may read them once it has
// awaited its copies; from sm_80 on, any number can be under way at no cost in registers.
void xg_start_copy(xg_kernel *kernel, xg_pointer into, xg_pointer from, int count);
void xg_await_copies(xg_kernel *kernel);
// The copies since the last commit are a group, which fills one stage of a ring.
void xg_commit_fills(xg_kernel *kernel);
void xg_await_fills(xg_kernel *kernel, int groups_left_pending);

// Narrow values, `32 / stored bits` of them, as the u32 that holds them in memory, and back.
xg_value xg_pack_word(xg_kernel *kernel, const xg_value *values);
void xg_unpack_word(xg_kernel *kernel, xg_value word, xg_type type, xg_value *out_values);
// A value of up to 64 bits as the unsigned integer that holds it in memory, and back.
xg_value xg_to_stored_bits(xg_kernel *kernel, xg_value value);
xg_value xg_from_stored_bits(xg_kernel *kernel, xg_value bits, xg_type type);

// Threads working together.

void xg_barrier(xg_kernel *kernel);  // The whole block.
// Whether the host has set a u32 in its own memory. The whole block must ask, and gets one answer.
xg_value xg_poll_host_flag(xg_kernel *kernel, xg_pointer flag);
void xg_warp_barrier(xg_kernel *kernel);
void xg_fence(xg_kernel *kernel);  // Acquire and release, over the device.
// Relaxed, over the device. Returns the old value.
xg_value xg_atomic_add(xg_kernel *kernel, xg_pointer pointer, xg_value offset, xg_value value);

typedef enum { XG_SHUFFLE_UP, XG_SHUFFLE_DOWN, XG_SHUFFLE_XOR, XG_SHUFFLE_FROM } xg_shuffle_mode;
// Any type. All 32 lanes must take part.
xg_value xg_shuffle(xg_kernel *kernel, xg_shuffle_mode mode, xg_value value, xg_value lane);

xg_value xg_ballot(xg_kernel *kernel, xg_value condition);  // A u32 with one bit for each lane.
xg_value xg_matching_lanes(xg_kernel *kernel, xg_value integer);  // Those that hold the same value.

// One PTX statement, for what LLVM has no portable spelling of. Results come first, as $0, $1, ...;
// register classes follow from the types. An address operand comes from xg_address.
typedef struct {
  const char *text;
  int result_count;
  const xg_type *result_types;
  int operand_count;
  const xg_value *operands;
  bool has_side_effects;  // Touches memory, or needs the whole warp.
} xg_assembly;
void xg_emit_assembly(xg_kernel *kernel, xg_assembly assembly, xg_value *out_results);
// An instruction without side effects, such as "ex2.approx.f32", on operands in order.
xg_value xg_emit_instruction(xg_kernel *kernel, const char *name, xg_type result_type, int count,
                             const xg_value *operands);
xg_value xg_address(xg_kernel *kernel, xg_pointer pointer,
                    xg_value offset);  // u32 if shared, else u64.

#endif
