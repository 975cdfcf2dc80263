#include "streams/program.h"

#include <inttypes.h>

#include "streams/collectives/member.h"
#include "streams/collectives/steps.h"
#include "streams/format/validation.h"
#include "streams/run/run.h"
#include "streams/transfer.h"

static xg_status find_kernel(xg_scope *scope, CUmodule module, const xg_plan_kernel *kernel,
                             CUfunction *out_function) {
  XG_TRY(XG_CUDA(scope, cuModuleGetFunction, out_function, module, kernel->name));
  if (kernel->attributes.cluster_blocks > XG_PORTABLE_CLUSTER_BLOCKS)
    XG_TRY(XG_CUDA(scope, cuFuncSetAttribute, *out_function,
                   CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  if (kernel->dynamic_shared_bytes == 0) return XG_OK;
  return XG_CUDA(scope, cuFuncSetAttribute, *out_function,
                 CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 (int)kernel->dynamic_shared_bytes);
}

static xg_status load_image(xg_scope *scope, xg_program *program, int module, const void *image) {
  XG_TRY(xg_scope_load_module(scope, image, &program->modules[module]));
  for (int i = 0; i < program->plan->kernel_count; i++) {
    const xg_plan_kernel *kernel = &program->plan->kernels[i];
    if (kernel->module != module) continue;
    xg_status status = find_kernel(scope, program->modules[module], kernel, &program->functions[i]);
    XG_TRY(xg_status_annotate(status, "kernel %s", kernel->name));
  }
  return XG_OK;
}

// A driver refuses machine code that is for another device, or from a newer toolkit than its own.
// It loads lazily, so it may say so only when it is asked for a kernel.
static xg_status load_module(xg_scope *scope, xg_program *program, int index) {
  const xg_plan_module *module = &program->plan->modules[index];
  bool refused = true;
  if (module->machine_code)
    XG_TRY(
        xg_catch_refusal(scope, load_image(scope, program, index, module->machine_code), &refused));
  if (!refused) return XG_OK;
  XG_RELEASE(scope, cuModuleUnload, program->modules[index]);
  return load_image(scope, program, index, module->ptx);
}

// Only the driver knows a kernel's registers, so this check has to wait until the code is loaded.
static xg_status check_residency(xg_scope *scope, const xg_plan_kernel *kernel,
                                 CUfunction function) {
  const xg_hardware *hardware = &scope->executor->hardware;
  int each = 0;
  XG_TRY(XG_CUDA(scope, cuOccupancyMaxActiveBlocksPerMultiprocessor, &each, function,
                 (int)kernel->threads, (size_t)kernel->dynamic_shared_bytes));
  int64_t resident = (int64_t)each * hardware->multiprocessors;
  if (kernel->blocks <= resident) return XG_OK;
  return xg_unsupported("kernel %s needs %" PRId64 " blocks at once, and %s holds %" PRId64
                        ": compile the executable for that device",
                        kernel->name, kernel->blocks, hardware->name, resident);
}

static xg_status prepare_step(xg_scope *scope, xg_program *program, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  const xg_library_call *call = xg_find_library_call(step->kind);
  int64_t scratch_bytes = step->kind == XG_STEP_REPEAT ? sizeof(uint64_t) : 0;
  if (call && call->prepare) XG_TRY(call->prepare(scope, program, step, &scratch_bytes));
  program->scratch_offsets[placed->index] = program->scratch_bytes;
  program->scratch_bytes += scratch_bytes;
  if (!call || call->library == XG_NO_LIBRARY) return XG_OK;
  return xg_library_load(call->library, scope->driver, program->executor->hardware.driver_version,
                         &program->libraries[call->library]);
}

static xg_status prepare_graphs(xg_scope *scope, xg_program *program) {
  xg_summarize_graphs(program);
  bool has_conditionals = false;
  for (int i = 0; i < program->placement.sequence_count; i++)
    has_conditionals |= program->summaries[i].needs == XG_GRAPHS_CONDITIONAL;
  if (!has_conditionals || program->graph_level != XG_GRAPHS_CONDITIONAL) return XG_OK;
  xg_status status = xg_load_control_helpers(scope, program);
  if (!status || !scope->refused) return status;
  xg_lower_graph_level(program, XG_GRAPHS_STRAIGHT, status);
  return XG_OK;
}

// On a stream of its own, so that loading does not wait for other programs' runs.
static xg_status upload_constants(xg_scope *scope, xg_program *program) {
  const xg_plan *plan = program->plan;
  if (plan->constant_bytes == 0) return XG_OK;
  CUstream stream = NULL;
  XG_TRY(XG_CUDA(scope, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  xg_status status = xg_scope_allocate(scope, plan->constant_bytes, stream, &program->constants);
  if (!status)
    status = xg_transfer_to_device(program->executor, program->constants, plan->constants,
                                   plan->constant_bytes, stream);
  if (!status && plan->distribution && plan->distribution->rank.size > 0)
    status = XG_CUDA(scope, cuMemsetD32Async, program->constants + plan->distribution->rank.offset,
                     (unsigned)program->member->rank, 1, stream);
  status = xg_status_first(status, xg_scope_synchronize(scope, stream));
  return xg_status_first(status, XG_CUDA(scope, cuStreamDestroy, stream));
}

static xg_status load(xg_scope *scope, xg_program *program) {
  const xg_plan *plan = program->plan;
  for (int i = 0; i < plan->module_count; i++) XG_TRY(load_module(scope, program, i));
  for (int i = 0; i < plan->kernel_count; i++)
    if (plan->kernels[i].attributes.cooperative)
      XG_TRY(check_residency(scope, &plan->kernels[i], program->functions[i]));
  for (int i = 0; i < program->placement.steps.count; i++)
    XG_TRY(prepare_step(scope, program, program->placement.steps.items[i]));
  XG_TRY(prepare_graphs(scope, program));
  return upload_constants(scope, program);
}

static xg_status enter_and_load(xg_program *program) {
  XG_RETURN_IN_SCOPE(program->executor, scope, load(&scope, program));
}

static xg_program *create_program(xg_executor *executor, const xg_plan *plan,
                                  xg_program_options options) {
  xg_program *program = calloc(1, sizeof *program);
  if (!program) abort();
  xg_arena *arena = &program->arena;
  program->executor = executor;
  program->plan = plan;
  program->member = options.member;
  program->graph_level = options.no_graphs ? XG_GRAPHS_OFF : XG_GRAPHS_CONDITIONAL;
  program->placement = xg_place_plan(arena, plan);
  program->modules = XG_NEW_ARRAY(arena, CUmodule, plan->module_count);
  program->functions = XG_NEW_ARRAY(arena, CUfunction, plan->kernel_count);
  program->scratch_offsets = XG_NEW_ARRAY(arena, int64_t, program->placement.steps.count);
  pthread_mutex_init(&program->lock, NULL);
  pthread_cond_init(&program->resources_returned, NULL);
  return program;
}

// A later GPU may have less shared memory than an earlier one: sm_86 has less than sm_80.
static xg_status check_fit(const xg_plan *plan, const xg_hardware *hardware) {
  bool runs_code = plan->architecture_specific ? plan->architecture == hardware->architecture
                                               : plan->architecture <= hardware->architecture;
  bool has_room = true;
  for (int i = 0; i < plan->kernel_count; i++) {
    if (plan->kernels[i].module >= plan->module_count)
      return xg_invalid("the plan has no kernel code");
    has_room &= plan->kernels[i].dynamic_shared_bytes <= hardware->shared_bytes_per_block;
  }
  if (runs_code && has_room) return XG_OK;
  return xg_unsupported("this executable is for sm_%d%s, and %s is an sm_%d%s: compile it for that",
                        plan->architecture, plan->architecture_specific ? "a" : "", hardware->name,
                        hardware->architecture, runs_code ? ", with too little shared memory" : "");
}

// XG_CAUSE_UNSUPPORTED means that the device cannot run the plan.
static xg_status load_one_plan(xg_executor *executor, const xg_plan *plan,
                               xg_program_options options, xg_program **out_program) {
  XG_TRY(check_fit(plan, &executor->hardware));
  xg_program *program = create_program(executor, plan, options);
  xg_status status = enter_and_load(program);
  if (status)
    xg_program_unload(program);
  else
    *out_program = program;
  return status;
}

static xg_status check_rank_count(const xg_plan *plan, const xg_clique_member *member) {
  if (!member && !plan->distribution) return XG_OK;
  if (!member)
    return xg_invalid("this executable is for %d devices: run it with xg_execute_on_all",
                      xg_plan_rank_count(plan));
  if (member->clique->rank_count == xg_plan_rank_count(plan)) return XG_OK;
  return xg_invalid("this executable is for %d devices, and the communicator has %d",
                    xg_plan_rank_count(plan), member->clique->rank_count);
}

xg_status xg_program_load(xg_executor *executor, const xg_plan *plan,
                          const xg_program_options *options, xg_program **out_program) {
  *out_program = NULL;
  XG_TRY(xg_plan_validate(plan));
  xg_program_options chosen = options ? *options : (xg_program_options){0};
  XG_TRY(check_rank_count(plan, chosen.member));
  xg_status status = load_one_plan(executor, plan, chosen, out_program);
  if (!plan->portable || xg_status_cause(status) != XG_CAUSE_UNSUPPORTED) return status;
  xg_status_free(status);
  return load_one_plan(executor, plan->portable, chosen, out_program);
}

const xg_plan *xg_program_plan(const xg_program *program) { return program->plan; }

static xg_run_resources *take_idle_resources(xg_program *program) {
  pthread_mutex_lock(&program->lock);
  xg_run_resources **link = &program->resource_pool;
  while (*link && (*link)->busy) link = &(*link)->next;
  xg_run_resources *resources = *link;
  if (resources) *link = resources->next;
  pthread_mutex_unlock(&program->lock);
  return resources;
}

// The host's side is freed even if the context could not be entered.
void xg_program_trim(xg_program *program) {
  xg_run run = {.program = program, .stream = program->executor->stream};
  xg_status status = xg_scope_enter(program->executor, NULL, &run.scope);
  while ((run.resources = take_idle_resources(program))) xg_resources_destroy(&run);
  xg_status_free(status ? status : xg_scope_leave(&run.scope, XG_OK));
}

void xg_program_unload(xg_program *program) {
  if (!program) return;
  xg_program_trim(program);
  xg_run run = {.program = program, .stream = program->executor->stream};
  xg_status status = xg_scope_enter(program->executor, NULL, &run.scope);
  xg_lock_out_captures();
  xg_status_free(xg_scope_free(&run.scope, program->constants, run.stream));
  for (int i = 0; i < program->plan->module_count; i++)
    XG_RELEASE(&run.scope, cuModuleUnload, program->modules[i]);
  XG_RELEASE(&run.scope, cuModuleUnload, program->control_module);
  XG_RELEASE(&run.scope, cuModuleUnload, program->address_module);
  XG_RELEASE(&run.scope, cuModuleUnload, program->epilogue_module);
  xg_unlock_captures();
  xg_status_free(status ? status : xg_scope_leave(&run.scope, XG_OK));
  xg_status_free(program->refusal);
  pthread_cond_destroy(&program->resources_returned);
  pthread_mutex_destroy(&program->lock);
  xg_arena_release(&program->arena);
  free(program);
}

const char *xg_program_graph_refusal(xg_program *program) {
  pthread_mutex_lock(&program->lock);
  const char *message = program->refusal ? xg_status_message(program->refusal) : NULL;
  pthread_mutex_unlock(&program->lock);
  return message;
}

// Ignored addresses are made alike, so that they never cause an update.
static xg_status bind_array(const char *role, int index, const xg_plan_array *array,
                            xg_device_address address, xg_device_address *out_address) {
  bool is_empty = xg_shape_bytes(array->shape) == 0;
  *out_address = is_empty ? 0 : address;
  if (is_empty || (address && address % XG_ARGUMENT_ALIGNMENT == 0)) return XG_OK;
  if (!address) return xg_invalid("%s %d has no buffer", role, index);
  return xg_invalid("%s %d is at 0x%" PRIx64 ", which is not aligned to %d bytes", role, index,
                    address, XG_ARGUMENT_ALIGNMENT);
}

static xg_status bind_arrays(xg_run *run, const xg_run_request *request) {
  const xg_plan *plan = run->program->plan;
  xg_device_address *arguments = run->resources->arrays,
                    *results = arguments + plan->argument_count;
  for (int i = 0; i < plan->result_count; i++)
    XG_TRY(bind_array("result", i, &plan->results[i], request->results[i], &results[i]));
  for (int i = 0; i < plan->argument_count; i++) {
    int donation = plan->arguments[i].donation;
    xg_device_address address = donation >= 0 ? results[donation] : request->arguments[i];
    XG_TRY(bind_array("argument", i, &plan->arguments[i], address, &arguments[i]));
  }
  return XG_OK;
}

static xg_status enter_run(xg_program *program, const xg_run_request *request, xg_run *out_run) {
  xg_executor *executor = program->executor;
  *out_run = (xg_run){.program = program, .stream = xg_stream_or_own(executor, request->stream)};
  return xg_scope_enter_unrelaxed(executor, out_run->stream, &out_run->scope);
}

static xg_status begin_run(xg_run *run, const xg_run_request *request) {
  xg_range_push(run->program->plan->name ? run->program->plan->name : "run");
  XG_TRY(xg_scope_check_cancelled(&run->scope));
  XG_TRY(xg_resources_acquire(run));
  if (xg_program_communicates(run->program)) XG_TRY(xg_await_earlier_collectives(run));
  return bind_arrays(run, request);
}

// The clean-up after a failure waits for what was queued, which may be waiting for a peer.
static xg_status end_run(xg_run *run, xg_status status) {
  xg_range_pop();
  if (!status && xg_program_communicates(run->program)) status = xg_mark_end_of_collectives(run);
  if (status && xg_program_communicates(run->program))
    xg_clique_abort(run->program->member->clique, status);
  return xg_scope_leave(&run->scope, xg_resources_return(run, status));
}

xg_status xg_program_reserve(xg_program *program, xg_cuda_stream stream) {
  xg_run run;
  XG_TRY(enter_run(program, &(xg_run_request){.stream = stream}, &run));
  xg_status status = xg_resources_acquire(&run);
  return xg_scope_leave(&run.scope, xg_resources_return(&run, status));
}

xg_status xg_program_run(xg_program *program, const xg_run_request *request,
                         xg_run_counts *out_counts) {
  xg_run run;
  XG_TRY(enter_run(program, request, &run));
  xg_status status = begin_run(&run, request);
  if (!status) status = xg_issue_sequence(&run, &program->placement.main);
  status = end_run(&run, status);
  if (out_counts) *out_counts = run.scope.counts;
  return status;
}

bool xg_program_communicates(const xg_program *program) {
  return program->placement.has_collectives;
}

bool xg_program_needs_connecting(const xg_program *program) {
  return xg_program_communicates(program) && !program->connections;
}

xg_status xg_program_connect(xg_program *program, const xg_run_request *request) {
  xg_run run;
  XG_TRY(enter_run(program, request, &run));
  xg_status status = begin_run(&run, request);
  if (!status) status = xg_connect_collectives(&run);
  if (!status) status = xg_replay_capture_ahead(&run);
  return end_run(&run, status);
}

xg_status xg_program_profile(xg_program *program, const xg_run_request *request, bool serial,
                             xg_arena *arena, xg_timeline *out_timeline) {
  xg_run run;
  XG_TRY(enter_run(program, request, &run));
  run.serial = serial;
  xg_status status = begin_run(&run, request);
  if (!status) status = xg_time_steps(&run, arena, out_timeline);
  return end_run(&run, status);
}
