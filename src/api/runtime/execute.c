// Running an executable: checks the caller's buffers, makes the missing ones, and finds or loads
// the program for the device.
#include "api/runtime/handles.h"
#include "streams/transfer.h"

static _Thread_local xg_device *executing_device;

xg_device *xg_executing_device(void) { return executing_device; }

// The portable plan may not exist until a device turns out to need it.
static xg_status load_either_plan(const xg_execution *run, bool no_graphs,
                                  xg_program **out_program) {
  xg_executable *executable = run->executable;
  const xg_plan *plan = executable->contents.plan;
  xg_program_options options = {.no_graphs = no_graphs, .member = run->member};
  xg_status status = xg_program_load(run->device->executor, plan, &options, out_program);
  if (xg_status_cause(status) != XG_CAUSE_UNSUPPORTED || !executable->make_portable_plan)
    return status;
  xg_status_free(status);
  XG_TRY(xg_complete_plan(executable, &plan));
  return xg_program_load(run->device->executor, plan, &options, out_program);
}

static xg_status load_program(const xg_execution *run, xg_program **out_program) {
  xg_executable *executable = run->executable;
  bool no_graphs = run->options.flags & XG_RUN_NO_GRAPHS;
  for (xg_loaded_program *loaded = executable->programs; loaded; loaded = loaded->next) {
    *out_program = loaded->program;
    if (loaded->device == run->device && loaded->no_graphs == no_graphs &&
        loaded->communicator == run->communicator)
      return XG_OK;
  }
  // Loading code may wait for the whole device, which would spoil a capture before it is refused.
  XG_TRY(xg_executor_check_stream(run->device->executor, run->options.stream));
  XG_TRY(load_either_plan(run, no_graphs, out_program));
  if (run->communicator) atomic_fetch_add(&run->communicator->references, 1);
  xg_loaded_program *loaded = XG_NEW(&executable->arena, xg_loaded_program);
  *loaded = (xg_loaded_program){executable->programs, xg_device_retain(run->device), no_graphs,
                                *out_program, run->communicator};
  executable->programs = loaded;
  return XG_OK;
}

static xg_status find_program(const xg_execution *run, xg_program **out_program) {
  xg_executable *executable = run->executable;
  const xg_device *device = run->device;
  XG_REQUIRE(executable);
  XG_REQUIRE(device);
  if (executable->lacks_code) return xg_invalid("the executable was made only to be described");
  if (run->options.flags & ~(uint64_t)XG_RUN_NO_GRAPHS)
    return xg_unsupported("a run flag is set that is newer than this library, " XG_VERSION);
  if (run->options.streams) return xg_invalid("`streams` is for xg_execute_on_all: set `stream`");
  pthread_mutex_lock(&executable->lock);
  xg_status status = load_program(run, out_program);
  pthread_mutex_unlock(&executable->lock);
  return status;
}

xg_status xg_executable_prepare(xg_executable *executable, xg_device *device,
                                const xg_run_options *options) {
  xg_execution run = {.executable = executable, .device = device};
  xg_program *program = NULL;
  XG_TRY(xg_read_versioned(options, &run.options, sizeof run.options));
  XG_TRY(find_program(&run, &program));
  return xg_program_reserve(program, run.options.stream);
}

// Programs are only ever added at the head, so the rest of the list needs no lock.
void xg_executable_trim(xg_executable *executable, xg_device *device) {
  if (!executable) return;
  pthread_mutex_lock(&executable->lock);
  xg_loaded_program *loaded = executable->programs;
  pthread_mutex_unlock(&executable->lock);
  for (; loaded; loaded = loaded->next)
    if (loaded->device == device && !xg_program_communicates(loaded->program))
      xg_program_trim(loaded->program);
}

