// The stages of planning in order, and the memory limit.
#include "gpu/planning/planning.h"

#include "gpu/kernels/library/library.h"
#include "gpu/planning/scheduling.h"

enum { MOST_REMATERIALIZATION_ROUNDS = 64 };

typedef XG_VECTOR(xg_routine *) routine_vector;

// Callees first. Recurses only as deep as control flow nests.
static void collect_routines(xg_planner *planner, xg_computation *computation,
                             routine_vector *routines) {
  XG_EACH(instruction, computation) {
    if (!xg_is_control_flow(instruction)) continue;
    for (int i = xg_is_counted_loop(instruction) ? 1 : 0; i < instruction->called_count; i++)
      collect_routines(planner, instruction->called[i], routines);
  }
  XG_PUSH(planner->arena, routines, xg_routine_of(planner, computation));
}

// Keeps every sum of sizes within 64 bits, copies and unrolled loops included.
static xg_status check_total_size(xg_arena *arena, const xg_module *module) {
  xg_computation_vector computations = xg_module_control_computations(arena, module);
  double bytes = 0;
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      for (int j = 0; j < xg_result_count(instruction->shape); j++)
        bytes += (double)xg_shape_bytes(xg_result_shape(instruction->shape, j));
    }
  }
  if (bytes < 0x1p59) return XG_OK;
  return xg_unsupported("the module's arrays take %.3g bytes, past the limit of 2^59", bytes);
}

static void describe_signature(const xg_module *module, const xg_target *target, xg_plan *plan) {
  const xg_computation *entry = module->entry;
  plan->name = module->name;
  plan->architecture = target->architecture;
  plan->deterministic = target->deterministic;
  plan->distribution = xg_describe_distribution(module);
  plan->argument_count = entry->parameters.count;
  plan->arguments = XG_NEW_ARRAY(module->arena, xg_plan_array, plan->argument_count);
  for (int i = 0; i < plan->argument_count; i++) {
    const xg_instruction *parameter = entry->parameters.items[i];
    const char *name = parameter->name ? parameter->name : "";
    plan->arguments[i] = (xg_plan_array){name, parameter->shape, -1};
  }
  plan->result_count = xg_result_count(entry->root->shape);
  plan->results = XG_NEW_ARRAY(module->arena, xg_plan_array, plan->result_count);
  for (int i = 0; i < plan->result_count; i++) {
    const char *name = xg_arena_printf(module->arena, "result_%d", i);
    plan->results[i] = (xg_plan_array){name, xg_result_shape(entry->root->shape, i), -1};
  }
  for (int i = 0; i < module->donations.count; i++) {
    xg_donation donation = module->donations.items[i];
    plan->arguments[donation.argument].donation = donation.result;
    plan->results[donation.result].donation = donation.argument;
  }
}

static int64_t signature_bytes(const xg_plan *plan) {
  int64_t bytes = 0;
  for (int i = 0; i < plan->argument_count; i++)
    if (plan->arguments[i].donation < 0) bytes += xg_shape_bytes(plan->arguments[i].shape);
  for (int i = 0; i < plan->result_count; i++) bytes += xg_shape_bytes(plan->results[i].shape);
  return bytes;
}

// Returns the entry's temporary bytes.
static int64_t schedule_routines(xg_planner *planner, routine_vector routines, int stream_limit) {
  int64_t staging_bytes = 0;
  for (int i = 0; i < routines.count; i++) {
    routines.items[i]->scheduled = xg_schedule_routine(planner, routines.items[i], stream_limit);
    staging_bytes = xg_max(staging_bytes, xg_staging_bytes(routines.items[i]->scheduled->flow));
  }
  return staging_bytes +
         xg_routine_of(planner, planner->module->entry)->scheduled->assignment.temporary_bytes;
}

static bool rematerialize_in_routines(xg_planner *planner, routine_vector routines, int64_t bytes) {
  bool changed = false;
  for (int i = 0; i < routines.count; i++)
    changed |= xg_rematerialize(planner, routines.items[i]->scheduled, bytes);
  return changed;
}

// What each stream beyond the first may need for cuBLAS.
static int64_t workspace_bytes(const xg_planner *planner) {
  xg_computation_vector computations =
      xg_module_control_computations(planner->arena, planner->module);
  for (int i = 0; i < computations.count; i++) {
    XG_EACH(instruction, computations.items[i]) {
      if (xg_is_library_step(instruction) && !xg_is_collective(instruction))
        return xg_blas_workspace_bytes(planner->target->architecture);
    }
  }
  return 0;
}

