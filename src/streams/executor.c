#include "streams/executor.h"

#include <stdio.h>

#include "streams/cuda/device.h"

static xg_status start_driver(xg_platform platform, xg_scope *out_scope) {
  *out_scope = (xg_scope){0};
  XG_TRY(xg_driver_load(platform, &out_scope->driver));
  return XG_CUDA(out_scope, cuInit, 0);
}

xg_status xg_platform_count_devices(xg_platform platform, int *out_count) {
  xg_scope scope;
  *out_count = 0;
  XG_TRY(start_driver(platform, &scope));
  return XG_CUDA(&scope, cuDeviceGetCount, out_count);
}

// A forked process has a GPU that it cannot use. Taking the simulator would hide that.
xg_status xg_platform_choose(xg_platform *out_platform) {
  xg_scope scope = {0};
  int gpus = 0;
  *out_platform = XG_PLATFORM_SIMULATOR;
  xg_status absence = xg_driver_load(XG_PLATFORM_CUDA, &scope.driver);
  if (absence) {
    xg_status_free(absence);
    return XG_OK;
  }
  CUresult result = scope.driver->cuInit(0);
  if (result == CUDA_SUCCESS) result = scope.driver->cuDeviceGetCount(&gpus);
  if (result == CUDA_SUCCESS && gpus > 0) *out_platform = XG_PLATFORM_CUDA;
  return result == CUDA_ERROR_NOT_INITIALIZED ? xg_driver_check(&scope, "cuInit", result) : XG_OK;
}

xg_status xg_platform_simulator(const xg_sim_control_table **out_control) {
  const xg_driver *driver = NULL;
  XG_TRY(xg_driver_load(XG_PLATFORM_SIMULATOR, &driver));
  *out_control = driver->simulator;
  return XG_OK;
}

static xg_status find_device(xg_scope *scope, int ordinal, CUdevice *out_device) {
  int count = 0;
  XG_TRY(XG_CUDA(scope, cuDeviceGetCount, &count));
  if (ordinal < 0 || ordinal >= count)
    return xg_fail(XG_CAUSE_DEVICE, "there is no device %d: the driver has %d", ordinal, count);
  return XG_CUDA(scope, cuDeviceGet, out_device, ordinal);
}

static xg_status read_attributes(xg_scope *scope, CUdevice device, xg_hardware *hardware) {
  int major = 0, minor = 0, shared_bytes = 0, cache_bytes = 0, kilohertz = 0, bus_bits = 0;
  const struct {
    CUdevice_attribute attribute;
    int *value;
  } queries[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &hardware->multiprocessors},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &hardware->threads_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &shared_bytes},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &cache_bytes},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, &kilohertz},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, &bus_bits},
  };
  for (int i = 0; i < XG_LENGTH(queries); i++)
    XG_TRY(XG_CUDA(scope, cuDeviceGetAttribute, queries[i].value, queries[i].attribute, device));
  hardware->architecture = major * 10 + minor;
  hardware->shared_bytes_per_block = shared_bytes;
  hardware->cache_bytes = cache_bytes;
  hardware->bytes_per_second = 2e3 * kilohertz * bus_bits / 8;  // Two transfers each cycle.
  return XG_OK;
}

static xg_status describe(xg_scope *scope, int ordinal, CUdevice *out_device,
                          xg_hardware *out_hardware) {
  xg_platform platform = scope->driver->simulator ? XG_PLATFORM_SIMULATOR : XG_PLATFORM_CUDA;
  *out_hardware = (xg_hardware){.platform = platform, .ordinal = ordinal};
  size_t memory_bytes = 0;
  XG_TRY(find_device(scope, ordinal, out_device));
  XG_TRY(XG_CUDA(scope, cuDriverGetVersion, &out_hardware->driver_version));
  XG_TRY(XG_CUDA(scope, cuDeviceGetName, out_hardware->name, sizeof out_hardware->name - 1,
                 *out_device));
  XG_TRY(XG_CUDA(scope, cuDeviceTotalMem, &memory_bytes, *out_device));
  const xg_sim_control_table *simulator = scope->driver->simulator;
  const char *modelled = simulator ? simulator->modelled_device() : NULL;
  snprintf(out_hardware->modelled_name, sizeof out_hardware->modelled_name, "%s",
           modelled ? modelled : "");
  out_hardware->memory_bytes = (int64_t)memory_bytes;
  return read_attributes(scope, *out_device, out_hardware);
}

