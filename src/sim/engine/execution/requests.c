#include "sim/engine/execution/requests.h"

#include <inttypes.h>
#include <string.h>

#include "sim/engine/arithmetic/vectors.h"
#include "sim/engine/bitmap.h"
#include "sim/engine/checks/shadow.h"
#include "sim/engine/execution/clusters.h"

static const char *const space_names[] = {[XG_SIM_GLOBAL] = "global",
                                          [XG_SIM_SHARED] = "shared",
                                          [XG_SIM_LOCAL] = "local",
                                          [XG_SIM_PARAMETER] = "parameter"};

XG_SIM_INLINE void relate_neighbours(xg_sim_request *request, const uint32_t *low,
                                     const uint32_t *high) {
  // No row begins its storage, so the word before one may be read. Lane 0's step is not used.
  uint32_t steps[XG_SIM_LANES];
  for (int lane = 0; lane < XG_SIM_LANES; lane++)
    steps[lane] = (low[lane] - low[lane - 1]) | -(uint32_t)(low[lane] < low[lane - 1]);
  for (int lane = 0; high && lane < XG_SIM_LANES; lane++)
    steps[lane] |= -(uint32_t)(high[lane] != high[lane - 1]);
  uint32_t pairs = request->mask & request->mask << 1;
  request->consecutive = xg_sim_lanes_equal(steps, request->size) & pairs;
  request->repeated = request->consecutive == pairs ? 0 : xg_sim_lanes_equal(steps, 0) & pairs;
}

XG_SIM_INLINE void prepare_request(xg_sim_request *request, const xg_sim_warp *warp,
                                   xg_sim_form form, xg_sim_operand base, int64_t offset,
                                   uint32_t size, uint32_t mask) {
  request->form = form;
  request->mask = mask;
  request->size = size;
  const uint32_t *restrict low = xg_sim_row(warp, base);
  uint64_t *restrict addresses = request->addresses;
  relate_neighbours(request, low, form.space <= XG_SIM_GLOBAL ? low + XG_SIM_LANES : NULL);
  if (form.space <= XG_SIM_GLOBAL) {  // The decoder makes sure that the base is wide.
    for (int lane = 0; lane < XG_SIM_LANES; lane++)
      addresses[lane] = (low[lane] | (uint64_t)low[XG_SIM_LANES + lane] << 32) + (uint64_t)offset;
    return;
  }
  xg_sim_space space = form.space;
  // A function that takes the address of its parameter gets a local one.
  if (space == XG_SIM_PARAMETER && low[xg_sim_first_lane(mask)] < XG_SIM_PARAMETER_BASE / 2)
    space = XG_SIM_LOCAL;
  uint64_t window = xg_sim_window(space);
  for (int lane = 0; lane < XG_SIM_LANES; lane++)
    addresses[lane] = window | (uint32_t)(low[lane] + (uint32_t)offset);
}

XG_SIM_VECTORIZED static void prepare_in_vectors(xg_sim_request *request, const xg_sim_warp *warp,
                                                 xg_sim_form form, xg_sim_operand base,
                                                 int64_t offset, uint32_t size, uint32_t mask) {
  prepare_request(request, warp, form, base, offset, size, mask);
}

void xg_sim_prepare_request(xg_sim_request *request, const xg_sim_warp *warp, xg_sim_form form,
                            xg_sim_operand base, int64_t offset, uint32_t size, uint32_t mask) {
  if (xg_sim_has_vectors())
    prepare_in_vectors(request, warp, form, base, offset, size, mask);
  else
    prepare_request(request, warp, form, base, offset, size, mask);
}

XG_SIM_INLINE xg_sim_access access_of(const xg_sim_warp *warp, const xg_sim_request *request,
                                      uint32_t lane) {
  uint64_t generic = request->addresses[lane];
  xg_sim_space space =
      request->form.space == XG_SIM_GLOBAL ? XG_SIM_GLOBAL : xg_sim_space_of(generic);
  uint64_t address = generic - xg_sim_window(space);
  if (address & (request->size - 1))
    xg_sim_raise(warp, lane, XG_SIM_FAULT_MISALIGNED,
                 "misaligned access: %u bytes at %s address 0x%" PRIx64, request->size,
                 space_names[space], address);
  return (xg_sim_access){
      .address = address,
      .length = request->size,
      .size = request->size,
      .lane = lane,
      .space = space,
      .scope = request->form.scope,
      .may_be_remote = !request->form.space || request->form.flags & XG_SIM_IN_CLUSTER};
}

