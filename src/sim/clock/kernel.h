// Predicts a kernel's time from its profile and from what L2 held.
#ifndef XG_SIM_CLOCK_KERNEL_H
#define XG_SIM_CLOCK_KERNEL_H

#include "core/base/simulator_control.h"
#include "sim/clock/l2.h"
#include "sim/clock/profile.h"

// One visit for each of the profile's buffers, as a launch with these parameters places them.
xg_sim_visit *xg_sim_list_visits(xg_arena *arena, const xg_sim_profile *profile,
                                 const void *parameters);

// After those visits, for a launch with no attributes.
xg_sim_prediction xg_sim_predict_kernel(const xg_device_parameters *device,
                                        const xg_sim_profile *profile, const xg_sim_visit *visits,
                                        xg_sim_memory_traffic traffic);

#endif
