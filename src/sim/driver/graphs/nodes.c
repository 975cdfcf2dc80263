// Adding nodes and changing their parameters. Every typed call fills in a CUgraphNodeParams and
// takes the same path as cuGraphAddNode.
#include <string.h>

#include "sim/driver/context.h"
#include "sim/driver/graphs/graph.h"

enum { FIRST_DRIVER_WITH_BRANCHES = 12080 };  // For SWITCH, and IF with an else.

static CUgraphNodeParams blank_parameters(CUgraphNodeType type) {
  CUgraphNodeParams parameters;
  memset(&parameters, 0, sizeof parameters);
  parameters.type = type;
  return parameters;
}

// The third version of the kernel's parameters, and the second of the fill's, extend the older.
CUgraphNodeParams xg_sim_kernel_parameters(const CUDA_KERNEL_NODE_PARAMS *kernel) {
  CUgraphNodeParams parameters = blank_parameters(CU_GRAPH_NODE_TYPE_KERNEL);
  if (kernel) memcpy(&parameters.kernel, kernel, sizeof *kernel);
  return parameters;
}

CUgraphNodeParams xg_sim_fill_parameters(const CUDA_MEMSET_NODE_PARAMS *fill, CUcontext context) {
  CUgraphNodeParams parameters = blank_parameters(CU_GRAPH_NODE_TYPE_MEMSET);
  if (fill) memcpy(&parameters.memset, fill, sizeof *fill);
  parameters.memset.ctx = context;
  return parameters;
}

CUgraphNodeParams xg_sim_copy_parameters(const CUDA_MEMCPY3D *copy, CUcontext context) {
  CUgraphNodeParams parameters = blank_parameters(CU_GRAPH_NODE_TYPE_MEMCPY);
  if (copy) parameters.memcpy.copyParams = *copy;
  parameters.memcpy.copyCtx = context;
  return parameters;
}

CUgraphNodeParams xg_sim_child_parameters(CUgraph child) {
  CUgraphNodeParams parameters = blank_parameters(CU_GRAPH_NODE_TYPE_GRAPH);
  parameters.graph.graph = child;
  return parameters;
}

static size_t used_bytes(const CUgraphNodeParams *parameters) {
  switch (parameters->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return sizeof parameters->kernel;
    case CU_GRAPH_NODE_TYPE_MEMCPY: return sizeof parameters->memcpy;
    case CU_GRAPH_NODE_TYPE_MEMSET: return sizeof parameters->memset;
    case CU_GRAPH_NODE_TYPE_HOST: return sizeof parameters->host;
    case CU_GRAPH_NODE_TYPE_GRAPH: return sizeof parameters->graph;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return sizeof parameters->conditional;
    default: return 0;
  }
}

static CUresult check_parameters(const CUgraphNodeParams *parameters) {
  XG_SIM_REQUIRE_POINTER(parameters);
  size_t used = used_bytes(parameters), first = offsetof(CUgraphNodeParams, reserved1);
  XG_SIM_REQUIRE_SUPPORT(used || parameters->type == CU_GRAPH_NODE_TYPE_EMPTY,
                         "nodes of type %d are not simulated", parameters->type);
  for (size_t i = sizeof parameters->type; i < sizeof *parameters; i++)
    XG_SIM_REQUIRE((i >= first && i < first + used) || ((const char *)parameters)[i] == 0,
                   "byte %zu of the parameters is reserved, and must be zero", i);
  return CUDA_SUCCESS;
}

static CUresult make_task(const CUgraphNodeParams *parameters, const xg_sim_task *replaced,
                          xg_sim_task **out_task) {
  CUDA_KERNEL_NODE_PARAMS kernel;
  CUDA_MEMSET_NODE_PARAMS fill;
  switch (parameters->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      memcpy(&kernel, &parameters->kernel, sizeof kernel);
      return xg_sim_make_kernel_task(&kernel, replaced, out_task);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      XG_SIM_TRY(xg_sim_check_context(parameters->memcpy.copyCtx));
      return xg_sim_make_copy_task(&parameters->memcpy.copyParams, out_task);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      XG_SIM_TRY(xg_sim_check_context(parameters->memset.ctx));
      memcpy(&fill, &parameters->memset, sizeof fill);
      return xg_sim_make_fill_task(&fill, out_task);
    case CU_GRAPH_NODE_TYPE_HOST:
      return xg_sim_make_host_task(parameters->host.fn, parameters->host.userData, out_task);
    default: return CUDA_SUCCESS;
  }
}

static CUresult check_all_placements(const xg_sim_graph *graph, const xg_sim_graph *child) {
  for (int i = 0; i < child->nodes.count; i++) {
    const xg_sim_node *node = child->nodes.items[i];
    XG_SIM_REQUIRE_SUPPORT(node->type != CU_GRAPH_NODE_TYPE_CONDITIONAL,
                           "a graph with conditional nodes cannot be a child");
    XG_SIM_TRY(xg_sim_check_placement(graph, node->task));
    if (node->bodies.count) XG_SIM_TRY(check_all_placements(graph, node->bodies.items[0]));
  }
  return CUDA_SUCCESS;
}

