// A program keeps a pool of resources. A run takes the set that its stream used last, since the
// stream already orders the two runs. Failing that it takes one whose last run has finished, or
// else makes one. A program with collectives has only one set, since every device has to make the
// same choice.
#include "streams/run/run.h"

// The driver reads as much of the buffer table as a kernel declares, so the table has room for
// CUDA's limit on a kernel's parameters.
enum { MOST_PARAMETER_BYTES = 32768 };

// Room for the arguments of any one kernel, the plan's or a helper.
static void allocate_arguments(xg_run_resources *resources, const xg_plan *plan) {
  int64_t count = XG_HELPER_PARAMETERS;
  for (int i = 0; i < plan->kernel_count; i++)
    count = xg_max(count, plan->kernels[i].parameter_count);
  resources->arguments = XG_NEW_ARRAY(&resources->arena, void *, count);
  // An arena aligns less than a tensor map needs, so one more makes room to move them up.
  char *maps = xg_arena_allocate(&resources->arena, (size_t)(count + 1) * sizeof(CUtensorMap));
  resources->tensor_maps = (void *)(maps + -(uintptr_t)maps % sizeof(CUtensorMap));
}

static void allocate_tables(xg_run *run) {
  const xg_program *program = run->program;
  const xg_placement *placement = &program->placement;
  xg_run_resources *resources = run->resources;
  int64_t table_length = MOST_PARAMETER_BYTES / sizeof(xg_device_address);
  for (int i = 0; i < placement->steps.count; i++)
    table_length = xg_max(table_length, placement->steps.items[i]->step->buffer_count);
  int array_count = program->plan->argument_count + program->plan->result_count;
  resources->table = XG_NEW_ARRAY(&resources->arena, xg_device_address, table_length);
  resources->arrays = XG_NEW_ARRAY(&resources->arena, xg_device_address, array_count);
  resources->workspaces =
      XG_NEW_ARRAY(&resources->arena, xg_device_address, placement->stream_count);
  resources->streams = XG_NEW_ARRAY(&resources->arena, CUstream, placement->stream_count);
  resources->events = XG_NEW_ARRAY(&resources->arena, CUevent, placement->event_count);
  allocate_arguments(resources, program->plan);
  xg_replay_prepare(run);
}

// A collective's few blocks would otherwise queue behind all those of a large kernel, and keep
// every peer waiting. The driver clamps the priority to its highest.
static xg_status create_stream(xg_run *run, int stream) {
  const xg_placement *placement = &run->program->placement;
  CUstream *created = &run->resources->streams[stream];
  for (int i = 0; stream > 0 && placement->has_collectives && i < placement->steps.count; i++) {
    const xg_placed_step *placed = placement->steps.items[i];
    if (placed->stream == stream && placed->step->kind == XG_STEP_COLLECTIVE)
      return XG_CUDA(&run->scope, cuStreamCreateWithPriority, created, CU_STREAM_NON_BLOCKING,
                     INT8_MIN);
  }
  return XG_CUDA(&run->scope, cuStreamCreate, created, CU_STREAM_NON_BLOCKING);
}

static xg_status create_streams_and_events(xg_run *run) {
  const xg_placement *placement = &run->program->placement;
  xg_run_resources *resources = run->resources;
  XG_TRY(XG_CUDA(&run->scope, cuEventCreate, &resources->finished, CU_EVENT_DISABLE_TIMING));
  for (int i = 0; i < placement->stream_count; i++) XG_TRY(create_stream(run, i));
  for (int i = 0; i < placement->event_count; i++)
    XG_TRY(XG_CUDA(&run->scope, cuEventCreate, &resources->events[i], CU_EVENT_DISABLE_TIMING));
  return XG_OK;
}

static xg_status allocate_memory(xg_run *run) {
  const xg_plan *plan = run->program->plan;
  xg_scope *scope = &run->scope;
  xg_run_resources *resources = run->resources;
  XG_TRY(xg_scope_allocate(scope, plan->temporary_bytes, run->stream, &resources->temporaries));
  XG_TRY(xg_scope_allocate(scope, run->program->scratch_bytes, run->stream, &resources->scratch));
  XG_TRY(xg_scope_allocate(scope, plan->counter_bytes, run->stream, &resources->counters));
  if (!resources->counters) return XG_OK;
  return XG_CUDA(scope, cuMemsetD8Async, resources->counters, 0, (size_t)plan->counter_bytes,
                 run->stream);
}

// Everything is made before the first step, because little may be made during a capture.
static xg_status initialize_resources(xg_run *run) {
  assert(run->scope.is_relaxed);
  allocate_tables(run);
  XG_TRY(create_streams_and_events(run));
  XG_TRY(allocate_memory(run));
  return xg_open_libraries(run);
}

