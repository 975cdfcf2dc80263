// Turns a kernel's source into an LLVM function, whose parameters are the table of buffers and then
// any tensor maps.
#include "gpu/llvm/kernel.h"

#include <string.h>

#include "gpu/llvm/compatibility.h"
#include "gpu/llvm/libdevice.h"

xg_arena *xg_kernel_arena(xg_kernel *kernel) { return &kernel->arena; }
const xg_target *xg_kernel_target(const xg_kernel *kernel) { return kernel->target; }
int64_t xg_kernel_threads(const xg_kernel *kernel) { return kernel->team.threads; }

static unsigned attribute_kind(const char *name) {
  return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

LLVMAttributeRef xg_llvm_attribute(LLVMContextRef context, const char *name, uint64_t value) {
  return LLVMCreateEnumAttribute(context, attribute_kind(name), value);
}

void xg_llvm_set_metadata(xg_kernel *kernel, LLVMValueRef instruction, const char *kind, int count,
                          LLVMValueRef *operands) {
  LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(kernel->context, kind, strlen(kind)),
                  LLVMMDNodeInContext(kernel->context, operands, count));
}

LLVMValueRef xg_llvm_call_intrinsic(xg_kernel *kernel, const char *name, int count,
                                    LLVMValueRef *operands) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  assert(id != 0);
  LLVMTypeRef overload = LLVMIntrinsicIsOverloaded(id) ? LLVMTypeOf(operands[0]) : NULL;
  LLVMValueRef callee =
      LLVMGetIntrinsicDeclaration(kernel->module, id, &overload, overload != NULL);
  return LLVMBuildCall2(kernel->builder, LLVMGlobalGetValueType(callee), callee, operands, count,
                        "");
}

static LLVMTypeRef register_type(LLVMContextRef context, xg_type type) {
  switch (type) {
    case XG_PRED: return LLVMInt1TypeInContext(context);
    case XG_F16: return LLVMHalfTypeInContext(context);
    case XG_BF16: return LLVMBFloatTypeInContext(context);
    case XG_F32: return LLVMFloatTypeInContext(context);
    case XG_F64: return LLVMDoubleTypeInContext(context);
    case XG_C64:
    case XG_C128: {
      LLVMTypeRef part = register_type(context, xg_component_type(type));
      return LLVMStructTypeInContext(context, (LLVMTypeRef[]){part, part}, 2, false);
    }
    case XG_TOKEN:
    case XG_TUPLE: return NULL;
    default: return LLVMIntTypeInContext(context, xg_type_bits(type));
  }
}

static void pass_by_value(LLVMValueRef function, int parameter, LLVMTypeRef type, int alignment) {
  LLVMContextRef context = LLVMGetTypeContext(type);
  LLVMAddAttributeAtIndex(function, 1 + parameter,
                          LLVMCreateTypeAttribute(context, attribute_kind("byval"), type));
  LLVMAddAttributeAtIndex(function, 1 + parameter, xg_llvm_attribute(context, "align", alignment));
}

// The table is passed by value and only ever loaded from, so it stays in parameter space.
static LLVMValueRef declare_function(xg_kernel *kernel) {
  enum { TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64 };
  LLVMContextRef context = kernel->context;
  int count = 1 + kernel->source->tensor_map_count;
  LLVMTypeRef *parameters = XG_NEW_ARRAY(&kernel->arena, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) parameters[i] = LLVMPointerTypeInContext(context, 0);
  LLVMTypeRef table = LLVMArrayType2(LLVMPointerTypeInContext(context, XG_GLOBAL_ADDRESS_SPACE),
                                     xg_max(kernel->source->buffer_count, 1));
  LLVMValueRef function =
      LLVMAddFunction(kernel->module, kernel->source->name,
                      LLVMFunctionType(LLVMVoidTypeInContext(context), parameters, count, false));
  pass_by_value(function, 0, table, sizeof(uint64_t));
  for (int i = 1; i < count; i++)
    pass_by_value(function, i, LLVMArrayType2(kernel->types[XG_U8], TENSOR_MAP_BYTES),
                  TENSOR_MAP_ALIGNMENT);
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                          xg_llvm_attribute(context, "convergent", 0));
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                          xg_llvm_attribute(context, "nounwind", 0));
  xg_llvm_mark_kernel(function, kernel->source->threads, kernel->source->resident_blocks);
  return function;
}

int64_t xg_llvm_add_kernel(LLVMModuleRef module, const xg_target *target,
                           const xg_kernel_source *source) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  xg_kernel kernel = {.target = target, .source = source, .context = context, .module = module};
  kernel.team.threads = (int)source->threads;
  for (int type = 0; type < XG_TYPE_COUNT; type++)
    kernel.types[type] = register_type(context, (xg_type)type);
  XG_PUSH(&kernel.arena, &kernel.scope_is_open, true);
  kernel.function = declare_function(&kernel);
  kernel.builder = LLVMCreateBuilderInContext(context);

  // The entry block holds only variables.
  LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(context, kernel.function, "");
  LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(context, kernel.function, "");
  LLVMPositionBuilderAtEnd(kernel.builder, entry);
  LLVMBuildBr(kernel.builder, body);
  LLVMPositionBuilderAtEnd(kernel.builder, body);
  source->emit(&kernel, source->state);
  assert(kernel.scopes.count == 0);
  LLVMBuildRetVoid(kernel.builder);

  xg_keep_repeated_math_out_of_line(&kernel);
  LLVMDisposeBuilder(kernel.builder);
  xg_arena_release(&kernel.arena);
  return kernel.peak_shared_bytes;
}
