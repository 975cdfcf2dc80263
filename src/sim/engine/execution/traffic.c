// Counts what a request would cost real memory: 32-byte sectors, and conflicts over the 32 banks.
#include "sim/engine/checks/dependent_launch.h"
#include "sim/engine/execution/observer.h"

enum { SECTOR_BYTES = 32, BANK_BYTES = 4, BANKS = 32 };

// Whether all the request's lanes use one stretch of memory, in order.
static bool is_consecutive(const xg_sim_request *request) {
  return request->consecutive == (request->mask & (request->mask - 1));
}

// Counts a run of lanes at a time, unless some run does not lie above the one before it.
static bool count_ascending_runs(const xg_sim_request *request, uint32_t mask, uint64_t *sectors,
                                 uint64_t *bytes) {
  if (request->consecutive && request->repeated) return false;
  uint64_t end = 0, run_sectors = 0, run_bytes = 0;
  XG_SIM_EACH_LANE(lane, mask & ~request->consecutive & ~request->repeated) {
    uint64_t begin = request->addresses[lane], last_sector = (end - 1) / SECTOR_BYTES;
    if (begin < end) return false;
    end = begin + (uint64_t)request->size * xg_sim_count_run(request->consecutive, lane);
    run_sectors +=
        (end - 1) / SECTOR_BYTES - begin / SECTOR_BYTES + (begin / SECTOR_BYTES != last_sector);
    run_bytes += end - begin;
  }
  *sectors += run_sectors;
  *bytes += run_bytes;
  return true;
}

// An access is aligned to its size, so it lies in one sector and never half overlaps another.
static void count_sectors(const xg_sim_request *request, uint32_t mask, uint64_t *sectors,
                          uint64_t *bytes) {
  if (count_ascending_runs(request, mask, sectors, bytes)) return;
  enum { SLOTS = 256 };  // A hash table, mostly empty, of indices into the next two arrays.
  uint8_t slots[SLOTS] = {0};
  uint64_t seen[XG_SIM_LANES + 1];
  uint32_t starts[XG_SIM_LANES + 1], distinct_addresses = 0;
  uint8_t count = 0;
  XG_SIM_EACH_LANE(lane, mask & ~request->repeated) {
    uint64_t sector = request->addresses[lane] / SECTOR_BYTES;
    uint32_t start = 1U << request->addresses[lane] % SECTOR_BYTES;
    uint64_t slot = sector * 0x9e3779b97f4a7c15U >> 56;
    while (slots[slot] && seen[slots[slot]] != sector) slot = (slot + 1) % SLOTS;
    if (!slots[slot]) {
      slots[slot] = ++count;
      seen[count] = sector;
      starts[count] = 0;
    }
    distinct_addresses += !(starts[slots[slot]] & start);
    starts[slots[slot]] |= start;
  }
  *sectors += count;
  *bytes += (uint64_t)distinct_addresses * request->size;
}

// The most distinct units that some lanes want of one bank. A unit is 2^shift bytes.
static uint32_t conflict_degree(const xg_sim_request *request, uint32_t mask, int shift) {
  uint32_t bank_mask = (BANKS * BANK_BYTES >> shift) - 1, wanted = 0, contested = 0;
  XG_SIM_EACH_LANE(lane, mask & ~(request->repeated & mask << 1)) {
    uint32_t bank = 1U << ((uint32_t)request->addresses[lane] >> shift & bank_mask);
    contested |= wanted & bank;
    wanted |= bank;
  }
  if (!contested) return 1;
  uint32_t units[BANKS][XG_SIM_LANES], degree = 1;
  uint8_t counts[BANKS] = {0};
  XG_SIM_EACH_LANE(lane, mask) {
    uint32_t unit = (uint32_t)request->addresses[lane] >> shift, bank = unit & bank_mask, seen = 0;
    while (seen < counts[bank] && units[bank][seen] != unit) seen++;
    if (seen < counts[bank]) continue;
    units[bank][counts[bank]++] = unit;
    if (seen >= degree) degree = seen + 1;
  }
  return degree;
}

