#include "sim/engine/checks/shadow.h"

#include <string.h>

#include "sim/engine/bitmap.h"
#include "sim/engine/checks/proxy.h"
#include "sim/engine/checks/records.h"

enum { COARSEST_BITS = 5 };
_Static_assert(1 << COARSEST_BITS == XG_SIM_LARGEST_ACCESS, "a granule may hold any access");

// The part of an access that lies in one page.
typedef struct {
  xg_sim_page *page;
  uint32_t begin, end;  // Within the page.
  uint32_t done;        // Bytes of the access that come before.
} stretch;

static xg_sim_page *create_page(xg_sim_warp *warp, const xg_sim_access *access, xg_sim_page **entry,
                                uint64_t address) {
  xg_sim_page *page = *entry = xg_sim_take_zeros(warp->machine, sizeof *page);
  xg_sim_page **list =
      access->allocation ? &warp->machine->touched_pages : &access->owner->touched_pages;
  page->granule_bits = page->finest_bits = COARSEST_BITS;
  page->address = address;
  page->entry = entry;
  page->next_touched = *list;
  return *list = page;
}

XG_SIM_INLINE stretch stretch_at(xg_sim_warp *warp, const xg_sim_access *access, uint32_t done) {
  const xg_sim_allocation *allocation = access->allocation;
  uint64_t address = access->address + done,
           offset = address - (allocation ? allocation->origin : 0);
  xg_sim_page **entry =
      (allocation ? allocation->pages : access->owner->pages) + offset / XG_SIM_PAGE_BYTES;
  uint32_t begin = offset % XG_SIM_PAGE_BYTES, end = begin + access->length - done;
  xg_sim_page *page = *entry ? *entry : create_page(warp, access, entry, address - begin);
  return (stretch){page, begin, end < XG_SIM_PAGE_BYTES ? end : XG_SIM_PAGE_BYTES, done};
}

// For each use, a word that is not zero if some byte of a stretch has it.
typedef struct {
  uint64_t read, written, held;
  uint64_t unread;
} history;

// Also gives the bytes a use, unless that is XG_SIM_USES.
XG_SIM_INLINE history visit(stretch part, xg_sim_use use) {
  history found = {0};
  uint32_t word = part.begin / 64, last = (part.end - 1) / 64;
  for (uint64_t mask = UINT64_MAX << part.begin % 64;; mask = UINT64_MAX, word++) {
    uint64_t *uses = part.page->uses[word];
    if (word == last) mask &= UINT64_MAX >> -part.end % 64;
    found.read |= uses[XG_SIM_READ] & mask;
    found.unread |= ~uses[XG_SIM_READ] & mask;
    found.written |= (uses[XG_SIM_STORED] | uses[XG_SIM_UPDATED]) & mask;
    found.held |= uses[XG_SIM_HELD] & mask;
    if (use != XG_SIM_USES) uses[use] |= mask;
    if (word == last) return found;
  }
}

XG_SIM_INLINE history history_of(stretch part) { return visit(part, XG_SIM_USES); }

#define EACH_STRETCH(part, warp, access)                             \
  for (stretch part = {0};                                           \
       (part).done + (part).end - (part).begin < (access)->length && \
       ((part) = stretch_at(warp, access, (part).done + (part).end - (part).begin), true);)

static uint64_t *take_records(xg_sim_machine *machine, int bits) {
  return xg_sim_take(machine, (XG_SIM_PAGE_BYTES >> bits) * sizeof(uint64_t));
}

// From the end, so that it can work in place.
static uint64_t *split_records(xg_sim_machine *machine, const xg_sim_page *page, uint64_t *records,
                               int bits) {
  uint64_t *split = bits < page->finest_bits ? take_records(machine, bits) : records;
  int shift = page->granule_bits - bits;
  for (size_t index = page->has_history ? XG_SIM_PAGE_BYTES >> bits : 0; index-- > 0;)
    split[index] = records[index >> shift];
  return split;
}

static void make_room(xg_sim_machine *machine, xg_sim_page *page, uint64_t **records, int bits) {
  if (bits < page->granule_bits) {
    if (page->writes) page->writes = split_records(machine, page, page->writes, bits);
    if (page->reads) page->reads = split_records(machine, page, page->reads, bits);
    page->granule_bits = bits;
    page->finest_bits = (int)xg_min(page->finest_bits, bits);
  }
  if (!*records) *records = take_records(machine, page->finest_bits);
}

