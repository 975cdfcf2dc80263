// The part of global memory that one bulk copy moves, as rows. In shared memory the rows follow one
// another with no gaps, and are then swizzled. A copy without a tensor map is a box of one row.
#ifndef XG_SIM_ENGINE_ASYNCHRONOUS_BOXES_H
#define XG_SIM_ENGINE_ASYNCHRONOUS_BOXES_H

#include "sim/engine/execution/requests.h"
#include "sim/engine/tensor_map.h"

typedef struct {
  xg_sim_tensor_map map;
  bool has_map;
  uint32_t row_bytes, bytes;
  uint32_t next_offset;
  int64_t start[XG_SIM_MOST_TENSOR_RANK], at[XG_SIM_MOST_TENSOR_RANK];
  int64_t taps[XG_SIM_MOST_TENSOR_RANK];  // Added to the coordinates of an im2col load.
} xg_sim_box;

// The part of a row that lies within the tensor.
typedef struct {
  uint64_t address;
  uint32_t offset, length;  // Among the bytes of the box.
} xg_sim_box_row;

// Reads and checks one lane's operands, but for those in shared memory.
xg_sim_box xg_sim_open_box(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                           uint32_t lane);
// Skips rows that lie wholly outside. Returns false after the last.
bool xg_sim_next_box_row(xg_sim_box *box, xg_sim_box_row *out_row);

#endif
