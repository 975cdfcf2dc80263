// Device and pinned memory, as the driver accounts for it. The engine holds the bytes.
#ifndef XG_SIM_DRIVER_ALLOCATION_H
#define XG_SIM_DRIVER_ALLOCATION_H

#include "sim/driver/call.h"

typedef enum {
  XG_SIM_DEVICE_MEMORY,
  XG_SIM_PINNED_MEMORY,
  XG_SIM_REGISTERED_MEMORY,
} xg_sim_allocation_kind;

typedef struct {
  xg_sim_range range;
  xg_sim_allocation_kind kind;
  CUmemoryPool pool;  // NULL unless the allocation is stream-ordered.
  uint64_t serial;
  int device;
} xg_sim_allocation_record;

// On the current device.
CUresult xg_sim_allocate_device_memory(size_t size, CUmemoryPool pool, CUdeviceptr *out_address);
// Takes the allocation that begins at the address off the books. Its bytes remain.
CUresult xg_sim_retire_allocation(uint64_t address, xg_sim_allocation_kind kind,
                                  xg_sim_allocation_record *out_record);
void xg_sim_release_bytes(xg_sim_range range);  // Of a retired allocation.
void xg_sim_free_allocations(void);

// Whether the device can reach the address: it lies in device memory, live or not, or is pinned.
bool xg_sim_is_reachable(uint64_t address);
int xg_sim_owner_of(uint64_t address);  // The device that has it on its books, or -1.

// In pool.c.
void xg_sim_return_to_pool(const xg_sim_allocation_record *record);
void xg_sim_end_default_pools(void);
// What the current device's pools keep without using. It does not count as free, but is given up
// to any allocation.
int64_t xg_sim_idle_pool_bytes(void);

#endif