// Makes sure that one of the page's arrays exists, with granules that the access covers whole.
XG_SIM_INLINE void prepare_records(xg_sim_warp *warp, const xg_sim_access *access,
                                   xg_sim_page *page, uint64_t **records) {
  int bits = __builtin_ctz((uint32_t)access->address | access->length | access->size);
  if (bits < page->granule_bits || !*records) make_room(warp->machine, page, records, bits);
  page->has_history = true;
}

// Which of the access's lanes, counting from its first, has a byte of the page.
XG_SIM_INLINE uint32_t lane_offset(const xg_sim_access *access, stretch part, uint32_t byte) {
  return (part.done + byte - part.begin) >> __builtin_ctz(access->size);
}

XG_SIM_INLINE void fill_records(uint64_t *records, const xg_sim_access *access, stretch part,
                                uint64_t first) {
  int bits = part.page->granule_bits;
  if (access->size == 1U << bits) {
    uint64_t record = first + ((uint64_t)lane_offset(access, part, part.begin) << THREAD_SHIFT);
    for (size_t index = part.begin >> bits; index < part.end >> bits;
         index++, record += 1 << THREAD_SHIFT)
      records[index] = record;
    return;
  }
  for (uint32_t byte = part.begin; byte < part.end; byte += 1U << bits)
    records[byte >> bits] = first + ((uint64_t)lane_offset(access, part, byte) << THREAD_SHIFT);
}

// Whether the records are already those that `fill_records` would make: the same threads did the
// same since the block last synchronized, so there is nothing to check.
XG_SIM_INLINE bool repeats_records(const uint64_t *records, const xg_sim_access *access,
                                   stretch part, uint64_t first) {
  int bits = part.page->granule_bits;
  uint64_t record = first + ((uint64_t)lane_offset(access, part, part.begin) << THREAD_SHIFT);
  uint64_t differences = 0;
  if (access->size != 1U << bits || records[part.begin >> bits] != record) return false;
  for (size_t index = part.begin >> bits; index < part.end >> bits;
       index++, record += 1 << THREAD_SHIFT)
    differences |= records[index] ^ record;
  return !differences;
}

static xg_sim_place_name name_place(const xg_sim_warp *warp, const xg_sim_access *access,
                                    stretch part, uint32_t byte) {
  return xg_sim_name_place(warp, access, part.page->address + byte);
}

// Reports the first byte that is held, or for a .nc load that is written as well.
_Noreturn static void blame_held(const xg_sim_warp *warp, const xg_sim_access *access,
                                 stretch part) {
  uint32_t byte = part.begin;
  bool is_written = access->allocation && history_of(part).written;
  while (byte + 1 < part.end &&
         !(has_use(part.page, byte, XG_SIM_HELD) && (!is_written || was_written(part.page, byte))))
    byte++;
  uint32_t lane = access->lane + lane_offset(access, part, byte);
  xg_sim_place_name place = name_place(warp, access, part, byte);
  if (access->allocation)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_NONCOHERENT,
                 "the kernel both writes %s and reads it with a .nc load", place.text);
  xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
               "data race: it uses %s before the wait for the cp.async that writes it", place.text);
}

// One record for the earlier reads and a new one.
XG_SIM_INLINE uint64_t merge_reads(const xg_sim_warp *warp, uint64_t earlier, uint64_t read) {
  const xg_sim_block *block = warp->block;
  uint64_t difference = earlier ^ read, spread = earlier >> SPREAD_SHIFT & 3;
  if (difference >> BLOCK_SHIFT) {
    spread = XG_SIM_MANY_BLOCKS;
  } else if (spread != XG_SIM_MANY_BLOCKS) {
    if (earlier < record_at(block, block->barrier_time)) return read;
    if (difference % (1 << TIME_SHIFT) >> WARP_SHIFT) spread = XG_SIM_ONE_BLOCK;
    if (spread <= XG_SIM_ONE_WARP && earlier < record_at(block, warp->meeting_time)) return read;
    if (spread == XG_SIM_ONE_THREAD && difference % (1 << WARP_SHIFT) >> THREAD_SHIFT)
      spread = XG_SIM_ONE_WARP;
  }
  spread = (uint64_t)xg_max((int64_t)spread, (int64_t)(read >> SPREAD_SHIFT & 3));
  uint64_t scope = (uint64_t)xg_min((int64_t)(earlier & SCOPE_MASK), (int64_t)(read & SCOPE_MASK));
  return read >> THREAD_SHIFT << THREAD_SHIFT | spread << SPREAD_SHIFT | scope;
}

