// A module from any format that is read: HLO text, or StableHLO as bytecode, as text or inside a
// file of jax.export. The contents tell which.
#ifndef XG_CORE_STABLEHLO_STABLEHLO_H
#define XG_CORE_STABLEHLO_STABLEHLO_H

#include "core/text/parser.h"

bool xg_is_stablehlo(const char *bytes, size_t size);

// Gives a verified module, and does not keep the bytes.
xg_status xg_module_read(xg_arena *arena, const char *bytes, size_t size, xg_parse_options options,
                         xg_module **out_module);

#endif
