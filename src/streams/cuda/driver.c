#include "streams/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define AS_BINDING(name, version) {#name, offsetof(xg_driver, name)},
static const xg_binding bindings[] = {XG_DRIVER_FUNCTIONS(AS_BINDING)};
const xg_bindings xg_driver_bindings = {bindings, XG_LENGTH(bindings)};

static xg_status check_version(void *library) {
  PFN_cuDriverGetVersion_v2020 get_version = dlsym(library, "cuDriverGetVersion");
  int version = 0;
  CUresult result = get_version ? get_version(&version) : CUDA_ERROR_NOT_FOUND;
  if (result != CUDA_SUCCESS)
    return xg_fail(XG_CAUSE_DEVICE, "no working CUDA driver: cuDriverGetVersion gave error %d",
                   result);
  if (version >= XG_DRIVER_VERSION) return XG_OK;
  return xg_fail(XG_CAUSE_DEVICE, "the driver supports CUDA %d.%d, and 12.4 or later is needed",
                 version / 1000, version % 1000 / 10);
}

static xg_status bind_functions(xg_driver *driver) {
  PFN_cuGetProcAddress_v12000 find = dlsym(driver->library, "cuGetProcAddress_v2");
  if (!find) return xg_fail(XG_CAUSE_DEVICE, "the CUDA driver lacks cuGetProcAddress");
  for (int i = 0; i < XG_LENGTH(bindings); i++) {
    void *function = NULL;
    CUdriverProcAddressQueryResult outcome;
    CUresult result = find(bindings[i].name, &function, XG_DRIVER_VERSION,
                           CU_GET_PROC_ADDRESS_LEGACY_STREAM, &outcome);
    if (result != CUDA_SUCCESS || !function)
      return xg_fail(XG_CAUSE_DEVICE, "the CUDA driver lacks %s", bindings[i].name);
    memcpy((char *)driver + bindings[i].offset, (const void *)&function, sizeof function);
  }
  return XG_OK;
}

static xg_status load(xg_platform platform, xg_driver *out_driver) {
  xg_driver driver = {.platform = platform};
  XG_TRY(platform == XG_PLATFORM_CUDA ? xg_open_driver_library(&driver.library)
                                      : xg_open_simulator_library(&driver.library));
  xg_sim_control_function *control = dlsym(driver.library, XG_SIM_CONTROL_SYMBOL);
  driver.simulator = control ? control() : NULL;
  bool is_ours = driver.simulator && driver.simulator->struct_size >= sizeof *driver.simulator;
  if ((platform == XG_PLATFORM_SIMULATOR || driver.simulator) && !is_ours)
    return xg_fail(XG_CAUSE_DEVICE, "the simulator's library is not of this release");
  XG_TRY(check_version(driver.library));
  XG_TRY(bind_functions(&driver));
  *out_driver = driver;
  return XG_OK;
}

xg_status xg_driver_load(xg_platform platform, const xg_driver **out_driver) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static xg_driver drivers[XG_PLATFORM_SIMULATOR + 1];
  xg_driver *driver = &drivers[platform];
  pthread_mutex_lock(&lock);
  xg_status status = driver->library ? XG_OK : load(platform, driver);
  pthread_mutex_unlock(&lock);
  *out_driver = driver;
  return status;
}

xg_status xg_call_failure(const xg_scope *scope, bool out_of_memory, const char *function,
                          const char *reason) {
  char fault[4096] = "";
  if (scope->driver->simulator) scope->driver->simulator->describe_fault(fault, sizeof fault);
  return xg_fail(out_of_memory ? XG_CAUSE_MEMORY : XG_CAUSE_DEVICE, "%s failed: %s%s%s", function,
                 reason, fault[0] ? "\n" : "", fault);
}

xg_status xg_driver_check(xg_scope *scope, const char *function, CUresult result) {
  scope->counts.driver_calls++;
  if (result == CUDA_SUCCESS) return XG_OK;
  scope->refused = result != CUDA_ERROR_OUT_OF_MEMORY && result != CUDA_ERROR_UNKNOWN;
  // cuInit is always called first, so this is the answer of a driver that another process started.
  if (result == CUDA_ERROR_NOT_INITIALIZED)
    return xg_fail(
        XG_CAUSE_DEVICE,
        "%s failed: CUDA is unusable (CUDA_ERROR_NOT_INITIALIZED), as it is in a process "
        "that was forked after its parent had used CUDA. Start the process with exec or "
        "spawn, or fork before the first use",
        function);
  const char *name = NULL, *description = NULL;
  char reason[512];
  if (scope->driver->cuGetErrorName(result, &name) == CUDA_SUCCESS &&
      scope->driver->cuGetErrorString(result, &description) == CUDA_SUCCESS)
    (void)snprintf(reason, sizeof reason, "%s (%s)", description, name);
  else
    (void)snprintf(reason, sizeof reason, "error %d", result);
  return xg_call_failure(scope, result == CUDA_ERROR_OUT_OF_MEMORY, function, reason);
}

xg_status xg_refusal(xg_scope *scope, const char *reason) {
  scope->refused = true;
  return xg_fail(XG_CAUSE_DEVICE, "%s", reason);
}

xg_status xg_catch_refusal(xg_scope *scope, xg_status status, bool *out_refused) {
  *out_refused = status && scope->refused;
  if (!*out_refused) return status;
  scope->refused = false;
  xg_status_free(status);
  return XG_OK;
}
