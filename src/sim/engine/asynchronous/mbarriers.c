// mbarriers. A phase completes when its arrivals and its bytes are all in, and a thread that finds
// it complete learns what the arrivals released. The eight bytes in shared memory only name the
// state.
#include <inttypes.h>
#include <string.h>

#include "sim/engine/asynchronous/asynchronous.h"
#include "sim/engine/checks/records.h"
#include "sim/engine/execution/observer.h"

enum { MBARRIER_BYTES = 8, MOST_COUNT = (1 << 20) - 1, SIGNATURE = 0x7261426d };

typedef struct {
  uint32_t signature, number;
} mbarrier_name;

#define MISUSE(warp, lane, mbarrier, format, ...)                                          \
  xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION, "the mbarrier at %s " format, \
               name_place(warp, mbarrier).text, __VA_ARGS__)

static xg_sim_place_name name_place(const xg_sim_warp *warp, const xg_sim_mbarrier *mbarrier) {
  return xg_sim_name_place(warp, &(xg_sim_access){.owner = mbarrier->block}, mbarrier->address);
}

static xg_sim_access locate(const xg_sim_warp *warp, uint32_t lane, uint32_t address,
                            uint32_t flags) {
  if (address % MBARRIER_BYTES)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_MISALIGNED,
                 "misaligned access: an mbarrier at shared address 0x%x", address);
  xg_sim_access access = xg_sim_bulk_access(XG_SIM_SHARED, address, MBARRIER_BYTES, lane);
  access.may_be_remote = true;
  access.is_untimed = flags & XG_SIM_RELAXED;
  xg_sim_locate(warp, &access);
  if (access.owner != warp->block && !(flags & XG_SIM_IN_CLUSTER))
    xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "this instruction cannot use an mbarrier of another block");
  return access;
}

static xg_sim_access locate_operand(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                                    uint32_t lane) {
  uint64_t address = xg_sim_get(warp, instruction->operands[0], lane);
  if (instruction->form.space == XG_SIM_GENERIC && xg_sim_space_of(address) != XG_SIM_SHARED)
    xg_sim_raise(warp, lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "an mbarrier must be in shared memory, not at 0x%" PRIx64, address);
  return locate(warp, lane, (uint32_t)address, instruction->form.flags);
}

static void require_initialized(const xg_sim_warp *warp, uint32_t lane,
                                const xg_sim_mbarrier *mbarrier) {
  xg_sim_moment creation = mbarrier->creation;
  if (warp->machine->checks_races && !xg_sim_happens_before(creation, warp, lane))
    xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
                 "data race: it uses the mbarrier at %s, which %s initialized, and nothing orders "
                 "the two",
                 name_place(warp, mbarrier).text,
                 xg_sim_name_thread(warp->machine, creation.block, creation.thread).text);
}

static xg_sim_mbarrier *find(const xg_sim_warp *warp, const xg_sim_access *access) {
  mbarrier_name name;
  memcpy(&name, access->bytes, sizeof name);
  const xg_sim_asynchronous_block *state = access->owner->asynchronous;
  bool exists = name.signature == SIGNATURE && name.number < (uint32_t)state->mbarriers.count;
  xg_sim_mbarrier *mbarrier = exists ? state->mbarriers.items[name.number] : NULL;
  if (!mbarrier || mbarrier->address != access->address)
    xg_sim_raise(warp, access->lane, XG_SIM_FAULT_ILLEGAL_INSTRUCTION,
                 "there is no mbarrier at %s: none was initialized before, or it was overwritten",
                 xg_sim_name_place(warp, access, access->address).text);
  require_initialized(warp, access->lane, mbarrier);
  return mbarrier;
}

// For lanes with one address. The first and the last stand for those between.
static xg_sim_mbarrier *find_operand(const xg_sim_warp *warp, const xg_sim_instruction *instruction,
                                     uint32_t lanes) {
  xg_sim_access access = locate_operand(warp, instruction, xg_sim_first_lane(lanes));
  xg_sim_mbarrier *mbarrier = find(warp, &access);
  require_initialized(warp, XG_SIM_LANES - 1 - (uint32_t)__builtin_clz(lanes), mbarrier);
  return mbarrier;
}

