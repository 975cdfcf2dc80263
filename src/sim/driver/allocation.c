#include "sim/driver/allocation.h"

#include <inttypes.h>
#include <string.h>

#include "sim/driver/context.h"
#include "sim/driver/device.h"
#include "sim/driver/queues/queue.h"

enum { PINNED_ALIGNMENT = 4096 };

static struct {
  xg_sim_allocation_record *records;  // Sorted by address.
  size_t count, capacity;
  uint64_t last_serial;
  int64_t live_bytes[XG_SIM_MOST_DEVICES];
} books;

static size_t first_record_ending_after(uint64_t address) {
  size_t low = 0, high = books.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (books.records[middle].range.end > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

static const xg_sim_allocation_record *find_overlap(uint64_t address, uint64_t size) {
  size_t index = first_record_ending_after(address);
  if (index == books.count || books.records[index].range.begin >= address + size) return NULL;
  return &books.records[index];
}

bool xg_sim_is_reachable(uint64_t address) {
  return xg_sim_is_device_address(address) || find_overlap(address, 1);
}

int xg_sim_owner_of(uint64_t address) {
  const xg_sim_allocation_record *record = find_overlap(address, 1);
  return record && record->kind == XG_SIM_DEVICE_MEMORY ? record->device : -1;
}

static void count_allocation(const xg_sim_allocation_record *record, int sign) {
  xg_sim_totals *totals = &xg_sim.totals;
  bool on_device = record->kind == XG_SIM_DEVICE_MEMORY;
  *(on_device ? &totals->live_allocations : &totals->live_pinned_allocations) += sign;
  int64_t bytes = sign * (int64_t)(record->range.end - record->range.begin);
  *(on_device ? &totals->live_bytes : &totals->live_pinned_bytes) += bytes;
  if (on_device) books.live_bytes[record->device] += bytes;
}

static void add_record(uint64_t address, size_t size, xg_sim_allocation_kind kind,
                       CUmemoryPool pool) {
  size_t index = first_record_ending_after(address);
  books.records =
      xg_sim_reserve(books.records, &books.capacity, books.count + 1, sizeof *books.records);
  xg_sim_allocation_record *record = &books.records[index];
  memmove(record + 1, record, (books.count++ - index) * sizeof *record);
  *record = (xg_sim_allocation_record){
      {address, address + size}, kind, pool, ++books.last_serial, xg_sim_current_device()};
  count_allocation(record, 1);
  xg_sim.totals.allocations++;
}

CUresult xg_sim_retire_allocation(uint64_t address, xg_sim_allocation_kind kind,
                                  xg_sim_allocation_record *out_record) {
  static const char *const nouns[] = {"device allocation", "pinned allocation", "registration"};
  const xg_sim_allocation_record *record = find_overlap(address, 1);
  XG_SIM_REQUIRE(record && record->range.begin == address && record->kind == kind,
                 "%#" PRIx64 " does not begin a live %s", address, nouns[kind]);
  *out_record = *record;
  size_t index = record - books.records;
  memmove(&books.records[index], record + 1, (--books.count - index) * sizeof *record);
  count_allocation(out_record, -1);
  if (out_record->pool) xg_sim_return_to_pool(out_record);
  return CUDA_SUCCESS;
}

void xg_sim_release_bytes(xg_sim_range range) {
  xg_sim_forget_accesses(range);
  xg_sim_free(xg_sim.memory, range.begin, NULL);
}

static CUresult free_memory(uint64_t address, xg_sim_allocation_kind kind) {
  xg_sim_allocation_record record;
  XG_SIM_TRY(xg_sim_retire_allocation(address, kind, &record));
  xg_sim_release_bytes(record.range);
  if (kind == XG_SIM_PINNED_MEMORY) free(xg_sim_as_pointer(address));
  return CUDA_SUCCESS;
}

void xg_sim_free_allocations(void) {
  xg_sim.totals.abandoned += (int64_t)books.count;
  for (size_t i = books.count; i-- > 0;)
    free_memory(books.records[i].range.begin, books.records[i].kind);
  xg_sim_end_default_pools();
}

// Freeing waits for the device, except for memory from a pool.
static CUresult wait_and_free(uint64_t address, xg_sim_allocation_kind kind) {
  if (!address) return xg_sim_deferred_error();
  const xg_sim_allocation_record *record = find_overlap(address, 1);
  CUresult fault = CUDA_SUCCESS;
  if (record && !record->pool) fault = xg_sim_wait_for_device(XG_SIM_INCIDENTAL_WAIT);
  XG_SIM_TRY(free_memory(address, kind));
  XG_SIM_TRY(fault);
  return xg_sim_deferred_error();
}

static int64_t free_bytes(void) {
  return xg_max(xg_sim_memory_capacity() - books.live_bytes[xg_sim_current_device()], 0);
}

CUresult xg_sim_allocate_device_memory(size_t size, CUmemoryPool pool, CUdeviceptr *out_address) {
  XG_SIM_REQUIRE_OR(CUDA_ERROR_OUT_OF_MEMORY, size <= (size_t)free_bytes(),
                    "%zu bytes were asked for, and the device has %" PRId64 " free", size,
                    free_bytes());
  uint64_t address = xg_sim_allocate(xg_sim.memory, size);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_OUT_OF_MEMORY, address, "the host cannot hold %zu more bytes", size);
  add_record(address, size, XG_SIM_DEVICE_MEMORY, pool);
  *out_address = address;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *out_free, size_t *out_total) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  if (out_free) *out_free = xg_max(free_bytes() - xg_sim_idle_pool_bytes(), 0);
  if (out_total) *out_total = xg_sim_memory_capacity();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *out_address, size_t size) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  XG_SIM_REQUIRE_POINTER(out_address);
  XG_SIM_REQUIRE(size > 0, "the size is zero");
  return xg_sim_allocate_device_memory(size, NULL, out_address);
}

