// From StableHLO's operations, with CHLO's and Shardy's among them, to a verified HLO module.
#ifndef XG_CORE_STABLEHLO_TRANSLATION_TRANSLATION_H
#define XG_CORE_STABLEHLO_TRANSLATION_TRANSLATION_H

#include "core/stablehlo/mlir/mlir.h"

// The region holds one module, or what would be in one. It shares the arena with the result.
xg_status xg_translate_stablehlo(xg_arena *arena, const xg_mlir_region *top_level,
                                 xg_module **out_module);

#endif
