// The runtime's own kernels, as PTX that any supported device can take. Each has five 64-bit
// parameters, loaded into %a to %e, and uses as many as it needs.
#include "streams/run/run.h"

// One warp for each of a multiprocessor's four schedulers. No helper is long enough to be tuned.
enum { HELPER_BLOCK_THREADS = 128 };

// clang-format off
#define PREAMBLE ".version 7.0\n.target sm_75\n.address_size 64\n"

#define KERNEL(name, body)                                                         \
  ".visible .entry " name "(.param .u64 a, .param .u64 b, .param .u64 c,\n"        \
  "    .param .u64 d, .param .u64 e) {\n"                                          \
  "  .reg .pred %holds, %other;\n"                                                 \
  "  .reg .u32 %value, %word;\n"                                                   \
  "  .reg .u64 %a, %b, %c, %d, %e, %count;\n"                                      \
  "  ld.param.u64 %a, [a];\n  ld.param.u64 %b, [b];\n  ld.param.u64 %c, [c];\n"    \
  "  ld.param.u64 %d, [d];\n  ld.param.u64 %e, [e];\n"                             \
  "  cvta.to.global.u64 %b, %b;\n"                                                 \
  body                                                                             \
  "  ret;\n}\n"

// Sets the condition of handle %a to %holds. The driver supplies the function.
#define SET_CONDITION                                     \
  "  selp.u32 %value, 1, 0, %holds;\n"                    \
  "  {\n"                                                 \
  "    .param .b64 handle;\n    .param .b32 value;\n"     \
  "    st.param.b64 [handle], %a;\n"                      \
  "    st.param.b32 [value], %value;\n"                   \
  "    call.uni cudaGraphSetConditional, (handle, value);\n" \
  "  }\n"

// Clears %holds if the host has set the flag at %c.
#define UNLESS_CANCELLED                      \
  "  cvta.to.global.u64 %c, %c;\n"            \
  "  ld.volatile.global.u32 %word, [%c];\n"   \
  "  setp.eq.u32 %other, %word, 0;\n"         \
  "  and.pred %holds, %holds, %other;\n"

static const char control_ptx[] =
    PREAMBLE
    ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"

    // (handle, counter, iterations)
    KERNEL("xg_start_trips",
           "  st.global.u64 [%b], %c;\n"
           "  setp.ne.u64 %holds, %c, 0;\n"
           SET_CONDITION)

    // (handle, counter, cancellation flag)
    KERNEL("xg_count_trip",
           "  ld.global.u64 %count, [%b];\n"
           "  sub.u64 %count, %count, 1;\n"
           "  st.global.u64 [%b], %count;\n"
           "  setp.ne.u64 %holds, %count, 0;\n"
           UNLESS_CANCELLED
           SET_CONDITION)

    // (handle, predicate, cancellation flag)
    KERNEL("xg_test_predicate",
           "  ld.global.u8 %value, [%b];\n"
           "  setp.ne.u32 %holds, %value, 0;\n"
           UNLESS_CANCELLED
           SET_CONDITION)

    // (handle, selector, its size, this branch, the last branch). True picks branch 0.
    KERNEL("xg_test_branch",
           "  setp.eq.u64 %other, %c, 1;\n"
           "  @%other ld.global.u8 %value, [%b];\n"
           "  @!%other ld.global.u32 %value, [%b];\n"
           "  setp.eq.u32 %holds, %value, 0;\n"
           "  @%other selp.u32 %value, 1, 0, %holds;\n"
           "  cvt.u64.u32 %count, %value;\n"
           "  min.u64 %count, %count, %e;\n"
           "  setp.eq.u64 %holds, %count, %d;\n"
           SET_CONDITION);

// Sets %count to the thread's place in the grid, and ends the thread unless that is below %a.
#define FIND_ELEMENT                            \
  "  mov.u32 %value, %ctaid.x;\n"               \
  "  mov.u32 %word, %ntid.x;\n"                 \
  "  mul.wide.u32 %count, %value, %word;\n"     \
  "  mov.u32 %word, %tid.x;\n"                  \
  "  mad.wide.u32 %count, %word, 1, %count;\n"  \
  "  setp.ge.u64 %holds, %count, %a;\n"         \
  "  @%holds ret;\n"

