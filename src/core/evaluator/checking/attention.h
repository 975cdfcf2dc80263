// The two roundings that fused attention makes in 16 bits, and that the module does not show.
#ifndef XG_CORE_EVALUATOR_CHECKING_ATTENTION_H
#define XG_CORE_EVALUATOR_CHECKING_ATTENTION_H

#include "core/base/map.h"
#include "core/ir/graph.h"

// An operand of a dot that counts as rounded to f16 or bf16.
typedef struct {
  int operand;
  xg_type type;
} xg_hidden_rounding;

// Takes a module without calls, and rewrites it into one with the same meaning. The map, which is
// in the module's arena, leads from a dot's address to its xg_hidden_rounding.
xg_map xg_expose_attention_roundings(xg_module *module);

#endif
