// The devices of an executable that takes several. They follow the one that --device names.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"

int count_ranks(const xg_executable *executable) {
  xg_executable_info info = describe_executable(executable);
  return (int)(info.replica_count * info.partition_count);
}

static xg_status check_device_count(const xg_device_info *first, int needed) {
  int present = 0;
  TRY(xg_device_count((xg_backend)first->backend, &present));
  int usable = present - (int)first->ordinal;
  if (usable >= needed) return XG_OK;
  if (first->backend == XG_BACKEND_SIMULATOR)
    return fail(
        XG_CODE_UNSUPPORTED,
        "the module is for %d devices, and the simulator has %d: set XLA_GPU_SIM_DEVICES=%d. "
        "--compile-only needs none",
        needed, usable, needed);
  return fail(XG_CODE_UNSUPPORTED,
              "the module is for %d devices, and there are %d from cuda:%" PRId64
              " on. --compile-only needs none",
              needed, usable, first->ordinal);
}

xg_status open_devices(invocation *state) {
  device_set *set = &state->devices;
  int count = count_ranks(state->executable);
  TRY(check_device_count(&state->hardware, count));
  set->items = allocate_array(count, sizeof(xg_device *));
  set->items[set->count++] = state->device;
  for (; set->count < count; set->count++)
    TRY(xg_device_open((xg_backend)state->hardware.backend,
                       (int)state->hardware.ordinal + set->count, &set->items[set->count]));
  for (int i = 0; i < count; i++) TRY(check_device_memory(state->executable, set->items[i]));
  return count > 1 ? xg_communicator_create(set->items, count, NULL, &set->communicator) : XG_OK;
}

void close_devices(device_set *set) {
  xg_communicator_destroy(set->communicator);
  for (int i = 1; i < set->count; i++) xg_device_close(set->items[i]);
  free((void *)set->items);
}
