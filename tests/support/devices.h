// Runs on several devices, through the public API. Any failure fails the test.
// With XLA_GPU_TEST_DEVICE=cuda they are GPUs if there are enough, and otherwise simulated.
#ifndef XG_TESTS_SUPPORT_DEVICES_H
#define XG_TESTS_SUPPORT_DEVICES_H

#include "api/runtime/handles.h"
#include "support/run.h"

enum { MOST_TEST_DEVICES = 8 };

typedef struct {
  int count;
  xg_device *devices[MOST_TEST_DEVICES];
  xg_communicator *communicator;  // Of them all.
} test_devices;

void simulate_devices(int count);  // Sets how many the simulator has.
test_devices open_devices(int count);
void close_devices(const test_devices *opened);

xg_executable *executable_of(const xg_plan *plan);  // The plan must outlive it.

// Arguments and results are those of the first device, then those of the second, and so on. Every
// buffer is new.
xg_status run_on_devices(const test_devices *opened, xg_executable *executable,
                         xg_literal_vector arguments, const xg_run_options *options,
                         xg_literal_vector *out_results);

#endif
