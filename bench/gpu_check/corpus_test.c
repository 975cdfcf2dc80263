// Runs recorded cases through the public API, all on one device. XLA_GPU_TEST_CASES names a file
// that lists their modules, one a line. docs/gpu-check.md describes a corpus's folder.
#include <stdio.h>
#include <string.h>

#include "api/tools/tools.h"
#include "core/files/json.h"
#include "support/run.h"

// What a case holds, so that a failure frees it too.
static struct {
  xg_source *source;
  xg_executable *executable;
  xg_arrays *arguments, *expected, *results;
  XG_VECTOR(xg_buffer *) buffers;  // The arguments', and then the results'.
} held;

static xg_arena list_arena;
static XG_VECTOR(const char *) module_paths;

static void release_case(void) {
  for (int i = 0; i < held.buffers.count; i++) xg_buffer_destroy(held.buffers.items[i], NULL);
  xg_arrays_destroy(held.results);
  xg_arrays_destroy(held.expected);
  xg_arrays_destroy(held.arguments);
  xg_executable_destroy(held.executable);
  xg_source_close(held.source);
  memset(&held, 0, sizeof held);
}

static xg_status run_case(const char *module_path, const char *data_path) {
  static xg_device *device;
  if (!device)
    XG_TRY(xg_device_open(tests_run_on_gpu() ? XG_BACKEND_CUDA : XG_BACKEND_SIMULATOR, 0, &device));
  const char *inputs = xg_arena_printf(&test_arena, "%s.in.npz", data_path);
  const char *outputs = xg_arena_printf(&test_arena, "%s.out.npz", data_path);
  xg_compile_options options = {sizeof options, XG_COMPILE_HIGHEST_PRECISION, .device = device};
  XG_TRY(xg_source_open(module_path, 0, &held.source));
  XG_TRY(xg_source_compile(held.source, &options, &held.executable));
  XG_TRY(xg_arrays_read_arguments(held.source, &inputs, 1, &held.arguments));
  XG_TRY(xg_arrays_read_results(held.source, outputs, &held.expected));
  int count = xg_arrays_count(held.arguments), result_count = xg_arrays_count(held.expected);
  for (int i = 0; i < count + result_count; i++) XG_PUSH(&test_arena, &held.buffers, NULL);
  xg_buffer **buffers = held.buffers.items;
  for (int i = 0; i < count; i++)
    XG_TRY(xg_buffer_create(device, xg_arrays_type(held.arguments, i),
                            xg_arrays_data(held.arguments, i), NULL, &buffers[i]));
  XG_TRY(xg_execute(held.executable, device, buffers, count, buffers + count, result_count, NULL));
  return xg_arrays_download(buffers + count, result_count, NULL, &held.results);
}

// The recorded results come from other algorithms, so the case's own tolerance judges them.
static xg_status compare_results(double tolerance) {
  xg_text difference = {0};
  xg_status status = XG_OK;
  for (int i = 0; i < held.expected->list.count && !status; i++)
    if (!xg_literals_agree(&held.results->list.items[i], &held.expected->list.items[i],
                           (xg_tolerance){.least = tolerance}, &difference))
      status = xg_invalid("result %d: %s", i, difference.data);
  xg_text_release(&difference);
  return status;
}

static xg_status check_case(const char *path) {
  const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
  const char *name =
      xg_arena_printf(&test_arena, "%.*s", (int)(strlen(file) - strlen(".hlo")), file);
  xg_file text;
  const xg_json *index = NULL;
  XG_TRY(xg_file_open(xg_sibling_path(&test_arena, path, "index.json"), SIZE_MAX, &text));
  xg_status status = xg_json_parse(&test_arena, text.data, text.size, &index);
  xg_file_close(&text);
  XG_TRY(status);
  const xg_json *entry = xg_json_member(index, name);
  const char *data = xg_json_string(xg_json_member(entry, "data"), name);
  XG_TRY(run_case(path, xg_sibling_path(&test_arena, path, data)));
  return compare_results(xg_json_number(xg_json_member(entry, "tolerance"), 0));
}

START_TEST(gives_the_recorded_results) {
  xg_status status = check_case(module_paths.items[_i]);
  release_case();
  ck_assert_msg(!status, "%s: %.1000s", module_paths.items[_i], xg_status_message(status));
}
END_TEST

XG_TEST_SUITE(corpus, cases) {
  const char *list_path = getenv("XLA_GPU_TEST_CASES");
  FILE *list = list_path ? fopen(list_path, "re") : NULL;
  if (!list) return;
  for (char line[4096]; fgets(line, sizeof line, list);)
    XG_PUSH(&list_arena, &module_paths,
            xg_arena_printf(&list_arena, "%.*s", (int)strcspn(line, "\n"), line));
  (void)fclose(list);
  tcase_add_loop_test(cases, gives_the_recorded_results, 0, module_paths.count);
}
