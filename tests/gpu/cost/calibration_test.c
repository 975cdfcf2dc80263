#include "gpu/cost/calibration.h"

#include "support/test.h"

static xg_target calibrated(xg_device_parameters device) {
  xg_target target;
  XG_ASSERT_OK(xg_target_describe((int)device.compute_capability, &target));
  xg_calibrate_target(&test_arena, &target, &device);
  return target;
}

#define ASSERT_NEAR(actual, expected) ck_assert_double_eq_tol((actual) / (expected), 1, 1e-6)

START_TEST(the_device_that_the_table_was_fitted_to_keeps_it) {
  xg_target plain, h200 = calibrated(xg_h200_parameters);
  XG_ASSERT_OK(xg_target_describe(90, &plain));
  xg_resize_target(&test_arena, &plain, 132, xg_peak_bytes_per_second(&xg_h200_parameters),
                   60 << 20);
  ck_assert_int_eq(h200.cache_bytes, plain.cache_bytes);
#define AS_CHECK(name, scaling, value) ASSERT_NEAR(h200.costs->name, plain.costs->name);
  XG_COSTS(AS_CHECK, , , )
}
END_TEST

START_TEST(rows_follow_their_parameters) {
  xg_device_parameters slow = xg_h200_parameters;
  slow.memory_bandwidth /= 2;
  slow.issue_rate /= 3;
  slow.mma_operations /= 4;
  slow.library_16_bit_rate /= 7;
  slow.block_rate /= 5;
  slow.launch_time *= 6;
  xg_target usual = calibrated(xg_h200_parameters), slower = calibrated(slow);
  ASSERT_NEAR(slower.costs->bytes_per_second, usual.costs->bytes_per_second);
  ASSERT_NEAR(slower.costs->memory_share, usual.costs->memory_share / 2);
  ASSERT_NEAR(slower.costs->issue_share, usual.costs->issue_share / 3);
  ASSERT_NEAR(slower.costs->mma_share, usual.costs->mma_share / 4);
  ASSERT_NEAR(slower.costs->library_share, usual.costs->library_share / 7);
  ASSERT_NEAR(slower.costs->block_start_seconds, usual.costs->block_start_seconds * 5);
  ASSERT_NEAR(slower.costs->launch_seconds, usual.costs->launch_seconds * 6);
  ck_assert_uint_ne(xg_hash_device(&slower), xg_hash_device(&usual));
}
END_TEST

START_TEST(a_smaller_device_gets_the_peaks_of_its_own_data_sheet) {
  xg_device_parameters device;
  XG_ASSERT_OK(xg_device_parameters_load("l4", &device));
  xg_target l4 = calibrated(device);
  ck_assert_int_eq(l4.multiprocessors, 58);
  ck_assert_double_eq_tol(l4.costs->bytes_per_second, 300e9, 1e9);
  ck_assert_double_eq_tol(l4.costs->operations_per_second, 30.3e12 / 2, 0.1e12);
  ck_assert_double_eq_tol(l4.costs->tensor_operations_per_second, 121e12, 1e12);
  ck_assert_double_eq_tol(l4.costs->mma_share, 1, 0.02);
}
END_TEST

XG_TEST_SUITE(cost_calibration, cases) {
  tcase_add_test(cases, the_device_that_the_table_was_fitted_to_keeps_it);
  tcase_add_test(cases, rows_follow_their_parameters);
  tcase_add_test(cases, a_smaller_device_gets_the_peaks_of_its_own_data_sheet);
}
