// Device memory as the engine sees it. Each allocation has a slot of the address space to itself,
// so an address leads to its allocation by one shift, even when it is far out of bounds.
#ifndef XG_SIM_ENGINE_ALLOCATION_H
#define XG_SIM_ENGINE_ALLOCATION_H

#include "core/base/arena.h"
#include "sim/engine/memory.h"
#include "sim/engine/scratch.h"

enum { XG_SIM_SLOT_BITS = 38, XG_SIM_FIRST_SLOT = 1024, XG_SIM_PAGE_BYTES = 4096 };

typedef struct xg_sim_allocation {
  xg_sim_range range;
  uint64_t origin;  // range.begin, rounded down to 256. Bitmap and pages count from here.
  uint8_t *bytes;   // At range.begin.
  bool all_written;
  uint64_t *written;           // A bit for each byte. Ignored while all_written.
  struct xg_sim_page **pages;  // What the running launch did to each page; else all NULL.
  void *storage;               // Holds the three arrays.
  size_t storage_bytes;
  struct xg_sim_allocation *next_host_mapping;
} xg_sim_allocation;

struct xg_sim_memory {
  xg_arena arena;
  XG_VECTOR(xg_sim_allocation *) slots;  // NULL once freed.
  xg_sim_allocation *host_mappings;
  xg_sim_scratch scratch;    // Of the latest launch.
  xg_sim_scratch knowledge;  // The same for knowledge, which often ends with its cluster.
};

xg_sim_allocation *xg_sim_host_mapping_at(const xg_sim_memory *memory, uint64_t address);

// The live allocation that an address belongs or is nearest to, or NULL.
static inline xg_sim_allocation *xg_sim_allocation_near(const xg_sim_memory *memory,
                                                        uint64_t address) {
  uint64_t slot = (address >> XG_SIM_SLOT_BITS) - XG_SIM_FIRST_SLOT;
  return slot < (uint64_t)memory->slots.count ? memory->slots.items[slot]
                                              : xg_sim_host_mapping_at(memory, address);
}

static inline bool xg_sim_range_holds(xg_sim_range range, uint64_t address, uint64_t size) {
  return address >= range.begin && address <= range.end && size <= range.end - address;
}

#endif
