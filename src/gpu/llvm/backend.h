// Builds kernels as LLVM IR and lowers them to PTX and machine code, on every core.
#ifndef XG_GPU_LLVM_BACKEND_H
#define XG_GPU_LLVM_BACKEND_H

#include "gpu/llvm/builder.h"
#include "streams/plan.h"

typedef enum {
  XG_STAGE_PLAN,          // The final module and its plan, without kernel code.
  XG_STAGE_LLVM,          // Also one LLVM module of all kernels, as text.
  XG_STAGE_JOINED_PTX,    // Also PTX, as one module.
  XG_STAGE_PTX,           // Also PTX, in as many modules as compile fastest.
  XG_STAGE_MACHINE_CODE,  // Also cubins. Fails where ptxas is missing.
} xg_stage;

typedef struct {
  xg_plan *plan;
  const char *llvm;  // At XG_STAGE_LLVM.
} xg_compilation;

typedef struct {
  const char *name;  // A unique PTX identifier.
  int64_t blocks, threads;
  int buffer_count;
  int resident_blocks;            // How many blocks must fit a multiprocessor at once, or zero.
  int64_t weight;                 // Roughly its size in instructions, to balance the work.
  bool is_architecture_specific;  // For sm_90a.
  const xg_plan_tensor_map *tensor_maps;  // Its parameters after the table of buffers.
  int tensor_map_count;
  xg_launch_attributes attributes;
  // Emits the body. Runs on any thread, so it must only read what `state` points to.
  void (*emit)(xg_kernel *kernel, const void *state);
  const void *state;
} xg_kernel_source;

// Fills the plan's kernels, in the order given, and its modules; at XG_STAGE_LLVM, the text.
// The result does not depend on the number of cores.
xg_status xg_build_kernels(xg_arena *arena, const xg_target *target,
                           const xg_kernel_source *sources, int count, xg_stage stage,
                           xg_compilation *compilation);

#endif
