// Lowers a group of kernels to one module of text. Any number of threads may do so at once.
#ifndef XG_GPU_LLVM_MODULE_H
#define XG_GPU_LLVM_MODULE_H

#include "gpu/llvm/backend.h"

typedef struct {
  const xg_target *target;
  const xg_kernel_source *sources;  // Of the whole program.
  xg_plan_kernel *kernels;          // Likewise. Members get their shared memory filled in.
  xg_int_vector members;
  bool architecture_specific;
  bool stop_at_llvm;
} xg_module_request;

// Appends PTX, or optimized LLVM IR.
xg_status xg_lower_kernels(const xg_module_request *request, xg_text *out_text);

#endif