xg_sim_access xg_sim_access_of(const xg_sim_warp *warp, const xg_sim_request *request,
                               uint32_t lane) {
  return access_of(warp, request, lane);
}

XG_SIM_INLINE xg_sim_variable variable_near(const xg_sim_machine *machine, xg_sim_space space,
                                            uint64_t address) {
  const xg_sim_variables *variables = &machine->program->variables[space];
  if (space == XG_SIM_SHARED && (address + 512 < variables->begin || !variables->count)) {
    uint64_t begin = XG_SIM_DYNAMIC_SHARED_BASE;
    return (xg_sim_variable){"dynamic shared memory",
                             {begin, begin + machine->launch->dynamic_shared_bytes}};
  }
  if (!variables->count) return (xg_sim_variable){.name = "nothing"};
  const xg_sim_variable *nearest = variables->items;
  for (int count = variables->count; count > 1; count -= count / 2)
    if (nearest[count / 2].range.begin <= address) nearest += count / 2;
  return *nearest;
}

xg_sim_variable xg_sim_variable_near(const xg_sim_machine *machine, xg_sim_space space,
                                     uint64_t address) {
  return variable_near(machine, space, address);
}

// Reports the first lane of an access that fails a check of global memory.
_Noreturn static void blame_global(const xg_sim_warp *warp, const xg_sim_access *access,
                                   bool reads) {
  xg_sim_memory *memory = warp->machine->memory;
  for (uint32_t done = 0; done < access->length; done += access->size) {
    xg_sim_fault fault;
    uint64_t address = access->address + done, size = xg_min(access->size, access->length);
    if (reads ? !xg_sim_check_written(memory, address, size, &fault)
              : !xg_sim_resolve(memory, address, size, &fault))
      xg_sim_raise(warp, access->lane + done / access->size, fault.kind, "%s", fault.message);
  }
  // Each lane is within some allocation, but not all within one.
  xg_sim_raise(warp, access->lane, XG_SIM_FAULT_OUT_OF_BOUNDS,
               "out of bounds: the lanes after it run on into another allocation");
}

_Noreturn static void blame_variable(const xg_sim_warp *warp, const xg_sim_access *access,
                                     xg_sim_variable variable) {
  uint32_t done = 0, size = (uint32_t)xg_min(access->size, access->length);
  while (xg_sim_range_holds(variable.range, access->address + done, size)) done += size;
  xg_sim_raise(warp, access->lane + done / size, XG_SIM_FAULT_OUT_OF_BOUNDS,
               "out of bounds in %s space: %u bytes at offset %" PRId64
               " of %.200s, which has %" PRIu64 " bytes",
               space_names[access->space], size,
               (int64_t)(access->address + done - variable.range.begin), variable.name,
               variable.range.end - variable.range.begin);
}

XG_SIM_INLINE void locate(const xg_sim_warp *warp, xg_sim_access *access) {
  const xg_sim_machine *machine = warp->machine;
  uint64_t address = access->address;
  if (access->space == XG_SIM_GLOBAL) {
    xg_sim_allocation *allocation = xg_sim_allocation_near(machine->memory, address);
    if (!allocation || !xg_sim_range_holds(allocation->range, address, access->length))
      blame_global(warp, access, false);
    access->allocation = allocation;
    access->bytes = allocation->bytes + (address - allocation->range.begin);
    return;
  }
  access->owner = warp->block;
  if (access->space == XG_SIM_SHARED && address >> XG_SIM_RANK_SHIFT && access->may_be_remote) {
    xg_sim_locate_remote(warp, access);
    address = access->address;
  }
  xg_sim_variable variable = variable_near(machine, access->space, address);
  if (!xg_sim_range_holds(variable.range, address, access->length))
    blame_variable(warp, access, variable);
  if (access->space == XG_SIM_SHARED) {
    access->bytes = access->owner->shared + address;
  } else if (access->space == XG_SIM_LOCAL) {
    size_t frame = machine->program->variables[XG_SIM_LOCAL].end;
    access->bytes = warp->local + access->lane * frame + address;
  } else {
    access->bytes = (uint8_t *)machine->launch->parameters + (address - XG_SIM_PARAMETER_BASE);
  }
}

