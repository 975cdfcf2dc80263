// The attributes of a launch: its cluster, and whether it is cooperative or dependent.
#ifndef XG_SIM_DRIVER_LAUNCH_ATTRIBUTES_H
#define XG_SIM_DRIVER_LAUNCH_ATTRIBUTES_H

#include "sim/driver/module.h"

CUresult xg_sim_apply_attribute(CUlaunchAttributeID name, const CUlaunchAttributeValue *value,
                                xg_sim_launch_attributes *attributes);
// Checks them against the kernel's directives, the rest of the launch and the device.
CUresult xg_sim_check_attributes(const xg_sim_loaded_function *function,
                                 const xg_sim_launch *launch);

#endif
