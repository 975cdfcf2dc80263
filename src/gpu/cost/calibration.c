// The table was fitted to an H200's kernels, and its rows are seldom quite what a probe measures.
// So a row is the H200's, times the ratio of the device's parameter to the H200's.
#include "gpu/cost/calibration.h"

#include <math.h>

#include "core/base/device_models.h"

static void adopt_size(xg_arena *arena, xg_target *target, const xg_device_parameters *device) {
  xg_resize_target(arena, target, (int)device->multiprocessors, xg_peak_bytes_per_second(device),
                   (int64_t)device->l2_bytes);
}

static const xg_cost_table *h200_costs(xg_arena *arena) {
  xg_target h200;
  xg_status_free(xg_target_describe((int)xg_h200_parameters.compute_capability, &h200));
  adopt_size(arena, &h200, &xg_h200_parameters);
  return h200.costs;
}

static double issued_lanes(const xg_device_parameters *device) {
  return fmin(device->fma_lanes, device->issue_rate * XG_WARP_SIZE);
}

#define RATIO(parameter) (device->parameter / xg_h200_parameters.parameter)

// Peaks stay peaks, and the shares of them take the measurements.
static void calibrate_rates(xg_cost_table *costs, const xg_cost_table *h200,
                            const xg_device_parameters *device, const xg_data_sheet *sheet) {
  double cycles = RATIO(multiprocessors) * RATIO(frequency);
  costs->memory_share = h200->memory_share * h200->bytes_per_second * RATIO(memory_bandwidth) /
                        costs->bytes_per_second;
  costs->operations_per_second = xg_cycles_per_second(device) * sheet->fma_lanes;
  costs->issue_share = h200->issue_share * issued_lanes(device) /
                       issued_lanes(&xg_h200_parameters) * xg_h200_parameters.fma_lanes /
                       sheet->fma_lanes;
  costs->tensor_operations_per_second = xg_tensor_operations_per_second(device);
  double tensor = costs->tensor_operations_per_second / h200->tensor_operations_per_second;
  costs->mma_share = h200->mma_share * cycles * RATIO(mma_operations) / tensor;
  costs->library_share = h200->library_share * RATIO(library_16_bit_rate) / tensor;
  // The same limit on power holds back cuBLAS's wgmma and ours.
  costs->wgmma_share = h200->wgmma_share * costs->library_share / h200->library_share;
  costs->l1_bytes_per_second = h200->l1_bytes_per_second * cycles * RATIO(l1_passes);
  costs->l2_bytes_per_second = h200->l2_bytes_per_second * RATIO(l2_read_bandwidth);
  costs->atomic_sectors_per_second = h200->atomic_sectors_per_second * RATIO(atomic_rate);
}

static void calibrate_times(xg_cost_table *costs, const xg_cost_table *h200,
                            const xg_device_parameters *device) {
  costs->launch_seconds = h200->launch_seconds * RATIO(launch_time);
  costs->block_start_seconds = h200->block_start_seconds / RATIO(block_rate);
  costs->while_trip_seconds = h200->while_trip_seconds * RATIO(condition_time);
  costs->memory_latency_seconds = h200->memory_latency_seconds * RATIO(memory_latency);
  costs->block_wait_seconds = h200->block_wait_seconds * RATIO(l2_latency);
  costs->collision_seconds = h200->collision_seconds * RATIO(atomic_sector_time);
}

void xg_calibrate_target(xg_arena *arena, xg_target *target, const xg_device_parameters *device) {
  const xg_cost_table *h200 = h200_costs(arena);
  adopt_size(arena, target, device);
  xg_cost_table *costs = XG_COPY_ARRAY(arena, target->costs, 1);
  calibrate_rates(costs, h200, device, xg_find_data_sheet(target->architecture));
  calibrate_times(costs, h200, device);
  target->costs = costs;
  target->model = xg_arena_printf(arena, "%s", device->name);
}
