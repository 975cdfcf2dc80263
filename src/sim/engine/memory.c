#include "sim/engine/memory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "sim/engine/allocation.h"
#include "sim/engine/bitmap.h"

enum { ALIGNMENT = 256, LEAST_MAPPED_BYTES = 1 << 20, MOST_SLOTS = 1 << 25 };

// Room below an allocation, so that a negative index is blamed on the right one.
static const uint64_t offset_in_slot = ((uint64_t)1 << 36) + ALIGNMENT;
static const uint64_t largest_allocation = (uint64_t)1 << 37;

bool xg_sim_fail(xg_sim_fault *out_fault, xg_sim_fault_kind kind, const char *format, ...) {
  if (!out_fault) return false;
  va_list arguments;
  va_start(arguments, format);
  out_fault->kind = kind;
  vsnprintf(out_fault->message, sizeof out_fault->message, format, arguments);
  va_end(arguments);
  return false;
}

static void *reserve_zeros(size_t size) {
  if (size < LEAST_MAPPED_BYTES) return calloc(1, size);
  void *bytes =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return bytes == MAP_FAILED ? NULL : bytes;
}

// Keeps the bytes at `host_bytes`, or in storage of its own if that is NULL.
static xg_sim_allocation *create_allocation(uint64_t address, uint64_t size, void *host_bytes) {
  size_t span = (size_t)xg_round_up((int64_t)(address % ALIGNMENT + size + 1), ALIGNMENT);
  size_t data_bytes = host_bytes ? 0 : span, bitmap_bytes = span / 8;
  size_t total = data_bytes + bitmap_bytes + (span / XG_SIM_PAGE_BYTES + 1) * sizeof(void *);
  xg_sim_allocation *allocation = malloc(sizeof *allocation);
  uint8_t *storage = allocation ? reserve_zeros(total) : NULL;
  if (!storage) {
    free(allocation);
    return NULL;
  }
  *allocation = (xg_sim_allocation){
      .range = {address, address + size},
      .origin = address - address % ALIGNMENT,
      .bytes = host_bytes ? host_bytes : storage,
      .all_written = host_bytes != NULL,
      .written = (uint64_t *)(storage + data_bytes),
      .pages = (struct xg_sim_page **)(storage + data_bytes + bitmap_bytes),
      .storage = storage,
      .storage_bytes = total,
  };
  return allocation;
}

static void destroy_allocation(xg_sim_allocation *allocation) {
  if (!allocation) return;
  if (allocation->storage_bytes < LEAST_MAPPED_BYTES)
    free(allocation->storage);
  else
    munmap(allocation->storage, allocation->storage_bytes);
  free(allocation);
}

xg_sim_memory *xg_sim_memory_create(void) { return calloc(1, sizeof(xg_sim_memory)); }

void xg_sim_memory_destroy(xg_sim_memory *memory) {
  if (!memory) return;
  for (int slot = 0; slot < memory->slots.count; slot++)
    destroy_allocation(memory->slots.items[slot]);
  for (xg_sim_allocation *mapping = memory->host_mappings, *next; mapping; mapping = next) {
    next = mapping->next_host_mapping;
    destroy_allocation(mapping);
  }
  xg_sim_scratch_release(&memory->scratch);
  xg_sim_scratch_release(&memory->knowledge);
  xg_arena_release(&memory->arena);
  free(memory);
}

uint64_t xg_sim_allocate(xg_sim_memory *memory, uint64_t size) {
  if (size > largest_allocation || memory->slots.count == MOST_SLOTS) return 0;
  uint64_t slot = (uint64_t)memory->slots.count + XG_SIM_FIRST_SLOT;
  uint64_t address = (slot << XG_SIM_SLOT_BITS) + offset_in_slot;
  xg_sim_allocation *allocation = create_allocation(address, size, NULL);
  if (!allocation) return 0;
  XG_PUSH(&memory->arena, &memory->slots, allocation);
  return address;
}

void xg_sim_map_host(xg_sim_memory *memory, void *pointer, uint64_t size) {
  xg_sim_allocation *mapping = create_allocation((uintptr_t)pointer, size, pointer);
  if (!mapping) return;
  mapping->next_host_mapping = memory->host_mappings;
  memory->host_mappings = mapping;
}

xg_sim_allocation *xg_sim_host_mapping_at(const xg_sim_memory *memory, uint64_t address) {
  xg_sim_allocation *mapping = memory->host_mappings;
  while (mapping && !xg_sim_range_holds(mapping->range, address, 1))
    mapping = mapping->next_host_mapping;
  return mapping;
}

static xg_sim_allocation *allocation_holding(const xg_sim_memory *memory, uint64_t address,
                                             uint64_t size, xg_sim_fault *out_fault) {
  xg_sim_allocation *allocation = xg_sim_allocation_near(memory, address);
  if (allocation && xg_sim_range_holds(allocation->range, address, size)) return allocation;
  if (allocation)
    xg_sim_fail(out_fault, XG_SIM_FAULT_OUT_OF_BOUNDS,
                "out of bounds: %" PRIu64 " bytes at offset %" PRId64
                " of a global allocation of %" PRIu64 " bytes",
                size, (int64_t)(address - allocation->range.begin),
                allocation->range.end - allocation->range.begin);
  else if ((address >> XG_SIM_SLOT_BITS) - XG_SIM_FIRST_SLOT < (uint64_t)memory->slots.count)
    xg_sim_fail(out_fault, XG_SIM_FAULT_USE_AFTER_FREE,
                "use after free: address 0x%" PRIx64 " is in an allocation that was freed",
                address);
  else
    xg_sim_fail(out_fault, XG_SIM_FAULT_OUT_OF_BOUNDS,
                "out of bounds: address 0x%" PRIx64 " is in no allocation", address);
  return NULL;
}