CUresult cuMemFree(CUdeviceptr address) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE | XG_SIM_RELEASES);
  return wait_and_free(address, XG_SIM_DEVICE_MEMORY);
}

static void pin(void *pointer, size_t size, xg_sim_allocation_kind kind) {
  xg_sim_map_host(xg_sim.memory, pointer, size);
  add_record((uintptr_t)pointer, size, kind, NULL);
}

static CUresult allocate_pinned(void **out_pointer, size_t size) {
  XG_SIM_REQUIRE_POINTER(out_pointer);
  XG_SIM_REQUIRE(size > 0, "the size is zero");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_OUT_OF_MEMORY,
                    posix_memalign(out_pointer, PINNED_ALIGNMENT, size) == 0,
                    "the host cannot hold %zu more bytes", size);
  pin(*out_pointer, size, XG_SIM_PINNED_MEMORY);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **out_pointer, size_t size) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  return allocate_pinned(out_pointer, size);
}

// With unified addressing all pinned memory is mapped and portable, whatever the flags say.
CUresult cuMemHostAlloc(void **out_pointer, size_t size, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  unsigned known =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  XG_SIM_REQUIRE(!(flags & ~known), "unknown flags in %#x", flags);
  return allocate_pinned(out_pointer, size);
}

CUresult cuMemFreeHost(void *pointer) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE | XG_SIM_RELEASES);
  return wait_and_free((uintptr_t)pointer, XG_SIM_PINNED_MEMORY);
}

CUresult cuMemHostRegister(void *pointer, size_t size, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE);
  XG_SIM_REQUIRE(pointer && size > 0 && !xg_sim_is_device_address((uintptr_t)pointer),
                 "%zu bytes at %p are no range of host memory", size, pointer);
  XG_SIM_REQUIRE_SUPPORT(!(flags & ~(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)),
                         "the flags %#x are not simulated", flags);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                    !find_overlap((uintptr_t)pointer, size),
                    "some of the %zu bytes at %p are already pinned", size, pointer);
  pin(pointer, size, XG_SIM_REGISTERED_MEMORY);
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *pointer) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_UNSAFE | XG_SIM_RELEASES);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, find_overlap((uintptr_t)pointer, 1),
                    "%p is not registered", pointer);
  return wait_and_free((uintptr_t)pointer, XG_SIM_REGISTERED_MEMORY);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *out_address, void *pointer, unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(out_address);
  XG_SIM_REQUIRE(flags == 0, "the flags must be 0");
  const xg_sim_allocation_record *record = find_overlap((uintptr_t)pointer, 1);
  XG_SIM_REQUIRE(record && record->kind != XG_SIM_DEVICE_MEMORY, "%p is not pinned", pointer);
  *out_address = (uintptr_t)pointer;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *out_begin, size_t *out_size, CUdeviceptr address) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  xg_sim_range range;
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_FOUND, xg_sim_find_allocation(xg_sim.memory, address, &range),
                    "%#llx is in no live allocation", address);
  if (out_begin) *out_begin = range.begin;
  if (out_size) *out_size = range.end - range.begin;
  return CUDA_SUCCESS;
}

// With no record, as for pageable memory, every attribute is zero.
static CUresult get_pointer_attribute(const xg_sim_allocation_record *record, CUdeviceptr address,
                                      CUpointer_attribute attribute, void *out_value) {
  XG_SIM_REQUIRE_POINTER(out_value);
  static const xg_sim_allocation_record none = {0};
  const xg_sim_allocation_record *known = record ? record : &none;
  bool on_host = known->kind != XG_SIM_DEVICE_MEMORY;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      *(CUcontext *)out_value =
          record && !record->pool ? xg_sim_primary_context(record->device) : NULL;
      break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      *(unsigned *)out_value = !record ? 0 : on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      *(CUdeviceptr *)out_value = record ? address : 0;
      break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      *(void **)out_value = xg_sim_as_pointer(on_host ? address : 0);
      break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)out_value = known->serial; break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)out_value = 0; break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      *(int *)out_value = record ? record->device : CU_DEVICE_INVALID;
      break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      *(CUdeviceptr *)out_value = known->range.begin;
      break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      *(size_t *)out_value = known->range.end - known->range.begin;
      break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: *(CUmemoryPool *)out_value = known->pool; break;
    default:
      return XG_SIM_REFUSE(CUDA_ERROR_NOT_SUPPORTED, "attribute %d is not simulated", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *out_value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  const xg_sim_allocation_record *record = find_overlap(address, 1);
  XG_SIM_REQUIRE(record, "%#llx is in no live allocation", address);
  XG_SIM_REQUIRE(
      attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || record->kind != XG_SIM_DEVICE_MEMORY,
      "the host cannot reach %#llx", address);
  return get_pointer_attribute(record, address, attribute, out_value);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **out_values,
                                CUdeviceptr address) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE(count > 0 && attributes && out_values, "there are no attributes");
  for (unsigned i = 0; i < count; i++)
    XG_SIM_TRY(
        get_pointer_attribute(find_overlap(address, 1), address, attributes[i], out_values[i]));
  return CUDA_SUCCESS;
}
