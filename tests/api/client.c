#include "api/client.h"

#include <string.h>

#include "streams/executor.h"

const char sum_and_product[] =
    "HloModule sum_and_product, input_output_alias={ {0}: (0, {}, may-alias) }\n"
    "ENTRY main { x = f32[4] parameter(0) y = f32[4] parameter(1) "
    "ROOT t = tuple(add(x, y), multiply(x, y)) }";
const xg_array_type vector_type = {XG_ELEMENT_F32, 1, (const int64_t[]){4}};

xg_device *open_simulator(void) {
  xg_device *device;
  XG_ASSERT_OK(xg_device_open(XG_BACKEND_SIMULATOR, 0, &device));
  return device;
}

xg_sim_totals simulator_totals(void) {
  const xg_sim_control_table *simulator;
  XG_ASSERT_OK(xg_platform_simulator(&simulator));
  xg_sim_totals totals;
  simulator->get_counters(&totals);
  return totals;
}

xg_compile_options plain_options(void) {
  return (xg_compile_options){.struct_size = sizeof(xg_compile_options),
                              .flags = XG_COMPILE_PTX_ONLY,
                              .compute_capability = 90};
}

xg_executable *compile_with(const char *text, xg_compile_options options) {
  xg_executable *executable;
  XG_ASSERT_OK(xg_compile(text, strlen(text), &options, &executable));
  return executable;
}

xg_executable_info describe(const xg_executable *executable) {
  xg_executable_info info = {.struct_size = sizeof info};
  XG_ASSERT_OK(xg_executable_describe(executable, &info));
  return info;
}

xg_buffer *make_vector(xg_device *device, float first, float step) {
  float values[] = {first, first + step, first + 2 * step, first + 3 * step};
  xg_buffer *buffer;
  XG_ASSERT_OK(xg_buffer_create(device, vector_type, values, NULL, &buffer));
  return buffer;
}

void assert_vector(const xg_buffer *buffer, float first, float step) {
  float values[4];
  XG_ASSERT_OK(xg_buffer_read(buffer, values, sizeof values, NULL));
  for (int i = 0; i < 4; i++) ck_assert_float_eq(values[i], first + (float)i * step);
}

void assert_computes_sum_and_product(xg_executable *executable) {
  xg_device *device = open_simulator();
  xg_buffer *buffers[4] = {make_vector(device, 1, 1), make_vector(device, 3, 0)};
  XG_ASSERT_OK(xg_execute(executable, device, buffers, 2, buffers + 2, 2, NULL));
  assert_vector(buffers[0], 1, 1);
  assert_vector(buffers[2], 4, 1);
  assert_vector(buffers[3], 3, 3);
  xg_device_close(device);  // The buffers keep it open.
  for (int i = 0; i < 4; i++) xg_buffer_destroy(buffers[i], NULL);
}

void simulate_architecture(int architecture) {
  const xg_sim_control_table *simulator;
  XG_ASSERT_OK(xg_platform_simulator(&simulator));
  xg_sim_settings settings;
  simulator->get_settings(&settings);
  settings.compute_capability = architecture;
  ck_assert(simulator->set_settings(&settings));
}
