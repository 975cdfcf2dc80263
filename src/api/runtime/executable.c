// Executables as data: saving, loading and describing them.
#include <string.h>

#include "api/runtime/handles.h"
#include "core/base/monotonic.h"
#include "core/files/file.h"
#include "streams/reports/statistics.h"

xg_executable *xg_executable_allocate(void) {
  xg_executable *executable = xg_allocate_handle(sizeof *executable);
  pthread_mutex_init(&executable->lock, NULL);
  return executable;
}

void xg_executable_destroy(xg_executable *executable) {
  if (!executable) return;
  for (xg_loaded_program *loaded = executable->programs; loaded; loaded = loaded->next) {
    xg_program_unload(loaded->program);
    xg_device_close(loaded->device);
    xg_communicator_destroy(loaded->communicator);
  }
  pthread_mutex_destroy(&executable->lock);
  xg_arena_release(&executable->arena);
  free(executable);
}

const char *xg_saved_setting(xg_arena *arena, const xg_saved *saved, const char *key) {
  enum { SEARCHED_BYTES = 4096 };  // Settings come first. Lists of any length may follow them.
  const char *lines =
      xg_arena_printf(arena, "\n%.*s", (int)xg_min((int64_t)saved->options_size, SEARCHED_BYTES),
                      saved->options ? (const char *)saved->options : "");
  const char *start = xg_arena_printf(arena, "\n%s=", key), *found = strstr(lines, start);
  if (!found) return "";
  found += strlen(start);
  return xg_arena_printf(arena, "%.*s", (int)strcspn(found, "\n"), found);
}

int64_t xg_saved_number(const xg_saved *saved, const char *key) {
  xg_arena scratch = {0};
  int64_t number = strtoll(xg_saved_setting(&scratch, saved, key), NULL, 10);
  xg_arena_release(&scratch);
  return number;
}

xg_status xg_complete_plan(xg_executable *executable, const xg_plan **out_plan) {
  if (executable->make_portable_plan && !executable->completed_plan) {
    xg_plan plan = *executable->contents.plan;
    XG_TRY(executable->make_portable_plan(executable, &plan.portable));
    executable->completed_plan = xg_arena_copy(&executable->arena, &plan, sizeof plan);
  }
  *out_plan = executable->completed_plan ? executable->completed_plan : executable->contents.plan;
  return XG_OK;
}

xg_status xg_executable_serialize(const xg_executable *executable, void **out_bytes,
                                  size_t *out_size) {
  XG_REQUIRE(executable);
  XG_REQUIRE(out_bytes);
  XG_REQUIRE(out_size);
  if (executable->lacks_code) return xg_invalid("the executable was made only to be described");
  xg_saved saved = executable->contents;
  xg_executable *completing = (xg_executable *)executable;  // No caller can tell.
  pthread_mutex_lock(&completing->lock);
  xg_status status = xg_complete_plan(completing, &saved.plan);
  pthread_mutex_unlock(&completing->lock);
  XG_TRY(status);
  xg_text bytes = {0};
  xg_saved_encode(&saved, &bytes);
  *out_size = bytes.length;
  *out_bytes = xg_hand_over_text(&bytes);
  return XG_OK;
}

xg_status xg_executable_save(const xg_executable *executable, const char *path) {
  XG_REQUIRE(path);
  void *bytes = NULL;
  size_t size = 0;
  XG_TRY(xg_executable_serialize(executable, &bytes, &size));
  xg_status status = xg_file_replace(path, bytes, size);
  free(bytes);
  return status;
}

xg_status xg_executable_deserialize(const void *bytes, size_t size,
                                    xg_executable **out_executable) {
  XG_REQUIRE(out_executable);
  *out_executable = NULL;
  if (size) XG_REQUIRE(bytes);
  double start = xg_monotonic_seconds();
  xg_executable *executable = xg_executable_allocate();
  xg_status status = xg_saved_decode(&executable->arena, bytes, size, &executable->contents);
  executable->compile_seconds = xg_monotonic_seconds() - start;
  if (status)
    xg_executable_destroy(executable);
  else
    *out_executable = executable;
  return status;
}

xg_status xg_executable_load(const char *path, xg_executable **out_executable) {
  XG_REQUIRE(out_executable);
  *out_executable = NULL;
  XG_REQUIRE(path);
  xg_file file;
  XG_TRY(xg_file_open(path, SIZE_MAX, &file));
  xg_status status = xg_executable_deserialize(file.data, file.size, out_executable);
  xg_file_close(&file);
  return xg_status_annotate(status, "%s", path);
}

int xg_executable_argument_count(const xg_executable *executable) {
  return executable ? executable->contents.plan->argument_count : 0;
}

int xg_executable_result_count(const xg_executable *executable) {
  return executable ? executable->contents.plan->result_count : 0;
}

xg_status xg_executable_describe(const xg_executable *executable, xg_executable_info *out_info) {
  XG_REQUIRE(executable);
  XG_REQUIRE(out_info);
  const xg_plan *plan = executable->contents.plan;
  xg_plan_statistics statistics = xg_plan_measure(plan);
  xg_executable_info info = {
      .name = plan->name,
      .compute_capability = plan->architecture,
      .kernels = statistics.kernels,
      .launches = statistics.launches,
      .streams = statistics.streams,
      .temporary_bytes = statistics.temporary_bytes,
      .workspace_bytes = statistics.workspace_bytes,
      .peak_bytes = xg_plan_peak_bytes(&statistics),
      .has_machine_code = plan->module_count && plan->modules->machine_code,
      .from_cache = executable->from_cache,
      .compile_seconds = executable->compile_seconds,
      .bytes_moved = statistics.bytes,
      .operations = statistics.operations,
      .recomputed_operations = statistics.recomputed_operations,
      .estimated_seconds = xg_plan_estimate_seconds(plan),
      .replica_count = plan->distribution ? plan->distribution->replica_count : 1,
      .partition_count = plan->distribution ? plan->distribution->partition_count : 1};
  return xg_write_versioned(out_info, &info, sizeof info);
}
