#include "sim/engine/checks/proxy.h"

#include "sim/engine/asynchronous/asynchronous.h"
#include "sim/engine/bitmap.h"
#include "sim/engine/checks/records.h"

static xg_sim_in_flight *in_flight(const xg_sim_block *block) {
  return &block->asynchronous->in_flight;
}

static const char *name_work(uint64_t key) {
  return xg_sim_subject_of(key) == XG_SIM_PRODUCTS ? "wgmma" : "copy";
}

static void require_known(const xg_sim_warp *warp, const xg_sim_access *access, uint32_t lane,
                          uint32_t address, xg_sim_knowledge wanted, const char *verb,
                          const char *other_verb) {
  uint64_t missing;
  if (!xg_sim_knows(warp, lane, wanted, &missing))
    xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
                 "data race: it %s %s, which an asynchronous %s %s, and no wait orders the two",
                 verb, xg_sim_name_place(warp, access, address).text, name_work(missing),
                 other_verb);
}

static xg_sim_chunk *chunk_at(const xg_sim_block *block, uint32_t address) {
  return &block->asynchronous->in_flight.chunks[address / XG_SIM_CHUNK_BYTES];
}

static void check_chunk(const xg_sim_warp *warp, const xg_sim_access *access, uint32_t lane,
                        uint32_t address, bool writes) {
  const xg_sim_chunk *chunk = chunk_at(access->owner, address);
  if (chunk->write)
    require_known(warp, access, lane, address, chunk->write, writes ? "writes" : "reads", "writes");
  if (writes && chunk->reads)
    require_known(warp, access, lane, address, chunk->reads, "writes", "reads");
}

void xg_sim_check_not_in_flight(const xg_sim_warp *warp, const xg_sim_access *access,
                                uint32_t lanes, bool writes) {
  uint32_t step = (uint32_t)xg_min(access->size, XG_SIM_CHUNK_BYTES);
  for (uint32_t done = 0; done < access->length; done += step)
    for (uint32_t other = 0; other < lanes; other++)
      check_chunk(warp, access, access->lane + done / access->size + other,
                  (uint32_t)access->address + done, writes);
}

static void require_fence(const xg_sim_warp *warp, const xg_sim_access *access, uint64_t address,
                          uint64_t write) {
  xg_sim_moment moment = moment_of(write);
  if (!xg_sim_is_fenced(moment, warp, access->lane, access->space))
    xg_sim_raise(warp, access->lane, XG_SIM_FAULT_RACE,
                 "it uses %s asynchronously, with no proxy fence since the ordinary write by %s",
                 xg_sim_name_place(warp, access, address).text,
                 xg_sim_name_thread(warp->machine, moment.block, moment.thread).text);
}

// `fenced_warp` is the last record, without its lane, that passed for a whole warp.
static void check_ordinary_accesses(const xg_sim_warp *warp, const xg_sim_access *access,
                                    const xg_sim_page *page, uint32_t address, bool writes,
                                    uint64_t *fenced_warp) {
  const char *verb = writes ? "writes" : "reads";
  uint32_t lane = access->lane, begin = address % XG_SIM_PAGE_BYTES;
  for (uint32_t byte = begin; byte < begin + XG_SIM_CHUNK_BYTES; byte += 1U << page->granule_bits) {
    size_t granule = byte >> page->granule_bits;
    uint64_t place = page->address + byte;
    if (has_use(page, byte, XG_SIM_HELD))
      xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
                   "data race: it %s %s before the wait for the cp.async that writes it", verb,
                   xg_sim_name_place(warp, access, place).text);
    if (writes && has_use(page, byte, XG_SIM_READ) &&
        conflicts(page->reads[granule], warp, lane, XG_SIM_WEAK))
      xg_sim_blame_race(warp, lane, verb, xg_sim_name_place(warp, access, place), "read",
                        page->reads[granule]);
    if (!was_written(page, byte) || page->writes[granule] >> WARP_SHIFT == *fenced_warp) continue;
    uint64_t write = page->writes[granule];
    if (xg_sim_is_warp_fenced(moment_of(write), warp, lane)) {
      *fenced_warp = write >> WARP_SHIFT;
    } else if (!(write & SETTLED)) {
      if (conflicts(write, warp, lane, XG_SIM_WEAK))
        xg_sim_blame_race(warp, lane, verb, xg_sim_name_place(warp, access, place), "written",
                          write);
      require_fence(warp, access, place, write);
    }
  }
}

XG_SIM_INLINE uint32_t chunk_address(xg_sim_chunks chunks, uint32_t index) {
  return chunks.addresses ? chunks.addresses[index]
                          : (uint32_t)chunks.access->address + index * XG_SIM_CHUNK_BYTES;
}

XG_SIM_INLINE bool has_ordinary_accesses(const xg_sim_page *page, uint32_t byte, bool with_reads) {
  if (!page || !page->has_history) return false;
  const uint64_t *uses = page->uses[byte / 64];
  uint64_t used = uses[XG_SIM_STORED] | uses[XG_SIM_UPDATED] | (with_reads ? uses[XG_SIM_READ] : 0);
  return used & xg_sim_word_mask(byte, byte + XG_SIM_CHUNK_BYTES);
}

