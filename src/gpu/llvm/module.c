// Each module has an LLVM context of its own. Emitters write lean IR, so a handful of passes does
// as well as the default pipelines in a tenth of their time.
#include "gpu/llvm/module.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>

#include "gpu/llvm/compatibility.h"
#include "gpu/llvm/errata.h"
#include "gpu/llvm/libdevice.h"

#define CLEAN_UP "function(sroa,early-cse,simplifycfg,adce,loop-mssa(licm))"
static const char plain_passes[] = CLEAN_UP;
// Library functions are cleaned once, before they are copied.
static const char library_passes[] = XG_LLVM_REFLECT_PASS "," CLEAN_UP ",always-inline,globaldce";
static const char triple[] = "nvptx64-nvidia-cuda";

typedef struct {
  const xg_module_request *request;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMTargetMachineRef machine;
  xg_status failure;  // The first that LLVM reported through a handler.
  jmp_buf recovery;
} lowering;

static _Thread_local lowering *current_lowering;

// LLVM ends the process when this returns. Jumping out abandons the context, but spares the host.
static void recover_from_fatal_error(const char *reason) {
  lowering *state = current_lowering;
  if (!state) return;
  state->failure = xg_status_first(state->failure, xg_internal("LLVM gave up: %s", reason));
  longjmp(state->recovery, 1);
}

static void record_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *opaque) {
  if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError) return;
  lowering *state = opaque;
  char *message = LLVMGetDiagInfoDescription(diagnostic);
  state->failure = xg_status_first(state->failure, xg_internal("LLVM: %s", message));
  LLVMDisposeMessage(message);
}

// Strength reduction and the merging of accesses take up to two thirds of code generation, and
// ptxas and the emitters do both anyway. Only process-wide options turn them off, but this copy of
// LLVM is ours alone.
static void initialize_llvm(void) {
  const char *options[] = {
      "xla-gpu", "-disable-lsr", "-disable-block-placement", "-disable-nvptx-load-store-vectorizer",
      // Versions that lack this one ignore it.
      "-opt-disable=slsr,nary-reassociate,separate-const-offset-from-gep,speculative-execution"};
  LLVMParseCommandLineOptions(XG_LENGTH(options), options, NULL);
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMInstallFatalErrorHandler(recover_from_fatal_error);
}

// The lowest that names the architecture, so that old drivers accept it; 8.1 brought large
// parameter tables.
static int ptx_version(int architecture) {
  switch (architecture) {
    case 100: return 86;
    case 120: return 87;
    case 103:
    case 121: return 88;
    case 110: return 90;
    default: return 81;
  }
}

static xg_status take_message(const char *what, char *message) {
  xg_status status = xg_internal("%s: %.2000s", what, message);
  LLVMDisposeMessage(message);
  return status;
}

static xg_status create_module(lowering *state) {
  int architecture = (int)xg_min(state->request->target->architecture, XG_LLVM_NEWEST_ARCHITECTURE);
  char processor[16], features[16], *message = NULL;
  (void)snprintf(processor, sizeof processor, "sm_%d%s", architecture,
                 state->request->architecture_specific ? "a" : "");
  (void)snprintf(features, sizeof features, "+ptx%d", ptx_version(architecture));
  LLVMTargetRef target = NULL;
  if (LLVMGetTargetFromTriple(triple, &target, &message))
    return take_message("LLVM lacks NVPTX", message);
  state->machine =
      LLVMCreateTargetMachine(target, triple, processor, features, LLVMCodeGenLevelLess,
                              LLVMRelocDefault, LLVMCodeModelDefault);
  state->context = LLVMContextCreate();
  LLVMContextSetDiscardValueNames(state->context, true);
  LLVMContextSetDiagnosticHandler(state->context, record_diagnostic, state);
  state->module = LLVMModuleCreateWithNameInContext("kernels", state->context);
  LLVMSetTarget(state->module, triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(state->machine);
  LLVMSetModuleDataLayout(state->module, layout);
  LLVMDisposeTargetData(layout);
  return XG_OK;
}

static xg_status add_kernels(lowering *state) {
  const xg_module_request *request = state->request;
  for (int i = 0; i < request->members.count; i++) {
    const xg_kernel_source *source = &request->sources[request->members.items[i]];
    int64_t bytes = xg_llvm_add_kernel(state->module, request->target, source);
    if (bytes > request->target->shared_bytes_per_block)
      return xg_unsupported("kernel %s needs %lld bytes of shared memory, and sm_%d has %lld",
                            source->name, (long long)bytes, request->target->architecture,
                            (long long)request->target->shared_bytes_per_block);
    request->kernels[request->members.items[i]].dynamic_shared_bytes = bytes;
  }
  char *message = NULL;
  if (LLVMVerifyModule(state->module, LLVMReturnStatusAction, &message))
    return take_message("an emitter wrote invalid LLVM IR", message);
  LLVMDisposeMessage(message);
  return XG_OK;
}

static xg_status optimize(lowering *state) {
  bool uses_library = false;
  XG_TRY(xg_link_libdevice(state->module, &uses_library));
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(state->module, uses_library ? library_passes : plain_passes,
                                     state->machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (!error) return XG_OK;
  char *message = LLVMGetErrorMessage(error);
  xg_status status = xg_internal("LLVM's passes failed: %s", message);
  LLVMDisposeErrorMessage(message);
  return status;
}

static xg_status print(lowering *state, xg_text *out_text) {
  if (state->request->stop_at_llvm) {
    char *text = LLVMPrintModuleToString(state->module);
    xg_text_append(out_text, text);
    LLVMDisposeMessage(text);
    return XG_OK;
  }
  char *message = NULL;
  LLVMMemoryBufferRef ptx = NULL;
  if (LLVMTargetMachineEmitToMemoryBuffer(state->machine, state->module, LLVMAssemblyFile, &message,
                                          &ptx))
    return take_message("LLVM cannot write PTX", message);
  xg_append_ptx_avoiding_errata(out_text, LLVMGetBufferStart(ptx), LLVMGetBufferSize(ptx));
  LLVMDisposeMemoryBuffer(ptx);
  return XG_OK;
}

static xg_status lower(lowering *state, xg_text *out_text) {
  XG_TRY(create_module(state));
  XG_TRY(add_kernels(state));
  XG_TRY(optimize(state));
  return print(state, out_text);
}

// Apart from its caller, so that `state` is not local to the function that calls setjmp.
__attribute__((noinline)) static xg_status lower_or_recover(lowering *state, xg_text *out_text) {
  if (setjmp(state->recovery) != 0) return XG_OK;
  xg_status status = lower(state, out_text);
  if (state->context) LLVMContextDispose(state->context);
  if (state->machine) LLVMDisposeTargetMachine(state->machine);
  return status;
}

xg_status xg_lower_kernels(const xg_module_request *request, xg_text *out_text) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_llvm);
  lowering state = {.request = request};
  current_lowering = &state;
  xg_status status = lower_or_recover(&state, out_text);
  current_lowering = NULL;
  return xg_status_first(state.failure, status);
}
