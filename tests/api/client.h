// What the tests of the public API share. Any failure fails the test.
#ifndef XG_TESTS_API_CLIENT_H
#define XG_TESTS_API_CLIENT_H

#include "core/base/simulator_control.h"
#include "support/scratch.h"
#include "xla_gpu.h"

// (x, y) => (x + y, x * y) on vectors of four floats. The sum may take over x's buffer.
extern const char sum_and_product[];
extern const xg_array_type vector_type;

xg_device *open_simulator(void);
xg_sim_totals simulator_totals(void);

// For sm_90, without ptxas.
xg_compile_options plain_options(void);
xg_executable *compile_with(const char *text, xg_compile_options options);
xg_executable_info describe(const xg_executable *executable);

// Both stand for {first, first + step, ...}.
xg_buffer *make_vector(xg_device *device, float first, float step);
void assert_vector(const xg_buffer *buffer, float first, float step);
// Runs sum_and_product on a device of its own, and checks both results.
void assert_computes_sum_and_product(xg_executable *executable);
void simulate_architecture(int architecture);  // For the devices that are opened from now on.

#endif
