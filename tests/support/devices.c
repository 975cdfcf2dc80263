#include "support/devices.h"

void simulate_devices(int count) {
  const xg_sim_control_table *simulator = NULL;
  XG_ASSERT_OK(xg_platform_simulator(&simulator));
  xg_sim_settings settings;
  simulator->get_settings(&settings);
  settings.compute_capability = 90;
  settings.sampled_blocks = 0;
  settings.device_count = count;
  ck_assert(simulator->set_settings(&settings));
}

test_devices open_devices(int count) {
  int gpus = 0;
  if (tests_run_on_gpu()) XG_ASSERT_OK(xg_device_count(XG_BACKEND_CUDA, &gpus));
  xg_backend backend = gpus >= count ? XG_BACKEND_CUDA : XG_BACKEND_SIMULATOR;
  if (backend == XG_BACKEND_SIMULATOR) simulate_devices(count);
  test_devices opened = {.count = count};
  for (int i = 0; i < count; i++) XG_ASSERT_OK(xg_device_open(backend, i, &opened.devices[i]));
  xg_communicator_options options = {.struct_size = sizeof options, .timeout_seconds = 60};
  XG_ASSERT_OK(xg_communicator_create(opened.devices, count, &options, &opened.communicator));
  return opened;
}

void close_devices(const test_devices *opened) {
  xg_communicator_destroy(opened->communicator);
  for (int i = 0; i < opened->count; i++) xg_device_close(opened->devices[i]);
}

xg_executable *executable_of(const xg_plan *plan) {
  xg_executable *executable = xg_executable_allocate();
  executable->contents.plan = plan;
  return executable;
}

static xg_status download(const xg_buffer *buffer, xg_literal_vector *out_results) {
  xg_literal result;
  const xg_shape *shape =
      xg_array_shape(&test_arena, buffer->shape.type, xg_dimensions(&buffer->shape));
  XG_TRY(xg_literal_allocate(&test_arena, shape, &result));
  XG_PUSH(&test_arena, out_results, result);
  return xg_buffer_read(buffer, result.data, (size_t)buffer->bytes, NULL);
}

xg_status run_on_devices(const test_devices *opened, xg_executable *executable,
                         xg_literal_vector arguments, const xg_run_options *options,
                         xg_literal_vector *out_results) {
  int argument_count = arguments.count / opened->count,
      result_count = xg_executable_result_count(executable);
  int total = arguments.count + result_count * opened->count;
  xg_buffer **buffers = XG_NEW_ARRAY(&test_arena, xg_buffer *, total);
  for (int i = 0; i < arguments.count; i++)
    XG_ASSERT_OK(xg_buffer_create(opened->devices[i / argument_count],
                                  xg_public_type(arguments.items[i].shape), arguments.items[i].data,
                                  NULL, &buffers[i]));
  xg_status status = xg_execute_on_all(executable, opened->communicator, buffers, argument_count,
                                       buffers + arguments.count, result_count, options);
  *out_results = (xg_literal_vector){0};
  for (int i = arguments.count; i < total && !status; i++)
    status = download(buffers[i], out_results);
  for (int i = 0; i < total; i++) xg_buffer_destroy(buffers[i], NULL);
  return status;
}