bool xg_sim_free(xg_sim_memory *memory, uint64_t address, xg_sim_fault *out_fault) {
  xg_sim_allocation *allocation = allocation_holding(memory, address, 0, out_fault);
  if (!allocation) return false;
  if (address != allocation->range.begin)
    return xg_sim_fail(out_fault, XG_SIM_FAULT_OUT_OF_BOUNDS,
                       "address 0x%" PRIx64 " is not the start of its allocation", address);
  if (xg_sim_is_device_address(address)) {
    memory->slots.items[(address >> XG_SIM_SLOT_BITS) - XG_SIM_FIRST_SLOT] = NULL;
  } else {
    xg_sim_allocation **link = &memory->host_mappings;
    while (*link != allocation) link = &(*link)->next_host_mapping;
    *link = allocation->next_host_mapping;
  }
  destroy_allocation(allocation);
  return true;
}

bool xg_sim_find_allocation(const xg_sim_memory *memory, uint64_t address,
                            xg_sim_range *out_range) {
  const xg_sim_allocation *allocation = allocation_holding(memory, address, 1, NULL);
  if (allocation) *out_range = allocation->range;
  return allocation != NULL;
}

void *xg_sim_resolve(xg_sim_memory *memory, uint64_t address, uint64_t size,
                     xg_sim_fault *out_fault) {
  xg_sim_allocation *allocation = allocation_holding(memory, address, size, out_fault);
  return allocation ? allocation->bytes + (address - allocation->range.begin) : NULL;
}

// The first address in [begin, end) that was written, or was not; `end` if there is none.
static uint64_t find_byte(const xg_sim_allocation *allocation, uint64_t begin, uint64_t end,
                          bool written) {
  if (allocation->all_written) return written ? begin : end;
  uint64_t origin = allocation->origin;
  return origin + xg_sim_find_bit(allocation->written, begin - origin, end - origin, written);
}

bool xg_sim_check_written(xg_sim_memory *memory, uint64_t address, uint64_t size,
                          xg_sim_fault *out_fault) {
  const xg_sim_allocation *allocation = allocation_holding(memory, address, size, out_fault);
  if (!allocation) return false;
  uint64_t unwritten = find_byte(allocation, address, address + size, false);
  if (unwritten == address + size) return true;
  return xg_sim_fail(out_fault, XG_SIM_FAULT_UNWRITTEN,
                     "read of unwritten memory: nothing wrote the byte at offset %" PRIu64
                     " of a global allocation of %" PRIu64 " bytes",
                     unwritten - allocation->range.begin,
                     allocation->range.end - allocation->range.begin);
}

static void mark(xg_sim_allocation *allocation, uint64_t begin, uint64_t end, bool written) {
  if (!allocation || begin == end || !xg_sim_is_device_address(begin)) return;
  xg_sim_range whole = allocation->range;
  if (written && begin == whole.begin && end == whole.end) allocation->all_written = true;
  if (written && allocation->all_written) return;
  if (allocation->all_written)
    xg_sim_fill_bits(allocation->written, 0, whole.end - whole.begin, true);
  allocation->all_written = false;
  xg_sim_fill_bits(allocation->written, begin - whole.begin, end - whole.begin, written);
  // The last piece of an upload spares every later load a look at the bitmap.
  if (written && end == whole.end)
    allocation->all_written = find_byte(allocation, whole.begin, end, false) == end;
}

void xg_sim_mark_written(xg_sim_memory *memory, uint64_t address, uint64_t size) {
  mark(allocation_holding(memory, address, size, NULL), address, address + size, true);
}

void xg_sim_mark_unwritten(xg_sim_memory *memory, uint64_t address, uint64_t size) {
  mark(allocation_holding(memory, address, size, NULL), address, address + size, false);
}

bool xg_sim_copy(xg_sim_memory *memory, uint64_t destination, uint64_t source, uint64_t size,
                 xg_sim_fault *out_fault) {
  xg_sim_allocation *from = allocation_holding(memory, source, size, out_fault);
  xg_sim_allocation *to = from ? allocation_holding(memory, destination, size, out_fault) : NULL;
  if (!to) return false;
  memmove(to->bytes + (destination - to->range.begin), from->bytes + (source - from->range.begin),
          size);
  // The two ranges may overlap, so all the gaps are found before any is marked.
  xg_arena arena = {0};
  XG_VECTOR(xg_sim_range) gaps = {0};
  for (uint64_t at = source, end = source + size; (at = find_byte(from, at, end, false)) < end;) {
    uint64_t gap_end = find_byte(from, at, end, true);
    XG_PUSH(&arena, &gaps, (xg_sim_range){at - source, gap_end - source});
    at = gap_end;
  }
  mark(to, destination, destination + size, true);
  for (int gap = 0; gap < gaps.count; gap++)
    mark(to, destination + gaps.items[gap].begin, destination + gaps.items[gap].end, false);
  xg_arena_release(&arena);
  return true;
}
