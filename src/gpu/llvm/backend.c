// Deals kernels into modules of about equal weight; one worker for each core then takes module
// after module through LLVM and ptxas.
#include "gpu/llvm/backend.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "core/assembler/assembler.h"
#include "gpu/llvm/module.h"

// In instructions that take as long to compile. ptxas 13.0 was measured at 6 to 9 ms for a kernel
// of about 115, and at 15 to 20 ms to start; a module also needs a context and libdevice.
enum { KERNEL_OVERHEAD = 100, MODULE_OVERHEAD = 400 };
// CUDA allows 1,024 threads in a block, and 32,764 bytes of parameters.
enum { MOST_THREADS = 1024, MOST_BUFFERS = 4095, WORKER_STACK_BYTES = 16 << 20 };

typedef struct {
  xg_module_request request;
  int64_t weight;
  xg_text text, machine_code;
  xg_status status;
} job;

typedef struct {
  job *jobs;
  int count;
  atomic_int next;
  const char *assembler;  // NULL to stop at text.
} job_queue;

static int64_t weight_of(const xg_kernel_source *source) {
  return source->weight + KERNEL_OVERHEAD;
}

// Every module costs the start of a process, so their number grows as the root of the work. It is
// even, as numbers of cores are.
static int module_count(const xg_kernel_source *sources, int count, xg_stage stage) {
  if (stage < XG_STAGE_PTX) return 1;
  int64_t total = 0;
  for (int i = 0; i < count; i++) total += weight_of(&sources[i]);
  int64_t pairs = (int64_t)ceil(sqrt((double)total / (32.0 * MODULE_OVERHEAD)));
  return (int)xg_min(total < MODULE_OVERHEAD ? 1 : 2 * pairs, count);
}

static int heavier_first(const void *left, const void *right, void *sources) {
  int first = *(const int *)left, second = *(const int *)right;
  int64_t difference = ((const xg_kernel_source *)sources)[second].weight -
                       ((const xg_kernel_source *)sources)[first].weight;
  return difference != 0 ? (difference > 0 ? 1 : -1) : first - second;
}

// Each kernel, heaviest first, goes to the lightest module so far.
static void deal(xg_arena *arena, const xg_kernel_source *sources, xg_plan *plan,
                 job_queue *queue) {
  int *order = XG_NEW_ARRAY(arena, int, plan->kernel_count);
  for (int i = 0; i < plan->kernel_count; i++) order[i] = i;
  qsort_r(order, plan->kernel_count, sizeof *order, heavier_first, (void *)sources);
  for (int i = 0; i < plan->kernel_count; i++) {
    int lightest = 0;
    for (int module = 1; module < queue->count; module++)
      if (queue->jobs[module].weight < queue->jobs[lightest].weight) lightest = module;
    queue->jobs[lightest].weight += weight_of(&sources[order[i]]);
    plan->kernels[order[i]].module = lightest;
  }
  for (int i = 0; i < plan->kernel_count; i++)
    XG_PUSH(arena, &queue->jobs[plan->kernels[i].module].request.members, i);
}

static xg_status run_job(job *current, const char *program) {
  if (!program) return xg_lower_kernels(&current->request, &current->text);
  xg_assembler assembler = {program, .architecture = current->request.target->architecture,
                            .architecture_specific = current->request.architecture_specific};
  xg_start_assembler(&assembler);
  xg_status status = xg_lower_kernels(&current->request, &current->text);
  if (status == XG_OK) return xg_assemble(&assembler, &current->text, &current->machine_code);
  xg_dismiss_assembler(&assembler);
  return status;
}

static void *work(void *opaque) {
  job_queue *queue = opaque;
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
  for (int i = queue->next++; i < queue->count; i = queue->next++)
    queue->jobs[i].status = run_job(&queue->jobs[i], queue->assembler);
  return NULL;
}

