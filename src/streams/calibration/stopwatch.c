#include "streams/calibration/stopwatch.h"

#include <inttypes.h>
#include <string.h>

#include "streams/calibration/kernels.h"
#include "streams/run/run.h"

enum {
  TRIALS = 5,
  LOOP_TRIPS = 50,
  // With so many times L2's size, next to nothing of one pass is left there for the next.
  WANTED_L2_MULTIPLE = 16,
  LEAST_L2_MULTIPLE = 4,
  LEAST_MEMORY_BYTES = 256 << 20,  // Enough for a pass to take far longer than its launch.
};
static const int64_t most_memory_bytes = (int64_t)1 << 31;  // The kernels' offsets have 32 bits.

// Not from the pool, which would keep it. Whoever else uses the device keeps half of what is free.
static xg_status allocate_memory(xg_stopwatch *watch) {
  xg_scope *scope = watch->scope;
  int64_t cache_bytes = scope->executor->hardware.cache_bytes;
  int64_t least = xg_ceil_power_of_two(xg_max(LEAST_L2_MULTIPLE * cache_bytes, LEAST_MEMORY_BYTES));
  least = xg_min(least, most_memory_bytes);
  int64_t bytes =
      xg_clamp(xg_ceil_power_of_two(WANTED_L2_MULTIPLE * cache_bytes), least, most_memory_bytes);
  size_t free_bytes = 0, total_bytes = 0;
  XG_TRY(XG_CUDA(scope, cuMemGetInfo, &free_bytes, &total_bytes));
  while (bytes >= least && 2 * bytes > (int64_t)free_bytes) bytes /= 2;
  if (bytes < least)
    return xg_fail(XG_CAUSE_MEMORY,
                   "calibrating needs %" PRId64 " MiB of free device memory, and there are %zu",
                   2 * least >> 20, free_bytes >> 20);
  watch->memory_bytes = bytes;
  return XG_CUDA(scope, cuMemAlloc, &watch->memory, (size_t)bytes);
}

static xg_status load_module(xg_scope *scope, void (*print)(xg_text *ptx, int architecture),
                             CUmodule *out_module) {
  xg_text ptx = {0};
  print(&ptx, scope->executor->hardware.architecture);
  xg_status status = xg_scope_load_module(scope, ptx.data, out_module);
  xg_text_release(&ptx);
  return status;
}

xg_status xg_stopwatch_open(xg_scope *scope, xg_stopwatch *out_watch) {
  *out_watch = (xg_stopwatch){.scope = scope};
  XG_TRY(allocate_memory(out_watch));
  XG_TRY(XG_CUDA(scope, cuStreamCreate, &out_watch->stream, CU_STREAM_NON_BLOCKING));
  XG_TRY(XG_CUDA(scope, cuEventCreate, &out_watch->start, CU_EVENT_DEFAULT));
  XG_TRY(XG_CUDA(scope, cuEventCreate, &out_watch->end, CU_EVENT_DEFAULT));
  XG_TRY(load_module(scope, xg_print_probe_kernels, &out_watch->kernels));
  return xg_catch_refusal(scope,
                          load_module(scope, xg_print_loop_probe_kernel, &out_watch->loop_kernel),
                          &(bool){false});
}

void xg_stopwatch_close(xg_stopwatch *watch) {
  xg_scope *scope = watch->scope;
  XG_RELEASE(scope, cuStreamSynchronize, watch->stream);
  XG_RELEASE(scope, cuStreamDestroy, watch->stream);
  XG_RELEASE(scope, cuEventDestroy, watch->start);
  XG_RELEASE(scope, cuEventDestroy, watch->end);
  xg_lock_out_captures();
  XG_RELEASE(scope, cuModuleUnload, watch->kernels);
  XG_RELEASE(scope, cuModuleUnload, watch->loop_kernel);
  XG_RELEASE(scope, cuMemFree, watch->memory);
  xg_unlock_captures();
}

static xg_status launch_from(xg_stopwatch *watch, CUmodule module, xg_probe_launch launch) {
  CUfunction function = NULL;
  XG_TRY(XG_CUDA(watch->scope, cuModuleGetFunction, &function, module, launch.kernel));
  void *arguments[] = {&launch.parameters[0], &launch.parameters[1], &launch.parameters[2]};
  CUDA_KERNEL_NODE_PARAMS linear =
      xg_linear_launch(function, launch.blocks, launch.threads, arguments);
  return xg_scope_launch(watch->scope, &linear, launch.attributes, watch->stream);
}

xg_status xg_launch_probe(xg_stopwatch *watch, xg_probe_launch launch) {
  return launch_from(watch, watch->kernels, launch);
}

static xg_status queue_graph(xg_stopwatch *watch, const void *graph) {
  return XG_CUDA(watch->scope, cuGraphLaunch, *(const CUgraphExec *)graph, watch->stream);
}

// The first run warms the caches, and keeps the device busy while the host queues the second.
static xg_status time_second_run(xg_stopwatch *watch, xg_probe_queuer *queue, const void *subject,
                                 float *out_milliseconds) {
  xg_scope *scope = watch->scope;
  CUstream stream = watch->stream;
  XG_TRY(queue(watch, subject));
  XG_TRY(XG_CUDA(scope, cuEventRecord, watch->start, stream));
  XG_TRY(queue(watch, subject));
  XG_TRY(XG_CUDA(scope, cuEventRecord, watch->end, stream));
  XG_TRY(xg_scope_synchronize(scope, stream));
  XG_TRY(xg_scope_check_cancelled(scope));
  return XG_CUDA(scope, cuEventElapsedTime, out_milliseconds, watch->start, watch->end);
}

