// Issues steps to streams. The same walk runs a plan directly and records it under capture; only
// control flow differs, which the host decides here and the device in capture.c.
#include <string.h>

#include "streams/collectives/steps.h"
#include "streams/custom_call.h"
#include "streams/run/run.h"

CUstream xg_run_stream(const xg_run *run, int stream) {
  bool is_callers = run->serial || (stream == 0 && !run->capture);
  return is_callers ? run->stream : run->resources->streams[stream];
}

xg_device_address xg_run_address(const xg_run *run, const xg_slice *slice) {
  const xg_run_resources *resources = run->resources;
  switch (slice->space) {
    case XG_SPACE_NONE: return 0;
    case XG_SPACE_ARGUMENT:
    case XG_SPACE_RESULT:
      return resources->arrays[xg_array_number(run->program->plan, slice)] + slice->offset;
    case XG_SPACE_TEMPORARY: return resources->temporaries + slice->offset;
    case XG_SPACE_CONSTANT: return run->program->constants + slice->offset;
    case XG_SPACE_COUNTER: return resources->counters + slice->offset;
    case XG_SPACE_CANCELLATION: return run->program->executor->cancelled_on_device + slice->offset;
  }
  XG_UNREACHABLE();
}

xg_device_address xg_run_scratch(const xg_run *run, const xg_placed_step *placed) {
  assert(run->resources->scratch);  // The step asked for some when the program was loaded.
  return run->resources->scratch + run->program->scratch_offsets[placed->index];
}

xg_device_address *xg_run_buffer_table(const xg_run *run, const xg_step *step) {
  for (int i = 0; i < step->buffer_count; i++)
    run->resources->table[i] = xg_run_address(run, &step->buffers[i]);
  return run->resources->table;
}

static bool copies_nothing(const xg_run *run, const xg_slice *source, const xg_slice *destination) {
  return source->size == 0 || xg_run_address(run, source) == xg_run_address(run, destination);
}

bool xg_step_is_empty(const xg_run *run, const xg_step *step) {
  if (step->kind == XG_STEP_KERNEL) return run->program->plan->kernels[step->kernel].blocks == 0;
  return step->kind == XG_STEP_COPY && copies_nothing(run, &step->buffers[0], &step->buffers[1]);
}

xg_status xg_issue_copy(xg_run *run, const xg_placed_step *placed, const xg_slice *source,
                        const xg_slice *destination) {
  if (copies_nothing(run, source, destination)) return XG_OK;
  xg_device_address from = xg_run_address(run, source), to = xg_run_address(run, destination);
  return XG_CUDA(&run->scope, cuMemcpyDtoDAsync, to, from, (size_t)source->size,
                 xg_run_stream(run, placed->stream));
}

static xg_status issue_custom_call(xg_run *run, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  assert(!run->capture);  // Custom calls are promised a stream that is not being captured.
  void *user_data = NULL;
  xg_host_function *function = xg_host_function_find(step->custom_call.target, &user_data);
  if (!function)
    return xg_unsupported("no function is registered for the custom call \"%s\"",
                          step->custom_call.target);
  xg_host_call call = {&step->custom_call, xg_run_buffer_table(run, step), step->buffer_count,
                       xg_run_stream(run, placed->stream)};
  return function(&call, user_data);
}

static xg_status launch(xg_run *run, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  if (xg_step_is_empty(run, step)) return XG_OK;
  switch (step->kind) {
    case XG_STEP_KERNEL: return xg_issue_kernel(run, placed);
    case XG_STEP_COPY: return xg_issue_copy(run, placed, &step->buffers[0], &step->buffers[1]);
    case XG_STEP_CUSTOM_CALL: return issue_custom_call(run, placed);
    case XG_STEP_COLLECTIVE: return xg_issue_collective(run, placed);
    default: return xg_find_library_call(step->kind)->issue(run, placed);
  }
}

xg_status xg_launch_step(xg_run *run, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  xg_range_push(xg_step_label(step));
  xg_status status = launch(run, placed);
  xg_range_pop();
  return xg_status_annotate(status, "at %s", step->name ? step->name : "a step");
}

