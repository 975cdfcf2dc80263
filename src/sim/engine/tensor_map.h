// What the simulator keeps in the 128 opaque bytes of a CUtensorMap. The driver's calls write it,
// and bulk copies read it. Dimensions are innermost first.
#ifndef XG_SIM_ENGINE_TENSOR_MAP_H
#define XG_SIM_ENGINE_TENSOR_MAP_H

#include "sim/engine/form.h"

enum {
  XG_SIM_TENSOR_MAP_BYTES = 128,
  XG_SIM_TENSOR_MAP_ALIGNMENT = 64,
  XG_SIM_TENSOR_MAP_SIGNATURE = 0x70614d54,
  XG_SIM_MOST_TENSOR_RANK = 5,
};

typedef struct {
  uint64_t address;
  uint64_t sizes[XG_SIM_MOST_TENSOR_RANK];
  uint64_t outer_strides[XG_SIM_MOST_TENSOR_RANK - 1];  // In bytes, from dimension 1.
  uint32_t signature;
  uint16_t box[XG_SIM_MOST_TENSOR_RANK];  // For im2col, the channels and then the pixels.
  // For im2col, how far the filter's first tap may lie past each spatial dimension's two ends.
  int16_t lower[XG_SIM_MOST_TENSOR_RANK - 2], upper[XG_SIM_MOST_TENSOR_RANK - 2];
  uint8_t steps[XG_SIM_MOST_TENSOR_RANK];
  uint8_t type;  // An xg_sim_type.
  uint8_t rank;
  uint8_t swizzle_bytes;  // 0, 32, 64 or 128.
  uint8_t is_im2col, fills_with_nan, flushes_subnormals;
} xg_sim_tensor_map;

_Static_assert(sizeof(xg_sim_tensor_map) <= XG_SIM_TENSOR_MAP_BYTES, "it fits in a CUtensorMap");

#endif
