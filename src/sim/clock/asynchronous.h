// The units that work on while the warp that gave them the work goes on: the tensor cores under
// wgmma, and the engine that makes bulk copies.
//
// Each such instruction ends a segment. An mbarrier's phase is a meeting, at which warps and copies
// arrive, and which a warp may await without arriving. Only a block's own arrivals are seen: those
// from the rest of its cluster are taken to come at the same time.
#ifndef XG_SIM_CLOCK_ASYNCHRONOUS_H
#define XG_SIM_CLOCK_ASYNCHRONOUS_H

#include "sim/clock/schedule.h"
#include "sim/engine/asynchronous/boxes.h"

// Tracing.

typedef struct {
  xg_sim_range range;  // Of global memory. Empty if the box lies outside its tensor.
  xg_sim_event event;  // But for its ordinal and its subject.
} xg_sim_measured_box;

xg_sim_measured_box xg_sim_measure_box(const xg_sim_instruction *instruction, xg_sim_box box);

// Scheduling.

// Whether the instruction is one of those that this file times.
bool xg_sim_is_asynchronous(const xg_sim_instruction *instruction);
// Each gives a segment its ending: that of the instruction itself, or of one of its events. The
// second returns whether the segment also gets the transfer.
void xg_sim_end_with_instruction(const xg_device_parameters *device,
                                 const xg_sim_instruction *instruction, xg_sim_segment *segment);
bool xg_sim_end_with_event(const xg_device_parameters *device, const xg_sim_event *event,
                           xg_sim_segment *segment, xg_sim_transfer *out_transfer);

// Timing, in nanoseconds.

enum {
  XG_SIM_GROUPS_IN_FLIGHT = 8,  // An older one has certainly ended.
  // Fitted: with fewer, products with two stages come out too slow, and with more, attention that
  // overlaps its softmax too fast.
  XG_SIM_QUEUED_PRODUCTS = 4,
};

// Operations that end in order, and are committed in groups.
typedef struct {
  double end, group_ends[XG_SIM_GROUPS_IN_FLIGHT];
  uint32_t group_count;
} xg_sim_groups;

// Of one warp. Zeroed, it is none.
typedef struct {
  xg_sim_groups products, copy_reads, copies;
  double queued_products[XG_SIM_QUEUED_PRODUCTS];  // When each ends.
  uint32_t product_count;
} xg_sim_pending_work;

// For a segment that multiplies, commits or awaits groups. Returns when its warp can go on.
double xg_sim_follow_groups(const xg_device_parameters *device, const xg_sim_segment *segment,
                            xg_sim_pending_work *pending, double *tensor_pipe, double time);

// When the engine, which takes copies in turn, starts on one.
double xg_sim_start_copy(const xg_device_parameters *device, const xg_sim_segment *segment,
                         double *engine, double time);
// `served` is when the queues have served the copy, and `latency` is that of its route.
void xg_sim_end_copy(const xg_device_parameters *device, xg_sim_pending_work *pending,
                     double engine, double served, double latency, bool stores);

// The device at the frequency that its limit on power leaves it, for a kernel that would take
// `seconds` at the full one.
xg_device_parameters xg_sim_throttle(const xg_device_parameters *device, double wgmma_cycles,
                                     double seconds);

#endif
