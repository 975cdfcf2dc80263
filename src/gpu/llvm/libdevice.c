// Calls into libdevice. Its bitcode is read lazily, so a module pays only for what it calls.
#include "gpu/llvm/libdevice.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <string.h>

#define PREFIX "__nv_"

__asm__(
    ".pushsection .rodata\n"
    ".balign 16\n"
    ".hidden xg_libdevice_begin, xg_libdevice_end\n"
    ".globl xg_libdevice_begin, xg_libdevice_end\n"
    "xg_libdevice_begin: .incbin \"" XG_CUDA_HOME
    "/nvvm/libdevice/libdevice.10.bc\"\n"
    "xg_libdevice_end:\n"
    ".popsection");
extern const char xg_libdevice_begin[], xg_libdevice_end[];

xg_value xg_call_math(xg_kernel *kernel, const char *name, int count, const xg_value *operands) {
  xg_type type = operands[0].type;
  assert(count <= 2 && (type == XG_F32 || type == XG_F64));
  LLVMTypeRef scalar = kernel->types[type];
  LLVMTypeRef signature = LLVMFunctionType(scalar, (LLVMTypeRef[]){scalar, scalar}, count, false);
  const char *symbol =
      xg_arena_printf(&kernel->arena, PREFIX "%s%s", name, type == XG_F32 ? "f" : "");
  LLVMValueRef callee = LLVMGetNamedFunction(kernel->module, symbol);
  if (!callee) callee = LLVMAddFunction(kernel->module, symbol, signature);
  LLVMValueRef arguments[] = {operands[0].handle, operands[count - 1].handle};
  LLVMValueRef call = LLVMBuildCall2(kernel->builder, signature, callee, arguments, count, "");
  static const char *const purity[] = {"memory", "nounwind", "willreturn"};
  for (int i = 0; i < XG_LENGTH(purity); i++)
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                             xg_llvm_attribute(kernel->context, purity[i], 0));
  XG_PUSH(&kernel->arena, &kernel->math_calls, call);
  return (xg_value){call, type};
}

// Roughly how many PTX instructions a copy of the function takes, counted in what LLVM 22 makes of
// CUDA 13.0's libdevice. The others are taken to be typical of their width.
static int inlined_size(LLVMValueRef function) {
  static const struct {
    const char *name;
    int size;
  } sizes[] = {{"rsqrtf", 1}, {"rsqrt", 1}, {"roundf", 4}, {"round", 4},   {"expf", 10},
               {"tanhf", 16}, {"logf", 25}, {"erff", 25},  {"expm1f", 25}, {"log1pf", 30},
               {"powf", 110}, {"sinf", 95}, {"cosf", 95},  {"tanf", 95},   {"fmodf", 80}};
  size_t length = 0;
  const char *name = LLVMGetValueName2(function, &length) + strlen(PREFIX);
  for (int i = 0; i < XG_LENGTH(sizes); i++)
    if (strcmp(name, sizes[i].name) == 0) return sizes[i].size;
  return LLVMGetTypeKind(LLVMGetReturnType(LLVMGlobalGetValueType(function))) == LLVMFloatTypeKind
             ? 45
             : 100;
}

// A call costs a few instructions, which only a large function hides. The budgets, in instructions
// for all copies in a kernel, are judgements of ptxas's time against that cost: a function as large
// as sinf is inlined once, and one as small as logf in three places of 16 lanes.
enum { SMALLEST_OUTLINED = 25, INLINING_BUDGET = 180, SMALL_FUNCTION_BUDGET = 1200 };

static bool stays_out_of_line(int size, int64_t calls) {
  int budget = size < 3 * SMALLEST_OUTLINED ? SMALL_FUNCTION_BUDGET : INLINING_BUDGET;
  return size >= SMALLEST_OUTLINED && size * calls > budget;
}

void xg_keep_repeated_math_out_of_line(xg_kernel *kernel) {
  enum { MOST_FUNCTIONS = 64 };
  struct {
    LLVMValueRef callee;
    int calls;
  } tally[MOST_FUNCTIONS] = {0};
  int *entries = XG_NEW_ARRAY(&kernel->arena, int, kernel->math_calls.count);
  for (int i = 0; i < kernel->math_calls.count; i++) {
    LLVMValueRef callee = LLVMGetCalledValue(kernel->math_calls.items[i]);
    int entry = 0;
    while (entry < MOST_FUNCTIONS - 1 && tally[entry].callee && tally[entry].callee != callee)
      entry++;
    tally[entry].callee = callee;
    tally[entry].calls++;
    entries[i] = entry;
  }
  for (int i = 0; i < kernel->math_calls.count; i++) {
    if (stays_out_of_line(inlined_size(tally[entries[i]].callee), tally[entries[i]].calls))
      LLVMAddCallSiteAttribute(kernel->math_calls.items[i], LLVMAttributeFunctionIndex,
                               xg_llvm_attribute(kernel->context, "noinline", 0));
  }
}

static bool calls_libdevice(LLVMModuleRef module) {
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
       function = LLVMGetNextFunction(function)) {
    size_t length = 0;
    if (strncmp(LLVMGetValueName2(function, &length), PREFIX, strlen(PREFIX)) == 0) return true;
  }
  return false;
}

static void relink_definitions(LLVMModuleRef module, LLVMLinkage from, LLVMLinkage to) {
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
       function = LLVMGetNextFunction(function)) {
    if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == from)
      LLVMSetLinkage(function, to);
  }
}

xg_status xg_link_libdevice(LLVMModuleRef module, bool *out_linked) {
  *out_linked = calls_libdevice(module);
  if (!*out_linked) return XG_OK;
  size_t size = (uintptr_t)xg_libdevice_end - (uintptr_t)xg_libdevice_begin;
  LLVMMemoryBufferRef bitcode =
      LLVMCreateMemoryBufferWithMemoryRange(xg_libdevice_begin, size, "libdevice", false);
  LLVMModuleRef library = NULL;
  if (LLVMGetBitcodeModuleInContext2(LLVMGetModuleContext(module), bitcode, &library))
    return xg_internal("LLVM cannot read libdevice");
  LLVMSetTarget(library, LLVMGetTarget(module));
  LLVMSetDataLayout(library, LLVMGetDataLayoutStr(module));
  // The linker copies, and so reads, a link-once function only if something refers to it.
  relink_definitions(library, LLVMExternalLinkage, LLVMLinkOnceODRLinkage);
  if (LLVMLinkModules2(module, library)) return xg_internal("LLVM cannot link libdevice");
  relink_definitions(module, LLVMLinkOnceODRLinkage, LLVMInternalLinkage);
  return XG_OK;
}
