// The time of data that passes between devices: a latency for each hop, and bytes over the link's
// bandwidth. The figures are from data sheets or assumed. No measurement has calibrated them.
#ifndef XG_SIM_CLOCK_LINKS_H
#define XG_SIM_CLOCK_LINKS_H

#include "core/base/device_parameters.h"
#include "core/base/simulator_control.h"

typedef struct {
  double bytes;  // Through this device's link, in its busier direction.
  int hops;      // That follow one another.
  bool crosses_hosts;
  bool is_collective;      // Otherwise a copy engine does it.
  double waiting_seconds;  // Until the last peer arrives.
} xg_sim_transfer;

xg_sim_prediction xg_sim_predict_transfer(const xg_device_parameters *device,
                                          xg_sim_transfer transfer);

#endif