static void check_read(xg_sim_warp *warp, const xg_sim_access *access, stretch part, uint32_t byte,
                       uint32_t reader_count) {
  uint64_t *write = &part.page->writes[byte >> part.page->granule_bits];
  if (*write & SETTLED) return;
  uint32_t first = access->lane + lane_offset(access, part, byte);
  for (uint32_t lane = first; lane < first + reader_count; lane++)
    if (conflicts(*write, warp, lane, access->scope))
      xg_sim_blame_race(warp, lane, "reads", name_place(warp, access, part, byte), "written",
                        *write);
  if (access->scope && *write & SCOPE_MASK) *write |= SETTLED;
}

XG_SIM_INLINE void record_later_read(xg_sim_warp *warp, const xg_sim_access *access, stretch part,
                                     uint64_t first, uint32_t reader_count) {
  const xg_sim_page *page = part.page;
  int bits = page->granule_bits;
  for (uint32_t byte = part.begin; byte < part.end; byte += 1U << bits) {
    uint64_t read = first + ((uint64_t)lane_offset(access, part, byte) << THREAD_SHIFT);
    uint64_t *record = &page->reads[byte >> bits];
    if (was_written(page, byte)) check_read(warp, access, part, byte, reader_count);
    *record = has_use(page, byte, XG_SIM_READ) ? merge_reads(warp, *record, read) : read;
  }
}

// The common case of those: all was read before, none written, and each lane has one granule.
XG_SIM_INLINE void record_repeated_read(const xg_sim_warp *warp, const xg_sim_access *access,
                                        stretch part, uint64_t first) {
  if (repeats_records(part.page->reads, access, part, first)) return;
  int bits = part.page->granule_bits;
  uint64_t read = first + ((uint64_t)lane_offset(access, part, part.begin) << THREAD_SHIFT);
  uint64_t *restrict records = part.page->reads;
  for (size_t index = part.begin >> bits; index < part.end >> bits;
       index++, read += 1 << THREAD_SHIFT)
    records[index] = merge_reads(warp, records[index], read);
}

XG_SIM_INLINE bool is_tracked(const xg_sim_warp *warp, const xg_sim_access *access) {
  return !access->allocation || !warp->machine->is_sampled;
}

XG_SIM_INLINE bool may_be_in_flight(const xg_sim_warp *warp, const xg_sim_access *access) {
  return warp->asynchronous && !access->allocation;
}

void xg_sim_track_read(xg_sim_warp *warp, const xg_sim_access *access, uint32_t reader_count) {
  if (!is_tracked(warp, access)) return;
  if (may_be_in_flight(warp, access)) xg_sim_check_not_in_flight(warp, access, reader_count, false);
  uint64_t first = record_of(warp, access->lane, access->scope);
  if (reader_count > 1) first |= XG_SIM_ONE_WARP << SPREAD_SHIFT;
  EACH_STRETCH(part, warp, access) {
    history found = history_of(part);
    if (found.held && !access->allocation) blame_held(warp, access, part);
    prepare_records(warp, access, part.page, &part.page->reads);
    if (!(found.unread | found.written) && access->size == 1U << part.page->granule_bits)
      record_repeated_read(warp, access, part, first);
    else if (found.read | found.written)
      record_later_read(warp, access, part, first, reader_count);
    else
      fill_records(part.page->reads, access, part, first);
    if (found.unread) visit(part, XG_SIM_READ);
  }
}

// An aligned access of one lane lies in one word of a bitmap.
XG_SIM_INLINE uint64_t lane_bytes(uint64_t byte, uint32_t size) {
  return (((uint64_t)1 << size) - 1) << byte % 64;
}