// Of some lanes, those in which an operand is as in the first.
static uint32_t lanes_alike(const xg_sim_warp *warp, xg_sim_operand operand, uint32_t lanes) {
  const uint32_t *row = xg_sim_row(warp, operand);
  return lanes & (lanes - 1) ? xg_sim_lanes_equal(row, row[xg_sim_first_lane(lanes)]) & lanes
                             : lanes;
}

static void write_name(xg_sim_warp *warp, const xg_sim_access *access, mbarrier_name name) {
  xg_sim_track_write(warp, access, (const uint8_t *)&name);
  memcpy(access->bytes, &name, sizeof name);
}

void xg_sim_mbarrier_init(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  xg_sim_block *block = warp->block;
  XG_SIM_EACH_LANE(lane, mask) {
    xg_sim_access access = locate_operand(warp, instruction, lane);
    uint32_t count = xg_sim_row(warp, instruction->operands[1])[lane];
    xg_sim_mbarrier *mbarrier = xg_sim_take(warp->machine, sizeof *mbarrier);
    *mbarrier = (xg_sim_mbarrier){.block = block,
                                  .address = (uint32_t)access.address,
                                  .number = (uint32_t)block->asynchronous->mbarriers.count,
                                  .expected = count,
                                  .pending = count,
                                  .is_seen = true,
                                  .creation = moment_of(record_of(warp, lane, XG_SIM_WEAK))};
    if (count - 1 >= MOST_COUNT)
      MISUSE(warp, lane, mbarrier, "cannot expect %u arrivals, only 1 to 2^20 - 1", count);
    XG_PUSH(&warp->machine->arena, &block->asynchronous->mbarriers, mbarrier);
    write_name(warp, &access, (mbarrier_name){SIGNATURE, mbarrier->number});
  }
}

void xg_sim_mbarrier_invalidate(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                                uint32_t mask) {
  XG_SIM_EACH_LANE(lane, mask) {
    xg_sim_access access = locate_operand(warp, instruction, lane);
    find(warp, &access);
    write_name(warp, &access, (mbarrier_name){0});
  }
}

// It also releases, as a fence does, so that a relaxed arrival at the cluster's barrier can follow.
void xg_sim_mbarrier_fence(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                           uint32_t mask) {
  const xg_sim_asynchronous_block *state = warp->block->asynchronous;
  for (int index = 0; index < state->mbarriers.count; index++) {
    xg_sim_mbarrier *mbarrier = state->mbarriers.items[index];
    XG_SIM_EACH_LANE(lane, mbarrier->is_fenced ? 0 : mask)
    mbarrier->is_fenced |= xg_sim_happens_before(mbarrier->creation, warp, lane);
  }
  xg_sim_fence(warp, instruction, mask);
}

xg_sim_completion xg_sim_end_of_phase(const xg_sim_mbarrier *mbarrier) {
  uint64_t key = xg_sim_key(XG_SIM_PHASES, xg_sim_short_serial(mbarrier->block), mbarrier->number);
  return (xg_sim_completion){key, mbarrier->phase + 1};
}

xg_sim_moment xg_sim_moment_of_phase(const xg_sim_mbarrier *mbarrier) {
  return (xg_sim_moment){.block = xg_sim_short_serial(mbarrier->block) | XG_SIM_COPYING_BLOCK,
                         .thread = mbarrier->number % XG_SIM_MOST_THREADS,
                         .time = mbarrier->phase};
}

static void show_phase(const xg_sim_warp *warp, const xg_sim_mbarrier *mbarrier, uint32_t phase) {
  xg_sim_observer *observer = warp->machine->launch->observer;
  if (observer && mbarrier->block == warp->block)
    observer->phase(observer, warp, mbarrier->number, phase);
}

