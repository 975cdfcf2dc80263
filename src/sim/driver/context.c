#include "sim/driver/context.h"

#include "sim/driver/allocation.h"
#include "sim/driver/device.h"
#include "sim/driver/graphs/capture.h"
#include "sim/driver/handles.h"
#include "sim/driver/queues/queue.h"

static struct CUctx_st { unsigned flags; } primaries[XG_SIM_MOST_DEVICES];

CUcontext xg_sim_primary_context(int device) { return &primaries[device]; }
static int device_of(CUcontext context) { return (int)(context - primaries); }

CUresult xg_sim_check_context(CUcontext context) {
  for (int i = 0; i < xg_sim.settings.device_count; i++)
    if (context == &primaries[i]) return CUDA_SUCCESS;
  return XG_SIM_REFUSE(CUDA_ERROR_INVALID_CONTEXT, "%p is not a context", (void *)context);
}

static void begin_context(void) {
  xg_sim.memory = xg_sim_memory_create();
  xg_sim_start_queues();
}

void xg_sim_end_context(void) {
  xg_sim_drop_queued_work();
  if (!xg_sim.memory) return;
  xg_sim_drop_captures();
  xg_sim_close_handles(true);
  xg_sim_stop_queues();
  xg_sim_free_allocations();
  xg_sim_forget_all_accesses();
  xg_sim_memory_destroy(xg_sim.memory);
  xg_sim.memory = NULL;
  xg_sim.sticky_error = CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out_context, CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_context);
  XG_SIM_TRY(xg_sim_check_device(device));
  if (!xg_sim.memory) begin_context();
  xg_sim.totals.context_references++;
  *out_context = &primaries[device];
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  XG_SIM_TRY(xg_sim_check_device(device));
  XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_CONTEXT, xg_sim.totals.context_references > 0,
                    "the primary context is not retained");
  if (--xg_sim.totals.context_references == 0) xg_sim_end_context();
  return xg_sim_deferred_error();
}

// As on a GPU, the references stay, and the context is inactive until it is retained again.
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  XG_SIM_TRY(xg_sim_check_device(device));
  xg_sim_end_context();
  return xg_sim_deferred_error();
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_TRY(xg_sim_check_device(device));
  XG_SIM_REQUIRE(!(flags & ~CU_CTX_FLAGS_MASK), "unknown flags in %#x", flags);
  primaries[device].flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *out_flags, int *out_active) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE(out_flags && out_active, "an output is NULL");
  XG_SIM_TRY(xg_sim_check_device(device));
  *out_flags = primaries[device].flags;
  *out_active = xg_sim.memory != NULL;
  return CUDA_SUCCESS;
}

// Replaces the top of the thread's stack; NULL pops it.
CUresult cuCtxSetCurrent(CUcontext context) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  if (context) XG_SIM_TRY(xg_sim_check_context(context));
  xg_sim_thread *thread = xg_sim_this_thread();
  if (thread->context_depth > 0) thread->context_depth--;
  if (context) thread->contexts[thread->context_depth++] = device_of(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *out_context) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_context);
  *out_context =
      xg_sim_this_thread()->context_depth > 0 ? &primaries[xg_sim_current_device()] : NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_TRY(xg_sim_check_context(context));
  xg_sim_thread *thread = xg_sim_this_thread();
  XG_SIM_REQUIRE_SUPPORT(thread->context_depth < XG_SIM_DEEPEST_CONTEXT_STACK,
                         "a deeper stack of contexts is not simulated");
  thread->contexts[thread->context_depth++] = device_of(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *out_context) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  int *depth = &xg_sim_this_thread()->context_depth;
  XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_CONTEXT, *depth > 0, "this thread has no current context");
  if (out_context) *out_context = &primaries[xg_sim_current_device()];
  --*depth;
  return xg_sim_deferred_error();
}

static CUresult get_device(CUdevice *out_device, CUcontext context) {
  XG_SIM_REQUIRE_POINTER(out_device);
  if (context) XG_SIM_TRY(xg_sim_check_context(context));
  *out_device = context ? device_of(context) : xg_sim_current_device();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *out_device) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return get_device(out_device, NULL);
}

CUresult cuCtxGetDevice_v2(CUdevice *out_device, CUcontext context) {
  XG_SIM_ENTER(context ? XG_SIM_INITIALIZED : XG_SIM_CONTEXT);
  return get_device(out_device, context);
}

static CUresult synchronize(CUcontext context) {
  if (context) XG_SIM_TRY(xg_sim_check_context(context));
  XG_SIM_TRY(xg_sim_check_no_capture());
  XG_SIM_TRY(xg_sim_wait_for_device(XG_SIM_PROMISED_WAIT));
  return xg_sim_deferred_error();
}

CUresult cuCtxSynchronize(void) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_RELEASES);
  return synchronize(NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  XG_SIM_ENTER((context ? XG_SIM_INITIALIZED : XG_SIM_CONTEXT) | XG_SIM_RELEASES);
  return synchronize(context);
}

CUresult cuCtxGetStreamPriorityRange(int *out_least, int *out_greatest) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  if (out_least) *out_least = 0;
  if (out_greatest) *out_greatest = -5;
  return CUDA_SUCCESS;
}
