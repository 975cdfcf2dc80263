// The clock predicts how long work would take on a real GPU. docs/clock.md has the method.
//
//   sampling        chooses the blocks that stand for a launch
//   trace, l1       record what their warps do, and which of their reads L1 serves
//   indirection     finds the gathers and scatters whose indices a sample may lack
//   lowering        guesses the machine instructions behind PTX's
//   schedule        orders a warp's instructions as ptxas would, and cuts them into segments
//   profile         scales the traced blocks' use of memory up to the grid
//   l2              follows what stays in L2 from one launch to the next
//   multiprocessor  plays the segments of resident blocks against pipes, queues and barriers
//   asynchronous    adds wgmma, bulk copies and mbarriers to those steps
//   kernel          joins those into a kernel's time, and says what bounds it
//   libraries       predicts copies and library calls from their shapes
//   links           predicts collectives and copies between devices
//   timeline        lets streams share the device
//
// It sees what a GPU sees: code, launches and addresses. Not thread-safe.
#ifndef XG_SIM_CLOCK_CLOCK_H
#define XG_SIM_CLOCK_CLOCK_H

#include "core/base/map.h"
#include "sim/clock/libraries.h"
#include "sim/clock/timeline.h"
#include "sim/clock/trace.h"

// All but `device` starts zeroed.
typedef struct xg_sim_clock {
  xg_device_parameters device;
  xg_sim_l2 l2;
  xg_sim_timeline timeline;
} xg_sim_clock;

// What is known of earlier launches of one module's kernels. Zeroed, it is empty.
typedef struct xg_sim_launch_history {
  xg_arena arena;
  xg_map launches;
} xg_sim_launch_history;

typedef struct {
  xg_sim_counters counters;
  xg_sim_footprint footprint;  // Valid until `scratch` is released or the memory's next launch.
  xg_sim_prediction prediction;
} xg_sim_launch_outcome;

// Runs a launch as xg_sim_run does, and predicts its time. A sample that differs from an earlier
// one only in its pointers is not run again, and has no footprint.
bool xg_sim_run_timed(xg_arena *scratch, xg_sim_clock *clock, xg_sim_launch_history *history,
                      xg_sim_memory *memory, const xg_sim_launch *launch,
                      xg_sim_occupancy occupancy, xg_sim_launch_outcome *out_outcome,
                      xg_sim_fault *out_fault);

#endif
