// Records a sequence as a CUDA graph, with its control flow as conditional nodes.
//
// Only the two kinds of CUDA 12.4 are used: WHILE, and IF without an else. A helper kernel sets a
// node's condition before every arrival at it, so nothing depends on default values. Bodies are
// filled after their parent's capture has ended: one capture is open at a time, and every
// sequence is recorded on the run's side streams, whatever its depth.
//
// Each node that holds an address of an argument or a result is noted as a relocation. A library
// call's nodes cannot be edited, so one on such an address is a child graph, replaced as a whole.
#include <string.h>

#include "streams/run/graph.h"

// The body of a conditional node, yet to be filled.
typedef struct {
  const xg_placed_step *placed;
  int branch;
  CUgraphConditionalHandle handle;
  CUgraph graph;
} body;

typedef struct xg_capture {
  xg_arena arena;
  xg_graph *graph;    // NULL while a child graph is captured.
  CUgraph *children;  // By step.
  XG_VECTOR(body) bodies;
  bool was_invalidated;
} capture;

// Where a capturing stream has got to.
typedef struct {
  CUgraph graph;
  const CUgraphNode *dependencies;
  const CUgraphEdgeData *edges;  // Without these the query fails after some of cuBLAS's kernels.
  size_t dependency_count;
} frontier;

static xg_status find_frontier(xg_run *run, int stream, frontier *out_frontier) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  XG_TRY(XG_CUDA(&run->scope, cuStreamGetCaptureInfo, xg_run_stream(run, stream), &state, NULL,
                 &out_frontier->graph, &out_frontier->dependencies, &out_frontier->edges,
                 &out_frontier->dependency_count));
  if (state == CU_STREAM_CAPTURE_STATUS_ACTIVE) return XG_OK;
  return xg_refusal(&run->scope, "the capture of a graph was invalidated");
}

static xg_status create_handle(xg_run *run, int stream, CUgraphConditionalHandle *out_handle) {
  assert(run->graph_level == XG_GRAPHS_CONDITIONAL && run->program->control_module);
  frontier here = {0};
  XG_TRY(find_frontier(run, stream, &here));
  return XG_CUDA(&run->scope, cuGraphConditionalHandleCreate, out_handle, here.graph,
                 run->program->executor->context, 0, 0);
}

static CUgraphNodeParams blank_node(CUgraphNodeType type) {
  CUgraphNodeParams parameters;
  memset(&parameters, 0, sizeof parameters);  // An initializer need not clear all of a union.
  parameters.type = type;
  return parameters;
}

