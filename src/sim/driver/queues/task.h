// One piece of work for the device: a kernel, copy, fill, host function or library call. Streams
// and graphs hold the same tasks. A task is immutable and counts its references. It is the head of
// one heap block, in which its maker keeps the arguments.
#ifndef XG_SIM_DRIVER_QUEUES_TASK_H
#define XG_SIM_DRIVER_QUEUES_TASK_H

#include "sim/driver/call.h"
#include "sim/driver/queues/ordering.h"

typedef struct xg_sim_task xg_sim_task;
typedef bool xg_sim_task_function(const xg_sim_task *task, xg_sim_execution *execution);

struct xg_sim_task {
  int references;
  CUgraphNodeType type;               // A library call counts as a kernel.
  const char *label;                  // For reports. It lives as long as the process.
  xg_sim_task_function *run;          // On a fault, fills it in and returns false.
  const char *unfit_for_conditional;  // What it is, if a conditional body may not hold it.
  int memory_types;                   // A bit for each operand on the device. Updates keep these.
  bool is_cooperative;                // And this.
  bool is_opaque;                     // A library's call, whose node nobody else can edit.
  int device;                         // Whose context was current when it was made.
  bool (*is_blocked)(const xg_sim_task *task);  // By other devices. NULL if it never is.
  void (*release)(const xg_sim_task *task);     // Called before it is freed. May be NULL.
};

void *xg_sim_new_task(size_t size, CUgraphNodeType type, const char *label,
                      xg_sim_task_function *run) __attribute__((returns_nonnull));
void *xg_sim_new_library_task(size_t size, const char *label, xg_sim_task_function *run)
    __attribute__((returns_nonnull));
xg_sim_task *xg_sim_retain_task(xg_sim_task *task);  // Both accept NULL.
void xg_sim_release_task(xg_sim_task *task);

static inline bool xg_sim_is_task_blocked(const xg_sim_task *task) {
  return task && task->is_blocked && task->is_blocked(task);
}

// Each checks a request as the driver would. A kernel keeps the launch attributes of the task that
// it replaces, which may be NULL.
CUresult xg_sim_make_kernel_task(const CUDA_KERNEL_NODE_PARAMS *request,
                                 const xg_sim_task *replaced, xg_sim_task **out_task);
CUresult xg_sim_make_copy_task(const CUDA_MEMCPY3D *request, xg_sim_task **out_task);
CUresult xg_sim_make_fill_task(const CUDA_MEMSET_NODE_PARAMS *request, xg_sim_task **out_task);
CUresult xg_sim_make_host_task(CUhostFn function, void *argument, xg_sim_task **out_task);

// How a running task other than a kernel gets at memory. Each returns NULL on a fault: the range
// is not live, or the access races, or a read meets bytes that nothing wrote.
void *xg_sim_reach(xg_sim_execution *execution, xg_sim_use use, uint64_t address, uint64_t size);
const void *xg_sim_read_bytes(xg_sim_execution *execution, uint64_t address, uint64_t size);
void *xg_sim_write_bytes(xg_sim_execution *execution, uint64_t address, uint64_t size);

// Puts the task's label before the message of a fault in memory, and returns false.
bool xg_sim_blame(xg_sim_execution *execution);

#endif
