// A run takes the lane that its stream used last, since the stream already orders the two runs.
// Failing that it takes a lane whose last run has finished, or else makes one.
#include "streams/run/run.h"

// The driver reads as much of the table as a kernel declares, so the table has room for any.
enum { MOST_PARAMETER_BYTES = 32768 };

// Room for the arguments of any one kernel, the plan's or a helper.
static void allocate_arguments(xg_lane *lane, const xg_plan *plan) {
  int64_t count = XG_HELPER_PARAMETERS;
  for (int i = 0; i < plan->kernel_count; i++)
    count = xg_max(count, plan->kernels[i].parameter_count);
  lane->arguments = XG_NEW_ARRAY(&lane->arena, void *, count);
  // An arena aligns less than a tensor map needs, so one more makes room to move them up.
  char *maps = xg_arena_allocate(&lane->arena, (size_t)(count + 1) * sizeof(CUtensorMap));
  lane->tensor_maps = (void *)(maps + -(uintptr_t)maps % sizeof(CUtensorMap));
}

static void allocate_tables(xg_run *run) {
  const xg_program *program = run->program;
  const xg_placement *placement = &program->placement;
  xg_lane *lane = run->lane;
  int64_t table_length = MOST_PARAMETER_BYTES / sizeof(xg_device_address);
  for (int i = 0; i < placement->steps.count; i++)
    table_length = xg_max(table_length, placement->steps.items[i]->step->buffer_count);
  int array_count = program->plan->argument_count + program->plan->result_count;
  lane->table = XG_NEW_ARRAY(&lane->arena, xg_device_address, table_length);
  lane->arrays = XG_NEW_ARRAY(&lane->arena, xg_device_address, array_count);
  lane->workspaces = XG_NEW_ARRAY(&lane->arena, xg_device_address, placement->stream_count);
  lane->streams = XG_NEW_ARRAY(&lane->arena, CUstream, placement->stream_count);
  lane->events = XG_NEW_ARRAY(&lane->arena, CUevent, placement->event_count);
  allocate_arguments(lane, program->plan);
  xg_replay_prepare(run);
}

static xg_status create_streams_and_events(xg_run *run) {
  const xg_placement *placement = &run->program->placement;
  xg_lane *lane = run->lane;
  XG_TRY(XG_CUDA(&run->scope, cuEventCreate, &lane->finished, CU_EVENT_DISABLE_TIMING));
  for (int i = 0; i < placement->stream_count; i++)
    XG_TRY(XG_CUDA(&run->scope, cuStreamCreate, &lane->streams[i], CU_STREAM_NON_BLOCKING));
  for (int i = 0; i < placement->event_count; i++)
    XG_TRY(XG_CUDA(&run->scope, cuEventCreate, &lane->events[i], CU_EVENT_DISABLE_TIMING));
  return XG_OK;
}

static xg_status allocate_memory(xg_run *run) {
  const xg_plan *plan = run->program->plan;
  xg_scope *scope = &run->scope;
  xg_lane *lane = run->lane;
  XG_TRY(xg_scope_allocate(scope, plan->temporary_bytes, run->stream, &lane->temporaries));
  XG_TRY(xg_scope_allocate(scope, run->program->scratch_bytes, run->stream, &lane->scratch));
  XG_TRY(xg_scope_allocate(scope, plan->counter_bytes, run->stream, &lane->counters));
  if (!lane->counters) return XG_OK;
  return XG_CUDA(scope, cuMemsetD8Async, lane->counters, 0, (size_t)plan->counter_bytes,
                 run->stream);
}

// Everything is made before the first step, because little may be made during a capture.
static xg_status equip_lane(xg_run *run) {
  assert(run->scope.is_relaxed);
  allocate_tables(run);
  XG_TRY(create_streams_and_events(run));
  XG_TRY(allocate_memory(run));
  return xg_open_libraries(run);
}