void xg_sim_locate(const xg_sim_warp *warp, xg_sim_access *access) { locate(warp, access); }

XG_SIM_INLINE void require_written(const xg_sim_warp *warp, const xg_sim_access *access) {
  const xg_sim_allocation *allocation = access->allocation;
  if (!allocation || allocation->all_written || warp->machine->is_sampled) return;
  uint64_t begin = access->address - allocation->origin, end = begin + access->length;
  if (xg_sim_find_bit(allocation->written, begin, end, false) < end)
    blame_global(warp, access, true);
}

void xg_sim_require_written(const xg_sim_warp *warp, const xg_sim_access *access) {
  require_written(warp, access);
}

XG_SIM_INLINE bool is_common_to_threads(xg_sim_space space) { return space <= XG_SIM_SHARED; }

XG_SIM_INLINE uint32_t without_lanes_below(uint32_t mask, uint32_t lane) {
  return (uint32_t)((uint64_t)mask >> lane << lane);
}

// A call of memcpy costs more than the copy for the sizes of one lane.
XG_SIM_INLINE void copy_bytes(uint8_t *destination, const uint8_t *source, uint32_t length) {
  switch (length) {
    case 2: memcpy(destination, source, 2); break;
    case 4: memcpy(destination, source, 4); break;
    case 8: memcpy(destination, source, 8); break;
    case 16: memcpy(destination, source, 16); break;
    default: memcpy(destination, source, length);
  }
}

// The first guess of a compare-and-swap loop may be anything, and its word may be only partly ours.
static void read_guesses(xg_sim_warp *warp, xg_sim_request *request) {
  XG_SIM_EACH_LANE(lane, request->mask) {
    xg_sim_access access = access_of(warp, request, lane);
    if (access.size == 4) access.length = 1;
    locate(warp, &access);
    memcpy(request->data + (size_t)lane * access.size, access.bytes, access.size);
  }
}

// Scattered lanes each miss the host's cache, for their data and their shadow. This overlaps them.
static void prefetch_scattered(const xg_sim_warp *warp, const xg_sim_request *request) {
  uint32_t leaders = request->mask & ~request->consecutive & ~request->repeated;
  uint32_t later = leaders & (leaders - 1);
  if (request->form.space != XG_SIM_GLOBAL || !(later & (later - 1))) return;
  const xg_sim_allocation *allocation =
      xg_sim_allocation_near(warp->machine->memory, request->addresses[xg_sim_first_lane(leaders)]);
  XG_SIM_EACH_LANE(lane, allocation ? leaders : 0) {
    uint64_t address = request->addresses[lane], offset = address - allocation->origin;
    if (!xg_sim_range_holds(allocation->range, address, 1)) continue;
    const xg_sim_page *page = allocation->pages[offset / XG_SIM_PAGE_BYTES];
    __builtin_prefetch(allocation->bytes + (address - allocation->range.begin));
    if (page) __builtin_prefetch(page->uses[offset % XG_SIM_PAGE_BYTES / 64]);
  }
}

// `bytes` is where the address `origin` lies.
XG_SIM_INLINE uint32_t copy_lanes(xg_sim_request *request, uint32_t lanes, const uint8_t *bytes,
                                  uint64_t origin) {
  uint32_t size = request->size;
  XG_SIM_EACH_LANE(lane, lanes) {
    copy_bytes(request->data + (size_t)lane * size, bytes + (request->addresses[lane] - origin),
               size);
  }
  return lanes;
}

