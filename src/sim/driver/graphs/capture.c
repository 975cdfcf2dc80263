#include "sim/driver/graphs/capture.h"

#include "sim/driver/queues/stream.h"

struct xg_sim_capture {
  xg_sim_capture *next;
  uint64_t identifier;
  xg_arena arena;  // Holds the frontiers of its streams and events.
  xg_sim_graph *graph;
  bool owns_graph;
  xg_sim_stream *origin;
  const xg_sim_thread *thread;
  CUstreamCaptureMode mode;
  const char *violation;  // The first, which invalidated it.
};

static xg_sim_capture *captures;

CUresult xg_sim_invalidate(xg_sim_capture *capture, CUresult error, const char *reason) {
  if (!capture->violation)
    capture->violation =
        xg_arena_printf(&capture->arena, "%s: %s", xg_sim_this_thread()->call, reason);
  return XG_SIM_REFUSE(error, "%s", reason);
}

static CUresult check_valid(const xg_sim_capture *capture) {
  XG_SIM_REQUIRE_OR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, !capture->violation,
                    "the capture was invalidated by %s", capture->violation);
  return CUDA_SUCCESS;
}

static const char implicit_wait[] =
    "the legacy stream would wait for a blocking stream that is being captured";

// The capture that the stream would wait for without being asked to, or NULL.
static xg_sim_capture *implicitly_awaited_capture(const xg_sim_stream *stream) {
  if (stream->number != 0 || !captures) return NULL;
  for (const xg_sim_stream *other = xg_sim_streams(); other; other = other->next)
    if (other->capture && xg_sim_blocks_with(stream, other)) return other->capture;
  return NULL;
}

CUresult xg_sim_check_capture_rules(const xg_sim_stream *stream) {
  if (stream->capture) return check_valid(stream->capture);
  xg_sim_capture *awaited = implicitly_awaited_capture(stream);
  return awaited ? xg_sim_invalidate(awaited, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, implicit_wait)
                 : CUDA_SUCCESS;
}

CUresult xg_sim_forbid_capture(const xg_sim_stream *stream, const char *reason) {
  if (!stream->capture) return CUDA_SUCCESS;
  return xg_sim_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, reason);
}

static bool prohibits_unsafe_calls(const xg_sim_capture *capture, const xg_sim_thread *thread) {
  if (thread->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture->thread == thread) return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         thread->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult xg_sim_check_unsafe_call(void) {
  CUresult error = CUDA_SUCCESS;
  for (xg_sim_capture *capture = captures; capture; capture = capture->next)
    if (prohibits_unsafe_calls(capture, xg_sim_this_thread()))
      error = xg_sim_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                "the call is unsafe during a capture that is not relaxed");
  return error;
}

CUresult xg_sim_check_no_capture(void) {
  CUresult error = CUDA_SUCCESS;
  for (xg_sim_capture *capture = captures; capture; capture = capture->next)
    if (capture->origin->device == xg_sim_current_device())
      error = xg_sim_invalidate(
          capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "the host cannot wait for a context while one of its streams is being captured");
  return error;
}

static xg_sim_capture *find_capture(uint64_t identifier) {
  xg_sim_capture *capture = captures;
  while (capture && capture->identifier != identifier) capture = capture->next;
  return capture;
}

CUresult xg_sim_refuse_captured_event(const xg_sim_capture_point *point) {
  static const char reason[] = "the event was last recorded in a capture, so it never completes";
  xg_sim_capture *capture = find_capture(point->capture);
  if (capture) return xg_sim_invalidate(capture, CUDA_ERROR_CAPTURED_EVENT, reason);
  return XG_SIM_REFUSE(CUDA_ERROR_CAPTURED_EVENT, "%s", reason);
}

bool xg_sim_is_capturing_into(const xg_sim_graph *graph) {
  for (const xg_sim_capture *capture = captures; capture; capture = capture->next)
    for (const xg_sim_graph *outer = capture->graph; outer;
         outer = outer->parent ? outer->parent->graph : NULL)
      if (outer == graph) return true;
  return false;
}

// A frontier is never changed in place, so events and callers may keep pointing at an old one.
static void extend_frontier(xg_sim_stream *stream, const CUgraphNode *nodes, size_t count) {
  xg_sim_node_list old = stream->frontier, extended = {0};
  for (int i = 0; i < old.count; i++) XG_PUSH(&stream->capture->arena, &extended, old.items[i]);
  for (size_t i = 0; i < count; i++) {
    int known = 0;
    while (known < old.count && old.items[known] != nodes[i]) known++;
    if (known == old.count) XG_PUSH(&stream->capture->arena, &extended, nodes[i]);
  }
  stream->frontier = extended;
}