static const char address_ptx[] =
    PREAMBLE
    // (count, table, first address, stride): table[i] = first + i * stride.
    KERNEL("xg_list_addresses",
           FIND_ELEMENT
           "  mad.lo.u64 %c, %count, %d, %c;\n"
           "  mad.lo.u64 %b, %count, 8, %b;\n"
           "  st.global.u64 [%b], %c;\n");

// These move an element between memory and an f64 register. sm_75 has no conversions of bf16.
#define LOAD_f64(to, from) "  ld.global.f64 " to ", [" from "];\n"
#define LOAD_f32(to, from) "  ld.global.f32 %single, [" from "];\n  cvt.f64.f32 " to ", %single;\n"
#define LOAD_f16(to, from) "  ld.global.b16 %half, [" from "];\n  cvt.f64.f16 " to ", %half;\n"
#define LOAD_bf16(to, from)                                            \
  "  ld.global.u16 %word, [" from "];\n  shl.b32 %word, %word, 16;\n"  \
  "  mov.b32 %single, %word;\n  cvt.f64.f32 " to ", %single;\n"
#define STORE_f64 "  st.global.f64 [%b], %x;\n"
#define STORE_f32 "  cvt.rn.f32.f64 %single, %x;\n  st.global.f32 [%b], %single;\n"
#define STORE_f16 "  cvt.rn.f16.f64 %half, %x;\n  st.global.b16 [%b], %half;\n"
#define STORE_bf16                                                        \
  "  cvt.rn.f32.f64 %single, %x;\n  mov.b32 %word, %single;\n"            \
  "  bfe.u32 %value, %word, 16, 1;\n  add.u32 %word, %word, %value;\n"    \
  "  add.u32 %word, %word, 0x7fff;\n  shr.u32 %word, %word, 16;\n"        \
  "  setp.nan.f64 %holds, %x, %x;\n  @%holds mov.u32 %word, 0x7fff;\n"    \
  "  st.global.u16 [%b], %word;\n"