static CUresult find_child(const xg_sim_graph *graph, const CUDA_CHILD_GRAPH_NODE_PARAMS *request,
                           xg_sim_graph **out_child) {
  XG_SIM_REQUIRE_SUPPORT(request->ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE,
                         "moving a child graph is not simulated");
  XG_SIM_TRY(xg_sim_find_graph(request->graph, out_child));
  for (const xg_sim_graph *outer = graph; outer;
       outer = outer->parent ? outer->parent->graph : NULL)
    XG_SIM_REQUIRE(outer != *out_child, "a graph cannot be its own child");
  return check_all_placements(graph, *out_child);
}

static CUresult check_body_count(const CUDA_CONDITIONAL_NODE_PARAMS *request) {
  XG_SIM_REQUIRE(request->type <= CU_GRAPH_COND_TYPE_SWITCH, "there is no conditional type %d",
                 request->type);
  unsigned most = request->type == CU_GRAPH_COND_TYPE_WHILE ? 1
                  : request->type == CU_GRAPH_COND_TYPE_IF  ? 2
                                                            : INT32_MAX;
  XG_SIM_REQUIRE(request->size >= 1 && request->size <= most, "the node cannot have %u bodies",
                 request->size);
  XG_SIM_REQUIRE(xg_sim.settings.driver_version >= FIRST_DRIVER_WITH_BRANCHES ||
                     (request->size == 1 && request->type != CU_GRAPH_COND_TYPE_SWITCH),
                 "SWITCH, and IF with two bodies, need CUDA 12.8");
  return CUDA_SUCCESS;
}

// The handle must have been created on the graph, or on one around it.
static CUresult claim_condition(xg_sim_graph *graph, const CUDA_CONDITIONAL_NODE_PARAMS *request,
                                int *out_index) {
  XG_SIM_TRY(xg_sim_check_context(request->ctx));
  XG_SIM_TRY(check_body_count(request));
  xg_sim_graph *root = xg_sim_root_graph(graph);
  int index = 0;
  while (index < root->conditions.count && root->conditions.items[index].handle != request->handle)
    index++;
  XG_SIM_REQUIRE(index < root->conditions.count,
                 "the conditional handle was not created on this graph");
  xg_sim_condition *condition = &root->conditions.items[index];
  bool is_visible = root->handle == condition->owner;
  for (; graph->parent; graph = graph->parent->graph) {
    XG_SIM_REQUIRE_SUPPORT(graph->parent->type == CU_GRAPH_NODE_TYPE_CONDITIONAL,
                           "a graph with conditional nodes cannot be a child");
    is_visible |= graph->handle == condition->owner;
  }
  XG_SIM_REQUIRE(is_visible, "the conditional handle was not created on this graph");
  XG_SIM_REQUIRE(!condition->has_node, "the conditional handle already has a node");
  condition->has_node = true;
  *out_index = index;
  return CUDA_SUCCESS;
}

static void add_conditional_bodies(xg_sim_node *node, CUDA_CONDITIONAL_NODE_PARAMS *request) {
  xg_arena *arena = &node->graph->arena;
  node->conditional_type = request->type;
  request->phGraph_out = XG_NEW_ARRAY(arena, CUgraph, request->size);
  for (unsigned i = 0; i < request->size; i++) {
    XG_PUSH(arena, &node->bodies, xg_sim_create_graph(node));
    request->phGraph_out[i] = node->bodies.items[i]->handle;
  }
}

static CUresult make_placed_task(const xg_sim_graph *graph, const CUgraphNodeParams *parameters,
                                 const xg_sim_task *replaced, xg_sim_task **out_task) {
  XG_SIM_TRY(make_task(parameters, replaced, out_task));
  CUresult error = xg_sim_check_placement(graph, *out_task);
  if (error != CUDA_SUCCESS) xg_sim_release_task(*out_task);
  return error;
}

static CUresult add_node(CUgraphNode *out_node, CUgraph handle, const CUgraphNode *dependencies,
                         const CUgraphEdgeData *edges, size_t count,
                         CUgraphNodeParams *parameters) {
  XG_SIM_REQUIRE_POINTER(out_node);
  xg_sim_graph *graph = NULL, *child = NULL;
  xg_sim_task *task = NULL;
  int condition = 0;
  XG_SIM_TRY(xg_sim_find_graph(handle, &graph));
  XG_SIM_TRY(xg_sim_check_dependencies(graph, dependencies, edges, count));
  XG_SIM_TRY(check_parameters(parameters));
  bool is_conditional = parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
  if (is_conditional) XG_SIM_TRY(claim_condition(graph, &parameters->conditional, &condition));
  if (parameters->type == CU_GRAPH_NODE_TYPE_GRAPH)
    XG_SIM_TRY(find_child(graph, &parameters->graph, &child));
  XG_SIM_TRY(make_placed_task(graph, parameters, NULL, &task));
  xg_sim_node *node = xg_sim_add_node(graph, parameters->type, task, dependencies, count);
  xg_sim_release_task(task);
  node->condition = condition;
  if (is_conditional) add_conditional_bodies(node, &parameters->conditional);
  if (child) XG_PUSH(&graph->arena, &node->bodies, xg_sim_copy_graph(child, node, false));
  *out_node = node->handle;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode *out_node, CUgraph graph, const CUgraphNode *dependencies,
                        const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *parameters) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  return add_node(out_node, graph, dependencies, edges, count, parameters);
}

