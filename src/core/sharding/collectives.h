// The normal form of collectives, in a module of several devices:
//  - Each has one array for its operand and one for its result, but for ragged-all-to-all's six
//    operands. None is asynchronous, and an all-to-all has a dimension.
//  - Groups are stated, have at least two devices, and hold global ids, as a permute's pairs do.
//  - No complex numbers are reduced.
//  - `partition-id` is the global id, and there is no `replica-id`: the module has one replica.
#ifndef XG_CORE_SHARDING_COLLECTIVES_H
#define XG_CORE_SHARDING_COLLECTIVES_H

#include "core/ir/sharding.h"

// For a module whose calls are inlined and whose asynchronous collectives are folded.
void xg_normalize_collectives(xg_module *module);

typedef struct {
  xg_opcode opcode;
  const xg_device_array *groups;
  int dimension;            // Where the opcode has one.
  xg_computation *reducer;  // Likewise.
} xg_collective;

// Both build the normal form.
xg_instruction *xg_build_collective(xg_computation *computation, xg_collective collective,
                                    xg_instruction *operand);
// `pairs` holds each source and then its target, and is kept.
xg_instruction *xg_build_permute(xg_computation *computation, xg_instruction *operand,
                                 xg_list pairs);
xg_instruction *xg_build_device_id(xg_computation *computation);

#endif
