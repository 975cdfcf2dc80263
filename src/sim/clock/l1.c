// The engine runs one warp far ahead of the next, where a GPU runs them side by side. So the age of
// a line is judged by the progress of the warp that fetched it, and not by the order of requests.
#include "sim/clock/l1.h"

#include <math.h>

// A line that another warp asked for within so many instructions is still on its way.
enum { INSTRUCTIONS_IN_FLIGHT = 64 };

typedef struct xg_sim_line {
  uint64_t number;
  uint32_t ordinal, fetched_sectors;  // The warp's, when it fetched the line and last used it.
  uint8_t warp;
  uint8_t cached, read, written;  // A bit for each sector.
} line;

xg_sim_l1 xg_sim_create_l1(const xg_device_parameters *device, xg_sim_occupancy occupancy) {
  double blocks =
      fmin(occupancy.resident_blocks, ceil((double)occupancy.blocks / device->multiprocessors));
  double bytes_for_each_sector = XG_SIM_SECTOR_BYTES * occupancy.warps * blocks;
  double busy = fmin(device->multiprocessors, (double)occupancy.blocks);
  return (xg_sim_l1){
      .l1_reach = (device->l1_bytes - blocks * occupancy.shared_bytes) / bytes_for_each_sector,
      .l2_reach = device->l2_lost_bytes / busy / bytes_for_each_sector};
}

static line *find_slot(const xg_sim_l1 *l1, uint64_t number) {
  size_t slot = number * 0x9e3779b97f4a7c15U >> 32;
  for (;; slot++) {
    line *found = &l1->lines[slot & (l1->capacity - 1)];
    if (!found->number || found->number == number) return found;
  }
}

static line *find_line(xg_arena *arena, xg_sim_l1 *l1, uint64_t number) {
  if (2 * l1->count >= l1->capacity) {
    xg_sim_l1 old = *l1;
    l1->capacity = old.capacity ? 4 * old.capacity : 256;
    l1->lines = XG_NEW_ARRAY(arena, line, l1->capacity);
    for (size_t i = 0; i < old.capacity; i++)
      if (old.lines[i].number) *find_slot(l1, old.lines[i].number) = old.lines[i];
  }
  line *found = find_slot(l1, number);
  l1->count += !found->number;
  found->number = number;
  return found;
}

typedef struct {
  uint64_t numbers[XG_SIM_LANES];
  uint8_t sectors[XG_SIM_LANES];
  int count;
} wanted_lines;

static void gather_lines(const xg_sim_request *request, wanted_lines *wanted) {
  wanted->count = 0;
  XG_SIM_EACH_LANE(lane, request->mask & ~request->repeated) {
    uint64_t address = request->addresses[lane], number = address / XG_SIM_LINE_BYTES;
    int i = wanted->count - 1;
    while (i >= 0 && wanted->numbers[i] != number) i--;
    if (i < 0) {
      i = wanted->count++;
      wanted->numbers[i] = number;
      wanted->sectors[i] = 0;
    }
    wanted->sectors[i] |= 1U << address % XG_SIM_LINE_BYTES / XG_SIM_SECTOR_BYTES;
  }
}

static uint32_t count_sectors(uint32_t sectors) { return 0x4332322132212110U >> 4 * sectors & 15; }

// Memory is read two sectors at a time.
static uint8_t with_partners(uint8_t sectors) {
  return sectors | (sectors & 5) << 1 | (sectors & 10) >> 1;
}

// Returns the sectors that L1 lacks.
static uint8_t look_up(xg_sim_l1 *l1, line *found, uint32_t warp, uint8_t sectors, bool may_hit,
                       xg_sim_event *event) {
  uint32_t age = found->warp == warp ? l1->fetched_sectors[warp] - found->fetched_sectors : 0;
  if (age > l1->l1_reach) found->cached = 0;
  if (age > l1->l2_reach) found->read = 0;
  uint8_t missing = may_hit ? sectors & ~found->cached : sectors;
  event->waits_for_l2 |=
      missing || (found->warp != warp && found->ordinal + INSTRUCTIONS_IN_FLIGHT > event->ordinal);
  if (missing) {
    found->warp = (uint8_t)warp;
    found->ordinal = event->ordinal;
    found->cached |= missing;
  }
  l1->fetched_sectors[warp] += count_sectors(missing);
  if (found->warp == warp) found->fetched_sectors = l1->fetched_sectors[warp];
  return missing;
}

uint32_t xg_sim_pass_through_l1(xg_arena *arena, xg_sim_l1 *l1, const xg_sim_warp *warp,
                                const xg_sim_request *request, bool may_hit, xg_sim_event *event) {
  wanted_lines wanted;
  gather_lines(request, &wanted);
  uint32_t new_sectors = 0;
  for (int i = 0; i < wanted.count; i++) {
    line *found = find_line(arena, l1, wanted.numbers[i]);
    uint8_t sectors = wanted.sectors[i], moved = sectors, *seen = &found->written;
    if (event->kind == XG_SIM_GLOBAL_READ) {
      moved = with_partners(sectors);
      seen = &found->read;
      sectors = look_up(l1, found, warp->index, sectors, may_hit, event);
    }
    new_sectors += count_sectors(moved & ~*seen);
    *seen |= moved;
    event->sectors += count_sectors(sectors);
    event->lines += sectors != 0;
  }
  event->passes = (uint16_t)xg_max(event->passes, wanted.count);
  return new_sectors * XG_SIM_SECTOR_BYTES;
}