CUresult cuGraphAddKernelNode(CUgraphNode *out_node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *kernel) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  CUgraphNodeParams parameters = xg_sim_kernel_parameters(kernel);
  return add_node(out_node, graph, dependencies, NULL, count, &parameters);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *out_node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext context) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  CUgraphNodeParams parameters = xg_sim_copy_parameters(copy, context);
  return add_node(out_node, graph, dependencies, NULL, count, &parameters);
}

CUresult cuGraphAddMemsetNode(CUgraphNode *out_node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *fill,
                              CUcontext context) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  CUgraphNodeParams parameters = xg_sim_fill_parameters(fill, context);
  return add_node(out_node, graph, dependencies, NULL, count, &parameters);
}

CUresult cuGraphAddHostNode(CUgraphNode *out_node, CUgraph graph, const CUgraphNode *dependencies,
                            size_t count, const CUDA_HOST_NODE_PARAMS *host) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  XG_SIM_REQUIRE_POINTER(host);
  CUgraphNodeParams parameters = blank_parameters(CU_GRAPH_NODE_TYPE_HOST);
  parameters.host = (CUDA_HOST_NODE_PARAMS_v2){host->fn, host->userData};
  return add_node(out_node, graph, dependencies, NULL, count, &parameters);
}

CUresult cuGraphAddEmptyNode(CUgraphNode *out_node, CUgraph graph, const CUgraphNode *dependencies,
                             size_t count) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  CUgraphNodeParams parameters = blank_parameters(CU_GRAPH_NODE_TYPE_EMPTY);
  return add_node(out_node, graph, dependencies, NULL, count, &parameters);
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *out_node, CUgraph graph,
                                  const CUgraphNode *dependencies, size_t count, CUgraph child) {
  XG_SIM_ENTER(XG_SIM_INITIALIZED);
  CUgraphNodeParams parameters = xg_sim_child_parameters(child);
  return add_node(out_node, graph, dependencies, NULL, count, &parameters);
}

static CUresult replace_child(xg_sim_node *node, const CUDA_CHILD_GRAPH_NODE_PARAMS *request) {
  xg_sim_graph *child = NULL, *old = node->bodies.items[0];
  XG_SIM_TRY(find_child(node->graph, request, &child));
  bool is_snapshot = !node->graph->handle;
  CUgraphExecUpdateResultInfo outcome;
  if (is_snapshot)
    return xg_sim_update_snapshot(&node->bodies.items[0], child, &outcome)
               ? CUDA_ERROR_INVALID_VALUE
               : CUDA_SUCCESS;
  node->bodies.items[0] = xg_sim_copy_graph(child, node, false);
  xg_sim_release_graph(old);
  return CUDA_SUCCESS;
}

CUresult xg_sim_set_node_parameters(xg_sim_node *node, const CUgraphNodeParams *parameters) {
  XG_SIM_TRY(check_parameters(parameters));
  XG_SIM_REQUIRE(parameters->type == node->type, "the node has type %d, not %d", node->type,
                 parameters->type);
  if (node->type == CU_GRAPH_NODE_TYPE_GRAPH) return replace_child(node, &parameters->graph);
  XG_SIM_REQUIRE(node->task, "the parameters of an empty or conditional node cannot change");
  XG_SIM_REQUIRE_SUPPORT(!node->task->is_opaque,
                         "the node of %s is the library's own: capture the call again instead",
                         node->task->label);
  xg_sim_task *task = NULL;
  XG_SIM_TRY(make_placed_task(node->graph, parameters, node->task, &task));
  assert(task);
  bool is_allowed = node->graph->handle || task->memory_types == node->task->memory_types;
  xg_sim_release_task(is_allowed ? node->task : task);
  XG_SIM_REQUIRE(is_allowed, "an operand cannot move between the host and the device");
  node->task = task;
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeSetParams(CUgraphNode handle, CUgraphNodeParams *parameters) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_OBJECT(xg_sim_node, node, &xg_sim_node_kind, handle);
  return xg_sim_set_node_parameters(node, parameters);
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode handle, const CUDA_KERNEL_NODE_PARAMS *kernel) {
  XG_SIM_ENTER(XG_SIM_CONTEXT);
  XG_SIM_OBJECT(xg_sim_node, node, &xg_sim_node_kind, handle);
  CUgraphNodeParams parameters = xg_sim_kernel_parameters(kernel);
  return xg_sim_set_node_parameters(node, &parameters);
}
