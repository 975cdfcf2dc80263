// An executable's buffers on a device. They are made once, so that a run allocates nothing.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"

xg_status check_device_memory(const xg_executable *executable, xg_device *device) {
  xg_executable_info info = describe_executable(executable);
  int64_t available;
  TRY(xg_device_available_bytes(device, &available));
  if (info.peak_bytes <= available) return XG_OK;
  return fail(XG_CODE_UNSUPPORTED,
              "the module needs %s of device memory (%" PRId64
              " bytes, of which %s are temporaries), past the limit of the %s that is free. "
              "--memory-limit may shrink the temporaries, and --compile-only needs no memory",
              format_bytes((double)info.peak_bytes).text, info.peak_bytes,
              format_bytes((double)info.temporary_bytes).text,
              format_bytes((double)available).text);
}

static xg_array_info result_info(const binding *bound, int index) {
  xg_array_info info = {.struct_size = sizeof info};
  xg_status_free(xg_executable_result(bound->executable, index, &info));
  return info;
}

xg_status bind_buffers(binding *bound) {
  bound->argument_count = xg_executable_argument_count(bound->executable);
  bound->result_count = xg_executable_result_count(bound->executable);
  bound->arguments = allocate_array(bound->argument_count, sizeof(xg_buffer *));
  bound->results = allocate_array(bound->result_count, sizeof(xg_buffer *));
  for (int i = 0; i < bound->argument_count; i++)
    TRY(xg_buffer_create(bound->device, xg_arrays_type(bound->values, i),
                         xg_arrays_data(bound->values, i), NULL, &bound->arguments[i]));
  for (int i = 0; i < bound->result_count; i++) {
    xg_array_info info = result_info(bound, i);
    if (info.donation >= 0)
      bound->results[i] = bound->arguments[info.donation];
    else
      TRY(xg_buffer_create(bound->device, info.type, NULL, NULL, &bound->results[i]));
  }
  return XG_OK;
}

xg_status restore_donated_arguments(const binding *bound) {
  for (int i = 0; i < bound->result_count; i++) {
    xg_array_info info = result_info(bound, i);
    if (info.donation >= 0 && xg_arrays_data(bound->values, (int)info.donation))
      TRY(xg_buffer_write(bound->results[i], xg_arrays_data(bound->values, (int)info.donation),
                          (size_t)xg_array_bytes(info.type), NULL));
  }
  return XG_OK;
}

xg_status queue_run(const binding *bound, xg_run_info *out_info) {
  xg_run_options options = {
      .struct_size = sizeof options, .flags = bound->flags, .out_info = out_info};
  return xg_execute(bound->executable, bound->device, bound->arguments, bound->argument_count,
                    bound->results, bound->result_count, &options);
}

void release_binding(binding *bound) {
  for (int i = 0; i < bound->result_count; i++)
    if (result_info(bound, i).donation < 0) xg_buffer_destroy(bound->results[i], NULL);
  for (int i = 0; i < bound->argument_count; i++) xg_buffer_destroy(bound->arguments[i], NULL);
  free((void *)bound->arguments);
  free((void *)bound->results);
  *bound = (binding){0};
}
