// Copies and fills, as tasks. Each call waits for the device exactly where NVIDIA's notes on
// synchronization say that it does, and otherwise lands late. In particular, a copy from pageable
// memory returns once the bytes are staged, which is before the device has them.
#include <inttypes.h>
#include <string.h>

#include "sim/driver/allocation.h"
#include "sim/driver/context.h"
#include "sim/driver/queues/stream.h"
#include "sim/driver/timing.h"

typedef struct {
  xg_sim_task task;
  uint64_t destination, source, size;
  bool writes_pageable, reads_pageable, is_between_devices;
  char staged[];
} copy_task;

// The clock must see real indices, so with it uploads always do.
static bool copy_moves_data(uint64_t source, uint64_t size) {
  return xg_sim_moves_data(size) || (xg_sim.clock && !xg_sim_is_device_address(source));
}

static bool run_copy(const xg_sim_task *task, xg_sim_execution *execution) {
  const copy_task *copy = (const copy_task *)task;
  bool to_device = xg_sim_is_device_address(copy->destination);
  xg_sim.totals.copies++;
  execution->reaches_peers = copy->is_between_devices;
  // Unwritten bytes may move within the device, as long as nothing uses them.
  const void *source = copy->reads_pageable ? xg_sim_as_pointer(copy->source)
                       : to_device ? xg_sim_reach(execution, XG_SIM_READS, copy->source, copy->size)
                                   : xg_sim_read_bytes(execution, copy->source, copy->size);
  if (!source) return false;
  void *destination = copy->writes_pageable
                          ? xg_sim_as_pointer(copy->destination)
                          : xg_sim_write_bytes(execution, copy->destination, copy->size);
  if (!destination) return false;
  if (copy->is_between_devices)
    xg_sim_charge_transfer(execution, (xg_sim_transfer){.bytes = (double)copy->size, .hops = 1});
  else
    xg_sim_charge_call(
        execution,
        (xg_sim_call){.operands = {xg_sim_reading(copy->source, (double)copy->size),
                                   xg_sim_writing(copy->destination, (double)copy->size)}});
  if (!copy_moves_data(copy->source, copy->size)) return true;
  if (to_device && xg_sim_is_device_address(copy->source))
    return xg_sim_copy(xg_sim.memory, copy->destination, copy->source, copy->size,
                       execution->fault);
  memcpy(destination, source, copy->size);
  if (xg_sim.clock && to_device) xg_sim_mark_written(xg_sim.memory, copy->destination, copy->size);
  return true;
}

static CUresult check_range(const char *role, uint64_t address, uint64_t size) {
  XG_SIM_REQUIRE(address, "the %s is NULL", role);
  xg_sim_fault fault;
  XG_SIM_REQUIRE(
      !xg_sim_is_reachable(address) || xg_sim_resolve(xg_sim.memory, address, size, &fault),
      "the %s: %s", role, fault.message);
  return CUDA_SUCCESS;
}

static CUresult make_copy(uint64_t destination, uint64_t source, uint64_t size, bool may_stage,
                          xg_sim_task **out_task) {
  XG_SIM_TRY(check_range("destination", destination, size));
  XG_SIM_TRY(check_range("source", source, size));
  XG_SIM_REQUIRE(destination >= source + size || source >= destination + size,
                 "the %" PRIu64 " bytes at %#" PRIx64 " and at %#" PRIx64 " overlap", size, source,
                 destination);
  bool reads_pageable = !xg_sim_is_reachable(source),
       writes_pageable = !xg_sim_is_reachable(destination);
  bool stages = may_stage && reads_pageable && copy_moves_data(source, size);
  copy_task *copy = malloc(sizeof *copy + (stages ? size : 0));
  XG_SIM_REQUIRE_OR(CUDA_ERROR_OUT_OF_MEMORY, copy, "the host cannot stage %" PRIu64 " bytes",
                    size);
  *copy = (copy_task){
      .task = {.references = 1,
               .type = CU_GRAPH_NODE_TYPE_MEMCPY,
               .label = "a copy",
               .run = run_copy,
               .device = xg_sim_current_device()},
      .destination = destination,
      .source = stages ? (uintptr_t)copy->staged : source,
      .size = size,
      .writes_pageable = writes_pageable,
      .reads_pageable = reads_pageable,
  };
  if (stages) memcpy(copy->staged, xg_sim_as_pointer(source), size);
  if (reads_pageable || writes_pageable)
    copy->task.unfit_for_conditional = "a copy of pageable memory";
  copy->task.memory_types =
      xg_sim_is_device_address(destination) << 1 | xg_sim_is_device_address(source);
  *out_task = &copy->task;
  return CUDA_SUCCESS;
}