// A collective's stream needs no workspace, so its overlap is the last to go. A loop and its caller
// may both spend what is spare, and then each gets less.
static bool hide_latency_within_limit(xg_planner *planner, routine_vector routines,
                                      int64_t fixed_bytes) {
  enum { ATTEMPTS = 3 };
  const xg_target *target = planner->target;
  if (target->stream_limit == 1 || target->memory_limit == 0 || !planner->module->distribution)
    return false;
  int64_t room = target->memory_limit - fixed_bytes,
          spare = room - schedule_routines(planner, routines, 1);
  bool fits = false;
  planner->spare_bytes = &spare;
  for (int i = 0; i < ATTEMPTS && spare >= 0 && !fits; i++, spare /= 2)
    fits = schedule_routines(planner, routines, target->stream_limit) <= room;
  planner->spare_bytes = NULL;
  return fits;
}

// Past the limit, gives up overlap first, and then recomputes values.
static xg_status schedule_within_limit(xg_planner *planner, routine_vector routines,
                                       int64_t fixed_bytes) {
  const xg_target *target = planner->target;
  int64_t needed, least_needed = INT64_MAX;
  for (int streams = target->stream_limit; streams > 1; streams /= 2) {
    needed = fixed_bytes + schedule_routines(planner, routines, streams);
    if (target->memory_limit == 0) return XG_OK;
    needed += (streams - 1) * workspace_bytes(planner);
    if (needed <= target->memory_limit) return XG_OK;
    least_needed = xg_min(least_needed, needed);
  }
  if (hide_latency_within_limit(planner, routines, fixed_bytes)) return XG_OK;
  for (int round = 0; round < MOST_REMATERIALIZATION_ROUNDS; round++) {
    needed = fixed_bytes + schedule_routines(planner, routines, 1);
    if (target->memory_limit == 0 || needed <= target->memory_limit) return XG_OK;
    least_needed = xg_min(least_needed, needed);
    if (!rematerialize_in_routines(planner, routines, needed - target->memory_limit)) break;
  }
  return xg_unsupported(
      "the module needs %lld bytes of device memory (%lld for arguments and results), but the "
      "memory limit is %lld",
      (long long)least_needed, (long long)fixed_bytes, (long long)target->memory_limit);
}

static const char *kind_of_step(xg_arena *arena, const xg_instruction *step) {
  if (step->opcode != XG_OPCODE_FUSION) return xg_opcode_name(step->opcode);
  return xg_arena_printf(arena, "%s_fusion", step->attributes.fusion->family);
}

static void name_steps(xg_arena *arena, const xg_scheduled_routine *scheduled, int *step_count) {
  for (int i = 0; i < scheduled->flow->nodes.count; i++) {
    xg_instruction *step = scheduled->schedule.order[i]->instruction;
    if (step)
      step->name = xg_arena_printf(arena, "%s_%d", kind_of_step(arena, step), (*step_count)++);
  }
}

static xg_status finish_routine(xg_planner *planner, const xg_routine *routine, int *step_count) {
  xg_scheduled_routine *scheduled = routine->scheduled;
  XG_TRY(xg_place_events(planner->arena, scheduled));
  XG_TRY(xg_verify_schedule(scheduled));
  xg_adopt_order(scheduled->flow, scheduled->schedule.order);
  name_steps(planner->module->arena, scheduled, step_count);
  return XG_OK;
}

static xg_status plan_steps(xg_planner *planner, xg_kernel_set *kernels, xg_plan *plan) {
  XG_TRY(check_total_size(planner->arena, planner->module));
  describe_signature(planner->module, planner->target, plan);
  xg_settle_interfaces(planner);
  routine_vector routines = {0};
  collect_routines(planner, planner->module->entry, &routines);
  for (int i = 0; i < routines.count; i++) {
    xg_insert_copies(planner, routines.items[i]);
    xg_merge_copies(planner, routines.items[i]);
  }
  XG_TRY(schedule_within_limit(planner, routines, signature_bytes(plan)));
  int step_count = 0;
  for (int i = routines.count - 1; i >= 0; i--)
    XG_TRY(finish_routine(planner, routines.items[i], &step_count));
  return xg_lower_schedules(planner, kernels, plan);
}

xg_status xg_plan_module_steps(xg_module *module, const xg_target *target, xg_kernel_set *kernels,
                               xg_plan *out_plan) {
  xg_arena arena = {0};
  xg_planner planner = {.arena = &arena, .module = module, .target = target};
  xg_status status = plan_steps(&planner, kernels, out_plan);
  xg_arena_release(&arena);
  return status;
}
