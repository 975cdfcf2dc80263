// What a partitioned module means: all of its devices, run in lock step as one module.
#ifndef XG_CORE_EVALUATOR_LOCK_STEP_H
#define XG_CORE_EVALUATOR_LOCK_STEP_H

#include "core/ir/graph.h"

// For a module that has been through xg_partition. The result is an ordinary module of one device,
// so it is evaluated and judged like any other. Its arguments are the first device's, then the
// second's, and so on, and so are its results. It shares shapes and constants with the original.
xg_module *xg_build_lock_step(xg_arena *arena, const xg_module *partitioned);

#endif
