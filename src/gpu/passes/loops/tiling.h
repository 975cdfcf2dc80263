// Cuts a loop into tiles along its axes, and builds the loop that one tile runs.
#ifndef XG_GPU_PASSES_LOOPS_TILING_H
#define XG_GPU_PASSES_LOOPS_TILING_H

#include "gpu/kernels/loop/resident.h"

// Whether the instruction's whole array is worked out on every trip.
bool xg_is_computed_in_full(const xg_instruction *instruction);

// Returns false if the loop has no axis worth cutting. Everything lives in the module's arena.
bool xg_cut_loop_into_tiles(const xg_instruction *loop, const xg_target *target,
                            xg_tiled_loop *out_tiled);

#endif
