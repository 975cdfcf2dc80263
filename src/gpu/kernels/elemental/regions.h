// Operations whose result comes from one operand or another, depending on the index.
#ifndef XG_GPU_KERNELS_ELEMENTAL_REGIONS_H
#define XG_GPU_KERNELS_ELEMENTAL_REGIONS_H

#include "gpu/kernels/elemental/elemental.h"

// How many lanes really differ.
int xg_index_lanes(xg_elemental *emitter, xg_index index);
// The operand's value where the element exists, and `otherwise` elsewhere. Never branches.
xg_lanes xg_value_or(xg_elemental *emitter, const xg_instruction *operand, xg_padded_index padded,
                     xg_lanes otherwise);
xg_lanes xg_emit_exists(xg_elemental *emitter, const xg_shape *shape, xg_padded_index padded);
// For use under a branch that has checked every entry.
xg_index xg_checked_index(xg_elemental *emitter, xg_index index, const xg_shape *shape);

// A variable for an integer array's value, clamped to [0, count).
xg_expression xg_emit_start(xg_elemental *emitter, const xg_instruction *start, xg_index index,
                            int64_t count);
// The index moved by the starts of a dynamic slice or update.
xg_index xg_emit_shifted_index(xg_elemental *emitter, const xg_instruction *instruction,
                               xg_index index, int sign);

xg_lanes xg_emit_pad(xg_elemental *emitter, const xg_instruction *pad, xg_index index);
xg_lanes xg_emit_update(xg_elemental *emitter, const xg_instruction *update, xg_index index);
xg_lanes xg_emit_concatenate(xg_elemental *emitter, const xg_instruction *concatenate,
                             xg_index index);

#endif