static xg_status issue_launch(xg_run *run, const xg_placed_step *placed) {
  if (run->capture) return xg_capture_launch(run, placed);
  if (run->profiler) XG_TRY(xg_profile_begin_step(run, placed));
  XG_TRY(xg_launch_step(run, placed));
  run->scope.counts.launches++;
  return run->profiler ? xg_profile_end_step(run, placed) : XG_OK;
}

// Waits for the step's stream and fetches its predicate or index.
static xg_status read_selector(xg_run *run, const xg_placed_step *placed, uint32_t *out_value) {
  const xg_slice *slice = &placed->step->buffers[0];
  assert(!run->capture && slice->size <= (int64_t)sizeof *out_value);
  xg_run_resources *resources = run->resources;
  CUstream stream = xg_run_stream(run, placed->stream);
  if (!resources->selector)
    XG_TRY(xg_scope_allocate_pinned(&run->scope, sizeof *out_value, &resources->selector));
  XG_TRY(XG_CUDA(&run->scope, cuMemcpyDtoHAsync, resources->selector, xg_run_address(run, slice),
                 (size_t)slice->size, stream));
  XG_TRY(xg_scope_synchronize(&run->scope, stream));
  *out_value = 0;
  memcpy(out_value, resources->selector, (size_t)slice->size);
  return XG_OK;
}

static xg_status run_repeat_from_host(xg_run *run, const xg_placed_step *placed) {
  if (placed->sequences[0].step_count == 0) return XG_OK;
  for (int64_t trip = 0; trip < placed->step->trip_count; trip++) {
    XG_TRY(xg_scope_check_cancelled(&run->scope));
    XG_TRY(xg_issue_sequence(run, &placed->sequences[0]));
  }
  return XG_OK;
}

// A sampled run takes one trip, as the plan's statistics do.
static xg_status run_while_from_host(xg_run *run, const xg_placed_step *placed) {
  for (bool is_first = true;; is_first = false) {
    uint32_t holds = 0;
    XG_TRY(xg_issue_sequence(run, &placed->sequences[0]));
    XG_TRY(read_selector(run, placed, &holds));
    if (xg_executor_is_sampled(run->program->executor) ? !is_first : !holds) return XG_OK;
    XG_TRY(xg_scope_check_cancelled(&run->scope));
    XG_TRY(xg_issue_sequence(run, &placed->sequences[1]));
  }
}

// Read as unsigned, a negative index is out of range at the top, like any other.
static xg_status run_conditional_from_host(xg_run *run, const xg_placed_step *placed) {
  uint32_t selector = 0;
  XG_TRY(read_selector(run, placed, &selector));
  if (placed->step->buffers[0].size == 1) selector = !selector;
  int64_t branch = xg_min(selector, placed->step->sequence_count - 1);
  return xg_issue_sequence(run, &placed->sequences[branch]);
}

static xg_status issue_event(xg_run *run, const xg_placed_step *placed) {
  if (run->serial) return XG_OK;
  CUstream stream = xg_run_stream(run, placed->stream);
  CUevent event = run->resources->events[placed->event];
  if (placed->step->kind == XG_STEP_RECORD)
    return XG_CUDA(&run->scope, cuEventRecord, event, stream);
  return XG_CUDA(&run->scope, cuStreamWaitEvent, stream, event, 0);
}

static xg_status issue_step(xg_run *run, const xg_placed_step *placed) {
  if (run->capture && placed->step->sequence_count > 0) return xg_capture_control(run, placed);
  switch (placed->step->kind) {
    case XG_STEP_RECORD:
    case XG_STEP_WAIT: return issue_event(run, placed);
    case XG_STEP_REPEAT: return run_repeat_from_host(run, placed);
    case XG_STEP_WHILE: return run_while_from_host(run, placed);
    case XG_STEP_CONDITIONAL: return run_conditional_from_host(run, placed);
    default: return issue_launch(run, placed);
  }
}

xg_status xg_issue_steps(xg_run *run, const xg_placed_sequence *sequence) {
  XG_TRY(xg_scope_relax(&run->scope));
  for (int i = 0; i < sequence->step_count; i++) XG_TRY(issue_step(run, &sequence->steps[i]));
  return XG_OK;
}

xg_status xg_issue_sequence(xg_run *run, const xg_placed_sequence *sequence) {
  bool launched = false;
  XG_TRY(xg_replay_sequence(run, sequence, &launched));
  return launched ? XG_OK : xg_issue_steps(run, sequence);
}
