// Rewrites of LLVM's PTX that steer around faults of ptxas.
#ifndef XG_GPU_LLVM_ERRATA_H
#define XG_GPU_LLVM_ERRATA_H

#include "core/base/text.h"

// Appends PTX that means the same, and holds no `mul.hi`.
void xg_append_ptx_avoiding_errata(xg_text *out_text, const char *ptx, size_t length);

#endif