uint32_t xg_sim_track_lone_reads(xg_sim_warp *warp, const xg_sim_request *request, uint32_t lanes,
                                 xg_sim_range variable) {
  uint32_t size = request->size, taken = 0;
  int bits = __builtin_ctz(size);
  uint64_t first = record_of(warp, 0, XG_SIM_WEAK), window = xg_sim_window(XG_SIM_SHARED);
  XG_SIM_EACH_LANE(lane, lanes) {
    uint64_t address = request->addresses[lane] - window, byte = address % XG_SIM_PAGE_BYTES;
    if (address & (size - 1) || !xg_sim_range_holds(variable, address, size)) continue;
    xg_sim_page *page = warp->block->pages[address / XG_SIM_PAGE_BYTES];
    if (!page) continue;
    if (bits < page->granule_bits || !page->reads)
      make_room(warp->machine, page, &page->reads, bits);
    uint64_t *uses = page->uses[byte / 64], bytes = lane_bytes(byte, size);
    if (bits != page->granule_bits ||
        (uses[XG_SIM_STORED] | uses[XG_SIM_UPDATED] | uses[XG_SIM_HELD]) & bytes)
      continue;
    uint64_t read = first + ((uint64_t)lane << THREAD_SHIFT), *record = &page->reads[byte >> bits];
    *record = uses[XG_SIM_READ] & bytes ? merge_reads(warp, *record, read) : read;
    uses[XG_SIM_READ] |= bytes;
    page->has_history = true;
    taken |= 1U << lane;
  }
  return taken;
}

void xg_sim_track_noncoherent_read(xg_sim_warp *warp, const xg_sim_access *access) {
  if (!is_tracked(warp, access)) return;
  EACH_STRETCH(part, warp, access) {
    if (visit(part, XG_SIM_HELD).written) blame_held(warp, access, part);
  }
}

uint32_t xg_sim_track_lone_noncoherent_reads(const xg_sim_request *request, uint32_t lanes,
                                             const xg_sim_allocation *allocation) {
  uint32_t size = request->size, taken = 0;
  xg_sim_range range = allocation->range;
  XG_SIM_EACH_LANE(lane, lanes) {
    uint64_t address = request->addresses[lane], offset = address - allocation->origin;
    if (address & (size - 1) || !xg_sim_range_holds(range, address, size)) continue;
    xg_sim_page *page = allocation->pages[offset / XG_SIM_PAGE_BYTES];
    if (!page) continue;
    uint64_t *uses = page->uses[offset % XG_SIM_PAGE_BYTES / 64], bytes = lane_bytes(offset, size);
    if ((uses[XG_SIM_STORED] | uses[XG_SIM_UPDATED]) & bytes ||
        (!allocation->all_written && ~allocation->written[offset / 64] & bytes))
      continue;
    uses[XG_SIM_HELD] |= bytes;
    taken |= 1U << lane;
  }
  return taken;
}

XG_SIM_INLINE bool is_same(const uint8_t *left, const uint8_t *right, size_t size) {
  return left == right || (*left == *right && memcmp(left, right, size) == 0);
}

// Returns the flags that the new record of a granule gets.
XG_SIM_INLINE uint64_t check_write(const xg_sim_warp *warp, const xg_sim_access *access,
                                   stretch part, uint32_t byte, const uint8_t *data) {
  const xg_sim_page *page = part.page;
  uint32_t lane = access->lane + lane_offset(access, part, byte);
  size_t granule = byte >> page->granule_bits, offset = part.done + byte - part.begin;
  if (was_written(page, byte)) {
    uint64_t write = page->writes[granule];
    bool was_seen = write & SETTLED && write & SCOPE_MASK;
    bool races = !was_seen && conflicts(write, warp, lane, access->scope);
    if (data && is_same(access->bytes + offset, data + offset, 1U << page->granule_bits))
      return races ? SETTLED : write & SETTLED;
    if (races)
      xg_sim_blame_race(warp, lane, "writes", name_place(warp, access, part, byte), "written",
                        write);
  }
  if (has_use(page, byte, XG_SIM_READ) &&
      conflicts(page->reads[granule], warp, lane, access->scope))
    xg_sim_blame_race(warp, lane, "writes", name_place(warp, access, part, byte), "read",
                      page->reads[granule]);
  return 0;
}

