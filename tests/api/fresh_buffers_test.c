// Whole programs as a framework runs them, with new buffers on every call.
#include <string.h>

#include "api/client.h"
#include "xla_gpu_tools.h"

enum { RUNS = 3 };
static const char *const programs[] = {"bench/small/gpt_train_step.hlo",
                                       "bench/small/conjugate_gradient.hlo"};

static xg_arrays *run_on_new_buffers(xg_executable *executable, xg_device *device,
                                     const xg_arrays *arguments, xg_buffer **buffers) {
  int argument_count = xg_executable_argument_count(executable);
  int result_count = xg_executable_result_count(executable);
  for (int i = 0; i < argument_count; i++)
    XG_ASSERT_OK(xg_buffer_create(device, xg_arrays_type(arguments, i),
                                  xg_arrays_data(arguments, i), NULL, &buffers[i]));
  xg_buffer **results = buffers + argument_count;
  xg_arrays *downloaded = NULL;
  XG_ASSERT_OK(
      xg_execute(executable, device, buffers, argument_count, results, result_count, NULL));
  XG_ASSERT_OK(xg_arrays_download(results, result_count, NULL, &downloaded));
  return downloaded;
}

// The simulator never gives out an address twice, and reports a node that keeps a freed one.
START_TEST(only_the_first_run_makes_a_graph) {
  xg_compile_options options = plain_options();
  options.flags |= XG_COMPILE_DETERMINISTIC;
  // The solver then has a WHILE node, as it does at full size.
  options.disabled_passes = (const char *const[]){"resident-loops", NULL};
  xg_executable *executable = NULL;
  xg_source *source = NULL;
  xg_arrays *arguments = NULL, *first = NULL;
  XG_ASSERT_OK(xg_compile_file(programs[_i], &options, &executable));
  XG_ASSERT_OK(xg_source_open(programs[_i], 0, &source));
  XG_ASSERT_OK(xg_arrays_random(source, 1, &arguments));
  xg_device *device = open_simulator();
  int result_count = xg_executable_result_count(executable);
  int count = xg_executable_argument_count(executable) + result_count;
  int64_t captured_kernels = 0;
  for (int run = 0; run < RUNS; run++) {
    xg_buffer **buffers = XG_NEW_ARRAY(&test_arena, xg_buffer *, count);
    xg_arrays *results = run_on_new_buffers(executable, device, arguments, buffers);
    for (int i = 0; i < count; i++) xg_buffer_destroy(buffers[i], NULL);
    if (run == 0) first = results, captured_kernels = simulator_totals().captured_kernels;
    for (int i = 0; i < result_count; i++)
      ck_assert(memcmp(xg_arrays_data(results, i), xg_arrays_data(first, i),
                       (size_t)xg_array_bytes(xg_arrays_type(first, i))) == 0);
    if (run > 0) xg_arrays_destroy(results);
  }
  xg_sim_totals totals = simulator_totals();
  ck_assert_int_eq(totals.graph_launches, RUNS);
  ck_assert_int_eq(totals.graph_instantiations, 1);
  ck_assert_int_eq(totals.captured_kernels, captured_kernels);
  xg_arrays_destroy(first), xg_arrays_destroy(arguments);
  xg_source_close(source);
  xg_executable_destroy(executable);
  xg_device_close(device);
}
END_TEST

XG_TEST_SUITE(fresh_buffers, cases) {
  tcase_add_loop_test(cases, only_the_first_run_makes_a_graph, 0, XG_LENGTH(programs));
}
