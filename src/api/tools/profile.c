// Profiles: a timeline, and on the simulator what each kernel did.
#include <string.h>

#include "api/tools/tools.h"
#include "core/base/map.h"
#include "streams/placement.h"

struct xg_profile {
  xg_arena arena;
  const xg_plan *plan;
  xg_timeline timeline;
  xg_map work;  // Of xg_sim_work, by kernel name.
};

xg_status xg_profile_estimate(const xg_executable *executable, xg_profile **out_profile) {
  XG_REQUIRE(executable);
  XG_REQUIRE(out_profile);
  xg_profile *profile = *out_profile = xg_allocate_handle(sizeof *profile);
  profile->plan = executable->contents.plan;
  profile->timeline = xg_plan_estimate(&profile->arena, profile->plan);
  return XG_OK;
}

void xg_profile_destroy(xg_profile *profile) {
  if (!profile) return;
  xg_arena_release(&profile->arena);
  free(profile);
}

typedef struct {
  xg_profile *profile;
  bool serial;
} observer;

// Without its clock the simulator's times mean nothing, but it does know how often each step ran.
static void replace_times_with_estimates(xg_profile *profile) {
  xg_timeline simulated = profile->timeline;
  profile->timeline = xg_plan_estimate(&profile->arena, profile->plan);
  for (int i = 0; i < simulated.steps.count; i++)
    simulated.steps.items[i].seconds = simulated.steps.items[i].step->cost.seconds;
  profile->timeline.steps = simulated.steps;
}

static xg_status observe_run(xg_program *program, const xg_run_request *request, void *state) {
  const observer *watching = state;
  xg_profile *profile = watching->profile;
  profile->plan = xg_program_plan(program);
  xg_executor *executor = xg_executing_device()->executor;
  const xg_sim_control_table *simulator = xg_executor_simulator(executor);
  XG_TRY(xg_executor_synchronize(executor, request->stream));
  if (simulator) simulator->clear_counters();
  XG_TRY(
      xg_program_profile(program, request, watching->serial, &profile->arena, &profile->timeline));
  if (simulator && !profile->timeline.predicted) replace_times_with_estimates(profile);
  xg_sim_kernel_counters counters;
  for (int i = 0; simulator && simulator->get_kernel_counters(i, &counters); i++)
    *xg_map_slot(&profile->arena, &profile->work, counters.name, strlen(counters.name)) =
        xg_arena_copy(&profile->arena, &counters.work, sizeof counters.work);
  return XG_OK;
}

static xg_status take_profile(const xg_execution *run, bool serial, xg_profile **out_profile) {
  xg_profile *profile = xg_allocate_handle(sizeof *profile);
  xg_status status = (run->communicator ? xg_execute_on_all_with : xg_execute_with)(
      run, observe_run, &(observer){profile, serial});
  *out_profile = status ? NULL : profile;
  if (status) xg_profile_destroy(profile);
  return status;
}

xg_status xg_profile_run(xg_executable *executable, xg_device *device, xg_buffer *const *arguments,
                         int argument_count, xg_buffer **results, int result_count, bool serial,
                         xg_profile **out_profile) {
  XG_REQUIRE(executable);
  XG_REQUIRE(out_profile);
  xg_execution run = {executable,     device,       arguments,     results,
                      argument_count, result_count, .options = {0}};
  return take_profile(&run, serial, out_profile);
}

// A profiled device has no graphs, and NCCL wants its peers to be the same.
xg_status xg_profile_run_on_all(xg_executable *executable, xg_communicator *communicator,
                                xg_buffer *const *arguments, int argument_count,
                                xg_buffer **results, int result_count, bool serial,
                                xg_profile **out_profile) {
  XG_REQUIRE(executable);
  XG_REQUIRE(communicator);
  XG_REQUIRE(out_profile);
  xg_execution run = {executable,
                      NULL,
                      arguments,
                      results,
                      argument_count,
                      result_count,
                      .options.flags = XG_RUN_NO_GRAPHS,
                      .communicator = communicator};
  return take_profile(&run, serial, out_profile);
}

bool xg_profile_is_measured(const xg_profile *profile) {
  return profile && profile->timeline.measured;
}

int xg_profile_step_count(const xg_profile *profile) {
  return profile ? profile->timeline.steps.count : 0;
}

static const char *kind_name(xg_step_kind kind) {
  if (kind == XG_STEP_COLLECTIVE) return "nccl";
  return kind == XG_STEP_CUSTOM_CALL ? "call" : xg_step_kind_name(kind);
}

static void describe_kernel(const xg_profile *profile, const xg_plan_kernel *kernel,
                            xg_step_info *info) {
  enum { SECTOR_BYTES = 32 };
  info->kernel = kernel->name;
  info->blocks = kernel->blocks;
  info->threads = kernel->threads;
  const xg_sim_work *work = xg_map_find(&profile->work, kernel->name, strlen(kernel->name));
  if (!work || !work->launches) return;
  double launches = (double)work->launches;
  info->warp_instructions = (double)work->weighted_instructions / launches;
  info->sector_bytes =
      (double)(work->sectors_read + work->sectors_written) * SECTOR_BYTES / launches;
  info->requested_bytes = (double)(work->bytes_read + work->bytes_written) / launches;
  info->fetched_bytes = (double)work->sectors_fetched * SECTOR_BYTES / launches;
  info->used_bytes = (double)work->bytes_used / launches;
  info->worst_bank_conflict = work->worst_bank_conflict;
  info->arithmetic = (double)(work->arithmetic_operations + work->tensor_operations) / launches;
  info->kernel_launches = work->launches;
}

static void describe_prediction(xg_step_time time, xg_step_info *info) {
  info->seconds = time.step->cost.seconds;
  info->predicted_seconds = time.seconds;
  info->floor_seconds = time.prediction.floor_seconds;
  info->bound = time.prediction.bound ? time.prediction.bound : "";
  info->memory_bytes = time.prediction.memory_bytes;
  info->l2_bytes = time.prediction.l2_bytes;
  info->machine_instructions = time.prediction.instructions;
  info->registers = time.prediction.registers;
  info->resident_blocks = time.prediction.resident_blocks;
}

xg_status xg_profile_step(const xg_profile *profile, int index, xg_step_info *out_info) {
  XG_REQUIRE(out_info);
  if (index < 0 || index >= xg_profile_step_count(profile))
    return xg_invalid("the profile has no step %d", index);
  xg_step_time time = profile->timeline.steps.items[index];
  const xg_step *step = time.step;
  xg_step_info info = {.name = step->name,
                       .kind = kind_name(step->kind),
                       .source = step->source ? step->source : "",
                       .kernel = "",
                       .runs = time.runs,
                       .stream = step->stream,
                       .seconds = time.seconds,
                       .bytes = step->cost.bytes,
                       .operations = step->cost.operations,
                       .recomputed_operations = step->cost.recomputed_operations,
                       .bound = ""};
  if (profile->timeline.predicted) describe_prediction(time, &info);
  if (step->kind == XG_STEP_KERNEL && step->kernel < profile->plan->kernel_count)
    describe_kernel(profile, &profile->plan->kernels[step->kernel], &info);
  return xg_write_versioned(out_info, &info, sizeof info);
}

char *xg_profile_trace(const xg_profile *profile) {
  xg_text text = {0};
  if (profile) xg_timeline_print_trace(&text, profile->plan, &profile->timeline);
  return xg_hand_over_text(&text);
}