static int core_count(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

// Emitters and LLVM recurse, so the work runs on stacks of our own size, not on the caller's.
static xg_status run_workers(xg_arena *arena, job_queue *queue) {
  int wanted = (int)xg_min(queue->count, core_count()), started = 0;
  pthread_t *workers = XG_NEW_ARRAY(arena, pthread_t, wanted);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
  while (started < wanted && pthread_create(&workers[started], &attributes, work, queue) == 0)
    started++;
  pthread_attr_destroy(&attributes);
  for (int i = 0; i < started; i++) pthread_join(workers[i], NULL);
  return started > 0 || wanted == 0
             ? XG_OK
             : xg_fail(XG_CAUSE_MEMORY, "cannot start a thread to compile on");
}

static xg_status collect(xg_arena *arena, job_queue *queue, xg_plan_module *out_modules) {
  xg_status status = XG_OK;
  for (int i = 0; i < queue->count; i++) {
    job *done = &queue->jobs[i];
    status = xg_status_first(status, done->status);
    out_modules[i].ptx = xg_arena_copy(arena, xg_text_string(&done->text), done->text.length + 1);
    out_modules[i].machine_code_size = (int64_t)done->machine_code.length;
    if (done->machine_code.length > 0)
      out_modules[i].machine_code =
          xg_arena_copy(arena, done->machine_code.data, done->machine_code.length);
    xg_text_release(&done->text);
    xg_text_release(&done->machine_code);
  }
  return status;
}

static xg_status describe_kernel(xg_arena *arena, const xg_kernel_source *source,
                                 xg_plan_kernel *out_kernel) {
  assert(source->blocks > 0 && source->threads > 0 && source->threads <= MOST_THREADS);
  if (source->blocks > INT32_MAX)
    return xg_unsupported("kernel %s needs %lld blocks, and a launch has at most %d", source->name,
                          (long long)source->blocks, INT32_MAX);
  if (source->buffer_count > MOST_BUFFERS)
    return xg_unsupported("kernel %s needs %d arrays, and a launch takes at most %d", source->name,
                          source->buffer_count, MOST_BUFFERS);
  *out_kernel = (xg_plan_kernel){
      .name = xg_arena_printf(arena, "%s", source->name),
      .blocks = source->blocks,
      .threads = source->threads,
      .attributes = source->attributes,
      .parameters = XG_NEW_ARRAY(arena, xg_plan_parameter, 1 + source->tensor_map_count),
      .parameter_count = 1 + source->tensor_map_count};
  out_kernel->parameters[0].kind = XG_PARAMETER_BUFFER_TABLE;
  for (int i = 0; i < source->tensor_map_count; i++)
    out_kernel->parameters[1 + i] =
        (xg_plan_parameter){XG_PARAMETER_TENSOR_MAP, source->tensor_maps[i]};
  return XG_OK;
}

xg_status xg_build_kernels(xg_arena *arena, const xg_target *target,
                           const xg_kernel_source *sources, int count, xg_stage stage,
                           xg_compilation *compilation) {
  xg_plan *plan = compilation->plan;
  plan->kernels = XG_NEW_ARRAY(arena, xg_plan_kernel, count);
  plan->kernel_count = count;
  for (int i = 0; i < count; i++) {
    XG_TRY(describe_kernel(arena, &sources[i], &plan->kernels[i]));
    plan->architecture_specific |= sources[i].is_architecture_specific;
  }
  if (stage == XG_STAGE_PLAN) return XG_OK;

  job_queue queue = {.count = module_count(sources, count, stage)};
  if (stage == XG_STAGE_MACHINE_CODE) XG_TRY(xg_find_assembler(arena, &queue.assembler));
  queue.jobs = XG_NEW_ARRAY(arena, job, queue.count);
  for (int i = 0; i < queue.count; i++)
    queue.jobs[i].request = (xg_module_request){
        target, sources, plan->kernels, .architecture_specific = plan->architecture_specific,
        .stop_at_llvm = stage == XG_STAGE_LLVM};
  deal(arena, sources, plan, &queue);
  XG_TRY(run_workers(arena, &queue));

  xg_plan_module *modules = XG_NEW_ARRAY(arena, xg_plan_module, queue.count);
  XG_TRY(collect(arena, &queue, modules));
  if (stage == XG_STAGE_LLVM) {
    compilation->llvm = modules[0].ptx;
  } else {
    plan->modules = modules;
    plan->module_count = queue.count;
  }
  return XG_OK;
}
