// The compiler, from a parsed module to a plan.
#ifndef XG_GPU_COMPILER_H
#define XG_GPU_COMPILER_H

#include "core/passes/pass.h"
#include "gpu/cost/table.h"
#include "gpu/fusion/fusion.h"
#include "gpu/llvm/backend.h"

// The pass that lets later ones use what only sm_90a has.
#define XG_HOPPER_PASS "hopper"

typedef struct {
  xg_target target;
  const char *fusion;    // A strategy's name, or NULL for the default.
  bool runs_all_passes;  // Even those that the strategy would go without.
  xg_pass_options passes;
  xg_stage stage;
} xg_compiler_options;

// Turns the module into the final one, in place. Everything lives in the module's arena.
xg_status xg_compile_module(xg_module *module, const xg_compiler_options *options,
                            xg_compilation *out_compilation);

// Returns NULL past the end.
const char *xg_compiler_pass_name(int index, bool *out_required);

#endif