static xg_status check_buffer(xg_arena *scratch, const xg_device *device, const char *role,
                              int index, const xg_buffer *buffer, const xg_shape *expected) {
  if (!buffer) return xg_invalid("%s %d is NULL", role, index);
  if (buffer->device != device) return xg_invalid("%s %d belongs to another device", role, index);
  if (xg_shape_equal(&buffer->shape, expected)) return XG_OK;
  return xg_invalid("%s %d is %s, but the executable has %s", role, index,
                    xg_shape_string(scratch, &buffer->shape), xg_shape_string(scratch, expected));
}

static xg_status check_result(xg_arena *scratch, const xg_execution *run, const xg_plan *plan,
                              int index) {
  const xg_buffer *buffer = run->results[index];
  if (!buffer) return XG_OK;
  if (buffer->is_read_only) return xg_invalid("result %d is a read-only DLPack tensor", index);
  return check_buffer(scratch, run->device, "result", index, buffer, plan->results[index].shape);
}

static xg_status check_signature(xg_arena *scratch, const xg_execution *run, const xg_plan *plan) {
  if (run->argument_count != plan->argument_count || run->result_count != plan->result_count)
    return xg_invalid("given %d arguments and %d results, but the executable has %d and %d",
                      run->argument_count, run->result_count, plan->argument_count,
                      plan->result_count);
  if ((run->argument_count && !run->arguments) || (run->result_count && !run->results))
    return xg_invalid("the array of arguments or of results is NULL");
  for (int i = 0; i < plan->argument_count; i++)
    XG_TRY(check_buffer(scratch, run->device, "argument", i, run->arguments[i],
                        plan->arguments[i].shape));
  for (int i = 0; i < plan->result_count; i++) XG_TRY(check_result(scratch, run, plan, i));
  return XG_OK;
}

static bool is_donated(const xg_execution *run, const xg_plan *plan, int argument) {
  int result = plan->arguments[argument].donation;
  return result >= 0 && run->results[result] &&
         run->results[result]->address == run->arguments[argument]->address;
}

typedef struct {
  xg_device_address begin, end;
  bool is_result;
  int index;
} extent;

static int compare_extents(const void *left, const void *right) {
  const extent *x = left, *y = right;
  return (x->begin > y->begin) - (x->begin < y->begin);
}

static xg_status refuse_overlap(extent result, extent other) {
  return xg_invalid(
      "result %d overlaps %s %d; only an argument that the module donates to it "
      "(input_output_alias, or donate_argnums in JAX) may share a result's buffer",
      result.index, other.is_result ? "result" : "argument", other.index);
}

typedef XG_VECTOR(extent) extent_vector;

static void add_extent(xg_arena *arena, extent_vector *extents, const xg_buffer *buffer,
                       bool is_result, int index) {
  if (!buffer || buffer->bytes == 0) return;
  XG_PUSH(arena, extents,
          (extent){buffer->address, buffer->address + (uint64_t)buffer->bytes, is_result, index});
}

// Sweeps up the addresses, keeping the argument and the result that reach furthest so far.
static xg_status check_overlaps(xg_arena *scratch, const xg_execution *run, const xg_plan *plan) {
  extent_vector extents = {0};
  for (int i = 0; i < run->argument_count; i++)
    if (!is_donated(run, plan, i)) add_extent(scratch, &extents, run->arguments[i], false, i);
  for (int i = 0; i < run->result_count; i++)
    add_extent(scratch, &extents, run->results[i], true, i);
  if (extents.count) qsort(extents.items, (size_t)extents.count, sizeof(extent), compare_extents);
  extent argument = {0}, result = {0};
  for (int i = 0; i < extents.count; i++) {
    extent next = extents.items[i], *furthest = next.is_result ? &result : &argument;
    if (next.begin < result.end) return refuse_overlap(result, next);
    if (next.is_result && next.begin < argument.end) return refuse_overlap(next, argument);
    if (next.end > furthest->end) *furthest = next;
  }
  return XG_OK;
}

