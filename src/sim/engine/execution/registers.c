// Whole rows of registers, and the special registers.
#include <string.h>

#include "sim/engine/execution/machine.h"

// A table, because older vector units cannot shift each lane by its own amount.
#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)
static const uint32_t lane_bits[XG_SIM_LANES] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),
                                                 FOUR_BITS(12), FOUR_BITS(16), FOUR_BITS(20),
                                                 FOUR_BITS(24), FOUR_BITS(28)};

void xg_sim_blend_row(uint32_t *restrict row, const uint32_t *restrict values, uint32_t mask) {
  if (mask == XG_SIM_ALL_LANES) {
    memcpy(row, values, XG_SIM_ROW_BYTES);
    return;
  }
  for (int lane = 0; lane < XG_SIM_LANES; lane++) {
    uint32_t kept = -(uint32_t)((mask & lane_bits[lane]) == 0);
    row[lane] = (row[lane] & kept) | (values[lane] & ~kept);
  }
}

static void fill_row(uint32_t *row, uint32_t mask, uint32_t value) {
  uint32_t values[XG_SIM_LANES];
  for (int lane = 0; lane < XG_SIM_LANES; lane++) values[lane] = value;
  xg_sim_blend_row(row, values, mask);
}

void xg_sim_set_all(xg_sim_warp *warp, xg_sim_operand operand, uint32_t mask, uint64_t value) {
  uint32_t *row = xg_sim_row(warp, operand);
  fill_row(row, mask, (uint32_t)value);
  if (operand & XG_SIM_WIDE) fill_row(row + XG_SIM_LANES, mask, (uint32_t)(value >> 32));
}

uint32_t xg_sim_lanes_where(const xg_sim_warp *warp, xg_sim_operand predicate) {
  const uint32_t *row = xg_sim_row(warp, predicate);
  uint32_t mask = 0;
  for (int lane = 0; lane < XG_SIM_LANES; lane++) mask |= lane_bits[lane] & -(row[lane] & 1);
  return mask;
}

uint32_t xg_sim_lanes_equal(const uint32_t *row, uint32_t value) {
  uint32_t mask = 0;
  for (int lane = 0; lane < XG_SIM_LANES; lane++)
    mask |= lane_bits[lane] & -(uint32_t)(row[lane] == value);
  return mask;
}

static uint32_t cluster_coordinate(const xg_sim_warp *warp, xg_sim_special_register name) {
  int axis = (int)(name - XG_SIM_CLUSTERID_X) % 3;
  uint32_t side = warp->machine->cluster_shape[axis], index = warp->block->index[axis];
  if (name <= XG_SIM_CLUSTERID_Z) return index / side;
  if (name <= XG_SIM_NCLUSTERID_Z) return warp->machine->launch->grid[axis] / side;
  return name <= XG_SIM_CLUSTER_CTAID_Z ? index % side : side;
}

static uint64_t uniform_register(const xg_sim_warp *warp, xg_sim_special_register name) {
  const xg_sim_launch *launch = warp->machine->launch;
  if (name <= XG_SIM_NTID_Z) return launch->block[name - XG_SIM_NTID_X];
  if (name <= XG_SIM_CTAID_Z) return warp->block->index[name - XG_SIM_CTAID_X];
  if (name <= XG_SIM_NCTAID_Z) return launch->grid[name - XG_SIM_NCTAID_X];
  if (name <= XG_SIM_CLUSTER_NCTAID_Z) return cluster_coordinate(warp, name);
  switch (name) {
    case XG_SIM_CLUSTER_CTARANK: return warp->block->rank;
    case XG_SIM_CLUSTER_NCTARANK: return warp->machine->cluster_blocks;
    case XG_SIM_IS_EXPLICIT_CLUSTER:
      return launch->attributes.cluster[0] || launch->kernel->required_cluster[0];
    case XG_SIM_WARPID: return warp->index;
    case XG_SIM_SMID: return 0;
    case XG_SIM_DYNAMIC_SMEM_SIZE: return launch->dynamic_shared_bytes;
    default: return warp->machine->counters.warp_instructions;  // The clocks.
  }
}

static uint32_t lane_register(xg_sim_special_register name, uint32_t lane) {
  uint32_t own = 1U << lane, lower = own - 1;
  switch (name) {
    case XG_SIM_LANEMASK_EQ: return own;
    case XG_SIM_LANEMASK_LT: return lower;
    case XG_SIM_LANEMASK_LE: return lower | own;
    case XG_SIM_LANEMASK_GT: return ~(lower | own);
    case XG_SIM_LANEMASK_GE: return ~lower;
    default: return lane;
  }
}

void xg_sim_read_special(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_special_register name = (xg_sim_special_register)instruction->immediate;
  xg_sim_operand result = instruction->operands[0];
  if (name <= XG_SIM_TID_Z) {
    const uint32_t *indices = warp->machine->thread_indices[name] + xg_sim_thread(warp, 0);
    xg_sim_blend_row(xg_sim_row(warp, result), indices, mask);
  } else if (name == XG_SIM_LANEID || (name >= XG_SIM_LANEMASK_EQ && name <= XG_SIM_LANEMASK_GE)) {
    XG_SIM_EACH_LANE(lane, mask) xg_sim_set(warp, result, lane, lane_register(name, lane));
  } else {
    xg_sim_set_all(warp, result, mask, uniform_register(warp, name));
  }
}

void xg_sim_active_mask(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_set_all(warp, instruction->operands[0], mask, mask);
}