static void set_frontier(xg_sim_stream *stream, const CUgraphNode *nodes, size_t count) {
  stream->frontier = (xg_sim_node_list){0};
  extend_frontier(stream, nodes, count);
}

CUresult xg_sim_capture_task(xg_sim_stream *stream, xg_sim_task *task) {
  xg_sim_capture *capture = stream->capture;
  if (xg_sim_check_placement(capture->graph, task) != CUDA_SUCCESS)
    return xg_sim_invalidate(
        capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        xg_arena_printf(&capture->arena, "the body of a conditional node cannot hold %s",
                        task->unfit_for_conditional));
  xg_sim_node *node = xg_sim_add_node(capture->graph, task->type, task, stream->frontier.items,
                                      stream->frontier.count);
  set_frontier(stream, &node->handle, 1);
  xg_sim.totals.captured_kernels += task->type == CU_GRAPH_NODE_TYPE_KERNEL && !task->is_opaque;
  return CUDA_SUCCESS;
}

xg_sim_capture_point xg_sim_capture_point_of(const xg_sim_stream *stream) {
  if (!stream->capture) return (xg_sim_capture_point){0};
  return (xg_sim_capture_point){stream->capture->identifier, stream->frontier};
}

CUresult xg_sim_join_capture(xg_sim_stream *stream, const xg_sim_capture_point *point) {
  xg_sim_capture *capture = find_capture(point->capture);
  XG_SIM_REQUIRE(capture, "the event was last recorded in a capture that has ended");
  XG_SIM_TRY(check_valid(capture));
  if (stream->number == 0)
    return xg_sim_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                             "the legacy stream cannot join a capture");
  if (stream->capture && stream->capture != capture) {
    static const char reason[] = "the wait would merge two captures";
    xg_sim_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, reason);
    return xg_sim_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, reason);
  }
  stream->capture = capture;
  extend_frontier(stream, point->frontier.items, point->frontier.count);
  return CUDA_SUCCESS;
}

static void detach(xg_sim_stream *stream) {
  stream->capture = NULL;
  stream->frontier = (xg_sim_node_list){0};
}

// Also destroys the graph, if the capture still owns it.
static void destroy_capture(xg_sim_capture *capture) {
  for (xg_sim_stream *stream = xg_sim_streams(); stream; stream = stream->next)
    if (stream->capture == capture) detach(stream);
  xg_sim_capture **link = &captures;
  while (*link != capture) link = &(*link)->next;
  *link = capture->next;
  if (capture->owns_graph) {
    // Captures into its bodies would be left with no graph.
    xg_sim_graph *graph = capture->graph;
    for (xg_sim_capture *inner = captures; inner; inner = inner->next) {
      if (!inner->graph || xg_sim_root_graph(inner->graph) != graph) continue;
      inner->graph = NULL;
      inner->violation = "the failure of the capture around it";
    }
    xg_sim_close_handle(graph->handle);
  }
  xg_arena_release(&capture->arena);
  free(capture);
}

void xg_sim_leave_capture(xg_sim_stream *stream) {
  xg_sim_capture *capture = stream->capture;
  if (!capture) return;
  xg_sim_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    "a captured stream was destroyed");
  if (capture->origin == stream)
    destroy_capture(capture);
  else
    detach(stream);
}

void xg_sim_drop_captures(void) {
  while (captures) destroy_capture(captures);
}

// With no graph, the capture makes one.
static CUresult begin_capture(CUstream handle, xg_sim_graph *graph, const CUgraphNode *dependencies,
                              size_t count, CUstreamCaptureMode mode) {
  static uint64_t last_identifier;
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_find_stream(handle, &stream));
  XG_SIM_REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "there is no capture mode %d", mode);
  XG_SIM_REQUIRE_OR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, stream->number != 0,
                    "the legacy stream cannot be captured");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, !stream->capture,
                    "the stream is already being captured");
  xg_sim_capture *capture = xg_sim_new(sizeof *capture);
  *capture = (xg_sim_capture){
      .next = captures,
      .identifier = ++last_identifier,
      .graph = graph ? graph : xg_sim_create_graph(NULL),
      .owns_graph = !graph,
      .origin = stream,
      .thread = xg_sim_this_thread(),
      .mode = mode,
  };
  captures = stream->capture = capture;
  set_frontier(stream, dependencies, count);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return begin_capture(stream, NULL, NULL, 0, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph handle,
                                     const CUgraphNode *dependencies, const CUgraphEdgeData *edges,
                                     size_t count, CUstreamCaptureMode mode) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  xg_sim_graph *graph = NULL;
  XG_SIM_TRY(xg_sim_find_graph(handle, &graph));
  XG_SIM_TRY(xg_sim_check_dependencies(graph, dependencies, edges, count));
  return begin_capture(stream, graph, dependencies, count, mode);
}

