// StableHLO as MLIR prints it, in the pretty form or the generic one, with or without locations.
#ifndef XG_CORE_STABLEHLO_TEXT_TEXT_H
#define XG_CORE_STABLEHLO_TEXT_TEXT_H

#include "core/stablehlo/mlir/mlir.h"

bool xg_is_mlir_text(xg_span encoded);
// Gives the top-level operations. Errors give file:line:column, the line and a caret.
xg_status xg_read_mlir_text(xg_arena *arena, xg_span encoded, const char *file_name,
                            xg_mlir_region *out_region);
// One attribute on its own. `name` stands for a file's in messages.
xg_status xg_read_mlir_attribute(xg_arena *arena, xg_span text, const char *name,
                                 const xg_mlir_attribute **out_attribute);

#endif