// Returns the lanes that a short cut has served. The rest need the full checks.
static uint32_t read_lone_lanes(xg_sim_warp *warp, xg_sim_request *request, uint32_t mask) {
  uint32_t followers = request->consecutive | request->repeated;
  uint32_t lone = mask & ~followers & ~(followers >> 1);
  if (!lone || request->form.scope) return 0;
  uint64_t first = request->addresses[xg_sim_first_lane(lone)];
  if (request->form.space == XG_SIM_SHARED && !warp->asynchronous) {
    uint64_t window = xg_sim_window(XG_SIM_SHARED);
    xg_sim_range variable = variable_near(warp->machine, XG_SIM_SHARED, first - window).range;
    return copy_lanes(request, xg_sim_track_lone_reads(warp, request, lone, variable),
                      warp->block->shared, window);
  }
  if (request->form.space != XG_SIM_GLOBAL || !(request->form.flags & XG_SIM_NONCOHERENT)) return 0;
  const xg_sim_allocation *allocation = xg_sim_allocation_near(warp->machine->memory, first);
  if (!allocation) return 0;
  return copy_lanes(request, xg_sim_track_lone_noncoherent_reads(request, lone, allocation),
                    allocation->bytes, allocation->range.begin);
}

void xg_sim_read(xg_sim_warp *warp, xg_sim_request *request) {
  uint32_t size = request->size, mask = request->mask;
  bool is_noncoherent = request->form.flags & XG_SIM_NONCOHERENT;
  if (request->form.flags & XG_SIM_GUESS) {
    read_guesses(warp, request);
    mask = 0;
  }
  prefetch_scattered(warp, request);
  mask &= ~read_lone_lanes(warp, request, mask);
  while (mask) {
    uint32_t lane = xg_sim_first_lane(mask), consecutive = 1, alike = 1;
    xg_sim_access access = access_of(warp, request, lane);
    if (is_common_to_threads(access.space))
      consecutive = xg_sim_count_run(request->consecutive, lane);
    if (consecutive == 1 && access.space != XG_SIM_LOCAL)
      alike = xg_sim_count_run(request->repeated, lane);
    access.length = consecutive * size;
    locate(warp, &access);
    __builtin_prefetch(access.bytes);
    require_written(warp, &access);
    if (is_noncoherent)
      xg_sim_track_noncoherent_read(warp, &access);
    else if (is_common_to_threads(access.space))
      xg_sim_track_read(warp, &access, alike);
    const uint8_t *bytes = access.bytes;
    uint32_t word;
    if (access.scope && access.length == sizeof word) {  // It may be a flag that the host sets.
      word = __atomic_load_n((const uint32_t *)bytes, __ATOMIC_RELAXED);
      bytes = (const uint8_t *)&word;
    }
    for (uint32_t copy = 0; copy < alike; copy++)
      copy_bytes(request->data + (size_t)(lane + copy) * size, bytes, access.length);
    mask = without_lanes_below(mask, lane + consecutive * alike);
  }
  xg_sim_count_traffic(warp, request, false);
}

void xg_sim_write(xg_sim_warp *warp, const xg_sim_request *request) {
  xg_sim_machine *machine = warp->machine;
  prefetch_scattered(warp, request);
  for (uint32_t mask = request->mask; mask;) {
    uint32_t lane = xg_sim_first_lane(mask), consecutive = 1;
    xg_sim_access access = access_of(warp, request, lane);
    const uint8_t *data = request->data + (size_t)lane * request->size;
    if (access.space == XG_SIM_PARAMETER)
      xg_sim_raise(warp, lane, XG_SIM_FAULT_OUT_OF_BOUNDS, "it writes to a kernel's parameter");
    if (is_common_to_threads(access.space))
      consecutive = xg_sim_count_run(request->consecutive, lane);
    access.length = consecutive * request->size;
    locate(warp, &access);
    if (is_common_to_threads(access.space)) {
      xg_sim_track_write(warp, &access, data);
      if (machine->program->communicates)
        machine->progress += memcmp(access.bytes, data, access.length) != 0;
    }
    xg_sim_allocation *allocation = access.allocation;
    if (allocation && !allocation->all_written) {
      uint64_t begin = access.address - allocation->origin;
      xg_sim_fill_bits(allocation->written, begin, begin + access.length, true);
    }
    copy_bytes(access.bytes, data, access.length);
    mask = without_lanes_below(mask, lane + consecutive);
  }
  xg_sim_count_traffic(warp, request, true);
}