xg_status xg_platform_describe(xg_platform platform, int ordinal, xg_hardware *out_hardware) {
  xg_scope scope;
  CUdevice device = 0;
  XG_TRY(start_driver(platform, &scope));
  return describe(&scope, ordinal, &device, out_hardware);
}

// A pool of our own, so that keeping its memory between runs changes nothing for the host program.
static xg_status create_pool(xg_scope *scope) {
  xg_executor *executor = scope->executor;
  int supported = 0;
  XG_TRY(XG_CUDA(scope, cuDeviceGetAttribute, &supported,
                 CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, executor->device));
  if (!supported) return XG_OK;
  CUmemPoolProps properties = {
      .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = executor->hardware.ordinal},
  };
  CUmemoryPool pool = NULL;
  bool refused = false;
  XG_TRY(xg_catch_refusal(scope, XG_CUDA(scope, cuMemPoolCreate, &pool, &properties), &refused));
  if (refused) return XG_OK;
  executor->pool = pool;
  cuuint64_t kept_bytes = UINT64_MAX;
  return XG_CUDA(scope, cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                 &kept_bytes);
}

static xg_status create_cancellation_flag(xg_scope *scope) {
  xg_executor *executor = scope->executor;
  void *flag = NULL;
  XG_TRY(XG_CUDA(scope, cuMemHostAlloc, &flag, sizeof(atomic_uint), CU_MEMHOSTALLOC_DEVICEMAP));
  executor->cancelled = flag;
  atomic_init(executor->cancelled, 0);
  return XG_CUDA(scope, cuMemHostGetDevicePointer, &executor->cancelled_on_device, flag, 0);
}

static xg_status initialize_executor(xg_scope *scope) {
  XG_TRY(XG_CUDA(scope, cuStreamCreate, &scope->executor->stream, CU_STREAM_NON_BLOCKING));
  XG_TRY(create_pool(scope));
  return create_cancellation_flag(scope);
}

static xg_status open_device(xg_platform platform, int ordinal, xg_executor *executor) {
  xg_scope start;
  XG_TRY(start_driver(platform, &start));
  executor->driver = start.driver;
  XG_TRY(describe(&start, ordinal, &executor->device, &executor->hardware));
  CUcontext context = NULL;
  XG_TRY(XG_CUDA(&start, cuDevicePrimaryCtxRetain, &context, executor->device));
  executor->context = context;
  XG_RETURN_IN_SCOPE(executor, scope, initialize_executor(&scope));
}

xg_status xg_executor_open(xg_platform platform, int ordinal, xg_executor **out_executor) {
  *out_executor = NULL;
  xg_executor *executor = calloc(1, sizeof *executor);
  if (!executor) return xg_fail(XG_CAUSE_MEMORY, "the host is out of memory");
  pthread_mutex_init(&executor->lock, NULL);
  xg_status status = open_device(platform, ordinal, executor);
  if (status)
    xg_executor_close(executor);
  else
    *out_executor = executor;
  return status;
}

static void release_device(xg_executor *executor) {
  xg_scope scope;
  xg_status status = xg_scope_enter(executor, NULL, &scope);
  if (!status) {
    XG_RELEASE(&scope, cuStreamSynchronize, executor->stream);
    xg_staging_release_all(&scope);
    XG_RELEASE(&scope, cuMemFreeHost, (void *)executor->cancelled);
    XG_RELEASE(&scope, cuMemPoolDestroy, executor->pool);
    XG_RELEASE(&scope, cuStreamDestroy, executor->stream);
    status = xg_scope_leave(&scope, XG_OK);
  }
  xg_status_free(status);
  xg_status_free(XG_CUDA(&scope, cuDevicePrimaryCtxRelease, executor->device));
}

