// Moves an executable graph to new buffers, by updating the nodes whose addresses changed and no
// others. Addresses stay in the kernels' parameters, so the device does no more work for it.
// NVIDIA allows these updates within conditional bodies too, and they leave launches in flight
// alone.
#include "streams/run/graph.h"

static bool has_moved(const xg_run *run, const xg_graph *graph, const xg_step *step) {
  for (int i = 0; i < step->buffer_count; i++) {
    int array = xg_array_number(run->program->plan, &step->buffers[i]);
    if (array >= 0 && graph->arrays[array] != run->resources->arrays[array]) return true;
  }
  return false;
}

static xg_status update_kernel(xg_run *run, CUgraphExec executable, xg_relocation relocation) {
  CUDA_KERNEL_NODE_PARAMS launch;
  XG_TRY(xg_describe_launch(run, relocation.placed->step, &launch));
  return XG_CUDA(&run->scope, cuGraphExecKernelNodeSetParams, executable, relocation.node, &launch);
}

static xg_status update_selector(xg_run *run, CUgraphExec executable, xg_relocation relocation) {
  relocation.helper.parameters[XG_HELPER_SELECTOR] =
      xg_run_address(run, &relocation.placed->step->buffers[0]);
  CUDA_KERNEL_NODE_PARAMS launch = xg_describe_helper(run, &relocation.helper, 1);
  return XG_CUDA(&run->scope, cuGraphExecKernelNodeSetParams, executable, relocation.node, &launch);
}

static xg_status update_copy(xg_run *run, CUgraphExec executable, xg_relocation relocation) {
  const xg_slice *buffers = relocation.placed->step->buffers;
  CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                        .srcDevice = xg_run_address(run, &buffers[0]),
                        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                        .dstDevice = xg_run_address(run, &buffers[1]),
                        .WidthInBytes = (size_t)buffers[0].size,
                        .Height = 1,
                        .Depth = 1};
  return XG_CUDA(&run->scope, cuGraphExecMemcpyNodeSetParams, executable, relocation.node, &copy,
                 run->program->executor->context);
}

// An unrolled loop has the call several times, and it is captured once for all of them. The driver
// refuses the update if the library chose other nodes, as it may for another alignment.
static xg_status update_library_call(xg_run *run, CUgraphExec executable,
                                     xg_relocation relocation) {
  CUgraph *child = &run->resources->child_graphs[relocation.placed->index];
  if (!*child) XG_TRY(xg_capture_library_call(run, relocation.placed, child));
  return XG_CUDA(&run->scope, cuGraphExecChildGraphNodeSetParams, executable, relocation.node,
                 *child);
}

static xg_status update_node(xg_run *run, CUgraphExec executable, xg_relocation relocation) {
  if (!relocation.node) return xg_refusal(&run->scope, "a node of the graph cannot be updated");
  switch (relocation.placed->step->kind) {
    case XG_STEP_KERNEL: return update_kernel(run, executable, relocation);
    case XG_STEP_COPY: return update_copy(run, executable, relocation);
    case XG_STEP_WHILE:
    case XG_STEP_CONDITIONAL: return update_selector(run, executable, relocation);
    default: return update_library_call(run, executable, relocation);
  }
}

xg_status xg_relocate_graph(xg_run *run, const xg_graph *graph) {
  assert(graph->definition && graph->executable);
  for (int i = 0; i < graph->relocations.count; i++) {
    xg_relocation relocation = graph->relocations.items[i];
    if (has_moved(run, graph, relocation.placed->step))
      XG_TRY(update_node(run, graph->executable, relocation));
  }
  return XG_OK;
}
