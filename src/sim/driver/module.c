#include "sim/driver/module.h"

#include <stdio.h>
#include <string.h>

#include "core/base/map.h"
#include "sim/clock/clock.h"
#include "sim/clock/registers.h"
#include "sim/driver/device.h"
#include "sim/driver/queues/queue.h"

// The simulator allocates no registers, and reports this many for a kernel with no .maxnreg.
enum { ASSUMED_REGISTERS = 32 };

// Under sampling, devices that load the same text share it, so that the clock traces a kernel once.
typedef struct loaded_image {
  struct loaded_image *next;
  int references, first_device;
  const char *text;  // NULL unless it may be shared.
  xg_sim_module *code;
  xg_arena arena;
  xg_map register_counts;  // By name, if the clock is on.
  xg_sim_launch_history history;
} loaded_image;

typedef struct {
  loaded_image *image;
  xg_arena arena;
  xg_map functions_by_name;
  XG_VECTOR(CUfunction) functions;
} loaded_module;

static loaded_image *shared_images;

static void release_image(loaded_image *image) {
  if (--image->references > 0) return;
  loaded_image **link = &shared_images;
  while (*link && *link != image) link = &(*link)->next;
  if (*link) *link = image->next;
  xg_sim_module_unload(image->code);
  xg_arena_release(&image->history.arena);
  xg_arena_release(&image->arena);
  free(image);
}

static void destroy_module(void *object) {
  loaded_module *module = object;
  for (int i = 0; i < module->functions.count; i++) xg_sim_close_handle(module->functions.items[i]);
  release_image(module->image);
  xg_arena_release(&module->arena);
  free(module);
}

static const xg_sim_kind module_kind = {.noun = "module", .destroy = destroy_module};
const xg_sim_kind xg_sim_function_kind = {.noun = "function"};

static int newest_ptx(int driver_version) {
  if (driver_version >= 13000) return 90;
  if (driver_version >= 12090) return 88;
  if (driver_version >= 12080) return 87;
  return driver_version >= 12050 ? 85 : 84;
}

static bool is_machine_code(const char *image) {
  static const char cubin[] = "\177ELF", fat_binary[] = "\x50\xed\x55\xba";
  return strncmp(image, cubin, 4) == 0 || strncmp(image, fat_binary, 4) == 0;
}

static CUresult error_of_load(xg_sim_fault_kind kind) {
  switch (kind) {
    case XG_SIM_FAULT_PTX_VERSION: return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    case XG_SIM_FAULT_WRONG_TARGET: return CUDA_ERROR_NO_BINARY_FOR_GPU;
    case XG_SIM_FAULT_OUT_OF_MEMORY: return CUDA_ERROR_OUT_OF_MEMORY;
    default: return CUDA_ERROR_INVALID_PTX;
  }
}

static bool count_registers(loaded_image *image, const char *ptx, xg_sim_fault *out_fault) {
  xg_status status = xg_sim_count_registers(&image->arena, ptx, xg_sim.settings.compute_capability,
                                            &image->register_counts);
  if (!status) return true;
  xg_sim_fail(out_fault, XG_SIM_FAULT_INVALID_PTX, "the clock cannot count registers: %.900s",
              xg_status_message(status));
  xg_status_free(status);
  return false;
}

static loaded_image *load_image(const char *text, xg_sim_fault *out_fault) {
  xg_sim_target target = {xg_sim.settings.compute_capability,
                          newest_ptx(xg_sim.settings.driver_version)};
  loaded_image *image = xg_sim_new(sizeof *image);
  *image = (loaded_image){.references = 1, .first_device = xg_sim_current_device()};
  image->code = xg_sim_module_load(xg_sim.memory, text, target, out_fault);
  if (image->code && (!xg_sim.clock || count_registers(image, text, out_fault))) return image;
  release_image(image);
  return NULL;
}

static loaded_image *share_or_load_image(const char *text, xg_sim_fault *out_fault) {
  if (!xg_sim_is_sampling() || xg_sim.settings.device_count == 1)
    return load_image(text, out_fault);
  loaded_image *image = shared_images;
  while (image &&
         (image->first_device == xg_sim_current_device() || strcmp(image->text, text) != 0))
    image = image->next;
  if (image) {
    image->references++;
  } else if ((image = load_image(text, out_fault))) {
    image->text = xg_arena_printf(&image->arena, "%s", text);
    image->next = shared_images;
    shared_images = image;
  }
  return image;
}