void xg_executor_close(xg_executor *executor) {
  if (!executor) return;
  if (executor->context) release_device(executor);
  xg_status_free(executor->failure);
  pthread_mutex_destroy(&executor->lock);
  free(executor);
}

const xg_hardware *xg_executor_hardware(const xg_executor *executor) { return &executor->hardware; }

const xg_sim_control_table *xg_executor_simulator(const xg_executor *executor) {
  return executor->driver->simulator;
}

bool xg_executor_is_sampled(const xg_executor *executor) {
  xg_sim_settings settings = {0};
  if (executor->driver->simulator) executor->driver->simulator->get_settings(&settings);
  return settings.sampled_blocks > 0;
}

static xg_status count_free_bytes(xg_scope *scope, int64_t *out_bytes) {
  CUmemoryPool pool = scope->executor->pool;
  size_t unreserved = 0, total = 0;
  cuuint64_t reserved = 0, used = 0;
  XG_TRY(XG_CUDA(scope, cuMemGetInfo, &unreserved, &total));
  if (pool) {
    XG_TRY(XG_CUDA(scope, cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                   &reserved));
    XG_TRY(XG_CUDA(scope, cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used));
  }
  *out_bytes = (int64_t)unreserved + xg_max(0, (int64_t)reserved - (int64_t)used);
  return XG_OK;
}

xg_status xg_executor_free_bytes(xg_executor *executor, int64_t *out_bytes) {
  XG_RETURN_IN_SCOPE(executor, scope, count_free_bytes(&scope, out_bytes));
}

// A caller that gets an error owns nothing, so what was made is undone if leaving the scope fails.
xg_status xg_executor_allocate(xg_executor *executor, int64_t bytes, xg_cuda_stream stream,
                               xg_device_address *out_address) {
  *out_address = 0;
  xg_scope scope;
  XG_TRY(xg_scope_enter(executor, stream, &scope));
  xg_status status = xg_scope_leave(
      &scope, xg_scope_allocate(&scope, bytes, xg_stream_or_own(executor, stream), out_address));
  if (!status) return XG_OK;
  status = xg_status_first(status, xg_executor_free(executor, *out_address, stream));
  *out_address = 0;
  return status;
}

xg_status xg_executor_free(xg_executor *executor, xg_device_address address,
                           xg_cuda_stream stream) {
  if (!address) return XG_OK;
  XG_RETURN_ON_STREAM(executor, stream, scope,
                      xg_scope_free(&scope, address, xg_stream_or_own(executor, stream)));
}

xg_status xg_executor_create_stream(xg_executor *executor, xg_cuda_stream *out_stream) {
  *out_stream = NULL;
  xg_scope scope;
  XG_TRY(xg_scope_enter(executor, NULL, &scope));
  xg_status status =
      xg_scope_leave(&scope, XG_CUDA(&scope, cuStreamCreate, out_stream, CU_STREAM_NON_BLOCKING));
  if (!status) return XG_OK;
  status = xg_status_first(status, xg_executor_destroy_stream(executor, *out_stream));
  *out_stream = NULL;
  return status;
}

xg_status xg_executor_destroy_stream(xg_executor *executor, xg_cuda_stream stream) {
  if (!stream) return XG_OK;
  XG_RETURN_IN_SCOPE(executor, scope, XG_CUDA(&scope, cuStreamDestroy, stream));
}

xg_status xg_executor_check_stream(xg_executor *executor, xg_cuda_stream stream) {
  if (!stream) return XG_OK;
  xg_scope scope;
  XG_TRY(xg_scope_enter_unrelaxed(executor, stream, &scope));
  return xg_scope_leave(&scope, XG_OK);
}

