#include "sim/driver/timing.h"

#include "sim/clock/lowering.h"
#include "sim/driver/device.h"

static xg_sim_clock *clock_of(const xg_sim_execution *execution) {
  return xg_sim.clock ? &xg_sim.clock[execution->device] : NULL;
}

void xg_sim_charge_call(xg_sim_execution *execution, xg_sim_call call) {
  xg_sim_clock *clock = clock_of(execution);
  if (clock) execution->cost = xg_sim_predict_call(&clock->device, &clock->l2, call);
}

void xg_sim_charge_transfer(xg_sim_execution *execution, xg_sim_transfer transfer) {
  if (!xg_sim.clock) return;
  execution->cost = xg_sim_predict_transfer(&xg_sim.clock->device, transfer);
  execution->has_priority = true;
}

void xg_sim_charge_condition(xg_sim_execution *execution) {
  if (!xg_sim.clock) return;
  execution->cost =
      (xg_sim_prediction){.seconds = xg_sim.clock->device.condition_time * 1e-9, .bound = "launch"};
}

void xg_sim_spend_time(xg_sim_vector_clock *clock, const xg_sim_execution *execution) {
  if (!xg_sim.clock || execution->cost.seconds == 0) return;
  xg_sim_timeline *timeline = &clock_of(execution)->timeline;
  clock->seconds =
      execution->has_priority
          ? xg_sim_place_at_once(timeline, clock->seconds, &execution->cost)
          : xg_sim_place_on_timeline(timeline, xg_sim.clock->device.dispatch_time * 1e-9,
                                     clock->seconds, &execution->cost);
  if (!execution->is_signal) clock->last_work = execution->cost;
}

// Each quarter of a multiprocessor has its own registers, and deals them eight a thread at a time.
static xg_sim_occupancy find_occupancy(const xg_sim_loaded_function *function,
                                       const xg_sim_launch *launch) {
  int threads = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
  int64_t warps = xg_ceil_divide(threads, XG_SIM_WARP_THREADS);
  int64_t warps_in_quarter = XG_SIM_REGISTER_FILE / XG_SIM_QUARTERS /
                             (xg_round_up(function->registers, 8) * XG_SIM_WARP_THREADS);
  int64_t resident = xg_min(xg_sim_resident_blocks(function, threads, launch->dynamic_shared_bytes),
                            warps_in_quarter * XG_SIM_QUARTERS / warps);
  return (xg_sim_occupancy){
      .blocks = (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
      .warps = (int)warps,
      .registers = function->registers,
      .shared_bytes = (int)(launch->kernel->static_shared_bytes + launch->dynamic_shared_bytes),
      .resident_blocks = (int)xg_max(resident, 1),
      .is_cooperative = launch->attributes.is_cooperative};
}

bool xg_sim_run_and_charge(xg_arena *scratch, xg_sim_execution *execution,
                           const xg_sim_loaded_function *function, const xg_sim_launch *launch,
                           xg_sim_launch_outcome *out_outcome) {
  if (!xg_sim.clock)
    return xg_sim_run(xg_sim.memory, launch, &out_outcome->counters, &out_outcome->footprint,
                      execution->fault);
  if (!xg_sim_run_timed(scratch, clock_of(execution), function->history, xg_sim.memory, launch,
                        find_occupancy(function, launch), out_outcome, execution->fault))
    return false;
  execution->cost = out_outcome->prediction;
  return true;
}
