#include "core/base/device_models.h"

#include <math.h>
#include <string.h>

#include "support/scratch.h"

static xg_device_parameters load(const char *model) {
  xg_device_parameters device;
  XG_ASSERT_OK(xg_device_parameters_load(model, &device));
  return device;
}

static const char *write_model(const char *text) {
  return write_scratch("model", text, strlen(text));
}

#define ASSERT_NEAR(actual, expected) ck_assert_double_eq_tol((actual) / (expected), 1, 0.01)

START_TEST(every_data_sheet_gives_a_whole_model_that_says_so) {
  for (int i = 0; xg_data_sheet_at(i); i++) {
    xg_device_parameters device = load(xg_data_sheet_at(i)->model);
    ck_assert_ptr_nonnull(strstr(device.name, "data sheet"));
#define AS_CHECK(name, ...) ck_assert_msg(device.name > 0 && isfinite(device.name), #name);
    XG_DEVICE_PARAMETERS(AS_CHECK)
    ck_assert_double_lt(device.memory_bandwidth * 1e9, xg_peak_bytes_per_second(&device));
    ck_assert_double_gt(device.l2_read_bandwidth, device.memory_bandwidth);
    ck_assert_double_le(device.l2_lost_bytes, device.l2_bytes);
    ck_assert_double_lt(device.library_16_bit_rate, 1e3 * xg_data_sheet_at(i)->tensor_teraflops);
  }
}
END_TEST

// NVIDIA quotes these totals, which the rows give only as products.
static const struct {
  const char *model;
  double gigabytes_per_second, f32_teraflops;
} totals[] = {{"t4", 320, 8.1},    {"a100", 2039, 19.5},    {"a10", 600, 31.2}, {"l4", 300, 30.3},
              {"l40s", 864, 91.6}, {"rtx4090", 1008, 82.6}, {"h100", 3350, 67}, {"h200", 4800, 67},
              {"b200", 7700, 75},  {"rtx5090", 1792, 104.8}};

START_TEST(the_rows_multiply_to_the_quoted_peaks) {
  xg_device_parameters device = load(totals[_i].model);
  ASSERT_NEAR(xg_peak_bytes_per_second(&device), 1e9 * totals[_i].gigabytes_per_second);
  ASSERT_NEAR(2 * xg_cycles_per_second(&device) * device.fma_lanes,
              1e12 * totals[_i].f32_teraflops);
}
END_TEST

START_TEST(a_file_is_completed_from_the_sheet_of_its_architecture) {
  xg_device_parameters
      l4 = load("l4"),
      given = load(write_model(
          "name An L4  # With blanks.\ncompute_capability 89\nmultiprocessors 58\r\n"
          "frequency 2.04 GHz\nl2_bytes 50331648\nmemory_frequency 6.251\nmemory_bus_bits 192\n"
          "mma_operations 512 16-bit\nlaunch_time 1234"));
  ck_assert_str_eq(given.name, "An L4");
  ck_assert_double_eq(given.launch_time, 1234);
  ck_assert_double_eq(given.double_lanes, 2);
  ASSERT_NEAR(given.memory_bandwidth, l4.memory_bandwidth);
  ASSERT_NEAR(given.l2_kept_bytes, l4.l2_kept_bytes);
  ASSERT_NEAR(given.library_16_bit_rate, l4.library_16_bit_rate / 2);
}
END_TEST

START_TEST(what_is_printed_reads_back) {
  xg_text text = {0};
  xg_device_parameters_print(&text, &xg_h200_parameters);
  xg_device_parameters read = load(write_model(text.data));
  xg_text_release(&text);
#define AS_COMPARISON(name, ...) ASSERT_NEAR(read.name, xg_h200_parameters.name);
  XG_DEVICE_PARAMETERS(AS_COMPARISON)
}
END_TEST

static const struct {
  const char *text, *message;
} damaged[] = {
    {"# A comment.\n\nlaunch_time 900 us\n", "model: line 3: launch_time is in ns, not us"},
    {"launch_time 9 00\n", "line 1: launch_time is in ns, not 00"},
    {"multiprocessors 1 32\n", "line 1: multiprocessors has no unit"},
    {"frequency 1\nfrequency 2\n", "line 2: frequency is given twice"},
    {"frequency 1\nmemory_bandwidth nan\n", "line 2: memory_bandwidth must be a number"},
    {"frequency -1\n", "line 1: frequency must be a number"},
    {"multiprocessors 1e10\n", "line 1: multiprocessors must be a whole number"},
    {"compute_capability 9.5\n", "line 1: compute_capability must be a whole number"},
    {"compute_capability 70\n", "must be at least 75"},
    {"frequency 1\nmemory_ban", "line 2: memory_ban has no value"},
};

START_TEST(damage_is_refused_by_its_line) {
  XG_ASSERT_FAILS(
      xg_device_parameters_load(write_model(damaged[_i].text), &(xg_device_parameters){0}),
      damaged[_i].message);
}
END_TEST

START_TEST(zeros_are_not_text) {
  const char *path = write_scratch("model", "frequency 1\n\0\0\0", 15);
  XG_ASSERT_FAILS(xg_device_parameters_read(path, &(xg_device_parameters){0}), "line 2");
}
END_TEST

XG_TEST_SUITE(device_models, cases) {
  tcase_add_test(cases, every_data_sheet_gives_a_whole_model_that_says_so);
  tcase_add_loop_test(cases, the_rows_multiply_to_the_quoted_peaks, 0, XG_LENGTH(totals));
  tcase_add_test(cases, a_file_is_completed_from_the_sheet_of_its_architecture);
  tcase_add_test(cases, what_is_printed_reads_back);
  tcase_add_loop_test(cases, damage_is_refused_by_its_line, 0, XG_LENGTH(damaged));
  tcase_add_test(cases, zeros_are_not_text);
}