static int compare_floats(const void *left, const void *right) {
  float x = *(const float *)left, y = *(const float *)right;
  return (x > y) - (x < y);
}

static xg_status take_median(float milliseconds[TRIALS], double *out_nanoseconds) {
  qsort(milliseconds, TRIALS, sizeof *milliseconds, compare_floats);
  *out_nanoseconds = 1e6 * milliseconds[TRIALS / 2];
  if (*out_nanoseconds > 0) return XG_OK;
  return xg_fail(XG_CAUSE_DEVICE, "more work took no more time; is the GPU in other use?");
}

xg_status xg_time_whole(xg_stopwatch *watch, xg_probe_queuer *queue, const void *subject,
                        double *out_nanoseconds) {
  float milliseconds[TRIALS];
  for (int i = 0; i < TRIALS; i++) XG_TRY(time_second_run(watch, queue, subject, &milliseconds[i]));
  return take_median(milliseconds, out_nanoseconds);
}

// The two take turns, so that a drifting clock slows both alike.
static xg_status time_difference(xg_stopwatch *watch, const CUgraphExec graphs[2],
                                 double *out_nanoseconds) {
  float differences[TRIALS];
  for (int trial = 0; trial < TRIALS; trial++) {
    float milliseconds[2] = {0};
    for (int i = 0; i < 2; i++)
      XG_TRY(time_second_run(watch, queue_graph, &graphs[i], &milliseconds[i]));
    differences[trial] = milliseconds[1] - milliseconds[0];
  }
  return take_median(differences, out_nanoseconds);
}

typedef struct {
  xg_probe_work *work;
  xg_probe_launch launch;
  int64_t units;
} recipe;
// The graph is the caller's to destroy, even after a failure.
typedef xg_status graph_maker(xg_stopwatch *watch, recipe wanted, CUgraph *out_graph);

static xg_status compare_graphs(xg_stopwatch *watch, graph_maker *make, recipe wanted,
                                double *out_nanoseconds) {
  xg_scope *scope = watch->scope;
  CUgraph graphs[2] = {0};
  CUgraphExec executables[2] = {0};
  double units = (double)wanted.units;
  xg_status status = XG_OK;
  for (int i = 0; !status && i < 2; i++, wanted.units *= 2) {
    xg_lock_for_capture();
    status = make(watch, wanted, &graphs[i]);
    xg_unlock_captures();
    if (!status)
      status = XG_CUDA(scope, cuGraphInstantiateWithFlags, &executables[i], graphs[i], 0);
  }
  if (!status) status = time_difference(watch, executables, out_nanoseconds);
  if (!status) *out_nanoseconds /= units;
  for (int i = 0; i < 2; i++) {
    XG_RELEASE(scope, cuGraphExecDestroy, executables[i]);
    XG_RELEASE(scope, cuGraphDestroy, graphs[i]);
  }
  return xg_status_annotate(status, "probe %s", wanted.launch.kernel);
}

// A capture is ended whatever happened in it.
static xg_status end_capture(xg_stopwatch *watch, xg_status status, CUgraph *out_graph) {
  return xg_status_first(status,
                         XG_CUDA(watch->scope, cuStreamEndCapture, watch->stream, out_graph));
}

static xg_status capture_work(xg_stopwatch *watch, recipe wanted, CUgraph *out_graph) {
  XG_TRY(
      XG_CUDA(watch->scope, cuStreamBeginCapture, watch->stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  return end_capture(watch, wanted.work(watch, wanted.launch, wanted.units), out_graph);
}

xg_status xg_time_unit(xg_stopwatch *watch, xg_probe_work *work, xg_probe_launch launch,
                       int64_t units, double *out_nanoseconds) {
  return compare_graphs(watch, capture_work, (recipe){work, launch, units}, out_nanoseconds);
}

static xg_status make_loop(xg_stopwatch *watch, recipe wanted, CUgraph *out_graph) {
  xg_scope *scope = watch->scope;
  CUgraphNodeParams loop;
  memset(&loop, 0, sizeof loop);  // An initializer need not clear all of a union.
  loop.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  loop.conditional.type = CU_GRAPH_COND_TYPE_WHILE;
  loop.conditional.size = 1;
  loop.conditional.ctx = scope->executor->context;
  XG_TRY(XG_CUDA(scope, cuGraphCreate, out_graph, 0));
  XG_TRY(XG_CUDA(scope, cuGraphConditionalHandleCreate, &loop.conditional.handle, *out_graph,
                 loop.conditional.ctx, 1, CU_GRAPH_COND_ASSIGN_DEFAULT));
  XG_TRY(XG_CUDA(scope, cuGraphAddNode, &(CUgraphNode){NULL}, *out_graph, NULL, NULL, 0, &loop));
  XG_TRY(XG_CUDA(scope, cuStreamBeginCaptureToGraph, watch->stream, loop.conditional.phGraph_out[0],
                 NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_RELAXED));
  wanted.launch.parameters[1] = (uint64_t)wanted.units;
  wanted.launch.parameters[2] = loop.conditional.handle;
  CUgraph owned_by_node = NULL;
  return end_capture(watch, launch_from(watch, watch->loop_kernel, wanted.launch), &owned_by_node);
}

xg_status xg_time_loop_trip(xg_stopwatch *watch, double *out_nanoseconds) {
  if (!watch->loop_kernel) return xg_refusal(watch->scope, "there are no conditional nodes");
  XG_TRY(XG_CUDA(watch->scope, cuMemsetD8Async, watch->memory, 0, sizeof(uint32_t), watch->stream));
  recipe loop = {.launch = {"count_trip", 1, 1, {watch->memory}, {0}}, .units = LOOP_TRIPS};
  return compare_graphs(watch, make_loop, loop, out_nanoseconds);
}
