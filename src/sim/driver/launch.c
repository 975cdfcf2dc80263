// Kernel launches and host functions, as tasks. A launch is checked against the documented limits
// and copies its arguments when it is made; the engine runs it when its turn comes.
#include <string.h>

#include "sim/driver/device.h"
#include "sim/driver/graphs/replay.h"
#include "sim/driver/launch_attributes.h"
#include "sim/driver/queues/stream.h"
#include "sim/driver/timing.h"

enum { MAX_LOCAL_BYTES = 512 << 10 };

typedef struct {
  xg_sim_task task;
  CUfunction function;
  xg_sim_launch launch;
  _Alignas(16) char arguments[];
} kernel_task;

static bool set_conditional(void *execution, uint64_t handle, uint32_t value) {
  return xg_sim_set_condition(execution, handle, value);
}

static const char *find_conflict(void *execution, xg_sim_range range, bool writes) {
  return xg_sim_find_conflicting_predecessor(execution, range, writes);
}

static bool touch_footprint(xg_sim_execution *execution, xg_sim_footprint footprint) {
  return xg_sim_touch_all(execution, XG_SIM_READS, footprint.read) &&
         xg_sim_touch_all(execution, XG_SIM_WRITES, footprint.written) &&
         xg_sim_touch_all(execution, XG_SIM_UPDATES, footprint.updated) &&
         xg_sim_touch_conditions(execution);
}

static bool run_kernel(const xg_sim_task *task, xg_sim_execution *execution) {
  const kernel_task *kernel = (const kernel_task *)task;
  if (!xg_sim_is_live(&xg_sim_function_kind, kernel->function))
    return xg_sim_fail(execution->fault, XG_SIM_FAULT_USE_AFTER_FREE,
                       "%s was launched from a graph after its module was unloaded", task->label);
  const xg_sim_loaded_function *function =
      xg_sim_find_object(&xg_sim_function_kind, kernel->function);
  xg_sim_launch launch = kernel->launch;
  launch.seed = xg_random_bits(xg_sim_order());
  launch.sampled_blocks = (uint32_t)xg_min(xg_sim.settings.sampled_blocks, UINT32_MAX);
  launch.user = execution;
  if (launch.attributes.is_dependent && !launch.sampled_blocks)
    launch.find_conflict = find_conflict;
  execution->is_kernel = true;
  xg_arena scratch = {0};
  xg_sim_launch_outcome outcome;
  bool has_run = xg_sim_run_and_charge(&scratch, execution, function, &launch, &outcome);
  if (has_run) xg_sim_count_launch(function->record, &launch, &outcome.counters);
  bool is_sound = has_run && touch_footprint(execution, outcome.footprint);
  xg_arena_release(&scratch);
  return is_sound;
}

static bool fits(const uint32_t extents[3], uint32_t width, uint32_t height, uint32_t depth) {
  return extents[0] - 1 < width && extents[1] - 1 < height && extents[2] - 1 < depth;
}