// Work that ends while the flag is set may have been cut short, so it does not count as done.
static xg_status unless_cancelled(const xg_scope *scope, xg_status status) {
  return status ? status : xg_scope_check_cancelled(scope);
}

xg_status xg_executor_synchronize(xg_executor *executor, xg_cuda_stream stream) {
  stream = xg_stream_or_own(executor, stream);
  XG_RETURN_ON_STREAM(executor, stream, scope,
                      unless_cancelled(&scope, xg_scope_synchronize(&scope, stream)));
}

xg_status xg_executor_create_event(xg_executor *executor, bool timed, xg_cuda_event *out_event) {
  *out_event = NULL;
  unsigned flags = timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
  xg_scope scope;
  XG_TRY(xg_scope_enter(executor, NULL, &scope));
  xg_status status = xg_scope_leave(&scope, XG_CUDA(&scope, cuEventCreate, out_event, flags));
  if (!status) return XG_OK;
  status = xg_status_first(status, xg_executor_destroy_event(executor, *out_event));
  *out_event = NULL;
  return status;
}

xg_status xg_executor_destroy_event(xg_executor *executor, xg_cuda_event event) {
  if (!event) return XG_OK;
  XG_RETURN_IN_SCOPE(executor, scope, XG_CUDA(&scope, cuEventDestroy, event));
}

xg_status xg_executor_record_event(xg_executor *executor, xg_cuda_event event,
                                   xg_cuda_stream stream) {
  stream = xg_stream_or_own(executor, stream);
  XG_RETURN_IN_SCOPE(executor, scope, XG_CUDA(&scope, cuEventRecord, event, stream));
}

xg_status xg_executor_order_after(xg_executor *executor, xg_cuda_event event,
                                  xg_cuda_stream stream) {
  stream = xg_stream_or_own(executor, stream);
  XG_RETURN_IN_SCOPE(executor, scope, XG_CUDA(&scope, cuStreamWaitEvent, stream, event, 0));
}

static xg_status poll_event(xg_scope *scope, CUevent event, bool *out_done) {
  XG_TRY(xg_scope_query_event(scope, event, out_done));
  return *out_done ? xg_scope_check_cancelled(scope) : XG_OK;
}

xg_status xg_executor_query_event(xg_executor *executor, xg_cuda_event event, bool *out_done) {
  XG_RETURN_IN_SCOPE(executor, scope, poll_event(&scope, event, out_done));
}

xg_status xg_executor_await_event(xg_executor *executor, xg_cuda_event event) {
  XG_RETURN_IN_SCOPE(executor, scope,
                     unless_cancelled(&scope, XG_CUDA(&scope, cuEventSynchronize, event)));
}

xg_status xg_executor_elapsed_seconds(xg_executor *executor, xg_cuda_event start, xg_cuda_event end,
                                      double *out_seconds) {
  xg_scope scope;
  XG_TRY(xg_scope_enter(executor, NULL, &scope));
  float milliseconds = 0;
  xg_status status = XG_CUDA(&scope, cuEventElapsedTime, &milliseconds, start, end);
  *out_seconds = milliseconds * 1e-3;
  return xg_scope_leave(&scope, status);
}

void xg_executor_cancel(xg_executor *executor) { atomic_store(executor->cancelled, 1); }

xg_status xg_executor_check_cancelled(xg_executor *executor) {
  return xg_scope_check_cancelled(&(xg_scope){.executor = executor});
}

void xg_executor_fail(xg_executor *executor, xg_status failure) {
  pthread_mutex_lock(&executor->lock);
  executor->failure = xg_status_first(executor->failure, failure);
  xg_executor_cancel(executor);
  pthread_mutex_unlock(&executor->lock);
}

void xg_executor_resume(xg_executor *executor) {
  pthread_mutex_lock(&executor->lock);
  atomic_store(executor->cancelled, 0);
  xg_status_free(executor->failure);
  executor->failure = XG_OK;
  pthread_mutex_unlock(&executor->lock);
}