void xg_sim_check_issue(const xg_sim_warp *warps, int warp_count, xg_sim_chunks chunks,
                        bool writes) {
  const xg_sim_access *access = chunks.access;
  xg_sim_chunk passed = {0};  // Neighbouring chunks mostly want the same.
  uint64_t fenced_warps[XG_SIM_WARPGROUP_WARPS] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
  for (uint32_t index = 0; index < chunks.count; index++) {
    uint32_t address = chunk_address(chunks, index);
    const xg_sim_chunk *chunk = chunk_at(access->owner, address);
    if (chunk->write != passed.write || (writes && chunk->reads != passed.reads)) {
      for (int warp = 0; warp < warp_count; warp++)
        check_chunk(&warps[warp], access, access->lane, address, writes);
      passed = *chunk;
    }
    const xg_sim_page *page = access->owner->pages[address / XG_SIM_PAGE_BYTES];
    if (!has_ordinary_accesses(page, address % XG_SIM_PAGE_BYTES, writes)) continue;
    for (int warp = 0; warp < warp_count; warp++)
      check_ordinary_accesses(&warps[warp], access, page, address, writes, &fenced_warps[warp]);
  }
}

static xg_sim_knowledge with_completion(xg_sim_machine *machine, xg_sim_in_flight *work,
                                        xg_sim_knowledge reads, xg_sim_completion end) {
  uint64_t hash = xg_hash_combine((uintptr_t)reads, end.key);
  xg_sim_addition *recent = &work->additions[hash % XG_LENGTH(work->additions)];
  if (recent->before != reads || recent->completion.key != end.key ||
      recent->completion.time != end.time) {
    recent->before = reads;
    recent->completion = end;
    recent->after = xg_sim_learn(machine, reads, end.key, end.time);
  }
  return recent->after;
}

void xg_sim_hold_for_reading(xg_sim_machine *machine, xg_sim_chunks chunks, xg_sim_completion end) {
  xg_sim_in_flight *work = in_flight(chunks.access->owner);
  xg_sim_knowledge before = NULL, after = NULL;
  for (uint32_t index = 0; index < chunks.count; index++) {
    xg_sim_chunk *chunk = chunk_at(chunks.access->owner, chunk_address(chunks, index));
    if (!after || chunk->reads != before)
      after = with_completion(machine, work, before = chunk->reads, end);
    chunk->reads = after;
  }
}

void xg_sim_hold_for_writing(xg_sim_machine *machine, xg_sim_chunks chunks, xg_sim_completion end) {
  xg_sim_in_flight *work = in_flight(chunks.access->owner);
  xg_sim_knowledge write = with_completion(machine, work, NULL, end);
  for (uint32_t index = 0; index < chunks.count; index++) {
    xg_sim_chunk *chunk = chunk_at(chunks.access->owner, chunk_address(chunks, index));
    chunk->write = write;
    chunk->reads = NULL;
  }
}

void xg_sim_forget_ordinary_accesses(const xg_sim_access *access) {
  uint64_t end = access->address + access->length;
  for (uint64_t at = access->address; at < end; at = xg_sim_next_word(at)) {
    xg_sim_page *page = access->owner->pages[at / XG_SIM_PAGE_BYTES];
    if (!page || !page->has_history) continue;
    uint64_t forgotten = xg_sim_word_mask(at, end);
    // A granule is forgotten whole or not at all.
    if (1 << page->granule_bits > XG_SIM_CHUNK_BYTES && forgotten != UINT64_MAX) continue;
    for (int use = 0; use < XG_SIM_HELD; use++)
      page->uses[at % XG_SIM_PAGE_BYTES / 64][use] &= ~forgotten;
  }
}

void xg_sim_check_global_fences(const xg_sim_warp *warp, const xg_sim_access *access) {
  const xg_sim_allocation *allocation = access->allocation;
  uint64_t offset = access->address - allocation->origin, end = offset + access->length;
  while (offset < end) {
    const xg_sim_page *page = allocation->pages[offset / XG_SIM_PAGE_BYTES];
    uint32_t byte = offset % XG_SIM_PAGE_BYTES;
    uint64_t step = page && page->writes ? 1U << page->granule_bits : XG_SIM_PAGE_BYTES;
    if (page && page->writes && was_written(page, byte)) {
      uint64_t write = page->writes[byte >> page->granule_bits];
      bool are_atomic = access->scope && write & SCOPE_MASK;
      if (!are_atomic && !(write & SETTLED) && !conflicts(write, warp, access->lane, XG_SIM_WEAK))
        require_fence(warp, access, allocation->origin + offset, write);
    }
    offset += step - offset % step;
  }
}

void xg_sim_check_nothing_in_flight(const xg_sim_warp *last) {
  xg_sim_block *block = last->block;
  xg_sim_chunk known = {0};
  for (uint32_t index = 0; index < XG_SIM_SHARED_END / XG_SIM_CHUNK_BYTES; index++) {
    const xg_sim_chunk *chunk = &in_flight(block)->chunks[index];
    if (chunk->write == known.write && chunk->reads == known.reads) continue;
    known = *chunk;
    uint64_t missing;
    bool is_written = xg_sim_includes(block->known_at_exit, NULL, known.write, &missing);
    if (is_written && xg_sim_includes(block->known_at_exit, NULL, known.reads, &missing)) continue;
    xg_sim_access place = {.owner = block};
    xg_sim_raise(last, 0, XG_SIM_FAULT_USE_AFTER_FREE,
                 "its block has exited, and no thread waited for the asynchronous %s that %s %s",
                 name_work(missing), is_written ? "reads" : "writes",
                 xg_sim_name_place(last, &place, (uint64_t)index * XG_SIM_CHUNK_BYTES).text);
  }
}
