// The probes against the simulator's clock, whose parameters are known. All times are predicted.
#include <math.h>
#include <string.h>

#include "streams/calibration/probes.h"
#include "streams/fixture.h"
#include "support/scratch.h"

static xg_device_parameters open_modelled_device(const char *model, bool refuses_conditionals) {
  xg_device_parameters played;
  XG_ASSERT_OK(xg_device_parameters_load(model, &played));
  XG_ASSERT_OK(xg_platform_simulator(&simulator));
  setenv("XLA_GPU_SIM_MODEL", model, true);
  unsetenv("XLA_GPU_SIM_ARCH");
  simulator->reset();
  unsetenv("XLA_GPU_SIM_MODEL");
  xg_sim_settings chosen;
  simulator->get_settings(&chosen);
  chosen.sampled_blocks = 2;
  chosen.refuses_conditionals = refuses_conditionals;
  ck_assert(simulator->set_settings(&chosen));
  XG_ASSERT_OK(xg_executor_open(XG_PLATFORM_SIMULATOR, 0, &executor));
  return played;
}

#define ASSERT_RECOVERED(name, factor)                                                \
  ck_assert_msg(fmax(found.name / played.name, played.name / found.name) <= (factor), \
                #name " is %g, but came out as %g", played.name, found.name)

// Every value differs from the H200's, and from its data sheet's.
static const char odd_device[] =
    "compute_capability 90\nmultiprocessors 100\nfrequency 1.5\nissue_rate 3\nlogic_lanes 32\n"
    "special_lanes 8\ndouble_lanes 4\nmma_operations 1000\nl1_passes 0.5\nl2_latency 250\n"
    "memory_latency 700\nl2_read_bandwidth 3000\nl2_write_bandwidth 2000\nmemory_bandwidth 900\n"
    "turnaround_share 0.3\natomic_rate 20\natomic_slice_time 1\natomic_sector_time 4\n"
    "launch_time 2000\ndependent_launch_saving 500\ncooperative_launch_time 900\n"
    "condition_time 6000\nblock_rate 1\ncluster_barrier_time 400\nlibrary_16_bit_rate 200e3\n";

START_TEST(the_probes_recover_the_clocks_parameters) {
  const char *models[] = {"h200", "t4", write_scratch("odd", odd_device, strlen(odd_device))};
  xg_device_parameters played = open_modelled_device(models[_i], false), found;
  XG_ASSERT_OK(xg_probe_device(executor, &found));
  close_device();
  ASSERT_RECOVERED(multiprocessors, 1);
  ASSERT_RECOVERED(frequency, 1.001);
  ASSERT_RECOVERED(l2_bytes, 1);
  if (played.fma_lanes < 128)
    ASSERT_RECOVERED(fma_lanes, 1.05);
  else
    ASSERT_RECOVERED(issue_rate, 1.05);
  ASSERT_RECOVERED(logic_lanes, 1.05);
  ASSERT_RECOVERED(special_lanes, 1.05);
  ASSERT_RECOVERED(double_lanes, 1.05);
  ASSERT_RECOVERED(mma_operations, 1.05);
  ASSERT_RECOVERED(l1_passes, 1.05);
  ASSERT_RECOVERED(l2_read_bandwidth, 1.05);
  ASSERT_RECOVERED(l2_write_bandwidth, 1.05);
  ASSERT_RECOVERED(memory_bandwidth, 1.05);
  ck_assert_double_eq_tol(found.turnaround_share, played.turnaround_share, 0.04);
  ASSERT_RECOVERED(atomic_slice_time, 1.05);
  ASSERT_RECOVERED(atomic_sector_time, 1.05);
  ASSERT_RECOVERED(launch_time, 1.1);
  ASSERT_RECOVERED(cooperative_launch_time, 1.05);
  ASSERT_RECOVERED(library_16_bit_rate, 1.05);
  if (played.compute_capability >= 90) {
    ASSERT_RECOVERED(dependent_launch_saving, 1.05);
    ASSERT_RECOVERED(cluster_barrier_time, 1.1);
  }
  // The clock adds other causes to these: a chase's own instructions, the fence that follows the
  // setting of a condition, L2's limit on requests, and the few places for blocks on a small GPU.
  ASSERT_RECOVERED(l2_latency, 1.25);
  ASSERT_RECOVERED(memory_latency, 1.1);
  ASSERT_RECOVERED(condition_time, 1.2);
  ASSERT_RECOVERED(atomic_rate, 1.4);
  ASSERT_RECOVERED(block_rate, played.multiprocessors >= 100 ? 1.05 : 1.5);
}
END_TEST

START_TEST(what_the_driver_refuses_is_left_out) {
  open_modelled_device("a100", true);
  xg_device_parameters found;
  XG_ASSERT_OK(xg_probe_device(executor, &found));
  close_device();
  ck_assert_double_eq(found.condition_time, 0);
  ck_assert_double_eq(found.dependent_launch_saving, 0);
  ck_assert_double_gt(found.block_rate, 0);
}
END_TEST

// While opening, while capturing, and while timing.
static const int failed_calls[] = {9, 30, 420};

START_TEST(a_failure_is_reported_and_leaks_nothing) {
  open_modelled_device("h200", false);
  simulator->fail_call(failed_calls[_i], XG_SIM_FAIL_CALL);
  xg_status status = xg_probe_device(executor, &(xg_device_parameters){0});
  const char *call = simulator->failed_call();
  XG_ASSERT_FAILS(status, xg_arena_printf(&test_arena, "%.*s", (int)strcspn(call, "_"), call));
  close_device();
}
END_TEST

XG_TEST_SUITE(calibration, cases) {
  tcase_add_loop_test(cases, the_probes_recover_the_clocks_parameters, 0, 3);
  tcase_add_test(cases, what_the_driver_refuses_is_left_out);
  tcase_add_loop_test(cases, a_failure_is_reported_and_leaks_nothing, 0, XG_LENGTH(failed_calls));
}
