// Executable graphs. A launch keeps the snapshot that it began with, so an update changes only
// later launches; and the launches of one executable never overlap, whatever their streams.
#include "sim/driver/graphs/capture.h"
#include "sim/driver/graphs/graph.h"
#include "sim/driver/graphs/replay.h"
#include "sim/driver/queues/stream.h"

typedef struct {
  xg_sim_graph *snapshot;
  xg_sim_marker *last_launch;
} executable_graph;

static void destroy_executable(void *object) {
  executable_graph *executable = object;
  xg_sim_release_graph(executable->snapshot);
  xg_sim_release_marker(executable->last_launch);
  free(executable);
}

static const xg_sim_kind executable_kind = {.noun = "executable graph",
                                            .destroy = destroy_executable};

// Peels off nodes whose dependencies are all gone; a cycle is what remains.
static bool has_cycle(const xg_sim_graph *graph) {
  int count = graph->nodes.count, peeled = 0;
  int *finished = xg_sim_new(2 * sizeof(int) * count), *order = finished + count;
  bool in_body = false;
  for (int i = 0; i < count; i++)
    if (graph->nodes.items[i]->dependencies.count == 0) order[peeled++] = i;
  for (int i = 0; i < peeled; i++) {
    const xg_sim_node *node = graph->nodes.items[order[i]];
    for (int j = 0; j < node->dependents.count; j++) {
      int next = node->dependents.items[j];
      if (++finished[next] == graph->nodes.items[next]->dependencies.count) order[peeled++] = next;
    }
    for (int j = 0; j < node->bodies.count; j++) in_body |= has_cycle(node->bodies.items[j]);
  }
  free(finished);
  return in_body || peeled < count;
}

static CUresult find_finished_graph(CUgraph handle, xg_sim_graph **out_graph,
                                    CUgraphInstantiateResult *out_result) {
  *out_result = CUDA_GRAPH_INSTANTIATE_ERROR;
  XG_SIM_TRY(xg_sim_find_graph(handle, out_graph));
  const xg_sim_graph *graph = *out_graph;
  XG_SIM_REQUIRE(!graph->parent, "the graph is a body, which runs only as part of its node");
  XG_SIM_REQUIRE_OR(CUDA_ERROR_ILLEGAL_STATE, !xg_sim_is_capturing_into(graph),
                    "the graph is being captured");
  *out_result = CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE;
  XG_SIM_REQUIRE(!has_cycle(graph), "the graph has a cycle");
  *out_result = CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED;
  for (int i = 0; i < graph->conditions.count; i++)
    XG_SIM_REQUIRE(graph->conditions.items[i].has_node, "conditional handle %d has no node", i);
  *out_result = CUDA_GRAPH_INSTANTIATE_ERROR;
  return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *out_executable, CUgraph handle, cuuint64_t flags,
                            CUgraphInstantiateResult *out_result) {
  xg_sim_graph *graph = NULL;
  XG_SIM_TRY(find_finished_graph(handle, &graph, out_result));
  XG_SIM_REQUIRE_POINTER(out_executable);
  cuuint64_t known = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                     CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD |
                     CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
  XG_SIM_REQUIRE_SUPPORT(!(flags & ~known), "the flags %#llx are not simulated",
                         (unsigned long long)flags);
  XG_SIM_REQUIRE_SUPPORT(
      graph->conditions.count == 0 || !xg_sim_is_live(&executable_kind, graph->instance),
      "a graph with conditional nodes can have only one instantiation at a time");
  executable_graph *executable = xg_sim_new(sizeof *executable);
  executable->snapshot = xg_sim_copy_graph(graph, NULL, true);
  xg_sim.totals.graph_instantiations++;
  *out_executable = graph->instance = xg_sim_open_handle(&executable_kind, executable);
  *out_result = CUDA_GRAPH_INSTANTIATE_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *out_executable, CUgraph graph,
                                     unsigned long long flags) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE(!(flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD),
                 "only cuGraphInstantiateWithParams can upload");
  CUgraphInstantiateResult result;
  return instantiate(out_executable, graph, flags, &result);
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *out_executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS *parameters) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(parameters);
  parameters->hErrNode_out = NULL;
  return instantiate(out_executable, graph, parameters->flags, &parameters->result_out);
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED | XG_SIM_RELEASES);
  return xg_sim_destroy_object(&executable_kind, handle);
}

static CUresult open_stream_for_graph(CUstream handle, xg_sim_stream **out_stream) {
  XG_SIM_TRY(xg_sim_open_stream(handle, out_stream));
  return xg_sim_forbid_capture(*out_stream, "an executable graph cannot be captured");
}

CUresult cuGraphUpload(CUgraphExec handle, CUstream stream_handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_OBJECT(const executable_graph, executable, &executable_kind, handle);
  xg_sim_stream *stream = NULL;
  return open_stream_for_graph(stream_handle, &stream);
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_OBJECT(executable_graph, executable, &executable_kind, handle);
  xg_sim_stream *stream = NULL;
  XG_SIM_TRY(open_stream_for_graph(stream_handle, &stream));
  xg_sim.totals.graph_launches++;
  xg_sim_enqueue_replay(stream, xg_sim_create_replay(executable->snapshot),
                        &executable->last_launch);
  return CUDA_SUCCESS;
}

static bool have_same_dependencies(const xg_sim_node *old, const xg_sim_node *node) {
  if (old->dependencies.count != node->dependencies.count) return false;
  for (int i = 0; i < old->dependencies.count; i++)
    if (old->dependencies.items[i] != node->dependencies.items[i]) return false;
  return true;
}