// Adds a node that capture has no call for, as if it had been queued on the stream.
static xg_status append_node(xg_run *run, int stream, CUgraphNodeParams *parameters) {
  frontier here = {0};
  CUgraphNode node = NULL;
  XG_TRY(find_frontier(run, stream, &here));
  XG_TRY(XG_CUDA(&run->scope, cuGraphAddNode, &node, here.graph, here.dependencies, here.edges,
                 here.dependency_count, parameters));
  return XG_CUDA(&run->scope, cuStreamUpdateCaptureDependencies, xg_run_stream(run, stream), &node,
                 NULL, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
}

static xg_status add_conditional_node(xg_run *run, CUgraphConditionalNodeType type, body pending) {
  CUgraphNodeParams parameters = blank_node(CU_GRAPH_NODE_TYPE_CONDITIONAL);
  parameters.conditional.handle = pending.handle;
  parameters.conditional.type = type;
  parameters.conditional.size = 1;
  parameters.conditional.ctx = run->program->executor->context;
  XG_TRY(append_node(run, pending.placed->stream, &parameters));
  pending.graph = parameters.conditional.phGraph_out[0];
  XG_PUSH(&run->capture->arena, &run->capture->bodies, pending);
  return XG_OK;
}

static void add_relocation(xg_run *run, xg_relocation relocation) {
  xg_graph *graph = run->capture->graph;
  XG_PUSH(&graph->arena, &graph->relocations, relocation);
}

// What a stream took last is all that its next node would depend on.
static xg_status relocate_last_node(xg_run *run, xg_relocation relocation) {
  frontier here = {0};
  XG_TRY(find_frontier(run, relocation.placed->stream, &here));
  if (here.dependency_count == 1) relocation.node = here.dependencies[0];
  add_relocation(run, relocation);
  return XG_OK;
}

// A driver takes no child graph that allocates memory, which a library is free to do. Such a call
// is captured in place, and ties the graph to its addresses.
static xg_status add_child_node(xg_run *run, const xg_placed_step *placed) {
  CUgraphNodeParams parameters = blank_node(CU_GRAPH_NODE_TYPE_GRAPH);
  parameters.graph.graph = run->capture->children[placed->index];
  bool refused = false;
  XG_TRY(xg_catch_refusal(&run->scope, append_node(run, placed->stream, &parameters), &refused));
  if (!refused) return relocate_last_node(run, (xg_relocation){.placed = placed});
  add_relocation(run, (xg_relocation){.placed = placed});
  return xg_launch_step(run, placed);
}

xg_status xg_capture_launch(xg_run *run, const xg_placed_step *placed) {
  assert(run->capture->graph && placed->step->kind != XG_STEP_CUSTOM_CALL);
  if (run->capture->children[placed->index]) return add_child_node(run, placed);
  XG_TRY(xg_launch_step(run, placed));
  if (!xg_step_uses_arrays(placed->step) || xg_step_is_empty(run, placed->step)) return XG_OK;
  return relocate_last_node(run, (xg_relocation){.placed = placed});
}

static xg_status set_condition(xg_run *run, const xg_placed_step *placed, xg_helper_call call) {
  XG_TRY(xg_launch_helper(run, call, placed->stream, 1));
  if (placed->step->kind == XG_STEP_REPEAT || !xg_step_uses_arrays(placed->step)) return XG_OK;
  return relocate_last_node(run, (xg_relocation){.placed = placed, .helper = call});
}

#define SET_CONDITION(run, placed, helper, ...) \
  set_condition(run, placed, (xg_helper_call){helper, {__VA_ARGS__}})

static xg_status issue_trips(xg_run *run, const xg_placed_step *placed, int64_t trips) {
  for (int64_t i = 0; i < trips; i++) XG_TRY(xg_issue_steps(run, &placed->sequences[0]));
  return XG_OK;
}

static xg_status capture_repeat(xg_run *run, const xg_placed_step *placed) {
  xg_unrolling split = xg_unroll_loop(run->program, placed);
  if (split.iterations) {
    body loop = {.placed = placed};
    XG_TRY(create_handle(run, placed->stream, &loop.handle));
    XG_TRY(SET_CONDITION(run, placed, XG_HELPER_START_TRIPS, loop.handle,
                         xg_run_scratch(run, placed), split.iterations));
    XG_TRY(add_conditional_node(run, CU_GRAPH_COND_TYPE_WHILE, loop));
  }
  return issue_trips(run, placed, split.remaining_trips);
}

static xg_status fill_repeat(xg_run *run, body loop) {
  const xg_placed_step *placed = loop.placed;
  XG_TRY(issue_trips(run, placed, xg_unroll_loop(run->program, placed).trips_per_iteration));
  return SET_CONDITION(run, placed, XG_HELPER_COUNT_TRIP, loop.handle, xg_run_scratch(run, placed),
                       run->program->executor->cancelled_on_device);
}

static xg_status test_loop_condition(xg_run *run, body loop) {
  const xg_placed_step *placed = loop.placed;
  XG_TRY(xg_issue_steps(run, &placed->sequences[0]));
  return SET_CONDITION(run, placed, XG_HELPER_TEST_PREDICATE, loop.handle,
                       xg_run_address(run, &placed->step->buffers[0]),
                       run->program->executor->cancelled_on_device);
}

static xg_status capture_while(xg_run *run, const xg_placed_step *placed) {
  body loop = {.placed = placed};
  XG_TRY(create_handle(run, placed->stream, &loop.handle));
  XG_TRY(test_loop_condition(run, loop));
  return add_conditional_node(run, CU_GRAPH_COND_TYPE_WHILE, loop);
}

// One IF node for each branch. All are decided first, since a branch may overwrite the selector.
static xg_status capture_conditional(xg_run *run, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  XG_VECTOR(body) branches = {0};
  for (int i = 0; i < step->sequence_count; i++) {
    if (run->program->summaries[placed->sequences[i].index].nodes == 0) continue;
    body branch = {.placed = placed, .branch = i};
    XG_TRY(create_handle(run, placed->stream, &branch.handle));
    XG_TRY(SET_CONDITION(run, placed, XG_HELPER_TEST_BRANCH, branch.handle,
                         xg_run_address(run, &step->buffers[0]), step->buffers[0].size, i,
                         step->sequence_count - 1));
    XG_PUSH(&run->capture->arena, &branches, branch);
  }
  for (int i = 0; i < branches.count; i++)
    XG_TRY(add_conditional_node(run, CU_GRAPH_COND_TYPE_IF, branches.items[i]));
  return XG_OK;
}

xg_status xg_capture_control(xg_run *run, const xg_placed_step *placed) {
  assert(run->capture->graph);
  switch (placed->step->kind) {
    case XG_STEP_REPEAT: return capture_repeat(run, placed);
    case XG_STEP_WHILE: return capture_while(run, placed);
    default: return capture_conditional(run, placed);
  }
}

static xg_status issue_body(xg_run *run, body pending) {
  const xg_placed_sequence *sequences = pending.placed->sequences;
  switch (pending.placed->step->kind) {
    case XG_STEP_REPEAT: return fill_repeat(run, pending);
    case XG_STEP_WHILE:
      XG_TRY(xg_issue_steps(run, &sequences[1]));
      return test_loop_condition(run, pending);
    default: return xg_issue_steps(run, &sequences[pending.branch]);
  }
}

// Joins a stream that a failure has left forked, which would invalidate the capture at its end.
static xg_status rejoin(xg_run *run, int stream, CUstream origin) {
  if (xg_run_stream(run, stream) == origin) return XG_OK;
  XG_TRY(find_frontier(run, stream, &(frontier){0}));
  XG_TRY(
      XG_CUDA(&run->scope, cuEventRecord, run->resources->events[0], xg_run_stream(run, stream)));
  return XG_CUDA(&run->scope, cuStreamWaitEvent, origin, run->resources->events[0], 0);
}

// A capture is ended whatever happened in it. The first failure decides whether it was a refusal,
// except that a library may report a capture's violation as an internal error of its own.
static xg_status end_capture(xg_run *run, CUstream stream, xg_status status, CUgraph *out_graph) {
  bool refused = run->scope.refused;
  for (int i = 0; status && i < run->program->placement.stream_count; i++)
    xg_status_free(rejoin(run, i, stream));
  CUresult result = run->scope.driver->cuStreamEndCapture(stream, out_graph);
  xg_status ending = xg_driver_check(&run->scope, "cuStreamEndCapture", result);
  run->capture->was_invalidated = result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                                  result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  if (status) run->scope.refused = refused || run->capture->was_invalidated;
  return xg_status_first(status, ending);
}

// Captures are relaxed, because a library may load code or allocate on its first call.
static xg_status fill_body(xg_run *run, body pending) {
  CUstream stream = xg_run_stream(run, pending.placed->stream);
  XG_TRY(XG_CUDA(&run->scope, cuStreamBeginCaptureToGraph, stream, pending.graph, NULL, NULL, 0,
                 CU_STREAM_CAPTURE_MODE_RELAXED));
  CUgraph owned_by_node = NULL;
  run->records_body = true;
  xg_status status = issue_body(run, pending);
  run->records_body = false;
  return end_capture(run, stream, status, &owned_by_node);
}

static xg_status begin_capture(xg_run *run, CUstream stream) {
  return XG_CUDA(&run->scope, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

static xg_status record_sequence(xg_run *run, const xg_placed_sequence *sequence) {
  CUstream stream = xg_run_stream(run, sequence->stream);
  XG_TRY(begin_capture(run, stream));
  XG_TRY(end_capture(run, stream, xg_issue_steps(run, sequence), &run->capture->graph->definition));
  for (int i = 0; i < run->capture->bodies.count; i++)
    XG_TRY(fill_body(run, run->capture->bodies.items[i]));
  return XG_OK;
}

static void enter_capture(xg_run *run, capture *state) {
  assert(!run->capture && !run->profiler && run->scope.is_relaxed);
  run->capture = state;
  xg_lock_for_capture();
}

static xg_status leave_capture(xg_run *run, xg_status status) {
  xg_unlock_captures();
  run->capture = NULL;
  return status;
}

xg_status xg_capture_library_call(xg_run *run, const xg_placed_step *placed, CUgraph *out_graph) {
  capture state = {0};
  enter_capture(run, &state);
  CUstream stream = xg_run_stream(run, placed->stream);
  xg_status status = begin_capture(run, stream);
  if (!status) status = end_capture(run, stream, xg_launch_step(run, placed), out_graph);
  return leave_capture(run, status);
}

static xg_status capture_children(xg_run *run, const xg_placed_sequence *sequence,
                                  CUgraph *out_children) {
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_placed_step *placed = &sequence->steps[i];
    if (xg_find_library_call(placed->step->kind) && xg_step_uses_arrays(placed->step))
      XG_TRY(xg_capture_library_call(run, placed, &out_children[placed->index]));
    for (int j = 0; j < placed->step->sequence_count; j++)
      XG_TRY(capture_children(run, &placed->sequences[j], out_children));
  }
  return XG_OK;
}

xg_status xg_capture_graph(xg_run *run, const xg_placed_sequence *sequence, xg_graph *out_graph) {
  capture state = {.graph = out_graph, .children = run->resources->child_graphs};
  xg_status status = capture_children(run, sequence, state.children);
  if (!status) {
    enter_capture(run, &state);
    status = leave_capture(run, record_sequence(run, sequence));
  }
  // Drivers free an invalidated body although its node still owns it, and crash on destroying the
  // parent. So the parent is left to the context. This happens once, as graphs then give way.
  if (state.was_invalidated) out_graph->definition = NULL;
  xg_arena_release(&state.arena);
  return status;
}
