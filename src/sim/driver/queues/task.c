#include "sim/driver/queues/task.h"

void *xg_sim_new_task(size_t size, CUgraphNodeType type, const char *label,
                      xg_sim_task_function *run) {
  xg_sim_task *task = xg_sim_new(size);
  *task = (xg_sim_task){
      .references = 1, .type = type, .label = label, .run = run, .device = xg_sim_current_device()};
  return task;
}

void *xg_sim_new_library_task(size_t size, const char *label, xg_sim_task_function *run) {
  xg_sim_task *task = xg_sim_new_task(size, CU_GRAPH_NODE_TYPE_KERNEL, label, run);
  task->is_opaque = true;
  return task;
}

xg_sim_task *xg_sim_retain_task(xg_sim_task *task) {
  if (task) task->references++;
  return task;
}

void xg_sim_release_task(xg_sim_task *task) {
  if (!task || --task->references > 0) return;
  if (task->release) task->release(task);
  free(task);
}

bool xg_sim_blame(xg_sim_execution *execution) {
  xg_sim_fault cause = *execution->fault;
  return xg_sim_fail(execution->fault, cause.kind, "%s (stream %d): %.900s", execution->label,
                     execution->stream, cause.message);
}

void *xg_sim_reach(xg_sim_execution *execution, xg_sim_use use, uint64_t address, uint64_t size) {
  void *bytes = xg_sim_resolve(xg_sim.memory, address, size, execution->fault);
  if (!bytes) xg_sim_blame(execution);
  return bytes && xg_sim_touch(execution, use, (xg_sim_range){address, address + size}) ? bytes
                                                                                        : NULL;
}

const void *xg_sim_read_bytes(xg_sim_execution *execution, uint64_t address, uint64_t size) {
  const void *bytes = xg_sim_reach(execution, XG_SIM_READS, address, size);
  if (!bytes || xg_sim_is_sampling() ||
      xg_sim_check_written(xg_sim.memory, address, size, execution->fault))
    return bytes;
  xg_sim_blame(execution);
  return NULL;
}

void *xg_sim_write_bytes(xg_sim_execution *execution, uint64_t address, uint64_t size) {
  void *bytes = xg_sim_reach(execution, XG_SIM_WRITES, address, size);
  if (bytes && !xg_sim_is_sampling()) xg_sim_mark_written(xg_sim.memory, address, size);
  return bytes;
}
