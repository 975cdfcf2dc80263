// Where the driver meets the clock. Tasks say what they cost, and vector clocks carry the time at
// which their work ends, so streams, events and graphs order times as they order accesses.
#ifndef XG_SIM_DRIVER_TIMING_H
#define XG_SIM_DRIVER_TIMING_H

#include "sim/clock/clock.h"
#include "sim/clock/links.h"
#include "sim/driver/module.h"
#include "sim/driver/queues/ordering.h"

// All of these do nothing while the clock is off.
void xg_sim_charge_call(xg_sim_execution *execution, xg_sim_call call);
void xg_sim_charge_transfer(xg_sim_execution *execution, xg_sim_transfer transfer);
void xg_sim_charge_condition(xg_sim_execution *execution);
// Advances a clock past a task that has run.
void xg_sim_spend_time(xg_sim_vector_clock *clock, const xg_sim_execution *execution);

// Runs a launch as xg_sim_run does, and charges for it. The footprint may lie in `scratch`.
bool xg_sim_run_and_charge(xg_arena *scratch, xg_sim_execution *execution,
                           const xg_sim_loaded_function *function, const xg_sim_launch *launch,
                           xg_sim_launch_outcome *out_outcome);

#endif
