// A warp's trace as ptxas would have ordered it, cut into the segments that the clock times.
#ifndef XG_SIM_CLOCK_SCHEDULE_H
#define XG_SIM_CLOCK_SCHEDULE_H

#include "sim/clock/lowering.h"
#include "sim/clock/trace.h"

// What a segment asks of one buffer in one way.
typedef struct {
  uint32_t buffer;
  uint8_t kind;
  bool waits_for_l2;
  float sectors, lines;
} xg_sim_transfer;

typedef enum {
  XG_SIM_GOES_ON,
  XG_SIM_ARRIVES,  // At `meeting`, and goes on.
  XG_SIM_MEETS,    // It also waits there, for all that arrive in the trace.
  XG_SIM_FENCES,   // It waits until its stores can be seen.
  // The rest are those of asynchronous.h.
  XG_SIM_AWAITS,        // It waits for `meeting`, without arriving.
  XG_SIM_ARRIVES_LATE,  // It goes on, and arrives `unit_cycles` after its loads and copies have
                        // ended.
  XG_SIM_COPIES,        // It gives its transfer to the engine, for `unit_cycles`.
  XG_SIM_MULTIPLIES,    // It gives its tensor core `unit_cycles` of work.
  XG_SIM_COMMITS_PRODUCTS,
  XG_SIM_COMMITS_COPIES,
  XG_SIM_AWAITS_PRODUCTS,  // These three leave `pending_groups`.
  XG_SIM_AWAITS_COPY_READS,
  XG_SIM_AWAITS_COPIES,
} xg_sim_ending;

// A warp waits for some earlier loads, works, starts some transfers, and may then wait for others.
// Loads come in batches, which a warp numbers from 1, and which complete in that order.
typedef struct {
  uint32_t awaited_batch, started_batch;  // Zero for none.
  float cycles[XG_SIM_PIPE_COUNT];
  float cycles_alone;  // With the multiprocessor to itself.
  uint32_t first_transfer, transfer_count;
  union {
    uint32_t meeting, pending_groups;
  };
  float unit_cycles;
  uint8_t ending;
  bool polls;  // Its loads are repeated until other blocks have stored.
} xg_sim_segment;

typedef struct {
  const xg_sim_segment *segments;
  const xg_sim_transfer *transfers;
  int segment_count;
  double instructions;
} xg_sim_warp_schedule;

typedef struct xg_sim_scheduler xg_sim_scheduler;

xg_sim_scheduler *xg_sim_create_scheduler(xg_arena *scratch, const xg_device_parameters *device,
                                          const xg_sim_trace *trace);
xg_sim_warp_schedule xg_sim_schedule_warp(xg_arena *arena, xg_sim_scheduler *self,
                                          const xg_sim_warp_trace *trace);

#endif