XG_SIM_INLINE void record_write(xg_sim_warp *warp, const xg_sim_access *access, stretch part,
                                history found, const uint8_t *data) {
  xg_sim_page *page = part.page;
  uint64_t first = record_of(warp, access->lane, access->scope);
  prepare_records(warp, access, page, &page->writes);
  if (found.read || (found.written && !repeats_records(page->writes, access, part, first))) {
    for (uint32_t byte = part.begin; byte < part.end; byte += 1U << page->granule_bits)
      page->writes[byte >> page->granule_bits] =
          (first + ((uint64_t)lane_offset(access, part, byte) << THREAD_SHIFT)) |
          check_write(warp, access, part, byte, data);
  } else if (!found.written) {
    fill_records(page->writes, access, part, first);
  }
  visit(part, data ? XG_SIM_STORED : XG_SIM_UPDATED);
}

void xg_sim_track_write(xg_sim_warp *warp, const xg_sim_access *access, const uint8_t *data) {
  if (!is_tracked(warp, access)) return;
  if (may_be_in_flight(warp, access)) xg_sim_check_not_in_flight(warp, access, 1, true);
  EACH_STRETCH(part, warp, access) {
    history found = history_of(part);
    if (found.held) blame_held(warp, access, part);
    record_write(warp, access, part, found, data);
  }
}

void xg_sim_retime_write(xg_sim_warp *warp, const xg_sim_access *access, bool is_in_flight) {
  uint64_t record = record_of(warp, access->lane, access->scope);
  if (is_in_flight)
    record |= (uint64_t)XG_SIM_IN_FLIGHT << TIME_SHIFT | XG_SIM_MANY_BLOCKS << SPREAD_SHIFT;
  EACH_STRETCH(part, warp, access) fill_records(part.page->writes, access, part, record);
}

void xg_sim_retime_read(xg_sim_warp *warp, const xg_sim_access *access, xg_sim_moment moment) {
  uint64_t record = (uint64_t)moment.block << BLOCK_SHIFT | (uint64_t)moment.time << TIME_SHIFT |
                    moment.thread << THREAD_SHIFT;
  EACH_STRETCH(part, warp, access) fill_records(part.page->reads, access, part, record);
}

void xg_sim_track_copy_start(xg_sim_warp *warp, const xg_sim_access *access, const uint8_t *data) {
  if (may_be_in_flight(warp, access)) xg_sim_check_not_in_flight(warp, access, 1, true);
  EACH_STRETCH(part, warp, access) {
    history found = history_of(part);
    for (uint32_t byte = part.begin; found.held && byte < part.end; byte++) {
      uint32_t offset = part.done + byte - part.begin;
      if (has_use(part.page, byte, XG_SIM_HELD) && access->bytes[offset] != data[offset])
        blame_held(warp, access, part);
    }
    record_write(warp, access, part, found, data);
    visit(part, XG_SIM_HELD);
  }
}

// The write is recorded again, so that a barrier before the wait does not order it.
void xg_sim_track_copy_end(xg_sim_warp *warp, const xg_sim_access *access) {
  EACH_STRETCH(part, warp, access) {
    for (uint32_t byte = part.begin; byte < part.end; byte = (uint32_t)xg_sim_next_word(byte))
      part.page->uses[byte / 64][XG_SIM_HELD] &= ~xg_sim_word_mask(byte, part.end);
    record_write(warp, access, part, history_of(part), access->bytes);
  }
}

void xg_sim_forget_shared(xg_sim_block *block, bool copies_too) {
  for (xg_sim_page *page = block->touched_pages; page; page = page->next_touched) {
    if (copies_too) memset(page->uses, 0, sizeof page->uses);
    for (int word = 0; !copies_too && page->has_history && word < XG_LENGTH(page->uses); word++)
      memset(page->uses[word], 0, XG_SIM_HELD * sizeof(uint64_t));
    page->has_history = false;
    page->granule_bits = COARSEST_BITS;
  }
}

void xg_sim_forget_global(xg_sim_machine *machine) {
  for (xg_sim_page *page = machine->touched_pages; page; page = page->next_touched)
    *page->entry = NULL;
}
