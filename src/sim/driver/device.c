// Initialization, and what the driver says about its devices.
#include "sim/driver/device.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "sim/clock/clock.h"
#include "sim/driver/settings.h"

static int whole(double value) { return (int)fmin(fmax(round(value), 1), INT16_MAX); }

// The limits of a multiprocessor are still its architecture's.
static const xg_data_sheet *as_modelled(const xg_data_sheet *usual,
                                        const xg_device_parameters *modelled) {
  static xg_data_sheet model;
  model = *usual;
  model.name = modelled->name;
  model.multiprocessors = whole(modelled->multiprocessors);
  model.level_2_megabytes = (int)xg_min(whole(modelled->l2_bytes / 0x1p20), INT32_MAX >> 20);
  model.memory_gigabytes = whole(modelled->memory_bytes / 0x1p30);
  model.core_megahertz = whole(modelled->frequency * 1e3);
  model.memory_megahertz = whole(modelled->memory_frequency * 1e3);
  model.memory_bus_bits = whole(modelled->memory_bus_bits);
  return &model;
}

const xg_data_sheet *xg_sim_device(void) {
  const xg_data_sheet *model = xg_find_data_sheet(xg_sim.settings.compute_capability);
  assert(model);
  return xg_sim.clock ? as_modelled(model, &xg_sim.clock->device) : model;
}

int64_t xg_sim_memory_capacity(void) {
  if (xg_sim.settings.memory_bytes) return xg_sim.settings.memory_bytes;
  return (int64_t)xg_sim_device()->memory_gigabytes << 30;
}

int xg_sim_reserved_shared_bytes(void) {
  return xg_reserved_shared_bytes(xg_sim.settings.compute_capability);
}

int xg_sim_max_shared_bytes(void) {
  return (xg_sim_device()->shared_kilobytes << 10) - xg_sim_reserved_shared_bytes();
}

CUresult xg_sim_check_device(CUdevice device) {
  XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_DEVICE, device >= 0 && device < xg_sim.settings.device_count,
                    "there is no device %d: XLA_GPU_SIM_DEVICES is %d", device,
                    xg_sim.settings.device_count);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  XG_SIM_ENTER(XG_SIM_ANY_TIME);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_INITIALIZED, !xg_sim.is_forked,
                    "this process was forked after cuInit");
  XG_SIM_REQUIRE(flags == 0, "the flags must be 0");
  XG_SIM_REQUIRE(!xg_sim_model_fault(), "XLA_GPU_SIM_MODEL: %s", xg_sim_model_fault());
  XG_SIM_REQUIRE(!xg_sim_bad_variable(),
                 "%s has a value that the simulator does not take (devices: sm_75 to sm_121, "
                 "on a driver that knows them, and 1 to 64 of them; drivers: 12040 to 13000; "
                 "the other variables are whole numbers)",
                 xg_sim_bad_variable());
  xg_sim.initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *out_version) {
  XG_SIM_ENTER(XG_SIM_ANY_TIME);
  XG_SIM_REQUIRE_POINTER(out_version);
  *out_version = xg_sim.settings.driver_version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *out_count) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_count);
  *out_count = xg_sim.settings.device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *out_device, int ordinal) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_device);
  XG_SIM_TRY(xg_sim_check_device(ordinal));
  *out_device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *out_name, int capacity, CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE(out_name && capacity > 0, "there is no room for the name");
  XG_SIM_TRY(xg_sim_check_device(device));
  snprintf(out_name, capacity, "Simulated %s", xg_sim_device()->name);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *out_uuid, CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_uuid);
  XG_SIM_TRY(xg_sim_check_device(device));
  *out_uuid = (CUuuid){"xla-gpu-sim"};
  out_uuid->bytes[14] = (char)device;
  out_uuid->bytes[15] = (char)xg_sim.settings.compute_capability;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *out_bytes, CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_bytes);
  XG_SIM_TRY(xg_sim_check_device(device));
  *out_bytes = xg_sim_memory_capacity();
  return CUDA_SUCCESS;
}

// Whatever is not listed is a feature that the simulator lacks, and reads as zero.
static int attribute_value(const xg_data_sheet *model, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return model->compute_capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return model->compute_capability % 10;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return XG_SIM_WARP_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return XG_SIM_MAX_BLOCK_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return XG_SIM_MAX_BLOCK_DEPTH;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return XG_SIM_MAX_GRID_HEIGHT;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return XG_SIM_REGISTER_FILE;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return XG_SIM_DEFAULT_SHARED_BYTES;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return xg_sim_max_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return xg_sim_reserved_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return model->shared_kilobytes << 10;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return model->multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return model->resident_threads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return model->resident_blocks;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return model->level_2_megabytes << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return model->core_megahertz * 1000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return model->memory_megahertz * 1000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return model->memory_bus_bits;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT: return 2;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED: return model->compute_capability >= 90;
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return 1;
    default: return 0;
  }
}

CUresult cuDeviceGetAttribute(int *out_value, CUdevice_attribute attribute, CUdevice device) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_value);
  XG_SIM_TRY(xg_sim_check_device(device));
  XG_SIM_REQUIRE(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, "there is no attribute %d",
                 attribute);
  *out_value = attribute_value(xg_sim_device(), attribute);
  return CUDA_SUCCESS;
}