// (count, D, bias or 0, rows, xg_activation): D[i] = activation(D[i] + bias[i % rows]).
// GELU's tanh form is x / (1 + 2^(x (p + q x^2))), which is as accurate here as an f32.
#define FINISH(type, bytes)                                                        \
  KERNEL("xg_finish_" #type,                                                       \
         "  .reg .f64 %x, %y;\n  .reg .f32 %single;\n  .reg .b16 %half;\n"         \
         FIND_ELEMENT                                                              \
         "  mad.lo.u64 %b, %count, " #bytes ", %b;\n"                              \
         LOAD_##type("%x", "%b")                                                   \
         "  setp.eq.u64 %holds, %c, 0;\n  @%holds bra activate;\n"                 \
         "  cvta.to.global.u64 %c, %c;\n  rem.u64 %count, %count, %d;\n"           \
         "  mad.lo.u64 %c, %count, " #bytes ", %c;\n"                              \
         LOAD_##type("%y", "%c")                                                   \
         "  add.rn.f64 %x, %x, %y;\n"                                              \
         "activate:\n"                                                             \
         "  setp.eq.u64 %other, %e, 1;\n  setp.le.and.f64 %holds, %x, 0.0, %other;\n" \
         "  @%holds mov.f64 %x, 0.0;\n"                                            \
         "  setp.ne.u64 %holds, %e, 2;\n  @%holds bra store;\n"                    \
         "  mul.rn.f64 %y, %x, %x;\n  fma.rn.f64 %y, %y, -0.102943240, -2.302208198;\n"  \
         "  mul.rn.f64 %y, %y, %x;\n  cvt.rn.f32.f64 %single, %y;\n"               \
         "  ex2.approx.f32 %single, %single;\n  cvt.f64.f32 %y, %single;\n"        \
         "  add.rn.f64 %y, %y, 1.0;\n  div.rn.f64 %x, %x, %y;\n"                   \
         "store:\n"                                                                \
         STORE_##type)

static_assert(XG_ACTIVATION_RELU == 1 && XG_ACTIVATION_GELU == 2, "the PTX has these numbers");
static const char epilogue_ptx[] =
    PREAMBLE FINISH(f16, 2) FINISH(bf16, 2) FINISH(f32, 4) FINISH(f64, 8);
// clang-format on

static xg_status find_helper(xg_scope *scope, xg_program *program, CUmodule module,
                             xg_helper helper) {
  static const char *const names[XG_HELPER_COUNT] = {
      [XG_HELPER_START_TRIPS] = "xg_start_trips",       [XG_HELPER_COUNT_TRIP] = "xg_count_trip",
      [XG_HELPER_TEST_PREDICATE] = "xg_test_predicate", [XG_HELPER_TEST_BRANCH] = "xg_test_branch",
      [XG_HELPER_LIST_ADDRESSES] = "xg_list_addresses", [XG_HELPER_FINISH_F16] = "xg_finish_f16",
      [XG_HELPER_FINISH_BF16] = "xg_finish_bf16",       [XG_HELPER_FINISH_F32] = "xg_finish_f32",
      [XG_HELPER_FINISH_F64] = "xg_finish_f64",
  };
  return XG_CUDA(scope, cuModuleGetFunction, &program->helpers[helper], module, names[helper]);
}

// The module is loaded with all of its helpers, or not at all.
static xg_status load_helpers(xg_scope *scope, xg_program *program, const char *ptx,
                              xg_helper first, xg_helper last, CUmodule *out_module) {
  xg_status status = xg_scope_load_module(scope, ptx, out_module);
  for (xg_helper helper = first; !status && helper <= last; helper++)
    status = find_helper(scope, program, *out_module, helper);
  if (!status) return XG_OK;
  XG_RELEASE(scope, cuModuleUnload, *out_module);
  *out_module = NULL;
  return status;
}

xg_status xg_load_control_helpers(xg_scope *scope, xg_program *program) {
  return load_helpers(scope, program, control_ptx, XG_HELPER_START_TRIPS, XG_HELPER_TEST_BRANCH,
                      &program->control_module);
}

xg_status xg_load_address_helper(xg_scope *scope, xg_program *program) {
  return load_helpers(scope, program, address_ptx, XG_HELPER_LIST_ADDRESSES,
                      XG_HELPER_LIST_ADDRESSES, &program->address_module);
}

xg_status xg_load_epilogue_helpers(xg_scope *scope, xg_program *program) {
  xg_status status = XG_OK;
  pthread_mutex_lock(&program->lock);
  if (!program->epilogue_module)
    status = load_helpers(scope, program, epilogue_ptx, XG_HELPER_FINISH_F16, XG_HELPER_FINISH_F64,
                          &program->epilogue_module);
  pthread_mutex_unlock(&program->lock);
  return status;
}

CUDA_KERNEL_NODE_PARAMS xg_describe_helper(xg_run *run, xg_helper_call *call, int64_t threads) {
  assert(run->program->helpers[call->helper] && threads > 0);
  void **arguments = run->resources->arguments;
  for (int i = 0; i < XG_HELPER_PARAMETERS; i++) arguments[i] = &call->parameters[i];
  return xg_linear_launch(run->program->helpers[call->helper],
                          xg_ceil_divide(threads, HELPER_BLOCK_THREADS),
                          xg_min(threads, HELPER_BLOCK_THREADS), arguments);
}

xg_status xg_launch_helper(xg_run *run, xg_helper_call call, int stream, int64_t threads) {
  CUDA_KERNEL_NODE_PARAMS launch = xg_describe_helper(run, &call, threads);
  return xg_scope_launch(&run->scope, &launch, (xg_launch_attributes){0},
                         xg_run_stream(run, stream));
}