static CUresult check_limits(const xg_sim_loaded_function *function, const xg_sim_launch *launch) {
  const xg_sim_kernel *kernel = function->kernel;
  const uint32_t *grid = launch->grid, *block = launch->block, *required = kernel->required_block;
  XG_SIM_REQUIRE(fits(grid, INT32_MAX, XG_SIM_MAX_GRID_HEIGHT, XG_SIM_MAX_GRID_HEIGHT),
                 "kernel %s: a grid of (%u, %u, %u) is empty or over (2^31 - 1, 65535, 65535)",
                 kernel->name, grid[0], grid[1], grid[2]);
  uint32_t threads = block[0] * block[1] * block[2];
  XG_SIM_REQUIRE(
      fits(block, XG_SIM_MAX_BLOCK_THREADS, XG_SIM_MAX_BLOCK_THREADS, XG_SIM_MAX_BLOCK_DEPTH) &&
          threads <= XG_SIM_MAX_BLOCK_THREADS,
      "kernel %s: a block of (%u, %u, %u) is empty, over 1024 threads or deeper than 64",
      kernel->name, block[0], block[1], block[2]);
  XG_SIM_REQUIRE(!required[0] || memcmp(required, block, sizeof launch->block) == 0,
                 "kernel %s: .reqntid asks for a block of (%u, %u, %u), not (%u, %u, %u)",
                 kernel->name, required[0], required[1], required[2], block[0], block[1], block[2]);
  XG_SIM_REQUIRE(!kernel->max_threads || threads <= kernel->max_threads,
                 "kernel %s: .maxntid allows %u threads, not %u", kernel->name, kernel->max_threads,
                 threads);
  XG_SIM_REQUIRE_OR(
      CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, (int)threads <= xg_sim_max_block_threads(kernel),
      "kernel %s: %u threads need more registers than a block has", kernel->name, threads);
  XG_SIM_REQUIRE(launch->dynamic_shared_bytes <= (uint32_t)function->max_dynamic_shared_bytes,
                 "kernel %s: %u bytes of dynamic shared memory are over its limit of %d, which "
                 "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES raises",
                 kernel->name, launch->dynamic_shared_bytes, function->max_dynamic_shared_bytes);
  XG_SIM_REQUIRE(kernel->local_bytes <= MAX_LOCAL_BYTES,
                 "kernel %s: %u bytes of local memory are over 512 KiB", kernel->name,
                 kernel->local_bytes);
  return xg_sim_check_attributes(function, launch);
}

static CUresult copy_packed_arguments(const xg_sim_kernel *kernel, void **extra, char *out_bytes) {
  const void *bytes = NULL;
  const size_t *size = NULL;
  for (; (uintptr_t)extra[0] != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
    uintptr_t key = (uintptr_t)extra[0];
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) bytes = extra[1];
    if (key == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) size = extra[1];
    XG_SIM_REQUIRE(key <= CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, "`extra` has the unknown key %p",
                   extra[0]);
  }
  XG_SIM_REQUIRE(bytes && size, "`extra` lacks the arguments or their size");
  XG_SIM_REQUIRE(*size == kernel->parameter_bytes, "kernel %s takes %u bytes of arguments, not %zu",
                 kernel->name, kernel->parameter_bytes, *size);
  memcpy(out_bytes, bytes, *size);
  return CUDA_SUCCESS;
}

static CUresult copy_arguments(const xg_sim_kernel *kernel, void **arguments, void **extra,
                               char *out_bytes) {
  XG_SIM_REQUIRE(!arguments || !extra, "both `kernelParams` and `extra` are given");
  if (kernel->parameter_count == 0) return CUDA_SUCCESS;
  if (extra) return copy_packed_arguments(kernel, extra, out_bytes);
  for (int i = 0; i < kernel->parameter_count; i++) {
    XG_SIM_REQUIRE(arguments && arguments[i], "kernel %s lacks argument %d", kernel->name, i);
    memcpy(out_bytes + kernel->parameters[i].offset, arguments[i], kernel->parameters[i].size);
  }
  return CUDA_SUCCESS;
}

static CUresult make_kernel_task(const CUDA_KERNEL_NODE_PARAMS *request,
                                 xg_sim_launch_attributes attributes, xg_sim_task **out_task) {
  XG_SIM_OBJECT(const xg_sim_loaded_function, function, &xg_sim_function_kind, request->func);
  XG_SIM_TRY(xg_sim_check_owner(request->func, xg_sim_current_device()));
  xg_sim_launch launch = {
      .kernel = function->kernel,
      .grid = {request->gridDimX, request->gridDimY, request->gridDimZ},
      .block = {request->blockDimX, request->blockDimY, request->blockDimZ},
      .dynamic_shared_bytes = request->sharedMemBytes,
      .attributes = attributes,
      .set_conditional = set_conditional,
  };
  XG_SIM_TRY(check_limits(function, &launch));
  kernel_task *kernel =
      xg_sim_new_task(sizeof *kernel + launch.kernel->parameter_bytes, CU_GRAPH_NODE_TYPE_KERNEL,
                      function->record->label, run_kernel);
  kernel->task.is_cooperative = attributes.is_cooperative;
  kernel->function = request->func;
  kernel->launch = launch;
  kernel->launch.parameters = kernel->arguments;
  CUresult error =
      copy_arguments(launch.kernel, request->kernelParams, request->extra, kernel->arguments);
  if (error != CUDA_SUCCESS)
    free(kernel);
  else
    *out_task = &kernel->task;
  return error;
}