static CUresult load_module(CUmodule *out_module, const void *text, xg_sim_fault *out_fault) {
  XG_SIM_REQUIRE(out_module && text, "the output or the image is NULL");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NO_BINARY_FOR_GPU, !is_machine_code(text),
                    "the simulator runs PTX, and no machine code");
  loaded_image *image = share_or_load_image(text, out_fault);
  if (!image) {
    if (!xg_sim.settings.quiet) fprintf(stderr, "simulator: %s\n", out_fault->message);
    return XG_SIM_REFUSE(error_of_load(out_fault->kind), "%s", out_fault->message);
  }
  loaded_module *module = xg_sim_new(sizeof *module);
  module->image = image;
  *out_module = xg_sim_open_handle(&module_kind, module);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *out_module, const void *image) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  xg_sim_fault fault;
  return load_module(out_module, image, &fault);
}

static void **find_option(unsigned count, const CUjit_option *options, void **values,
                          CUjit_option wanted) {
  for (unsigned i = 0; i < count; i++)
    if (options[i] == wanted) return &values[i];
  return NULL;
}

// The size is passed in a pointer's place, and is replaced by the length of the log.
static void write_log(void **buffer, void **size, const char *text) {
  if (!buffer || !size || !*buffer || !*size) return;
  snprintf(*buffer, (unsigned)(uintptr_t)*size, "%s", text);
  *size = xg_sim_as_pointer(strlen(*buffer));
}

CUresult cuModuleLoadDataEx(CUmodule *out_module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE(count == 0 || (options && values), "the options are NULL");
  for (unsigned i = 0; i < count; i++)
    XG_SIM_REQUIRE(options[i] < CU_JIT_NUM_OPTIONS, "there is no option %d", options[i]);
  xg_sim_fault fault = {0};
  CUresult error = load_module(out_module, image, &fault);
  write_log(find_option(count, options, values, CU_JIT_INFO_LOG_BUFFER),
            find_option(count, options, values, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES), "");
  write_log(find_option(count, options, values, CU_JIT_ERROR_LOG_BUFFER),
            find_option(count, options, values, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES), fault.message);
  return error;
}

CUresult cuModuleUnload(CUmodule handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_RELEASES);
  CUresult fault = xg_sim_wait_for_device(XG_SIM_INCIDENTAL_WAIT);
  XG_SIM_TRY(xg_sim_destroy_object(&module_kind, handle));
  return fault;
}

static xg_sim_loaded_function *open_function(loaded_module *module, const xg_sim_kernel *kernel) {
  xg_sim_loaded_function *function = XG_NEW(&module->arena, xg_sim_loaded_function);
  const int *registers =
      xg_map_find(&module->image->register_counts, kernel->name, strlen(kernel->name));
  *function = (xg_sim_loaded_function){
      .handle = xg_sim_open_handle(&xg_sim_function_kind, function),
      .kernel = kernel,
      .record = xg_sim_kernel_record_named(kernel->name),
      .max_dynamic_shared_bytes =
          (int)xg_max(XG_SIM_DEFAULT_SHARED_BYTES - (int64_t)kernel->static_shared_bytes, 0),
      .shared_carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT,
      .registers = registers ? *registers : ASSUMED_REGISTERS,
      .history = &module->image->history,
  };
  XG_PUSH(&module->arena, &module->functions, function->handle);
  return function;
}

CUresult cuModuleGetFunction(CUfunction *out_function, CUmodule handle, const char *name) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE(out_function && name, "the output or the name is NULL");
  XG_SIM_OBJECT(loaded_module, module, &module_kind, handle);
  const xg_sim_kernel *kernel = xg_sim_module_find_kernel(module->image->code, name);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_FOUND, kernel, "the module has no kernel %s", name);
  void **slot = xg_map_slot(&module->arena, &module->functions_by_name, name, strlen(name));
  if (!*slot) *slot = open_function(module, kernel)->handle;
  *out_function = *slot;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *out_address, size_t *out_size, CUmodule handle,
                           const char *name) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(name);
  XG_SIM_OBJECT(loaded_module, module, &module_kind, handle);
  xg_sim_range range;
  XG_SIM_REQUIRE_OR(CUDA_ERROR_NOT_FOUND,
                    xg_sim_module_find_variable(module->image->code, name, &range),
                    "the module has no variable %s", name);
  if (out_address) *out_address = range.begin;
  if (out_size) *out_size = range.end - range.begin;
  return CUDA_SUCCESS;
}

static int register_count(const xg_sim_kernel *kernel) {
  return kernel->max_registers ? (int)kernel->max_registers : ASSUMED_REGISTERS;
}