static CUgraphExecUpdateResult compare_nodes(const xg_sim_node *old, const xg_sim_node *node) {
  if (!have_same_dependencies(old, node)) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  if (old->type != node->type) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  if (old->conditional_type != node->conditional_type || old->condition != node->condition ||
      old->bodies.count != node->bodies.count ||
      (old->task && (old->task->memory_types != node->task->memory_types ||
                     old->task->is_cooperative != node->task->is_cooperative)))
    return CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED;
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// Nodes are paired in the order of their creation, which is the order that NVIDIA asks for.
static CUgraphExecUpdateResultInfo compare_graphs(const xg_sim_graph *old,
                                                  const xg_sim_graph *graph) {
  CUgraphExecUpdateResultInfo outcome = {0};
  if (old->nodes.count != graph->nodes.count)
    outcome.result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  for (int i = 0; i < old->nodes.count && !outcome.result; i++) {
    const xg_sim_node *old_node = old->nodes.items[i], *node = graph->nodes.items[i];
    outcome.result = compare_nodes(old_node, node);
    if (outcome.result) outcome.errorNode = node->handle;
    for (int j = 0; j < node->bodies.count && !outcome.result; j++)
      outcome = compare_graphs(old_node->bodies.items[j], node->bodies.items[j]);
  }
  return outcome;
}

// Callers go on naming nodes by the graph that was instantiated.
static void inherit_handles(xg_sim_graph *snapshot, const xg_sim_graph *old) {
  for (int i = 0; i < old->nodes.count; i++) {
    xg_sim_node *node = snapshot->nodes.items[i];
    node->handle = old->nodes.items[i]->handle;
    for (int j = 0; j < node->bodies.count; j++)
      inherit_handles(node->bodies.items[j], old->nodes.items[i]->bodies.items[j]);
  }
}

CUresult xg_sim_update_snapshot(xg_sim_graph **snapshot, const xg_sim_graph *graph,
                                CUgraphExecUpdateResultInfo *out_outcome) {
  xg_sim_graph *old = *snapshot;
  *out_outcome = compare_graphs(old, graph);
  CUgraphExecUpdateResult result = out_outcome->result;
  XG_SIM_REQUIRE_OR(
      CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, result == CU_GRAPH_EXEC_UPDATE_SUCCESS, "%s changed",
      result == CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED ? "the topology"
      : result == CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED
          ? "the type of a node"
          : "a conditional node, an operand's kind of memory or a kernel's cooperation");
  *snapshot = xg_sim_copy_graph(graph, old->parent, true);
  inherit_handles(*snapshot, old);
  xg_sim_release_graph(old);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph_handle,
                           CUgraphExecUpdateResultInfo *out_outcome) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(out_outcome);
  *out_outcome = (CUgraphExecUpdateResultInfo){.result = CU_GRAPH_EXEC_UPDATE_ERROR};
  XG_SIM_OBJECT(executable_graph, executable, &executable_kind, handle);
  xg_sim_graph *graph = NULL;
  CUgraphInstantiateResult result;
  XG_SIM_TRY(find_finished_graph(graph_handle, &graph, &result));
  return xg_sim_update_snapshot(&executable->snapshot, graph, out_outcome);
}

// The node of a snapshot that was instantiated from `node`, or NULL.
static xg_sim_node *find_counterpart(const xg_sim_graph *snapshot, const xg_sim_node *node) {
  const xg_sim_node *parent = node->graph->parent;
  if (parent) {
    const xg_sim_node *outer = find_counterpart(snapshot, parent);
    if (!outer) return NULL;
    int body = 0;
    while (parent->bodies.items[body] != node->graph) body++;
    snapshot = outer->bodies.items[body];
  }
  xg_sim_node *found =
      node->index < snapshot->nodes.count ? snapshot->nodes.items[node->index] : NULL;
  return found && found->handle == node->handle ? found : NULL;
}

static CUresult set_parameters(CUgraphExec handle, CUgraphNode node_handle,
                               CUgraphNodeParams parameters) {
  XG_SIM_OBJECT(executable_graph, executable, &executable_kind, handle);
  const xg_sim_node *node = xg_sim_find_object(&xg_sim_node_kind, node_handle);
  XG_SIM_REQUIRE(node, "the node is gone: the graph that was instantiated must stay alive");
  xg_sim_graph *shared = executable->snapshot;
  if (shared->references > 1) {
    executable->snapshot = xg_sim_copy_graph(shared, NULL, true);
    xg_sim_release_graph(shared);
  }
  xg_sim_node *counterpart = find_counterpart(executable->snapshot, node);
  XG_SIM_REQUIRE(counterpart, "the executable graph was not instantiated with that node");
  return xg_sim_set_node_parameters(counterpart, &parameters);
}

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                  CUgraphNodeParams *parameters) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_REQUIRE_POINTER(parameters);
  return set_parameters(executable, node, *parameters);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *kernel) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return set_parameters(executable, node, xg_sim_kernel_parameters(kernel));
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMCPY3D *copy, CUcontext context) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return set_parameters(executable, node, xg_sim_copy_parameters(copy, context));
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS *fill, CUcontext context) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return set_parameters(executable, node, xg_sim_fill_parameters(fill, context));
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            CUgraph child) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return set_parameters(executable, node, xg_sim_child_parameters(child));
}