static int index_of(CUgraphNode handle) {
  const xg_sim_node *node = xg_sim_find_object(&xg_sim_node_kind, handle);
  return node->index;
}

// Flags the nodes that the origin's frontier is, or depends on.
static const bool *find_joined_nodes(xg_sim_capture *capture) {
  const xg_sim_graph *graph = capture->graph;
  const xg_sim_node_list *frontier = &capture->origin->frontier;
  bool *is_joined = XG_NEW_ARRAY(&capture->arena, bool, graph->nodes.count);
  xg_int_vector pending = {0};
  for (int i = 0; i < frontier->count; i++)
    XG_PUSH(&capture->arena, &pending, index_of(frontier->items[i]));
  while (pending.count > 0) {
    const xg_sim_node *node = graph->nodes.items[pending.items[--pending.count]];
    for (int i = 0; i < node->dependencies.count && !is_joined[node->index]; i++)
      XG_PUSH(&capture->arena, &pending, node->dependencies.items[i]);
    is_joined[node->index] = true;
  }
  return is_joined;
}

static CUresult check_ending(xg_sim_capture *capture) {
  XG_SIM_TRY(xg_sim_deferred_error());
  XG_SIM_TRY(check_valid(capture));
  XG_SIM_REQUIRE_OR(
      CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
      capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == xg_sim_this_thread(),
      "a capture that is not relaxed must end on the thread that began it");
  const bool *is_joined = find_joined_nodes(capture);
  for (const xg_sim_stream *stream = xg_sim_streams(); stream; stream = stream->next)
    for (int i = 0; stream->capture == capture && i < stream->frontier.count; i++)
      XG_SIM_REQUIRE_OR(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                        is_joined[index_of(stream->frontier.items[i])],
                        "stream %d has work that did not rejoin the stream where the capture began",
                        stream->number);
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *out_graph) {
  XG_SIM_ENTER(XG_SIM_CONTEXT | XG_SIM_RELEASES);
  if (out_graph) *out_graph = NULL;
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_find_stream(handle, &stream));
  xg_sim_capture *capture = stream->capture;
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, capture, "the stream is not being captured");
  if (capture->origin != stream)
    return xg_sim_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                             "a capture must end on the stream where it began");
  CUresult error = check_ending(capture);
  if (error == CUDA_SUCCESS && out_graph) {
    *out_graph = capture->graph->handle;
    capture->owns_graph = false;
  }
  destroy_capture(capture);
  return error;
}

static CUresult get_status(CUstream handle, xg_sim_stream **out_stream,
                           CUstreamCaptureStatus *out_status) {
  XG_SIM_REQUIRE_POINTER(out_status);
  XG_SIM_TRY(xg_sim_find_stream(handle, out_stream));
  XG_SIM_REQUIRE_OR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, !implicitly_awaited_capture(*out_stream),
                    "%s", implicit_wait);
  const xg_sim_capture *capture = (*out_stream)->capture;
  *out_status = !capture             ? CU_STREAM_CAPTURE_STATUS_NONE
                : capture->violation ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *out_status) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  xg_sim_stream *stream = NULL;
  return get_status(handle, &stream, out_status);
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *out_status,
                                cuuint64_t *out_identifier, CUgraph *out_graph,
                                const CUgraphNode **out_dependencies,
                                const CUgraphEdgeData **out_edges, size_t *out_count) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE(out_dependencies || !out_edges, "edge data comes only with the dependencies");
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(get_status(handle, &stream, out_status));
  xg_sim_capture *capture = stream->capture;
  if (!capture || capture->violation) return CUDA_SUCCESS;
  if (out_identifier) *out_identifier = capture->identifier;
  if (out_graph) *out_graph = capture->graph->handle;
  if (out_dependencies) *out_dependencies = stream->frontier.items;
  if (out_edges)
    *out_edges = XG_NEW_ARRAY(&capture->arena, CUgraphEdgeData, stream->frontier.count);
  if (out_count) *out_count = stream->frontier.count;
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode *dependencies,
                                           const CUgraphEdgeData *edges, size_t count,
                                           unsigned flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES, "unknown flags in %#x", flags);
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(xg_sim_open_stream(handle, &stream));
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, stream->capture, "the stream is not being captured");
  XG_SIM_TRY(xg_sim_check_dependencies(stream->capture->graph, dependencies, edges, count));
  (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES ? set_frontier : extend_frontier)(
      stream, dependencies, count);
  return CUDA_SUCCESS;
}

// It usually restores a mode, so an injected failure does not stop it.
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  XG_SIM_REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "there is no such capture mode");
  CUstreamCaptureMode previous = xg_sim_this_thread()->capture_mode;
  xg_sim_this_thread()->capture_mode = *mode;
  *mode = previous;
  return xg_sim_deferred_error();
}