CUresult xg_sim_make_copy_task(const CUDA_MEMCPY3D *request, xg_sim_task **out_task) {
  XG_SIM_REQUIRE(request->WidthInBytes && request->Height && request->Depth, "the copy is empty");
  XG_SIM_REQUIRE_SUPPORT(request->Height == 1 && request->Depth == 1 &&
                             !(request->srcY | request->srcZ | request->dstY | request->dstZ) &&
                             request->srcMemoryType != CU_MEMORYTYPE_ARRAY &&
                             request->dstMemoryType != CU_MEMORYTYPE_ARRAY,
                         "only copies of one row of linear memory are simulated");
  XG_SIM_REQUIRE(request->srcMemoryType && request->dstMemoryType, "a memory type is missing");
  uint64_t source = request->srcMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)request->srcHost
                                                                 : request->srcDevice;
  uint64_t destination = request->dstMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)request->dstHost
                                                                      : request->dstDevice;
  return make_copy(destination + request->dstXInBytes, source + request->srcXInBytes,
                   request->WidthInBytes, false, out_task);
}

typedef enum { HOST, DEVICE, ANYWHERE } side;

typedef struct {
  uint64_t address;
  side side;
} operand;

static operand on_host(const void *pointer) { return (operand){(uintptr_t)pointer, HOST}; }
static operand on_device(CUdeviceptr address) { return (operand){address, DEVICE}; }
static operand anywhere(CUdeviceptr address) { return (operand){address, ANYWHERE}; }

static CUresult check_side(const char *role, operand operand) {
  XG_SIM_REQUIRE(operand.side != HOST || !xg_sim_is_device_address(operand.address),
                 "the %s %#" PRIx64 " is not host memory", role, operand.address);
  XG_SIM_REQUIRE(operand.side != DEVICE || xg_sim_is_reachable(operand.address),
                 "the %s %#" PRIx64 " is not device memory", role, operand.address);
  return CUDA_SUCCESS;
}

static CUresult copy_async(operand destination, operand source, size_t size, CUstream handle) {
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_open_stream(handle, &stream));
  if (size == 0) return CUDA_SUCCESS;
  XG_SIM_TRY(check_side("destination", destination));
  XG_SIM_TRY(check_side("source", source));
  bool is_captured = stream->capture != NULL;
  xg_sim_task *task = NULL;
  XG_SIM_TRY(make_copy(destination.address, source.address, size, !is_captured, &task));
  bool waits = !is_captured && !xg_sim_is_reachable(destination.address);
  XG_SIM_TRY(xg_sim_submit(handle, task));
  return waits ? xg_sim_synchronize_stream(handle) : CUDA_SUCCESS;
}

static CUresult copy_blocking(operand destination, operand source, size_t size) {
  bool to_device = xg_sim_is_device_address(destination.address);
  bool from_pageable = !xg_sim_is_reachable(source.address);
  if (to_device && from_pageable) XG_SIM_TRY(xg_sim_synchronize_stream(CU_STREAM_LEGACY));
  XG_SIM_TRY(copy_async(destination, source, size, CU_STREAM_LEGACY));
  bool has_waited = !xg_sim_is_reachable(destination.address);
  if (has_waited || (to_device && (from_pageable || xg_sim_is_device_address(source.address))))
    return CUDA_SUCCESS;
  return xg_sim_synchronize_stream(CU_STREAM_LEGACY);
}

CUresult cuMemcpy(CUdeviceptr destination, CUdeviceptr source, size_t size) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_blocking(anywhere(destination), anywhere(source), size);
}

CUresult cuMemcpyHtoD(CUdeviceptr destination, const void *source, size_t size) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_blocking(on_device(destination), on_host(source), size);
}

CUresult cuMemcpyDtoH(void *destination, CUdeviceptr source, size_t size) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_blocking(on_host(destination), on_device(source), size);
}

CUresult cuMemcpyDtoD(CUdeviceptr destination, CUdeviceptr source, size_t size) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_blocking(on_device(destination), on_device(source), size);
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_async(anywhere(destination), anywhere(source), size, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void *source, size_t size,
                           CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_async(on_device(destination), on_host(source), size, stream);
}

CUresult cuMemcpyDtoHAsync(void *destination, CUdeviceptr source, size_t size, CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_async(on_host(destination), on_device(source), size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t size,
                           CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return copy_async(on_device(destination), on_device(source), size, stream);
}

static CUresult check_peer(const char *role, CUdeviceptr address, CUcontext context) {
  XG_SIM_TRY(xg_sim_check_context(context));
  int owner = xg_sim_owner_of(address);
  XG_SIM_REQUIRE(owner >= 0 && xg_sim_primary_context(owner) == context,
                 "the %s %#llx is not in the memory of its context's device", role, address);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr destination, CUcontext destination_context,
                           CUdeviceptr source, CUcontext source_context, size_t size,
                           CUstream stream) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  if (size == 0) return CUDA_SUCCESS;
  XG_SIM_TRY(check_peer("destination", destination, destination_context));
  XG_SIM_TRY(check_peer("source", source, source_context));
  xg_sim_task *task = NULL;
  XG_SIM_TRY(make_copy(destination, source, size, false, &task));
  ((copy_task *)task)->is_between_devices = destination_context != source_context;
  return xg_sim_submit(stream, task);
}