// Call with the program's lock held. Leaves `out_resources` NULL if a new set is needed.
static xg_status choose_resources(xg_run *run, xg_run_resources **out_resources) {
  xg_program *program = run->program;
  for (xg_run_resources *resources = program->resource_pool; resources;) {
    if (resources->last_stream != run->stream && !xg_program_communicates(program)) {
      resources = resources->next;
    } else if (resources->busy) {
      pthread_cond_wait(&program->resources_returned, &program->lock);
      resources = program->resource_pool;
    } else {
      *out_resources = resources;
      return XG_OK;
    }
  }
  XG_TRY(xg_scope_relax(&run->scope));
  for (xg_run_resources *resources = program->resource_pool; resources && !*out_resources;
       resources = resources->next) {
    bool finished = false;
    if (!resources->busy) XG_TRY(xg_scope_query_event(&run->scope, resources->finished, &finished));
    if (finished) *out_resources = resources;
  }
  return XG_OK;
}

static xg_run_resources *add_resources(xg_program *program) {
  xg_run_resources *resources = calloc(1, sizeof *resources);
  if (!resources) abort();
  resources->next = program->resource_pool;
  return program->resource_pool = resources;
}

xg_status xg_resources_acquire(xg_run *run) {
  xg_program *program = run->program;
  xg_run_resources *resources = NULL;
  pthread_mutex_lock(&program->lock);
  xg_status status = choose_resources(run, &resources);
  if (status) {
    pthread_mutex_unlock(&program->lock);
    return status;
  }
  bool is_new = !resources;
  if (is_new) resources = add_resources(program);
  // A caller's handle may name another stream than last time: the thread's own, or a new one.
  bool is_ordered =
      resources->last_stream == run->stream && run->stream == program->executor->stream;
  assert(!resources->busy);
  resources->busy = true;
  resources->last_stream = run->stream;
  run->resources = resources;
  run->graph_level = program->graph_level;
  pthread_mutex_unlock(&program->lock);
  if (is_new) return initialize_resources(run);
  if (is_ordered) return XG_OK;
  return XG_CUDA(&run->scope, cuStreamWaitEvent, run->stream, resources->finished, 0);
}

xg_status xg_resources_return(xg_run *run, xg_status status) {
  xg_program *program = run->program;
  xg_run_resources *resources = run->resources;
  if (!resources) return status;
  assert(resources->busy && !run->capture);
  if (!status) status = XG_CUDA(&run->scope, cuEventRecord, resources->finished, run->stream);
  pthread_mutex_lock(&program->lock);
  resources->busy = false;
  if (status) {
    xg_run_resources **link = &program->resource_pool;
    while (*link != resources) link = &(*link)->next;
    *link = resources->next;
  }
  pthread_cond_broadcast(&program->resources_returned);
  pthread_mutex_unlock(&program->lock);
  if (!status) return XG_OK;
  xg_status_free(xg_scope_relax(&run->scope));
  XG_RELEASE(&run->scope, cuStreamSynchronize, run->stream);
  xg_resources_destroy(run);
  return status;
}

static void free_memory(xg_run *run) {
  xg_run_resources *resources = run->resources;
  CUstream stream = run->stream;
  xg_status_free(xg_scope_free(&run->scope, resources->temporaries, stream));
  xg_status_free(xg_scope_free(&run->scope, resources->counters, stream));
  xg_status_free(xg_scope_free(&run->scope, resources->scratch, stream));
  for (int i = 0; i < run->program->placement.stream_count; i++)
    xg_status_free(xg_scope_free(&run->scope, resources->workspaces[i], stream));
  XG_RELEASE(&run->scope, cuMemFreeHost, resources->selector);
}

// A run that failed half way has not joined its streams, so each is awaited.
void xg_resources_destroy(xg_run *run) {
  const xg_placement *placement = &run->program->placement;
  xg_scope *scope = &run->scope;
  xg_run_resources *resources = run->resources;
  XG_RELEASE(scope, cuEventSynchronize, resources->finished);
  for (int i = 0; i < placement->stream_count; i++)
    XG_RELEASE(scope, cuStreamSynchronize, resources->streams[i]);
  xg_replay_release(run);
  xg_lock_out_captures();
  xg_close_libraries(run);
  free_memory(run);
  xg_unlock_captures();
  for (int i = 0; i < placement->event_count; i++)
    XG_RELEASE(scope, cuEventDestroy, resources->events[i]);
  for (int i = 0; i < placement->stream_count; i++)
    XG_RELEASE(scope, cuStreamDestroy, resources->streams[i]);
  XG_RELEASE(scope, cuEventDestroy, resources->finished);
  xg_arena_release(&resources->arena);
  free(resources);
  run->resources = NULL;
}
