// Which device and driver the simulator plays. core/base/simulator_control.h lists the settings.
#ifndef XG_SIM_DRIVER_SETTINGS_H
#define XG_SIM_DRIVER_SETTINGS_H

#include "core/base/simulator_control.h"

void xg_sim_read_environment(void);
// The name of a variable whose value was not understood, or NULL.
const char *xg_sim_bad_variable(void);
const char *xg_sim_model_fault(void);  // What is wrong with XLA_GPU_SIM_MODEL, or NULL.
bool xg_sim_apply_settings(const xg_sim_settings *settings);  // False if they are not valid.

#endif