// Registers are handed out to whole warps, eight per thread at a time.
static int warps_in_register_file(const xg_sim_kernel *kernel) {
  return (int)(XG_SIM_REGISTER_FILE /
               (xg_round_up(register_count(kernel), 8) * XG_SIM_WARP_THREADS));
}

int xg_sim_max_block_threads(const xg_sim_kernel *kernel) {
  const uint32_t *required = kernel->required_block;
  int64_t bound = required[0] ? required[0] * required[1] * required[2] : kernel->max_threads;
  int64_t fitting = (int64_t)warps_in_register_file(kernel) * XG_SIM_WARP_THREADS;
  return (int)xg_min(xg_min(bound ? bound : fitting, fitting), XG_SIM_MAX_BLOCK_THREADS);
}

static int attribute_value(const xg_sim_loaded_function *function, CUfunction_attribute attribute) {
  const xg_sim_kernel *kernel = function->kernel;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return xg_sim_max_block_threads(kernel);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return (int)kernel->static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return (int)kernel->local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return register_count(kernel);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return kernel->architecture;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return xg_sim.settings.compute_capability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return function->max_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return function->shared_carveout;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: return kernel->needs_cluster;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return (int)kernel->required_cluster[0];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return (int)kernel->required_cluster[1];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return (int)kernel->required_cluster[2];
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      return function->allows_large_clusters;
    default: return 0;
  }
}

CUresult cuFuncGetAttribute(int *out_value, CUfunction_attribute attribute, CUfunction handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(out_value);
  XG_SIM_OBJECT(const xg_sim_loaded_function, function, &xg_sim_function_kind, handle);
  XG_SIM_REQUIRE(attribute < CU_FUNC_ATTRIBUTE_MAX, "there is no attribute %d", attribute);
  *out_value = attribute_value(function, attribute);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_OBJECT(xg_sim_loaded_function, function, &xg_sim_function_kind, handle);
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    XG_SIM_REQUIRE(value >= -1 && value <= 100, "%d is not a percentage", value);
    function->shared_carveout = value;
    return CUDA_SUCCESS;
  }
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    function->allows_large_clusters = value;
    return CUDA_SUCCESS;
  }
  XG_SIM_REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 "attribute %d cannot be set", attribute);
  int room = xg_sim_max_shared_bytes() - (int)function->kernel->static_shared_bytes;
  XG_SIM_REQUIRE(value >= 0 && value <= room,
                 "kernel %s has room for %d bytes of dynamic shared memory, not %d",
                 function->kernel->name, room, value);
  function->max_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction handle, CUfunc_cache preference) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_OBJECT(const xg_sim_loaded_function, function, &xg_sim_function_kind, handle);
  XG_SIM_REQUIRE(preference <= CU_FUNC_CACHE_PREFER_EQUAL, "there is no preference %d", preference);
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **out_name, CUfunction handle) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(out_name);
  XG_SIM_OBJECT(const xg_sim_loaded_function, function, &xg_sim_function_kind, handle);
  *out_name = function->kernel->name;
  return CUDA_SUCCESS;
}

int xg_sim_resident_blocks(const xg_sim_loaded_function *function, int threads,
                           size_t dynamic_bytes) {
  if (threads > xg_sim_max_block_threads(function->kernel)) return 0;
  if (dynamic_bytes > (size_t)function->max_dynamic_shared_bytes) return 0;
  const xg_data_sheet *device = xg_sim_device();
  int64_t warps = xg_min(device->resident_threads / XG_SIM_WARP_THREADS,
                         warps_in_register_file(function->kernel));
  int64_t shared_bytes = xg_round_up(function->kernel->static_shared_bytes +
                                         (int64_t)dynamic_bytes + xg_sim_reserved_shared_bytes(),
                                     device->compute_capability >= 80 ? 128 : 256);
  int64_t by_warps = warps / xg_ceil_divide(threads, XG_SIM_WARP_THREADS);
  int64_t by_shared = ((int64_t)device->shared_kilobytes << 10) / xg_max(shared_bytes, 1);
  return (int)xg_min(device->resident_blocks, xg_min(by_warps, by_shared));
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out_blocks, CUfunction handle,
                                                     int threads, size_t dynamic_bytes) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(out_blocks);
  XG_SIM_OBJECT(const xg_sim_loaded_function, function, &xg_sim_function_kind, handle);
  XG_SIM_REQUIRE(threads > 0, "a block cannot have %d threads", threads);
  *out_blocks = xg_sim_resident_blocks(function, threads, dynamic_bytes);
  return CUDA_SUCCESS;
}