// Copies complete as they are issued, so they may be ahead of the bytes expected. They may not be
// once all have arrived: a slower copy would then land after its phase.
static void advance(xg_sim_warp *warp, uint32_t lane, xg_sim_mbarrier *mbarrier) {
  xg_sim_machine *machine = warp->machine;
  machine->progress++;
  show_phase(warp, mbarrier, mbarrier->phase);
  int64_t bytes = mbarrier->pending_bytes;
  if (bytes > MOST_COUNT || bytes < -MOST_COUNT)
    MISUSE(warp, lane, mbarrier, "cannot count %" PRId64 " bytes, only under 2^20", bytes);
  if (!mbarrier->pending && bytes < 0)
    MISUSE(warp, lane, mbarrier, "gets %" PRId64 " bytes more than its phase expects", -bytes);
  if (mbarrier->pending || bytes) return;
  xg_sim_completion end = xg_sim_end_of_phase(mbarrier);
  mbarrier->released = mbarrier->gathered =
      xg_sim_learn(machine, mbarrier->gathered, end.key, end.time);
  mbarrier->phase++;
  mbarrier->pending = mbarrier->expected;
  mbarrier->is_seen = false;
  mbarrier->block->blocked &= ~(mbarrier->sleepers & mbarrier->block->suspended);
  mbarrier->sleepers = 0;
}

static void count_arrivals(xg_sim_warp *warp, uint32_t lane, xg_sim_mbarrier *mbarrier,
                           uint32_t count) {
  if (count && !mbarrier->is_seen)
    MISUSE(warp, lane, mbarrier,
           "gets an arrival in phase %u before any wait has seen phase %u end", mbarrier->phase,
           mbarrier->phase - 1);
  if (count > mbarrier->pending)
    MISUSE(warp, lane, mbarrier, "gets more arrivals in phase %u than the %u that it expects",
           mbarrier->phase, mbarrier->expected);
  mbarrier->pending -= count;
}

static void gather(xg_sim_machine *machine, xg_sim_mbarrier *mbarrier, xg_sim_knowledge known) {
  mbarrier->gathered = xg_sim_join(machine, mbarrier->gathered, known);
}

void xg_sim_mbarrier_arrive(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            uint32_t mask) {
  const xg_sim_operand *operands = instruction->operands;
  for (uint32_t lanes; mask; mask &= ~lanes) {
    lanes = lanes_alike(warp, operands[0], mask);
    xg_sim_mbarrier *mbarrier = find_operand(warp, instruction, lanes);
    gather(warp->machine, mbarrier, xg_sim_release(warp, lanes, instruction->form.flags));
    XG_SIM_EACH_LANE(lane, lanes) {
      uint32_t count = xg_sim_row(warp, operands[2])[lane];
      mbarrier->pending_bytes +=
          (int64_t)xg_sim_row(warp, operands[3])[lane] - xg_sim_row(warp, operands[4])[lane];
      count_arrivals(warp, lane, mbarrier, count);
      if (instruction->form.mode == XG_SIM_DEC) mbarrier->expected -= count;
      xg_sim_set(warp, operands[1], lane, mbarrier->phase);
      advance(warp, lane, mbarrier);
    }
  }
}

// A chunk that a copy fills only in part may have other users, so it is not held.
static void hold_until_phase_ends(void *mbarrier_pointer, uint32_t address, uint32_t length) {
  const xg_sim_mbarrier *mbarrier = mbarrier_pointer;
  if ((address | length) % XG_SIM_CHUNK_BYTES) return;
  xg_sim_access access = {.address = address, .length = length, .owner = mbarrier->block};
  xg_sim_hold_for_writing(mbarrier->block->warps->machine, xg_sim_chunks_of(&access),
                          xg_sim_end_of_phase(mbarrier));
}

void xg_sim_mbarrier_copies(xg_sim_warp *warp, const xg_sim_instruction *instruction,
                            uint32_t mask) {
  for (uint32_t lanes; mask; mask &= ~lanes) {
    lanes = lanes_alike(warp, instruction->operands[0], mask);
    xg_sim_mbarrier *mbarrier = find_operand(warp, instruction, lanes);
    xg_sim_finish_copies(warp, lanes, hold_until_phase_ends, mbarrier);
    gather(warp->machine, mbarrier, xg_sim_release(warp, lanes, 0));
    XG_SIM_EACH_LANE(lane, lanes) {
      count_arrivals(warp, lane, mbarrier, xg_sim_row(warp, instruction->operands[1])[lane]);
      advance(warp, lane, mbarrier);
    }
  }
}

