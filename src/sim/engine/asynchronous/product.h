// The arithmetic of a wgmma: D (+)= A * B, where each warp holds 16 of D's 64 rows.
#ifndef XG_SIM_ENGINE_ASYNCHRONOUS_PRODUCT_H
#define XG_SIM_ENGINE_ASYNCHRONOUS_PRODUCT_H

#include "sim/engine/execution/machine.h"

// Whatever its type, a row of A or a column of B is 32 bytes deep.
enum { XG_SIM_WARP_ROWS = 16, XG_SIM_MOST_COLUMNS = 256, XG_SIM_DEPTH_BYTES = 32 };

typedef struct {
  _Alignas(32) uint8_t a[4 * XG_SIM_WARP_ROWS][XG_SIM_DEPTH_BYTES];
  _Alignas(32) uint8_t b[XG_SIM_MOST_COLUMNS][XG_SIM_DEPTH_BYTES];
} xg_sim_factors;

// `warps` are the four of a warpgroup.
void xg_sim_multiply_factors(xg_sim_warp *warps, const xg_sim_instruction *instruction,
                             const xg_sim_factors *factors);

#endif
