// The state behind the kernel builder, shared by the files that implement it.
//
// In registers a pred is i1, an integer has its exact width, a float narrower than 16 bits is the
// integer of its bits, and a complex number is a struct of its parts.
#ifndef XG_GPU_LLVM_KERNEL_H
#define XG_GPU_LLVM_KERNEL_H

#include <llvm-c/Core.h>

#include "gpu/llvm/backend.h"
#include "gpu/llvm/hopper.h"

enum { XG_GLOBAL_ADDRESS_SPACE = 1, XG_SHARED_ADDRESS_SPACE = 3 };

typedef enum { XG_SCOPE_BRANCH, XG_SCOPE_COUNTED, XG_SCOPE_WHILE } xg_scope_kind;

typedef struct {
  xg_scope_kind kind;
  int number;
  bool is_entered, stays_rolled;
  LLVMBasicBlockRef head;  // Where a loop repeats from.
  LLVMBasicBlockRef exit;
  xg_value index, end;
  int64_t step;
} xg_scope;

struct xg_kernel {
  xg_arena arena;
  const xg_target *target;
  const xg_kernel_source *source;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMTypeRef types[XG_TYPE_COUNT];
  XG_VECTOR(xg_scope) scopes;  // The open ones, outermost first.
  XG_VECTOR(bool) scope_is_open;
  XG_VECTOR(LLVMValueRef) math_calls;
  xg_team team;
  int register_arrays;
  int64_t shared_bytes, peak_shared_bytes;
};

// Adds the kernel to the module. Returns the bytes of dynamic shared memory that it needs.
int64_t xg_llvm_add_kernel(LLVMModuleRef module, const xg_target *target,
                           const xg_kernel_source *source);

static inline LLVMTypeRef xg_llvm_integer_type(const xg_kernel *kernel, int bits) {
  return LLVMIntTypeInContext(kernel->context, (unsigned)bits);
}
static inline LLVMValueRef xg_llvm_i32(const xg_kernel *kernel, int64_t value) {
  return LLVMConstInt(kernel->types[XG_S32], (uint32_t)value, false);
}

LLVMAttributeRef xg_llvm_attribute(LLVMContextRef context, const char *name, uint64_t value);
void xg_llvm_set_metadata(xg_kernel *kernel, LLVMValueRef instruction, const char *kind, int count,
                          LLVMValueRef *operands);
// An overloaded intrinsic takes the type of its first operand.
LLVMValueRef xg_llvm_call_intrinsic(xg_kernel *kernel, const char *name, int count,
                                    LLVMValueRef *operands);
// The vector that `element` was extracted from, or NULL.
LLVMValueRef xg_llvm_source_vector(LLVMValueRef element, int *out_position);
LLVMValueRef xg_llvm_build_vector(xg_kernel *kernel, int count, const LLVMValueRef *elements);

#endif
