// StableHLO's portable artifacts: MLIR bytecode in the versioned dialect VHLO, beside Shardy's.
#ifndef XG_CORE_STABLEHLO_BYTECODE_BYTECODE_H
#define XG_CORE_STABLEHLO_BYTECODE_BYTECODE_H

#include "core/stablehlo/mlir/mlir.h"

bool xg_is_mlir_bytecode(xg_span bytes);
// Gives the top-level operations. The bytes are not kept.
xg_status xg_read_mlir_bytecode(xg_arena *arena, xg_span bytes, xg_mlir_region *out_region);

#endif
