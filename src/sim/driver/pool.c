// The stream-ordered allocator. To the race check, both allocating and freeing write the whole
// allocation, so any use that the streams do not order between the two is reported. A pool only
// keeps accounts: like all device memory, what it hands out has never been used before.
#include "sim/driver/allocation.h"
#include "sim/driver/device.h"
#include "sim/driver/graphs/capture.h"
#include "sim/driver/handles.h"
#include "sim/driver/queues/stream.h"

typedef struct {
  cuuint64_t values[CU_MEMPOOL_ATTR_USED_MEM_HIGH + 1];  // By attribute.
  size_t max_size;
  int64_t idle_bytes;  // Reserved and not in use.
  int device;
} memory_pool;

static int64_t idle_bytes_by_device[XG_SIM_MOST_DEVICES];

int64_t xg_sim_idle_pool_bytes(void) { return idle_bytes_by_device[xg_sim_current_device()]; }

static void set_idle_bytes(memory_pool *pool, cuuint64_t bytes) {
  idle_bytes_by_device[pool->device] += (int64_t)bytes - pool->idle_bytes;
  pool->idle_bytes = (int64_t)bytes;
}

static void destroy_pool(void *pool) {
  set_idle_bytes(pool, 0);
  free(pool);
}

static const xg_sim_kind pool_kind = {.noun = "memory pool", .destroy = destroy_pool};
static const xg_sim_kind default_pool_kind = {.noun = "memory pool"};

static const memory_pool new_pool = {.values = {
                                         [CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES] = 1,
                                         [CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC] = 1,
                                         [CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES] = 1,
                                     }};

static struct {
  CUmemoryPool handle;
  memory_pool pool;
} defaults[XG_SIM_MOST_DEVICES];

static CUmemoryPool default_pool(int device) {
  if (!defaults[device].handle) {
    defaults[device].pool = new_pool;
    defaults[device].pool.device = device;
    defaults[device].handle = xg_sim_open_handle(&default_pool_kind, &defaults[device].pool);
  }
  return defaults[device].handle;
}

void xg_sim_end_default_pools(void) {
  for (int i = 0; i < XG_LENGTH(defaults); i++) {
    if (defaults[i].handle) xg_sim_close_handle(defaults[i].handle);
    defaults[i].handle = NULL;
    set_idle_bytes(&defaults[i].pool, 0);
  }
}

static const xg_sim_kind *kind_of(CUmemoryPool handle) {
  return xg_sim_is_live(&default_pool_kind, handle) ? &default_pool_kind : &pool_kind;
}

static void raise_to(cuuint64_t *value, cuuint64_t least) {
  *value = *value > least ? *value : least;
}

static void trim(memory_pool *pool, cuuint64_t kept_bytes) {
  cuuint64_t *reserved = &pool->values[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT];
  if (*reserved > kept_bytes) *reserved = kept_bytes;
  cuuint64_t used = pool->values[CU_MEMPOOL_ATTR_USED_MEM_CURRENT];
  raise_to(reserved, used);
  set_idle_bytes(pool, *reserved - used);
}

// An allocation may outlive its pool.
void xg_sim_return_to_pool(const xg_sim_allocation_record *record) {
  if (!xg_sim_is_live(kind_of(record->pool), record->pool)) return;
  memory_pool *pool = xg_sim_find_object(kind_of(record->pool), record->pool);
  pool->values[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] -= record->range.end - record->range.begin;
  trim(pool, pool->values[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD]);
}

static CUresult get_default_pool(CUmemoryPool *out_pool, CUdevice device) {
  XG_SIM_REQUIRE_POINTER(out_pool);
  XG_SIM_TRY(xg_sim_check_device(device));
  *out_pool = default_pool(device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *out_pool, CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  return get_default_pool(out_pool, device);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *out_pool, CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  return get_default_pool(out_pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool *out_pool, const CUmemPoolProps *properties) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE(out_pool && properties, "the output or the properties are NULL");
  XG_SIM_REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED,
                 "the allocation type must be CU_MEM_ALLOCATION_TYPE_PINNED");
  XG_SIM_REQUIRE_SUPPORT(
      properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && !properties->handleTypes,
      "only pools on the device that are not shared are simulated");
  XG_SIM_TRY(xg_sim_check_device(properties->location.id));
  memory_pool *pool = xg_sim_new(sizeof *pool);
  *pool = new_pool;
  pool->max_size = properties->maxSize;
  pool->device = properties->location.id;
  *out_pool = xg_sim_open_handle(&pool_kind, pool);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  XG_SIM_REQUIRE(kind_of(handle) == &pool_kind, "the default pool cannot be destroyed");
  return xg_sim_destroy_object(&pool_kind, handle);
}

