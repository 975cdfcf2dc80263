// Calibration files: making one, and finding the one that a compilation is to use.
#ifndef XG_API_COMPILER_CALIBRATION_H
#define XG_API_COMPILER_CALIBRATION_H

#include "gpu/target/target.h"
#include "streams/executor.h"

// Corrects the target by the first that there is of: the file that XLA_GPU_CALIBRATION names, one
// that the simulator's clock plays, and the device's own. `hardware` may be NULL.
xg_status xg_apply_calibration(xg_arena *arena, const xg_hardware *hardware, xg_target *target);

#endif
