#include "sim/driver/handles.h"

// Generations run from 1 and wrap. Free slots wait in line, so a handle recurs as late as can be.
enum { SLOT_BITS = 22, SLOT_MASK = (1 << SLOT_BITS) - 1, LAST_GENERATION = 511, SPARE_SLOTS = 256 };

typedef struct {
  const xg_sim_kind *kind;  // NULL if the slot is free.
  void *object;
  uint32_t generation, next_free;
  int device;
} slot;

static struct {
  slot *slots;
  size_t count, capacity;
  uint32_t first_free, last_free, free_count;
} table;

static uint32_t take_slot(void) {
  if (table.free_count > SPARE_SLOTS) {
    uint32_t index = table.first_free;
    table.first_free = table.slots[index].next_free;
    table.free_count--;
    return index;
  }
  if (table.count > SLOT_MASK) abort();  // Like the host's memory, these do not run out in use.
  table.slots = xg_sim_reserve(table.slots, &table.capacity, table.count + 1, sizeof(slot));
  table.slots[table.count] = (slot){0};
  return (uint32_t)table.count++;
}

static void close_slot(uint32_t index) {
  slot closed = table.slots[index];
  table.slots[index].kind = NULL;
  table.slots[index].object = NULL;
  *(table.free_count++ ? &table.slots[table.last_free].next_free : &table.first_free) = index;
  table.last_free = index;
  if (!closed.kind->destroy) return;
  xg_sim.totals.live_handles--;
  closed.kind->destroy(closed.object);
}

void *xg_sim_open_handle(const xg_sim_kind *kind, void *object) {
  uint32_t index = take_slot();
  uint32_t generation = table.slots[index].generation % LAST_GENERATION + 1;
  table.slots[index] = (slot){
      .kind = kind, .object = object, .generation = generation, .device = xg_sim_current_device()};
  if (kind->destroy) xg_sim.totals.live_handles++;
  return xg_sim_as_pointer(generation << SLOT_BITS | index);
}

void xg_sim_close_handle(const void *handle) { close_slot((uintptr_t)handle & SLOT_MASK); }

void xg_sim_close_handles(bool only_of_context) {
  for (uint32_t i = 0; i < table.count; i++) {
    const xg_sim_kind *kind = table.slots[i].kind;
    if (!kind || !kind->destroy || (only_of_context && kind->outlives_context)) continue;
    xg_sim.totals.abandoned++;
    close_slot(i);
  }
}

bool xg_sim_is_live(const xg_sim_kind *kind, const void *handle) {
  uintptr_t index = (uintptr_t)handle & SLOT_MASK, generation = (uintptr_t)handle >> SLOT_BITS;
  return index < table.count && table.slots[index].kind == kind &&
         table.slots[index].generation == generation;
}

void *xg_sim_find_object(const xg_sim_kind *kind, const void *handle) {
  if (xg_sim_is_live(kind, handle)) return table.slots[(uintptr_t)handle & SLOT_MASK].object;
  xg_sim_explain("%p is not a live %s", handle, kind->noun);
  return NULL;
}

CUresult xg_sim_check_owner(const void *handle, int device) {
  const slot *found = &table.slots[(uintptr_t)handle & SLOT_MASK];
  XG_SIM_REQUIRE_OR(CUDA_ERROR_INVALID_HANDLE, found->device == device,
                    "the %s belongs to device %d, and is used on device %d", found->kind->noun,
                    found->device, device);
  return CUDA_SUCCESS;
}

CUresult xg_sim_destroy_object(const xg_sim_kind *kind, const void *handle) {
  if (!xg_sim_find_object(kind, handle)) return CUDA_ERROR_INVALID_HANDLE;
  xg_sim_close_handle(handle);
  return xg_sim_deferred_error();
}