// The policies of reuse are ints, and the other attributes count bytes.
static bool is_policy(CUmemPool_attribute attribute) {
  return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
}

static CUresult check_attribute(CUmemPool_attribute attribute, const void *value) {
  XG_SIM_REQUIRE_POINTER(value);
  XG_SIM_REQUIRE(attribute > 0 && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH,
                 "there is no attribute %d", attribute);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_UNSAFE);
  XG_SIM_OBJECT(memory_pool, pool, kind_of(handle), handle);
  XG_SIM_TRY(check_attribute(attribute, value));
  cuuint64_t number = is_policy(attribute) ? *(int *)value != 0 : *(cuuint64_t *)value;
  bool is_mark =
      attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
  XG_SIM_REQUIRE(attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || (is_mark && number == 0),
                 "attribute %d cannot be set to that", attribute);
  pool->values[attribute] = number;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute,
                               void *out_value) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_UNSAFE);
  XG_SIM_OBJECT(const memory_pool, pool, kind_of(handle), handle);
  XG_SIM_TRY(check_attribute(attribute, out_value));
  if (is_policy(attribute))
    *(int *)out_value = (int)pool->values[attribute];
  else
    *(cuuint64_t *)out_value = pool->values[attribute];
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t kept_bytes) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_OBJECT(memory_pool, pool, kind_of(handle), handle);
  trim(pool, kept_bytes);
  return CUDA_SUCCESS;
}

typedef struct {
  xg_sim_task task;
  xg_sim_range range;
} lifetime_task;

static bool run_allocation(const xg_sim_task *task, xg_sim_execution *execution) {
  return xg_sim_touch(execution, XG_SIM_WRITES, ((const lifetime_task *)task)->range);
}

static bool run_free(const xg_sim_task *task, xg_sim_execution *execution) {
  if (!run_allocation(task, execution)) return false;
  xg_sim_release_bytes(((const lifetime_task *)task)->range);
  return true;
}

static void enqueue_lifetime(xg_sim_stream *stream, CUgraphNodeType type, xg_sim_range range) {
  bool frees = type == CU_GRAPH_NODE_TYPE_MEM_FREE;
  lifetime_task *lifetime =
      xg_sim_new_task(sizeof *lifetime, type, frees ? "cuMemFreeAsync" : "cuMemAllocAsync",
                      frees ? run_free : run_allocation);
  lifetime->range = range;
  xg_sim_enqueue_task(stream, &lifetime->task);
}

static CUresult open_uncaptured_stream(CUstream handle, xg_sim_stream **out_stream) {
  XG_SIM_TRY(xg_sim_open_stream(handle, out_stream));
  return xg_sim_forbid_capture(*out_stream, "allocation nodes in graphs are not simulated");
}

static CUresult allocate(CUdeviceptr *out_address, size_t size, CUmemoryPool handle,
                         CUstream stream_handle) {
  XG_SIM_REQUIRE_POINTER(out_address);
  XG_SIM_OBJECT(memory_pool, pool, kind_of(handle), handle);
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(open_uncaptured_stream(stream_handle, &stream));
  XG_SIM_REQUIRE_SUPPORT(pool->device == xg_sim_current_device(),
                         "allocating from another device's pool is not simulated");
  *out_address = 0;
  if (size == 0) return CUDA_SUCCESS;
  cuuint64_t *used = &pool->values[CU_MEMPOOL_ATTR_USED_MEM_CURRENT];
  XG_SIM_REQUIRE_OR(CUDA_ERROR_OUT_OF_MEMORY, !pool->max_size || size <= pool->max_size - *used,
                    "%zu more bytes would take the pool over its size of %zu", size,
                    pool->max_size);
  XG_SIM_TRY(xg_sim_allocate_device_memory(size, handle, out_address));
  *used += size;
  raise_to(&pool->values[CU_MEMPOOL_ATTR_USED_MEM_HIGH], *used);
  trim(pool, UINT64_MAX);
  raise_to(&pool->values[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH], *used);
  enqueue_lifetime(stream, CU_GRAPH_NODE_TYPE_MEM_ALLOC,
                   (xg_sim_range){*out_address, *out_address + size});
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *out_address, size_t size, CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  return allocate(out_address, size, default_pool(xg_sim_current_device()), stream);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out_address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  return allocate(out_address, size, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE | XG_SIM_RELEASES);
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(open_uncaptured_stream(handle, &stream));
  if (!address) return xg_sim_deferred_error();
  xg_sim_allocation_record record;
  XG_SIM_TRY(xg_sim_retire_allocation(address, XG_SIM_DEVICE_MEMORY, &record));
  enqueue_lifetime(stream, CU_GRAPH_NODE_TYPE_MEM_FREE, record.range);
  return xg_sim_deferred_error();
}