// The program expects a donated value in its result's buffer, so one that the caller keeps is
// copied there.
static xg_status bind_buffers(xg_arena *scratch, const xg_execution *run, const xg_plan *plan,
                              xg_run_request *out_request) {
  xg_stream stream = run->options.stream;
  xg_device_address *arguments = XG_NEW_ARRAY(scratch, xg_device_address, run->argument_count);
  xg_device_address *results = XG_NEW_ARRAY(scratch, xg_device_address, run->result_count);
  *out_request = (xg_run_request){.arguments = arguments, .results = results, .stream = stream};
  for (int i = 0; i < run->result_count; i++) {
    if (!run->results[i])
      XG_TRY(xg_buffer_create(run->device, xg_public_type(plan->results[i].shape), NULL, stream,
                              &run->results[i]));
    results[i] = run->results[i]->address;
  }
  for (int i = 0; i < run->argument_count; i++) {
    arguments[i] = run->arguments[i]->address;
    if (plan->arguments[i].donation >= 0 && !is_donated(run, plan, i))
      XG_TRY(xg_transfer_on_device(run->device->executor, results[plan->arguments[i].donation],
                                   arguments[i], run->arguments[i]->bytes, stream));
  }
  return XG_OK;
}

xg_status xg_prepare_execution(xg_arena *scratch, xg_prepared_execution *prepared) {
  const xg_execution *run = &prepared->run;
  XG_TRY(find_program(run, &prepared->program));
  const xg_plan *plan = run->executable->contents.plan;
  XG_TRY(check_signature(scratch, run, plan));
  XG_TRY(check_overlaps(scratch, run, plan));
  prepared->given_results = XG_COPY_ARRAY(scratch, run->results, run->result_count);
  return bind_buffers(scratch, run, plan, &prepared->request);
}

xg_status xg_issue_execution(const xg_prepared_execution *prepared, xg_run_issuer *issue,
                             void *state) {
  xg_device *outer = executing_device;  // A custom call may run another executable.
  executing_device = prepared->run.device;
  xg_status status = issue(prepared->program, &prepared->request, state);
  executing_device = outer;
  return status;
}

void xg_abandon_execution(const xg_prepared_execution *prepared) {
  const xg_execution *run = &prepared->run;
  for (int i = 0; prepared->given_results && i < run->result_count; i++) {
    if (!prepared->given_results[i]) xg_buffer_destroy(run->results[i], run->options.stream);
    run->results[i] = prepared->given_results[i];
  }
}

xg_status xg_execute_with(const xg_execution *execution, xg_run_issuer *issue, void *state) {
  xg_arena scratch = {0};
  xg_prepared_execution prepared = {.run = *execution};
  xg_status status = xg_prepare_execution(&scratch, &prepared);
  if (!status) status = xg_issue_execution(&prepared, issue, state);
  if (status) xg_abandon_execution(&prepared);
  xg_arena_release(&scratch);
  return status;
}

static xg_status fill_run_info(const xg_run_options *options, const xg_run_info *info) {
  return options->out_info ? xg_write_versioned(options->out_info, info, sizeof *info) : XG_OK;
}

xg_status xg_read_run_options(const xg_run_options *options, xg_run_options *out_options) {
  XG_TRY(xg_read_versioned(options, out_options, sizeof *out_options));
  return fill_run_info(out_options, &(xg_run_info){0});
}

xg_status xg_issue_run(xg_program *program, const xg_run_request *request, void *state) {
  xg_run_counts counts;
  XG_TRY(xg_program_run(program, request, &counts));
  xg_run_info info = {.driver_calls = counts.driver_calls,
                      .host_waits = counts.host_waits,
                      .allocations = counts.allocations,
                      .graph_refusal = xg_program_graph_refusal(program)};
  return fill_run_info(state, &info);
}

xg_status xg_execute(xg_executable *executable, xg_device *device, xg_buffer *const *arguments,
                     int argument_count, xg_buffer **results, int result_count,
                     const xg_run_options *options) {
  xg_execution run = {executable,     device,       arguments,     results,
                      argument_count, result_count, .options = {0}};
  XG_TRY(xg_read_run_options(options, &run.options));
  return xg_execute_with(&run, xg_issue_run, &run.options);
}
