// What some blocks of a launch did: each warp's instructions, and what they asked of memory.
#ifndef XG_SIM_CLOCK_TRACE_H
#define XG_SIM_CLOCK_TRACE_H

#include "core/base/arena.h"
#include "core/base/device_parameters.h"
#include "sim/engine/engine.h"

enum { XG_SIM_SECTOR_BYTES = 32, XG_SIM_LINE_BYTES = 128 };

// What decides where a launch's blocks run, and how many at a time.
typedef struct {
  int64_t blocks;
  int warps, registers, shared_bytes;  // The registers are ptxas's count for a thread.
  int resident_blocks;                 // On one multiprocessor.
  bool is_cooperative;
} xg_sim_occupancy;

typedef struct {
  uint32_t first, count;  // Instructions that follow one another in the program.
} xg_sim_stretch;

typedef enum {
  XG_SIM_GLOBAL_READ,
  XG_SIM_GLOBAL_WRITE,
  XG_SIM_GLOBAL_UPDATE,
  XG_SIM_ON_CHIP_ACCESS,  // Of shared or local memory.
  XG_SIM_ARRIVAL,         // At a barrier or an mbarrier.
  XG_SIM_LATE_ARRIVAL,    // Once the warp's copies have ended.
  XG_SIM_CLUSTER_ARRIVAL,
  XG_SIM_WAIT,  // For a meeting, without arriving.
  // Bulk copies, whose passes are through the engine. The first three are in the order above.
  XG_SIM_BULK_READ,
  XG_SIM_BULK_WRITE,
  XG_SIM_BULK_UPDATE,
  XG_SIM_BULK_GATHER,  // An im2col load.
} xg_sim_event_kind;
enum { XG_SIM_GLOBAL_KINDS = XG_SIM_GLOBAL_UPDATE + 1 };

static inline uint8_t xg_sim_global_kind(xg_sim_event_kind bulk_kind) {
  return (uint8_t)((bulk_kind - XG_SIM_BULK_READ) % XG_SIM_GLOBAL_KINDS);
}

typedef struct {
  uint32_t ordinal;         // Of its instruction, among those that the warp issued.
  uint32_t subject;         // The buffer. For an arrival, which of the block's meetings it joins.
  uint16_t passes;          // Through L1.
  uint16_t sectors, lines;  // That went on to L2.
  uint8_t kind;
  bool waits_for_l2;  // If only for a line that another warp has just asked for.
} xg_sim_event;

typedef struct {
  XG_VECTOR(xg_sim_stretch) stretches;
  XG_VECTOR(xg_sim_event) events;
  uint32_t length;  // In instructions.
} xg_sim_warp_trace;

// How one block used one buffer in one way.
typedef struct {
  uint64_t low, high;     // Offsets; `high` is past the last byte, and zero if nothing was used.
  double distinct_bytes;  // In the units that memory moves.
  double l2_bytes;
  double swaps;      // Updates of single words by compare-and-swap.
  bool is_spread;    // Its addresses are not known, and may be anywhere in that range.
  bool is_indirect;  // Through indices that the kernel has loaded.
} xg_sim_block_use;

typedef struct {
  xg_sim_block_use kinds[XG_SIM_GLOBAL_KINDS];
} xg_sim_block_uses;

typedef struct {
  uint64_t index;  // Linear, in the grid.
  xg_sim_warp_trace *warps;
  XG_VECTOR(xg_sim_block_uses) buffers;  // It may end before the trace's last buffer.
  uint32_t meetings;
  // Blocks may draw tickets to find out which of them is the last, to finish their common work.
  uint32_t ticket_holders;   // How many draw from this block's first counter, or zero.
  uint32_t ticket_position;  // Of the instruction that drew.
  bool finishes;
  uint64_t known_weight;  // How many blocks it stands for, if it is not an equal part of a sample.
} xg_sim_block_trace;

// The memory from one of the kernel's pointers up to the next.
typedef struct {
  uint64_t address;
  int parameter_word;                // Which eight bytes of the parameters hold the address, or -1.
  bool is_copied_in, is_copied_out;  // By bulk copies, which go past L1.
} xg_sim_buffer;

typedef struct {
  const xg_sim_kernel *kernel;
  xg_sim_occupancy occupancy;
  XG_VECTOR(xg_sim_block_trace *) blocks;
  XG_VECTOR(xg_sim_buffer) buffers;
} xg_sim_trace;

// Adds the blocks of one or more runs of a launch to a trace, of which the occupancy is given.
typedef struct xg_sim_tracer xg_sim_tracer;
xg_sim_tracer *xg_sim_create_tracer(xg_arena *arena, const xg_device_parameters *device,
                                    xg_sim_memory *memory, const xg_sim_launch *launch,
                                    xg_sim_trace *trace);

// A sample cannot count up to the last ticket, so the tracer sets the counter before each draw.
typedef enum { XG_SIM_REAL_TICKETS, XG_SIM_FIRST_TICKETS, XG_SIM_LAST_TICKETS } xg_sim_tickets;
xg_sim_observer *xg_sim_observe_next_run(xg_sim_tracer *self, xg_sim_tickets tickets);

#endif
