// What the releases promised: their saved files, their numbers and the layouts of their structs.
// A failure here means that a change would break users' files or programs.
#include <string.h>
#include <zlib.h>

#include "api/client.h"
#include "core/base/text.h"
#include "xla_gpu_tools.h"

// Saved by the commands of releases 1.0 and 1.1, and never written again.
#define VERSION_1_FILE "tests/data/executables/compiled-1.xge"
#define VERSION_2_FILE "tests/data/executables/compiled-2.xge"

static xg_arrays *run(xg_executable *executable, const xg_arrays *arguments) {
  xg_device *device = open_simulator();
  xg_buffer *buffers[4] = {0};
  xg_arrays *results;
  for (int i = 0; i < 2; i++)
    XG_ASSERT_OK(xg_buffer_create(device, xg_arrays_type(arguments, i),
                                  xg_arrays_data(arguments, i), NULL, &buffers[i]));
  XG_ASSERT_OK(xg_execute(executable, device, buffers, 2, buffers + 2, 2, NULL));
  XG_ASSERT_OK(xg_arrays_download(buffers + 2, 2, NULL, &results));
  for (int i = 0; i < 4; i++) xg_buffer_destroy(buffers[i], NULL);
  xg_device_close(device);
  return results;
}

static void assert_matches_source(xg_executable *executable, const char *path) {
  xg_source *source;
  xg_arrays *arguments, *expected;
  char *difference;
  XG_ASSERT_OK(xg_source_open(path, 0, &source));
  XG_ASSERT_OK(xg_arrays_random(source, 1, &arguments));
  XG_ASSERT_OK(xg_arrays_evaluate(source, arguments, &expected));
  xg_arrays *actual = run(executable, arguments);
  XG_ASSERT_OK(xg_arrays_compare(source, actual, expected, NULL, &difference));
  ck_assert_pstr_eq(difference, NULL);
  xg_arrays_destroy(arguments), xg_arrays_destroy(expected), xg_arrays_destroy(actual);
  xg_source_close(source);
  xg_executable_destroy(executable);
}

START_TEST(a_file_of_version_1_runs) {
  xg_executable *executable;
  XG_ASSERT_OK(xg_executable_load(VERSION_1_FILE, &executable));
  xg_executable_info info = describe(executable);
  ck_assert(info.compute_capability == 80 && info.has_machine_code && info.streams > 1);
  assert_matches_source(executable, VERSION_1_FILE);
  ck_assert_int_gt(simulator_totals().library_calls, 4);  // Two, and one for each trip of the loop.
}
END_TEST

START_TEST(a_file_of_version_1_is_rebuilt) {
  xg_executable *executable;
  xg_compile_options options = plain_options();
  XG_ASSERT_OK(xg_compile_file(VERSION_1_FILE, &options, &executable));
  ck_assert_int_eq(describe(executable).compute_capability, 90);
  assert_matches_source(executable,
                        VERSION_1_FILE);  // To f32's accuracy, as the file's options demand.
}
END_TEST

// The later GPU takes the portable plan.
START_TEST(a_file_of_version_2_runs) {
  static const int architectures[] = {90, 120};
  xg_executable *executable;
  XG_ASSERT_OK(xg_executable_load(VERSION_2_FILE, &executable));
  simulate_architecture(architectures[_i]);
  assert_matches_source(executable, VERSION_2_FILE);
  simulate_architecture(architectures[0]);
}
END_TEST

START_TEST(a_file_from_a_later_release_is_rebuilt) {
  size_t size = 0;
  char *bytes = read_whole_file(VERSION_1_FILE, &size);
  bytes[12] = 99;
  uint32_t checksum = (uint32_t)crc32_z(0, (uint8_t *)bytes + 12, size - 12);
  memcpy(bytes + 8, &checksum, sizeof checksum);
  xg_executable *executable;
  xg_compile_options options = plain_options();
  XG_ASSERT_FAILS(xg_executable_deserialize(bytes, size, &executable), "newer release");
  XG_ASSERT_OK(xg_compile(bytes, size, &options, &executable));
  assert_matches_source(executable, VERSION_1_FILE);
}
END_TEST

START_TEST(element_types_keep_their_numbers) {
  xg_text names = {0};
  for (int i = 1; i <= 28; i++) xg_text_printf(&names, "%s ", xg_element_type_name(i));
  ck_assert_str_eq(names.data,
                   "pred s2 s4 s8 s16 s32 s64 u2 u4 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128 "
                   "f4e2m1fn f8e3m4 f8e4m3 f8e4m3fn f8e4m3fnuz f8e4m3b11fnuz f8e5m2 f8e5m2fnuz "
                   "f8e8m0fnu ");
  xg_text_release(&names);
}
END_TEST

// Each is the last field that its struct had, so nothing before it can come or go unseen.
static_assert(sizeof(xg_array_type) == 16, "it is passed by value");
static_assert(offsetof(xg_device_info, bytes_per_second) == 184, "fields are only appended");
static_assert(offsetof(xg_compile_options, device) == 88, "fields are only appended");
static_assert(offsetof(xg_array_info, donation) == 32, "fields are only appended");
static_assert(offsetof(xg_executable_info, estimated_seconds) == 120, "fields are only appended");
static_assert(offsetof(xg_run_info, graph_refusal) == 32, "fields are only appended");
static_assert(offsetof(xg_run_options, out_info) == 24, "fields are only appended");
static_assert(offsetof(xg_custom_call_frame, stream) == 64, "fields are only appended");
// The same for release 1.1.
static_assert(offsetof(xg_device_info, modelled_name) == 192, "fields are only appended");
static_assert(offsetof(xg_compile_options, partition_count) == 104, "fields are only appended");
static_assert(offsetof(xg_array_info, sharding) == 56, "fields are only appended");
static_assert(offsetof(xg_executable_info, partition_count) == 136, "fields are only appended");
static_assert(offsetof(xg_run_options, streams) == 32, "fields are only appended");
static_assert(offsetof(xg_communicator_options, ranks) == 32, "fields are only appended");
static_assert(sizeof(xg_communicator_id) == 128, "processes exchange it");

START_TEST(the_version_has_one_meaning) {
  ck_assert_str_eq(xg_version(),
                   xg_arena_printf(&test_arena, "%d.%d.%d", XG_VERSION_NUMBER / 10000,
                                   XG_VERSION_NUMBER / 100 % 100, XG_VERSION_NUMBER % 100));
}
END_TEST

XG_TEST_SUITE(compatibility, cases) {
  tcase_add_test(cases, a_file_of_version_1_runs);
  tcase_add_test(cases, a_file_of_version_1_is_rebuilt);
  tcase_add_loop_test(cases, a_file_of_version_2_runs, 0, 2);
  tcase_add_test(cases, a_file_from_a_later_release_is_rebuilt);
  tcase_add_test(cases, element_types_keep_their_numbers);
  tcase_add_test(cases, the_version_has_one_meaning);
}
