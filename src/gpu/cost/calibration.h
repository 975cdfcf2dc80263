// Corrects a cost table by what was measured on a device.
#ifndef XG_GPU_COST_CALIBRATION_H
#define XG_GPU_COST_CALIBRATION_H

#include "core/base/device_parameters.h"
#include "gpu/cost/table.h"

// Makes the target that device, which must be of its architecture.
void xg_calibrate_target(xg_arena *arena, xg_target *target, const xg_device_parameters *device);

#endif
