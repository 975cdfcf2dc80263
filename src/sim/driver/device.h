// The devices that the simulator can play: one shipping GPU for each compute capability, or the
// one that its clock models.
#ifndef XG_SIM_DRIVER_DEVICE_H
#define XG_SIM_DRIVER_DEVICE_H

#include "core/base/data_sheets.h"
#include "sim/driver/call.h"

// The same on every device.
enum {
  XG_SIM_WARP_THREADS = 32,
  XG_SIM_MAX_BLOCK_THREADS = 1024,
  XG_SIM_MAX_BLOCK_DEPTH = 64,
  XG_SIM_MAX_GRID_HEIGHT = 65535,
  XG_SIM_REGISTER_FILE = 65536,
  XG_SIM_DEFAULT_SHARED_BYTES = 48 << 10,
};

const xg_data_sheet *xg_sim_device(void);

int64_t xg_sim_memory_capacity(void);
int xg_sim_reserved_shared_bytes(void);  // What the system takes in every block.
int xg_sim_max_shared_bytes(void);       // What one block can opt in to.
CUresult xg_sim_check_device(CUdevice device);

#endif
