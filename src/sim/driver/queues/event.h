// What events tell the simulator's control table.
#ifndef XG_SIM_DRIVER_QUEUES_EVENT_H
#define XG_SIM_DRIVER_QUEUES_EVENT_H

#include "sim/driver/call.h"

// Zeros unless the event has completed after some work, with the clock on.
xg_sim_prediction xg_sim_work_before(CUevent handle);

#endif
