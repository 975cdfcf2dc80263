// Measures a device's parameters, each with a kernel that one thing alone holds back.
#ifndef XG_STREAMS_CALIBRATION_PROBES_H
#define XG_STREAMS_CALIBRATION_PROBES_H

#include "core/base/device_parameters.h"
#include "streams/executor.h"

// Gives the device's size and what the probes found, and leaves the other parameters zero. A
// simulator needs its clock and sampling.
xg_status xg_probe_device(xg_executor *executor, xg_device_parameters *out_found);

#endif
