// Instructions through which the lanes of a warp exchange registers. None of them orders memory.
// Every result is computed before any is written, since it may replace a source.
#include "sim/engine/execution/machine.h"

static const uint32_t undefined_value = 0x7ffb7ffb;

static void write_result(xg_sim_warp *warp, xg_sim_operand operand, const uint32_t *values,
                         uint32_t mask) {
  if (operand != XG_SIM_SINK) xg_sim_blend_row(xg_sim_row(warp, operand), values, mask);
}

// The lane to read, or -1 if that is out of range.
XG_SIM_INLINE int source_lane(xg_sim_mode mode, int lane, uint32_t offset, uint32_t bounds) {
  int segment = (int)(bounds >> 8 & 31), distance = (int)(offset & 31);
  int first = lane & segment, limit = first | ((int)(bounds & 31) & ~segment);
  if (mode == XG_SIM_UP) return lane - distance >= limit ? lane - distance : -1;
  int source = mode == XG_SIM_DOWN   ? lane + distance
               : mode == XG_SIM_BFLY ? lane ^ distance
                                     : first | (distance & ~segment);
  return source <= limit ? source : -1;
}

XG_SIM_INLINE void find_sources(xg_sim_mode mode, const uint32_t *restrict offsets,
                                const uint32_t *restrict bounds, int *restrict sources) {
  for (int lane = 0; lane < XG_SIM_LANES; lane++)
    sources[lane] = source_lane(mode, lane, offsets[lane], bounds[lane]);
}

void xg_sim_shuffle(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const xg_sim_operand *operands = instruction->operands;
  const uint32_t *members = xg_sim_row(warp, operands[0]), *values = xg_sim_row(warp, operands[3]);
  const uint32_t *offsets = xg_sim_row(warp, operands[4]), *bounds = xg_sim_row(warp, operands[5]);
  int sources[XG_SIM_LANES];
  switch (instruction->form.mode) {  // Each case vectorizes.
    case XG_SIM_UP: find_sources(XG_SIM_UP, offsets, bounds, sources); break;
    case XG_SIM_DOWN: find_sources(XG_SIM_DOWN, offsets, bounds, sources); break;
    case XG_SIM_BFLY: find_sources(XG_SIM_BFLY, offsets, bounds, sources); break;
    default: find_sources(XG_SIM_IDX, offsets, bounds, sources);
  }
  uint32_t results[XG_SIM_LANES], in_range[XG_SIM_LANES];
  for (int lane = 0; lane < XG_SIM_LANES; lane++) {
    in_range[lane] = sources[lane] >= 0;
    sources[lane] = sources[lane] >= 0 ? sources[lane] : lane;
  }
  for (int lane = 0; lane < XG_SIM_LANES; lane++) results[lane] = values[sources[lane]];
  bool has_everyone = operands[0] & XG_SIM_CONSTANT && (members[0] & mask) == XG_SIM_ALL_LANES;
  XG_SIM_EACH_LANE(lane, has_everyone ? 0 : mask) {
    int source = sources[lane];
    if ((members[lane] & mask) >> source & 1) continue;
    if ((members[lane] & warp->launched) >> source & 1)
      xg_sim_raise(warp, lane, XG_SIM_FAULT_DEADLOCK,
                   "it reads lane %d, which the shuffle names but which exited before it", source);
    results[lane] = undefined_value;
  }
  write_result(warp, operands[1], results, mask);
  write_result(warp, operands[2], in_range, mask);
}

void xg_sim_vote(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const uint32_t *members = xg_sim_row(warp, instruction->operands[0]);
  uint32_t ayes = xg_sim_lanes_where(warp, instruction->operands[2]), results[XG_SIM_LANES] = {0};
  XG_SIM_EACH_LANE(lane, mask) {
    uint32_t voters = members[lane] & mask, ballot = ayes & voters;
    switch (instruction->form.mode) {
      case XG_SIM_ALL: results[lane] = ballot == voters; break;
      case XG_SIM_ANY: results[lane] = ballot != 0; break;
      case XG_SIM_UNI: results[lane] = ballot == voters || ballot == 0; break;
      default: results[lane] = ballot;
    }
  }
  write_result(warp, instruction->operands[1], results, mask);
}

void xg_sim_match(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const xg_sim_operand *operands = instruction->operands;
  const uint32_t *members = xg_sim_row(warp, operands[0]), *low = xg_sim_row(warp, operands[3]);
  const uint32_t *high = operands[3] & XG_SIM_WIDE ? low + XG_SIM_LANES : low;
  uint32_t results[XG_SIM_LANES] = {0}, unanimous[XG_SIM_LANES] = {0};
  XG_SIM_EACH_LANE(lane, mask) {
    uint32_t peers = members[lane] & mask;
    uint32_t alike =
        xg_sim_lanes_equal(low, low[lane]) & xg_sim_lanes_equal(high, high[lane]) & peers;
    unanimous[lane] = alike == peers;
    results[lane] = instruction->form.mode == XG_SIM_ANY || unanimous[lane] ? alike : 0;
  }
  write_result(warp, operands[1], results, mask);
  write_result(warp, operands[2], unanimous, mask);
}

void xg_sim_elect(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const uint32_t *members = xg_sim_row(warp, instruction->operands[0]);
  uint32_t leaders[XG_SIM_LANES] = {0}, is_leader[XG_SIM_LANES] = {0};
  XG_SIM_EACH_LANE(lane, mask) {
    leaders[lane] = xg_sim_first_lane(members[lane] & mask);
    is_leader[lane] = leaders[lane] == lane;
  }
  write_result(warp, instruction->operands[1], leaders, mask);
  write_result(warp, instruction->operands[2], is_leader, mask);
}

void xg_sim_reduce(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const uint32_t *members = xg_sim_row(warp, instruction->operands[0]);
  const uint32_t *values = xg_sim_row(warp, instruction->operands[2]);
  while (mask) {
    uint32_t peers = members[xg_sim_first_lane(mask)] & mask;
    uint64_t total = values[xg_sim_first_lane(peers)];
    XG_SIM_EACH_LANE(lane, peers & (peers - 1))
    total = xg_sim_combine(instruction->form, total, values[lane]);
    xg_sim_set_all(warp, instruction->operands[1], peers, total);
    mask &= ~peers;
  }
}
