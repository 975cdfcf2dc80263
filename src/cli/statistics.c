// --stats. Scripts rely on these keys: add to them, but never rename one.
#include <inttypes.h>

#include "cli/comparison/comparison.h"

static void print_compiled(json_writer *json, const xg_executable_info *info) {
  json_integer(json, "kernels", info->kernels);
  json_integer(json, "launches", info->launches);
  json_integer(json, "streams", info->streams);
  json_integer(json, "temp_bytes", info->temporary_bytes);
  json_integer(json, "workspace_bytes", info->workspace_bytes);
  json_integer(json, "peak_bytes", info->peak_bytes);
  json_count(json, "estimated_bytes", info->bytes_moved);
  json_count(json, "operations", info->operations);
  json_count(json, "recomputed_operations", info->recomputed_operations);
  json_milliseconds(json, "estimated_ms", info->estimated_seconds);
  json_milliseconds(json, "compile_ms", info->compile_seconds);
}

static void print_run(json_writer *json, const invocation *state) {
  char gpu[32];
  snprintf(gpu, sizeof gpu, "cuda:%" PRId64, state->hardware.ordinal);
  bool is_gpu = state->hardware.backend == XG_BACKEND_CUDA;
  json_string(json, "device", is_gpu ? gpu : state->device ? "sim" : "reference");
  json_integer(json, "driver_calls", state->last_run.driver_calls);
  json_integer(json, "host_waits", state->last_run.host_waits);
  json_integer(json, "allocations", state->last_run.allocations);
  if (state->median_seconds > 0) json_milliseconds(json, "measured_ms", state->median_seconds);
}

static void print_counters(json_writer *json, const xg_step_info *step) {
  json_open(json, "simulator", '{');
  json_integer(json, "launches", step->kernel_launches);
  json_count(json, "warp_instructions", step->warp_instructions);
  json_count(json, "arithmetic", step->arithmetic);
  json_count(json, "sector_bytes", step->sector_bytes);
  json_count(json, "requested_bytes", step->requested_bytes);
  json_count(json, "fetched_bytes", step->fetched_bytes);
  json_count(json, "used_bytes", step->used_bytes);
  json_integer(json, "worst_bank_conflict", step->worst_bank_conflict);
  json_close(json, '}');
}

static void print_prediction(json_writer *json, const xg_step_info *step) {
  json_milliseconds(json, "predicted_ms", step->predicted_seconds);
  json_open(json, "clock", '{');
  json_string(json, "bound", step->bound);
  json_milliseconds(json, "floor_ms", step->floor_seconds);
  json_count(json, "memory_bytes", step->memory_bytes);
  json_count(json, "l2_bytes", step->l2_bytes);
  json_count(json, "instructions", step->machine_instructions);
  json_integer(json, "registers", step->registers);
  json_integer(json, "resident_blocks", step->resident_blocks);
  json_close(json, '}');
}

static void print_step(json_writer *json, const xg_step_info *step, bool is_measured) {
  json_open(json, NULL, '{');
  json_string(json, "name", step->name);
  json_string(json, "kind", step->kind);
  json_string(json, "source", step->source);
  json_integer(json, "runs", step->runs);
  json_integer(json, "stream", step->stream);
  json_milliseconds(json, is_measured ? "measured_ms" : "estimated_ms", step->seconds);
  json_count(json, "estimated_bytes", step->bytes);
  json_count(json, "operations", step->operations);
  json_count(json, "recomputed_operations", step->recomputed_operations);
  if (*step->kernel) {
    json_string(json, "kernel", step->kernel);
    json_integer(json, "blocks", step->blocks);
    json_integer(json, "threads", step->threads);
  }
  if (*step->bound) print_prediction(json, step);
  if (step->kernel_launches) print_counters(json, step);
  json_close(json, '}');
}

void print_steps(json_writer *json, const xg_profile *profile) {
  json_open(json, "steps", '[');
  for (int i = 0; i < xg_profile_step_count(profile); i++) {
    xg_step_info step = step_of(profile, i);
    print_step(json, &step, xg_profile_is_measured(profile));
  }
  json_close(json, ']');
}

void print_contender(json_writer *json, const contender *entry) {
  json_string(json, "name", entry->name);
  if (entry->executable) {
    xg_executable_info info = describe_executable(entry->executable);
    print_compiled(json, &info);
  }
  if (entry->measured_seconds > 0) json_milliseconds(json, "measured_ms", entry->measured_seconds);
  if (entry->predicted_seconds > 0)
    json_milliseconds(json, "predicted_ms", entry->predicted_seconds);
  json_string(json, "results", verdict_name(entry->results));
  if (entry->obstacle) json_string(json, "error", xg_status_message(entry->obstacle));
}

static void print_strategies(json_writer *json, const comparison *field) {
  json_open(json, "strategies", '[');
  for (int i = 0; i < field->count; i++) {
    json_open(json, NULL, '{');
    print_contender(json, &field->contenders[i]);
    json_close(json, '}');
  }
  json_close(json, ']');
}

xg_status print_statistics(FILE *file, const invocation *state) {
  json_writer json = {.file = file};
  xg_executable_info info = describe_executable(state->executable);
  char architecture[32];
  snprintf(architecture, sizeof architecture, "sm_%" PRId64, info.compute_capability);
  json_open(&json, NULL, '{');
  json_string(&json, "arch", architecture);
  print_compiled(&json, &info);
  json_boolean(&json, "cache_hit", info.from_cache);
  if (state->has_run) print_run(&json, state);
  if (state->profile && is_predicting(state)) {
    json_string(&json, "predicted_for", state->hardware.modelled_name);
    json_milliseconds(&json, "predicted_ms", state->predicted_seconds);
  }
  if (state->profile) print_steps(&json, state->profile);
  if (state->comparison) print_strategies(&json, state->comparison);
  json_close(&json, '}');
  fputc('\n', file);
  return XG_OK;
}
