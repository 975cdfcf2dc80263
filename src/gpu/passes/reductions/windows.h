// For a reduce-window by one commutative operation, whose initial value may count many times.
#ifndef XG_GPU_PASSES_REDUCTIONS_WINDOWS_H
#define XG_GPU_PASSES_REDUCTIONS_WINDOWS_H

#include <math.h>

#include "core/passes/toolkit.h"
#include "gpu/passes/passes.h"

// Infinite unless it slides along one dimension in steps of one.
double xg_scanned_window_seconds(xg_arena *arena, const xg_target *target,
                                 const xg_instruction *fold);
xg_instruction *xg_build_window_of_scans(xg_computation *computation, const xg_instruction *fold);

#endif