// Call with the program's lock held. Leaves `out_lane` NULL if a new lane is needed.
static xg_status choose_lane(xg_run *run, xg_lane **out_lane) {
  xg_program *program = run->program;
  for (xg_lane *lane = program->lanes; lane;) {
    if (lane->last_stream != run->stream) {
      lane = lane->next;
    } else if (lane->busy) {
      pthread_cond_wait(&program->lane_returned, &program->lock);
      lane = program->lanes;
    } else {
      *out_lane = lane;
      return XG_OK;
    }
  }
  XG_TRY(xg_scope_relax(&run->scope));
  for (xg_lane *lane = program->lanes; lane && !*out_lane; lane = lane->next) {
    bool finished = false;
    if (!lane->busy) XG_TRY(xg_scope_query_event(&run->scope, lane->finished, &finished));
    if (finished) *out_lane = lane;
  }
  return XG_OK;
}

static xg_lane *add_lane(xg_program *program) {
  xg_lane *lane = calloc(1, sizeof *lane);
  if (!lane) abort();
  lane->next = program->lanes;
  return program->lanes = lane;
}

xg_status xg_lane_acquire(xg_run *run) {
  xg_program *program = run->program;
  xg_lane *lane = NULL;
  pthread_mutex_lock(&program->lock);
  xg_status status = choose_lane(run, &lane);
  if (status) {
    pthread_mutex_unlock(&program->lock);
    return status;
  }
  bool is_new = !lane;
  if (is_new) lane = add_lane(program);
  // A caller's handle may name another stream than last time: the thread's own, or a new one.
  bool is_ordered = lane->last_stream == run->stream && run->stream == program->executor->stream;
  lane->busy = true;
  lane->last_stream = run->stream;
  run->lane = lane;
  run->graph_level = program->graph_level;
  pthread_mutex_unlock(&program->lock);
  if (is_new) return equip_lane(run);
  if (is_ordered) return XG_OK;
  return XG_CUDA(&run->scope, cuStreamWaitEvent, run->stream, lane->finished, 0);
}

xg_status xg_lane_return(xg_run *run, xg_status status) {
  xg_program *program = run->program;
  xg_lane *lane = run->lane;
  if (!lane) return status;
  if (!status) status = XG_CUDA(&run->scope, cuEventRecord, lane->finished, run->stream);
  pthread_mutex_lock(&program->lock);
  lane->busy = false;
  if (status) {
    xg_lane **link = &program->lanes;
    while (*link != lane) link = &(*link)->next;
    *link = lane->next;
  }
  pthread_cond_broadcast(&program->lane_returned);
  pthread_mutex_unlock(&program->lock);
  if (!status) return XG_OK;
  xg_status_free(xg_scope_relax(&run->scope));
  XG_RELEASE(&run->scope, cuStreamSynchronize, run->stream);
  xg_lane_destroy(run);
  return status;
}

static void free_memory(xg_run *run) {
  xg_lane *lane = run->lane;
  CUstream stream = run->stream;
  xg_status_free(xg_scope_free(&run->scope, lane->temporaries, stream));
  xg_status_free(xg_scope_free(&run->scope, lane->counters, stream));
  xg_status_free(xg_scope_free(&run->scope, lane->scratch, stream));
  for (int i = 0; i < run->program->placement.stream_count; i++)
    xg_status_free(xg_scope_free(&run->scope, lane->workspaces[i], stream));
  XG_RELEASE(&run->scope, cuMemFreeHost, lane->selector);
}

// A run that failed half way has not joined its streams, so each is awaited.
void xg_lane_destroy(xg_run *run) {
  const xg_placement *placement = &run->program->placement;
  xg_scope *scope = &run->scope;
  xg_lane *lane = run->lane;
  XG_RELEASE(scope, cuEventSynchronize, lane->finished);
  for (int i = 0; i < placement->stream_count; i++)
    XG_RELEASE(scope, cuStreamSynchronize, lane->streams[i]);
  xg_replay_release(run);
  xg_lock_out_captures();
  xg_close_libraries(run);
  free_memory(run);
  xg_unlock_captures();
  for (int i = 0; i < placement->event_count; i++)
    XG_RELEASE(scope, cuEventDestroy, lane->events[i]);
  for (int i = 0; i < placement->stream_count; i++)
    XG_RELEASE(scope, cuStreamDestroy, lane->streams[i]);
  XG_RELEASE(scope, cuEventDestroy, lane->finished);
  xg_arena_release(&lane->arena);
  free(lane);
  run->lane = NULL;
}