CUresult xg_sim_make_kernel_task(const CUDA_KERNEL_NODE_PARAMS *request,
                                 const xg_sim_task *replaced, xg_sim_task **out_task) {
  xg_sim_launch_attributes attributes = {0};
  if (replaced && replaced->run == run_kernel)
    attributes = ((const kernel_task *)replaced)->launch.attributes;
  return make_kernel_task(request, attributes, out_task);
}

static CUresult launch_kernel(const CUlaunchConfig *shape, CUfunction function, void **arguments,
                              void **extra) {
  xg_sim_launch_attributes attributes = {0};
  for (unsigned i = 0; i < shape->numAttrs; i++)
    XG_SIM_TRY(xg_sim_apply_attribute(shape->attrs[i].id, &shape->attrs[i].value, &attributes));
  CUDA_KERNEL_NODE_PARAMS request = {
      .func = function,
      .gridDimX = shape->gridDimX,
      .gridDimY = shape->gridDimY,
      .gridDimZ = shape->gridDimZ,
      .blockDimX = shape->blockDimX,
      .blockDimY = shape->blockDimY,
      .blockDimZ = shape->blockDimZ,
      .sharedMemBytes = shape->sharedMemBytes,
      .kernelParams = arguments,
      .extra = extra,
  };
  xg_sim_task *task = NULL;
  XG_SIM_TRY(make_kernel_task(&request, attributes, &task));
  return xg_sim_submit(shape->hStream, task);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  CUlaunchConfig shape = {grid_x,  grid_y,       grid_z, block_x, block_y,
                          block_z, shared_bytes, stream, NULL,    0};
  return launch_kernel(&shape, function, arguments, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *shape, CUfunction function, void **arguments,
                          void **extra) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(shape);
  XG_SIM_REQUIRE(shape->attrs || shape->numAttrs == 0, "the attributes are NULL");
  return launch_kernel(shape, function, arguments, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void **arguments) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  CUlaunchConfig shape = {grid_x,  grid_y,       grid_z, block_x,    block_y,
                          block_z, shared_bytes, stream, &attribute, 1};
  return launch_kernel(&shape, function, arguments, NULL);
}

typedef struct {
  xg_sim_task task;
  CUhostFn function;
  void *argument;
} host_task;

// The function may block on another thread that is calling CUDA, so it runs without the lock.
static bool run_host_function(const xg_sim_task *task, xg_sim_execution *execution) {
  (void)execution;
  const host_task *host = (const host_task *)task;
  if (xg_sim.sticky_error != CUDA_SUCCESS) return true;
  xg_sim_thread *thread = xg_sim_this_thread();
  const char *call = thread->call;
  CUresult deferred_error = thread->deferred_error;
  thread->in_host_function = true;
  xg_sim_unlock();
  host->function(host->argument);
  xg_sim_lock();
  thread->in_host_function = false;
  thread->call = call;
  thread->deferred_error = deferred_error;
  return true;
}

CUresult xg_sim_make_host_task(CUhostFn function, void *argument, xg_sim_task **out_task) {
  XG_SIM_REQUIRE_POINTER(function);
  host_task *host =
      xg_sim_new_task(sizeof *host, CU_GRAPH_NODE_TYPE_HOST, "a host function", run_host_function);
  host->task.unfit_for_conditional = "a host function";
  host->function = function;
  host->argument = argument;
  *out_task = &host->task;
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  xg_sim_task *task = NULL;
  XG_SIM_TRY(xg_sim_make_host_task(function, argument, &task));
  return xg_sim_submit(stream, task);
}