typedef struct {
  xg_sim_task task;
  uint64_t destination, size;
  uint32_t value, element_size;
} fill_task;

static bool run_fill(const xg_sim_task *task, xg_sim_execution *execution) {
  const fill_task *fill = (const fill_task *)task;
  xg_sim.totals.fills++;
  char *bytes = xg_sim_write_bytes(execution, fill->destination, fill->size);
  if (!bytes) return false;
  xg_sim_charge_call(
      execution,
      (xg_sim_call){.operands = {xg_sim_writing(fill->destination, (double)fill->size)}});
  if (!xg_sim_moves_data(fill->size)) return true;
  if (xg_sim.clock) xg_sim_mark_written(xg_sim.memory, fill->destination, fill->size);
  // One word is one store, as on a GPU, so the host may watch it.
  if (fill->size == sizeof fill->value && fill->element_size == fill->size) {
    execution->is_signal = !xg_sim_is_device_address(fill->destination);
    __atomic_store_n((uint32_t *)bytes, fill->value, __ATOMIC_RELAXED);
    return true;
  }
  memcpy(bytes, &fill->value, fill->element_size);
  for (uint64_t done = fill->element_size; done < fill->size; done *= 2)
    memcpy(bytes + done, bytes, xg_min((int64_t)done, (int64_t)(fill->size - done)));
  return true;
}

CUresult xg_sim_make_fill_task(const CUDA_MEMSET_NODE_PARAMS *request, xg_sim_task **out_task) {
  unsigned element_size = request->elementSize;
  uint64_t size = 0;
  XG_SIM_REQUIRE(element_size == 1 || element_size == 2 || element_size == 4,
                 "an element has 1, 2 or 4 bytes, not %u", element_size);
  XG_SIM_REQUIRE(request->width && request->height &&
                     !__builtin_mul_overflow(request->width, element_size, &size),
                 "the fill is empty or larger than any memory");
  XG_SIM_REQUIRE_SUPPORT(request->height == 1, "only fills of one row are simulated");
  XG_SIM_REQUIRE(request->dst % element_size == 0,
                 "the destination %#llx is not aligned to %u bytes", request->dst, element_size);
  XG_SIM_TRY(check_side("destination", on_device(request->dst)));
  XG_SIM_TRY(check_range("destination", request->dst, size));
  fill_task *fill = xg_sim_new_task(sizeof *fill, CU_GRAPH_NODE_TYPE_MEMSET, "a fill", run_fill);
  fill->task.memory_types = xg_sim_is_device_address(request->dst);
  fill->destination = request->dst;
  fill->size = size;
  fill->value = request->value;
  fill->element_size = element_size;
  *out_task = &fill->task;
  return CUDA_SUCCESS;
}

static CUresult fill_async(CUdeviceptr destination, unsigned value, unsigned element_size,
                           size_t count, CUstream stream) {
  if (count == 0) return CUDA_SUCCESS;
  CUDA_MEMSET_NODE_PARAMS request = {
      .dst = destination, .value = value, .elementSize = element_size, .width = count, .height = 1};
  xg_sim_task *task = NULL;
  XG_SIM_TRY(xg_sim_make_fill_task(&request, &task));
  return xg_sim_submit(stream, task);
}

// Despite the name, these wait only when they fill pinned memory.
static CUresult fill_blocking(CUdeviceptr destination, unsigned value, unsigned element_size,
                              size_t count) {
  XG_SIM_TRY(fill_async(destination, value, element_size, count, CU_STREAM_LEGACY));
  return xg_sim_is_device_address(destination) ? CUDA_SUCCESS
                                               : xg_sim_synchronize_stream(CU_STREAM_LEGACY);
}

#define DEFINE_FILLS(blocking, async, type)                                            \
  CUresult blocking(CUdeviceptr destination, type value, size_t count) {               \
    XG_SIM_ENTER(XG_SIM_CONTEXT);                                                      \
    return fill_blocking(destination, value, sizeof value, count);                     \
  }                                                                                    \
  CUresult async(CUdeviceptr destination, type value, size_t count, CUstream stream) { \
    XG_SIM_ENTER(XG_SIM_CONTEXT);                                                      \
    return fill_async(destination, value, sizeof value, count, stream);                \
  }
DEFINE_FILLS(cuMemsetD8, cuMemsetD8Async, unsigned char)
DEFINE_FILLS(cuMemsetD16, cuMemsetD16Async, unsigned short)
DEFINE_FILLS(cuMemsetD32, cuMemsetD32Async, unsigned)
