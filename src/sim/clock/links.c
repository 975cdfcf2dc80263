#include "sim/clock/links.h"

#include <math.h>

xg_sim_prediction xg_sim_predict_transfer(const xg_device_parameters *device,
                                          xg_sim_transfer transfer) {
  double bandwidth = transfer.crosses_hosts ? device->network_bandwidth : device->peer_bandwidth;
  double latency = transfer.crosses_hosts ? device->network_latency : device->peer_latency;
  double floor = transfer.bytes / (bandwidth * device->payload_share);
  double least = (transfer.is_collective ? device->collective_time : device->launch_time) +
                 transfer.hops * latency;
  double share = fmin(1, device->collective_multiprocessors / device->multiprocessors);
  return (xg_sim_prediction){.seconds = transfer.waiting_seconds + 1e-9 * (least + floor),
                             .floor_seconds = 1e-9 * floor,
                             .bound = least > floor ? "latency" : "link",
                             .device_share = transfer.is_collective ? share : 0};
}