xg_sim_mbarrier *xg_sim_find_signalled_mbarrier(const xg_sim_warp *warp, uint32_t lane,
                                                uint32_t address) {
  xg_sim_access access = locate(warp, lane, address, XG_SIM_IN_CLUSTER | XG_SIM_RELAXED);
  xg_sim_mbarrier *mbarrier = find(warp, &access);
  if (!mbarrier->is_fenced && !xg_sim_is_fenced(mbarrier->creation, warp, lane, XG_SIM_SHARED))
    xg_sim_raise(warp, lane, XG_SIM_FAULT_RACE,
                 "its copy signals the mbarrier at %s, with neither a proxy fence nor "
                 "fence.mbarrier_init since the initialization",
                 name_place(warp, mbarrier).text);
  return mbarrier;
}

// A multicast has read global memory once any of its phases ends, so that read stays its thread's.
void xg_sim_complete_bytes(xg_sim_warp *warp, uint32_t lane, xg_sim_mbarrier *mbarrier,
                           uint32_t bytes) {
  xg_sim_moment read = xg_sim_moment_of_phase(mbarrier);
  uint64_t key = xg_sim_key(XG_SIM_ACCESSES, read.block, read.thread);
  if (warp->instruction->operands[XG_SIM_BULK_RECEIVERS])
    gather(warp->machine, mbarrier, xg_sim_own_accesses(warp, lane));
  else if (!warp->machine->is_sampled)
    mbarrier->gathered = xg_sim_learn(warp->machine, mbarrier->gathered, key, read.time + 1);
  mbarrier->pending_bytes -= bytes;
  advance(warp, lane, mbarrier);
}

// Returns the lanes whose phase is not complete. Only its parity tells a phase from the present
// one.
static uint32_t test(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  const xg_sim_operand *operands = instruction->operands;
  uint32_t failed = 0;
  for (uint32_t lanes; mask; mask &= ~lanes) {
    lanes = lanes_alike(warp, operands[2], lanes_alike(warp, operands[0], mask));
    uint32_t lane = xg_sim_first_lane(lanes);
    xg_sim_mbarrier *mbarrier = find_operand(warp, instruction, lanes);
    bool is_complete = (xg_sim_row(warp, operands[2])[lane] ^ mbarrier->phase) & 1;
    xg_sim_set_all(warp, operands[1], lanes, is_complete);
    if (is_complete) {
      mbarrier->is_seen = true;
      if (mbarrier->phase) show_phase(warp, mbarrier, mbarrier->phase - 1);
      xg_sim_acquire(warp, lanes, instruction->form.flags, mbarrier->released);
    } else {
      mbarrier->sleepers |= 1U << warp->index;
      failed |= lanes;
    }
  }
  return failed;
}

void xg_sim_mbarrier_wait(xg_sim_warp *warp, const xg_sim_instruction *instruction, uint32_t mask) {
  warp->asynchronous->suspended_lanes = test(warp, instruction, mask);
  if (!warp->asynchronous->suspended_lanes) return;
  warp->block->suspended |= 1U << warp->index;
  warp->block->blocked |= 1U << warp->index;
}

void xg_sim_resume_mbarrier_wait(xg_sim_warp *warp) {
  xg_sim_machine *machine = warp->machine;
  warp->block->suspended &= ~(1U << warp->index);
  uint32_t failed = test(warp, warp->instruction, warp->asynchronous->suspended_lanes);
  if (!failed) return;
  warp->spinning |= failed;
  // Of the waits in a deadlock, one that lacks only bytes says most about the cause.
  uint32_t lane = xg_sim_first_lane(failed);
  if (!machine->has_spun || !find_operand(warp, warp->instruction, 1U << lane)->pending) {
    machine->spinner = warp;
    machine->spinning_lane = lane;
  }
  machine->has_spun = true;
}

void xg_sim_blame_mbarrier_wait(const xg_sim_warp *warp) {
  uint32_t lane = xg_sim_first_lane(warp->asynchronous->suspended_lanes);
  const xg_sim_mbarrier *mbarrier = find_operand(warp, warp->instruction, 1U << lane);
  xg_sim_raise(warp, lane, XG_SIM_FAULT_DEADLOCK,
               "deadlock: it waits for phase %u of the mbarrier at %s, which lacks %u arrivals and "
               "%" PRId64 " bytes",
               mbarrier->phase, name_place(warp, mbarrier).text, mbarrier->pending,
               mbarrier->pending_bytes);
}