// Wide accesses are served in phases of as many lanes as fill the banks once.
static void count_conflicts(xg_sim_counters *counters, const xg_sim_request *request,
                            uint32_t mask) {
  counters->shared_requests++;
  if (!counters->worst_bank_conflict) counters->worst_bank_conflict = 1;
  if (is_consecutive(request)) return;
  int shift = __builtin_ctz(request->size < BANK_BYTES ? BANK_BYTES : request->size);
  uint32_t phase_lanes = BANKS * BANK_BYTES >> shift;
  for (uint32_t first = 0; first < XG_SIM_LANES; first += phase_lanes) {
    uint32_t phase = XG_SIM_ALL_LANES >> (XG_SIM_LANES - phase_lanes) << first;
    uint32_t degree = conflict_degree(request, mask & phase, shift);
    counters->bank_conflicts += degree - 1;
    if (degree > counters->worst_bank_conflict) counters->worst_bank_conflict = degree;
  }
}

static uint32_t lanes_in(const xg_sim_request *request, xg_sim_space space) {
  if (request->form.space != XG_SIM_GENERIC)
    return request->form.space == space ? request->mask : 0;
  uint32_t lanes = 0;
  XG_SIM_EACH_LANE(lane, request->mask)
  lanes |= (uint32_t)(xg_sim_space_of(request->addresses[lane]) == space) << lane;
  return lanes;
}

// Adds bytes to what the block has fetched.
static void count_fetch(const xg_sim_warp *warp, uint64_t address, uint32_t length, bool stores) {
  enum { STRETCH_SECTORS = 32 };
  xg_sim_machine *machine = warp->machine;
  uint32_t *stretch = NULL;  // A bit for each byte.
  for (uint64_t end = address + length; address < end; address += length) {
    uint64_t sector = address / SECTOR_BYTES;
    if (!stretch || sector % STRETCH_SECTORS == 0) {
      uint64_t key[] = {2 * warp->block->serial + stores, sector / STRETCH_SECTORS};
      void **slot = xg_map_slot(&machine->arena, &machine->used_bytes, key, sizeof key);
      if (!*slot) *slot = XG_NEW_ARRAY(&machine->arena, uint32_t, STRETCH_SECTORS);
      stretch = *slot;
    }
    length = (uint32_t)xg_min((int64_t)(end - address), SECTOR_BYTES - address % SECTOR_BYTES);
    uint32_t *used = stretch + sector % STRETCH_SECTORS;
    uint32_t wanted = UINT32_MAX >> (SECTOR_BYTES - length) << address % SECTOR_BYTES;
    machine->counters.sectors_fetched += !*used;
    machine->counters.bytes_used += (uint64_t)__builtin_popcount(wanted & ~*used);
    *used |= wanted;
  }
}

void xg_sim_count_stretch(const xg_sim_warp *warp, const xg_sim_access *access, bool stores) {
  xg_sim_counters *counters = &warp->machine->counters;
  uint64_t first = access->address, last = first + access->length - 1;
  *(stores ? &counters->sectors_stored : &counters->sectors_loaded) +=
      last / SECTOR_BYTES - first / SECTOR_BYTES + 1;
  *(stores ? &counters->bytes_stored : &counters->bytes_loaded) += access->length;
  if (warp->machine->launch->find_conflict)
    xg_sim_check_overlap(warp, access->lane, first, access->length, stores);
  if (warp->machine->is_sampled) count_fetch(warp, first, access->length, stores);
}

static void check_overlaps(const xg_sim_warp *warp, const xg_sim_request *request, uint32_t lanes,
                           bool stores) {
  XG_SIM_EACH_LANE(lane, lanes) {
    xg_sim_check_overlap(warp, lane, request->addresses[lane], request->size, stores);
  }
}

void xg_sim_count_traffic(const xg_sim_warp *warp, const xg_sim_request *request, bool stores) {
  xg_sim_counters *counters = &warp->machine->counters;
  uint32_t global = lanes_in(request, XG_SIM_GLOBAL), shared = lanes_in(request, XG_SIM_SHARED);
  if (global)
    count_sectors(request, global, stores ? &counters->sectors_stored : &counters->sectors_loaded,
                  stores ? &counters->bytes_stored : &counters->bytes_loaded);
  if (warp->machine->launch->find_conflict) check_overlaps(warp, request, global, stores);
  if (shared) count_conflicts(counters, request, shared);
  xg_sim_observer *observer = warp->machine->launch->observer;
  if (observer) observer->request(observer, warp, request, stores);
  if (!warp->machine->is_sampled) return;
  uint32_t followers = request->consecutive & global << 1;
  XG_SIM_EACH_LANE(lane, global & ~followers) {
    count_fetch(warp, request->addresses[lane], request->size * xg_sim_count_run(followers, lane),
                stores);
  }
}
