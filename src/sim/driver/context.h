// Each device has its primary context and no other. They share one address space and one sticky
// fault, and all end when the last is released.
#ifndef XG_SIM_DRIVER_CONTEXT_H
#define XG_SIM_DRIVER_CONTEXT_H

#include "sim/driver/call.h"

CUcontext xg_sim_primary_context(int device);
CUresult xg_sim_check_context(CUcontext context);
// Drops queued work and frees all that the contexts own, which clears a sticky fault.
void xg_sim_end_context(void);

#endif
