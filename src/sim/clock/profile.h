// What the clock keeps of a launch: a few blocks' schedules, and the whole grid's use of memory as
// estimated from them. It holds for any launch of that kernel that differs only in its pointers.
#ifndef XG_SIM_CLOCK_PROFILE_H
#define XG_SIM_CLOCK_PROFILE_H

#include "sim/clock/schedule.h"

typedef struct {
  xg_sim_warp_schedule *warps;
  double weight;  // How many of the grid's blocks it stands for.
  double length;  // Roughly how long it takes alone, in cycles.
  uint32_t meetings;
  uint16_t *arrivals;  // At each of those.
} xg_sim_block_profile;

// Sums over the grid.
typedef struct {
  xg_sim_buffer buffer;
  double extent;                               // From its address to the last byte that is used.
  double distinct_bytes[XG_SIM_GLOBAL_KINDS];  // Again, if L2 loses them between uses.
  double l2_bytes[XG_SIM_GLOBAL_KINDS];        // As if no two blocks shared an L1.
  bool is_read_by_all;                         // From one end to the other.
  double first_read_bytes;                     // That are new to the block that reads them.
  double update_span, updating_blocks, swaps;
} xg_sim_buffer_profile;

typedef struct {
  xg_sim_occupancy occupancy;
  uint64_t code_address;         // Tells kernels apart.
  xg_sim_block_profile *blocks;  // In the order of the grid, and then those that finish for others.
  int block_count, ordinary_count;
  xg_sim_buffer_profile *buffers;
  int buffer_count;
  double instructions, cycles[XG_SIM_PIPE_COUNT];  // Over the grid.
  double wgmma_cycles;                             // Those of the tensor pipe's that are a wgmma's.
} xg_sim_profile;

// Reorders the trace's blocks.
xg_sim_profile xg_sim_create_profile(xg_arena *arena, const xg_device_parameters *device,
                                     xg_sim_trace *trace);

#endif
