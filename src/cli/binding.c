// An executable's buffers on its devices. They are made once, so that a run allocates nothing.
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

static const xg_arrays *values_on(const binding *bound, int device) {
  return bound->shards ? bound->shards[device] : bound->values;
}

static xg_status bind_on(const binding *bound, int device) {
  xg_buffer **arguments = bound->arguments + (ptrdiff_t)device * bound->argument_count;
  xg_buffer **results = bound->results + (ptrdiff_t)device * bound->result_count;
  if (bound->shards)
    TRY(xg_arrays_shard(bound->executable, bound->values, device, &bound->shards[device]));
  const xg_arrays *values = values_on(bound, device);
  for (int i = 0; i < bound->argument_count; i++)
    TRY(xg_buffer_create(bound->devices->items[device], xg_arrays_type(values, i),
                         xg_arrays_data(values, i), NULL, &arguments[i]));
  for (int i = 0; i < bound->result_count; i++) {
    xg_array_info info = result_info(bound, i);
    if (info.donation >= 0)
      results[i] = arguments[info.donation];
    else
      TRY(xg_buffer_create(bound->devices->items[device], info.type, NULL, NULL, &results[i]));
  }
  return XG_OK;
}

xg_status bind_buffers(binding *bound) {
  int count = bound->devices->count;
  bound->argument_count = xg_executable_argument_count(bound->executable);
  bound->result_count = xg_executable_result_count(bound->executable);
  bound->arguments = allocate_array(count * bound->argument_count, sizeof(xg_buffer *));
  bound->results = allocate_array(count * bound->result_count, sizeof(xg_buffer *));
  if (count > 1) bound->shards = allocate_array(count, sizeof(xg_arrays *));
  for (int i = 0; i < count; i++) TRY(bind_on(bound, i));
  return XG_OK;
}

xg_status restore_donated_arguments(const binding *bound) {
  for (int i = 0; i < bound->devices->count * bound->result_count; i++) {
    xg_array_info info = result_info(bound, i % bound->result_count);
    const void *data =
        xg_arrays_data(values_on(bound, i / bound->result_count), (int)info.donation);
    if (data)
      TRY(xg_buffer_write(bound->results[i], data, (size_t)xg_array_bytes(info.type), NULL));
  }
  return XG_OK;
}

xg_status queue_run(const binding *bound, xg_run_info *out_info) {
  xg_run_options options = {
      .struct_size = sizeof options, .flags = bound->flags, .out_info = out_info};
  if (bound->devices->communicator)
    return xg_execute_on_all(bound->executable, bound->devices->communicator, bound->arguments,
                             bound->argument_count, bound->results, bound->result_count, &options);
  return xg_execute(bound->executable, bound->devices->items[0], bound->arguments,
                    bound->argument_count, bound->results, bound->result_count, &options);
}

xg_status await_run(const binding *bound) {
  for (int i = 0; i < bound->devices->count; i++)
    TRY(xg_stream_synchronize(bound->devices->items[i], NULL));
  return XG_OK;
}

xg_status download_results(const binding *bound, xg_arrays **out_results) {
  xg_arrays *shards = NULL;
  TRY(xg_arrays_download(bound->results, bound->devices->count * bound->result_count, NULL,
                         bound->shards ? &shards : out_results));
  xg_status status = shards ? xg_arrays_join(bound->executable, shards, out_results) : XG_OK;
  xg_arrays_destroy(shards);
  return status;
}

void release_binding(binding *bound) {
  int count = bound->devices ? bound->devices->count : 0;
  for (int i = 0; i < count * bound->result_count; i++)
    if (result_info(bound, i % bound->result_count).donation < 0)
      xg_buffer_destroy(bound->results[i], NULL);
  for (int i = 0; i < count * bound->argument_count; i++)
    xg_buffer_destroy(bound->arguments[i], NULL);
  for (int i = 0; bound->shards && i < count; i++) xg_arrays_destroy(bound->shards[i]);
  free((void *)bound->shards);
  free((void *)bound->arguments);
  free((void *)bound->results);
  *bound = (binding){0};
}
