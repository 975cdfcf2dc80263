// What HLO's operations cost in machine instructions.
#ifndef XG_GPU_COST_OPERATIONS_H
#define XG_GPU_COST_OPERATIONS_H

#include "core/ir/graph.h"

// Roughly the machine instructions for one element, loops apart.
double xg_operation_weight(const xg_instruction *instruction);
// Whether it takes many of them: XG_EXPENSIVE, less what the operands make cheap.
bool xg_is_expensive(const xg_instruction *instruction);

#endif
